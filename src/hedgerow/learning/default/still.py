"""Weights for a model that stands still, as it does for a batch of predictions.

The member that forgets fastest often predicts the next row best, and next week worst. So each
member's coefficients are held for an eighth of the rows so far, and judged on the rows that follow.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from hedgerow.learning.default.member import CurrentRow, forecast_held, hold
from hedgerow.learning.default.noise import clipped
from hedgerow.losses.margins import values
from hedgerow.numerics.arrays import Floats, Record, Records, aligned_zeros, record_type
from hedgerow.numerics.jit import called, inline
from hedgerow.numerics.lanes import blocks, where

CLOCK = record_type(
    next_hold=int,  # Two rounds.
    next_judged=int,
    judged=float,  # The weight of the rows judged since the members were held.
)
_PERIODS, _LONGEST = 8, 4096
_ALL_JUDGED, _STRIDE = 1024, 11  # Later, one row in so many: a number that few seasons share.
_MOST_ROWS = 50.0  # Neighbouring errors are alike, so no period is worth more independent rows.
_KEPT = 0.75  # Of the evidence, from one period to the next.


class StillWeights(NamedTuple):
    clock: Records
    weights: Floats
    evidence: Floats  # Against each member: minus the logarithm of its weight.
    losses: Floats  # In this period.
    advice: Floats


def start(prior: Floats) -> StillWeights:
    state = StillWeights(np.zeros(1, CLOCK), *aligned_zeros((4, len(prior))))
    state.weights[:] = prior
    return state


@inline
def is_judged(clock: Record, rounds: int) -> bool:
    """Tell whether to judge the held members on the row that is learned after `rounds` others."""
    if rounds < clock.next_judged:
        return False
    clock.next_judged = rounds + (1 if rounds < _ALL_JUDGED else _STRIDE)
    return True


@inline
def is_period_over(clock: Record, rounds: int) -> bool:
    """Tell whether to hold the members anew, and if so begin the next period."""
    if rounds < clock.next_hold:
        return False
    clock.next_hold = rounds + min(1 + rounds // _PERIODS, _LONGEST)
    return True


@inline
def independence(rounds: int) -> float:
    """Return what share of an independent row a judged row is worth, in this round."""
    judged = min(1 + rounds // _PERIODS, _LONGEST) / (1 if rounds < _ALL_JUDGED else _STRIDE)
    return min(_MOST_ROWS / judged, 1.0)


@called
def _reweigh(state: StillWeights, n_members: int, classifies: bool, noise: float) -> None:
    judged, least, strongest, total = state.clock[0].judged, math.inf, math.inf, 0.0
    for i in range(n_members):
        least = min(least, state.losses[i])
    for i in range(n_members):
        excess = (state.losses[i] - least) / judged
        if not classifies:
            unit = least / judged + noise
            excess = math.log1p(excess / unit) if unit > 1e-280 else min(excess, 1e-280) * 1e280
        state.evidence[i] = _KEPT * state.evidence[i] + min(judged, _MOST_ROWS) * excess
        strongest = min(strongest, state.evidence[i])
    for i in range(n_members):
        state.weights[i] = math.exp(strongest - state.evidence[i])
        total += state.weights[i]
    for i in range(n_members):
        state.weights[i], state.losses[i] = state.weights[i] / total, 0.0
    state.clock[0].judged = 0.0


@inline
def judge(
    state: StillWeights, members: Any, n_members: int, row: CurrentRow, target: float, share: float
) -> None:
    """Score the held members on the row that was just forecast, which counts for `share`."""
    if not is_judged(state.clock[0], row.noise.rounds):
        return
    state.clock[0].judged += share
    forecast_held(members, row, state.advice[:n_members])
    for k in blocks(n_members):
        advice = state.advice[k]
        losses = share * values(row.loss, clipped(row.noise, row.loss, advice), target)
        state.losses[k] = state.losses[k] + where(advice == advice, losses, math.inf)


@inline
def end_round(state: StillWeights, members: Any, n_members: int, row: CurrentRow) -> None:
    if is_period_over(state.clock[0], row.noise.rounds):
        if state.clock[0].judged > 0.0:
            _reweigh(state, n_members, row.loss.classifies, row.noise.mean_loss)
        hold(members)
