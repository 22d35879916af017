"""The precision matrices H of several Gaussians: each exact, or sketched by frequent directions.

A sketch of size m keeps H = I / variance + Z'Z with at most 2m rows in Z, and its inverse as
variance (I - Y'Y). No dim x dim matrix is formed.
"""

import math
from typing import NamedTuple

import numpy as np

from hedgerow.domains.region import BALL, SLAB, SPACE, Region, contains, slab_excess
from hedgerow.numerics import rank_one
from hedgerow.numerics.arrays import Floats, Ints, aligned_zeros
from hedgerow.numerics.jit import inline, routine
from hedgerow.numerics.lanes import blocks
from hedgerow.numerics.rank_one import add_multiple, padded, set_multiple
from hedgerow.numerics.reductions import dot

MOST_FULL = 2000  # Dimensions of an exact matrix.
_ROWS, _APPENDS = range(2)
_DIAGONAL, _BESIDE, _PIVOT, _SOLUTION, _CHANGE = range(5)


class Curvature(NamedTuple):
    roots: Floats  # (slots, dim, padded dim), or for a sketch (slots, 4m, padded dim): Z, then Y.
    counts: Ints  # (slots, 2)
    work: Floats  # (2, padded dim)
    basis: Floats  # Scratch for the projection onto a ball.
    bands: Floats
    sketch: int  # m, or 0.
    variance: float


def new_curvature(slots: int, dim: int, variance: float, ball: bool, sketch: int = 0) -> Curvature:
    roots = aligned_zeros((slots, 4 * sketch or dim, padded(dim)))
    if not sketch:
        roots[:, range(dim), range(dim)] = math.sqrt(variance)
    steps = ball * (min(dim, 2 * sketch + 1) if sketch else dim)
    counts, work = np.zeros((slots, 2), np.int64), aligned_zeros((2, padded(dim)))
    basis, bands = aligned_zeros((steps + ball, dim)), np.zeros((5, steps))
    return Curvature(roots, counts, work, basis, bands, sketch, variance)


def factor_of(curvature: Curvature, slot: int, dim: int) -> Floats:
    """Return an R with R'R = H."""
    root = curvature.roots[slot, :, :dim]
    if not curvature.sketch:
        return np.asarray(np.linalg.inv(root), np.float64)
    rows = root[: curvature.counts[slot, _ROWS]]
    return np.vstack([np.eye(dim) / math.sqrt(curvature.variance), rows])


@routine
def reset(curvature: Curvature, slot: int, variance: float) -> None:
    root = curvature.roots[slot]
    curvature.counts[slot, _ROWS] = curvature.counts[slot, _APPENDS] = 0
    for i in range(0 if curvature.sketch else len(root)):
        for j in range(root.shape[1]):
            root[i, j] = math.sqrt(variance) if i == j else 0.0


@routine
def solve(curvature: Curvature, slot: int, v: Floats, out: Floats) -> None:
    """Write inverse(H) v."""
    root = curvature.roots[slot]
    if not curvature.sketch:
        rank_one.solve(root, v, curvature.work[0], out)
        return
    set_multiple(out, curvature.variance, v)
    for i in range(curvature.counts[slot, _ROWS]):
        row = root[2 * curvature.sketch + i][: len(v)]
        add_multiple(out, -curvature.variance * dot(v, row), row)


@routine
def _enter(curvature: Curvature, slot: int, dim: int) -> None:
    """Let the inverse take in the next row of Z."""
    position, root = curvature.counts[slot, _ROWS], curvature.roots[slot]
    z, y = root[position][:dim], root[2 * curvature.sketch + position][:dim]
    solve(curvature, slot, z, y)
    set_multiple(y, 1.0 / math.sqrt(curvature.variance * (1.0 + max(dot(z, y), 0.0))), y)
    curvature.counts[slot, _ROWS] += 1


@inline
def _rotate(first: Floats, second: Floats, difference: float, product: float) -> None:
    """Make two rows orthogonal, the longer first, given how their squared lengths differ."""
    spread = math.hypot(difference, 2 * product)
    large = math.sqrt(0.5 + 0.5 * abs(difference) / spread)
    small = product / (spread * large)
    cosine, sine = (large, small) if difference >= 0 else (small, large)
    for k in blocks(len(first)):
        turned = cosine * first[k] + sine * second[k]
        second[k] = cosine * second[k] - sine * first[k]
        first[k] = turned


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
    root, counts, size = curvature.roots[slot], curvature.counts[slot], curvature.sketch
    set_multiple(root[counts[_ROWS]][: len(v)], math.sqrt(weight), v)
    counts[_APPENDS] += 1
    if counts[_APPENDS] % (size + 1):
        _enter(curvature, slot, len(v))
        return
    _orthogonalise(root[: counts[_ROWS] + 1])
    dropped, counts[_ROWS] = dot(root[size - 1], root[size - 1]), 0
    for i in range(size - 1):
        square = dot(root[i], root[i])
        set_multiple(
            root[i], math.sqrt(1.0 - dropped / square) if square > dropped else 0.0, root[i]
        )
        _enter(curvature, slot, len(v))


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


