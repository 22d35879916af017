"""Find the table among the titles, empty rows, totals and notes that people put around it."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from hedgerow.errors import InputError
from hedgerow.tables.source import Source, folded, repeated_names

MOST_TITLE_ROWS = 50
_MOST_FOOTERS = 20
_TOTAL = (
    r"(?i)^\W*(grand |sub-?)?(total[aeit]?[sl]?|sum|summ[ae]|som+a|somme|suma|gesamt\w*|ergebnis"
    r"|average|mean|razem|итого|всего|合計|合计|总计|합계)( g\w+)?\W*$"
)
_NUMBER = r"^[-+(.,$€£¥]*\d"
_NOTE = r"^[#*(©`]|\pL{2}:|\pL{2} +\pL{2}|^\d+ (rows|records)"


def find_header(rows: Sequence[Sequence[str | None]], known_names: Sequence[str]) -> int:
    """Return the widest row with a known name in it, or else the first that is mostly filled."""
    wanted = {folded(name) for name in known_names}
    filled = [
        {i: folded(cell) for i, cell in enumerate(row) if cell and cell.strip()} for row in rows
    ]
    most = max(map(len, filled))
    full = [number for number, cells in enumerate(filled) if 2 * len(cells) > most]
    marked = [number for number, cells in enumerate(filled) if wanted & set(cells.values())]
    return max(marked, key=lambda n: max(filled[n])) if marked else full[0] if full else 0


def column_names(header: Sequence[str | None], file: str) -> list[str]:
    """A name that is wrapped over several lines becomes one line."""
    names = [" ".join((name or "").split()) or f"Unnamed: {i}" for i, name in enumerate(header)]
    if problem := repeated_names(names):
        raise InputError(f"{file}: {problem}")
    return names


def _text(column: pl.Series) -> pl.Series:
    return column.cast(pl.String).str.strip_chars().fill_null("")


def _cells(frame: pl.DataFrame, row: int) -> pl.Series:
    return pl.Series(["" if cell is None else str(cell).strip() for cell in frame.row(row)])


def _where_all(frame: pl.DataFrame, cells: Sequence[str]) -> pl.Series:
    """Return the positions of the rows that hold exactly these cells."""
    first = frame[:, 0].cast(pl.String).str.strip_chars(" \t\ufeff").fill_null("")
    rows = (first == cells[0]).arg_true()
    for column, cell in zip(frame.get_columns()[1:], cells[1:], strict=True):
        if not len(rows):
            break
        rows = rows.filter(_text(column.gather(rows)) == cell)
    return rows


def _is_total(frame: pl.DataFrame, row: int, label: int, time: str | None) -> bool:
    """A series or a category may well be called Total; its row has a time, or no sums."""
    if time is not None:
        return not _text(frame[time][row : row + 1]).str.contains(r"\d").item()
    above = _text(frame[:row, label])
    if (above == _text(frame[row : row + 1, label]).item()).any():
        return False
    numbers = frame[: row + 1].select(pl.all().cast(pl.String).str.replace(",", "."))
    numbers = numbers.cast(pl.Float64, strict=False)
    cell, rest = pl.all().last(), pl.all().head(row)
    adds_up = ((rest.sum() - cell).abs() < 1e-3 * cell.abs()) & (rest.max() < cell)
    numeric = above.str.contains(r"^[+-]?\d|^$").all()
    return numeric or any(numbers.select(adds_up).row(0))


def _has_units(frame: pl.DataFrame) -> bool:
    """Tell whether the first row holds only words above numbers, or words in brackets."""
    if frame.height < 2:
        return False
    first, second = _cells(frame, 0), _cells(frame, 1)
    in_place = second.str.contains(_NUMBER) | first.str.contains(r"^[(\[].*[)\]]$|^-?$")
    return in_place.all() and not first.str.contains(rf"{_NUMBER}|\d\d").any()


def _is_set_apart(source: Source, row: int, time: str | None) -> bool:
    """Tell whether a row lies below an empty row, is mostly empty, and has no time."""
    frame, numbers = source.frame, source.row_numbers
    first = max(row - _MOST_FOOTERS, 0)
    if time is None or numbers is None or numbers[row] - numbers[first] == row - first:
        return False
    shapes = _text(frame[time][[0, first, row]]).str.replace_all(r"\d+", "9")
    shapes = shapes.str.replace_all(r"\pL+", "a")
    return shapes[2] not in shapes[:2] and 2 * (_cells(frame, row) != "").sum() <= frame.width


def _footers(source: Source, times: Sequence[str]) -> int:
    """Return how many rows at the bottom are totals or notes."""
    frame = source.frame
    spelt = {folded(name): name for name in frame.columns}
    time = next((spelt[name] for name in map(folded, times) if name in spelt), None)
    for count in range(min(_MOST_FOOTERS, frame.height - 1)):
        row = frame.height - 1 - count
        cells = _cells(frame, row)
        labels, filled = cells.str.contains(_TOTAL).arg_true(), cells.filter(cells != "")
        if len(labels) and _is_total(frame, row, labels[0], time):
            source.note(f"left out as a total: {cells[labels[0]]!r}", row)
        elif len(filled) == 1 < frame.width and filled.str.contains(_NOTE).item():
            source.note(f"left out as a note: {filled[0][:60]!r}", row)
        elif _is_set_apart(source, row, time):
            source.note(f"left out as a note under the table: {filled[0][:60]!r}", row)
        else:
            return count
    return min(_MOST_FOOTERS, max(frame.height - 1, 0))


def trimmed(source: Source, times: Sequence[str]) -> Source:
    """Drop empty rows, repeated headers, units and footers. `times` may name the time column."""
    frame, numbers = source.frame, source.row_numbers
    assert numbers is not None
    header = ["" if name.startswith("Unnamed: ") else name for name in frame.columns]
    idle = pl.concat([_where_all(frame, [""] * frame.width), _where_all(frame, header)])
    if len(idle):
        kept = pl.repeat(True, frame.height, eager=True).scatter(idle, False)
        numbers = numbers.filter(kept)
        source = replace(source, frame=frame.filter(kept), row_numbers=numbers)
    if _has_units(source.frame):
        source.note("left out as a row of units", 0)
        source = replace(source, frame=source.frame[1:], row_numbers=numbers[1:])
    return replace(source, frame=source.frame.head(source.frame.height - _footers(source, times)))
