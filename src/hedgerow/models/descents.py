"""The rounds of a named method: a convex learner is given the gradient of each row's loss."""

import math
from typing import Any, NamedTuple

from hedgerow.convex.driver import LARGEST_GRADIENT, absorb, propose
from hedgerow.domains.region import Region
from hedgerow.losses import Loss
from hedgerow.models.margin_losses import slope
from hedgerow.models.rows import Lesson, Rows, span
from hedgerow.numerics.arrays import Floats
from hedgerow.numerics.jit import inline
from hedgerow.numerics.lanes import WIDTH, blocks
from hedgerow.numerics.reductions import dot

FINE, DIVERGED, REFUSED = range(3)
# Rows of `Desk.vectors`, and entries of `Desk.numbers`.
POINT, GRADIENT, TOTAL = range(3)
PLAYED, GROWTH = range(2)


class Desk(NamedTuple):
    vectors: Floats  # TOTAL is the sum of the gradients.
    numbers: Floats  # The sum of slope x score; the slab's width over the largest target, or 0.
    store: Floats  # (coefficients, 8): a separable learner's columns, each with its TOTAL last.


@inline
def _lay_out(x: Floats, rows: Rows, row: int, packed: bool) -> None:
    """Write a row after the intercept's 1: in its own columns, or else without its zeros."""
    start, stop = span(rows, row)
    if len(rows.starts) and not packed:
        for j in range(1, len(x)):
            x[j] = 0.0
        for position in range(start, stop):
            x[1 + rows.columns[position]] = rows.values[position]
        return
    numbers, rest = rows.values[start:stop], x[1:]
    for k in blocks(len(numbers)):
        rest[k] = numbers[k]
    for j in range(1 + len(numbers), len(x)):
        x[j] = 0.0


@inline
def _round(
    state: Any,
    region: Region,
    desk: Desk,
    size: int,
    loss: Loss,
    lesson: Lesson,
    row: int,
    again: bool,
    learning: bool,
) -> int:
    """Score the row that is laid out in the region's context, and perhaps learn it."""
    point, gradient = desk.vectors[POINT][:size], desk.vectors[GRADIENT][:size]
    x, total, target = region.context, desk.vectors[TOTAL], lesson.targets[row]
    propose(state, region, point, False)
    score = dot(point, x)
    if not abs(score) <= LARGEST_GRADIENT:
        return DIVERGED
    (lesson.fresh if again else lesson.scores)[row] = score
    if not learning:
        return FINE
    pull = slope(loss, score, target)
    for k in blocks(size):
        gradient[k] = pull * x[k]
    if desk.numbers[GROWTH]:
        region.radius[0] = max(region.radius[0], desk.numbers[GROWTH] * abs(target))
    if not absorb(state, region, point, gradient):
        return REFUSED
    for k in blocks(size):
        total[k] = total[k] + gradient[k]
    desk.numbers[PLAYED] += pull * score
    return FINE


@inline
def _visits(lesson: Lesson, row: int) -> tuple[int, int]:
    """Return the row to learn after this one is scored, or -1; and how many rows that makes."""
    due = row - lesson.delay
    if due < 0 or math.isnan(lesson.targets[due]):
        return -1, 1
    return due, 1 if due == row else 2


def play_whole(state: Any, region: Region, desk: Desk, loss: Loss, lesson: Lesson) -> int:
    """Play with a learner that needs all coordinates in every round."""
    size = len(region.context)
    for row in range(lesson.first, lesson.rows.size):
        due, visits = _visits(lesson, row)
        for visit in range(visits):
            at = due if visit else row
            _lay_out(region.context, lesson.rows, at, False)
            fault = _round(state, region, desk, size, loss, lesson, at, visit > 0, at == due)
            if fault:
                return fault
    return FINE


@inline
def _exchange(table: Floats, desk: Desk, rows: Rows, row: int, count: int, back: bool) -> None:
    """Copy the columns that a row touches from the store to the learner's table, or back."""
    start, total = span(rows, row)[0], desk.vectors[TOTAL]
    for i in range(count):
        entry = desk.store[1 + rows.columns[start + i - 1] if i and len(rows.starts) else i]
        if back:
            entry[WIDTH - 1] = total[i]
            for field in range(len(table)):
                entry[field] = table[field, i]
        else:
            total[i] = entry[WIDTH - 1]
            for field in range(len(table)):
                table[field, i] = entry[field]


def play_touched(state: Any, region: Region, desk: Desk, loss: Loss, lesson: Lesson) -> int:
    """Play with a separable learner, on only the coordinates that each row touches."""
    rows, sparse = lesson.rows, len(lesson.rows.starts) > 0
    if not sparse:
        _exchange(state.table, desk, rows, 0, rows.width + 1, False)
    for row in range(lesson.first, rows.size):
        due, visits = _visits(lesson, row)
        for visit in range(visits):
            at = due if visit else row
            start, stop = span(rows, at)
            size = (stop - start + WIDTH) // WIDTH * WIDTH
            _lay_out(region.context[:size], rows, at, True)
            if sparse:
                _exchange(state.table, desk, rows, at, stop - start + 1, False)
            fault = _round(state, region, desk, size, loss, lesson, at, visit > 0, at == due)
            if fault:
                return fault
            if sparse and at == due:
                _exchange(state.table, desk, rows, at, stop - start + 1, True)
    if not sparse:
        _exchange(state.table, desk, rows, 0, rows.width + 1, True)
    return FINE
