"""Bets between pairs of forecasters, on losses of any size.

In each round, D is one model's summed loss minus the other's, and B >= |D| is a bound that the
forecasts alone supply. With s the typical B of earlier rounds, x = D / max(B, s) lies in [-1, 1],
and a bettor with stake eta multiplies their capital by (1 + eta x)^exponent. The e-value is the
prior's mean capital, after writing off the bets that may still be open. Where rounds overlap,
half of the prior goes to bettors on batches of rounds (see `pacing`).

Without s, rounds in which the two nearly agree would count as much as any, and add mostly noise.
A row whose outcome is awaited counts as lost in full, so its arrival can only raise the e-value.
"""

import math
from typing import NamedTuple

import numpy as np

from hedgerow.evidence.pacing import BLIND, REFRESH
from hedgerow.numerics.arrays import Floats, Ints
from hedgerow.numerics.jit import inline, kernel
from hedgerow.numerics.lanes import blocks, lane_max, lane_sum, sqrt
from hedgerow.numerics.special import exp, log
from hedgerow.numerics.threads import announce

# Large stakes find a plain difference in a few rounds, where a prior's toll is felt the most.
STAKES = np.array([0.95, 0.6, 0.35, 0.18, 0.08, 0.035, 0.012, 0.003])
STAKE_PRIOR = np.array([0.3, 0.2, 0.17, 0.13, 0.09, 0.06, 0.03, 0.02])
_N_STAKES = len(STAKES)
_LOG_WORST = np.log1p(-STAKES)

_MEMORY = 32  # Rounds over which the typical bound is averaged.
_CHUNK = 64  # Rounds over which capital can leave log space without overflow.
_CELLS_PER_CALL = 20_000_000  # Between calls, Ctrl-C gets through.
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
    weight: Floats  # (pairs, 2): each side's share in the evidence against its model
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


@inline
def _largest(capital: Floats, batched: bool) -> float:
    top = -math.inf
    for family in range(1 + batched):
        for k in blocks(_N_STAKES):
            top = max(top, lane_max(capital[family][k]))
    return top


@inline
def _grow(
    capital: Floats, top: float, x: Floats, exponent: Floats, kept: Floats, values: Floats
) -> None:
    """Settle a stretch of bets, and write the e-value after each, in units of exp(top)."""
    for k in blocks(_N_STAKES):
        start, stakes = exp(capital[k] - top), STAKES[k]
        growth = 1.0 + 0.0 * stakes
        for t in range(len(exponent)):
            if exponent[t] == 1.0:
                growth = growth * (1.0 + stakes * x[t])
                values[t] = lane_sum(start * growth)
            else:
                if x[t] != 0.0:
                    growth = growth * exp(exponent[t] * log(1.0 + stakes * x[t]))
                values[t] = lane_sum(start * growth * kept[t][k])
        capital[k] = capital[k] + log(growth)


@inline
def _grow_batches(
    capital: Floats,
    top: float,
    x: Floats,
    exponent: Floats,
    filled: Floats,
    payoff: float,
    values: Floats,
) -> float:
    """Do the same for batches, and average with `values`. Return the open batch's `payoff`."""
    for k in blocks(_N_STAKES):
        start, stakes = exp(capital[k] - top), STAKES[k]
        growth = 1.0 + 0.0 * stakes
        for t in range(len(exponent)):
            if exponent[t] == 1.0:  # It overlaps nothing, so it needs no batch.
                growth = growth * (1.0 + stakes * x[t])
            elif filled[t] < exponent[t]:  # It completes a batch, and its rest starts the next.
                growth = growth * sqrt(1.0 + stakes * (payoff + (exponent[t] - filled[t]) * x[t]))
                payoff = filled[t] * x[t]
            else:
                payoff += exponent[t] * x[t]
            unsettled = 1.0 - exponent[t]
            here = min(unsettled, 1.0 - filled[t])
            least = (1.0 + stakes * (payoff - here)) * (1.0 - stakes * (unsettled - here))
            values[t] = 0.5 * (values[t] + lane_sum(start * growth * sqrt(least)))
        capital[k] = capital[k] + log(growth)
    return payoff


class _Scratch(NamedTuple):
    x: Floats
    values: Floats
    kept: Floats  # What is left of each bettor's capital if all open bets are lost.
    shift: Floats  # Per model.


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
    x, values, kept, shift = scratch
    batched = len(rounds.filled) > 0
    for begin in range(span[0], span[1], _CHUNK):
        end = min(begin + _CHUNK, span[1])
        stop = max(min(end, len(rounds.exponent)), begin)
        for t in range(begin, stop):
            if rounds.exponent[t] < 1.0:
                for k in blocks(_N_STAKES):
                    kept[t - begin][k] = exp((1.0 - rounds.exponent[t]) * _LOG_WORST[k])
        for model in range(len(shift)):
            shift[model] = -1e300
        for p in range(len(pairs.since)):
            for side in range(2 if pairs.since[p] < stop else 0):
                model = pairs.models[p, side]
                shift[model] = max(shift[model], _largest(accounts.capital[p, side], batched))
        for p in range(len(pairs.since)):
            start = max(begin, pairs.since[p])
            i, j = pairs.models[p, 0], pairs.models[p, 1]
            total, n_rows = _payoffs(scores, rounds, i, j, start, end, accounts.typical[p], x)
            accounts.difference[p] += total
            accounts.rows[p] += n_rows
            for side in range(2 if start < stop else 0):
                exponent, model = rounds.exponent[start:stop], pairs.models[p, side]
                capital, batch = accounts.capital[p, side], accounts.batch[p]
                top = _largest(capital, batched)
                _grow(capital[0], top, x[side], exponent, kept[start - begin :], values)
                if batched:
                    filled = rounds.filled[start:stop]
                    batch[side] = _grow_batches(
                        capital[1], top, x[side], exponent, filled, batch[side], values
                    )
                share, sums = pairs.weight[p, side] * math.exp(top - shift[model]), out[model]
                most = 0.0
                for t in range(stop - start):
                    sums[start + t] += share * values[t]
                    most = max(most, values[t])
                accounts.latest[p, side] = top + math.log(values[stop - start - 1])
                accounts.peak[p, side] = max(accounts.peak[p, side], top + math.log(most))
        for model in range(len(shift)):
            sums = out[model, begin:stop]
            for k in blocks(stop - begin):
                sums[k] = shift[model] + log(sums[k])


def bet(scores: Scores, rounds: Rounds, pairs: Pairs, accounts: Accounts) -> Floats:
    """Advance `accounts`. Return the log evidence against each model: (models, rounds bet on)."""
    n_models, n_rounds = len(scores.loss), len(rounds.groups) - 1
    out = np.zeros((n_models, len(rounds.exponent)))
    scratch = _Scratch(
        np.zeros((2, _CHUNK)), np.zeros(_CHUNK), np.ones((_CHUNK, _N_STAKES)), np.zeros(n_models)
    )
    cells_per_chunk = len(pairs.since) * _CHUNK * scores.loss.shape[1] // max(n_rounds, 1)
    stride = _CHUNK * max(_CELLS_PER_CALL // max(cells_per_chunk, 1), 1)
    for begin in range(0, n_rounds, stride):
        announce("Testing", begin / n_rounds)
        _bet(scores, rounds, (begin, min(begin + stride, n_rounds)), pairs, accounts, scratch, out)
    return out
