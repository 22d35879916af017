"""Bets between pairs of forecasters, on losses of any size.

In each round, D is one model's summed loss minus the other's, and B >= |D| is a bound that the
forecasts alone supply. With s the typical B of earlier rounds, x = D / max(B, s) lies in [-1, 1],
and is the payoff of the `bettors`. Where rounds overlap, half of the prior goes to bettors on
batches of rounds (see `pacing`).

Without s, rounds in which the two nearly agree would count as much as any, and add mostly noise.
A row whose outcome is awaited counts as lost in full, so its arrival can only raise the e-value.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from hedgerow.evidence.bettors import (
    N_STAKES,
    STAKE_PRIOR,
    STRETCH,
    grow,
    grow_batches,
    grow_overlapping,
    richest,
)
from hedgerow.evidence.pacing import BLIND, REFRESH
from hedgerow.numerics.arrays import Floats, Ints, aligned_zeros, take
from hedgerow.numerics.jit import inline, kernel
from hedgerow.numerics.lanes import blocks, lane_max, maximum, spread
from hedgerow.numerics.special import log
from hedgerow.numerics.threads import announce, in_halves

_MEMORY = 32  # Rounds over which the typical bound is averaged.
_CELLS_PER_CALL = 20_000_000  # Between calls, Ctrl-C gets through.
_PAIRS_WORTH_HALVING = 16  # Per model: adding up the two halves' evidence has its cost.
_IN_USE, _NEXT, _RUNNING, _COUNT = range(4)


class Scores(NamedTuple):
    """Rows in order of round. A row's bound is the largest gap between two models' corners."""

    loss: Floats  # (models, rows); NaN while the outcome is awaited
    corners: Floats  # (models, corners, rows); NaN where the model sleeps


class Rounds(NamedTuple):
    """A round's rows come in groups, each forecast at one moment and weighed on its own."""

    groups: Ints  # Round t has groups[t]:groups[t + 1].
    rows: Ints  # Group g has rows[g]:rows[g + 1].
    exponent: Floats  # Rounds past the end of this array are tallied but not bet on.
    filled: Floats
    scaling: Ints


class Pairs(NamedTuple):
    """Side 0 of a pair bets against its first model, and side 1 against its second."""

    models: Ints  # (pairs, 2)
    weight: Floats  # (pairs, sides in use): each one's share in the evidence against its model
    since: Ints  # The first round in which the pair takes part.


class Accounts(NamedTuple):
    capital: Floats  # (pairs, 2, 2, stakes): logarithms, by side, then for rounds and batches
    batch: Floats  # (pairs, 2): the weighted payoff of the current batch so far
    latest: Floats  # (pairs, 2): the log e-value
    peak: Floats  # (pairs, 2): its maximum so far
    typical: Floats  # (pairs, 4)
    difference: Floats  # The plain sum of D.
    rows: Floats  # The rows in that sum.


def new_accounts(n_pairs: int) -> Accounts:
    capital = np.tile(np.log(STAKE_PRIOR), (n_pairs, 2, 2, 1))
    tails = (2,), (2,), (2,), (4,), (), ()
    return Accounts(capital, *(np.zeros((n_pairs, *tail)) for tail in tails))


@inline
def group_totals(
    scores: Scores, i: int, j: int, start: int, end: int
) -> tuple[float, float, float, float, float]:
    """Return D so far, B, the part of B that is awaited, and the settled and awaited rows."""
    difference = bound = awaited = n_settled = n_awaited = 0.0
    for row in range(start, end):
        gap = abs(scores.corners[i, 0, row] - scores.corners[j, 0, row])
        if math.isnan(gap):
            continue
        for c in range(1, scores.corners.shape[1]):
            gap = max(gap, abs(scores.corners[i, c, row] - scores.corners[j, c, row]))
        bound += gap
        step = scores.loss[i, row] - scores.loss[j, row]
        if math.isnan(step):
            awaited += gap
            n_awaited += 1.0
        else:
            difference += min(max(step, -gap), gap)  # Only rounding can take it outside.
            n_settled += 1.0
    return difference, bound, awaited, n_settled, n_awaited


@inline
def _tracked(typical: float, count: float, bound: float) -> float:
    """Return a running mean that soon forgets an outlier, even one that came first."""
    if count <= 1.0:
        return bound
    rate = 1.0 / _MEMORY if count >= _MEMORY else 1.0 / count
    if bound < typical / 64:
        rate = max(rate, 0.25)
    return typical + rate * (min(bound, 8.0 * typical) - typical)


