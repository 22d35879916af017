"""Slow transcriptions of the papers' algorithms. They share no code with the package.

Each has `masses()`, its unnormalised weights, and `learn(regret, weights)`.
"""

import math

import numpy as np

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(200)
RATES, RATE_MASSES = (_NODES + 1) / 4, _WEIGHTS / 4


class Literal:
    def __init__(self, prior):
        self.prior = np.asarray(prior, float) / np.sum(prior)
        self.R, self.V = np.zeros((2, len(self.prior)))
        self.t = 0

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
                loss = np.where(c > 0, loss, 0)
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
