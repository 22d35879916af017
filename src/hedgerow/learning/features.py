"""Which feature has which column, and the turning of arrays and tables into rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import polars as pl

from hedgerow.errors import InputError
from hedgerow.learning import gaps
from hedgerow.learning.model import copy_corners
from hedgerow.learning.rows import FeatureRows, as_sparse, dense_rows
from hedgerow.learning.sparse import sparse_rows
from hedgerow.numerics.arrays import Floats, Records, owned
from hedgerow.tables.cells import is_text, label_text, mostly_numbers, parse_numbers, tidy
from hedgerow.tables.files.libsvm import MOST_FEATURES, SparseBlock
from hedgerow.tables.source import Source
from hedgerow.tables.times import holds_serial_dates

NUMBER, CATEGORY, TIME = "number", "category", "time"
TOO_LARGE = f"is infinite, or beyond the limit of {gaps.LARGEST:g}"
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = rf"\d{{1,4}}[-/.]\d{{1,2}}[-/.]\d{{1,4}}|(\d\d?[- ]{_MONTH}|{_MONTH} \d\d?,?)[- ]\d{{2,4}}"
_DATE_OR_TIME = rf"(?i)^(({_DATE})([ T]\d.*)?|\d{{1,2}}:\d\d(:\d\d)?)$"

Key = str | tuple[str, str]  # A numeric column, or a text column and one of its values.


@dataclass
class Features:
    """Features have names, or else only positions. With `learning` off, no method changes this."""

    named: bool | None = None
    width: int = 0
    unused_first: int = 0  # 1 while LIBSVM files have been counting from 1.
    columns: dict[Key, int] = field(default_factory=dict)
    kinds: dict[str, str] = field(default_factory=dict)  # NUMBER, CATEGORY or TIME, by column.
    history: Records = field(default_factory=lambda: np.zeros(0, gaps.HISTORY))
    begun: bool = False  # Whether there has been a row; a column that comes later was missing.

    def copy(self) -> Self:
        columns, kinds = dict(self.columns), dict(self.kinds)
        return replace(self, columns=columns, kinds=kinds, history=self.history.copy())

    def names(self) -> list[str]:
        if not self.named:
            return [f"x{column}" for column in range(self.unused_first, self.width)]
        return [key if isinstance(key, str) else "=".join(key) for key in self.columns]

    def offsets(self) -> Floats:
        offsets = np.zeros(self.width)
        copy_corners(self.history["offset"], offsets)
        return offsets

    def add(self, keys: Sequence[Key]) -> None:
        if self.width + len(keys) > MOST_FEATURES:
            raise InputError(f"there are more than {MOST_FEATURES:,} features")
        self.columns.update(zip(keys, range(self.width, self.width + len(keys)), strict=True))
        self.named, self.width = True, len(self.columns)
        self.widen_history(self.width)

    def widen_history(self, width: int) -> None:
        if width > len(self.history):
            wider = np.zeros(max(width, 2 * len(self.history)), gaps.HISTORY)
            copy_corners(self.history, wider)
            self.history = wider

    def check_named(self) -> None:
        if self.named is False:
            raise InputError("this learner has had features without names; give it an array")

    def check_width(self, width: int) -> None:
        if self.named is not None and width != self.width - self.unused_first:
            known = self.width - self.unused_first
            raise InputError(f"X has {width:,} features, but this learner has had {known:,}")

    def from_array(self, matrix: Floats, learning: bool) -> FeatureRows:
        self.check_width(matrix.shape[1])
        if self.named is None:
            if not learning:
                return dense_rows(matrix[:, :0])
            self.named, self.width = False, matrix.shape[1]
        if self.unused_first:
            matrix = np.pad(matrix, ((0, 0), (1, 0)))
        rows, fault = self._filled(matrix, learning)
        if fault >= 0:
            row, column = divmod(fault, self.width)
            place = f"row {row}, column {column - self.unused_first} (counting from 0)"
            raise InputError(f"X, {place}: {matrix[row, column]} {TOO_LARGE}")
        return rows

    def _filled(self, matrix: Floats, learning: bool) -> tuple[FeatureRows, int]:
        """Return dense rows without gaps; `matrix` is copied only if it has to change."""
        width = matrix.shape[1]
        self.widen_history(width)
        history = self.history[:width]
        if width and not (history["offset"].any() or history["waiting"].any()):
            totals = history["total"].copy()
            if gaps.add_columns(matrix, totals) <= gaps.LARGEST and np.isfinite(totals).all():
                if learning:
                    history["total"] = totals
                    history["count"] += len(matrix)
                return dense_rows(matrix), -1
        rows = dense_rows(matrix.copy())
        return rows, gaps.fill(rows, self.history, learning)

    def from_sparse(self, matrix: Any, learning: bool) -> FeatureRows:
        rows = sparse_rows(matrix)
        if self.unused_first:
            rows = rows._replace(columns=rows.columns + np.int32(1), width=rows.width + 1)
        return self._positional(rows, learning)

    def from_libsvm(self, block: SparseBlock, learning: bool) -> FeatureRows:
        if np.abs(block.values).max(initial=0.0) > gaps.LARGEST:
            row = np.searchsorted(block.starts, np.abs(block.values).argmax(), "right") - 1
            raise block.labels.error(f"a value {TOO_LARGE}", row=int(row))
        columns, from_one = block.indices, block.indices.min(initial=1) > 0
        if learning and (self.named is None or self.unused_first):
            self.unused_first = int(from_one)
        width = int(columns.max(initial=0)) + 1
        rows = FeatureRows(block.starts, columns, block.values, len(block.starts) - 1, width)
        return self._positional(rows, learning)

    def _positional(self, rows: FeatureRows, learning: bool) -> FeatureRows:
        if self.named:
            raise InputError("this learner has had features with names; give it a table")
        if learning:
            self.named, self.width = False, max(self.width, rows.width)
        elif rows.width > self.width:
            rows = _without(rows, rows.columns >= self.width)._replace(width=self.width)
        if self.history["offset"].any():
            raise InputError("this learner has had dense rows with gaps; give it dense rows")
        return rows

    def from_table(
        self,
        source: Source,
        names: Sequence[str],
        categories: Sequence[str],
        decimal: str | None,
        learning: bool,
    ) -> FeatureRows:
        self.check_named()
        numbers, kinds = self._read_numbers(source, names, categories, decimal)
        if learning:
            self.kinds |= kinds
            first_new = self.width
            self.add([name for name in numbers.columns if name not in self.columns])
            self.history["waiting"][first_new : self.width] = self.begun
        numeric = [name for name, kind in self.kinds.items() if kind == NUMBER]
        numeric.sort(key=self.columns.__getitem__)
        absent = [pl.lit(None, pl.Float64).alias(name) for name in numeric if name not in numbers]
        matrix = np.zeros((source.frame.height, 0))
        if numeric:
            base = numbers if numbers.width else source.frame.select(pl.first().alias(numeric[0]))
            ordered = base.with_columns(absent).select(pl.col(pl.Float64))[numeric]
            matrix = owned(ordered.to_numpy(order="c"))
        texts = [name for name in names if self.kinds.get(name) == CATEGORY]
        if not texts and len(numeric) == self.width:
            rows, fault = self._filled(matrix, learning)
        else:
            levels = self._level_columns(source, texts, learning)
            rows = _with_levels(matrix, [self.columns[name] for name in numeric], levels)
            rows = rows._replace(width=self.width)
            fault = gaps.fill(rows, self.history, learning)
        if fault >= 0:
            for column in numbers:
                source.refuse(column.fill_nan(None).abs() > gaps.LARGEST, column.name, TOO_LARGE)
        return rows

    def _read_numbers(
        self, source: Source, names: Sequence[str], categories: Sequence[str], decimal: str | None
    ) -> tuple[pl.DataFrame, dict[str, str]]:
        """Return the numeric columns, and the kinds of those met for the first time."""
        kinds = {}
        for name in names:
            dtype = source.frame.schema[name]
            if dtype.is_nested() or dtype in (pl.Object, pl.Binary):
                raise source.error(f"its type, {dtype}, is neither numbers nor text", name)
            if name in self.kinds:
                continue
            if name in categories or dtype in (pl.Categorical, pl.Enum):
                kinds[name] = CATEGORY
            elif dtype.is_temporal():
                kinds[name] = TIME
        doubtful = [name for name in names if (self.kinds | kinds).get(name, NUMBER) == NUMBER]
        if not doubtful:
            return pl.DataFrame(), kinds
        numbers, faults = parse_numbers(source, doubtful, decimal)
        for name in doubtful:
            column = source.frame[name]
            if name in faults:
                words = name not in self.kinds and is_text(column)
                if words and tidy(column).str.contains(_DATE_OR_TIME).all():
                    kinds[name] = TIME
                elif words and not mostly_numbers(column):
                    kinds[name] = CATEGORY
                else:
                    cause = "is not a number; correct it, or name the column with --categories"
                    source.refuse(faults[name], name, cause)
            elif name not in self.kinds and numbers[name].is_not_nan().any():
                kinds[name] = TIME if holds_serial_dates(source, name, numbers[name]) else NUMBER
        kept = [name for name in doubtful if kinds.get(name, self.kinds.get(name)) == NUMBER]
        return numbers[kept] if kept else pl.DataFrame(), kinds

    def _level_columns(self, source: Source, names: Sequence[str], learning: bool) -> Any:
        """Return the column of each text cell, or -1. New values are numbered as they come."""
        texts = [level_text(source.frame[name]) for name in names]
        firsts = [(text.is_first_distinct() & text.is_not_null()).arg_true() for text in texts]
        values = [text.gather(rows) for text, rows in zip(texts, firsts, strict=True)]
        if learning:
            arrivals = sorted(
                (row, name, value)
                for name, rows, distinct in zip(names, firsts, values, strict=True)
                for row, value in zip(rows.to_list(), distinct.to_list(), strict=True)
                if (name, value) not in self.columns
            )
            self.add([(name, value) for _, name, value in arrivals])
        levels = np.full((source.frame.height, len(names)), -1, np.int32)
        for position, (name, text, distinct) in enumerate(zip(names, texts, values, strict=True)):
            columns = [self.columns.get((name, value), -1) for value in distinct.to_list()]
            if columns:
                coded = text.replace_strict(distinct, columns, default=-1, return_dtype=pl.Int32)
                levels[:, position] = coded.to_numpy()
        return levels


def level_text(column: pl.Series) -> pl.Series:
    """Only an empty cell is missing: "None" and "NA" are values that categories really have."""
    text = label_text(column)
    return text.set(text.fill_null("") == "", None)


def _without(rows: FeatureRows, dropped: Any) -> FeatureRows:
    starts = rows.starts - np.append(0, np.cumsum(dropped))[rows.starts]
    return rows._replace(
        starts=starts, columns=rows.columns[~dropped], values=rows.values[~dropped]
    )


def _with_levels(matrix: Floats, numeric: list[int], levels: Any) -> FeatureRows:
    rows = as_sparse(dense_rows(np.hstack([matrix, np.ones(levels.shape)])))
    positions = np.broadcast_to(np.array(numeric, np.int32), matrix.shape)
    rows = rows._replace(columns=np.hstack([positions, levels]).ravel())
    return _without(rows, rows.columns < 0) if (levels < 0).any() else rows
