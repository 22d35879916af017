"""What a run of `learn` gives. Everything is worked out when it is first asked for."""

import math
import os
import weakref
from collections.abc import Callable, Iterator
from functools import cached_property
from tempfile import TemporaryFile
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from hedgerow.errors import InputError
from hedgerow.jobs.result import Result
from hedgerow.learning.batches import InputBatches
from hedgerow.learning.certificate import Certificate, certify, comparator_table
from hedgerow.learning.importance import importances
from hedgerow.learning.order import are_numbers_sorted
from hedgerow.learning.rows import NO_NUMBERS
from hedgerow.learning.state import LearnerState, ScoredBatch
from hedgerow.learning.summary import describe
from hedgerow.learning.targets import Label
from hedgerow.numerics.arrays import Floats

_BY_ROW = ("codes", "weights", "scores")


class ScoredBatches:
    """All of a run's. Those of a streamed file keep their rows in a temporary file."""

    def __init__(self, on_disk: bool) -> None:
        self._parts: list[ScoredBatch] = []
        self._places: list[int] = []
        self._file = TemporaryFile() if on_disk else None  # noqa: SIM115
        if self._file:
            weakref.finalize(self, self._file.close)

    def append(self, part: ScoredBatch) -> None:
        if self._file:
            self._places.append(self._file.seek(0, os.SEEK_END))
            for name in _BY_ROW:
                np.save(self._file, getattr(part, name))
            part = part._replace(**dict.fromkeys(_BY_ROW, NO_NUMBERS))  # type: ignore[arg-type]
        self._parts.append(part)

    def __iter__(self) -> Iterator[ScoredBatch]:
        for number, part in enumerate(self._parts):
            if self._file:
                self._file.seek(self._places[number])
                part = part._replace(**{name: np.load(self._file) for name in _BY_ROW})
            yield part


class LearningRun(NamedTuple):
    """What it takes to play a run again."""

    batches: InputBatches
    before: LearnerState
    after: LearnerState


