"""ML-Poly (Gaillard, Stoltz and van Erven, 2014), with the range estimated as opera does.

With R and V an expert's summed regrets and squared regrets, and B the largest squared regret
of any round and expert so far, each expert has its own rate eta_k = 1 / (B + V_k):

    weights     w_k proportional to prior_k eta_k max(R_k, 0)
    invariant   sum_k prior_k eta_k max(R_k, 0)^2 <= budget
    budget      the sum over rounds and experts of prior_k eta_k r_k^2, at the rates played

Expand the square: these weights cancel the cross term, and the rates only fall. While B is 0
there is no cross term, so that round may be charged at the new B.
"""

from typing import NamedTuple

import numpy as np

from hedgerow.experts.checks import ANY_RANGE
from hedgerow.experts.comparator import Comparator
from hedgerow.experts.learner import ExpertLearner, tracks
from hedgerow.experts.protocol import Feedback, learn, weigh
from hedgerow.numerics.arrays import Floats
from hedgerow.numerics.lanes import blocks, lane_sum, maximum, spread

_TINY = 1e-300  # Stands in for B = 0.


class MLPolyState(NamedTuple):
    regret: Floats
    variance: Floats
    peak: Floats  # B
    budget: Floats


@weigh.register(MLPolyState)
def _weigh(state: MLPolyState, prior: Floats, weights: Floats) -> None:
    peak = state.peak[0]
    for k in blocks(len(prior)):
        weights[k] = prior[k] * maximum(state.regret[k], 0.0) / (peak + state.variance[k])


@learn.register(MLPolyState)
def _learn(state: MLPolyState, feedback: Feedback) -> None:
    played = state.peak[0]
    state.peak[0] = max(played, feedback.largest**2)
    if played == _TINY:
        played = state.peak[0]
    spent = spread(0.0)
    for k in blocks(len(state.regret)):
        regret, variance = feedback.regret[k], state.variance[k]
        spent += feedback.prior[k] * (regret * regret) / (played + variance)
        state.regret[k] += regret
        state.variance[k] = variance + regret * regret
    state.budget[0] += lane_sum(spent)


class MLPoly(ExpertLearner[MLPolyState]):
    """Polynomial weights with one rate per expert, for losses of any size.

    The regret is at most sqrt((B + V_k) budget / prior_k), which grows with the root of the number
    of experts, not of its logarithm. `potential()` is the invariant's left side minus the budget.

    >>> MLPoly(3).run([[0, 1, 5], [1, 0, 0]]).weights[1].round(3)
    array([0.606, 0.394, 0.   ])
    """

    loss_range = ANY_RANGE

    def start(self, n_tracks: int, n_experts: int) -> MLPolyState:
        return MLPolyState(*tracks(n_tracks, *np.zeros((2, n_experts)), _TINY, 0))

    def bound(self, state: MLPolyState, comparator: Comparator) -> Floats:
        spread = state.peak + comparator.mean(state.variance)
        return np.sqrt(spread) * np.sqrt(state.budget / comparator.mass * comparator.odds)

    def potential_of(self, state: MLPolyState, prior: Floats) -> Floats:
        terms = prior * np.maximum(state.regret, 0) ** 2 / (state.peak + state.variance)
        return terms.sum(axis=1) - state.budget[:, 0]  # type: ignore[no-any-return]
