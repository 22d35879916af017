"""The domains. Those with no dimension of their own fit a learner of any."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import ClassVar, cast

import numpy as np
from numpy.typing import ArrayLike

from hedgerow.domains import region as r
from hedgerow.domains.polytopes import onto_polytope, workspace
from hedgerow.errors import InputError
from hedgerow.numerics.arrays import Floats, aligned_zeros

_TOLERANCE = 1e-9


def checked_vector(given: ArrayLike, name: str, dim: int | None = None) -> Floats:
    """Return a new vector of finite numbers. With `dim`, one number stands for all."""
    try:
        vector = np.array(given, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers: {error}") from None
    if dim is not None and not vector.ndim:
        vector = np.full(dim, vector)
    if vector.ndim != 1 or not len(vector) or len(vector) != (dim or len(vector)):
        raise InputError(f"{name} must have shape ({dim or 'dim'},), not {vector.shape}")
    if not np.isfinite(vector).all():
        raise InputError(f"{name} must be finite")
    return vector


class Domain:
    """A closed convex set. `normal`, wherever it is taken, is for a slab.

    >>> Simplex().project([0.9, 0.5, -1.0])
    array([0.7, 0.3, 0. ])
    >>> Simplex().project([0.9, 0.5, -1.0], metric=[3, 1, 1])
    array([0.8, 0.2, 0. ])
    """

    kind: ClassVar[int]

    def _size(self) -> float:
        return math.inf

    def region(self, dim: int, normal: ArrayLike | None = None) -> r.Region:
        context = aligned_zeros((dim,))
        if normal is not None:
            context[:] = checked_vector(normal, "the normal", dim)
        return r.Region(self.kind, np.array([float(self._size())]), np.zeros((2, 0)), context)

    def _placed(self, point: ArrayLike, normal: ArrayLike | None) -> tuple[Floats, r.Region]:
        v = checked_vector(point, "the point")
        if (normal is None) == (self.kind == r.SLAB):
            raise InputError("a slab needs a normal, and no other domain takes one")
        return v, self.region(len(v), normal)

    def diameter(self, dim: int) -> float:
        return 2 * self._size()

    def contains(self, point: ArrayLike, normal: ArrayLike | None = None) -> bool:
        """Tell whether a point lies in the set, up to rounding."""
        v = self._placed(point, normal)[0]
        return bool(
            np.abs(self.project(v, normal=normal) - v).max() <= _TOLERANCE * np.abs(v).max()
        )

    def support(self, direction: ArrayLike, normal: ArrayLike | None = None) -> float:
        """Return the largest inner product of `direction` with a point of the set."""
        c, region = self._placed(direction, normal)
        x = region.context
        if self.kind == r.SLAB and c.any() and (c @ x) ** 2 <= (1 - 1e-12) * (c @ c) * (x @ x):
            return math.inf
        return float(r.support(region, c, 1.0))

    def project(
        self, point: ArrayLike, metric: ArrayLike | None = None, normal: ArrayLike | None = None
    ) -> Floats:
        """Return the w that minimises (w - point)' H (w - point).

        `metric` is H, positive definite, or its diagonal. The default is the identity.
        """
        v, region = self._placed(point, normal)
        if metric is None or np.ndim(metric) < 2:
            weights = v[:0] if metric is None else checked_vector(metric, "metric", len(v))
            if (weights <= 0).any():
                raise InputError("a diagonal metric must be positive")
            r.project_in_place(region, v, weights)
            return v
        matrix = checked_vector(np.ravel(metric), "the flattened metric", len(v) ** 2)
        matrix = matrix.reshape(len(v), len(v))
        try:
            factor: Floats = np.asarray(np.linalg.cholesky((matrix + matrix.T) / 2).T, np.float64)
        except np.linalg.LinAlgError:
            raise InputError("the metric must be positive definite") from None
        return v if r.contains(region, v) else self._nearest(v, factor, region)

    def _nearest(self, v: Floats, factor: Floats, region: r.Region) -> Floats:
        """Return the w that minimises |factor (w - v)|. It may overwrite `v`."""
        matrices, vectors = workspace(len(v))
        matrices[: len(v)] = np.linalg.inv(factor).T
        onto_polytope(region, v, matrices, vectors)
        return v


@dataclass(frozen=True)
class Space(Domain):
    """No constraint."""

    kind = r.SPACE


class _Sized(Domain):
    """A domain whose one field is its size."""

    def _size(self) -> float:
        return cast(float, next(iter(vars(self).values())))

    def __post_init__(self) -> None:
        size = self._size()
        if not isinstance(size, Real) or not 1e-100 <= size <= 1e100:
            raise InputError(f"{self!r}: the size must be a number from 1e-100 to 1e100")


@dataclass(frozen=True)
class L2Ball(_Sized):
    radius: float = 1.0
    kind = r.BALL

    def _nearest(self, v: Floats, factor: Floats, region: r.Region) -> Floats:
        _, singular, axes = np.linalg.svd(factor)
        turned = axes @ v
        r.project_in_place(region, turned, singular**2)
        return axes.T @ turned  # type: ignore[no-any-return]


@dataclass(frozen=True)
class L1Ball(_Sized):
    radius: float = 1.0
    kind = r.L1_BALL


@dataclass(frozen=True)
class Simplex(_Sized):
    """Non-negative numbers that sum to `total`."""

    total: float = 1.0
    kind = r.SIMPLEX

    def diameter(self, dim: int) -> float:
        return math.sqrt(2) * self.total


@dataclass(frozen=True)
class Slab(_Sized):
    """The w with |x . w| <= `width`, where the normal x is each round's features."""

    width: float = 1.0
    kind = r.SLAB

    def diameter(self, dim: int) -> float:
        return math.inf

    def _nearest(self, v: Floats, factor: Floats, region: r.Region) -> Floats:
        whitened = np.linalg.solve(factor.T, region.context)
        along = np.linalg.solve(factor, whitened) / (whitened @ whitened)
        return v - r.slab_excess(region, v) * along


@dataclass(frozen=True, eq=False)
class Box(Domain):
    """Limits on each coordinate: one number for all, or one each."""

    low: ArrayLike = -1.0
    high: ArrayLike = 1.0
    kind = r.BOX

    def __post_init__(self) -> None:
        for name in ("low", "high"):
            if np.ndim(given := getattr(self, name)):  # The caller may change theirs later.
                object.__setattr__(self, name, checked_vector(given, name))
        self.limits(max(np.size(self.low), np.size(self.high)))

    def limits(self, dim: int) -> Floats:
        low, high = checked_vector(self.low, "low", dim), checked_vector(self.high, "high", dim)
        if (low >= high).any():
            raise InputError("a box needs each low limit below its high limit")
        return np.array([low, high])

    def region(self, dim: int, normal: ArrayLike | None = None) -> r.Region:
        return super().region(dim)._replace(limits=self.limits(dim))

    def diameter(self, dim: int) -> float:
        return float(np.linalg.norm(np.diff(self.limits(dim), axis=0)))
