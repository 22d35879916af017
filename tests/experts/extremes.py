"""Draw extreme but legal settings and losses for an expert learner."""

import inspect

import numpy as np

from hedgerow import experts
from hedgerow.experts.component import ComponentLearner


def magnitude(rng, decades):
    return 10 ** rng.uniform(-decades, decades) if rng.random() < 0.7 else 1.0


def settings(kind, k, rng):
    span, start = magnitude(rng, 30), rng.choice([0, -0.5, 1e6])
    least = magnitude(rng, 80)
    drawn = {
        "prior": 10 ** rng.uniform(rng.choice([-1, -10, -90]), 0, k),
        "any_range": True,
        "rate": magnitude(rng, rng.choice([3, 100])),
        "complexity": magnitude(rng, rng.choice([3, 100])),
        "guess": magnitude(rng, 100),
        "share": rng.choice([1e-100, 1e-9, 0.3, 1 - 1e-12]),
        "horizon": int(10 ** rng.uniform(0, 9)),
        "a": rng.normal() * magnitude(rng, 6),
        "b": magnitude(rng, 6),
        "surrogate": str(rng.choice(["iprod", "squint", "coinbetting"])),
        "rates": 0.5 * 10 ** rng.uniform(-19, 0, rng.integers(1, 4)),
        "loss": str(rng.choice(["log", "square", "brier", "crps"])),
        "bounds": (start * span, (start + 1) * span),
        "scales": least * 10 ** rng.uniform(0, rng.choice([1, 11.9]), k),
        "clock": "variance",
        "size": int(rng.integers(k + 1)),
    }
    if issubclass(kind, ComponentLearner):
        drawn["prior"] = np.where(rng.random(k) < 0.3, 1 - 1e-15, drawn["prior"])
    names = inspect.signature(kind.__init__).parameters
    return {name: x for name, x in drawn.items() if name in names and rng.random() < 0.6}


def losses_for(learner, rng):
    k, n = learner.n_experts, rng.choice([1, 2, 5, 40, 600])
    losses = [
        rng.random((n, k)),
        1.0 * (rng.random((n, k)) < rng.random(k)),
        np.tile(1.0 * (np.arange(k) != rng.integers(k)), (n, 1)),
        1.0 * (np.arange(k) != np.arange(n)[:, None] // max(n // 3, 1) % k),
        np.tile(rng.random((n, 1)), k),
    ][rng.integers(5)]
    shared = rng.choice([0, 0, 1 - 1e-6, 1 - 1e-12, 1 - 1e-15])  # What all experts lose alike.
    losses = losses * (1 - shared) + shared * rng.choice([1, rng.random()])
    sizes = 10 ** rng.uniform(-rng.choice([0, 0, 3, 30]), 0, (n, 1))
    losses = np.minimum(losses, 1) * (np.sort(sizes, axis=0) if rng.random() < 0.5 else sizes)
    if isinstance(learner, experts.Muscada):
        return losses * learner.scales * rng.choice([-1, 1], k)
    unit = magnitude(rng, rng.choice([6, 140]))
    sign = rng.choice([-1, 1]) if learner.loss_range[0] < 0 else 1
    return sign * losses * min(unit, learner.loss_range[1])


def trial(kind, seed):
    """Return a learner that has played, and the losses that it saw."""
    rng = np.random.default_rng(seed)
    k = int(rng.choice([1, 2, 3, 9, 30]))
    learner = kind(k, **settings(kind, k, rng))
    losses, awake = losses_for(learner, rng), None
    if not kind.no_sleep and rng.random() < 0.4:
        awake = rng.choice([0, rng.choice([1, 0.3, 1e-9, 1e-200]), 1], losses.shape)
    learner.run(losses, awake)
    return learner, losses
