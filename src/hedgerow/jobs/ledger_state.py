"""Restore a saved ledger and reader, and check that a run could have left them."""

import math
import sys
from typing import Any, get_args

import numpy as np
import polars as pl

from hedgerow.jobs.ledger import Ledger, Shape, blank_ledger
from hedgerow.state import Saved, check_indices, check_within, flatten, require, restore, saved_form
from hedgerow.tables.forecast_table import LARGEST_VALUE
from hedgerow.tables.options import TableOptions
from hedgerow.tables.reader import INFERRED, Reader
from hedgerow.tables.times import Kind

_LATEST_DATE = 8e18  # In microseconds, as far as Polars reaches.

saved_form.register(pl.Series, pl.Series.to_list)


def ledger_from_version_1(header: Saved, arrays: Saved) -> Saved:
    """Take a ledger's entries out of the two places where format 1 kept them, and return it."""
    ledger = {name: header.pop(name) for name in ("shape", "experts")}
    ledger |= {"series_labels": header.pop("series"), "id_labels": header.pop("ids")}
    rows = arrays.pop("rows")
    rows["published"] = rows["ends"] = np.zeros((len(rows["open"]), 0))
    return ledger | {"rows": rows, **arrays.pop("ledger")}


def restore_ledger(saved: Saved) -> Ledger:
    """Raise ValueError unless the parts fit together."""
    shape = restore(Shape("numbers", 0, False, False, ()), saved["shape"])
    blank = blank_ledger(shape, saved["experts"])
    series, ids = (pl.Series(saved[f"{key}_labels"], dtype=pl.String) for key in ("series", "id"))
    published = np.zeros((0, min(saved["rows"]["published"].shape[1], 1)))
    ends = np.zeros((0, saved["rows"]["ends"].shape[1]))
    rows = restore(blank.rows._replace(published=published, ends=ends), saved["rows"])
    check_indices(rows.series, len(series))
    check_indices(rows.id, len(ids))
    advice = restore(blank.advice, saved["advice"], int(rows.open.sum()))
    forgotten = restore(blank.forgotten, saved["forgotten"], len(series))
    ledger = Ledger(shape, blank.experts, rows, advice, forgotten, series, ids)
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
    require(shape.kind in get_args(Kind), "keys")
    for labels in (ledger.series_labels, ledger.id_labels):
        require(not labels.has_nulls() and labels.n_unique() == len(labels), "labels")
    check_within("times", rows.time, -last, last)
    check_within("times of issue", rows.issued, -last, last, -math.inf)
    check_within("times of publication", rows.published, -last, last, -math.inf)
    check_within("forgotten times", ledger.forgotten, -last, last, -math.inf)
    check_within("forecasts", ledger.advice, -LARGEST_VALUE, LARGEST_VALUE, math.nan)
    check_within("outcomes", rows.outcome, -LARGEST_VALUE, LARGEST_VALUE, math.nan)


def reader_from_version_1(saved: Saved, by_level: bool, strict: bool) -> None:
    """Format 1 had no undeclared timing, so these jobs are never asked for theirs."""
    inferred = saved.pop("habits")
    inferred |= {"layout": "levels"} if by_level else {}
    inferred |= {"issue": "before"} if strict else {}
    options = flatten(TableOptions().changed(**saved.pop("columns"))).header
    saved["reader"] = {"options": options, "timed": True, "inferred": inferred}


def restore_reader(saved: Saved) -> Reader:
    given = {name: None if value == [] else value for name, value in saved["options"].items()}
    reader = restore(Reader(), saved, options=TableOptions().changed(**given))
    require(flatten(reader.options).header == saved["options"], "options")
    for name, value in reader.inferred.items():
        require(value in INFERRED.get(name.rpartition("/")[2], ()), "formats")
    return reader
