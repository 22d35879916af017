"""What the results of `compare`, `audit` and `shortlist` have in common."""

import math
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np
import polars as pl

from hedgerow.comparing import claims
from hedgerow.comparing.estimates import means, more_rounds
from hedgerow.comparing.question import AUTO, Question
from hedgerow.comparing.totals import EvidencePath, RunningTotals
from hedgerow.evidence.asymptotic import estimate, fewest_rounds
from hedgerow.jobs.result import Result
from hedgerow.jobs.wording import aligned, cell, heading, plural, wrapped
from hedgerow.numerics.arrays import Floats
from hedgerow.tables.forecast_table import ForecastTable
from hedgerow.tables.standard import StandardTable
from hedgerow.tables.times import INSTANT, as_datetimes

_MOST_LINES = 12
COUNTS = {
    "settled": "settled an earlier forecast",
    "pending": "pending, with no outcome yet",
    "alone": "skipped, with nothing to compare",
    "no_expert": "skipped, with no forecast",
    "repeated": "already settled, and not counted again",
    "revised": "had a revised outcome, but the first one stands",
    "too_old": "skipped, being older than the state remembers",
    "late": "skipped, since their time was already tested when the forecasts came",
    "expired": "left out, since no outcome came",
}


class VerdictInputs(NamedTuple):
    question: Question
    table: ForecastTable  # For quantiles, that of one `level`.
    level: float | None
    standard: StandardTable
    issued: str | None
    models: list[str]
    before: RunningTotals
    after: RunningTotals
    paths: list[EvidencePath]
    counts: Counter[str]

    def times(self, clock: int) -> Floats:
        return _joined([path.time[:, clock] for path in self.paths])

    def evidence(self) -> Floats:
        """Return the log evidence against models: (models, rounds bet on)."""
        return _joined([path.evidence for path in self.paths])

    def running(self, amounts: Iterable[Floats]) -> Floats:
        """Sum the rows of each path up to each round, along the last axis. NaN counts as 0."""
        steps = [
            np.add.reduceat(np.where(np.isnan(rows), 0.0, rows), path.starts, axis=-1)
            for rows, path in zip(amounts, self.paths, strict=True)
        ]
        return _joined(steps).cumsum(axis=-1)


class VerdictText(NamedTuple):
    """What the summary and the report show beside the finding."""

    record: VerdictInputs
    table: pl.DataFrame  # With a row for each model or challenger.
    legend: str
    tested: str  # How many rounds, in words.
    notes: list[str]


def optional(value: float) -> float | None:
    return None if math.isnan(value) else float(value)


def _joined(parts: list[Floats]) -> Floats:
    """Join along the last axis, without a copy if only the first part has anything."""
    return np.hstack(parts) if any(part.size for part in parts[1:]) else parts[0]


def _column(numbers: Floats) -> pl.Series:
    return pl.Series(numbers, nan_to_null=bool(np.isnan(numbers).any()))


def _top(frame: pl.DataFrame) -> list[str]:
    rows = [[name, *map(cell, rest)] for name, *rest in frame.head(_MOST_LINES).iter_rows()]
    rest = [f"and {frame.height - _MOST_LINES:,} more"] * (frame.height > _MOST_LINES)
    return aligned([list(map(heading, frame.columns)), *rows]) + rest


