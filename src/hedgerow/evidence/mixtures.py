"""The e-processes of Hedge, Squint and iProd: mixtures of constant bets, one expert at a time.

R and V are an expert's summed regrets and squared regrets. Constant stakes also test a weaker
null than the one in `process`: that no expert's *summed* expected regret is ever positive.

With forecasts made `lag` rounds ahead, each bet counts with exponent 1 / lag, and the lag - 1
that are still open count as lost (see `pacing`).
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from hedgerow.errors import InputError
from hedgerow.evidence.checks import checked_array
from hedgerow.evidence.bettors import STAKE_PRIOR, STAKES
from hedgerow.evidence.process import EProcess, log_sum, logarithm, running
from hedgerow.experts.checks import checked_count, checked_masses, checked_positive
from hedgerow.experts.squint_integral import log_integral, potential
from hedgerow.numerics.arrays import Floats

MOST_LAG = 10**9


class _Mixture(EProcess):
    def __init__(self, n_experts: int, prior: ArrayLike | None = None, lag: int = 1) -> None:
        super().__init__(n_experts)
        masses = np.ones(n_experts) if prior is None else prior
        self.prior = checked_masses(masses, n_experts, "prior")
        self.lag = checked_count(lag, "lag", MOST_LAG)
        self.regret, self.variance = np.zeros(n_experts), np.zeros(n_experts)
        self._log_prior, self._open = logarithm(self.prior), 1 - 1 / self.lag

    def _sums(self, regrets: Floats) -> tuple[Floats, Floats]:
        """Return R and V after each round, as the bets count them."""
        regret, variance = running(self.regret, regrets), running(self.variance, regrets**2)
        self.regret, self.variance = regret[-1].copy(), variance[-1].copy()
        return regret / self.lag - self._open, variance / self.lag + self._open

    def _times(self, n: int) -> Floats:
        return np.arange(self.rounds + 1.0, self.rounds + n + 1)


class HedgeTest(_Mixture):
    """E = sum_k prior_k exp(rate R_k - t rate^2 / 2), after Chernov and Vovk (2009).

    It is sharpest near one horizon: after `horizon` rounds, the rate to choose is
    sqrt(2 ln(n_experts / alpha) / horizon). The default suits about a thousand rounds.
    """

    def __init__(
        self, n_experts: int, prior: ArrayLike | None = None, rate: float = 0.1, lag: int = 1
    ) -> None:
        super().__init__(n_experts, prior, lag)
        self.rate = min(checked_positive(rate, "rate"), 1e100)

    def _advance(self, weights: Floats, regrets: Floats) -> Floats:
        clock = self._times(len(regrets)) / self.lag + self._open
        gains = log_sum(self._log_prior + self.rate * self._sums(regrets)[0])
        return gains - clock * self.rate**2 / 2


class SquintTest(_Mixture):
    """E = sum_k prior_k times the mean of exp(eta R_k - eta^2 V_k) over eta from 0 to 1/2.

    >>> test = SquintTest(n_experts=2, prior=[0, 1])
    >>> path = test.run([1, 0], [[1, 0]] * 16)
    >>> round(test.e_value, 1)
    24.1
    """

    def _advance(self, weights: Floats, regrets: Floats) -> Floats:
        return math.log(2) + log_sum(self._log_prior + log_integral(*self._sums(regrets)))


class IProdTest(_Mixture):
    """E = sum_k sum_i prior_k mass_i prod_t (1 + stake_i r_tk).

    The default stakes, from 0.003 to 0.95, are those of `compare`. They find a plain difference
    sooner than Squint's, which stop at 1/2.
    """

    def __init__(
        self,
        n_experts: int,
        prior: ArrayLike | None = None,
        stakes: ArrayLike | None = None,
        masses: ArrayLike | None = None,
        lag: int = 1,
    ) -> None:
        super().__init__(n_experts, prior, lag)
        given = STAKES if stakes is None else stakes
        self.stakes = checked_array(given, "stakes", (None,), 0.0, 1 - 1e-9).copy()
        if not len(self.stakes):
            raise InputError("stakes is empty")
        if masses is None:
            masses = STAKE_PRIOR if stakes is None else np.ones(len(self.stakes))
        start = logarithm(checked_masses(masses, len(self.stakes), "masses"))
        self._capital = (start + self._open * np.log1p(-self.stakes))[:, None] + self._log_prior
        self._cells = self._capital.size

    def _advance(self, weights: Floats, regrets: Floats) -> Floats:
        self._sums(regrets)
        steps = np.log1p(self.stakes[:, None] * regrets[:, None, :]) / self.lag
        capital = running(self._capital, steps)
        self._capital = capital[-1].copy()
        return log_sum(capital.reshape(len(regrets), -1))


_NODES, _MASSES = np.polynomial.legendre.leggauss(64)


def _log_steep_potential(regret: Floats, variance: Floats) -> Floats:
    """Return ln f(R, V) where it is huge, so that only the top of the integrand counts."""
    best = np.minimum(regret / (2 * variance), 0.5)
    slope = np.maximum(regret - variance, 1e-300)
    reach = np.minimum(np.sqrt(40 / variance), 40 / slope)
    low, high = best - reach, np.minimum(best + reach, 0.5)
    half = (high - low)[:, None] / 2
    rate = low[:, None] + half * (_NODES + 1)
    gain = rate * (regret[:, None] - rate * variance[:, None])
    return log_sum(gain + np.log(half * _MASSES / rate))


class ImproperSquintTest(_Mixture):
    """The valid form of Squint's own potential, Phi = sum_k prior_k f(R_k, V_k).

    Phi mixes over d eta / eta. It is a supermartingale, but can fall to -c, where
    c = 1/2 + ln(t + 1), so 1 + Phi is no e-process. These two are, for the null round by round:

        at any time                     (Phi + 1 + 2 c) / (1 + c)^2
        up to a `horizon` set before    1 + Phi / c, with c taken at the horizon

    `SquintTest` is more powerful. Use this one to see what Squint itself keeps from growing.
    """

    def __init__(
        self, n_experts: int, prior: ArrayLike | None = None, horizon: int | None = None
    ) -> None:
        super().__init__(n_experts, prior)
        self.horizon = None if horizon is None else checked_count(horizon, "horizon", 10**18)

    def potential(self) -> float:
        """Return Phi, which is infinite if it does not fit a float."""
        held = self.prior > 0
        return float(self.prior[held] @ potential(self.regret[held], self.variance[held]))

    def _advance(self, weights: Floats, regrets: Floats) -> Floats:
        times = self._times(len(regrets))[:, None]
        if self.horizon is not None and times[-1, 0] > self.horizon:
            raise InputError(f"this test ends at its horizon of {self.horizon:,} rounds")
        c = 0.5 + np.log1p(times if self.horizon is None else np.full_like(times, self.horizon))
        lift, unit = (1 + 2 * c, (1 + c) ** 2) if self.horizon is None else (c, c)
        regret, variance = self._sums(regrets)
        best = np.clip(regret / np.maximum(2 * variance, 1e-300), 0.0, 0.5)
        steep = best * (regret - best * variance) > 100
        logs = np.log(potential(np.where(steep, 0.0, regret), variance) + lift)
        logs[steep] = _log_steep_potential(regret[steep], variance[steep])
        return log_sum(self._log_prior + logs - np.log(unit))
