"""The algorithms as their papers state them: slow, literal, and sharing no code with hedgerow.

Each takes a matrix of gradients and returns the points played.
"""

import numpy as np
from scipy.optimize import brentq
from scipy.special import softmax


def played(step, start, gradients):
    points, w = [], np.array(start, float)
    for t, g in enumerate(gradients, 1):
        points.append(w)
        w = step(t, w, g)
    return np.array(points)


def onto_ball(v, radius=1.0, metric=None):
    if np.linalg.norm(v) <= radius:
        return v
    metric = np.eye(len(v)) if metric is None else metric

    def point(log_multiplier):
        return np.linalg.solve(metric + np.exp(log_multiplier) * np.eye(len(v)), metric @ v)

    return point(brentq(lambda m: np.linalg.norm(point(m)) - radius, -80, 80, xtol=1e-14))


def onto_slab(v, x, width, metric):
    along, excess = np.linalg.solve(metric, x), v @ x - np.clip(v @ x, -width, width)
    return v - excess * along / (x @ along)


def gradient_descent(gradients, steps):
    return played(lambda t, w, g: onto_ball(w - steps[t - 1] * g), 0 * gradients[0], gradients)


def before(gradients):
    return np.cumsum(gradients, axis=0) - gradients


def exponentiated_gradient(gradients, rates, prior):
    return softmax(np.log(prior) - rates[:, None] * before(gradients), axis=1)


def plus_minus(gradients, rate, radius):
    scaled = rate * radius * before(gradients)
    return -radius * np.sinh(scaled) / np.cosh(scaled).sum(axis=1, keepdims=True)


def newton_step(gradients, beta, penalty, project, lazy=False, kept=1.0):
    dim = gradients.shape[1]
    metric, linear = penalty * np.eye(dim), np.zeros(dim)

    def step(t, w, g):
        metric[:] = kept * metric + beta * np.outer(g, g)
        metric[(t - 1) % dim, (t - 1) % dim] += (1 - kept) * penalty * dim
        linear[:] += beta * g * (g @ w) - g
        free = np.linalg.solve(metric, linear) if lazy else w - np.linalg.solve(metric, g)
        return project(free, metric)

    return played(step, project(np.zeros(dim), metric), gradients)


def ridge(X, y, penalty, forward):
    """Return the predictions."""
    return np.array(
        [
            x
            @ np.linalg.solve(
                penalty * np.eye(len(x)) + X[: t + forward].T @ X[: t + forward], X[:t].T @ y[:t]
            )
            for t, x in enumerate(X)
        ]
    )


def kt(gradients):
    points, wealth = [], 1.0
    for t, (total, g) in enumerate(zip(before(gradients), gradients, strict=True), 1):
        points.append(-total / t * wealth)
        wealth -= g @ points[-1]
    return np.array(points)


def cocob(gradients):
    points, wealth = [], 1.0
    for total, path, g in zip(
        before(gradients), 1 + before(abs(gradients)), gradients, strict=True
    ):
        points.append(-np.tanh(total / (path + 1)) * wealth)
        wealth = wealth - g * points[-1]
    return np.array(points)


def cocob_backprop(gradients):
    largest, path, total, reward = np.zeros((4, gradients.shape[1]))

    def step(t, w, g):
        largest[:], path[:], total[:] = np.maximum(largest, abs(g)), path + abs(g), total + g
        reward[:] = np.maximum(reward - g * w, 0)
        return -total * (largest + reward) / (largest * np.maximum(path + largest, 100 * largest))

    return played(step, 0 * gradients[0], gradients)


def ons_betting(gradients):
    points, share, squares, wealth = [], 0 * gradients[0], 1.0, 1.0
    for g in gradients:
        points.append(share * wealth)
        z = g / (1 - g * share)
        squares, wealth = squares + z * z, wealth - g * points[-1]
        share = np.clip(share - 2 / (2 - np.log(3)) * z / squares, -0.5, 0.5)
    return np.array(points)


