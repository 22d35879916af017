"""Exponential weights over pairs (rate, expert): van der Hoeven, van Erven and Kotlowski, 2018.

Each pair starts with wealth 1, which every round multiplies by a surrogate's factor m(eta, r).
With gamma a prior on the rates:

    weights     w_k proportional to prior_k sum_i gamma_i eta_i wealth_ik
    invariant   sum_ik gamma_i prior_k wealth_ik <= 1
    bound       the R at which the mean wealth of the comparator would reach exp(KL)

The invariant holds because m <= 1 + eta r, and these weights cancel the term in r. For iProd and
Squint the bound is below eta V + (KL + ln(1 / gamma)) / eta at every rate. `surrogates` has the
factors, and `ranges` the step to losses of any size.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hedgerow.errors import InputError
from hedgerow.experts.checks import (
    as_floats,
    check_grid_size,
    checked_choice,
    checked_count,
    checked_masses,
)
from hedgerow.experts.comparator import Comparator
from hedgerow.experts.learner import MOST_EXPERTS, ExpertLearner, tracks
from hedgerow.experts.own_surrogate import HALF, Factor, rate_prior_under, tabulated
from hedgerow.experts.protocol import Feedback, learn, weigh
from hedgerow.experts.ranges import in_loss_units, widen
from hedgerow.experts.surrogates import (
    HORIZON,
    SURROGATES,
    factor,
    halving_rates,
    largest_regret,
    rate_prior_for,
)
from hedgerow.numerics.arrays import Floats
from hedgerow.numerics.lanes import blocks, spread
from hedgerow.numerics.special import exp, log

# Every round returns this share of the wealth to 1. So none underflows, and each can recover.
_LEAST_SHARE = 1e-150


class ReductionState(NamedTuple):
    wealth: Floats  # (rates, experts)
    stake: Floats  # sum_i pull_i wealth_ik
    variance: Floats  # V, in the units of `ranges`
    clock: Floats  # The rounds, in those units.
    rounds: Floats
    scale: Floats
    first_scale: Floats
    surrogate: Floats
    tracking: Floats  # Whether a share 1 / (rounds + 1)^2 starts afresh after each round.
    pull: Floats  # gamma_i eta_i
    gain: Floats
    toll: Floats
    table: Floats  # A user's factors by rate, or none: see `own_surrogate`.


@weigh.register(ReductionState)
def _weigh(state: ReductionState, prior: Floats, weights: Floats) -> None:
    for k in blocks(len(prior)):
        weights[k] = prior[k] * state.stake[k]


@learn.register(ReductionState)
def _learn(state: ReductionState, feedback: Feedback) -> None:
    state.rounds[0] += 1.0
    unit, shrink = widen(state, feedback.largest)
    if not unit:
        return
    state.clock[0] = (state.clock[0] + 1.0) * shrink
    share = max(state.tracking[0] / (state.rounds[0] + 1.0) ** 2, _LEAST_SHARE)
    surrogate, is_own = state.surrogate[0], state.table.shape[1] > 0
    for i in range(len(state.pull) * is_own):
        for expert in range(len(state.stake)):
            place = min(max(feedback.regret[expert] * unit + 1.0, 0.0), 2.0) * HALF
            left = min(int(place), 2 * HALF - 1)
            low, high = state.table[i, left], state.table[i, left + 1]
            state.wealth[i, expert] *= low + (place - left) * (high - low)
    for k in blocks(len(state.stake)):
        regret = feedback.regret[k] * unit
        state.variance[k] = (state.variance[k] + regret * regret) * shrink
        stake = spread(0.0)
        for i in range(len(state.pull)):
            gain, wealth = state.gain[i], state.wealth[i][k]
            if not is_own:
                wealth = wealth * factor(surrogate, gain * regret, state.toll[i], gain)
            if shrink < 1.0:
                wealth = exp(shrink * log(wealth))
            wealth = wealth * (1.0 - share) + share
            state.wealth[i][k] = wealth
            stake += state.pull[i] * wealth
        state.stake[k] = stake


class GridLearner(ExpertLearner[ReductionState]):
    """The reduction itself: any surrogate, on any grid of `rates` in (0, 1/2].

    `surrogate` is iprod, squint, coinbetting, or your own factor: a function m(rate, regret) with
    0 < m <= 1 + rate * regret. `rate_prior` has one mass per rate. Losses lie in [0, 1] unless
    `any_range` is set. `potential()` is the mean wealth minus 1.

    >>> learner = GridLearner(2, surrogate="iprod", rates=[0.5])
    >>> learner.update([0, 1])
    >>> learner.predict()
    array([0.625, 0.375])
    """

    tracking = False
    unsaved = ("surrogate", "tracking", "pull", "gain", "toll", "table")

    def __init__(
        self,
        n_experts: int,
        prior: ArrayLike | None = None,
        surrogate: str | Factor = "squint",
        rates: ArrayLike | None = None,
        rate_prior: ArrayLike | None = None,
        any_range: bool = False,
    ) -> None:
        self.surrogate = "iprod" if callable(surrogate) else surrogate
        checked_choice(self.surrogate, "surrogate", SURROGATES)
        rates = halving_rates(HORIZON) if rates is None else as_floats(rates, "rates")
        if rates.ndim != 1 or not len(rates) or not ((rates >= 1e-20) & (rates <= 0.5)).all():
            raise InputError("rates must be a list of numbers from 1e-20 to 1/2")
        given = np.ones(len(rates)) if rate_prior is None else rate_prior
        masses = checked_masses(given, len(rates), "rate_prior")
        used = masses > 1e-50
        rates, masses = rates[used], masses[used]
        self.grid, self.table = (
            rate_prior_for(self.surrogate, rates, masses),
            np.zeros((len(rates), 0)),
        )
        if callable(surrogate):
            self.table = tabulated(surrogate, rates)
            self.grid = rate_prior_under(self.table, rates, masses)
        if surrogate == "coinbetting" or (self.table[:, HALF : HALF + 1] < 1).any():
            self.no_combine = "this surrogate charges sleepers too, so no expert can join later"
        check_grid_size(len(self.grid.rates), checked_count(n_experts, "n_experts", MOST_EXPERTS))
        self.any_range = any_range
        super().__init__(n_experts, prior)

    def start(self, n_tracks: int, n_experts: int) -> ReductionState:
        grid, scale = self.grid, float(not self.any_range)
        pull = grid.masses * grid.rates
        kind = SURROGATES.index(self.surrogate)
        rows = (0, 0, scale, scale, kind, self.tracking, pull, grid.gain, grid.toll, self.table)
        stake = np.full(n_experts, np.cumsum(pull)[-1])  # Summed as `learn` does it.
        per_expert = np.ones((len(pull), n_experts)), stake, np.zeros(n_experts)
        return ReductionState(*tracks(n_tracks, *per_expert, *rows))

    def bound(self, state: ReductionState, comparator: Comparator) -> Floats:
        variance = comparator.mean(state.variance)
        return in_loss_units(largest_regret(self.grid, variance, state.clock, comparator.kl), state)

    def potential_of(self, state: ReductionState, prior: Floats) -> Floats:
        wealth = self.grid.masses @ state.wealth
        return (prior * wealth).sum(axis=1) - 1  # type: ignore[no-any-return]