@inline
def _payoffs(
    scores: Scores, rounds: Rounds, i: int, j: int, start: int, end: int, account: Floats, x: Floats
) -> tuple[float, float]:
    """Write both sides' payoffs into `x`. Return the plain sum of D, and its rows."""
    in_use, upcoming = account[_IN_USE], account[_NEXT]
    running, count = account[_RUNNING], account[_COUNT]
    total = n_rows = 0.0
    for t in range(start, end):
        scaling = rounds.scaling[t] if t < len(rounds.scaling) else BLIND
        if scaling == REFRESH:
            in_use = upcoming
        floor = 1e-300 if scaling == BLIND else max(in_use, 1e-300)
        first, last = rounds.groups[t], rounds.groups[t + 1]
        payoff = doubt = whole_bound = 0.0
        for g in range(first, last):
            low, high = rounds.rows[g], rounds.rows[g + 1]
            difference, bound, awaited, n_settled, _ = group_totals(scores, i, j, low, high)
            total, n_rows, whole_bound = total + difference, n_rows + n_settled, whole_bound + bound
            if last > first + 1:
                bound *= (rounds.rows[last] - rounds.rows[first]) / (high - low)
            unit = 1.0 / max(bound, floor)
            payoff, doubt = payoff + difference * unit, doubt + awaited * unit
        x[0, t - start], x[1, t - start] = payoff - doubt, -payoff - doubt
        if whole_bound > 0.0:
            count += 1.0
            running = _tracked(running, count, whole_bound)
        if scaling == REFRESH:
            upcoming = running
    account[_IN_USE], account[_NEXT] = in_use, upcoming
    account[_RUNNING], account[_COUNT] = running, count
    return total, n_rows


class _Scratch(NamedTuple):
    x: Floats
    values: Floats
    wealth: Floats
    shift: Floats  # Per model.


@inline
def _top(capital: Floats, batched: bool) -> float:
    return max(richest(capital[0]), richest(capital[1])) if batched else richest(capital[0])


@kernel
def _bet(
    scores: Scores,
    rounds: Rounds,
    span: tuple[int, int],
    pairs: Pairs,
    accounts: Accounts,
    scratch: _Scratch,
    out: Floats,
) -> None:
    payoffs, _, wealth, shift = scratch
    batched, n_sides = len(rounds.filled) > 0, pairs.weight.shape[1]
    for begin in range(span[0], span[1], STRETCH):
        end = min(begin + STRETCH, span[1])
        stop = max(min(end, len(rounds.exponent)), begin)
        for model in range(len(shift)):
            shift[model] = -1e300
        for p in range(len(pairs.since)):
            for side in range(n_sides if pairs.since[p] < stop else 0):
                model = pairs.models[p, side]
                shift[model] = max(shift[model], _top(accounts.capital[p, side], batched))
        for p in range(len(pairs.since)):
            start = max(begin, pairs.since[p])
            i, j = pairs.models[p, 0], pairs.models[p, 1]
            total, n_rows = _payoffs(scores, rounds, i, j, start, end, accounts.typical[p], payoffs)
            accounts.difference[p] += total
            accounts.rows[p] += n_rows
            for side in range(n_sides if start < stop else 0):
                x, values = payoffs[side, : stop - start], scratch.values[: stop - start]
                capital, model = accounts.capital[p, side], pairs.models[p, side]
                top = _top(capital, batched)
                if batched:
                    exponent, filled = rounds.exponent[start:stop], rounds.filled[start:stop]
                    grow_overlapping(capital[0], top, x, exponent, wealth)
                    accounts.batch[p, side] = grow_batches(
                        capital[1],
                        top,
                        x,
                        exponent,
                        filled,
                        accounts.batch[p, side],
                        wealth,
                        values,
                    )
                else:
                    grow(capital[0], top, x, values)
                share = pairs.weight[p, side] * math.exp(top - shift[model])
                sums, most = out[model, start:stop], spread(0.0)
                for k in blocks(len(values)):
                    sums[k] = sums[k] + share * values[k]
                    most = maximum(values[k], most)
                accounts.latest[p, side] = top + math.log(values[-1])
                accounts.peak[p, side] = max(accounts.peak[p, side], top + math.log(lane_max(most)))
        for model in range(len(shift)):
            sums = out[model, begin:stop]
            for k in blocks(stop - begin):
                sums[k] = shift[model] + log(sums[k])


def bet(scores: Scores, rounds: Rounds, pairs: Pairs, accounts: Accounts) -> Floats:
    """Advance `accounts`. Return the log evidence against models: (models, rounds bet on).

    With one side in use, that is only the evidence against model 0.
    """
    (n_models, n_rows), n_rounds = scores.loss.shape, len(rounds.groups) - 1
    n_pairs, n_sides = pairs.weight.shape
    n_accused = n_models if n_sides == 2 else 1
    halved = n_pairs >= _PAIRS_WORTH_HALVING * n_accused
    outs = [np.zeros((n_accused, len(rounds.exponent))) for _ in range(1 + halved)]
    shapes = (2, STRETCH), (STRETCH,), (STRETCH, N_STAKES), (n_accused,)
    rows_per_stretch = min(STRETCH * n_rows // max(n_rounds, 1), n_rows)

    def work(span: tuple[int, int], own: slice) -> None:
        scratch, out = _Scratch(*map(aligned_zeros, shapes)), outs[own.start > 0]
        _bet(scores, rounds, span, take(pairs, own), take(accounts, own), scratch, out)

    stride = STRETCH * max(_CELLS_PER_CALL // max(n_pairs * rows_per_stretch, 1), 1)
    for begin in range(0, n_rounds, stride):
        announce("Testing", begin / n_rounds)
        span = begin, min(begin + stride, n_rounds)
        if halved:
            in_halves(partial(work, span), n_pairs, n_rows)
        else:
            work(span, slice(0, n_pairs))
    return np.logaddexp(outs[0], outs[1], out=outs[0]) if halved else outs[0]
