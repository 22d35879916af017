"""Reductions over one row of experts, for compiled code."""

import numpy as np

from hedgerow.numerics.arrays import Floats
from hedgerow.numerics.jit import inline
from hedgerow.numerics.lanes import blocks, lane_max, lane_sum, maximum, spread, where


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
