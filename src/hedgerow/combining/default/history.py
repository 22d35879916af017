"""What a series' own past says about the next error of the base forecast."""

from typing import NamedTuple

import numpy as np

from hedgerow.numerics.arrays import Floats
from hedgerow.numerics.jit import inline

N_FEATURES = 6
_HOUR = 3600e6
_DAY = 24 * _HOUR
_MONTH = 30.436875 * _DAY
_SMOOTHING, _SEASON_RATE, _LEVEL_RATE = 0.3, 0.1, 0.02


class History(NamedTuple):
    season: Floats  # The mean error by hour of the day, day of the week, or month of the year.
    rows: Floats
    typical_loss: Floats  # Of the average expert.
    typical_error: Floats
    recent_error: Floats  # The same with a short memory.
    last_error: Floats
    smooth_error: Floats
    last_outcome: Floats
    mean_outcome: Floats
    last_clock: Floats
    period: Floats  # Of the season's slots: an hour, a day or a month; 0 until two times are seen.
    negative: Floats  # 1 once a forecast or outcome has been below 0.
    not_binary: Floats  # 1 once an outcome has been other than 0, 1, or 0.5 for a tie.


def start_history(n_tracks: int, n_experts: int) -> History:
    return History(np.zeros((n_tracks, 24)), *np.zeros((len(History._fields) - 1, n_tracks, 1)))


@inline
def moving_average(average: float, value: float, rows: float, rate: float) -> float:
    """Move an average towards its latest value: a plain mean at first, then at a steady rate."""
    return average + (value - average) * max(1.0 / rows, rate)


@inline
def _slot(period: float, clock: float) -> int:
    if period == _HOUR:
        return int(np.floor(clock / _HOUR)) % 24
    if period == _DAY:
        return int(np.floor(clock / _DAY)) % 7
    # The shift keeps first and last days of months clear of the slots' edges.
    return int(np.floor((clock + 5 * _DAY) / _MONTH)) % 12 if period else 0


@inline
def describe(past: History, base: float, clock: float, features: Floats) -> None:
    """Write the features. All are in the data's unit, and of about the size of an error."""
    seen = 1.0 * (past.rows[0] > 0)
    features[0] = past.typical_error[0]  # The intercept.
    features[1] = past.last_error[0]
    features[2] = past.smooth_error[0]
    features[3] = past.season[_slot(past.period[0], clock)]
    features[4] = 0.2 * seen * (base - past.mean_outcome[0])
    features[5] = 0.3 * seen * (base - past.last_outcome[0])


@inline
def remember(past: History, error_rate: float, outcome: float, error: float, clock: float) -> None:
    """Take in one outcome, which the caller has counted in `rows`."""
    rows, gap = past.rows[0], clock - past.last_clock[0]
    if rows > 1 and gap > 0:
        period = _HOUR if gap < 22 * _HOUR else _DAY if gap < 6 * _DAY else _MONTH
        if not past.period[0] or period < past.period[0]:
            past.period[0] = period
            for slot in range(len(past.season)):
                past.season[slot] = 0.0
    slot = _slot(past.period[0], clock)
    past.season[slot] += _SEASON_RATE * (error - past.season[slot])
    past.typical_error[0] = moving_average(past.typical_error[0], abs(error), rows, error_rate)
    past.recent_error[0] = moving_average(past.recent_error[0], abs(error), rows, _SMOOTHING)
    past.smooth_error[0] += _SMOOTHING * (error - past.smooth_error[0])
    past.mean_outcome[0] = moving_average(past.mean_outcome[0], outcome, rows, _LEVEL_RATE)
    past.last_error[0], past.last_outcome[0], past.last_clock[0] = error, outcome, clock
