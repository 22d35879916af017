"""The expected size of a row's error: a series' mean absolute error, times exp(features . weights).

The features are logarithms of ratios, so they have no unit. The weights start from values that
suit most data, and follow a gamma regression's gradient, each with a step of its own. All horizons
of a series learn together.
"""

import math
from typing import NamedTuple

import numpy as np

from hedgerow.combining.intervals.rows import N_FEATURES, UNINFORMED_AGE, RowNotes, error_of
from hedgerow.combining.methods import Batch
from hedgerow.experts.driver import ACTIONS, FORECAST, LEARN, UNINFORMED, Schedule
from hedgerow.numerics.arrays import Floats, Ints, Record, Records, record_type
from hedgerow.numerics.jit import inline, kernel
from hedgerow.numerics.lanes import blocks, inside, lane_sum, maximum, minimum, spread, where
from hedgerow.numerics.special import log
from hedgerow.numerics.threads import DONE, STOP, over_tracks

# Each feature's first weight, and the number of rows that this is worth.
_FEATURES = {
    "constant": (0.02, 250.0),
    "the last few errors over the usual": (0.1, 100.0),
    "the last ten errors over the usual": (0.25, 100.0),
    "the experts' spread over its usual": (0.2, 300.0),
    "the experts' spread over the usual error": (0.35, 300.0),
    "the forecast's size over its usual": (0.35, 300.0),
    "its distance from the last outcome over the usual": (0.07, 300.0),
    "the time ahead over the usual": (0.1, 30.0),
}
_FIRST_WEIGHTS, _FIRST_ROWS = np.array(list(_FEATURES.values())).T.copy()
_SLOW, _MEDIUM, _FAST, _WEIGHT_MEMORY = 0.005, 0.1, 0.25, 0.999
_LARGEST_FEATURE, _LARGEST_RATIO, _OUTLIER = 3.0, 3.5, 4.0
_SHIFT, _ROWS_AFTER_SHIFT = 6.0, 5.0  # Errors this many times off the usual end the long memory.
_TINY, _FIRST_FEW = 1e-3, 16.0
_SPREAD_ROWS = 10.0
_SHARE_OF_SIZE = 0.05  # With no errors to go by, the scale is the spread plus this of the forecast.
_CAUTION = 0.5  # A scale from few errors is uncertain, so it is raised by this over their number.
_ROUNDING = 1e-12

# The pool keeps rows apart by their time ahead over the usual. Group 0 has rows without a past.
_LEAD_EDGES = (0.3, 0.6, 0.9, 1.3)
N_GROUPS = len(_LEAD_EDGES) + 2

_MEANS = ("error", "medium_error", "fast_error", "spread", "magnitude", "jump", "lead")
_HISTORY = record_type(
    **dict.fromkeys(_MEANS, float),
    rows=float,
    remembered=float,  # Rows since the last shift of scale.
    outliers=float,  # In a row,
    tiny=float,  # and likewise errors far below the recent ones.
    largest_error=float,
    lowest_outcome=float,
    last_outcome=float,
    latest=float,  # The latest time among the outcomes,
    released=float,  # and the latest time of issue at which one was learned.
)


class ScaleState(NamedTuple):
    """Per series."""

    history: Records
    weights: Floats
    squares: Floats  # Of the features, summed.


def start_scale(n_series: int) -> ScaleState:
    history = np.zeros(n_series, _HISTORY)
    history["latest"] = history["released"] = -np.inf
    weights = np.tile(_FIRST_WEIGHTS, (n_series, 1))
    return ScaleState(history, weights, np.zeros((n_series, N_FEATURES)))


class _Given(NamedTuple):
    """By cell, unless said."""

    advice: Floats
    outcome: Floats
    forecast: Floats
    time: Floats
    issue: Floats
    limit: Floats
    horizons: bool  # Whether a series may have several.
    first_rows: Floats  # Per feature.


