"""AdaHedge (de Rooij, van Erven, Grunwald and Koolen, 2014): Hedge tuned by its own slack.

With D the sum of the rounds' mixability gaps, and c a constant:

    weights     w_k proportional to prior_k exp(eta R_k), where eta = c / D
    invariant   (1 / eta) ln sum_k prior_k exp(eta R_k) <= D
    bound       R <= KL / eta + D = (1 + KL / c) D

D is at most sqrt(c U) + S (1 + 2c / 3), where U sums the variances of the losses under the
weights played and S is the widest span of one round's losses.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hedgerow.experts.checks import ANY_RANGE, checked_positive
from hedgerow.experts.comparator import Comparator
from hedgerow.experts.hedge import UNLIMITED_RATE, exponential_weights, soft_maximum
from hedgerow.experts.learner import ExpertLearner, tracks
from hedgerow.experts.mixability import mixability_gap
from hedgerow.experts.protocol import Feedback, learn, weigh
from hedgerow.numerics.arrays import Floats
from hedgerow.numerics.lanes import blocks


class AdaHedgeState(NamedTuple):
    regret: Floats
    rate: Floats
    gap: Floats  # D
    crowd: Floats  # The most experts in play in one round, and at least 2.
    complexity: Floats  # c, or 0 for ln(crowd)


weigh.register(AdaHedgeState)(exponential_weights)


@learn.register(AdaHedgeState)
def _learn(state: AdaHedgeState, feedback: Feedback) -> None:
    gap, crowd = mixability_gap(state.regret, state.rate[0], feedback)
    for k in blocks(len(state.regret)):
        state.regret[k] += feedback.regret[k]
    state.gap[0] += gap
    state.crowd[0] = max(state.crowd[0], crowd)
    if state.gap[0]:
        complexity = state.complexity[0] or math.log(state.crowd[0])
        state.rate[0] = min(state.rate[0], complexity / state.gap[0])


class AdaHedge(ExpertLearner[AdaHedgeState]):
    """Exponential weights for losses of any size, with nothing to tune.

    `complexity` is the KL that the rate is tuned for: by default the logarithm of the most experts
    awake at once. `potential()` is the invariant's left side minus D; it never increases.

    >>> AdaHedge(2).run([[0, 1000], [0, 1000]]).weights.round(3)
    array([[0.5, 0.5],
           [0.8, 0.2]])
    """

    loss_range = ANY_RANGE

    def __init__(
        self, n_experts: int, prior: ArrayLike | None = None, complexity: float | None = None
    ) -> None:
        self.complexity = None if complexity is None else checked_positive(complexity, "complexity")
        super().__init__(n_experts, prior)

    def start(self, n_tracks: int, n_experts: int) -> AdaHedgeState:
        numbers = (UNLIMITED_RATE, 0.0, 2.0, self.complexity or 0.0)
        return AdaHedgeState(*tracks(n_tracks, np.zeros(n_experts), *numbers))

    def bound(self, state: AdaHedgeState, comparator: Comparator) -> Floats:
        return comparator.kl / state.rate + state.gap

    def potential_of(self, state: AdaHedgeState, prior: Floats) -> Floats:
        return (soft_maximum(state.regret, state.rate, prior) - state.gap)[:, 0]
