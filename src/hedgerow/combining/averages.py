"""The mean and the median of each row's awake experts, and the weights that they amount to."""

import numpy as np

from hedgerow.losses import Loss, target_of, value
from hedgerow.losses.custom import raise_faults
from hedgerow.numerics.arrays import Floats, Ints
from hedgerow.numerics.jit import kernel

AVERAGES = ("mean", "median")
_CELLS_AT_ONCE = 1 << 18


def medians(advice: Floats) -> Floats:
    """Return the median over the last axis, leaving out NaN; NaN if that leaves nothing."""
    rising, count = np.sort(advice), (advice == advice).sum(axis=-1, keepdims=True)
    low, high = (np.take_along_axis(rising, i, -1)[..., 0] for i in ((count - 1) // 2, count // 2))
    return 0.5 * (low + high)


def means(advice: Floats) -> Floats:
    """As `medians`."""
    with np.errstate(invalid="ignore"):
        return np.nansum(advice, axis=-1) / (advice == advice).sum(axis=-1)  # type: ignore[no-any-return]


@kernel
def _summed_loss(loss: Loss, forecasts: Floats, outcome: Floats) -> float:
    total, width = 0.0, forecasts.shape[1]
    for i in range(len(outcome)):
        for c in range(width):
            total += value(loss, forecasts[i, c], target_of(outcome[i], c, width))
    return total


def median_loss(loss: Loss, advice: Floats, outcome: Floats, masses: Floats, cells: Ints) -> float:
    """Sum the median's loss on these cells. NaN for many classes: medians do not sum to 1."""
    if advice.shape[1] > 2:
        return np.nan
    total, counted = 0.0, slice(None) if masses.all() else masses > 0
    for some in np.array_split(cells, 1 + len(cells) * len(masses) // _CELLS_AT_ONCE):
        total += _summed_loss(loss, medians(advice[some][..., counted]), outcome[some])
    raise_faults(loss)
    return total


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
