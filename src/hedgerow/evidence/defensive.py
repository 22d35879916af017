"""Defensive forecasting (Vovk, Takemura and Shafer, 2005): the learner that a test cannot reject.

Bettor j holds capital W_j and stakes eta_jk on expert k. In a round with regrets r it gains
g_j = sum_k eta_jk r_k, and its capital is multiplied by at most 1 + slope_j g_j. Play weights
proportional to A_k = sum_j W_j slope_j eta_jk. Then <A, r> = 0 whatever the losses, so the total
capital never grows. No bettor can then be rich, and that is a regret bound.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from hedgerow.errors import InputError
from hedgerow.evidence.checks import checked_array
from hedgerow.evidence.process import EProcess, log_sum, logarithm
from hedgerow.experts.checks import checked_count, checked_masses, checked_positive, checked_rounds
from hedgerow.experts.learner import MOST_EXPERTS, ExpertRun
from hedgerow.experts.surrogates import IPROD, TOLLED, log_factor
from hedgerow.experts.surrogates import SQUINT as QUADRATIC
from hedgerow.numerics.arrays import Floats, Ints


class Factor(NamedTuple):
    """How a gain changes a bettor's capital. `size` is its total stake, so |gain| <= size.

    exp(log(gain, size)) must be at most 1 + slope(size) gain, and least at gain = -size.
    """

    log: Callable[[Floats, Floats], Floats]
    slope: Callable[[Floats], Floats] = np.ones_like


def _log_factor(surrogate: float, gain: Floats, size: Floats) -> Floats:
    if surrogate == IPROD:  # Outside compiled code, NumPy's logarithm is the quicker.
        return np.log1p(gain)
    return np.asarray(log_factor(surrogate, gain, size**2 / 2))


def _hoeffding_slope(size: Floats) -> Floats:
    return np.tanh(np.maximum(size, 1e-100)) / np.maximum(size, 1e-100)


LINEAR = Factor(partial(_log_factor, IPROD))  # For sizes below 1.
SQUINT = Factor(partial(_log_factor, QUADRATIC))  # For sizes up to 1/2, or a little more.
HOEFFDING = Factor(partial(_log_factor, TOLLED), _hoeffding_slope)  # For any size.


class Bets:
    """A mixture of bettors, each with constant stakes.

    Args:
        stakes: A (bettors, experts) matrix of numbers from 0.
        masses: Each bettor's starting capital; equal by default.
        factor: LINEAR, SQUINT, HOEFFDING or a `Factor` of your own.
        starts: The round, from 0, at which each bettor begins. Late ones make a learner track.
    """

    def __init__(
        self,
        stakes: ArrayLike,
        masses: ArrayLike | None = None,
        factor: Factor = LINEAR,
        starts: ArrayLike | None = None,
    ) -> None:
        matrix = checked_array(stakes, "stakes", (None, None), 0.0, 1e100)
        n, n_experts = matrix.shape
        if not matrix.any():
            raise InputError("stakes must hold at least one that is above 0")
        bettor, expert = np.nonzero(matrix)
        given = np.full(n, 1 / n) if masses is None else masses
        self._describe(n_experts, bettor, expert, matrix[bettor, expert], factor)
        self.masses = checked_array(given, "masses", (n,), 1e-300, 1e100).copy()
        given = np.zeros(n) if starts is None else starts
        self.starts = checked_array(given, "starts", (n,), 0.0, np.inf).copy()

    def _describe(
        self, n_experts: int, bettor: Ints, expert: Ints, stake: Floats, factor: Factor
    ) -> None:
        """Keep the stakes that are not 0, and try the factor on gains of every size."""
        self.n_experts, self.factor = n_experts, factor
        self.bettor, self.expert, self.stake = bettor, expert, stake
        sizes = np.unique(np.bincount(bettor, stake)).astype(np.float64)
        gains = np.linspace(-1, 1, 65)[:, None] * sizes
        with np.errstate(all="ignore"):
            logs = factor.log(gains, sizes)
            fair = np.exp(logs) <= 1 + factor.slope(sizes) * gains + 1e-12
        if not (sound := (fair & np.isfinite(logs) & (logs >= logs[0])).all(axis=0)).all():
            raise InputError(
                f"a total stake of {sizes[~sound][0]:g} is too large for this factor, which must"
                " stay above 0 and at most 1 + slope * gain, and be least at the worst gain"
            )

    @classmethod
    def on_each_expert(
        cls,
        n_experts: int,
        rates: ArrayLike,
        masses: ArrayLike | None = None,
        factor: Factor = LINEAR,
        prior: ArrayLike | None = None,
    ) -> Self:
        """Return a bettor for every rate and expert, with capital masses[i] * prior[k]."""
        n_experts = checked_count(n_experts, "n_experts", MOST_EXPERTS)
        shares = checked_masses(np.ones(n_experts) if prior is None else prior, n_experts, "prior")
        rates = checked_array(rates, "rates", (None,), 1e-100, 1e100)
        bets, backed = cls(rates[:, None], masses, factor), np.flatnonzero(shares)
        bets.masses = np.outer(bets.masses, shares[backed]).ravel()
        bets.starts, stake = np.zeros(len(bets.masses)), np.repeat(rates, len(backed))
        bets._describe(n_experts, np.arange(len(stake)), np.tile(backed, len(rates)), stake, factor)
        return bets

    @classmethod
    def hedge(cls, n_experts: int, rate: float, prior: ArrayLike | None = None) -> Self:
        """Return the bets whose defensive forecaster is Hedge at a fixed rate."""
        rates = [checked_positive(rate, "rate")]
        return cls.on_each_expert(n_experts, rates, None, HOEFFDING, prior)

    @classmethod
    def squint(cls, n_experts: int, prior: ArrayLike | None = None) -> Self:
        """Return the bets whose defensive forecaster is Squint: d eta / eta, by quadrature."""
        nodes, masses = np.polynomial.legendre.leggauss(16)
        edges = np.append(0.0, 0.5 ** np.arange(24, 0, -1))
        half = np.diff(edges)[:, None] / 2
        rates = edges[:-1, None] + half * (nodes + 1)
        improper = (half * masses / rates).ravel()
        return cls.on_each_expert(n_experts, rates.ravel(), improper, SQUINT, prior)

    def placed(self, time: int, confidence: Floats | None = None) -> tuple[Floats, Floats]:
        """Return a round's stakes, in the order of `stake`, and each bettor's total."""
        stake = self.stake * (self.starts <= time)[self.bettor]
        if confidence is not None:
            stake *= confidence[self.expert]
        return stake, self.per_bettor(stake)

    def per_bettor(self, amounts: Floats) -> Floats:
        return np.asarray(np.bincount(self.bettor, amounts, len(self.masses)), np.float64)

    def log_factors(self, stake: Floats, size: Floats, regrets: Floats) -> Floats:
        return self.factor.log(self.per_bettor(stake * regrets[self.expert]), size)


class BetsTest(EProcess):
    """The bettors' total capital, as a test of anybody's weights."""

    def __init__(self, bets: Bets) -> None:
        super().__init__(bets.n_experts)
        self.bets, self._capital = bets, np.log(bets.masses / bets.masses.sum())

    def _advance(self, weights: Floats, regrets: Floats) -> Floats:
        path = np.empty(len(regrets))
        for t, regret in enumerate(regrets):
            steps = self.bets.log_factors(*self.bets.placed(self.rounds + t), regret)
            self._capital = self._capital + steps
            path[t] = log_sum(self._capital)
        return path


class DefensiveForecaster:
    """The learner against which `bets` make no money, for losses in [0, 1].

    It is used like the learners of `hedgerow.experts`, `awake` included.

    >>> learner = DefensiveForecaster(Bets.squint(n_experts=2))
    >>> learner.update([0, 1])
    >>> learner.predict().round(4)
    array([0.5615, 0.4385])
    """

    def __init__(self, bets: Bets) -> None:
        self.bets, self.n_experts, self.rounds = bets, bets.n_experts, 0
        self.regret = np.zeros(bets.n_experts)
        self._log_masses = np.log(bets.masses)
        # Each bettor's log capital per unit of mass, and the least that this could have been.
        self._growth, self._worst = np.zeros((2, len(bets.masses)))

    def _weights(self, stake: Floats, size: Floats, confidence: Floats | None) -> Floats:
        bets = self.bets
        pull = logarithm(stake * bets.factor.slope(size)[bets.bettor])
        pull += (self._log_masses + self._growth)[bets.bettor]
        weights: ArrayLike
        if stake.any():
            weights = np.bincount(bets.expert, np.exp(pull - pull.max()), self.n_experts)
        else:  # Nobody bets, so any weights will do.
            weights = np.ones(self.n_experts) if confidence is None else confidence
        return np.asarray(weights, np.float64) / (float(np.sum(weights)) or 1.0)

    def predict(self, awake: ArrayLike | None = None) -> Floats:
        """Return the weights for the next round. They are all 0 if nobody is awake."""
        shape = (self.n_experts,)
        confidence = None if awake is None else checked_array(awake, "awake", shape, 0.0, 1.0)
        return self._weights(*self.bets.placed(self.rounds, confidence), confidence)

    def update(self, losses: ArrayLike, awake: ArrayLike | None = None) -> None:
        self.run([losses], None if awake is None else [awake])  # type: ignore[arg-type]

    def run(self, losses: ArrayLike, awake: ArrayLike | None = None) -> ExpertRun:
        """Predict, then update, for each row of a (rounds, experts) matrix."""
        matrix, confidences = checked_rounds(losses, awake, self.n_experts, (0.0, 1.0))
        run = ExpertRun(np.zeros(matrix.shape), np.full(len(matrix), np.nan))
        for t, row in enumerate(matrix):
            confidence = None if awake is None else confidences[t]
            stake, size = self.bets.placed(self.rounds, confidence)
            run.weights[t] = self._weights(stake, size, confidence)
            if run.weights[t].any():
                run.losses[t] = min(run.weights[t] @ row, 1.0)
                regrets = run.losses[t] - row
                self._growth += self.bets.log_factors(stake, size, regrets)
                self._worst += self.bets.factor.log(-size, size)
                self.regret = self.regret + regrets * (1.0 if confidence is None else confidence)
            self.rounds += 1
        return run

    def potential(self) -> float:
        """Return the total capital less the starting capital. It never increases."""
        return float(self.bets.masses @ np.expm1(self._growth))

    def regret_bound(self) -> Floats:
        """Bound `regret` for this very run. It is infinite for an expert with no bettor of its own.

        A bettor on one expert holds mass * exp(stake * regret - cost), where the cost is second
        order. The bound is the regret at which an expert's bettors would hold all the capital,
        less the least that the others can have left.
        """
        bets, bounds = self.bets, np.full(self.n_experts, np.inf)
        loyal = ((bets.per_bettor(np.ones(len(bets.stake))) == 1) & (bets.starts == 0))[bets.bettor]
        losable = -bets.masses * np.expm1(self._worst)
        order = np.flatnonzero(loyal)[np.argsort(bets.expert[loyal], kind="stable")]
        experts, firsts = np.unique(bets.expert[order], return_index=True)
        everyone = losable.sum()
        for k, entries in zip(experts, np.split(order, firsts[1:]), strict=False):
            bettors, stake = bets.bettor[entries], bets.stake[entries]
            room = bets.masses[bettors].sum() + max(everyone - losable[bettors].sum(), 0.0)
            share = self._log_masses[bettors] + self._growth[bettors] - np.log(room)
            slack = (-share / stake).min()
            for _ in range(50):  # Newton's method on a convex function stays above the root.
                capital = np.exp(share + stake * slack)
                step = np.log(capital.sum()) * capital.sum() / (capital @ stake)
                slack -= step
                if step <= 1e-12 * (1 + abs(slack)):
                    break
            bounds[k] = self.regret[k] + slack
        return bounds

    def __repr__(self) -> str:
        return f"DefensiveForecaster(n_experts={self.n_experts})"
