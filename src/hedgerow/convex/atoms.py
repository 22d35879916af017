"""A finite prior under the loss itself. If exp(-rate loss) is concave, then by Jensen

    total loss <= -(1 / rate) ln sum_j prior_j exp(-rate total loss of atom j).

That is exact for the atoms, and says nothing of the prior that they may have been drawn from.
Each round is two products with the matrix of atoms, which NumPy does as fast as a kernel would.
"""

import math
from typing import NamedTuple

import numpy as np

from hedgerow.convex.driver import SLACK, absorb, propose
from hedgerow.convex.engine import Engine
from hedgerow.convex.posterior import Posterior
from hedgerow.convex.priors import Atoms
from hedgerow.domains.region import Region
from hedgerow.numerics.arrays import Floats


class AtomState(NamedTuple):
    points: Floats
    log_weights: Floats  # The largest is 0.
    losses: Floats  # Of the current round, if the caller works them out.
    rounds: Floats
    rate: float


def _weights(state: AtomState) -> Floats:
    weights = np.exp(state.log_weights)
    return weights / weights.sum()  # type: ignore[no-any-return]


@propose.register(AtomState)
def _propose(state: AtomState, region: Region, point: Floats) -> None:
    point[:] = _weights(state) @ state.points


@absorb.register(AtomState)
def _absorb(state: AtomState, region: Region, point: Floats, gradient: Floats) -> bool:
    losses = state.losses
    if not len(losses):
        if gradient.max() > 0 or gradient.min() == 0:
            return False
        with np.errstate(divide="ignore"):
            losses = -np.log(state.points @ (gradient / gradient.min()))
    log_weights = state.log_weights - state.rate * losses
    if not math.isfinite(top := log_weights.max()):
        return False
    state.log_weights[:] = log_weights - top
    state.rounds[0] += 1
    return True


class Finite(Engine):
    compiled = False

    def __init__(self, prior: Atoms, rate: float, portfolio: bool) -> None:
        self.prior, self.rate, self.portfolio = prior, rate, portfolio
        self.promise = "leave some atom a finite loss"
        if portfolio:
            self.promise += ", and be a negative multiple of the price relatives"
        with np.errstate(divide="ignore"):
            self.log_prior = np.log(prior.masses)

    def start(self) -> AtomState:
        losses = np.zeros(0 if self.portfolio else len(self.log_prior))
        log_weights = self.log_prior - self.log_prior.max()
        return AtomState(self.prior.points, log_weights, losses, np.zeros(1), self.rate)

    def bound(self, state: AtomState, u: Floats) -> float:
        points, rounds = state.points, state.rounds[0]
        if not rounds:
            return 0.0
        if self.portfolio and u.min() >= 0 and u.any():
            # In every round an atom earns at least this share of what the comparator does.
            shares = (points[:, u > 0] / u[u > 0]).min(axis=1)
        else:
            shares = 1.0 * (points == u).all(axis=1)
        with np.errstate(divide="ignore"):
            evidence = self.log_prior + self.rate * rounds * np.log(shares)
        return float(SLACK - np.logaddexp.reduce(evidence)) / self.rate + SLACK * float(rounds)

    def posterior(self, state: AtomState, point: Floats | None) -> Posterior:
        weights, points = _weights(state), state.points
        mean = weights @ points
        variance = weights @ (points - mean) ** 2
        return Posterior(
            mean, variance, lambda rng, n: rng.choice(points, n, p=weights), None, weights
        )
