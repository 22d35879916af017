"""The rounds of a named method: a convex learner is given the gradient of each row's loss."""

from typing import Any, NamedTuple

import numpy as np

from hedgerow.convex.driver import LARGEST_GRADIENT, absorb_along, propose
from hedgerow.domains.region import Region
from hedgerow.learning.rows import Columns, FeatureRows, RowsToScore, due_after, span
from hedgerow.losses import Loss
from hedgerow.losses.margins import slope
from hedgerow.numerics.arrays import Floats, Ints, aligned_zeros
from hedgerow.numerics.jit import inline
from hedgerow.numerics.lanes import WIDTH, blocks, lane_sum, prefetch, spread
from hedgerow.numerics.transposes import gather, scatter, whole_block

FINE, DIVERGED, REFUSED = range(3)
TOTAL = WIDTH - 1  # The row of `DescentBuffers.table` that sums the gradients.
_AHEAD = 512  # How many numbers ahead the rows are fetched from memory.
_LEAD = 64  # And how many records, beyond one row.
_UNITS = np.eye(WIDTH)


class DescentBuffers(NamedTuple):
    point: Floats
    gradient: Floats
    played: Floats  # One number: the sum of slope x score.
    growth: float  # The slab's width over the largest target, or 0 if that width is fixed.
    table: Floats  # A separable learner's table, for the coefficients of the current row.
    store: Floats  # That table's columns for all coefficients, and a spare one for padding.
    picks: Ints  # Which of those are in `table`.


def new_buffers(room: int, played: Floats, growth: float, store: Floats) -> DescentBuffers:
    (point, gradient), table = aligned_zeros((2, room)), aligned_zeros((WIDTH, room))
    return DescentBuffers(point, gradient, played, growth, table, store, np.zeros(room, np.int64))


@inline
def _look_ahead(buffers: DescentBuffers, columns: Columns, quarter: int) -> None:
    """Start to fetch a quarter of these records. All at once would block the processor."""
    records = buffers.store[1:]
    some = columns[quarter * len(columns) >> 2 : (quarter + 1) * len(columns) >> 2]
    for i in range(len(some)):
        for k in blocks(WIDTH):
            prefetch(records[np.uint32(some[i])], k)  # Unsigned: no test for wrapping round.


@inline
def _round(
    state: Any,
    region: Region,
    buffers: DescentBuffers,
    size: int,
    loss: Loss,
    work: RowsToScore,
    row: int,
    again: bool,
    learning: bool,
    following: Columns,
) -> int:
    """Score the row that is laid out in the region's context, and perhaps learn it.

    `again` says that it was scored before, with delay. `following` are columns to fetch meanwhile.
    """
    point, gradient = buffers.point[:size], buffers.gradient[:size]
    x, total, target = region.context, buffers.table[TOTAL], work.targets[row]
    _look_ahead(buffers, following, 1)
    propose(state, region, point)
    _look_ahead(buffers, following, 2)
    products, squares = spread(0.0), spread(0.0)
    for k in blocks(size):
        products, squares = products + point[k] * x[k], squares + x[k] * x[k]
    score = lane_sum(products)
    if not abs(score) <= LARGEST_GRADIENT:
        return DIVERGED
    (work.undelayed if again else work.scores)[row] = score
    if not learning:
        return FINE
    pull = slope(loss, score, target)
    if buffers.growth:
        region.radius[0] = max(region.radius[0], buffers.growth * abs(target))
    if not absorb_along(state, region, point, pull, lane_sum(squares), gradient):
        return REFUSED
    for k in blocks(size):
        total[k] = total[k] + pull * x[k]
    buffers.played[0] += pull * score
    return FINE


@inline
def _spread_out(x: Floats, rows: FeatureRows, row: int) -> None:
    """Write a row in full after the intercept's 1."""
    start, stop = span(rows, row)
    numbers, rest, filled = rows.values[start:stop], x[1:], 0 if len(rows.starts) else stop - start
    for k in blocks(filled):
        rest[k] = numbers[k]
    for j in range(filled, len(rest)):
        rest[j] = 0.0
    for position in range(start + filled, stop):
        rest[rows.columns[position]] = rows.values[position]


def play_whole(
    state: Any, region: Region, buffers: DescentBuffers, loss: Loss, work: RowsToScore
) -> int:
    """Play with a learner that needs all coordinates in every round."""
    size, nothing = len(region.context), work.rows.columns[:0]
    for row in range(work.first, work.rows.size):
        due, visits = due_after(work, row)
        for visit in range(visits):
            at = due if visit else row
            _spread_out(region.context, work.rows, at)
            again, learning = visit > 0, at == due
            fault = _round(state, region, buffers, size, loss, work, at, again, learning, nothing)
            if fault:
                return fault
    return FINE


@inline
def _pack(x: Floats, numbers: Floats) -> int:
    """Write the numbers, the intercept's 1 and zeros up to a whole block; return how many.

    Only whole blocks are stored, since reading back a partial store would stall the processor.
    """
    whole, rest = len(numbers) // WIDTH * WIDTH, len(numbers) % WIDTH
    for k in blocks(whole):
        x[k] = numbers[k]
    last = spread(0.0)
    for k in blocks(rest):
        last = whole_block(numbers[whole:][k])
    for k in blocks(WIDTH):
        x[whole:][k] = last + _UNITS[rest][k]
    return whole + WIDTH


@inline
def _fetch(buffers: DescentBuffers, rows: FeatureRows, row: int) -> None:
    """Fill the table with the columns that a row touches, in the order of `_pack`."""
    start, stop = span(rows, row)
    picks, columns, count = buffers.picks, rows.columns[start:stop], stop - start
    for i in range(count):
        picks[i] = 1 + (columns[i] if len(rows.starts) else i)
    picks[count] = 0
    for i in range(count + 1, (count + WIDTH) // WIDTH * WIDTH):
        picks[i] = len(buffers.store) - 1
    for first in range(0, count + 1, WIDTH):
        gather(buffers.store, picks, buffers.table, first)


@inline
def _put_back(buffers: DescentBuffers, count: int) -> None:
    for first in range(0, count + 1, WIDTH):
        scatter(buffers.store, buffers.picks, buffers.table, first)


def play_touched(
    state: Any, region: Region, buffers: DescentBuffers, loss: Loss, work: RowsToScore
) -> int:
    """Play with a separable learner, on only the coordinates that each row touches."""
    rows, sparse = work.rows, len(work.rows.starts) > 0
    if not sparse:
        _fetch(buffers, rows, 0)
    for row in range(work.first, rows.size):
        due, visits = due_after(work, row)
        for visit in range(visits):
            at = due if visit else row
            start, stop = span(rows, at)
            size = _pack(region.context, rows.values[start:stop])
            coming = rows.values[stop + _AHEAD : 2 * stop - start + _AHEAD]
            for k in blocks(len(coming)):
                prefetch(coming, k)
            lead = stop - start + _LEAD
            following = rows.columns[start + lead : stop + lead]
            _look_ahead(buffers, following, 0)
            if sparse:
                _fetch(buffers, rows, at)
            fault = _round(
                state, region, buffers, size, loss, work, at, visit > 0, at == due, following
            )
            if fault:
                return fault
            _look_ahead(buffers, following, 3)
            if sparse and at == due:
                _put_back(buffers, stop - start)
    if not sparse:
        _put_back(buffers, rows.width)
    return FINE
