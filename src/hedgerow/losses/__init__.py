"""Convex losses of a forecast, as a value and a slope.

A forecast has one number, or one probability per class. Its loss is the sum over those of
`value(loss, number, target)`, where a class's target is 1 if it happened and 0 if not.
"""

from typing import NamedTuple, cast

from hedgerow.errors import InputError, suggestion
from hedgerow.numerics.arrays import Floats
from hedgerow.numerics.jit import Function, generic, inline
from hedgerow.numerics.lanes import Lanes, lane_max, maximum, spread
from hedgerow.numerics.special import log

LINEAR, SQUARE, ABSOLUTE, PERCENTAGE, PINBALL, LOG, CLASS_LOG = range(7)
_KINDS = {
    "square": SQUARE,
    "absolute": ABSOLUTE,
    "percentage": PERCENTAGE,
    "pinball": PINBALL,
    "brier": SQUARE,
    "log": LOG,
}
PROBABILITY_LOSSES = ("brier", "log")

# Log loss mixes this much certainty into every probability. Unlike clipping, that keeps it convex.
_LOG_FLOOR = 1e-15


class Loss(NamedTuple):
    """A loss as compiled code sees it. The choice is made at run time, so kernels compile once."""

    kind: int
    parameter: float = 1.0  # The pinball level, or a factor on the square loss.


def replaceable(function: Function) -> Function:
    """Let `custom` supply its own version, chosen at compile time: named losses pay nothing."""
    return cast(Function, generic(function))


def canonical_name(name: str) -> str:
    """Check the name of a loss and return its standard spelling."""
    family, colon, level = str(name).strip().lower().partition(":")
    if family not in _KINDS:
        raise InputError(f"unknown loss {name!r}; {suggestion(family, _KINDS)}")
    if family != "pinball":
        if colon:
            raise InputError(f"loss {name!r}: only pinball takes a level")
        return family
    try:
        if 0 < float(level) < 1:
            return f"pinball:{float(level)}"
    except ValueError:
        pass
    raise InputError(f"loss {name!r} needs a level strictly between 0 and 1, as in 'pinball:0.9'")


def named_loss(name: str, n_classes: int = 0) -> Loss:
    """Return the loss with this canonical name, for forecasts of so many classes (0: a number)."""
    family, _, level = name.partition(":")
    kind = _KINDS.get(family, LINEAR) if n_classes else _KINDS[family]
    if not n_classes:
        return Loss(kind, float(level or 1))
    if kind == LOG:
        return Loss(CLASS_LOG)
    if kind != SQUARE:
        raise InputError(f"class probabilities need the loss 'brier' or 'log', not {name!r}")
    return Loss(SQUARE, 0.5 if n_classes == 2 else 1.0)


@inline
def target_of(outcome: float, position: int, width: int) -> float:
    """Return what number `position` of a forecast of `width` numbers should have been."""
    return outcome if width == 1 else 1.0 * (outcome == position)


@inline
def _floored(probability: Lanes) -> Lanes:
    return probability + _LOG_FLOOR * (1.0 - probability)


@replaceable
def values(loss: Loss, forecasts: Lanes, target: float) -> Lanes:
    error = forecasts - target
    if loss.kind == SQUARE:
        return loss.parameter * error * error
    if loss.kind == ABSOLUTE:
        return abs(error)
    if loss.kind == PERCENTAGE:
        return abs(error) / abs(target)
    if loss.kind == PINBALL:
        return maximum((1.0 - loss.parameter) * error, -loss.parameter * error)
    if loss.kind == LINEAR:
        return forecasts
    if loss.kind == CLASS_LOG and target == 0:
        return 0.0 * forecasts
    return -log(_floored(forecasts if target else 1.0 - forecasts))


@replaceable
def value(loss: Loss, forecast: float, target: float) -> float:
    return lane_max(values(loss, spread(forecast), target))


@replaceable
def check_convex(loss: Loss, forecast: float, target: float, advice: Floats, paid: Floats) -> None:
    """A certificate needs the tangent at our forecast to lie below what every expert `paid`."""


@replaceable
def slope(loss: Loss, forecast: float, target: float, rounding: float) -> float:
    """Return a subgradient. An error within `rounding` is a tie, whatever the unit of the data."""
    error = forecast - target
    if loss.kind == LINEAR:
        return 1.0
    if loss.kind == LOG or loss.kind == CLASS_LOG:
        if target:
            return -1.0 / float(_floored(forecast))
        return 1.0 / float(_floored(1.0 - forecast)) if loss.kind == LOG else 0.0
    if abs(error) <= rounding:
        return 0.0
    if loss.kind == SQUARE:
        return 2.0 * loss.parameter * error
    if loss.kind == PINBALL:
        return (error > 0) - loss.parameter
    sign = 2.0 * (error > 0) - 1.0
    return sign / abs(target) if loss.kind == PERCENTAGE else sign
