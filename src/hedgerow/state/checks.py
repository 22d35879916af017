"""Checks of restored numbers. Each raises ValueError, which `blaming` reports as damage."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def check_indices(indices: NDArray[Any], size: int) -> None:
    """Compiled code trusts its indices, so saved ones are checked."""
    if indices.size and not 0 <= indices.min() <= indices.max() < size:
        raise ValueError("an index is out of range")


def require(holds: object, what: str) -> None:
    if not holds:
        raise ValueError(f"no run leaves such {what}")


def check_within(
    name: str, array: NDArray[Any], low: float, high: float, blank: float | None = None
) -> None:
    """`blank` is a value that stands for none."""
    if array.size and not low <= array.min() <= array.max() <= high:
        strays = array[~((array >= low) & (array <= high))]
        excused = blank is not None and np.array_equal(strays, np.full_like(strays, blank), True)
        require(excused, name)
