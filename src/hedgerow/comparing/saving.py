"""Restore a Monitor's saved state.

A checksum notices accidents. The checks here also hold for a state that another program wrote:
compiled code takes indices from these numbers, and a NaN would silence a test for good.
"""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from hedgerow.comparing import quantiles
from hedgerow.comparing.migration import from_version_1
from hedgerow.comparing.question import AUTO, QUANTILES, Question
from hedgerow.comparing.totals import RunningTotals, blank_totals, count_pairs, new_accounts
from hedgerow.evidence.late_starts import OCTAVES
from hedgerow.evidence.mean_bets import MOST_HALVINGS
from hedgerow.evidence.pairwise import Accounts
from hedgerow.evidence.payoffs import LEAST_UNIT
from hedgerow.jobs.ledger import Ledger
from hedgerow.jobs.ledger_state import (
    are_names,
    latest_time,
    restore_ledger,
    restore_reader,
)
from hedgerow.losses import PROBABILITY_LOSSES
from hedgerow.state import Saved, StateKind, check_within, flatten, require, restore
from hedgerow.tables.forecast_table import LARGEST_VALUE
from hedgerow.tables.reader import Reader
from hedgerow.tables.times import INSTANT

_HUGE, _MOST = 1e250, 2**53
_SHOWN_DATES = -6.2135e16, 2.53402e17  # The years 1 to 9999, as far as Python does.


class MonitorMemory(NamedTuple):
    ledger: Ledger
    models: list[str]
    totals: RunningTotals  # As it stands after the last final round.
    sealed: float
    issued: str | None  # That column's name, which a table of outcomes alone lacks.


class MonitorState(NamedTuple):
    settings: Question
    reader: Reader
    memory: MonitorMemory | None  # None before the first run.


KIND = StateKind("Monitor", {1: from_version_1})


def restore_state(saved: Saved) -> MonitorState:
    """Raise ValueError unless the parts fit together, and hold what a run could have left."""
    terms = dict(saved["settings"])
    strict = terms.pop("strict") is True
    question = replace(Question.checked(**terms), strict=strict)
    # A missing field would otherwise get its default, and a mistyped one be converted.
    require(flatten(question).header == saved["settings"], "options")
    memory = None if saved["memory"] is None else _restore_memory(saved["memory"], question)
    return MonitorState(question, restore_reader(saved["reader"]), memory)


def _restore_memory(saved: Saved, question: Question) -> MonitorMemory:
    ledger = restore_ledger(saved["ledger"])
    memory = restore(
        MonitorMemory(ledger, [], blank_totals(ledger, question), 0.0, None), saved, ledger=ledger
    )
    totals, n_models = memory.totals, len(memory.models)
    _check_names(ledger, memory.models, question)
    require(len(totals.models.mass) == n_models, "models")
    n_pairs, parts = count_pairs(question, n_models), new_accounts(question, 1)
    for part, model in zip(
        *(flatten(a).arrays.values() for a in (totals.accounts, parts)), strict=True
    ):
        require(len(part) == n_pairs * len(model), "pairs")
    require(len(totals.inherited.rows) <= n_pairs, "pairs")
    dated = ledger.shape.kind != "numbers"
    last = latest_time(ledger.shape)
    for times in (totals.models.crossed, totals.models.joined, totals.accounts.late.since):
        check_within("times", times, *_SHOWN_DATES if dated else (-last, last), math.nan)
    check_within("sealed", np.array([memory.sealed]), -last, last, -math.inf)
    _check_ledger(ledger, question)
    _check_totals(totals, question, last)
    require(isinstance(memory.issued, str if ledger.shape.issued else type(None)), "keys")
    return memory


def _check_names(ledger: Ledger, models: Any, question: Question) -> None:
    named = [*question.models]
    require(are_names(models), "names")
    require(models[: len(named)] == named and {*models} == {*named, *ledger.experts}, "models")
    require(ledger.experts and (len(named) < 2 or len(models) == 2), "models")


