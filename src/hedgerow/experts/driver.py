"""The one loop that every expert learner runs in.

It follows a schedule of steps, each of which forecasts a row, learns a row's outcome, or both.
Three reductions are written here and nowhere else:

- Sleeping experts. A NaN forecast gets weight 0 and regret 0. A confidence c scales both.
- The gradient trick. The learner sees slope * (our forecast - the expert's), which is at least
  the true regret, so it competes with every fixed mix. Under `LINEAR` the advice is the loss.
- Delay. A late outcome is learned at the learner's current weights, so its theorem stands.
  What the staler forecast that was issued lost on top of that goes into `Tally.delay`.

A learner that does not pay the mean of the advice registers its own `blend`, and one that needs
more than linearised regrets its own `observe`. Both are chosen at compile time.
"""

from typing import Any, NamedTuple

import numpy as np

from hedgerow.experts.protocol import Feedback, learn, weigh
from hedgerow.experts.tally import ROUNDING, Tally, record
from hedgerow.losses import Loss, slope, target_of, value
from hedgerow.losses.custom import raise_faults
from hedgerow.numerics.arrays import Floats, Ints, aligned_zeros
from hedgerow.numerics.jit import generic, inline, kernel_for, select
from hedgerow.numerics.lanes import (
    any_lane,
    blocks,
    lane_max,
    lane_sum,
    maximum,
    prefetch,
    spread,
    where,
)
from hedgerow.numerics.reductions import extremes
from hedgerow.numerics.threads import DONE, STOP, over_tracks

# A step is `row * ACTIONS + action`, and actions add up. With UNINFORMED the prior is played.
FORECAST, LEARN, UNINFORMED = 1, 2, 4
ACTIONS = 8

# Relative differences below this are rounding. Acting on them would make units matter.
TIE = 1e-13
_UNDERFLOW = 1e-150  # The square of a smaller regret is lost.


class Schedule(NamedTuple):
    steps: Ints
    starts: Ints  # Track i takes steps[starts[i]:starts[i + 1]].


class Rounds(NamedTuple):
    advice: Floats  # (rows, width, experts); width is 1 or the number of classes
    confidence: Floats  # (rows, experts), or no rows if every confidence is 1
    outcome: Floats  # (rows,)
    forecast: Floats  # (rows, width); FORECAST writes it and LEARN scores it
    weights: Floats  # (slots, experts); FORECAST writes it
    slot: Ints  # (rows,) where in `weights` a row belongs, or -1 for nowhere


class Scratch(NamedTuple):
    awake_prior: Floats
    masses: Floats  # The weights before they are scaled to sum to 1.
    regret: Floats
    forecast: Floats
    rounding: Floats


class LearnedRow(NamedTuple):
    advice: Floats  # (width, experts)
    outcome: float
    prior: Floats
    confidence: Floats  # Empty if every confidence is 1.
    coming: Floats  # Advice to prefetch.


def new_scratch(width: int, n_experts: int) -> Scratch:
    return Scratch(*(aligned_zeros((size,)) for size in (*[n_experts] * 3, width, width)))


@inline
def wake(prior: Floats, advice: Floats, confidence: Floats, awake_prior: Floats) -> bool:
    """Mask the prior for one row's advice, and tell whether the mask differs from the last."""
    change = spread(0.0)
    for k in blocks(len(prior)):
        mass = where(advice[0][k] == advice[0][k], prior[k], 0.0)
        if len(confidence):
            mass = mass * confidence[k]
        change += abs(mass - awake_prior[k])
        awake_prior[k] = mass
    return any_lane(change > 0.0)


@inline
def mix(advice: Floats, scratch: Scratch) -> float:
    """Average the advice under the masses. Return 1 / their sum, or 0 if there is no mass."""
    share = 0.0
    for c in range(len(advice)):
        numbers = advice[c]
        mass, total, size = spread(0.0), spread(0.0), spread(0.0)
        for k in blocks(len(numbers)):
            weight = scratch.masses[k]
            part = where(weight > 0.0, weight * numbers[k], 0.0)
            mass += weight
            total += part
            size += abs(part)
        if lane_sum(mass) < 1e-300:
            return 0.0
        share = 1.0 / lane_sum(mass)
        scratch.forecast[c] = lane_sum(total) * share
        scratch.rounding[c] = TIE * lane_sum(size) * share
    return share


@inline
def mix_by_prior(awake_prior: Floats, advice: Floats, scratch: Scratch) -> float:
    """As `mix`, with the prior for masses."""
    for k in blocks(len(awake_prior)):
        scratch.masses[k] = awake_prior[k]
    return mix(advice, scratch)


@generic
def confine(state: Any, advice: Floats, forecast: Floats) -> None:
    """Undo rounding that carried a mix outside its experts' range: above 1, for instance."""
    for c in range(len(advice)):
        low, high = extremes(advice[c])
        if forecast[c] > high or forecast[c] < low:
            forecast[c] = min(max(forecast[c], low), high)


