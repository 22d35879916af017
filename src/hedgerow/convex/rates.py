"""Learning rates that never increase. A plain number is a constant rate."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

from hedgerow.errors import InputError
from hedgerow.experts.checks import checked_positive
from hedgerow.numerics.arrays import Floats
from hedgerow.numerics.jit import inline

CONSTANT, DECREASING, ADAPTIVE, PER_COORDINATE = range(4)
# The first entries of the numbers of a state with such a rate. INVERSE is the last round's.
KIND, INVERSE_SCALE, LAZY, ROUNDS, SQUARES, INVERSE, GAPS, N_NUMBERS = range(8)


@dataclass(frozen=True)
class Rate:
    scale: float = 1.0
    kind: ClassVar[int] = CONSTANT

    def __post_init__(self) -> None:
        checked_positive(self.scale, "the rate")


class Decreasing(Rate):
    """scale / sqrt(t) in round t."""

    kind = DECREASING


class Adaptive(Rate):
    """scale / sqrt(sum of the gradients' squared lengths). A lazy learner sums the past only.

    On the simplex a gradient's length is half its range, and on an L1 ball its largest entry, if
    the prior is on their corners.
    """

    kind = ADAPTIVE


class PerCoordinate(Rate):
    """`Adaptive` for each coordinate apart, as in AdaGrad."""

    kind = PER_COORDINATE


class Schedule:
    """A user's rate: a function from the round, counted from 1, to a rate that never increases."""

    def __init__(self, function: Callable[[int], float]) -> None:
        self.function = function
        self.first = self._rate(1)

    def _rate(self, round_number: int) -> float:
        return checked_positive(self.function(round_number), f"the rate of round {round_number}")

    def following(self, numbers: Floats) -> float:
        """Return the factor on INVERSE_SCALE that leads from the coming round to the one after."""
        coming = int(numbers[ROUNDS]) + 1
        now, then = self._rate(coming), self._rate(coming + 1)
        if then > now:
            raise InputError(f"the rate must never increase, but does in round {coming + 1}")
        return now / then


@inline
def inverse_rate(numbers: Floats, squares: float) -> float:
    """Return one over the coming round's rate; 0 while an adaptive rate has seen no gradient."""
    if numbers[KIND] == ADAPTIVE:
        return numbers[INVERSE_SCALE] * math.sqrt(squares)  # type: ignore[no-any-return]
    if numbers[KIND] == DECREASING:
        return numbers[INVERSE_SCALE] * math.sqrt(numbers[ROUNDS] + 1.0)  # type: ignore[no-any-return]
    return numbers[INVERSE_SCALE]  # type: ignore[no-any-return]


@inline
def round_inverse(numbers: Floats, square: float) -> float:
    """Return one over the rate of the round whose gradient has this squared length.

    Before its first gradient a lazy learner plays the prior whatever the rate, so that may look.
    """
    blind = numbers[LAZY] != 0.0 and numbers[SQUARES] > 0.0
    return inverse_rate(numbers, numbers[SQUARES] + (0.0 if blind else square))


@inline
def close_round(numbers: Floats, square: float, inverse: float, gap: float) -> None:
    numbers[ROUNDS] += 1.0
    numbers[SQUARES] += square
    numbers[INVERSE] = inverse
    numbers[GAPS] += gap
