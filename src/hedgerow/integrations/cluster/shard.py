"""The tasks of one shard. None changes its arguments, so any may be run again."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from hedgerow.combining.current_state import current_state
from hedgerow.combining.default.method import DefaultMethod
from hedgerow.combining.default.sharing import Panel, seat_newcomers
from hedgerow.combining.job import CombinerState
from hedgerow.combining.memory import LevelMemory, blank_memory, group_horizons, widened
from hedgerow.combining.methods import Method
from hedgerow.combining.run import Run
from hedgerow.combining.saving import restore_memories
from hedgerow.integrations.cluster.games import (
    Buckets,
    Follower,
    Guidance,
    Scout,
    joined,
)
from hedgerow.integrations.cluster.survey import Plan
from hedgerow.integrations.cluster.tasks import Parcel, unpack
from hedgerow.numerics.arrays import Floats
from hedgerow.state import Saved, flatten
from hedgerow.tables.grids import Level

BUCKETS_PER_MARK = 64


class ShardState:
    """A shard's memories, by level, as they are saved."""

    def __init__(self, memories: list[Saved]) -> None:
        self.memories = memories

    def __sizeof__(self) -> int:  # Dask spills by this.
        labels = sum(len(own["memory"]["ledger"]["series_labels"]) for own in self.memories)
        return 64 * labels + sum(array.nbytes for array in flatten(self.memories).arrays.values())


def _run(
    plan: Plan,
    rows: pl.DataFrame,
    state: ShardState | None,
    recast: Callable[[Level, DefaultMethod], Method],
) -> tuple[CombinerState, Run]:
    stages = {level: partial(recast, level) for level in plan.template.memories}
    job = replace(plan.template, stages=stages)
    saved, memories = restore_memories(job, state.memories) if state else {}, {}
    for level, method in job.methods().items():
        ledger = job.memories[level].ledger
        memory = saved.get(level) or blank_memory(ledger, method)
        memories[level] = widened(memory, ledger.experts, method)
    # A column of words may look empty, or like numbers, to one shard.
    rows = rows.drop(plan.ignored, strict=False)
    run = partial(replace(job, memories=memories).run, columns={}, backtest=False)
    return plan.origins.read(rows, run, merge=plan.may_repeat(rows))


class Sighting(NamedTuple):
    """The little that the driver needs to know of a shard's lessons at one level."""

    earliest: list[tuple[float, int]]  # The two series forecast first: when, and their numbers.
    first_lesson: Floats
    seat: Floats  # The seats and `crowded` by which the sums were made.
    crowded: float
    horizons: Floats  # Per group.
    marks: Floats  # The moment of every so-manieth bucket.


def scout(
    plan: Plan, parcel: Parcel, state: ShardState | None, panels: dict[Level, Panel]
) -> tuple[dict[Level, Sighting], dict[Level, Buckets]]:
    rows = unpack(parcel)
    if not len(rows) and state is None:
        return {}, {}
    scouts: dict[Level, Scout] = {}

    def recast(level: Level, method: DefaultMethod) -> Method:
        panel, never = copy.deepcopy(panels[level]), np.full(len(method.masses), np.inf)
        scouts[level] = Scout(**vars(method), panel=panel, first_lesson=never)
        return scouts[level]

    job, result = _run(plan, rows, state, recast)
    sightings, buckets = {}, {}
    for level, method in scouts.items():
        memory = job.memories[level]
        current_state(memory, method, result.first.timing)
        if not method.found:
            continue
        moment, group, sums = zip(*method.found, strict=True)
        buckets[level] = Buckets(np.concatenate(moment), np.concatenate(group), joined(sums))
        first = method.first_moments[0]
        sightings[level] = Sighting(
            [(float(first[i]), int(i)) for i in np.argsort(first)[:2] if first[i] < np.inf],
            method.first_lesson,
            method.panel.seat[0],
            seat_newcomers(method.panel),
            group_horizons(memory.tracks),
            buckets[level].moment[::BUCKETS_PER_MARK].copy(),
        )
    return sightings, buckets


class ShardOutput(NamedTuple):
    rows: pl.DataFrame
    memories: Mapping[Level, LevelMemory]
    result: Run


def forecast_shard(
    plan: Plan, parcel: Parcel, state: ShardState | None, guidance: dict[Level, Guidance]
) -> ShardOutput | None:
    """Run a shard in earnest. One that has never had a row has no outcome."""
    rows = unpack(parcel)
    if not len(rows) and state is None:
        return None
    job, result = _run(
        plan,
        rows,
        state,
        lambda level, method: Follower(**vars(method), guidance=guidance.get(level)),
    )
    return ShardOutput(rows, job.memories, result)
