"""Read a column of times as numbers that sort.

A column becomes an array of shape (rows, 1), or (rows, 2) if it has a time zone. Column INSTANT
orders the rows, and column CLOCK, the local wall clock, decides what a calendar day is. Dates
are microseconds since 1970, and plain numbers stand for themselves.
"""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from hedgerow.numerics.arrays import Floats
from hedgerow.tables.cells import columns_of_labels, is_text, positions, tidy
from hedgerow.tables.source import Source

INSTANT, CLOCK = 0, -1
DAY = 86_400e6
Kind = Literal["numbers", "dates", "dates with a time zone"]

_MONTH = "[A-Za-z]{3,9}"
_MONTH_AND_YEAR = rf"{_MONTH}-\d\d"
# The shape of a date, once its separators are dashes, and what it may mean.
_DATE_FORMATS = {
    r"\d{4}-\d\d?-\d\d?": ["%Y-%m-%d"],
    r"\d\d?-\d\d?-\d{4}": ["%d-%m-%Y", "%m-%d-%Y"],
    r"\d\d?-\d\d?-\d\d": ["%d-%m-%y", "%m-%d-%y"],
    rf"\d\d?-{_MONTH}-\d{{4}}": ["%d-%B-%Y"],
    rf"\d\d?-{_MONTH}-\d\d": ["%d-%B-%y"],
    rf"{_MONTH}-\d\d?-\d{{4}}": ["%B-%d-%Y"],
    rf"{_MONTH}-\d{{4}}": ["%B-%Y"],
    _MONTH_AND_YEAR: ["%B-%y"],
    r"\d{4}-\d\d?": ["%Y-%m"],
    r"\d\d?-\d{4}": ["%m-%Y"],
    r"\d{4}-W\d\d": ["%G-W%V"],
}
_FULL_DATES = [shape for shape, layouts in _DATE_FORMATS.items() if "%d" in layouts[0]]
_SERIAL_DAYS = (25_569, 73_051)  # The years 1970 to 2100, as spreadsheets number their days.
_WEEKDAY = "(mon|tue|wed|thu|fri|sat|sun)[a-z]*"
_PARTS = (
    r"^(?<date>.+?)(?:[T ,]+(?<hour>\d\d?):(?<minute>\d\d)(?::(?<second>\d\d(?:\.\d+)?))?"
    r" ?(?<half>[AaPp][Mm])? ?(?<zone>Z|UTC|[+-]\d\d(?::?\d\d)?)?)?$"
)
# A range stands for its start. A weekly pandas Period is spelt 2024-01-01/2024-01-07.
_RANGE = r"^(.{7,}?\d(?: ?[AaPp][Mm]|Z)?) (?:-|\u2013|to) .*\d.*$|^(\d{4}-\d\d-[^/]+)/\d{4}-.*$"
_LIKE_A_DATE = (
    r"(?i)^(\pL{3,9},? )?(\d{4}[-/.]\d\d?[-/.]\d|(19|20)\d\d(-\d\d$|[- ]?[QW]\d|[01]\d[0-3]\d$)"
    r"|\d\d?[-/.]\d\d?[-/.]\d\d|Q\d[- ]\d{4}$|\d\d?/\d{4}$"
    r"|(\d\d?[- ])?(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?[- ]\d)"
)
_ADVICE = "give its layout with --date-format, as in %d/%m/%Y"


class Times(NamedTuple):
    values: Floats  # NaN where the cell is empty.
    kind: Kind
    typed: pl.Series  # The column with a proper type, for results.


