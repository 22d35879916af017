"""Whatever the user gives, as batches of features with their targets."""

import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
import polars as pl

from hedgerow.errors import InputError, listed, suggestion
from hedgerow.learning.features import Features
from hedgerow.learning.kinds import CATEGORY, WORDS
from hedgerow.learning.rows import FeatureRows
from hedgerow.learning.settings import LearnerSettings
from hedgerow.numerics.arrays import Floats, owned
from hedgerow.tables.files.libsvm import SparseBlock
from hedgerow.tables.files.several import is_paths, list_files
from hedgerow.tables.files.streaming import is_large, read_blocks
from hedgerow.tables.source import Reading, Source, from_frame, matching

_USUAL_TARGETS = ("y", "target", "label")


class InputBatch(NamedTuple):
    data: Any  # A Source, a SparseBlock, a sparse matrix or a matrix of floats.
    columns: list[str]  # Of a Source, those that are features.
    declared: dict[str, str]  # The kinds of some of those.
    decimal: str | None
    target: Source | None  # One column,
    weights: Source | None  # and another.

    def rows(self, features: Features, learning: bool) -> FeatureRows:
        if isinstance(self.data, Source):
            return features.from_table(
                self.data, self.columns, self.declared, self.decimal, learning
            )
        if isinstance(self.data, SparseBlock):
            return features.from_libsvm(self.data, learning)
        if isinstance(self.data, np.ndarray):
            return features.from_array(self.data, learning)
        return features.from_sparse(self.data, learning)


def _matrix(given: Any) -> Floats:
    try:
        if np.ma.isMaskedArray(given):
            given = np.ma.filled(given.astype(np.float64), np.nan)
        if np.iscomplexobj(given):
            raise ValueError("it is complex")
        return owned(np.asarray(given, np.float64))
    except (TypeError, ValueError) as error:
        raise InputError(f"X must be a table, or a matrix of numbers: {error}") from None


def _given_column(given: Any, n_rows: int, name: str = "y") -> Source | None:
    if given is None:
        return None
    if isinstance(given, pl.Series):
        source = Source(given.to_frame(name))
    elif nw.dependencies.is_pandas_series(given):
        source = from_frame(given.reset_index(drop=True).to_frame(name))
    else:
        listing = isinstance(given, list | tuple) and not any(map(np.ndim, given[:1]))
        if np.ma.isMaskedArray(given):
            given, listing = given.tolist(), given.ndim == 1
        array = np.asarray(given, object if listing else None)
        if array.ndim not in (1, 2) or array.size != len(array):
            raise InputError(f"{name} must have one value per row, not shape {array.shape}")
        cells: Any = array.ravel()
        if array.dtype == object:
            cells = [cell.item() if isinstance(cell, np.generic) else cell for cell in cells]
            cells = [None if cell != cell else cell for cell in cells]
        source = Source(pl.Series(name, cells, strict=False).to_frame())
    if source.frame.height != n_rows:
        raise InputError(f"X has {n_rows:,} rows, but {name} has {source.frame.height:,}")
    return Source(source.frame)


