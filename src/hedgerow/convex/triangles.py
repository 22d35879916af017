"""Eight covariance matrices at once, one per SIMD lane, each factored as U D U' (Bierman, 1977).

U is upper triangular with a unit diagonal, on which D is stored. The columns lie end to end in an
array of shape (dim (dim + 1) / 2, 8), so an update is one pass, and no lanes are ever summed. A
vector that differs by lane has the shape (dim, 8). `k` is the one block of eight.
"""

import math
from typing import Any

import numpy as np

from hedgerow.numerics.arrays import Floats, aligned_zeros
from hedgerow.numerics.jit import inline
from hedgerow.numerics.lanes import WIDTH, Lanes, spread


def new_triangles(shape: tuple[int, ...], dim: int, variance: float) -> Floats:
    triangles = aligned_zeros((*shape, column_start(dim), WIDTH))
    triangles[..., np.cumsum(np.arange(1, dim + 1)) - 1, :] = variance
    return triangles


@inline
def column_start(j: int) -> int:
    return j * (j + 1) // 2


@inline
def inner(vectors: Floats, x: Floats, size: int, k: Any) -> Lanes:
    """Return each lane's inner product with x, over the first `size` coordinates."""
    a = b = c = d = spread(0.0)
    for quarter in range(size // 4):
        i = 4 * quarter
        a, b = a + x[i] * vectors[i][k], b + x[i + 1] * vectors[i + 1][k]
        c, d = c + x[i + 2] * vectors[i + 2][k], d + x[i + 3] * vectors[i + 3][k]
    for i in range(size // 4 * 4, size):
        a = a + x[i] * vectors[i][k]
    return (a + b) + (c + d)


@inline
def multiply(triangle: Floats, x: Floats, out: Floats, k: Any) -> Lanes:
    """Write P x, and return x' P x."""
    square = spread(0.0)
    for j in range(len(x)):
        entries = triangle[column_start(j) :]
        turned = x[j] + inner(entries, x, j, k)
        scaled = entries[j][k] * turned
        square += scaled * turned
        for i in range(j):
            out[i][k] += scaled * entries[i][k]
        out[j][k] = scaled
    return square


@inline
def add_outer(triangle: Floats, factor: Lanes, x: Floats, out: Floats, k: Any) -> Lanes:
    """Add 2 (factor x)(factor x)' to inverse(P). The new P x is `out` times what is returned."""
    grown, kept = spread(1.0), spread(1.0)
    for j in range(len(x)):
        entries = triangle[column_start(j) :]
        turned = x[j] + inner(entries, x, j, k)
        scaled, pull = entries[j][k] * turned, 2.0 * factor * (factor * turned)
        shift, before = pull * kept, grown
        grown = grown + pull * scaled
        kept = 1.0 / grown
        for i in range(j):
            entry, gain = entries[i][k], out[i][k]
            entries[i][k], out[i][k] = entry - shift * gain, gain + scaled * entry
        entries[j][k] *= before * kept
        out[j][k] = scaled
    return kept


@inline
def write_root(triangle: Floats, lane: int, root: Floats) -> None:
    """Write the upper triangle of one lane's S, with S S' = P."""
    for j in range(len(root)):
        entries = triangle[column_start(j) :]
        root[j, j] = deviation = math.sqrt(entries[j, lane])
        for i in range(j):
            root[i, j] = entries[i, lane] * deviation
