"""Sort rows, in linear time when they are nearly in order already, and find runs of equal keys."""

import numpy as np
import polars as pl

from hedgerow.numerics.arrays import Flags, Floats, Ints
from hedgerow.numerics.jit import kernel


@kernel
def _scatter(groups: Ints, cursors: Ints, order: Ints) -> None:
    for i in range(len(groups)):
        order[cursors[groups[i]]] = i
        cursors[groups[i]] += 1


def group_starts(groups: Ints, n_groups: int) -> Ints:
    """Return where each group begins once rows are sorted by group, and the number of rows."""
    return np.concatenate([[0], np.bincount(groups, minlength=n_groups).cumsum()])


def group_order(groups: Ints, n_groups: int) -> Ints:
    """Return the stable order that sorts by `groups`, which run from 0 to n_groups - 1."""
    order = np.empty(len(groups), np.int64)
    _scatter(groups, group_starts(groups, n_groups), order)
    return order


def in_order(*keys: Floats | Ints) -> bool:
    tied = np.ones(max(len(keys[0]) - 1, 0), bool)
    for key in keys:
        if (tied & (key[1:] < key[:-1])).any():
            return False
        tied &= key[1:] == key[:-1]
    return True


def sort_order(groups: Ints, n_groups: int, *keys: Floats | Ints) -> Ints | None:
    """Return the stable order that sorts by group and then by `keys`; None if nothing moves."""
    if in_order(groups, *keys):
        return None
    order = group_order(groups, n_groups)
    if in_order(groups[order], *(key[order] for key in keys)):
        return order
    columns = pl.DataFrame({str(i): key for i, key in enumerate((groups, *keys))})
    ranked = columns.select(pl.arg_sort_by(columns.columns, maintain_order=True))
    return ranked.to_series().to_numpy().astype(np.int64)


def run_heads(*keys: Floats | Ints) -> Flags:
    """Flag the first row of each run of equal keys."""
    heads = np.zeros(len(keys[0]), bool)
    heads[:1] = True
    for key in keys:
        heads[1:] |= key[1:] != key[:-1]
    return heads


def run_starts(heads: Flags) -> Ints:
    """Return, for each row, the first row of its run."""
    starts: Ints = np.flatnonzero(heads)[heads.cumsum() - 1]
    return starts
