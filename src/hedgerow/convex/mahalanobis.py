"""Project a point in the norm of a precision matrix H, from a square root of its inverse."""

import math

from hedgerow.convex.curvature import Curvature, n_rows, solve
from hedgerow.domains.polytopes import onto_polytope
from hedgerow.domains.region import BALL, SLAB, SPACE, Region, contains, slab_excess
from hedgerow.numerics import rank_one
from hedgerow.numerics.arrays import Floats
from hedgerow.numerics.jit import inline, routine
from hedgerow.numerics.rank_one import add_multiple, set_multiple
from hedgerow.numerics.reductions import dot

# Rows of `bands`, in a projection onto a ball. The first two are a tridiagonal matrix T.
_DIAGONAL, _BESIDE, _SOLUTION, _PIVOT, _CHANGE = range(5)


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


@routine
def _onto_polytope(curvature: Curvature, slot: int, region: Region, v: Floats) -> None:
    dim, root = len(v), curvature.roots[slot]
    if curvature.sketch:
        rows, root = root, curvature.basis[dim:]
        for i in range(dim):
            for j in range(dim):
                root[i, j] = math.sqrt(curvature.variance) if i == j else 0.0
        for i in range(n_rows(curvature, slot)):
            rank_one.add_outer(root, 1.0, rows[i][:dim], curvature.bands[0], curvature.bands[1])
    for i in range(dim):
        for j in range(dim):
            curvature.basis[i, j] = root[j, i]
    onto_polytope(region, v, curvature.basis, curvature.bands)


@inline
def project(curvature: Curvature, slot: int, region: Region, v: Floats) -> None:
    """Project `v` in the norm of H."""
    if region.kind == SLAB:
        excess = slab_excess(region, v)
        if excess != 0.0:
            along = curvature.work[1][: len(v)]
            solve(curvature, slot, region.context, along)
            add_multiple(v, -excess / dot(along, region.context), along)
    elif region.kind == BALL:
        if dot(v, v) > region.radius[0] ** 2:
            onto_ball(curvature, slot, v, region.radius[0])
    elif region.kind != SPACE and not contains(region, v):
        _onto_polytope(curvature, slot, region, v)
