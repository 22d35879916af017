"""The running totals of a test, and how a batch of rounds advances them."""

import math
from typing import NamedTuple

import numpy as np

from hedgerow.comparing.question import ACCURACY, SCORES, Question
from hedgerow.comparing.rounds import RoundBatch, first_hidden
from hedgerow.errors import InputError
from hedgerow.evidence import pairwise
from hedgerow.evidence.late_starts import NEVER, start_masses
from hedgerow.evidence.mean_bets import EVEN_GRID, MEAN_GRID, WINS_GRID, StakeGrid
from hedgerow.evidence.overlap import RecentRounds, follow, no_rounds
from hedgerow.evidence.pairwise import Accounts, Pairs
from hedgerow.evidence.payoffs import BetSchedule, Scores
from hedgerow.jobs.ledger import Ledger
from hedgerow.numerics.arrays import Floats, Ints, concatenate, owned, take
from hedgerow.tables.limits import check_memory
from hedgerow.tables.times import INSTANT

MOST_SHORTLISTED = 1000
_BYTES_PER_PAIR = 1500  # A nightly run holds three copies, and saves one.
# The prior mass held back for models that join later. The n-th lot gets 1 / (n (n + 1)) of it.
RESERVE = 0.1


class Models(NamedTuple):
    mass: Floats  # 0 until the model's first round.
    loss: Floats
    rows: Floats
    latest: Floats  # The log evidence against the model.
    crossed: Floats  # When that first reached the threshold since it was last below 1, or NaN.
    joined: Floats  # The time of its first round in this test, or NaN.


class Inherited(NamedTuple):
    """The part of the plain sums that a state of format 1 brought, and that is not tested."""

    difference: Floats  # Per pair that there was.
    rows: Floats
    rounds: int = 0


class RunningTotals(NamedTuple):
    """Models are numbered in order of arrival, the named ones first."""

    models: Models
    accounts: Accounts
    recent: RecentRounds
    inherited: Inherited
    rounds: int = 0
    lots: int = 0  # Of models that joined together.
    open_share: float = 0.0  # See `Overlap`.


class EvidencePath(NamedTuple):
    """What a result shows of the rounds just played."""

    time: Floats
    evidence: Floats  # (models, rounds bet on), logarithms; for an audit, only the deployed model
    loss: Floats  # (models, rows)
    starts: Ints  # Each round's first row.


def count_pairs(question: Question, n_models: int) -> int:
    return n_models - 1 if question.models else n_models * (n_models - 1) // 2


def check_size(question: Question, n_models: int) -> None:
    if question.models:
        return
    advice = "choose some with --experts, or audit one against the rest"
    if n_models > MOST_SHORTLISTED:
        raise InputError(
            f"a shortlist tests every pair, and takes at most {MOST_SHORTLISTED:,} models, not"
            f" {n_models:,}; {advice}"
        )
    needed = count_pairs(question, n_models) * _BYTES_PER_PAIR
    check_memory(3 * needed, f"the pairs of {n_models:,} models", advice)  # With a run's copies.


def weighted_pairs(question: Question, mass: Floats) -> tuple[Ints, Floats]:
    """Return the pairs, in an order that a newcomer only adds to, and their sides' log weights.

    All the weights together sum to at most 1, so one threshold guards every claim of a result.
    """
    log_mass = np.log(mass, where=mass > 0, out=np.full(len(mass), NEVER))
    if question.models:
        pairs = np.column_stack([np.zeros(len(mass) - 1, np.int64), np.arange(1, len(mass))])
        return pairs, log_mass[1:, None] if question.kind == "audit" else np.log([[0.5, 0.5]])
    pairs = np.column_stack(np.tril_indices(len(mass), -1)[::-1]).astype(np.int64)
    return pairs, (log_mass - np.log1p(-mass))[pairs] + log_mass[pairs[:, ::-1]]


def stake_grid(question: Question) -> StakeGrid:
    if question.by_wins:
        return WINS_GRID
    return EVEN_GRID if question.loss in (SCORES, ACCURACY) else MEAN_GRID


def _new_models(n: int) -> Models:
    return Models(*(np.full(n, start) for start in (0.0, 0.0, 0.0, 0.0, np.nan, np.nan)))


def new_accounts(question: Question, n_pairs: int) -> Accounts:
    return pairwise.new_accounts(n_pairs, question.exact, late=question.kind == "audit")


def blank_totals(ledger: Ledger, question: Question) -> RunningTotals:
    recent, inherited = no_rounds(ledger.rows.time.shape[1]), Inherited(np.zeros(0), np.zeros(0))
    return RunningTotals(_new_models(0), new_accounts(question, 0), recent, inherited)


def _widened(totals: RunningTotals, question: Question, n_models: int) -> RunningTotals:
    """Return a copy that may be changed, with room for newcomers."""
    n_new = count_pairs(question, n_models) - len(totals.accounts.latest)
    return totals._replace(
        models=concatenate(totals.models, _new_models(n_models - len(totals.models.mass))),
        accounts=pairwise.joined(totals.accounts, new_accounts(question, n_new)),
    )


