"""Rows of features as compiled code reads them. Coefficient 0 is the intercept, so column j of
the rows has coefficient j + 1."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hedgerow.numerics.arrays import Flags, Floats, Ints
from hedgerow.numerics.jit import inline

Columns = NDArray[np.int32]
NO_COLUMNS: Columns = np.zeros(0, np.int32)
NO_STARTS: Ints = np.zeros(0, np.int64)
NO_NUMBERS: Floats = np.zeros(0)


class FeatureRows(NamedTuple):
    """Compressed sparse rows, or, with no `starts`, dense rows of `width` numbers each."""

    starts: Ints
    columns: Columns
    values: Floats
    size: int
    width: int


def dense_rows(matrix: Floats) -> FeatureRows:
    return FeatureRows(NO_STARTS, NO_COLUMNS, matrix.ravel(), *matrix.shape)


@inline
def span(rows: FeatureRows, row: int) -> tuple[int, int]:
    """Return where a row's numbers start and stop in `values`."""
    if len(rows.starts):
        return rows.starts[row], rows.starts[row + 1]
    return row * rows.width, (row + 1) * rows.width


@inline
def coefficient_at(rows: FeatureRows, position: int, start: int) -> int:
    """Return which coefficient multiplies `values[position]`, in the row that begins at `start`."""
    return 1 + (rows.columns[position] if len(rows.starts) else position - start)


def as_sparse(rows: FeatureRows) -> FeatureRows:
    if len(rows.starts):
        return rows
    columns = np.tile(np.arange(rows.width, dtype=np.int32), rows.size)
    return rows._replace(starts=np.arange(rows.size + 1) * rows.width, columns=columns)


def section(rows: FeatureRows, first: int, stop: int) -> FeatureRows:
    """Return a view of some consecutive rows."""
    if not len(rows.starts):
        values = rows.values[first * rows.width : stop * rows.width]
        return rows._replace(values=values, size=stop - first)
    starts = rows.starts[first : stop + 1]
    kept = slice(starts[0], starts[-1])
    return FeatureRows(
        starts - starts[0], rows.columns[kept], rows.values[kept], stop - first, rows.width
    )


def without(rows: FeatureRows, dropped: Flags) -> FeatureRows:
    """Leave some entries out of sparse rows."""
    starts = rows.starts - np.append(0, np.cumsum(dropped))[rows.starts]
    return rows._replace(
        starts=starts, columns=rows.columns[~dropped], values=rows.values[~dropped]
    )


def from_entries(
    owners: Ints, columns: Columns, values: Floats, shape: tuple[int, int]
) -> FeatureRows:
    """Return sparse rows, given the row, column and value of each entry, in any order."""
    order = np.argsort(owners, kind="stable")
    starts = np.append(0, np.cumsum(np.bincount(owners, minlength=shape[0])))
    return FeatureRows(starts, columns[order], values[order], *shape)


def owners_of(rows: FeatureRows) -> Ints:
    """Return the row of each entry of sparse rows."""
    return np.repeat(np.arange(rows.size), np.diff(rows.starts))


def joined(first: FeatureRows, second: FeatureRows) -> FeatureRows:
    if not first.size:
        return second
    values, size = np.concatenate([first.values, second.values]), first.size + second.size
    if first.width == second.width and not len(first.starts) and not len(second.starts):
        return first._replace(values=values, size=size)
    first, second = as_sparse(first), as_sparse(second)
    starts = np.concatenate([first.starts, second.starts[1:] + first.starts[-1]])
    columns = np.concatenate([first.columns, second.columns])
    return FeatureRows(starts, columns, values, size, max(first.width, second.width))


def linear_scores(rows: FeatureRows, coefficients: Floats) -> Floats:
    weights = coefficients[1:]
    if not len(rows.starts):
        matrix = rows.values.reshape(rows.size, rows.width)
        return matrix @ weights[: rows.width] + coefficients[0]  # type: ignore[no-any-return]
    sums = np.bincount(owners_of(rows), rows.values * weights[rows.columns], rows.size)
    return sums + coefficients[0]  # type: ignore[no-any-return]


class RowsToScore(NamedTuple):
    """Work for a model: score each row from `first` on, and learn it `delay` rows later."""

    rows: FeatureRows
    targets: Floats  # NaN: nothing to learn.
    first: int
    delay: int
    scores: Floats  # Output, per row.
    undelayed: Floats  # Output: each row's score just before it is learned; `scores` if no delay.
    weights: Floats = NO_NUMBERS  # Per row, and positive. Empty: all are 1.
    still: Floats = NO_NUMBERS  # Output, if not empty: the scores of a model that stands still.
    # Where a model notes what it said of rows whose targets are late: row i in line i % lines.
    issued: Floats = np.zeros((0, 0))


class Scores(NamedTuple):
    """The outputs of `RowsToScore`, with a line for each linear model."""

    scores: Floats
    undelayed: Floats
    still: Floats


@inline
def weight_at(work: RowsToScore, row: int) -> float:
    return work.weights[row] if len(work.weights) else 1.0


@inline
def due_after(work: RowsToScore, row: int) -> tuple[int, int]:
    """Return the row to learn after this one is scored, or -1; and how many rows that makes."""
    due = row - work.delay
    if due < 0 or math.isnan(work.targets[due]):
        return -1, 1
    return due, 1 if due == row else 2


def learned_rows(work: RowsToScore) -> Ints:
    first, stop = (max(row - work.delay, 0) for row in (work.first, work.rows.size))
    return first + np.flatnonzero(~np.isnan(work.targets[first:stop]))


def longest_row(work: RowsToScore) -> int:
    rows, first = work.rows, max(work.first - work.delay, 0)
    if not len(rows.starts):
        return rows.width
    return int(np.diff(rows.starts[first : rows.size + 1]).max(initial=0))
