"""A learner's summed losses and regrets against its experts, in the user's loss."""

from typing import NamedTuple

import numpy as np

from hedgerow.losses import Loss, check_convex, target_of, value, values
from hedgerow.numerics.arrays import Floats
from hedgerow.numerics.jit import inline
from hedgerow.numerics.lanes import blocks, inside, lane_max, lane_sum, maximum, spread, where


class Tally(NamedTuple):
    """Sums per track. Those per expert run over the rows in which that expert was awake."""

    totals: Floats  # (tracks, 4) at ROWS, OURS, MEAN and ROUNDING
    rows: Floats  # (tracks, experts)
    loss: Floats  # the expert's own loss
    regret: Floats  # loss of the forecasts we issued, minus the expert's
    delay: Floats  # loss of the forecasts we issued, minus that of up-to-date weights
    trivial: Floats  # the worst awake expert's loss minus this one's: no mix has more regret


# ROUNDING bounds what rounding has added to any regret. A learner that is given losses keeps only
# that and `regret`.
ROWS, OURS, MEAN, ROUNDING = range(4)


def empty_tally(n_tracks: int, n_experts: int) -> Tally:
    per_expert = (np.zeros((n_tracks, n_experts)) for _ in Tally._fields[1:])
    return Tally(np.zeros((n_tracks, 4)), *per_expert)


@inline
def record(
    tally: Tally,
    loss: Loss,
    advice: Floats,
    outcome: float,
    issued: Floats,
    up_to_date: Floats,
    losses: Floats,
) -> None:
    """Add one row. `advice` is (width, experts), NaN for sleepers; `losses` is scratch space."""
    width, n_experts = advice.shape
    ours = delay = mean = 0.0
    for c in range(width):
        target = target_of(outcome, c, width)
        total, count = spread(0.0), spread(0.0)
        for k in blocks(n_experts):
            forecast = advice[c][k]
            awake = (forecast == forecast) & inside(k)
            losses[k] = values(loss, forecast, target) + (losses[k] if c else spread(0.0))
            total += where(awake, forecast, 0.0)
            count += where(awake, 1.0, 0.0)
        mean += value(loss, lane_sum(total) / lane_sum(count), target)
        paid = value(loss, issued[c], target)
        ours += paid
        if issued[c] != up_to_date[c]:
            delay += paid - value(loss, up_to_date[c], target)
    check_convex(loss, up_to_date[0], outcome, advice[0], losses)
    tally.totals[ROWS] += 1.0
    tally.totals[OURS] += ours
    tally.totals[MEAN] += mean

    highest = spread(0.0)
    for k in blocks(n_experts):
        highest = maximum(
            where((advice[0][k] == advice[0][k]) & inside(k), losses[k], 0.0), highest
        )
    worst = lane_max(highest)
    for k in blocks(n_experts):
        awake = advice[0][k] == advice[0][k]
        tally.rows[k] += where(awake, 1.0, 0.0)
        tally.loss[k] += where(awake, losses[k], 0.0)
        tally.regret[k] += where(awake, ours - losses[k], 0.0)
        tally.delay[k] += where(awake, delay, 0.0)
        tally.trivial[k] += where(awake, worst - losses[k], 0.0)
