"""Ridge regression of the base forecast's error in one series, by recursive least squares."""

import math
from typing import NamedTuple

import numpy as np

from hedgerow.combining.default.history import N_FEATURES
from hedgerow.combining.default.inputs import (
    EXPERT_COLUMNS,
    gather,
    most_inputs,
    quadratic,
    regress,
)
from hedgerow.combining.default.member import InputColumns, Observation, Row
from hedgerow.experts.driver import Scratch
from hedgerow.numerics.arrays import Floats
from hedgerow.numerics.jit import inline
from hedgerow.numerics.lanes import blocks, spread
from hedgerow.numerics.reductions import dot


class RegressionState(NamedTuple):
    symmetric_shrinkage: Floats  # The prior covariance minus the present one, over the prior.
    coefficients: Floats
    column: Floats  # Each expert's input, or 0 for none.
    n_scored: Floats  # How many experts have been scored.


@inline
def _columns(state: RegressionState) -> InputColumns:
    n_scored = int(state.n_scored[0])
    fits = 0 <= n_scored <= len(state.coefficients) - N_FEATURES
    return InputColumns(state.column, N_FEATURES + (n_scored if fits else 0))


@inline
def _assign_columns(state: RegressionState, awake: Floats) -> None:
    if state.n_scored[0] > EXPERT_COLUMNS or state.n_scored[0] == len(awake):
        return
    for expert in range(len(awake)):
        if awake[expert] > 0.0 and not state.column[expert]:
            state.column[expert] = N_FEATURES + state.n_scored[0]
            state.n_scored[0] += 1.0
    if state.n_scored[0] > EXPERT_COLUMNS:  # The fit leaned on the deviations, so start afresh.
        for i in range(len(state.coefficients)):
            state.coefficients[i] = 0.0
            for k in blocks(len(state.coefficients)):
                state.symmetric_shrinkage[i][k] = 0.0


class Regression(NamedTuple):
    penalty: float = 4.0  # In rows.
    first_rows: float = 10.0  # Before these it sleeps: it has about as many inputs.
    drift: float = 1e-4  # The share of its certainty that the fit gives up with each row.

    def start(self, n_tracks: int, n_experts: int) -> RegressionState:
        d = most_inputs(n_experts)
        shapes = (d, d), (d,), (n_experts,), (1,)
        return RegressionState(*(np.zeros((n_tracks, *shape)) for shape in shapes))

    def forecast(self, state: RegressionState, row: Row, scratch: Scratch) -> float:
        share = regress(row, _columns(state), state.coefficients, scratch)
        return share if row.n_learned >= self.first_rows else 0.0

    def update(self, state: RegressionState, row: Row, seen: Observation, scratch: Scratch) -> None:
        n_scored, shrinkage = state.n_scored[0], state.symmetric_shrinkage
        _assign_columns(state, row.awake)
        if not seen.error_scale:
            return
        columns = _columns(state)
        d = columns.n_inputs
        inputs, gain, coefficients = scratch.regret[:d], scratch.masses[:d], state.coefficients[:d]
        if not seen.just_forecast or state.n_scored[0] != n_scored:
            gather(row, columns, inputs)
        residual = seen.error - dot(coefficients, inputs)
        for k in blocks(d):  # The covariance times the inputs, but for the factor 1 / penalty.
            shrunk = spread(0.0)
            for i in range(d):
                shrunk += inputs[i] * shrinkage[i][k]
            gain[k] = inputs[k] - shrunk
        weight, residual = quadratic(row.loss, inputs, residual, seen.error_scale)
        step = 1.0 / (self.penalty / weight + max(dot(inputs, gain), 0.0))
        root, kept = math.sqrt(step), 1.0 - self.drift
        for k in blocks(d):
            coefficients[k] += (step * residual) * gain[k]
            gain[k] *= root
        for k in blocks(d):
            column = gain[k]
            for i in range(d):
                shrinkage[i][k] = kept * (shrinkage[i][k] + gain[i] * column)
