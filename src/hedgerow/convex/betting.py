"""Coin betting on all of space: play a signed share of the wealth, and win -g . w.

Regret against u is at most the first wealth, minus the last, plus |u| |G|. So each learner's lower
bound on its wealth is a regret bound. A round wins at most |w|, and the driver stops long before
that could overflow, so wealth needs no logarithms.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from hedgerow.convex.driver import absorb, propose, within
from hedgerow.convex.learner import ConvexLearner, checked_dim
from hedgerow.domains.region import Region
from hedgerow.experts.checks import checked_positive
from hedgerow.numerics.arrays import Floats, aligned_zeros
from hedgerow.numerics.jit import inline
from hedgerow.numerics.lanes import Lanes, blocks, maximum, minimum, where
from hedgerow.numerics.rank_one import add_multiple, set_multiple
from hedgerow.numerics.reductions import dot
from hedgerow.numerics.special import exp

ROUNDING = 1 + 1e-12  # A gradient may pass its bound by this factor.
# Entries of `numbers`. Gradients are counted in units of their bound.
ENDOWMENT, LIMIT, ROUNDS, WON = range(4)
# Rows of the tables: for COCOB, and where they differ for ONS betting.
TOTAL, PATH, WINNINGS, LARGEST = range(4)
SHARE, SQUARES = TOTAL, LARGEST
_NEWTON_CURVATURE = (2 - math.log(3)) / 2


def conjugate(length: Any, floor: Any, variance: Any, hint: Any) -> Any:
    """Bound length x - floor exp(x^2 / (2 variance + 2 hint x)) over all x >= 0."""
    logarithm = 2 * np.log(np.maximum(length * (1.5 * hint + np.sqrt(variance)) / floor, 1))
    return length * (2 * hint * logarithm + np.sqrt(2 * variance * logarithm))


class KTState(NamedTuple):
    total: Floats
    numbers: Floats


class COCOBState(NamedTuple):
    table: Floats
    numbers: Floats


class ONSBettingState(NamedTuple):
    table: Floats
    numbers: Floats


@propose.register(KTState)
def _propose_kt(state: KTState, region: Region, point: Floats) -> None:
    numbers = state.numbers
    set_multiple(point, -(numbers[ENDOWMENT] + numbers[WON]) / (numbers[ROUNDS] + 1), state.total)


@absorb.register(KTState)
def _absorb_kt(state: KTState, region: Region, point: Floats, gradient: Floats) -> bool:
    numbers = state.numbers
    if math.sqrt(dot(gradient, gradient)) > numbers[LIMIT] * ROUNDING:
        return False
    add_multiple(state.total, 1.0 / numbers[LIMIT], gradient)
    numbers[WON] -= dot(gradient, point) / numbers[LIMIT]
    numbers[ROUNDS] += 1.0
    return True


@inline
def _tanh(x: Lanes) -> Lanes:
    return 1.0 - 2.0 / (exp(2.0 * x) + 1.0)


@propose.register(COCOBState)
def _propose_cocob(state: COCOBState, region: Region, point: Floats) -> None:
    table, endowment = state.table, state.numbers[ENDOWMENT]
    for k in blocks(len(point)):
        total, path, largest = table[TOTAL][k], table[PATH][k], table[LARGEST][k]
        if state.numbers[LIMIT]:
            point[k] = -_tanh(total / (path + 2.0)) * (endowment + table[WINNINGS][k])
        else:
            seen = where(largest > 0.0, largest, 1.0)
            stake = (endowment * seen + table[WINNINGS][k]) / seen
            point[k] = -total / maximum(path + seen, 100.0 * seen) * stake


@absorb.register(COCOBState)
def _absorb_cocob(state: COCOBState, region: Region, point: Floats, gradient: Floats) -> bool:
    table, limit = state.table, state.numbers[LIMIT]
    if limit and not within(gradient, limit * ROUNDING):
        return False
    unit, floor = (1.0 / limit, -math.inf) if limit else (1.0, 0.0)
    for k in blocks(len(point)):
        g = unit * gradient[k]
        table[TOTAL][k] = table[TOTAL][k] + g
        table[PATH][k] = table[PATH][k] + abs(g)
        table[WINNINGS][k] = maximum(table[WINNINGS][k] - g * point[k], floor)
        table[LARGEST][k] = maximum(table[LARGEST][k], abs(g))
    return True


@propose.register(ONSBettingState)
def _propose_ons(state: ONSBettingState, region: Region, point: Floats) -> None:
    for k in blocks(len(point)):
        point[k] = state.table[SHARE][k] * (state.numbers[ENDOWMENT] + state.table[WINNINGS][k])


@absorb.register(ONSBettingState)
def _absorb_ons(state: ONSBettingState, region: Region, point: Floats, gradient: Floats) -> bool:
    table, limit = state.table, state.numbers[LIMIT]
    if not within(gradient, limit * ROUNDING):
        return False
    for k in blocks(len(point)):
        g = gradient[k] / limit
        slope = g / (1.0 - g * table[SHARE][k])
        table[PATH][k] = table[PATH][k] + slope * slope
        share = table[SHARE][k] - slope / (_NEWTON_CURVATURE * (1.0 + table[PATH][k]))
        table[SHARE][k] = minimum(maximum(share, -0.5), 0.5)
        table[WINNINGS][k] = table[WINNINGS][k] - g * point[k]
        table[SQUARES][k] = table[SQUARES][k] + g * g
    return True


class _Bettor(ConvexLearner):
    def _set_up(self, kind: Any, shape: tuple[int, ...], bound: object, endowment: float) -> None:
        estimated = bound is None and kind is COCOBState
        limit = 0.0 if estimated else checked_positive(bound, "gradient_bound")
        self.gradient_bound, self.endowment = limit, checked_positive(endowment, "endowment")
        self.promise = f"lie within the gradient_bound, {limit:g}"
        numbers = np.array([self.endowment, limit, 0.0, 0.0])
        super().__init__(shape[-1], kind(aligned_zeros(shape), numbers))

    @property
    def wealth(self) -> Any:
        """What the endowment has grown to, in each coordinate that bets apart."""
        return self.endowment + self.state.table[WINNINGS]


class KT(_Bettor):
    """Krichevsky-Trofimov betting (Orabona and Pál, 2016), for gradients of bounded length.

    >>> KT(1).run([-1, -1, -1, -1]).points[1:, 0]
    array([0.5  , 1.   , 1.875])
    """

    def __init__(self, dim: int, gradient_bound: float = 1.0, endowment: float = 1.0) -> None:
        self._set_up(KTState, (checked_dim(dim),), gradient_bound, endowment)

    @property
    def wealth(self) -> Any:
        return self.endowment + float(self.state.numbers[WON])

    def bound(self, u: Floats) -> float:
        rounds, length = self.state.numbers[ROUNDS], math.sqrt(u @ u)
        growth = math.log1p(24 * (rounds * length / self.endowment) ** 2)
        return self.gradient_bound * (length * math.sqrt(rounds * growth) + self.endowment)


class COCOB(_Bettor):
    """Bets on each coordinate (Orabona and Tommasi, 2017), for gradients with bounded entries.

    With `gradient_bound=None` it is COCOB-Backprop, which estimates the bound and has no guarantee.
    """

    def __init__(
        self, dim: int, gradient_bound: float | None = 1.0, endowment: float = 1.0
    ) -> None:
        self._set_up(COCOBState, (4, checked_dim(dim)), gradient_bound, endowment)

    def bound(self, u: Floats) -> float:
        if not self.gradient_bound:
            return math.inf
        path = 1 + self.state.table[PATH]
        each = self.endowment + np.abs(u) * np.sqrt(
            path * np.log1p((path * u / self.endowment) ** 2)
        )
        return self.gradient_bound * float(each[self.state.table[PATH] > 0].sum())


class ONSBetting(_Bettor):
    """Learns the share to bet on each coordinate by online Newton step (Cutkosky and Orabona,
    2018). Its bound grows with the sum of squared gradients."""

    def __init__(self, dim: int = 1, gradient_bound: float = 1.0, endowment: float = 1.0) -> None:
        self._set_up(ONSBettingState, (4, checked_dim(dim)), gradient_bound, endowment)

    def bound(self, u: Floats) -> float:
        squares, beta = self.state.table[SQUARES], _NEWTON_CURVATURE
        floor = self.endowment * math.exp(-beta / 8) * (1 + 4 * squares) ** (-1 / (2 * beta))
        each = self.endowment + conjugate(np.abs(u), floor, 2 * squares, 2.0)
        return self.gradient_bound * float(each.sum())
