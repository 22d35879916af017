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
def rotate(first: Floats, second: Floats, cosine: float, sine: float) -> None:
    for k in blocks(len(first)):
        turned = cosine * first[k] + sine * second[k]
        second[k] = cosine * second[k] - sine * first[k]
        first[k] = turned


@inline
def whiten(root: Floats, v: Floats, whitened: Floats) -> float:
    """Write S'v, and return its squared length, which is v' inverse(H) v."""
    n = len(v)
    for k in blocks(len(whitened)):
        total = spread(0.0)
        for i in range(n % 4):
            total = total + v[i] * root[i][k]
        whitened[k] = total
    for i in range(n % 4, n, 4):
        a, b, c, d = v[i], v[i + 1], v[i + 2], v[i + 3]
        for k in blocks(len(whitened)):
            first = a * root[i][k] + b * root[i + 1][k]
            whitened[k] += first + (c * root[i + 2][k] + d * root[i + 3][k])
    return dot(whitened, whitened)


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
    # Four rows share each load of `whitened`. Backwards, as the last rows are the nearest in cache.
    for i in range(len(v) - 4, -1, -4):
        a = b = c = d = spread(0.0)
        for k in blocks(len(whitened)):
            w = whitened[k]
            a, b = a + w * root[i][k], b + w * root[i + 1][k]
            c, d = c + w * root[i + 2][k], d + w * root[i + 3][k]
        p, q, r, s = lane_sum(a), lane_sum(b), lane_sum(c), lane_sum(d)
        for k in blocks(len(whitened)):
            w = shrink * whitened[k]
            root[i][k] -= p * w
            root[i + 1][k] -= q * w
            root[i + 2][k] -= r * w
            root[i + 3][k] -= s * w
        out[i], out[i + 1], out[i + 2], out[i + 3] = p * kept, q * kept, r * kept, s * kept
    for i in range(len(v) % 4):
        solved = dot(whitened, root[i])
        add_multiple(root[i], -shrink * solved, whitened)
        out[i] = solved * kept
    return square
