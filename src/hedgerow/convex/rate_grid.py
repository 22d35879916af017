"""MetaGrad's controller: which learning rates are active, and the weight of each.

With B the largest range of g . w over the domain so far and S the sum of the clipped ranges, the
rates are the powers of 2 from 1 / (2 B) down to 1 / (2 (S + B)). The largest has position 0.
Inactive positions have rate 0 and weight 0, so that whole lanes can pass over them.
"""

import math
from typing import NamedTuple

import numpy as np

from hedgerow.convex.driver import multiple_of
from hedgerow.domains.region import SLAB, Region, support
from hedgerow.numerics.arrays import Floats, aligned_zeros
from hedgerow.numerics.jit import inline, routine
from hedgerow.numerics.lanes import WIDTH, blocks, lane_sum, maximum, spread, where
from hedgerow.numerics.rank_one import add_multiple
from hedgerow.numerics.reductions import dot
from hedgerow.numerics.special import exp

SLOTS = 5 * WIDTH  # At most 1 + log2(t) rates are active.
# Columns of `control`. HIGHEST is the exponent of the largest rate.
RANGE, RANGE_SUM, RANGE_SHARES, REFERENCE, HIGHEST, COUNT = range(6)
PLAYED_SQUARES, SQUARES, ROUNDS = range(6, 9)
_SMALLEST_RANGE = 1e-150


class RateGrid(NamedTuple):
    """Each array has a leading axis of independent copies."""

    rates: Floats  # (copies, SLOTS)
    weights: Floats
    solved: Floats  # Scratch: each rate times how much less than the controller it lost.
    control: Floats
    cross: Floats  # (copies, dim of a copy): the sum of (w . g) g.


def new_grid(copies: int, size: int) -> RateGrid:
    return RateGrid(*(aligned_zeros((copies, n)) for n in (SLOTS, SLOTS, SLOTS, ROUNDS + 1, size)))


@inline
def n_active(grid: RateGrid) -> int:
    return min(max(int(grid.control[COUNT]), 0), SLOTS)  # Whatever a saved state may say.


@inline
def whole_blocks(grid: RateGrid) -> int:
    return (n_active(grid) + WIDTH - 1) // WIDTH


@inline
def range_of(region: Region, point: Floats, gradient: Floats) -> float:
    """Return the largest |gradient . (w - point)| over the domain."""
    if region.kind == SLAB and not multiple_of(gradient, region.context)[1]:
        return math.inf
    loss = dot(point, gradient)
    return max(support(region, gradient, 1.0) - loss, support(region, gradient, -1.0) + loss)


@inline
def open_round(grid: RateGrid, loss: float, gradient: Floats, span: float) -> bool:
    """Keep the sums that the bound needs, and tell whether there is anything to learn."""
    grid.control[ROUNDS] += 1.0
    grid.control[PLAYED_SQUARES] += loss * loss
    if len(gradient) == 1:  # A masked store would cost more than the rest of the round.
        grid.control[SQUARES] += gradient[0] * gradient[0]
        grid.cross[0] += loss * gradient[0]
    else:
        grid.control[SQUARES] += dot(gradient, gradient)
        add_multiple(grid.cross, loss, gradient)
    return max(grid.control[RANGE], span) >= _SMALLEST_RANGE


@routine
def _regrid(grid: RateGrid) -> tuple[int, int]:
    control, count = grid.control, n_active(grid)
    # Logarithms would misround the ends.
    mantissa, exponent = math.frexp(control[RANGE])
    highest = -exponent - (mantissa > 0.5)
    lowest = -math.frexp(control[RANGE_SUM] + control[RANGE])[1]
    dropped = min(max(int(control[HIGHEST]) - highest, 0), count)
    control[HIGHEST], control[COUNT] = highest, highest + 1 - lowest
    for position in range(SLOTS):
        active = position < n_active(grid)
        stays = position + dropped < count
        grid.rates[position] = math.ldexp(1.0, highest - position) if active else 0.0
        grid.weights[position] = grid.weights[position + dropped] if stays else 1.0 * active
    return dropped, count - dropped


@inline
def close_round(grid: RateGrid, span: float) -> tuple[int, int]:
    """Weigh the rates by the gains in `solved`, then move the grid.

    Return how many of the largest rates were dropped, and how many after them were kept. Any
    further active positions are new.
    """
    control, count, size = grid.control, n_active(grid), WIDTH * whole_blocks(grid)
    earlier = control[RANGE]
    largest = control[RANGE] = max(earlier, span)
    control[RANGE_SUM] += min(span, earlier)
    control[RANGE_SHARES] += span / largest
    restart = largest > control[REFERENCE] * control[RANGE_SHARES]
    if restart:
        control[REFERENCE] = largest
    before, after = spread(0.0), spread(0.0)
    for k in blocks(size):
        clipped = grid.solved[k] * (earlier / largest)
        before += grid.weights[k]
        grid.weights[k] *= exp(clipped * (1.0 - clipped))
        after += grid.weights[k]
    scale = lane_sum(before) / max(lane_sum(after), 1e-300)
    for k in blocks(size):
        weight = spread(1.0) if restart else maximum(grid.weights[k] * scale, 1e-100)
        grid.weights[k] = where(grid.rates[k] > 0.0, weight, 0.0)
    reaches = count == SLOTS or (control[RANGE_SUM] + largest) * grid.rates[count - 1] < 1.0
    if count and largest == earlier and reaches:
        return 0, count
    return _regrid(grid)


def grid_bound(grid: RateGrid, u: Floats, sigma: float, along: Floats, volume: Floats) -> float:
    """Sum the copies' bounds, given each one's sum of (u . g)^2 and its log determinant."""
    control, own = grid.control, u.reshape(grid.cross.shape)
    spread = np.maximum(control[:, PLAYED_SQUARES] - 2 * (grid.cross * own).sum(axis=1) + along, 0)
    rates = 1 + np.floor(2 * np.log2(np.maximum(control[:, ROUNDS], 1)))
    cost = (own**2).sum(axis=1) / (2 * sigma**2) + volume + 2 * np.log(rates) + 0.5
    each = 3 * np.sqrt(spread / 2) * np.sqrt(cost) + control[:, RANGE] * (4 * cost + 2)
    return float(each[control[:, RANGE] > 0].sum())


def volume_unit(grid: RateGrid, sigma: float) -> Floats:
    """Return sigma^2 / (2 B^2) for each copy: the factor on g g' in the determinant."""
    span = grid.control[:, RANGE]
    return (sigma / np.where(span > 0, span, np.inf)) ** 2 / 2
