"""Rank-one updates of an inverse matrix, kept as a square root S with S S' = inverse of H.

This is Potter's form. Updating the inverse itself loses positivity within thousands of rounds once
the data's scales differ by 1e8. Rows of S may be padded with zeros to a whole number of lanes.
"""

import math

from hedgerow.numerics.arrays import Floats
from hedgerow.numerics.jit import inline
from hedgerow.numerics.lanes import WIDTH, blocks, lane_sum, spread
from hedgerow.numerics.reductions import dot


def padded(size: int) -> int:
    return -(-size // WIDTH) * WIDTH


@inline
def add_multiple(total: Floats, factor: float, vector: Floats) -> None:
    for k in blocks(len(total)):
        total[k] = total[k] + factor * vector[k]


@inline
def set_multiple(out: Floats, factor: float, vector: Floats) -> None:
    for k in blocks(len(out)):
        out[k] = factor * vector[k]


@inline
def whiten(root: Floats, v: Floats, whitened: Floats) -> float:
    """Write S'v, and return its squared length, which is v' inverse(H) v."""
    square, n = spread(0.0), len(v)
    for k in blocks(len(whitened)):
        even, odd = spread(0.0), spread(0.0)  # Two sums, so that neither waits for the other.
        for i in range(n // 2):
            even = even + v[2 * i] * root[2 * i][k]
            odd = odd + v[2 * i + 1] * root[2 * i + 1][k]
        if n % 2:
            even = even + v[n - 1] * root[n - 1][k]
        whitened[k] = even + odd
        square = square + whitened[k] * whitened[k]
    return lane_sum(square)


@inline
def solve(root: Floats, v: Floats, whitened: Floats, out: Floats) -> None:
    """Write inverse(H) v."""
    whiten(root, v, whitened)
    for i in range(len(v)):
        out[i] = dot(whitened, root[i])


@inline
def add_outer(root: Floats, weight: float, v: Floats, whitened: Floats, out: Floats) -> float:
    """Add `weight` v v' to H. Write the new inverse(H) v, and return the old v' inverse(H) v."""
    square = whiten(root, v, whitened)
    grown = 1.0 + weight * square
    shrink, kept = weight / (grown + math.sqrt(grown)), 1.0 / grown
    for i in range(len(v)):
        solved = dot(whitened, root[i])
        add_multiple(root[i], -shrink * solved, whitened)
        out[i] = solved * kept
    return square
