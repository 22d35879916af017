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

import math
from typing import NamedTuple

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
from hedgerow.experts.driver import observe, observe_losses
from hedgerow.experts.learner import MOST_EXPERTS, ExpertLearner, ExpertRun, tracks
from hedgerow.experts.protocol import Feedback, learn, weigh
from hedgerow.numerics.arrays import Floats
from hedgerow.numerics.jit import inline, kernel
from hedgerow.numerics.lanes import blocks, lane_max, lane_sum, maximum, minimum, spread, where
from hedgerow.numerics.special import exp

_WIDEST_RATIO = 1e12
_JUST_BELOW_1 = 1 - 1e-14  # For an expert with all the prior, the bound cancels to rounding.


class MuscadaState(NamedTuple):
    score: Floats  # R - mu - paid. Our own loss is kept apart: it would swamp the small scales.
    correction: Floats  # mu
    rate: Floats  # For the next round.
    paid: Floats
    clock: Floats
    level: Floats  # Where the search for the next level starts.
    found_level: Floats  # Where the last one ended.
    by_variance: Floats
    scale: Floats
    log_base: Floats  # ln u, or 0 where the prior is 0
    cap: Floats
    tuning: Floats  # sqrt(a / 2) / sigma
    guesses: Floats  # (rounds, experts); the last row serves for all later rounds
    cursor: Floats  # The row of `guesses` for the next round.


# Differences from our own loss would round away the losses of a small-scale expert.
observe.register(MuscadaState)(observe_losses)


@kernel
def _within_scales(errors: Floats, scales: Floats) -> bool:
    faults = spread(0.0)
    for row in range(len(errors)):
        for k in blocks(len(scales)):
            faults += where(abs(errors[row][k]) <= scales[k], 0.0, 1.0)
    return not lane_sum(faults)


@inline
def _bracket(state: MuscadaState, prior: Floats, guess: Floats) -> tuple[float, float, float]:
    """Return the levels at which the heaviest weight is 1 and 1 / K, and the largest rate."""
    low, high, fastest = spread(-np.inf), spread(-np.inf), spread(0.0)
    log_size = math.log(len(prior))
    for k in blocks(len(prior)):
        inverse = 1.0 / maximum(state.rate[k], 1e-300)
        level = state.score[k] - guess[k] + state.log_base[k] * inverse
        level = where(prior[k] > 0.0, level, -np.inf)
        low, high = maximum(level, low), maximum(level + log_size * inverse, high)
        fastest = maximum(state.rate[k], fastest)
    return lane_max(low), lane_max(high), lane_max(fastest)


@weigh.register(MuscadaState)
def _weigh(state: MuscadaState, prior: Floats, weights: Floats) -> None:
    """Find the level by Newton's method on ln(sum of weights), which is convex and falls."""
    guess = state.guesses[int(state.cursor[0])]
    low, high, fastest = _bracket(state, prior, guess)
    level = min(max(state.level[0], low), high)
    for _ in range(100):
        total, slope = spread(0.0), spread(0.0)
        for k in blocks(len(prior)):
            exponent = state.log_base[k] + state.rate[k] * (state.score[k] - guess[k] - level)
            weight = where(prior[k] > 0.0, exp(exponent), 0.0)
            weights[k] = weight
            total += weight
            slope += weight * state.rate[k]
        mass = lane_sum(total)
        step = math.log(mass) * mass / lane_sum(slope)
        if abs(step) * fastest < 1e-7:  # So short a step is linear, to within 1e-14.
            for k in blocks(len(prior)):
                weights[k] = weights[k] * (1.0 - step * state.rate[k])
            break
        if abs(mass - 1.0) < 1e-14 or max(level + step, low) == level:
            break
        level = max(level + step, low)
    state.found_level[0] = level


@learn.register(MuscadaState)
def _learn(state: MuscadaState, feedback: Feedback) -> None:
    guess = state.guesses[int(state.cursor[0])]
    state.cursor[0] = min(state.cursor[0] + 1.0, len(state.guesses) - 1.0)
    mass, paid, tilt, drift = spread(0.0), spread(0.0), spread(0.0), spread(0.0)
    for k in blocks(len(guess)):
        weight, loss = feedback.weights[k], -feedback.regret[k]
        mass += weight
        paid += weight * loss
        tilt += weight * state.rate[k]
        drift += weight * state.rate[k] * (loss - guess[k])
    state.paid[0] += lane_sum(paid) / lane_sum(mass)
    mean, tick = lane_sum(drift) / lane_sum(tilt), 1.0
    if state.by_variance[0]:
        variance, most = spread(0.0), spread(0.0)
        for k in blocks(len(guess)):
            weight, error = (
                feedback.weights[k] * state.rate[k],
                feedback.regret[k] + guess[k] + mean,
            )
            variance += weight * error * error
            most += weight * state.scale[k] * state.scale[k]
        tick = lane_sum(variance) / lane_sum(most)
    state.clock[0] += tick
    state.level[0] = state.found_level[0] - mean
    decay = 1.0 / math.sqrt(state.clock[0] + 1.0)
    for k in blocks(len(guess)):
        step = state.scale[k] * state.rate[k] * state.scale[k] * tick
        state.correction[k] += step
        state.score[k] += feedback.regret[k] - step
        state.rate[k] = minimum(state.cap[k], state.tuning[k] * decay)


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
        given = as_floats(guesses, "the guess", shape)
        if not (np.abs(given) <= ANY_RANGE[1]).all():
            raise InputError("the guess must hold finite numbers")
        return given

    def _loss_limits(self) -> tuple[Floats, Floats]:
        return -self.scales, self.scales

    def _check_scales(self, errors: Floats, name: str, slack: Floats | float = 0.0) -> None:
        if not _within_scales(errors, self.scales):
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
        self._check_scales(matrix - hints, "the loss minus the guess", 1e-15 * np.abs(hints))
        before = self._state
        run = self._run_from(before._replace(guesses=hints[None]), matrix, awake)
        self._adopt(self._state._replace(guesses=before.guesses, cursor=before.cursor), self._tally)
        return run
