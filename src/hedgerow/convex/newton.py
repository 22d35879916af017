"""A Gaussian prior under quadratic surrogates of rank one, M = weight v v'.

    H <- H + M,    greedy  w <- Proj_H(w - inverse(H) g)
    R <= |u - w_1|^2_{H_0} / 2 + sum_t g' inverse(H) g / 2

Forgetting discounts H and the bound alike. It tops up one diagonal entry per round, in turn, so
that H cannot fade away in a direction that the data miss.
"""

import math
from typing import NamedTuple

import numpy as np

from hedgerow.convex import curvature as c
from hedgerow.convex import mahalanobis, regrets
from hedgerow.convex.driver import absorb, multiple_of, propose
from hedgerow.convex.engine import Engine
from hedgerow.convex.learner import checked_dim
from hedgerow.convex.posterior import Posterior, gaussian_posterior
from hedgerow.convex.priors import Gaussian
from hedgerow.convex.surrogates import Quadratic, SquaredLoss
from hedgerow.domains import Domain
from hedgerow.domains.region import Region
from hedgerow.numerics.arrays import Floats, aligned_zeros
from hedgerow.numerics.jit import routine
from hedgerow.numerics.rank_one import add_multiple, set_multiple
from hedgerow.numerics.reductions import dot

# Rows of `vectors`. The ANCHOR rows sum 1, w and w^2 over the pulls that forgetting added.
MEAN, SOLVED, ANCHOR, ANCHOR_FIRST, ANCHOR_SECOND, AXIS = range(6)
WEIGHT, REGRESSION, FORWARD, LAZY, KEPT, PRIOR, ROUNDS, GAPS, N_NUMBERS = range(9)


class NewtonState(NamedTuple):
    curvature: c.Curvature
    vectors: Floats
    numbers: Floats
    regrets: Floats  # See `regrets`. Empty: they are not kept.


@propose.register(NewtonState)
def _propose(state: NewtonState, region: Region, point: Floats) -> None:
    vectors, x = state.vectors, region.context
    set_multiple(point, 1.0, vectors[MEAN])
    if state.numbers[FORWARD]:
        c.solve(state.curvature, 0, x, vectors[SOLVED])
        add_multiple(point, -dot(x, point) / (0.5 + dot(x, vectors[SOLVED])), vectors[SOLVED])
    mahalanobis.project(state.curvature, 0, region, point)


@routine
def _forget(state: NewtonState, point: Floats) -> None:
    vectors, numbers, root = state.vectors, state.numbers, state.curvature.roots[0]
    kept, axis = numbers[KEPT], int(numbers[ROUNDS]) % len(point)
    for i in range(len(root)):
        set_multiple(root[i], 1.0 / math.sqrt(kept), root[i])
    pull = (1.0 - kept) * numbers[PRIOR] * len(point)
    vectors[AXIS, axis] = 1.0
    c.add(state.curvature, 0, pull, vectors[AXIS], vectors[SOLVED])
    vectors[AXIS, axis] = 0.0
    for power in range(3):
        set_multiple(vectors[ANCHOR + power], kept, vectors[ANCHOR + power])
        vectors[ANCHOR + power, axis] += pull * point[axis] ** power
    numbers[GAPS] *= kept


@absorb.register(NewtonState)
def _absorb(state: NewtonState, region: Region, point: Floats, gradient: Floats) -> bool:
    vectors, numbers = state.vectors, state.numbers
    v, slope, mean, solved = gradient, 1.0, vectors[MEAN], vectors[SOLVED]
    if numbers[REGRESSION]:
        v = region.context
        slope, parallel = multiple_of(gradient, v)
        if not parallel:
            return False
    if len(state.regrets):
        regrets.add_gradient(state.regrets, numbers[KEPT], point, gradient)
        regrets.add_curvature(state.regrets, point, numbers[WEIGHT], v)
    if numbers[KEPT] < 1.0:
        _forget(state, point)
    if not numbers[LAZY]:
        set_multiple(mean, 1.0, point)
    played = dot(v, point)
    step = slope + numbers[WEIGHT] * (dot(v, mean) - played)
    square = c.add(state.curvature, 0, numbers[WEIGHT], v, solved)
    add_multiple(mean, -step, solved)
    if numbers[FORWARD]:  # Its gap is that of predicting 0.
        slope -= 2.0 * played
    numbers[GAPS] += slope * slope * (square / (1.0 + numbers[WEIGHT] * square)) / 2
    numbers[ROUNDS] += 1.0
    return True


class Newton(Engine):
    promise = "be a multiple of the features, as that of the squared loss is"

    def __init__(
        self,
        prior: Gaussian,
        surrogate: Quadratic | SquaredLoss,
        rate: float,
        lazy: bool,
        forgetting: float,
        domain: Domain,
    ) -> None:
        checked_dim(prior.dim, c.MOST_FULL)
        self.prior, self.rate, self.domain = prior, rate, domain
        self.settings = settings = np.zeros(N_NUMBERS)
        settings[[LAZY, KEPT, PRIOR]] = lazy, forgetting, 1 / (rate * prior.variance)
        if isinstance(surrogate, Quadratic):
            settings[WEIGHT] = surrogate.curvature
        else:
            self.context, forward = "features", surrogate.forward
            settings[[WEIGHT, REGRESSION, FORWARD, LAZY]] = 2.0, 1.0, forward, lazy or forward

    def start(self) -> NewtonState:
        dim, variance = self.prior.dim, float(1 / self.settings[PRIOR])
        vectors = aligned_zeros((6, dim))
        vectors[MEAN] = self.prior.mean
        curvature = c.new_curvature(1, dim, variance, self.domain.kind)
        if self.prior.root is not None:
            curvature.roots[0, :, :dim] = math.sqrt(variance) * self.prior.root
        return NewtonState(curvature, vectors, self.settings.copy(), np.zeros((dim + 1, dim + 1)))

    def regret(self, state: NewtonState, u: Floats, sums: Floats) -> tuple[float, float]:
        return regrets.evaluate(state.regrets, u)

    def bound(self, state: NewtonState, u: Floats) -> float:
        vectors, numbers = state.vectors, state.numbers
        prior = numbers[PRIOR] * numbers[KEPT] ** numbers[ROUNDS] * self.prior.whitened(u) ** 2
        pulls = vectors[ANCHOR] * u**2 - 2 * vectors[ANCHOR_FIRST] * u + vectors[ANCHOR_SECOND]
        return float((prior + np.maximum(pulls, 0)).sum() / 2 + numbers[GAPS])

    def posterior(self, state: NewtonState, point: Floats | None) -> Posterior:
        mean = state.vectors[MEAN].copy() if point is None else point
        root = state.curvature.roots[0, :, : len(mean)] / math.sqrt(self.rate)
        return gaussian_posterior(mean, root)


def distance(state: NewtonState, u: Floats) -> float:
    """Return half the squared distance from the mean to `u`, in the norm of H."""
    whitened = np.linalg.solve(state.curvature.roots[0, :, : len(u)], u - state.vectors[MEAN])
    return float(whitened @ whitened / 2)
