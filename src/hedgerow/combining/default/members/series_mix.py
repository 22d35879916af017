"""The convex weights with the least squared error in one series, over all of its horizons.

They follow from the products of the experts' errors, so they favour experts whose errors offset
one another. Under another loss an error is the signed root of that loss. An expert who sleeps, or
has yet to join, is taken to err with the base forecast, and by as much as the average expert.
"""

import math
from typing import NamedTuple

import numpy as np

from hedgerow.combining.default.inputs import EXPERT_COLUMNS, solve_ridge
from hedgerow.combining.default.member import Observation, Row, copy_base
from hedgerow.experts.driver import Scratch, mix
from hedgerow.losses import Loss, value
from hedgerow.numerics.arrays import Floats
from hedgerow.numerics.jit import inline
from hedgerow.numerics.lanes import blocks


class ErrorProducts(NamedTuple):
    symmetric_products: Floats  # Column 0 is that of an expert who has always slept.
    squares: Floats  # Take the place of the diagonal.
    rows: Floats
    column: Floats  # Each expert's, or 0 for none.
    n_scored: Floats


class SeriesFit(NamedTuple):
    weights: Floats
    fitted: Floats  # 1 unless there are too many experts, or no errors.
    chosen: Floats  # Room to work, like the rest.
    solution: Floats
    matrix: Floats


def _n_columns(n_experts: int) -> int:
    return 1 + min(n_experts, EXPERT_COLUMNS)


@inline
def _assign_columns(state: ErrorProducts, awake: Floats) -> None:
    products = state.symmetric_products
    for expert in range(len(awake)):
        if awake[expert] > 0.0 and not state.column[expert]:
            state.n_scored[0] += 1.0
            state.column[expert] = new = int(state.n_scored[0])
            if new < len(products):
                state.squares[new] = state.squares[0]
                for i in range(new + 1):
                    products[new, i] = products[i, new] = products[0, i if i < new else 0]


@inline
def _keep_positive(fit: SeriesFit, n: int) -> int:
    kept = 0
    for i in range(n):
        if fit.solution[i] > 0.0:
            fit.chosen[kept] = fit.chosen[i]
            kept += 1
    return kept


class SeriesMix(NamedTuple):
    memory: float = 0.97  # The share that is kept from one time of issue to the next.
    own_rows: float = 2.0  # Rows' worth of belief that the experts' errors are unrelated.

    def start(self, n_series: int, n_experts: int) -> ErrorProducts:
        d = _n_columns(n_experts)
        shapes = (d, d), (d,), (1,), (n_experts,), (1,)
        return ErrorProducts(*(np.zeros((n_series, *shape)) for shape in shapes))

    def forget(self, state: ErrorProducts) -> None:
        state.rows[0] *= self.memory
        for i in range(len(state.squares)):
            state.squares[i] *= self.memory
            for k in blocks(len(state.squares)):
                state.symmetric_products[i][k] *= self.memory

    def update(self, state: ErrorProducts, row: Row, seen: Observation, scratch: Scratch) -> None:
        _assign_columns(state, row.awake)
        d = int(state.n_scored[0]) + 1
        if d > len(state.squares) or len(row.base) > 1:
            return
        errors, squares, base = scratch.regret[:d], scratch.masses[:d], row.base[0]
        root = math.sqrt(value(row.loss, base, seen.outcome))
        for i in range(d):
            errors[i] = math.copysign(root, base - seen.outcome)
            squares[i] = max(root * root, seen.mean_loss)
        for expert in range(len(row.awake)):
            if row.awake[expert] > 0.0:
                i, own = int(state.column[expert]), seen.losses[expert]
                errors[i] = math.copysign(math.sqrt(own), row.advice[0, expert] - seen.outcome)
                squares[i] = own
        state.rows[0] += 1.0
        for k in blocks(d):
            state.squares[k] += squares[k]
            for i in range(d):
                state.symmetric_products[i][k] += errors[i] * errors[k]

    def start_fit(self, n: int, n_experts: int) -> SeriesFit:
        d = _n_columns(n_experts)
        shapes = (n_experts,), (1,), (d,), (d,), (d, d)
        return SeriesFit(*(np.zeros((n, *shape)) for shape in shapes))

    def fit(self, state: ErrorProducts, fit: SeriesFit, loss: Loss, n_inputs: int) -> None:
        """Minimise over weights of any sign, drop the negative ones, and repeat."""
        n, before = int(state.n_scored[0]), 0
        fit.fitted[0] = n < len(state.squares) and 1e-290 < state.squares[0] < np.inf
        if not fit.fitted[0]:
            return
        unit, stretch = 1.0 / state.squares[0], 1.0 + self.own_rows / max(state.rows[0], 1.0)
        for i in range(n):
            fit.chosen[i] = i + 1
        while n != before:
            for i in range(n):
                own = int(fit.chosen[i])
                for j in range(i):
                    fit.matrix[i, j] = unit * state.symmetric_products[own, int(fit.chosen[j])]
                fit.matrix[i, i], fit.solution[i] = unit * stretch * state.squares[own], 1.0
            solve_ridge(fit.matrix, fit.solution, 1e-9, fit.solution[:n])
            before, n = n, _keep_positive(fit, n)
        for expert in range(len(fit.weights)):
            fit.weights[expert] = 0.0
            for i in range(n):
                if fit.chosen[i] == state.column[expert]:
                    fit.weights[expert] = fit.solution[i]

    def forecast(self, fit: SeriesFit, row: Row, scratch: Scratch) -> float:
        # Errors are not meant to offset one another at a quantile. The base follows the slopes.
        if row.n_learned and (row.loss.level or not fit.fitted[0]):
            return copy_base(row, scratch)
        for k in blocks(len(row.awake)):
            scratch.masses[k] = fit.fitted[0] * row.awake[k] * fit.weights[k]
        return mix(row.advice, scratch)
