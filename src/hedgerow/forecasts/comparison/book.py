"""The running totals of a test, and how a stretch of rounds advances them."""

import math
from typing import NamedTuple

import numpy as np

from hedgerow.errors import InputError
from hedgerow.evidence import plain_mean
from hedgerow.evidence.pacing import Recent, no_rounds, pace
from hedgerow.evidence.pairwise import Accounts, Pairs, Rounds, Scores, bet, new_accounts
from hedgerow.forecasts.comparison.question import Question
from hedgerow.forecasts.comparison.sittings import Sitting
from hedgerow.numerics.arrays import Floats, Ints, concatenate, copy, owned
from hedgerow.statefile import Arrays, named_arrays, restored, restored_array
from hedgerow.tables.times import INSTANT
from hedgerow.tables.timing import Timing

MOST_SHORTLISTED = 1000
# The prior mass held back for models that join later. The n-th lot gets 1 / (n (n + 1)) of it.
RESERVE = 0.1
ROUNDS, LOTS, LAG = range(3)


class Models(NamedTuple):
    mass: Floats  # 0 until the model's first round.
    loss: Floats
    rows: Floats
    latest: Floats  # The log evidence against the model.
    peak: Floats
    crossed: Floats  # When that first reached the threshold, or NaN.


class Book(NamedTuple):
    """Models are numbered in order of arrival, the named ones first."""

    models: Models
    accounts: Accounts
    recent: Recent
    streams: plain_mean.Streams
    sources: Ints
    counters: Ints  # ROUNDS, LOTS, LAG


class Stretch(NamedTuple):
    """What a result shows of the rounds just played."""

    time: Floats
    evidence: Floats  # (models, rounds bet on), logarithms
    loss: Floats  # (models, rows)
    starts: Ints  # Each round's first row.


def pair_list(question: Question, n_models: int) -> Ints:
    """Return the pairs that are tested, in an order that a newcomer only adds to."""
    if question.models:
        return np.column_stack([np.zeros(n_models - 1, np.int64), np.arange(1, n_models)])
    if n_models > MOST_SHORTLISTED:
        raise InputError(
            f"a shortlist tests every pair, and takes at most {MOST_SHORTLISTED:,} models, not"
            f" {n_models:,}; choose some with --experts, or audit one against the rest"
        )
    return np.column_stack(np.tril_indices(n_models, -1)[::-1]).astype(np.int64)


def _new_models(n: int) -> Models:
    return Models(*(np.full(n, start) for start in (0.0, 0.0, 0.0, 0.0, 0.0, np.nan)))


def blank_book(n_clocks: int) -> Book:
    recent, sources = no_rounds(n_clocks)
    streams = plain_mean.new_streams(0)
    return Book(_new_models(0), new_accounts(0), recent, streams, sources, np.array([0, 0, 1]))


def flatten_book(book: Book) -> Arrays:
    arrays: Arrays = {"sources": book.sources, "counters": book.counters}
    for name in Book._fields[:4]:
        arrays |= named_arrays(name, getattr(book, name))
    return arrays


def rebuild_book(arrays: Arrays, question: Question, n_models: int, n_clocks: int) -> Book:
    """Raise ValueError unless the arrays fit together."""
    blank = blank_book(n_clocks)
    return Book(
        restored("models", blank.models, arrays, n_models),
        restored("accounts", blank.accounts, arrays, len(pair_list(question, n_models))),
        restored("recent", blank.recent, arrays),
        restored("streams", blank.streams, arrays),
        restored_array("sources", blank.sources, arrays, 2),
        restored_array("counters", blank.counters, arrays, 3),
    )


def _first_hidden(recent: Recent, sitting: Sitting, timing: Timing) -> Ints | None:
    """Return the first round that each tested round could not see, counting from `recent`."""
    n_old, n = len(recent.time), sitting.n_tested
    if not n or not (timing.delay or sitting.issued.size):
        return None
    time = np.concatenate([recent.time, sitting.time[:n]])
    issued = np.concatenate([recent.time[:, : sitting.issued.shape[1]], sitting.issued[:n]])
    across = Timing(0, timing.block) if timing.block and timing.hidden_times else timing
    cutoffs = across.cutoffs(np.zeros(len(time), np.int64), time, issued)[n_old:]
    ends = np.maximum.accumulate(time[:, INSTANT])
    first = np.minimum(np.searchsorted(ends, cutoffs, "right"), np.arange(n_old, n_old + n))
    if sitting.hidden_from is not None:
        longer = np.flatnonzero((first > 0) & (ends[first - 1] >= sitting.hidden_from[:n]))
        first[longer] = np.searchsorted(ends, sitting.hidden_from[longer])
    return first


