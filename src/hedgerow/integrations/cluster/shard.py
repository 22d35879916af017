"""The tasks of one shard. None changes its arguments, so any may be run again."""

import copy
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from hedgerow.forecasts.auto import AutoGame
from hedgerow.forecasts.combiner import Combiner
from hedgerow.forecasts.games import Game
from hedgerow.forecasts.ledger_state import rebuild_ledger
from hedgerow.forecasts.memory import Memory, blank_memory, group_horizons, widened
from hedgerow.forecasts.result import CombineResult
from hedgerow.forecasts.saving import flatten, rebuild
from hedgerow.forecasts.standing import standing
from hedgerow.integrations.cluster.games import (
    Buckets,
    Follower,
    Guidance,
    Scout,
    ShardSettings,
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

    def __init__(self, entries: list[dict[str, Any]], arrays: Arrays) -> None:
        self.entries, self.arrays = entries, arrays

    @classmethod
    def of(cls, memories: dict[Level, Memory]) -> "ShardState":
        state = cls([], {})
        for number, (level, memory) in enumerate(memories.items()):
            entry, own = flatten(memory)
            state.entries.append(entry | {"level": level})
            state.arrays |= {f"{number}/{name}": array for name, array in own.items()}
        return state

    def memories(self, combiner: Combiner) -> dict[Level, Memory]:
        memories = {}
        for number, entry in enumerate(self.entries):
            prefix, level = f"{number}/", entry["level"]
            own = {
                n.removeprefix(prefix): a for n, a in self.arrays.items() if n.startswith(prefix)
            }
            ledger = rebuild_ledger(entry, own)
            game = combiner.settings.game(ledger.shape, ledger.experts, level, combiner._recipe)
            memories[level] = rebuild(ledger, own, game, entry["covered"])
        return memories

    def __sizeof__(self) -> int:  # Dask spills by this.
        labels = sum(len(entry["series"]) for entry in self.entries)
        return 64 * labels + sum(array.nbytes for array in self.arrays.values())


def _run(
    plan: Plan,
    rows: pl.DataFrame,
    state: ShardState | None,
    recast: Callable[[Level, AutoGame], Game],
) -> tuple[Combiner, CombineResult]:
    combiner = copy.copy(plan.template)
    combiner.settings = settings = ShardSettings(**vars(combiner.settings), recast=recast)
    saved = state.memories(combiner) if state else {}
    combiner._memories = {}
    for level, blank in plan.template._memories.items():
        ledger = blank.ledger
        game = settings.game(ledger.shape, ledger.experts, level, combiner._recipe)
        memory = saved.get(level) or blank_memory(ledger, game)
        combiner._memories[level] = widened(memory, ledger.experts, game)
    # A column of words may look empty, or like numbers, to one shard.
    rows = rows.drop(plan.ignored, strict=False)
    return combiner, plan.origins.read(rows, combiner.run, merge=plan.may_repeat(rows))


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

    combiner, result = _run(plan, rows, state, recast)
    sightings, buckets = {}, {}
    for level, game in scouts.items():
        memory = combiner._memories[level]
        standing(memory, game, result._first.timing)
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
    memories: dict[Level, Memory]
    result: CombineResult


def follow(
    plan: Plan, parcel: Parcel, state: ShardState | None, guidance: dict[Level, Guidance]
) -> Outcome | None:
    """Run a shard in earnest. One that has never had a row has no outcome."""
    rows = unpack(parcel)
    if not len(rows) and state is None:
        return None
    combiner, result = _run(
        plan, rows, state, lambda level, game: Follower(**vars(game), guidance=guidance.get(level))
    )
    return Outcome(rows, combiner._memories, result)
