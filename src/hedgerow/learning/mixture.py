"""The default's rounds: the bank under exponential weights, with member 0 to fall back on.

The members differ in prior, forgetting and drift of the intercept. Their precision is counted in
units of the noise, so the unit of the target does not matter either. Member 0 never forgets, and
has the theorem in `audit`.
"""

import math
from typing import Any

import numpy as np

from hedgerow.learning import audit as a
from hedgerow.learning import bank as b
from hedgerow.learning import fallback
from hedgerow.learning.bank import Bank
from hedgerow.learning.rows import Lesson
from hedgerow.losses import Loss, replaceable
from hedgerow.losses.callbacks import GRADIENT, in_lanes, replaces
from hedgerow.losses.margins import sigmoid, slope, value, values
from hedgerow.numerics.jit import inline, kernel, routine
from hedgerow.numerics.lanes import (
    WIDTH,
    Lanes,
    blocks,
    lane_max,
    lane_sum,
    maximum,
    minimum,
    spread,
    sqrt,
    where,
)
from hedgerow.numerics.special import exp

# Entries of `Bank.numbers`. Only a custom loss uses ERROR and SQUARED_SLOPE.
LOWEST, HIGHEST, NOISE, PEAK, ERROR, SQUARED_SLOPE, N_NUMBERS = range(7)
_LANES = np.arange(float(WIDTH))

_NOISE_WINDOW = 50.0  # Rows.
_USUAL = 25.0  # A loss up to this many times the recent mean is no outlier.
_PEAK_WINDOW = 1000.0
_RAREST = 0.01  # A calm spell does not make the mixture forget errors that come this often.
_SHARE = 1e-3
_RATE = 0.5  # Over the recent mean loss, this is Bayes' rule for Gaussian noise.
_REACH, _TRUST = 0.25, 0.01
_HINGE_SHARPNESS = 3.0
_QUANTILE_STRIDE = 2.0  # Laplace noise would need 1; a step too long costs less than one too short.


@inline
def _moderation(variance: Lanes) -> Lanes:
    """The mean of a sigmoid under a Gaussian is close to the sigmoid at this share of the mean."""
    return 1.0 / sqrt(1.0 + math.pi / 8 * variance)


@inline
def _variance(bank: Bank, k: Any) -> Lanes:
    return bank.members[b.HEAD_VARIANCE][k] + bank.members[b.TAIL_VARIANCE][k]


@replaceable
def _typical_error(loss: Loss, bank: Bank) -> Any:
    return math.sqrt(bank.numbers[NOISE]) if loss.curvature else bank.numbers[NOISE]


@inline
def _advice(bank: Bank, k: Any, loss: Loss) -> Lanes:
    """Return the members' scores for the measured row, made safe."""
    scores = bank.members[b.SCORE][k]
    if loss.log_odds:
        return scores * _moderation(_variance(bank, k))
    if loss.classifies:
        return scores
    low, high, error = bank.numbers[LOWEST], bank.numbers[HIGHEST], _typical_error(loss, bank)
    # The better the fit so far, the further it is trusted beyond the targets seen.
    reach = (high - low) * (_REACH + _TRUST * (high - low) / error) if error > 0.0 else 0.0
    return minimum(maximum(scores, low - reach), high + reach)


@inline
def _mixed(bank: Bank) -> float:
    score = 0.0
    for k in blocks(WIDTH):
        score = lane_sum(bank.members[b.WEIGHT][k] * bank.members[b.ADVICE][k])
    return score


@inline
def _score(bank: Bank, loss: Loss) -> float:
    for k in blocks(WIDTH):
        bank.members[b.ADVICE][k] = _advice(bank, k, loss)
    return bank.members[b.ADVICE, 0] if fallback.is_falling_back(bank.race) else _mixed(bank)


