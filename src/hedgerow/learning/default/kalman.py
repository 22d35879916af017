"""Kalman filters as members: exponential weights with a Gaussian prior on the coefficients, and a
quadratic model of the loss. Their precision is counted in units of the noise, so the unit of the
target does not matter.
"""

import math
from typing import Any, NamedTuple

from hedgerow.learning.default import gaussians, priors, theorem
from hedgerow.learning.default.gaussians import Gaussians
from hedgerow.learning.default.member import CurrentRow, forecast, forecast_held, hold, update
from hedgerow.learning.default.noise import clipped, typical_error
from hedgerow.losses import Loss, replaceable
from hedgerow.losses.callbacks import GRADIENT, in_lanes, replaces
from hedgerow.losses.margins import sigmoid, values
from hedgerow.numerics.arrays import Floats, Record
from hedgerow.numerics.jit import inline
from hedgerow.numerics.lanes import WIDTH, Lanes, blocks, minimum, spread, sqrt, where

_HINGE_SHARPNESS = 3.0
_QUANTILE_STRIDE = 2.0  # Laplace noise would need 1; a step too long costs less than one too short.


class Kalman(NamedTuple):
    prior: float  # Its precision, for a feature of size 1.
    forgetting: float = 0.0  # The share of the past lost in as many rows as there are features.
    drift: float = 0.0  # The variance that the intercept gains per row.


class KalmanGroup(NamedTuple):
    """As many filters as a register has lanes."""

    posteriors: Gaussians
    trace: theorem.ProofTrace = theorem.NO_TRACE  # Of the first of them.


@inline
def _moderation(variance: Lanes) -> Lanes:
    """The mean of a sigmoid under a Gaussian is close to the sigmoid at this share of the mean."""
    return 1.0 / sqrt(1.0 + math.pi / 8 * variance)


@inline
def _moderated(own: Record, k: Any, loss: Loss, scores: Lanes) -> Lanes:
    if loss.log_odds:
        return scores * _moderation(own.head_variance[k] + own.tail_variance[k])
    return scores


@forecast.register(KalmanGroup)
def _forecast(state: KalmanGroup, row: CurrentRow, advice: Floats) -> None:
    posteriors = state.posteriors
    gaussians.measure_inline(posteriors, row.rows, row.number, row.learning or row.loss.log_odds)
    for k in blocks(len(advice)):
        scores = posteriors.lanes[0].score[k]
        if posteriors.counts[0].far:
            noise = 1.0 if row.loss.classifies else typical_error(row.loss, row.noise) ** 2
            scores = scores - priors.unproven_score(posteriors, noise, k)
        advice[k] = _moderated(posteriors.lanes[0], k, row.loss, scores)
    if posteriors.counts[0].in_tail and row.number + 2 < len(row.rows.starts):
        gaussians.look_ahead(posteriors, row.rows, row.number + 1)


@hold.register(KalmanGroup)
def _hold(state: KalmanGroup) -> None:
    posteriors = state.posteriors
    for slot in range(posteriors.counts[0].head):
        for k in blocks(WIDTH):
            posteriors.held[slot][k] = posteriors.means[posteriors.head[slot]][k]


@forecast_held.register(KalmanGroup)
def _forecast_held(state: KalmanGroup, row: CurrentRow, advice: Floats) -> None:
    """Only the head is held: it has the intercept, and the features that move a model quickly."""
    posteriors = state.posteriors
    for k in blocks(len(advice)):
        scores = posteriors.lanes[0].score[k]
        for slot in range(posteriors.counts[0].head):
            moved = posteriors.means[posteriors.head[slot]][k] - posteriors.held[slot][k]
            scores -= moved * posteriors.head_row[slot]
        advice[k] = _moderated(posteriors.lanes[0], k, row.loss, scores)


@inline
def _class_evidence(
    loss: Loss, scores: Lanes, variance: Lanes, target: float, weight: float
) -> tuple[Any, Any]:
    """Match the posterior's moments. The hinge is smoothed into a steep, shifted logistic loss."""
    sharpness = _HINGE_SHARPNESS if loss.kinked else 1.0
    steep = sharpness * _moderation(sharpness * sharpness * variance)
    doubt = sigmoid(steep * ((1.0 if loss.kinked else 0.0) - target * scores))
    shrink = steep * steep * doubt * (1.0 - doubt) / sharpness
    step = weight * steep * target * doubt / sharpness
    if weight > 1.0:  # As if the row came again, each time against less doubt.
        step = step / (1.0 + (weight - 1.0) * shrink * variance)
    return weight * shrink / (1.0 - shrink * variance), step


