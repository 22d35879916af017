"""Read delimited text, as spreadsheets in any country save it."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import islice

import polars as pl

from hedgerow.errors import InputError
from hedgerow.tables.files.headers_and_footers import (
    MOST_TITLE_ROWS,
    column_names,
    find_header,
    trimmed,
)
from hedgerow.tables.limits import check_cells
from hedgerow.tables.source import Reading, Source

# A table has too few words to tell one legacy code page from another, so only the commonest is
# a candidate. The others need `encoding`.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_SAMPLE_ROWS = MOST_TITLE_ROWS + 50
_SAMPLE_CHARACTERS = 50_000
_FEWEST_ROWS = 8  # Among fewer, a single short row may be the file's custom.


def _as_utf8(raw: bytes, file: str, given: str | None) -> bytes:
    if raw.isascii() and b"\0" not in raw and not given:
        return raw
    import chardet

    encoding = (
        given or chardet.detect(raw, max_bytes=len(raw), include_encodings=_ENCODINGS)["encoding"]
    )
    if not encoding:
        raise InputError(
            f"{file}: is neither CSV text, Excel nor Parquet; if it is text, give its --encoding"
        )
    if encoding == "Windows-1252" and not raw.isascii():
        Source(pl.DataFrame(), file).note("read as Windows-1252; --encoding names another")
    try:
        return unicodedata.normalize("NFC", raw.decode(encoding).removeprefix("\ufeff")).encode()
    except (LookupError, UnicodeError) as error:
        raise InputError(f"{file}: cannot be read as {encoding}: {error}; see --encoding") from None


def _separator(lines: list[str]) -> str:
    if declared := re.match(r'"?sep=([,;\t|])', lines[0]):  # Excel's own hint.
        return declared[1]
    sample = "".join(lines)[: max(_SAMPLE_CHARACTERS, 2 * len(lines[0]))]
    table = re.sub(r"(?m)^#.*", "", sample)
    marks = [mark for mark in ",;\t|" if mark in table]
    if len(marks) < 2:
        return marks[0] if marks else " " if " " in table.strip() else ","
    from clevercsv import Detector

    dialect = Detector().detect(sample, delimiters=marks)
    return dialect.delimiter if dialect and dialect.delimiter else ","


def _records(text: bytes, separator: str, strict: bool = False) -> Iterator[list[str]]:
    lines = io.TextIOWrapper(io.BytesIO(text), "utf-8", newline="")
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _rewritten(body: bytes, separator: str, width: int, file: str, first: int) -> bytes:
    """Spell loosely written rows as Polars needs them, or name the row that cannot be."""
    clean, number = io.StringIO(), first - 1
    writer = csv.writer(clean, delimiter=separator)
    body = re.sub(rf'" +(?={re.escape(separator)}|\r?$)'.encode(), b'"', body, flags=re.MULTILINE)
    try:
        for number, record in enumerate(_records(body, separator, strict=True), first):
            if "".join(record[width:]).strip():
                cause = f"{len(record)} fields, but the header has {width}"
                raise InputError(f"{file}, row {number}: {cause}")
            writer.writerow(record[:width])
    except csv.Error as error:
        raise InputError(f"{file}, row {number + 1}: a quote is left open ({error})") from None
    return clean.getvalue().encode()


def refuse_cut_row(source: Source, body: bytes, separator: str, first: int) -> None:
    """Some programs leave out empty cells at a row's end. One short row alone is damage."""
    frame, numbers = source.frame, source.row_numbers
    if numbers is None or frame.height < 2 or not frame[:, -1].has_nulls():
        return
    if frame.height < _FEWEST_ROWS and (body.endswith(b"\n") or frame[-1, -1] is not None):
        return
    if b'"' not in body and body.count(separator.encode()) == (frame.width - 1) * (
        frame.height + 1
    ):
        return
    unquoted = re.sub(rb'"[^"]*"', b"_", body)
    lines = pl.read_lines(unquoted).to_series()
    rows = frame[:, -1].is_null().arg_true()
    fields = lines.gather(numbers.gather(rows) - first).str.count_matches(separator, literal=True)
    short = fields + 1 < frame.width
    if short.sum() == 1:
        count = fields.filter(short)[0] + 1
        cause = f"{count} fields, but the header has {frame.width}; is the row cut short?"
        raise source.error(cause, row=rows.filter(short)[0])


def read_text(raw: bytes, file: str, reading: Reading) -> Source:
    text = raw and _as_utf8(raw, file, reading.encoding).replace(b"\0", b"").removesuffix(b"\x1a")
    if not text or text.isspace():
        raise InputError(f"{file}: the file is empty")
    if b"\n" not in text:
        text = text.replace(b"\r", b"\n")
    lines = list(islice(io.BytesIO(text), _SAMPLE_ROWS))
    if (separator := _separator([line.decode() for line in lines])) == " ":
        text = re.sub(rb"(?m)^ +| +(?= |\r?$)", b"", text)  # Columns may be aligned.
        text = re.sub(rb"(?m)^#[^\r\n]*", b"", text)
        lines = list(islice(io.BytesIO(text), _SAMPLE_ROWS))
    reader = csv.reader(map(bytes.decode, lines), delimiter=separator, skipinitialspace=True)
    starts, sample = [0], []
    for record in reader:
        sample.append(record)
        starts.append(reader.line_num)
    titles = find_header(sample[:MOST_TITLE_ROWS], reading.known_names)
    body, first = text[sum(map(len, lines[: starts[titles]])) :], titles + 1
    check_cells(file, body.count(b"\n"), len(sample[titles]))
    names = column_names(sample[titles], file)

    parse = partial(pl.read_csv, separator=separator, infer_schema=False, new_columns=names)
    frame = None
    if f'{separator} "'.encode() not in body[: 1 << 20]:
        with suppress(pl.exceptions.PolarsError):
            frame = parse(body)
    if frame is None:
        frame = parse(body := _rewritten(body, separator, len(names), file, first))
    numbers = pl.int_range(first + 1, first + 1 + frame.height, eager=True)
    source = trimmed(
        Source(frame, file, numbers, separator, decimal=reading.decimal), reading.times
    )
    refuse_cut_row(source, body, separator, first)
    return source