class Verdict(Result):
    """A test's answer. With saved state, all figures run from the start of that state.

    Attributes:
        finding: The answer in one sentence.
        claim: What a finding of this test means, and how sure it is.
        null: What the evidence is against.
        threshold: 1 / alpha, the e-value at which the null is rejected.
        advice: What would settle what is still open, or None.
        more_rounds: About how many more rounds that would take if the record went on as it has.
        rounds: How many times, or blocks, were bet on.
        lag: The most rounds that were forecast but not yet known at any one moment.
        mean_losses: Each model's mean loss, or score, over the rows where it had a rival.
        counts: What became of this run's rows.
        roles: What each column of the table was taken for.
    """

    finding: str
    null: str
    _fields: ClassVar[tuple[str, ...]]
    job_name = "comparing"

    def __init__(self, record: VerdictInputs) -> None:
        super().__init__(record.table.source)
        self._record, question, totals = record, record.question, record.after
        self.test, self.alpha, self.threshold = question.kind, question.alpha, 1 / question.alpha
        self.loss, self.bounds = None if question.loss == AUTO else question.loss, question.bounds
        self.timing = question.timing.describe(record.issued).partition(";")[0]
        if question.scores and not (question.delay or question.block or record.issued):
            self.timing = "rows are taken in order, and those of one time together"
        self.rounds, self.lag = totals.rounds, totals.recent.lag
        self.by, self.exact, self.scores = question.by, question.exact, question.scores
        self.claim = claims.claim(question)
        self.advice: str | None = None
        self.more_rounds: int | None = None
        losses = self._shown(means(totals.models.loss, totals.models.rows))
        self.mean_losses = dict(zip(record.models, map(optional, losses), strict=True))
        self.roles = record.standard.roles
        self.counts = {name: record.counts[name] for name in ("rows", *COUNTS)}
        self._level = -math.log(question.alpha)
        self._unit = "block" if question.block else "time"
        if record.table.layout.time in record.table.source.added and question.scores:
            self._unit = "item"
        self._tested = totals.rounds - totals.inherited.rounds
        self._mean_column = "mean_score" if question.scores else "mean_loss"

    def _shown(self, losses: Any) -> Any:
        """Return losses, or their differences, in the table's own terms."""
        return 0.0 - losses if self.scores else losses

    def _advise(self, pair: int, side: int, log_weight: float, effect: str) -> None:
        """Say what it would take for one side of a pair to have this `effect`."""
        question, totals, unit = self._record.question, self._record.after, self._unit
        self.more_rounds = more_rounds(question, totals, pair, side, self._level - log_weight)
        if self.more_rounds is not None:
            more = plural(self.more_rounds, f"more {unit}")
            text = f"If the record goes on as it has, about {more} would {effect}."
            self.advice = f"{text} {claims.quicker_tests(question, self._tested, self.lag)}".strip()
        elif self.exact or estimate(totals.accounts.batches, pair, self.lag).batches:
            self.advice = (
                f"If the record goes on as it has, no likely number of {unit}s would {effect}."
            )
        else:
            least = plural(fewest_rounds(self.lag), unit)
            self.advice = (
                f"The asymptotic test starts after {least}, once the models have differed."
            )

    @abstractmethod
    def _paths(self, evidence: Floats) -> dict[str, Floats]:
        """Return the columns of `evidence`, given the log evidence against each model."""

    @abstractmethod
    def _main_table(self) -> tuple[pl.DataFrame, str]:
        """Return the table of the summary, and the words that go with it."""

    def _strength(self) -> list[str]:
        return []

    def _frames(self) -> dict[str, pl.DataFrame]:
        return {}

    @cached_property
    def digest(self) -> VerdictText:
        """What `summary` and `report` are made from."""
        tested = plural(self.rounds, self._unit)
        terms = f"Tested {tested} {claims.terms(self._record.question)}".strip()
        terms += f"; {self.timing}." + f" Up to {self.lag:,} overlap." * (self.lag > 1)
        return VerdictText(self._record, *self._main_table(), tested, [terms, *self._notes()])

    @cached_property
    def evidence(self) -> Any:
        """The e-value after each round of this run, beside the time and the threshold."""
        return self._export(self._evidence)

    @cached_property
    def cumulative_losses(self) -> Any:
        """Each model's total loss after each round of this run."""
        return self._export(self._cumulative_losses)

    def _output(self, typed: bool) -> list[pl.DataFrame]:
        return [self._evidence]

    def summary(self) -> str:
        """Return the finding, then the figures, for a terminal."""
        digest = self.digest
        paragraphs = (
            wrapped(self.finding),
            _top(digest.table.drop("removed_at", "since", strict=False)),
            wrapped(digest.legend, *self._strength(), self.advice or ""),
            wrapped(self.claim, *digest.notes),
        )
        return "\n\n".join(map("\n".join, paragraphs))

    def _json_fields(self, rows: bool) -> dict[str, Any]:
        common = ("test", "finding", "claim", "null", "advice", "more_rounds", "by", "exact")
        terms = ("scores", "loss", "bounds", "alpha", "threshold", "timing", "rounds", "lag")
        names = (*common, *terms, *self._fields, "mean_losses", "counts", "roles")
        fields = self._attributes(*names) | self._frames()
        if rows:
            fields |= {"evidence": self._evidence, "cumulative_losses": self._cumulative_losses}
        return fields

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.finding}>"

    def _times(self, instants: Floats) -> pl.Series:
        """Return instants in the type of the table's time column; NaN becomes null."""
        table = self._record.table
        dtype = table.keys.typed[table.layout.time].dtype
        if table.keys.kind == "numbers":
            numbers = _column(instants)
            whole = numbers.cast(pl.Int64, strict=False) if dtype.is_integer() else numbers
            return whole if whole.equals(numbers) else numbers
        times = as_datetimes(instants)
        if zone := getattr(dtype, "time_zone", None):
            return times.dt.replace_time_zone("UTC").dt.convert_time_zone(zone)
        return times.cast(pl.Date) if dtype == pl.Date else times

    def _time(self, instant: float) -> Any:
        return self._times(np.array([instant]))[0]

    def _over_time(self, columns: dict[str, Floats]) -> pl.DataFrame:
        name = "time"
        while name in columns:
            name += "_"
        n_rounds = len(next(iter(columns.values())))  # The rounds not bet on come last.
        times = self._times(self._record.times(INSTANT)[:n_rounds])
        return pl.DataFrame({name: times} | {key: _column(path) for key, path in columns.items()})

    @cached_property
    def _evidence(self) -> pl.DataFrame:
        columns = self._paths(self._record.evidence())
        name = "threshold"
        while name in columns:
            name += "_"
        frame = self._over_time(columns)
        return frame.with_columns(pl.lit(self.threshold).alias(name))

    @cached_property
    def _cumulative_losses(self) -> pl.DataFrame:
        record = self._record
        totals = record.running(path.loss for path in record.paths)
        totals[: len(record.before.models.loss)] += record.before.models.loss[:, None]
        return self._over_time(dict(zip(record.models, self._shown(totals), strict=True)))

    def _notes(self) -> list[str]:
        record = self._record
        counted = [f"{self.counts[k]:,} {text}" for k, text in COUNTS.items() if self.counts[k]]
        notes = [claims.CONTEST] * record.question.by_wins
        notes += [f"Rows: {'; '.join(counted)}."] if counted else []
        if inherited := record.after.inherited.rounds:
            notes.append(
                f"The first {plural(inherited, self._unit)} came with a state from an earlier"
                " release. They are in the means, but a finding is about later ones only."
            )
        unsettled, patience = record.paths[-1], plural(record.question.patience, "later time")
        if held := np.isnan(unsettled.loss).all(axis=0).any():
            effect = "count against every finding" if self.exact else "hold up the test"
            notes.append(
                f"Outcomes missing at earlier times {effect} until they come, or until {patience}"
                " have outcomes. If they will never come, give --patience 0."
            )
        if record.counts["ahead"] > 1 and not (record.question.delay or record.issued):
            notes.append(
                f"Forecasts for {record.counts['ahead']:,} coming {self._unit}s are already in. If"
                " forecasts are made that far ahead, the test must allow for the overlap: start"
                " anew with --delay or --issued."
            )
        if len(unsettled.time) > unsettled.evidence.shape[1] and (self.exact or not held):
            notes.append("The latest block is in the means, and is tested once a later one begins.")
        return notes + record.standard.notes()
