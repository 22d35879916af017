"""Add the members' corrections to the linear score, with a Gaussian prior on how much of each.

For classes the scores are logarithms of probabilities, and the result is their softmax. All classes
share the coefficients, so a few rows are enough to learn them.
"""

import math
from typing import NamedTuple

import numpy as np

from hedgerow.learning.default.kalman import evidence
from hedgerow.learning.default.noise import NOISE, clipped, follow, typical_error
from hedgerow.learning.default.nonlinear.softmax import normalise
from hedgerow.losses import Loss
from hedgerow.numerics.arrays import Floats, Records
from hedgerow.numerics.jit import called, inline
from hedgerow.numerics.lanes import lane_max, spread
from hedgerow.numerics.rank_one import add_multiple, set_multiple
from hedgerow.numerics.reductions import dot

_DRIFT = 1e-3  # The share of its prior variance that a coefficient regains per row.
_NEGLIGIBLE = 1e-4  # A class this unlikely adds no precision.
_FINEST = 1e-3  # The least unit of the inputs, over the linear model's error: it bounds rounding.


class Stack(NamedTuple):
    noise: Records
    means: Floats
    covariance: Floats
    prior: Floats  # Variances.
    x: Floats  # The rest is work space.
    gain: Floats
    centre: Floats
    outputs: Floats


def start(prior: Floats, n_outputs: int) -> Stack:
    means, x, gain, centre = np.zeros((4, len(prior)))
    return Stack(
        np.zeros(1, NOISE), means, np.diag(prior), prior, x, gain, centre, np.zeros(n_outputs)
    )


@called
def forget(stack: Stack) -> None:
    for i in range(len(stack.means)):
        stack.means[i] = 0.0
        for j in range(len(stack.means)):
            stack.covariance[i, j] = stack.prior[i] * (i == j)


@called
def forecast(stack: Stack, base: Floats, inputs: Floats, out: Floats) -> None:
    """Write the quantity, or the classes' probabilities."""
    for c in range(len(out)):
        out[c] = base[c]
        for i in range(len(stack.means)):
            out[c] += stack.means[i] * inputs[i, c]
    if len(out) > 1:
        normalise(out, 1.0, out)


@called
def _project(stack: Stack, inputs: Floats, c: int, unit: float) -> float:
    """Let x be the centred inputs for output `c`. Put P x in `gain`, and return x'Px."""
    x = stack.x
    for i in range(len(x)):
        x[i] = (inputs[i, c] - stack.centre[i]) / unit
    for i in range(len(x)):
        stack.gain[i] = dot(stack.covariance[i], x)
    return dot(stack.gain, x)


@called
def _condition(stack: Stack, variance: float, precision: float, step: float) -> None:
    shrink, gain = precision / (1.0 + precision * max(variance, 0.0)), stack.gain
    add_multiple(stack.means, step, gain)
    set_multiple(gain, math.sqrt(shrink), gain)  # So that the matrix stays symmetric to the digit.
    for i in range(len(gain) if precision else 0):
        add_multiple(stack.covariance[i], -gain[i], gain)


@inline
def _learn_class(stack: Stack, inputs: Floats, happened: int, weight: float) -> None:
    """A Newton step on the log loss, shortened where the posterior is wide."""
    shares = stack.outputs
    for i in range(len(stack.means)):
        stack.centre[i] = 0.0
        for c in range(len(shares)):
            stack.centre[i] += shares[c] * inputs[i, c]
    if len(shares) == 2:  # Both classes add precision along one line, so one update does it all.
        variance = _project(stack, inputs, happened, 1.0)
        precision = weight * shares[happened] / max(shares[1 - happened], 1e-100)
        kept = 1.0 / (1.0 + precision * max(variance, 0.0))
        _condition(stack, variance, precision, weight * kept / (1.0 + weight * kept * variance / 4))
        return
    for c in range(len(shares)):
        if shares[c] > _NEGLIGIBLE:
            _condition(stack, _project(stack, inputs, c, 1.0), weight * shares[c], 0.0)
    variance = _project(stack, inputs, happened, 1.0)
    _condition(stack, variance, 0.0, weight / (1.0 + weight * variance / 4))


@called
def learn(
    stack: Stack,
    loss: Loss,
    base: Floats,
    inputs: Floats,
    target: float,
    weight: float,
    missed: int,
    linear_error: float,
) -> None:
    """Learn from the inputs as they were issued, `missed` rows before the latest one learned."""
    forecast(stack, base, inputs, stack.outputs)
    for i in range(len(stack.means)):
        lost = max(stack.prior[i] - stack.covariance[i, i], 0.0)
        stack.covariance[i, i] += _DRIFT / (1.0 + missed) * lost
    weight /= (1.0 + missed) ** 0.75  # The errors of late predictions overlap.
    if loss.classifies:
        _learn_class(stack, inputs, int(target), weight)
        return
    noise, score = stack.noise[0], stack.outputs[0]
    follow(noise, loss, lane_max(clipped(noise, loss, spread(score))), target)
    unit = max(typical_error(loss, noise), _FINEST * linear_error)
    variance = _project(stack, inputs, 0, unit) if unit > 1e-140 and noise.rounds > 1 else 0.0
    if variance > 1e-30:
        precision, step = evidence(loss, noise, spread(score), spread(variance), target, weight)
        _condition(stack, variance, lane_max(precision), lane_max(step) / unit)