@inline
def _track_noise(bank: Bank, suffered: float, target: float) -> float:
    """Follow the size of the errors, and return the largest loss to believe in this round.

    Each outlier raises that limit for a while, so errors that recur come to be believed.
    """
    numbers = bank.numbers
    limit = max(_USUAL * numbers[NOISE], 3.0 * numbers[PEAK])
    if limit == 0.0:
        limit = suffered
    window = min(bank.counts[b.ROUNDS], _NOISE_WINDOW)
    numbers[NOISE] += (min(suffered, limit) - numbers[NOISE]) / window
    kept = 1.0 - 1.0 / min(1.0 + bank.counts[b.ROUNDS] / 4, _PEAK_WINDOW)
    numbers[PEAK] = max(kept * numbers[PEAK], min(suffered, _USUAL / 3.0 * limit))
    numbers[LOWEST], numbers[HIGHEST] = min(numbers[LOWEST], target), max(numbers[HIGHEST], target)
    return limit  # type: ignore[no-any-return]


@inline
def _reweigh(bank: Bank, k: Any, losses: Lanes, rate: float) -> None:
    """Share, then weigh: a member that is far off gets no say at all, yet can come back."""
    shared = (1.0 - _SHARE) * bank.members[b.WEIGHT][k] + _SHARE / WIDTH
    weights = shared * exp(-rate * (losses + lane_max(-losses)))
    bank.members[b.WEIGHT][k] = weights / lane_sum(weights)


@inline
def _class_evidence(loss: Loss, scores: Lanes, variance: Lanes, target: float) -> tuple[Any, Any]:
    """Match the posterior's moments. The hinge is smoothed into a steep, shifted logistic loss."""
    sharpness = _HINGE_SHARPNESS if loss.kinked else 1.0
    steep = sharpness * _moderation(sharpness * sharpness * variance)
    doubt = sigmoid(steep * ((1.0 if loss.kinked else 0.0) - target * scores))
    shrink = steep * steep * doubt * (1.0 - doubt) / sharpness
    return shrink / (1.0 - shrink * variance), steep * target * doubt / sharpness


@inline
def _level(loss: Loss) -> float:
    return loss.level if loss.level else 0.5


@replaceable
def _stride(loss: Loss, bank: Bank) -> float:
    """Return the inverse of the curvature that one unit of precision stands for."""
    if loss.classifies:
        return 1.0
    if loss.curvature:
        return 0.5
    balance = _level(loss) * (1.0 - _level(loss)) if loss.level else 1.0
    return _QUANTILE_STRIDE * bank.numbers[NOISE] / balance  # type: ignore[no-any-return]


@replaceable
def _evidence(loss: Loss, bank: Bank, k: Any, target: float, limit: float) -> tuple[Any, Any]:
    """Return the precision that the row adds, and the step along P x."""
    scores, variance = bank.members[b.SCORE][k], _variance(bank, k)
    if loss.classifies:
        return _class_evidence(loss, scores, variance, target)
    error, suffered = target - scores, values(loss, scores, target)
    belief = where(suffered > limit, limit / suffered, 1.0)
    # A wild feature would add precision by its square, so belief falls faster than that.
    belief = belief * belief
    if loss.curvature:
        return belief, belief * error / (1.0 + belief * variance)
    belief = belief * belief
    stride = _stride(loss, bank) * (1.0 if loss.level else 2.0)
    pull = stride * where(error > 0.0, _level(loss), 1.0 - _level(loss))
    size = minimum(sqrt(belief) * pull / (1.0 + belief * variance), abs(error) / variance)
    return belief, where(error > 0.0, size, -size)


@replaceable
def _track_shape(loss: Loss, bank: Bank, score: float, target: float, believed: float) -> None:
    """A named loss's curvature and typical error follow from its mean alone."""


@replaces(_track_shape)
def _custom_shape(loss: Loss, bank: Bank, score: float, target: float, believed: float) -> None:
    numbers, window = bank.numbers, min(bank.counts[b.ROUNDS], _NOISE_WINDOW)
    squared = believed * slope(loss, score, target) ** 2
    numbers[SQUARED_SLOPE] += (squared - numbers[SQUARED_SLOPE]) / window
    numbers[ERROR] += (believed * abs(score - target) - numbers[ERROR]) / window


@replaces(_typical_error)
def _custom_error(loss: Loss, bank: Bank) -> Any:
    return bank.numbers[ERROR]


@replaces(_stride)
def _custom_stride(loss: Loss, bank: Bank) -> Any:
    """For the square, absolute and pinball losses this comes to the strides above."""
    squared = bank.numbers[SQUARED_SLOPE]
    return 2.0 * bank.numbers[NOISE] / squared if squared > 1e-280 else 0.0


