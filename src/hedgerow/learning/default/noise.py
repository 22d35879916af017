"""The range of the targets and the size of the errors: the default's units, and its guards."""

import math
from typing import Any

from hedgerow.losses import Loss
from hedgerow.losses.margins import slope, value
from hedgerow.numerics.arrays import Record, record_type
from hedgerow.numerics.jit import called, inline
from hedgerow.numerics.lanes import Lanes, maximum, minimum

# For classes, only the first two are kept.
NOISE = record_type(
    rounds=int,  # How many rows have been learned,
    mean_weight=float,  # and their mean weight.
    lowest=float,  # Of the targets.
    highest=float,
    varied=int,  # Whether they have had more than two values.
    mean_loss=float,  # Of the mixture's recent losses.
    peak=float,
    limit=float,  # The largest loss to believe in this round.
    error=float,  # Two more recent means, which only a custom loss needs.
    squared_slope=float,
)

_WINDOW, _PEAK_WINDOW = 50.0, 1000.0  # Rows.
_USUAL = 25.0  # A loss up to this many times the recent mean is no outlier.
_REACH, _TRUST = 0.25, 0.01


@inline
def relative_weight(noise: Record, weight: float) -> float:
    """Take in a row's weight, and return it over the mean so far, so that its unit cancels."""
    if weight == noise.mean_weight:
        return 1.0
    noise.mean_weight += (weight - noise.mean_weight) / (noise.rounds + 1)
    return weight / noise.mean_weight  # type: ignore[no-any-return]


@inline
def track(noise: Record, loss: Loss, score: float, target: float, suffered: float) -> float:
    """Take in the mixture's score and its loss. Return the share of that loss which is believed.

    Each outlier raises the limit for a while, so errors that recur come to be believed.
    """
    noise.limit = limit = max(_USUAL * noise.mean_loss, 3.0 * noise.peak) or suffered
    noise.mean_loss += (min(suffered, limit) - noise.mean_loss) / min(noise.rounds, _WINDOW)
    kept = 1.0 - 1.0 / min(1.0 + noise.rounds / 4, _PEAK_WINDOW)
    noise.peak = max(kept * noise.peak, min(suffered, _USUAL / 3.0 * limit))
    if noise.lowest < noise.highest and target != noise.lowest and target != noise.highest:
        noise.varied = 1
    noise.lowest, noise.highest = min(noise.lowest, target), max(noise.highest, target)
    believed: float = limit / suffered if suffered > limit else 1.0
    if loss.custom:  # A named loss's curvature and typical error follow from its mean alone.
        window, squared = min(noise.rounds, _WINDOW), believed * slope(loss, score, target) ** 2
        noise.squared_slope += (squared - noise.squared_slope) / window
        noise.error += (believed * abs(score - target) - noise.error) / window
    return believed


@called
def follow(noise: Record, loss: Loss, score: float, target: float) -> float:
    """Like `track`, for a record that counts its own rounds."""
    believed = 1.0
    if noise.rounds:
        believed = track(noise, loss, score, target, value(loss, score, target))
    else:
        noise.lowest = noise.highest = target
    noise.rounds += 1
    return believed


@inline
def clipped(noise: Record, loss: Loss, scores: Lanes) -> Lanes:
    """Return a quantity's scores, kept near the targets seen: further out, the better the fit.

    Targets of one sign, such as counts, keep scores to that sign, and two values keep them between.
    """
    if loss.classifies:
        return scores
    low, high, error = noise.lowest, noise.highest, typical_error(loss, noise)
    reach = (high - low) * (_REACH + _TRUST * (high - low) / error) if error > 0.0 else 0.0
    reach *= noise.varied
    least = max(low - reach, 0.0) if low >= 0.0 else low - reach
    most = min(high + reach, 0.0) if high <= 0.0 else high + reach
    return minimum(maximum(scores, least), most)


@inline
def typical_error(loss: Loss, noise: Record) -> Any:
    if loss.custom:
        return noise.error
    return math.sqrt(noise.mean_loss) if loss.curvature else noise.mean_loss
