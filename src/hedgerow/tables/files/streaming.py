"""Read and write files of any size in blocks. A small table is one block, read by `read_file`."""

import gzip
import os
import shutil
import sys
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, nullcontext
from itertools import chain, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any

import polars as pl

from hedgerow.errors import InputError
from hedgerow.state import replacing
from hedgerow.tables.files.headers_and_footers import trimmed
from hedgerow.tables.files.libsvm import SparseBlock, looks_like_libsvm, parse_libsvm
from hedgerow.tables.files.several import list_files, read_files
from hedgerow.tables.files.single import (
    STANDARD_INPUT,
    check_writable,
    is_parquet,
    read_file,
    write_file,
)
from hedgerow.tables.files.text import refuse_cut_row
from hedgerow.tables.limits import MOST_COMPRESSION
from hedgerow.tables.source import Reading, Source

SMALL_FILE = 48 << 20  # Bytes, after decompression.
BLOCK = 8 << 20
_SAMPLE_LINES = 200


def _open(path: Path) -> Any:
    with path.open("rb") as stream:
        zipped = stream.read(2) == b"\x1f\x8b"
    return gzip.open(path) if zipped else path.open("rb")


def _pieces(stream: IO[bytes], quoted: bool) -> Iterator[bytes]:
    """Yield whole lines, and never stop inside a quoted field."""
    while piece := stream.read(BLOCK) + stream.readline(BLOCK):
        lines, quotes = [piece], piece.count(b'"') if quoted else 0
        size = len(piece)
        while (quotes % 2 or not lines[-1].endswith(b"\n")) and (line := stream.readline(BLOCK)):
            lines.append(line)
            quotes, size = quotes + quoted * line.count(b'"'), size + len(line)
            if size > BLOCK + SMALL_FILE:
                raise OSError("a line never ends, or a quotation mark is never closed")
        yield b"".join(lines)


def _libsvm_blocks(path: Path) -> Iterator[SparseBlock]:
    line = 1
    with nullcontext(sys.stdin.buffer) if path == STANDARD_INPUT else _open(path) as stream:
        for piece in _pieces(stream, quoted=False):
            yield parse_libsvm(piece, str(path), line)
            line += piece.count(b"\n")


