"""The exact test of a plain mean, and its confidence sequence. docs/theory.md derives them.

A bettor with a constant stake eta multiplies their capital by f <= (1 + eta D + x) exp(-x) for a
payoff D, where x is how far the bet could lose more than `cap`. Whatever the law of D, with mean
mu, E f <= exp(eta mu). So the capital times exp(-eta M) is a supermartingale, where M is the plain
sum of the means: at M = 0 it is the e-value, and the M that it does not reject form the interval.

Stakes halve from one bettor to the next, without end. A pair follows N_STAKES of them.
"""

import math
from typing import NamedTuple

import numpy as np

from hedgerow.evidence.payoffs import LEAST_UNIT, BetSchedule, Payoffs
from hedgerow.evidence.process import log_sum
from hedgerow.numerics.arrays import Floats, Ints
from hedgerow.numerics.jit import inline, routine
from hedgerow.numerics.lanes import (
    Lanes,
    any_lane,
    blocks,
    lane_max,
    lane_sum,
    maximum,
    minimum,
    spread,
)
from hedgerow.numerics.special import exp, log

N_STAKES = 16
CAP = 0.65  # A higher one finds a plain difference sooner, and pays more for open bets.
CAUTIOUS_BETS, _LEAST_SHOWN = 85, 0.125
MOST_HALVINGS = 2100  # Enough to go from the largest float to the smallest.
MOST_PRESSURE = 0.23  # So the least stake never risks more than CAP, and has cost little so far.


class StakeGrid(NamedTuple):
    stakes: Floats  # (N_STAKES,), for payoffs in a pair's unit
    cap: Floats  # The largest share of its capital that each may risk in the ordinary way.
    write_off: Floats  # The logarithm of the least that a bet still open can leave.
    log_prior: Floats  # By halvings.
    caution: float  # See `reported`.


def _grid(stakes: Floats, cap: Floats, masses: Floats, caution: float = 0.0) -> StakeGrid:
    return StakeGrid(
        stakes, cap, np.log(-np.expm1(cap - 1)), np.log(masses / masses.sum()), caution
    )


# The unit is the first bound, which says little about the best stake: hence the heavy tail.
MEAN_GRID = _grid(
    CAP * 2.0 ** (4 - np.arange(N_STAKES)),
    np.full(N_STAKES, CAP),
    1 / (2.5**2 + (np.arange(MOST_HALVINGS + N_STAKES) - 6.0) ** 2),
    caution=18.0,
)
# Where every row has the same bound, no rare large one can be in store.
EVEN_GRID = MEAN_GRID._replace(caution=0.0)
# Wins have a known range, and plain cases are common: half the prior is on stakes above 1/2.
_WIN_STAKES = np.array([0.93, 0.8, *CAP * 0.5 ** np.r_[0:2:0.5, 2:12]])
WINS_GRID = _grid(
    _WIN_STAKES,
    _WIN_STAKES,
    np.array([14, 18, 18, 14, 10, 7, 6, 4, 3, 2, 1, 1, 0.5, 0.5, 0.5, 0.5]),
)


class Capital(NamedTuple):
    """The bettors of each pair."""

    growth: Floats  # (pairs, 2, N_STAKES): by side, the sum of weight * ln f
    unit: Floats  # Stakes are divided by this. It is 0 until the first bet with a risk.
    halvings: Ints  # How many of the boldest stakes have been dropped.
    pressure: Floats  # The sum of squared bounds, times the square of the least stake.
    seen: Floats  # The bets so far.


def new_capital(n_pairs: int) -> Capital:
    growth = np.zeros((n_pairs, 2, N_STAKES))
    return Capital(growth, np.zeros(n_pairs), np.zeros(n_pairs, np.int64), *np.zeros((2, n_pairs)))


@inline
def _toll(excess: Lanes, step: Lanes, cap: Lanes) -> Lanes:
    """Return what a bet pays in log capital for risking more than `cap`, and for losing more.

    The second part is not needed for fairness. Without it, a stake far too bold survives the rare
    large losses that make up for many small gains.
    """
    beyond = maximum(-cap - step, 0.0)
    return excess + 4.0 * beyond * beyond


