"""Read and write single files."""

import csv
import gzip
import io
import os
import sys
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import IO

import polars as pl

from hedgerow.errors import InputError
from hedgerow.state import replacing
from hedgerow.tables.files.sheets import SIGNATURES, read_sheet
from hedgerow.tables.files.text import read_text
from hedgerow.tables.limits import check_cells, most_bytes, most_unpacked, too_large
from hedgerow.tables.source import Reading, Source

STANDARD_INPUT = Path("-")
_CHUNK = 1 << 24


def _read_up_to(stream: IO[bytes] | gzip.GzipFile, limit: int, file: str) -> bytes:
    whole = io.BytesIO()
    while chunk := stream.read(_CHUNK):
        if whole.tell() + len(chunk) > limit:
            raise too_large(file, limit)
        whole.write(chunk)
    return whole.getvalue()


def _collected(scan: pl.LazyFrame, file: str) -> Source:
    check_cells(file, scan.select(pl.len()).collect().item(), len(scan.collect_schema()))
    return Source(scan.collect(), file)


def _read_parquet(given: Path | bytes, file: str) -> Source:
    return _collected(pl.scan_parquet(given, glob=False, hive_partitioning=False), file)


def read_file(path: Path, reading: Reading | Sequence[str]) -> Source:
    """Read a table, whose contents tell its format. A list of names helps to find its header."""
    reading = reading if isinstance(reading, Reading) else Reading(reading)
    file = "standard input" if path == STANDARD_INPUT else str(path)
    try:
        if path == STANDARD_INPUT:
            raw = _read_up_to(sys.stdin.buffer, most_bytes(), file)
        else:
            with path.open("rb") as stream:
                if path.is_file() and stream.peek(4).startswith(b"PAR1"):
                    return _read_parquet(path.absolute(), file)
                if path.stat().st_size > most_bytes():
                    raise too_large(file, most_bytes())
                raw = _read_up_to(stream, most_bytes(), file)
        if raw.startswith(b"\x1f\x8b"):
            raw = _read_up_to(gzip.GzipFile(fileobj=io.BytesIO(raw)), most_unpacked(len(raw)), file)
        if raw.startswith(b"PAR1"):
            return _read_parquet(raw, file)
        if raw.startswith(b"ARROW1"):
            return _collected(pl.scan_ipc(raw), file)
        return (read_sheet if raw.startswith(SIGNATURES) else read_text)(raw, file, reading)
    except (OSError, EOFError, zlib.error, csv.Error, pl.exceptions.PolarsError) as error:
        cause = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        raise InputError(f"{file}: cannot be read: {cause}") from None


def is_parquet(path: Path) -> bool:
    return path.suffix.lower() in (".parquet", ".pq")


def check_writable(path: Path) -> None:
    """Refuse a path that `write_file` would fail on, before any work is done."""
    if path.suffix.lower() in (".xlsx", ".xls", ".json", ".html", ".zip"):
        raise InputError(f"{path}: tables are written as .csv, .tsv, .csv.gz or .parquet")
    if path.is_dir() or not path.parent.is_dir():
        cause = "it is a folder" if path.is_dir() else "its folder does not exist"
        raise InputError(f"{path}: cannot be written: {cause}")


def _inert(text: pl.Series) -> pl.Series:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    risky = text.str.contains(r"^[=+\-@\t\r]") & text.cast(pl.Float64, strict=False).is_null()
    return ("'" + text).zip_with(risky, text).alias(text.name) if risky.any() else text


def write_file(frame: pl.DataFrame, path: Path) -> None:
    """Write a table in the format that the name says, replacing any old file in one step."""
    check_writable(path)
    try:
        with replacing(path, tag=f"{os.getpid()}.") as stream:
            if is_parquet(path):
                frame.write_parquet(stream)
                return
            texts = frame.select(pl.col(pl.String, pl.Categorical, pl.Enum).cast(pl.String))
            frame = frame.with_columns(_inert(column) for column in texts)
            frame.columns = _inert(pl.Series(frame.columns)).to_list()
            suffixes = [suffix.lower() for suffix in path.suffixes]
            frame.write_csv(
                stream,
                separator="\t" if ".tsv" in suffixes else ",",
                compression="gzip" if suffixes[-1:] == [".gz"] else "uncompressed",
            )
    except (OSError, pl.exceptions.PolarsError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"{path}: cannot be written: {cause}") from None
