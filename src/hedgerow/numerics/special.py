"""Special functions on lanes, with errors of a few units in the last place."""

import math

from hedgerow.numerics.jit import inline
from hedgerow.numerics.lanes import (
    Lanes,
    any_lane,
    binary_exponent,
    maximum,
    minimum,
    polynomial,
    power_of_two,
    rint,
    spread,
    where,
)

# ln 2 in two parts; the first has few enough bits that its multiples are exact.
_LN2_HIGH = 0.693145751953125
_LN2_LOW = 1.4286068203094173e-06
_LOG2_E = 1 / math.log(2)
_ROOT_2 = math.sqrt(2)
_EXP_SERIES = tuple(1 / math.factorial(n) for n in range(14))
_ATANH_SERIES = tuple(2 / (2 * n + 1) for n in range(11))
_LONG_EXP_SERIES = tuple(1 / math.factorial(n) for n in range(17))
_SHORT_EXP_SERIES, _SHORTEST_EXP_SERIES = _EXP_SERIES[:8], _EXP_SERIES[:5]
_STIRLING_SERIES = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360, 1 / 156)
_LN_ROOT_2_PI = 0.5 * math.log(2 * math.pi)

ERFCX_PIVOT = 4.0
# Printed by scripts/erfcx_coefficients.py.
_ERFCX_SERIES = (
    1.942601729916057,
    -1.7308875554562975,
    1.3704767418836743,
    -0.9586384560880775,
    0.5864191710127491,
    -0.30842635581233907,
    0.13538271023492454,
    -0.04673970257148115,
    0.010833336630714036,
    -0.0004979867501768205,
    -0.0008065601754704765,
    0.00031339303296837713,
    -6.442086389793644e-06,
    -3.3431106011157364e-05,
    8.31820355456708e-06,
    2.525671018992206e-06,
    -1.4967336130902605e-06,
    -1.346668052098658e-07,
    2.1821755986951584e-07,
    1.4669692342735937e-09,
    -2.7512139968990822e-08,
    4.691999076530977e-10,
    2.219412170529361e-09,
)


@inline
def exp(x: Lanes) -> Lanes:
    """Return e**x. It is 0 below -708 and stops growing at 709, so it is never infinite."""
    limited = minimum(maximum(x, -708.0), 709.0)
    doublings = rint(limited * _LOG2_E)
    rest = limited - doublings * _LN2_HIGH - doublings * _LN2_LOW
    return where(x < -708.0, 0.0, polynomial(rest, _EXP_SERIES) * power_of_two(doublings))


@inline
def log(x: Lanes) -> Lanes:
    """Return ln x for x from 1e-307 to 1e307. Anything smaller counts as 1e-307."""
    x = maximum(x, 1e-307)
    doublings = binary_exponent(x * _ROOT_2)
    rest = x * power_of_two(-doublings)
    ratio = (rest - 1.0) / (rest + 1.0)
    small = ratio * polynomial(ratio * ratio, _ATANH_SERIES) + doublings * _LN2_LOW
    return doublings * _LN2_HIGH + small


@inline
def small_exp(x: Lanes, reach: float) -> Lanes:
    """Return e**x for |x| <= reach <= 3/4. It is quicker than `exp`, the more so near 0."""
    if reach <= 1 / 1000:
        return polynomial(x, _SHORTEST_EXP_SERIES)
    if reach <= 1 / 32:
        return polynomial(x, _SHORT_EXP_SERIES)
    return polynomial(x, _LONG_EXP_SERIES)


@inline
def log_gamma(x: Lanes) -> Lanes:
    """Return ln Gamma(x) for x >= 1/2. Below 10 the error is absolute, about 1e-14."""
    lifted = spread(0.0)
    small = x < 10.0
    if any_lane(small):
        product = spread(1.0)
        for n in range(10):
            product = product * (minimum(x, 10.0) + n)
        lifted = where(small, log(product), 0.0)
        x = where(small, x + 10.0, x)
    inverse = 1.0 / x
    tail = inverse * polynomial(inverse * inverse, _STIRLING_SERIES)
    return (x - 0.5) * log(x) - x + (_LN_ROOT_2_PI + tail - lifted)


@inline
def scaled_erfcx(t: Lanes) -> Lanes:
    """Return sqrt(pi) (x + c) erfcx(x) for x >= 0, given t = (x - c)/(x + c), c = ERFCX_PIVOT.

    The caller does the divisions, since it can share them. The value tends to 1 as x grows.
    """
    return polynomial(t, _ERFCX_SERIES)
