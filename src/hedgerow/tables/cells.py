"""Turn cells into numbers and labels."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from hedgerow.numerics.arrays import Ints
from hedgerow.tables.source import Source

_MISSING = ["", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "\\n", "-", "–", "."]  # noqa: RUF001
_FULL_WIDTH = {chr(ord(sign) + 0xFEE0): sign for sign in "0123456789.,+-"}
_GROUPING = "' \u00a0\u202f\u2019"
# How a number may be spelt, by its decimal mark.
_SPELLINGS = {
    mark: rf"^[+-]?(\d*|[1-9]\d{{0,2}}([{other}{_GROUPING}]\d{{3}})+)([{mark}]\d*)?([eE][+-]?\d+)?$"
    for mark, other in (".,", ",.")
}


def is_text(column: pl.Series) -> bool:
    return column.dtype in (pl.String, pl.Categorical, pl.Enum)


def tidy(column: pl.Series) -> pl.Series:
    """Return text without padding, and with every spelling of "missing" as null."""
    text = column.cast(pl.String).str.strip_chars().str.replace("\u2212", "-")
    return text.set(text.str.to_lowercase().is_in(_MISSING).fill_null(False), None)


def _plain(column: pl.Series) -> pl.Series:
    """Tidy numbers, and undo full-width digits, currency signs and accountants' negatives."""
    text = tidy(column)
    if not text.str.contains(r"[^0-9.,-]|-$").any():
        return text
    text = text.str.replace_many(_FULL_WIDTH).str.replace(r"^([(-]?)\p{Sc}\s?|\s?\p{Sc}$", "$1")
    return text.str.replace(r"^\((\d[^()]*)\)$|^(\d[^-]*)-$", "-$1$2")


def _decimal_mark(source: Source, texts: Sequence[pl.Series]) -> str:
    """Tell the decimal mark from the cells that only one mark can read, or from earlier tables."""
    votes, doubtful = {".": 0, ",": 0}, None
    # Semicolons come from countries where 1.234 may well be more than a thousand.
    marks = "[.,]" if source.separator == ";" or source.habits.get("decimal") == "," else ","
    for text in texts:
        dot, comma = (text.str.contains(_SPELLINGS[mark]) for mark in ".,")
        votes["."] += int((dot & ~comma).sum())
        votes[","] += int((comma & ~dot).sum())
        either = dot & comma & text.str.contains(marks)
        if doubtful is None and either.any():
            doubtful = either, text.name
    if any(votes.values()):
        source.habits["decimal"] = "," if votes[","] > votes["."] else "."
    elif doubtful and "decimal" not in source.habits:
        cause = "has a mark that may be for decimals or thousands; say which with --decimal , or ."
        source.refuse(*doubtful, cause)
    return source.habits.get("decimal", ".")


def parse_numbers(
    source: Source, names: Sequence[str], decimal: str | None
) -> tuple[pl.DataFrame, dict[str, pl.Series]]:
    """Return columns as floats, and for each that holds other text, where it does."""
    decimal = decimal or source.decimal
    given = source.frame.select(pl.nth([source.frame.get_column_index(name) for name in names]))
    given = given.with_columns(pl.col(pl.Categorical, pl.Enum).cast(pl.String))
    numbers = given.cast(pl.Float64, strict=False)
    unread = {
        column.name: _plain(column)
        for column in given
        if column.null_count() < numbers[column.name].null_count()
    }
    commas = any(text.str.contains(r"^[\d.+-]*,\d").any() for text in unread.values())
    wary = not decimal and (source.separator == ";" or source.habits.get("decimal") == ",")
    if decimal == "," or commas or wary:
        unread = {column.name: _plain(column) for column in given if is_text(column)}
        decimal = decimal or _decimal_mark(source, list(unread.values()))
    faults = {}
    for name, text in unread.items():
        mark = decimal or "."
        plain = text.str.replace_all(rf"[^\d{mark}eE+-]", "").str.replace(",", ".")
        other = text if mark == "." else text.clear(len(text))  # Lets "inf" through, to be named.
        number = plain.zip_with(text.str.contains(_SPELLINGS[mark]), other)
        numbers = numbers.with_columns(number.cast(pl.Float64, strict=False).alias(name))
        if (fault := numbers[name].is_null() & text.is_not_null()).any():
            faults[name] = fault
    return numbers, faults


def mostly_numbers(column: pl.Series) -> bool:
    """Tell a column of numbers with typos or unit signs from a column of words."""
    distinct = tidy(column.unique()).drop_nulls()
    numeric = distinct.str.contains(r"^[^\w\s]{0,2}\s?\d[\d.,']*([eE][+-]?\d+)?\s?[^\w\s]?$")
    return 2 * numeric.sum() >= len(distinct)


def label_text(column: pl.Series) -> pl.Series:
    """Spell labels so that 7, 7.0 and "7" are the same one, and "007" is another."""
    if column.dtype.is_float():
        column = column.fill_nan(None)
        if ((column == column.round()) & (column.abs() < 1e18)).all():
            column = column.cast(pl.Int64)
    return column.cast(pl.String).str.strip_chars()


def encode_labels(source: Source, names: Sequence[str]) -> tuple[Ints, pl.Series]:
    """Number the distinct labels by first appearance. Several columns are joined with "|"."""
    columns = [source.frame[name] for name in names]
    runs = (columns[0] if len(columns) == 1 else pl.DataFrame(columns).to_struct()).rle_id()
    heads = runs.is_first_distinct() if len(runs) < 2 else (runs != runs.shift()).fill_null(True)
    parts = []
    for column in columns:  # Sorted tables have long runs, so each run is looked at once.
        text = label_text(column.filter(heads))
        if (empty := text.fill_null("") == "").any():
            source.refuse(empty.gather(runs), column.name, "cannot identify a row")
        parts.append(text.str.replace_all(r"[\\|]", r"\$0") if len(columns) > 1 else text)
    joined = parts[0] if len(parts) == 1 else pl.select(pl.concat_str(parts, separator="|"))[:, 0]
    labels = joined.unique(maintain_order=True)
    return positions(joined, labels)[runs.to_numpy()], labels


def refuse_respelt(source: Source, name: str, labels: pl.Series) -> None:
    """Refuse labels that differ from another only in letter case, width or a final dot."""
    distinct = labels.drop_nulls().unique(maintain_order=True)
    loose = distinct.str.normalize("NFKC").str.to_lowercase().str.strip_chars_end(".")
    if len(again := distinct.filter(~loose.is_first_distinct())):
        first = distinct.filter(loose == loose.filter(distinct == again[0]))[0]
        source.refuse(labels == again[0], name, f"is also spelt {first!r}; use one spelling")


def split_labels(labels: pl.Series, parts: int) -> list[pl.Series]:
    """Undo the joining that `encode_labels` does."""
    if parts < 2:
        return [labels] * parts
    pieces = labels.str.extract_all(r"(?s)(\\.|[^\\|])+").list
    return [pieces.get(i).str.replace_all(r"\\(.)", "$1") for i in range(parts)]


def positions(wanted: pl.Series, labels: pl.Series) -> Ints:
    """Return where each wanted text stands among distinct `labels`, or -1."""
    lookup = labels.to_frame("label").with_row_index("position")
    found = wanted.to_frame("label").join(lookup, "label", "left", maintain_order="left")
    return found["position"].cast(pl.Int64).fill_null(-1).to_numpy().astype(np.int64)