class LearnResult(Result):
    """The predictions of one run, each made before its row's target was seen."""

    job_name = "learning"

    def __init__(self, run: LearningRun, delay: int, parts: ScoredBatches) -> None:
        super().__init__()
        self.run, self.delay, self._parts = run, delay, parts
        self.loss, self.method = run.after.settings.loss, run.after.settings.method

    @property
    def classes(self) -> list[Label]:
        """The labels in sorted order; empty if the target is a quantity."""
        return sorted(self.run.after.targets.classes)

    @property
    def positive_class(self) -> Label | None:
        """Of two classes, the one whose probability or score `predictions` holds."""
        return self.classes[1] if len(self.classes) == 2 else None

    @cached_property
    def is_sorted(self) -> bool:
        """Whether the targets are numbers that only rise, or only fall."""
        return not self.classes and are_numbers_sorted(p.codes[p.first :] for p in self._parts)

    def _shown(self, part: ScoredBatch, scores: Floats) -> Floats:
        """Return a part's predictions in terms of all the classes that the run came to know."""
        final, own = self.run.after.targets, part.before
        if own.n_models == final.n_models:
            return final.predictions(scores)
        hinge = not final.loss.log_odds
        shown = own.predictions(scores)
        if own.n_models == 1:
            own = final.copy()
            del own.classes[2:]
            larger = own.predictions(scores)
            shown = np.column_stack([-larger if hinge else 1 - larger, larger])
        wide = np.full((len(shown), final.n_models), -np.inf if hinge else 0.0)
        wide[:, [self.classes.index(label) for label in sorted(own.classes)]] = shown
        return wide

    def _gathered(self, of_part: Callable[[ScoredBatch], Floats]) -> Floats:
        pieces = [of_part(part) for part in self._parts]
        return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)

    @cached_property
    def predictions(self) -> Floats:
        """One number per row. For two classes: the probability of the larger label, or under
        hinge loss its score. For more: one such column per entry of `classes`."""
        return self._gathered(lambda part: self._shown(part, part.scores).copy())

    @cached_property
    def targets(self) -> Any:
        """Each row's target: an array of numbers, or a Polars series of labels."""
        codes = self._gathered(lambda part: part.codes[part.first :].copy())
        return self._labels(codes) if self.classes else codes

    def _labels(self, codes: Floats) -> pl.Series:
        positions = pl.Series(codes, nan_to_null=True).cast(pl.Int64)
        return pl.Series("y", self.run.after.targets.classes, strict=False).gather(positions)

    @cached_property
    def losses(self) -> Floats:
        """Each row's loss; NaN where it has no target."""
        return self._gathered(ScoredBatch.losses)

    @cached_property
    def baseline(self) -> Floats:
        """Like `predictions`, from the running mean of the targets, or of each class's share."""
        return self._gathered(lambda part: self._shown(part, part.baseline()))

    @cached_property
    def baseline_losses(self) -> Floats:
        return self._gathered(lambda part: part.losses(part.baseline()))

    @cached_property
    def _totals(self) -> tuple[int, int, float, float, float]:
        """The number of rows and of targets; the total of our loss, the baseline's, and weight."""
        n_rows, n_targets, ours, baseline, weight = 0, 0, 0.0, 0.0, 0.0
        for part in self._parts:
            losses = part.losses()
            n_rows, n_targets = n_rows + len(losses), n_targets + int((~np.isnan(losses)).sum())
            ours, weight = ours + part.total(losses), weight + part.total(1.0 - np.isnan(losses))
            baseline += part.total(part.losses(part.baseline()))
        return n_rows, n_targets, ours, baseline, weight

    def mean_of(self, total: float) -> float:
        """Return a total loss, such as a certificate's, as a mean over the rows' weights."""
        return total / self._totals[4] if self._totals[4] else math.nan

    def total_loss(self, n_rows: int) -> float:
        """Return the weighted loss of the first `n_rows` rows."""
        weights = self._gathered(
            lambda p: p.weights[p.first :] if len(p.weights) else 0 * p.losses() + 1
        )
        return float(np.nansum((self.losses * weights)[:n_rows]))

    @property
    def n_rows(self) -> int:
        return self._totals[0]

    @property
    def n_targets(self) -> int:
        return self._totals[1]

    @property
    def mean_loss(self) -> float:
        """The progressive loss: the mean, by weight, over the rows that have a target."""
        return self.mean_of(self._totals[2])

    @property
    def baseline_loss(self) -> float:
        return self.mean_of(self._totals[3])

    @cached_property
    def coefficients(self) -> Any:
        """The linear model's final coefficients by feature; for over two classes, by label."""
        return self.run.after.coefficients()

    @cached_property
    def intercept(self) -> Any:
        return self.run.after.intercept()

    @cached_property
    def importances(self) -> dict[str, float]:
        """How much each column matters, largest first: see `hedgerow.learning.importance`."""
        return importances(self.run.before, self.run.batches) if self.n_targets else {}

    @cached_property
    def certificate(self) -> Certificate:
        """The regret against the final coefficients, beside its bound."""
        return self._certify(self.run.after.linear_form())

    def certificate_against(self, coefficients: Any, intercept: Any = 0.0) -> Certificate:
        """Certify the run against other coefficients: a vector, or a mapping by name."""
        return self._certify(comparator_table(self.run.after, coefficients, intercept))

    def _certify(self, table: Floats) -> Certificate:
        if not self.n_targets:
            raise InputError("no row had a target, so there is nothing to certify")
        batches, before, after = self.run
        return certify(before, after, batches, self.delay, table, self._totals[2])

    def summary(self) -> str:
        return describe(self, self.run.after)

    def _json_fields(self, rows: bool) -> dict[str, Any]:
        names = ["loss", "method", "delay", "n_rows", "n_targets", "classes", "positive_class"]
        names += ["mean_loss", "baseline_loss", "intercept", "coefficients", "importances"]
        names += ["predictions"] * rows
        certificate = self.certificate._asdict() if self.n_targets else None
        return self._attributes(*names) | {"certificate": certificate}

    def _frame(self, part: ScoredBatch) -> pl.DataFrame:
        codes, shown = part.codes[part.first :], self._shown(part, part.scores)
        given = self.run.batches.target
        name = "y" if given is None or given == "prediction" else given
        target = self._labels(codes) if self.classes else pl.Series(codes, nan_to_null=True)
        if shown.ndim == 1:
            whose = [f"prediction:{label}" for label in self.classes[1:]]
            return pl.DataFrame({name: target} | dict.fromkeys(["prediction", *whose], shown))
        likeliest = pl.Series(self.classes).gather(shown.argmax(axis=1))
        each = {f"prediction:{label}": shown[:, c] for c, label in enumerate(self.classes)}
        return pl.DataFrame({name: target, "prediction": likeliest, **each})

    def _output(self, typed: bool) -> Iterator[pl.DataFrame]:
        return map(self._frame, self._parts)

    def __repr__(self) -> str:
        return f"<LearnResult: {self.n_rows:,} rows, mean {self.loss} loss {self.mean_loss:.6g}>"
