"""The tasks of one shard. None changes its arguments, so any may be run again.

A shard holds only some of the series that learn together. So it runs twice: `sum_shard` calls the
default's stages up to the sums, and `forecast_shard` calls the rest with the fits to all shards'.
"""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from hedgerow.combining.current_state import NEXT, current_state
from hedgerow.combining.default.across import forecast_across_horizons
from hedgerow.combining.default.buckets import in_chunks, list_buckets
from hedgerow.combining.default.buffers import Play
from hedgerow.combining.default.certifying import blend_members, certify
from hedgerow.combining.default.method import Stages
from hedgerow.combining.default.panel import Panel
from hedgerow.combining.default.per_series import forecast_per_series
from hedgerow.combining.default.sharing import (
    PerBucket,
    forecast_shared,
    observe_panel,
    sum_across_series,
)
from hedgerow.combining.intervals.layer import Pooling
from hedgerow.combining.intervals.pool import PoolFits, no_fits
from hedgerow.combining.job import CombinerState
from hedgerow.combining.memory import LevelMemory, blank_memory, group_horizons, widened
from hedgerow.combining.run import CombineRun
from hedgerow.combining.saving import restore_memories
from hedgerow.integrations.cluster.survey import Plan
from hedgerow.integrations.cluster.tasks import PackedFrame, unpack
from hedgerow.numerics.arrays import Floats, Ints
from hedgerow.state import Saved, flatten
from hedgerow.tables.forecast_table import Level

BUCKETS_PER_MARK = 64


class ShardState:
    """A shard's memories, by level, as they are saved."""

    def __init__(self, memories: list[Saved]) -> None:
        self.memories = memories

    def __sizeof__(self) -> int:  # Dask spills by this.
        labels = sum(len(own["memory"]["ledger"]["series_labels"]) for own in self.memories)
        return 64 * labels + sum(array.nbytes for array in flatten(self.memories).arrays.values())


def joined(pieces: Sequence[PerBucket]) -> PerBucket:
    time, group, parts = zip(*pieces, strict=True)
    whole = {
        name: part._make(map(np.concatenate, zip(*(own[name] for own in parts), strict=True)))
        for name, part in parts[0].items()
    }
    return PerBucket(np.concatenate(time), np.concatenate(group), whole)


ShardFits = dict[Level, tuple[Panel, PerBucket]]  # Empty while the job has had one series only.


class Guidance(NamedTuple):
    """What a shard is told of all shards' series."""

    levels: ShardFits
    pool: PoolFits | None = None  # Of the intervals.


def _forecasting(given: tuple[Panel, PerBucket] | None, play: Play) -> None:
    """All stages, but with the fits to the shard's buckets given."""
    forecast_per_series(play)
    forecast_across_horizons(play)
    if given:
        (panel, fits), start = given, given[0].start[0, 0]
        first = int(np.searchsorted(fits.time, NEXT if play.batch.dry_run else start))
        buckets = list_buckets(play.batch, start)
        own = fits.at(slice(first, first + len(buckets.time)))
        if not np.array_equal(own.time, buckets.time):
            raise RuntimeError("the input changed while the cluster was working on it")
        forecast_shared(play, panel, buckets, own.parts)
    blend_members(play)
    certify(play)


def _idle(play: Play) -> None:
    """Stands for the stages of a level whose forecasts are not needed yet."""


def _for_intervals(plan: Plan, known: Guidance | None) -> dict[Level, Stages]:
    """Return stages that forecast only the level that gets the intervals, if its fits are known."""
    levels = plan.template.memories
    stages: dict[Level, Stages] = dict.fromkeys(levels, _idle)
    if known is not None:
        centre = None if None in levels else 0.5
        stages[centre] = partial(_forecasting, known.levels.get(centre))
    return stages


def _told(known: Guidance | None) -> Pooling | None:
    fits = known and known.pool
    return (lambda _: fits) if fits else None


