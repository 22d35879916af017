"""iProd (Koolen and van Erven, 2015): the reduction with the factor 1 + eta r."""

from numpy.typing import ArrayLike

from hedgerow.experts.reduction import GridLearner
from hedgerow.experts.surrogates import HORIZON, halving_rates


class IProd(GridLearner):
    """iProd on the rates 1/2, 1/4, ..., 1 / sqrt(horizon), for losses in [0, 1] or `any_range`.

    With n rates and A = KL + ln n, the regret is at most max(2.13 sqrt(V A), 4 A) up to the
    horizon; `regret_bound()` holds beyond it too. The bets are fair, so `potential()` stays 0
    until the range grows.

    >>> IProd(2).run([[0, 1], [0, 1]]).weights[1].round(3)
    array([0.583, 0.417])
    """

    def __init__(
        self,
        n_experts: int,
        prior: ArrayLike | None = None,
        horizon: int = HORIZON,
        any_range: bool = False,
    ) -> None:
        super().__init__(n_experts, prior, "iprod", halving_rates(horizon), None, any_range)
