"""What the stages note about a row when it is forecast, and the order in which rows are played."""

from typing import NamedTuple

import numpy as np

from hedgerow.combining.methods import Batch
from hedgerow.experts.driver import ACTIONS, FORECAST, LEARN, Schedule
from hedgerow.numerics.arrays import Floats, Record, Records, record_type
from hedgerow.numerics.jit import inline
from hedgerow.tables.ordering import group_starts, sort_order

N_FEATURES = 8
UNINFORMED_AGE = -1.0
FROM_POOL, SYMMETRIC, LOWER, UPPER = range(4)  # Half-widths, in units of the scale.

NOTE = record_type(
    centre=float,  # The point forecast; NaN if there is none.
    spread=float,  # Of the experts.
    usual_error=float,  # The scale before the regression; 0 if no errors went into it.
    scale=float,
    age=float,  # How many outcomes its series had learned; or UNINFORMED_AGE.
    group=float,  # Its group in the pool.
    floor=float,  # No end is below this.
    rounding=float,  # A smaller error counts as none, so that units change nothing.
    reach=float,  # The half-width of the widest interval.
)


class RowNotes(NamedTuple):
    """By cell. They are kept until the row is learned."""

    note: Records
    features: Floats
    widths: Floats  # (cells, levels, 4)


@inline
def error_of(note: Record, outcome: float) -> float:
    error = outcome - note.centre
    return error if abs(error) > note.rounding else 0.0


def blank_notes(n_rows: int, n_levels: int) -> RowNotes:
    note = np.zeros(n_rows, NOTE)
    note["centre"] = np.nan
    return RowNotes(note, np.zeros((n_rows, N_FEATURES)), np.zeros((n_rows, n_levels, 4)))


def by_series(batch: Batch, n_series: int) -> Schedule:
    """Merge the steps of each series' horizons in order of issue, outcomes before forecasts.

    An outcome comes at the first forecast of its own horizon that may use it.
    """
    steps, times = batch.schedule.steps, batch.times
    cells, forecasts, learns = steps // ACTIONS, steps & FORECAST > 0, steps & LEARN > 0
    issue = times.issue[cells[forecasts]]
    # The number of forecasts up to a step is the index of the next, which is of the same track.
    when = np.concatenate([issue[forecasts.cumsum()[learns]], issue])
    steps = np.concatenate([cells[learns] * ACTIONS + LEARN, steps[forecasts] & ~LEARN])
    cells = steps // ACTIONS
    series = times.series[times.track[cells]]
    order = sort_order(series, n_series, when, steps & FORECAST, times.time[cells])
    return Schedule(steps if order is None else steps[order], group_starts(series, n_series))
