"""Squint+L (Mhammedi, Koolen and van Erven, 2019): Squint+C, restarted when the range jumps.

With b a round's largest regret and B the largest so far, let S be the sum of b / B. A new epoch
begins when B exceeds S times its value at the start of the epoch. Squint+C's bound then covers
the last two epochs, and everything before them adds up to at most B.
"""

from typing import NamedTuple

import numpy as np

from hedgerow.experts.checks import ANY_RANGE
from hedgerow.experts.comparator import Comparator
from hedgerow.experts.learner import ExpertLearner
from hedgerow.experts.protocol import Feedback, learn, weigh
from hedgerow.experts.squint import (
    SquintState,
    learn_squint,
    squint_bound,
    squint_potential,
    weigh_squint,
)
from hedgerow.numerics.arrays import Floats
from hedgerow.numerics.lanes import blocks


class SquintLState(NamedTuple):
    regret: Floats  # The first five are Squint+C's, for the current epoch.
    variance: Floats
    scale: Floats
    first_scale: Floats
    rounds: Floats
    allowance: Floats  # S
    previous_variance: Floats  # As the previous epoch ended, when `scale` was today's first_scale.
    previous_first_scale: Floats


weigh.register(SquintLState)(weigh_squint)


@learn.register(SquintLState)
def _learn(state: SquintLState, feedback: Feedback) -> None:
    first = state.scale[0] == 0.0
    learn_squint(state, feedback)
    if state.scale[0] == 0.0:
        return
    state.allowance[0] += feedback.largest / state.scale[0]
    # The margin settles exact ties the same way in every unit.
    if first or state.scale[0] > state.first_scale[0] * state.allowance[0] * (1 + 1e-13):
        for k in blocks(len(state.regret)):
            state.previous_variance[k] = state.variance[k]
            state.regret[k] = state.variance[k] = 0.0
        state.previous_first_scale[0] = state.first_scale[0]
        state.first_scale[0] = state.scale[0]


class SquintL(ExpertLearner[SquintLState]):
    """Squint+L, for losses of any size. Its bound does not depend on how small the first were.

    `potential()` is that of Squint+C within the current epoch.

    >>> SquintL(2).run([[0, 1], [0, 1], [0, 1]]).weights[:, 0].round(3)
    array([0.5  , 0.5  , 0.618])
    """

    loss_range = ANY_RANGE

    def start(self, n_tracks: int, n_experts: int) -> SquintLState:
        per_expert = ("regret", "variance", "previous_variance")
        sizes = (n_experts if name in per_expert else 1 for name in SquintLState._fields)
        return SquintLState(*(np.zeros((n_tracks, size)) for size in sizes))

    def bound(self, state: SquintLState, comparator: Comparator) -> Floats:
        previous = SquintState(
            state.regret,
            state.previous_variance,
            state.first_scale,
            state.previous_first_scale,
            state.rounds,
        )
        return (
            squint_bound(state, comparator) + squint_bound(previous, comparator) + state.first_scale
        )

    def potential_of(self, state: SquintLState, prior: Floats) -> Floats:
        return squint_potential(state, prior)
