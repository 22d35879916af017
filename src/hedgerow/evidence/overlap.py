"""How much the bets of a test overlap.

A bet is open from the issue of its forecasts until its outcome is known. The load is the largest
total weight of bets that were ever open together. In order of their outcomes, each bet takes over
the weight that came free most recently before its issue, and what it cannot find adds to the load.
"""

from typing import NamedTuple

import numpy as np

from hedgerow.numerics.arrays import Floats, Ints
from hedgerow.numerics.jit import kernel

MARGIN = 64  # Rounds remembered beyond the longest lag so far.


class RecentRounds(NamedTuple):
    """The latest rounds, oldest first."""

    time: Floats  # (rounds, clocks), the last time in each
    freed: Floats  # The weight that came free with this round, and that no later bet has taken.
    lag: int = 1  # The most rounds that a forecast could not see, its own included.
    load: float = 0.0  # What `freed` lacks of this came free before the rounds remembered.


class Overlap(NamedTuple):
    """One entry per round, as things stand after it."""

    load: Floats
    open_share: Floats  # The most that bets still open can weigh, as a share of the load.
    lag: Ints


def no_rounds(n_clocks: int) -> RecentRounds:
    return RecentRounds(np.zeros((0, n_clocks)), np.zeros(0))


@kernel
def _follow(
    bets: Ints,
    weight: Floats,
    first_hidden: Ints,
    before: tuple[int, float],
    freed: Floats,
    below: Ints,
    out: Overlap,
) -> int:
    """Return the oldest round to remember.

    Round r has `freed[r + 1]`. No weight is free between a place and its entry in `below`.
    """
    (lag, load), oldest = before, 0
    for t in range(len(out.lag)):
        now, earlier_load = len(freed) - len(out.lag) + t, load
        for bet in range(bets[t], bets[t + 1]):
            start, needed = first_hidden[bet], weight[bet]
            lag = max(lag, now - max(start, oldest))
            if start <= oldest:  # It knew nothing that a saved state would remember.
                start = -1
            place = start
            while place >= 0:
                taken = min(freed[place], needed)
                freed[place], needed = freed[place] - taken, needed - taken
                if not needed:
                    break
                place = below[place]
            if place < start:
                below[start] = place
            load += needed
            freed[now] += weight[bet]
        # While the load is still rising, bets that are open may not have been seen at all.
        out.open_share[t] = 1.0 if load > earlier_load else 1.0 - freed[now] / load
        out.load[t], out.lag[t] = load, lag
        oldest = max(oldest, now - lag - MARGIN)
    return oldest


def follow(
    recent: RecentRounds, time: Floats, bets: Ints, weight: Floats, first_hidden: Ints
) -> tuple[Overlap, RecentRounds]:
    """Return the overlap after each of the rounds that end at `time`, and the new `recent`.

    Round t has the bets `bets[t]:bets[t + 1]`. `first_hidden` is, for each bet, the first round
    whose outcome was unknown at its issue, counted from the start of `recent`.
    """
    n = len(time)
    freed = np.concatenate([[recent.load - recent.freed.sum()], recent.freed, np.zeros(n)])
    out = Overlap(np.empty(n), np.empty(n), np.empty(n, np.int64))
    below = np.arange(-1, len(freed) - 1)
    oldest = _follow(bets, weight, first_hidden, (recent.lag, recent.load), freed, below, out)
    time = np.concatenate([recent.time[oldest:], time[max(oldest - len(recent.time), 0) :]])
    return out, RecentRounds(
        time, freed[oldest + 1 :].copy(), int(out.lag[-1]), out.load[-1].item()
    )
