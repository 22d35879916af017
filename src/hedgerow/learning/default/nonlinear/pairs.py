"""Pairs of categories: a Kalman filter with a variance for each hashed pair of levels.

It learns the linear model's errors, so it starts from what the levels do one by one.
"""

from typing import NamedTuple

import numpy as np

from hedgerow.learning.default.nonlinear.recent import RecentRows
from hedgerow.learning.levels import NUMERIC
from hedgerow.numerics.arrays import Floats, Ints
from hedgerow.numerics.jit import called, inline

CELLS = 2**15
_MOST_COLUMNS = 12
_PRIOR_VARIANCE = 1.0  # Of a row's pairs together, in units of the noise.
_MOST_PRECISION = 1000.0  # So that a cell which two pairs share can pass to the more frequent.
_PRIME = 2**31 - 1
PRECISION, MEANS = range(2)


class Pairs(NamedTuple):
    table: Floats  # (CELLS, 1 + outputs)
    codes: Ints  # Work space: the current row's levels,
    cells: Ints  # and its pairs.


def start(n_outputs: int) -> Pairs:
    codes, cells = (np.zeros(size, np.int64) for size in (_MOST_COLUMNS, _MOST_COLUMNS**2 // 2))
    return Pairs(np.zeros((CELLS, MEANS + n_outputs)), codes, cells)


@inline
def _find(pairs: Pairs, recent: RecentRows) -> int:
    """Put the current row's pairs in `cells`, and return how many there are."""
    n_codes = n_cells = 0
    for slot in range(recent.counts[0].slots):
        code = recent.codes[slot]
        if recent.forms[slot] != NUMERIC and code and n_codes < _MOST_COLUMNS:
            for other in pairs.codes[:n_codes]:
                pairs.cells[n_cells], n_cells = code * other % _PRIME % CELLS, n_cells + 1
            pairs.codes[n_codes], n_codes = code, n_codes + 1
    return n_cells


@called
def forecast(pairs: Pairs, recent: RecentRows, out: Floats) -> None:
    cells = pairs.cells[: _find(pairs, recent)]
    for c in range(len(out)):
        out[c] = 0.0
        for cell in cells:
            out[c] += pairs.table[cell, MEANS + c]


@called
def learn(pairs: Pairs, recent: RecentRows, goal: Floats, weight: float) -> None:
    cells, table = pairs.cells[: _find(pairs, recent)], pairs.table
    prior, variance = len(cells) / _PRIOR_VARIANCE, 1.0 / weight
    for cell in cells:
        variance += 1.0 / (prior + table[cell, PRECISION])
    for c in range(len(goal)):
        error = goal[c]
        for cell in cells:
            error -= table[cell, MEANS + c]
        for cell in cells:
            table[cell, MEANS + c] += error / (variance * (prior + table[cell, PRECISION]))
    for cell in cells:
        others = max(variance - 1.0 / (prior + table[cell, PRECISION]), 1.0 / weight)
        table[cell, PRECISION] = min(table[cell, PRECISION] + 1.0 / others, _MOST_PRECISION)
