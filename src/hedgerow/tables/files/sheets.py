"""Read a sheet of an Excel or OpenDocument workbook into the text that its CSV would hold."""

import io
import re
import zipfile
from typing import Any

import polars as pl

from hedgerow.errors import InputError, listed, suggestion
from hedgerow.tables.files.headers_and_footers import (
    MOST_TITLE_ROWS,
    column_names,
    find_header,
    trimmed,
)
from hedgerow.tables.limits import check_cells, most_unpacked, too_large
from hedgerow.tables.source import Reading, Source, folded

SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def _check_size(raw: bytes, file: str) -> None:
    """A sheet is held as a full rectangle, however few of its cells are filled."""
    with zipfile.ZipFile(io.BytesIO(raw)) as archive:
        if sum(part.file_size for part in archive.infolist()) > (limit := most_unpacked(len(raw))):
            raise too_large(file, limit)
        for name in archive.namelist():
            if name.startswith("xl/worksheets/"):
                with archive.open(name) as part:
                    corner = re.search(rb'dimension ref="\w+:([A-Z]+)(\d+)', part.read(4096))
                if corner:
                    width = sum((c - 64) * 26**i for i, c in enumerate(corner[1][::-1]))
                    check_cells(file, int(corner[2]), width)


def _load(book: Any, name: str, **options: Any) -> Any:
    return book.load_sheet(name, header_row=None, skip_rows=0, **options)


def _choose_sheet(book: Any, file: str, reading: Reading) -> str:
    """Without a name, take the only visible sheet that looks like our table."""
    names: list[str] = book.sheet_names
    if (given := reading.sheet) is not None:
        alike = [name for name in names if name.casefold() == str(given).casefold()]
        if not alike and str(given).isdecimal() and 1 <= int(given) <= len(names):
            return names[int(given) - 1]
        if not alike:
            raise InputError(f"{file}: no sheet {given!r}; {suggestion(str(given), names)}")
        return alike[0]
    if len(names) == 1:
        return names[0]
    wanted, filled, marked = {folded(name) for name in reading.known_names}, [], []
    for name in names:
        sheet = _load(book, name, dtypes="string", n_rows=MOST_TITLE_ROWS)
        if sheet.visible == "visible" and sheet.width:
            cells = {folded(c) for row in sheet.to_polars().rows() for c in row if c}
            filled.append(name)
            marked += [name] if cells & wanted else []
    found = marked or filled or names[:1]
    if len(found) > 1:
        raise InputError(f"{file}: the table may be on {listed(found)}; say which with --sheet")
    return found[0]


def _cells(book: Any, name: str) -> pl.DataFrame:
    """Return all cells as text. The reader's own text rounds numbers and blanks out errors."""
    sheet = _load(book, name, dtypes="string")
    if not sheet.width:
        return pl.DataFrame()
    batch, errors = sheet.to_arrow_with_errors()
    columns = pl.DataFrame(batch).get_columns()
    for i, exact in enumerate(_load(book, name, dtypes="float").to_polars()):
        rounded = (columns[i].cast(pl.Float64, strict=False) != exact).fill_null(False)
        text = exact.cast(pl.String).zip_with(rounded, columns[i]).alias(exact.name)
        columns[i] = text.str.replace(r"^1899-12-3[01] ", "")  # A time of day alone.
        if not text.str.contains(r"^\d{4}-\d\d-\d\d .*[1-9]").any():
            columns[i] = columns[i].str.replace(r"^(\d{4}-\d\d-\d\d) 00:00:00$", "$1")
    broken: dict[tuple[int, str], list[int]] = {}
    for error in errors.errors if errors else ():
        kind = error.detail.rpartition("(")[2].rstrip(")'").upper()
        row, column = error.offset_position
        broken.setdefault((column, "#N/A" if kind == "NA" else f"#{kind}!"), []).append(row)
    for (column, spelling), rows in broken.items():
        columns[column].scatter(rows, spelling)
    return pl.DataFrame(columns)


def read_sheet(raw: bytes, file: str, reading: Reading) -> Source:
    import fastexcel

    try:
        if raw.startswith(b"PK"):
            _check_size(raw, file)
        book = fastexcel.read_excel(raw)
        name = _choose_sheet(book, file, reading)
        cells = _cells(book, name)
    except (fastexcel.FastExcelError, zipfile.BadZipFile, RuntimeError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"{file}: cannot be read as a workbook: {cause}") from None
    file = file if len(book.sheet_names) == 1 else f"{file}, sheet {name!r}"
    if cells.is_empty():
        raise InputError(f"{file}: the sheet is empty")
    titles = find_header(cells.head(MOST_TITLE_ROWS).rows(), reading.known_names)
    frame = cells.slice(titles + 1)
    frame.columns = column_names(cells.row(titles), file)
    numbers = pl.int_range(titles + 2, titles + 2 + frame.height, eager=True)
    return trimmed(Source(frame, file, numbers, ",", decimal=reading.decimal), reading.times)
