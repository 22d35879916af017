"""The default's rounds: its members under exponential weights, with the first to fall back on."""

import math
from typing import Any, NamedTuple

import numpy as np

from hedgerow.learning.default import fallback
from hedgerow.learning.default.member import CurrentRow, forecast, update
from hedgerow.learning.default.noise import NOISE, clipped, track
from hedgerow.learning.rows import RowsToScore, due_after
from hedgerow.losses import Loss
from hedgerow.losses.margins import value, values
from hedgerow.numerics.arrays import Floats, Records, aligned_zeros
from hedgerow.numerics.jit import inline
from hedgerow.numerics.lanes import blocks, lane_max, lane_sum, maximum, spread
from hedgerow.numerics.rank_one import padded
from hedgerow.numerics.special import exp

_RAREST = 0.01  # A calm spell does not make the mixture forget errors that come this often.
_SHARE = 1e-3
_RATE = 0.5  # Over the recent mean loss, this is Bayes' rule for Gaussian noise.


class MixtureState(NamedTuple):
    """Arrays by member are padded to whole blocks, with copies of the first that have no weight."""

    noise: Records
    lag: Records  # Behind the first member.
    weights: Floats
    n_members: int
    prior: Floats
    advice: Floats  # For the current row,
    losses: Floats  # and its losses.


def start(n_members: int) -> MixtureState:
    weights, prior, advice, losses = aligned_zeros((4, padded(n_members)))
    weights[:n_members] = prior[:n_members] = 1 / n_members
    noise, lag = np.zeros(1, NOISE), np.zeros(1, fallback.LAG)
    return MixtureState(noise, lag, weights, n_members, prior, advice, losses)


@inline
def _mix(state: MixtureState, loss: Loss) -> float:
    """Make the members' advice safe, and return its weighted mean."""
    advice, total = state.advice, spread(0.0)
    for padding in range(state.n_members, len(advice)):
        advice[padding] = advice[0]
    for k in blocks(len(advice)):
        advice[k] = safe = clipped(state.noise[0], loss, advice[k])
        total += state.weights[k] * safe
    return lane_sum(total)


@inline
def _reweigh(state: MixtureState, loss: Loss, mixed: float, target: float) -> None:
    """Share, then weigh: a member that is far off gets no say at all, yet can come back."""
    noise, weights, losses = state.noise[0], state.weights, state.losses
    suffered, rate = value(loss, mixed, target), 1.0
    gains, total = spread(-math.inf), spread(0.0)
    for k in blocks(len(weights)):
        losses[k] = own = values(loss, state.advice[k], target)
        gains = maximum(-own, gains)
    fallback.record(state.lag[0], suffered - losses[0])
    if not loss.classifies:
        believed = track(noise, loss, mixed, target, suffered)
        unit = max(noise.mean_loss, _RAREST * noise.peak)
        rate = _RATE / unit * believed if unit > 1e-280 else 0.0
    best = lane_max(gains)
    for k in blocks(len(weights)):
        shared = (1.0 - _SHARE) * weights[k] + _SHARE * state.prior[k]
        weights[k] = own = shared * exp(-rate * (losses[k] + best))
        total += own
    whole = lane_sum(total)
    for k in blocks(len(weights)):
        weights[k] = weights[k] / whole


def play(state: MixtureState, members: Any, loss: Loss, work: RowsToScore) -> None:
    noise, advice = state.noise[0], state.advice[: state.n_members]
    for number in range(work.first, work.rows.size):
        due, visits = due_after(work, number)
        for visit in range(visits):
            at = due if visit else number
            row = CurrentRow(work.rows, at, at == due, loss, noise)
            forecast(members, row, advice)
            mixed = _mix(state, loss)
            score = advice[0] if fallback.is_falling_back(state.lag[0]) else mixed
            (work.undelayed if visit else work.scores)[at] = score
            if row.learning:
                target = work.targets[at]
                if noise.rounds or loss.classifies:
                    _reweigh(state, loss, mixed, target)
                else:  # The first quantity says nothing about the members.
                    noise.lowest = noise.highest = target
                update(members, row, advice, target)
                noise.rounds += 1
