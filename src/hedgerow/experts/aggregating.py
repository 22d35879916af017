"""The aggregating algorithm (Vovk, 1990): constant regret for mixable losses.

    weights     w_k proportional to prior_k exp(eta R_k)
    mix loss    -(1 / eta) ln sum_k w_k exp(-eta loss_k)
    invariant   sum_k prior_k exp(eta R_k) <= 1
    bound       R <= KL / eta

Given losses, the learner pays the mix loss. A loss is eta-mixable if some forecast does at least
as well as that for every outcome, and `losses.mixable` finds it.

`combine` issues the weighted mean, for which a smaller rate does the same. Under square loss that
rate is 1 / (2 largest loss), so it falls as larger losses come. Only a round that sets a record
can have a mixability gap, and the bound adds those gaps.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hedgerow.errors import InputError
from hedgerow.experts.checks import ANY_RANGE, as_floats, checked_choice
from hedgerow.experts.comparator import Comparator
from hedgerow.experts.driver import LearnedRow, Scratch, blend, linearise, mix, observe
from hedgerow.experts.hedge import UNLIMITED_RATE, exponential_weights, soft_maximum
from hedgerow.experts.learner import ExpertLearner, tracks
from hedgerow.experts.mixability import mixability_gap
from hedgerow.experts.protocol import Feedback, learn, weigh
from hedgerow.experts.tally import ROUNDING, Tally
from hedgerow.losses import Loss, named_loss, target_of, value, values
from hedgerow.losses.mixable import (
    MIXABLE,
    check_advice,
    expert_losses,
    mixable_rate,
    substitute,
)
from hedgerow.numerics.arrays import Floats
from hedgerow.numerics.jit import inline
from hedgerow.numerics.lanes import blocks, lane_max, lane_sum, maximum, spread, where
from hedgerow.numerics.reductions import extremes, largest_awake
from hedgerow.numerics.special import exp

_EPSILON = 1e-15


class AggregatingState(NamedTuple):
    regret: Floats
    rate: Floats
    gap: Floats
    largest_loss: Floats  # Infinite if the rate is fixed.


weigh.register(AggregatingState)(exponential_weights)


@blend.register(AggregatingState)
def _blend(
    state: AggregatingState, loss: Loss, awake_prior: Floats, advice: Floats, scratch: Scratch
) -> float:
    share = mix(advice, scratch)
    if share and loss.linear:
        # From the scores, since a weight that underflowed to 0 can dominate the mix loss.
        rate, losses = state.rate[0], advice[0]
        leader, highest = largest_awake(state.regret, awake_prior), spread(-np.inf)
        for k in blocks(len(losses)):
            score = state.regret[k] - leader - losses[k]
            highest = maximum(where(awake_prior[k] > 0.0, score, -np.inf), highest)
        top, mass = lane_max(highest), spread(0.0)
        for k in blocks(len(losses)):
            mass += awake_prior[k] * exp(rate * (state.regret[k] - leader - losses[k] - top))
        mixed = -top - math.log(lane_sum(mass) * share) / rate
        # Losses far below 1 / rate drown in that logarithm. Hoeffding's lemma pins them down.
        (low, high), mean = extremes(losses), scratch.forecast[0]
        scratch.forecast[0] = min(max(mixed, mean - rate * (high - low) ** 2 / 8), mean)
        scratch.rounding[0] = 0.0
    return share


@inline
def _rounding_error(state: AggregatingState, losses: Floats, scratch: Scratch) -> float:
    """The mix loss keeps the invariant with equality, so any rounding error can break it."""
    unit, size = 1.0 / state.rate[0], spread(0.0)
    for k in blocks(len(losses)):
        regret, loss = state.regret[k] + scratch.regret[k], abs(losses[k])
        contends = regret + _EPSILON * loss > -1000.0 * unit  # A wild loser's error is harmless.
        size = maximum(where(contends, loss + maximum(regret, 0.0), 0.0), size)
    return _EPSILON * (lane_max(size) + abs(scratch.forecast[0]) + unit)  # type: ignore[no-any-return]


@observe.register(AggregatingState)
def _observe(
    state: AggregatingState, loss: Loss, row: LearnedRow, tally: Tally, scratch: Scratch
) -> float:
    """Write the true regrets. The gradient trick would drop the curvature that the bound uses."""
    if loss.linear:
        widest = linearise(loss, row, tally, scratch)
        tally.totals[ROUNDING] += _rounding_error(state, row.advice[0], scratch)
        return widest
    advice, width = row.advice, len(scratch.forecast)
    largest, worst = spread(0.0), spread(0.0)
    for k in blocks(len(row.prior)):
        ours, theirs = 0.0, spread(0.0)
        for c in range(width):
            target = target_of(row.outcome, c, width)
            ours += value(loss, scratch.forecast[c], target)
            theirs = theirs + values(loss, advice[c][k], target)
        playing = (advice[0][k] == advice[0][k]) & (row.prior[k] > 0.0)
        regret = where(playing, ours - theirs, 0.0)
        scratch.regret[k] = regret
        largest, worst = maximum(abs(regret), largest), maximum(where(playing, theirs, 0.0), worst)
    state.largest_loss[0] = max(state.largest_loss[0], lane_max(worst))
    return lane_max(largest)


@learn.register(AggregatingState)
def _learn(state: AggregatingState, feedback: Feedback) -> None:
    if 2.0 * state.rate[0] * state.largest_loss[0] > 1.0 + 1e-13 and state.largest_loss[0] < np.inf:
        state.gap[0] += mixability_gap(state.regret, state.rate[0], feedback)[0]
        state.rate[0] = 0.5 / state.largest_loss[0]
    for k in blocks(len(state.regret)):
        state.regret[k] += feedback.regret[k]


class AggregatingAlgorithm(ExpertLearner[AggregatingState]):
    """Regret at most KL / eta for ever, under a mixable `loss`.

    | loss   | an expert's advice                                      | outcome      | eta     |
    | log    | the probability of 1, or one probability per class      | 0, 1, ...    | 1       |
    | brier  | the same; the loss sums over the classes                | 0, 1, ...    | 1       |
    | square | a number within `bounds`, which are s apart             | in `bounds`  | 2 / s^2 |
    | crps   | its distribution function at the midpoints of equal bins| in `bounds`  | 2 / s   |

    `forecast` and `run_forecasts` take advice, in which NaN means asleep. `update` and `run` take
    losses, and `regret` is that of the mix loss, which the forecasts' loss never exceeds.
    `potential()` is (1 / eta) ln of the invariant's left side.

    >>> learner = AggregatingAlgorithm(2, loss="log")
    >>> learner.run_forecasts([[0.9, 0.3], [0.9, 0.3]], outcomes=[1, 1]).round(3)
    array([0.6 , 0.75])
    """

    loss_range = ANY_RANGE

    def __init__(
        self,
        n_experts: int,
        prior: ArrayLike | None = None,
        loss: str = "log",
        bounds: ArrayLike = (0.0, 1.0),
    ) -> None:
        self.loss = checked_choice(loss, "mixable loss", MIXABLE)
        ends = as_floats(bounds, "bounds")
        if ends.shape != (2,) or not (np.abs(ends) <= 1e70).all() or ends[1] - ends[0] < 1e-70:
            raise InputError(f"bounds must be a lower and a higher finite number, not {bounds!r}")
        self.bounds = (float(ends[0]), float(ends[1]))
        self.rate: float | None = mixable_rate(loss, self.bounds)
        super().__init__(n_experts, prior)

    @classmethod
    def for_combine(cls, loss: str, n_classes: int, /, **options: Any) -> "AggregatingAlgorithm":
        if options.pop("loss", loss) != loss or options:
            raise InputError("in combine, AggregatingAlgorithm takes combine's loss and no bounds")
        traits = named_loss(loss, n_classes)
        if not (traits.probabilities or traits.curvature):
            raise InputError(
                f"method 'aggregatingalgorithm' needs a mixable loss, and {loss!r} is not one;"
                " use the loss 'square', 'brier' or 'log', or a method such as 'adahedge'"
            )
        learner = cls(1)
        if traits.curvature:
            learner.rate = (0.25 if n_classes > 2 else 0.5) if traits.probabilities else None
        return learner

    def start(self, n_tracks: int, n_experts: int) -> AggregatingState:
        numbers = (self.rate, 0.0, np.inf) if self.rate else (UNLIMITED_RATE, 0.0, 0.0)
        return AggregatingState(*tracks(n_tracks, np.zeros(n_experts), *numbers))

    def bound(self, state: AggregatingState, comparator: Comparator) -> Floats:
        # The bound is met exactly when one expert dominates, so it leaves room for rounding.
        return (comparator.kl / state.rate + state.gap) * (1 + 1e-9)

    def potential_of(self, state: AggregatingState, prior: Floats) -> Floats:
        return (soft_maximum(state.regret, state.rate, prior) - state.gap)[:, 0]

    def _checked_advice(self, given: Floats) -> Floats:
        if given.ndim not in (2, 3) or given.shape[1] != self.n_experts or 0 in given.shape[2:]:
            raise InputError(f"advice needs one number or one vector for each of {self.n_experts}")
        advice = given if given.ndim == 3 else given[:, :, None]
        check_advice(self.loss, self.bounds, advice)
        return advice

    def forecast(self, advice: ArrayLike) -> Floats:
        """Return the forecast for one round's advice, without learning."""
        given = as_floats(advice, "advice")[None]
        rows = self._checked_advice(given)
        weights = self.predict(~np.isnan(rows[0, :, 0]))[None]
        return substitute(self.loss, self.bounds, rows, weights).reshape(given.shape[2:])[()]

    def run_forecasts(self, advice: ArrayLike, outcomes: ArrayLike) -> Floats:
        """Forecast each round from its advice, then learn its outcome. Return the forecasts."""
        given = as_floats(advice, "advice")
        rows, y = self._checked_advice(given), as_floats(outcomes, "outcomes", given.shape[:1])
        losses = expert_losses(self.loss, self.bounds, rows, y)
        weights = self.run(losses, ~np.isnan(losses)).weights
        return substitute(self.loss, self.bounds, rows, weights).reshape(len(y), *given.shape[2:])