@inline
def log_factor(stake: Lanes, cap: Lanes, gain: float, risk: float) -> Lanes:
    """Return ln f for a bet that gained `gain` and could have lost `risk`."""
    excess = maximum(stake * risk - cap, 0.0)
    return log(1.0 + maximum(stake * gain + excess, -cap)) - _toll(excess, stake * gain, cap)


@inline
def _held_back(caution: float, seen: Lanes) -> Lanes:
    return caution * maximum(1.0 - seen / CAUTIOUS_BETS, 0.0)


@inline
def reported(log_capital: Lanes, caution: float, seen: Lanes) -> Lanes:
    """Return the log e-value after `seen` bets, which at first is below the log capital.

    Otherwise a few dozen ordinary rounds would decide, before a rare large one has come up.
    """
    least = minimum(log_capital, _LEAST_SHOWN * log_capital)
    return maximum(log_capital - _held_back(caution, seen), least)


@inline
def _hold_back(caution: float, seen: float, sizes: Floats, out: Floats) -> float:
    """Lower the log e-values of a chunk, and return the bets seen after it."""
    for t in range(len(sizes)):
        seen += sizes[t] > 0
        if seen < CAUTIOUS_BETS:
            for side in range(len(out)):
                out[side, t] = lane_max(reported(spread(out[side, t]), caution, spread(seen)))
    return seen


@inline
def _fitting(capital: Capital, pair: int, payoffs: Payoffs, start: int, end: int) -> int:
    """Make the least stake small enough for bet `start`. Return the first that needs it smaller."""
    unit, pressure, least = capital.unit[pair], capital.pressure[pair], MEAN_GRID.stakes[-1]
    at = start
    while at < end:
        bound = max(payoffs.risk[0, at], payoffs.risk[1, at])
        if not unit and bound:
            unit = max(bound, LEAST_UNIT)
        added = (least * bound / unit) ** 2 if bound else 0.0
        if pressure + added <= MOST_PRESSURE:
            pressure, at = pressure + added, at + 1
        elif at > start or capital.halvings[pair] == MOST_HALVINGS:
            break
        else:
            for growth in capital.growth[pair]:
                for k in range(N_STAKES - 1):
                    growth[k] = growth[k + 1]
                growth[-1] *= 0.5  # By concavity, half the stake has earned at least this.
            unit, pressure = 2 * unit, pressure / 4
            capital.halvings[pair] += 1
    capital.unit[pair], capital.pressure[pair] = unit, pressure
    return max(at, start + 1)


@routine
def _multiply(
    grid: StakeGrid, growth: Floats, gain: Floats, risk: Floats, after: Floats, out: Floats
) -> bool:
    """Do what `_add_logs` does where nothing overlaps, without a logarithm per bet and stake.

    Return False, with `growth` unchanged, if the capital nears the limits of a float.
    """
    top, most_risk = -math.inf, 0.0
    for k in blocks(N_STAKES):
        top = max(top, lane_max(growth[k] + grid.log_prior[k]))
    for t in range(len(out)):
        out[t], most_risk = 0.0, max(most_risk, risk[t])
    for k in blocks(N_STAKES):
        stake, cap = grid.stakes[k], grid.cap[k]
        start, product, toll = growth[k] + grid.log_prior[k] - top, spread(1.0), spread(0.0)
        if any_lane(stake * most_risk > cap):
            for t in range(len(out)):
                excess = maximum(stake * risk[t] - cap, 0.0)
                product = product * (1.0 + (stake * gain[t] + excess))
                toll += _toll(excess, stake * gain[t], cap)
                out[t] += lane_sum(product * exp(start - toll))
        else:
            wealth = exp(start)
            for t in range(len(out)):
                product = product * (1.0 + stake * gain[t])
                out[t] += lane_sum(product * wealth)
        if any_lane(product > 1e200):
            return False
        after[k] = growth[k] + log(product) - toll
    for t in range(len(out)):
        if out[t] < 1e-50:
            return False
    for k in blocks(len(out)):
        out[k] = top + log(out[k])
    for k in blocks(N_STAKES):
        growth[k] = after[k]
    return True


