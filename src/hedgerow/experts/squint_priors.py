"""Squint under proper priors on the learning rate (Koolen and van Erven, 2015).

A density is replaced by a Gauss-Legendre rule on each octave of rates. That rule is itself a prior
on a grid, so the reduction's invariant and bound hold exactly, whatever the quadrature's error.
"""

import numpy as np
from numpy.typing import ArrayLike

from hedgerow.errors import InputError
from hedgerow.experts.checks import as_floats
from hedgerow.experts.reduction import GridLearner
from hedgerow.experts.surrogates import HORIZON, halving_rates
from hedgerow.numerics.arrays import Floats

_NODES_PER_OCTAVE = 4


def _quadrature(horizon: int) -> tuple[Floats, Floats]:
    """Return nodes in (0, 1/2) and their widths."""
    tops = halving_rates(horizon)
    bottoms = np.append(tops[1:], 0.0)
    nodes, widths = np.polynomial.legendre.leggauss(_NODES_PER_OCTAVE)
    halves = (tops - bottoms)[:, None] / 2
    return (bottoms[:, None] + halves * (nodes + 1)).ravel(), (halves * widths).ravel()


class GridSquint(GridLearner):
    """Squint with a uniform prior on the rates 1/2, 1/4, ..., 1 / sqrt(horizon).

    With n rates and A = KL + ln n, the regret is at most max(2.13 sqrt(V A), 4 A) up to the
    horizon; `regret_bound()` holds beyond it too. `potential()` never increases.

    >>> GridSquint(2).run([[0, 1], [0, 1]]).weights[1].round(3)
    array([0.581, 0.419])
    """

    def __init__(
        self,
        n_experts: int,
        prior: ArrayLike | None = None,
        horizon: int = HORIZON,
        any_range: bool = False,
    ) -> None:
        super().__init__(n_experts, prior, "squint", halving_rates(horizon), None, any_range)


class ConjugateSquint(GridLearner):
    """Squint with the prior exp(a eta - b eta^2) on the rate: by default, the uniform one.

    The regret is about 2 sqrt(V (KL + ln sqrt V)). `potential()` never increases.

    >>> ConjugateSquint(2).run([[0, 1], [0, 1]]).weights[1].round(3)
    array([0.582, 0.418])
    """

    def __init__(
        self,
        n_experts: int,
        prior: ArrayLike | None = None,
        a: float = 0.0,
        b: float = 0.0,
        horizon: int = HORIZON,
        any_range: bool = False,
    ) -> None:
        shape = as_floats([a, b], "a and b")
        if shape.shape != (2,) or not (np.isfinite(shape).all() and shape[1] >= 0):
            raise InputError(f"a must be a finite number and b at least 0, not {a!r} and {b!r}")
        rates, widths = _quadrature(horizon)
        exponent = shape[0] * rates - shape[1] * rates**2
        masses = widths * np.exp(exponent - exponent.max())
        super().__init__(n_experts, prior, "squint", rates, masses, any_range)


class CVSquint(GridLearner):
    """Squint with Chernov and Vovk's prior 1 / (eta ln^2 eta) on the rate.

    The regret is about 2 sqrt(V (KL + 2 ln ln V)), with no term in the number of rounds.
    `potential()` never increases.

    >>> CVSquint(2).run([[0, 1], [0, 1]]).weights[1].round(3)
    array([0.589, 0.411])
    """

    def __init__(
        self,
        n_experts: int,
        prior: ArrayLike | None = None,
        horizon: int = HORIZON,
        any_range: bool = False,
    ) -> None:
        rates, widths = _quadrature(horizon)
        masses = widths / (rates * np.log(rates) ** 2)
        super().__init__(n_experts, prior, "squint", rates, masses, any_range)
