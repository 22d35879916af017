"""Ridge regression of the base forecast's error, by recursive least squares.

The inputs are the features, then each expert's deviation from the base. An expert gets a seat
when first scored. The cost is quadratic, so once there are more experts than seats, the features
alone remain. Rows are divided by the typical error and reweighted to mimic the user's loss.
"""

import math
from typing import NamedTuple

import numpy as np

from hedgerow.combining.default.notes import N_FEATURES
from hedgerow.combining.default.recipe import Recipe
from hedgerow.losses import Loss
from hedgerow.numerics.arrays import Floats
from hedgerow.numerics.jit import inline
from hedgerow.numerics.lanes import blocks, spread
from hedgerow.numerics.reductions import dot

SEATS = 18
_LEVERAGE = 70.0  # A row whose inputs have a larger squared norm counts for less.
_NEWTON = 1.6  # About one over the errors' density at their median, in typical errors.
_KINK = 0.5  # Within this many typical errors, a kinked loss is taken to be quadratic.


class Regression(NamedTuple):
    shrinkage: (
        Floats  # (inputs, inputs): the prior covariance minus the present one, over the prior
    )
    coefficients: Floats
    seat: Floats  # Each expert's input, or 0 for none.
    seated: Floats  # How many have asked for a seat.


def n_inputs(n_experts: int) -> int:
    return N_FEATURES + min(n_experts, SEATS)


def start_regression(n_tracks: int, n_experts: int) -> Regression:
    d = n_inputs(n_experts)
    return Regression(
        *(np.zeros((n_tracks, *shape)) for shape in ((d, d), (d,), (n_experts,), (1,)))
    )


@inline
def gather(
    features: Floats, advice: Floats, base: float, seat: Floats, seated: float, out: Floats
) -> int:
    """Fill `out` with one row's inputs, and return how many are in use."""
    inputs = out[: N_FEATURES + (int(seated) if seated <= SEATS else 0)]
    for i in range(len(inputs)):
        inputs[i] = features[i] if i < N_FEATURES else 0.0
    if len(inputs) > N_FEATURES:
        for expert in range(len(advice)):
            if 0 < seat[expert] < len(inputs) and advice[expert] == advice[expert]:
                inputs[int(seat[expert])] = advice[expert] - base
    return len(inputs)


@inline
def explain(
    coefficients: Floats, advice: Floats, seat: Floats, base: Floats, weights: Floats
) -> None:
    """Write the weights that a regression amounts to, given the `base` weights. They sum to 1."""
    moved = 0.0
    for expert in range(len(advice)):
        used = 0 < seat[expert] < len(coefficients) and advice[expert] == advice[expert]
        weights[expert] = coefficients[int(seat[expert])] if used else 0.0
        moved += weights[expert]
    for k in blocks(len(advice)):
        weights[k] += (1.0 - moved) * base[k]


@inline
def quadratic(loss: Loss, inputs: Floats, residual: float, scale: float) -> tuple[float, float]:
    """Return the weight and the residual of a squared error that stands in for a row's loss."""
    weight = 1.0 / max(scale * scale, dot(inputs, inputs) / _LEVERAGE)
    if loss.level:  # Only the sign counts, or the fit would tend to an expectile.
        balance = 4.0 * loss.level * (1.0 - loss.level)
        pull = loss.level - (residual < 0) if residual else 0.0
        return weight * balance, _NEWTON * scale * pull / balance
    if loss.kinked:
        weight /= max(abs(residual) / scale, _KINK)
    return weight, residual


@inline
def take_seats(fit: Regression, awake: Floats) -> None:
    if fit.seated[0] > SEATS or fit.seated[0] == len(awake):
        return
    for expert in range(len(awake)):
        if awake[expert] > 0.0 and not fit.seat[expert]:
            fit.seat[expert] = N_FEATURES + fit.seated[0]
            fit.seated[0] += 1.0
    if fit.seated[0] > SEATS:  # What was learned leaned on the deviations, so start afresh.
        for i in range(len(fit.coefficients)):
            fit.coefficients[i] = 0.0
            for k in blocks(len(fit.coefficients)):
                fit.shrinkage[i][k] = 0.0


@inline
def update(
    fit: Regression,
    recipe: Recipe,
    loss: Loss,
    inputs: Floats,
    error: float,
    scale: float,
    gain: Floats,
) -> None:
    d = len(inputs)
    gain, coefficients = gain[:d], fit.coefficients[:d]
    residual = error - dot(coefficients, inputs)
    for k in blocks(d):  # The covariance times the inputs, but for the factor 1 / penalty.
        shrunk = spread(0.0)
        for i in range(d):
            shrunk += inputs[i] * fit.shrinkage[i][k]
        gain[k] = inputs[k] - shrunk
    weight, residual = quadratic(loss, inputs, residual, scale)
    step = 1.0 / (recipe.penalty / weight + max(dot(inputs, gain), 0.0))
    root, kept = math.sqrt(step), 1.0 - recipe.drift
    for k in blocks(d):
        coefficients[k] += (step * residual) * gain[k]
        gain[k] *= root
    for k in blocks(d):
        column = gain[k]
        for i in range(d):
            fit.shrinkage[i][k] = kept * (fit.shrinkage[i][k] + gain[i] * column)