def _admit(book: Book, question: Question, scores: Scores, starts: Ints) -> Ints:
    """Give newcomers their prior mass. Return the round in which each model starts."""
    mass, since = book.models.mass, np.zeros(len(book.models.mass), np.int64)
    mass[: len(question.models)] = 1.0
    for model in np.flatnonzero(mass == 0):
        asleep = np.isnan(scores.corners[model, 0])
        first = np.searchsorted(starts, asleep.argmin(), "right") - 1
        since[model] = len(starts) if asleep.all() else first
    for start in np.unique(since[(mass == 0) & (since < len(starts))]):
        lot, n = (mass == 0) & (since == start), int(book.counters[LOTS])
        mass[lot] = (RESERVE / (n * (n + 1)) if n else 1 - RESERVE) / lot.sum()
        book.counters[LOTS] += 1
    return since


def _adjusted(evidence: Floats, mass: Floats, alpha: float) -> Floats:
    """Lower each model's evidence so that one threshold protects all unbeaten models together.

    A model goes when every set that holds it has a mean e-value of 1 / alpha. The hardest set
    adds all the models that are below that, and those yet to come.
    """
    doubted = mass[:, None] * np.exp(np.minimum(evidence + math.log(alpha), 0.0))
    own = np.log(np.maximum(mass, 1e-300) / (1 - mass))[:, None]
    return evidence + own - np.log1p(doubted - doubted.sum(axis=0))  # type: ignore[no-any-return]


def _record(models: Models, evidence: Floats, time: Floats, alpha: float) -> None:
    models.latest[:] = evidence[:, -1]
    np.maximum(models.peak, evidence.max(axis=1), out=models.peak)
    level = -math.log(alpha)
    for model in np.flatnonzero(np.isnan(models.crossed) & (models.peak >= level)):
        models.crossed[model] = time[(evidence[model] >= level).argmax(), INSTANT]


def play(book: Book, question: Question, sitting: Sitting, scores: Scores) -> tuple[Book, Stretch]:
    """Return a new book, with room for all the models of `scores`, after the sitting's rounds."""
    n_models, timing = len(scores.loss), question.timing
    pairs = pair_list(question, n_models)
    book = book._replace(
        models=copy(concatenate(book.models, _new_models(n_models - len(book.models.mass)))),
        accounts=copy(
            concatenate(book.accounts, new_accounts(len(pairs) - len(book.accounts.rows)))
        ),
        counters=book.counters.copy(),
    )
    one_each = len(sitting.time) == len(sitting.cell)
    starts = sitting.rows[:-1] if one_each else sitting.rows[sitting.groups[:-1]]
    if not len(starts):
        return book, Stretch(sitting.time, np.zeros((n_models, 0)), scores.loss, starts)

    time, least = sitting.time[: sitting.n_tested], 1 if timing.block else timing.hidden_times + 1
    first_hidden = _first_hidden(book.recent, sitting, timing)
    paced, recent, sources = pace(book.recent, book.sources, time, first_hidden, least)
    book.counters[ROUNDS] += len(time)
    book.counters[LAG] = max(book.counters[LAG], paced.lag[0])

    since, mass = _admit(book, question, scores, starts), book.models.mass
    weight = np.full((1, 2), 0.5) if question.kind == "compare" else mass[pairs[:, ::-1]]
    rounds = Rounds(sitting.groups, sitting.rows, paced.exponent, paced.filled, paced.scaling)
    players = Pairs(owned(pairs), owned(weight), since[pairs].max(axis=1))
    evidence = bet(scores, rounds, players, book.accounts)
    streams = book.streams
    if question.kind == "shortlist":
        evidence = _adjusted(evidence, mass, question.alpha)
    elif question.kind == "compare":
        instants = owned(time[:, INSTANT])
        streams = plain_mean.extended(streams, scores, rounds, instants, paced.known_until)
    if len(time):
        _record(book.models, evidence, time, question.alpha)
    for newcomer in np.flatnonzero(since):
        evidence[newcomer, : since[newcomer]] = np.nan

    for model, losses in enumerate(scores.loss):
        if math.isnan(total := losses.sum()):
            losses = losses[~np.isnan(losses)]
            total = losses.sum()
        book.models.loss[model] += total
        book.models.rows[model] += len(losses)
    book = book._replace(recent=recent, sources=sources, streams=streams)
    return book, Stretch(sitting.time, evidence, scores.loss, starts)
