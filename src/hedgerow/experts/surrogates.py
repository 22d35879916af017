"""The surrogate losses of the reduction over (rate, expert), and the bound that they share.

A surrogate is a factor m(eta, r) with 0 < m <= 1 + eta r, for eta <= 1/2 and |r| <= 1:

    iprod         1 + eta r
    squint        exp(eta r - eta^2 r^2)
    coinbetting   (1 + eta)^((1 + r) / 2) (1 - eta)^((1 - r) / 2)

Each has ln m >= gain r - curve r^2 - toll, with coefficients that depend on the rate alone.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hedgerow.experts.checks import checked_count
from hedgerow.numerics.arrays import Floats, elementwise
from hedgerow.numerics.jit import inline, kernel
from hedgerow.numerics.lanes import Lanes, any_lane, blocks, inside, minimum, spread
from hedgerow.numerics.special import exp, log, small_exp

SURROGATES = ("iprod", "squint", "coinbetting")
IPROD, SQUINT, TOLLED = 0.0, 1.0, 2.0  # Their places in that list, as a state holds them.
HORIZON = 2**32


class RatePrior(NamedTuple):
    """A prior on learning rates, with a surrogate's coefficients at each."""

    rates: Floats
    masses: Floats
    gain: Floats
    curve: Floats
    toll: Floats


def rate_prior_for(surrogate: str, rates: Floats, masses: Floats) -> RatePrior:
    zero = np.zeros(len(rates))
    if surrogate == "coinbetting":
        return RatePrior(rates, masses, np.arctanh(rates), zero, -0.5 * np.log1p(-(rates**2)))
    return RatePrior(rates, masses, rates, rates**2, zero)


def halving_rates(horizon: int) -> Floats:
    """Return 1/2, 1/4, ... down to 1 / sqrt(horizon), below which no rate is needed."""
    count = math.ceil(math.log2(checked_count(horizon, "horizon", 10**18)) / 2)
    return 0.5 ** np.arange(1.0, max(count, 2) + 1)


@inline
def log_factor(surrogate: float, step: Lanes, toll: Lanes) -> Lanes:
    """Return ln m, given step = gain * r. Tests and learners bet with these same three forms."""
    if surrogate == IPROD:
        return log(1.0 + step)
    return step - (step * step if surrogate == SQUINT else spread(0.0) + toll)


@inline
def factor(surrogate: float, step: Lanes, toll: float, reach: float) -> Lanes:
    """Return m, given step = gain * r. No step is larger in magnitude than `reach`."""
    if surrogate == IPROD:
        return 1.0 + step
    largest_cost = reach * reach if surrogate == SQUINT else toll
    return small_exp(log_factor(surrogate, step, toll), reach + largest_cost)


@kernel
def _roots(grid: RatePrior, variance: Floats, rounds: Floats, kl: Floats, out: Floats) -> None:
    for k in blocks(len(out)):
        regret = spread(np.inf)
        for i in range(len(grid.rates)):
            cost = kl[k] + grid.curve[i] * variance[k] + grid.toll[i] * rounds[k]
            regret = minimum((cost - math.log(grid.masses[i])) / grid.gain[i], regret)
        # That is the bound of the best single rate. The logarithm of the sum is convex, so
        # Newton's method descends from there, and every iterate is a true bound.
        for _ in range(50):
            total, slope = spread(0.0), spread(0.0)
            for i in range(len(grid.rates)):
                cost = kl[k] + grid.curve[i] * variance[k] + grid.toll[i] * rounds[k]
                term = grid.masses[i] * exp(grid.gain[i] * regret - cost)
                total += term
                slope += term * grid.gain[i]
            excess = log(total)
            if not any_lane((excess > 1e-9) & inside(k)):
                break
            regret = regret - (excess - 1e-12) * total / slope  # Stay above, despite rounding.
        out[k] = regret


def largest_regret(
    grid: RatePrior, variance: ArrayLike, rounds: ArrayLike, kl: ArrayLike
) -> Floats:
    """Solve sum_i mass_i exp(gain_i R - curve_i variance - toll_i rounds) = exp(kl) for R."""
    roots = elementwise(partial(_roots, grid), variance, rounds, np.where(np.isinf(kl), 0.0, kl))
    return np.where(np.isinf(kl), np.inf, roots)
