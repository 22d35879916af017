"""The levels of the intervals, and the distribution that scaled errors are first taken to have."""

import math
from collections.abc import Iterable, Sequence
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np

from hedgerow.errors import InputError
from hedgerow.losses import named_loss
from hedgerow.numerics.arrays import Floats
from hedgerow.tables.roles.quantile_columns import bound_level

MEMBER = "past errors"  # The intervals' name among the experts' quantiles.
NOT_FOR_PROBABILITIES = "intervals are for quantities, not probabilities; leave --level out"
_MOST_LEVELS = 100
_LOGISTIC_SCALE = 1 / math.log(4)  # Makes the mean absolute value 1.


def checked_levels(level: Any, loss: str) -> tuple[float, ...]:
    """Return the levels in percent, rising."""
    if level is None:
        return ()
    given = list(level) if isinstance(level, Iterable) and not isinstance(level, str) else [level]
    for own in given:
        if isinstance(own, bool) or not isinstance(own, Real) or not 1 <= float(own) <= 99.99:
            raise InputError(
                f"a level is a percentage from 1 to 99.99, as in level=[80, 95], not {own!r}"
            )
    levels = sorted({round(float(own), 6) for own in given})
    if len(levels) > _MOST_LEVELS:
        raise InputError(f"{len(levels):,} levels of intervals; the limit is {_MOST_LEVELS}")
    if levels and named_loss(loss).probabilities:
        raise InputError(NOT_FOR_PROBABILITIES)
    return tuple(levels)


def end_levels(levels: Sequence[float]) -> list[float]:
    """Return the quantile level of each column of ends: lower and upper, narrowest first."""
    return [bound_level(side, level) for level in levels for side in ("lo", "hi")]


def prior_share_below(size: Floats) -> Floats:
    """Return the prior probability that a scaled error is at most `size` from 0."""
    return np.tanh(size / (2 * _LOGISTIC_SCALE))


class Targets(NamedTuple):
    """Per level. The prior of the scaled errors is logistic."""

    miss_rate: Floats
    prior: Floats  # The half-width under the prior.
    step: Floats  # One over the prior's density there: the width that a unit of coverage takes.

    @classmethod
    def of(cls, levels: Sequence[float]) -> Self:
        rate = 1 - np.array(levels, float) / 100
        prior = _LOGISTIC_SCALE * np.log((2 - rate) / rate)
        return cls(rate, prior, 2 * _LOGISTIC_SCALE / (rate * (2 - rate)))
