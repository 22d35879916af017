"""The ends of a row's intervals: its scale times a quantile of the series' scaled errors.

A quantile is the pool's, fading to the prior's as the series grows, plus an offset that follows
the gradient of the pinball loss. There are two estimates: one symmetric, which is the less noisy,
and one with an offset for each side. Hedge weighs them by the interval scores of what they issued.
"""

import math
from typing import NamedTuple

import numpy as np

from hedgerow.combining.intervals.levels import Targets
from hedgerow.combining.intervals.pool import LATEST, RELEASED, SERIES, YOUNG, PoolFits
from hedgerow.combining.intervals.rows import (
    FROM_POOL,
    LOWER,
    SYMMETRIC,
    UPPER,
    RowNotes,
    error_of,
)
from hedgerow.combining.methods import Batch
from hedgerow.experts.driver import ACTIONS, FORECAST, LEARN, Schedule
from hedgerow.numerics.arrays import Floats, Ints, Record, Records, record_type
from hedgerow.numerics.jit import inline, kernel
from hedgerow.numerics.threads import DONE, STOP, over_tracks

_FIRST_ROWS = 300.0  # What the starting quantile is worth.
_SYMMETRIC_RATE, _SIDE_RATE = 1.0, 2.5  # Over the number of rows,
_LEAST_SYMMETRIC_RATE, _LEAST_SIDE_RATE = 0.002, 0.008  # but no less than this.
_ODDS = 20.0  # On the symmetric estimate, at first.
_MEMORY = 0.999  # Of Hedge.

_QUANTILES = record_type(
    rows=float,
    symmetric=float,  # The offsets.
    lower=float,
    upper=float,
    lead=float,  # The symmetric estimate's, in interval score.
    squares=float,  # Of the rows' differences in score.
)


def start_ends(n_series: int, n_levels: int) -> Records:
    return np.zeros((n_series, n_levels), _QUANTILES)


class _Given(NamedTuple):
    outcome: Floats
    time: Floats
    issue: Floats
    limit: Floats
    targets: Targets
    pool: PoolFits


@inline
def _latest_fit(when: Floats, issue: float, guess: int) -> int:
    """Return the last place in `when` that is not after `issue`. It is often `guess + 1`."""
    low, high = 0, len(when)
    if guess + 2 < high and when[guess + 1] <= issue < when[guess + 2]:
        return guess + 1
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if when[middle] <= issue else (low, middle)
    return low


@inline
def _pool_share(given: _Given, fit: int, age: float, cell: int) -> float:
    extent = given.pool.extent[fit]
    others = extent[SERIES] > (age != 0.0)
    known = extent[RELEASED] <= given.issue[cell] and extent[LATEST] <= given.limit[cell]
    earlier = extent[LATEST] < given.time[cell]
    return 1.0 - (age / YOUNG) ** 2 if others and known and earlier else 0.0


@inline
def _estimate(own: Record, widths: Floats) -> float:
    """Write the estimates' half-widths, and return the weight of the one with two sides."""
    widths[SYMMETRIC] = max(widths[FROM_POOL] + own.symmetric, 0.0)
    widths[LOWER] = max(widths[FROM_POOL] + own.lower, 0.0)
    widths[UPPER] = max(widths[FROM_POOL] + own.upper, 0.0)
    return 1.0 / (1.0 + _ODDS * math.exp(min(own.lead / math.sqrt(own.squares + 0.01), 50.0)))


@inline
def _moved(offset: float, start: float, error: float, miss_rate: float, step: float) -> float:
    return max(offset + step * ((error > start + offset) - miss_rate), -start)


@inline
def _learn(own: Record, widths: Floats, error: float, miss_rate: float, unit: float) -> None:
    start, symmetric, lower, upper = (
        widths[FROM_POOL],
        widths[SYMMETRIC],
        widths[LOWER],
        widths[UPPER],
    )
    # An error beyond all the ends costs each the same; cutting it there saves the digits.
    error = min(max(error, -1e4), 1e4)
    beyond = max(-error - lower, 0.0) + max(error - upper, 0.0) - max(abs(error) - symmetric, 0.0)
    lead = miss_rate * (0.5 * (lower + upper) - symmetric) + beyond
    own.lead = _MEMORY * own.lead + lead
    own.squares = _MEMORY * own.squares + lead * lead

    own.rows += 1.0
    rate, longest = 1.0 / (own.rows + _FIRST_ROWS), 1.0
    step = min(max(_SYMMETRIC_RATE * rate, _LEAST_SYMMETRIC_RATE) * unit, longest)
    own.symmetric = _moved(own.symmetric, start, abs(error), miss_rate, step)
    step = min(max(_SIDE_RATE * rate, _LEAST_SIDE_RATE) * 2.0 * unit, longest)
    own.lower = _moved(own.lower, start, -error, 0.5 * miss_rate, step)
    own.upper = _moved(own.upper, start, error, 0.5 * miss_rate, step)


@kernel
def _play(
    first: int,
    last: int,
    progress: Ints,
    state: Records,
    schedule: Schedule,
    given: _Given,
    notes: RowNotes,
    ends: Floats,
) -> None:
    miss_rate, prior, unit = given.targets
    for series in range(first, last):
        fit = 0
        for step in schedule.steps[schedule.starts[series] : schedule.starts[series + 1]]:
            if progress[STOP]:
                return
            progress[DONE] += 1
            cell = step // ACTIONS
            note = notes.note[cell]
            if note.centre != note.centre:
                continue
            if step & FORECAST:
                share, least = 0.0, note.rounding
                if note.age < YOUNG:
                    fit = _latest_fit(given.pool.when, given.issue[cell], fit)
                    share = _pool_share(given, fit, note.age, cell)
                for level in range(len(prior)):
                    widths, pooled = notes.widths[cell, level], given.pool.half_widths[fit]
                    start = prior[level] + share * (pooled[int(note.group), level] - prior[level])
                    widths[FROM_POOL] = lower = upper = start
                    if note.usual_error:
                        weight = _estimate(state[series, level], widths)
                        rest = (1.0 - weight) * widths[SYMMETRIC]
                        lower, upper = rest + weight * widths[LOWER], rest + weight * widths[UPPER]
                    ends[cell, 2 * level] = note.centre - max(note.scale * lower, least)
                    ends[cell, 2 * level + 1] = note.centre + max(note.scale * upper, least)
            if step & LEARN and note.usual_error:
                error = error_of(note, given.outcome[cell]) / note.scale
                for level in range(len(prior)):
                    widths = notes.widths[cell, level]
                    _learn(state[series, level], widths, error, miss_rate[level], unit[level])


def find_ends(
    state: Records,
    batch: Batch,
    schedule: Schedule,
    targets: Targets,
    pool: PoolFits,
    notes: RowNotes,
    ends: Floats,
) -> None:
    """Follow the schedule, changing `state`, and write the `ends` of the rows that it forecasts."""
    times = batch.times
    given = _Given(batch.outcome, times.time, times.issue, times.limit, targets, pool)
    arguments = state, schedule, given, notes, ends
    over_tracks("Intervals", _play, schedule.starts, 5 * len(targets.prior), lambda: arguments)
