"""The nearest of the latest rows, with each column in units of its standard deviation."""

import math
from typing import NamedTuple

import numpy as np

from hedgerow.learning.default.nonlinear.recent import LENGTH, WINDOW, RecentRows
from hedgerow.learning.levels import NOMINAL
from hedgerow.numerics.arrays import Floats, Ints, aligned_zeros
from hedgerow.numerics.jit import called, inline
from hedgerow.numerics.lanes import blocks, minimum, where

_COUNT = 8
_AGE = 0.1013  # What the oldest row adds to a squared distance, per column. It also breaks ties.
_UNLIKE = 2.0  # The squared distance between two categories: that of two random numbers.
_FURTHEST = 100.0
_DOUBT = 0.2  # The weight of even shares among classes; the nearest row has 1.
_AGES = np.arange(WINDOW, 0, -1.0) * (_AGE / WINDOW)


class Neighbours(NamedTuple):
    """Only work space: the rows and their goals are kept elsewhere."""

    distances: Floats
    nearest: Floats
    rows: Ints


def start() -> Neighbours:
    return Neighbours(aligned_zeros((WINDOW,)), np.zeros(_COUNT), np.zeros(_COUNT, np.int64))


@inline
def _measure(distances: Floats, recent: RecentRows, place: int) -> None:
    """Add the current row's squared distance from the rows that are kept from `place` on."""
    for slot in range(recent.counts[0].slots):
        values, own = recent.values[slot][place : place + len(distances)], recent.row[slot]
        if recent.forms[slot] == NOMINAL:
            for k in blocks(len(distances)):
                distances[k] = distances[k] + where(values[k] == own, 0.0, _UNLIKE)
        elif recent.sharpness[slot]:
            sharpness = recent.sharpness[slot]
            for k in blocks(len(distances)):
                apart = (values[k] - own) * sharpness
                distances[k] = distances[k] + minimum(apart * apart, _FURTHEST)


@called
def forecast(
    work: Neighbours, recent: RecentRows, goals: Floats, skipped: int, out: Floats
) -> None:
    """Write the weighted mean of the nearest rows' goals, leaving out the `skipped` latest rows."""
    stop = recent.counts[0].rounds - min(skipped, LENGTH - WINDOW)
    size, nearest = min(stop, WINDOW), work.nearest
    first, distances, ages = stop - size, work.distances[:size], _AGES[WINDOW - size :]
    for i in range(size):
        distances[i] = ages[i] * (recent.counts[0].slots + 1)
    before_wrapping = min(size, LENGTH - first % LENGTH)
    for part in range(2):
        some = distances[before_wrapping:] if part else distances[:before_wrapping]
        _measure(some, recent, 0 if part else first % LENGTH)
    for j in range(_COUNT):
        nearest[j] = math.inf
    limit = math.inf
    for i in range(size - 1, -1, -1):
        if distances[i] < limit:
            j = _COUNT - 1
            while j and nearest[j - 1] > distances[i]:
                nearest[j], work.rows[j], j = nearest[j - 1], work.rows[j - 1], j - 1
            nearest[j], work.rows[j] = distances[i], first + i
            limit = nearest[_COUNT - 1]
    found, total = min(size, _COUNT), _DOUBT * (len(out) > 1)
    for c in range(len(out)):
        out[c] = total / len(out)
    for j in range(found):
        floor, place = 0.1 * nearest[found - 1], work.rows[j] % LENGTH
        say = recent.weights[place] * ((nearest[0] + floor) / (nearest[j] + floor)) ** 3
        total += say
        for c in range(len(out)):
            out[c] += say * goals[place, c]
    for c in range(len(out) if total else 0):
        out[c] /= total
