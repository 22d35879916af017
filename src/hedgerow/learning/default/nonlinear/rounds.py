"""The rounds of `auto`, after the linear default has scored the rows.

Two stacks correct the linear score by the members' forecasts. One also knows the latest errors. The
other is judged on members that were held a while ago, and so suits a model that stands still.
Exponential weights mix those with the forest and the linear default. Whenever that mixture lags too
far, the linear default predicts alone (see `fallback`), so its theorem carries over.
"""

import math
from typing import NamedTuple

import numpy as np

from hedgerow.learning.default import fallback, still, wild_start
from hedgerow.learning.default.mixture import learning_rate, reweigh, rows_missed
from hedgerow.learning.default.noise import NOISE, clipped, follow, relative_weight, typical_error
from hedgerow.learning.default.nonlinear import forest, lines, members, recent, stack
from hedgerow.learning.default.nonlinear.lines import (
    BASE,
    FIRST_CANDIDATE,
    INPUTS,
    LINEAR,
    ROUND,
    STILL_BASE,
)
from hedgerow.learning.rows import RowsToScore, Scores, due_after, weight_at
from hedgerow.losses import Loss
from hedgerow.numerics.arrays import Floats, Ints, Records
from hedgerow.numerics.jit import inline, kernel
from hedgerow.numerics.lanes import lane_max, spread

_PRIOR = (0.45, 0.45, 0.05, 0.05)  # See `lines.CANDIDATES`.
# The prior variances of the stacks' coefficients: on `LASTING_INPUTS`, and on `LATEST_INPUTS`.
_FOR_NUMBERS, _FOR_CLASSES = (0.1, 0.05), (0.2, 1.0)
_N_CANDIDATES = len(lines.CANDIDATES)


class Blend(NamedTuple):
    noise: Records  # Of the mixture,
    linear_noise: Records  # and of the linear default.
    lag: Records
    clock: Records
    first_losses: Records
    held_at: Ints  # One number: a round.
    weights: Floats
    prior: Floats
    stack: stack.Stack
    still_stack: stack.Stack
    said: Floats  # The rest is work space: the lines of a row that is learned at once,
    spare: Floats  # and others.
    losses: Floats
    mixed: Floats


def start(n_outputs: int) -> Blend:
    lasting, latest = _FOR_CLASSES if n_outputs > 1 else _FOR_NUMBERS
    variances = np.repeat([lasting, latest], [len(lines.LASTING_INPUTS), len(lines.LATEST_INPUTS)])
    return Blend(
        noise=np.zeros(1, NOISE),
        linear_noise=np.zeros(1, NOISE),
        lag=np.zeros(1, fallback.LAG),
        clock=np.zeros(1, still.CLOCK),
        first_losses=np.zeros(1, wild_start.LOSSES),
        held_at=np.zeros(1, np.int64),
        weights=np.array(_PRIOR),
        prior=np.array(_PRIOR),
        stack=stack.start(variances, n_outputs),
        still_stack=stack.start(variances[: len(lines.LASTING_INPUTS)], n_outputs),
        said=np.zeros((lines.N_LINES, n_outputs)),
        spare=np.zeros((lines.N_LINES, n_outputs)),
        losses=np.zeros(_N_CANDIDATES),
        mixed=np.zeros(n_outputs),
    )


@inline
def _mix(blend: Blend, loss: Loss, said: Floats) -> None:
    """Equal quantities mix exactly: an error of rounding must not be taken for the noise."""
    for c in range(len(blend.mixed)):
        blend.mixed[c] = origin = 0.0 if loss.classifies else said[FIRST_CANDIDATE, c]
        for i in range(_N_CANDIDATES):
            blend.mixed[c] += blend.weights[i] * (said[FIRST_CANDIDATE + i, c] - origin)


@inline
def _issue(
    blend: Blend, group: members.Members, loss: Loss, linear: Scores, row: int, said: Floats
) -> None:
    """Fill in all that is said of the current row."""
    spare, forecast, rounds = blend.spare, blend.mixed, group.recent.counts[0].rounds
    error = typical_error(loss, blend.linear_noise[0])
    said[ROUND, 0] = rounds + 1
    lines.from_scores(loss, linear.still, row, said[STILL_BASE], said[LINEAR])
    lines.from_scores(loss, linear.scores, row, said[BASE], said[LINEAR])
    members.forecast(group, False, 0, said)
    members.as_scores(said, spare)
    for c in range(len(forecast)):
        score = lines.sign(c) * linear.scores[min(c, len(linear.scores) - 1), row]
        said[FIRST_CANDIDATE, c] = said[LINEAR, c] if loss.log_odds else score
    for i in range(1, _N_CANDIDATES):
        if i < 3:
            base, inputs = (
                (said[BASE], said[INPUTS:]) if i == 1 else (said[STILL_BASE], spare[INPUTS:])
            )
            members.write_inputs(group, spare, base, error, inputs)
            stack.forecast(blend.stack if i == 1 else blend.still_stack, base, inputs, forecast)
        candidate = said[FIRST_CANDIDATE + i]
        lines.to_candidate(loss, forecast if i < 3 else said[lines.FOREST], candidate)
        if not loss.classifies:
            candidate[0] = lane_max(clipped(blend.noise[0], loss, spread(candidate[0])))


