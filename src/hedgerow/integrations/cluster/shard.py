"""The tasks of one shard. None changes its arguments, so any may be run again."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from hedgerow.forecasts.auto import AutoGame
from hedgerow.forecasts.games import Game
from hedgerow.forecasts.job import Job
from hedgerow.forecasts.memory import Memory, blank_memory, group_horizons, widened
from hedgerow.forecasts.run import Run
from hedgerow.forecasts.saving import Entries, rebuild_memories
from hedgerow.forecasts.standing import standing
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
from hedgerow.pool.sharing import Panel, seat_newcomers
from hedgerow.statefile import Arrays
from hedgerow.tables.grids import Level

BUCKETS_PER_MARK = 64


class ShardState:
    """A shard's memories, by level, as they are saved."""

    def __init__(self, entries: Entries, arrays: Arrays) -> None:
        self.entries, self.arrays = entries, arrays

    def __sizeof__(self) -> int:  # Dask spills by this.
        labels = sum(len(entry["series"]) for entry in self.entries)
        return 64 * labels + sum(array.nbytes for array in self.arrays.values())


def _run(
    plan: Plan,
    rows: pl.DataFrame,
    state: ShardState | None,
    recast: Callable[[Level, AutoGame], Game],
) -> tuple[Job, Run]:
    def for_shard(level: Level, game: Game) -> Game:
        return recast(level, game) if isinstance(game, AutoGame) and game.shares else game

    job = replace(plan.template, recast=for_shard)
    saved, memories = rebuild_memories(job, state.entries, state.arrays) if state else {}, {}
    for level, game in job.games().items():
        ledger = job.memories[level].ledger
        memory = saved.get(level) or blank_memory(ledger, game)
        memories[level] = widened(memory, ledger.experts, game)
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

    def recast(level: Level, game: AutoGame) -> Game:
        panel, never = copy.deepcopy(panels[level]), np.full(len(game.masses), np.inf)
        scouts[level] = Scout(**vars(game), panel=panel, first_lesson=never)
        return scouts[level]

    job, result = _run(plan, rows, state, recast)
    sightings, buckets = {}, {}
    for level, game in scouts.items():
        memory = job.memories[level]
        standing(memory, game, result.first.timing)
        if not game.found:
            continue
        moment, group, sums = zip(*game.found, strict=True)
        buckets[level] = Buckets(np.concatenate(moment), np.concatenate(group), joined(sums))
        first = game.first_moments[0]
        sightings[level] = Sighting(
            [(float(first[i]), int(i)) for i in np.argsort(first)[:2] if first[i] < np.inf],
            game.first_lesson,
            game.panel.seat[0],
            seat_newcomers(game.panel),
            group_horizons(memory.tracks),
            buckets[level].moment[::BUCKETS_PER_MARK].copy(),
        )
    return sightings, buckets


class Outcome(NamedTuple):
    rows: pl.DataFrame
    memories: Mapping[Level, Memory]
    result: Run


def follow(
    plan: Plan, parcel: Parcel, state: ShardState | None, guidance: dict[Level, Guidance]
) -> Outcome | None:
    """Run a shard in earnest. One that has never had a row has no outcome."""
    rows = unpack(parcel)
    if not len(rows) and state is None:
        return None
    job, result = _run(
        plan, rows, state, lambda level, game: Follower(**vars(game), guidance=guidance.get(level))
    )
    return Outcome(rows, job.memories, result)
