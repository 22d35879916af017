"""Fixed Share (Herbster and Warmuth, 1998): after each round, a share alpha returns to the prior.

An expert's score X is such that its weight is prior exp(eta X). A round adds the regret to X and
takes off the mixability gap. Then exp(eta X) becomes (1 - alpha) exp(eta X) + alpha.

    invariant   sum_k prior_k exp(eta X_k) <= 1, and X_k >= ln(alpha) / eta
    bound       on any interval, R <= KL / eta + ln(1 / alpha) / eta + gaps + fees

The second term is that of the round before the interval, so it is absent from the first round on.
Each round's fee is ln(1 / (1 - alpha)) / eta, and for losses in [0, 1] its gap is at most eta / 8.
By Jensen's inequality the rate may fall at any time.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hedgerow.errors import InputError
from hedgerow.experts.checks import ANY_RANGE, checked_positive
from hedgerow.experts.comparator import Comparator
from hedgerow.experts.hedge import UNLIMITED_RATE
from hedgerow.experts.learner import tracks
from hedgerow.experts.mixability import in_play, mixability_gap
from hedgerow.experts.protocol import Feedback, learn, weigh
from hedgerow.experts.tracking import Tracker
from hedgerow.numerics.arrays import Floats
from hedgerow.numerics.lanes import blocks, where
from hedgerow.numerics.special import exp, log


class FixedShareState(NamedTuple):
    score: Floats  # X
    wealth: Floats  # exp(eta X)
    rate: Floats
    gap: Floats
    fees: Floats
    depth: Floats  # No score is below minus this.
    rounds: Floats
    crowd: Floats  # The most experts in play in one round; 0 keeps the rate fixed.
    share: Floats  # alpha, or 0 for 1 / (rounds + 1)


@weigh.register(FixedShareState)
def _weigh(state: FixedShareState, prior: Floats, weights: Floats) -> None:
    for k in blocks(len(prior)):
        weights[k] = prior[k] * state.wealth[k]


@learn.register(FixedShareState)
def _learn(state: FixedShareState, feedback: Feedback) -> None:
    gap, crowd = mixability_gap(state.score, state.rate[0], feedback)
    state.gap[0] += gap
    state.rounds[0] += 1.0
    share = state.share[0] or 1.0 / (state.rounds[0] + 1.0)
    surprise = -math.log(share)
    if state.crowd[0]:
        state.crowd[0] = max(state.crowd[0], crowd)
        if state.gap[0]:
            # AdaHedge's tuning. A fixed share also pays for about alpha switches per round.
            complexity = math.log(state.crowd[0]) + state.share[0] * state.rounds[0] * surprise
            state.rate[0] = min(state.rate[0], complexity / state.gap[0])
    rate, inverse = state.rate[0], 1.0 / state.rate[0]
    for k in blocks(len(state.score)):
        regret = feedback.regret[k]
        score = state.score[k] + regret - where(in_play(feedback.weights[k], regret), gap, 0.0)
        wealth = (1.0 - share) * exp(rate * score) + share
        state.wealth[k], state.score[k] = wealth, log(wealth) * inverse
    state.fees[0] -= math.log1p(-share) * inverse
    state.depth[0] = surprise * inverse


class FixedShare(Tracker[FixedShareState]):
    """Exponential weights that follow a changing best expert, for losses of any size.

    `share` is alpha: m / (T - 1) suits m switches in T rounds, and the default of 1 / (t + 1)
    after round t needs neither. Unless `rate` fixes it, the rate is tuned as AdaHedge's is.
    `potential()` is sum_k prior_k exp(eta X_k) - 1.

    >>> learner = FixedShare(2, rate=1.0, share=0.1)
    >>> run = learner.run([[0, 1]] * 1000 + [[1, 0]] * 4)
    >>> learner.predict().round(2)
    array([0.19, 0.81])
    """

    loss_range = ANY_RANGE

    def __init__(
        self,
        n_experts: int,
        prior: ArrayLike | None = None,
        rate: float | None = None,
        share: float | None = None,
    ) -> None:
        self.rate = None if rate is None else min(checked_positive(rate, "rate"), UNLIMITED_RATE)
        self.share = None if share is None else checked_positive(share, "share")
        if self.share is not None and not 1e-100 <= self.share < 1:
            raise InputError(f"share must be at least 1e-100 and below 1, not {share!r}")
        super().__init__(n_experts, prior)

    def start(self, n_tracks: int, n_experts: int) -> FixedShareState:
        rate, crowd = (self.rate, 0.0) if self.rate else (UNLIMITED_RATE, 2.0)
        numbers = (rate, 0.0, 0.0, 0.0, 0.0, crowd, self.share or 0.0)
        return FixedShareState(*tracks(n_tracks, np.zeros(n_experts), np.ones(n_experts), *numbers))

    def bound_since(
        self, state: FixedShareState, earlier: FixedShareState, comparator: Comparator
    ) -> Floats:
        paid = (state.gap - earlier.gap) + (state.fees - earlier.fees)
        return comparator.kl / state.rate + earlier.depth + paid

    def potential_of(self, state: FixedShareState, prior: Floats) -> Floats:
        return (prior * state.wealth).sum(axis=1) - 1  # type: ignore[no-any-return]
