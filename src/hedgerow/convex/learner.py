"""The base class of convex learners: it checks input, calls the driver and reports bounds."""

import math
from abc import abstractmethod
from collections.abc import Callable
from copy import deepcopy
from typing import Any, NamedTuple, Self, get_args

import numpy as np
from numpy.typing import ArrayLike

from hedgerow.convex import driver as d
from hedgerow.convex.rates import Rate
from hedgerow.convex.surrogates import Surrogate
from hedgerow.domains import Domain, Slab, Space
from hedgerow.domains.sets import checked_vector
from hedgerow.errors import HedgerowError, InputError
from hedgerow.experts.checks import as_floats, checked_count, checked_positive
from hedgerow.experts.saving import Rebuildable, Saveable, descendants
from hedgerow.numerics.arrays import Floats, aligned_zeros, copy, owned
from hedgerow.numerics.binding import bound
from hedgerow.numerics.jit import kernel_for
from hedgerow.state import saved_form

MOST_DIMENSIONS = 2**26
_CELLS_PER_SLICE = 1 << 18  # Between slices of a run, Ctrl-C gets through.
# Fields of a state that the constructor or `propose` writes again.
_UNSAVED = ("work", "basis", "bands", "played", "solved", "spare", "family", "region", "cursor")


class DivergenceError(HedgerowError, OverflowError):
    """The next point is too large for floating point: the losses have no minimum in reach."""


class ConvexRun(NamedTuple):
    """What `run` returns: the point played in each round."""

    points: Floats  # (rounds, dim): each was played before its round's gradient was seen.


def checked_dim(dim: object, most: int = MOST_DIMENSIONS) -> int:
    return checked_count(dim, "dim", most)


def checked_scale(given: object, name: str) -> float:
    """Check a setting whose square, and one over that, must be finite."""
    if not 1e-100 <= (scale := checked_positive(given, name)) <= 1e100:
        raise InputError(f"{name} must be from 1e-100 to 1e100, not {given!r}")
    return scale


def checked_domain(domain: object) -> Domain:
    if not isinstance(domain, Domain | None):
        raise InputError(f"the domain must come from hedgerow.domains, not {domain!r}")
    return domain or Space()


def learned_part(state: Any) -> Any:
    """Return the arrays of a learner's state that are saved, as nested dicts."""
    if isinstance(state, ConvexLearner):
        return state._learned()
    if not isinstance(state, tuple):
        return state
    return {
        name: learned_part(part)
        for name, part in saved_form(state).items()
        if name not in _UNSAVED and isinstance(part, np.ndarray | tuple | ConvexLearner)
    }


def _matrix(given: ArrayLike, name: str, dim: int) -> Floats:
    matrix = as_floats(given, name)
    if matrix.ndim == 1 and (dim == 1 or name == "contexts" or not matrix.size):
        matrix = np.repeat(matrix[:, None], dim, axis=1)
    if matrix.ndim != 2 or matrix.shape[1] != dim:
        raise InputError(f"{name} must have shape (rounds, {dim}), not {matrix.shape}")
    return owned(matrix)


