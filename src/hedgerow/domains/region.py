"""A domain as compiled code sees it, and its projections under a diagonal metric."""

import math
from typing import NamedTuple

import numpy as np

from hedgerow.numerics.arrays import Floats
from hedgerow.numerics.jit import inline, kernel, routine
from hedgerow.numerics.reductions import dot

SPACE, BALL, L1_BALL, BOX, SIMPLEX, SLAB = range(6)
# A coordinate of weight 0 would move for free. It gets this share of the largest weight.
_LIGHTEST = 1e-30


class Region(NamedTuple):
    kind: int
    radius: Floats  # One number: a radius, the simplex's total, or the slab's half-width.
    limits: Floats  # (2, dim) for a box.
    context: Floats  # (dim,): what the round reveals first, such as the slab's normal.


@routine
def support(region: Region, direction: Floats, sign: float) -> float:
    """Return the largest value of `sign * direction . w`. A slab is taken along its normal."""
    radius, total = region.radius[0], 0.0
    if region.kind == BALL:
        return radius * math.sqrt(dot(direction, direction))  # type: ignore[no-any-return]
    if region.kind == SLAB:
        length = dot(region.context, region.context)
        return radius * abs(dot(direction, region.context)) / length if length else 0.0
    if region.kind == BOX:
        for i in range(len(direction)):
            pull = sign * direction[i]
            total += pull * region.limits[int(pull > 0), i] if pull else 0.0
        return total
    best = -math.inf
    for pull in direction:
        best = max(best, sign * pull if region.kind == SIMPLEX else abs(pull))
    return (radius if region.kind != SPACE else math.inf) * best if best else 0.0


@routine
def contains(region: Region, v: Floats) -> bool:
    radius, total = float(region.radius[0]), 0.0
    if region.kind == BALL:
        return dot(v, v) <= radius * radius
    if region.kind == SLAB:
        return abs(dot(v, region.context)) <= radius
    for i in range(len(v)):
        total += abs(v[i])
        if region.kind == BOX and not region.limits[0, i] <= v[i] <= region.limits[1, i]:
            return False
        if region.kind == SIMPLEX and v[i] < 0:
            return False
    if region.kind == SIMPLEX:
        return abs(total - radius) <= 1e-15 * radius
    return region.kind != L1_BALL or total <= radius


@inline
def _weight(weights: Floats, i: int, heaviest: float) -> float:
    return max(weights[i] / heaviest, _LIGHTEST) if heaviest else 1.0


@routine
def _onto_ball(v: Floats, weights: Floats, heaviest: float, radius: float) -> None:
    """Find the multiplier by Newton's method on 1 / |w|, which never overshoots."""
    multiplier = 0.0
    for _ in range(100 if heaviest else 0):
        square = change = 0.0
        for i in range(len(v)):
            h = _weight(weights, i, heaviest)
            w = v[i] * h / (h + multiplier)
            square, change = square + w * w, change + w * w / (h + multiplier)
        if math.sqrt(square) <= radius * (1 + 1e-14):
            break
        multiplier += (math.sqrt(square) / radius - 1) * square / change
    for i in range(len(v)):
        h = _weight(weights, i, heaviest)
        v[i] *= h / (h + multiplier)
    shrink = min(1.0, radius / math.sqrt(dot(v, v)))
    for i in range(len(v)):
        v[i] *= shrink


@routine
def _onto_simplex(v: Floats, weights: Floats, heaviest: float, total: float, signed: bool) -> None:
    """Raise a threshold until the coordinates above it sum to `total`; no sorting is needed."""
    threshold, count, leader, lead = -math.inf, len(v) + 1, 0, -math.inf
    while True:
        mass, give, above = -total, 0.0, 0
        for i in range(len(v)):
            h, size = _weight(weights, i, heaviest), abs(v[i]) if signed else v[i]
            if h * size > lead:
                leader, lead = i, h * size
            if h * size > threshold:
                mass, give, above = mass + size, give + 1 / h, above + 1
        if not 0 < above < count:
            break
        threshold, count = mass / give, above
    mass, first = 0.0, v[leader]
    for i in range(len(v)):
        size = max((abs(v[i]) if signed else v[i]) - threshold / _weight(weights, i, heaviest), 0.0)
        v[i], mass = math.copysign(size, v[i]) if signed else size, mass + size
    if mass == 0.0:  # The point was so far away that rounding swallowed the whole set.
        v[leader], mass = math.copysign(1.0, first) if signed else 1.0, 1.0
    for i in range(len(v)):
        v[i] *= total / mass


@inline
def slab_excess(region: Region, v: Floats) -> float:
    along = dot(v, region.context)
    return along - min(max(along, -region.radius[0]), region.radius[0])


@routine
def project(region: Region, v: Floats, weights: Floats) -> None:
    """Move `v` to the nearest point, in the norm with these weights; none means Euclidean."""
    if contains(region, v):
        return
    heaviest, x = 0.0, region.context
    for weight in weights:
        heaviest = max(heaviest, weight)
    if region.kind == BALL:
        _onto_ball(v, weights, heaviest, region.radius[0])
    elif region.kind == BOX:
        for i in range(len(v)):
            v[i] = min(max(v[i], region.limits[0, i]), region.limits[1, i])
    elif region.kind == SLAB:
        excess, give = slab_excess(region, v), 0.0
        for i in range(len(v)):
            give += x[i] * x[i] / _weight(weights, i, heaviest)
        for i in range(len(v)):
            v[i] -= excess * x[i] / _weight(weights, i, heaviest) / give
    else:
        _onto_simplex(v, weights, heaviest, region.radius[0], region.kind == L1_BALL)


@kernel
def project_in_place(region: Region, v: Floats, weights: Floats) -> None:
    project(region, v, weights)


EUCLIDEAN = np.zeros(0)
