"""Bernstein Online Aggregation (Wintenberger, 2017), in the two tunings of R's opera, and ML-Prod.

Each expert has a falling rate eta and a wealth y = exp(eta h (R - P)). The penalty P sums eta r^2
over the rounds, at the rate that follows each. With E the expert's largest |r|, rounded up to a
power of 2:

    BOA         h = 1/2, eta = min(1 / E, sqrt(ln(1 / prior) / V)), and P falls by E if eta r > 1/2
    SmoothBOA   h = 1,   eta = 1 / sqrt(2.2 V)
    MLProd      h = 1,   eta = min(1 / (2 max |r|), sqrt(ln(1 / prior) / V)), and P sums
                r - ln(1 + eta r) / eta (Gaillard, Stoltz and van Erven, 2014)

    weights     w_k proportional to prior_k eta_k y_k; an expert with V = 0 keeps its prior share
    invariant   sum_k prior_k y_k <= budget
    bound       R_k <= P_k + ln(budget / prior_k) / (h eta_k)

No paper covers these very tunings, so here is a proof. In one round let rho be the new rate
over the old, and m the factor by which the round multiplies the wealth at the new rate. The new
wealth is y^rho m <= (rho y + 1 - rho) m. So the budget grows by the largest rho m, which is below
2, and then gains sum_k prior_k (1 - rho) m, about ln V in all. But the weights make
sum_k prior_k y eta r vanish at the old rates, so h eta r may be subtracted from rho m. What is left
is at most 1, except in a round that multiplies some V by a fixed factor.
"""

import math
from typing import NamedTuple

import numpy as np

from hedgerow.experts.checks import ANY_RANGE
from hedgerow.experts.comparator import Comparator
from hedgerow.experts.learner import ExpertLearner, tracks
from hedgerow.experts.protocol import Feedback, learn, weigh
from hedgerow.numerics.arrays import Floats
from hedgerow.numerics.jit import inline
from hedgerow.numerics.lanes import (
    Lanes,
    any_lane,
    binary_exponent,
    blocks,
    lane_max,
    lane_sum,
    maximum,
    minimum,
    power_of_two,
    spread,
    sqrt,
    where,
)
from hedgerow.numerics.special import exp, log

_TINY = 1e-300
_LEAST_COMPLEXITY = 0.01  # An expert with nearly all the prior still needs a rate.


class BOAState(NamedTuple):
    score: Floats  # h (R - P)
    penalty: Floats
    variance: Floats
    rate: Floats  # 0 while V is.
    ceiling: Floats  # E
    complexity: Floats  # ln(1 / prior), among the experts tried so far
    log_growth: Floats  # The budget is exp(log_growth) * (the prior's mass + gains).
    gains: Floats
    pace: Floats  # h


class MLProdState(BOAState):
    pass


@weigh.register(BOAState)
def _weigh(state: BOAState, prior: Floats, weights: Floats) -> None:
    highest, tried_prior = spread(-np.inf), spread(0.0)
    for k in blocks(len(prior)):
        tried = (state.rate[k] > 0.0) & (prior[k] > 0.0)
        highest = maximum(where(tried, state.rate[k] * state.score[k], -np.inf), highest)
        tried_prior += where(tried, prior[k], 0.0)
    shift, total = lane_max(highest), spread(0.0)
    for k in blocks(len(prior)):
        weight = prior[k] * state.rate[k] * exp(state.rate[k] * state.score[k] - shift)
        weights[k] = weight
        total += weight
    unit = lane_sum(tried_prior) / max(lane_sum(total), 1e-300)
    for k in blocks(len(prior)):
        weights[k] = where(state.rate[k] > 0.0, weights[k] * unit, prior[k])


@inline
def admit_newcomers(complexities: Floats, feedback: Feedback) -> None:
    """Rescale the prior to those who have played, so that later arrivals change nothing now."""
    mass, newcomers = spread(0.0), spread(0.0)
    for k in blocks(len(complexities)):
        known = complexities[k] > 0.0
        present = known | (feedback.weights[k] > 0.0)
        mass += where(present, feedback.prior[k], 0.0)
        newcomers += where(known, 0.0, feedback.weights[k])
    if any_lane(newcomers > 0.0):
        for k in blocks(len(complexities)):
            present = (complexities[k] > 0.0) | (feedback.weights[k] > 0.0)
            complexity = log(lane_sum(mass) / maximum(feedback.prior[k], 1e-150))
            complexities[k] = where(present, maximum(complexity, _LEAST_COMPLEXITY), 0.0)


@inline
def _power_of_two_above(x: Lanes) -> Lanes:
    return power_of_two(binary_exponent(maximum(x, _TINY) * (1.0 - 1e-13)) + 1.0)


