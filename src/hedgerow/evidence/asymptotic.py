"""The asymptotic test of a plain mean, which needs no bounds. docs/theory.md derives it.

It is the Gaussian-mixture confidence sequence of Waudby-Smith et al. (2021), in the form that is
exact for normal payoffs of unknown variance. Rounds are gathered in batches as long as the lag, so
that only neighbouring batches are correlated, and the variance of the sum is estimated from each
batch's distance to the mean of those before it.
"""

import math
from typing import NamedTuple

import numpy as np

from hedgerow.evidence.payoffs import LEAST_UNIT, BetSchedule, Payoffs
from hedgerow.numerics.arrays import Floats
from hedgerow.numerics.jit import inline, routine

EFFECT = 0.25  # The prior's variance of the mean, in units of a batch's variance.
# A long tail that has not shown itself yet makes the mean look better and the variance smaller
# together. So the variance is raised by this times what the third moment so far suggests.
SKEW_MARGIN = 4.0
FEWEST_ROUNDS, FEWEST_BATCHES = 20, 8  # With less, the e-value stays at 1.


class BatchSums(NamedTuple):
    """One number per pair. Payoffs are in units of the first that was not 0."""

    unit: Floats
    rounds: Floats  # In which the pair had rows.
    total: Floats  # Over the closed batches: the payoffs, their rows, and the batches with any.
    size: Floats
    batches: Floats
    squares: Floats  # Of the residuals.
    products: Floats  # Of neighbouring residuals.
    residual: Floats  # That of the latest closed batch.
    bet_squares: Floats  # Of each bet's own distance to the mean before it.
    bet_cubes: Floats
    open_total: Floats
    open_size: Floats
    open_rounds: Floats
    idle: Floats  # 1 if the pair has had no rows in the present round.


class MeanEstimate(NamedTuple):
    total: float
    variance: float  # Of that sum.
    skew: float  # How much the variance would rise for each unit that the expected sum is higher.
    batches: float  # 0 while there are too few to tell.


def fewest_rounds(lag: int) -> int:
    return max(FEWEST_ROUNDS, FEWEST_BATCHES * lag)


def new_batch_sums(n_pairs: int) -> BatchSums:
    return BatchSums(*(np.zeros(n_pairs) for _ in BatchSums._fields))


@inline
def _residual(total: float, size: float, added_total: float, added_size: float) -> float:
    """Return how far a new part is from the mean before it, scaled to have its own variance."""
    if not size:
        return 0.0
    return (added_total - added_size * total / size) * math.sqrt(size / (size + added_size))


@inline
def _open_residual(sums: BatchSums, p: int) -> float:
    return _residual(sums.total[p], sums.size[p], sums.open_total[p], sums.open_size[p])


@inline
def _close(sums: BatchSums, p: int, lag: int) -> None:
    residual = _open_residual(sums, p)
    sums.squares[p] += residual * residual
    sums.products[p] += residual * sums.residual[p] * (lag > 1)
    sums.batches[p] += sums.open_size[p] > 0
    sums.total[p] += sums.open_total[p]
    sums.size[p] += sums.open_size[p]
    sums.residual[p] = residual
    sums.open_total[p] = sums.open_size[p] = sums.open_rounds[p] = 0.0


@inline
def estimate(sums: BatchSums, p: int, lag: int) -> MeanEstimate:
    total, residual = sums.total[p] + sums.open_total[p], _open_residual(sums, p)
    batches = sums.batches[p] + (sums.open_size[p] > 0) * sums.open_rounds[p] / lag
    if sums.rounds[p] < FEWEST_ROUNDS or batches < FEWEST_BATCHES or not sums.unit[p]:
        return MeanEstimate(total, 0.0, 0.0, 0.0)
    products = sums.products[p] + residual * sums.residual[p] * (lag > 1)
    # Few batches make the covariance too low rather than too high, so its size is what counts.
    variance = (sums.squares[p] + residual**2 + 2 * abs(products)) * batches / (batches - 1)
    squares = max(sums.bet_squares[p], 1e-30)  # The unit itself is 1.
    skew = SKEW_MARGIN * sums.bet_cubes[p] / squares * (variance / squares)
    return MeanEstimate(total, variance, skew, batches)


