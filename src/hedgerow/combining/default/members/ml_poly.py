"""ML-Poly, except that a regret within rounding of 0 is 0, whatever the unit."""

import math
from typing import NamedTuple

from hedgerow.combining.default.blend import linear_regrets
from hedgerow.combining.default.member import Observation, Row
from hedgerow.experts.driver import Scratch, mix, mix_by_prior
from hedgerow.experts.mlpoly import MLPoly, MLPolyState
from hedgerow.experts.protocol import Feedback, learn
from hedgerow.numerics.jit import method
from hedgerow.numerics.lanes import blocks, maximum

_forecast = method("forecast")
_LEARNER = MLPoly(1)


class PolyMix(NamedTuple):
    def start(self, n_tracks: int, n_experts: int) -> MLPolyState:
        return _LEARNER.start(n_tracks, n_experts)

    def forecast(self, state: MLPolyState, row: Row, scratch: Scratch) -> float:
        peak = state.peak[0]
        rounding = 1e-9 * math.sqrt(peak)
        for k in blocks(len(row.awake)):
            regret = maximum(state.regret[k] - rounding, 0.0)
            scratch.masses[k] = row.awake[k] * regret / (peak + state.variance[k])
        return mix(row.advice, scratch) or mix_by_prior(row.awake, row.advice, scratch)

    def update(self, state: MLPolyState, row: Row, seen: Observation, scratch: Scratch) -> None:
        if not seen.just_forecast:  # A late outcome is learned at the current weights.
            _forecast(self, state, row, scratch)
        largest = linear_regrets(row.loss, row.advice, seen.outcome, scratch)
        learn(state, Feedback(row.awake, scratch.masses, scratch.regret, largest))
