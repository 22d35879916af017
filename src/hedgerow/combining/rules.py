"""Methods that are no expert learners and prove nothing: the mean, the median and ridge regression.

They run in the driver all the same, which sees to sleeping experts, timing and the tally.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from hedgerow.errors import InputError
from hedgerow.experts.comparator import Comparator
from hedgerow.experts.driver import LearnedRow, Scratch, blend, confine, mix, mix_by_prior, observe
from hedgerow.experts.learner import ExpertLearner
from hedgerow.experts.protocol import Feedback, learn, weigh
from hedgerow.experts.registry import learner_for
from hedgerow.experts.tally import Tally
from hedgerow.losses import Loss
from hedgerow.numerics.arrays import Floats
from hedgerow.numerics.jit import inline
from hedgerow.numerics.lanes import blocks, lane_sum, spread, where
from hedgerow.numerics.reductions import dot, extremes, middle_pair

_N_PENALTIES, _STRONGEST = (
    16,
    4.0**7,
)  # Each is a quarter of the last, in units of `RidgeState.unit`.


class MeanState(NamedTuple):
    unused: Floats


class MedianState(NamedTuple):
    unused: Floats


class RidgeState(NamedTuple):
    """One recursive least-squares fit per penalty, of the outcome minus the prior's mix."""

    shrinkage: Floats  # The prior covariance minus the present one, over the prior.
    coefficients: Floats
    losses: Floats  # By penalty.
    unit: Floats  # The square of the first forecasts that were not 0.
    known: Floats  # 1 for the experts who have been scored.
    not_binary: Floats  # 1 once an outcome has been other than 0, 1, or 0.5 for a tie.


def _start_ridge(n: int, k: int) -> RidgeState:
    shapes = (_N_PENALTIES, k, k), (_N_PENALTIES, k), (_N_PENALTIES,), (1,), (k,), (1,)
    return RidgeState(*(np.zeros((n, *shape)) for shape in shapes))


def _weigh_by_prior(state: Any, prior: Floats, weights: Floats) -> None:
    for k in blocks(len(prior)):
        weights[k] = prior[k]


def _learn_nothing(state: Any, feedback: Feedback) -> None:
    pass


for _kind in (MeanState, MedianState, RidgeState):
    weigh.register(_kind)(_weigh_by_prior)
    learn.register(_kind)(_learn_nothing)


@blend.register(MedianState)
def _median(state: Any, loss: Loss, awake: Floats, advice: Floats, scratch: Scratch) -> float:
    """Give half to the experts next below the median, and half to those next above. Ties share."""
    forecasts, n = advice[0], 0
    for k in range(len(awake)):
        if awake[k] > 0.0:
            scratch.regret[n] = forecasts[k]
            n += 1
    if not n:
        return mix_by_prior(awake, advice, scratch)
    (low, high), n_low, n_high = middle_pair(scratch.regret[:n]), 0, 0
    for forecast in scratch.regret[:n]:
        n_low, n_high = n_low + (forecast == low), n_high + (forecast == high)
    for k in range(len(awake)):
        share = (forecasts[k] == low) / n_low + (forecasts[k] == high) / n_high
        scratch.masses[k] = share if awake[k] > 0.0 else 0.0
    return mix(advice, scratch)


@inline
def _ridge_inputs(state: RidgeState, awake: Floats, advice: Floats, scratch: Scratch) -> float:
    """Write the inputs to `scratch.regret`. Return the prior's mix, which stands for sleepers."""
    mass, total = spread(0.0), spread(0.0)
    for k in blocks(len(awake)):
        mass += awake[k]
        total += where(awake[k] > 0.0, awake[k] * advice[0][k], 0.0)
    centre = lane_sum(total) / lane_sum(mass)
    for k in blocks(len(awake)):
        scratch.regret[k] = where(awake[k] > 0.0, advice[0][k], state.known[k] * centre)
    return centre


