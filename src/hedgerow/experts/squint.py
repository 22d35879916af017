"""Squint with the improper prior d eta / eta (Koolen and van Erven, 2015), and Squint+C for an
unknown loss range (Mhammedi, Koolen and van Erven, 2019).

With R and V an expert's summed regrets and squared regrets, in units of the range B:

    weights     w_k proportional to prior_k I(R_k, V_k)
    invariant   sum_k prior_k f(R_k, V_k) <= ln(B / B_0)
    floor       f >= -c, where c = 1/2 + ln(rounds + 1)

so for a set of experts of prior mass p, f(R, V) <= (c + ln(B / B_0)) / p - c. The bound solves
that for R. A regret that exceeds B is shrunk to fit before B grows, which costs B - B_0 in all.
Plain Squint is the case B = B_0 = 1. `squint_integral` defines I and f.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hedgerow.experts.checks import ANY_RANGE, checked_positive
from hedgerow.experts.comparator import Comparator
from hedgerow.experts.learner import ExpertLearner, tracks
from hedgerow.experts.protocol import Feedback, learn, weigh
from hedgerow.experts.ranges import in_loss_units, widen
from hedgerow.experts.squint_integral import integral, largest_regret, potential
from hedgerow.numerics.arrays import Floats
from hedgerow.numerics.jit import inline
from hedgerow.numerics.lanes import any_lane, blocks


class SquintState(NamedTuple):
    regret: Floats  # R, in units of `scale`
    variance: Floats  # V, in units of `scale` squared
    scale: Floats  # B; 0 until the first regret that is not 0
    first_scale: Floats  # B_0
    rounds: Floats


@weigh.register(SquintState)
@inline
def weigh_squint(state: Any, prior: Floats, weights: Floats) -> None:
    # The invariant keeps I below about c / prior, so it needs no logarithm.
    for k in blocks(len(prior)):
        if any_lane(prior[k] > 0.0):
            weights[k] = prior[k] * integral(state.regret[k], state.variance[k], 0.0, 1.0)
        else:
            weights[k] = 0.0


@learn.register(SquintState)
@inline
def learn_squint(state: Any, feedback: Feedback) -> None:
    state.rounds[0] += 1.0
    unit, shrink = widen(state, feedback.largest)
    if not unit:
        return
    for k in blocks(len(state.regret)):
        step = feedback.regret[k] * unit
        state.regret[k] = (state.regret[k] + step) * shrink
        state.variance[k] = (state.variance[k] + step * step) * (shrink * shrink)


def _growth(state: Any) -> Floats:
    """Return ln(B / B_0), which is 0 before any regret."""
    now, first = np.log(np.maximum((state.scale, state.first_scale), 1e-300))
    return now - first  # type: ignore[no-any-return]


class Squint(ExpertLearner[Any]):
    """Squint for losses in [0, 1]. It has nothing to tune.

    The regret is about sqrt(2 V ln(1 / prior)), so it stops growing when one expert is plainly
    best. `potential()` is sum_k prior_k f(R_k, V_k); it never increases.

    >>> learner = Squint(n_experts=2)
    >>> learner.update([0, 1])
    >>> learner.predict().round(4)
    array([0.5615, 0.4385])
    """

    guess = 1.0

    def start(self, n_tracks: int, n_experts: int) -> Any:
        return SquintState(*tracks(n_tracks, *np.zeros((2, n_experts)), self.guess, self.guess, 0))

    def bound(self, state: Any, comparator: Comparator) -> Floats:
        floor, growth = 0.5 + np.log1p(state.rounds), _growth(state)
        variance = comparator.mean(state.variance)
        scaled = largest_regret(variance, (floor + growth) * comparator.odds - floor)
        if comparator.distribution is not None:
            # For a distribution unlike a set of experts, the closed form in KL can be the smaller.
            cost = np.maximum(comparator.kl + np.log(floor + growth), 0.0)
            closed = np.sqrt(2 * variance) * (1 + np.sqrt(2 * cost))
            scaled = np.minimum(scaled, np.maximum(closed, 5 * (cost + np.log(2))))
        return in_loss_units(scaled, state)

    def potential_of(self, state: Any, prior: Floats) -> Floats:
        total: Floats = (prior * potential(state.regret, state.variance)).sum(axis=1)
        return total - _growth(state)[:, 0]

    @classmethod
    def for_combine(cls, loss: str, n_classes: int, /, **options: Any) -> ExpertLearner[Any]:
        return SquintC(1) if cls is Squint else super().for_combine(loss, n_classes, **options)


class SquintC(Squint):
    """Squint+C, for losses of any size.

    `guess` is a first guess of the largest regret in one round. By default it is the first that
    is not 0, so the unit of the losses does not matter. `potential()` is Squint's minus
    ln(B / B_0).

    >>> learner = SquintC(n_experts=2)
    >>> run = learner.run([[0, 5e6], [1e6, 9e6], [3e6, 2e6]])
    >>> bool((learner.regret <= learner.regret_bound()).all())
    True
    """

    loss_range = ANY_RANGE

    def __init__(
        self, n_experts: int, prior: ArrayLike | None = None, guess: float | None = None
    ) -> None:
        self.guess = 0.0 if guess is None else checked_positive(guess, "guess")
        super().__init__(n_experts, prior)
