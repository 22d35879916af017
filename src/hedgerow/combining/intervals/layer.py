"""The stages of the intervals for one run, and what they keep between runs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from hedgerow.combining.intervals.ends import find_ends, start_ends
from hedgerow.combining.intervals.levels import Targets
from hedgerow.combining.intervals.misses import MissState, limit_misses, start_misses
from hedgerow.combining.intervals.pool import (
    PoolFits,
    PoolState,
    count_errors,
    fit_pool,
    no_fits,
    start_pool,
)
from hedgerow.combining.intervals.rows import RowNotes, blank_notes, by_series
from hedgerow.combining.intervals.scale import N_GROUPS, ScaleState, find_scales, start_scale
from hedgerow.combining.methods import Batch
from hedgerow.experts.driver import Schedule
from hedgerow.numerics.arrays import Floats, Ints, Records, concatenate, copy, take
from hedgerow.state import Saved, check_within, restore

# In a cluster's shard: takes its counts of errors, and returns the fits to all shards'.
Pooling = Callable[[pl.DataFrame], PoolFits]


class SeriesState(NamedTuple):
    quantiles: Records
    counted: Floats  # Whether the series has added to the pool.


class IntervalMemory(NamedTuple):
    scale: ScaleState
    series: SeriesState
    misses: MissState
    pool: PoolState  # Unused in a cluster's shard.
    notes: RowNotes  # On the open rows.


def start_intervals(n_series: int, n_levels: int) -> IntervalMemory:
    series = SeriesState(start_ends(n_series, n_levels), np.zeros(n_series))
    misses, notes = start_misses(n_series, n_levels), blank_notes(0, n_levels)
    return IntervalMemory(start_scale(n_series), series, misses, start_pool(), notes)


def _enlarged(old: IntervalMemory, n_series: int, n_cells: int) -> IntervalMemory:
    """Return a copy with room for new series, and with notes for every cell."""
    known, n_levels = old.misses.misses.shape
    new, notes = start_intervals(n_series - known, n_levels), blank_notes(n_cells, n_levels)
    for array, carried in zip(notes, old.notes, strict=True):
        array[: len(carried)] = carried
    return IntervalMemory._make([*map(concatenate, old[:3], new[:3]), copy(old.pool), notes])


def restore_intervals(saved: Saved, n_series: int, n_levels: int, n_open: int) -> IntervalMemory:
    """Raise ValueError unless a run could have left it."""
    blank = start_intervals(0, n_levels)
    notes = restore(blank.notes, saved["notes"], n_open)
    check_within("groups", notes.note["group"], 0, N_GROUPS - 1)
    return restore(blank, saved, n_series, notes=notes)


@dataclass(frozen=True)
class DraftIntervals:
    """Intervals that may still be changed: the last stage has not run."""

    memory: IntervalMemory  # With notes by cell.
    batch: Batch
    schedule: Schedule
    targets: Targets
    ends: Floats  # By cell; see `end_levels`.

    def finish(self) -> None:
        """Bound the misses, which makes `ends` final."""
        state, rate, notes = self.memory.misses, self.targets.miss_rate, self.memory.notes.note
        limit_misses(state, self.schedule, rate, notes, self.batch.outcome, self.ends)

    def kept(self, open_cells: Ints) -> IntervalMemory:
        return self.memory._replace(notes=take(self.memory.notes, open_cells))


def draft_intervals(
    old: IntervalMemory,
    open_ends: Floats,
    batch: Batch,
    levels: Sequence[float],
    *,
    n_series: int,
    horizons: bool,
    pooling: Pooling | bool,
) -> DraftIntervals:
    """Put intervals around the forecasts of a batch that has been played. `old` is not changed.

    `open_ends` are those of the earlier runs' open rows, and `horizons` says whether a series may
    have several tracks. `pooling` may also say just whether to pool this batch's series.
    """
    n_cells, targets = len(batch.advice), Targets.of(levels)
    memory, fits = _enlarged(old, n_series, n_cells), no_fits(len(levels))
    schedule = by_series(batch, n_series) if horizons else batch.schedule
    find_scales(memory.scale, batch, schedule, horizons, memory.notes)
    if pooling:
        counts = count_errors(batch, schedule, memory.notes.note, memory.series.counted)
        fits = pooling(counts) if callable(pooling) else fit_pool(memory.pool, counts, targets)
    ends = np.full((n_cells, 2 * len(levels)), np.nan)
    ends[: len(open_ends)] = open_ends
    find_ends(memory.series.quantiles, batch, schedule, targets, fits, memory.notes, ends)
    return DraftIntervals(memory, batch, schedule, targets, ends)
