"""The two integrals behind Squint, over learning rates eta in [0, 1/2].

I(R, V) = integral of exp(eta R - eta^2 V)           gives the weights
f(R, V) = integral of expm1(eta R - eta^2 V) / eta   gives the potential; df/dR = I
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from hedgerow.numerics.arrays import Floats, Ints, elementwise
from hedgerow.numerics.jit import inline, kernel
from hedgerow.numerics.lanes import (
    Lanes,
    any_lane,
    blocks,
    lane_sum,
    maximum,
    polynomial,
    spread,
    sqrt,
    where,
)
from hedgerow.numerics.special import ERFCX_PIVOT, exp, log, scaled_erfcx
from hedgerow.numerics.threads import DONE, STOP, over_tracks

_ROOT_PI = math.sqrt(math.pi)
# Integral over [0, 1] of exp(a s - b s^2) = sum of a^i (-b)^j / (i! j! (i + 2j + 1)).
_B0, _B1, _B2, _B3, _B4, _B5 = (
    tuple(1 / (math.factorial(i) * math.factorial(j) * (i + 2 * j + 1)) for i in range(9 - j))
    for j in range(6)
)
_NODES, _MASSES = np.polynomial.legendre.leggauss(32)
_NODES, _MASSES = (_NODES + 1) / 2, _MASSES / 2


@inline
def integral(regret: Lanes, variance: Lanes, shift: Lanes, unit: Lanes) -> Lanes:
    """Return I(regret, variance) * unit, where unit = exp(-shift).

    With a = R/2, b = V/4 and s = sqrt(b), 2 I is the integral of exp(a u - b u^2) over [0, 1].
    It is a difference of two Gaussian tails, one at each end, plus the whole Gaussian if the
    peak lies between them. Each tail is an erfcx of |slope| / 2s, which stays finite as s -> 0.
    """
    a = 0.5 * regret
    b = maximum(0.25 * variance, 1e-40)
    s = sqrt(b)
    end_slope = a - 2.0 * b
    pivot = (2.0 * ERFCX_PIVOT) * s
    start_span, end_span = abs(a) + pivot, abs(end_slope) + pivot
    inverse = 1.0 / (start_span * end_span * s)
    over_start, over_end = inverse * (end_span * s), inverse * (start_span * s)
    start = scaled_erfcx((abs(a) - pivot) * over_start) * (over_start * unit)
    end = scaled_erfcx((abs(end_slope) - pivot) * over_end) * (over_end * exp(a - b - shift))
    twice = where(a > 0.0, -start, start) + where(end_slope > 0.0, end, -end)

    peaked = (a > 0.0) & (end_slope <= 0.0)
    if any_lane(peaked):
        over_s = inverse * (start_span * end_span)
        x = 0.5 * a * over_s
        twice += where(peaked, _ROOT_PI * over_s * exp(x * x - shift), 0.0)

    # Near the origin the tails cancel, and a short power series takes over.
    flat = (abs(a) <= 1 / 16) & (b <= 1 / 256)
    if any_lane(flat):
        high = polynomial(a, _B3) - b * (polynomial(a, _B4) - b * polynomial(a, _B5))
        series = polynomial(a, _B0) - b * (polynomial(a, _B1) - b * (polynomial(a, _B2) - b * high))
        twice = where(flat, series * unit, twice)
    return 0.5 * twice


@inline
def peak(regret: Lanes, variance: Lanes) -> Lanes:
    """Return the most that eta R - eta^2 V reaches, for eta from 0 to 1/2."""
    within = regret * maximum(regret, 0.0) / maximum(4.0 * variance, 1e-300)
    return where(regret >= variance, 0.5 * regret - 0.25 * variance, within)


@kernel
def _log_integrals(regret: Floats, variance: Floats, out: Floats) -> None:
    for k in blocks(len(out)):
        r, v = regret[k], variance[k]
        shift = peak(r, v)
        out[k] = shift + log(integral(r, v, shift, exp(-shift)))


def log_integral(regret: ArrayLike, variance: ArrayLike) -> Floats:
    """Return ln I(R, V) elementwise, by the code that computes Squint's weights.

    >>> print(np.exp(log_integral(-12.0, 1.0)).round(5))
    0.08207
    """
    return elementwise(_log_integrals, regret, variance)


@inline
def _potential_and_slope(regret: float, variance: float) -> tuple[float, float]:
    """Return f and I by Gauss-Legendre on panels that halve towards eta = 0."""
    potential, slope = spread(0.0), spread(0.0)
    reach = 1.0 + abs(regret) + math.sqrt(variance)
    top = 0.5
    while top > 0.0:
        bottom = 0.5 * top if top * reach > 4.0 else 0.0
        for k in blocks(len(_NODES)):
            rate, mass = bottom + (top - bottom) * _NODES[k], (top - bottom) * _MASSES[k]
            wealth = exp(rate * (regret - rate * variance))
            potential += mass * (wealth - 1.0) / rate
            slope += mass * wealth
        top = bottom
    return lane_sum(potential), lane_sum(slope)


@kernel
def _potentials(regret: Floats, variance: Floats, out: Floats) -> None:
    for i in range(len(out)):
        out[i] = _potential_and_slope(regret[i], variance[i])[0]


def potential(regret: ArrayLike, variance: ArrayLike) -> Floats:
    """Return f(R, V) elementwise."""
    return elementwise(_potentials, regret, variance)


@inline
def _root(variance: float, level: float) -> float:
    """Solve f(R, variance) = level >= 0 by Newton's method on ln(f + floor), within a bracket."""
    floor = 1.0 - _potential_and_slope(0.0, variance)[0]
    target = math.log(level + floor)
    low = 0.0
    high = max(math.sqrt(2 * variance) * (1 + math.sqrt(2 * target + 2)), 5 * (target + 2))
    regret = min(high, 2 * math.sqrt(variance * (target + 1)) + 2 * target)
    for _ in range(100):
        value, slope = _potential_and_slope(regret, variance)
        if value > level:
            high = regret
        else:
            low = regret
        step = (target - math.log(value + floor)) * (value + floor) / slope
        if abs(step) <= 1e-7 * (1 + regret):  # The error left is about the square of this.
            return max(regret + step, 0.0)
        regret = regret + step if low < regret + step < high else 0.5 * (low + high)
    return high


@kernel
def _roots(
    first: int, last: int, progress: Ints, variance: Floats, level: Floats, out: Floats
) -> None:
    for i in range(first, last):
        if progress[STOP]:
            return
        out[i] = _root(variance[i], level[i]) if level[i] < 1e250 else np.inf
        progress[DONE] += 1


def largest_regret(variance: ArrayLike, level: ArrayLike) -> Floats:
    """Return the largest R with f(R, variance) <= level, elementwise."""

    def on_all_cores(*arrays: Floats) -> None:
        over_tracks("Certifying", _roots, np.arange(len(arrays[0]) + 1), 100, lambda: arrays)

    return elementwise(on_all_cores, variance, level)
