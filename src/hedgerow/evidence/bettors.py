"""The crowd of bettors behind every comparison, one in each lane, over a stretch of rounds.

A bettor with stake eta multiplies their capital by (1 + eta x)^exponent, for a payoff x in
[-1, 1]. The e-value is the prior's mean capital, after writing off the bets that may still be
open. Capital is held as a logarithm, and e-values are written in units of exp(top).
"""

import numpy as np

from hedgerow.numerics.arrays import Floats
from hedgerow.numerics.jit import inline
from hedgerow.numerics.lanes import blocks, lane_max, lane_sum, sqrt
from hedgerow.numerics.special import exp, log

# Large stakes find a plain difference in a few rounds, where a prior's toll is felt the most.
STAKES = np.array([0.95, 0.6, 0.35, 0.18, 0.08, 0.035, 0.012, 0.003])
STAKE_PRIOR = np.array([0.3, 0.2, 0.17, 0.13, 0.09, 0.06, 0.03, 0.02])
N_STAKES = len(STAKES)
_LOG_WORST = np.log1p(-STAKES)

STRETCH = 64  # Rounds over which capital can leave log space without overflow.


@inline
def richest(capital: Floats) -> float:
    top = -np.inf
    for k in blocks(N_STAKES):
        top = max(top, lane_max(capital[k]))
    return top


@inline
def grow(capital: Floats, top: float, x: Floats, values: Floats) -> None:
    """Settle bets that overlap no others, and write the e-value after each."""
    for k in blocks(N_STAKES):
        start, stakes = exp(capital[k] - top), STAKES[k]
        growth = 1.0 + 0.0 * stakes
        for t in range(len(x)):
            growth = growth * (1.0 + stakes * x[t])
            values[t] = lane_sum(start * growth)
        capital[k] = capital[k] + log(growth)


@inline
def grow_overlapping(
    capital: Floats, top: float, x: Floats, exponent: Floats, wealth: Floats
) -> None:
    """Settle bets with any exponents, and write each bettor's `wealth`: (rounds, stakes)."""
    for k in blocks(N_STAKES):
        start, stakes, worst = capital[k] - top, STAKES[k], _LOG_WORST[k]
        growth = 0.0 * stakes
        # In short loops, the processor works on several rounds at once.
        for t in range(len(x)):
            growth = growth + exponent[t] * log(1.0 + stakes * x[t])
            wealth[t][k] = start + growth + (1.0 - exponent[t]) * worst
        for t in range(len(x)):
            wealth[t][k] = exp(wealth[t][k])
        capital[k] = capital[k] + growth


@inline
def grow_batches(
    capital: Floats,
    top: float,
    x: Floats,
    exponent: Floats,
    filled: Floats,
    payoff: float,
    wealth: Floats,
    values: Floats,
) -> float:
    """Bet on batches (see `pacing`), and write the e-values of both crowds together.

    `wealth` is that of the bettors on rounds. Return the `payoff` of the batch that stays open.
    """
    for k in blocks(N_STAKES):
        start, stakes = exp(capital[k] - top), STAKES[k]
        growth = 1.0 + 0.0 * stakes
        for t in range(len(x)):
            if exponent[t] == 1.0:  # It overlaps nothing, so it needs no batch.
                growth = growth * (1.0 + stakes * x[t])
            elif filled[t] < exponent[t]:  # It completes a batch, and its rest starts the next.
                growth = growth * sqrt(1.0 + stakes * (payoff + (exponent[t] - filled[t]) * x[t]))
                payoff = filled[t] * x[t]
            else:
                payoff += exponent[t] * x[t]
            unsettled = 1.0 - exponent[t]
            here = min(unsettled, 1.0 - filled[t])
            least = (1.0 + stakes * (payoff - here)) * (1.0 - stakes * (unsettled - here))
            values[t] = 0.5 * lane_sum(wealth[t][k] + start * growth * sqrt(least))
        capital[k] = capital[k] + log(growth)
    return payoff
