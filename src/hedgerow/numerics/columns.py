"""Move a large table's columns about, on two cores."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hedgerow.numerics.arrays import Floats, Ints
from hedgerow.numerics.threads import in_halves

_TILE = 32_768  # Cells that are turned while they are in the cache.


def side_by_side(columns: Sequence[Floats]) -> Floats:
    matrix = np.empty((len(columns[0]), len(columns)))
    height = max(_TILE // len(columns), 2048)

    def fill(span: slice) -> None:
        for first in range(span.start, span.stop, height):
            rows = slice(first, min(first + height, span.stop))
            matrix[rows] = np.array([column[rows] for column in columns]).T

    in_halves(fill, len(matrix), len(columns))
    return matrix


def reordered(arrays: Sequence[NDArray[Any]], order: Ints) -> list[NDArray[Any]]:
    """Return `array[order]` for each array."""
    results = [np.empty((len(order), *array.shape[1:]), array.dtype) for array in arrays]

    def fill(span: slice) -> None:
        for array, result in zip(arrays, results, strict=True):
            array.take(order[span], axis=0, out=result[span], mode="wrap")  # "raise" would buffer.

    in_halves(fill, len(order), 1)
    return results
