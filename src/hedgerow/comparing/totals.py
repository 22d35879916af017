"""The running totals of a test, and how a batch of rounds advances them."""

import math
from typing import NamedTuple

import numpy as np

from hedgerow.comparing.question import Question
from hedgerow.comparing.rounds import RoundBatch, first_hidden
from hedgerow.errors import InputError
from hedgerow.evidence import plain_mean
from hedgerow.evidence.pacing import Recent, no_rounds, pace
from hedgerow.evidence.pairwise import Accounts, Pairs, Rounds, Scores, bet, new_accounts
from hedgerow.jobs.ledger import Ledger
from hedgerow.numerics.arrays import Floats, Ints, concatenate, owned, take
from hedgerow.tables.limits import check_memory
from hedgerow.tables.times import INSTANT

MOST_SHORTLISTED = 1000
_BYTES_PER_PAIR = 1500  # A nightly run holds three copies, and saves one.
# The prior mass held back for models that join later. The n-th lot gets 1 / (n (n + 1)) of it.
RESERVE = 0.1
ROUNDS, LOTS, LAG = range(3)
_CELLS_AT_ONCE = 65_536  # Temporaries of this size stay in the cache.


class Models(NamedTuple):
    mass: Floats  # 0 until the model's first round.
    loss: Floats
    rows: Floats
    latest: Floats  # The log evidence against the model.
    peak: Floats
    crossed: Floats  # When that first reached the threshold, or NaN.


class RunningTotals(NamedTuple):
    """Models are numbered in order of arrival, the named ones first."""

    models: Models
    accounts: Accounts
    recent: Recent
    streams: plain_mean.Streams
    sources: Ints
    counters: Ints  # ROUNDS, LOTS, LAG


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


def pair_list(question: Question, n_models: int) -> Ints:
    """Return the pairs that are tested, in an order that a newcomer only adds to."""
    if question.models:
        return np.column_stack([np.zeros(n_models - 1, np.int64), np.arange(1, n_models)])
    return np.column_stack(np.tril_indices(n_models, -1)[::-1]).astype(np.int64)


def _new_models(n: int) -> Models:
    return Models(*(np.full(n, start) for start in (0.0, 0.0, 0.0, 0.0, 0.0, np.nan)))


def blank_totals(ledger: Ledger) -> RunningTotals:
    recent, sources = no_rounds(ledger.rows.time.shape[1])
    streams = plain_mean.new_streams(0)
    return RunningTotals(
        _new_models(0), new_accounts(0), recent, streams, sources, np.array([0, 0, 1])
    )


def _admit(totals: RunningTotals, question: Question, scores: Scores, starts: Ints) -> Ints:
    """Give newcomers their prior mass. Return the round in which each model starts."""
    mass, since = totals.models.mass, np.zeros(len(totals.models.mass), np.int64)
    mass[: len(question.models)] = 1.0
    for model in np.flatnonzero((mass == 0) & np.isnan(scores.corners[:, 0, 0])):
        asleep = np.isnan(scores.corners[model, 0])
        first = np.searchsorted(starts, asleep.argmin(), "right") - 1
        since[model] = len(starts) if asleep.all() else first
    joining = np.flatnonzero((mass == 0) & (since < len(starts)))
    _, lot, sizes = np.unique(since[joining], return_inverse=True, return_counts=True)
    n = totals.counters[LOTS] + lot
    mass[joining] = np.where(n, RESERVE / np.maximum(n * (n + 1.0), 1), 1 - RESERVE) / sizes[lot]
    totals.counters[LOTS] += len(sizes)
    return since


def _adjust(evidence: Floats, mass: Floats, alpha: float) -> None:
    """Lower each model's evidence so that one threshold protects all unbeaten models together.

    A model goes when every set that holds it has a mean e-value of 1 / alpha. The hardest set
    adds all the models that are below that, and those yet to come.
    """
    own = np.log(np.maximum(mass, 1e-300) / (1 - mass))[:, None]
    stride = _CELLS_AT_ONCE // len(mass)
    for start in range(0, evidence.shape[1], stride):
        part = evidence[:, start : start + stride]
        doubted = mass[:, None] * np.exp(np.minimum(part + math.log(alpha), 0.0))
        part += own - np.log1p(doubted - doubted.sum(axis=0))