@replaces(_evidence)
def _custom_evidence(loss: Any, bank: Bank, k: Any, target: float, limit: float) -> tuple[Any, Any]:
    scores, variance = bank.members[b.SCORE][k], _variance(bank, k)
    # The user's functions see only scores that were made safe.
    safe, error = _advice(bank, k, loss), target - scores
    suffered, pull = values(loss, safe, target), -in_lanes(loss, GRADIENT, safe, target)
    belief = where(suffered > limit, limit / suffered, 1.0)
    belief = belief * belief
    size = belief * _stride(loss, bank) * abs(pull) / (1.0 + belief * variance)
    size = where(pull * error > 0.0, minimum(size, abs(error) / variance), size)
    return belief, where(pull > 0.0, size, -size)


@routine
def _begin(bank: Bank, target: float) -> None:
    """Take the first target as the intercept, as a flat prior would."""
    bank.numbers[LOWEST] = bank.numbers[HIGHEST] = target
    for k in blocks(WIDTH):
        bank.means[0][k] = spread(target)
        bank.variances[0][k] = spread(1.0)


@inline
def _first(lanes: Lanes) -> float:
    first = 0.0
    for k in blocks(WIDTH):
        first = lane_sum(where(_LANES[k] == 0.0, lanes, 0.0))
    return first


@inline
def _learn(bank: Bank, loss: Loss, lesson: Lesson, row: int, audit: a.Audit) -> None:
    """Learn the row that was just scored."""
    rows, target, auditing = lesson.rows, lesson.targets[row], len(audit.comparator) > 0
    if bank.counts[b.TAIL] and not bank.counts[b.CLOSED]:
        b.admit(bank, rows, row)
        b.measure(bank, rows, row, True)
    if auditing:
        a.open_row(bank, audit)
    if bank.counts[b.ROUNDS] == 0 and not loss.classifies:
        _begin(bank, target)
        bank.counts[b.ROUNDS] = 1
        return
    mixed = _mixed(bank)
    suffered = value(loss, mixed, target)
    for k in blocks(WIDTH):
        losses = values(loss, bank.members[b.ADVICE][k], target)
        fallback.record(bank.race, suffered - _first(losses))
        limit, rate = math.inf, 1.0
        if not loss.classifies:
            limit = _track_noise(bank, suffered, target)
            noise = max(bank.numbers[NOISE], _RAREST * bank.numbers[PEAK])
            believed = limit / suffered if suffered > limit else 1.0
            _track_shape(loss, bank, mixed, target, believed)
            rate = _RATE / noise * believed if noise > 1e-280 else 0.0
        _reweigh(bank, k, losses, rate)
        b.rescale(bank, rows, row)
        precision, step = _evidence(loss, bank, k, target, limit)
        if auditing:
            noted, stride = audit.rows[a.latest(audit)], _stride(loss, bank)
            noted[a.SAFE], noted[a.STEP] = _first(_advice(bank, k, loss)), _first(step)
            noted[a.PRECISION] = _first(precision)
            noted[a.CURVATURE] = 1.0 / stride if stride > 1e-150 else 0.0
            a.before_step(bank, audit)
        b.observe(bank, k, precision, step)
        if auditing:
            a.after_step(bank, audit)
        b.recentre(bank, k)
        b.forget(bank, k)
    bank.counts[b.ROUNDS] += 1


@kernel
def play(bank: Bank, loss: Loss, lesson: Lesson, audit: a.Audit) -> None:
    for row in range(lesson.first, lesson.rows.size):
        due = row - lesson.delay
        learning = due >= 0 and not math.isnan(lesson.targets[due])
        b.measure_inline(bank, lesson.rows, row, loss.log_odds or (learning and due == row))
        lesson.scores[row] = _score(bank, loss)
        if bank.counts[b.CLOSED] and row + 2 < len(lesson.rows.starts):
            b.look_ahead(bank, lesson.rows, row + 1)
        if learning:
            if due != row:
                b.measure(bank, lesson.rows, due, True)
            lesson.fresh[due] = _score(bank, loss) if due != row else lesson.scores[row]
            _learn(bank, loss, lesson, due, audit)
