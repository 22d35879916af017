"""The border: any frame comes in as Polars, and results leave in the user's own frame type."""

import logging
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, NamedTuple

import narwhals as nw
import polars as pl

from hedgerow.errors import InputError, listed


class Reading(NamedTuple):
    """How to read a file."""

    known_names: Sequence[str] = ()  # Names that mark the header.
    sheet: str | int | None = None
    encoding: str | None = None
    times: Sequence[str] = ()  # Names that the time column may have.
    decimal: str | None = None


@dataclass(frozen=True)
class Source:
    frame: pl.DataFrame
    file: str | None = None
    row_numbers: pl.Series | None = None  # Of a text file, as a spreadsheet shows them.
    separator: str | None = None  # Of a text file.
    native: nw.DataFrame[Any] | None = None  # The user's frame, unless that is Polars.
    index_columns: tuple[str, ...] = ()  # Columns that came from a pandas index.
    spelt: Mapping[str, str] = field(default_factory=dict)  # Renamed columns' names in the input.
    decimal: str | None = None  # The mark that the user gave for the file.
    files: pl.Series | None = None  # Each row's file, if there are several.
    counted: bool = False  # Whether `row_numbers` count a frame's rows from 0.
    aligned: bool = True  # Whether the rows and key columns are still those of `native`.
    added: tuple[str, ...] = ()  # Columns that do not stem from `native`.
    missing: tuple[str, ...] = ()  # The user's own spellings of an empty cell.
    skipped: int = 0  # Rows of no use to any job, which were left out while reading.
    # The decimal mark and the order of day and month, as far as a job's tables have shown them.
    inferred: dict[str, str] = field(default_factory=dict)

    def _numbers(self) -> pl.Series:
        own = self.row_numbers
        return pl.int_range(self.frame.height, eager=True) if own is None else own

    def rows(self, index: pl.Series, frame: pl.DataFrame, spelt: Mapping[str, str]) -> "Source":
        """Return a source for `frame`, whose rows stem from these rows of the input."""
        return replace(
            self,
            frame=frame,
            row_numbers=self._numbers()[index],
            spelt=spelt,
            files=None if self.files is None else self.files[index],
            counted=self.counted or self.row_numbers is None,
            aligned=False,
        )

    def extended(self, frame: pl.DataFrame, other: "Source", index: pl.Series) -> "Source":
        """Return a source for `frame`, which has our rows and then these rows of `other`."""
        numbers, files = [], []
        for part, rows in ((self, pl.int_range(self.frame.height, eager=True)), (other, index)):
            numbers.append(part._numbers().gather(rows).cast(pl.Int64))
            own = pl.repeat(part.file, len(rows), dtype=pl.Categorical, eager=True)
            files.append(own if part.files is None else part.files.gather(rows))
        longer = self.rows(index.clear(), frame, self.spelt)
        return replace(longer, row_numbers=pl.concat(numbers), files=pl.concat(files))

    def place(self, column: str | None = None, row: int | None = None) -> str:
        """Say where a cell is in the input. The file is left out if it is the only one."""
        places = [] if row is None or self.files is None else [self.files[int(row)]]
        if row is not None:
            counted = " (counting from 0)" if self.counted or self.row_numbers is None else ""
            places.append(f"row {self._numbers()[int(row)]}{counted}")
        if column is not None:
            places.append(f"column {self.spelt.get(column, column)!r}")
        return ", ".join(filter(None, places))

    def _placed(self, cause: str, column: str | None, row: int | None) -> str:
        file = self.file if row is None or self.files is None else None
        place = ", ".join(filter(None, [file, self.place(column, row)]))
        return f"{place}: {cause}" if place else cause

    def error(
        self,
        cause: str,
        column: str | None = None,
        row: int | None = None,
        kind: type[InputError] = InputError,
    ) -> InputError:
        """Make an error that says where in the input its cause is."""
        return kind(self._placed(cause, column, row))

    def note(self, text: str, row: int | None = None) -> None:
        """Tell the user of something that was left out or assumed."""
        logging.getLogger("hedgerow").warning("%s", self._placed(text, None, row))

    def refuse(
        self, faults: pl.Series, column: str, cause: str, kind: type[InputError] = InputError
    ) -> None:
        """Raise at the first fault, if there is one. `cause` follows the cell's value."""
        if faults.any():
            row = faults.arg_true()[0]
            cell = self.frame[column][row]
            shown = "an empty cell" if cell is None else repr(cell)[:60]
            raise self.error(f"{shown} {cause}", column, row, kind)

    def export(self, frame: pl.DataFrame, keep: Sequence[str] | None = None) -> Any:
        """Return `frame` in the user's frame type.

        `keep` says that it has the input's rows, and which of its columns are the input's own.
        Those keep their types, and pandas keeps its index.
        """
        if self.native is None:
            return frame
        if keep is not None:
            keep = [name for name in keep if name not in self.added] if self.aligned else None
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
            else column.to_pandas().array  # NumPy has no time zones.
            if getattr(column.dtype, "time_zone", None)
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


def _index_levels(table: Any) -> dict[str, Any]:
    """Return a pandas index as columns, but for a level that only numbers the rows."""
    levels = {}
    for i, name in enumerate(table.index.names):
        values = table.index.get_level_values(i)
        dated = str(values.dtype).startswith(("datetime", "period"))
        if name is None and (dated or table.index.nlevels > 1 or values.dtype.kind == "O"):
            name = "index" if table.index.nlevels == 1 else f"level_{i}"
        if name is not None and name not in table.columns:
            levels[str(name)] = values
    return levels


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
        index = _index_levels(table)
        table, levels = table.assign(**index), list(index)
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
    return Source(frame, native=native, index_columns=tuple(levels))


def folded(name: str) -> str:
    """Return a column's name in the form in which "Unique ID" is `unique_id`."""
    return "_".join(name.casefold().split())


def matching(name: str, columns: Sequence[str]) -> list[str]:
    """Return the column of this name, or else those that differ in letter case or spaces."""
    if name in columns:
        return [name]
    return list(_by_folded_name(tuple(columns)).get(folded(name), ()))


@lru_cache(maxsize=4)
def _by_folded_name(columns: tuple[str, ...]) -> dict[str, list[str]]:
    alike = defaultdict(list)
    for column in columns:
        alike[folded(column)].append(column)
    return alike


def repeated_names(names: Sequence[str]) -> str | None:
    repeated = [name for name, count in Counter(names).items() if count > 1]
    return f"more than one column is named {listed(repeated)}" if repeated else None
