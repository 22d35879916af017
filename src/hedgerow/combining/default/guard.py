"""Set aside forecasts and outcomes that are wildly out of line.

"Far" is `tolerance` times an expert's largest recent error. A forecast is flagged if it is far
from the last accepted outcome and from at least half of the row. An outcome is flagged if it is
far outside the forecasts, unless the one before it was too, or a flagged expert foresaw it: two
witnesses make a level shift.
"""

from typing import NamedTuple

import numpy as np

from hedgerow.numerics.arrays import Floats
from hedgerow.numerics.jit import inline, routine
from hedgerow.numerics.lanes import (
    any_lane,
    blocks,
    inside,
    lane_sum,
    maximum,
    spread,
    where,
)
from hedgerow.numerics.reductions import extremes

# With no errors to go by, "far" is this many times the size of the numbers themselves.
_BLIND_RATIO = 200.0
_FIRST_PEAK = 4.0  # An expert's first peak, likewise; it wears off within some dozens of rows.
_SLOWEST_DECAY = 0.005


class Guard(NamedTuple):
    peak: Floats  # Each expert's largest recent error; 0 until it has a record.
    level: Floats  # The last accepted outcome.
    rows: Floats
    doubting: Floats  # 1 if the last outcome was flagged.


def start_guard(n_tracks: int, n_experts: int) -> Guard:
    return Guard(np.zeros((n_tracks, n_experts)), *np.zeros((3, n_tracks, 1)))


@inline
def _is_alone(guard: Guard, tolerance: float, advice: Floats, expert: int) -> bool:
    """Whether at most half the row is near this expert, and someone is nearer the last outcome."""
    own, peak, level = advice[expert], guard.peak[expert], guard.level[0]
    awake, near, nearer = spread(0.0), spread(0.0), spread(0.0)
    for k in blocks(len(advice)):
        other = where(inside(k), advice[k], np.nan)
        reach = tolerance * maximum(guard.peak[k], peak)
        if peak == 0.0:
            reach = maximum(reach, _BLIND_RATIO * maximum(abs(other), abs(level)))
        awake += where(other == other, 1.0, 0.0)
        near += where((abs(other - own) <= reach) | ((reach == 0.0) & (other == other)), 1.0, 0.0)
        nearer += where(abs(other - level) < 0.5 * abs(own - level), 1.0, 0.0)
    judges = lane_sum(awake)
    return (
        2 * lane_sum(near) <= judges and lane_sum(nearer) > 0 and (judges > 2 or guard.rows[0] > 0)
    )


@routine
def _flag(guard: Guard, tolerance: float, advice: Floats, guarded: Floats) -> int:
    flags = 0
    for expert in range(len(advice)):
        far = abs(advice[expert] - guard.level[0]) > tolerance * guard.peak[expert]
        if far and _is_alone(guard, tolerance, advice, expert):
            guarded[expert] = np.nan
            flags += 1
    return flags


@inline
def screen_forecasts(guard: Guard, tolerance: float, advice: Floats, guarded: Floats) -> int:
    """Put flagged experts to sleep in `guarded`, and return how many there are."""
    low, high = extremes(advice)
    for k in blocks(len(advice)):
        reach, own = tolerance * guard.peak[k], advice[k]
        apart = (maximum(high - own, own - low) > reach) & (abs(own - guard.level[0]) > reach)
        if any_lane(apart & inside(k)):
            return _flag(guard, tolerance, advice, guarded)
    return 0


@inline
def screen_outcome(
    guard: Guard, tolerance: float, advice: Floats, guarded: Floats, outcome: float
) -> float:
    """Return the outcome to learn from: the given one or, if flagged, the nearest forecast."""
    low, high = extremes(guarded)
    nearest, size = min(max(outcome, low), high), max(abs(low), abs(high))
    excess = abs(outcome - nearest)
    peaks, records, foreseen = spread(0.0), spread(0.0), spread(0.0)
    for k in blocks(len(advice)):
        counted = (guarded[k] == guarded[k]) & (guard.peak[k] > 0.0)
        peaks += where(counted, guard.peak[k], 0.0)
        records += where(counted, 1.0, 0.0)
        foreseen += where((abs(advice[k] - outcome) < 0.5 * excess) & inside(k), 1.0, 0.0)
    known = lane_sum(records)
    reach = tolerance * lane_sum(peaks) / known if known else _BLIND_RATIO * size
    vindicated = any_lane(foreseen > 0.0)
    if excess > reach > 0.0 and not vindicated and not guard.doubting[0]:
        guard.doubting[0] = 1.0
        for k in blocks(len(advice)):
            guard.peak[k] *= 1.5  # Spikes that keep coming are accepted in the end.
        return nearest

    guard.rows[0] += 1.0
    guard.level[0], guard.doubting[0] = outcome, 0.0
    kept = 1.0 - max(2.0 / (guard.rows[0] + 3.0), _SLOWEST_DECAY)
    first = _FIRST_PEAK * max(size, abs(outcome))
    for k in blocks(len(advice)):
        error = abs(guarded[k] - outcome)
        if vindicated:
            error = where(abs(advice[k] - outcome) < 0.5 * excess, excess, error)
        peak = where(guard.peak[k] > 0.0, kept * guard.peak[k], first)
        guard.peak[k] = where(error == error, maximum(error, peak), guard.peak[k])
    return outcome