def _first_rounds(models: Models, scores: Scores, starts: Ints, time: Floats) -> Ints:
    """Note when newcomers join. Return the round in which each model starts."""
    since, new = np.zeros(len(models.mass), np.int64), np.isnan(models.joined)
    for model in np.flatnonzero(new & np.isnan(scores.corners[:, 0, 0])):
        asleep = np.isnan(scores.corners[model, 0])
        first = np.searchsorted(starts, asleep.argmin(), "right") - 1
        since[model] = len(starts) if asleep.all() else first
    new &= since < len(starts)
    models.joined[new] = time[since[new], INSTANT]
    return np.where(models.mass > 0, 0, since)


def _share_prior(mass: Floats, since: Ints, n_rounds: int, lots: int) -> int:
    """Give newcomers their prior mass, and return how many lots of them there have been."""
    joining = np.flatnonzero((mass == 0) & (since < n_rounds))
    _, lot, sizes = np.unique(since[joining], return_inverse=True, return_counts=True)
    n = lots + lot
    mass[joining] = np.where(n, RESERVE / np.maximum(n * (n + 1.0), 1), 1 - RESERVE) / sizes[lot]
    return lots + len(sizes)


def _schedule(
    totals: RunningTotals, question: Question, batch: RoundBatch
) -> tuple[BetSchedule, RunningTotals]:
    """Return the batch's bets, and the totals with its rounds counted."""
    n, none = batch.n_tested, np.zeros(0)
    time, bets, n_bets = batch.time[:n], batch.bets[: n + 1], int(batch.bets[n])

    def per_bet(per_round: Floats) -> Floats:
        return per_round if n_bets == n else np.repeat(per_round, np.diff(bets))

    weight = load = open_share = start_mass = instants = none
    lag = np.ones(0 if question.exact else n, np.int64)
    if (hidden := first_hidden(totals.recent.time, batch, question.timing)) is not None:
        by_rows = batch.divisible and not question.by_wins
        weight = np.diff(batch.rows[: n_bets + 1]).astype(float) if by_rows else np.ones(n_bets)
        overlap, recent = follow(totals.recent, time, bets, weight, hidden)
        load, open_share = per_bet(overlap.load), per_bet(overlap.open_share)
        totals = totals._replace(recent=recent, open_share=open_share[-1].item())
        if not question.exact:
            lag = -np.repeat(overlap.lag, np.diff(bets))
            lag[bets[:-1]] *= -1
    if question.kind == "audit":
        start_mass, instants = np.zeros(n_bets), owned(per_bet(time[:, INSTANT]))
        start_mass[bets[:-1]] = start_masses(totals.rounds - totals.inherited.rounds + np.arange(n))
    layout = batch.rows, n_bets, question.by_wins, batch.joined
    schedule = BetSchedule(*layout, weight, load, open_share, lag, start_mass, instants)
    return schedule, totals._replace(rounds=totals.rounds + n)


def _record(models: Models, evidence: Floats, time: Floats, alpha: float) -> None:
    models = take(models, slice(len(evidence)))
    models.latest[:] = evidence[:, -1]
    for model, path in enumerate(evidence):
        lapsed = path[::-1] < 0
        start = len(path) - lapsed.argmax() if lapsed.any() else 0
        if start or np.isnan(models.crossed[model]):
            over = path[start:] >= -math.log(alpha)
            models.crossed[model] = time[start + over.argmax(), INSTANT] if over.any() else np.nan


def _tally(models: Models, loss: Floats) -> None:
    sums, rows = loss.sum(axis=1), np.full(len(loss), loss.shape[1])
    for model in np.flatnonzero(np.isnan(sums)):
        known = np.compress(~np.isnan(loss[model]), loss[model])
        sums[model], rows[model] = known.sum(), len(known)
    models.loss[:] += sums
    models.rows[:] += rows


def play(
    totals: RunningTotals, question: Question, batch: RoundBatch, scores: Scores
) -> tuple[RunningTotals, EvidencePath]:
    """Return new totals, with room for all the models of `scores`, after the batch's rounds."""
    n_models, one_each = len(scores.loss), len(batch.time) == len(batch.cell)
    starts = batch.rows[:-1] if one_each else batch.rows[batch.bets[:-1]]
    if len(starts) or n_models > len(totals.models.mass):
        totals = _widened(totals, question, n_models)
    if not len(starts):
        none = np.zeros((1 if question.kind == "audit" else n_models, 0))
        return totals, EvidencePath(batch.time, none, scores.loss, starts)

    models = totals.models
    models.mass[: len(question.models)] = 1.0
    since = _first_rounds(models, scores, starts, batch.time)
    totals = totals._replace(lots=_share_prior(models.mass, since, len(starts), totals.lots))
    schedule, totals = _schedule(totals, question, batch)
    pairs, log_weight = weighted_pairs(question, models.mass)
    players = Pairs(owned(pairs), owned(log_weight), batch.bets[np.maximum(*since[pairs.T])])
    evidence = pairwise.advance(scores, schedule, stake_grid(question), players, totals.accounts)
    if schedule.n_tested > batch.n_tested:
        evidence = evidence[:, batch.bets[1 : batch.n_tested + 1] - 1]
    if batch.n_tested:
        _record(models, evidence, batch.time, question.alpha)
    for newcomer in np.flatnonzero(since[: len(evidence)]):
        evidence[newcomer, : since[newcomer]] = np.nan
    _tally(models, scores.loss)
    return totals, EvidencePath(batch.time, evidence, scores.loss, starts)
