"""What a pair of forecasters wins and loses on each bet.

A bet covers the rows of one time that were forecast at one moment. Its payoff D is the first
model's summed loss minus the second's, and the forecasts alone say how low and how high D can be.
By wins, the payoff is 1 if the first model has the higher loss on more of the bet's items, -1 if
the second has, and 0 for a tie. A row whose outcome is awaited counts as lost by both sides.
"""

import math
from typing import NamedTuple

import numpy as np

from hedgerow.numerics.arrays import Flags, Floats, Ints
from hedgerow.numerics.jit import inline

CHUNK = 64  # Bets that are worked on at once.
LEAST_UNIT = 1e-150  # No payoff, in units of at least this, is too large for a float.
_SAME_FORECAST, _SAME_LOSS = 4e-15, 1e-9  # Relative differences that only rounding makes.


class Scores(NamedTuple):
    """Rows in order of bet.

    A row's loss difference lies between the least and the largest difference of two models'
    corners. A single corner stands for itself and its negative, and the gap between two of those
    is clipped to `reach`.
    """

    loss: Floats  # (models, rows); NaN while the outcome is awaited
    corners: Floats  # (models, corners, rows); NaN where the model sleeps
    reach: tuple[float, float]


class BetSchedule(NamedTuple):
    """One entry per bet. An array is empty where a test has no use for it."""

    rows: Ints  # Bet g has rows[g]:rows[g + 1].
    n_tested: int  # Later bets are only tallied.
    by_wins: bool
    joined: Flags  # Per row: the next row belongs to the same item.
    weight: Floats  # These three are empty if no bets can overlap: see `overlap`.
    load: Floats
    open_share: Floats
    lag: Ints  # Negated unless the bet is the first of its round.
    start_mass: Floats  # The prior mass of a start with this bet.
    time: Floats


class Tallies(NamedTuple):
    """Plain sums for each pair."""

    difference: Floats  # Of the losses, over the rows that have an outcome.
    rows: Floats
    defeats: Floats  # (pairs, 2): by wins, the bets that each model lost
    ties: Floats
    tested: Floats  # The rows that were bet on, or by wins the bets.
    risk: Floats  # (pairs, 2): the sum of `Payoffs.risk`


class Payoffs(NamedTuple):
    """One pair's chunk of bets, in units of each bet's weight.

    Side 0 bets that the first model is the worse, and side 1 that the second is.
    """

    gain: Floats  # (2, CHUNK)
    risk: Floats  # (2, CHUNK): the most that the side could have lost
    size: Floats  # What the bet adds to `Tallies.tested`.
    difference: Floats  # The plain sum of D, and its rows.
    rows: Floats


def new_tallies(n_pairs: int) -> Tallies:
    return Tallies(*(np.zeros((n_pairs, *tail)) for tail in ((), (), (2,), (), (), (2,))))


def new_payoffs() -> Payoffs:
    return Payoffs(np.zeros((2, CHUNK)), np.zeros((2, CHUNK)), *np.zeros((3, CHUNK)))


@inline
def _range(scores: Scores, i: int, j: int, row: int) -> tuple[float, float]:
    """Return the lowest and the highest loss difference of a row, or NaN if a model sleeps."""
    corner = scores.corners[i, 0, row]
    low = high = corner - scores.corners[j, 0, row]
    if math.isnan(low):
        return low, high
    for c in range(1, scores.corners.shape[1]):
        gap = scores.corners[i, c, row] - scores.corners[j, c, row]
        low, high = min(low, gap), max(high, gap)
    if max(-low, high) <= _SAME_FORECAST * abs(corner):
        low = high = 0.0
    if scores.corners.shape[1] > 1:
        return min(low, 0.0), max(high, 0.0)
    gap = min(max(abs(low), scores.reach[0]), scores.reach[1])
    return -gap, gap


@inline
def _sign(x: float, tolerance: float) -> float:
    return 1.0 * (x > tolerance) - 1.0 * (x < -tolerance)


@inline
def _by_mean(scores: Scores, i: int, j: int, start: int, end: int, out: Payoffs, at: int) -> None:
    difference = rows = size = lowest = highest = below = above = 0.0
    for row in range(start, end):
        low, high = _range(scores, i, j, row)
        if math.isnan(low):
            continue
        size, lowest, highest = size + 1.0, lowest + low, highest + high
        step = scores.loss[i, row] - scores.loss[j, row]
        if math.isnan(step):
            below, above = below + low, above + high
        else:
            difference += min(max(step, low), high)  # Only rounding can take it outside.
            rows += 1.0
    out.gain[0, at], out.gain[1, at] = difference + below, -difference - above
    out.risk[0, at], out.risk[1, at] = -lowest, highest
    out.size[at], out.difference[at], out.rows[at] = size, difference, rows


@inline
def _by_wins(
    scores: Scores, joined: Flags, i: int, j: int, start: int, end: int, out: Payoffs, at: int
) -> None:
    difference = rows = size = fewest = most = least = largest = scale = 0.0
    for row in range(start, end):
        low, high = _range(scores, i, j, row)
        if not math.isnan(low):
            size, step = 1.0, scores.loss[i, row] - scores.loss[j, row]
            if not math.isnan(step):
                low = high = min(max(step, low), high)
                difference, rows = difference + low, rows + 1.0
                scale += abs(scores.loss[i, row]) + abs(scores.loss[j, row])
            least, largest = least + low, largest + high
        if not (len(joined) and joined[row]):
            fewest += _sign(least, _SAME_LOSS * scale)
            most += _sign(largest, _SAME_LOSS * scale)
            least = largest = scale = 0.0
    out.gain[0, at], out.gain[1, at] = _sign(fewest, 0.0), -_sign(most, 0.0)
    out.risk[0, at] = out.risk[1, at] = size
    out.size[at], out.difference[at], out.rows[at] = size, difference, rows


@inline
def fill(
    scores: Scores,
    schedule: BetSchedule,
    models: Ints,
    span: tuple[int, int],
    tallies: Tallies,
    pair: int,
    out: Payoffs,
) -> None:
    """Write the payoffs of the bets in `span` between two `models`, and add them to `tallies`."""
    i, j = models[0], models[1]
    difference = rows = tested = first_risk = second_risk = 0.0
    for at in range(span[1] - span[0]):
        bet = span[0] + at
        start, end = schedule.rows[bet], schedule.rows[bet + 1]
        if schedule.by_wins:
            _by_wins(scores, schedule.joined, i, j, start, end, out, at)
            first, second = out.gain[0, at], out.gain[1, at]
            if out.rows[at] and first == -second:
                tallies.defeats[pair, 0] += first > 0
                tallies.defeats[pair, 1] += second > 0
                tallies.ties[pair] += first == 0
        else:
            _by_mean(scores, i, j, start, end, out, at)
        difference, rows = difference + out.difference[at], rows + out.rows[at]
        if bet < schedule.n_tested:
            tested += out.size[at]
            first_risk, second_risk = first_risk + out.risk[0, at], second_risk + out.risk[1, at]
            if len(schedule.weight) and schedule.weight[bet] != 1.0:
                for side in range(2):
                    out.gain[side, at] /= schedule.weight[bet]
                    out.risk[side, at] /= schedule.weight[bet]
    tallies.difference[pair] += difference
    tallies.rows[pair] += rows
    tallies.tested[pair] += tested
    tallies.risk[pair, 0] += first_risk
    tallies.risk[pair, 1] += second_risk
