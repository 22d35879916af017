"""The convex learners inside the pool. They speak the protocol of `hedgerow.experts`.

They are tuned for accuracy and carry no bound: the certificate comes from the learner on top.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from hedgerow.combining.default.recipe import Recipe
from hedgerow.experts.driver import Scratch, mix, tangent_regret
from hedgerow.experts.hedge import exponential_weights
from hedgerow.experts.mlpoly import MLPoly, MLPolyState
from hedgerow.experts.protocol import Feedback, learn, weigh
from hedgerow.losses import Loss, slope, target_of, value, values
from hedgerow.numerics.arrays import Floats
from hedgerow.numerics.jit import inline
from hedgerow.numerics.lanes import Lanes, blocks, lane_max, lane_sum, maximum, spread, where


@inline
def wake(prior: Floats, advice: Floats, scratch: Scratch) -> None:
    for k in blocks(len(prior)):
        scratch.awake_prior[k] = where(advice[0][k] == advice[0][k], prior[k], 0.0)


@inline
def advise(state: Any, advice: Floats, scratch: Scratch) -> float:
    """Mix the advice into `scratch.forecast`. Return what scales the masses to weights, or 0."""
    weigh(state, scratch.awake_prior, scratch.masses)
    share = mix(advice, scratch)
    if not share:
        for k in blocks(len(scratch.masses)):
            scratch.masses[k] = scratch.awake_prior[k]
        share = mix(advice, scratch)
    return share


@inline
def regrets(loss: Loss, advice: Floats, outcome: float, scratch: Scratch) -> Feedback:
    """Return the linearised regrets of the mix that `advise` left in `scratch`."""
    largest = spread(0.0)
    for c in range(len(advice)):
        forecast, rounding = scratch.forecast[c], scratch.rounding[c]
        gradient = slope(loss, forecast, target_of(outcome, c, len(advice)), rounding)
        largest = spread(0.0)
        for k in blocks(len(scratch.regret)):
            regret = tangent_regret(gradient, forecast, rounding, advice[c][k])
            regret = where(scratch.awake_prior[k] > 0.0, regret, 0.0)
            scratch.regret[k] = regret = regret + scratch.regret[k] if c else regret
            largest = maximum(abs(regret), largest)
    return Feedback(scratch.awake_prior, scratch.masses, scratch.regret, lane_max(largest))


class Poly(NamedTuple):
    """ML-Poly, except that a regret within rounding of 0 is 0, whatever the unit."""

    regret: Floats
    variance: Floats
    peak: Floats
    budget: Floats


def start_poly(n_tracks: int, n_experts: int) -> Poly:
    return Poly(*MLPoly(1).start(n_tracks, n_experts))


@weigh.register(Poly)
def _weigh_poly(state: Poly, prior: Floats, weights: Floats) -> None:
    peak = state.peak[0]
    rounding = 1e-9 * math.sqrt(peak)
    for k in blocks(len(prior)):
        weights[k] = (
            prior[k] * maximum(state.regret[k] - rounding, 0.0) / (peak + state.variance[k])
        )


learn.register(Poly)(learn.dispatch(MLPolyState))


class Record(NamedTuple):
    """Each expert's recent losses, beside the average expert's over the same rows."""

    own: Floats
    field: Floats


def start_record(n_tracks: int, n_experts: int) -> Record:
    return Record(*np.zeros((2, n_tracks, n_experts)))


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
def extend_record(
    record: Record, memory: float, losses: Floats, mean: float, unit: float, awake: Floats
) -> None:
    for k in blocks(len(losses)):
        record.own[k] = memory * record.own[k] + unit * losses[k]
        record.field[k] = memory * record.field[k] + where(awake[k] > 0.0, unit * mean, 0.0)


@inline
def merit(record: Record, k: Any, loss: Loss, recipe: Recipe, sharp: bool) -> Lanes:
    """Return (field's error / own error) to the power 4, or 8 if sharp. Newcomers have 1."""
    ratio = (record.field[k] + recipe.newcomer_rows) / (record.own[k] + recipe.newcomer_rows)
    if loss.kinked:
        ratio *= ratio
    ratio *= ratio
    return ratio * ratio if sharp else ratio


class Blend(NamedTuple):
    """Hedge with a short memory, on regrets that are divided by their recent size."""

    regret: Floats
    rate: Floats
    clock: Floats
    size: Floats
    rows: Floats


def start_blend(n_tracks: int, n_members: int) -> Blend:
    return Blend(np.zeros((n_tracks, n_members)), *np.zeros((4, n_tracks, 1)))


@weigh.register(Blend)
def _weigh_blend(state: Blend, prior: Floats, weights: Floats) -> None:
    exponential_weights(state.regret, state.rate[0], prior, weights)


@inline
def follow(average: float, value: float, rows: float, rate: float) -> float:
    """Move an average towards its latest value: a plain mean at first, then at a steady rate."""
    return average + (value - average) * max(1.0 / rows, rate)


@inline
def teach_blend(
    state: Blend,
    recipe: Recipe,
    loss: Loss,
    advice: Floats,
    outcome: float,
    scratch: Scratch,
    share: float,
) -> None:
    feedback = regrets(loss, advice, outcome, scratch)
    size = feedback.largest
    if size < 1e-290:
        return
    if loss.level:  # Dividing by the rare, steep side's size would bias the quantile.
        size /= loss.level if scratch.forecast[0] < outcome else 1.0 - loss.level
    state.rows[0] += 1.0
    state.size[0] = follow(state.size[0], size, state.rows[0], recipe.loss_rate)
    # Slopes alone would leave a plainly worse member some weight for good, so losses count too.
    ours = 0.0
    if share:
        for c in range(len(advice)):
            ours += value(loss, scratch.forecast[c], target_of(outcome, c, len(advice)))
        expert_losses(loss, advice, outcome, scratch.awake_prior, scratch.masses)
    unit, gain, drop = 1.0 / state.size[0], spread(0.0), spread(0.0)
    for k in blocks(len(state.regret)):
        linear = feedback.regret[k]
        true = where(linear != 0.0, ours - scratch.masses[k], 0.0)
        step = unit * (linear + share * (true - linear))
        state.regret[k] = recipe.blend_memory * state.regret[k] + step
        gain, drop = maximum(step, gain), maximum(-step, drop)
    state.clock[0] = recipe.blend_memory * state.clock[0] + (lane_max(gain) + lane_max(drop)) ** 2
    state.rate[0] = recipe.sharpness / math.sqrt(state.clock[0] + 1e-300)
