"""A Monitor's memory as a header and named arrays, and back.

A checksum notices accidents. The checks here also hold for a state that another program wrote:
compiled code takes indices from these numbers, and a NaN would silence a test for good.
"""

import math
import sys
from dataclasses import asdict
from typing import Any, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from hedgerow.evidence.pacing import WHOLE
from hedgerow.evidence.plain_mean import BOUND, MOST_STREAMS
from hedgerow.forecasts.comparison import quantiles
from hedgerow.forecasts.comparison.book import LAG, Book, blank_book, count_pairs
from hedgerow.forecasts.comparison.question import AUTO, QUANTILES, Question
from hedgerow.forecasts.ledger import Ledger
from hedgerow.forecasts.ledger_state import flatten_ledger, rebuild_ledger
from hedgerow.losses import PROBABILITY_LOSSES
from hedgerow.statefile import Arrays, named_arrays, restored, restored_array
from hedgerow.tables.columns import ColumnOptions
from hedgerow.tables.forecast_table import LARGEST_VALUE
from hedgerow.tables.times import INSTANT, Kind

_BUNDLES = ("models", "accounts", "recent", "streams")
_LISTS = ("series", "experts", "exclude")
_HABITS = {"decimal": (".", ","), "first": ("day", "month")}
_HUGE, _MOST = 1e300, 2**53
_LATEST_DATE = 8e18  # In microseconds, as far as Polars reaches.
_SHOWN_DATES = -6.2135e16, 2.53402e17  # The years 1 to 9999, as far as Python does.


class Memory(NamedTuple):
    ledger: Ledger
    models: list[str]
    book: Book  # As it stands after the last final round.
    sealed: float
    issued: str | None  # That column's name, which a table of outcomes alone lacks.


def flatten(memory: Memory) -> tuple[dict[str, Any], Arrays]:
    (ledger, arrays), book = flatten_ledger(memory.ledger), memory.book
    for name in _BUNDLES:
        arrays |= named_arrays(name, getattr(book, name))
    arrays |= {"sources": book.sources, "counters": book.counters}
    arrays["sealed"] = np.array([memory.sealed])
    return {"ledger": ledger, "models": memory.models, "issued": memory.issued}, arrays


def rebuild(header: dict[str, Any], arrays: Arrays, question: Question) -> Memory:
    """Raise ValueError unless the parts fit together, and hold what a run could have left."""
    ledger, models = rebuild_ledger(header["ledger"], arrays), header["models"]
    _check_names(ledger, models, question)
    blank, n_models = blank_book(ledger), len(models)
    book = Book(
        restored("models", blank.models, arrays, n_models),
        restored("accounts", blank.accounts, arrays, count_pairs(question, n_models)),
        restored("recent", blank.recent, arrays),
        restored("streams", blank.streams, arrays),
        restored_array("sources", blank.sources, arrays, 2),
        restored_array("counters", blank.counters, arrays, 3),
    )
    sealed = restored_array("sealed", np.zeros(1), arrays, 1)
    dated = ledger.shape.kind != "numbers"
    last = _LATEST_DATE if dated else sys.float_info.max
    _within("times", book.models.crossed, *_SHOWN_DATES if dated else (-last, last), math.nan)
    _within("sealed", sealed, -last, last, -math.inf)
    _check_ledger(ledger, question, last)
    _check_book(book, question, last)
    require(isinstance(header["issued"], str if ledger.shape.issued else type(None)), "keys")
    return Memory(ledger, models, book, float(sealed[0]), header["issued"])


def require(holds: object, what: str) -> None:
    if not holds:
        raise ValueError(f"no run leaves such {what}")


def _within(
    name: str, array: NDArray[Any], low: float, high: float, blank: float | None = None
) -> None:
    """`blank` is a value that stands for none."""
    if array.size and not low <= array.min() <= array.max() <= high:
        strays = array[~((array >= low) & (array <= high))]
        excused = blank is not None and np.array_equal(strays, np.full_like(strays, blank), True)
        require(excused, name)


