"""A ledger as a header and named arrays, and back."""

from typing import Any

import polars as pl

from hedgerow.forecasts.ledger import Ledger, Shape, blank_ledger
from hedgerow.statefile import Arrays, check_indices, named_arrays, restored, restored_array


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
    return Ledger(shape, blank.experts, rows, advice, forgotten, series, ids)
