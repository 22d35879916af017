"""What all series must agree on before their sums can be added: when, and in which columns."""

from typing import NamedTuple

import numpy as np

from hedgerow.combining.default.buckets import Events
from hedgerow.combining.default.history import N_FEATURES
from hedgerow.combining.default.inputs import EXPERT_COLUMNS, most_inputs
from hedgerow.numerics.arrays import Floats, Ints
from hedgerow.numerics.jit import kernel
from hedgerow.numerics.lanes import blocks, lane_max, maximum, minimum, spread, where


class Panel(NamedTuple):
    """Each array has one row. A time that has not come yet is inf."""

    first_observed: Floats  # Per expert: when the first outcome that it forecast was shared.
    column: Floats  # Each expert's input in a shared regression, or 0.
    first_series: Floats  # The number of the first series to be forecast.
    start: Floats  # When a second series was first forecast: sharing begins there.

    def full_from(self) -> float:
        """Return the time from which there are more experts than columns."""
        beyond = self.column >= N_FEATURES + EXPERT_COLUMNS
        return float(self.first_observed[beyond].min(initial=np.inf))

    def n_inputs(self, time: Floats) -> Ints:
        return np.where(time < self.full_from(), most_inputs(self.column.shape[1]), N_FEATURES)


def start_panel(n: int, n_experts: int) -> Panel:
    never = np.full((2, n, 1), np.inf)
    return Panel(np.full((n, n_experts), np.inf), np.zeros((n, n_experts)), *never)


def note_start(panel: Panel, series: Ints, first_issued: Floats) -> None:
    """Take in when each of these series is first forecast in this run."""
    if panel.start[0, 0] < np.inf or not (first_issued < np.inf).any():
        return
    if panel.first_series[0, 0] == np.inf:
        panel.first_series[0] = series[first_issued == first_issued.min()].min()
    panel.start[0] = first_issued[series != panel.first_series[0, 0]].min(initial=np.inf)


@kernel
def note_first_observed(
    observations: Events, time: Floats, guarded: Floats, prior: Floats, first: Floats
) -> None:
    """Lower each expert's `first` to the time of the earliest observation in which it is awake."""
    last_arrival = np.inf
    for i in range(len(observations.cell)):
        now = time[observations.bucket[i]]
        if now >= last_arrival:
            continue
        advice, latest = guarded[observations.cell[i], 0], spread(-np.inf)
        for k in blocks(len(first)):
            awake = (advice[k] == advice[k]) & (prior[k] > 0.0)
            first[k] = minimum(where(awake, now, np.inf), first[k])
            latest = maximum(where(prior[k] > 0.0, first[k], -np.inf), latest)
        last_arrival = lane_max(latest)


def assign_columns(panel: Panel, first_observed: Floats) -> None:
    """Take in when experts were first observed, and give new ones their columns in that order."""
    first, column = panel.first_observed[0], panel.column[0]
    np.minimum(first, first_observed, out=first)
    new = [k for k in np.argsort(first, kind="stable") if first[k] < np.inf and not column[k]]
    column[new] = N_FEATURES + np.count_nonzero(column) + np.arange(len(new))
