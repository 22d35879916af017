"""The distribution that an exponential weights learner holds."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from hedgerow.errors import InputError
from hedgerow.numerics.arrays import Floats

Sampler = Callable[[np.random.Generator, int], ArrayLike]


@dataclass(frozen=True)
class Posterior:
    mean: Floats
    variance: Floats | None  # Of each coordinate; unknown for a user's cumulant function.
    sampler: Sampler | None = field(repr=False)
    covariance: Floats | None = None  # Of a Gaussian with a full matrix.
    weights: Floats | None = None  # Of a prior on finitely many points.

    @property
    def effective_size(self) -> float | None:
        """How many of the points still count. If few do, they stand poorly for a continuum."""
        return None if self.weights is None else 1 / float(self.weights @ self.weights)

    def sample(self, size: int, seed: int | np.random.Generator | None = None) -> Floats:
        """Draw a (size, dim) array."""
        if self.sampler is None:
            raise InputError("this posterior cannot be sampled; a Cumulant needs a sampler")
        return np.asarray(self.sampler(np.random.default_rng(seed), size), np.float64)


def gaussian_posterior(mean: Floats, root: Floats) -> Posterior:
    """Return the Gaussian whose covariance is `root` times its transpose."""
    covariance = root @ root.T

    def draw(rng: np.random.Generator, size: int) -> Floats:
        return mean + rng.normal(size=(size, len(mean))) @ root.T

    return Posterior(mean, covariance.diagonal(), draw, covariance)
