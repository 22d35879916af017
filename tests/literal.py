"""Slow transcriptions of the papers' algorithms. They share no code with the package.

Each has `masses()`, its unnormalised weights, and `learn(regret, weights)`.
"""

import math

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, gammaln, logit, logsumexp

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(200)
RATES, RATE_MASSES = (_NODES + 1) / 4, _WEIGHTS / 4


class Literal:
    def __init__(self, prior):
        self.prior = np.asarray(prior, float) / np.sum(prior)
        self.R, self.V = np.zeros((2, len(self.prior)))
        self.t, self.awake = 0, None

    def learn(self, r, weights):
        self.R, self.V, self.t = self.R + r, self.V + r**2, self.t + 1

    def weights(self, awake):
        masses = self.masses() * awake
        masses = masses if masses.any() else self.prior * awake
        return masses / masses.sum() if masses.any() else masses

    def run(self, losses, awake=None):
        played = []
        for loss, c in zip(losses, np.ones_like(losses) if awake is None else awake, strict=True):
            played.append(w := self.weights(c))
            if w.any():
                loss, self.awake = np.where(c > 0, loss, 0), c > 0
                self.learn(c * ((loss[None] - loss[:, None]) @ w), w)
        return np.array(played)


def squint_integral(R, V):
    return np.exp(np.outer(R, RATES) - np.outer(V, RATES**2)) @ RATE_MASSES


class Squint(Literal):
    def masses(self):
        return self.prior * squint_integral(self.R, self.V)


class SquintC(Literal):
    B = 0.0

    def masses(self):
        B = self.B or 1.0
        return self.prior * squint_integral(self.R / B, self.V / B**2)

    def learn(self, r, weights):
        B = max(self.B, np.abs(r).max())
        super().learn(r * self.B / B if self.B else r, weights)
        self.B = B


def GrowingSquint(prior, any_range=False):
    return SquintC(prior) if any_range else Squint(prior)


class SquintL(SquintC):
    B0 = S = 0.0

    def learn(self, r, weights):
        super().learn(r, weights)
        if self.B:
            self.S += np.abs(r).max() / self.B
            if self.B > self.B0 * self.S * (1 + 1e-13):
                self.B0, self.R, self.V = self.B, 0 * self.R, 0 * self.V


class MLPoly(Literal):
    B = 0.0

    def masses(self):
        return self.prior * np.maximum(self.R, 0) / (self.B + self.V if self.B else 1)

    def learn(self, r, weights):
        super().learn(r, weights)
        self.B = max(self.B, (r**2).max())


class Hedge(Literal):
    def __init__(self, prior, rate=None):
        super().__init__(prior)
        self.rate = rate

    def masses(self):
        eta = self.rate or 2 * math.sqrt(math.log(len(self.prior)) / (self.t + 1))
        return self.prior * np.exp(eta * (self.R - self.R.max()))


class HedgeAnyRange(Literal):
    eta, spans, crowd = math.inf, 0.0, 2

    def masses(self):
        return self.prior * np.exp(self.eta * (self.R - self.R.max()) if self.spans else 0)

    def learn(self, r, weights):
        super().learn(r, weights)
        self.spans += (max(r.max(), 0) - min(r.min(), 0)) ** 2
        self.crowd = max(self.crowd, (weights > 0).sum())
        if self.spans:
            self.eta = min(self.eta, 2 * math.sqrt(math.log(self.crowd) / self.spans))


def softmax(logs):
    return np.exp(logs - logsumexp(logs))


