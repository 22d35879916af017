"""The coverage that a job's intervals had, beside the least that the bound on misses allows."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from hedgerow.combining.figures import Figures
from hedgerow.combining.intervals.levels import Targets
from hedgerow.combining.intervals.misses import limit_misses, miss_bound
from hedgerow.experts.driver import ACTIONS, LEARN, Schedule
from hedgerow.numerics.arrays import copy, take
from hedgerow.tables.ordering import group_starts

_SCHEMA = {"level": float, "rows": int, "misses": int, "bound": float, "surprises": int}


def coverage_by_series(centre: Figures, levels: Sequence[float]) -> pl.DataFrame:
    """Return a row per series and level, over all runs, counting every known outcome."""
    memory, keys = centre.output.after, centre.track_keys.select("series")
    frame = keys.clear().hstack(pl.DataFrame(schema=_SCHEMA))
    if memory.intervals is not None:
        ledger, state = memory.ledger, copy(memory.intervals.misses)
        rows, rate = take(ledger.rows, ledger.rows.open), Targets.of(levels).miss_rate
        known = np.flatnonzero(centre.output.method.scorable(rows.outcome))
        starts = group_starts(rows.series[known], len(state.counts))
        schedule, notes = Schedule(known * ACTIONS + LEARN, starts), memory.intervals.notes.note
        limit_misses(state, schedule, rate, notes, rows.outcome, rows.ends)
        used, track = np.flatnonzero(state.counts["rows"]), np.zeros(len(state.counts), np.int64)
        track[memory.tracks.series] = np.arange(len(keys))
        series = used.repeat(len(levels))
        columns = (
            np.tile(levels, len(used)),
            state.counts["rows"][series],
            state.misses[used].ravel(),
            miss_bound(state, rate)[used].ravel(),
            state.counts["surprises"][series],
        )
        frame = keys[track[series]].hstack(
            pl.DataFrame(columns, _SCHEMA, orient="col", strict=False)
        )
    count, misses, bound = (pl.col(name) for name in ("rows", "misses", "bound"))
    return frame.with_columns(
        coverage=1 - misses / count,
        guaranteed=pl.when(bound < count).then(1 - bound / count),
        holds=misses <= bound,
    )


def coverage_sums(by_series: pl.DataFrame) -> pl.DataFrame:
    """Add up the series. None can miss more rows than it has."""
    return by_series.group_by("level", maintain_order=True).agg(
        pl.col("rows", "misses").sum(),
        bound=pl.min_horizontal("bound", "rows").sum(),
        broken=(~pl.col("holds")).sum(),
    )


def coverage_shares(sums: pl.DataFrame) -> pl.DataFrame:
    count, bound = pl.col("rows"), pl.col("bound")
    return sums.select(
        "level",
        "rows",
        coverage=1 - pl.col("misses") / count,
        guaranteed=pl.when(bound < count).then(1 - bound / count),
        holds=pl.col("broken") == 0,
    )
