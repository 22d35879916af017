"""Turn cells into numbers and labels."""

from collections.abc import Sequence
from typing import Any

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
    return isinstance(column.dtype, pl.String | pl.Categorical | pl.Enum)


def tidy(column: pl.Series) -> pl.Series:
    """Return text without padding, and with every spelling of "missing" as null."""
    text = column.cast(pl.String).str.strip_chars().str.replace("\u2212", "-")
    return text.set(text.str.to_lowercase().is_in(_MISSING).fill_null(False), None)


def blanked(column: pl.Series, spellings: Sequence[str]) -> pl.Series:
    """Make null of the cells that are spelt so, in any letter case, or are the same number."""
    words = pl.Series(spellings, dtype=pl.String).str.strip_chars().str.to_lowercase()
    cells = (
        column.cast(pl.String).str.strip_chars().str.to_lowercase() if is_text(column) else column
    )
    numbers = words.cast(pl.Float64, strict=False).drop_nulls()
    empty = cells.cast(pl.Float64, strict=False).is_in(numbers.implode()).fill_null(False)
    if is_text(column):
        empty |= cells.is_in(words.implode()).fill_null(False)
    return column.clone().scatter(empty.arg_true(), None) if empty.any() else column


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
    marks = "[.,]" if source.separator == ";" or source.inferred.get("decimal") == "," else ","
    for text in texts:
        dot, comma = (text.str.contains(_SPELLINGS[mark]) for mark in ".,")
        votes["."] += int((dot & ~comma).sum())
        votes[","] += int((comma & ~dot).sum())
        # Between tabs it is suspect if 987 has no decimals, but 1.234 has three.
        uneven = source.separator == "\t" and text.str.contains(r"^-?\d{1,3}$").any()
        either = dot & comma & text.str.contains("[.,]" if uneven else marks)
        if doubtful is None and either.any():
            doubtful = either, text.name
    if any(votes.values()):
        source.inferred["decimal"] = "," if votes[","] > votes["."] else "."
    elif doubtful and "decimal" not in source.inferred:
        cause = "has a mark that may be for decimals or thousands; say which with --decimal , or ."
        source.refuse(*doubtful, cause)
    return source.inferred.get("decimal", ".")


def _evident_mark(texts: pl.DataFrame) -> str | None:
    """Return the decimal mark if the first rows leave no doubt."""
    if not texts.width:
        return None
    cells = pl.concat([column.head(100) for column in texts])
    cells = cells.filter(cells.str.contains(r"^[\d.,+-]+$"))
    for mark, other in (".,", ",."):
        sure = cells.str.contains(rf"^-?\d+[{mark}](\d\d?|\d{{4,}})$").any()
        if sure and not cells.str.contains(other, literal=True).any():
            return mark
    return None


def parse_numbers(
    source: Source, names: Sequence[str], decimal: str | None
) -> tuple[pl.DataFrame, dict[str, pl.Series]]:
    """Return columns as floats, and for each that holds other text, where it does."""
    given = source.frame.select(pl.nth([source.frame.get_column_index(name) for name in names]))
    given = given.with_columns(pl.col(pl.Categorical, pl.Enum).cast(pl.String))
    if source.missing:
        given = given.with_columns(blanked(column, source.missing) for column in given)
    text_cells = pl.col(pl.String)
    texts, mark = given.select(text_cells), decimal or source.decimal
    if not mark and (mark := _evident_mark(texts)):
        source.inferred["decimal"] = mark
    if mark == ",":
        dotted = text_cells.str.replace(".", "?", literal=True).str.replace(",", ".", literal=True)
        numbers = given.with_columns(dotted.cast(pl.Float64, strict=False))
    else:
        numbers = given
    numbers = numbers.cast(pl.Float64, strict=False)
    # Only the cells that a plain cast cannot read take the slow way.
    rows = {
        column.name: (column.is_not_null() & numbers[column.name].is_null()).arg_true()
        for column in texts
        if column.null_count() < numbers[column.name].null_count()
    }
    unread = {name: _plain(texts[name].gather(where)) for name, where in rows.items()}
    commas = any(text.str.contains(r"^[\d.+-]*,\d").any() for text in unread.values())
    wary = source.separator in (";", "\t") or source.inferred.get("decimal") == ","
    if not mark and (commas or wary):
        return parse_numbers(source, names, _decimal_mark(source, list(map(_plain, texts))))
    faults, mark = {}, mark or "."
    for name, text in unread.items():
        plain = text.str.replace_all(rf"[^\d{mark}eE+-]", "").str.replace(",", ".")
        other = text if mark == "." else text.clear(len(text))  # Lets "inf" through, to be named.
        number = plain.zip_with(text.str.contains(_SPELLINGS[mark]), other)
        number = number.cast(pl.Float64, strict=False)
        numbers = numbers.with_columns(numbers[name].scatter(rows[name], number))
        if len(wrong := rows[name].filter(number.is_null() & text.is_not_null())):
            faults[name] = pl.repeat(False, len(numbers), eager=True).scatter(wrong, True)
    return numbers, faults


