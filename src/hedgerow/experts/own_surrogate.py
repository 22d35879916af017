"""A user's surrogate for the reduction over (rate, expert), as a table of its factor m(eta, r).

Between the table's points m is linear in r. So 0 < m <= 1 + eta r holds everywhere if it holds at
those points, and the guarantee is that of the very factor which is played.
"""

from collections.abc import Callable

import numpy as np

from hedgerow.errors import InputError
from hedgerow.experts.surrogates import RatePrior
from hedgerow.numerics.arrays import Floats

Factor = Callable[[float, float], float]
HALF = 512  # Steps from a regret of 0 to one of 1.
_REGRETS = np.arange(-HALF, HALF + 1) / HALF


def tabulated(factor: Factor, rates: Floats) -> Floats:
    """Return m at each rate and regret, having checked it."""
    table = np.array([[factor(eta, r) for r in _REGRETS.tolist()] for eta in rates.tolist()], float)
    most = 1 + np.outer(rates, _REGRETS)
    for i, j in np.argwhere(~((table > 0) & (table <= most + 1e-15)))[:1]:
        raise InputError(
            f"a surrogate's factor must be above 0 and at most 1 + rate * regret, but at the rate"
            f" {rates[i]:g} and the regret {_REGRETS[j]:g} it is {table[i, j]:g}"
        )
    return np.minimum(table, most)  # type: ignore[no-any-return]


def rate_prior_under(table: Floats, rates: Floats, masses: Floats) -> RatePrior:
    """Find coefficients with ln m >= gain r - curve r^2 - toll."""
    logs = np.log(table)
    gain, toll = (logs[:, HALF + 1] - logs[:, HALF - 1]) * HALF / 2, -logs[:, HALF]
    if (gain <= 0).any():
        raise InputError("a surrogate's factor must rise with the regret, at every rate")
    shortfall = np.outer(gain, _REGRETS) - toll[:, None] - logs
    away = _REGRETS != 0
    curve = np.maximum((shortfall[:, away] / _REGRETS[away] ** 2).max(axis=1), 0.0)
    # Between two points the parabola rises this far above its chord, and ln m lies above that.
    return RatePrior(rates, masses, gain, curve, toll + curve / (2 * HALF) ** 2)
