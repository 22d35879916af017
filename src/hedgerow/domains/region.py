"""A domain as compiled code sees it, and its projections under a diagonal metric."""

import math
from typing import Any, NamedTuple

import numpy as np

from hedgerow.numerics.arrays import Floats
from hedgerow.numerics.jit import inline, kernel, routine
from hedgerow.numerics.lanes import (
    Lanes,
    blocks,
    inside,
    lane_max,
    lane_sum,
    maximum,
    minimum,
    spread,
    where,
)
from hedgerow.numerics.rank_one import set_multiple
from hedgerow.numerics.reductions import dot, largest_awake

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
def _weight(weights: Floats, k: Any, heaviest: float) -> Lanes:
    return maximum(weights[k] / heaviest, _LIGHTEST) if heaviest else spread(1.0)


@routine
def _onto_ball(v: Floats, weights: Floats, heaviest: float, radius: float) -> None:
    """Find the multiplier by Newton's method on 1 / |w|, which never overshoots."""
    multiplier = 0.0
    for _ in range(100 if heaviest else 0):
        squares, change = spread(0.0), spread(0.0)
        for k in blocks(len(v)):
            h = _weight(weights, k, heaviest)
            inverse = 1.0 / (h + multiplier)
            w = v[k] * (h * inverse)
            squares, change = squares + w * w, change + w * w * inverse
        square = lane_sum(squares)
        if math.sqrt(square) <= radius * (1 + 1e-14):
            break
        multiplier += (math.sqrt(square) / radius - 1) * square / lane_sum(change)
    for k in blocks(len(v)):
        h = _weight(weights, k, heaviest)
        v[k] *= h / (h + multiplier)
    set_multiple(v, min(1.0, radius / math.sqrt(dot(v, v))), v)


@routine
def _onto_simplex(v: Floats, weights: Floats, heaviest: float, total: float, signed: bool) -> None:
    """Raise a threshold until the coordinates above it sum to `total`; no sorting is needed."""
    threshold, count, lead = -math.inf, len(v) + 1.0, spread(-np.inf)
    while True:
        mass, give, above = spread(0.0), spread(0.0), spread(0.0)
        for k in blocks(len(v)):
            h, size = _weight(weights, k, heaviest), abs(v[k]) if signed else v[k]
            height = where(inside(k), h * size, -np.inf)
            counts, lead = where(height > threshold, 1.0, 0.0), maximum(height, lead)
            mass, above = mass + counts * size, above + counts
            give += counts / h if heaviest else counts
        if not 0 < lane_sum(above) < count:
            break
        threshold, count = (lane_sum(mass) - total) / lane_sum(give), lane_sum(above)
    # From far enough away, rounding swallows the whole set. A floor leaves it to the leaders.
    mass, highest = spread(0.0), lane_max(lead)
    for k in blocks(len(v)):
        h, size = _weight(weights, k, heaviest), abs(v[k]) if signed else v[k]
        floor = where(h * size == highest, 1e-30 * total, 0.0)
        size = maximum(size - threshold / h, floor)
        mass += where(inside(k), size, 0.0)
        v[k] = where(v[k] < 0.0, -size, size) if signed else size
    set_multiple(v, total / lane_sum(mass), v)


@inline
def slab_excess(region: Region, v: Floats) -> float:
    along = dot(v, region.context)
    return along - min(max(along, -region.radius[0]), region.radius[0])


@routine
def project(region: Region, v: Floats, weights: Floats) -> None:
    """Move `v` to the nearest point, in the norm with these weights; none means Euclidean."""
    if contains(region, v):
        return
    heaviest = max(largest_awake(weights, weights), 0.0) if len(weights) else 0.0
    x = region.context
    if region.kind == BALL:
        _onto_ball(v, weights, heaviest, region.radius[0])
    elif region.kind == BOX:
        for k in blocks(len(v)):
            v[k] = minimum(maximum(v[k], region.limits[0][k]), region.limits[1][k])
    elif region.kind == SLAB:
        give = spread(0.0)
        for k in blocks(len(v)):
            give += x[k] * x[k] / _weight(weights, k, heaviest)
        step = slab_excess(region, v) / lane_sum(give)
        for k in blocks(len(v)):
            v[k] -= step * x[k] / _weight(weights, k, heaviest)
    else:
        _onto_simplex(v, weights, heaviest, region.radius[0], region.kind == L1_BALL)


@kernel
def project_in_place(region: Region, v: Floats, weights: Floats) -> None:
    project(region, v, weights)