@inline
def _shifted_solve(bands: Floats, size: int, multiplier: float, x: Floats) -> None:
    """Replace x by inverse(I + multiplier T) x, where T is tridiagonal."""
    pivots = bands[_PIVOT]
    for i in range(size):
        link = multiplier * bands[_BESIDE, i - 1] if i else 0.0
        carried = link * pivots[i - 1] if i else 0.0
        pivots[i] = 1.0 / max(1.0 + multiplier * bands[_DIAGONAL, i] - carried * link, 1.0)
        x[i] -= carried * x[i - 1] if i else 0.0
    for i in range(size - 1, -1, -1):
        x[i] -= multiplier * bands[_BESIDE, i] * x[i + 1] if i + 1 < size else 0.0
        x[i] *= pivots[i]


@routine
def _fit_multiplier(bands: Floats, size: int, share: float, multiplier: float) -> float:
    """Find the multiplier that gives inverse(I + multiplier T) e_1 the length `share`."""
    y, change = bands[_SOLUTION], bands[_CHANGE]
    for _ in range(100):
        for i in range(size):
            y[i] = 0.0 if i else 1.0
        _shifted_solve(bands, size, multiplier, y)
        square = slope = 0.0
        for i in range(size):
            square += y[i] * y[i]
            change[i] = bands[_DIAGONAL, i] * y[i]
            if i:
                change[i] += bands[_BESIDE, i - 1] * y[i - 1]
                change[i - 1] += bands[_BESIDE, i - 1] * y[i]
        excess = math.sqrt(square) / share - 1.0
        if abs(excess) <= 1e-13:
            break
        _shifted_solve(bands, size, multiplier, change)
        for i in range(size):
            slope += y[i] * change[i]
        if not slope > 0.0:
            break
        multiplier = max(multiplier + excess * square / slope, 0.0)
    return multiplier


@routine
def onto_ball(curvature: Curvature, slot: int, v: Floats, radius: float) -> None:
    """Project in the norm of H: the answer is inverse(I + multiplier inverse(H)) v.

    Lanczos steps find it from products alone, and a point just outside needs few of them.
    """
    length, basis, bands = math.sqrt(dot(v, v)), curvature.basis, curvature.bands
    if length <= radius:
        return
    set_multiple(basis[0], 1.0 / length, v)
    size, multiplier, share = 0, 0.0, radius / length
    while True:
        last, following = basis[size], basis[size + 1]
        solve(curvature, slot, last, following)
        bands[_DIAGONAL, size] = dot(last, following)
        size += 1
        for _ in range(2):  # Once leaves rounding errors of the size of what was removed.
            for i in range(size):
                add_multiple(following, -dot(following, basis[i]), basis[i])
        rest = bands[_BESIDE, size - 1] = math.sqrt(dot(following, following))
        exhausted = size == bands.shape[1] or not rest > 1e-15 * bands[_DIAGONAL, size - 1]
        if exhausted or size % 3 == 0:
            multiplier = _fit_multiplier(bands, size, share, multiplier)
            if exhausted or multiplier * rest * abs(bands[_SOLUTION, size - 1]) <= 1e-12 * share:
                break
        set_multiple(following, 1.0 / rest, following)
    set_multiple(v, 0.0, v)
    for i in range(size):
        add_multiple(v, bands[_SOLUTION, i], basis[i])
    set_multiple(v, radius / math.sqrt(dot(v, v)), v)


@inline
def project(curvature: Curvature, slot: int, region: Region, v: Floats) -> bool:
    """Project `v` in the norm of H. Return False if that takes a solver for polytopes."""
    if region.kind == SLAB:
        excess = slab_excess(region, v)
        if excess != 0.0:
            along = curvature.work[1][: len(v)]
            solve(curvature, slot, region.context, along)
            add_multiple(v, -excess / dot(along, region.context), along)
    elif region.kind == BALL:
        if dot(v, v) > region.radius[0] ** 2:
            onto_ball(curvature, slot, v, region.radius[0])
    elif region.kind != SPACE:
        return contains(region, v)
    return True
