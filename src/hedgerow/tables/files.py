"""Read and write CSV (also gzipped) and Parquet files."""

import csv
import gzip
import io
import os
import re
import zlib
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import polars as pl

from hedgerow.errors import InputError
from hedgerow.storage import replacing
from hedgerow.tables.source import Source, repeated_names

_SEPARATOR = r"([,;\t|])"
_MOST_TITLE_LINES = 50


def read_file(path: Path, landmarks: Sequence[str]) -> Source:
    """Read a table. A text file's header is the first line with one of `landmarks` as a field."""
    try:
        raw = path.read_bytes()
        if raw.startswith(b"PAR1"):
            return Source(pl.read_parquet(raw), str(path))
        if raw.startswith(b"\x1f\x8b"):
            raw = gzip.decompress(raw)
        return _read_text(_as_utf8(raw, path), str(path), landmarks)
    except (OSError, EOFError, zlib.error, csv.Error, pl.exceptions.PolarsError) as error:
        cause = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        raise InputError(f"{path}: cannot be read: {cause}") from None


def _as_utf8(raw: bytes, path: Path) -> bytes:
    from charset_normalizer import from_bytes

    text = from_bytes(raw, preemptive_behaviour=False).best()
    if text is None or raw.startswith(b"PK\x03\x04"):
        raise InputError(f"{path}: is neither CSV text nor Parquet; save it as one of those")
    return str(text).removeprefix("\ufeff").encode()


def _find_header(lines: list[str], landmarks: Sequence[str]) -> tuple[int, str]:
    """Return the number of title lines, and the separator next to the landmark."""
    field = rf'[ ]*"?[ ]*(?:{"|".join(map(re.escape, landmarks))})[ ]*"?[ ]*'
    pattern = re.compile(rf"^{field}{_SEPARATOR}|{_SEPARATOR}{field}(?:\2|\s*$)", re.IGNORECASE)
    for number, line in enumerate(lines):
        if found := pattern.search(line):
            return number, found[1] or found[2]
    number = next((number for number, line in enumerate(lines) if line.strip()), 0)
    return number, max(",;\t|", key=lines[number].count)


def _read_text(text: bytes, file: str, landmarks: Sequence[str]) -> Source:
    if not text or text.isspace():
        raise InputError(f"{file}: the file is empty")
    if b"\n" not in text:
        text = text.replace(b"\r", b"\n")
    lines = list(islice(io.BytesIO(text), _MOST_TITLE_LINES))
    titles, separator = _find_header([line.decode() for line in lines], landmarks)
    text = text[sum(map(len, lines[:titles])) :]
    records = csv.reader(
        (line.decode() for line in io.BytesIO(text)), delimiter=separator, skipinitialspace=True
    )
    names = [name.strip() or f"Unnamed: {i}" for i, name in enumerate(next(records))]
    if problem := repeated_names(names):
        raise InputError(f"{file}: {problem}")

    def parse(truncate: bool) -> pl.DataFrame:
        frame = pl.read_csv(
            text, separator=separator, infer_schema=False, truncate_ragged_lines=truncate
        )
        frame.columns = names
        return frame

    try:
        frame = parse(truncate=False)
    except pl.exceptions.PolarsError:
        for number, record in enumerate(records, titles + 2):
            if "".join(record[len(names) :]).strip():
                cause = f"{len(record)} fields, but the header has {len(names)}"
                raise InputError(f"{file}, row {number}: {cause}") from None
        frame = parse(truncate=True)  # The extra fields were all empty.

    row_numbers = pl.int_range(titles + 2, titles + 2 + frame.height, eager=True)
    blank = pl.all().str.strip_chars().fill_null("") == ""
    if frame.select(pl.first()).select(blank.any()).item():
        filled = ~frame.select(pl.all_horizontal(blank)).to_series()
        frame, row_numbers = frame.filter(filled), row_numbers.filter(filled)
    return Source(frame, file, row_numbers, separator)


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