@inline
def linearise(loss: Loss, row: LearnedRow, tally: Tally | None, scratch: Scratch) -> float:
    """Write the regrets of the gradient trick, and return the largest in magnitude.

    Sleepers get 0, as do experts who tie with the forecast.
    """
    advice, outcome, prior, confidence, coming = row
    largest = spread(0.0)
    for c in range(len(advice)):
        forecast, rounding = scratch.forecast[c], scratch.rounding[c]
        target = target_of(outcome, c, len(advice))
        gradient = slope(loss, forecast, target, rounding)
        if tally is not None and not loss.linear:  # What taking near-ties for ties overlooks.
            unseen = 2.0 * abs(gradient) * rounding if gradient else value(loss, forecast, target)
            tally.totals[ROUNDING] += unseen
        largest = spread(0.0)
        for k in blocks(len(prior)):
            prefetch(coming[c], k)
            gap = forecast - advice[c][k]
            regret = where(abs(gap) > rounding, gradient * gap, 0.0)  # NaN compares false.
            if len(confidence):
                regret = regret * confidence[k]
            if tally is not None and loss.linear:
                tally.regret[k] += regret
            if c:
                regret += scratch.regret[k]
            regret = where(prior[k] > 0.0, regret, 0.0)  # Prior 0 must not set the learner's scale.
            scratch.regret[k] = regret
            largest = maximum(abs(regret), largest)
    return lane_max(largest)


@generic
def blend(state: Any, loss: Loss, awake_prior: Floats, advice: Floats, scratch: Scratch) -> float:
    """Write the forecast, and return the factor that turns the masses into the weights played."""
    return mix(advice, scratch)


@generic
def observe(state: Any, loss: Loss, row: LearnedRow, tally: Tally, scratch: Scratch) -> float:
    """Write `scratch.regret` for the learner to see, and return the largest in magnitude."""
    return linearise(loss, row, tally, scratch)


def observe_losses(
    state: Any, loss: Loss, row: LearnedRow, tally: Tally, scratch: Scratch
) -> float:
    """An `observe` under which `Feedback.regret` is minus the losses, as if we had paid 0."""
    losses = row.advice[0]
    for k in blocks(len(losses)):
        tally.regret[k] += scratch.forecast[0] - losses[k]
        scratch.regret[k] = -losses[k]
    return np.nan


def play_tracks(
    first: int,
    last: int,
    progress: Ints,
    states: Any,
    prior: Floats,
    loss: Loss,
    rounds: Rounds,
    schedule: Schedule,
    tallies: Any,  # A Tally, or None, to keep none.
    scratch: Scratch,
) -> None:
    steps, masses, regret = schedule.steps, scratch.masses, scratch.regret
    may_sleep = not loss.linear or len(rounds.confidence) > 0
    awake_prior = scratch.awake_prior if may_sleep else prior
    for track in range(first, last):
        state, tally = select(states, track), select(tallies, track)
        current = False  # Whether `masses` are the state's, for `awake_prior`.
        for i in range(schedule.starts[track], schedule.starts[track + 1]):
            if progress[STOP]:
                return
            progress[DONE] += 1
            step = steps[i]
            row = step // ACTIONS
            advice = rounds.advice[row]
            confidence = rounds.confidence[row] if len(rounds.confidence) else prior[:0]
            if may_sleep and wake(prior, advice, confidence, awake_prior):
                current = False
            share = 0.0
            if not step & UNINFORMED:
                if not current:
                    weigh(state, awake_prior, masses)
                share = blend(state, loss, awake_prior, advice, scratch)
            current = share > 0.0
            if not current:
                share = mix_by_prior(awake_prior, advice, scratch)
                if not share:
                    continue  # Nobody is awake.
            if not loss.linear:
                confine(state, advice, scratch.forecast)

            if step & FORECAST:
                for c in range(len(advice)):
                    rounds.forecast[row, c] = scratch.forecast[c]
                if rounds.slot[row] >= 0:
                    kept = rounds.weights[rounds.slot[row]]
                    after = rounds.weights[min(rounds.slot[row] + 1, len(rounds.weights) - 1)]
                    for k in blocks(len(prior)):
                        prefetch(after, k)
                        kept[k] = masses[k] * share

            if step & LEARN:
                coming = rounds.advice[steps[min(i + 2, len(steps) - 1)] // ACTIONS]
                learned = LearnedRow(advice, rounds.outcome[row], prior, confidence, coming)
                largest = observe(state, loss, learned, tally, scratch)
                learn(state, Feedback(prior, masses, regret, largest))
                current = False
                if tallies is not None and loss.linear:
                    tally.totals[ROUNDING] += 2.0 * scratch.rounding[0] + _UNDERFLOW
                elif tallies is not None:
                    issued, outcome = rounds.forecast[row], rounds.outcome[row]
                    record(tally, loss, advice, outcome, issued, scratch.forecast, regret)


def play(
    states: Any, prior: Floats, loss: Loss, rounds: Rounds, schedule: Schedule, tallies: Any
) -> None:
    """Follow `schedule` on all cores, changing `states`, `tallies` and `rounds` in place."""
    over_tracks(
        "Combining",
        kernel_for(play_tracks, states),
        schedule.starts,
        len(prior),
        lambda: (
            states,
            prior,
            loss,
            rounds,
            schedule,
            tallies,
            new_scratch(*rounds.advice.shape[1:]),
        ),
    )
    raise_faults(loss)
