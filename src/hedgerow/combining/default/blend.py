"""The learner that weighs members: Hedge with a short memory, on regrets over their recent size.

It is tuned for accuracy and carries no bound: the certificate comes from the learner above it.
"""

import math
from typing import NamedTuple

import numpy as np

from hedgerow.combining.default.history import moving_average
from hedgerow.experts.driver import LearnedRow, Scratch, linearise, observe
from hedgerow.experts.hedge import exponential_weights
from hedgerow.experts.protocol import Feedback, learn, weigh
from hedgerow.losses import Loss, target_of, value, values
from hedgerow.numerics.arrays import Floats
from hedgerow.numerics.jit import inline
from hedgerow.numerics.lanes import blocks, lane_max, lane_sum, maximum, spread, where


class Constants(NamedTuple):
    """Those that belong to no one member."""

    loss_rate: float = 0.25  # How fast the typical loss, and the typical error, follow the data.
    error_rate: float = 0.04
    sharpness: float = 2.0  # The blends' learning rate.
    blend_memory: float = 0.995
    loss_share: float = 0.6  # The part of the members' regrets that is not linearised.
    far: float = 3.0  # A forecast departs at this many times the largest recent error,
    tolerance: float = 12.0  # and an outcome is flagged at this many.
    first_peak: float = 4.0  # That error at first, over the size of the numbers; it wears off.
    caution: float = 150.0  # Added to the blend's clock while a member of the whole panel is awake.
    panel_bits: int = 0  # The columns of those members.


class BlendState(NamedTuple):
    regret: Floats
    rate: Floats
    clock: Floats  # The discounted sum of the squared spans of the scaled regrets.
    size: Floats  # Of recent regrets.
    rows: Floats


class Blend(NamedTuple):
    state: BlendState
    constants: Constants


def start_blend(n_tracks: int, n_members: int) -> BlendState:
    return BlendState(np.zeros((n_tracks, n_members)), *np.zeros((4, n_tracks, 1)))


class _AtRate(NamedTuple):
    regret: Floats
    rate: tuple[float]


@weigh.register(Blend)
def _weigh(blend: Blend, prior: Floats, weights: Floats) -> None:
    state, constants, rate = blend.state, blend.constants, blend.state.rate[0]
    if constants.panel_bits:  # One track's first few rows must not overturn all the others'.
        for column in range(len(prior)):
            if constants.panel_bits >> column & 1 and prior[column] > 0.0:
                rate = constants.sharpness / math.sqrt(state.clock[0] + constants.caution)
    exponential_weights(_AtRate(state.regret, (rate,)), prior, weights)


@inline
def linear_regrets(loss: Loss, advice: Floats, outcome: float, scratch: Scratch) -> float:
    """`linearise` the mix that is in `scratch`, for a learner that keeps no tally."""
    awake = scratch.awake_prior
    return linearise(loss, LearnedRow(advice, outcome, awake, awake[:0], advice), None, scratch)


@inline
def expert_losses(loss: Loss, advice: Floats, outcome: float, awake: Floats, out: Floats) -> float:
    """Write the loss of each expert with a positive `awake`, and return their mean."""
    total, count = spread(0.0), spread(0.0)
    for k in blocks(len(out)):
        own = spread(0.0)
        for c in range(len(advice)):
            own += values(loss, advice[c][k], target_of(outcome, c, len(advice)))
        out[k] = own = where(awake[k] > 0.0, own, 0.0)
        total += own
        count += where(awake[k] > 0.0, 1.0, 0.0)
    return lane_sum(total) / lane_sum(count)


@inline
def scaled_regrets(
    blend: Blend, loss: Loss, advice: Floats, outcome: float, scratch: Scratch
) -> float:
    """Write the regrets to learn. Return their size before scaling, or 0 if there are none."""
    state, share = blend.state, blend.constants.loss_share
    size = linear_regrets(loss, advice, outcome, scratch)
    if size < 1e-290:
        return 0.0
    if loss.level:  # Dividing by the rare, steep side's size would bias the quantile.
        size /= loss.level if scratch.forecast[0] < outcome else 1.0 - loss.level
    state.rows[0] += 1.0
    state.size[0] = moving_average(state.size[0], size, state.rows[0], blend.constants.loss_rate)
    # Slopes alone would leave a plainly worse member some weight for good, so losses count too.
    ours, losses, unit = 0.0, scratch.masses, 1.0 / state.size[0]
    if share:
        for c in range(len(advice)):
            ours += value(loss, scratch.forecast[c], target_of(outcome, c, len(advice)))
        expert_losses(loss, advice, outcome, scratch.awake_prior, losses)
    for k in blocks(len(losses)):
        linear = scratch.regret[k]
        true = where(linear != 0.0, ours - losses[k], 0.0)
        scratch.regret[k] = unit * (linear + share * (true - linear))
    return size


@observe.register(Blend)
def _observe(blend: Blend, loss: Loss, row: LearnedRow, tally: None, scratch: Scratch) -> float:
    if row.outcome != row.outcome:  # The guard flagged it.
        return 0.0
    return scaled_regrets(blend, loss, row.advice, row.outcome, scratch)


@learn.register(Blend)
def _learn(blend: Blend, feedback: Feedback) -> None:
    if not feedback.largest:
        return
    state, memory, gain, drop = blend.state, blend.constants.blend_memory, spread(0.0), spread(0.0)
    for k in blocks(len(state.regret)):
        regret = feedback.regret[k]
        state.regret[k] = memory * state.regret[k] + regret
        gain, drop = maximum(regret, gain), maximum(-regret, drop)
    state.clock[0] = memory * state.clock[0] + (lane_max(gain) + lane_max(drop)) ** 2
    state.rate[0] = blend.constants.sharpness / math.sqrt(state.clock[0] + 1e-300)
