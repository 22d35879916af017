"""Matrix FreeGrad (Mhammedi and Koolen, 2020). With V = h_1^2 I + sum g g',

    theta maximises J = -theta . G - theta' V theta over |theta| <= rho / h
    Psi = endowment h_1 exp(J) / sqrt(det(V / h_1^2)),    w = Psi theta
    Psi + sum g . w <= endowment h_1

Without hints it clips and keeps to a growing ball, as FreeGrad does.
"""

import math
from typing import NamedTuple

import numpy as np

from hedgerow.convex import curvature as c
from hedgerow.convex import mahalanobis
from hedgerow.convex.betting import ROUNDING
from hedgerow.convex.driver import absorb, propose
from hedgerow.convex.freegrad import SMALLEST, clip_gradient, clip_point, clipping_cost
from hedgerow.convex.learner import ConvexLearner, checked_dim
from hedgerow.domains.region import BALL, Region
from hedgerow.experts.checks import checked_positive
from hedgerow.numerics.arrays import Floats, aligned_zeros
from hedgerow.numerics.jit import inline
from hedgerow.numerics.rank_one import add_multiple, set_multiple
from hedgerow.numerics.reductions import dot

RHO = (1 + math.sqrt(9 - 8 * math.sqrt(2) * math.exp(-0.25))) / 4
TOTAL, INNER, SOLVED = range(3)
ENDOWMENT, HINTED, FIRST_HINT, HINT, REACH, LOG_DETERMINANT = range(6)


class MatrixFreeGradState(NamedTuple):
    """Gradients and hints are counted in units of the first hint."""

    curvature: c.Curvature
    variance: Floats
    vectors: Floats
    numbers: Floats


@inline
def _hint(numbers: Floats, region: Region) -> float:
    return max(numbers[HINT], region.context[0] if numbers[HINTED] else 0.0)


@propose.register(MatrixFreeGradState)
def _propose(state: MatrixFreeGradState, region: Region, point: Floats) -> None:
    numbers, total = state.numbers, state.vectors[TOTAL]
    c.solve(state.curvature, 0, total, point)
    if not numbers[FIRST_HINT]:
        return
    set_multiple(point, -0.5, point)
    mahalanobis.onto_ball(
        state.curvature, 0, point, RHO * numbers[FIRST_HINT] / _hint(numbers, region)
    )
    exponent = -dot(point, total) - numbers[LOG_DETERMINANT] / 2
    for i in range(len(point)):
        exponent -= point[i] * dot(point, state.variance[i])
    set_multiple(point, numbers[ENDOWMENT] * math.exp(min(exponent, 600.0)), point)
    if not numbers[HINTED]:
        clip_point(point, numbers[ENDOWMENT], numbers[REACH])


@absorb.register(MatrixFreeGradState)
def _absorb(state: MatrixFreeGradState, region: Region, point: Floats, gradient: Floats) -> bool:
    numbers, inner = state.numbers, state.vectors[INNER]
    hint, length = _hint(numbers, region), math.sqrt(dot(gradient, gradient))
    if numbers[HINTED] and length > ROUNDING * hint:
        return False
    if hint >= SMALLEST:
        numbers[FIRST_HINT] = numbers[FIRST_HINT] or hint
        edge = math.inf if numbers[HINTED] else numbers[ENDOWMENT] ** 2 * numbers[REACH]
        clip_gradient(inner, gradient, hint, point, edge)
        set_multiple(inner, 1.0 / numbers[FIRST_HINT], inner)
        add_multiple(state.vectors[TOTAL], 1.0, inner)
        for i in range(len(inner)):
            add_multiple(state.variance[i], inner[i], inner)
        square = c.add(state.curvature, 0, 1.0, inner, state.vectors[SOLVED])
        numbers[LOG_DETERMINANT] += math.log1p(square)
    numbers[HINT] = max(hint, length)
    numbers[REACH] += length / max(numbers[HINT], SMALLEST)
    return True


class MatrixFreeGrad(ConvexLearner):
    """FreeGrad whose bound grows with sum (u . g)^2 rather than |u|^2 sum |g|^2, at O(dim^2)."""

    promise = "lie within the hint"

    def __init__(self, dim: int, endowment: float = 1.0, hints: bool = False) -> None:
        dim, numbers = checked_dim(dim, c.MOST_FULL), np.zeros(6)
        numbers[[ENDOWMENT, HINTED]] = checked_positive(endowment, "endowment"), hints
        curvature = c.new_curvature(1, dim, 1.0, BALL)
        state = MatrixFreeGradState(curvature, np.eye(dim), aligned_zeros((3, dim)), numbers)
        super().__init__(dim, state, context="hint" if hints else None)

    def bound(self, u: Floats) -> float:
        endowment, hinted, first, hint, reach, log_determinant = self.state.numbers
        length, inner = math.sqrt(u @ u), endowment * first
        if length and first:
            # Every rate up to the largest gives a bound.
            rates = RHO * first / (hint * length) * 2.0 ** -np.arange(0, 200, 0.125)
            price = (log_determinant / 2 - np.log(endowment * rates) - 1) / rates
            inner += first * (rates * (u @ self.state.variance @ u) + price).min()
        return float(inner + (0.0 if hinted else clipping_cost(length, endowment, hint, reach)))
