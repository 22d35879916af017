"""The compiled rounds of the tests in `mixtures`.

Each takes (rounds, experts) regrets, adds them to `sums`, which holds R and V, and writes the log
e-value after each round to `path`. They take plain arrays, so that a call for one round is quick.
"""

import math

import numpy as np

from hedgerow.experts.squint_integral import integral, peak
from hedgerow.experts.surrogates import IPROD, TOLLED, log_factor
from hedgerow.numerics.arrays import Floats
from hedgerow.numerics.jit import inline, kernel
from hedgerow.numerics.lanes import blocks, inside, lane_max, lane_sum, maximum, spread, where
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


@kernel
def squint_rounds(regrets: Floats, sums: Floats, log_prior: Floats, lag: int, path: Floats) -> None:
    share, unsettled = 1 / lag, 1 - 1 / lag
    for t in range(len(path)):
        _add(regrets[t], sums)
        tops, total = spread(-np.inf), spread(0.0)
        for k in blocks(len(log_prior)):
            most = peak(share * sums[0][k] - unsettled, share * sums[1][k] + unsettled)
            tops = maximum(where(inside(k), log_prior[k] + most, -np.inf), tops)
        top = lane_max(tops)
        for k in blocks(len(log_prior)):
            r, v = share * sums[0][k] - unsettled, share * sums[1][k] + unsettled
            shift = top - log_prior[k]
            total += where(inside(k), integral(r, v, shift, exp(-shift)), 0.0)
        path[t] = top + math.log(2 * lane_sum(total))


@kernel
def constant_rounds(
    regrets: Floats, sums: Floats, stakes: Floats, toll: float, lag: int, logs: Floats, path: Floats
) -> None:
    """`logs` is the log capital, by expert and stake. A `toll` means Hedge's one stake."""
    share, n = 1 / lag, len(stakes)
    for t in range(len(path)):
        _add(regrets[t], sums)
        for k in blocks(len(logs) if toll else 0):
            logs[k] = logs[k] + share * log_factor(TOLLED, stakes[0] * regrets[t][k], toll)
        for expert in range(0 if toll else regrets.shape[1]):
            own = logs[expert * n : (expert + 1) * n]
            for k in blocks(n):
                own[k] = own[k] + share * log_factor(IPROD, stakes[k] * regrets[t, expert], 0.0)
        path[t] = _log_sum(logs)
