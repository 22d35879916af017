"""All the bets that one round allows (Larsson, 2021).

With stakes eta >= 0, the e-value is 1 + sum_k eta_k r_k. As a function of the losses that is
1 + sum_k (w_k S - eta_k) loss_k, where S is the sum of the stakes. So it cannot go below 0 exactly
when the exposure, sum_k max(0, eta_k - w_k S), is at most 1.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from hedgerow.errors import InputError
from hedgerow.evidence.checks import checked_array, checked_weights
from hedgerow.evidence.process import EProcess, logarithm
from hedgerow.numerics.arrays import Floats


def _checked(weights: ArrayLike, stakes: ArrayLike) -> tuple[Floats, Floats]:
    played = checked_weights(weights, (None,))
    return played, checked_array(stakes, "stakes", played.shape, 0.0, 1e12)


def exposure(weights: ArrayLike, stakes: ArrayLike) -> float:
    """Return the largest share of its capital that this bet can lose.

    >>> exposure([0.75, 0.25], [0, 1])
    0.75
    """
    played, staked = _checked(weights, stakes)
    return float(np.maximum(staked - played * staked.sum(), 0.0).sum())


def _factor(weights: Floats, stakes: Floats, regrets: Floats) -> float:
    if (risk := exposure(weights, stakes)) > 1 + 1e-12:
        raise InputError(f"these stakes could lose {risk:g} times the capital; the limit is 1")
    return max(1 + float(stakes @ regrets), 0.0)


def one_round_e_value(weights: ArrayLike, stakes: ArrayLike, losses: ArrayLike) -> float:
    """Return the e-value of one round, for stakes chosen before the losses were known.

    >>> one_round_e_value([0.75, 0.25], [0, 1], losses=[1, 0])
    1.75
    """
    played, staked = _checked(weights, stakes)
    suffered = checked_array(losses, "losses", played.shape, 0.0, 1.0)
    return _factor(played, staked, played @ suffered - suffered)


class StrategyTest(EProcess):
    """The product of one-round e-values, with stakes `strategy(weights, regret so far)`.

    Stakes that vary with time test the null round by round only: an expert that was worse at
    first can be rejected on before it has caught up.
    """

    def __init__(self, n_experts: int, strategy: Callable[[Floats, Floats], ArrayLike]) -> None:
        super().__init__(n_experts)
        self.strategy, self.regret, self._log_capital = strategy, np.zeros(n_experts), 0.0

    def _advance(self, weights: Floats, regrets: Floats) -> Floats:
        factors = np.empty(len(regrets))
        for t, (played, regret) in enumerate(zip(weights, regrets, strict=True)):
            stakes = self.strategy(played.copy(), self.regret.copy())
            factors[t] = _factor(*_checked(played, stakes), regret)
            self.regret = self.regret + regret
        path: Floats = self._log_capital + logarithm(factors).cumsum()
        self._log_capital = path[-1]
        return path
