"""The scorecard and the intervals' coverage, as the summary and the report put them."""

from typing import NamedTuple

import polars as pl

from hedgerow.combining.default.method import PLAIN_MEAN
from hedgerow.combining.scorecard.measures import POINT_MEASURES
from hedgerow.combining.totals import Digest
from hedgerow.jobs.wording import WIDTH, aligned, number, plural

_SHARES = ("wape", "coverage", "ties")
_OVERALL = ("rows", "combined", "mean")
_MOST_LEVELS = 4


class Standing(NamedTuple):
    """A rival's loss and ours on its rows, in any unit."""

    name: str
    rows: float
    ours: float
    theirs: float

    @property
    def change(self) -> float | None:
        return self.ours / self.theirs - 1 if self.theirs else None


class Headline(NamedTuple):
    basis: str  # How the losses were weighed, or nothing if they are plain totals.
    mean: Standing
    experts: list[Standing]  # The hardest to beat first.

    @property
    def on_same_rows(self) -> bool:
        return all(expert.rows == self.mean.rows for expert in self.experts)


def headline(digest: Digest) -> Headline:
    """For a job that has scored a row."""
    rows, ours, theirs, left_out = digest.relative
    if digest.n_tracks > 1 and ours[PLAIN_MEAN] + theirs[PLAIN_MEAN]:
        standings = {name: Standing(name, rows[name], ours[name], theirs[name]) for name in rows}
        parts = ["weighing series equally"] * (digest.n_series > 1)
        if count := round(left_out[PLAIN_MEAN]):
            parts.append(f"without {plural(count, 'untrained row')}")
        basis = ", ".join(parts)
    else:
        sums, basis = digest.sums, ""
        regret = dict(digest.certificate.select("comparator", "regret").iter_rows())
        standings = {
            name: Standing(name, sums.expert_rows[name], loss + regret.get(name, 0.0), loss)
            for name, loss in sums.experts.items()
        }
        standings[PLAIN_MEAN] = Standing(PLAIN_MEAN, *map(sums.ours.__getitem__, _OVERALL))
    experts = [standings[name] for name in digest.sums.experts if name in standings]
    hardest = sorted((own for own in experts if own.rows), key=lambda own: own.theirs - own.ours)
    return Headline(basis, standings[PLAIN_MEAN], hardest)


def measure_text(measure: str, value: float | None) -> str:
    is_share = measure.startswith(_SHARES) and value is not None and value < 100
    return f"{value:.1%}" if is_share else number(value)


def measure_name(measure: str) -> str:
    name, _, level = measure.partition("-")
    if level:
        return f"{level}% {'covers' if name == 'coverage' else name}"
    return name if name == "bias" else name.upper()


def main_measures(scores: pl.DataFrame, n_intervals: int) -> list[str]:
    """Return the measures that have a value, with the intervals that are nearest 80% and 95%."""
    widths = [name for name in scores.columns if name.startswith("coverage-")]
    nearest = (
        min(widths, key=lambda name: abs(float(name.partition("-")[2]) - usual))
        for usual in (80, 95)[: min(n_intervals, len(widths))]
    )
    names = dict.fromkeys([*POINT_MEASURES, "wis", *nearest])
    return [name for name in names if name in scores.columns and scores[name].count()]


def scorecard_lines(scores: pl.DataFrame, models: list[str], title: str) -> list[str]:
    """Lay out these models' scores, with as many measures as fit."""
    by_model, measures = scores.rows_by_key("model", named=True), main_measures(scores, 1)
    # Where only we have intervals, their coverage has a line of its own.
    lone = [name for name in measures if name.startswith("coverage") and scores[name].count() == 1]
    for spare in ("", *lone, "rmse", "bias", "wape", "mase"):
        measures = [name for name in measures if name != spare]
        rows = [
            [model, *(measure_text(name, by_model[model][0][name]) for name in measures)]
            for model in models
            if model in by_model
        ]
        lines = aligned([[title, *map(measure_name, measures)], *rows])
        if max(map(len, lines)) <= WIDTH:
            break
    return ["", *lines] if rows else []


def coverage_text(shares: pl.DataFrame) -> list[str]:
    """Say what the intervals covered, and what the bound on misses guarantees."""
    if not len(shares):
        return []
    shown = shares[sorted({round(i * (len(shares) - 1) / 3) for i in range(_MOST_LEVELS)})]
    parts = [
        f"{level:g}% covered {covered:.1%}"
        + (" (no guarantee yet)" if least is None else f" (guaranteed {least:.1%})")
        for level, covered, least in shown["level", "coverage", "guaranteed"].iter_rows()
    ]
    fails = "" if shares["holds"].all() else " The bound on misses FAILS."
    return [f"Intervals: {'; '.join(parts)}.{fails}"]
