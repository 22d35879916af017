"""Checks on what users pass to an expert learner. They run before any state changes."""

import math
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hedgerow.errors import InputError, suggestion
from hedgerow.numerics.arrays import Floats, owned
from hedgerow.numerics.jit import kernel
from hedgerow.numerics.lanes import any_lane, blocks, inside, spread, where

# Sums of squared losses stay finite below this.
LARGEST_LOSS = 1e145
ANY_RANGE = (-LARGEST_LOSS, LARGEST_LOSS)
# With no mass below this share of the total, no weight can overflow.
SMALLEST_MASS = 1e-100

_LARGEST_GRID = 64_000_000  # Pairs of a rate and an expert.
_NO_CONFIDENCE = np.zeros((0, 0))


def as_floats(given: ArrayLike, name: str, shape: tuple[int, ...] | None = None) -> Floats:
    try:
        array = np.asarray(given, dtype=np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers: {error}") from None
    if shape is not None and array.shape != shape:
        raise InputError(f"{name} must have shape {shape}, not {array.shape}")
    return array


def checked_count(given: object, name: str, most: int, least: int = 1) -> int:
    if not isinstance(given, Integral) or not least <= int(given) <= most:
        raise InputError(f"{name} must be a whole number from {least} to {most:,}, not {given!r}")
    return int(given)


def check_grid_size(n_rates: int, n_experts: int) -> None:
    if n_rates * n_experts > _LARGEST_GRID:
        most = _LARGEST_GRID // n_rates
        raise InputError(f"with {n_rates:,} rates, n_experts must be at most {most:,}")


def checked_positive(given: object, name: str) -> float:
    if not isinstance(given, Real) or not 0 < float(given) < math.inf:
        raise InputError(f"{name} must be a positive number, not {given!r}")
    return float(given)


def checked_choice(given: object, name: str, choices: Sequence[str]) -> str:
    if not isinstance(given, str) or given not in choices:
        raise InputError(f"unknown {name} {given!r}; {suggestion(str(given), choices)}")
    return given


def checked_within(given: ArrayLike, size: int, name: str, limits: tuple[float, float]) -> Floats:
    vector = as_floats(given, name, (size,)).copy()
    check_range(vector[None], limits, name)
    return vector


def checked_masses(given: ArrayLike, n_experts: int, name: str) -> Floats:
    """Return non-negative masses scaled to sum to 1."""
    masses = as_floats(given, name, (n_experts,))
    if not (np.isfinite(masses).all() and masses.min() >= 0 and masses.max() > 0):
        raise InputError(f"{name} must be finite, not negative, and not all 0")
    masses = masses / masses.max()
    if name == "prior" and masses[masses > 0].min() < SMALLEST_MASS:
        raise InputError(f"a prior mass must be 0 or at least {SMALLEST_MASS:g} of the largest")
    return masses / masses.sum()  # type: ignore[no-any-return]


@kernel
def all_within(numbers: Floats, low: float, high: float) -> bool:
    faults = spread(0.0)
    for k in blocks(len(numbers)):
        faults += where((numbers[k] >= low) & (numbers[k] <= high), 0.0, where(inside(k), 1.0, 0.0))
    return not any_lane(faults > 0.0)


def check_range(matrix: Floats, limits: tuple[Any, Any], name: str) -> None:
    """Each of the two `limits` is one number, or one per expert."""
    low, high = limits
    if not np.ndim(low) and all_within(matrix.ravel(), low, high):
        return
    for row, expert in np.argwhere(~((matrix >= low) & (matrix <= high)))[:1]:
        low, high = (np.broadcast_to(limit, matrix.shape)[row, expert] for limit in limits)
        place = f"expert {expert}" + (f" in row {row}" if len(matrix) > 1 else "")
        raise InputError(f"{name} of {place} is {matrix[row, expert]}, outside [{low:g}, {high:g}]")


@kernel
def admit(losses: Floats, confidence: Floats, low: Floats, high: Floats, out: Floats) -> bool:
    """Copy rows of losses with 0 for the sleepers, and tell whether all is then in its range."""
    faults = spread(0.0)
    for row in range(len(losses)):
        for k in blocks(len(low)):
            awake = confidence[row][k]
            loss = where(awake > 0.0, losses[row][k], 0.0)
            out[row][k] = loss
            fine = (loss >= low[k]) & (loss <= high[k]) & (awake >= 0.0) & (awake <= 1.0)
            faults += where(fine, 0.0, 1.0)
    return not any_lane(faults > 0.0)


def checked_rounds(
    losses: ArrayLike, awake: ArrayLike | None, n_experts: int, limits: tuple[float, float]
) -> tuple[Floats, Floats]:
    """Return the losses and the confidences in the driver's form."""
    matrix = as_floats(losses, "losses")
    if matrix.ndim != 2 or matrix.shape[1] != n_experts:
        raise InputError(f"losses must have shape (rounds, {n_experts}), not {matrix.shape}")
    matrix = owned(matrix)
    if awake is None:
        check_range(matrix, limits, "the loss")
        return matrix, _NO_CONFIDENCE
    confidence, blanked = owned(as_floats(awake, "awake", matrix.shape)), np.empty_like(matrix)
    low, high = (np.full(n_experts, float(limit)) for limit in limits)
    if not admit(matrix, confidence, low, high, blanked):
        check_range(confidence, (0.0, 1.0), "awake")
        check_range(blanked, limits, "the loss")
    return blanked, confidence
