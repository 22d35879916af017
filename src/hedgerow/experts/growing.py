"""Squint over countably many experts. One that has not joined yet is asleep and needs no storage.

The first n experts share the mass n / (n + 1), and a k-th that joins brings 1 / (k (k + 1)).
Weights depend only on ratios of masses, so the bound may use the prior scaled to those present.
"""

import numpy as np
from numpy.typing import ArrayLike

from hedgerow.experts.squint import Squint
from hedgerow.experts.tally import Tally


class GrowingSquint(Squint):
    """Squint with a pool that grows without limit, for losses in [0, 1] or `any_range`.

    The regret to the k-th expert counts from when it joined, and its KL is about 2 ln k.

    >>> learner = GrowingSquint(n_experts=1)
    >>> learner.add_expert()
    1
    >>> learner.predict()
    array([0.75, 0.25])
    """

    no_combine = "there every method lets experts join; use 'squint'"

    def __init__(
        self, n_experts: int = 1, prior: ArrayLike | None = None, any_range: bool = False
    ) -> None:
        self.any_range, self.guess = any_range, float(not any_range)
        super().__init__(n_experts, prior)

    def add_expert(self) -> int:
        """Add an expert at the end, and return its index."""
        k = self.n_experts + 1
        state, tally, room = self._state, self._tally, np.zeros((1, 1))
        state = state._replace(
            regret=np.hstack([state.regret, room]), variance=np.hstack([state.variance, room])
        )
        self._adopt(state, Tally(tally.totals, *(np.hstack([sums, room]) for sums in tally[1:])))
        self.n_experts, self.prior = k, np.append(self.prior * (1 - 1 / k**2), 1 / k**2)
        self._arguments = ([k, None, self.any_range], {})
        return k - 1
