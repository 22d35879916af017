"""How kernels call a user's loss: through the address of a C function, given at run time.

So a kernel is compiled once for all such losses, and stays cached. Kernels cannot raise. They
write what went wrong into `Callbacks.log`, and `custom.raise_faults` reads it afterwards.
"""

import ctypes
import math
from collections import namedtuple
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, overload

from hedgerow import losses
from hedgerow.numerics.arrays import Floats, Ints
from hedgerow.numerics.jit import Function, Generic, inline, routine
from hedgerow.numerics.lanes import WIDTH, Lanes

C_FUNCTION = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double, ctypes.c_double)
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


def _call(address: int, forecast: float, target: float) -> float:
    return float(C_FUNCTION(int(address))(forecast, target))


@intrinsic  # type: ignore[untyped-decorator]
def _call_address(typing_context: Any, address: Any, forecast: Any, target: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        kind = ir.FunctionType(ir.DoubleType(), [ir.DoubleType()] * 2)
        return builder.call(builder.inttoptr(given[0], kind.as_pointer()), given[1:])

    return types.float64(types.int64, types.float64, types.float64), build


overload(_call)(lambda address, forecast, target: _compiled_call)


def _compiled_call(address, forecast, target):  # type: ignore[no-untyped-def]
    return _call_address(address, forecast, target)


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
    number = _call(loss.addresses[which], forecast, target)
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
    """Lanes past an array's end read as 0, where a loss need not be defined."""
    if forecast == 0.0 and not abs(_call(loss.addresses[which], 0.0, target)) <= LIMIT:
        return float(loss.log[LARGEST, 0])
    return evaluate(loss, which, forecast, target)


def in_lanes(loss: Callbacks, which: int, forecasts: Lanes, targets: Lanes) -> Lanes:
    """Evaluate in every lane. A forecast of 0 at which the loss fails gets the largest loss."""
    each = np.vectorize(lambda *pair: _evaluate_padded(loss, which, *pair), otypes=[float])
    return each(forecasts, targets)


def _one_lane(loss: Callbacks, which: int, forecast: float, target: float) -> float:
    return _evaluate_padded(loss, which, forecast, target)


@intrinsic  # type: ignore[untyped-decorator]
def _map_lanes(typing_context: Any, loss: Any, which: Any, forecasts: Any, targets: Any) -> Any:
    scalar = types.float64(loss, types.int64, types.float64, types.float64)

    def build(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        out = cgutils.alloca_once_value(builder, given[2])
        number = cgutils.alloca_once(builder, ir.DoubleType())
        previous: list[Any] = []
        for lane in map(ir.IntType(32), range(WIDTH)):
            pair = [
                builder.extract_element(x, lane) if isinstance(x.type, ir.VectorType) else x
                for x in given[2:]
            ]
            fresh = cgutils.false_bit if previous else cgutils.true_bit
            for now, before in zip(pair, previous, strict=False):
                fresh = builder.or_(fresh, builder.fcmp_unordered("!=", now, before))
            with builder.if_then(fresh):  # Padding costs one call, not one per lane.
                arguments = [*given[:2], *pair]
                builder.store(
                    context.compile_internal(builder, _one_lane, scalar, arguments), number
                )
            builder.store(
                builder.insert_element(builder.load(out), builder.load(number), lane), out
            )
            previous = pair
        return builder.load(out)

    targets = types.float64 if isinstance(targets, types.Number) else targets
    return forecasts(loss, types.int64, forecasts, targets), build


overload(in_lanes, strict=False)(
    lambda loss, which, forecasts, targets: (
        lambda loss, which, forecasts, targets: _map_lanes(loss, which, forecasts, targets)
    )
)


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
