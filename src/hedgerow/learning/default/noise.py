"""The range of the targets and the size of the errors: the default's units, and its guards."""

import math
from typing import Any

from hedgerow.losses import Loss
from hedgerow.losses.margins import slope
from hedgerow.numerics.arrays import Record, record_type
from hedgerow.numerics.jit import inline
from hedgerow.numerics.lanes import Lanes, maximum, minimum

# For classes, only `rounds` is kept.
NOISE = record_type(
    rounds=int,  # How many rows have been learned.
    lowest=float,  # Of the targets,
    highest=float,
    mean_loss=float,  # and of the mixture's recent losses.
    peak=float,
    limit=float,  # The largest loss to believe in this round.
    error=float,  # Two more recent means, which only a custom loss needs.
    squared_slope=float,
)

_WINDOW, _PEAK_WINDOW = 50.0, 1000.0  # Rows.
_USUAL = 25.0  # A loss up to this many times the recent mean is no outlier.
_REACH, _TRUST = 0.25, 0.01


@inline
def track(noise: Record, loss: Loss, score: float, target: float, suffered: float) -> float:
    """Take in the mixture's score and its loss. Return the share of that loss which is believed.

    Each outlier raises the limit for a while, so errors that recur come to be believed.
    """
    noise.limit = limit = max(_USUAL * noise.mean_loss, 3.0 * noise.peak) or suffered
    noise.mean_loss += (min(suffered, limit) - noise.mean_loss) / min(noise.rounds, _WINDOW)
    kept = 1.0 - 1.0 / min(1.0 + noise.rounds / 4, _PEAK_WINDOW)
    noise.peak = max(kept * noise.peak, min(suffered, _USUAL / 3.0 * limit))
    noise.lowest, noise.highest = min(noise.lowest, target), max(noise.highest, target)
    believed: float = limit / suffered if suffered > limit else 1.0
    if loss.custom:  # A named loss's curvature and typical error follow from its mean alone.
        window, squared = min(noise.rounds, _WINDOW), believed * slope(loss, score, target) ** 2
        noise.squared_slope += (squared - noise.squared_slope) / window
        noise.error += (believed * abs(score - target) - noise.error) / window
    return believed


@inline
def clipped(noise: Record, loss: Loss, scores: Lanes) -> Lanes:
    """Return a quantity's scores, kept near the targets seen: further out, the better the fit."""
    if loss.classifies:
        return scores
    low, high, error = noise.lowest, noise.highest, _typical_error(loss, noise)
    reach = (high - low) * (_REACH + _TRUST * (high - low) / error) if error > 0.0 else 0.0
    return minimum(maximum(scores, low - reach), high + reach)


@inline
def _typical_error(loss: Loss, noise: Record) -> Any:
    if loss.custom:
        return noise.error
    return math.sqrt(noise.mean_loss) if loss.curvature else noise.mean_loss
