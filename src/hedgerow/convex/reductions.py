"""Black-box reductions (Cutkosky and Orabona, 2018). They use only `predict`, `update` and
`regret_bound` of the learners that they wrap, and so run as plain Python."""

import math
from typing import Any, NamedTuple

import numpy as np

from hedgerow.convex.betting import ONSBetting
from hedgerow.convex.driver import absorb, propose
from hedgerow.convex.learner import ConvexLearner, checked_dim
from hedgerow.convex.recipes import GradientDescent
from hedgerow.convex.surrogates import Linear
from hedgerow.domains import Domain, L2Ball
from hedgerow.domains.region import EUCLIDEAN, Region, project_in_place
from hedgerow.errors import InputError
from hedgerow.numerics.arrays import Floats


class ConstrainedState(NamedTuple):
    inner: Any
    outward: Floats  # From the point played to the one proposed.


class ProductState(NamedTuple):
    magnitude: Any
    direction: Any


def _checked_part(learner: Any, dim: int) -> Any:
    if getattr(learner, "context", None) or getattr(learner, "surrogate", Linear()) != Linear():
        raise InputError(f"{learner!r} cannot be wrapped: it needs a context, or curved losses")
    if getattr(learner, "dim", dim) != dim:
        raise InputError(f"{learner!r} must have {dim} dimensions here")
    return learner


@propose.register(ConstrainedState)
def _propose(state: ConstrainedState, region: Region, point: Floats, projected: bool) -> bool:
    point[:] = proposal = state.inner.predict()
    project_in_place(region, point, EUCLIDEAN)
    state.outward[:] = proposal - point
    return True


@absorb.register(ConstrainedState)
def _absorb(state: ConstrainedState, region: Region, point: Floats, gradient: Floats) -> bool:
    outward = state.outward
    square = outward @ outward
    if square > 1e-28 * (point @ point):  # Otherwise its direction is only rounding.
        gradient = gradient - min(float(gradient @ outward), 0.0) / square * outward
    state.inner.update(gradient)
    return True


class Constrained(ConvexLearner):
    """Plays the projection of any learner's point, and hides from it the part of each gradient
    that would push it further out. That keeps its bound, and never lengthens a gradient.

    >>> from hedgerow.convex import KT
    >>> Constrained(KT(1), L2Ball(5)).run([-1.0] * 2000).points[-1]
    array([5.])
    """

    compiled = False

    def __init__(self, learner: Any, domain: Domain) -> None:
        dim = checked_dim(learner.dim)
        super().__init__(dim, ConstrainedState(_checked_part(learner, dim), np.zeros(dim)), domain)

    def bound(self, u: Floats) -> float:
        return float(self.state.inner.regret_bound(u))


@propose.register(ProductState)
def _multiply(state: ProductState, region: Region, point: Floats, projected: bool) -> bool:
    point[:] = state.magnitude.predict() * state.direction.predict()
    return True


@absorb.register(ProductState)
def _share(state: ProductState, region: Region, point: Floats, gradient: Floats) -> bool:
    state.magnitude.update(np.array([gradient @ state.direction.predict()]))
    state.direction.update(gradient)
    return True


class MagnitudeDirection(ConvexLearner):
    """Plays a one-dimensional learner's number times a direction learned on the unit ball.

    Regret against u is exactly the first's against |u|, plus |u| times the second's against
    u / |u|. The defaults, ONS betting and gradient descent, need gradients of length at most 1.
    """

    compiled = False

    def __init__(self, dim: int, magnitude: Any = None, direction: Any = None) -> None:
        dim = checked_dim(dim)
        magnitude = _checked_part(magnitude or ONSBetting(), 1)
        direction = _checked_part(direction or GradientDescent(dim, domain=L2Ball()), dim)
        super().__init__(dim, ProductState(magnitude, direction))

    def bound(self, u: Floats) -> float:
        magnitude, direction = self.state
        length = math.sqrt(u @ u)
        turning = length * direction.regret_bound(u / length) if length else 0.0
        return float(magnitude.regret_bound([length]) + turning)
