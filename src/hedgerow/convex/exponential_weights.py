"""Exponential weights, built from a prior, a surrogate, a rate and a domain."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hedgerow.convex import rates
from hedgerow.convex import surrogates as s
from hedgerow.convex.atoms import Finite
from hedgerow.convex.descent import Descent
from hedgerow.convex.driver import SLACK
from hedgerow.convex.engine import Engine
from hedgerow.convex.learner import ConvexLearner, ConvexRun, checked_domain
from hedgerow.convex.newton import Newton
from hedgerow.convex.posterior import Posterior
from hedgerow.convex.priors import Atoms, Gaussian, Prior, Tilted
from hedgerow.convex.tilt import Tilt
from hedgerow.domains import Domain, Space
from hedgerow.errors import InputError
from hedgerow.experts.checks import checked_positive
from hedgerow.numerics.arrays import Floats


def _require(condition: bool, reason: str) -> None:
    if not condition:
        raise InputError(reason)


def _engine(
    prior: Prior, surrogate: s.Surrogate, rate: rates.Rate, domain: Domain, lazy: bool, kept: float
) -> Engine:
    """Choose the closed form, or refuse a pairing that has none or has no guarantee."""
    linear = isinstance(surrogate, s.Linear)
    _require(linear or rate.kind == rates.CONSTANT, f"{surrogate} needs a constant rate")
    _require(
        rate.kind != rates.PER_COORDINATE or (isinstance(prior, Gaussian) and not lazy),
        "a rate per coordinate needs a Gaussian prior and greedy updates",
    )
    _require(
        kept == 1 or (isinstance(surrogate, s.Quadratic | s.SquaredLoss) and not lazy),
        "forgetting needs greedy updates, and the surrogate Quadratic or SquaredLoss",
    )
    if isinstance(prior, Gaussian) and isinstance(surrogate, s.Linear | s.StronglyConvex):
        return Descent(prior, rate, lazy, getattr(surrogate, "strength", 0.0))
    if isinstance(prior, Gaussian) and isinstance(surrogate, s.Quadratic | s.SquaredLoss):
        _require(
            surrogate != s.SquaredLoss(forward=True) or (domain == Space() and kept == 1),
            "the forward squared loss has no guarantee with a domain or with forgetting",
        )
        return Newton(prior, surrogate, rate.scale, lazy, kept, domain)
    if isinstance(prior, Tilted) and linear:
        return Tilt(prior, rate, lazy, domain)
    if isinstance(prior, Atoms) and isinstance(surrogate, s.ExactLoss | s.LogWealth):
        _require(domain == Space(), "atoms take no domain: choose them inside it")
        portfolio = isinstance(surrogate, s.LogWealth)
        _require(
            not portfolio or (rate.scale <= 1 and prior.points.min() >= 0),
            "LogWealth needs a rate of at most 1, and atoms that are not negative",
        )
        return Finite(prior, rate.scale, portfolio)
    raise InputError(
        f"a {type(prior).__name__} prior has no closed form under {surrogate}. Quadratic"
        " surrogates need a Gaussian prior, and Atoms need the loss itself: ExactLoss or LogWealth"
    )


class ExponentialWeights(ConvexLearner):
    """Plays the mean of a posterior proportional to prior x exp(-rate x the surrogate losses).

    If that mean leaves the domain, the posterior is projected in relative entropy. A `lazy`
    learner starts from the prior in each round; a greedy one goes on from the last projection.
    With `forgetting` below 1, each round discounts the past by that factor, and the bound is on
    the regret discounted likewise.

    Under the linear surrogate `regret_bound(u)` bounds `regret(u)`. Under the others it bounds the
    regret on any losses for which the surrogate is valid.

    >>> from hedgerow.convex import Poisson
    >>> learner = ExponentialWeights(Poisson(2), rate=0.5)
    >>> learner.update([1.0, -1.0])
    >>> learner.predict().round(3), learner.posterior().sample(3, seed=0).shape
    (array([0.607, 1.649]), (3, 2))
    """

    def __init__(
        self,
        prior: Prior,
        surrogate: s.Surrogate | None = None,
        rate: float | rates.Rate = 1.0,
        domain: Domain | None = None,
        lazy: bool = False,
        forgetting: float = 1.0,
    ) -> None:
        _require(isinstance(prior, Prior), f"{prior!r} is no prior; use Gaussian(dim), for one")
        _require(
            0.5 <= checked_positive(forgetting, "forgetting") <= 1,
            "forgetting must be from 0.5 to 1",
        )
        if domain is None and isinstance(prior, Tilted):
            domain = prior.own_domain()
        self.prior, self.rate = prior, rate if isinstance(rate, rates.Rate) else rates.Rate(rate)
        self.surrogate = surrogate or (s.ExactLoss() if isinstance(prior, Atoms) else s.Linear())
        domain = checked_domain(domain)
        self.engine = engine = _engine(prior, self.surrogate, self.rate, domain, lazy, forgetting)
        self.compiled, self.promise = engine.compiled, engine.promise
        self._takes_functions = isinstance(self.surrogate, s.ExactLoss)
        super().__init__(prior.dim, engine.start(), domain, engine.context)

    def update(self, gradient: Any) -> None:
        """Learn the gradient at the point played, or under `ExactLoss` the loss function."""
        if self._takes_functions:
            _require(callable(gradient), "under ExactLoss, update takes the loss as a function")
            losses = np.asarray(gradient(self.state.points.copy()), np.float64)
            _require(
                losses.shape == self.state.losses.shape, "the loss must give a number per atom"
            )
            _require(bool((losses > -np.inf).all()), "a loss is NaN or minus infinity")
            self.state.losses[:], gradient = losses, np.zeros(self.dim)
        ConvexLearner.update(self, gradient)

    def run(self, gradients: ArrayLike, contexts: ArrayLike | None = None) -> ConvexRun:
        _require(not self._takes_functions, "under ExactLoss, call update with each loss in turn")
        return super().run(gradients, contexts)

    def regret(self, comparator: ArrayLike) -> float:
        _require(not self._takes_functions, "under ExactLoss there are no gradients to sum")
        return super().regret(comparator)

    def posterior(self) -> Posterior:
        """Return the next round's distribution; unprojected, if that needs a context."""
        return self.engine.posterior(self.state, None if self.context else self.predict())

    def bound(self, u: Floats) -> float:
        bound = self.engine.bound(self.state, u)
        if isinstance(self.prior, Gaussian):
            # Sums of |u - w|^2 are kept expanded. Their terms cancel at u, and add up at -u.
            bound += SLACK * self.engine.bound(self.state, -u)
        return bound