class ConvexLearner(Saveable):
    """Plays a point of its domain in each round, then sees the gradient of a convex loss there.

    Some learners are shown a `context` before they play: the round's features, for a slab and for
    regression, or a hint, for FreeGrad.
    """

    promise = ""  # What the learner asks of a gradient.
    compiled = True

    def __init__(
        self, dim: int, state: Any, domain: Domain | None = None, context: str | None = None
    ) -> None:
        self.dim, self.state, self.domain = dim, state, checked_domain(domain)
        self.context = "features" if isinstance(self.domain, Slab) else context
        self.region = self.domain.region(dim)
        sums = (aligned_zeros((size,)) for size in (dim, dim + 1, dim + 1))
        self._tally = d.GradientTally._make([*sums, np.zeros(2, np.int64)])
        self._calls: tuple[Callable[[], int], Callable[[], int], Floats] | None = None

    @abstractmethod
    def bound(self, u: Floats) -> float:
        """Return the theorem's bound against a checked point of the domain."""

    def _play(self) -> Callable[..., int]:
        return kernel_for(d.play, self.state) if self.compiled else d.play

    def _rounds(
        self, gradients: Floats, contexts: Floats | None, points: Floats
    ) -> d.GradientRounds:
        none = np.zeros((0, self.dim if self.context else 0))
        return d.GradientRounds(gradients, none if contexts is None else contexts, points)

    def _bind(self) -> tuple[Callable[[], int], Callable[[], int], Floats]:
        row, context = aligned_zeros((1, self.dim)), self.region.context[None]
        predicting = self._rounds(row[:0], context if self.context else None, row)
        updating = self._rounds(row, None, row.copy())
        predict, update = (
            bound(self._play(), self.state, self.region, rounds, self._tally, 0)
            for rounds in (predicting, updating)
        )
        self._calls = predict, update, row[0]
        return self._calls

    def _check_context(self, given: object) -> None:
        if given is None and self.context:
            raise InputError(f"{self!r} must be given each round's {self.context} before it plays")
        if given is not None and not self.context:
            raise InputError(f"{self!r} takes no context")

    def _check_status(self, status: int, place: str = "") -> None:
        """Raise the reason why the driver stopped early, if it did."""
        if status == d.DIVERGED:
            raise DivergenceError(
                f"{self!r} has diverged{place}: its point passed {d.LARGEST_POINT:g}. If the"
                " gradients keep pointing one way, give it a domain, or wrap it in Constrained"
            )
        if status == d.NOT_FINITE:
            raise InputError(f"the gradient{place} must be finite, within {d.LARGEST_GRADIENT:g}")
        if status == d.BAD_CONTEXT:
            self.region.context[:] = 0.0
            limit = d.LARGEST_POINT
            raise InputError(f"the {self.context}{place} must be finite, within {limit:g}")
        if status == d.REFUSED:
            raise InputError(f"the gradient{place} must {self.promise}")

    def _fill(self, row: Floats, given: Any, name: str) -> None:
        """Copy a vector. The driver checks that one in its own form is finite."""
        plain = type(given) is np.ndarray and given.shape == row.shape and given.dtype == float
        row[:] = given if plain else checked_vector(given, name, self.dim)

    def predict(self, context: ArrayLike | None = None) -> Floats:
        """Return the point for the next round."""
        cursor = self._tally.cursor
        if context is not None or self.context:
            self._check_context(context)
            cursor[d.STAGE] = d.IDLE
            self._fill(self.region.context, context, str(self.context))
        if cursor[d.STAGE] != d.READY:
            self._check_status((self._calls or self._bind())[0]())
        return self._tally.point.copy()

    def update(self, gradient: ArrayLike) -> None:
        """Learn the gradient of the round's loss at the point played."""
        _, update, row = self._calls or self._bind()
        cursor = self._tally.cursor
        if cursor[d.STAGE] != d.READY:
            self.predict()
        if type(gradient) is not np.ndarray and self.dim > 1 and np.isscalar(gradient):
            raise InputError(f"the gradient must have shape ({self.dim},), not ()")
        self._fill(row, gradient, "the gradient")
        if (status := update()) and not cursor[d.ROUND]:  # Trouble with the next point can wait.
            self._check_status(status)

    def _checked_rounds(
        self, gradients: ArrayLike, contexts: ArrayLike | None
    ) -> tuple[Floats, Floats | None]:
        self._check_context(contexts)
        matrix, shown = _matrix(gradients, "gradients", self.dim), None
        if contexts is not None:
            shown = _matrix(contexts, "contexts", self.dim)
            if len(shown) != len(matrix):
                raise InputError("contexts must have one row for each gradient")
        return matrix, shown

    def run(self, gradients: ArrayLike, contexts: ArrayLike | None = None) -> ConvexRun:
        """Predict, then update, for each row of a matrix. On an error nothing is learned."""
        matrix, shown = self._checked_rounds(gradients, contexts)
        points, backup = np.empty_like(matrix), (copy(self.state), copy(self._tally))
        cursor, step = self._tally.cursor, max(_CELLS_PER_SLICE // self.dim, 1)
        cursor[:] = 0, d.IDLE
        try:
            while (first := int(cursor[d.ROUND])) < len(matrix):
                rounds = self._rounds(matrix[: first + step], shown, points)
                status = self._play()(self.state, self.region, rounds, self._tally, first)
                if cursor[d.ROUND] < len(matrix):
                    self._check_status(status, f" in row {cursor[d.ROUND]}")
        except BaseException:
            self._adopt(*backup)
            raise
        return ConvexRun(points)

    def _adopt(self, state: Any, tally: d.GradientTally) -> None:
        self.state, self._tally, self._calls = state, tally, None
        tally.cursor[d.STAGE] = d.IDLE

    def regret(self, comparator: ArrayLike) -> float:
        """Return the sum of gradient . (point - comparator), which is at least the real regret."""
        u = checked_vector(comparator, "the comparator", self.dim)
        return float(self._tally.sums[-1] - self._tally.sums[:-1] @ u)

    def regret_bound(self, comparator: ArrayLike) -> float:
        """Bound the regret of this very run. It is infinite against a point outside the domain.

        With a slab, the comparator must have been inside in every round; that is not checked.
        """
        u = checked_vector(comparator, "the comparator", self.dim)
        doubt, sizes = d.SLACK * np.abs(u), self._tally.sizes
        if not isinstance(self.domain, Slab | Space):
            if not self.domain.contains(u):
                return math.inf
            doubt += np.abs(self.domain.project(u) - u)
        theorem = self.bound(u)
        return float(theorem + d.SLACK * (abs(theorem) + sizes[-1]) + sizes[:-1] @ doubt)

    @classmethod
    def _parts(cls) -> list[type]:
        bases = Rebuildable, Domain, Rate, *get_args(Surrogate)
        return [kind for base in bases for kind in descendants(base)]

    def _learned(self) -> dict[str, Any]:
        arrays = {"state": learned_part(self.state)}
        if self.context:  # `update` may follow a `predict` that came before the save.
            arrays |= {"context": self.region.context, "stage": self._tally.cursor[d.STAGE :]}
        return arrays | {"sums": self._tally.sums, "sizes": self._tally.sizes}

    def _resume(self) -> None:
        if self._tally.cursor[d.STAGE] != d.IDLE:
            try:
                self.predict(self.region.context.copy())
            except DivergenceError:
                raise ValueError("the point on offer is not finite") from None

    def __copy__(self) -> Self:
        return deepcopy(self)  # Compiled code writes in place, so no array can be shared.

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_calls": None}

    def __repr__(self) -> str:
        return f"{type(self).__name__}(dim={self.dim})"
