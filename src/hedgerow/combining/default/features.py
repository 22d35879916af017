"""What a series' own past says about the next error of the base forecast."""

from typing import NamedTuple

import numpy as np

from hedgerow.combining.default.mixes import follow
from hedgerow.combining.default.recipe import Recipe
from hedgerow.numerics.arrays import Floats
from hedgerow.numerics.jit import inline

_HOUR = 3600e6
_DAY = 24 * _HOUR
_MONTH = 30.436875 * _DAY
_SMOOTHING, _SEASON_RATE, _LEVEL_RATE = 0.3, 0.1, 0.02

(
    ROWS,
    TYPICAL_LOSS,  # Of the average expert.
    TYPICAL_ERROR,
    RECENT_ERROR,  # The same with a short memory.
    LAST_ERROR,
    SMOOTH_ERROR,
    LAST_OUTCOME,
    MEAN_OUTCOME,
    LAST_CLOCK,
    PERIOD,  # Of the season's slots: an hour, a day or a month; 0 until two times are seen.
    NEGATIVE,  # 1 once a forecast or outcome has been below 0.
) = range(11)


class History(NamedTuple):
    figures: Floats
    season: Floats  # The mean error by hour of the day, day of the week, or month of the year.


def start_history(n_tracks: int, n_experts: int) -> History:
    return History(np.zeros((n_tracks, NEGATIVE + 1)), np.zeros((n_tracks, 24)))


@inline
def _slot(period: float, clock: float) -> int:
    if period == _HOUR:
        return int(np.floor(clock / _HOUR)) % 24
    if period == _DAY:
        return int(np.floor(clock / _DAY)) % 7
    # The shift keeps first and last days of months clear of the slots' edges.
    return int(np.floor((clock + 5 * _DAY) / _MONTH)) % 12 if period else 0


@inline
def describe(history: History, base: float, clock: float, features: Floats) -> None:
    """Write the features. All are in the data's unit, and of about the size of an error."""
    past = history.figures
    seen = 1.0 * (past[ROWS] > 0)
    features[0] = past[TYPICAL_ERROR]  # The intercept.
    features[1] = past[LAST_ERROR]
    features[2] = past[SMOOTH_ERROR]
    features[3] = history.season[_slot(past[PERIOD], clock)]
    features[4] = 0.2 * seen * (base - past[MEAN_OUTCOME])
    features[5] = 0.3 * seen * (base - past[LAST_OUTCOME])


@inline
def remember(history: History, recipe: Recipe, outcome: float, error: float, clock: float) -> None:
    """Take in one outcome. The caller has counted it in ROWS."""
    past, rows = history.figures, history.figures[ROWS]
    gap = clock - past[LAST_CLOCK]
    if rows > 1 and gap > 0:
        period = _HOUR if gap < 22 * _HOUR else _DAY if gap < 6 * _DAY else _MONTH
        if not past[PERIOD] or period < past[PERIOD]:
            past[PERIOD] = period
            for slot in range(len(history.season)):
                history.season[slot] = 0.0
    slot = _slot(past[PERIOD], clock)
    history.season[slot] += _SEASON_RATE * (error - history.season[slot])
    past[TYPICAL_ERROR] = follow(past[TYPICAL_ERROR], abs(error), rows, recipe.error_rate)
    past[RECENT_ERROR] = follow(past[RECENT_ERROR], abs(error), rows, _SMOOTHING)
    past[SMOOTH_ERROR] += _SMOOTHING * (error - past[SMOOTH_ERROR])
    past[MEAN_OUTCOME] = follow(past[MEAN_OUTCOME], outcome, rows, _LEVEL_RATE)
    past[LAST_ERROR], past[LAST_OUTCOME], past[LAST_CLOCK] = error, outcome, clock
