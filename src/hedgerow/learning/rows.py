"""Rows of features as compiled code reads them. Coefficient 0 is the intercept, so column j of
the rows has coefficient j + 1."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hedgerow.numerics.arrays import Floats, Ints
from hedgerow.numerics.jit import inline

Columns = NDArray[np.int32]
NO_COLUMNS: Columns = np.zeros(0, np.int32)
NO_STARTS: Ints = np.zeros(0, np.int64)


class Rows(NamedTuple):
    """Compressed sparse rows, or, with no `starts`, dense rows of `width` numbers each."""

    starts: Ints
    columns: Columns
    values: Floats
    size: int
    width: int


def dense_rows(matrix: Floats) -> Rows:
    return Rows(NO_STARTS, NO_COLUMNS, matrix.ravel(), *matrix.shape)


@inline
def span(rows: Rows, row: int) -> tuple[int, int]:
    """Return where a row's numbers start and stop in `values`."""
    if len(rows.starts):
        return rows.starts[row], rows.starts[row + 1]
    return row * rows.width, (row + 1) * rows.width


@inline
def coefficient_at(rows: Rows, position: int, start: int) -> int:
    return 1 + (rows.columns[position] if len(rows.starts) else position - start)


def as_sparse(rows: Rows) -> Rows:
    if len(rows.starts):
        return rows
    columns = np.tile(np.arange(rows.width, dtype=np.int32), rows.size)
    return rows._replace(starts=np.arange(rows.size + 1) * rows.width, columns=columns)


def section(rows: Rows, first: int, stop: int) -> Rows:
    """Return a view of some consecutive rows."""
    if not len(rows.starts):
        values = rows.values[first * rows.width : stop * rows.width]
        return rows._replace(values=values, size=stop - first)
    starts = rows.starts[first : stop + 1]
    kept = slice(starts[0], starts[-1])
    return Rows(starts - starts[0], rows.columns[kept], rows.values[kept], stop - first, rows.width)


def joined(first: Rows, second: Rows) -> Rows:
    if not first.size:
        return second
    values, size = np.concatenate([first.values, second.values]), first.size + second.size
    if first.width == second.width and not len(first.starts) and not len(second.starts):
        return first._replace(values=values, size=size)
    first, second = as_sparse(first), as_sparse(second)
    starts = np.concatenate([first.starts, second.starts[1:] + first.starts[-1]])
    columns = np.concatenate([first.columns, second.columns])
    return Rows(starts, columns, values, size, max(first.width, second.width))


def linear_scores(rows: Rows, coefficients: Floats) -> Floats:
    weights = coefficients[1:]
    if not len(rows.starts):
        matrix = rows.values.reshape(rows.size, rows.width)
        return matrix @ weights[: rows.width] + coefficients[0]  # type: ignore[no-any-return]
    owners = np.repeat(np.arange(rows.size), np.diff(rows.starts))
    sums = np.bincount(owners, rows.values * weights[rows.columns], rows.size)
    return sums + coefficients[0]  # type: ignore[no-any-return]


class Lesson(NamedTuple):
    """Work for a model: score each row from `first` on, and learn it `delay` rows later."""

    rows: Rows
    targets: Floats  # NaN: nothing to learn.
    first: int
    delay: int
    scores: Floats  # Output, per row.
    fresh: Floats  # Output: the score that a row would have had just before it was learned.


def learned_rows(lesson: Lesson) -> Ints:
    first, stop = (max(row - lesson.delay, 0) for row in (lesson.first, lesson.rows.size))
    return first + np.flatnonzero(~np.isnan(lesson.targets[first:stop]))


def longest_row(lesson: Lesson) -> int:
    rows, first = lesson.rows, max(lesson.first - lesson.delay, 0)
    if not len(rows.starts):
        return rows.width
    return int(np.diff(rows.starts[first : rows.size + 1]).max(initial=0))
