"""A confidence sequence for the plain mean loss difference, with no range known in advance.

Each round has a difference D with conditional mean mu, and a predictable bound B >= |D|. For a
rate lam, exp(lam (D - mu) - cost) has expectation at most 1 with either cost below, and B alone
chooses between them:

    lam B small    psi(lam b) (D / b)^2, for any b >= B, where psi(u) = -ln(1 - u) - u
    lam B large    (lam B)^2 / 2, by Hoeffding's lemma

So sums of D^2 and B^2, kept apart by the octave of B, serve every rate, and rates are mixed.
Overlapping rounds are dealt into streams without overlap, which share the error probability.
"""

import math
from typing import NamedTuple

import numpy as np

from hedgerow.evidence.pairwise import Rounds, Scores, group_totals
from hedgerow.numerics.arrays import Floats, concatenate, take
from hedgerow.numerics.jit import kernel
from hedgerow.numerics.lanes import binary_exponent, lane_max, spread

_OCTAVES, _BELOW = 56, 12  # A stream's first bound falls in octave _BELOW.
MOST_STREAMS = 512
_TOPS = 2.0 ** (np.arange(_OCTAVES) - _BELOW)
_STEPS = np.arange(-2 * _BELOW, 2 * _OCTAVES)
_RATES = 0.75 * 2.0 ** (-_STEPS / 2)
_RATE_PRIOR = 1 / (36.0 + (_STEPS - 6.0) ** 2)
# The columns of `Streams.sums`. BLUR is how far DIFFERENCE may be off, apart from chance.
DIFFERENCE, BOUND, BLUR, ROWS = range(4)


class Streams(NamedTuple):
    busy_until: Floats
    unit: Floats  # Set by the first bound that is not 0.
    squared_differences: Floats  # (streams, octaves), in units
    squared_bounds: Floats
    sums: Floats  # (streams, 4)


def new_streams(n: int) -> Streams:
    by_octave = np.zeros((2, n, _OCTAVES))
    return Streams(np.full(n, -np.inf), np.zeros(n), by_octave[0], by_octave[1], np.zeros((n, 4)))


@kernel
def _deal(scores: Scores, rounds: Rounds, time: Floats, known_until: Floats, out: Streams) -> None:
    free, soonest = 0, math.inf  # No stream before `free` is free until `soonest`.
    for t in range(len(known_until)):
        if soonest <= known_until[t]:
            free, soonest = 0, math.inf
        while free < len(out.unit) and out.busy_until[free] > known_until[t]:
            free, soonest = free + 1, min(soonest, out.busy_until[free])
        homeless = free == len(out.unit)
        s = free - homeless
        if not homeless:
            out.busy_until[s] = time[t]
        first, last = rounds.groups[t], rounds.groups[t + 1]
        for g in range(first, last):
            low, high = rounds.rows[g], rounds.rows[g + 1]
            difference, bound, awaited, n_settled, n_awaited = group_totals(scores, 0, 1, low, high)
            out.sums[s, DIFFERENCE] += difference
            out.sums[s, BOUND] += bound
            out.sums[s, ROWS] += n_settled + n_awaited
            if bound < 1e-300:
                continue
            # The groups of a round may depend on each other, so each stands for the whole round.
            times = 1.0
            if last > first + 1:
                times = (rounds.rows[last] - rounds.rows[first]) / (high - low)
            if out.unit[s] == 0.0 and not homeless:
                out.unit[s] = 1.06 * bound * times  # Off the edge, where rounding would decide.
            per_unit = math.inf if homeless else 1.0 / out.unit[s]
            size = bound * times * per_unit
            if size >= _TOPS[-1]:
                out.sums[s, BLUR] += 2.0 * bound
                continue
            octave = max(int(lane_max(binary_exponent(spread(size)))) + 1 + _BELOW, 0)
            largest = (abs(difference) + awaited) * per_unit
            out.squared_differences[s, octave] += largest * largest * times
            out.squared_bounds[s, octave] += size * bound * per_unit
            out.sums[s, BLUR] += awaited


def extended(
    streams: Streams, scores: Scores, rounds: Rounds, time: Floats, known_until: Floats
) -> Streams:
    """Return `streams` after more rounds between models 0 and 1."""
    spare = new_streams(MOST_STREAMS - len(streams.unit))
    streams = concatenate(streams, spare)
    _deal(scores, rounds, time, known_until, streams)
    return take(streams, streams.busy_until > -np.inf)


def _radii(streams: Streams, alpha: float) -> Floats:
    """Return how far each stream's sum may be from the sum of its conditional means."""
    stake = _RATES[:, None] * _TOPS
    small = stake <= 0.76
    u = np.where(small, stake, 0.5)
    # psi(u) / u^2. The short series is above it, and spares small u the cancellation.
    curvature = np.where(u < 1e-3, 0.5 + u, (-np.log1p(-u) - u) / u**2)
    cost = streams.squared_differences @ (small * curvature).T
    cost = (cost + 0.5 * streams.squared_bounds @ ~small.T) * _RATES**2
    cost -= np.log(_RATE_PRIOR / _RATE_PRIOR.sum())
    rank = np.arange(len(cost))
    share = np.where(rank == 0, 0.75, 0.25 / np.maximum(rank * (rank + 1), 1))
    level = np.log(2 / (alpha * share))
    radius = ((cost + level[:, None]) / _RATES).min(axis=1)
    for _ in range(8):  # Newton's method on a convex function stays above the root.
        capital = np.exp(radius[:, None] * _RATES - cost - level[:, None])
        total = capital.sum(axis=1)
        radius -= np.log(total) * total / (capital @ _RATES)
    return radius * streams.unit  # type: ignore[no-any-return]


def interval(streams: Streams, alpha: float) -> tuple[float, float]:
    """Return limits for the mean expected difference per row, or NaN before the first row."""
    difference, bound, blur, rows = streams.sums.sum(axis=0)
    if not rows:
        return math.nan, math.nan
    radius = _radii(streams, alpha).sum() + blur
    lower, upper = max(difference - radius, -bound), min(difference + radius, bound)
    return float(lower / rows), float(upper / rows)
