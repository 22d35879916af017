"""The e-processes of Hedge, Squint and iProd: mixtures of constant bets, one expert at a time.

R and V are an expert's summed regrets and squared regrets. Constant stakes also test a weaker
null than the one in `process`: that no expert's *summed* expected regret is ever positive.

With forecasts made `lag` rounds ahead, each bet counts with exponent 1 / lag, and the lag - 1
that are still open count as lost.
"""

import numpy as np
from numpy.typing import ArrayLike

from hedgerow.errors import InputError
from hedgerow.evidence.checks import checked_array
from hedgerow.evidence.mixture_rounds import constant_rounds, squint_rounds
from hedgerow.evidence.process import EProcess, log_sum, logarithm, running
from hedgerow.experts.checks import checked_count, checked_masses, checked_positive
from hedgerow.experts.squint_integral import potential
from hedgerow.experts.surrogates import IPROD, TOLLED, log_factor
from hedgerow.numerics.arrays import Floats

MOST_LAG = 10**9
# Large stakes find a plain difference in a few rounds, where a prior's toll is felt the most.
STAKES = np.array([0.95, 0.6, 0.35, 0.18, 0.08, 0.035, 0.012, 0.003])
STAKE_PRIOR = np.array([0.3, 0.2, 0.17, 0.13, 0.09, 0.06, 0.03, 0.02])


class _Mixture(EProcess):
    def __init__(self, n_experts: int, prior: ArrayLike | None = None, lag: int = 1) -> None:
        super().__init__(n_experts)
        masses = np.ones(n_experts) if prior is None else prior
        self.prior = checked_masses(masses, n_experts, "prior")
        self.lag = checked_count(lag, "lag", MOST_LAG)
        self._log_prior, self._sums = logarithm(self.prior), np.zeros((2, n_experts))

    @property
    def regret(self) -> Floats:
        return np.array(self._sums[0])

    @property
    def variance(self) -> Floats:
        return np.array(self._sums[1])


class _ConstantStakes(_Mixture):
    def _place(self, stakes: Floats, masses: Floats, toll: float = 0.0) -> None:
        lost = (1 - 1 / self.lag) * log_factor(TOLLED if toll else IPROD, -stakes, toll)
        self.stakes, self._toll = stakes, toll
        self._capital = np.add.outer(self._log_prior, logarithm(masses) + lost).ravel()

    def _advance(self, weights: Floats, regrets: Floats) -> Floats:
        path = np.empty(len(regrets))
        self._sums, self._capital = sums, capital = self._sums.copy(), self._capital.copy()
        constant_rounds(regrets, sums, self.stakes, self._toll, self.lag, capital, path)
        return path


class HedgeTest(_ConstantStakes):
    """E = sum_k prior_k exp(rate R_k - t rate^2 / 2), after Chernov and Vovk (2009).

    It is sharpest near one horizon: after `horizon` rounds, the rate to choose is
    sqrt(2 ln(n_experts / alpha) / horizon). The default suits about a thousand rounds.
    """

    def __init__(
        self, n_experts: int, prior: ArrayLike | None = None, rate: float = 0.1, lag: int = 1
    ) -> None:
        super().__init__(n_experts, prior, lag)
        self.rate = min(checked_positive(rate, "rate"), 1e100)
        self._place(np.array([self.rate]), np.ones(1), max(self.rate**2 / 2, 1e-300))


class SquintTest(_Mixture):
    """E = sum_k prior_k times the mean of exp(eta R_k - eta^2 V_k) over eta from 0 to 1/2.

    >>> test = SquintTest(n_experts=2, prior=[0, 1])
    >>> path = test.run([1, 0], [[1, 0]] * 16)
    >>> round(test.e_value, 1)
    24.1
    """

    def _advance(self, weights: Floats, regrets: Floats) -> Floats:
        path, self._sums = np.empty(len(regrets)), self._sums.copy()
        squint_rounds(regrets, self._sums, self._log_prior, self.lag, path)
        return path


class IProdTest(_ConstantStakes):
    """E = sum_k sum_i prior_k mass_i prod_t (1 + stake_i r_tk).

    The default stakes run from 0.003 to 0.95. They find a plain difference sooner than Squint's,
    which stop at 1/2.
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
        checked = checked_array(given, "stakes", (None,), 0.0, 1 - 1e-9).copy()
        if not len(checked):
            raise InputError("stakes is empty")
        if masses is None:
            masses = STAKE_PRIOR if stakes is None else np.ones(len(checked))
        self._place(checked, checked_masses(masses, len(checked), "masses"))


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
        times = np.arange(self.rounds + 1.0, self.rounds + len(regrets) + 1)[:, None]
        if self.horizon is not None and times[-1, 0] > self.horizon:
            raise InputError(f"this test ends at its horizon of {self.horizon:,} rounds")
        c = 0.5 + np.log1p(times if self.horizon is None else np.full_like(times, self.horizon))
        lift, unit = (1 + 2 * c, (1 + c) ** 2) if self.horizon is None else (c, c)
        regret, variance = running(self.regret, regrets), running(self.variance, regrets**2)
        self._sums = np.array([regret[-1], variance[-1]])
        best = np.clip(regret / np.maximum(2 * variance, 1e-300), 0.0, 0.5)
        steep = best * (regret - best * variance) > 100
        logs = np.log(potential(np.where(steep, 0.0, regret), variance) + lift)
        if steep.any():
            logs[steep] = _log_steep_potential(regret[steep], variance[steep])
        return log_sum(self._log_prior + logs - np.log(unit))
