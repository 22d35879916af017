"""The precision matrices H of several Gaussians: each exact, or sketched by frequent directions.

A sketch of size m keeps H = I / variance + Z'Z with at most 2m rows in Z, and its inverse as
variance (I - Y'Y). No dim x dim matrix is formed.
"""

import math
from typing import NamedTuple

import numpy as np

from hedgerow.domains.polytopes import workspace
from hedgerow.domains.region import BALL, SLAB, SPACE
from hedgerow.errors import InputError
from hedgerow.numerics import rank_one
from hedgerow.numerics.arrays import Floats, Ints, aligned_zeros
from hedgerow.numerics.jit import inline, routine
from hedgerow.numerics.rank_one import add_multiple, padded, rotate, set_multiple
from hedgerow.numerics.reductions import dot

MOST_FULL = 2000  # Dimensions of an exact matrix.


class Curvature(NamedTuple):
    roots: Floats  # (slots, dim, padded dim), or for a sketch (slots, 4m, padded dim): Z, then Y.
    appends: Ints  # (slots,): how many vectors a sketch has taken in. 0 makes it the prior again.
    work: Floats  # (2, padded dim)
    basis: Floats  # These two are scratch for the projection onto a ball or a polytope.
    bands: Floats
    sketch: int  # m, or 0.
    variance: float


def new_curvature(slots: int, dim: int, variance: float, kind: int, sketch: int = 0) -> Curvature:
    """Start each H at I / variance, with room to project onto a region of this kind."""
    if kind in (BALL, SPACE, SLAB):
        steps = (kind == BALL) * (min(dim, 2 * sketch + 1) if sketch else dim)
        basis, bands = aligned_zeros((steps + 1, dim)), aligned_zeros((5, steps))
    elif dim > MOST_FULL:
        raise InputError(f"on this domain dim must be at most {MOST_FULL:,}, not {dim:,}")
    else:
        basis, bands = workspace(dim)
    roots = aligned_zeros((slots, 4 * sketch or dim, padded(dim)))
    if not sketch:
        roots[:, range(dim), range(dim)] = math.sqrt(variance)
    work = aligned_zeros((2, padded(dim)))
    return Curvature(roots, np.zeros(slots, np.int64), work, basis, bands, sketch, variance)


@inline
def n_rows(curvature: Curvature, slot: int) -> int:
    """Return the number of rows in Z. Every m + 1 appends shrink it to m - 1."""
    appends, size = curvature.appends[slot], curvature.sketch
    return max(appends, 0) if appends <= size else size - 1 + appends % (size + 1)


@routine
def _solve_sketch(curvature: Curvature, slot: int, rows: int, v: Floats, out: Floats) -> None:
    set_multiple(out, curvature.variance, v)
    for i in range(rows):
        row = curvature.roots[slot, 2 * curvature.sketch + i][: len(v)]
        add_multiple(out, -curvature.variance * dot(v, row), row)


@routine
def solve(curvature: Curvature, slot: int, v: Floats, out: Floats) -> None:
    """Write inverse(H) v."""
    if curvature.sketch:
        _solve_sketch(curvature, slot, n_rows(curvature, slot), v, out)
    else:
        rank_one.solve(curvature.roots[slot], v, curvature.work[0], out)


@routine
def _enter(curvature: Curvature, slot: int, position: int, dim: int) -> None:
    """Let the inverse take in the next row of Z."""
    root = curvature.roots[slot]
    z, y = root[position][:dim], root[2 * curvature.sketch + position][:dim]
    _solve_sketch(curvature, slot, position, z, y)
    set_multiple(y, 1.0 / math.sqrt(curvature.variance * (1.0 + max(dot(z, y), 0.0))), y)


@inline
def _rotate(first: Floats, second: Floats, difference: float, product: float) -> None:
    """Make two rows orthogonal, the longer first, given how their squared lengths differ."""
    spread = math.hypot(difference, 2 * product)
    large = math.sqrt(0.5 + 0.5 * abs(difference) / spread)
    small = product / (spread * large)
    cosine, sine = (large, small) if difference >= 0 else (small, large)
    rotate(first, second, cosine, sine)


@routine
def _orthogonalise(rows: Floats) -> None:
    """Rotate the rows until they are orthogonal, longest first: a one-sided Jacobi SVD."""
    floor = 0.0
    for i in range(len(rows)):
        floor += 1e-24 * dot(rows[i], rows[i])
    for _ in range(60):
        settled = True
        for j in range(1, len(rows)):
            for i in range(j):
                b = dot(rows[j], rows[j])
                if b <= floor:
                    break
                a, c = dot(rows[i], rows[i]), dot(rows[i], rows[j])
                if abs(c) > 1e-13 * math.sqrt(a) * math.sqrt(b) or b > a * (1 + 1e-12):
                    _rotate(rows[i], rows[j], a - b, c)
                    settled = False
        if settled:
            break


@routine
def _add_to_sketch(curvature: Curvature, slot: int, weight: float, v: Floats) -> None:
    root, rows, size = curvature.roots[slot], n_rows(curvature, slot), curvature.sketch
    set_multiple(root[rows][: len(v)], math.sqrt(weight), v)
    curvature.appends[slot] += 1
    if curvature.appends[slot] % (size + 1):
        _enter(curvature, slot, rows, len(v))
        return
    _orthogonalise(root[: rows + 1])
    dropped = dot(root[size - 1], root[size - 1])
    for i in range(size - 1):
        square = dot(root[i], root[i])
        set_multiple(
            root[i], math.sqrt(1.0 - dropped / square) if square > dropped else 0.0, root[i]
        )
        _enter(curvature, slot, i, len(v))


@inline
def add(curvature: Curvature, slot: int, weight: float, v: Floats, out: Floats) -> float:
    """Add `weight` v v' to H and write the new inverse(H) v.

    For an exact matrix, return the old v' inverse(H) v.
    """
    if not curvature.sketch:
        return rank_one.add_outer(curvature.roots[slot], weight, v, curvature.work[0], out)
    _add_to_sketch(curvature, slot, weight, v)
    solve(curvature, slot, v, out)
    return math.nan
