"""Draw extreme but legal settings and gradients for a convex learner."""

import inspect

import numpy as np

from hedgerow import convex as cx
from hedgerow.domains import Box, L1Ball, L2Ball, Simplex, Slab


def magnitude(rng, decades):
    return 10 ** rng.uniform(-decades, decades) if rng.random() < 0.7 else 1.0


def settings(kind, dim, rng):
    decades = rng.choice([1, 6, 30])
    size, low = magnitude(rng, decades), rng.choice([-1, 0, 1000]) + rng.random(dim) / 2
    domains = [Box(size * low, size * (low + 1)), L2Ball(size), L1Ball(size), Simplex(size)]
    domains += [Slab(size)] * issubclass(kind, cx.MetaGrad)
    rates = [float] + [cx.Decreasing, cx.Adaptive] * (kind is not cx.AdaGrad)
    drawn = {
        "domain": domains[rng.integers(1 if kind is cx.MetaGradCoordinate else len(domains))],
        "rate": rates[rng.integers(len(rates))](magnitude(rng, decades)),
        "forgetting": rng.choice([0.5, 0.99]),
        "sketch": int(rng.integers(1, 4)),
        "restarts": False,
        "atoms": 20,
    }
    positive = "sigma endowment gradient_bound strength penalty curvature radius start"
    drawn |= {name: magnitude(rng, decades) for name in positive.split()}
    drawn |= dict.fromkeys(["lazy", "diagonal", "hints"], True)
    if kind is cx.MirrorDescent:
        drawn["prior"] = rng.choice([cx.Poisson, cx.Bernoulli, cx.Gamma])(dim, rng.random())
        drawn["domain"] = Box(0.01, 0.9)
    names = inspect.signature(kind).parameters
    chosen = {name: x for name, x in drawn.items() if name in names and rng.random() < 0.6}
    if "forgetting" in chosen:
        chosen.pop("lazy", None)
    return chosen


def gradients_for(learner, rng):
    dim, n = learner.dim, rng.choice([1, 2, 5, 40, 300])
    gradients = [
        rng.normal(size=(n, dim)) + rng.choice([0, 2]),
        np.tile(rng.normal(size=dim), (n, 1)),
        np.outer((-1.0) ** (np.arange(n) // rng.choice([1, 30])), rng.normal(size=dim)),
        rng.normal(size=(n, dim)) * 10 ** rng.uniform(-8, 0, dim),
    ][rng.integers(4)]
    sizes = 10 ** rng.uniform(-rng.choice([0, 0, 3, 30]), 0, (n, 1))
    gradients = gradients * (np.sort(sizes, axis=0) if rng.random() < 0.5 else sizes)
    gradients /= np.linalg.norm(gradients, axis=1).max()
    if isinstance(learner, cx.UniversalPortfolio):
        gradients = -np.abs(gradients)
    unit = magnitude(rng, rng.choice([1, 6, 60]))
    if isinstance(learner, cx.MagnitudeDirection) or hasattr(learner, "gradient_bound"):
        unit = min(unit, 1) * getattr(learner, "gradient_bound", 1)
    return gradients * unit


def trial(kind, seed):
    """Return a learner that has played, its options, gradients and points, and some comparators."""
    rng = np.random.default_rng(seed)
    dim = int(rng.choice([1, 2, 3, 9]))
    learner = kind(dim, **(options := settings(kind, dim, rng)))
    gradients = gradients_for(learner, rng)
    contexts = {"hint": np.linalg.norm(gradients, axis=1), "features": 1.5 * gradients, None: None}
    points = learner.run(gradients, contexts[learner.context]).points
    down = -gradients.sum(axis=0) / (np.abs(gradients.sum(axis=0)).max() or 1)
    rivals = [0 * down, down * magnitude(rng, 30), down * 1e35, points[0], points[-1]]
    domain = Simplex() if kind is cx.UniversalPortfolio else learner.domain
    if isinstance(domain, Slab):
        domain = L2Ball(
            np.clip(domain.width / np.linalg.norm(gradients, axis=1).max() / 2, 1e-99, 1e99)
        )
    return learner, options, gradients, points, [domain.project(u) for u in rivals]
