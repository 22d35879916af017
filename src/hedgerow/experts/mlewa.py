"""ML-EWA, as in R's opera: exponential weights with one rate per expert.

    rate        eta_k = sqrt(ln(1 / prior_k) / V_k)
    weights     w_k proportional to prior_k exp(eta_k R_k)

Without the factor eta_k in the weights, no first-order term cancels, and no bound is known.
"""

from typing import NamedTuple

import numpy as np

from hedgerow.experts.boa import admit_newcomers
from hedgerow.experts.checks import ANY_RANGE
from hedgerow.experts.comparator import Comparator
from hedgerow.experts.learner import ExpertLearner
from hedgerow.experts.protocol import Feedback, learn, weigh
from hedgerow.numerics.arrays import Floats
from hedgerow.numerics.lanes import blocks, maximum, sqrt, where
from hedgerow.numerics.reductions import largest_awake
from hedgerow.numerics.special import exp


class MLEwaState(NamedTuple):
    regret: Floats
    variance: Floats
    complexity: Floats  # ln(1 / prior), among the experts tried so far
    exponent: Floats


@weigh.register(MLEwaState)
def _weigh(state: MLEwaState, prior: Floats, weights: Floats) -> None:
    shift = largest_awake(state.exponent, prior)
    for k in blocks(len(prior)):
        weights[k] = where(prior[k] > 0.0, prior[k] * exp(state.exponent[k] - shift), 0.0)


@learn.register(MLEwaState)
def _learn(state: MLEwaState, feedback: Feedback) -> None:
    admit_newcomers(state.complexity, feedback)
    for k in blocks(len(state.regret)):
        state.regret[k] += feedback.regret[k]
        state.variance[k] += feedback.regret[k] * feedback.regret[k]
        rate = sqrt(state.complexity[k] / maximum(state.variance[k], 1e-300))
        state.exponent[k] = rate * state.regret[k]


class MLEwa(ExpertLearner[MLEwaState]):
    """Exponential weights with one rate per expert, for any losses. It has no guarantee.

    >>> MLEwa(2).run([[0, 8], [0, 8]]).weights[1].round(3)
    array([0.841, 0.159])
    """

    loss_range = ANY_RANGE
    no_guarantee = "no bound is known for ML-EWA"

    def start(self, n_tracks: int, n_experts: int) -> MLEwaState:
        return MLEwaState(*np.zeros((4, n_tracks, n_experts)))

    def bound(self, state: MLEwaState, comparator: Comparator) -> Floats:
        return np.full(comparator.kl.shape, np.inf)

    def potential_of(self, state: MLEwaState, prior: Floats) -> Floats:
        return np.zeros(len(state.regret))
