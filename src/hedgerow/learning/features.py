"""Which feature has which column, and the turning of arrays and tables into rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import polars as pl

from hedgerow.errors import InputError
from hedgerow.learning import gaps, levels
from hedgerow.learning.kinds import (
    CALENDAR,
    CATEGORY,
    NUMBER,
    TEXT,
    WORDS,
    check_spelling,
    read_numbers,
)
from hedgerow.learning.levels import Key
from hedgerow.learning.model import copy_corners
from hedgerow.learning.rows import FeatureRows, dense_rows, from_entries, without
from hedgerow.learning.sparse import sparse_rows
from hedgerow.numerics.arrays import Floats, Records, owned
from hedgerow.tables.cells import first_appearances
from hedgerow.tables.files.libsvm import MOST_FEATURES, SparseBlock
from hedgerow.tables.source import Source

TOO_LARGE = f"is infinite, or beyond the limit of {gaps.LARGEST:g}"


@dataclass
class Features:
    """Features have names, or else only positions. With `learning` off, no method changes this."""

    named: bool | None = None
    width: int = 0
    unused_first: int = 0  # 1 while LIBSVM files have been counting from 1.
    columns: dict[Key, int] = field(default_factory=dict)
    kinds: dict[str, str] = field(default_factory=dict)  # By column; see `kinds`.
    history: Records = field(default_factory=lambda: np.zeros(0, gaps.HISTORY))
    begun: bool = False  # Whether there has been a row; a column that comes later was missing.
    inferred: dict[str, str] = field(default_factory=dict)  # Whether the day or the month is first.
    # The rest follows from `columns`.
    traits: Records = field(default_factory=lambda: np.zeros(0, levels.TRAITS))
    firsts: dict[Key, int] = field(default_factory=dict)  # See `levels.TRAITS`.
    n_levels: dict[str, int] = field(default_factory=dict)  # By column.

    def copy(self) -> Self:
        mutable = {name: own for name, own in vars(self).items() if hasattr(own, "copy")}
        return replace(self, **{name: own.copy() for name, own in mutable.items()})

    def names(self) -> list[str]:
        if not self.named:
            return [f"x{column}" for column in range(self.unused_first, self.width)]
        return list(map(levels.key_name, self.columns))

    def offsets(self) -> Floats:
        offsets = np.zeros(self.width)
        copy_corners(self.history["offset"], offsets)
        return offsets

    def add(self, keys: Sequence[Key]) -> None:
        self._number(keys)
        self._describe(keys)

    def _number(self, keys: Sequence[Key]) -> None:
        if self.width + len(keys) > MOST_FEATURES:
            raise InputError(f"there are more than {MOST_FEATURES:,} features")
        for key in keys:
            self.columns[key] = len(self.columns)
            if not isinstance(key, str):
                self.n_levels[key[0]] = self.n_levels.get(key[0], 0) + 1
        self.named, self.width = True, len(self.columns)

    def _describe(self, latest: Sequence[Key]) -> None:
        """Extend the arrays to the keys that were numbered last."""
        self.widen_history(self.width)
        if self.width > len(self.traits):
            self.traits = np.resize(self.traits, len(self.history))
        start = self.width - len(latest)
        self.traits[start : self.width] = levels.traits_of(latest, start, self.firsts)

    def level_keys(self, name: str, kind: str, cell: Any) -> list[tuple[str, ...]]:
        """Return the keys that a moment, or a text that is not empty, stands for."""
        if kind == CALENDAR:
            return levels.calendar_keys(name, cell)
        wordy = kind == WORDS or (kind == TEXT and levels.is_free_text(cell))
        keys: list[tuple[str, ...]] = levels.word_keys(name, cell) if wordy else [(name, cell)]
        if self.n_levels.get(name, 0) < levels.MOST_NAMED:
            return keys
        return [*dict.fromkeys(key if key in self.columns else levels.bucket(key) for key in keys)]

    def moments(self, source: Source, name: str, inferred: dict[str, str]) -> pl.Series:
        try:
            return levels.read_moments(source, name, inferred)
        except InputError as error:
            raise InputError(f"{str(error).partition('; ')[0]}; write it as 2024-01-31") from None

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
            rows = without(rows, rows.columns >= self.width)._replace(width=self.width)
        if self.history["offset"].any():
            raise InputError("this learner has had dense rows with gaps; give it dense rows")
        return rows

    def from_table(
        self,
        source: Source,
        names: Sequence[str],
        declared: Mapping[str, str],
        decimal: str | None,
        learning: bool,
    ) -> FeatureRows:
        self.check_named()
        check_spelling(set(names), self.kinds)
        inferred = self.inferred if learning else dict(self.inferred)
        numbers, kinds = read_numbers(source, names, self.kinds, declared, decimal, inferred)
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
        cells = {
            name: self.moments(source, name, inferred)
            if self.kinds[name] == CALENDAR
            else levels.level_text(source.frame[name])
            for name in names
            if self.kinds.get(name) in (CATEGORY, TEXT, WORDS, CALENDAR)
        }
        if not cells and len(numeric) == self.width:
            rows, fault = self._filled(matrix, learning)
        else:
            rows = self._with_levels(matrix, numeric, cells, learning)
            fault = gaps.fill(rows, self.history, learning)
        if fault >= 0:
            for column in numbers:
                source.refuse(column.fill_nan(None).abs() > gaps.LARGEST, column.name, TOO_LARGE)
        return rows

    def _with_levels(
        self, matrix: Floats, numeric: list[str], cells: dict[str, pl.Series], learning: bool
    ) -> FeatureRows:
        """Return sparse rows of the numbers and the cells' levels, numbered as they come."""
        found = {name: first_appearances(column) for name, column in cells.items()}
        arrivals = sorted(
            (row, name, cell)
            for name, (rows, _) in found.items()
            for row, cell in zip(rows.to_list(), cells[name].gather(rows).to_list(), strict=True)
        )
        lists: dict[str, list[list[int]]] = {name: [] for name in cells}
        added: list[Key] = []
        for _, name, cell in arrivals:
            keys = [] if cell is None else self.level_keys(name, self.kinds[name], cell)
            if learning and (new := [key for key in keys if key not in self.columns]):
                self._number(new)
                added += new
            lists[name].append([self.columns[key] for key in keys if key in self.columns])
        if added:
            self._describe(added)
        size, numbers = len(matrix), np.array([self.columns[name] for name in numeric], np.int32)
        entries = [(np.repeat(np.arange(size), len(numbers)), np.tile(numbers, size))]
        entries += [levels.spread_lists(lists[name], found[name][1]) for name in sorted(cells)]
        owners, columns = map(np.concatenate, zip(*entries, strict=True))
        values = np.append(matrix, np.ones(len(owners) - matrix.size))
        return from_entries(owners, columns, values, (size, self.width))
