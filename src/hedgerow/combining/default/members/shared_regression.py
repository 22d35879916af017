"""Ridge regression of the base forecast's error over all series, from its normal equations."""

from typing import NamedTuple

import numpy as np

from hedgerow.combining.default.inputs import gather, most_inputs, quadratic, regress, solve_ridge
from hedgerow.combining.default.member import Observation, Row
from hedgerow.experts.driver import Scratch
from hedgerow.losses import Loss
from hedgerow.numerics.arrays import Floats
from hedgerow.numerics.lanes import blocks


class NormalEquations(NamedTuple):
    gram: Floats  # (inputs, inputs)
    right_side: Floats  # The inputs times the error.


class RegressionFit(NamedTuple):
    coefficients: Floats


class SharedRegression(NamedTuple):
    memory: float = 0.9
    penalty: float = 6.0  # In rows.

    def start(self, n: int, n_experts: int) -> NormalEquations:
        d = most_inputs(n_experts)
        return NormalEquations(np.zeros((n, d, d)), np.zeros((n, d)))

    def update(self, sums: NormalEquations, row: Row, seen: Observation, scratch: Scratch) -> None:
        if not seen.error_scale or row.loss.level:
            return
        inputs = scratch.regret[: row.shared_columns.n_inputs]
        gather(row, row.shared_columns, inputs)
        weight, error = quadratic(row.loss, inputs, seen.error, seen.error_scale)
        for k in blocks(len(inputs)):
            weighted = weight * inputs[k]
            sums.right_side[k] += error * weighted
            for j in range(len(inputs)):
                sums.gram[j][k] += inputs[j] * weighted

    def start_fit(self, n: int, n_experts: int) -> RegressionFit:
        return RegressionFit(np.zeros((n, most_inputs(n_experts))))

    def fit(self, totals: NormalEquations, fit: RegressionFit, loss: Loss, n_inputs: int) -> None:
        solve_ridge(totals.gram, totals.right_side, self.penalty, fit.coefficients[:n_inputs])

    def forecast(self, fit: RegressionFit, row: Row, scratch: Scratch) -> float:
        if row.loss.level:  # Sums of the base's errors cannot tell where a quantile lies.
            return 0.0
        return regress(row, row.shared_columns, fit.coefficients, scratch)
