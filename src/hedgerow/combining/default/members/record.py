"""The experts weighted by their recent losses, against the average expert's on the same rows."""

from typing import NamedTuple

import numpy as np

from hedgerow.combining.default.member import Observation, Row
from hedgerow.experts.driver import Scratch, mix
from hedgerow.losses import Loss
from hedgerow.numerics.arrays import Floats
from hedgerow.numerics.jit import inline
from hedgerow.numerics.lanes import Lanes, blocks, where


class Record(NamedTuple):
    """Discounted sums of losses, each divided by the typical loss of its time."""

    own: Floats
    average: Floats


@inline
def extend_record(record: Record, memory: float, row: Row, seen: Observation) -> None:
    unit = 1.0 / seen.loss_scale
    for k in blocks(len(row.awake)):
        average = where(row.awake[k] > 0.0, unit * seen.mean_loss, 0.0)
        record.own[k] = memory * record.own[k] + unit * seen.losses[k]
        record.average[k] = memory * record.average[k] + average


@inline
def inverse_loss_weight(record: Record, k: Lanes, loss: Loss, rows: float, sharp: bool) -> Lanes:
    """Return (average error / own error) to the power 4, or 8 if sharp; 1 for a newcomer."""
    ratio = (record.average[k] + rows) / (record.own[k] + rows)
    if loss.kinked:  # The other losses grow with the error's square already.
        ratio *= ratio
    ratio *= ratio
    return ratio * ratio if sharp else ratio


class RecordMix(NamedTuple):
    memory: float  # The share of a record that is kept from one row to the next.
    sharp: bool
    newcomer_rows: float = 4.5  # Every expert starts with this many rows of average losses.

    def start(self, n_tracks: int, n_experts: int) -> Record:
        return Record(*np.zeros((2, n_tracks, n_experts)))

    def forecast(self, record: Record, row: Row, scratch: Scratch) -> float:
        for k in blocks(len(row.awake)):
            weight = inverse_loss_weight(record, k, row.loss, self.newcomer_rows, self.sharp)
            scratch.masses[k] = row.awake[k] * weight
        return mix(row.advice, scratch)

    def update(self, record: Record, row: Row, seen: Observation, scratch: Scratch) -> None:
        if seen.loss_scale:
            extend_record(record, self.memory, row, seen)
