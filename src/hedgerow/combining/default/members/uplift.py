"""The base forecast, raised or lowered by the share that it has missed in an unusual situation.

It sleeps unless that share explains much of the errors there.
"""

from typing import NamedTuple

import numpy as np

from hedgerow.combining.default.member import Observation, Row, shift_base
from hedgerow.experts.driver import Scratch
from hedgerow.losses import Loss
from hedgerow.numerics.arrays import Floats
from hedgerow.numerics.jit import inline


class Misses(NamedTuple):
    """Of the errors over the base. A row whose base is small beside its error counts for little."""

    rows: Floats
    total: Floats
    squares: Floats


@inline
def _add(sums: Misses, memory: float, row: Row, seen: Observation) -> None:
    if seen.error_scale:
        base, error = row.base[0] / seen.error_scale, seen.error / seen.error_scale
        weight = 1.0 / (base * base + 1.0)
        sums.rows[0] = memory * sums.rows[0] + weight * base * base
        sums.total[0] = memory * sums.total[0] + weight * base * error
        sums.squares[0] = memory * sums.squares[0] + weight * error * error


class Uplift(NamedTuple):
    memory: float = 0.98
    explained: float = 0.2

    def start(self, n: int, n_experts: int) -> Misses:
        return Misses(*np.zeros((3, n, 1)))

    def update(self, sums: Misses, row: Row, seen: Observation, scratch: Scratch) -> None:
        _add(sums, self.memory, row, seen)

    def forecast(self, sums: Misses, row: Row, scratch: Scratch) -> float:
        rows, total = sums.rows[0], sums.total[0]
        if not row.situation or total * total <= self.explained * sums.squares[0] * (rows + 3.0):
            return 0.0
        return shift_base(row, row.base[0] * total / rows, scratch)


class SharedUplift(Uplift):
    def update(self, sums: Misses, row: Row, seen: Observation, scratch: Scratch) -> None:
        _add(sums, 1.0, row, seen)

    def start_fit(self, n: int, n_experts: int) -> Misses:
        return self.start(n, n_experts)

    def fit(self, totals: Misses, fit: Misses, loss: Loss, n_inputs: int) -> None:
        fit.rows[0], fit.total[0], fit.squares[0] = (
            totals.rows[0],
            totals.total[0],
            totals.squares[0],
        )
