"""One row at a time: buffers and kernel calls that are set up once and used again."""

import math
import struct
from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any

import numpy as np

from hedgerow.errors import InputError
from hedgerow.learning import gaps
from hedgerow.learning.features import CATEGORY, NUMBER, TIME, TOO_LARGE, Key
from hedgerow.learning.rows import FeatureRows, RowsToScore
from hedgerow.learning.state import LearnerState
from hedgerow.learning.targets import as_label
from hedgerow.numerics.binding import sealed


class OneRow:
    """Changes its state in place, and only after a row has passed every check."""

    def __init__(self, state: LearnerState) -> None:
        self.state, self.classifies = state, state.targets.loss.classifies
        self.target, self.score, self.starts = np.zeros(1), np.zeros(1), np.zeros(2, np.int64)
        self._bind(16)

    def _bind(self, room: int) -> None:
        """Set up the calls anew, for rows of up to `room` values."""
        state = self.state
        state.make_room()
        self.columns, self.values = np.zeros(room, np.int32), np.zeros(room)
        self.starts[1] = room  # The models make space for the longest row.
        rows = FeatureRows(self.starts, self.columns, self.values, 1, state.features.width)
        work = RowsToScore(rows, self.target, 0, 0, self.score, self.score)
        calls = (model.call(work) for model in state.models)
        self.players = [sealed(kernel, *arguments) for kernel, arguments in calls]
        self.history, self.size = state.features.history, min(m.size for m in state.models)
        self.fillers = [
            sealed(gaps.fill, rows, self.history, remember) for remember in (False, True)
        ]
        self.sign = float(state.targets.signs()[0])
        # If the next row has these keys, or this length, only its values need copying.
        self.layout: tuple[Any, ...] | int | None = None
        self.pack: Callable[..., None] = struct.Struct("").pack_into

    def _place(self, columns: Any, values: Any) -> None:
        """Put a row in the buffers, which grow if they must."""
        state, n = self.state, len(columns)
        outgrown = state.features.width >= self.size or state.features.history is not self.history
        if outgrown or n > len(self.values):
            self._bind(max(len(self.values), 2 * n))
        self.columns[:n], self.values[:n], self.starts[1] = columns, values, n
        self.layout = None

    def _cells(self, x: Mapping[Any, Any]) -> dict[Key, float]:
        """Return a dict row's value for each feature: 1 for a category, and NaN for a gap."""
        settings, kinds = self.state.settings, self.state.features.kinds
        cells: dict[Key, float] = {}
        for given, cell in x.items():
            name = str(given)
            if name in (settings.exclude or ()) or name not in (settings.features or (name,)):
                continue
            if name == settings.target or kinds.get(name) == TIME:
                continue
            kind = CATEGORY if name in (settings.categories or ()) else kinds.get(name)
            if (
                cell is None
                or type(cell).__name__ == "NAType"
                or (isinstance(cell, Real) and cell != cell)
            ):
                if kind != CATEGORY:
                    cells[name] = math.nan
            elif kind == CATEGORY or (kind is None and isinstance(cell, str)):
                level = str(as_label(cell)).strip()
                if level:
                    cells[name, level.lower() if isinstance(cell, bool) else level] = 1.0
            elif kind == NUMBER or (kind is None and hasattr(cell, "__float__")):
                try:
                    cells[name] = number = float(cell)
                except (TypeError, ValueError, OverflowError):
                    raise InputError(f"feature {name!r}: {cell!r:.60} is not a number") from None
                if abs(number) > gaps.LARGEST:
                    raise InputError(f"feature {name!r}: {number} {TOO_LARGE}")
            elif not hasattr(cell, "isoformat"):  # Dates and times are left out, as in tables.
                raise InputError(f"feature {name!r}: {cell!r:.60} is neither a number nor text")
        return cells

    def _read_mapping(self, x: Mapping[Any, Any], learning: bool) -> None:
        features = self.state.features
        features.check_named()
        cells = self._cells(x)
        if learning and (new := [key for key in cells if key not in features.columns]):
            self.state.models[0].reserve(features.width + len(new) + 1)  # It may refuse.
            features.add(new)
        if learning:
            for key, number in cells.items():
                if not math.isnan(number):
                    name, kind = (key, NUMBER) if isinstance(key, str) else (key[0], CATEGORY)
                    features.kinds.setdefault(name, kind)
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

    def _read(self, x: Any, learning: bool) -> None:
        layout = self.layout
        try:
            if type(x) is dict and tuple(x) == layout:
                self.pack(self.values, 0, *x.values())
            elif type(x) is np.ndarray and x.shape == (layout,):
                self.values[: len(x)] = x
            else:
                layout = None
        except (struct.error, TypeError, ValueError, OverflowError):
            layout = None
        if layout is None or self.fillers[learning]() >= 0:
            if hasattr(x, "keys"):
                self._read_mapping(dict(x), learning)
            else:
                self._read_sequence(x, learning)
            self.fillers[learning]()

    def _play(self, number: int) -> float:
        if status := self.players[number]():
            raise InputError(self.state.models[number].fault(status))
        return self.score.item()

    def predict(self, x: Any) -> Any:
        self._read(x, learning=False)
        self.target[0] = math.nan
        targets = self.state.targets
        if len(self.players) > 1:
            scores = [[self._play(number)] for number in range(len(self.players))]
            return targets.predictions(np.array(scores))[0]
        score = self._play(0)
        if not self.classifies:
            return score
        score *= self.sign
        return 1 / (1 + math.exp(min(-score, 700.0))) if targets.loss.log_odds else score

    def learn(self, x: Any, y: Any) -> None:
        state = self.state
        if self.classifies:
            self._learn_class(x, y)
        else:
            try:
                target = float(y)
            except (TypeError, ValueError, OverflowError):
                target = math.nan
            if not abs(target) <= gaps.LARGEST:
                raise InputError(f"the target must be a number within {gaps.LARGEST:g}, not {y!r}")
            self._read(x, learning=True)
            self.target[0] = target
            self._play(0)
            state.targets.totals[0] += target
        state.targets.count += 1
        state.features.begun = True

    def _learn_class(self, x: Any, y: Any) -> None:
        state, label = self.state, as_label(y)
        if label is None:
            raise InputError("the target is missing, so there is nothing to learn")
        if label not in state.targets.classes:
            wider = state.targets.copy()
            wider.add_classes([label])
            self._read(x, learning=False)
            state.targets = wider
            self._bind(len(self.values))
        self._read(x, learning=True)
        code = state.targets.classes.index(label)
        for number in range(len(self.players)):
            self.target[0] = state.targets.for_model(code, number)
            self._play(number)
        state.targets.totals[code] += 1
