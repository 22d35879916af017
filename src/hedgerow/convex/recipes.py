"""Classical algorithms, each a choice of the parts of exponential weights."""

import math

from numpy.typing import ArrayLike

from hedgerow.convex.exponential_weights import ExponentialWeights
from hedgerow.convex.learner import checked_dim, checked_domain
from hedgerow.convex.priors import Atoms, Categorical, Gaussian, Poisson, SignedCorners, Tilted
from hedgerow.convex.rates import Adaptive, PerCoordinate, Rate
from hedgerow.convex.surrogates import LogWealth, Quadratic, SquaredLoss, StronglyConvex
from hedgerow.domains import Box, Domain
from hedgerow.errors import InputError
from hedgerow.experts.checks import checked_positive

_NO_PRIOR = 1e100  # A variance at which the prior no longer counts.


def _reach(domain: Domain | None, dim: int) -> float:
    """Return the best scale of an adaptive step for this domain, or 1 if it is unbounded."""
    diameter = checked_domain(domain).diameter(checked_dim(dim))
    return diameter / math.sqrt(2) if math.isfinite(diameter) else 1.0


class GradientDescent(ExponentialWeights):
    """A Gaussian prior and linear surrogates (Zinkevich, 2003). `rate` is the step.

    The default step is D / sqrt(2 sum |g|^2) on a domain of diameter D, with regret at most
    D sqrt(2 sum |g|^2).

    >>> GradientDescent(2, rate=0.1).run([[1, 0], [1, -2], [0, 0]]).points
    array([[ 0. ,  0. ],
           [-0.1,  0. ],
           [-0.2,  0.2]])
    """

    def __init__(
        self,
        dim: int,
        rate: float | Rate | None = None,
        domain: Domain | None = None,
        lazy: bool = False,
        start: ArrayLike = 0.0,
    ) -> None:
        rate = Adaptive(_reach(domain, dim)) if rate is None else rate
        super().__init__(Gaussian(dim, start), None, rate, domain, lazy)


class AdaGrad(ExponentialWeights):
    """Gradient descent with the step `rate` / sqrt(sum g_i^2) in coordinate i (Duchi, Hazan and
    Singer, 2011)."""

    def __init__(self, dim: int, rate: float | None = None, domain: Domain | None = None) -> None:
        if rate is None:
            rate = _reach(domain, dim) / (math.sqrt(dim) if isinstance(domain, Box) else 1)
        super().__init__(Gaussian(dim), None, PerCoordinate(rate), domain)


class StronglyConvexDescent(ExponentialWeights):
    """Gradient descent with the step 1 / (penalty + strength t), for `strength`-strongly convex
    losses. Its regret is logarithmic."""

    def __init__(
        self, dim: int, strength: float = 1.0, penalty: float = 0.0, domain: Domain | None = None
    ) -> None:
        surrogate = StronglyConvex(strength)
        variance = 1 / checked_positive(penalty, "penalty") if penalty else _NO_PRIOR / strength
        super().__init__(Gaussian(dim, variance=variance), surrogate, domain=domain)


class ExponentiatedGradient(ExponentialWeights):
    """EG on the simplex: a prior on its corners (Kivinen and Warmuth, 1997)."""

    def __init__(
        self, dim: int, rate: float | Rate | None = None, prior: ArrayLike | None = None
    ) -> None:
        corners = Categorical(dim, prior)
        rate = Adaptive(math.sqrt(math.log(max(dim, 2)))) if rate is None else rate
        super().__init__(corners, None, rate, lazy=True)


class ExponentiatedGradientPlusMinus(ExponentialWeights):
    """EG± on an L1 ball: a prior on its corners (Kivinen and Warmuth, 1997)."""

    def __init__(self, dim: int, radius: float = 1.0, rate: float | Rate | None = None) -> None:
        corners = SignedCorners(dim, radius)
        rate = Adaptive(math.sqrt(math.log(2 * dim)) / radius) if rate is None else rate
        super().__init__(corners, None, rate, lazy=True)


class MirrorDescent(ExponentialWeights):
    """Mirror descent, or if `lazy` follow the regularised leader. The regulariser is the conjugate
    of the prior's cumulant function; by default that of `Poisson(dim)`, the entropy."""

    def __init__(
        self,
        dim: int,
        prior: Gaussian | Tilted | None = None,
        rate: float | Rate | None = None,
        domain: Domain | None = None,
        lazy: bool = False,
    ) -> None:
        super().__init__(
            prior or Poisson(dim), None, Adaptive() if rate is None else rate, domain, lazy
        )
        if self.dim != dim:
            raise InputError(f"the prior has {self.dim} dimensions, not {dim}")


class OnlineNewtonStep(ExponentialWeights):
    """A Gaussian prior of precision `penalty`, and quadratic surrogates (Hazan, Agarwal and Kale,
    2007). The bound holds for losses that `Quadratic(curvature)` is valid for."""

    def __init__(
        self,
        dim: int,
        curvature: float = 1.0,
        penalty: float = 1.0,
        domain: Domain | None = None,
        lazy: bool = False,
        forgetting: float = 1.0,
    ) -> None:
        rate = 1 / checked_positive(penalty, "penalty")
        super().__init__(Gaussian(dim), Quadratic(curvature), rate, domain, lazy, forgetting)


def _ridge_prior(dim: int, penalty: float) -> Gaussian:
    return Gaussian(dim, variance=0.5 / checked_positive(penalty, "penalty"))


class OnlineRidge(ExponentialWeights):
    """Plays the minimiser of the past squared errors plus penalty |w|^2: recursive least squares.

    Its bound grows with its own squared errors, which may be large even if the targets are not.
    """

    def __init__(self, dim: int, penalty: float = 1.0, forgetting: float = 1.0) -> None:
        super().__init__(_ridge_prior(dim, penalty), SquaredLoss(), forgetting=forgetting)


class VovkAzouryWarmuth(ExponentialWeights):
    """Ridge that counts the round's features before it plays. For targets within Y, its regret is
    at most penalty |u|^2 + Y^2 ln det(I + sum x x' / penalty).

    >>> import numpy as np
    >>> learner, x = VovkAzouryWarmuth(1), np.array([1.0])
    >>> learner.update(2 * (learner.predict(x) @ x - 3.0) * x)
    >>> learner.predict(x).round(6)
    array([1.])
    """

    def __init__(self, dim: int, penalty: float = 1.0) -> None:
        super().__init__(_ridge_prior(dim, penalty), SquaredLoss(forward=True))


class UniversalPortfolio(ExponentialWeights):
    """Cover's (1991) wealth-weighted mean of rebalanced portfolios, over `atoms` of them drawn
    from a Dirichlet prior. Update it with the gradient -x / (x . w), or just with -x."""

    def __init__(
        self, dim: int, atoms: int = 2000, concentration: float = 0.5, seed: int = 0
    ) -> None:
        super().__init__(Atoms.dirichlet(dim, atoms, concentration, seed), LogWealth())