@inline
def _take_round(state: BOAState, feedback: Feedback, product: bool) -> None:
    pace = state.pace[0]
    if pace < 1.0 or product:
        admit_newcomers(state.complexity, feedback)
    plain, cancelled, gain = spread(1.0), spread(1.0), spread(0.0)
    residue, wealth = spread(0.0), spread(_TINY)
    for k in blocks(len(state.score)):
        regret, played = feedback.regret[k], state.rate[k]
        variance = state.variance[k] + regret * regret
        tried, limit = variance > _TINY, where(played > 0.0, played, np.inf)
        if pace < 1.0 or product:
            ceiling = 2.0 * abs(regret) if product else _power_of_two_above(abs(regret))
            state.ceiling[k] = ceiling = maximum(ceiling, state.ceiling[k])
            rate = minimum(sqrt(state.complexity[k] / maximum(variance, _TINY)), 1.0 / ceiling)
            rate = where(tried, minimum(rate, limit), 0.0)
            if product:
                factor = 1.0 + rate * regret
                penalty = where(tried, regret - log(factor) / rate, 0.0)
            else:
                penalty = rate * regret * regret - where(rate * regret > 0.5, ceiling, 0.0)
                factor = exp(rate * pace * (regret - penalty))
        else:
            rate = where(tried, 1.0 / sqrt(2.2 * maximum(variance, _TINY)), 0.0)
            penalty = rate * regret * regret
            factor = 1.0 + rate * regret  # At least m, since |rate * regret| < 0.68.
        rho = where(tried, rate / limit, 1.0)
        plain = maximum(rho * factor, plain)
        # An expert's first regret was not played at a rate, so then nothing cancels.
        rest = where(rho > 0.0, rho * factor - pace * played * regret, np.inf)
        cancelled = maximum(rest, cancelled)
        residue += where(played > 0.0, feedback.weights[k] * regret, 0.0)
        wealth += feedback.weights[k] / limit
        gain += feedback.prior[k] * (1.0 - rho) * factor
        state.score[k] += pace * (regret - penalty)
        state.penalty[k] += penalty
        state.variance[k], state.rate[k] = variance, rate
    # What should have vanished does not quite, if the regrets are near the rounding of the losses.
    uncancelled = pace * max(lane_sum(residue), 0.0) / lane_sum(wealth)
    growth = min(lane_max(plain), lane_max(cancelled) + uncancelled)
    if growth > 1.0:
        state.log_growth[0] += math.log(growth)
    state.gains[0] += lane_sum(gain) * math.exp(-state.log_growth[0])


@learn.register(BOAState)
def _learn(state: BOAState, feedback: Feedback) -> None:
    _take_round(state, feedback, False)


@learn.register(MLProdState)
def _learn_product(state: MLProdState, feedback: Feedback) -> None:
    _take_round(state, feedback, True)


class BOA(ExpertLearner[BOAState]):
    """Exponential weights with a second-order penalty and one rate per expert, for any losses.

    It gives the weights of opera 1.2.0 if all experts play from the first round. One that joins
    later starts with its prior share, where opera's depends on the unit of the losses. Rounding
    ranges to powers of 2 makes the weights depend a little on that unit too; `SmoothBOA`'s do not.
    `potential()` is the logarithm of the invariant's left side over the budget.

    >>> BOA(2).run([[0, 8], [0, 8]]).weights[1].round(3)
    array([0.777, 0.223])
    """

    loss_range = ANY_RANGE
    pace = 0.5

    def start(self, n_tracks: int, n_experts: int) -> BOAState:
        return BOAState(*tracks(n_tracks, *np.zeros((6, n_experts)), 0, 0, self.pace))

    def bound(self, state: BOAState, comparator: Comparator) -> Floats:
        log_budget = state.log_growth + np.log1p(state.gains / comparator.mass)
        scales, kl = 1 / (self.pace * np.where(state.rate > 0, state.rate, np.inf)), comparator.kl
        if comparator.distribution is not None:
            # The change of measure applies to the comparator tilted by the experts' scales.
            tilted = comparator.distribution * scales
            scales = tilted.sum(axis=1, keepdims=True)
            tilted = tilted / np.maximum(scales, _TINY)
            ratio = np.maximum(tilted, _TINY) / np.maximum(comparator.prior, _TINY)
            kl = (tilted * np.log(ratio)).sum(axis=1, keepdims=True)
        bound: Floats = comparator.mean(state.penalty) + scales * (kl + log_budget)
        return bound

    def potential_of(self, state: BOAState, prior: Floats) -> Floats:
        with np.errstate(divide="ignore"):
            total = np.logaddexp.reduce(np.log(prior) + state.rate * state.score, axis=1)
        return total - (state.log_growth + np.log1p(state.gains))[:, 0]  # type: ignore[no-any-return]


class SmoothBOA(BOA):
    """BOA as later versions of opera tune it. The unit of the losses does not matter.

    >>> SmoothBOA(2).run([[0, 7], [0, 7]]).weights[1].round(3)
    array([0.794, 0.206])
    """

    pace = 1.0


class MLProd(SmoothBOA):
    """Adapt-ML-Prod: each round multiplies an expert's wealth by 1 + eta r, at its own rate.

    It is opera's rule, except that V starts at 0, not 1, so that the unit does not matter.

    >>> MLProd(2).run([[0, 8], [0, 8]]).weights[1].round(3)
    array([0.75, 0.25])
    """

    def start(self, n_tracks: int, n_experts: int) -> MLProdState:
        return MLProdState(*super().start(n_tracks, n_experts))
