"""FreeGrad (Mhammedi and Koolen, 2020). With a hint h >= |g| and V = h_1^2 + sum |g|^2,

    Phi = endowment h_1^2 / sqrt(V) exp(|G|^2 / (2 V + 2 h |G|)),    w = -grad_G Phi
    Phi + sum g . w <= endowment h_1

It restarts when the hint outgrows h_1 by more than the gradients so far can explain. Without hints
it takes the longest gradient so far, clips the next one to that, and pays for the clipping by
keeping to a ball that grows slowly. Then the scale of the gradients does not matter at all.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from hedgerow.convex.betting import ROUNDING, conjugate
from hedgerow.convex.driver import absorb, propose
from hedgerow.convex.learner import ConvexLearner, checked_dim
from hedgerow.domains.region import Region
from hedgerow.experts.checks import checked_positive
from hedgerow.numerics.arrays import Floats, aligned_zeros
from hedgerow.numerics.jit import inline
from hedgerow.numerics.lanes import Lanes, any_lane, blocks, lane_sum, maximum, minimum, sqrt, where
from hedgerow.numerics.rank_one import add_multiple, set_multiple
from hedgerow.numerics.reductions import dot
from hedgerow.numerics.special import exp

# Rows of the table, which has a column for each coordinate, or one for the whole vector.
# TOTAL is G. SHARES and REACH sum |g| / h, without and with the part that clipping dropped.
TOTAL, VARIANCE, FIRST_HINT, HINT, SHARES, REACH, SQUARES, N_ROWS = range(8)
ENDOWMENT, HINTED, RESTARTS, ROUNDS = range(4)
SMALLEST = 1e-140  # A gradient this short counts as 0: its square would soon underflow.
_ON_THE_EDGE = 1 - 1e-12


class DiagonalFreeGradState(NamedTuple):
    table: Floats
    numbers: Floats


class FreeGradState(NamedTuple):
    table: Floats
    numbers: Floats
    total: Floats
    inner: Floats


@inline
def _hint(state: Any, region: Region, k: Any) -> Lanes:
    seen = state.table[HINT][k]
    return maximum(region.context[k], seen) if state.numbers[HINTED] else seen


@inline
def _starts_afresh(state: Any, k: Any, hint: Lanes) -> Lanes:
    first = state.table[FIRST_HINT][k]
    if state.numbers[RESTARTS]:
        return (first == 0.0) | (hint > first * (state.table[SHARES][k] + 2.0))
    return first == 0.0


@inline
def _exponent(state: Any, k: Any, hint: Lanes, length: Lanes) -> Lanes:
    spread = maximum(state.table[VARIANCE][k] + hint * length, SMALLEST**2)
    return minimum(0.5 * length * (length / spread), 380.0)


@inline
def _stake(state: Any, k: Any, hint: Lanes, length: Lanes) -> Lanes:
    """Return the factor on -G, but for the exponential and any limit on the point."""
    fresh = _starts_afresh(state, k, hint)
    variance, first = where(fresh, 1.0, state.table[VARIANCE][k]), state.table[FIRST_HINT][k]
    inverse = 1.0 / (variance + hint * length)
    stake = (0.5 + 0.5 * variance * inverse) * (first * first * inverse)
    return where(fresh, 0.0, stake * (state.numbers[ENDOWMENT] / sqrt(variance)))


@inline
def _record(state: Any, k: Any, hint: Lanes, fresh: Lanes, length: Lanes, kept: Lanes) -> None:
    """Count a gradient. The potential saw the share `kept` of what was left after clipping."""
    table, longest, inner = state.table, maximum(hint, length), kept * minimum(length, hint)
    relative = length / maximum(longest, SMALLEST)
    table[VARIANCE][k] = where(fresh, hint * hint, table[VARIANCE][k]) + inner * inner
    table[FIRST_HINT][k] = where(fresh, hint, table[FIRST_HINT][k])
    table[SHARES][k] = table[SHARES][k] + kept * relative
    table[SQUARES][k] = table[SQUARES][k] + inner * inner
    table[HINT][k] = longest
    table[REACH][k] = table[REACH][k] + relative


@propose.register(DiagonalFreeGradState)
def _propose_each(state: Any, region: Region, point: Floats) -> None:
    # Three short loops: the processor cannot overlap the turns of one long one.
    table, endowment = state.table, state.numbers[ENDOWMENT]
    for k in blocks(len(point)):
        point[k] = _exponent(state, k, _hint(state, region, k), abs(table[TOTAL][k]))
    for k in blocks(len(point)):
        point[k] = exp(point[k])
    for k in blocks(len(point)):
        total = table[TOTAL][k]
        w = -total * (_stake(state, k, _hint(state, region, k), abs(total)) * point[k])
        if not state.numbers[HINTED] and any_lane(w * w > endowment**2 * table[REACH][k]):
            radius = endowment * sqrt(table[REACH][k])
            w = minimum(maximum(w, -radius), radius)
        point[k] = w


@absorb.register(DiagonalFreeGradState)
def _absorb_each(state: Any, region: Region, point: Floats, gradient: Floats) -> bool:
    table, numbers = state.table, state.numbers
    if numbers[HINTED]:
        for k in blocks(len(point)):
            if any_lane(abs(gradient[k]) > ROUNDING * _hint(state, region, k)):
                return False
    for k in blocks(len(point)):
        hint, g = _hint(state, region, k), where(abs(gradient[k]) < SMALLEST, 0.0, gradient[k])
        inner, fresh = minimum(maximum(g, -hint), hint), _starts_afresh(state, k, hint)
        if not numbers[HINTED]:
            edge = _ON_THE_EDGE * numbers[ENDOWMENT] ** 2 * table[REACH][k]
            inner = where((point[k] * point[k] >= edge) & (inner * point[k] < 0.0), 0.0, inner)
        table[TOTAL][k] = where(fresh, 0.0, table[TOTAL][k]) + inner
        _record(state, k, hint, fresh, abs(g), where(inner == 0.0, 0.0, 1.0))
    numbers[ROUNDS] += 1.0
    return True


@inline
def clip_point(point: Floats, endowment: float, reach: float) -> None:
    """Project onto the slowly growing ball that pays for clipping the gradients."""
    length, radius = math.sqrt(dot(point, point)), endowment * math.sqrt(reach)
    if length > radius:
        set_multiple(point, radius / length, point)


@inline
def clip_gradient(inner: Floats, gradient: Floats, hint: float, point: Floats, edge: float) -> None:
    """Clip a gradient to the hint; drop its outward part if the point's square reaches `edge`."""
    length = math.sqrt(dot(gradient, gradient))
    set_multiple(inner, hint / length if length > hint else 1.0, gradient)
    square, along = dot(point, point), dot(inner, point)
    if square >= _ON_THE_EDGE * edge and along < 0.0:
        add_multiple(inner, -along / square, point)


