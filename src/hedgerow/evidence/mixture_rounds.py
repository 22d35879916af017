"""The compiled rounds of the tests in `mixtures`.

Each takes (rounds, experts) regrets, adds them to `sums`, which holds R and V, and writes the log
e-value after each round to `path`. They take plain arrays, so that a call for one round is quick.
"""

import math

import numpy as np

from hedgerow.experts.squint_integral import integral
from hedgerow.experts.surrogates import log_factor
from hedgerow.numerics.arrays import Floats
from hedgerow.numerics.jit import inline, kernel
from hedgerow.numerics.lanes import (
    Lanes,
    blocks,
    inside,
    lane_max,
    lane_sum,
    maximum,
    spread,
    where,
)
from hedgerow.numerics.special import exp


@inline
def _add(regrets: Floats, sums: Floats) -> None:
    for k in blocks(len(regrets)):
        sums[0][k] = sums[0][k] + regrets[k]
        sums[1][k] = sums[1][k] + regrets[k] * regrets[k]


@inline
def _log_sum(logarithms: Floats) -> float:
    tops, total = spread(-np.inf), spread(0.0)
    for k in blocks(len(logarithms)):
        tops = maximum(where(inside(k), logarithms[k], -np.inf), tops)
    top = lane_max(tops)
    for k in blocks(len(logarithms)):
        total += where(inside(k), exp(logarithms[k] - top), 0.0)
    return top + math.log(lane_sum(total))


@inline
def _peak(regret: Lanes, variance: Lanes) -> Lanes:
    """Return the most that eta R - eta^2 V reaches, for eta from 0 to 1/2."""
    rising = maximum(regret, 0.0)
    within = rising * rising / maximum(4.0 * variance, 1e-300)
    return where(regret >= variance, 0.5 * regret - 0.25 * variance, within)


@kernel
def squint_rounds(regrets: Floats, sums: Floats, log_prior: Floats, lag: int, path: Floats) -> None:
    share, unsettled = 1 / lag, 1 - 1 / lag
    for t in range(len(path)):
        _add(regrets[t], sums)
        tops, total = spread(-np.inf), spread(0.0)
        for k in blocks(len(log_prior)):
            peak = _peak(share * sums[0][k] - unsettled, share * sums[1][k] + unsettled)
            tops = maximum(where(inside(k), log_prior[k] + peak, -np.inf), tops)
        top = lane_max(tops)
        for k in blocks(len(log_prior)):
            r, v = share * sums[0][k] - unsettled, share * sums[1][k] + unsettled
            shift = top - log_prior[k]
            total += where(inside(k), integral(r, v, shift, exp(-shift)), 0.0)
        path[t] = top + math.log(2 * lane_sum(total))


@kernel
def constant_rounds(
    surrogate: float,
    regrets: Floats,
    sums: Floats,
    stakes: Floats,
    lag: int,
    capital: Floats,
    path: Floats,
) -> None:
    """`capital` holds logarithms, expert by expert and then stake by stake."""
    share, n = 1 / lag, len(stakes)
    for t in range(len(path)):
        _add(regrets[t], sums)
        for i in range(1 if n == 1 else regrets.shape[1]):  # With one stake, lanes hold experts.
            own = capital if n == 1 else capital[i * n : (i + 1) * n]
            for k in blocks(len(own)):
                step = stakes[0] * regrets[t][k] if n == 1 else stakes[k] * regrets[t, i]
                own[k] = own[k] + share * log_factor(surrogate, step, stakes[0] ** 2 / 2)
        path[t] = _log_sum(capital)
