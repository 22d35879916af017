"""Reductions over one row of experts, for compiled code."""

import numpy as np

from hedgerow.numerics.arrays import Floats
from hedgerow.numerics.jit import inline, routine
from hedgerow.numerics.lanes import blocks, inside, lane_max, lane_sum, maximum, spread, where


@inline
def largest_awake(numbers: Floats, prior: Floats) -> float:
    """Return the largest number among the experts whose prior is positive."""
    largest = spread(-np.inf)
    for k in blocks(len(numbers)):
        largest = maximum(where(prior[k] > 0.0, numbers[k], -np.inf), largest)
    return lane_max(largest)


@inline
def dot(first: Floats, second: Floats) -> float:
    total = spread(0.0)
    for k in blocks(len(first)):
        total += first[k] * second[k]
    return lane_sum(total)


@inline
def extremes(advice: Floats) -> tuple[float, float]:
    """Return the lowest and the highest awake forecast."""
    high, minus_low = spread(-np.inf), spread(-np.inf)
    for k in blocks(len(advice)):
        numbers = where(inside(k), advice[k], np.nan)
        high, minus_low = maximum(numbers, high), maximum(-numbers, minus_low)
    return -lane_max(minus_low), lane_max(high)


@routine
def middle_pair(numbers: Floats) -> tuple[float, float]:
    """Return the two middle numbers, alike if the count is odd. Quickselect reorders them."""
    first, last, middle = 0, len(numbers) - 1, len(numbers) // 2
    while first < last:
        pivot, i, j = numbers[middle], first, last
        while i <= j:
            while numbers[i] < pivot:
                i += 1
            while numbers[j] > pivot:
                j -= 1
            if i <= j:
                numbers[i], numbers[j] = numbers[j], numbers[i]
                i, j = i + 1, j - 1
        first, last = i if j < middle else first, j if middle < i else last
    high = numbers[middle]
    return high if len(numbers) % 2 else extremes(numbers[:middle])[1], high
