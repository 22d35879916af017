"""Softmax regression on the standardised numbers: a Gaussian for each class, with matched moments.

The linear default learns each class against the rest, which cannot tell a class that lies between
two others. Here the classes compete.
"""

import math
from typing import NamedTuple

import numpy as np

from hedgerow.learning.default.nonlinear.recent import RecentRows
from hedgerow.numerics.arrays import Floats, aligned_zeros
from hedgerow.numerics.jit import called, inline
from hedgerow.numerics.rank_one import add_outer, padded, whiten

_PRIOR_DEVIATION = 2.5
_FURTHEST = 6.0  # Standard deviations.


class Softmax(NamedTuple):
    means: Floats  # (classes, 1 + slots). With two classes or none there are no lines.
    roots: Floats  # Of each class's covariance; see `rank_one`.
    x: Floats  # The rest is work space.
    whitened: Floats
    gain: Floats
    variances: Floats
    shares: Floats


def start(n_classes: int, n_slots: int) -> Softmax:
    n, size = n_classes * (n_classes > 2), 1 + n_slots
    roots = aligned_zeros((n, size, padded(size)))
    roots[:, range(size), range(size)] = _PRIOR_DEVIATION
    work = (np.zeros(length) for length in (size, padded(size), size, n, n))
    return Softmax(np.zeros((n, size)), roots, *work)


@called
def normalise(scores: Floats, factor: float, shares: Floats) -> None:
    """Write the softmax of `factor` times the scores. The two arrays may be the same."""
    largest, total = -math.inf, 0.0
    for score in scores:
        largest = max(largest, score)
    for c in range(len(scores)):
        shares[c] = math.exp(factor * (scores[c] - largest)) + 1e-300
        total += shares[c]
    for c in range(len(scores)):
        shares[c] /= total


@inline
def _standardise(recent: RecentRows, x: Floats) -> None:
    x[0] = 1.0
    for slot in range(len(x) - 1):
        distance = (recent.row[slot] - recent.centres[slot]) * recent.sharpness[slot]
        x[1 + slot] = min(max(distance, -_FURTHEST), _FURTHEST)


@called
def forecast(model: Softmax, recent: RecentRows, out: Floats) -> float:
    """Write the classes' probabilities. Return by how much doubt has shrunk their scores."""
    x, variance = model.x[: 1 + recent.counts[0].slots], 0.0
    _standardise(recent, x)
    for c in range(len(out)):
        out[c], model.variances[c] = 0.0, whiten(model.roots[c], x, model.whitened)
        for j in range(len(x)):
            out[c] += model.means[c, j] * x[j]
    normalise(out, 1.0, model.shares)
    for c in range(len(out)):
        variance += model.shares[c] * model.variances[c]
    moderation = 1.0 / math.sqrt(1.0 + math.pi / 4 * variance)
    normalise(out, moderation, out)
    return moderation


@called
def learn(model: Softmax, recent: RecentRows, goal: Floats, weight: float, shares: Floats) -> None:
    """`shares` is work space."""
    steep, x = forecast(model, recent, shares), model.x[: 1 + recent.counts[0].slots]
    for c in range(len(goal)):
        variance = model.variances[c]
        shrink = min(steep * steep * shares[c] * (1.0 - shares[c]), 0.7 / variance)
        precision = weight * shrink / (1.0 - shrink * variance)
        add_outer(model.roots[c], precision, x, model.whitened, model.gain)
        step = weight * steep * (goal[c] - shares[c]) / (1.0 - shrink * variance)
        for j in range(len(x)):
            model.means[c, j] += step * model.gain[j]
