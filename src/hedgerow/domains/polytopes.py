"""Project onto a box, a simplex or an L1 ball in the norm of a full matrix H.

This is the dual method of Goldfarb and Idnani (1983). It starts at the point itself, and takes in
the most violated face, one at a time, letting go of any face whose multiplier falls to 0. It needs
only a square root of inverse(H), which is what the learners keep, and no list of the faces, of
which an L1 ball has 2^dim.

The rows of `axes` are orthonormal in the norm of H. With n faces held, all rows from n on are
parallel to those faces, and row j of `faces` is the normal of face j along the first j + 1 axes.
"""

import math

from hedgerow.domains import region as r
from hedgerow.numerics.arrays import Floats, aligned_zeros
from hedgerow.numerics.jit import inline, kernel, routine
from hedgerow.numerics.lanes import WIDTH
from hedgerow.numerics.rank_one import add_multiple, rotate, set_multiple
from hedgerow.numerics.reductions import dot

_ALONG, _MOVE, _RELIEF, _MULTIPLIERS, _LEVELS, N_VECTORS = range(6)


def workspace(dim: int) -> tuple[Floats, Floats]:
    """Return room for the axes, the faces and their normals; and for the vectors."""
    return aligned_zeros((3 * dim + 1, dim)), aligned_zeros((N_VECTORS, dim))


@routine
def _worst_face(region: r.Region, w: Floats, normal: Floats) -> tuple[float, int]:
    """Find the face that `w` violates most, normal . w >= level.

    Return its level, and the one coordinate that it limits, or -1 if there are more.
    """
    radius, total, worst, place, sign = float(region.radius[0]), 0.0, -math.inf, 0, 1.0
    for i in range(len(w)):
        total += w[i]
        normal[i] = -math.copysign(1.0, w[i]) if region.kind == r.L1_BALL else 0.0
        below, above = -w[i], -math.inf
        if region.kind == r.BOX:
            below, above = region.limits[0, i] - w[i], w[i] - region.limits[1, i]
        if max(below, above) > worst:
            worst, place, sign = max(below, above), i, 1.0 if below > above else -1.0
    if region.kind == r.L1_BALL:
        return -radius, -1
    if region.kind == r.SIMPLEX and abs(total - radius) > worst:
        sign = math.copysign(1.0, radius - total)
        for i in range(len(w)):
            normal[i] = sign
        return sign * radius, -1
    normal[place] = sign
    return sign * float(region.limits[int(sign < 0), place]) if region.kind == r.BOX else 0.0, place


@inline
def _add_face(
    axes: Floats, faces: Floats, along: Floats, move: Floats, n: int, square: float
) -> None:
    """Reflect the free axes so that only the first of them crosses the new face."""
    pivot = n
    for i in range(n, len(axes)):
        pivot = i if abs(along[i]) > abs(along[pivot]) else pivot
    if pivot != n:  # The reflection then keeps short axes accurate beside long ones.
        rotate(axes[n], axes[pivot], 0.0, 1.0)
        along[n], along[pivot] = along[pivot], -along[n]
    length = -math.copysign(math.sqrt(square), along[n])
    share = 1.0 / (length * along[n] - square)
    add_multiple(move, -length, axes[n])
    along[n] -= length
    for i in range(n, len(axes)):
        add_multiple(axes[i], share * along[i], move)
    along[n] = length
    set_multiple(faces[n], 1.0, along)


@inline
def _drop_face(
    axes: Floats, faces: Floats, normals: Floats, vectors: Floats, face: int, n: int
) -> None:
    for j in range(face, n):
        set_multiple(normals[j], 1.0, normals[j + 1])
    for j in range(face, n - 1):
        set_multiple(faces[j], 1.0, faces[j + 1])
        for row in (_MULTIPLIERS, _LEVELS):
            vectors[row, j] = vectors[row, j + 1]
        length = math.hypot(faces[j, j], faces[j, j + 1])
        cosine, sine = faces[j, j] / length, faces[j, j + 1] / length
        rotate(axes[j], axes[j + 1], cosine, sine)
        for i in range(j, n):
            first, second = faces[i, j], faces[i, j + 1]
            faces[i, j] = cosine * first + sine * second
            faces[i, j + 1] = cosine * second - sine * first


@inline
def _first_to_drop(faces: Floats, vectors: Floats, n: int) -> tuple[int, float]:
    """Find how fast the multipliers fall as the new one rises. Return which reaches 0, and when."""
    relief, face, when = vectors[_RELIEF], -1, math.inf
    for j in range(n):
        relief[j] = vectors[_ALONG, j]
    for j in range(n - 1, -1, -1):
        relief[j] /= faces[j, j]
        add_multiple(relief[: j - j % WIDTH], -relief[j], faces[j])
        for i in range(j - j % WIDTH, j):  # A masked store would hold up the next division.
            relief[i] -= relief[j] * faces[j, i]
        if relief[j] > 0.0 and vectors[_MULTIPLIERS, j] < when * relief[j]:
            face, when = j, max(vectors[_MULTIPLIERS, j], 0.0) / relief[j]
    return face, when


@kernel
def onto_polytope(region: r.Region, w: Floats, matrices: Floats, vectors: Floats) -> None:
    """Project `w`. The first rows of `matrices` hold an A with A'A = inverse(H), and are spent."""
    dim, size = len(w), 0.0
    axes, faces, normals = matrices[:dim], matrices[dim : 2 * dim], matrices[2 * dim :]
    along, move = vectors[_ALONG], vectors[_MOVE]
    for entry in w:
        size += abs(entry)
    tolerance = 1e-15 * (size + (0.0 if region.kind == r.BOX else 4.0 * region.radius[0]))
    n, level, place, multiplier, arrived = 0, 0.0, 0, 0.0, True
    for _ in range(100 * dim):
        if arrived:
            (level, place), multiplier = _worst_face(region, w, normals[n]), 0.0
        beyond = max(level - dot(normals[n], w), 0.0)
        if arrived and not beyond > tolerance:
            break
        whole = free = 0.0
        for i in range(dim):
            along[i] = dot(normals[n], axes[i]) if place < 0 else normals[n, place] * axes[i, place]
            move[i] = 0.0
            whole += along[i] ** 2
        for i in range(n, dim):
            free += along[i] ** 2
            add_multiple(move, along[i], axes[i])
        face, when = _first_to_drop(faces, vectors, n)
        arrival = beyond / free if free > 1e-28 * whole else math.inf
        step = min(when, arrival)
        if not step < math.inf:
            break  # Only rounding can block the way.
        for j in range(n):
            vectors[_MULTIPLIERS, j] -= step * vectors[_RELIEF, j]
        multiplier += step
        if arrival < math.inf:
            add_multiple(w, step, move)
        arrived = face < 0 or arrival <= when
        if arrived:
            _add_face(axes, faces, along, move, n, free)
            vectors[_MULTIPLIERS, n], vectors[_LEVELS, n] = multiplier, level
        else:
            _drop_face(axes, faces, normals, vectors, face, n)
        n += 1 if arrived else -1
    for j in range(n):  # Long steps have left rounding errors across the faces.
        add_multiple(w, (vectors[_LEVELS, j] - dot(normals[j], w)) / faces[j, j], axes[j])
    r.project(region, w, w[:0])
