"""Bettors who start late, to notice that one model has been the worse since some time.

The prior is over a starting round and a stake, and each such bettor tests the plain mean from its
start on. A sum over any few of them is below the whole mixture, so those few may be picked with
hindsight: for each of N_LATE stakes that suit the recent bets, the best start so far.
"""

import math
from typing import NamedTuple

import numpy as np

from hedgerow.evidence.mean_bets import CAP, MEAN_GRID, log_factor
from hedgerow.evidence.payoffs import LEAST_UNIT, BetSchedule, Payoffs
from hedgerow.numerics.arrays import Floats, Ints
from hedgerow.numerics.jit import inline, routine
from hedgerow.numerics.lanes import blocks, lane_max, lane_sum, maximum, spread
from hedgerow.numerics.special import exp

LATE_SHARE = 0.5  # Of the prior. The rest is on the whole record.
N_LATE = 8
SPACING = 8  # Rounds from one start to the next.
_HALFWAY = 4096  # The first so many starts share half of their prior.
OCTAVES = 64  # Stakes are CAP / (unit * 2**octave), from -OCTAVES up to OCTAVES.
NEVER = -1e200  # The log capital of a bettor who has not started, or has lost all.
_WRITE_OFF = float(MEAN_GRID.write_off[0])
_MEMORY = 256  # Bets over which their typical size is averaged.


class LateStarts(NamedTuple):
    """By pair. The first seven are (pairs, N_LATE), and hold octave k in place k % N_LATE."""

    octave: Floats
    stake: Floats
    log_prior: Floats
    growth: Floats  # The sum of weight * ln f.
    since: Floats  # The time of the bettor's first round.
    difference: Floats  # The plain sum of loss differences since then, and its rows.
    rows: Floats
    unit: Floats  # The size of the first bet that had any.
    square: Floats  # The recent mean square of sizes, in units.
    seen: Floats  # How many sizes there have been.
    calm: Floats  # How many in a row were far below the mean, and the sum of their squares.
    calm_squares: Floats


def new_late_starts(n_pairs: int) -> LateStarts:
    lanes = (np.full((n_pairs, N_LATE), x) for x in (0.0, 0.0, NEVER, 0.0, 0.0, 0.0, 0.0))
    return LateStarts(*lanes, *(np.zeros(n_pairs) for _ in range(5)))


def start_masses(rounds: Ints) -> Floats:
    """Return the prior mass of a start at each of these rounds, which count from 0."""
    masses, starts = np.zeros(len(rounds)), (rounds % SPACING == 0) & (rounds > 0)
    n = rounds[starts] / SPACING + _HALFWAY
    masses[starts] = _HALFWAY / ((n - 1) * n)
    return masses


@inline
def _track(late: LateStarts, pair: int, size: float) -> None:
    """Follow the mean square of sizes. One wild bet moves it little, and a lasting change soon."""
    late.seen[pair] += 1.0
    if not late.unit[pair]:
        late.unit[pair], late.square[pair] = max(size, LEAST_UNIT), 1.0
    square, new = late.square[pair], min(size / late.unit[pair], 2.0**OCTAVES) ** 2
    square += (min(new, 100.0 * square) - square) / min(late.seen[pair], _MEMORY)
    calm, squares = late.calm[pair] + 1.0, late.calm_squares[pair] + new
    if new >= square / 100.0:
        calm = squares = 0.0
    elif calm >= _MEMORY // 2:  # The scale has dropped for good, or the first bet was wild.
        square, calm, squares = squares / calm, 0.0, 0.0
    late.calm[pair], late.calm_squares[pair] = calm, squares
    late.square[pair] = max(square, 4.0**-OCTAVES)


@inline
def _restart(late: LateStarts, pair: int, mass: float, time: float, load: float) -> None:
    """Replace each bettor whose stake no longer suits, or who has less than a new one would."""
    boldest = min(math.ceil(0.5 * math.log2(late.square[pair]) - 0.1), OCTAVES - N_LATE)
    fresh = math.log(mass / (2 * OCTAVES))
    for octave in range(boldest, boldest + N_LATE):
        k = octave % N_LATE
        held = late.log_prior[pair, k] + late.growth[pair, k] / load
        if late.octave[pair, k] != octave or held < fresh:
            late.octave[pair, k], late.log_prior[pair, k], late.since[pair, k] = octave, fresh, time
            late.stake[pair, k] = CAP * 0.5**octave
            late.growth[pair, k] = late.difference[pair, k] = late.rows[pair, k] = 0.0


@routine
def settle(
    late: LateStarts,
    pair: int,
    payoffs: Payoffs,
    schedule: BetSchedule,
    span: tuple[int, int],
    exact: bool,
    out: Floats,
) -> None:
    """Settle the bets of `span`, and mix their log e-values into those of the whole record.

    If not `exact`, the factor is exp(x - x^2 / 2), which needs no bound.
    """
    growth, log_prior = late.growth[pair], late.log_prior[pair]
    for at in range(span[1] - span[0]):
        bet, weight, load, open_share = span[0] + at, 1.0, 1.0, 0.0
        if len(schedule.load):
            weight, load = schedule.weight[bet], schedule.load[bet]
            open_share = schedule.open_share[bet]
        gain, risk = payoffs.gain[0, at], payoffs.risk[0, at]
        if size := (max(risk, payoffs.risk[1, at]) if exact else abs(gain)):
            _track(late, pair, size)
        if schedule.start_mass[bet] and late.unit[pair]:
            _restart(late, pair, schedule.start_mass[bet], schedule.time[bet], load)
        per_unit = 1.0 / (late.unit[pair] or 1.0)
        gain, risk = max(min(gain * per_unit, 1e60), -1e60), min(risk * per_unit, 1e60)
        whole = out[at] + math.log(1 - LATE_SHARE)
        shift = math.log(LATE_SHARE) + open_share * _WRITE_OFF
        for k in blocks(N_LATE):  # There is one block.
            stake = late.stake[pair][k]
            if exact:
                step = log_factor(stake, spread(CAP), gain, risk)
            else:
                step = stake * gain * (1.0 - 0.5 * stake * gain)
            growth[k] = maximum(growth[k] + weight * step, NEVER)
            late.difference[pair][k] = late.difference[pair][k] + payoffs.difference[at]
            late.rows[pair][k] = late.rows[pair][k] + payoffs.rows[at]
            logs = log_prior[k] + growth[k] * (1.0 / load) + shift
            top = max(lane_max(logs), whole)
            if top > whole or lane_max(logs) > whole - 40:
                whole = top + math.log(math.exp(whole - top) + lane_sum(exp(logs - top)))
        out[at] = whole


def richest(late: LateStarts, load: float, open_share: float) -> tuple[Ints, Floats]:
    """Return each pair's richest late bettor, and the log e-value that they all hold together."""
    logs = late.log_prior + late.growth / load + math.log(LATE_SHARE) + open_share * _WRITE_OFF
    return logs.argmax(axis=1), np.logaddexp.reduce(logs, axis=1)
