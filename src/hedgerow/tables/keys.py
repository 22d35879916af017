"""Put key columns in a form in which equal keys are equal, however each table spells them."""

from collections.abc import Sequence

import polars as pl

from hedgerow.tables.cells import is_text, label_text, tidy
from hedgerow.tables.source import Source
from hedgerow.tables.times import INSTANT, read_times


def comparable_keys(
    source: Source, times: Sequence[str | None], labels: Sequence[str | None], layout: str | None
) -> pl.DataFrame:
    """Return the columns "0", "1" and so on: the times, then the labels. None is skipped."""
    columns = [
        pl.Series(read_times(source, name, layout).values[:, INSTANT]) for name in times if name
    ]
    columns += [label_text(source.frame[name]) for name in labels if name]
    return pl.DataFrame({str(i): column for i, column in enumerate(columns)})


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
