"""A Gaussian prior with a diagonal posterior: gradient descent. With p_t = 1 / step,

    greedy  w <- Proj(w - g / p_t)     R <= sum_t (p_t - p_{t-1}) |u - w_t|^2 / 2 + gaps
    lazy    w = Proj(w_1 - G / p_t)    R <= p_T |u - w_1|^2 / 2 + gaps

where a round's gap is |g|^2 / (2 p_t). A strongly convex surrogate adds its strength to p in each
round, and the curvature of the losses pays for that part of the first term.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from hedgerow.convex import rates as r
from hedgerow.convex.driver import absorb, absorb_along, propose
from hedgerow.convex.engine import Engine
from hedgerow.convex.posterior import Posterior
from hedgerow.convex.priors import Gaussian
from hedgerow.domains import Domain, Slab
from hedgerow.domains.region import SPACE, Region, project
from hedgerow.numerics.arrays import Floats, aligned_zeros
from hedgerow.numerics.jit import inline
from hedgerow.numerics.lanes import Lanes, blocks, lane_sum, spread, sqrt, where
from hedgerow.numerics.reductions import dot

# Rows of the table. For a lazy learner MEAN stays w_1, FIRST is G, and SECOND sums
# strength (w - w_1)^2. For a greedy one, FIRST and SECOND are the sums of w and w^2, each round
# weighted by the rise in PRECISION.
MEAN, PRECISION, FIRST, SECOND, SQUARES = range(5)
STRENGTH = r.N_NUMBERS


class DescentState(NamedTuple):
    table: Floats
    numbers: Floats


@inline
def _coming_precision(numbers: Floats) -> float:
    past = numbers[STRENGTH] * numbers[r.ROUNDS]
    return r.inverse_rate(numbers, numbers[r.SQUARES]) + past  # type: ignore[no-any-return]


@propose.register(DescentState)
def _propose(state: DescentState, region: Region, point: Floats) -> None:
    table, numbers = state
    apart = numbers[r.KIND] == r.PER_COORDINATE
    if numbers[r.LAZY]:
        precision = _coming_precision(numbers)
        for k in blocks(len(point)):
            point[k] = table[MEAN][k] - (1.0 / precision if precision else 0.0) * table[FIRST][k]
    else:
        for k in blocks(len(point)):
            point[k] = table[MEAN][k]
    if region.kind != SPACE:
        project(region, point, table[PRECISION][: len(point) if apart else 0])


@inline
def _descend(state: DescentState, k: Any, w: Lanes, precision: Lanes, move: Lanes) -> None:
    table = state.table
    weighted = (precision - table[PRECISION][k]) * w
    table[FIRST][k] = table[FIRST][k] + weighted
    table[SECOND][k] = table[SECOND][k] + weighted * w
    table[PRECISION][k] = precision
    table[MEAN][k] = w - move


@inline
def _step_apart(state: DescentState, point: Floats, slope: float, x: Floats) -> None:
    table, gaps = state.table, spread(0.0)
    for k in blocks(len(point)):
        g = slope * x[k]
        table[SQUARES][k] = table[SQUARES][k] + g * g
        precision = state.numbers[r.INVERSE_SCALE] * sqrt(table[SQUARES][k])
        move = g / where(precision > 0.0, precision, math.inf)
        gaps = gaps + move * g
        _descend(state, k, point[k], precision, move)
    r.close_round(state.numbers, 0.0, 0.0, lane_sum(gaps) / 2)


@inline
def _step(state: DescentState, point: Floats, slope: float, x: Floats, square: float) -> None:
    """Learn the gradient `slope` x, whose squared length is `square`."""
    table, numbers = state
    if numbers[r.KIND] == r.PER_COORDINATE:
        _step_apart(state, point, slope, x)
        return
    strength = numbers[STRENGTH]
    precision = r.round_inverse(numbers, square) + strength * (numbers[r.ROUNDS] + 1.0)
    step = slope / precision if precision else 0.0
    if numbers[r.LAZY]:
        for k in blocks(len(point)):
            moved = point[k] - table[MEAN][k]
            table[FIRST][k] = table[FIRST][k] + slope * x[k] - strength * moved
            table[SECOND][k] = table[SECOND][k] + strength * moved * moved
    else:
        for k in blocks(len(point)):
            _descend(state, k, point[k], spread(precision), step * x[k])
    r.close_round(numbers, square, precision, square / (2 * precision) if precision else 0.0)


@absorb.register(DescentState)
def _absorb(state: DescentState, region: Region, point: Floats, gradient: Floats) -> bool:
    _step(state, point, 1.0, gradient, dot(gradient, gradient))
    return True


@absorb_along.register(DescentState)
def _absorb_along(
    state: DescentState, region: Region, point: Floats, slope: float, square: float, spare: Floats
) -> bool:
    _step(state, point, slope, region.context, slope * slope * square)
    return True


class Descent(Engine):
    def __init__(
        self, prior: Gaussian, rate: r.Rate, lazy: bool, strength: float, domain: Domain
    ) -> None:
        self.prior, self.rate, self.lazy, self.strength = prior, rate, lazy, strength
        moves = strength and not isinstance(domain, Slab)
        self.first_point = domain.project(prior.mean) if moves else prior.mean

    def start(self) -> DescentState:
        state = DescentState(aligned_zeros((5, self.prior.dim)), np.zeros(STRENGTH + 1))
        if self.prior.mean.any():
            state.table[MEAN] = self.prior.mean
        inverse_scale = 1 / (self.rate.scale * self.prior.variance)
        settings = self.rate.kind, inverse_scale, self.lazy, self.strength
        state.numbers[[r.KIND, r.INVERSE_SCALE, r.LAZY, STRENGTH]] = settings
        return state

    def bound(self, state: DescentState, u: Floats) -> float:
        table, numbers = state
        if self.lazy or self.strength:
            precision = numbers[r.INVERSE_SCALE if self.strength else r.INVERSE]
            distances = precision * (u - self.prior.mean) ** 2
        else:
            distances = table[PRECISION] * u**2 - 2 * table[FIRST] * u + table[SECOND]
            # A coordinate that sparse rounds passed over has stood still while the step fell.
            behind = np.maximum(numbers[r.INVERSE] - table[PRECISION], 0)
            distances = np.maximum(distances, 0) + behind * (u - table[MEAN]) ** 2
        return float(distances.sum() / 2 + numbers[r.GAPS])

    def regret(self, state: DescentState, u: Floats, sums: Floats) -> tuple[float, float] | None:
        table, numbers = state
        if not (self.strength and numbers[r.ROUNDS]):
            return None
        total = self.strength * numbers[r.ROUNDS]
        if self.lazy:
            apart, first, second = u - self.prior.mean, sums[:-1] - table[FIRST], table[SECOND]
        else:  # The first rise in precision includes the prior's.
            start, prior = self.first_point, numbers[r.INVERSE_SCALE]
            apart, first, second = u, table[FIRST] - prior * start, table[SECOND] - prior * start**2
        bend = (total * apart**2 - 2 * first * apart + second).sum() / 2
        size = (total * apart**2 + 2 * np.abs(table[FIRST] * apart) + table[SECOND]).sum()
        return float(sums[-1] - sums[:-1] @ u - bend), float(size)

    def posterior(self, state: DescentState, point: Floats | None) -> Posterior:
        numbers, variance = state.numbers, self.prior.variance
        mean = state.table[MEAN].copy()
        if point is not None:
            mean = point
        elif self.lazy and (precision := _coming_precision(numbers)):
            mean -= state.table[FIRST] / precision
        variance /= 1 + self.strength * numbers[r.ROUNDS] / numbers[r.INVERSE_SCALE]
        deviation, dim = math.sqrt(variance), len(mean)
        return Posterior(
            mean, np.full(dim, variance), lambda rng, n: rng.normal(mean, deviation, (n, dim))
        )
