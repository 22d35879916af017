"""The Python face of a convex learner: checked input in, the driver's results out."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hedgerow.convex import driver as d
from hedgerow.domains import Domain, Slab, Space
from hedgerow.domains.sets import checked_vector
from hedgerow.errors import HedgerowError, InputError
from hedgerow.experts.checks import checked_count
from hedgerow.numerics.arrays import Floats, aligned_copy, aligned_zeros, owned
from hedgerow.numerics.binding import bound
from hedgerow.numerics.jit import kernel_for

MOST_DIMENSIONS = 2**26
_CELLS_PER_SLICE = 1 << 18  # Between slices of a run, Ctrl-C gets through.


class DivergenceError(HedgerowError, OverflowError):
    """The next point is too large for floating point: the losses have no minimum in reach."""


class Run(NamedTuple):
    points: Floats  # (rounds, dim): each was played before its round's gradient was seen.


def checked_dim(dim: object, most: int = MOST_DIMENSIONS) -> int:
    return checked_count(dim, "dim", most)


def checked_domain(domain: object) -> Domain:
    if not isinstance(domain, Domain | None):
        raise InputError(f"the domain must come from hedgerow.domains, not {domain!r}")
    return domain or Space()


def duplicate(state: Any) -> Any:
    if isinstance(state, tuple):
        return type(state)(*map(duplicate, state))
    floats = isinstance(state, np.ndarray) and state.dtype == np.float64
    return aligned_copy(state) if floats else deepcopy(state)


def _matrix(given: ArrayLike, name: str, dim: int) -> Floats:
    try:
        matrix = np.asarray(given, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers: {error}") from None
    if matrix.ndim == 1 and (dim == 1 or name == "contexts" or not matrix.size):
        matrix = np.repeat(matrix[:, None], dim, axis=1)
    if matrix.ndim != 2 or matrix.shape[1] != dim:
        raise InputError(f"{name} must have shape (rounds, {dim}), not {matrix.shape}")
    return owned(matrix)


class ConvexLearner(ABC):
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
        self._tally = d.Tally(aligned_zeros((dim,)), np.zeros(dim + 1), np.zeros(2, np.int64))
        self._calls: tuple[Callable[[], int], Callable[[], int], Floats] | None = None

    @abstractmethod
    def bound(self, u: Floats) -> float:
        """Return the theorem's bound against a checked point of the domain."""

    def project_outside(self) -> None:
        """Do the projections that `propose` left to Python."""
        raise NotImplementedError

    def _play(self) -> Callable[..., int]:
        return kernel_for(d.play, self.state) if self.compiled else d.play

    def _rounds(self, gradients: Floats, contexts: Floats | None, points: Floats) -> d.Rounds:
        none = np.zeros((0, self.dim if self.context else 0))
        return d.Rounds(gradients, none if contexts is None else contexts, points)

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

    def _resolve(self, status: int, place: str = "") -> None:
        """Let the driver go on, or raise the reason why it cannot."""
        if status == d.OUTSIDE:
            self.project_outside()
            self._tally.cursor[d.STAGE] = d.PROJECTED
        elif status == d.DIVERGED:
            raise DivergenceError(
                f"{self!r} has diverged{place}: its point passed {d.LARGEST_POINT:g}. If the"
                " gradients keep pointing one way, give it a domain, or wrap it in Constrained"
            )
        elif status == d.NOT_FINITE:
            raise InputError(f"the gradient{place} must be finite, within {d.LARGEST_GRADIENT:g}")
        elif status == d.REFUSED:
            raise InputError(f"the gradient{place} must {self.promise}")

    def predict(self, context: ArrayLike | None = None) -> Floats:
        """Return the point for the next round."""
        cursor = self._tally.cursor
        if context is not None or self.context:
            self._check_context(context)
            self.region.context[:] = checked_vector(context, str(self.context), self.dim)  # type: ignore[arg-type]
            cursor[d.STAGE] = d.IDLE
        while cursor[d.STAGE] != d.READY:
            self._resolve((self._calls or self._bind())[0]())
        return self._tally.point.copy()

    def update(self, gradient: ArrayLike) -> None:
        """Learn the gradient of the round's loss at the point played."""
        _, update, row = self._calls or self._bind()
        cursor = self._tally.cursor
        if cursor[d.STAGE] != d.READY:
            self.predict()
        if type(gradient) is np.ndarray and gradient.shape == row.shape and gradient.dtype == float:
            row[:] = gradient
        elif self.dim > 1 and np.isscalar(gradient):
            raise InputError(f"the gradient must have shape ({self.dim},), not ()")
        else:
            row[:] = checked_vector(gradient, "the gradient", self.dim)
        if (status := update()) and not cursor[d.ROUND]:  # Trouble with the next point can wait.
            self._resolve(status)

    def run(self, gradients: ArrayLike, contexts: ArrayLike | None = None) -> Run:
        """Predict, then update, for each row of a matrix. On an error nothing is learned."""
        self._check_context(contexts)
        matrix, shown = _matrix(gradients, "gradients", self.dim), None
        if contexts is not None:
            shown = _matrix(contexts, "contexts", self.dim)
            if len(shown) != len(matrix) or not np.isfinite(shown).all():
                raise InputError("contexts must be finite, with one row for each gradient")
        points, backup = np.empty_like(matrix), (duplicate(self.state), duplicate(self._tally))
        cursor, step = self._tally.cursor, max(_CELLS_PER_SLICE // self.dim, 1)
        cursor[:] = 0, d.IDLE
        try:
            while (first := int(cursor[d.ROUND])) < len(matrix):
                rounds = self._rounds(matrix[: first + step], shown, points)
                status = self._play()(self.state, self.region, rounds, self._tally, first)
                if cursor[d.ROUND] < len(matrix):
                    self._resolve(status, f" in row {cursor[d.ROUND]}")
        except BaseException:
            (self.state, self._tally), self._calls = backup, None
            self._tally.cursor[d.STAGE] = d.IDLE
            raise
        return Run(points)

    def regret(self, comparator: ArrayLike) -> float:
        """Return the sum of gradient . (point - comparator), which is at least the real regret."""
        u = checked_vector(comparator, "the comparator", self.dim)
        return float(self._tally.sums[-1] - self._tally.sums[:-1] @ u)

    def regret_bound(self, comparator: ArrayLike) -> float:
        """Bound the regret of this very run. It is infinite against a point outside the domain.

        With a slab, the comparator must have been inside in every round; that is not checked.
        """
        u = checked_vector(comparator, "the comparator", self.dim)
        if not isinstance(self.domain, Slab | Space) and not self.domain.contains(u):
            return math.inf
        return float(self.bound(u))

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_calls": None}

    def __repr__(self) -> str:
        return f"{type(self).__name__}(dim={self.dim})"
