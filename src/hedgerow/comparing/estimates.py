"""What a test's totals say beside the e-value: limits, a starting time, and the rounds to come."""

import math
from typing import NamedTuple

import numpy as np

from hedgerow.comparing.question import Question
from hedgerow.comparing.totals import RunningTotals, stake_grid
from hedgerow.evidence import asymptotic, late_starts
from hedgerow.evidence.mean_bets import Bettors
from hedgerow.numerics.arrays import Flags, Floats

_MULTIPLES = np.geomspace(1, 1000, 200)[1:]


class Lead(NamedTuple):
    """For each challenger, the stretch of the record that holds the most evidence for it."""

    late: Flags  # Whether that is not the whole record.
    since: Floats
    gain: Floats  # The deployed model's mean loss minus the challenger's, since then.


def means(totals: Floats, counts: Floats) -> Floats:
    return totals / np.where(counts > 0, counts, np.nan)


def tested_differences(totals: RunningTotals) -> Floats:
    """Return each pair's mean loss difference, over the rows that this test has seen."""
    tallies, inherited = totals.accounts.tallies, totals.inherited
    difference, rows = tallies.difference.copy(), tallies.rows.copy()
    difference[: len(inherited.rows)] -= inherited.difference
    rows[: len(inherited.rows)] -= inherited.rows
    return means(difference, rows)


def _bettors(question: Question, totals: RunningTotals, pair: int, side: int) -> Bettors:
    grid, load = stake_grid(question), totals.recent.load or 1.0
    return Bettors.of(grid, totals.accounts.capital, pair, side, load, totals.open_share)


def limits(question: Question, totals: RunningTotals) -> tuple[float, float]:
    """Return the interval of a comparison, for the mean payoff; NaN where there is no limit."""
    accounts, level = totals.accounts, math.log(2 / question.alpha)
    if question.exact:
        lower, upper = (_bettors(question, totals, 0, side).least_sum(level) for side in (0, 1))
        upper = -upper
    else:
        mean = asymptotic.estimate(accounts.batches, 0, totals.recent.lag)
        lower, upper = np.multiply(asymptotic.limits(mean, level), accounts.batches.unit[0] or 1.0)
    risk = accounts.tallies.risk[0]
    sums = np.array([max(lower, -risk[0]), min(upper, risk[1])])
    lower, upper = means(np.where(np.isinf(sums), np.nan, sums + 0.0), accounts.tallies.tested)
    return lower, upper


def leads(totals: RunningTotals) -> Lead:
    """Return what an audit's evidence for each challenger rests on."""
    accounts = totals.accounts
    best, evidence = late_starts.richest(
        accounts.late, totals.recent.load or 1.0, totals.open_share
    )
    late, own = evidence > accounts.latest[:, 0] - math.log(2), (np.arange(len(best)), best)
    recent = means(accounts.late.difference[own], accounts.late.rows[own])
    since = np.where(late, accounts.late.since[own], totals.models.joined[1:])
    return Lead(late, since, np.where(late, recent, tested_differences(totals)))


def more_rounds(
    question: Question, totals: RunningTotals, pair: int, side: int, level: float
) -> int | None:
    """Return about how many more rounds would take one side to a log e-value of `level`.

    That supposes that the record goes on as it has. None if no likely number would do.
    """
    rounds, lag = totals.rounds - totals.inherited.rounds, totals.recent.lag
    if question.exact:
        projected = _bettors(question, totals, pair, side).projected(_MULTIPLES)
    else:
        mean = asymptotic.estimate(totals.accounts.batches, pair, lag)
        projected = asymptotic.projected(mean, _MULTIPLES)[:, side]
    if not rounds or projected[-1] < level:
        return None
    more = (_MULTIPLES[(projected >= level).argmax()] - 1) * rounds
    return math.ceil(float(f"{more:.2g}"))
