"""The catalogue of losses: each one's traits, value and slope.

A forecast has one number, or one probability per class. Its loss is the sum over those of
`value(loss, number, target)`, where a class's target is 1 if it happened and 0 if not.
Code outside this package reads a loss's traits, and never its `kind`.
"""

import math
from typing import NamedTuple, cast

import numpy as np

from hedgerow.errors import InputError, suggestion
from hedgerow.numerics.arrays import Flags, Floats
from hedgerow.numerics.jit import Function, generic, inline
from hedgerow.numerics.lanes import Lanes, lane_max, maximum, spread
from hedgerow.numerics.special import log

LINEAR, SQUARE, ABSOLUTE, PERCENTAGE, PINBALL, LOG, CLASS_LOG, LOGISTIC, HINGE = range(9)

# Log loss mixes this much certainty into every probability. Unlike clipping, that keeps it convex.
LOG_FLOOR = 1e-15
_LEAST_DIVISOR = 1e-70


class Loss(NamedTuple):
    """A loss and its traits. Kernels read them at run time, so they compile once for all losses."""

    kind: int  # Which formula.
    level: float = 0.0  # The quantile that it asks for, or 0 if it is not a pinball loss.
    curvature: float = 0.0  # The second derivative of an exact parabola; 0 for any other loss.
    kinked: bool = False  # Two straight lines that meet: it grows like the error, not its square.
    relative: bool = False  # Divided by the size of the outcome.
    linear: bool = False  # The forecast is itself the loss, and there is no outcome.
    probabilities: bool = False  # Forecasts are probabilities, and outcomes are classes.
    classifies: bool = False  # Forecasts are scores of any size, and targets are -1 or +1.
    log_odds: bool = False  # Such a score is the logarithm of the odds of +1.
    custom: bool = False  # A user's. Its other traits are those of the loss that it resembles.

    def defined_at(self, outcomes: Floats) -> Flags:
        """Tell which outcomes can be scored: not NaN, and not 0 for a relative loss."""
        return np.abs(outcomes) >= _LEAST_DIVISOR if self.relative else ~np.isnan(outcomes)

    def slope_bound(self, bounds: tuple[float, float] | None = None) -> float:
        """Return the steepest slope at any forecast, for outcomes within `bounds`, or inf."""
        if self.relative:
            nearest = max(bounds[0], -bounds[1]) if bounds else 0.0
            return 1 / nearest if nearest >= _LEAST_DIVISOR else math.inf
        if self.kinked or self.linear or self.classifies:
            return max(self.level, 1 - self.level)
        return math.inf


@inline
def pinball(level: float) -> Loss:
    """Return the loss whose best forecast is the quantile at `level`."""
    return Loss(PINBALL, level, 0.0, True, False, False, False, False, False, False)


LINEAR_LOSS = Loss(LINEAR, linear=True)
ABSOLUTE_LOSS = Loss(ABSOLUTE, kinked=True)
CATALOGUE = {
    "square": Loss(SQUARE, curvature=2.0),
    "absolute": ABSOLUTE_LOSS,
    "percentage": Loss(PERCENTAGE, kinked=True, relative=True),
    "pinball": pinball(0.5),  # The name gives the level, as in "pinball:0.9".
    "brier": Loss(SQUARE, curvature=2.0, probabilities=True),
    "log": Loss(LOG, probabilities=True),
    "logistic": Loss(LOGISTIC, classifies=True, log_odds=True),
    "hinge": Loss(HINGE, kinked=True, classifies=True),
}
PROBABILITY_LOSSES = tuple(name for name, loss in CATALOGUE.items() if loss.probabilities)
CLASS_LOSSES = tuple(name for name, loss in CATALOGUE.items() if loss.classifies)
_FOR_FORECASTS = [name for name in CATALOGUE if name not in CLASS_LOSSES]


class CustomName(str):
    """The name of a user's loss, which brings the loss with it."""

    compiled: Loss


def replaceable(function: Function) -> Function:
    """Let `custom` supply its own version, chosen at compile time: named losses pay nothing."""
    return cast(Function, generic(function))


def canonical_name(name: str) -> str:
    """Check the name of a loss and return its standard spelling."""
    family, colon, level = str(name).strip().lower().partition(":")
    if family not in _FOR_FORECASTS:
        raise InputError(f"unknown loss {name!r}; {suggestion(family, _FOR_FORECASTS)}")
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
    if not n_classes:
        if isinstance(name, CustomName):
            return name.compiled
        return pinball(float(level)) if level else CATALOGUE[family]
    if family == "log":
        return Loss(CLASS_LOG, probabilities=True)
    if family not in ("brier", "square"):
        raise InputError(f"class probabilities need the loss 'brier' or 'log', not {name!r}")
    if n_classes == 2:  # Both probabilities have the same error, which counts once.
        return Loss(SQUARE, curvature=1.0, probabilities=True)
    return CATALOGUE["brier"]


@inline
def target_of(outcome: float, position: int, width: int) -> float:
    """Return what number `position` of a forecast of `width` numbers should have been."""
    return outcome if width == 1 else 1.0 * (outcome == position)


@inline
def _floored(probability: Lanes) -> Lanes:
    return probability + LOG_FLOOR * (1.0 - probability)


@replaceable
def values(loss: Loss, forecasts: Lanes, target: float) -> Lanes:
    error = forecasts - target
    if loss.kind == SQUARE:
        return 0.5 * loss.curvature * error * error
    if loss.kind == ABSOLUTE:
        return abs(error)
    if loss.kind == PERCENTAGE:
        return abs(error) / abs(target)
    if loss.kind == PINBALL:
        return maximum((1.0 - loss.level) * error, -loss.level * error)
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
        return loss.curvature * error
    if loss.kind == PINBALL:
        return (error > 0) - loss.level
    sign = 2.0 * (error > 0) - 1.0
    return sign / abs(target) if loss.kind == PERCENTAGE else sign