@blend.register(RidgeState)
def _ridge(state: RidgeState, loss: Loss, awake: Floats, advice: Floats, scratch: Scratch) -> float:
    share, best = mix_by_prior(awake, advice, scratch), 0
    if not share:
        return 0.0
    for i in range(1, _N_PENALTIES):  # Only a clear lead counts, so that rounding decides nothing.
        best = i if state.losses[i] < (1.0 - 1e-6) * state.losses[best] else best
    coefficients, of_sleepers = state.coefficients[best], spread(0.0)
    centre = _ridge_inputs(state, awake, advice, scratch)
    scratch.forecast[0] = centre + dot(coefficients, scratch.regret)
    for k in blocks(len(awake)):
        of_sleepers += where(awake[k] > 0.0, 0.0, coefficients[k])
    for k in blocks(len(awake)):
        weight = coefficients[k] + (1.0 + lane_sum(of_sleepers)) * share * awake[k]
        scratch.masses[k] = where(awake[k] > 0.0, weight, 0.0)
    return 1.0


@confine.register(RidgeState)
def _keep_probabilities(state: RidgeState, advice: Floats, forecast: Floats) -> None:
    low, high = extremes(advice[0])
    if low >= 0.0 and high <= 1.0 and not state.not_binary[0]:
        forecast[0] = min(max(forecast[0], 0.0), 1.0)


@observe.register(RidgeState)
def _fit_ridge(
    state: RidgeState, loss: Loss, row: LearnedRow, tally: Tally, scratch: Scratch
) -> float:
    awake, inputs, gain = scratch.awake_prior, scratch.regret, scratch.masses
    error = row.outcome - _ridge_inputs(state, awake, row.advice, scratch)
    if row.outcome != 0.0 and row.outcome != 0.5 and row.outcome != 1.0:
        state.not_binary[0] = 1.0
    for k in blocks(len(awake)):
        state.known[k] = where(awake[k] > 0.0, 1.0, state.known[k])
    if not state.unit[0] > 1e-290:
        state.unit[0] = dot(inputs, inputs) / dot(state.known, state.known)
    for i in range(_N_PENALTIES if state.unit[0] > 1e-290 else 0):
        shrinkage, coefficients = state.shrinkage[i], state.coefficients[i]
        residual = error - dot(coefficients, inputs)
        state.losses[i] += residual * residual
        for j in range(len(inputs)):
            gain[j] = inputs[j] - dot(shrinkage[j], inputs)
        penalty = _STRONGEST * state.unit[0] / 4.0**i
        root = 1.0 / math.sqrt(penalty + max(dot(inputs, gain), 0.0))
        for k in blocks(len(inputs)):
            gain[k] *= root
            coefficients[k] += (root * residual) * gain[k]
        for j in range(len(inputs)):
            for k in blocks(len(inputs)):
                shrinkage[j][k] += gain[j] * gain[k]
    return 0.0


@dataclass(frozen=True)
class Rule:
    """What a `Method` asks of its learner."""

    start: Callable[[int, int], Any]
    no_guarantee: str
    convex: bool = True

    def guarantee(self, state: Any, comparator: Comparator) -> Floats:
        return np.full(comparator.kl.shape, np.inf)


RULES = {
    "mean": Rule(lambda n, k: MeanState(np.zeros((n, 1))), "the mean learns nothing"),
    "median": Rule(lambda n, k: MedianState(np.zeros((n, 1))), "the median learns nothing"),
    "ridge": Rule(_start_ridge, "ridge regression's bound needs a known range", convex=False),
}
NO_LEARNERS = ("auto", *RULES)  # The methods that `experts.registry` does not know.


def named_learner(method: str, loss: str, n_classes: int = 0) -> Rule | ExpertLearner[Any]:
    """Return what plays any method but the default."""
    if method not in RULES:
        return learner_for(method, loss, n_classes, NO_LEARNERS)
    if method == "ridge" and (loss != "square" or n_classes):
        raise InputError("method 'ridge' fits point forecasts under the square loss only")
    if method == "median" and n_classes > 2:
        raise InputError("the classes' medians do not sum to 1; use the method 'mean'")
    return RULES[method]
