"""E-processes for the null "these weights are not beaten by any expert".

An expert's regret in a round is r = <weights, losses> - its loss, for losses in [0, 1]. The null
says that no r has a positive mean, given the past. An e-process then reaches 1 / alpha with
probability at most alpha, ever (Ville, 1939).
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from copy import copy

import numpy as np
from numpy.typing import ArrayLike

from hedgerow.errors import InputError
from hedgerow.evidence.checks import SLACK, checked_alpha, checked_array, checked_weights
from hedgerow.experts.checks import as_floats, checked_count, checked_masses
from hedgerow.experts.learner import MOST_EXPERTS
from hedgerow.numerics.arrays import Floats
from hedgerow.numerics.jit import kernel
from hedgerow.numerics.lanes import blocks, lane_sum, spread, where

LARGEST_E_VALUE = 1e300
_CELLS_AT_ONCE = 32_768  # Temporaries of this size stay in the cache.


def e_values(logarithms: ArrayLike) -> Floats:
    """Leave log space, going no higher than LARGEST_E_VALUE."""
    return np.exp(np.minimum(logarithms, math.log(LARGEST_E_VALUE)))


def p_values(log_peaks: ArrayLike) -> Floats:
    return 1 / e_values(np.maximum(log_peaks, 0.0))


def anytime_p_values(log_e_values: ArrayLike) -> Floats:
    """Return one over the running maximum of an e-process, and at most 1.

    >>> anytime_p_values(np.log([0.5, 4.0, 2.0]))
    array([1.  , 0.25, 0.25])
    """
    path = checked_array(log_e_values, "log_e_values", (None,), -math.inf, math.inf)
    return p_values(np.maximum.accumulate(path))


def logarithm(masses: Floats) -> Floats:
    with np.errstate(divide="ignore"):
        return np.log(masses)


def log_sum(logarithms: Floats) -> Floats:
    """Return ln of the sum of exp over the last axis."""
    top = np.maximum(logarithms.max(axis=-1, keepdims=True), -1e300)
    return np.asarray(top[..., 0] + logarithm(np.exp(logarithms - top).sum(axis=-1)))


def running(start: Floats, steps: Floats) -> Floats:
    """Return the running sums of `steps` from `start`, rounded as if fed one at a time."""
    return np.concatenate([start[None], steps]).cumsum(axis=0)[1:]


@kernel
def _to_regrets(weights: Floats, losses: Floats) -> bool:
    """Scale one round's weights and turn its losses into regrets, if both are in order."""
    total, ours, faults = spread(0.0), spread(0.0), spread(0.0)
    for k in blocks(len(losses)):
        w, loss = weights[k], losses[k]
        faults += where((w >= 0.0) & (w <= 1.0) & (loss >= 0.0) & (loss <= 1.0), 0.0, 1.0)
        total, ours = total + w, ours + w * loss
    if lane_sum(faults) or abs(lane_sum(total) - 1.0) > SLACK:
        return False
    scale = 1.0 / lane_sum(total)
    mixed = min(scale * lane_sum(ours), 1.0)
    for k in blocks(len(losses)):
        weights[k], losses[k] = scale * weights[k], mixed - losses[k]
    return True


class EProcess(ABC):
    """Evidence that some expert beats the weights, which must be chosen before their round."""

    def __init__(self, n_experts: int) -> None:
        self.n_experts = checked_count(n_experts, "n_experts", MOST_EXPERTS)
        self.rounds, self.log_e_value, self._peak = 0, 0.0, 0.0

    @abstractmethod
    def _advance(self, weights: Floats, regrets: Floats) -> Floats:
        """Return the log e-value after each round. Rebind attributes; never edit them in place."""

    def run(self, weights: ArrayLike, losses: ArrayLike) -> Floats:
        """Take a (rounds, experts) matrix of losses, and return the log e-value after each round.

        `weights` is a matrix too, or one vector for all rounds.
        """
        losses = checked_array(losses, "losses", (None, self.n_experts), 0.0, 1.0)
        shape = losses.shape if np.ndim(weights) == 2 else losses.shape[1:]
        weights = np.broadcast_to(checked_weights(weights, shape), losses.shape)
        path, stride = np.empty(len(losses)), max(_CELLS_AT_ONCE // self.n_experts, 1)
        before = vars(self).copy()
        try:
            for start in range(0, len(losses), stride):
                part = slice(start, start + stride)
                ours = np.einsum("tk,tk->t", weights[part], losses[part])
                regrets = np.subtract(np.minimum(ours, 1.0)[:, None], losses[part], order="C")
                path[part] = self._advance(weights[part], regrets)
                self.rounds += len(regrets)
        except BaseException:  # A run that fails, or is interrupted, changes nothing.
            vars(self).update(before)
            raise
        if len(path):
            self.log_e_value, self._peak = float(path[-1]), max(self._peak, float(path.max()))
        return path

    def update(self, weights: ArrayLike, losses: ArrayLike) -> float:
        """Take one round, and return the log e-value."""
        played, row = as_floats(weights, "weights").copy(), as_floats(losses, "losses").copy()
        if not (played.shape == row.shape == (self.n_experts,) and _to_regrets(played, row)):
            checked = checked_array(row, "losses", (self.n_experts,), 0.0, 1.0)
            return float(self.run(weights, checked[None])[0])  # It names any other fault.
        before = vars(self).copy()
        try:
            latest = self._advance(played[None], row[None]).item()
        except BaseException:
            vars(self).update(before)
            raise
        self.rounds, self.log_e_value, self._peak = self.rounds + 1, latest, max(self._peak, latest)
        return latest

    @property
    def e_value(self) -> float:
        return float(e_values(self.log_e_value))

    @property
    def p_value(self) -> float:
        """One over the largest e-value so far, which is valid at any time."""
        return float(p_values(self._peak))

    def rejects(self, alpha: float = 0.05) -> bool:
        return self._peak >= -math.log(checked_alpha(alpha))

    def __repr__(self) -> str:
        return f"{type(self).__name__}(n_experts={self.n_experts})"


class Average(EProcess):
    """The weighted mean of fresh e-processes, which is one too, however they depend on each other.

    >>> from hedgerow.evidence import HedgeTest, IProdTest
    >>> test = Average([HedgeTest(2, rate=0.5), IProdTest(2)])
    >>> path = test.run([1, 0], [[1, 0]] * 12)
    >>> test.rejects(0.05)
    True
    """

    def __init__(self, tests: Sequence[EProcess], masses: ArrayLike | None = None) -> None:
        if len({test.n_experts for test in tests}) != 1:
            raise InputError("an average takes one or more tests of the same number of experts")
        if any(test.rounds for test in tests):
            raise InputError("the tests of an average must be chosen before they see any data")
        super().__init__(tests[0].n_experts)
        given = np.ones(len(tests)) if masses is None else masses
        self._log_masses = logarithm(checked_masses(given, len(tests), "masses"))
        self._tests = [*map(copy, tests)]

    def _advance(self, weights: Floats, regrets: Floats) -> Floats:
        self._tests, total = [copy(test) for test in self._tests], np.full(len(regrets), -np.inf)
        for test, log_mass in zip(self._tests, self._log_masses.tolist(), strict=True):
            total = np.logaddexp(total, test._advance(weights, regrets) + log_mass)
            test.rounds += len(regrets)
        return total