class AdaHedge(Literal):
    eta, gap, crowd = math.inf, 0.0, 2

    def __init__(self, prior, complexity=None):
        super().__init__(prior)
        self.complexity = complexity

    def weights(self, awake):
        logs = np.log(self.prior) + (self.eta * self.R if self.gap else 0)
        if not awake.any():
            return 0.0 * awake
        masses = awake * softmax(np.where(awake > 0, logs, -np.inf))
        return masses / masses.sum()

    def round_gap(self, logs, r, awake):
        if self.eta == math.inf:
            return r.max()
        return (logsumexp((logs + self.eta * r)[awake]) - logsumexp(logs[awake])) / self.eta

    def learn(self, r, weights):
        awake = weights > 0 if self.awake is None else self.awake
        logs = np.log(self.prior) + (self.eta * self.R if self.gap else 0)
        self.gap += self.round_gap(logs, r, awake)
        self.crowd = max(self.crowd, awake.sum())
        if self.gap:
            self.eta = min(self.eta, (self.complexity or math.log(self.crowd)) / self.gap)
        super().learn(r, weights)


class FixedShare(Literal):
    """Herbster and Warmuth's update of a weight vector. A falling rate flattens it first."""

    gap, crowd = 0.0, 2

    def __init__(self, prior, rate=None, share=None):
        super().__init__(prior)
        self.w, self.rate, self.share, self.eta = self.prior.copy(), rate, share, rate or math.inf

    def masses(self):
        return self.w

    def learn(self, r, weights):
        self.t += 1
        awake, alpha = weights > 0, self.share or 1 / (self.t + 1)
        gap = AdaHedge.round_gap(self, np.log(self.w), r, awake)
        self.gap, self.crowd, old = self.gap + gap, max(self.crowd, awake.sum()), self.eta
        if self.gap and not self.rate:
            complexity = math.log(self.crowd) - (self.share or 0) * self.t * math.log(alpha)
            self.eta = min(old, complexity / self.gap)
        if self.eta < math.inf:
            kept = (self.w / self.prior) ** (self.eta / old) * np.exp(self.eta * (r - gap * awake))
            self.w = (1 - alpha) * self.prior * kept + alpha * self.prior


class AggregatingAlgorithm(Literal):
    def __init__(self, prior, loss="log", bounds=(0, 1)):
        super().__init__(prior)
        self.eta = {"log": 1, "square": 2 / (bounds[1] - bounds[0]) ** 2}[loss]

    def masses(self):
        return softmax(np.log(self.prior) + self.eta * self.R)

    def run(self, losses, awake=None):
        played = []
        for loss, c in zip(losses, np.ones_like(losses) if awake is None else awake, strict=True):
            played.append(w := self.weights(c))
            if w.any():
                loss = np.where(c > 0, loss, 0)
                self.R = self.R + c * (-math.log(w @ np.exp(-self.eta * loss)) / self.eta - loss)
        return np.array(played)


class SmoothBOA(Literal):
    regularised = 0.0

    def masses(self):
        eta = 1 / np.sqrt(2.2 * np.where(self.V > 0, self.V, np.inf))
        return self.prior * eta * np.exp(eta * self.regularised)

    def weights(self, awake):
        masses, tried = self.prior * awake, (self.V > 0) & (awake > 0)
        if tried.any():
            rated = (self.masses() * awake)[tried]
            masses[tried] = masses[tried].sum() * rated / rated.sum()
        return masses / masses.sum() if masses.any() else masses

    def learn(self, r, weights):
        super().learn(r, weights)
        self.regularised += r - r**2 / np.sqrt(2.2 * np.where(self.V > 0, self.V, np.inf))


class BOA(SmoothBOA):
    eta, largest, seen = math.inf, 0.0, False

    def masses(self):
        eta = np.where(self.V > 0, self.eta, 0)
        return self.prior * eta * np.exp(eta * self.regularised)

    def learn(self, r, weights):
        Literal.learn(self, r, weights)
        self.largest, self.seen = np.maximum(self.largest, np.abs(r)), self.seen | (weights > 0)
        with np.errstate(divide="ignore", invalid="ignore"):
            E = 2 ** np.ceil(np.log2(self.largest))
            complexity = np.maximum(np.log(self.prior[self.seen].sum() / self.prior), 0.01)
            self.eta = np.minimum(self.eta, np.minimum(1 / E, np.sqrt(complexity / self.V)))
        eta = np.where(self.V > 0, self.eta, 0)
        self.regularised += (r - eta * r**2 + E * (eta * r > 0.5)) / 2


