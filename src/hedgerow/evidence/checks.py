"""Checks on what users pass to a test. They run before any state changes."""

from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from hedgerow.errors import InputError
from hedgerow.experts.checks import as_floats
from hedgerow.numerics.arrays import Floats

ROUNDING = 1e-9
SLACK = 1e-6  # How far weights may be from summing to 1.


def checked_alpha(alpha: object) -> float:
    if not isinstance(alpha, Real) or not 1e-100 <= float(alpha) < 1:
        raise InputError(f"alpha must lie between 0 and 1, as in 0.05, not {alpha!r}")
    return float(alpha)


def checked_array(
    given: ArrayLike, name: str, shape: tuple[int | None, ...], low: float, high: float
) -> Floats:
    """Return numbers from `low` to `high` in this shape, where None stands for any length."""
    array = as_floats(given, name)
    fits = (want in (None, got) for want, got in zip(shape, array.shape, strict=True))
    if array.ndim != len(shape) or not all(fits):
        wanted = str(shape).replace("None", "any")
        raise InputError(f"{name} must have shape {wanted}, not {array.shape}")
    if array.size and not low <= array.min() <= array.max() <= high:
        place = tuple(np.argwhere(~((array >= low) & (array <= high)))[0].tolist())
        raise InputError(f"{name}{list(place)} is {array[place]}, outside [{low:g}, {high:g}]")
    return array


def checked_weights(given: ArrayLike, shape: tuple[int | None, ...]) -> Floats:
    weights = checked_array(given, "weights", shape, 0.0, 1.0 + ROUNDING)
    totals = weights.sum(axis=-1, keepdims=True)
    if (abs(totals - 1) > SLACK).any():
        raise InputError("each round's weights must sum to 1")
    return weights / totals  # type: ignore[no-any-return]
