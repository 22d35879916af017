"""For the aggregating algorithm: each mixable loss's rate, and a forecast within its mix loss.

Advice has the shape (rounds, experts, width), and weights (rounds, experts). Width is 1 for a
number, the count of classes for probabilities, and that of grid points for a distribution function.
"""

import numpy as np

from hedgerow.errors import InputError
from hedgerow.losses import LOG_FLOOR, PROBABILITY_LOSSES
from hedgerow.numerics.arrays import Floats

MIXABLE = ("log", "square", "brier", "crps")

Bounds = tuple[float, float]


def mixable_rate(loss: str, bounds: Bounds) -> float:
    span = bounds[1] - bounds[0]
    return {"log": 1.0, "brier": 1.0, "square": 2 / span**2, "crps": 2 / span}[loss]


def _targets(loss: str, bounds: Bounds, outcomes: Floats, width: int) -> Floats:
    """Return the perfect forecast of each outcome, as (rounds, 1, width)."""
    y = outcomes[:, None, None]
    if loss in PROBABILITY_LOSSES:
        allowed = np.isin(outcomes, np.arange(max(width, 2)))
        expected = f"a whole number from 0 to {max(width, 2) - 1}"
        targets = y if width == 1 else y == np.arange(width)
    else:
        allowed = (outcomes >= bounds[0]) & (outcomes <= bounds[1])
        expected = f"within the bounds [{bounds[0]:g}, {bounds[1]:g}]"
        midpoints = bounds[0] + (bounds[1] - bounds[0]) * (np.arange(width) + 0.5) / width
        targets = y if loss == "square" else y <= midpoints
    if not allowed.all():
        row = int(np.argmin(allowed))
        raise InputError(f"the outcome in row {row} is {outcomes[row]}; it must be {expected}")
    return targets.astype(float)


def check_advice(loss: str, bounds: Bounds, advice: Floats) -> None:
    """Refuse forecasts that the loss is not defined for. NaN means asleep."""
    low, high = bounds if loss == "square" else (0.0, 1.0)
    width = advice.shape[2]
    if loss == "square" and width != 1:
        raise InputError("square loss takes one number per expert")
    faults = {
        f"lies outside [{low:g}, {high:g}]": ((advice < low) | (advice > high)).any(axis=2),
        "is partly NaN": np.isnan(advice).any(axis=2) & ~np.isnan(advice).all(axis=2),
    }
    if loss in PROBABILITY_LOSSES and width > 1:
        faults["does not sum to 1"] = np.abs(advice.sum(axis=2) - 1) > 1e-9
    for cause, faulty in faults.items():
        if faulty.any():
            row, expert = np.argwhere(faulty)[0]
            raise InputError(f"the advice of expert {expert} in row {row} {cause}")


def expert_losses(loss: str, bounds: Bounds, advice: Floats, outcomes: Floats) -> Floats:
    width = advice.shape[2]
    targets = _targets(loss, bounds, outcomes, width)
    if loss == "log":
        hit = (advice * targets).sum(axis=2) if width > 1 else 1 - np.abs(advice - targets)[..., 0]
        return -np.log(hit + LOG_FLOOR * (1 - hit))  # type: ignore[no-any-return]
    factor = {"square": 1, "brier": 2 if width == 1 else 1, "crps": np.ptp(bounds) / width}[loss]
    return factor * ((advice - targets) ** 2).sum(axis=2)  # type: ignore[no-any-return]


def substitute(loss: str, bounds: Bounds, advice: Floats, weights: Floats) -> Floats:
    """Return forecasts whose loss is at most the weights' mix loss, whatever the outcome."""
    advice = np.nan_to_num(advice)
    weights = np.where(weights.any(axis=1, keepdims=True), weights, np.nan)

    def mean(values: Floats) -> Floats:
        return np.einsum("tk,tkc->tc", weights, values)  # type: ignore[no-any-return]

    if loss == "log":
        return mean(advice)
    if loss == "brier" and advice.shape[2] > 1:
        # The projection of -g / 2 onto the simplex, where g is the mix loss of each outcome.
        point = np.log(mean(np.exp(2 * advice - (advice**2).sum(axis=2, keepdims=True)))) / 2
        sums = np.cumsum(-np.sort(-point, axis=1), axis=1)
        level = ((sums - 1) / np.arange(1, point.shape[1] + 1)).max(axis=1, keepdims=True)
        return np.maximum(point - level, 0.0)  # type: ignore[no-any-return]
    # The rest are the square loss on [0, 1]: once, or at each point of a distribution function.
    low, high = bounds if loss == "square" else (0.0, 1.0)
    unit = np.clip((advice - low) / (high - low), 0, 1)
    odds = mean(np.exp(-2 * (1 - unit) ** 2)) / mean(np.exp(-2 * unit**2))
    return low + (high - low) * np.clip(0.5 + np.log(odds) / 4, 0, 1)