class MLProd(BOA):
    wealth = 1.0

    def masses(self):
        return self.prior * np.where(self.V > 0, self.eta, 0) * self.wealth

    def learn(self, r, weights):
        Literal.learn(self, r, weights)
        self.largest, self.seen = np.maximum(self.largest, np.abs(r)), self.seen | (weights > 0)
        with np.errstate(divide="ignore", invalid="ignore"):
            complexity = np.maximum(np.log(self.prior[self.seen].sum() / self.prior), 0.01)
            old, limit = self.eta, np.minimum(0.5 / self.largest, np.sqrt(complexity / self.V))
            self.eta = np.minimum(old, limit)
            grown = self.wealth ** (self.eta / old) * (1 + self.eta * r)
        self.wealth = np.where(self.V > 0, grown, 1)


class MLEwa(Literal):
    exponent, seen = 0.0, False

    def masses(self):
        return self.prior * np.exp(self.exponent)

    def learn(self, r, weights):
        super().learn(r, weights)
        self.seen = self.seen | (weights > 0)
        complexity = np.maximum(np.log(self.prior[self.seen].sum() / self.prior), 0.01)
        self.exponent = self.R * np.sqrt(complexity / np.where(self.V > 0, self.V, np.inf))


LOG_FACTORS = {
    "iprod": lambda eta, r: np.log1p(eta * r),
    "squint": lambda eta, r: eta * r - (eta * r) ** 2,
    "coinbetting": lambda eta, r: (1 + r) / 2 * np.log1p(eta) + (1 - r) / 2 * np.log1p(-eta),
}
HALVING = 0.5 ** np.arange(1, 17)


class Ranged(Literal):
    """Regrets in units of the largest so far; `step` gets them and the old unit over the new."""

    def __init__(self, prior, any_range=False):
        super().__init__(prior)
        self.B = 0.0 if any_range else 1.0

    def learn(self, r, weights):
        self.t += 1
        if B := max(self.B, np.abs(r).max()):
            self.step(r / B, (self.B or B) / B)
            self.B = B


class GridLearner(Ranged):
    def __init__(self, prior, surrogate="squint", rates=HALVING, rate_prior=1, any_range=False):
        super().__init__(prior, any_range)
        self.eta, self.log_factor = np.array(rates)[:, None], LOG_FACTORS[surrogate]
        self.gamma = (rate_prior * np.ones(len(rates)))[:, None]
        self.log_wealth = np.zeros((len(rates), len(prior)))

    def masses(self):
        return self.prior * (self.gamma * self.eta * np.exp(self.log_wealth)).sum(axis=0)

    def step(self, r, shrink):
        self.log_wealth = shrink * (self.log_wealth + self.log_factor(self.eta, r))


GridSquint = GridLearner


def IProd(prior, any_range=False):
    return GridLearner(prior, "iprod", any_range=any_range)


def _under_density(prior, density, any_range):
    nodes, widths = np.polynomial.legendre.leggauss(4)
    panels = list(zip([*HALVING[1:], 0], HALVING, strict=True))
    rates = np.concatenate([low + (high - low) * (nodes + 1) / 2 for low, high in panels])
    widths = np.concatenate([(high - low) * widths for low, high in panels])
    return GridLearner(prior, "squint", rates, widths * density(rates), any_range)


def ConjugateSquint(prior, a=0, b=0, any_range=False):
    return _under_density(prior, lambda eta: np.exp(a * eta - b * eta**2), any_range)


def CVSquint(prior, any_range=False):
    return _under_density(prior, lambda eta: math.log(2) / (eta * np.log(eta) ** 2), any_range)


