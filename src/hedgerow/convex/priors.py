"""Priors for exponential weights. A tilt by exp(b . w) keeps each within its family."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from hedgerow.convex.curvature import MOST_FULL
from hedgerow.convex.learner import checked_dim
from hedgerow.convex.posterior import Posterior
from hedgerow.domains import Box, Domain, L1Ball, Simplex, Space
from hedgerow.domains.sets import checked_vector
from hedgerow.errors import InputError
from hedgerow.experts.checks import as_floats, checked_count, checked_masses, checked_positive
from hedgerow.experts.saving import Rebuildable
from hedgerow.numerics.arrays import Floats

POISSON, BERNOULLI, GAMMA, CATEGORICAL, SIGNED = range(5)


class Family(NamedTuple):
    """A built-in prior as compiled code sees it."""

    kind: int
    parameters: Floats
    limits: Floats  # (2, dim): the natural parameters whose means lie in a box.


class UserFamily(NamedTuple):
    cumulant: Callable[[Floats], float]
    mean: Callable[[Floats], ArrayLike]
    project: Callable[[Floats], ArrayLike] | None


def checked_symmetric(given: ArrayLike, name: str, dim: int) -> Floats:
    """Return a symmetric matrix. A vector is its diagonal, and a number every entry of that."""
    matrix = as_floats(given, name)
    if matrix.ndim < 2:
        return np.diag(checked_vector(matrix, name, dim))
    if matrix.shape != (dim, dim) or not (np.abs(matrix) <= 1e150).all():
        raise InputError(f"{name} must be a finite matrix of shape ({dim}, {dim})")
    sizes = np.sqrt(np.abs(matrix.diagonal()))
    if (np.abs(matrix - matrix.T) > 1e-9 * np.outer(sizes, sizes)).any():
        raise InputError(f"{name} must be symmetric")
    return (matrix + matrix.T) / 2


class Gaussian(Rebuildable):
    """Its covariance is `variance` times `covariance`, which is the identity unless given."""

    def __init__(
        self,
        dim: int,
        mean: ArrayLike = 0.0,
        variance: float = 1.0,
        covariance: ArrayLike | None = None,
    ) -> None:
        self.dim = checked_dim(dim) if covariance is None else checked_dim(dim, MOST_FULL)
        self.mean = checked_vector(mean, "the mean", self.dim)
        self.variance = checked_positive(variance, "variance")
        self.root: Floats | None = None  # The Cholesky factor of `covariance`.
        if covariance is not None:
            try:
                matrix = checked_symmetric(covariance, "the covariance", self.dim)
                self.root = np.asarray(np.linalg.cholesky(matrix), np.float64)
            except np.linalg.LinAlgError:
                raise InputError("the covariance must be positive definite") from None

    def whitened(self, u: Floats) -> Floats:
        """Return `u` less the mean, in coordinates in which `covariance` is the identity."""
        apart = u - self.mean
        return apart if self.root is None else np.linalg.solve(self.root, apart).astype(np.float64)


class Tilted(Rebuildable, ABC):
    """A prior that is known through its cumulant function F(b) = ln E exp(b . w)."""

    dim: int
    kind: int
    parameters: Floats
    ceiling = math.inf  # On each coordinate of the mean.

    def own_domain(self) -> Domain:
        return Space()

    def natural(self, mean: Floats) -> Floats:
        """Return the b whose tilt has this mean."""
        raise NotImplementedError

    def family(self, domain: Domain) -> Any:
        limits = np.repeat([[-np.inf], [np.inf]], self.dim, axis=1)
        if isinstance(domain, Box) and self.kind in (POISSON, BERNOULLI, GAMMA):
            box = np.clip(domain.limits(self.dim), 0, self.ceiling)
            if (box[0] == box[1]).any():
                raise InputError(f"the box holds no mean of a {type(self).__name__} prior")
            with np.errstate(divide="ignore"):
                limits = self.natural(box)
        elif domain != self.own_domain() and not (
            self.kind == POISSON and isinstance(domain, Simplex)
        ):
            raise InputError(
                f"a {type(self).__name__} prior has no known projection onto {domain!r}; wrap the"
                " learner in Constrained, or give a Cumulant its projection"
            )
        return Family(self.kind, self.parameters, limits)

    @abstractmethod
    def divergence(self, u: Floats) -> float:
        """Return the relative entropy to the prior of a distribution with mean `u`."""

    @abstractmethod
    def posterior(self, natural: Floats, mean: Floats) -> Posterior: ...


def _entropy(u: Floats, reference: Any) -> float:
    from scipy.special import rel_entr

    return float(rel_entr(np.where((u >= 0) & (u < 1e-15), 0.0, u), reference).sum())


def _positive(given: ArrayLike, name: str, dim: int, ceiling: float = math.inf) -> Floats:
    vector = checked_vector(given, name, dim)
    if not ((vector > 0) & (vector < ceiling)).all():
        raise InputError(f"{name} must lie strictly between 0 and {ceiling:g}")
    return vector


class Poisson(Tilted):
    """Gives unnormalised exponentiated gradient, on the positive orthant."""

    kind = POISSON

    def __init__(self, dim: int, mean: ArrayLike = 1.0) -> None:
        self.dim = checked_dim(dim)
        self.parameters = _positive(mean, "the mean", self.dim)

    def natural(self, mean: Floats) -> Floats:
        return np.log(mean / self.parameters)

    def divergence(self, u: Floats) -> float:
        return _entropy(u, self.parameters) + float((self.parameters - u).sum())

    def posterior(self, natural: Floats, mean: Floats) -> Posterior:
        return Posterior(mean, mean, lambda rng, n: rng.poisson(mean, (n, self.dim)))


class Bernoulli(Tilted):
    """Gives mirror descent with the binary entropy, on the unit cube."""

    kind, ceiling = BERNOULLI, 1.0

    def __init__(self, dim: int, mean: ArrayLike = 0.5) -> None:
        self.dim = checked_dim(dim)
        self.parameters = _positive(mean, "the mean", self.dim, 1.0)

    def natural(self, mean: Floats) -> Floats:
        return np.log(mean / (1 - mean) * (1 - self.parameters) / self.parameters)

    def divergence(self, u: Floats) -> float:
        return _entropy(u, self.parameters) + _entropy(1 - u, 1 - self.parameters)

    def posterior(self, natural: Floats, mean: Floats) -> Posterior:
        variance = mean * (1 - mean)
        return Posterior(mean, variance, lambda rng, n: rng.random((n, self.dim)) < mean)


class Gamma(Tilted):
    """With rate 1. Gives mirror descent with the log barrier, on the positive orthant."""

    kind = GAMMA

    def __init__(self, dim: int, shape: ArrayLike = 1.0) -> None:
        self.dim = checked_dim(dim)
        self.parameters = _positive(shape, "the shape", self.dim)

    def natural(self, mean: Floats) -> Floats:
        return 1 - self.parameters / mean

    def divergence(self, u: Floats) -> float:
        shape = self.parameters
        return float((u - shape - shape * np.log(u / shape)).sum()) if u.min() > 0 else math.inf

    def posterior(self, natural: Floats, mean: Floats) -> Posterior:
        shape, scale = self.parameters, mean / self.parameters
        return Posterior(mean, mean * scale, lambda rng, n: rng.gamma(shape, scale, (n, self.dim)))


def _on_axes(weights: Floats, lengths: Floats, mean: Floats) -> Posterior:
    """Return the distribution whose point i lies `lengths[i]` along axis i modulo the dimension."""
    dim = len(mean)

    def draw(rng: np.random.Generator, size: int) -> Floats:
        picks, points = rng.choice(len(weights), size, p=weights), np.zeros((size, dim))
        points[range(size), picks % dim] = lengths[picks]
        return points

    variance = (weights * lengths**2).reshape(-1, dim).sum(axis=0) - mean**2
    return Posterior(mean, variance, draw, weights=weights)


class Categorical(Tilted):
    """Masses on the corners of the simplex."""

    kind = CATEGORICAL

    def __init__(self, dim: int, masses: ArrayLike | None = None) -> None:
        self.dim = checked_dim(dim)
        self.parameters = checked_masses(np.ones(dim) if masses is None else masses, dim, "prior")

    def own_domain(self) -> Domain:
        return Simplex()

    def divergence(self, u: Floats) -> float:
        return _entropy(np.maximum(u, 0), self.parameters)

    def posterior(self, natural: Floats, mean: Floats) -> Posterior:
        return _on_axes(mean, np.ones(self.dim), mean)


class SignedCorners(Tilted):
    """Equal masses on the corners of an L1 ball."""

    kind = SIGNED

    def __init__(self, dim: int, radius: float = 1.0) -> None:
        self.dim, self.radius = checked_dim(dim), checked_positive(radius, "radius")
        self.parameters = np.array([self.radius])

    def own_domain(self) -> Domain:
        return L1Ball(self.radius)

    def divergence(self, u: Floats) -> float:
        shares = np.maximum(np.concatenate([u, -u]) / self.radius, 0)
        return _entropy(shares + max(1 - shares.sum(), 0) / len(shares), 1 / len(shares))

    def posterior(self, natural: Floats, mean: Floats) -> Posterior:
        logits = self.radius * np.concatenate([natural, -natural])
        weights = np.exp(logits - np.logaddexp.reduce(logits))
        return _on_axes(weights, np.repeat([self.radius, -self.radius], self.dim), mean)


class Cumulant(Tilted):
    """A user's strictly convex F, and its gradient `mean`. The learner then runs as plain Python.

    F is infinite or NaN outside its own domain. To learn in a smaller set, give `project`, which
    takes b to the natural parameter of the Bregman projection. `conjugate` is found numerically
    unless given. `sampler(b, rng, size)` lets the posterior be sampled.
    """

    def __init__(
        self,
        dim: int,
        function: Callable[[Floats], float],
        mean: Callable[[Floats], ArrayLike],
        project: Callable[[Floats], ArrayLike] | None = None,
        conjugate: Callable[[Floats], float] | None = None,
        sampler: Callable[[Floats, np.random.Generator, int], Floats] | None = None,
    ) -> None:
        self.dim, self.user = checked_dim(dim), UserFamily(function, mean, project)
        self.conjugate, self.sampler = conjugate, sampler
        checked_vector(mean(np.zeros(self.dim)), "the mean at b = 0", self.dim)

    def family(self, domain: Domain) -> Any:
        if isinstance(domain, Space) != (self.user.project is None):
            raise InputError("a Cumulant needs both a domain and its projection, or neither")
        return self.user

    def divergence(self, u: Floats) -> float:
        from scipy.optimize import minimize

        function, mean, _ = self.user
        start = np.zeros(self.dim)
        if self.conjugate:
            return float(self.conjugate(u) + function(start))
        with np.errstate(all="ignore"):
            found = minimize(
                lambda b: function(b) - b @ u,
                start,
                jac=lambda b: np.subtract(mean(b), u),
                tol=1e-12,
            )
        attained = np.abs(found.jac).max() <= 1e-6 * max(np.abs(u).max(), np.abs(mean(start)).max())
        return float(function(start) - found.fun) if attained else math.inf

    def posterior(self, natural: Floats, mean: Floats) -> Posterior:
        sampler = self.sampler
        return Posterior(mean, None, (lambda rng, n: sampler(natural, rng, n)) if sampler else None)


class Atoms(Rebuildable):
    """Finitely many points, such as a sample from any prior, with equal or given masses."""

    def __init__(self, points: ArrayLike, masses: ArrayLike | None = None) -> None:
        if np.ndim(points) != 2:
            raise InputError(f"atoms must have shape (atoms, dim), not {np.shape(points)}")
        self.points = checked_vector(np.ravel(points), "the atoms").reshape(np.shape(points))
        size, self.dim = len(self.points), len(self.points.T)
        self.masses = checked_masses(np.ones(size) if masses is None else masses, size, "prior")

    @classmethod
    def dirichlet(cls, dim: int, size: int, concentration: float = 0.5, seed: int = 0) -> Self:
        """Draw portfolios. For two assets and concentration 1/2 the atoms are Chebyshev's nodes,
        which make the posterior mean exact for fewer than 2 `size` rounds."""
        dim = checked_dim(dim)
        size = checked_count(size, "the number of atoms", max(2**27 // dim, 1))
        if dim == 2 and concentration == 0.5:
            share = (1 + np.cos((2 * np.arange(size) + 1) * np.pi / (2 * size))) / 2
            return cls(np.column_stack([share, 1 - share]))
        alphas = np.full(dim, checked_positive(concentration, "concentration"))
        return cls(np.random.default_rng(seed).dirichlet(alphas, size))


Prior = Gaussian | Tilted | Atoms