@propose.register(FreeGradState)
def _propose(state: FreeGradState, region: Region, point: Floats) -> None:
    length = math.sqrt(dot(state.total, state.total))
    for k in blocks(1):
        hint = _hint(state, region, k)
        multiplier = lane_sum(
            _stake(state, k, hint, length) * exp(_exponent(state, k, hint, length))
        )
        set_multiple(point, -multiplier, state.total)
    if not state.numbers[HINTED]:
        clip_point(point, state.numbers[ENDOWMENT], state.table[REACH, 0])


@absorb.register(FreeGradState)
def _absorb(state: FreeGradState, region: Region, point: Floats, gradient: Floats) -> bool:
    numbers, length = state.numbers, math.sqrt(dot(gradient, gradient))
    edge = math.inf if numbers[HINTED] else numbers[ENDOWMENT] ** 2 * state.table[REACH, 0]
    for k in blocks(1):
        hint = _hint(state, region, k)
        if numbers[HINTED] and length > ROUNDING * lane_sum(hint):
            return False
        fresh = _starts_afresh(state, k, hint)
        clip_gradient(state.inner, gradient, lane_sum(hint), point, edge)
        set_multiple(state.total, lane_sum(where(fresh, 0.0, 1.0)), state.total)
        add_multiple(state.total, 1.0, state.inner)
        inner = math.sqrt(dot(state.inner, state.inner))
        kept = inner / min(length, lane_sum(hint)) if inner else 0.0
        _record(state, k, hint, fresh, 0.0 if length < SMALLEST else length, kept)
    numbers[ROUNDS] += 1.0
    return True


def clipping_cost(length: Any, endowment: float, hint: Any, reach: Any) -> Any:
    return hint * (endowment * np.sqrt(reach) + 2 * length + length**3 / endowment**2)


class FreeGrad(ConvexLearner):
    """Learns on all of space with no rate, no bound on the gradients and none on the comparator.

    `diagonal` runs one copy per coordinate, each with the whole `endowment`. With `hints`, each
    round's context bounds the coming gradient's length (for `diagonal`, its entries).

    >>> learner = FreeGrad(1)
    >>> for _ in range(3000):
    ...     learner.update(1e6 * (learner.predict() - 2))
    >>> learner.predict().round(2)
    array([2.])
    """

    promise = "lie within the hint"

    def __init__(
        self,
        dim: int,
        endowment: float = 1.0,
        diagonal: bool = False,
        hints: bool = False,
        restarts: bool = True,
    ) -> None:
        dim, self.diagonal = checked_dim(dim), diagonal
        numbers = np.array([checked_positive(endowment, "endowment"), hints, restarts, 0.0])
        table = aligned_zeros((N_ROWS, dim if diagonal else 1))
        state: Any = DiagonalFreeGradState(table, numbers)
        if not diagonal:
            state = FreeGradState(table, numbers, aligned_zeros((dim,)), aligned_zeros((dim,)))
        super().__init__(dim, state, context="hint" if hints else None)

    def bound(self, u: Floats) -> float:
        endowment, hinted, restarts, rounds = self.state.numbers
        seen = self.state.table[HINT] > 0
        length = (np.abs(u) if self.diagonal else np.sqrt([u @ u]))[seen]
        table = self.state.table[:, seen]
        hint, first = table[HINT], np.where(table[FIRST_HINT] > 0, table[FIRST_HINT], table[HINT])
        if restarts:
            logarithm = 2 * np.log(np.maximum(2.5 * length * (rounds + 2) ** 3 / endowment, 1))
            root = np.sqrt(2 * (hint**2 + table[SQUARES]) * logarithm)
            each = (2 * endowment + length) * hint + 2 * length * (2 * hint * logarithm + root)
        else:
            variance = np.maximum(table[VARIANCE], first**2)
            floor = endowment * first**2 / np.sqrt(variance)
            each = endowment * first + conjugate(length, floor, variance, hint)
        if not hinted:
            each += clipping_cost(length, endowment, hint, table[REACH])
        return float(each.sum())
