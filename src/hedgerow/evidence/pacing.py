"""How much weight each round's bet may have when bets overlap.

A bet is open from the moment its forecasts are made until its outcome is known. Raise each bet's
factor to an exponent. If the exponents of the bets that are open together never sum to more than
1, then by the inequality of the means the product is still a supermartingale. A steady lag h gives
1/h. Here the exponents follow any schedule, and each depends on earlier rounds only.

That is as good as one can do if overlapping rounds move together, and h times too slow if they
are unrelated. For that case, rounds are also gathered into batches whose exponents sum to 1, and
one bet is placed on each batch's weighted mean. At most two batches are open, so each counts half.
"""

from typing import NamedTuple

import numpy as np

from hedgerow.numerics.arrays import Floats, Ints, concatenate, owned, take
from hedgerow.numerics.jit import kernel

WHOLE = 720_720 * 2**10  # Exponents are counted in whole parts of this, so that sums are exact.
MARGIN = 64  # Rounds remembered beyond those that can affect an exponent.

# What a round does about the typical size of its bound, which must predate its forecasts.
KEEP, REFRESH, BLIND = range(3)
_IN_USE, _NEXT = range(2)


class Recent(NamedTuple):
    """The latest rounds, oldest first."""

    time: Floats  # (rounds, clocks), the last time in each
    parts: Ints  # The exponent, in parts of WHOLE.
    filled: Ints  # The parts that the current batch holds after this round.
    overlap: Ints  # The bets that were open once this one was placed, itself included.


class Pace(NamedTuple):
    exponent: Floats
    filled: Floats  # As a share of a batch. Empty for a job without overlap, which needs none.
    scaling: Ints  # KEEP, REFRESH or BLIND
    known_until: Floats  # The last time of the latest round that was known, or -inf.
    lag: Ints  # One number: the most bets that were open at once.


def no_rounds(n_clocks: int) -> tuple[Recent, Ints]:
    """Return an empty history, and the rounds that the typical sizes come from."""
    none = np.zeros(0, np.int64)
    return Recent(np.zeros((0, n_clocks)), none, none, none), np.array([-1, -1])


@kernel
def _pace(
    rounds: Recent, first_hidden: Ints, least: int, sources: Ints, total: Ints, out: Pace
) -> int:
    start = len(rounds.parts) - len(first_hidden)
    full = 0  # The bets from this round on hold a whole exponent, if any stretch does.
    for t in range(len(rounds.parts)):
        while full + 1 < t and total[t] - total[full + 1] >= WHOLE:
            full += 1
        if t >= start:
            i = t - start
            hidden = max(first_hidden[i], full)
            overlap = rounds.overlap[t] = t - hidden + 1
            # Forecasts made in batches will overlap as much as the batch before them did.
            expected = max(overlap, rounds.overlap[hidden - 1] if hidden else 1, least)
            rounds.parts[t] = max(min(WHOLE // expected, WHOLE - (total[t] - total[hidden])), 0)
            rounds.filled[t] = (rounds.parts[t] + (rounds.filled[t - 1] if t else 0)) % WHOLE
            out.exponent[i], out.filled[i] = rounds.parts[t] / WHOLE, rounds.filled[t] / WHOLE
            out.lag[0] = max(out.lag[0], t - max(first_hidden[i], full - MARGIN) + 1)
            remembered = first_hidden[i] > max(full - MARGIN, 0)
            out.known_until[i] = rounds.time[first_hidden[i] - 1, 0] if remembered else -np.inf
            if sources[_NEXT] < hidden:
                sources[_IN_USE], sources[_NEXT], out.scaling[i] = sources[_NEXT], t, REFRESH
            else:
                out.scaling[i] = KEEP if sources[_IN_USE] < hidden else BLIND
        total[t + 1] = total[t] + rounds.parts[t]
    return full


def _without_overlap(recent: Recent, time: Floats) -> tuple[Pace, Recent, Ints]:
    """Return what `_pace` would, for a long stretch in which every round sees all earlier ones."""
    n, kept = len(time), MARGIN + 2
    before = np.append(recent.time[-1, 0] if len(recent.time) else -np.inf, time[:-1, 0])
    out = Pace(np.ones(n), np.zeros(0), np.full(n, REFRESH), before, np.ones(1, np.int64))
    recent = Recent(time[-kept:].copy(), *(np.full(kept, value) for value in (WHOLE, 0, 1)))
    return out, recent, np.array([kept - 2, kept - 1])


def pace(
    recent: Recent, sources: Ints, time: Floats, first_hidden: Ints | None, least: int = 1
) -> tuple[Pace, Recent, Ints]:
    """Return the pace of new rounds, and `recent` and `sources` as they stand after them.

    `first_hidden[t]` is the first round whose outcome was unknown when round t was forecast,
    counted from the start of `recent`; None if no round of the whole job overlaps another. `least`
    is an overlap to expect from the outset.
    """
    if first_hidden is None:
        if len(time) >= MARGIN + 2:
            return _without_overlap(recent, time)
        out, recent, sources = pace(recent, sources, time, len(recent.time) + np.arange(len(time)))
        return out._replace(filled=np.zeros(0)), recent, sources
    n = len(time)
    rounds = concatenate(recent, Recent(owned(time), *np.empty((3, n), np.int64)))
    out = Pace(np.empty(n), np.empty(n), np.empty(n, np.int64), np.empty(n), np.ones(1, np.int64))
    sources, total = sources.copy(), np.zeros(len(rounds.parts) + 1, np.int64)
    forgotten = max(_pace(rounds, first_hidden, least, sources, total, out) - MARGIN, 0)
    return out, take(rounds, np.arange(forgotten, len(rounds.parts))), sources - forgotten
