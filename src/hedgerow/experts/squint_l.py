"""Squint+L (Mhammedi, Koolen and van Erven, 2019): Squint+C, restarted when the range jumps.

With b a round's largest regret and B the largest so far, let S be the sum of b / B. A new epoch
begins when B exceeds S times its value at the start of the epoch. Squint+C's bound then covers
the last two epochs, and everything before them adds up to at most B.
"""

from typing import NamedTuple

import numpy as np

from hedgerow.experts.checks import ANY_RANGE
from hedgerow.experts.comparator import Comparator
from hedgerow.experts.learner import tracks
from hedgerow.experts.protocol import Feedback, learn, weigh
from hedgerow.experts.squint import Squint, learn_squint, weigh_squint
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


class SquintL(Squint):
    """Squint+L, for losses of any size. Its bound does not depend on how small the first were.

    `potential()` is that of Squint+C within the current epoch.

    >>> SquintL(2).run([[0, 1], [0, 1], [0, 1]]).weights[:, 0].round(3)
    array([0.5  , 0.5  , 0.618])
    """

    loss_range = ANY_RANGE

    def start(self, n_tracks: int, n_experts: int) -> SquintLState:
        zeros = np.zeros(n_experts)
        return SquintLState(*tracks(n_tracks, zeros, zeros, 0, 0, 0, 0, zeros, 0))

    def bound(self, state: SquintLState, comparator: Comparator) -> Floats:
        scales = {"scale": state.first_scale, "first_scale": state.previous_first_scale}
        previous = state._replace(variance=state.previous_variance, **scales)
        two_epochs = super().bound(state, comparator) + super().bound(previous, comparator)
        return two_epochs + state.first_scale
