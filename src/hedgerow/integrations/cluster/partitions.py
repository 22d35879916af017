"""The input as partitions: tasks that each give some of its rows, marked with their origin."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar
from urllib.parse import unquote

import pandas as pd
import polars as pl
import pyarrow.parquet as pq

from hedgerow.errors import InputError
from hedgerow.integrations.cluster.tasks import PackedFrame, Task, pack, persisted, task, unpack
from hedgerow.tables.source import Source, from_frame

ORIGIN, INDEX = "__hedgerow_origin__", "__hedgerow_index__"
STRIDE = 2**40  # A row's origin is its file's or partition's number times this, plus its place.
_CELLS_AT_ONCE = 8_000_000
_ROW_COUNTERS = ("__null_dask_index__", "__index_level_0__")  # Saved by Dask and pandas.

Found = TypeVar("Found")


class _Quiet(Source):
    def note(self, text: str, row: int | None = None) -> None:
        """The user has heard this from the survey."""


@dataclass(frozen=True)
class Origins:
    """Turns marked rows into a source whose errors say where in the input their cause is."""

    names: list[str]
    index_columns: tuple[str, ...] = ()
    are_files: bool = False

    def read(
        self,
        rows: pl.DataFrame,
        reader: Callable[[Source], Found],
        merge: bool = False,
        quiet: bool = True,
    ) -> Found:
        """With `merge`, the rows that several files hold for one event become one."""
        frame = rows.drop(ORIGIN, INDEX, strict=False)
        source = (_Quiet if quiet else Source)(frame, index_columns=self.index_columns)
        if not (merge and self.are_files):
            with suppress(InputError):  # Naming every row is slow, so it waits for an error.
                return reader(source)
        names, place = pl.Series(self.names).gather(rows[ORIGIN] // STRIDE), rows[ORIGIN] % STRIDE
        if merge and self.are_files:
            return reader(replace(source, files=names, row_numbers=place, counted=True))
        return reader(
            replace(source, row_numbers=place.cast(str) + " (counting from 0) of " + names)
        )


@dataclass(frozen=True)
class Partitions:
    tasks: list[Task]  # Cheap to repeat.
    origins: Origins
    frame: Any = None  # The user's Dask frame, if that is the input.


def stack(frames: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """Put rows below one another. A column that some lack is empty there."""
    try:
        return pl.concat(frames, how="diagonal_relaxed")
    except pl.exceptions.PolarsError as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"parts of the table give one column different types: {cause}") from None


def _marked(frame: pl.DataFrame, number: int, first: int = 0) -> pl.DataFrame:
    origin = pl.int_range(len(frame), eager=True) + (number * STRIDE + first)
    plain = frame.with_columns(pl.col(pl.Categorical, pl.Enum).cast(pl.String))
    return plain.with_columns(origin.alias(ORIGIN))


def _from_pandas(partition: Any, number: int) -> PackedFrame:
    index = from_frame(pd.DataFrame({INDEX: partition.index.to_flat_index()})).frame
    return pack(_marked(from_frame(partition).frame.hstack(index), number))


def from_dask(frame: Any) -> Partitions:
    if not hasattr(frame, "columns") or not hasattr(frame, "to_delayed"):
        raise InputError(f"expected a Dask data frame, not {type(frame).__name__}")
    packed_frames = persisted(
        task(_from_pandas, part, i) for i, part in enumerate(frame.to_delayed())
    )
    names = [f"partition {i}" for i in range(len(packed_frames))]
    origins = Origins(names, from_frame(frame._meta).index_columns)
    return Partitions([task(unpack, packed) for packed in packed_frames], origins, frame)


class _RowRange(NamedTuple):
    path: Path
    number: int
    first: int
    rows: int
    labels: dict[str, str | None]  # From folders named key=value.


def _unreadable(path: Path, error: Exception) -> InputError:
    cause = getattr(error, "strerror", None) or str(error).partition("\n")[0]
    return InputError(f"{path}: cannot be read as Parquet, which a cluster needs: {cause}")


def _read(ranges: list[_RowRange]) -> pl.DataFrame:
    frames = []
    for path, number, first, rows, labels in ranges:
        try:
            scan = pl.scan_parquet(path, glob=False, hive_partitioning=False)
            frame = scan.slice(first, rows).collect().drop(_ROW_COUNTERS, strict=False)
        except (OSError, pl.exceptions.PolarsError) as error:
            raise _unreadable(path, error) from None
        absent = {key: pl.lit(v, pl.String) for key, v in labels.items() if key not in frame}
        frames.append(_marked(frame.with_columns(**absent), number, first))
    return stack(frames)


def _files(given: Path) -> Iterator[tuple[Path, dict[str, str | None]]]:
    if not given.is_dir():
        yield given, {}
        return
    found = False
    for path in sorted(given.rglob("*")):
        parts = path.relative_to(given).parts
        # As for Arrow and Spark, such names are bookkeeping.
        if path.is_file() and not any(part.startswith((".", "_")) for part in parts):
            found = True
            pairs = (map(unquote, part.split("=", 1)) for part in parts[:-1] if "=" in part)
            yield path, {k: None if v == "__HIVE_DEFAULT_PARTITION__" else v for k, v in pairs}
    if not found:
        raise InputError(f"{given}: the folder holds no Parquet file")


def from_parquet(inputs: Sequence[Path]) -> Partitions:
    """Cut files, or folders of them, into partitions of like size. Only footers are read here."""
    files = {path.resolve(): (path, labels) for given in inputs for path, labels in _files(given)}
    batches: list[list[_RowRange]] = [[]]
    room = _CELLS_AT_ONCE
    for number, (real, (path, labels)) in enumerate(files.items()):
        try:
            footer = pq.read_metadata(real)
        except (OSError, ValueError) as error:
            raise _unreadable(path, error) from None
        most = max(_CELLS_AT_ONCE // max(footer.num_columns, 1), 1)
        for first in range(0, max(footer.num_rows, 1), most):
            rows = min(most, footer.num_rows - first)
            if rows * footer.num_columns > room:
                batches.append([])
                room = _CELLS_AT_ONCE
            batches[-1].append(_RowRange(real, number, first, rows, labels))
            room -= rows * footer.num_columns
    origins = Origins([str(path) for path, _ in files.values()], are_files=True)
    return Partitions([task(partial(_read, batch)) for batch in batches if batch], origins)
