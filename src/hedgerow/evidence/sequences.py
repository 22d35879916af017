"""Confidence sequences: intervals that hold at all times together, for numbers in [-1, 1].

The target is the mean, over the rounds so far, of each number's expectation given the past. It
may drift, so intervals must not be intersected over time. `BettingSequence` is the exception.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from hedgerow.evidence.checks import ROUNDING, checked_alpha, checked_array
from hedgerow.evidence.mixtures import MOST_LAG
from hedgerow.evidence.process import running
from hedgerow.experts.checks import checked_count, checked_positive
from hedgerow.experts.squint_integral import log_integral
from hedgerow.numerics.arrays import Floats, Ints
from hedgerow.numerics.jit import kernel
from hedgerow.numerics.lanes import blocks, lane_sum, minimum, spread, where
from hedgerow.numerics.special import log

_CELLS_PER_CALL = 50_000_000  # Between calls, Ctrl-C gets through.


def _boundary(
    log_capital: Callable[[Floats, Floats], Floats], variance: ArrayLike, alpha: float
) -> Floats:
    """Return the sum at which a mixture of bets reaches 1 / alpha.

    Its logarithm is convex and rising in the sum, so secants from above stay above the root.
    """
    shape, level = np.shape(variance), -math.log(checked_alpha(alpha))
    v = checked_array(np.ravel(variance), "variance", (None,), 0.0, 1e18)
    near = np.sqrt(4 * v * (level + np.log1p(v))) + 4 * (level + 1)
    while ((near_excess := log_capital(near, v) - level) < 0).any():
        near = np.where(near_excess < 0, 2 * near, near)
    far = 1.01 * near
    far_excess = log_capital(far, v) - level
    for _ in range(100):
        moving = (near_excess > 1e-10 * (1 + level)) & (far_excess > near_excess)
        if not moving.any():
            break
        drop = np.where(moving, far_excess - near_excess, np.inf)
        near, far, far_excess = near - near_excess * (far - near) / drop, near, near_excess
        near_excess = log_capital(near, v) - level
    return near.reshape(shape)


def squint_boundary(variance: ArrayLike, alpha: float) -> Floats:
    """Return the summed regret at which Squint's bets on one expert reach 1 / alpha.

    >>> squint_boundary([0, 100], 0.05).round(4)
    array([ 9.0278, 40.175 ])
    """
    return _boundary(lambda r, v: math.log(2) + log_integral(r, v), variance, alpha)


def _log_gamma_mixture(total: Floats, variance: Floats, rho: float) -> Floats:
    """Mix exp(lam S - psi(lam) V) over lam in [0, 1), for S >= 0."""
    from scipy.special import gammainc, gammaln

    a, z = variance + rho, total + variance + rho
    norm = rho * math.log(rho) - gammaln(rho) - math.log(gammainc(rho, rho))
    mixed: Floats = norm + gammaln(a) + np.log(gammainc(a, z)) - a * np.log(z) + total + variance
    return mixed


def bernstein_boundary(variance: ArrayLike, alpha: float, rho: float = 1.0) -> Floats:
    """Return the sum at which the gamma-exponential mixture reaches 1 / alpha."""
    rho = checked_positive(rho, "rho")
    return _boundary(lambda s, v: _log_gamma_mixture(s, v, rho), variance, alpha)


class ConfidenceSequence(ABC):
    """`interval` holds the latest limits. They ever miss with probability at most `alpha`."""

    def __init__(self, alpha: float = 0.05) -> None:
        self.alpha, self.rounds, self.interval = checked_alpha(alpha), 0, (-1.0, 1.0)
        self._total, self._variance = np.zeros(()), np.zeros(())

    @abstractmethod
    def _limits(self, numbers: Floats, totals: Floats, times: Floats) -> tuple[Floats, Floats]:
        """Take more numbers, whose running sums and counts are given, and return the limits."""

    def run(self, numbers: ArrayLike) -> tuple[Floats, Floats]:
        """Take several numbers, and return the lower and the upper limit after each."""
        numbers = checked_array(numbers, "numbers", (None,), -1 - ROUNDING, 1 + ROUNDING)
        numbers = numbers.clip(-1.0, 1.0)  # A difference over its bound may be off by a rounding.
        if not len(numbers):
            return np.zeros(0), np.zeros(0)
        totals = running(self._total, numbers)
        times = np.arange(self.rounds + 1.0, self.rounds + len(numbers) + 1)
        before = vars(self).copy()
        try:
            lower, upper = np.clip(self._limits(numbers, totals, times), -1.0, 1.0)
        except BaseException:  # An interrupted run changes nothing.
            vars(self).update(before)
            raise
        self.rounds, self._total = self.rounds + len(numbers), totals[-1]
        self.interval = float(lower[-1]), float(upper[-1])
        return lower, upper

    def update(self, number: float) -> tuple[float, float]:
        self.run([number])
        return self.interval

    def _add_squares(self, deviations: Floats) -> Floats:
        variances = running(self._variance, deviations**2)
        self._variance = variances[-1]
        return variances


class HoeffdingSequence(ConfidenceSequence):
    """The normal mixture of Robbins (1970). Its width ignores the data.

    It is tightest after about 10 `rho` rounds. `lag` is as for `SquintSequence`.
    """

    def __init__(self, alpha: float = 0.05, rho: float = 10.0, lag: int = 1) -> None:
        super().__init__(alpha)
        self.rho, self.lag = checked_positive(rho, "rho"), checked_count(lag, "lag", MOST_LAG)

    def _limits(self, numbers: Floats, totals: Floats, times: Floats) -> tuple[Floats, Floats]:
        unsettled = 1 - 1 / self.lag
        clock = times / self.lag + unsettled + self.rho
        radius = np.sqrt(clock * (np.log(clock / self.rho) - 2 * math.log(self.alpha)))
        radius = self.lag * (radius + 2 * unsettled)
        return (totals - radius) / times, (totals + radius) / times


class SquintSequence(ConfidenceSequence):
    """Squint's bets in both directions. The width follows the sum of squares.

    With a `lag`, each expectation is given what was known that many rounds before.
    """

    def __init__(self, alpha: float = 0.05, lag: int = 1) -> None:
        super().__init__(alpha)
        self.lag = checked_count(lag, "lag", MOST_LAG)

    def _limits(self, numbers: Floats, totals: Floats, times: Floats) -> tuple[Floats, Floats]:
        unsettled = 1 - 1 / self.lag
        variances = self._add_squares(numbers) / self.lag + unsettled
        radius = self.lag * (squint_boundary(variances, self.alpha / 2) + 2 * unsettled)
        return (totals - radius) / times, (totals + radius) / times


class BernsteinSequence(ConfidenceSequence):
    """The empirical-Bernstein sequence of Choe and Ramdas (2024). The width follows the variance.

    `log_e_value` is the evidence against "the target has never been positive".

    >>> lower, upper = BernsteinSequence().run([0.45, 0.55] * 500)
    >>> print(lower[-1].round(3), upper[-1].round(3))
    0.488 0.512
    """

    def __init__(self, alpha: float = 0.05, rho: float = 1.0) -> None:
        super().__init__(alpha)
        self.rho = checked_positive(rho, "rho")

    def _limits(self, numbers: Floats, totals: Floats, times: Floats) -> tuple[Floats, Floats]:
        guesses = np.append(self._total, totals[:-1]) / np.maximum(times - 1, 1)
        variances = self._add_squares((numbers - guesses) / 2)
        radius = 2 * bernstein_boundary(variances, self.alpha / 2, self.rho)
        return (totals - radius) / times, (totals + radius) / times

    @property
    def log_e_value(self) -> float:
        if self._total < 0:  # The mixture is below 1 there, and its formula underflows.
            return -math.inf
        return float(_log_gamma_mixture(self._total / 2, self._variance, self.rho))


@kernel
def _bet_on_grid(
    x: Floats, rates: Floats, means: Floats, caps: Floats, level: float, capital: Floats, out: Ints
) -> None:
    """Bet that the mean is above, and below, each candidate. Count those rejected either way."""
    for t in range(len(x)):
        for side in range(2):
            own, rejected = capital[side], spread(0.0)
            for k in blocks(len(means)):
                stake = (1 - 2 * side) * minimum(caps[side][k], rates[t])
                own[k] = wealth = own[k] + log(1.0 + stake * (x[t] - means[k]))
                rejected += where(wealth >= level, 1.0, 0.0)
            out[t, side] = lane_sum(rejected)


class BettingSequence(ConfidenceSequence):
    """The hedged-capital interval of Waudby-Smith and Ramdas (2024), on a grid of candidates.

    It assumes that the conditional mean is the *same* in every round, and does not cover one that
    drifts. Its limits only narrow. If they cross, that is evidence against the assumption.
    """

    def __init__(self, alpha: float = 0.05, grid: int = 1000) -> None:
        super().__init__(alpha)
        self._means = np.linspace(0, 1, checked_count(grid, "grid", 10**6, least=2) + 1)
        self._capital = np.zeros((2, len(self._means)))
        self._caps = 0.5 / np.maximum([self._means, 1 - self._means], 1e-300)

    def _limits(self, numbers: Floats, totals: Floats, times: Floats) -> tuple[Floats, Floats]:
        x, level, means = (numbers + 1) / 2, math.log(2 / self.alpha), self._means
        before = self._variance
        squares = self._add_squares(x - (1 + totals + times) / (2 * times + 2))
        variance = (0.25 + np.append(before, squares[:-1])) / times
        rates = np.sqrt(2 * level / (variance * times * np.log1p(times)))
        rejected = np.empty((len(x), 2), np.int64)  # How many candidates, from either end.
        stride, capital = max(_CELLS_PER_CALL // len(means), 1), self._capital.copy()
        for start in range(0, len(x), stride):
            part = slice(start, start + stride)
            _bet_on_grid(x[part], rates[part], means, self._caps, level, capital, rejected[part])
        self._capital = capital
        reach = 2 * means[np.maximum(rejected - 1, 0)]
        lower = np.maximum.accumulate(np.maximum(reach[:, 0] - 1, self.interval[0]))
        return lower, np.minimum.accumulate(np.minimum(1 - reach[:, 1], self.interval[1]))
