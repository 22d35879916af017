"""Ridge regression of the base forecast's error over all series, from its normal equations."""

import math
from typing import NamedTuple

import numpy as np

from hedgerow.combining.default.inputs import gather, most_inputs, quadratic, regress
from hedgerow.combining.default.member import Observation, Row
from hedgerow.experts.driver import Scratch
from hedgerow.losses import Loss
from hedgerow.numerics.arrays import Floats
from hedgerow.numerics.lanes import blocks
from hedgerow.numerics.reductions import dot


class NormalEquations(NamedTuple):
    gram: Floats  # (inputs, inputs)
    right_side: Floats  # The inputs times the error.


class RegressionFit(NamedTuple):
    coefficients: Floats


class SharedRegression(NamedTuple):
    memory: float = 0.999
    penalty: float = 6.0  # In rows.

    def start(self, n: int, n_experts: int) -> NormalEquations:
        d = most_inputs(n_experts)
        return NormalEquations(np.zeros((n, d, d)), np.zeros((n, d)))

    def update(self, sums: NormalEquations, row: Row, seen: Observation, scratch: Scratch) -> None:
        if not seen.error_scale:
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
        """Solve by Cholesky's method. The factor takes the place of the Gram matrix."""
        factor, out = totals.gram, fit.coefficients
        for i in range(n_inputs):
            for j in range(i):
                factor[i, j] = (factor[i, j] - dot(factor[i][:j], factor[j][:j])) / factor[j, j]
            row = factor[i][:i]
            factor[i, i] = math.sqrt(max(factor[i, i] - dot(row, row), 0.0) + self.penalty)
            out[i] = (totals.right_side[i] - dot(row, out[:i])) / factor[i, i]
        for i in range(n_inputs - 1, -1, -1):
            out[i] /= factor[i, i]
            for j in range(i):
                out[j] -= factor[i, j] * out[i]

    def forecast(self, fit: RegressionFit, row: Row, scratch: Scratch) -> float:
        return regress(row, row.shared_columns, fit.coefficients, scratch)
