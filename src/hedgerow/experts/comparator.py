"""What a regret bound is against: each expert in turn, or one distribution over them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hedgerow.numerics.arrays import Floats


class Comparator(NamedTuple):
    """Arrays broadcast against (tracks, experts); a distribution has one column."""

    prior: Floats  # Sums to 1 in each track.
    mass: Floats  # What the prior summed to as the learner saw it.
    kl: Floats  # KL(comparator || prior)
    odds: Floats  # The largest ratio of comparator to prior: 1/p for a set of prior mass p.
    distribution: Floats | None

    def mean(self, per_expert: Floats) -> Floats:
        """Average a per-expert quantity under the comparator."""
        return per_expert if self.distribution is None else per_expert @ self.distribution[:, None]

    def where_covered(self, bound: Callable[[], Floats]) -> Floats:
        """Return `bound()`, made infinite against whatever the prior rules out."""
        with np.errstate(invalid="ignore"):
            return np.where(np.isinf(self.kl), np.inf, bound())


def _margin(prior: Floats) -> Floats:
    """A prior mass that has rounded to 1 must not promise a regret of 0, unless it is alone."""
    return np.where(np.count_nonzero(prior, axis=1, keepdims=True) > 1, 1e-15, 0.0)


def each_expert(masses: Floats) -> Comparator:
    """Return a comparator per expert, given the prior masses of each track in any scale."""
    mass = np.maximum(masses.sum(axis=1, keepdims=True), 1e-300)
    prior = masses / mass
    with np.errstate(divide="ignore"):
        odds = (1 + _margin(prior)) / prior
    return Comparator(prior, mass, np.log(odds), odds, None)


def mixture(prior: Floats, distribution: Floats) -> Comparator:
    used = distribution > 0
    with np.errstate(divide="ignore"):
        ratio = distribution[used] / prior[:, used]
    margin = _margin(prior)
    kl = np.maximum(np.log(ratio) @ distribution[used, None], 0.0) + margin
    odds = ratio.max(axis=1, keepdims=True) * (1 + margin)
    return Comparator(prior, np.ones(1), kl, odds, distribution)
