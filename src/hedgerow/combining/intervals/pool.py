"""The quantiles of the scaled errors of all young series, from which a new series starts.

Errors are counted in bins, by the time of issue at which their own series learned them. Counts are
whole numbers and depend on no fit, so those of a cluster's shards add up exactly.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import polars as pl

from hedgerow.combining.intervals.levels import Targets, prior_share_below
from hedgerow.combining.intervals.rows import error_of
from hedgerow.combining.intervals.scale import N_GROUPS
from hedgerow.combining.methods import Batch
from hedgerow.experts.driver import ACTIONS, FORECAST, LEARN, Schedule
from hedgerow.numerics.arrays import Floats, Ints, Records, owned
from hedgerow.numerics.jit import inline, kernel

YOUNG = 256.0  # A series with more outcomes neither adds to the pool nor uses it.
_MEMORY, _PRIOR_ROWS = 120.0, 30.0  # In rows, per group.
_N_BINS, _SMALLEST, _BINS_PER_E = 80, 0.02, 7.0
_EDGES = _SMALLEST * np.expm1(np.arange(_N_BINS + 1) / _BINS_PER_E)
_PRIOR_COUNTS = _PRIOR_ROWS * np.diff(prior_share_below(_EDGES))
LATEST, RELEASED, SERIES = range(3)


class PoolState(NamedTuple):
    counts: Floats  # (groups, bins), discounted
    # The latest time among the outcomes, the latest time of issue at which one was added, and the
    # number of series that they came from.
    extent: Floats


class PoolFits(NamedTuple):
    """The pool before a run, and after each time of issue at which the run added to it."""

    when: Floats  # The first is -inf.
    half_widths: Floats  # (times, groups, levels)
    extent: Floats  # (times, 3)


def start_pool() -> PoolState:
    return PoolState(np.zeros((N_GROUPS, _N_BINS)), np.array([-np.inf, -np.inf, 0.0]))


class _Counts(NamedTuple):
    when: Floats
    slot: Ints  # The group and the bin.
    latest: Floats
    series: Ints  # How many series' first errors are among them.
    rows: Ints


@kernel
def _list_errors(
    schedule: Schedule,
    notes: Records,
    outcome: Floats,
    time: Floats,
    issue: Floats,
    counted: Floats,
    out: _Counts,
) -> int:
    n = 0
    for series in range(len(counted)):
        waiting = n
        for step in schedule.steps[schedule.starts[series] : schedule.starts[series + 1]]:
            cell = step // ACTIONS
            while step & FORECAST and waiting < n:
                out.when[waiting] = issue[cell]
                waiting += 1
            note = notes[cell]
            if step & LEARN and note.scale > 0.0 and 0.0 <= note.age < YOUNG:
                size = abs(error_of(note, outcome[cell])) / note.scale
                place = min(_BINS_PER_E * math.log(1.0 + size / _SMALLEST), _N_BINS - 1.0)
                out.slot[n], out.latest[n] = int(note.group) * _N_BINS + int(place), time[cell]
                out.series[n], counted[series] = not counted[series], 1.0
                n += 1
    return n


def add_counts(parts: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """Add up counts by time and bin."""
    sums = pl.col("latest").max(), pl.col("series", "rows").sum()
    return pl.concat(parts).group_by("when", "slot").agg(*sums).sort("when", "slot")


def count_errors(batch: Batch, schedule: Schedule, notes: Records, counted: Floats) -> pl.DataFrame:
    """Return the counts of the errors that the schedule learns.

    `counted` says which series have added to the pool, and is brought up to date.
    """
    size, (time, issue, *_) = len(notes), batch.times
    out = _Counts._make(np.empty(size, kind) for kind in (float, int, float, int, int))
    n = _list_errors(schedule, notes, batch.outcome, time, issue, counted, out)
    out.rows[:n] = 1
    return add_counts([pl.DataFrame({name: own[:n] for name, own in out._asdict().items()})])


@inline
def _half_widths(counts: Floats, miss_rate: Floats, out: Floats) -> None:
    total = _PRIOR_ROWS
    for b in range(_N_BINS):
        total += counts[b]
    b, below = 0, 0.0
    for level in range(len(out)):
        wanted = (1.0 - miss_rate[level]) * total
        while b < _N_BINS - 1 and below + counts[b] + _PRIOR_COUNTS[b] < wanted:
            below += counts[b] + _PRIOR_COUNTS[b]
            b += 1
        share = min((wanted - below) / (counts[b] + _PRIOR_COUNTS[b]), 1.0)
        out[level] = _EDGES[b] + share * (_EDGES[b + 1] - _EDGES[b])


@kernel
def _fit(pool: PoolState, new: _Counts, miss_rate: Floats, fits: PoolFits) -> None:
    extent, i = pool.extent, 0
    for t in range(len(fits.when)):
        for group in range(N_GROUPS):
            counts, first, rows = pool.counts[group], i, 0
            while i < len(new.when) and new.when[i] == fits.when[t]:
                if new.slot[i] // _N_BINS != group:
                    break
                rows += new.rows[i]
                i += 1
            if t and not rows:
                for level in range(len(miss_rate)):
                    fits.half_widths[t, group, level] = fits.half_widths[t - 1, group, level]
                continue
            for b in range(_N_BINS):
                counts[b] *= _MEMORY / (_MEMORY + rows)
            for j in range(first, i):
                counts[new.slot[j] % _N_BINS] += new.rows[j]
                extent[LATEST] = max(extent[LATEST], new.latest[j])
                extent[RELEASED] = max(extent[RELEASED], new.when[j])
                extent[SERIES] += new.series[j]
            _half_widths(counts, miss_rate, fits.half_widths[t, group])
        for j in range(len(extent)):
            fits.extent[t, j] = extent[j]


def no_fits(n_levels: int) -> PoolFits:
    """Return the fits of a pool that no row may use."""
    return PoolFits(np.full(1, -np.inf), np.zeros((1, N_GROUPS, n_levels)), np.zeros((1, 3)))


def fit_pool(pool: PoolState, counts: pl.DataFrame, targets: Targets) -> PoolFits:
    """Add `counts` to the pool, and return its fits on the way."""
    new = _Counts._make(owned(counts[name].to_numpy()) for name in _Counts._fields)
    when = np.append(-np.inf, np.unique(new.when))
    shapes = (len(when), N_GROUPS, len(targets.prior)), (len(when), 3)
    fits = PoolFits(when, *map(np.empty, shapes))
    _fit(pool, new, targets.miss_rate, fits)
    return fits