def _run(
    plan: Plan,
    rows: pl.DataFrame,
    state: ShardState | None,
    stages: Mapping[Level, Stages],
    pooling: Pooling | None,
) -> tuple[CombinerState, CombineRun]:
    job = replace(plan.template, stages=stages, pooling=pooling)
    saved, memories = restore_memories(job, state.memories) if state else {}, {}
    for level, method in job.methods().items():
        ledger = job.memories[level].ledger
        memory = saved.get(level) or blank_memory(ledger, method)
        memories[level] = widened(memory, ledger.experts, method)
    # A column of words may look empty, or like numbers, to one shard.
    rows = rows.drop(plan.ignored, strict=False)
    run = partial(replace(job, memories=memories).run, columns={}, backtest=False)
    return plan.origins.read(rows, run, merge=plan.may_repeat(rows))


@dataclass
class _Summing:
    """The stages up to the sums. It keeps what each play yields: the run's, then the dry run's."""

    panel: Panel  # As far as it is known; the shard guesses the rest from its own series.
    first_issued: list[Floats] = field(default_factory=list)
    first_observed: list[Floats] = field(default_factory=list)
    sums: list[PerBucket] = field(default_factory=list)  # From NEXT on, they are the dry run's.

    def __call__(self, play: Play) -> None:
        forecast_per_series(play)
        buckets, first_observed = observe_panel(play, self.panel)
        self.first_issued.append(play.batch.first_issued)
        self.first_observed.append(first_observed)
        for chunk in in_chunks(buckets, play):
            self.sums.append(sum_across_series(play, self.panel, chunk))


class ShardSummary(NamedTuple):
    """The little that the client needs to know of a shard's sums at one level."""

    earliest: Ints  # The two series that are forecast first,
    first_issued: Floats  # and when.
    first_observed: Floats  # Per expert, in this shard and run.
    panel: Panel  # By which the sums were made.
    horizons: Floats  # Per group.
    marks: Floats  # The time of every `BUCKETS_PER_MARK`th bucket.


def sum_shard(
    plan: Plan,
    packed: PackedFrame,
    state: ShardState | None,
    known: Guidance | None,
    panels: dict[Level, Panel],
) -> tuple[dict[Level, ShardSummary], dict[Level, PerBucket]]:
    """Return a summary and the sums for each level of `panels` at which the shard has rows."""
    rows = unpack(packed)
    if not len(rows) and state is None:
        return {}, {}
    passes = {level: _Summing(copy.deepcopy(panel)) for level, panel in panels.items()}
    job, result = _run(plan, rows, state, _for_intervals(plan, known) | passes, _told(known))
    methods, summaries, sums = job.methods(), {}, {}
    for level, found in passes.items():
        current_state(job.memories[level], methods[level], result.first.timing)
        if found.sums:
            sums[level], earliest = joined(found.sums), np.argsort(found.first_issued[0])[:2]
            summaries[level] = ShardSummary(
                earliest,
                found.first_issued[0][earliest],
                np.min(found.first_observed, axis=0),
                found.panel,
                group_horizons(job.memories[level].tracks),
                sums[level].time[::BUCKETS_PER_MARK].copy(),
            )
    return summaries, sums


def count_shard(
    plan: Plan, packed: PackedFrame, state: ShardState | None, known: Guidance
) -> list[pl.DataFrame]:
    """Return the shard's counts of errors for the intervals' pool, if it has ever had a row."""
    rows, counts = unpack(packed), list[pl.DataFrame]()

    def keep(own: pl.DataFrame) -> PoolFits:
        counts.append(own)
        return no_fits(len(plan.template.settings.level))

    if len(rows) or state is not None:
        _run(plan, rows, state, _for_intervals(plan, known), keep)
    return counts


class ShardOutput(NamedTuple):
    rows: pl.DataFrame
    memories: Mapping[Level, LevelMemory]
    result: CombineRun


def forecast_shard(
    plan: Plan, packed: PackedFrame, state: ShardState | None, known: Guidance
) -> ShardOutput | None:
    """Return the shard's forecasts and new state, or None if it has never had a row."""
    rows = unpack(packed)
    if not len(rows) and state is None:
        return None
    stages = {at: partial(_forecasting, known.levels.get(at)) for at in plan.template.memories}
    job, result = _run(plan, rows, state, stages, _told(known))
    return ShardOutput(rows, job.memories, result)
