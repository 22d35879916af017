"""A ledger as a header and named arrays, and back."""

import math
import sys
from typing import Any, get_args

import polars as pl

from hedgerow.jobs.ledger import Ledger, Shape, blank_ledger
from hedgerow.statefile import (
    Arrays,
    check_indices,
    check_within,
    named_arrays,
    require,
    restored,
    restored_array,
)
from hedgerow.tables.forecast_table import LARGEST_VALUE
from hedgerow.tables.times import Kind

_LATEST_DATE = 8e18  # In microseconds, as far as Polars reaches.
_HABITS = {"decimal": (".", ","), "first": ("day", "month")}


def flatten_ledger(ledger: Ledger) -> tuple[dict[str, Any], Arrays]:
    header = {
        "shape": ledger.shape._asdict(),
        "experts": ledger.experts,
        "series": ledger.series_labels.to_list(),
        "ids": ledger.id_labels.to_list(),
    }
    arrays = named_arrays("rows", ledger.rows)
    return header, arrays | {"ledger/advice": ledger.advice, "ledger/forgotten": ledger.forgotten}


def rebuild_ledger(header: dict[str, Any], arrays: Arrays) -> Ledger:
    """Raise ValueError unless the arrays fit together."""
    shape = Shape(**header["shape"] | {"classes": tuple(header["shape"]["classes"])})
    blank = blank_ledger(shape, list(header["experts"]))
    series, ids = (pl.Series(header[name], dtype=pl.String) for name in ("series", "ids"))
    rows = restored("rows", blank.rows, arrays)
    check_indices(rows.series, len(series))
    check_indices(rows.id, len(ids))
    advice = restored_array("ledger/advice", blank.advice, arrays, int(rows.open.sum()))
    forgotten = restored_array("ledger/forgotten", blank.forgotten, arrays, len(series))
    ledger = Ledger(shape, header["experts"], rows, advice, forgotten, series, ids)
    _check(ledger)
    return ledger


def are_names(names: Any) -> bool:
    texts = isinstance(names, list) and all(isinstance(name, str) for name in names)
    return texts and len(set(names)) == len(names)


def latest_time(shape: Shape) -> float:
    return sys.float_info.max if shape.kind == "numbers" else _LATEST_DATE


def _check(ledger: Ledger) -> None:
    shape, rows, last = ledger.shape, ledger.rows, latest_time(ledger.shape)
    for names in (ledger.experts, [*shape.classes]):
        require(are_names(names) and names == sorted(names), "names")
    require(shape.kind in get_args(Kind) and isinstance(shape.series, int), "keys")
    require(all(isinstance(flag, bool) for flag in (shape.issued, shape.id)), "keys")
    for labels in (ledger.series_labels, ledger.id_labels):
        require(not labels.has_nulls() and labels.n_unique() == len(labels), "labels")
    check_within("times", rows.time, -last, last)
    check_within("times of issue", rows.issued, -last, last, -math.inf)
    check_within("forgotten times", ledger.forgotten, -last, last, -math.inf)
    check_within("forecasts", ledger.advice, -LARGEST_VALUE, LARGEST_VALUE, math.nan)
    check_within("outcomes", rows.outcome, -LARGEST_VALUE, LARGEST_VALUE, math.nan)


def checked_habits(habits: Any) -> dict[str, str]:
    for name, habit in habits.items():
        require(habit in _HABITS.get(name.rpartition("/")[2], ()), "habits")
    return dict(habits)
