"""The linear default's rounds: members under exponential weights, and the first to fall back on.

Members are judged by the advice that they issued, however long its target took to come.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from hedgerow.learning.default import fallback, still, wild_start
from hedgerow.learning.default.member import CurrentRow, forecast, update
from hedgerow.learning.default.noise import NOISE, clipped, relative_weight, track
from hedgerow.learning.rows import RowsToScore, due_after, weight_at
from hedgerow.losses import Loss
from hedgerow.losses.margins import value, values
from hedgerow.numerics.arrays import Floats, Record, Records, aligned_zeros
from hedgerow.numerics.jit import inline
from hedgerow.numerics.lanes import blocks, inside, lane_max, lane_sum, maximum, spread, where
from hedgerow.numerics.rank_one import padded
from hedgerow.numerics.reductions import dot
from hedgerow.numerics.special import exp

_RAREST = 0.01  # A calm spell does not make the mixture forget errors that come this often.
_RAREST_IF_LATE = 0.2  # After a calm spell, late weights would be wrong for a whole delay.
_SHARE, _ON_TRIAL = 1e-3, 1e-30
_RATE = 0.5  # Over the recent mean loss, this is Bayes' rule for Gaussian noise.
# Columns of `issued`: 1 + how many rows had been learned, or 0 in a blank line; then the advice.
ISSUED_AT, ISSUED_ADVICE = 0, 1
_UNJUDGED = 10**12  # Advice that has missed so many rows moves no weight.


class MixtureState(NamedTuple):
    """Arrays by member are padded to whole blocks, with copies of the first that have no weight."""

    noise: Records
    lag: Records  # Behind the first member.
    first_losses: Records  # The least among the members.
    weights: Floats
    n_members: int
    prior: Floats
    advice: Floats  # For the current row,
    losses: Floats  # and its losses.
    still: still.StillWeights


def start(n_members: int) -> MixtureState:
    weights, prior, advice, losses = aligned_zeros((4, padded(n_members)))
    weights[:n_members] = prior[:n_members] = 1 / n_members
    noise, lag = np.zeros(1, NOISE), np.zeros(1, fallback.LAG)
    return MixtureState(
        noise,
        lag,
        np.zeros(1, wild_start.LOSSES),
        weights,
        n_members,
        prior,
        advice,
        losses,
        still.start(prior),
    )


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
def reweigh(weights: Floats, prior: Floats, losses: Floats, rate: float, missed: int) -> None:
    """Share, then weigh: a member that is far off gets no say at all, yet can come back."""
    gains, total, share = spread(-math.inf), spread(0.0), _SHARE / (1.0 + missed)
    for k in blocks(len(weights)):
        gains = maximum(where(inside(k), -losses[k], -math.inf), gains)
    best = lane_max(gains)
    for k in blocks(len(weights)):
        # One that was far off may be right once by chance, so it must be right twice.
        offered = share * prior[k] * where(weights[k] > 0.0, 1.0, _ON_TRIAL)
        shared = (1.0 - share) * weights[k] + offered
        weights[k] = own = shared * exp(-rate * (losses[k] + best))
        total += own
    whole = 1.0 / lane_sum(total)
    for k in blocks(len(weights)):
        weights[k] = weights[k] * whole


@inline
def rows_missed(issued_at: float, rounds: int, delay: int) -> int:
    """Return how many rows have been learned since some advice was issued.

    Advice from before the first row tells no member from another, and nor does a lost record of it.
    """
    if issued_at > 1.0:
        return rounds + 1 - int(issued_at)
    return _UNJUDGED if rounds and (issued_at or delay) else 0


@inline
def learning_rate(loss: Loss, noise: Record, missed: int) -> float:
    """Return the rate for advice that was issued `missed` rows before the latest one learned.

    What a late target says is stale, and the targets that follow it say much the same.
    """
    rate = 1.0 / (1.0 + missed)
    if loss.classifies:
        return rate
    unit = max(noise.mean_loss, (_RAREST_IF_LATE if missed else _RAREST) * noise.peak)
    return rate * _RATE / unit if unit > 1e-280 else 0.0


@inline
def _review_start(state: MixtureState, least: float) -> None:
    for i in range(state.n_members):
        least = min(least, state.losses[i])
    calm = wild_start.calm_loss(state.first_losses[0], state.noise[0].rounds + 1, least)
    if calm:
        wild_start.forget_noise(state.noise[0], calm)


@inline
def _judge(
    state: MixtureState, row: CurrentRow, advice: Floats, missed: int, mixed: float, target: float
) -> float:
    """Weigh the members by their advice for a row. Return how much that row is believed."""
    loss, noise, believed = row.loss, row.noise, 1.0
    for k in blocks(len(advice)):
        state.losses[k] = values(loss, advice[k], target)
    suffered = value(loss, mixed, target)
    fallback.record(state.lag[0], row.weight * noise.mean_weight * (suffered - state.losses[0]))
    if not loss.classifies:
        believed = track(noise, loss, mixed, target, suffered)
        if noise.rounds < wild_start.LAST_REVIEW:
            _review_start(state, suffered)
    rate = learning_rate(loss, noise, missed) * believed * row.weight
    reweigh(state.weights, state.prior, state.losses, rate, missed)
    return believed


def play(state: MixtureState, members: Any, loss: Loss, work: RowsToScore) -> None:
    noise, advice, issued = state.noise[0], state.advice[: state.n_members], work.issued
    for number in range(work.first, work.rows.size):
        due, visits = due_after(work, number)
        for visit in range(visits):
            at = due if visit else number
            weight = relative_weight(noise, weight_at(work, at)) if at == due else 1.0
            row = CurrentRow(work.rows, at, at == due, loss, noise, weight)
            forecast(members, row, advice)
            mixed = _mix(state, loss)
            score = advice[0] if fallback.is_falling_back(state.lag[0]) else mixed
            (work.undelayed if visit else work.scores)[at] = score
            if len(work.still) and not visit:
                work.still[at] = dot(state.still.weights, state.advice)
            line = at % len(issued) if len(issued) else 0
            if not row.learning:
                for i in range(len(state.advice) if len(issued) else 0):
                    issued[line, ISSUED_AT] = noise.rounds + 1
                    issued[line, ISSUED_ADVICE + i] = state.advice[i]
                continue
            target, judged, missed = work.targets[at], state.advice, 0
            if len(issued):
                work.undelayed[at] = advice[0]  # The lag does not follow this row's fresh score.
                missed = rows_missed(issued[line, ISSUED_AT], noise.rounds, work.delay)
                if issued[line, ISSUED_AT] > 1.0:
                    judged = issued[line, ISSUED_ADVICE:]
                    mixed = dot(state.weights, judged)
            if noise.rounds or loss.classifies:
                believed = _judge(state, row, judged, missed, mixed, target)
                still.judge(state.still, members, state.n_members, row, target, believed * weight)
            else:  # The first quantity says nothing about the members.
                noise.lowest = noise.highest = target
            update(members, row, advice, target)
            noise.rounds += 1
            still.end_round(state.still, members, state.n_members, row)
