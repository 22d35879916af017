"""A run of `combine` boiled down to sums, which add up over quantile levels and over shards."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import polars as pl

from hedgerow.combining.intervals.coverage import coverage_shares
from hedgerow.combining.scorecard.headline import Relative
from hedgerow.combining.scorecard.measures import scorecard
from hedgerow.combining.scorecard.sums import ScoreSums
from hedgerow.combining.settings import Settings

_LEVEL_MEANS = ("pinball", "mean", "coverage")
_ROWS_AT_ONCE = 100_000


def added(parts: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    total: Counter[str] = Counter()
    for part in parts:
        total.update(part)  # Unlike +, this keeps what is not positive.
    return dict(total)


def _mean(total: float, count: float) -> float | None:
    return float(total / count) if count and not math.isnan(total) else None


class LossSums(NamedTuple):
    ours: dict[
        str, float
    ]  # `rows`, and the losses `combined`, `mean`, `median`, `best_mix`, or NaN.
    experts: dict[str, float]
    expert_rows: dict[str, float]

    @classmethod
    def merged(cls, parts: Iterable["LossSums"]) -> "LossSums":
        return cls(*map(added, zip(*parts, strict=True)))

    def means(self) -> dict[str, Any]:
        rows = int(self.ours["rows"])
        experts = {name: _mean(own, self.expert_rows[name]) for name, own in self.experts.items()}
        ours = {name: _mean(total, rows) for name, total in self.ours.items()}
        return ours | {"rows": rows, "experts": experts}


def level_means(sums: pl.DataFrame) -> pl.DataFrame:
    return sums.with_columns((pl.col(_LEVEL_MEANS) / pl.col("rows")).fill_nan(None))


def by_comparator(certificate: pl.DataFrame) -> pl.DataFrame:
    sums = pl.col("rows", "regret", "bound", "theorem", "trivial").sum()

    def summed(rows: pl.DataFrame) -> pl.DataFrame:
        return rows.group_by("comparator", maintain_order=True).agg(sums)

    if len(certificate) > _ROWS_AT_ONCE:  # Grouping takes several times its input in memory.
        certificate = pl.concat(map(summed, certificate.iter_slices(_ROWS_AT_ONCE)))
    return summed(certificate)


def largest_regret(certificate: pl.DataFrame) -> pl.DataFrame:
    return certificate[certificate.select(pl.col("regret").arg_max().drop_nulls()).to_series()]


def count_comparisons(certificate: pl.DataFrame) -> dict[str, int]:
    """Count the certificate's rows, and those of each kind."""
    regret = pl.col("regret")
    return certificate.select(
        comparisons=pl.len(),
        holds=pl.col("holds").sum(),
        informative=(pl.col("holds") & pl.col("informative")).sum(),
        not_covered=(regret > pl.col("theorem")).sum(),
        broken=(~(regret <= pl.col("bound"))).sum(),
    ).row(0, named=True)


class Digest(NamedTuple):
    """All that the summary shows. The first fields describe the run, and the rest add up."""

    settings: Settings
    loss: str
    timing: str
    table_notes: list[str]
    no_guarantee: str | None
    experts: list[str]
    has_quantities: bool  # Rather than probabilities.
    counts: dict[str, int]
    sums: LossSums
    certificate: pl.DataFrame  # By comparator, for the forecasts that `sums` is about.
    worst: pl.DataFrame  # The whole certificate's row of largest regret.
    comparisons: dict[str, int]  # See `count_comparisons`.
    promise_sums: dict[str, float]
    weights: dict[str, float]  # For the next row, summed over the tracks.
    level_sums: pl.DataFrame
    coverage_sums: pl.DataFrame  # Of our own intervals, by level.
    score_sums: ScoreSums
    relative: Relative
    flagged: pl.DataFrame
    n_series: int
    n_tracks: int
    resumed: bool

    @property
    def losses(self) -> dict[str, Any]:
        return self.sums.means()

    @property
    def promise(self) -> dict[str, Any] | None:
        if not self.promise_sums:
            return None
        terms = {"baseline": self.settings.baseline, "tolerance": self.settings.tolerance}
        return terms | self.promise_sums

    @property
    def next_weights(self) -> dict[str, float | None]:
        return {name: _mean(total, self.n_tracks) for name, total in self.weights.items()}

    @property
    def levels(self) -> pl.DataFrame:
        return level_means(self.level_sums)

    @property
    def coverage(self) -> pl.DataFrame:
        return coverage_shares(self.coverage_sums)

    @property
    def scores(self) -> pl.DataFrame:
        return scorecard(self.score_sums, self.experts)

    def with_sums_of(self, parts: Sequence["Digest"]) -> "Digest":
        """Describe like this one the runs on several sets of series, with experts in its order."""
        each: dict[str, Any] = dict(zip(self._fields, zip(*parts, strict=True), strict=True))
        frames = ("certificate", "worst", "level_sums", "coverage_sums", "flagged")
        stacked = {name: pl.concat(each[name], how="diagonal_relaxed") for name in frames}
        zeros = LossSums(*(dict.fromkeys(own, 0.0) for own in self.sums))
        return self._replace(
            counts=added(each["counts"]),
            sums=LossSums.merged([zeros, *each["sums"]]),
            certificate=by_comparator(stacked["certificate"]),
            worst=largest_regret(stacked["worst"]),
            weights=added([dict.fromkeys(self.weights, 0.0), *each["weights"]]),
            level_sums=stacked["level_sums"].group_by("level", maintain_order=True).sum(),
            coverage_sums=stacked["coverage_sums"].group_by("level", maintain_order=True).sum(),
            score_sums=ScoreSums.merged(each["score_sums"]),
            relative=Relative(*map(added, zip(*each["relative"], strict=True))),
            flagged=stacked["flagged"],
            resumed=any(each["resumed"]),
            promise_sums=added(each["promise_sums"]),
            comparisons=added(each["comparisons"]),
            n_series=sum(each["n_series"]),
            n_tracks=sum(each["n_tracks"]),
        )
