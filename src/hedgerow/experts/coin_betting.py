"""Coin Betting (Orabona and Pal, 2016): the reduction with its third surrogate, in closed form.

Under the prior (1 + eta) / 2 ~ Beta((d + 1) / 2, (d + 1) / 2), the mean wealth after t rounds
whose regrets sum to x is F_t(x), a ratio of gamma functions.

    weights     w_k proportional to prior_k max(x_k, 0) F_t(x_k)
    invariant   sum_k prior_k F_t(x_k) <= 1
    bound       the x at which ln F_t(x) = KL

That prior has negative rates too, and we cannot bet against an expert. So one with x_k <= 0 gets
no weight, and only its positive regrets are added to x_k, which is thus at least its regret.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hedgerow.experts.checks import checked_count
from hedgerow.experts.comparator import Comparator
from hedgerow.experts.learner import ExpertLearner, tracks
from hedgerow.experts.protocol import Feedback, learn, weigh
from hedgerow.experts.ranges import in_loss_units, widen
from hedgerow.numerics.arrays import Floats, elementwise
from hedgerow.numerics.jit import inline, kernel
from hedgerow.numerics.lanes import Lanes, any_lane, blocks, maximum, spread, where
from hedgerow.numerics.reductions import largest_awake
from hedgerow.numerics.special import exp, log_gamma

_ROUNDING = 1e-12  # A sum below this is a tie, whatever the unit of the losses.
_LN2 = float(np.log(2))


class CoinBettingState(NamedTuple):
    lead: Floats  # x, in the units of `ranges`
    clock: Floats  # t, in those units
    shift: Floats  # d
    scale: Floats
    first_scale: Floats


@inline
def _varying_part(lead: Lanes, size: Lanes) -> Lanes:
    """Return the part of ln F that depends on x, given size = t + d + 1."""
    return log_gamma(0.5 * (size + lead)) + log_gamma(0.5 * (size - lead))


@inline
def _constant_part(clock: Lanes, shift: float) -> Lanes:
    size = spread(shift + 1.0)
    start = log_gamma(size) - 2.0 * log_gamma(0.5 * size)
    return start + clock * _LN2 - log_gamma(clock + size)


@weigh.register(CoinBettingState)
def _weigh(state: CoinBettingState, prior: Floats, weights: Floats) -> None:
    size = state.clock[0] + state.shift[0] + 1.0
    richest = _varying_part(spread(max(largest_awake(state.lead, prior), 0.0)), size)
    for k in blocks(len(prior)):
        backed = (state.lead[k] > _ROUNDING) & (prior[k] > 0.0)
        if any_lane(backed):
            lead = where(backed, state.lead[k], 0.0)
            weights[k] = prior[k] * lead * exp(_varying_part(lead, size) - richest)
        else:
            weights[k] = 0.0


@learn.register(CoinBettingState)
def _learn(state: CoinBettingState, feedback: Feedback) -> None:
    unit, shrink = widen(state, feedback.largest)
    if not unit:
        return
    state.clock[0] = (state.clock[0] + 1.0) * shrink
    for k in blocks(len(state.lead)):
        regret = feedback.regret[k] * unit
        counted = where(state.lead[k] > _ROUNDING, regret, maximum(regret, 0.0))
        state.lead[k] = (state.lead[k] + counted) * shrink


@kernel
def _log_wealths(shift: float, lead: Floats, clock: Floats, out: Floats) -> None:
    for k in blocks(len(out)):
        out[k] = _constant_part(clock[k], shift) + _varying_part(lead[k], clock[k] + shift + 1.0)


class CoinBetting(ExpertLearner[CoinBettingState]):
    """Coin Betting, for losses in [0, 1] or `any_range`. Weights can be exactly 0.

    The regret is at most sqrt(t (2 KL + ln 4t)), or sqrt(3 T (KL + 3)) up to a given `horizon` T.
    `potential()` is sum_k prior_k F_t(x_k) - 1; it never increases while the range holds.

    >>> CoinBetting(3).run([[0, 0.25, 1], [0, 0, 0]]).weights[1].round(3)
    array([0.727, 0.273, 0.   ])
    """

    def __init__(
        self,
        n_experts: int,
        prior: ArrayLike | None = None,
        horizon: int | None = None,
        any_range: bool = False,
    ) -> None:
        self.shift = 0.0 if horizon is None else checked_count(horizon, "horizon", 10**9) / 2
        self.any_range = any_range
        super().__init__(n_experts, prior)

    def start(self, n_tracks: int, n_experts: int) -> CoinBettingState:
        scale = float(not self.any_range)
        return CoinBettingState(*tracks(n_tracks, np.zeros(n_experts), 0, self.shift, scale, scale))

    def _log_wealth(self, lead: ArrayLike, clock: Floats) -> Floats:
        return elementwise(partial(_log_wealths, self.shift), lead, clock)

    def bound(self, state: CoinBettingState, comparator: Comparator) -> Floats:
        # No lead exceeds t, and ln F_t(x) >= ln F_t(0) + x^2 / (2 (t + d + 1)).
        room = comparator.kl - self._log_wealth(0.0, state.clock)
        size = state.clock + self.shift + 1
        high = np.minimum(state.clock, np.sqrt(2 * size * np.maximum(room, 0.0)))
        low = np.zeros_like(high)
        for _ in range(40):
            middle = (low + high) / 2
            above = self._log_wealth(middle, state.clock) > comparator.kl
            low, high = np.where(above, low, middle), np.where(above, middle, high)
        return in_loss_units(high, state)

    def potential_of(self, state: CoinBettingState, prior: Floats) -> Floats:
        wealth = np.exp(self._log_wealth(state.lead, state.clock))
        return (prior * wealth).sum(axis=1) - 1  # type: ignore[no-any-return]