def _parquet_blocks(path: Path) -> Iterator[Source]:
    scan = pl.scan_parquet(path, glob=False)
    n_rows = scan.select(pl.len()).collect().item()
    step = max(1, 4 * BLOCK // (8 * len(scan.collect_schema())))
    for first in range(0, max(n_rows, 1), step):
        frame = scan.slice(first, step).collect()
        yield Source(frame, str(path), pl.int_range(first + 1, first + 1 + step, eager=True))


def _read_sample(lines: list[bytes], path: Path, reading: Reading) -> Source:
    """Let `read_file` find the header and the separator."""
    with TemporaryDirectory() as folder:
        sample = Path(folder) / "sample.csv"
        sample.write_bytes(b"".join(lines))
        try:
            return read_file(sample, reading)
        except InputError as error:
            raise InputError(str(error).replace(str(sample), str(path))) from None


def _text_blocks(path: Path, reading: Reading) -> Iterator[Source]:
    with _open(path) as stream:
        lines = list(islice(iter(lambda: stream.readline(BLOCK), b""), _SAMPLE_LINES))
        while lines and b"".join(lines).count(b'"') % 2:
            lines.pop()
        sample = _read_sample(lines, path, reading)
        if sample.row_numbers is None or sample.separator is None or not sample.frame.height:
            raise InputError(f"{path}: a file this large must be CSV, Parquet or LIBSVM")
        row = int(sample.row_numbers[0])
        stream.seek(sum(map(len, lines[: row - 1])))
        separator, names = sample.separator, sample.frame.columns
        header = separator.join(map(str, range(len(names)))).encode() + b"\n"
        for piece in _pieces(stream, quoted=True):
            try:
                frame = pl.read_csv(header + piece, separator=separator, infer_schema=False)
            except pl.exceptions.PolarsError as error:
                cause = str(error).partition("\n")[0]
                raise InputError(
                    f"{path}, from row {row} on: {cause}. A file this large must be UTF-8, with"
                    " no row longer than its header"
                ) from None
            frame.columns = names
            numbers = pl.int_range(row, row + frame.height, eager=True)
            row += frame.height
            block = Source(frame, str(path), numbers, separator, decimal=reading.decimal)
            block = trimmed(block, reading.times)
            if not piece.endswith(b"\n"):
                refuse_cut_row(block, header + piece, separator, numbers[0] - 1)
            yield block


def is_large(path: Path) -> bool:
    """Tell whether a file is too large to hold in memory comfortably."""
    try:
        if not path.is_file() or path.stat().st_size < SMALL_FILE // 100:
            return False
        with _open(path) as stream:
            kind = stream.read(4)
            if kind == b"PAR1":
                scan = pl.scan_parquet(path, glob=False)
                cells = scan.select(pl.len()).collect().item() * len(scan.collect_schema())
                return bool(8 * cells > SMALL_FILE)
            stream.seek(SMALL_FILE)
            packed = stream.fileobj.tell() if isinstance(stream, gzip.GzipFile) else SMALL_FILE  # type: ignore[union-attr]
            if packed * MOST_COMPRESSION < SMALL_FILE:
                return False  # No real table: `read_file` holds it to the limit.
            return kind != b"PK\x03\x04" and bool(stream.read(1))
    except (OSError, EOFError, zlib.error, pl.exceptions.PolarsError):
        return False  # Reading it will say what is wrong.


def _beginning(path: Path) -> bytes:
    if path == STANDARD_INPUT:
        return bytes(sys.stdin.buffer.peek())  # type: ignore[union-attr]
    if not path.is_file():
        return b""
    with _open(path) as stream:
        return bytes(stream.read(1 << 16))


def read_blocks(given: Any, reading: Reading | list[str]) -> Iterator[Source | SparseBlock]:
    """`given` is a path, a folder or a list. Several tables make one block."""
    reading = reading if isinstance(reading, Reading) else Reading(reading)
    paths = list(list_files(given))
    path = paths[0]
    try:
        if looks_like_libsvm(_beginning(path)):
            for path in paths:
                yield from _libsvm_blocks(path)
        elif len(paths) > 1 or not is_large(path):
            yield read_files(given, reading)
        elif _beginning(path).startswith(b"PAR1"):
            yield from _parquet_blocks(path)
        else:
            yield from _text_blocks(path, reading)
    except (OSError, EOFError, zlib.error, pl.exceptions.PolarsError) as error:
        cause = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        raise InputError(f"{path}: cannot be read: {cause}") from None


def write_blocks(frames: Iterable[pl.DataFrame], path: Path) -> None:
    """Do what `write_file` does for the concatenation of one or more frames."""
    frames = iter(frames)
    first = list(islice(frames, 2))
    if len(first) == 1:
        return write_file(first[0], path)
    check_writable(path)
    suffixes = [suffix.lower() for suffix in path.suffixes]
    suffix = ".parquet" if is_parquet(path) else ".tsv" if ".tsv" in suffixes else ".csv"
    try:
        with ExitStack() as stack:
            folder, pieces = Path(stack.enter_context(TemporaryDirectory())), []
            for number, frame in enumerate(chain(first, frames)):
                pieces.append(folder / f"{number}{suffix}")
                write_file(frame, pieces[-1])
            stream: Any = stack.enter_context(replacing(path, tag=f"{os.getpid()}."))
            if is_parquet(path):
                return pl.scan_parquet(pieces).sink_parquet(stream)
            if suffixes[-1:] == [".gz"]:
                stream = stack.enter_context(gzip.open(stream, "wb", compresslevel=3))
            for piece in pieces:
                with piece.open("rb") as part:
                    if piece != pieces[0]:
                        part.readline()
                    shutil.copyfileobj(part, stream)
    except (OSError, pl.exceptions.PolarsError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"{path}: cannot be written: {cause}") from None
    return None
