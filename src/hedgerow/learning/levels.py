"""The features that a cell of text or a time stands for. Each is 1 where it is present.

A key is a column's name and a level, as ("town", "Ayr"), or its name, a part and a level, as
("review", "word", "good") and ("day", "weekday", "6").
"""

import re
import zlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from hedgerow.numerics.arrays import Ints, Records, record_type
from hedgerow.tables.cells import is_text, label_text, tidy
from hedgerow.tables.source import Source
from hedgerow.tables.times import CLOCK, DAY, as_datetimes, read_times

Key = str | tuple[str, ...]  # A plain name is a column of numbers.
WORD = "word"
MOST_NAMED = 2**17  # Levels or words of one column. Later ones share `_BUCKETS` features.
_BUCKETS = 2**16
_FREE_TEXT = re.compile(r"\S+\s+\S+\s+\S+\s+\S")  # Four words or more.
_WORDS = re.compile(r"\w+|[^\w\s]")
_LONG_NUMBER = re.compile(r"\d{3,}")
_TIME_OF_DAY = r"^(\d\d?):\d\d(?::\d\d)?$"

# How the non-linear members see a feature: as a number, as one of its column's levels, as a level
# that has an order, or not at all.
NUMERIC, NOMINAL, ORDINAL, UNSEEN = range(4)
TRAITS = record_type(
    form=int,
    first=int,  # The first feature of its column, or of that part of its column.
    code=int,  # A hash of its key, below 2^31.
    rank=float,  # Of an ordinal level.
)


def key_name(key: Key) -> str:
    return key if isinstance(key, str) else f"{':'.join(key[:-1])}={key[-1]}"


def _hash(key: Sequence[str]) -> int:
    return zlib.crc32("\0".join(key).encode(errors="replace")) >> 1


def bucket(key: tuple[str, ...]) -> tuple[str, ...]:
    """Return the key that stands in for a level, once its column has too many."""
    return (*key[:-1], f"#{_hash(key) % _BUCKETS}")


def is_free_text(cell: str) -> bool:
    return _FREE_TEXT.match(cell) is not None


def word_keys(name: str, cell: str) -> list[tuple[str, ...]]:
    """A long number, such as a telephone's, rarely comes twice, so only its length is kept."""
    words = _WORDS.findall(_LONG_NUMBER.sub(lambda found: "0" * len(found[0]), cell.casefold()))
    return [(name, WORD, word) for word in dict.fromkeys(words)]


def calendar_keys(name: str, moment: Any) -> list[tuple[str, ...]]:
    """Return the keys of a date, a time of day, or both."""
    parts = {"hour": moment.hour} if hasattr(moment, "hour") else {}
    if hasattr(moment, "month"):
        parts |= {"weekday": moment.isoweekday(), "month": moment.month}
    return [(name, part, str(number)) for part, number in parts.items()]


def read_moments(source: Source, name: str, inferred: dict[str, str]) -> pl.Series:
    """Return a column's dates, or its times by the local clock, cut to the hour.

    `inferred` is what earlier tables have shown of the order of day and month, and may gain that.
    """
    column = source.frame[name]
    if not column.count():
        return column
    if is_text(column):
        hours = tidy(column).str.extract(_TIME_OF_DAY).cast(pl.Int64)
        if hours.null_count() == tidy(column).null_count():
            return (hours % 24 * 3600 * 10**9).cast(pl.Time)
    if column.dtype == pl.Time:
        return (column.dt.hour().cast(pl.Int64) * 3600 * 10**9).cast(pl.Time)
    times = read_times(replace(source, inferred=inferred), name, None)
    if times.kind == "numbers":
        raise source.error("it held dates, and now holds numbers", name)
    moments = as_datetimes(times.values[:, CLOCK] // (DAY / 24) * (DAY / 24))
    return moments.dt.date() if times.typed.dtype == pl.Date else moments


def level_text(column: pl.Series) -> pl.Series:
    """Only an empty cell is missing: "None" and "NA" are values that categories really have."""
    text = label_text(column)
    return text.set(text.fill_null("") == "", None)


def spread_lists(lists: Sequence[Sequence[int]], picks: Ints) -> tuple[Ints, Any]:
    """Give row i the list `lists[picks[i]]`. Return the row and the value of each entry."""
    lengths = np.array([*map(len, lists)], np.int64)
    flat = np.fromiter((entry for own in lists for entry in own), np.int32)
    counts = lengths[picks]
    shifts = (np.cumsum(lengths) - lengths)[picks] - (np.cumsum(counts) - counts)
    owners = np.repeat(np.arange(len(picks)), counts)
    return owners, flat[np.arange(len(owners)) + shifts[owners]]


def traits_of(keys: Sequence[Key], start: int, firsts: dict[Key, int]) -> Records:
    """Describe the features that are numbered from `start` on. `firsts` gains their new columns."""

    def traits(number: int, key: Key) -> tuple[int, int, int, float]:
        if isinstance(key, str):
            return NUMERIC, number, 0, 0.0
        first = firsts.setdefault(key[:-1], number)
        if len(key) == 2:
            return NOMINAL, first, _hash(key), 0.0
        return (
            (UNSEEN, first, 0, 0.0)
            if key[1] == WORD
            else (ORDINAL, first, _hash(key), float(key[2]))
        )

    return np.array([traits(number, key) for number, key in enumerate(keys, start)], TRAITS)