def _check_ledger(ledger: Ledger, question: Question) -> None:
    rows, shape = ledger.rows, ledger.shape
    question.timing.check(shape.kind, shape.issued)
    check_within("marks", rows.forecast, 0.0, 0.0, math.nan)
    known = rows.outcome[~np.isnan(rows.outcome)]
    if question.loss in PROBABILITY_LOSSES:
        check_within("probabilities", ledger.advice, 0.0, 1.0, math.nan)
        check_within("outcomes", known, 0, max(shape.width - 1, 1))
        require(not shape.classes or np.isin(known, range(shape.width)).all(), "classes")
    else:
        limited = ledger.advice[~np.isnan(ledger.advice)] if question.scores else known
        check_within("outcomes", limited, *question.bounds or (-LARGEST_VALUE, LARGEST_VALUE))
        require(not shape.classes and not (question.loss == AUTO and len(known)), "a loss")
    if question.loss == QUANTILES:
        levels = quantiles.levels(ledger.series_labels)
        require(len(levels) and ((levels >= 0) & (levels <= 1)).all(), "levels")


def _check_totals(totals: RunningTotals, question: Question, last: float) -> None:
    models, accounts, recent, inherited, *_ = totals
    counters = totals.lots, inherited.rounds, totals.rounds - inherited.rounds, recent.lag - 1
    require(
        all(0 <= count <= _MOST for count in counters) and 0 <= totals.open_share <= 1, "counts"
    )
    check_within("masses", models.mass, 0.0, 1.0)
    require(models.mass[len(question.models) :].sum() < 1, "masses")
    check_within("times", recent.time, -last, last)
    require((np.diff(recent.time[:, INSTANT]) > 0).all() or question.block, "times")
    for array in (models.rows, inherited.rows, recent.freed, np.array([recent.load])):
        check_within("counts", array, 0, _MOST)
    require(recent.freed.sum() <= recent.load and not 0 < recent.load < 1, "weights")
    for array in (models.latest, models.loss, inherited.difference):
        check_within("totals", array, -_HUGE, _HUGE)
    _check_accounts(accounts, question.by_wins)


def _check_accounts(accounts: Accounts, by_wins: bool) -> None:
    tallies, latest, capital, batches, late = accounts
    for array in (tallies.difference, latest, capital.growth, late.growth, late.difference):
        check_within("totals", array, -_HUGE, _HUGE)
    for array in (batches.total, batches.open_total, batches.residual):
        check_within("totals", array, -1e80, 1e80)
    for array in (batches.products, batches.bet_cubes):
        check_within("products", array, -_HUGE, _HUGE)
    counts = [tallies.rows, tallies.defeats, tallies.ties, tallies.tested, late.rows, late.seen]
    counts += [batches.rounds, batches.size, batches.batches, batches.open_size]
    for array in (
        *counts,
        batches.open_rounds,
        batches.idle,
        late.calm,
        capital.seen,
        capital.pressure,
    ):
        check_within("counts", array, 0, _MOST)
    check_within("halvings", capital.halvings, 0, 0 if by_wins else MOST_HALVINGS)
    check_within("bounds", tallies.risk, 0.0, _HUGE, math.inf)
    for array in (batches.squares, batches.bet_squares, late.calm_squares):
        check_within("squares", array, 0.0, _HUGE)
    for array in (capital.unit, batches.unit, late.unit):
        check_within("units", array, LEAST_UNIT, _HUGE, 0.0)
    check_within("squares", late.square[late.unit > 0], 4.0**-OCTAVES, 4.0**OCTAVES)
    check_within("stakes", late.stake, 0.0, 2.0**OCTAVES)
    check_within("octaves", late.octave, -OCTAVES, OCTAVES)
    check_within("priors", late.log_prior, -_HUGE, 0.0)
