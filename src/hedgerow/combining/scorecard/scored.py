"""The rows that a run scores, the groups that they fall into, and their naive scales."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
import polars as pl

from hedgerow.combining.averages import means, medians
from hedgerow.combining.figures import Figures
from hedgerow.combining.intervals.levels import MEMBER
from hedgerow.numerics.arrays import Flags, Floats, Ints
from hedgerow.tables.horizons import lengths
from hedgerow.tables.ordering import group_starts, run_heads
from hedgerow.tables.times import as_datetimes

OURS, MEAN, MEDIAN = "combined", "plain mean", "plain median"
SPLITS = ("series", "horizon", "window")
LENGTH = "length"  # A key that goes with the horizon, whose label does not sort.
_CELLS_AT_ONCE = 1 << 18


def model_name(expert: str) -> str:
    return f"{expert} (expert)" if expert in (OURS, MEAN, MEDIAN) else expert


class ScoredRows:
    """One level's rows whose forecast and outcome first met in this run, by series and time."""

    def __init__(self, figures: Figures) -> None:
        self.figures, output = figures, figures.output
        to_play, old = output.to_play, output.before.ledger.rows
        known = np.append(~np.isnan(output.batch.outcome + output.batch.forecast[:, 0]), False)
        known[: old.open.sum()] &= np.isnan(old.outcome[old.open])  # Else an earlier run had it.
        self._select(np.flatnonzero(known[to_play.cell]))

    def keep(self, chosen: Flags) -> None:
        self._select(self.rows[chosen])

    def _select(self, rows: Ints) -> None:
        self.rows, output, to_play = rows, self.figures.output, self.figures.output.to_play
        self.cell, self.track = to_play.cell[self.rows], to_play.track[self.rows]
        self.series, self.outcome = (
            output.after.tracks.series[self.track],
            to_play.outcome[self.rows],
        )

    def forecasts(self) -> Iterator[tuple[str, Floats]]:
        """Yield ours, the mean, the median and each expert's, which is NaN where it slept."""
        figures, batch = self.figures, self.figures.output.batch
        advice, names = batch.advice[:, 0], figures.table.experts
        yield OURS, batch.forecast[self.cell, 0]
        counted = (figures.output.method.masses > 0) & (np.array(names) != MEMBER)
        pieces = np.array_split(self.cell, 1 + len(self.cell) * len(names) // _CELLS_AT_ONCE)
        for name, average in ((MEAN, means), (MEDIAN, medians)) if counted.any() else ():
            yield name, np.concatenate([average(advice[own][:, counted]) for own in pieces])
        for name in filter(set(names).__contains__, figures.experts):
            yield model_name(name), advice[self.cell, names.index(name)]

    def _windows(self) -> tuple[Floats, bool]:
        """Return when each row was issued, and whether that is by the wall clock."""
        batch, timing = self.figures.output.batch, self.figures.timing
        if not timing.block:
            return batch.times.issue[self.cell], False
        dated = self.figures.table.keys.kind != "numbers"
        return timing.block_starts((batch.clock if dated else batch.times.time)[self.cell]), True

    def _window_labels(self, moments: Floats, by_clock: bool) -> pl.Series:
        table = self.figures.table
        dtype = table.keys.typed[table.layout.issued or table.layout.time].dtype
        if table.keys.kind == "numbers":
            return pl.Series(moments).cast(dtype if dtype.is_integer() else pl.Float64)
        labels = as_datetimes(moments)
        return labels.cast(dtype) if dtype == pl.Date or not by_clock else labels

    def groups(self, by: Sequence[str]) -> tuple[Ints | slice, Ints, pl.DataFrame]:
        """Return an order of the rows, where each group starts in it, and the groups' keys.

        No group has two series: its series is `number`, and its first keys are those of `by`.
        """
        keys: list[Floats | Ints] = [self.series]
        keys += [self.track] if "horizon" in by else []
        windows, by_clock = self._windows() if "window" in by else (np.zeros(0), False)
        keys += [windows] if "window" in by else []
        order = np.lexsort(keys[::-1]) if len(keys) > 1 else slice(None)
        starts = np.flatnonzero(run_heads(*(key[order] for key in keys)))
        frame = pl.DataFrame({"number": self.series[order][starts]})
        if {"series", "horizon"} & set(by):
            frame = frame.hstack(self.figures.track_keys[self.track[order][starts]])
        if "window" in by:
            frame = frame.with_columns(window=self._window_labels(windows[order][starts], by_clock))
        horizon = self.figures.output.after.tracks.horizon[self.track[order][starts]]
        hidden = {LENGTH: lengths(horizon)} if "horizon" in by else {}
        return order, starts, frame.select(*by, "number", **hidden)


class NaiveErrors:
    """Running sums over each series of the change from one outcome to the next, or a season on.

    They have three columns: the number of changes, their sizes, and their squares.
    """

    def __init__(self, figures: Figures, season: int, earlier: Floats | None = None) -> None:
        """`earlier` has, by series, the sums up to the first row that the job remembered."""
        self._output = output = figures.output
        to_play, n_series = output.to_play, len(output.after.ledger.series_labels)
        self._earlier = np.zeros((n_series, 3))
        if earlier is not None:
            self._earlier[: len(earlier)] = earlier
        known = np.flatnonzero(~np.isnan(to_play.outcome))
        series, outcome = output.after.tracks.series[to_play.track[known]], to_play.outcome[known]
        firsts = np.flatnonzero(run_heads(series, to_play.time[known]))
        if len(firsts) < len(known):  # Several rows of one time.
            lowest, counts = (
                np.minimum.reduceat(outcome, firsts),
                np.diff(firsts, append=len(known)),
            )
            outcome = lowest + np.add.reduceat(outcome - lowest.repeat(counts), firsts) / counts
        self._series, self._time = series[firsts], to_play.time[known[firsts]]
        self._starts = group_starts(self._series, n_series)
        self._changes = np.full(len(firsts), np.nan)
        same = self._series[season:] == self._series[:-season]
        self._changes[season:] = np.where(
            same, np.abs(outcome[season:] - outcome[:-season]), np.nan
        )

    @cached_property
    def _sums(self) -> Floats:
        """Summed series by series, or a large series would drown the digits of a small one."""
        change = pl.col("change").fill_nan(None)
        terms = change.is_not_null().cast(float), change.fill_null(0), change.fill_null(0) ** 2
        frame = pl.DataFrame({"series": self._series, "change": self._changes})
        sums = (own.cum_sum().over("series").alias(str(i)) for i, own in enumerate(terms))
        return np.concatenate([frame.select(sums).to_numpy(), np.zeros((1, 3))])

    def _last(self, series: Ints, time: Floats) -> Ints:
        """Return the place of each series' last outcome up to each time, or -1."""
        distinct = pl.Series(self._time).unique().sort().to_numpy()
        width = len(distinct) + 1
        ranked = self._series * width + distinct.searchsorted(self._time)
        end = ranked.searchsorted(series * width + distinct.searchsorted(time, "right"))
        return np.where(end > self._starts[series], end - 1, -1)

    def up_to(self, series: Ints, time: Floats) -> Floats:
        sums: Floats = self._earlier[series] + self._sums[self._last(series, time)]
        return sums

    def for_next_run(self) -> Floats:
        """Return `earlier` for the job's next run."""
        forgotten = self._output.after.ledger.forgotten
        series = np.arange(len(forgotten))
        last = self._last(series, forgotten)
        following = np.where((last >= 0) & (last + 1 < self._starts[1:]), last + 1, last)
        sums: Floats = self._earlier + self._sums[following]
        return sums
