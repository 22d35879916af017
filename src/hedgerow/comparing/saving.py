"""Restore a Monitor's saved state.

A checksum notices accidents. The checks here also hold for a state that another program wrote:
compiled code takes indices from these numbers, and a NaN would silence a test for good.
"""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from hedgerow.comparing import quantiles
from hedgerow.comparing.question import AUTO, QUANTILES, Question, with_columns
from hedgerow.comparing.totals import LAG, RunningTotals, blank_totals, count_pairs
from hedgerow.evidence.pacing import WHOLE
from hedgerow.evidence.plain_mean import BOUND, MOST_STREAMS
from hedgerow.jobs.ledger import Ledger
from hedgerow.jobs.ledger_state import (
    are_names,
    checked_habits,
    latest_time,
    ledger_from_version_1,
    restore_ledger,
)
from hedgerow.losses import PROBABILITY_LOSSES
from hedgerow.state import Saved, StateKind, check_within, flatten, require, restore
from hedgerow.tables.columns import ColumnOptions
from hedgerow.tables.forecast_table import LARGEST_VALUE
from hedgerow.tables.times import INSTANT

_HUGE, _MOST = 1e300, 2**53
_SHOWN_DATES = -6.2135e16, 2.53402e17  # The years 1 to 9999, as far as Python does.


class MonitorMemory(NamedTuple):
    ledger: Ledger
    models: list[str]
    totals: RunningTotals  # As it stands after the last final round.
    sealed: float
    issued: str | None  # That column's name, which a table of outcomes alone lacks.


class MonitorState(NamedTuple):
    settings: Question
    columns: ColumnOptions
    habits: dict[str, str]
    memory: MonitorMemory | None  # None before the first run.


def _from_version_1(saved: Saved) -> None:
    saved["settings"] = saved.pop("question")
    if (memory := saved["memory"]) is not None:
        memory["ledger"] = ledger_from_version_1(memory["ledger"], saved)
        memory["sealed"] = saved.pop("sealed").item()
        names = "models", "accounts", "recent", "streams", "sources", "counters"
        memory["totals"] = {name: saved.pop(name) for name in names}


KIND = StateKind("Monitor", {1: _from_version_1})


def restore_state(saved: Saved) -> MonitorState:
    """Raise ValueError unless the parts fit together, and hold what a run could have left."""
    terms = dict(saved["settings"])
    strict = terms.pop("strict") is True
    question, columns = replace(Question.checked(**terms), strict=strict), saved["columns"]
    options = with_columns(question, ColumnOptions(), columns)
    # A missing field would otherwise get its default, and a mistyped one be converted.
    require(flatten([question, options]).header == [saved["settings"], columns], "options")
    memory = None if saved["memory"] is None else _restore_memory(saved["memory"], question)
    return MonitorState(question, options, checked_habits(saved["habits"]), memory)


def _restore_memory(saved: Saved, question: Question) -> MonitorMemory:
    ledger = restore_ledger(saved["ledger"])
    memory = restore(
        MonitorMemory(ledger, [], blank_totals(ledger), 0.0, None), saved, ledger=ledger
    )
    totals, n_models = memory.totals, len(memory.models)
    _check_names(ledger, memory.models, question)
    require(len(totals.models.mass) == n_models, "models")
    require(len(totals.accounts.rows) == count_pairs(question, n_models), "pairs")
    dated = ledger.shape.kind != "numbers"
    last = latest_time(ledger.shape)
    check_within(
        "times", totals.models.crossed, *_SHOWN_DATES if dated else (-last, last), math.nan
    )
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
        require(np.isin(known, range(max(shape.width, 2))).all(), "classes")
    else:
        check_within("outcomes", known, *question.bounds or (-LARGEST_VALUE, LARGEST_VALUE))
        require(not shape.classes and not (question.loss == AUTO and len(known)), "a loss")
    if question.loss == QUANTILES:
        levels = quantiles.levels(ledger.series_labels)
        require(len(levels) and ((levels >= 0) & (levels <= 1)).all(), "levels")


def _check_totals(totals: RunningTotals, question: Question, last: float) -> None:
    models, accounts, recent, streams, sources, counters = totals
    check_within("counters", counters, 0, _MOST)
    check_within("counters", counters[LAG:], 1, _MOST)
    check_within("sources", sources, -_MOST, len(recent.parts) - 1)
    check_within("masses", models.mass, 0.0, 1.0)
    require(models.mass[len(question.models) :].sum() < 1, "masses")
    check_within("times", recent.time, -last, last)
    check_within("times", streams.busy_until, -last, last)
    require((np.diff(recent.time[:, INSTANT]) > 0).all() or question.block, "times")
    check_within("exponents", recent.parts, 0, WHOLE)
    check_within("exponents", recent.filled, 0, WHOLE - 1)
    check_within("overlaps", recent.overlap, 1, _MOST)
    check_within("payoffs", accounts.batch, -1.000001, 1.000001)
    for array in (models.rows, accounts.rows):
        check_within("counts", array, 0, _MOST)
    for array in (accounts.capital, accounts.latest, accounts.peak, models.peak):
        check_within("evidence", array, -_MOST, _MOST)
    check_within("evidence", models.latest, -2 * _HUGE, _MOST)
    for array in (models.loss, accounts.difference, streams.sums):
        check_within("totals", array, -_HUGE, _HUGE)
    require(len(streams.unit) <= MOST_STREAMS, "streams")
    for array in (accounts.typical, streams.unit, streams.sums[:, BOUND:]):
        check_within("bounds", array, 0.0, _HUGE)
    for array in (streams.squared_differences, streams.squared_bounds):
        check_within("squares", array, 0.0, 1e60)