@inline
def _belief(noise: Record, suffered: Lanes) -> Lanes:
    """A wild feature would add precision by its square, so belief falls faster than that."""
    share = where(suffered > noise.limit, noise.limit / suffered, 1.0)
    return share * share


@inline
def _stride(loss: Loss, noise: Record) -> Any:
    """Return the inverse of the curvature that one unit of precision stands for."""
    if loss.custom:  # For the square, absolute and pinball losses this comes to the strides below.
        return 2.0 * noise.mean_loss / noise.squared_slope if noise.squared_slope > 1e-280 else 0.0
    if loss.classifies:
        return 1.0
    if loss.curvature:
        return 0.5
    balance = loss.level * (1.0 - loss.level) if loss.level else 1.0
    return _QUANTILE_STRIDE * noise.mean_loss / balance


@replaceable
def evidence(
    loss: Loss, noise: Record, scores: Lanes, variance: Lanes, target: float, weight: float
) -> Any:
    """Return the precision that the row adds, and the step along P x."""
    if loss.classifies:
        return _class_evidence(loss, scores, variance, target, weight)
    error, belief = target - scores, _belief(noise, values(loss, scores, target))
    if loss.curvature:
        return weight * belief, weight * belief * error / (1.0 + weight * belief * variance)
    precision, level = weight * belief * belief, loss.level or 0.5
    stride = _stride(loss, noise) * (1.0 if loss.level else 2.0)
    pull = stride * where(error > 0.0, level, 1.0 - level)
    size = minimum(weight * belief * pull / (1.0 + precision * variance), abs(error) / variance)
    return precision, where(error > 0.0, size, -size)


@replaces(evidence)
def _custom_evidence(
    loss: Any, noise: Record, scores: Lanes, variance: Lanes, target: float, weight: float
) -> Any:
    # The user's functions see only scores that were made safe.
    safe, error = clipped(noise, loss, scores), target - scores
    belief = weight * _belief(noise, values(loss, safe, target))
    pull = -in_lanes(loss, GRADIENT, safe, target)
    size = belief * _stride(loss, noise) * abs(pull) / (1.0 + belief * variance)
    size = where(pull * error > 0.0, minimum(size, abs(error) / variance), size)
    return belief, where(pull > 0.0, size, -size)


@update.register(KalmanGroup)
def _update(state: KalmanGroup, row: CurrentRow, advice: Floats, target: float) -> None:
    (posteriors, trace), (rows, number, _, loss, noise, weight) = state, row
    own, tracing = posteriors.lanes[0], len(trace.comparator) > 0
    if noise.rounds == 0:
        priors.open_head(posteriors, rows, number)
        gaussians.measure(posteriors, rows, number, True)
    if tracing:
        theorem.open_row(posteriors, trace, advice[0], weight, noise.mean_weight)
    if noise.rounds == 0 and not loss.classifies:
        for k in blocks(WIDTH):  # Take the first target as the intercept, as a flat prior would.
            posteriors.means[0][k], posteriors.variances[0][k] = spread(target), spread(1.0)
        return
    priors.rescale(posteriors, rows, number, noise.rounds)
    if posteriors.counts[0].far:
        weight *= priors.far_weight(posteriors)
    for k in blocks(WIDTH):
        variance = own.head_variance[k] + own.tail_variance[k]
        precision, step = evidence(loss, noise, own.score[k], variance, target, weight)
        if tracing:
            safe = clipped(noise, loss, _moderated(own, k, loss, own.score[k]))
            theorem.note_step(trace, safe, precision, step, _stride(loss, noise))
            theorem.before_step(posteriors, trace)
        gaussians.observe(posteriors, k, precision, step)
        if tracing:
            theorem.after_step(posteriors, trace)
        gaussians.recentre(posteriors, k, noise.rounds)
        gaussians.forget(posteriors, k)
