"""All that a Learner remembers, and how a batch of rows changes it."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from hedgerow.errors import InputError
from hedgerow.learning.batches import InputBatch
from hedgerow.learning.features import Features
from hedgerow.learning.model import Model
from hedgerow.learning.rows import FeatureRows, RowsToScore, dense_rows, joined, section
from hedgerow.learning.settings import LearnerSettings
from hedgerow.learning.targets import Targets
from hedgerow.losses.custom import raise_faults
from hedgerow.numerics.arrays import Floats
from hedgerow.numerics.threads import announce
from hedgerow.tables.limits import check_memory

Player = Callable[[int, RowsToScore], None]  # Has the model of this number score and learn rows.
_SLICE_SECONDS = 0.05
_COPIES = 2  # A run and its certificate each work on a copy of the models.


class ScoredBatch(NamedTuple):
    """What came of one batch. Rows that were pending come first, and were scored earlier."""

    before: Targets  # With the batch's classes, but the tally from before it.
    codes: Floats  # Each row's target; see `Targets`.
    first: int  # How many rows were pending.
    delay: int
    scores: Floats  # (models, rows from `first` on)

    def losses(self, scores: Floats | None = None) -> Floats:
        """Return the loss of each new row, under our scores or under others."""
        scores = self.scores if scores is None else scores
        return self.before.losses(scores, self.codes[self.first :])

    def baseline(self) -> Floats:
        return self.before.baseline(self.codes, self.first, self.delay)


@dataclass
class LearnerState:
    settings: LearnerSettings
    targets: Targets
    models: list[Model]
    features: Features = field(default_factory=Features)
    # The rows, and their targets, that the delay still hides.
    pending: FeatureRows = field(default_factory=lambda: dense_rows(np.zeros((0, 0))))
    pending_codes: Floats = field(default_factory=lambda: np.zeros(0))

    def copy(self) -> Self:
        models = [model.copy() for model in self.models]
        features, targets = self.features.copy(), self.targets.copy()
        return replace(self, features=features, targets=targets, models=models)

    def make_room(self) -> None:
        """Give every class a model, and every feature a coefficient."""
        n, width = self.targets.n_models, self.features.width
        subject = f"{width:,} features" + f" for each of {n} classes" * (n > 1)
        needed = _COPIES * n * width * self.models[0].bytes_per_feature
        check_memory(needed, subject, "use fewer, or leave out columns that only name a row")
        for number in range(len(self.models), n):
            self.models.append(self.models[0].copy() if number == 1 else self.settings.new_model())
        for model in self.models:
            model.reserve(self.features.width + 1)

    def play(self, number: int, work: RowsToScore) -> None:
        kernel, arguments = self.models[number].call(work)
        status = kernel(*arguments)
        raise_faults(self.targets.loss)
        if status:
            raise InputError(self.models[number].fault(status))

    def _play_models(
        self, rows: FeatureRows, codes: Floats, first: int, delay: int, player: Player
    ) -> Any:
        """Return every model's scores, and its undelayed scores."""
        scores = np.empty((len(self.models), rows.size))
        undelayed = np.empty_like(scores) if delay else scores
        for number in range(len(self.models)):
            targets = self.targets.for_model(codes, number)
            start, step = first, 2048
            while start < rows.size:  # In slices, so that Ctrl-C and progress get through.
                began, stop = time.monotonic(), min(start + step, rows.size)
                some, outputs = rows._replace(size=stop), (scores[number], undelayed[number])
                player(number, RowsToScore(some, targets, start, delay, *outputs))
                start, step = stop, step * (4 if time.monotonic() - began < _SLICE_SECONDS else 1)
                announce("Learning", (number + stop / rows.size) / len(self.models))
        return scores, undelayed

    def advance(
        self, batch: InputBatch, delay: int, player: Player | None = None
    ) -> tuple[ScoredBatch, FeatureRows, Floats]:
        """Score and learn a batch, in place. A certificate passes a `player` that takes notes.

        Also return its rows, pending ones first, and their scores just before they were learned.
        """
        new = batch.rows(self.features, learning=True)
        codes = np.full(new.size, np.nan)
        if batch.target is not None:
            codes = self.targets.read(batch.target, batch.target.frame.columns[0], batch.decimal)
        self.features.begun |= new.size > 0
        self.make_room()
        first, player = self.pending.size, player or self.play
        rows, codes = joined(self.pending, new), np.concatenate([self.pending_codes, codes])
        overdue = max(first - delay, 0)  # The delay is shorter than it was.
        _, early = self._play_models(rows._replace(size=overdue), codes, 0, 0, player)
        scores, undelayed = self._play_models(rows, codes, first, delay, player)
        undelayed[:, :overdue] = early
        part = ScoredBatch(self.targets.copy(), codes, first, delay, scores[:, first:])
        learned = max(rows.size - delay, 0)
        self.targets.tally(codes[:learned])
        waiting = section(rows, learned, rows.size)
        self.pending = waiting._replace(
            columns=waiting.columns.copy(), values=waiting.values.copy()
        )
        self.pending_codes = codes[learned:].copy()
        return part, rows, undelayed[:, :learned]

    def predict(self, batch: InputBatch) -> ScoredBatch:
        rows = batch.rows(self.features, learning=False)
        unknown = np.full(rows.size, np.nan)
        scores, _ = self._play_models(rows, unknown, 0, 0, self.play)
        return ScoredBatch(self.targets, unknown, 0, 0, scores)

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
