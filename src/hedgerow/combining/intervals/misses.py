"""Widen a series' intervals when they miss too often, so that misses are bounded for any outcomes.

The widest interval reaches twice the largest error so far, and a surprise is an outcome outside it.
With a the miss rate, n the rows learned, and D the most rows learned while one other row waited:

    slack   s(n) = 3 sqrt(a (1 - a) (n + 20))
    bound   misses <= a n + s(n) + 2 D + 1 + surprises

Proof. While misses >= a n + s(n) + D, the interval issued holds the widest. Take the last row
learned that was issued otherwise. At its issue the misses were below that limit. At most D rows
were learned before its own outcome, and after it only surprises are misses.

Without delay, each surprise but a series' first error and its first negative outcome doubles the
largest error. No finite interval can do without such a term: the next outcome may be anywhere.
"""

import math
from typing import NamedTuple

import numpy as np

from hedgerow.combining.intervals.rows import UNINFORMED_AGE
from hedgerow.experts.driver import ACTIONS, FORECAST, LEARN, Schedule
from hedgerow.numerics.arrays import Floats, Ints, Record, Records, record_type
from hedgerow.numerics.jit import inline, kernel
from hedgerow.numerics.threads import DONE, STOP, over_tracks

_SLACK, _EXTRA_ROWS = 3.0, 20.0
_COUNTS = record_type(rows=float, waited=float, surprises=float)


class MissState(NamedTuple):
    """Per series."""

    counts: Records
    misses: Floats  # By level.


def start_misses(n_series: int, n_levels: int) -> MissState:
    return MissState(np.zeros(n_series, _COUNTS), np.zeros((n_series, n_levels)))


def miss_bound(state: MissState, miss_rate: Floats) -> Floats:
    """Return the bound by series and level."""
    rows, waited, surprises = (state.counts[name][:, None] for name in _COUNTS.names or ())
    slack = _SLACK * np.sqrt(miss_rate * (1 - miss_rate) * (rows + _EXTRA_ROWS))
    bound: Floats = miss_rate * rows + slack + 2 * waited + 1 + surprises
    return bound


@inline
def _widened(width: float, reach: float, used: float) -> float:
    """`used` is the share of the slack that is used up. Chance alone seldom uses over half."""
    if used >= 1.0:
        return max(width, reach)
    return max(width, min(width / (1.0 - (2.0 * used - 1.0) ** 3), reach))


@inline
def _finish(own: Record, misses: Floats, miss_rate: Floats, note: Record, ends: Floats) -> None:
    """Widen a row's intervals, nest them, and cut them at the floor."""
    centre = lowest = highest = note.centre
    for level in range(len(miss_rate)):
        lowest, highest = min(lowest, ends[2 * level]), max(highest, ends[2 * level + 1])
        rate = miss_rate[level]
        excess = misses[level] - rate * own.rows - own.waited
        if excess > 0.0 and note.age != UNINFORMED_AGE:
            used = excess / (_SLACK * math.sqrt(rate * (1.0 - rate) * (own.rows + _EXTRA_ROWS)))
            if used > 0.5:
                below, above = centre - ends[2 * level], ends[2 * level + 1] - centre
                lowest = min(lowest, centre - _widened(max(below, 0.0), note.reach, used))
                highest = max(highest, centre + _widened(max(above, 0.0), note.reach, used))
        ends[2 * level], ends[2 * level + 1] = max(lowest, note.floor), highest


@inline
def _count(own: Record, misses: Floats, note: Record, ends: Floats, outcome: float) -> None:
    for level in range(len(misses)):
        misses[level] += not ends[2 * level] <= outcome <= ends[2 * level + 1]
    if note.age == UNINFORMED_AGE:  # It could not be widened.
        own.surprises += 1.0
    else:
        lowest = max(note.centre - note.reach, note.floor)
        own.surprises += not lowest <= outcome <= note.centre + note.reach
        own.waited = max(own.waited, own.rows - note.age)
    own.rows += 1.0


@kernel
def _play(
    first: int,
    last: int,
    progress: Ints,
    state: MissState,
    schedule: Schedule,
    miss_rate: Floats,
    notes: Records,
    outcome: Floats,
    ends: Floats,
) -> None:
    for series in range(first, last):
        own, misses = state.counts[series], state.misses[series]
        for step in schedule.steps[schedule.starts[series] : schedule.starts[series + 1]]:
            if progress[STOP]:
                return
            progress[DONE] += 1
            cell = step // ACTIONS
            note = notes[cell]
            if note.centre != note.centre:
                continue
            if step & FORECAST:
                _finish(own, misses, miss_rate, note, ends[cell])
            if step & LEARN:
                _count(own, misses, note, ends[cell], outcome[cell])


def limit_misses(
    state: MissState,
    schedule: Schedule,
    miss_rate: Floats,
    notes: Records,
    outcome: Floats,
    ends: Floats,
) -> None:
    """Follow the schedule, changing `state` and the `ends` of the rows that it forecasts."""
    arguments = state, schedule, miss_rate, notes, outcome, ends
    over_tracks("Intervals", _play, schedule.starts, 2 * len(miss_rate), lambda: arguments)
