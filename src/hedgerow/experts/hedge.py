"""Hedge: exponential weights on the summed regrets R, at a rate that never increases.

    weights     w_k proportional to prior_k exp(eta R_k)
    invariant   (1 / eta) ln sum_k prior_k exp(eta (R_k - S)) <= 0
    bound       R <= KL / eta + S

By Hoeffding's lemma, a round whose losses span b adds at most eta b^2 / 8 to the slack S. Nor can
it add more than its largest regret, which covers a first round of unknown size.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hedgerow.experts.checks import checked_positive
from hedgerow.experts.comparator import Comparator
from hedgerow.experts.learner import ExpertLearner, tracks
from hedgerow.experts.protocol import Feedback, learn, weigh
from hedgerow.numerics.arrays import Floats
from hedgerow.numerics.jit import inline
from hedgerow.numerics.lanes import blocks, lane_max, lane_sum, maximum, spread, where
from hedgerow.numerics.reductions import largest_awake
from hedgerow.numerics.special import exp

UNLIMITED_RATE = 1e150  # Stands in for infinity before any loss has set a scale.


class HedgeState(NamedTuple):
    regret: Floats
    rate: Floats  # For the next round.
    played_rate: Floats  # That of the last round.
    slack: Floats
    clock: Floats  # The sum of squared spans.
    tuning: Floats  # The rate falls to tuning / sqrt(clock); 0 keeps it fixed.
    known_span: Floats  # 1, or 0 if spans are measured.


@weigh.register(HedgeState)
@inline
def exponential_weights(state: Any, prior: Floats, weights: Floats) -> None:
    """The `weigh` of any state that has the summed `regret` and a `rate`."""
    leader, rate = largest_awake(state.regret, prior), state.rate[0]
    for k in blocks(len(prior)):
        weights[k] = prior[k] * exp(rate * (state.regret[k] - leader))


def soft_maximum(regret: Floats, rate: Floats, prior: Floats) -> Floats:
    """Return (1 / rate) ln sum_k prior_k exp(rate regret_k) for each track, as a column."""
    regret = np.where(prior > 0, regret, -np.inf)
    leader = regret.max(axis=1, keepdims=True)
    mass = (prior * np.exp(rate * (regret - leader))).sum(axis=1, keepdims=True)
    return leader + np.log(mass) / rate  # type: ignore[no-any-return]


@learn.register(HedgeState)
def _learn(state: HedgeState, feedback: Feedback) -> None:
    gain, drop, n_playing = spread(0.0), spread(0.0), spread(0.0)
    for k in blocks(len(state.regret)):
        state.regret[k] += feedback.regret[k]
        gain, drop = maximum(feedback.regret[k], gain), maximum(-feedback.regret[k], drop)
        n_playing += where(feedback.weights[k] > 0.0, 1.0, 0.0)
    rate = state.played_rate[0] = state.rate[0]
    if state.known_span[0]:
        state.slack[0] += rate / 8
        state.clock[0] += 1.0
    else:
        span = lane_max(gain) + lane_max(drop)
        state.slack[0] += min(rate * span * span / 8, lane_max(gain))
        state.clock[0] += span * span
        if state.tuning[0]:  # Count awake experts, so that ones who join later change nothing now.
            state.tuning[0] = max(state.tuning[0], 2 * math.sqrt(math.log(lane_sum(n_playing))))
    if state.tuning[0] and state.clock[0]:
        state.rate[0] = min(rate, state.tuning[0] / math.sqrt(state.clock[0]))


class Hedge(ExpertLearner[HedgeState]):
    """Exponential weights for losses in [0, 1].

    The rate in round t is 2 sqrt(ln K / t) unless `rate` fixes it; then the regret under a uniform
    prior is at most sqrt(t ln K). With `any_range`, losses may have any size, and the sum of
    earlier rounds' squared spans takes the place of t. `potential()` is the invariant's left side;
    it never increases.

    >>> Hedge(2, rate=1.0).run([[0, 1], [0, 1]]).weights[1].round(3)
    array([0.731, 0.269])
    """

    def __init__(
        self,
        n_experts: int,
        prior: ArrayLike | None = None,
        rate: float | None = None,
        any_range: bool = False,
    ) -> None:
        self.rate = None if rate is None else min(checked_positive(rate, "rate"), UNLIMITED_RATE)
        self.any_range = any_range
        super().__init__(n_experts, prior)

    def start(self, n_tracks: int, n_experts: int) -> HedgeState:
        tuning = 2 * math.sqrt(math.log(2 if self.any_range else max(n_experts, 2)))
        rate = self.rate or (UNLIMITED_RATE if self.any_range else tuning)
        known_span = float(not self.any_range)
        numbers = (rate, rate, 0.0, known_span, 0.0 if self.rate else tuning, known_span)
        return HedgeState(*tracks(n_tracks, np.zeros(n_experts), *numbers))

    def bound(self, state: HedgeState, comparator: Comparator) -> Floats:
        alone = (comparator.prior > 0).sum(axis=1, keepdims=True) == 1
        return np.where(alone, 0.0, comparator.kl / state.played_rate + state.slack)

    def potential_of(self, state: HedgeState, prior: Floats) -> Floats:
        return (soft_maximum(state.regret, state.played_rate, prior) - state.slack)[:, 0]