class FreeRange:
    def __init__(self, dim, restarts=True):
        self.total, self.first, self.shares, self.restarts = np.zeros(dim), 0.0, 0.0, restarts

    def predict(self, hint):
        if not self.first or (self.restarts and hint / self.first > self.shares + 2):
            self.total, self.variance, self.first = 0 * self.total, hint**2, hint
        self.hint, x, v = hint, np.linalg.norm(self.total), self.variance
        potential = self.first**2 / np.sqrt(v) * np.exp(x**2 / (2 * v + 2 * hint * x))
        return -self.total * (2 * v + hint * x) / (2 * (v + hint * x) ** 2) * potential

    def update(self, g):
        self.total, self.variance = self.total + g, self.variance + g @ g
        self.shares += np.linalg.norm(g) / self.hint


class MatrixFreeGrad:
    def __init__(self, dim):
        self.total, self.outer, self.first = np.zeros(dim), np.zeros((dim, dim)), 0.0

    def predict(self, hint):
        self.first = self.first or hint
        variance = self.first**2 * np.eye(len(self.total)) + self.outer
        rho = (1 + np.sqrt(9 - 4 * 2**1.5 * np.exp(-0.25))) / 4
        theta = onto_ball(-np.linalg.solve(2 * variance, self.total), rho / hint, variance)
        scale = self.first / np.sqrt(np.linalg.det(variance / self.first**2))
        return scale * np.exp(-theta @ self.total - theta @ variance @ theta) * theta

    def update(self, g):
        self.total, self.outer = self.total + g, self.outer + np.outer(g, g)


def with_hints(learner, gradients, hints):
    points = []
    for g, hint in zip(gradients, hints, strict=True):
        points.append(learner.predict(hint))
        learner.update(g)
    return np.array(points)


def without_hints(learner, gradients):
    points, hint, reach = [], 0.0, 0.0
    for g in gradients:
        length = np.linalg.norm(g)
        proposal = learner.predict(hint) if hint else 0 * g
        points.append(proposal * min(1, np.sqrt(reach) / max(np.linalg.norm(proposal), 1e-300)))
        if hint:
            clipped, out = g * min(1, hint / length), proposal - points[-1]
            learner.update(clipped - min(0, clipped @ out) * out / max(out @ out, 1e-300))
        hint = max(hint, length)
        reach += length / hint
    return np.array(points)


def metagrad(gradients, sigma, project, span):
    """`project(v, H)` is the domain's projection, and `span(w, g)` the range of g . (v - w)."""
    dim, experts, points = gradients.shape[1], {}, []
    largest = summed = shares = reference = 0.0
    for g in gradients:
        rates = [2.0**i for i in range(-60, 60)] if largest else []
        rates = [r for r in rates if 1 / (2 * (summed + largest)) <= r <= 1 / (2 * largest)]
        new = {"p": 1.0, "v": np.zeros(dim), "H": np.eye(dim) / sigma**2}
        experts = {rate: experts.get(rate, dict(new)) for rate in rates}
        for expert in experts.values():
            expert["v"] = project(expert["v"], expert["H"])
        tilts = np.array([rate * expert["p"] for rate, expert in experts.items()])
        w = project(new["v"], new["H"])
        if experts:
            w = tilts @ [expert["v"] for expert in experts.values()] / tilts.sum()
        points.append(w)
        b, mass = span(w, g), sum(expert["p"] for expert in experts.values())
        for rate, expert in experts.items():
            regret = (w - expert["v"]) @ g
            z = rate * regret * largest / max(largest, b)
            expert["p"] *= np.exp(z - z * z)
            expert["H"] = expert["H"] + 2 * rate**2 * np.outer(g, g)
            expert["v"] = expert["v"] - rate * (1 - 2 * rate * regret) * np.linalg.solve(
                expert["H"], g
            )
        now = sum(expert["p"] for expert in experts.values())
        summed, largest = summed + min(b, largest), max(largest, b)
        shares += b / largest
        reset = largest > reference * shares
        reference = largest if reset else reference
        for expert in experts.values():
            expert["p"] = 1.0 if reset else expert["p"] * mass / now
    return np.array(points)
