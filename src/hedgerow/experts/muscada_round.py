"""Muscada's state and its round. `muscada` has the mathematics."""

import math
from typing import NamedTuple

import numpy as np

from hedgerow.experts.driver import observe, observe_losses
from hedgerow.experts.protocol import Feedback, learn, weigh
from hedgerow.numerics.arrays import Floats
from hedgerow.numerics.jit import inline, kernel
from hedgerow.numerics.lanes import blocks, lane_max, lane_sum, maximum, minimum, spread, where
from hedgerow.numerics.special import exp


class MuscadaState(NamedTuple):
    score: Floats  # R - mu - paid. Our own loss is kept apart: it would swamp the small scales.
    correction: Floats  # mu
    rate: Floats  # For the next round.
    paid: Floats
    clock: Floats
    level: Floats  # Where the search for the next level starts.
    found_level: Floats  # Where the last one ended.
    by_variance: Floats
    scale: Floats
    log_base: Floats  # ln u, or 0 where the prior is 0
    cap: Floats
    tuning: Floats  # sqrt(a / 2) / sigma
    guesses: Floats  # (rounds, experts); the last row serves for all later rounds
    cursor: Floats  # The row of `guesses` for the next round.


# Differences from our own loss would round away the losses of a small-scale expert.
observe.register(MuscadaState)(observe_losses)


@kernel
def within_scales(errors: Floats, scales: Floats) -> bool:
    faults = spread(0.0)
    for row in range(len(errors)):
        for k in blocks(len(scales)):
            faults += where(abs(errors[row][k]) <= scales[k], 0.0, 1.0)
    return not lane_sum(faults)


@inline
def _bracket(state: MuscadaState, prior: Floats, guess: Floats) -> tuple[float, float, float]:
    """Return the levels at which the heaviest weight is 1 and 1 / K, and the largest rate."""
    low, high, fastest = spread(-np.inf), spread(-np.inf), spread(0.0)
    crowd = math.log(len(prior))
    for k in blocks(len(prior)):
        inverse = 1.0 / maximum(state.rate[k], 1e-300)
        level = state.score[k] - guess[k] + state.log_base[k] * inverse
        level = where(prior[k] > 0.0, level, -np.inf)
        low, high = maximum(level, low), maximum(level + crowd * inverse, high)
        fastest = maximum(state.rate[k], fastest)
    return lane_max(low), lane_max(high), lane_max(fastest)


@weigh.register(MuscadaState)
def _weigh(state: MuscadaState, prior: Floats, weights: Floats) -> None:
    """Find the level by Newton's method on ln(sum of weights), which is convex and falls."""
    guess = state.guesses[int(state.cursor[0])]
    low, high, fastest = _bracket(state, prior, guess)
    level = min(max(state.level[0], low), high)
    for _ in range(100):
        total, slope = spread(0.0), spread(0.0)
        for k in blocks(len(prior)):
            exponent = state.log_base[k] + state.rate[k] * (state.score[k] - guess[k] - level)
            weight = where(prior[k] > 0.0, exp(exponent), 0.0)
            weights[k] = weight
            total += weight
            slope += weight * state.rate[k]
        mass = lane_sum(total)
        step = math.log(mass) * mass / lane_sum(slope)
        if abs(step) * fastest < 1e-7:  # So short a step is linear, to within 1e-14.
            for k in blocks(len(prior)):
                weights[k] = weights[k] * (1.0 - step * state.rate[k])
            break
        if abs(mass - 1.0) < 1e-14 or max(level + step, low) == level:
            break
        level = max(level + step, low)
    state.found_level[0] = level


@learn.register(MuscadaState)
def _learn(state: MuscadaState, feedback: Feedback) -> None:
    guess = state.guesses[int(state.cursor[0])]
    state.cursor[0] = min(state.cursor[0] + 1.0, len(state.guesses) - 1.0)
    mass, paid, tilt, drift = spread(0.0), spread(0.0), spread(0.0), spread(0.0)
    for k in blocks(len(guess)):
        weight, loss = feedback.weights[k], -feedback.regret[k]
        mass += weight
        paid += weight * loss
        tilt += weight * state.rate[k]
        drift += weight * state.rate[k] * (loss - guess[k])
    state.paid[0] += lane_sum(paid) / lane_sum(mass)
    mean, tick = lane_sum(drift) / lane_sum(tilt), 1.0
    if state.by_variance[0]:
        variance, most = spread(0.0), spread(0.0)
        for k in blocks(len(guess)):
            weight, error = (
                feedback.weights[k] * state.rate[k],
                feedback.regret[k] + guess[k] + mean,
            )
            variance += weight * error * error
            most += weight * state.scale[k] * state.scale[k]
        tick = lane_sum(variance) / lane_sum(most)
    state.clock[0] += tick
    state.level[0] = state.found_level[0] - mean
    decay = 1.0 / math.sqrt(state.clock[0] + 1.0)
    for k in blocks(len(guess)):
        step = state.scale[k] * state.rate[k] * state.scale[k] * tick
        state.correction[k] += step
        state.score[k] += feedback.regret[k] - step
        state.rate[k] = minimum(state.cap[k], state.tuning[k] * decay)