@inline
def _spread(advice: Floats, centre: float) -> float:
    """Return the awake experts' standard deviation."""
    count, total, squares = spread(0.0), spread(0.0), spread(0.0)
    for k in blocks(len(advice)):
        awake = (advice[k] == advice[k]) & inside(k)
        gap = where(awake, advice[k] - centre, 0.0)
        count += where(awake, 1.0, 0.0)
        total += gap
        squares += gap * gap
    share = 1.0 / lane_sum(count)
    mean, square = lane_sum(total) * share, lane_sum(squares) * share
    variance = square - mean * mean
    return math.sqrt(variance) if variance > 1e-9 * square else 0.0


@inline
def _factor(features: Floats, weights: Floats) -> float:
    total = spread(0.0)
    for k in blocks(N_FEATURES):
        total += features[k] * weights[k]
    return math.exp(min(max(lane_sum(total), -8.0), 8.0))


@inline
def _start_note(note: Record, advice: Floats, centre: float) -> None:
    """Write what needs no outcome."""
    note.centre, note.spread, note.age = centre, _spread(advice, centre), UNINFORMED_AGE
    note.scale = note.spread + _SHARE_OF_SIZE * abs(centre)
    note.floor = 0.0 if centre >= 0.0 else -np.inf
    note.reach = note.rounding = _ROUNDING * (abs(centre) + note.spread)


@inline
def _forecast(past: Record, weights: Floats, given: _Given, notes: RowNotes, cell: int) -> None:
    note, x = notes.note[cell], notes.features[cell]
    centre, size, disagreement = note.centre, abs(note.centre), note.spread
    note.age, note.reach = past.rows, max(2.0 * past.largest_error, note.rounding)
    if past.rows:
        note.floor = min(centre, 0.0) if past.lowest_outcome >= 0.0 else -np.inf
    if not past.error:
        note.scale /= past.rows + 1.0
        return

    # A few errors may all be small by chance, so the spread counts as one more.
    guess = min(max(past.spread, past.error), 10.0 * past.error)
    usual_error = past.error + (guess - past.error) / (past.rows + 1.0)
    lead = max(given.time[cell] - given.issue[cell], 0.0) / past.lead if past.lead else 1.0
    least, per_error = 0.01 * usual_error, 1.0 / (1.5 * usual_error)
    x[0] = math.e
    x[1] = past.fast_error * per_error + 1 / 3
    x[2] = past.medium_error * per_error + 1 / 3
    x[3] = (disagreement + least) / (1.5 * (past.spread + least)) + 1 / 3
    # At first the spread tells the errors' size. Later only its changes do.
    usual = 1.0 + (past.spread * per_error - 2 / 3) * past.rows / (past.rows + _SPREAD_ROWS)
    x[4] = (disagreement * per_error + 1 / 3) / usual
    x[5] = (size + least) / (past.magnitude + least) + 0.02
    x[6] = (abs(centre - past.last_outcome) + least) / (1.5 * (past.jump + least)) + 1 / 3
    x[7] = 0.9 * lead + 0.1
    for k in blocks(N_FEATURES):
        x[k] = minimum(maximum(log(x[k]), -_LARGEST_FEATURE), _LARGEST_FEATURE)
    note.usual_error, note.group = usual_error, 1.0
    note.scale = usual_error * _factor(x, weights) * (1.0 + _CAUTION / past.rows)
    for edge in _LEAD_EDGES:
        note.group += lead > edge


@inline
def _regress(weights: Floats, squares: Floats, first_rows: Floats, x: Floats, ratio: float) -> None:
    """`ratio` is the error over the usual one."""
    slope = min(ratio / _factor(x, weights), _LARGEST_RATIO) - 1.0
    for k in blocks(N_FEATURES):
        squares[k] = _WEIGHT_MEMORY * squares[k] + x[k] * x[k]
        weights[k] += slope * x[k] / (squares[k] + first_rows[k])


