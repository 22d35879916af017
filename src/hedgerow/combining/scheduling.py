"""Turn rows and their cutoffs into the driver's steps.

Outcomes are learned as late as possible: just before the first forecast that may use them. So
the learner never knows more than a row that is still to come may, however the rows are fed.
"""

from typing import NamedTuple

import numpy as np

from hedgerow.experts.driver import ACTIONS, FORECAST, LEARN, UNINFORMED, Schedule
from hedgerow.numerics.arrays import Flags, Floats, Ints, owned
from hedgerow.numerics.jit import kernel
from hedgerow.tables.ordering import group_order, group_starts


class RowsToPlay(NamedTuple):
    """One entry per row, in order of time within each track."""

    track: Ints
    time: Floats
    cutoff: Floats  # The latest time whose outcome the row may use.
    cell: Ints  # The driver's row.
    wanted: Flags  # Whether to forecast it.
    outcome: Floats
    scorable: Flags  # Whether the loss is defined for that outcome.
    open: Flags  # Scheduling closes the rows that it has the driver learn.
    published: Floats = np.zeros(0)  # When the outcome was; empty if no table has said.
    issued: Floats = np.zeros(0)  # When the row was forecast; empty likewise.


@kernel
def _fill(
    to_play: RowsToPlay, order: Ints, bounds: Ints, learned_until: Floats, out: Schedule
) -> int:
    n = late = 0
    for track in range(len(learned_until)):
        out.starts[track] = n
        behind = unpublished = bounds[track]
        due = np.inf  # When the first outcome that was passed over is published.
        for ahead in range(bounds[track], bounds[track + 1]):
            row = order[ahead]
            if not to_play.wanted[row]:
                continue
            if len(to_play.published) and due <= to_play.issued[row]:
                behind, due = unpublished, np.inf
            while behind < ahead and to_play.time[order[behind]] <= to_play.cutoff[row]:
                past = order[behind]
                behind += 1
                if not to_play.open[past] or np.isnan(to_play.outcome[past]):
                    continue
                if len(to_play.published) and to_play.published[past] > to_play.issued[row]:
                    unpublished = min(unpublished, behind - 1) if due < np.inf else behind - 1
                    due = min(due, to_play.published[past])
                    continue
                to_play.open[past] = False
                learned_until[track] = max(learned_until[track], to_play.time[past])
                if to_play.scorable[past]:
                    base = to_play.cell[past] * ACTIONS
                    if n > out.starts[track] and out.steps[n - 1] == base + FORECAST:
                        out.steps[n - 1] += LEARN
                    else:
                        out.steps[n] = base + LEARN
                        n += 1
            out.steps[n] = to_play.cell[row] * ACTIONS + FORECAST
            if to_play.cutoff[row] < learned_until[track]:  # The learner already knows too much.
                out.steps[n] += UNINFORMED
                late += 1
            n += 1
    out.starts[-1] = n
    return late


def plan(to_play: RowsToPlay, learned_until: Floats) -> tuple[Schedule, int]:
    """Return the steps, and how many rows came too late. Updates `learned_until` and `open`."""
    n_tracks = len(learned_until)
    out = Schedule(np.empty(2 * len(to_play.track), np.int64), np.empty(n_tracks + 1, np.int64))
    order, bounds = group_order(to_play.track, n_tracks), group_starts(to_play.track, n_tracks)
    late = _fill(RowsToPlay(*map(owned, to_play)), order, bounds, learned_until, out)
    return Schedule(out.steps[: out.starts[-1]], out.starts), late
