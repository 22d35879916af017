"""The regret on quadratic surrogates, as a function of the comparator.

A table T of shape (dim + 1, dim + 1) stands for [u, 1]' T [u, 1]. A round with gradient g and
curvature M at the point w adds g . (w - u) - (u - w)' M (u - w) / 2.
"""

import numpy as np

from hedgerow.numerics.arrays import Floats
from hedgerow.numerics.jit import inline
from hedgerow.numerics.rank_one import add_multiple, set_multiple
from hedgerow.numerics.reductions import dot
from hedgerow.state import Saved


@inline
def add_gradient(table: Floats, kept: float, point: Floats, gradient: Floats) -> None:
    """Discount the past by the factor `kept`, and add a round's linear part."""
    dim = len(point)
    for i in range(dim + 1 if kept < 1.0 else 0):
        set_multiple(table[i], kept, table[i])
    add_multiple(table[dim][:dim], -1.0, gradient)
    table[dim, dim] += dot(gradient, point)


@inline
def add_curvature(table: Floats, point: Floats, weight: float, v: Floats) -> None:
    """Add the part of M = weight v v'. Only the lower triangle is filled."""
    dim, along = len(point), dot(v, point)
    for i in range(dim):
        add_multiple(table[i][: i + 1], -weight * v[i], v[: i + 1])
        table[i, i] += weight * v[i] * v[i] / 2
    add_multiple(table[dim][:dim], weight * along, v)
    table[dim, dim] -= weight * along * along / 2


def add_matrix(table: Floats, point: Floats, rows: Floats) -> None:
    """Add the part of M = the sum of the rows' outer products."""
    shifted = np.column_stack([rows, -rows @ point])
    table -= shifted.T @ shifted / 2


def evaluate(table: Floats, u: Floats) -> tuple[float, float]:
    """Return the regret against `u`, and the size of its terms, which scales their rounding."""
    point = np.append(u, 1.0)[: len(table)]
    return float(point @ table @ point), float(np.abs(point) @ np.abs(table) @ np.abs(point))


def from_version_1(learned: Saved) -> None:
    """Format 1 kept only the linear part, which is at least the regret."""
    if learned["state"].keys() == {"curvature", "vectors", "numbers"}:
        sums = learned["sums"]
        learned["state"]["regrets"] = table = np.zeros((len(sums), len(sums)))
        table[-1] = np.append(-sums[:-1], sums[-1])
