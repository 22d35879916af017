"""One row at a time: buffers and kernel calls that are set up once and used again."""

import math
import struct
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from hedgerow.errors import InputError
from hedgerow.learning import gaps
from hedgerow.learning.cells import read_cells
from hedgerow.learning.features import TOO_LARGE
from hedgerow.learning.kinds import NUMBER
from hedgerow.learning.outstanding import Outstanding
from hedgerow.learning.rows import NO_NUMBERS, FeatureRows, RowsToScore, Scores
from hedgerow.learning.state import LearnerState
from hedgerow.learning.targets import WEIGHT_RULE, as_label, is_weight
from hedgerow.numerics.binding import sealed

_NO_CELLS: tuple[Any, Any] = (), ()


class OneRow:
    """Changes its state in place, and only after a row has passed every check."""

    def __init__(self, state: LearnerState) -> None:
        self.state, self.classifies = state, state.targets.loss.classifies
        self.target, self.weight, self.starts = np.zeros(1), np.ones(1), np.zeros(2, np.int64)
        self.outstanding = Outstanding(np.zeros(0))
        self._bind(16)

    def _bind(self, room: int) -> None:
        """Set up the calls anew, for rows of up to `room` values."""
        state = self.state
        state.make_room()
        self.columns, self.values = np.zeros(room, np.int32), np.zeros(room)
        self.starts[1] = room  # The models make space for the longest row.
        rows = FeatureRows(self.starts, self.columns, self.values, 1, state.features.width)
        self.scores, undelayed, still = np.zeros((3, len(state.models), 1))
        lines = self._lines()
        calls = []
        for i, model in enumerate(state.models):
            outputs: Any = self.scores[i], undelayed[i], self.weight, still[i], lines[i]
            calls.append(model.call(RowsToScore(rows, self.target, 0, 0, *outputs)))
        self.players = [sealed(kernel, *arguments) for kernel, arguments in calls]
        self.size, self.finish = min(model.size for model in state.models), None
        if state.nonlinear:
            work = RowsToScore(rows, self.target, 0, 0, NO_NUMBERS, NO_NUMBERS, self.weight)
            scores = Scores(self.scores, undelayed, still)
            kernel, arguments = state.nonlinear.call(work, state.features.traits, scores, lines[-1])
            self.size = min(self.size, state.nonlinear.width + 1)
            self.finish = sealed(kernel, *arguments)
        self.history, self.traits = state.features.history, state.features.traits
        self.fillers = [
            sealed(gaps.fill, rows, self.history, remember) for remember in (False, True)
        ]
        self.sign = float(state.targets.signs()[0])
        # If the next row has these keys, or this length, only its values need copying.
        self.layout: tuple[Any, ...] | int | None = None
        self.pack: Callable[..., None] = struct.Struct("").pack_into

    def _lines(self) -> list[Any]:
        """Return a line for each stage to note what it says. They share one buffer."""
        shapes = [stage.issued.shape[1:] for stage in self.state.stages()]
        ends = np.cumsum([math.prod(shape) for shape in shapes])
        if ends[-1] != len(self.outstanding.lines):
            self.outstanding = Outstanding(np.zeros(ends[-1]))
        pieces = np.split(self.outstanding.lines, ends[:-1])
        return [piece.reshape(1, *shape) for piece, shape in zip(pieces, shapes, strict=True)]

    def _place(self, columns: Any, values: Any) -> None:
        """Put a row in the buffers, which grow if they must."""
        features, n = self.state.features, len(columns)
        moved = features.history is not self.history or features.traits is not self.traits
        if moved or features.width >= self.size or n > len(self.values):
            self._bind(max(len(self.values), 2 * n))
        self.columns[:n], self.values[:n], self.starts[1] = columns, values, n
        self.layout = None

    def _read_mapping(self, x: Mapping[Any, Any], learning: bool) -> None:
        features = self.state.features
        features.check_named()
        inferred = dict(features.inferred)
        cells, kinds = read_cells(x, self.state.settings, features, inferred)
        if learning:
            if new := [key for key in cells if key not in features.columns]:
                self.state.models[0].reserve(features.width + len(new) + 1)  # It may refuse.
                features.add(new)
            features.kinds |= kinds
            features.inferred = inferred
        known = [key for key in cells if key in features.columns]
        self._place([features.columns[key] for key in known], [cells[key] for key in known])
        if len(known) == len(x) and all(features.kinds.get(str(key)) == NUMBER for key in known):
            self.layout, self.pack = tuple(x), struct.Struct(f"{len(x)}d").pack_into

    def _read_sequence(self, x: Any, learning: bool) -> None:
        features = self.state.features
        try:
            values = np.asarray(x, np.float64)
        except (TypeError, ValueError) as error:
            raise InputError(f"a row must be a dict, or a sequence of numbers: {error}") from None
        if values.ndim != 1:
            raise InputError(f"a row must have shape (features,), not {values.shape}")
        features.check_width(len(values))
        if (np.abs(values) > gaps.LARGEST).any():
            raise InputError(f"a feature {TOO_LARGE}")
        if features.named is None:
            if not learning:
                return self._place([], [])
            self.state.models[0].reserve(len(values) + 1)
            features.named, features.width = False, len(values)
        features.widen_history(features.width)
        self._place(np.arange(len(values)) + features.unused_first, values)
        self.layout = len(values)
        return None

    def _read(self, x: Any, learning: bool) -> Any:
        """Put a row in the buffers, and return what tells it from other rows."""
        layout, cells = self.layout, _NO_CELLS
        try:
            if type(x) is dict and tuple(x) == layout:
                cells = layout, tuple(x.values())
                self.pack(self.values, 0, *cells[1])
            elif type(x) is np.ndarray and x.shape == (layout,):
                self.values[: len(x)] = x
            else:
                layout = None
        except (struct.error, TypeError, ValueError, OverflowError):
            layout = None
        if layout is None or self.fillers[learning]() >= 0:
            if hasattr(x, "keys"):
                self._read_mapping(x := dict(x), learning)
                cells = tuple(x), tuple(x.values())
            else:
                self._read_sequence(x, learning)
            self.fillers[learning]()
        return np.asarray(x, np.float64).tobytes() if cells is _NO_CELLS else cells

    def _play(self, number: int) -> None:
        if status := self.players[number]():
            raise InputError(self.state.models[number].fault(status))

    def predict(self, x: Any) -> Any:
        row = self._read(x, learning=False)
        self.outstanding.before_predicting(row)
        self.target[0] = math.nan
        for number in range(len(self.players)):
            self._play(number)
        if self.finish:
            self.finish()
        targets = self.state.targets
        if len(self.players) > 1:
            return targets.predictions(self.scores)[0]
        score = self.scores.item()
        if not self.classifies:
            return score
        score *= self.sign
        return 1 / (1 + math.exp(min(-score, 700.0))) if targets.loss.log_odds else score

    def _checked_weight(self, x: Any, given: Any) -> float:
        settings = self.state.settings
        settings.check_weights()
        if given is None:
            given = x.get(settings.weights) if hasattr(x, "keys") else None
        if not (isinstance(given, int | float | np.number) and is_weight(given)):
            raise InputError(f"{given!r:.60} is no weight: {WEIGHT_RULE}")
        return float(given)

    def learn(self, x: Any, y: Any, given_weight: Any) -> None:
        state, weight = self.state, 1.0
        if given_weight is not None or state.settings.weights:
            weight = self._checked_weight(x, given_weight)
        code = self._class_code(x, y) if self.classifies else _number(y)
        row, targets = self._read(x, learning=True), state.targets
        self.outstanding.before_learning(row)
        state.features.begun = True
        if not weight:
            return
        self.weight[0] = weight
        for number in range(len(self.players)):
            self.target[0] = targets.for_model(code, number)
            self._play(number)
        if self.finish:
            self.target[0] = code
            self.finish()
        targets.totals[int(code) if self.classifies else 0] += (
            weight if self.classifies else weight * code
        )
        targets.count += weight
        targets.rows += 1

    def _class_code(self, x: Any, y: Any) -> float:
        state, label = self.state, as_label(y)
        if label is None:
            raise InputError("the target is missing, so there is nothing to learn")
        if label not in state.targets.classes:
            wider = state.targets.copy()
            wider.add_classes([label])
            self._read(x, learning=False)
            state.targets = wider
            self._bind(len(self.values))
        return state.targets.classes.index(label)


def _number(y: Any) -> float:
    try:
        target = float(y)
    except (TypeError, ValueError, OverflowError):
        target = math.nan
    if not abs(target) <= gaps.LARGEST:
        raise InputError(f"the target must be a number within {gaps.LARGEST:g}, not {y!r}")
    return target
