"""Exponential weights, built from a prior, a surrogate, a rate and a domain."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hedgerow.convex import rates, regrets
from hedgerow.convex import surrogates as s
from hedgerow.convex.atoms import Finite
from hedgerow.convex.descent import Descent
from hedgerow.convex.driver import IDLE, SLACK, STAGE
from hedgerow.convex.engine import Engine
from hedgerow.convex.full_newton import FullNewton, curvature_rows
from hedgerow.convex.learner import ConvexLearner, ConvexRun, checked_domain
from hedgerow.convex.newton import Newton
from hedgerow.convex.posterior import Posterior
from hedgerow.convex.priors import Atoms, Gaussian, Prior, Tilted
from hedgerow.convex.tilt import Tilt
from hedgerow.domains import Domain, Space
from hedgerow.domains.sets import checked_vector
from hedgerow.errors import InputError
from hedgerow.experts.checks import checked_positive
from hedgerow.numerics.arrays import Floats, copy
from hedgerow.state import Saved, StateKind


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
    if isinstance(prior, Gaussian):
        strength, full = getattr(surrogate, "strength", 0.0), prior.root is not None
        _require(
            not full or (rate.kind == rates.CONSTANT and kept == 1),
            "a prior with a covariance needs a constant rate, and no forgetting",
        )
        plain = isinstance(surrogate, s.Linear | s.StronglyConvex)
        if isinstance(surrogate, s.MatrixCurvature) or (plain and full):
            return FullNewton(prior, rate.scale, lazy, strength, domain)
        if plain:
            return Descent(prior, rate, lazy, strength, domain)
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

    `rate` may be a function of the round, counted from 1, that never increases.

    `regret(u)` is on the surrogates, and so at least the regret on any losses for which they are
    valid. `regret_bound(u)` bounds it.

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
        rate: float | rates.Rate | Callable[[int], float] = 1.0,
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
        self._schedule = None
        if callable(rate):  # The engine takes it for a constant, which `update` then changes.
            self._schedule = rates.Schedule(rate)
            rate = self._schedule.first
        self.prior, self.rate = prior, rate if isinstance(rate, rates.Rate) else rates.Rate(rate)
        self.surrogate = surrogate or (s.ExactLoss() if isinstance(prior, Atoms) else s.Linear())
        domain = checked_domain(domain)
        self.engine = engine = _engine(prior, self.surrogate, self.rate, domain, lazy, forgetting)
        _require(
            not self._schedule
            or (self.surrogate == s.Linear() and isinstance(engine, Descent | Tilt)),
            "a schedule of rates needs the surrogate Linear, and a prior without a covariance",
        )
        self.compiled, self.promise = engine.compiled and not self._schedule, engine.promise
        self._takes_matrices = isinstance(self.surrogate, s.MatrixCurvature)
        self._takes_functions = isinstance(self.surrogate, s.ExactLoss)
        super().__init__(prior.dim, engine.start(), domain, engine.context)

    def update(self, gradient: Any, curvature: ArrayLike | None = None) -> None:
        """Learn the gradient at the point played, or under `ExactLoss` the loss function.

        `MatrixCurvature` needs the round's `curvature`: a matrix, its diagonal, or a number.
        """
        if curvature is not None or self._takes_matrices:
            self._check_curvature(curvature)
            self.state.work[:] = curvature_rows(curvature, self.dim)  # type: ignore[arg-type]
        factor = self._schedule.following(self.state.numbers) if self._schedule else 1.0
        if self._takes_functions:
            _require(callable(gradient), "under ExactLoss, update takes the loss as a function")
            losses = np.asarray(gradient(self.state.points.copy()), np.float64)
            _require(
                losses.shape == self.state.losses.shape, "the loss must give a number per atom"
            )
            _require(bool((losses > -np.inf).all()), "a loss is NaN or minus infinity")
            self.state.losses[:], gradient = losses, np.zeros(self.dim)
        ConvexLearner.update(self, gradient)
        if factor != 1.0:
            self.state.numbers[rates.INVERSE_SCALE] *= factor
            self._tally.cursor[STAGE] = IDLE  # A lazy learner's next point depends on the rate.

    def _check_curvature(self, given: object) -> None:
        _require(self._takes_matrices, "only the surrogate MatrixCurvature takes a curvature")
        _require(given is not None, "under MatrixCurvature, each gradient needs its curvature")

    def run(
        self, gradients: ArrayLike, contexts: ArrayLike | None = None, curvatures: Any = None
    ) -> ConvexRun:
        """Predict, then update, for each row of a matrix. On an error nothing is learned."""
        _require(not self._takes_functions, "under ExactLoss, call update with each loss in turn")
        if curvatures is not None or self._takes_matrices:
            self._check_curvature(curvatures)
        elif not self._schedule:
            return super().run(gradients, contexts)
        matrix, shown = self._checked_rounds(gradients, contexts)
        bends = [None] * len(matrix) if curvatures is None else curvatures
        _require(
            hasattr(bends, "__len__") and len(bends) == len(matrix),
            "curvatures must have one entry for each gradient",
        )
        points, backup = np.empty_like(matrix), (copy(self.state), copy(self._tally))
        try:
            for t, gradient in enumerate(matrix):
                points[t] = self.predict(None if shown is None else shown[t])
                self.update(gradient, bends[t])
        except BaseException:
            self._adopt(*backup)
            raise
        return ConvexRun(points)

    def regret(self, comparator: ArrayLike) -> float:
        """Return the regret on the surrogates. Under `SquaredLoss` that is the real regret."""
        _require(not self._takes_functions, "under ExactLoss there are no gradients to sum")
        u = checked_vector(comparator, "the comparator", self.dim)
        curved = self.engine.regret(self.state, u, self._tally.sums)
        return curved[0] if curved else super().regret(u)

    def posterior(self) -> Posterior:
        """Return the next round's distribution; unprojected, if that needs a context."""
        return self.engine.posterior(self.state, None if self.context else self.predict())

    def bound(self, u: Floats) -> float:
        bound = self.engine.bound(self.state, u)
        if isinstance(self.prior, Gaussian):
            # Sums of |u - w|^2 are kept expanded. Their terms cancel at u, and add up at -u.
            bound += SLACK * self.engine.bound(self.state, -u)
        curved = self.engine.regret(self.state, u, self._tally.sums)
        return bound + SLACK * curved[1] if curved else bound

    @classmethod
    def _kind(cls) -> StateKind:
        kind = super()._kind()

        def from_version_1(saved: Saved) -> None:
            kind.migrations[1](saved)
            regrets.from_version_1(saved["learned"])

        return kind._replace(migrations={1: from_version_1})
