"""Forecasts that are class labels: notice them, and turn them into numbers that only match."""

from collections.abc import Iterator, Mapping, Sequence
from hashlib import blake2b

import numpy as np
import polars as pl

from hedgerow.errors import listed
from hedgerow.numerics.arrays import Flags, Floats
from hedgerow.tables.cells import blanked, first_appearances, is_text, label_text, mostly_numbers
from hedgerow.tables.doubts import Doubt
from hedgerow.tables.source import Source

_FEWEST_ROWS, _MOST_ROWS = 10, 1000  # To judge columns by.
_SPELLINGS = {"true": "1", "false": "0"}
_EMPTY = ("", "NA", "NaN", "nan")  # "none" and "null" may well be classes.


def _code(label: str | None) -> float:
    if label is None or label in _EMPTY:
        return np.nan
    whole = label.removesuffix(".0")
    text = _SPELLINGS.get(label.lower(), whole if whole.lstrip("-").isdecimal() else label)
    return int.from_bytes(blake2b(text.encode(), digest_size=6).digest(), "big") // 4


def label_codes(source: Source, name: str, n_rows: int | None = None) -> Floats:
    """Return a whole number for each cell's label, the same in every table; NaN if it is empty."""
    column = source.frame[name][:n_rows]
    if column.dtype.is_nested() or column.dtype == pl.Object:
        raise source.error(f"it holds {column.dtype}, not labels", name)
    text = blanked(label_text(column), source.missing).fill_null("")
    firsts, places = first_appearances(text)
    return np.array([*map(_code, text.gather(firsts))], np.float64)[places]


def _share(flags: Flags, codes: Floats) -> float:
    return float(flags.sum() / max((~np.isnan(codes)).sum(), 1))


def non_labels(values: Mapping[str, Floats], outcome: Floats) -> dict[str, str]:
    """Return the columns that seem to hold no predicted labels, each with the reason."""
    known = ~np.isnan(outcome)
    classes, reasons = np.unique(outcome[known]), {}
    for name, codes in values.items():
        own = codes[known & ~np.isnan(codes)]
        # With very many classes, a wrong label need not be the outcome of any other row.
        least = 0.5 if 5 * len(classes) <= len(own) else 1 / max(len(own), 1)
        if len(own) >= _FEWEST_ROWS and np.isin(own, classes).mean() < least:
            reasons[name] = "holds other labels than the outcomes"
    return reasons


def _holds_numbers(column: pl.Series) -> bool:
    return mostly_numbers(column) if is_text(column) else column.dtype.is_numeric()


def _whole_numbers(column: pl.Series) -> bool:
    if not _holds_numbers(column):
        return False
    numbers = (
        (column.cast(pl.String) if is_text(column) else column)
        .cast(pl.Float64, strict=False)
        .fill_nan(None)
        .drop_nulls()
    )
    return bool(len(numbers) and (numbers == numbers.round()).all())


def label_doubts(source: Source, names: Sequence[str], target: str) -> Iterator[Doubt]:
    """Ask whether the columns `names` predict classes, if they often equal the outcome."""
    column = source.frame[target][:_MOST_ROWS]
    words = is_text(column) and not mostly_numbers(column)
    if not (words or _whole_numbers(column)):
        return
    outcome, head = label_codes(source, target, _MOST_ROWS), source.frame.head(_MOST_ROWS)
    alike = [own.name for own in head.select(names) if (is_text if words else _whole_numbers)(own)]
    codes = {name: label_codes(source, name, _MOST_ROWS) for name in alike}
    hits = [name for name, own in codes.items() if _share(own == outcome, own + outcome) >= 0.2]
    counts = np.unique(outcome[~np.isnan(outcome)], return_counts=True)[1]
    numeric = (own for own in head.select(names) if _holds_numbers(own))
    if len(hits) <= (0 if words else sum(own.name not in codes for own in numeric)):
        return  # Beside forecasts with fractions, whole ones are a naive forecast of counts.
    # With only two numbers, every loss is a multiple of the error rate.
    seen = np.concatenate([outcome, *(codes[name] for name in hits)])
    several = len(np.unique(seen[~np.isnan(seen)])) > 2
    text = f"{listed(hits, 4)} often {'equals' if len(hits) == 1 else 'equal'} the outcome exactly"
    if words:
        yield Doubt(f"{text}. To test predicted labels, give --loss accuracy", {"loss": "accuracy"})
    elif several and counts.sum() >= _FEWEST_ROWS:
        yield Doubt(
            f"{text}, in whole numbers. If these are class labels, give --loss accuracy;"
            " if they are quantities, --loss absolute",
            # Counts that are often hit exactly are mostly 0.
            {"loss": "absolute" if 2 * counts.max() > counts.sum() else "accuracy"},
        )
