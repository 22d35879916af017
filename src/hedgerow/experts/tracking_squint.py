"""Squint for changing environments: a sleeping copy of every (rate, expert) wakes in each round.

The copy that wakes in round s has prior mass 1 / (s (s + 1)). The update is linear, so only the
mean wealth of the copies is kept: after round t, a share 1 / (t + 1)^2 of it is a fresh 1.

    bound   over rounds s to t, that of grid Squint with KL + ln(s (s + 1)) in place of KL
"""

import numpy as np

from hedgerow.experts.comparator import Comparator
from hedgerow.experts.ranges import in_loss_units
from hedgerow.experts.reduction import ReductionState
from hedgerow.experts.squint_priors import GridSquint
from hedgerow.experts.surrogates import largest_regret
from hedgerow.experts.tracking import Tracker
from hedgerow.numerics.arrays import Floats


class TrackingSquint(Tracker[ReductionState], GridSquint):
    """Squint with a second-order bound on every interval, for losses in [0, 1] or `any_range`.

    `potential()` is the mean wealth of the copies minus 1.

    >>> learner = TrackingSquint(2)
    >>> run = learner.run([[0, 1]] * 1000 + [[1, 0]] * 100)
    >>> learner.predict().round(2)
    array([0.01, 0.99])
    """

    tracking = True

    def bound_since(
        self, state: ReductionState, earlier: ReductionState, comparator: Comparator
    ) -> Floats:
        shrunk = earlier.variance * earlier.scale / np.maximum(state.scale, 1e-300)
        variance = comparator.mean(np.maximum(state.variance - shrunk, 0.0))
        kl = comparator.kl + np.log((earlier.rounds + 1) * (earlier.rounds + 2))
        interval = state._replace(first_scale=np.maximum(state.first_scale, earlier.scale))
        return in_loss_units(largest_regret(self.grid, variance, 0.0, kl), interval)
