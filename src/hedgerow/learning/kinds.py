"""What each column of a table holds: numbers, categories, text, or times."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence

import polars as pl

from hedgerow.errors import InputError
from hedgerow.learning.levels import read_moments
from hedgerow.tables.cells import is_text, mostly_numbers, parse_numbers, tidy
from hedgerow.tables.source import Source, folded
from hedgerow.tables.times import holds_serial_dates

# A cell of TEXT is a category if it is short, and else gives its words. TIME is not used.
NUMBER, CATEGORY, TEXT, WORDS = "number", "category", "text", "words"
CALENDAR, TIME = "calendar", "time"
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = rf"\d{{1,4}}[-/.]\d{{1,2}}[-/.]\d{{1,4}}|(\d\d?[- ]{_MONTH}|{_MONTH} \d\d?,?)[- ]\d{{2,4}}"
DATE_OR_TIME = re.compile(rf"(?i)^(({_DATE})([ T]\d.*)?|\d{{1,2}}:\d\d(:\d\d)?)$")


def check_spelling(names: Collection[str], known: Iterable[str]) -> None:
    """Refuse a new column that looks like one which has gone: its values would be lost."""
    gone = {folded(name): name for name in known if name not in names}
    for name in names if gone else ():
        if folded(name) in gone and name not in known:
            old = gone[folded(name)]
            raise InputError(f"the column {name!r} is new, and {old!r} is absent; rename it")


def time_kind(source: Source, name: str, inferred: dict[str, str]) -> str:
    """Dates that can be read in two ways, and durations, say nothing of the calendar."""
    try:
        read_moments(source, name, inferred)
    except InputError:
        return TIME
    return CALENDAR


def read_numbers(
    source: Source,
    names: Sequence[str],
    known: Mapping[str, str],
    declared: Mapping[str, str],
    decimal: str | None,
    inferred: dict[str, str],
) -> tuple[pl.DataFrame, dict[str, str]]:
    """Return the numeric columns, and the kinds of the columns that are not yet `known`."""
    kinds = {}
    for name in names:
        dtype = source.frame.schema[name]
        if dtype.is_nested() or dtype in (pl.Object, pl.Binary):
            raise source.error(f"its type, {dtype}, is neither numbers nor text", name)
        if name in known:
            continue
        if name in declared or dtype in (pl.Categorical, pl.Enum):
            kinds[name] = declared.get(name, CATEGORY)
        elif dtype.is_temporal():
            kinds[name] = time_kind(source, name, inferred)
    doubtful = [name for name in names if known.get(name, kinds.get(name, NUMBER)) == NUMBER]
    if not doubtful:
        return pl.DataFrame(), kinds
    numbers, faults = parse_numbers(source, doubtful, decimal)
    for name in doubtful:
        column = source.frame[name]
        if name in faults:
            words = name not in known and is_text(column)
            if words and tidy(column).str.contains(DATE_OR_TIME.pattern).all():
                kinds[name] = time_kind(source, name, inferred)
            elif words and not mostly_numbers(column):
                kinds[name] = TEXT
            else:
                cause = "is not a number; correct it, or name the column with --categories"
                source.refuse(faults[name], name, cause)
        elif name not in known and numbers[name].is_not_nan().any():
            serial = holds_serial_dates(source, name, numbers[name])
            kinds[name] = time_kind(source, name, inferred) if serial else NUMBER
    kept = [name for name in doubtful if kinds.get(name, known.get(name)) == NUMBER]
    return numbers[kept] if kept else pl.DataFrame(), kinds
