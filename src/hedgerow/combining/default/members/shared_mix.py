"""The experts weighted by their record over all series."""

from typing import NamedTuple

import numpy as np

from hedgerow.combining.default.member import Observation, Row
from hedgerow.combining.default.members.record import Record, extend_record, inverse_loss_weight
from hedgerow.experts.driver import Scratch, mix
from hedgerow.losses import Loss
from hedgerow.numerics.arrays import Floats
from hedgerow.numerics.lanes import blocks
from hedgerow.numerics.reductions import extremes


class MixFit(NamedTuple):
    weights: Floats


class SharedMix(NamedTuple):
    memory: float = 0.97
    newcomer_rows: float = 3.0
    newcomer_share: float = 0.2  # Of the longest record too: one time's rows are much alike.

    def start(self, n: int, n_experts: int) -> Record:
        return Record(*np.zeros((2, n, n_experts)))

    def update(self, sums: Record, row: Row, seen: Observation, scratch: Scratch) -> None:
        extend_record(sums, 1.0, row, seen)

    def start_fit(self, n: int, n_experts: int) -> MixFit:
        return MixFit(np.zeros((n, n_experts)))

    def fit(self, totals: Record, fit: MixFit, loss: Loss, n_inputs: int) -> None:
        rows = self.newcomer_rows + self.newcomer_share * extremes(totals.average)[1]
        for k in blocks(len(fit.weights)):
            weight = inverse_loss_weight(totals, k, loss, rows, True)
            fit.weights[k] = weight * weight  # So many rows leave less doubt than one series'.

    def forecast(self, fit: MixFit, row: Row, scratch: Scratch) -> float:
        for k in blocks(len(row.awake)):
            scratch.masses[k] = row.awake[k] * fit.weights[k]
        return mix(row.advice, scratch)
