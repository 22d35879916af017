"""The order in which shards learn together, where the job has intervals.

Intervals need the point forecasts, and the quantile levels that they join need the intervals. So
the shards run once for each of these that series share, and once more for the forecasts.
"""

import copy
from typing import NamedTuple

import polars as pl

from hedgerow.combining.intervals.levels import Targets, end_levels
from hedgerow.combining.intervals.pool import PoolFits, PoolState, add_counts, fit_pool
from hedgerow.combining.job import CombinerState
from hedgerow.integrations.cluster.pooling import SharedState, learn_together
from hedgerow.integrations.cluster.shard import Guidance, count_shard
from hedgerow.integrations.cluster.tasks import Task, gathered, persisted, task
from hedgerow.tables.forecast_table import Level


class Learned(NamedTuple):
    """All that the job's series have learned together."""

    levels: dict[Level, SharedState]
    pool: PoolState


def _fit(
    pool: PoolState, targets: Targets, *counts: list[pl.DataFrame]
) -> tuple[PoolFits, PoolState]:
    pool = copy.deepcopy(pool)
    return fit_pool(pool, add_counts(own for part in counts for own in part), targets), pool


def _with_levels(known: Guidance, more: Guidance) -> Guidance:
    return known._replace(levels=known.levels | more.levels)


def _with_pool(known: Guidance, pool: PoolFits) -> Guidance:
    return known._replace(pool=pool)


def learn_in_phases(
    template: CombinerState, old: Learned, plan: Task, shards: list[Task], states: list[Task]
) -> tuple[list[Task], Learned]:
    """Return each shard's `Guidance`, and what has been learned after this run."""
    settings, pool = template.settings, old.pool
    joined = [level for level in template.memories if level in end_levels(settings.level)]
    first = [level for level in template.memories if level not in joined]
    inputs = [(plan, *own, None) for own in zip(shards, states, strict=True)]
    guidance, shared = learn_together(template, first, old.levels, inputs)
    if settings.level and settings.pool:
        counts = (task(count_shard, *own[:3], g) for own, g in zip(inputs, guidance, strict=True))
        fitted = task(_fit, pool, Targets.of(settings.level), *counts)
        fits, kept = persisted([fitted[0], fitted[1]])
        guidance, (pool,) = [task(_with_pool, own, fits) for own in guidance], gathered([kept])
    if joined:
        inputs = [(*own[:3], known) for own, known in zip(inputs, guidance, strict=True)]
        more, later = learn_together(template, joined, old.levels, inputs)
        guidance = [task(_with_levels, *own) for own in zip(guidance, more, strict=True)]
        shared |= later
    return guidance, Learned(shared, pool)