class TrackingSquint(GridLearner):
    def __init__(self, prior, any_range=False):
        super().__init__(prior, any_range=any_range)
        self.P = np.full(self.log_wealth.shape, 1 / 2)

    def masses(self):
        return self.prior * (self.eta * self.P).sum(axis=0)

    def learn(self, r, weights):
        super().learn(r, weights)
        self.P = self.P + 1 / ((self.t + 1) * (self.t + 2))

    def step(self, r, shrink):
        started = self.t / (self.t + 1)
        self.P = started * (self.P * np.exp(self.log_factor(self.eta, r)) / started) ** shrink


class CoinBetting(Ranged):
    def __init__(self, prior, horizon=0, any_range=False):
        super().__init__(prior, any_range)
        self.d, self.x, self.clock = horizon / 2, np.zeros(len(prior)), 0

    def masses(self):
        size = self.clock + self.d + 1
        wealth = softmax(gammaln((size + self.x) / 2) + gammaln((size - self.x) / 2))
        return self.prior * np.maximum(self.x, 0) * wealth

    def step(self, r, shrink):
        self.x = shrink * (self.x + np.where(self.x > 0, r, np.maximum(r, 0)))
        self.clock = shrink * (self.clock + 1)


class Muscada:
    def __init__(self, prior, scales=1.0, clock="time"):
        self.sigma, self.clock = scales * np.ones(len(prior)), clock
        self.u = prior / np.sum(prior) * self.sigma.min() / self.sigma

    def run(self, losses, awake=None, guesses=None):
        sigma, u, a = self.sigma, self.u, np.maximum(1, -np.log(self.u))
        R, mu, v, played = 0 * u, 0 * u, 0, []
        for loss, m in zip(losses, 0 * losses if guesses is None else guesses, strict=True):
            cap = 1 / (2 * sigma) if self.clock == "time" else 1 / (2 * sigma.max())
            eta, X = np.minimum(cap, np.sqrt(a / (2 * (v + 1))) / sigma), R - mu - m
            ends = (X + (np.log(u) - 1) / eta).max(), X.max() + 1 / eta.min()
            excess = lambda lam: logsumexp(np.log(u) + eta * (X - lam))  # noqa: B023, E731
            played.append(w := u * np.exp(eta * (X - brentq(excess, *ends, xtol=1e-15))))
            p = w * eta / (w @ eta)
            dv = (
                1 if self.clock == "time" else p @ (loss - m - p @ (loss - m)) ** 2 / (p @ sigma**2)
            )
            R, mu, v = R + w @ loss - loss, mu + sigma**2 * eta * dv, v + dv
        return np.array(played)


class ComponentSquint:
    """On the hull {u: M u = b}, by default that of the sets of `size` items."""

    surrogate = "squint"

    def __init__(self, prior, size=1, M=None, b=None, rates=HALVING):
        self.M, self.b = (np.ones((1, len(prior))), np.array([size])) if M is None else (M, b)
        self.eta, self.z = rates[:, None], np.tile(logit(prior), (len(rates), 1))

    def project(self, z):
        for _ in range(200):
            u = expit(z)
            if np.abs(excess := u @ self.M.T - self.b).max() < 1e-13:
                return z
            hessians = np.einsum("ak,ik,bk->iab", self.M, u * (1 - u), self.M)
            move = np.linalg.solve(hessians, excess[:, :, None])[:, :, 0] @ self.M
            z = z - move / np.maximum(1, np.abs(move).max(axis=1, keepdims=True))
        raise AssertionError("the projection did not converge")

    def run(self, losses, awake=None):
        z, L, played, phi = self.z, np.zeros(len(self.eta)), [], LOG_FACTORS[self.surrogate]
        for loss in losses:
            z = self.project(z)
            points = expit(z)
            played.append(u := softmax(np.log(self.eta[:, 0]) + L) @ points)
            g1, g0 = phi(self.eta, (u - 1) * loss), phi(self.eta, u * loss)
            L = L + np.log(points * np.exp(g1) + (1 - points) * np.exp(g0)).mean(axis=1)
            z = z + g1 - g0
        return np.array(played)


class ComponentIProd(ComponentSquint):
    surrogate = "iprod"
