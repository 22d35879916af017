"""All that a Learner remembers, and how a batch of rows changes it."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from hedgerow.errors import InputError
from hedgerow.learning.batches import InputBatch
from hedgerow.learning.default.nonlinear.model import NonlinearModel
from hedgerow.learning.features import Features
from hedgerow.learning.model import Model, with_lines
from hedgerow.learning.rows import (
    NO_NUMBERS,
    FeatureRows,
    RowsToScore,
    Scores,
    dense_rows,
    joined,
    section,
)
from hedgerow.learning.settings import LearnerSettings
from hedgerow.learning.targets import Targets, read_weights
from hedgerow.losses.custom import raise_faults
from hedgerow.numerics.arrays import Floats, owned
from hedgerow.numerics.threads import announce
from hedgerow.tables.limits import check_memory

Player = Callable[[int, RowsToScore], None]  # Has the model of this number score and learn rows.
_SLICE_SECONDS = 0.05
_COPIES = 2  # A run and its certificate each work on a copy of the models.


class Examples(NamedTuple):
    """Rows with their targets and weights."""

    rows: FeatureRows
    codes: Floats  # See `Targets`.
    weights: Floats  # Empty: all are 1.

    def section(self, first: int, stop: int) -> "Examples":
        """Return a copy of some consecutive rows."""
        rows = section(self.rows, first, stop)
        rows = rows._replace(columns=rows.columns.copy(), values=rows.values.copy())
        return Examples(rows, self.codes[first:stop].copy(), self.weights[first:stop].copy())

    def followed_by(self, other: "Examples") -> "Examples":
        weights = NO_NUMBERS
        if len(self.weights) or len(other.weights):
            each = (
                own.weights if len(own.weights) else np.ones(own.rows.size) for own in (self, other)
            )
            weights = np.concatenate([*each])
        return Examples(joined(self.rows, other.rows), np.append(self.codes, other.codes), weights)


NO_EXAMPLES = Examples(dense_rows(np.zeros((0, 0))), NO_NUMBERS, NO_NUMBERS)


def weighted_sum(losses: Floats, weights: Floats) -> float:
    """Add up the losses of the rows that have a target."""
    return float(np.nansum(losses * weights if len(weights) else losses))


class ScoredBatch(NamedTuple):
    """What came of one batch. Rows that were pending come first, and were scored earlier."""

    before: Targets  # With the batch's classes, but the tally from before it.
    codes: Floats  # Each row's target; see `Targets`.
    weights: Floats
    first: int  # How many rows were pending.
    delay: int
    scores: Floats  # (models, rows from `first` on)

    def losses(self, scores: Floats | None = None) -> Floats:
        """Return the loss of each new row, under our scores or under others."""
        scores = self.scores if scores is None else scores
        return self.before.losses(scores, self.codes[self.first :])

    def total(self, losses: Floats) -> float:
        return weighted_sum(losses, self.weights[self.first :])

    def baseline(self) -> Floats:
        return self.before.baseline(self.codes, self.weights, self.first, self.delay)


def _in_slices(work: RowsToScore, stage: int, n_stages: int) -> Iterator[RowsToScore]:
    """Cut the work up, so that Ctrl-C and progress get through."""
    start, step, size = work.first, 2048, work.rows.size
    while start < size:
        began, stop = time.monotonic(), min(start + step, size)
        yield work._replace(rows=work.rows._replace(size=stop), first=start)
        start, step = stop, step * (4 if time.monotonic() - began < _SLICE_SECONDS else 1)
        announce("Learning", (stage + stop / size) / n_stages)


@dataclass
class LearnerState:
    settings: LearnerSettings
    targets: Targets
    models: list[Model]  # Linear ones.
    nonlinear: NonlinearModel | None  # What `auto` builds on their scores.
    features: Features = field(default_factory=Features)
    pending: Examples = NO_EXAMPLES  # Those that the delay still hides.

    def copy(self) -> Self:
        models, nonlinear = [model.copy() for model in self.models], self.nonlinear
        features, targets = self.features.copy(), self.targets.copy()
        twin = replace(self, features=features, targets=targets, models=models)
        twin.nonlinear = nonlinear.copy() if nonlinear else None
        return twin

    def stages(self) -> list[Model | NonlinearModel]:
        return [*self.models, *filter(None, [self.nonlinear])]

    def make_room(self) -> None:
        """Give every class a model, and every feature a coefficient."""
        n, width = self.targets.n_models, self.features.width
        subject = f"{width:,} features" + f" for each of {n} classes" * (n > 1)
        needed = _COPIES * n * width * self.models[0].bytes_per_feature
        check_memory(needed, subject, "use fewer, or leave out columns that only name a row")
        for number in range(len(self.models), n):
            self.models.append(self.models[0].copy() if number == 1 else self.settings.new_model())
        for model in self.models:
            model.reserve(width + 1)
        if self.nonlinear:
            self.nonlinear.reserve(width, n)

    def play(self, number: int, work: RowsToScore) -> None:
        kernel, arguments = self.models[number].call(work)
        status = kernel(*arguments)
        raise_faults(self.targets.loss)
        if status:
            raise InputError(self.models[number].fault(status))

    def _play_stages(
        self, examples: Examples, first: int, delay: int, late: bool, player: Player, still: bool
    ) -> Scores:
        """Score the rows from `first` on. If targets are `late`, the stages note what they say."""
        (rows, codes, weights), stages = examples, self.stages()
        codes = np.where(weights > 0, codes, np.nan) if len(weights) else codes
        scores = np.empty((len(self.models), rows.size))
        undelayed = np.empty_like(scores) if delay else scores
        needs_still = self.nonlinear or (still and self.models[0].has_still)
        out = Scores(scores, undelayed, np.empty_like(scores) if needs_still else scores[:, :0])
        for number, model in enumerate(self.models):
            outputs = scores[number], undelayed[number], weights, owned(out.still[number])
            issued = model.issued if late else model.issued[:0]
            work = RowsToScore(
                rows, self.targets.for_model(codes, number), first, delay, *outputs, issued
            )
            for some in _in_slices(work, number, len(stages)):
                player(number, some)
        if self.nonlinear:
            work = RowsToScore(rows, codes, first, delay, NO_NUMBERS, NO_NUMBERS, weights)
            issued = self.nonlinear.issued if late else self.nonlinear.issued[:0]
            for some in _in_slices(work, len(self.models), len(stages)):
                kernel, arguments = self.nonlinear.call(some, self.features.traits, out, issued)
                kernel(*arguments)
                raise_faults(self.targets.loss)
        return out if needs_still else out._replace(still=scores)

    def read(self, batch: InputBatch) -> Examples:
        """Return a batch's rows, having taken in its new features and classes."""
        rows = batch.rows(self.features, learning=True)
        codes = np.full(rows.size, np.nan)
        if batch.target is not None:
            codes = self.targets.read(batch.target, batch.target.frame.columns[0], batch.decimal)
        weights = read_weights(batch.weights, batch.decimal) if batch.weights else NO_NUMBERS
        self.features.begun |= rows.size > 0
        self.make_room()
        return Examples(rows, codes, weights)

    def advance(
        self, new: Examples, delay: int, player: Player | None = None
    ) -> tuple[ScoredBatch, FeatureRows, Floats]:
        """Score and learn rows, in place. A certificate passes a `player` that takes notes.

        Also return the rows, pending ones first, and their scores just before they were learned.
        """
        first, player, both = (
            self.pending.rows.size,
            player or self.play,
            self.pending.followed_by(new),
        )
        rows, codes, weights = both
        lines = max(first, min(delay, rows.size)) + 1
        for stage in self.stages():
            stage.issued = with_lines(stage.issued, lines)
        overdue = max(first - delay, 0)  # The delay is shorter than it was.
        early = self._play_stages(both.section(0, overdue), 0, 0, True, player, False)
        scores, undelayed, _ = self._play_stages(both, first, delay, delay > 0, player, False)
        undelayed[:, :overdue] = early.undelayed
        part = ScoredBatch(self.targets.copy(), codes, weights, first, delay, scores[:, first:])
        learned = max(rows.size - delay, 0)
        self.targets.tally(codes[:learned], weights[:learned])
        self.pending = both.section(learned, rows.size)
        for stage in self.stages():
            stage.issued = stage.issued[np.arange(learned, rows.size) % lines]
        return part, rows, undelayed[:, :learned]

    def predict(self, rows: FeatureRows) -> ScoredBatch:
        """Score rows by the model as it stands."""
        unknown = Examples(rows, np.full(rows.size, np.nan), NO_NUMBERS)
        scores = self._play_stages(unknown, 0, 0, False, self.play, True).still
        return ScoredBatch(self.targets, unknown.codes, NO_NUMBERS, 0, 0, scores)

    def linear_form(self) -> Floats:
        """Return the intercept and coefficients, in the user's terms, of each class shown."""
        features, signs = self.features, self.targets.signs()
        table = np.array([model.coefficients()[: features.width + 1] for model in self.models])
        table[:, 0] -= table[:, 1:] @ features.offsets()
        table = np.delete(table, 1, axis=1) if features.unused_first else table
        table = table * signs[:, None] + 0.0
        return table[self.targets.order()] if len(table) > 1 else table

    def models_form(self, table: Floats) -> Floats:
        """Undo `linear_form`."""
        table = table[np.argsort(self.targets.order())] if len(table) > 1 else table
        table = table * self.targets.signs()[:, None]
        table = np.insert(table, 1, 0.0, axis=1) if self.features.unused_first else table
        table[:, 0] += table[:, 1:] @ self.features.offsets()
        return table

    def _per_class(self, entries: list[Any]) -> Any:
        if len(entries) == 1:
            return entries[0]
        return dict(zip(sorted(self.targets.classes), entries, strict=True))

    def coefficients(self) -> Any:
        names = self.features.names()
        rows = self.linear_form()[:, 1:].tolist()
        return self._per_class([dict(zip(names, row, strict=True)) for row in rows])

    def intercept(self) -> Any:
        return self._per_class(self.linear_form()[:, 0].tolist())