def _record(models: Models, evidence: Floats, time: Floats, alpha: float) -> None:
    models = take(models, slice(len(evidence)))
    models.latest[:] = evidence[:, -1]
    np.maximum(models.peak, evidence.max(axis=1), out=models.peak)
    level = -math.log(alpha)
    for model in np.flatnonzero(np.isnan(models.crossed) & (models.peak >= level)):
        models.crossed[model] = time[(evidence[model] >= level).argmax(), INSTANT]


def _tally(models: Models, loss: Floats) -> None:
    sums, rows = loss.sum(axis=1), np.full(len(loss), loss.shape[1])
    for model in np.flatnonzero(np.isnan(sums)):
        known = np.compress(~np.isnan(loss[model]), loss[model])
        sums[model], rows[model] = known.sum(), len(known)
    models.loss[:] += sums
    models.rows[:] += rows


def _widened(totals: RunningTotals, n_models: int, n_pairs: int) -> RunningTotals:
    """Return a copy that may be changed, with room for newcomers."""
    return totals._replace(
        models=concatenate(totals.models, _new_models(n_models - len(totals.models.mass))),
        accounts=concatenate(totals.accounts, new_accounts(n_pairs - len(totals.accounts.rows))),
        counters=totals.counters.copy(),
    )


def _players(question: Question, mass: Floats, since: Ints) -> Pairs:
    pairs = pair_list(question, len(mass))
    rivals = pairs[:, 1:] if question.kind == "audit" else pairs[:, ::-1]
    weight = np.full((1, 2), 0.5) if question.kind == "compare" else mass[rivals]
    return Pairs(owned(pairs), owned(weight), np.maximum(*since[pairs.T]))


def play(
    totals: RunningTotals, question: Question, batch: RoundBatch, scores: Scores
) -> tuple[RunningTotals, EvidencePath]:
    """Return new totals, with room for all the models of `scores`, after the batch's rounds."""
    n_models, timing = len(scores.loss), question.timing
    one_each = len(batch.time) == len(batch.cell)
    starts = batch.rows[:-1] if one_each else batch.rows[batch.groups[:-1]]
    if len(starts) or n_models > len(totals.models.mass):
        totals = _widened(totals, n_models, count_pairs(question, n_models))
    if not len(starts):
        none = np.zeros((1 if question.kind == "audit" else n_models, 0))
        return totals, EvidencePath(batch.time, none, scores.loss, starts)

    time, least = batch.time[: batch.n_tested], 1 if timing.block else timing.hidden_times + 1
    hidden = first_hidden(totals.recent.time, batch, timing)
    paced, recent, sources = pace(totals.recent, totals.sources, time, hidden, least)
    totals.counters[ROUNDS] += len(time)
    totals.counters[LAG] = max(totals.counters[LAG], paced.lag[0])

    since, mass = _admit(totals, question, scores, starts), totals.models.mass
    rounds = Rounds(batch.groups, batch.rows, paced.exponent, paced.filled, paced.scaling)
    evidence = bet(scores, rounds, _players(question, mass, since), totals.accounts)
    streams = totals.streams
    if question.kind == "shortlist":
        _adjust(evidence, mass, question.alpha)
    elif question.kind == "compare":
        instants = owned(time[:, INSTANT])
        streams = plain_mean.extended(streams, scores, rounds, instants, paced.known_until)
    if len(time):
        _record(totals.models, evidence, time, question.alpha)
    for newcomer in np.flatnonzero(since[: len(evidence)]):
        evidence[newcomer, : since[newcomer]] = np.nan
    _tally(totals.models, scores.loss)
    totals = totals._replace(recent=recent, sources=sources, streams=streams)
    return totals, EvidencePath(batch.time, evidence, scores.loss, starts)
