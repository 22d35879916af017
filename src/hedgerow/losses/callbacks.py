"""How kernels call a user's loss, and check it as they go.

Kernels cannot raise. They write what went wrong into `Callbacks.log`, and `custom.raise_faults`
reads it afterwards.
"""

import math
from collections import namedtuple
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, cast

from hedgerow import losses
from hedgerow.numerics.arrays import Floats, Ints
from hedgerow.numerics.c_functions import call_at, lane_by_lane
from hedgerow.numerics.jit import Function, Generic, inline, routine
from hedgerow.numerics.lanes import Lanes

VALUE, GRADIENT = range(2)
# Rows of the log. Each holds the worst case of its kind: a size, then the numbers behind it.
BAD_VALUE, BAD_GRADIENT, LARGEST, NEGATIVE, ABOVE_TANGENT, N_ENTRIES = range(6)
LIMIT = 1e140  # Learners square losses and sum them.

_PROBE = 1 / 32  # A gradient is checked over this share of the way to the outcome.
_SLACK = 0.05
_TOO_CLOSE = 1e-6  # Over a smaller relative step, rounding in the user's formula would show.


if TYPE_CHECKING:

    class Callbacks(losses.Loss):
        """A custom loss as kernels see it: the fields of a `Loss`, and two more."""

        addresses: Ints  # At VALUE and GRADIENT.
        log: Floats  # (N_ENTRIES, 4)

else:  # A subclass of a named tuple cannot add fields.
    Callbacks = namedtuple("Callbacks", [*losses.Loss._fields, "addresses", "log"])


def replaces(function: Callable[..., Any]) -> Callable[[Function], Function]:
    """Register the custom losses' version of a `replaceable` function."""
    return cast(Generic, function).register(Callbacks)


@inline
def _note(loss: Callbacks, entry: int, size: float, at: float, target: float, other: float) -> None:
    line = loss.log[entry]
    if size > line[0]:
        line[0], line[1], line[2], line[3] = size, at, target, other


@routine
def evaluate(loss: Callbacks, which: int, forecast: float, target: float) -> float:
    """Return the value or the gradient; NaN for a sleeper, and 0 once anything has failed."""
    if math.isnan(forecast) or math.isnan(target):
        return math.nan
    if loss.log[BAD_VALUE, 0] or loss.log[BAD_GRADIENT, 0]:
        return 0.0
    number = call_at(loss.addresses[which], forecast, target)
    if not abs(number) <= LIMIT:
        _note(loss, BAD_VALUE + which, 1.0, forecast, target, number)
        return 0.0
    if which == GRADIENT:
        return number
    _note(loss, LARGEST, number, forecast, target, number)
    _note(loss, NEGATIVE, -number, forecast, target, number)
    return max(number, 0.0)


@routine
def _evaluate_padded(loss: Callbacks, which: int, forecast: float, target: float) -> float:
    """Lanes past an array's end read as 0, where a loss may fail: it then gets the largest loss."""
    if forecast == 0.0 and not abs(call_at(loss.addresses[which], 0.0, target)) <= LIMIT:
        return float(loss.log[LARGEST, 0])
    return evaluate(loss, which, forecast, target)


in_lanes = lane_by_lane(_evaluate_padded)


@inline
def _apart(first: float, second: float, target: float) -> bool:
    return abs(first - second) > _TOO_CLOSE * max(abs(first), abs(target))


@replaces(losses.values)
def _values(loss: Callbacks, forecasts: Lanes, target: float) -> Lanes:
    return in_lanes(loss, VALUE, forecasts, target)


@replaces(losses.value)
def _value(loss: Callbacks, forecast: float, target: float) -> float:
    return evaluate(loss, VALUE, forecast, target)


@routine
def _checked_slope(loss: Callbacks, forecast: float, target: float) -> float:
    """A convex loss's chord has a slope between the gradients at its ends."""
    gradient = evaluate(loss, GRADIENT, forecast, target)
    near = forecast + _PROBE * (target - forecast)
    if _apart(forecast, near, target):
        rise = evaluate(loss, VALUE, near, target) - evaluate(loss, VALUE, forecast, target)
        least = gradient * (near - forecast)
        most = evaluate(loss, GRADIENT, near, target) * (near - forecast)
        slack = _SLACK * abs(rise)
        _note(loss, ABOVE_TANGENT, least - rise - slack, forecast, target, near)
        _note(loss, ABOVE_TANGENT, rise - most - slack, near, target, forecast)
    return gradient


@replaces(losses.slope)
def _slope(loss: Callbacks, forecast: float, target: float, rounding: float) -> float:
    return _checked_slope(loss, forecast, target)


@replaces(losses.check_convex)
def _check_convex(
    loss: Callbacks, forecast: float, target: float, advice: Floats, paid: Floats
) -> None:
    ours = evaluate(loss, VALUE, forecast, target)
    gradient = evaluate(loss, GRADIENT, forecast, target)
    for expert in range(len(advice)):
        other = advice[expert]
        if other == 0.0:  # This one is no padding, so here the loss must be defined.
            evaluate(loss, VALUE, other, target)
        if _apart(forecast, other, target):
            climb = gradient * (other - forecast)
            excess = ours + climb - paid[expert] - _TOO_CLOSE * abs(climb)
            _note(loss, ABOVE_TANGENT, excess, forecast, target, other)