@dataclass
class InputBatches:
    """The batches of one input, which can be gone through again. A large file is read anew."""

    given: Any
    y: Any
    settings: LearnerSettings
    known: Iterable[str]  # Columns that the learner has met before.
    needs_target: bool
    sheet: str | int | None = None
    encoding: str | None = None
    weights: Any = None

    def __post_init__(self) -> None:
        self.known = set(self.known)
        self.target = self.settings.target
        if isinstance(self.y, str):
            self.target, self.y = self.y, None
        if self.weights is not None:
            self.settings.check_weights()
        self.weights_name = self.settings.weights
        if isinstance(self.weights, str):
            self.weights_name, self.weights = self.weights, None
        self.is_file = is_paths(self.given)
        paths = list(list_files(self.given)) if self.is_file else []
        self.streamed = len(paths) == 1 and is_large(paths[0])
        self._held = None if self.streamed else list(self._read())

    def __iter__(self) -> Iterator[InputBatch]:
        return self._read() if self._held is None else iter(self._held)

    def _read(self) -> Iterator[InputBatch]:
        given, sparse = self.given, sys.modules.get("scipy.sparse")
        if self.is_file:
            if self.y is not None:
                raise InputError("a file holds its own target: name its column instead of giving y")
            if self.weights is not None:
                raise InputError("a file holds its own weights: name their column")
            known_names = [self.target] if self.target else _USUAL_TARGETS
            for block in read_blocks(given, Reading(known_names, self.sheet, self.encoding)):
                if isinstance(block, SparseBlock):
                    yield self._nameless(block, block.labels, len(block.starts) - 1)
                else:
                    yield self._table(block)
        elif isinstance(given, Mapping | pl.LazyFrame) or nw.dependencies.is_into_dataframe(given):
            yield self._table(from_frame(given))
        elif isinstance(given, list) and given and isinstance(given[0], Mapping):
            records = [{str(key): cell for key, cell in row.items()} for row in given]
            yield self._table(
                Source(pl.from_dicts(records, infer_schema_length=None, strict=False))
            )
        else:
            matrix = given if sparse and sparse.issparse(given) else _matrix(given)
            if len(matrix.shape) != 2:
                raise InputError(f"X must have shape (rows, features), not {matrix.shape}")
            if self.needs_target and self.y is None:
                raise InputError("y, the target, is needed beside an array")
            yield self._nameless(matrix, _given_column(self.y, matrix.shape[0]), matrix.shape[0])

    def _nameless(self, data: Any, target: Source | None, n_rows: int) -> InputBatch:
        for option in ("features", "exclude", "categories", "text"):
            if getattr(self.settings, option):
                raise InputError(f"{option} names columns, but these features have no names")
        if self.weights_name and self.needs_target and self.weights is None:
            raise InputError("weights names a column, but these features have no names")
        weights = _given_column(self.weights, n_rows, "weights")
        return InputBatch(data, [], {}, self.settings.decimal, target, weights)

    def _find(self, source: Source, name: str, option: str, required: bool) -> list[str]:
        columns = source.frame.columns
        alike = matching(name, columns)
        found = alike if len(alike) == 1 else []
        if required and not found:
            raise source.error(f"--{option}: no column {name!r}; {suggestion(name, columns)}")
        return found

    def _chosen(self, source: Source, option: str) -> list[str]:
        """Return the table's columns that this option names."""
        names = getattr(self.settings, option) or ()
        first = not self.known  # Later tables may lack a column.
        return [found for name in names for found in self._find(source, name, option, first)]

    def _table(self, source: Source) -> InputBatch:
        frame, held, target = source.frame, [], _given_column(self.y, source.frame.height)
        if target is None:
            names = [self.target] if self.target else _USUAL_TARGETS
            required = self.needs_target and bool(self.target)
            found = (self._find(source, name, "target", required) for name in names)
            held = next(filter(None, found), [])
            if not self.needs_target and not self.target:
                held = [name for name in held if name not in self.known]
            if held:
                self.target = held[0]
                target = replace(source, frame=frame[held])
            elif self.needs_target:
                raise source.error(
                    f"no target among {listed(frame.columns)}; name it with --target"
                )
        elif "y" in frame.columns and frame["y"].equals(target.frame["y"]):
            raise InputError(
                "X has a column 'y' that is the target itself; drop it, or leave y out"
            )
        wanted = self._chosen(source, "features") if self.settings.features else None
        if wanted and held and held[0] in wanted:
            raise source.error("it is named as both the target and a feature", held[0])
        weights, weighing = _given_column(self.weights, frame.height, "weights"), []
        if self.weights_name:
            required = self.needs_target and weights is None
            weighing = self._find(source, self.weights_name, "weights", required)
            weights = replace(source, frame=frame[weighing]) if required else weights
        aside = {*held, *weighing, *self._chosen(source, "exclude")}
        if wanted is None:
            wanted = [name for name in frame.columns if name not in source.index_columns]
        columns = [name for name in dict.fromkeys(wanted) if name not in aside]
        categories = self._chosen(source, "categories")
        if source.native is not None:  # Polars turns categories of numbers into plain numbers.
            types = source.native.schema
            categories += [name for name in types if types[name] in (nw.Categorical, nw.Enum)]
        declared = dict.fromkeys(categories, CATEGORY)
        declared |= dict.fromkeys(self._chosen(source, "text"), WORDS)
        return InputBatch(source, columns, declared, self.settings.decimal, target, weights)