@routine
def _add_logs(
    grid: StakeGrid,
    growth: Floats,
    gain: Floats,
    risk: Floats,
    schedule: BetSchedule,
    first: int,
    logs: Floats,
    out: Floats,
) -> None:
    """Settle the bets from `first` on, and write the log e-value after each."""
    overlapping, tops = len(schedule.load) > 0, logs[-1]
    for k in blocks(N_STAKES):  # In short loops, the processor works on several bets at once.
        total = growth[k]
        for t in range(len(out)):
            step = log_factor(grid.stakes[k], grid.cap[k], gain[t], risk[t])
            if overlapping:
                total = total + schedule.weight[first + t] * step
                prior = grid.log_prior[k] + schedule.open_share[first + t] * grid.write_off[k]
                logs[t][k] = prior + total * (1.0 / schedule.load[first + t])
            else:
                total = total + step
                logs[t][k] = grid.log_prior[k] + total
        growth[k] = total
    for t in range(len(out)):
        top = -math.inf
        for k in blocks(N_STAKES):
            top = max(top, lane_max(logs[t][k]))
        tops[t] = top
    for t in range(len(out)):
        total = spread(0.0)
        for k in blocks(N_STAKES):
            total += exp(logs[t][k] - tops[t])
        out[t] = lane_sum(total)
    for k in blocks(len(out)):
        out[k] = tops[k] + log(out[k])


@routine
def settle(
    grid: StakeGrid,
    capital: Capital,
    pair: int,
    payoffs: Payoffs,
    schedule: BetSchedule,
    span: tuple[int, int],
    work: Floats,
    out: Floats,
) -> None:
    """Settle the bets of `span`, and write the log e-values of each side that `out` has.

    `work` has CHUNK + 2 rows of CHUNK numbers.
    """
    start, n, stakes, logs = 0, span[1] - span[0], work[0], work[1:]
    while start < n:
        end = n if schedule.by_wins else _fitting(capital, pair, payoffs, start, n)
        for k in blocks(N_STAKES):
            stakes[k] = grid.stakes[k] / (capital.unit[pair] or 1.0)
        log_prior = grid.log_prior[capital.halvings[pair] :]
        own = StakeGrid(stakes, grid.cap, grid.write_off, log_prior, grid.caution)
        for side in range(len(out)):
            gain, risk = payoffs.gain[side][start:end], payoffs.risk[side][start:end]
            growth, path = capital.growth[pair, side], out[side][start:end]
            if len(schedule.load) or not _multiply(own, growth, gain, risk, logs[0], path):
                _add_logs(own, growth, gain, risk, schedule, span[0] + start, logs, path)
        start = end
    capital.seen[pair] = _hold_back(grid.caution, capital.seen[pair], payoffs.size[:n], out)


class Bettors(NamedTuple):
    """One side of one pair, as it stands. Its capital is the sum of exp(`start` + `growth`)."""

    start: Floats
    growth: Floats
    rates: Floats  # How fast each one's log capital falls with the sum that is tested.
    caution: float
    seen: float

    @classmethod
    def of(
        cls, grid: StakeGrid, capital: Capital, pair: int, side: int, load: float, open_share: float
    ) -> "Bettors":
        start = grid.log_prior[capital.halvings[pair] :][:N_STAKES] + open_share * grid.write_off
        rates = grid.stakes / (capital.unit[pair] or 1.0) / load
        return cls(
            start, capital.growth[pair, side] / load, rates, grid.caution, capital.seen[pair]
        )

    def projected(self, multiples: Floats) -> Floats:
        """Return the log e-values if the record went on alike to these multiples of its length."""
        logs = log_sum(self.start + multiples[:, None] * self.growth)
        return np.asarray(reported(logs, self.caution, multiples * self.seen))

    def least_sum(self, level: float) -> float:
        """Return the sum of expected payoffs at which the log e-value is `level`, above 0."""
        level = min(level + _held_back(self.caution, self.seen), level / _LEAST_SHOWN)
        excess, rates = self.start + self.growth - level, self.rates / self.rates[0]
        total = (excess / rates).max()
        for _ in range(50):  # Newton's method on a convex function stays on the safe side.
            capital = np.exp(excess - rates * total)
            if (step := np.log(capital.sum())) < 1e-13:
                break
            total += step * capital.sum() / (capital @ rates)
        return float(total / self.rates[0])