def check_reading(columns: ColumnOptions, habits: Any) -> None:
    for name, given in asdict(columns).items():
        kinds = tuple if name in _LISTS else str | int if name == "sheet" else str
        require(given is None or isinstance(given, kinds), "options")
    for name, habit in habits.items():
        require(habit in _HABITS.get(name.rpartition("/")[2], ()), "habits")


def _check_names(ledger: Ledger, models: Any, question: Question) -> None:
    shape, named = ledger.shape, [*question.models]
    for names in (models, ledger.experts, [*shape.classes]):
        texts = isinstance(names, list) and all(isinstance(name, str) for name in names)
        require(texts and len(set(names)) == len(names), "names")
    require(all([*names] == sorted(names) for names in (ledger.experts, shape.classes)), "names")
    require(models[: len(named)] == named and {*models} == {*named, *ledger.experts}, "models")
    require(ledger.experts and (len(named) < 2 or len(models) == 2), "models")
    require(shape.kind in get_args(Kind) and isinstance(shape.series, int), "keys")
    require(all(isinstance(flag, bool) for flag in (shape.issued, shape.id)), "keys")
    for labels in (ledger.series_labels, ledger.id_labels):
        require(not labels.has_nulls() and labels.n_unique() == len(labels), "labels")


def _check_ledger(ledger: Ledger, question: Question, last: float) -> None:
    rows, shape = ledger.rows, ledger.shape
    question.timing.check(shape.kind, shape.issued)
    _within("times", rows.time, -last, last)
    _within("times of issue", rows.issued, -last, last, -math.inf)
    _within("forgotten times", ledger.forgotten, -last, last, -math.inf)
    _within("marks", rows.forecast, 0.0, 0.0, math.nan)
    known = rows.outcome[~np.isnan(rows.outcome)]
    if question.loss in PROBABILITY_LOSSES:
        _within("probabilities", ledger.advice, 0.0, 1.0, math.nan)
        require(np.isin(known, range(max(shape.width, 2))).all(), "classes")
    else:
        _within("forecasts", ledger.advice, -LARGEST_VALUE, LARGEST_VALUE, math.nan)
        _within("outcomes", known, *question.bounds or (-LARGEST_VALUE, LARGEST_VALUE))
        require(not shape.classes and not (question.loss == AUTO and len(known)), "a loss")
    if question.loss == QUANTILES:
        levels = quantiles.levels(ledger.series_labels)
        require(len(levels) and ((levels >= 0) & (levels <= 1)).all(), "levels")


def _check_book(book: Book, question: Question, last: float) -> None:
    models, accounts, recent, streams, sources, counters = book
    _within("counters", counters, 0, _MOST)
    _within("counters", counters[LAG:], 1, _MOST)
    _within("sources", sources, -_MOST, len(recent.parts) - 1)
    _within("masses", models.mass, 0.0, 1.0)
    require(models.mass[len(question.models) :].sum() < 1, "masses")
    _within("times", recent.time, -last, last)
    _within("times", streams.busy_until, -last, last)
    require((np.diff(recent.time[:, INSTANT]) > 0).all() or question.block, "times")
    _within("exponents", recent.parts, 0, WHOLE)
    _within("exponents", recent.filled, 0, WHOLE - 1)
    _within("overlaps", recent.overlap, 1, _MOST)
    _within("payoffs", accounts.batch, -1.000001, 1.000001)
    for array in (models.rows, accounts.rows):
        _within("counts", array, 0, _MOST)
    for array in (accounts.capital, accounts.latest, accounts.peak, models.peak):
        _within("evidence", array, -_MOST, _MOST)
    _within("evidence", models.latest, -2 * _HUGE, _MOST)
    for array in (models.loss, accounts.difference, streams.sums):
        _within("totals", array, -_HUGE, _HUGE)
    require(len(streams.unit) <= MOST_STREAMS, "streams")
    for array in (accounts.typical, streams.unit, streams.sums[:, BOUND:]):
        _within("bounds", array, 0.0, _HUGE)
    for array in (streams.squared_differences, streams.squared_bounds):
        _within("squares", array, 0.0, 1e60)
