"""The state and the round of the component learners. `component` has the mathematics."""

from typing import NamedTuple

from hedgerow.experts.driver import TIE, Scratch, blend, observe, observe_losses
from hedgerow.experts.projection import finite_odds, project
from hedgerow.experts.protocol import Feedback, learn, weigh
from hedgerow.experts.surrogates import factor
from hedgerow.losses import Loss
from hedgerow.numerics.arrays import Floats
from hedgerow.numerics.lanes import blocks, lane_max, lane_sum, spread
from hedgerow.numerics.reductions import dot, largest_awake
from hedgerow.numerics.special import exp, log

_FACTORS_PER_LOGARITHM = 512  # Each is within [0.47, 1.5], so their product stays in range.


class ComponentState(NamedTuple):
    odds: Floats  # (edges, rates); projected when the weights are next needed
    log_wealth: Floats  # (rates,)
    loss: Floats  # (components,)
    variance_in: Floats  # What a component adds to V if the comparator has it,
    variance_out: Floats  # and if not.
    paid: Floats
    surrogate: Floats  # From here on: constants and work space.
    rates: Floats
    component: Floats  # These five are a `Network`.
    tail: Floats
    head: Floats
    supply: Floats
    fixed: Floats
    reach: Floats  # The used length of each row of `band`.
    run_end: Floats
    point: Floats  # (edges, rates)
    stake: Floats  # (rates,)
    shortfall: Floats  # (nodes, rates)
    band: Floats  # (nodes, bandwidth, rates and some padding)


observe.register(ComponentState)(observe_losses)


@blend.register(ComponentState)
def _blend(
    state: ComponentState, loss: Loss, awake_prior: Floats, advice: Floats, scratch: Scratch
) -> float:
    total, size = spread(0.0), spread(0.0)
    for k in blocks(len(scratch.masses)):
        part = scratch.masses[k] * advice[0][k]
        total, size = total + part, size + abs(part)
    scratch.forecast[0], scratch.rounding[0] = lane_sum(total), TIE * lane_sum(size)
    return 1.0


@weigh.register(ComponentState)
def _weigh(state: ComponentState, prior: Floats, weights: Floats) -> None:
    richest, total = largest_awake(state.log_wealth, state.rates), spread(0.0)
    for i in blocks(len(state.rates)):
        project(state, i)
        state.stake[i] = state.rates[i] * exp(state.log_wealth[i] - richest)
        total += state.stake[i]
    unit = 1.0 / lane_sum(total)
    for k in blocks(len(weights)):
        weights[k] = state.fixed[k]
    for e in range(len(state.component)):
        weights[int(state.component[e])] = min(dot(state.stake, state.point[e]) * unit, 1.0)


@learn.register(ComponentState)
def _learn(state: ComponentState, feedback: Feedback) -> None:
    state.paid[0] -= dot(feedback.weights, feedback.regret)
    for k in blocks(len(state.loss)):
        loss, usage = -feedback.regret[k], feedback.weights[k]
        state.loss[k] += loss
        state.variance_in[k] += ((usage - 1.0) * loss) * ((usage - 1.0) * loss)
        state.variance_out[k] += (usage * loss) * (usage * loss)
    n_edges, surrogate = len(state.component), state.surrogate[0]
    for i in blocks(len(state.rates)):
        rate = state.rates[i]
        reach = lane_max(rate)
        for first in range(0, n_edges, _FACTORS_PER_LOGARITHM):
            growth = spread(1.0)
            for e in range(first, min(first + _FACTORS_PER_LOGARITHM, n_edges)):
                component = int(state.component[e])
                loss, usage = -feedback.regret[component], feedback.weights[component]
                if_in = factor(surrogate, rate * ((usage - 1.0) * loss), 0.0, reach)
                if_out = factor(surrogate, rate * (usage * loss), 0.0, reach)
                growth = growth * (if_out + state.point[e][i] * (if_in - if_out))
                state.odds[e][i] = finite_odds(state.odds[e][i] * if_in / if_out)
            state.log_wealth[i] += log(growth) / n_edges
