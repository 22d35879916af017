"""Each learner as one would write it in NumPy: a loop over the rounds, vectorised over experts.

Each function takes a (rounds, experts) matrix and yields the weights, under the default options.
"""

import numpy as np
from scipy.special import erf, erfcx, expit, gammaln, logit

HALVING = 0.5 ** np.arange(1.0, 17)[:, None]


def normalised(masses):
    total = masses.sum()
    return masses / total if total > 0 else np.full(len(masses), 1 / len(masses))


def softmax(logs):
    masses = np.exp(logs - logs.max())
    return masses / masses.sum()


def log_sum_exp(logs):
    top = logs.max()
    return top + np.log(np.exp(logs - top).sum())


def hedge(losses):
    total, tuning = np.zeros(losses.shape[1]), 2 * np.sqrt(np.log(losses.shape[1]))
    for t, loss in enumerate(losses, 1):
        yield softmax(-tuning / t**0.5 * total)
        total += loss


def aggregating(losses):
    total = np.zeros(losses.shape[1])
    for loss in losses:
        yield softmax(-total)
        total += loss


def adahedge(losses):
    regret, gap, c = np.zeros(losses.shape[1]), 0.0, np.log(losses.shape[1])
    for loss in losses:
        rate = c / gap if gap else 1e100
        yield (w := softmax(rate * regret))
        before = log_sum_exp(rate * regret)
        regret += w @ loss - loss
        gap += (log_sum_exp(rate * regret) - before) / rate


def fixed_share(losses):
    k = losses.shape[1]
    wealth, gap, rate = np.ones(k), 0.0, 1e100
    for t, loss in enumerate(losses, 1):
        yield (w := normalised(wealth))
        logs, share = np.log(wealth) + rate * (w @ loss - loss), 1 / (t + 1)
        step = log_sum_exp(logs) - np.log(wealth.sum())
        gap, old = gap + step / rate, rate
        rate = np.log(k) / gap
        wealth = (1 - share) * np.exp((logs - step) * rate / old) + share


def mlpoly(losses):
    (regret, variance), peak = np.zeros((2, losses.shape[1])), 1e-300
    for loss in losses:
        yield (w := normalised(np.maximum(regret, 0) / (peak + variance)))
        r = w @ loss - loss
        regret, variance, peak = regret + r, variance + r * r, max(peak, (r * r).max())


def boa(losses, smooth=False):
    score, variance, peak = np.zeros((3, losses.shape[1]))
    rate = np.ones(len(score))
    for loss in losses:
        yield (w := softmax(np.log(rate) + rate * score))
        r = w @ loss - loss
        variance += r * r
        if smooth:
            rate = 1 / np.sqrt(2.2 * variance)
            score += r - rate * r * r
        else:
            peak = np.maximum(peak, 2 ** np.ceil(np.log2(np.abs(r) + 1e-300)))
            rate = np.minimum(1 / peak, np.sqrt(np.log(len(w)) / variance))
            score += (r - rate * r * r + peak * (rate * r > 0.5)) / 2


def squint_integral(regret, variance):
    root = np.sqrt(variance + 1e-12)
    x, y = -regret / (2 * root), (variance + 1e-12 - regret) / (2 * root)
    tails = erfcx(np.abs(x)) - np.exp(regret / 2 - root**2 / 4) * erfcx(np.abs(y))
    peaked = np.exp(np.minimum(x, 0) ** 2) * (erf(y) - erf(x))
    return np.where(x >= 0, tails, np.where(y <= 0, -tails, peaked)) / root


def squint(losses, scale=1.0, restarts=False):
    (regret, variance), first, allowance = np.zeros((2, losses.shape[1])), 0.0, 0.0
    for loss in losses:
        unit = scale or 1.0
        yield (w := normalised(squint_integral(regret / unit, variance / unit**2)))
        r = w @ loss - loss
        largest = np.abs(r).max()
        if largest > scale:
            r, scale = r * (scale / largest if scale else 1), largest
        regret, variance, allowance = regret + r, variance + r * r, allowance + largest / scale
        if restarts and scale > first * allowance:
            regret, variance, first = 0 * regret, 0 * variance, scale


def grid_squint(losses, rates=HALVING, masses=1.0, tracking=False, iprod=False):
    wealth, pull = np.ones((len(rates), losses.shape[1])), (masses * rates).ravel()
    for t, loss in enumerate(losses, 1):
        yield (w := normalised(pull @ wealth))
        x = rates * (w @ loss - loss)
        wealth *= 1 + x if iprod else np.exp(x - x * x)
        if tracking:
            wealth += (1 - wealth) / (t + 1) ** 2


def density_squint(losses, density):
    nodes, widths = np.polynomial.legendre.leggauss(4)
    bottoms = np.vstack([HALVING[1:], 0])
    rates = (bottoms + (HALVING - bottoms) * (nodes + 1) / 2).reshape(-1, 1)
    return grid_squint(
        losses, rates, ((HALVING - bottoms) * widths).reshape(-1, 1) * density(rates)
    )


def coin_betting(losses):
    lead = np.zeros(losses.shape[1])
    for t, loss in enumerate(losses, 1):
        wealth = softmax(gammaln((t + lead) / 2) + gammaln((t - lead) / 2))
        yield (w := normalised(np.maximum(lead, 0) * wealth))
        r = w @ loss - loss
        lead += np.where(lead > 0, r, np.maximum(r, 0))


def muscada(losses, scales):
    log_base = np.log(scales.min() / scales / len(scales))
    score, tuning = np.zeros(len(scales)), np.sqrt(np.maximum(1, -log_base) / 2)
    for t, loss in enumerate(losses, 1):
        rate = np.minimum(0.5, tuning / t**0.5) / scales
        level = (score + log_base / rate).max()
        for _ in range(50):
            w = np.exp(log_base + rate * (score - level))
            if (total := w.sum()) < 1 + 1e-12:
                break
            level += np.log(total) * total / (w @ rate)
        yield w
        score -= loss + scales**2 * rate


def component(losses, usage, constraints, iprod=False):
    """On the hull {u: constraints @ u = constraints @ usage}."""
    z, log_wealth = np.tile(logit(usage), (len(HALVING), 1)), np.zeros(len(HALVING))
    supply, ridge = constraints @ usage, 1e-13 * np.eye(len(constraints))
    for loss in losses:
        while np.abs(excess := (points := expit(z)) @ constraints.T - supply).max() > 1e-11:
            hessians = (constraints * (points * (1 - points))[:, None]) @ constraints.T + ridge
            move = np.linalg.solve(hessians, excess[:, :, None])[:, :, 0] @ constraints
            z -= move / np.maximum(1, np.abs(move).max(axis=1, keepdims=True))
        yield (u := softmax(np.log(HALVING[:, 0]) + log_wealth) @ points)
        steps = HALVING * ((u - 1) * loss), HALVING * (u * loss)
        inside, outside = (1 + x if iprod else np.exp(x - x * x) for x in steps)
        log_wealth += np.log(outside + points * (inside - outside)).mean(axis=1)
        z += np.log(inside / outside)