@inline
def _prior_weight(batches: float) -> float:
    """With the least weight, 4, batches that all agree count as that many tosses of a coin."""
    return max(1 + batches * EFFECT, 4.0)


@inline
def log_e_values(mean: MeanEstimate) -> tuple[float, float]:
    """Return the log e-values that the mean is above 0, and that it is below."""
    total, variance, skew, batches = mean
    if not batches:
        return 0.0, 0.0
    weight, variance = _prior_weight(batches), variance + max(-total * skew, 0.0)
    # The share of the sum of squares that the mean explains.
    share = total * total / max(total * total + (batches - 1) * variance, 1e-300)
    gain = -0.5 * batches * math.log1p(-share * (1 - 1 / weight))
    ahead = gain + math.log((2 - math.exp(-gain)) / math.sqrt(weight))
    behind = -math.log((1 + 1.26 * math.sqrt(2 * gain)) * math.sqrt(weight))
    return (ahead, behind) if total >= 0 else (behind, ahead)


def projected(mean: MeanEstimate, multiples: Floats) -> Floats:
    """Return both log e-values if the record went on alike to these multiples of its length."""
    grown = (MeanEstimate(*np.multiply(mean, [m, m, 1, m])) for m in multiples)
    return np.array([*map(log_e_values, grown)])


def limits(mean: MeanEstimate, level: float) -> tuple[float, float]:
    """Return the expected sums, below and above, at which the log e-value is `level`; or inf."""
    total, variance, skew, batches = mean
    weight = _prior_weight(batches)
    gain = math.log((math.exp(level) * math.sqrt(weight) + 1) / 2)
    share = -math.expm1(-2 * gain / batches) / (1 - 1 / weight) if batches else 1.0
    if share >= 1:
        return -math.inf, math.inf
    ratio = (batches - 1) * share / (1 - share)  # Of the squared distance to the variance.
    shifts = ratio / 2 * np.maximum([-skew, skew], 0.0)
    below, above = shifts + np.hypot(shifts, math.sqrt(ratio * variance))
    return total - below, total + above


@routine
def settle(
    sums: BatchSums,
    p: int,
    payoffs: Payoffs,
    schedule: BetSchedule,
    span: tuple[int, int],
    out: Floats,
) -> None:
    """Take in the bets of `span`, and write the log e-values of each side that `out` has."""
    for at in range(span[1] - span[0]):
        bet = span[0] + at
        lag = abs(schedule.lag[bet])
        if schedule.lag[bet] > 0:
            if sums.open_rounds[p] >= lag:
                _close(sums, p, lag)
            sums.open_rounds[p] += 1.0
            sums.idle[p] = 1.0
        if payoffs.size[at]:
            gain = payoffs.gain[0, at] * (schedule.weight[bet] if len(schedule.weight) else 1.0)
            sums.unit[p] = sums.unit[p] or (max(abs(gain), LEAST_UNIT) if gain else 0.0)
            gain, size = max(min(gain / (sums.unit[p] or 1.0), 1e60), -1e60), payoffs.size[at]
            if not schedule.by_wins:  # Under their null, wins have no skew.
                before = sums.total[p] + sums.open_total[p], sums.size[p] + sums.open_size[p]
                residual = _residual(before[0], before[1], gain, size)
                sums.bet_squares[p] += residual**2
                sums.bet_cubes[p] += residual**3
            sums.open_total[p] += gain
            sums.open_size[p] += size
            sums.rounds[p] += sums.idle[p]
            sums.idle[p] = 0.0
        both = log_e_values(estimate(sums, p, lag))
        for side in range(len(out)):
            out[side, at] = both[side]
