"""Find the forecasts that depart alone from their row, and the outcomes that nobody foresaw.

A forecast departs if its distance from the row's median is several times that of most others, and
several times the largest recent error of its expert, of a typical one and of the median's. So a
majority never does. The members do not see it; `departures.py` says how far it is followed.

An outcome is flagged if it is far outside the forecasts, unless the one before it was too: two in
a row make a level shift.
"""

import math
from typing import NamedTuple

import numpy as np

from hedgerow.numerics.arrays import Floats
from hedgerow.numerics.jit import inline, routine
from hedgerow.numerics.lanes import any_lane, blocks, inside, lane_sum, maximum, spread, where
from hedgerow.numerics.reductions import extremes, middle_pair

# A value is absurd if it is off by this many times the size of the numbers themselves.
_ABSURD = 100.0
_SLOWEST_DECAY = 0.005
_STAYING = 0.5  # How plausible it is to stay at the last outcome while most others move.


class Guard(NamedTuple):
    peak: Floats  # Each expert's largest recent error; 0 until it has a record.
    level: Floats  # The last accepted outcome.
    rows: Floats
    doubting: Floats  # 1 if the last outcome was flagged.


def start_guard(n_tracks: int, n_experts: int) -> Guard:
    return Guard(np.zeros((n_tracks, n_experts)), *np.zeros((3, n_tracks, 1)))


@inline
def _yardsticks(guard: Guard, far: float, advice: Floats) -> tuple[float, float]:
    """Return a typical peak, and how many such make a departure in this row."""
    awake, count, total = spread(0.0), spread(0.0), spread(1e-300)
    for k in blocks(len(advice)):
        present = (advice[k] == advice[k]) & inside(k)
        counted = present & (guard.peak[k] > 1e-290)
        awake += where(present, 1.0, 0.0)
        count += where(counted, 1.0, 0.0)
        total += where(counted, 1.0 / guard.peak[k], 0.0)
    # One hopeless expert cannot raise a harmonic mean much. Among many, some are far out by chance.
    return lane_sum(count) / lane_sum(total), far * math.sqrt(max(lane_sum(awake) / 4.0, 1.0))


@routine
def _set_aside(
    guard: Guard,
    typical: float,
    far: float,
    advice: Floats,
    guarded: Floats,
    plausible: Floats,
    votes: Floats,
) -> bool:
    n, level = 0, guard.level[0]
    for forecast in advice:
        votes[n] = forecast
        n += forecast == forecast
    if n + (guard.rows[0] > 0) < 3:
        return False
    low, high = middle_pair(votes[:n])
    median, found = low if abs(low - level) < abs(high - level) else high, False
    for k in blocks(n):
        votes[k] = abs(votes[k] - median)
    usual = max(middle_pair(votes[:n])[0], typical)
    absurd = _ABSURD * max(usual, abs(median), abs(level))
    for expert in range(len(advice)):  # Where the median is often far off, a distance is no news.
        if advice[expert] == median:
            usual = max(usual, guard.peak[expert])
    for expert in range(len(advice)):
        distance, peak = abs(advice[expert] - median), guard.peak[expert]
        # An expert with no errors to go by departs only if it is absurd.
        if distance > (far * max(usual, peak) if peak else absurd) > 0.0:
            stays = guard.rows[0] > 0 and abs(advice[expert] - level) < 0.5 * abs(median - level)
            plausible[expert] = 0.0 if distance > absurd else _STAYING if stays else 1.0
            guarded[expert], found = np.nan, True
    return found


@inline
def screen_forecasts(
    guard: Guard, far: float, advice: Floats, guarded: Floats, plausible: Floats, spare: Floats
) -> bool:
    """Tell whether any expert departs. Those sleep in `guarded`, and get a `plausible` up to 1."""
    (low, high), (typical, factor) = extremes(advice), _yardsticks(guard, far, advice)
    for k in blocks(len(advice)):
        reach, own = factor * maximum(guard.peak[k], typical), advice[k]
        if any_lane((maximum(high - own, own - low) > reach) & inside(k)):
            return _set_aside(guard, typical, factor, advice, guarded, plausible, spare)
    return False


@inline
def screen_outcome(
    guard: Guard, tolerance: float, first_peak: float, guarded: Floats, outcome: float
) -> float:
    """Return the outcome to learn from: the given one or, if flagged, the nearest forecast."""
    low, high = extremes(guarded)
    nearest, size = min(max(outcome, low), high), max(abs(low), abs(high))
    peaks, records = spread(0.0), spread(0.0)
    for k in blocks(len(guarded)):
        counted = (guarded[k] == guarded[k]) & (guard.peak[k] > 0.0)
        peaks += where(counted, guard.peak[k], 0.0)
        records += where(counted, 1.0, 0.0)
    known = lane_sum(records)
    reach = tolerance * lane_sum(peaks) / known if known else _ABSURD * size
    if abs(outcome - nearest) > reach > 0.0 and not guard.doubting[0]:
        guard.doubting[0] = 1.0
        for k in blocks(len(guarded)):
            guard.peak[k] *= 1.5  # Spikes that keep coming are accepted in the end.
        return nearest

    guard.rows[0] += 1.0
    guard.level[0], guard.doubting[0] = outcome, 0.0
    kept = 1.0 - max(2.0 / (guard.rows[0] + 3.0), _SLOWEST_DECAY)
    first = first_peak * max(size, abs(outcome))
    for k in blocks(len(guarded)):
        error = abs(guarded[k] - outcome)
        peak = where(guard.peak[k] > 0.0, kept * guard.peak[k], first)
        guard.peak[k] = where(error == error, maximum(error, peak), guard.peak[k])
    return outcome