def mostly_numbers(column: pl.Series) -> bool:
    """Tell a column of numbers with typos or unit signs from a column of words."""
    distinct = tidy(column.unique()).drop_nulls()
    numeric = distinct.str.contains(r"^[^\w\s]{0,2}\s?\d[\d.,']*([eE][+-]?\d+)?\s?[^\w\s]?$")
    return 2 * numeric.sum() >= len(distinct)


def columns_of_labels(frame: pl.DataFrame, names: Sequence[str]) -> list[str]:
    """Return those columns that begin with words, dates or whole numbers, not with fractions."""
    first: dict[str, Any] = frame.row(0, named=True) if len(frame) else dict.fromkeys(names)
    # One fraction settles most columns of a wide table, without a call for each.
    names = [name for name in names if not (isinstance(first[name], float) and first[name] % 1 > 0)]
    kinds = ((name, frame[name].dtype) for name in names)
    plain = (pl.String, pl.Categorical, pl.Enum, pl.Boolean)
    names = [n for n, kind in kinds if kind in plain or kind.is_numeric() or kind.is_temporal()]
    if not names:
        return []
    own = frame.select(pl.nth([*map(frame.get_column_index, names)]))
    top = own.head(32)
    if any(column.has_nulls() for column in top):  # An expert may join late.
        top = own.select(pl.all().drop_nulls().head(32).extend_constant(None, 32).head(32))
    texts = pl.col(pl.String, pl.Categorical, pl.Enum).cast(pl.String)
    top = top.with_columns(texts.str.replace(",", ".", literal=True))
    numbers = top.select(pl.all().to_physical()).cast(pl.Float64, strict=False).to_numpy()
    fractional = (np.abs(np.modf(numbers)[0]) > 0).any(axis=0)
    return [name for name, measured in zip(names, fractional, strict=True) if not measured]


def label_text(column: pl.Series) -> pl.Series:
    """Spell labels so that 7, 7.0 and "7" are the same one, and "007" is another."""
    if column.dtype.is_float():
        column = column.fill_nan(None)
        if ((column == column.round()) & (column.abs() < 1e18)).all():
            column = column.cast(pl.Int64)
    return column.cast(pl.String).str.strip_chars()


def first_appearances(column: pl.Series) -> tuple[pl.Series, Ints]:
    """Return the rows in which a value is new, and each row's value's place among those."""
    firsts = column.arg_unique()
    known = column.gather(firsts)
    if len(known) == len(column):
        found = firsts
    elif column.dtype == pl.String and not known.has_nulls():  # Twice as fast as the join.
        found = column.cast(pl.Enum(known)).to_physical()
    else:
        lookup = known.to_frame("cell").with_row_index()
        joined = column.to_frame("cell").join(
            lookup, "cell", nulls_equal=True, maintain_order="left"
        )
        found = joined["index"]
    return firsts, found.to_numpy().astype(np.int64)


def encode_labels(
    source: Source, names: Sequence[str], fold_case: bool = False
) -> tuple[Ints, pl.Series]:
    """Number the distinct labels by first appearance. Several columns are joined with "|"."""
    columns = [source.frame[name] for name in names]
    rows = columns[0] if len(columns) == 1 else pl.DataFrame(columns).to_struct()
    runs = rows.rle_id()  # Sorted tables have long runs, and each is looked up once.
    heads = (runs != runs.shift()).fill_null(True).arg_true()
    if len(heads) > len(rows) // 2:
        firsts, codes = first_appearances(rows)
    else:
        firsts, codes = first_appearances(rows.gather(heads))
        firsts, codes = heads.gather(firsts), codes[runs.to_numpy()]
    parts = []
    for column in columns:
        text = label_text(column.gather(firsts))
        text = loose_text(text) if fold_case else text
        if (empty := text.fill_null("") == "").any():
            source.refuse(empty.gather(codes), column.name, "cannot identify a row")
        parts.append(text.str.replace_all(r"[\\|]", r"\$0") if len(columns) > 1 else text)
    joined = parts[0] if len(parts) == 1 else pl.select(pl.concat_str(parts, separator="|"))[:, 0]
    labels = joined.unique(maintain_order=True)
    return codes if len(labels) == len(joined) else positions(joined, labels)[codes], labels


def loose_text(labels: pl.Series) -> pl.Series:
    """Spell alike labels that differ only in case, width, outer spaces or a final dot."""
    text = labels.cast(pl.String).str.normalize("NFKC").str.strip_chars().str.to_lowercase()
    return text.str.replace(r"(.)\.$", "$1")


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
