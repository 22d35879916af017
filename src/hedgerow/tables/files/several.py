"""Read several files, or a folder of them, as one table."""

import os
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import polars as pl

from hedgerow.errors import InputError
from hedgerow.tables.cells import label_text
from hedgerow.tables.files.single import read_file
from hedgerow.tables.limits import check_cells
from hedgerow.tables.source import Reading, Source, folded, matching

_TABLE_NAME = re.compile(r"(?i).+\.((csv|tsv)(\.gz)?|parquet|pq|arrow|feather|xls[xmb]?|ods)")
_HIDDEN = (".", "_", "~$")


def is_paths(given: Any) -> bool:
    paths = given if isinstance(given, list | tuple) and given else [given]
    return all(isinstance(path, str | os.PathLike) for path in paths)


def _natural_order(path: Path) -> list[str]:
    return [part.zfill(20) if part.isdecimal() else part for part in re.split(r"(\d+)", str(path))]


def files_in(folder: Path) -> list[Path]:
    """List the tables in a folder and below it, with part-2 before part-10."""
    found = [
        path
        for path in folder.rglob("*")
        if _TABLE_NAME.fullmatch(path.name)
        and path.is_file()
        and not any(part.startswith(_HIDDEN) for part in path.relative_to(folder).parts)
    ]
    if not found:
        raise InputError(f"{folder}: the folder holds no .csv, .tsv, .xlsx or .parquet file")
    return sorted(found, key=_natural_order)


def list_files(given: Any) -> dict[Path, dict[str, str | None]]:
    """Return each file once, with the columns that folders named `key=value` give it."""
    paths: Iterable[Any] = given if isinstance(given, list | tuple) else [given]
    files: dict[Path, tuple[Path, dict[str, str | None]]] = {}
    for path in map(Path, paths):
        for file in files_in(path) if path.is_dir() else [path]:
            pairs = [part.split("=", 1) for part in file.relative_to(path).parts[:-1]]
            columns = {
                unquote(pair[0]): None if "__HIVE_DEFAULT" in pair[1] else unquote(pair[1])
                for pair in pairs
                if len(pair) == 2
            }
            files.setdefault(file.resolve(), (file, columns))
    return dict(files.values())


def _read_part(path: Path, columns: dict[str, str | None], reading: Reading) -> Source:
    source = read_file(path, reading)
    names = source.frame.columns
    added = {n: pl.lit(cell, pl.String) for n, cell in columns.items() if not matching(n, names)}
    return replace(source, frame=source.frame.with_columns(**added)) if added else source


def stacked(frames: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """Stack frames by column name. A column whose types disagree becomes text."""
    types: dict[str, set[pl.DataType]] = {}
    for frame in frames:
        for name, dtype in frame.schema.items():
            types.setdefault(name, set()).update({dtype} - {pl.Null()})
    mixed = {n for n, t in types.items() if len(t) > 1 and not all(d.is_numeric() for d in t)}

    def as_text(column: pl.Series) -> pl.Series:
        if pl.Categorical() not in types[column.name]:
            return label_text(column)
        return column if column.dtype == pl.Categorical else label_text(column).cast(pl.Categorical)

    frames = [
        frame.with_columns(as_text(frame[name]) for name in mixed & set(frame.columns))
        for frame in frames
    ]
    return pl.concat(frames, how="diagonal_relaxed")


def _stack(parts: list[Source], title: str) -> Source:
    spellings: dict[str, str] = {}
    frames, numbers, files = [], [], []
    for part in parts:
        names, height = part.frame.columns, part.frame.height
        own = {name: spellings.get(folded(name), name) for name in names}
        frames.append(part.frame.rename({a: b for a, b in own.items() if b not in names}))
        spellings = {folded(name): name for name in names} | spellings
        counted = pl.int_range(1, height + 1, eager=True)
        numbers.append(counted if part.row_numbers is None else part.row_numbers.head(height))
        files.append(pl.repeat(part.file, height, dtype=pl.Categorical, eager=True))
    check_cells(title, sum(map(len, frames)), len(spellings))
    separator = next((part.separator for part in parts if part.separator), None)
    whole = Source(stacked(frames), title, pl.concat(numbers), separator, files=pl.concat(files))
    return replace(whole, decimal=parts[0].decimal, skipped=sum(part.skipped for part in parts))


def read_files(
    given: Any, reading: Reading, shrink: Callable[[Source, Path], Source] | None = None
) -> Source:
    """Read files and folders as one table. `shrink` is applied to each file as it is read."""
    files = list_files(given)
    parts, rows = [], 0
    for path, columns in files.items():
        part = _read_part(path, columns, reading)
        parts.append(shrink(part, path) if shrink else part)
        rows += parts[-1].frame.height
        check_cells(str(path), rows, parts[-1].frame.width)
    if len(parts) == 1:
        return parts[0]
    return _stack(parts, f"{parts[0].file} and {len(parts) - 1:,} more")
