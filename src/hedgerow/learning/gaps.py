"""Fill the gaps in features from their past.

A missing value becomes its column's running mean. A column that begins with missing values is
measured from its first value, so that the zeros standing in for those say nothing.
"""

import math

from hedgerow.learning.rows import FeatureRows, coefficient_at, span
from hedgerow.numerics.arrays import Floats, Records, record_type
from hedgerow.numerics.jit import kernel
from hedgerow.numerics.lanes import blocks, lane_max, maximum, prefetch, spread

LARGEST = 1e100  # Sums of squares stay finite below this.
_TILE = 8  # Rows that are summed in registers.
HISTORY = record_type(  # Of one feature.
    count=float,
    total=float,
    offset=float,  # What is subtracted from each value.
    waiting=float,  # 1 while it has had only missing values.
)


@kernel
def add_columns(matrix: Floats, totals: Floats) -> float:
    """Add each row to `totals`, and return the largest magnitude among the numbers."""
    largest = spread(0.0)
    for first in range(0, len(matrix), _TILE):
        tile, coming = matrix[first : first + _TILE], matrix[first + _TILE : first + 2 * _TILE]
        for k in blocks(len(totals)):
            total, top = totals[k], spread(0.0)
            for row in range(len(coming)):
                prefetch(coming[row], k)
            for row in range(len(tile)):
                total, top = total + tile[row][k], maximum(abs(tile[row][k]), top)
            totals[k], largest = total, maximum(top, largest)
    return lane_max(largest)


@kernel
def fill(rows: FeatureRows, history: Records, remember: bool) -> int:
    """Fill the gaps in place. If a value is too large, change nothing and return its position."""
    for position in range(span(rows, rows.size - 1)[1] if rows.size else 0):
        if abs(rows.values[position]) > LARGEST:
            return position
    for row in range(rows.size):
        start, stop = span(rows, row)
        for position in range(start, stop):
            past, number = history[coefficient_at(rows, position, start) - 1], rows.values[position]
            count = past.count
            if math.isnan(number):
                number = past.total / count if count else 0.0
                if remember and not count:
                    past.waiting = 1.0
            elif remember:
                if past.waiting:
                    past.offset, past.waiting = number, 0.0
                past.count = count + 1.0
                past.total += number
            rows.values[position] = number - past.offset
    return -1