@inline
def _remember(past: Record, given: _Given, note: Record, cell: int, error: float) -> None:
    outcome, centre = given.outcome[cell], note.centre
    past.largest_error = max(past.largest_error, error)
    if note.usual_error:  # One or two huge errors are outliers; a third is the new size.
        past.outliers = past.outliers + 1.0 if error > _OUTLIER * note.scale else 0.0
        error = error if past.outliers > 2.0 else min(error, _OUTLIER * note.scale)
    # A first error cannot be told to be wild, until three tiny ones follow. Then start anew.
    past.tiny = past.tiny + 1.0 if 0.0 < error < _TINY * past.medium_error else 0.0
    if past.tiny > 2.0 and past.rows < _FIRST_FEW:
        past.remembered = past.tiny = 0.0
    disagreement = note.spread
    jump = abs(centre - past.last_outcome) if past.rows else error
    if past.error:  # Nor may one wild forecast or outcome set what is usual.
        disagreement = min(disagreement, 10.0 * (past.spread + past.medium_error))
        jump = min(jump, 10.0 * (past.jump + past.medium_error))
    past.rows += 1.0
    past.remembered += 1.0
    even = 1.0 / past.remembered
    slow = max(_SLOW, even)
    past.fast_error += max(_FAST, even) * (error - past.fast_error)
    past.medium_error += max(_MEDIUM, even) * (error - past.medium_error)
    past.error += slow * (error - past.error)
    past.spread += slow * (disagreement - past.spread)
    past.magnitude += slow * (abs(centre) - past.magnitude)
    past.jump += slow * (jump - past.jump)
    lead = max(given.time[cell] - given.issue[cell], 0.0)
    past.lead += max(_SLOW, 1.0 / past.rows) * (lead - past.lead)
    shifted = past.medium_error > _SHIFT * past.error or past.error > _SHIFT * past.medium_error
    if shifted and error:  # A run of exact forecasts says nothing of the next error's size.
        past.remembered = min(past.remembered, _ROWS_AFTER_SHIFT)
    past.last_outcome, past.lowest_outcome = outcome, min(past.lowest_outcome, outcome)
    past.latest = max(past.latest, given.time[cell])


@kernel
def _play(
    first: int,
    last: int,
    progress: Ints,
    state: ScaleState,
    schedule: Schedule,
    given: _Given,
    notes: RowNotes,
) -> None:
    for series in range(first, last):
        past, weights, learned = state.history[series], state.weights[series], False
        for step in schedule.steps[schedule.starts[series] : schedule.starts[series + 1]]:
            if progress[STOP]:
                return
            progress[DONE] += 1
            cell = step // ACTIONS
            note = notes.note[cell]
            if step & FORECAST:
                if learned and given.horizons:
                    past.released, learned = max(past.released, given.issue[cell]), False
                _start_note(note, given.advice[cell, 0], given.forecast[cell, 0])
                informed = note.centre == note.centre and not step & UNINFORMED
                # Another horizon may have learned an outcome that this row must not know.
                known = past.released <= given.issue[cell] and past.latest <= given.limit[cell]
                if known and past.latest < given.time[cell] and informed:
                    _forecast(past, weights, given, notes, cell)
            if step & LEARN and note.centre == note.centre:
                error, learned = abs(error_of(note, given.outcome[cell])), True
                if note.usual_error:
                    x, squares = notes.features[cell], state.squares[series]
                    _regress(weights, squares, given.first_rows, x, error / note.usual_error)
                _remember(past, given, note, cell, error)


def find_scales(
    state: ScaleState, batch: Batch, schedule: Schedule, horizons: bool, notes: RowNotes
) -> None:
    """Follow the schedule, changing `state` and writing each forecast row's note and features."""
    times = batch.times.time, batch.times.issue, batch.times.limit
    given = _Given(batch.advice, batch.outcome, batch.forecast, *times, horizons, _FIRST_ROWS)
    cost = 10 + batch.advice.shape[2]
    over_tracks("Intervals", _play, schedule.starts, cost, lambda: (state, schedule, given, notes))
