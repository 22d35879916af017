"""A Gaussian prior under quadratic surrogates of any rank, in NumPy at dim^3 a round.

    H <- H + M,    greedy  w <- Proj_H(w - inverse(H) g)
    R <= |u - w_1|^2_{H_0} / 2 + sum_t g' inverse(H) g / 2

A lazy learner steps from the mean that was never projected, by the surrogate's gradient there.
H is kept as a triangular R with R'R = H, which cannot lose positivity.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hedgerow.convex import regrets
from hedgerow.convex.curvature import MOST_FULL
from hedgerow.convex.driver import absorb, propose
from hedgerow.convex.engine import Engine
from hedgerow.convex.learner import checked_dim
from hedgerow.convex.posterior import Posterior, gaussian_posterior
from hedgerow.convex.priors import Gaussian, checked_symmetric
from hedgerow.domains import Domain, Slab, Space
from hedgerow.domains.region import Region
from hedgerow.errors import InputError
from hedgerow.numerics.arrays import Floats


class FullNewtonState(NamedTuple):
    factor: Floats  # R
    mean: Floats
    gaps: Floats  # One number.
    regrets: Floats
    work: Floats  # The coming round's M, as rows v with M = sum of v v'.
    lazy: bool
    domain: Domain


@propose.register(FullNewtonState)
def _propose(state: FullNewtonState, region: Region, point: Floats) -> None:
    point[:] = state.mean
    if state.domain != Space() and np.isfinite(point).all():
        normal = region.context if isinstance(state.domain, Slab) else None
        point[:] = state.domain.project(point, state.factor.T @ state.factor, normal)


@absorb.register(FullNewtonState)
def _absorb(state: FullNewtonState, region: Region, point: Floats, gradient: Floats) -> bool:
    from scipy.linalg import cho_solve

    rows, factor = state.work[state.work.any(axis=1)], state.factor
    regrets.add_gradient(state.regrets, 1.0, point, gradient)
    regrets.add_matrix(state.regrets, point, rows)
    factor[:] = np.linalg.qr(np.vstack([factor, rows]), "r")
    if not state.lazy:
        state.mean[:] = point
    slope = gradient + rows.T @ (rows @ (state.mean - point))
    step, solved = cho_solve(
        (factor, False), np.column_stack([slope, gradient]), check_finite=False
    ).T
    state.mean[:] -= step
    state.gaps[0] += gradient @ solved / 2
    return True


def curvature_rows(given: ArrayLike, dim: int) -> Floats:
    """Return rows whose outer products add up to a curvature, which is checked."""
    matrix = checked_symmetric(given, "the curvature", dim)
    sizes = np.sqrt(np.abs(matrix.diagonal()))  # So that each coordinate may have its own unit.
    units = np.where(sizes > 0, sizes, 1.0)
    values, vectors = np.linalg.eigh(matrix / np.outer(units, units))
    if values.min() < -1e-9 or matrix[sizes == 0].any():
        raise InputError("the curvature must be positive semi-definite")
    return np.sqrt(np.maximum(values, 0))[:, None] * vectors.T * sizes  # type: ignore[no-any-return]


class FullNewton(Engine):
    """`strength` is the curvature in every direction, of the rounds that are given none."""

    compiled = False

    def __init__(
        self, prior: Gaussian, rate: float, lazy: bool, strength: float, domain: Domain
    ) -> None:
        checked_dim(prior.dim, MOST_FULL)
        self.prior, self.rate, self.lazy = prior, rate, lazy
        self.strength, self.domain = strength, domain

    def start(self) -> FullNewtonState:
        prior, dim = self.prior, self.prior.dim
        root = np.eye(dim) if prior.root is None else prior.root
        factor = np.linalg.qr(np.linalg.inv(root)).R / math.sqrt(self.rate * prior.variance)
        sums, work = np.zeros((dim + 1, dim + 1)), math.sqrt(self.strength) * np.eye(dim)
        return FullNewtonState(
            factor, prior.mean.copy(), np.zeros(1), sums, work, self.lazy, self.domain
        )

    def bound(self, state: FullNewtonState, u: Floats) -> float:
        apart = self.prior.whitened(u)
        return float(apart @ apart / (2 * self.rate * self.prior.variance) + state.gaps[0])

    def regret(self, state: FullNewtonState, u: Floats, sums: Floats) -> tuple[float, float]:
        return regrets.evaluate(state.regrets, u)

    def posterior(self, state: FullNewtonState, point: Floats | None) -> Posterior:
        root = np.linalg.inv(state.factor) / math.sqrt(self.rate)
        return gaussian_posterior(state.mean.copy() if point is None else point, root)
