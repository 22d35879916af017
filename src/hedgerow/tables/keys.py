"""Read a table's key columns, in forms in which equal keys are equal however they are spelt."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from hedgerow.numerics.arrays import Floats, Ints
from hedgerow.tables.cells import encode_labels, is_text, label_text, loose_text, tidy
from hedgerow.tables.clock_changes import unfolded
from hedgerow.tables.doubts import Doubt
from hedgerow.tables.options import TableOptions
from hedgerow.tables.ordering import sort_order
from hedgerow.tables.roles.columns import KeyColumns
from hedgerow.tables.source import Source
from hedgerow.tables.times import INSTANT, Kind, read_times

SAMPLE_ROWS, SAMPLE_SERIES = 5000, 200


class Keys(NamedTuple):
    series: Ints
    series_labels: pl.Series
    time: Floats  # See `times`.
    issued: Floats  # Likewise; no columns if there is none, and -inf for an empty cell.
    published: Floats  # Of the outcome. As `issued`, but one column at most.
    ids: pl.Series | None
    kind: Kind
    typed: pl.DataFrame  # The key columns, with text times parsed.


def read_keys(source: Source, columns: KeyColumns, options: TableOptions) -> Keys:
    n = source.frame.height
    time = read_times(source, columns.time, options.date_format)
    source.refuse(pl.Series(np.isnan(time.values[:, INSTANT])), columns.time, "is not a time")
    typed = {columns.time: time.typed}

    def moments(name: str | None, exact: bool) -> Floats:
        if name is None:
            return np.empty((n, 0))
        values, kind, typed[name] = read_times(source, name, options.date_format)
        empty = np.isnan(values[:, :1])
        if kind != time.kind and (exact or "numbers" in (kind, time.kind)) and not empty.all():
            raise source.error(f"it holds {kind}, but {columns.time!r} holds {time.kind}", name)
        return np.where(empty, np.full_like(time.values, -np.inf), values)

    issued, published = moments(columns.issued, True), moments(columns.published, False)[:, :1]
    series, labels = np.zeros(n, np.int64), pl.Series([""])
    if columns.series:
        series, labels = encode_labels(source, columns.series, options.spelling == "merge")
    ids = None
    if columns.id:
        codes, id_labels = encode_labels(source, [columns.id])
        ids = id_labels.gather(codes)
    else:
        time = unfolded(source, columns.time, time, series, issued if columns.issued else None)
    shown = pl.DataFrame([typed.get(name, source.frame[name]) for name in columns.keys])
    return Keys(series, labels, time.values, issued, published, ids, time.kind, shown)


def first_series(keys: Keys) -> Ints:
    """Return a sample: the first few series, or the start of one, as rows by series and time."""
    rows, time = np.arange(len(keys.series)), keys.time[:, INSTANT]
    if len(keys.series_labels) > 1:
        totals = np.bincount(keys.series)[:SAMPLE_SERIES].cumsum()
        rows = np.flatnonzero(keys.series <= np.searchsorted(totals[:-1], SAMPLE_ROWS))
        time = time[rows]
    if len(rows) > (most := 2 * SAMPLE_ROWS):
        in_front = time[:most].max() <= time[most:].min()
        rows = rows[:most] if in_front else rows[time <= np.partition(time, most)[most]]
    order = sort_order(keys.series[rows], SAMPLE_SERIES, keys.time[rows, INSTANT])
    return rows if order is None else rows[order]


def respelt(labels: pl.Series, known: pl.Series | None = None) -> pl.Series:
    """Return a label and one of `labels` that differ only in letter case or spaces, or neither."""
    every = labels if known is None else pl.concat([known, labels])
    if not every.str.contains(r"[^0-9a-z_|/-]").any():
        return labels.clear()
    loose = loose_text(every)
    again = (~loose.is_first_distinct()).tail(len(labels)).arg_true() + (len(every) - len(labels))
    return every[[loose.index_of(loose[again[0]]) or 0, again[0]]] if len(again) else labels.clear()


def spelling_doubt(what: str, pair: pl.Series, may_merge: bool = True) -> Iterator[Doubt]:
    if len(pair):
        merge = "if they are the same, give --spelling merge" if may_merge else "use one spelling"
        text = f"{what} {pair[1]!r} is also spelt {pair[0]!r}; {merge}"
        if pair.str.strip_chars().n_unique() > 1:
            text += "; if they differ, give --spelling keep"
        yield Doubt(text, {"spelling": "merge"} if may_merge else {})


def event_keys(source: Source, columns: KeyColumns, options: TableOptions) -> pl.DataFrame:
    """Return the columns "0", "1" and so on: the times, the series and the id."""
    times = filter(None, [columns.time, columns.issued])
    keys = [pl.Series(read_times(source, n, options.date_format).values[:, INSTANT]) for n in times]
    keys += [series_text(source.frame[name], options) for name in columns.series]
    keys += [label_text(source.frame[columns.id])] if columns.id else []
    return pl.DataFrame({str(i): column for i, column in enumerate(keys)})


def series_text(column: pl.Series, options: TableOptions) -> pl.Series:
    text = label_text(column)
    return loose_text(text) if options.spelling == "merge" else text


def first_rows(keys: pl.DataFrame) -> pl.Series:
    """Return, for each row, the position of the first row with the same keys."""
    return keys.with_row_index("row").select(pl.col("row").min().over(keys.columns)).to_series()


def same_cells(one: pl.Series, other: pl.Series) -> pl.Series:
    """Compare cells as text, and as numbers in case they are spelt differently."""
    texts = [label_text(column).str.replace(",", ".") for column in (one, other)]
    numbers = [text.cast(pl.Float64, strict=False) for text in texts]
    return (texts[0] == texts[1]) | (numbers[0] == numbers[1]).fill_null(False)


def first_filled(source: Source, name: str, first: pl.Series, cause: str) -> pl.Series:
    """Give each row the one value that the rows of its group hold, or refuse a second value."""
    column = filled(source.frame[name])
    groups = pl.DataFrame({"cell": column, "group": first})
    agreed = groups.select(pl.col("cell").first(ignore_nulls=True).over("group")).to_series()
    if (column != agreed).any():
        source.refuse(~same_cells(column, agreed), name, cause)
    return agreed.alias(name)


def filled(column: pl.Series) -> pl.Series:
    """Make null of every spelling of "missing"."""
    if is_text(column):
        return tidy(column)
    return column.fill_nan(None) if column.dtype.is_float() else column
