"""Muscada (Perez-Ortiz and Koolen, 2022): the regret to each expert is on that expert's scale.

With |loss_k| <= sigma_k, let u_k = prior_k min(sigma) / sigma_k and a_k = max(1, ln(1 / u_k)).
Each expert has a rate eta_k = min(cap_k, sqrt(a_k / (2 (v + 1))) / sigma_k), where v is a clock,
and a correction mu_k, the sum of sigma_k^2 eta_k dv.

    potential   Phi(X) = max over w of <w, X> - sum_k (w_k ln(w_k / u_k) - w_k + u_k) / eta_k
    weights     its maximiser at X = R - mu - guess: w_k = u_k exp(eta_k (X_k - level))
    invariant   Phi(R - mu) <= 0
    bound       put the comparator in place of w

The time clock has dv = 1 and cap_k = 1 / (2 sigma_k). The variance clock has cap_k =
1 / (2 max(sigma)), and dv = Var_p(loss - guess) / E_p(sigma^2) for p proportional to w eta.
"""

import numpy as np
from numpy.typing import ArrayLike

from hedgerow.errors import InputError
from hedgerow.experts.checks import (
    ANY_RANGE,
    as_floats,
    check_range,
    checked_choice,
    checked_count,
    checked_rounds,
    checked_within,
)
from hedgerow.experts.comparator import Comparator
from hedgerow.experts.learner import MOST_EXPERTS, ExpertLearner, ExpertRun, tracks
from hedgerow.experts.muscada_round import MuscadaState, within_scales
from hedgerow.numerics.arrays import Floats

_WIDEST_RATIO = 1e12
_JUST_BELOW_1 = 1 - 1e-14  # For an expert with all the prior, the bound cancels to rounding.


class Muscada(ExpertLearner[MuscadaState]):
    """A learner for experts whose losses lie within known `scales`: |loss_k| <= scales[k].

    On the time `clock` the regret is at most 2 sigma_k sqrt(2 a_k T) + min(sigma) sqrt(2 T) +
    2 sigma_k a_k. The variance clock puts v + 1 for T, so the regret stops growing on easy data,
    but its last term is 2 max(sigma) a_k. It also takes a `guess` of each round's losses; then it
    is loss - guess that must lie within the scales. `potential()` is Phi; it never increases.

    >>> learner = Muscada(2, scales=[0.01, 1])
    >>> run = learner.run([[0, 1]] * 1000)
    >>> bool(learner.regret[0] <= learner.regret_bound()[0] < 1.4)
    True
    """

    loss_range = ANY_RANGE
    no_sleep = "a sleeper is charged our own loss, which may exceed its scale"
    no_combine = (
        "it needs each expert's range of losses in advance, and every expert awake;"
        " 'boa' learns a scale for each expert"
    )
    unsaved = ("by_variance", "scale", "log_base", "cap", "tuning", "guesses", "cursor")

    def __init__(
        self,
        n_experts: int,
        prior: ArrayLike | None = None,
        scales: ArrayLike | None = None,
        clock: str = "time",
    ) -> None:
        n = checked_count(n_experts, "n_experts", MOST_EXPERTS)
        given = np.ones(n) if scales is None else scales
        self.scales = checked_within(given, n, "scales", (1e-100, 1e100))
        if self.scales.max() > _WIDEST_RATIO * self.scales.min():
            raise InputError(f"scales must be within a factor of {_WIDEST_RATIO:g} of each other")
        self.clock = checked_choice(clock, "clock", ("time", "variance"))
        super().__init__(n, prior)

    @property
    def _base(self) -> Floats:
        return self.prior * self.scales[self.prior > 0].min() / self.scales  # type: ignore[no-any-return]

    def start(self, n_tracks: int, n_experts: int) -> MuscadaState:
        by_variance, scales, zero = self.clock == "variance", self.scales, np.zeros(n_experts)
        log_base = np.log(np.where(self.prior > 0, self._base, 1.0))
        cap = 0.5 / (zero + scales[self.prior > 0].max() if by_variance else scales)
        tuning = np.sqrt(np.maximum(1, -log_base) / 2) / scales
        rows = zero, zero, np.minimum(cap, tuning), 0, 0, 0, 0, by_variance, scales
        return MuscadaState(*tracks(n_tracks, *rows, log_base, cap, tuning, [zero], 0))

    def bound(self, state: MuscadaState, comparator: Comparator) -> Floats:
        q = 1.0 if comparator.distribution is None else np.maximum(comparator.distribution, 1e-300)
        own = state.correction + (np.log(q) - state.log_base - _JUST_BELOW_1) / state.rate
        shared = (self._base / state.rate).sum(axis=1, keepdims=True)
        return comparator.mean(own) + shared  # type: ignore[no-any-return]

    def potential_of(self, state: MuscadaState, prior: Floats) -> Floats:
        w = self.predict()
        divergence = w * (np.log(np.maximum(w, 1e-300)) - state.log_base - 1) + self._base
        value = (w * state.score - divergence / state.rate).sum(axis=1)
        return value + state.paid[:, 0]  # type: ignore[no-any-return]

    def _checked_guesses(self, guesses: ArrayLike, shape: tuple[int, ...]) -> Floats:
        if self.clock != "variance":
            raise InputError("a guess needs clock='variance': the time clock gains nothing from it")
        given = as_floats(guesses, "the guess")
        if given.shape != shape:
            raise InputError(f"the guess must have shape {shape}, not {given.shape}")
        if not (np.abs(given) <= ANY_RANGE[1]).all():
            raise InputError("the guess must hold finite numbers")
        return given

    def _loss_limits(self) -> tuple[Floats, Floats]:
        return -self.scales, self.scales

    def _check_scales(self, errors: Floats, name: str, slack: Floats | float = 0.0) -> None:
        if not within_scales(errors, self.scales):
            check_range(errors, (-self.scales - slack, self.scales + slack), name)

    def predict(self, awake: ArrayLike | None = None, guess: ArrayLike | None = None) -> Floats:
        """Return the weights for the next round, leaning on a `guess` of its losses."""
        if guess is None:
            return super().predict(awake)
        self._state.guesses[0, 0] = self._checked_guesses(guess, (self.n_experts,))
        self._stepper.current = False
        try:
            return super().predict(awake)
        finally:
            self._state.guesses[0, 0], self._stepper.current = 0.0, False

    def update(
        self, losses: ArrayLike, awake: ArrayLike | None = None, guess: ArrayLike | None = None
    ) -> None:
        """Learn one round's losses, with the same `guess` that `predict` was given."""
        if guess is None:
            super().update(losses, awake)
        else:
            hints = self._checked_guesses(guess, (self.n_experts,))[None]
            self.run(as_floats(losses, "losses")[None], awake, hints)

    def run(
        self, losses: ArrayLike, awake: ArrayLike | None = None, guesses: ArrayLike | None = None
    ) -> ExpertRun:
        """Predict, then update, for each row of `losses`, with that row of `guesses`."""
        matrix, _ = checked_rounds(losses, None, self.n_experts, ANY_RANGE)
        if guesses is None or not len(matrix):
            self._check_scales(matrix, "the loss")
            return super().run(matrix, awake)
        hints = self._checked_guesses(guesses, matrix.shape)
        rounding = 1e-15 * np.abs(hints)
        self._check_scales(matrix - hints, "the loss minus the guess", rounding)
        before = self._state
        run = self._run_from(before._replace(guesses=hints[None]), matrix, awake)
        self._adopt(self._state._replace(guesses=before.guesses, cursor=before.cursor), self._tally)
        return run
