"""The mean and the median of each row's awake experts, and the weights that they amount to."""

import numpy as np

from hedgerow.numerics.arrays import Floats

AVERAGES = ("mean", "median")


def medians(advice: Floats) -> Floats:
    """Return the median over the last axis, leaving out NaN; NaN if that leaves nothing."""
    rising, count = np.sort(advice), (advice == advice).sum(axis=-1, keepdims=True)
    low, high = (np.take_along_axis(rising, i, -1)[..., 0] for i in ((count - 1) // 2, count // 2))
    return 0.5 * (low + high)


def means(advice: Floats) -> Floats:
    """As `medians`."""
    with np.errstate(invalid="ignore"):
        return np.nansum(advice, axis=-1) / (advice == advice).sum(axis=-1)  # type: ignore[no-any-return]


def _even(chosen: Floats) -> Floats:
    return chosen / np.maximum(chosen.sum(axis=-1, keepdims=True), 1)  # type: ignore[no-any-return]


def mean_weights(advice: Floats) -> Floats:
    return _even(advice == advice)


def median_weights(advice: Floats) -> Floats:
    """Give half to the experts next below the median, and half to those next above. Ties share."""
    middle = medians(advice)[..., None]
    below = np.where(advice <= middle, advice, -np.inf).max(axis=-1, keepdims=True)
    above = np.where(advice >= middle, advice, np.inf).min(axis=-1, keepdims=True)
    return 0.5 * (_even(advice == below) + _even(advice == above))