def to_microseconds(column: pl.Series) -> Floats:
    ticks = column.to_physical().cast(pl.Float64).to_numpy()
    if not isinstance(column.dtype, pl.Datetime):
        return np.asarray(ticks * DAY)
    if column.dtype.time_unit == "ns":  # Nanoseconds since 1970 do not fit a float.
        whole = column.to_physical()
        return ((whole // 1000).cast(pl.Float64) + whole % 1000 / 1000).to_numpy()
    return ticks * 1000 if column.dtype.time_unit == "ms" else ticks


def as_datetimes(microseconds: Floats) -> pl.Series:
    return pl.Series(microseconds, nan_to_null=True).cast(pl.Int64).cast(pl.Datetime("us"))


def _read_dates(dashed: pl.Series, shapes: list[str], month_first: bool) -> pl.Series:
    dates = pl.repeat(None, len(dashed), dtype=pl.Date, eager=True)
    for shape in shapes:
        layout = _DATE_FORMATS[shape][-1 if month_first else 0]
        cells = dashed.set(~dashed.str.contains(f"^{shape}$"), None)
        if "%d" not in layout:
            cells, layout = cells + "-1", layout + ("-%u" if "%V" in layout else "-%d")
        dates = dates.fill_null(cells.str.to_date(layout, strict=False))
    return dates


def _dates(source: Source, name: str, text: pl.Series) -> pl.Series:
    """Parse dates, refusing any that could be read in two ways."""
    distinct = text.drop_nulls().unique(maintain_order=True)
    dashed = distinct.str.replace_all(r"[-/., 年月日]+", "-").str.strip_chars("-")
    dashed = dashed.str.replace(rf"(?i)^{_WEEKDAY}-", "").str.replace(r"(\d)(st|nd|rd|th)-", "$1-")
    dashed = dashed.str.replace(r"^(\d{4})Q", "$1-Q").str.replace(r"^(Q\d)-(\d{4})$", "$2-$1")
    dashed = dashed.str.replace_many(["-Q1", "-Q2", "-Q3", "-Q4"], ["-1", "-4", "-7", "-10"])
    dashed = dashed.str.replace(r"^(\d{4})(\d\d)(\d\d)$", "$1-$2-$3").str.replace("Sept-", "Sep-")
    shapes = [shape for shape in _DATE_FORMATS if re.fullmatch(shape, dashed[0])]
    if not shapes:
        cause = f"is not a number or a known spelling of a date; {_ADVICE}"
        source.refuse(text.is_not_null(), name, cause)
    dates = _read_dates(dashed, shapes, month_first=False)
    if shapes == [_MONTH_AND_YEAR] and not (dates.is_sorted() or dates.is_sorted(descending=True)):
        source.refuse(text.is_not_null(), name, f"may end in a year or a day; {_ADVICE}")
    if dates.has_nulls() and shapes[0] in _FULL_DATES:  # Several files may spell them apart.
        shapes = [shape for shape in _FULL_DATES if dashed.str.contains(f"^{shape}$").any()]
        dates = _read_dates(dashed, shapes, month_first=False)
    if any(len(_DATE_FORMATS[shape]) > 1 for shape in shapes):
        readings = {"day": dates, "month": _read_dates(dashed, shapes, month_first=True)}
        best, other = sorted(readings, key=lambda order: readings[order].null_count())
        if not readings[other].has_nulls() and "first" not in source.inferred:
            differing = distinct.filter(readings[best] != readings[other]).implode()
            cause = f"may have the day or the month first; {_ADVICE}"
            source.refuse(text.is_in(differing), name, cause)
        elif readings[best].null_count() < readings[other].null_count():
            source.inferred["first"] = best
        dates = readings[source.inferred.get("first", best)]
    return text.replace_strict(distinct, dates, default=None, return_dtype=pl.Date)


def _from_text(source: Source, name: str, text: pl.Series) -> tuple[pl.Series, Floats | None]:
    """Return wall-clock times, and their offsets from UTC if the text gives any."""
    parts = text.str.replace(_RANGE, "$1$2").str.extract_groups(_PARTS).struct.unnest()
    dates = _dates(source, name, parts["date"])
    if parts["hour"].null_count() == len(text):
        return dates, None
    hour, minute, second = (
        pl.col(part).cast(pl.Float64).fill_null(0) for part in ("hour", "minute", "second")
    )
    afternoon = pl.col("half").str.to_lowercase() == "pm"
    valid = (hour <= 24) & (minute < 60) & (second < 61)
    hour = pl.when(afternoon.is_null()).then(hour).otherwise(hour % 12 + 12 * afternoon)
    since_midnight = pl.when(valid).then(((hour * 60 + minute) * 60 + second) * 1e6).round()
    clock = as_datetimes(to_microseconds(dates) + parts.select(since_midnight)[:, 0].to_numpy())
    zone = parts["zone"]
    if zone.null_count() == len(text):
        return clock, None
    source.refuse(zone.is_null() & clock.is_not_null(), name, "has no time zone, but others do")
    digits = zone.str.replace("Z|UTC", "+00").str.replace(":", "").str.pad_end(5, "0")
    offset = digits.cast(pl.Float64).to_numpy()
    return clock, np.sign(offset) * (abs(offset) // 100 * 60 + abs(offset) % 100) * 60e6


def _parse(source: Source, name: str, layout: str | None) -> tuple[pl.Series, Floats | None]:
    column = source.frame[name]
    if layout is None:
        whole = column.cast(pl.String).cast(pl.Int64, strict=False)
        if whole.null_count() == column.null_count():
            return whole, None
    # Panels repeat their times, so each distinct spelling is parsed once.
    first = column.is_first_distinct()
    spellings, text = column.filter(first).cast(pl.String), tidy(column.filter(first))
    few = source.rows(first.arg_true(), spellings.to_frame(), source.spelt)
    offsets = None
    if layout is not None:
        typed = text.str.to_datetime(layout, strict=False, time_unit="us")
        if typed.has_nulls() and "%d-%m" not in layout.partition("%Y")[2]:
            # Another file of the same job may have dates in the standard form.
            standard = text.set(~text.str.contains(r"^\d{4}-\d\d-\d\d").fill_null(False), None)
            if standard.count() and typed.count():
                typed = typed.fill_null(standard.str.to_datetime(strict=False).cast(typed.dtype))
    elif text.drop_nulls().head(1).cast(pl.Float64, strict=False).is_not_null().all():
        typed = text.cast(pl.Float64, strict=False)
    else:
        typed, offsets = _from_text(few, name, text)
    like = "like the others" if layout is None else f"in the layout {layout}"
    few.refuse(typed.is_null() & text.is_not_null(), name, f"is not a time {like}")
    index = positions(column.cast(pl.String).fill_null("\0"), spellings.fill_null("\0"))
    return typed.gather(index), None if offsets is None else offsets[index]


def like_dates(text: pl.Series) -> pl.Series:
    return text.str.contains(_LIKE_A_DATE)


def _first_cells(column: pl.Series) -> pl.Series:
    return tidy(column.head(200)).drop_nulls()


def columns_of_dates(frame: pl.DataFrame, names: Sequence[str]) -> list[str]:
    """Return those columns that are typed as dates, or begin with text that looks like dates."""

    def dated(column: pl.Series) -> bool:
        if not (is_text(column) or (column.dtype.is_integer() and (column[:1] > 1e7).any())):
            return column.dtype in (pl.Date, pl.Datetime)
        cells = _first_cells(column)
        return bool(len(cells) and like_dates(cells).all())

    return [name for name in columns_of_labels(frame, names) if dated(frame[name])]


def holds_time_of_day(column: pl.Series) -> bool:
    clock = is_text(column) or column.dtype == pl.Time
    return clock and bool(_first_cells(column)[:1].str.contains(r"^\d\d?:\d\d").any())


def holds_serial_dates(source: Source, name: str, column: pl.Series) -> bool:
    """Tell whether a text file's column holds dates that a spreadsheet saved as day numbers."""
    named = source.separator and "date" in name.lower() and column.dtype.is_numeric()
    return bool(named and column.count() and column.is_between(*_SERIAL_DAYS).all())


def read_times(source: Source, name: str, layout: str | None) -> Times:
    column, offsets = source.frame[name], None
    if is_text(column) or (layout and column.dtype.is_integer()):
        try:
            column, offsets = _parse(source, name, layout)
        except pl.exceptions.PolarsError as error:
            cause = str(error).partition("\n")[0]
            raise source.error(f"cannot be read as times: {cause}", name) from None
        column = column.alias(name)
    if column.dtype.is_integer() and column.is_between(1900_01_01, 2199_12_31).all():
        dates = column.cast(pl.String).str.to_date("%Y%m%d", strict=False)
        column = dates if dates.null_count() == column.null_count() < len(column) else column
    if holds_serial_dates(source, name, column):
        seconds = ((column.cast(pl.Float64) - _SERIAL_DAYS[0]) * 86_400).round().to_numpy()
        moments = as_datetimes(seconds * 1e6).alias(name)
        column = moments.dt.date() if column.dtype.is_integer() else moments
    if column.dtype.is_numeric() or column.dtype == pl.Null:
        values = column.cast(pl.Float64).to_numpy()
        source.refuse(pl.Series(np.isinf(values)), name, "is not a time")
        if (abs(values) > 2**53).any() and column.n_unique() > pl.Series(values).n_unique():
            raise source.error("these times differ only beyond 15 digits; make them dates", name)
        return Times(values[:, None], "numbers", column)
    if column.dtype not in (pl.Date, pl.Datetime):
        raise source.error(f"times must be numbers, dates or text, not {column.dtype}", name)
    values = to_microseconds(column)
    if offsets is not None:
        typed = as_datetimes(values - offsets).dt.replace_time_zone("UTC").alias(name)
        return Times(np.column_stack([values - offsets, values]), "dates with a time zone", typed)
    if getattr(column.dtype, "time_zone", None):
        clock = to_microseconds(column.dt.replace_time_zone(None))
        return Times(np.column_stack([values, clock]), "dates with a time zone", column)
    return Times(values[:, None], "dates", column)
