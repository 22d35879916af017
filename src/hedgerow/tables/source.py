"""The border: any frame comes in as Polars, and results leave in the user's own frame type."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import narwhals as nw
import polars as pl

from hedgerow.errors import InputError, listed


@dataclass(frozen=True)
class Source:
    frame: pl.DataFrame
    file: str | None = None
    row_numbers: pl.Series | None = None  # Of a text file, as a spreadsheet shows them.
    separator: str | None = None  # Of a text file.
    native: nw.DataFrame[Any] | None = None  # The user's frame, unless that is Polars.
    index_columns: tuple[str, ...] = ()  # Columns that came from a pandas index.
    spelt: Mapping[str, str] = field(default_factory=dict)  # Renamed columns' names in the input.

    def rows(self, index: pl.Series, frame: pl.DataFrame, spelt: Mapping[str, str]) -> "Source":
        """Return a source for `frame`, whose rows stem from these rows of the input."""
        numbers = self.row_numbers
        found = index.cast(pl.String) + " (counting from 0)" if numbers is None else numbers[index]
        return Source(frame, self.file, found, self.separator, spelt=spelt)

    def error(self, cause: str, column: str | None = None, row: int | None = None) -> InputError:
        """Make an error that says where in the input its cause is."""
        places = [self.file] if self.file else []
        if row is not None and self.row_numbers is not None:
            places.append(f"row {self.row_numbers[int(row)]}")
        elif row is not None:
            places.append(f"row {row} (counting from 0)")
        if column is not None:
            places.append(f"column {self.spelt.get(column, column)!r}")
        return InputError(f"{', '.join(places)}: {cause}" if places else cause)

    def refuse(self, faults: pl.Series, column: str, cause: str) -> None:
        """Raise at the first fault, if there is one. `cause` follows the cell's value."""
        if faults.any():
            row = faults.arg_true()[0]
            cell = self.frame[column][row]
            shown = "an empty cell" if cell is None else repr(cell)[:60]
            raise self.error(f"{shown} {cause}", column, row)

    def export(self, frame: pl.DataFrame, keep: Sequence[str] | None = None) -> Any:
        """Return `frame` in the user's frame type.

        `keep` says that it has the input's rows, and which of its columns are the input's own.
        Those keep their types, and pandas keeps its index.
        """
        if self.native is None:
            return frame
        if self.native.implementation.is_pyarrow():
            converted = frame.to_arrow()
            for name in keep or ():
                original = self.native[name].to_native()
                converted = converted.set_column(frame.columns.index(name), name, original)
            return converted
        original = self.native.to_native()
        columns = {
            column.name: original[column.name].array
            if column.name in (keep or ())
            else column.to_numpy(writable=True)
            for column in frame
        }
        return type(original)(columns, index=None if keep is None else original.index)


def _column(column: nw.Series[Any]) -> pl.Series:
    native = column.to_native()
    if not str(getattr(native, "dtype", "")).startswith("period"):
        try:
            return column.to_polars()
        except (TypeError, ValueError, ImportError, pl.exceptions.PolarsError):
            pass  # Mixed Python objects, or pandas without PyArrow: read them as text.
    cells = zip(column.to_list(), column.is_null().to_list(), strict=True)
    return pl.Series([None if empty else str(cell) for cell, empty in cells], dtype=pl.String)


def from_frame(table: Any) -> Source:
    if isinstance(table, Mapping):
        try:
            table = pl.DataFrame(dict(table), strict=False)
        except (TypeError, pl.exceptions.PolarsError) as error:
            raise InputError(f"the mapping is not a table: {error}") from None
    if isinstance(table, pl.LazyFrame | pl.DataFrame):
        return Source(table.lazy().collect())
    levels: list[str] = []
    if nw.dependencies.is_pandas_dataframe(table):
        levels = [name for name in table.index.names if name and name not in table.columns]
        table = table.assign(**{str(name): table.index.get_level_values(name) for name in levels})
        table.columns = names = [str(name) for name in table.columns]
    elif nw.dependencies.is_pyarrow_table(table):
        names = table.column_names
    else:
        raise InputError(
            f"expected a pandas, Polars or PyArrow table or a path, not {type(table).__name__}"
        )
    if problem := repeated_names(names):
        raise InputError(problem)
    native = nw.from_native(table, eager_only=True)
    frame = pl.DataFrame({name: _column(native[name]) for name in names})
    return Source(frame, native=native, index_columns=tuple(map(str, levels)))


def repeated_names(names: Sequence[str]) -> str | None:
    repeated = [name for name, count in Counter(names).items() if count > 1]
    return f"more than one column is named {listed(repeated)}" if repeated else None