@inline
def _weigh(
    blend: Blend, loss: Loss, said: Floats, target: float, weight: float, missed: int
) -> None:
    noise, believed = blend.noise[0], 1.0
    _mix(blend, loss, said)
    for i in range(_N_CANDIDATES):
        blend.losses[i] = lines.candidate_loss(loss, said[FIRST_CANDIDATE + i], target)
    difference = lines.candidate_loss(loss, blend.mixed, target) - blend.losses[0]
    fallback.record(blend.lag[0], weight * noise.mean_weight * difference)
    if loss.classifies:
        noise.rounds += 1
    else:
        believed = follow(noise, loss, blend.mixed[0], target)
    rate = learning_rate(loss, noise, missed) * believed * weight
    reweigh(blend.weights, blend.prior, blend.losses, rate, missed)


@inline
def _learn(
    blend: Blend,
    group: members.Members,
    loss: Loss,
    said: Floats,
    target: float,
    weight: float,
    missed: int,
) -> None:
    """The stacks learn from a row before the members do."""
    rounds, spare, goal = group.recent.counts[0].rounds, blend.spare, target
    _weigh(blend, loss, said, target, weight, missed)
    if not loss.classifies:  # The members take an outlier as no more than what can be believed.
        believed = follow(blend.linear_noise[0], loss, said[LINEAR, 0], target)
        if believed < 1.0:
            share = math.sqrt(believed) if loss.curvature else believed
            goal = said[LINEAR, 0] + share * (target - said[LINEAR, 0])
    error = typical_error(loss, blend.linear_noise[0])
    stack.learn(blend.stack, loss, said[BASE], said[INPUTS:], target, weight, missed, error)
    if still.is_judged(blend.clock[0], rounds):
        base, inputs = said[STILL_BASE], spare[INPUTS:]
        members.forecast(group, True, rounds - blend.held_at[0], spare)
        members.as_scores(spare, spare)
        members.write_inputs(group, spare, base, error, inputs)
        worth = weight * still.independence(rounds)
        stack.learn(blend.still_stack, loss, base, inputs, target, worth, 0, error)
    members.learn(group, said, goal, weight)
    calm = wild_start.calm_loss(blend.first_losses[0], rounds + 1, blend.losses[0])
    if calm and not loss.classifies:
        for noise in (blend.noise, blend.linear_noise, blend.stack.noise, blend.still_stack.noise):
            wild_start.forget_noise(noise[0], calm)
        for trees in (group.forest, group.error_forest):
            forest.forget(trees)
        for own in (blend.stack, blend.still_stack):
            stack.forget(own)
    if still.is_period_over(blend.clock[0], rounds + 1):
        blend.held_at[0] = rounds + 1
        forest.hold(group.forest)
        forest.hold(group.error_forest)


@kernel
def play(
    blend: Blend,
    group: members.Members,
    traits: Records,
    loss: Loss,
    work: RowsToScore,
    linear: Scores,
    issued: Floats,
) -> None:
    """Replace the `linear` scores by the mixture's. Rows that are learned late keep theirs."""
    for number in range(work.first, work.rows.size):
        due, visits = due_after(work, number)
        for visit in range(visits):
            at, rounds = due if visit else number, group.recent.counts[0].rounds
            said = issued[at % len(issued)] if len(issued) else blend.said
            is_late = at == due and len(issued) > 0
            missed = rows_missed(said[ROUND, 0], rounds, work.delay) if is_late else 0
            if not is_late or said[ROUND, 0] <= 1.0:
                recent.read(group.recent, traits, work.rows, at, False)
                fresh = Scores(linear.undelayed, linear.undelayed, linear.undelayed)
                _issue(blend, group, loss, fresh if visit or missed else linear, at, said)
            if not is_late:
                _mix(blend, loss, said)
                lines.to_scores(loss, said[FIRST_CANDIDATE + 2], linear.still, at)
                if not fallback.is_falling_back(blend.lag[0]):
                    lines.to_scores(loss, blend.mixed, linear.scores, at)
            if at == due:
                recent.read(group.recent, traits, work.rows, at, True)
                weight = relative_weight(blend.noise[0], weight_at(work, at))
                _learn(blend, group, loss, said, work.targets[at], weight, missed)
