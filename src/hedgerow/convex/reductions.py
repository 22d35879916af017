"""Black-box reductions (Cutkosky and Orabona, 2018).

They ask a wrapped learner only for its point, its update and its bound. Around compiled learners
they are compiled too; around anything else the same code runs as plain Python.
"""

import math
from typing import Any, NamedTuple

from numpy.typing import ArrayLike

from hedgerow.convex import driver as d
from hedgerow.convex.betting import ONSBetting
from hedgerow.convex.driver import absorb, propose
from hedgerow.convex.learner import ConvexLearner, checked_dim
from hedgerow.convex.recipes import GradientDescent
from hedgerow.convex.surrogates import Linear
from hedgerow.domains import Domain, L2Ball
from hedgerow.domains.region import Region, project_in_place
from hedgerow.errors import InputError
from hedgerow.experts.checks import as_floats
from hedgerow.numerics.arrays import Floats, aligned_zeros
from hedgerow.numerics.jit import generic
from hedgerow.numerics.rank_one import add_multiple, set_multiple
from hedgerow.numerics.reductions import dot


class Wrapped(NamedTuple):
    """A compiled learner's own arrays."""

    state: Any
    region: Region
    tally: d.GradientTally


@generic
def ask(learner: Any, point: Floats) -> None:
    point[:] = learner.predict()


@generic
def tell(learner: Any, gradient: Floats) -> bool:
    learner.update(gradient.copy())
    return True


@ask.register(Wrapped)
def _ask(learner: Wrapped, point: Floats) -> None:
    propose(learner.state, learner.region, learner.tally.point)
    set_multiple(point, 1.0, learner.tally.point)


@tell.register(Wrapped)
def _tell(learner: Wrapped, gradient: Floats) -> bool:
    if not absorb(learner.state, learner.region, learner.tally.point, gradient):
        return False
    d.record(learner.tally, gradient, learner.tally.point)
    learner.tally.cursor[d.STAGE] = d.IDLE
    return True


def _checked_part(learner: Any, dim: int) -> Any:
    if getattr(learner, "context", None) or getattr(learner, "surrogate", Linear()) != Linear():
        raise InputError(f"{learner!r} cannot be wrapped: it needs a context, or curved losses")
    if getattr(learner, "dim", dim) != dim:
        raise InputError(f"{learner!r} must have {dim} dimensions here")
    return learner


class _Reduction(ConvexLearner):
    """Its state holds the wrapped learners first, and then work space."""

    def _wrap(self, kind: Any, dim: int, learners: list[Any], domain: Domain | None) -> None:
        self.learners = parts = learners
        # A user's subclass may have its own `predict` or `update`, which must then be called.
        self.compiled = all(
            type(one).__module__.startswith("hedgerow.") and one.compiled for one in learners
        )
        if self.compiled:
            parts = [Wrapped(one.state, one.region, one._tally) for one in learners]
            self.promise = ", and ".join(one.promise for one in learners if one.promise)
        super().__init__(dim, kind(*parts, aligned_zeros((3, dim))), domain)

    def _adopt(self, state: Any, tally: d.GradientTally) -> None:
        super()._adopt(state, tally)
        if self.compiled:
            for learner, part in zip(self.learners, state[:-1], strict=True):
                learner._adopt(part.state, part.tally)
        else:
            self.learners = list(state[:-1])


class ConstrainedState(NamedTuple):
    inner: Any
    work: Floats


_OUTWARD, _PASSED_ON = range(2)  # The first leads from the point played to the one proposed.


@propose.register(ConstrainedState)
def _propose(state: ConstrainedState, region: Region, point: Floats) -> None:
    outward = state.work[_OUTWARD]
    ask(state.inner, outward)
    set_multiple(point, 1.0, outward)
    if d.within(point, d.LARGEST_POINT):  # Otherwise the driver must see that it has diverged.
        project_in_place(region, point, point[:0])
        add_multiple(outward, -1.0, point)


@absorb.register(ConstrainedState)
def _absorb(state: ConstrainedState, region: Region, point: Floats, gradient: Floats) -> bool:
    outward, passed = state.work[_OUTWARD], state.work[_PASSED_ON]
    set_multiple(passed, 1.0, gradient)
    square = dot(outward, outward)
    if square > 1e-28 * dot(point, point):  # Otherwise its direction is only rounding.
        add_multiple(passed, -min(dot(gradient, outward), 0.0) / square, outward)
    return tell(state.inner, passed)  # type: ignore[no-any-return]


class Constrained(_Reduction):
    """Plays the projection of any learner's point, and hides from it the part of each gradient
    that would push it further out. That keeps its bound, and never lengthens a gradient.

    >>> from hedgerow.convex import KT
    >>> Constrained(KT(1), L2Ball(5)).run([-1.0] * 2000).points[-1]
    array([5.])
    """

    def __init__(self, learner: Any, domain: Domain) -> None:
        dim = checked_dim(getattr(learner, "dim", None))
        self._wrap(ConstrainedState, dim, [_checked_part(learner, dim)], domain)

    def bound(self, u: Floats) -> float:
        return float(self.learners[0].regret_bound(u))


class ProductState(NamedTuple):
    magnitude: Any
    direction: Any
    work: Floats


_MAGNITUDE, _DIRECTION, _ALONG = range(3)


@propose.register(ProductState)
def _multiply(state: ProductState, region: Region, point: Floats) -> None:
    ask(state.magnitude, state.work[_MAGNITUDE][:1])
    ask(state.direction, state.work[_DIRECTION])
    set_multiple(point, state.work[_MAGNITUDE, 0], state.work[_DIRECTION])


@absorb.register(ProductState)
def _share(state: ProductState, region: Region, point: Floats, gradient: Floats) -> bool:
    state.work[_ALONG, 0] = dot(gradient, state.work[_DIRECTION])
    if not tell(state.magnitude, state.work[_ALONG][:1]):
        return False
    return tell(state.direction, gradient)  # type: ignore[no-any-return]


class MagnitudeDirection(_Reduction):
    """Plays a one-dimensional learner's number times a direction learned on the unit ball.

    Regret against u is exactly the first's against |u|, plus |u| times the second's against
    u / |u|. The defaults, ONS betting and gradient descent, need gradients of length at most 1.
    """

    def __init__(self, dim: int, magnitude: Any = None, direction: Any = None) -> None:
        dim = checked_dim(dim)
        magnitude = _checked_part(magnitude or ONSBetting(), 1)
        direction = _checked_part(direction or GradientDescent(dim, domain=L2Ball()), dim)
        self._wrap(ProductState, dim, [magnitude, direction], None)

    def update(self, gradient: ArrayLike) -> None:
        if getattr(self.learners[1], "promise", ""):
            # The direction may refuse what the magnitude has learned, and a run can undo that.
            self.run(as_floats(gradient, "the gradient")[None])
        else:
            super().update(gradient)

    def bound(self, u: Floats) -> float:
        magnitude, direction = self.learners
        length = math.sqrt(u @ u)
        turning = length * direction.regret_bound(u / length) if length else 0.0
        return float(magnitude.regret_bound([length]) + turning)
