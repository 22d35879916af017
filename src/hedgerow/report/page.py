"""What a report says, apart from how it looks. All text here is plain, never HTML."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import polars as pl

from hedgerow.errors import InputError, suggestion
from hedgerow.jobs.wording import cell, heading
from hedgerow.report.charts import Chart, titled

MOST_TABLE_ROWS = 20
_LONGEST_CELL = 60
_MOST_TABLE_COLUMNS = 12


class Table(NamedTuple):
    header: list[str]
    rows: list[list[str]]
    words: list[bool]  # Which columns hold words rather than figures.
    strong: int = 0  # So many rows at the top stand out.
    note: str = ""  # What was left out.


class Tile(NamedTuple):
    label: str
    value: str
    remark: str = ""


class Section(NamedTuple):
    title: str
    text: str
    views: Mapping[str, Chart] = {}  # More than one make a menu.
    table: Table | None = None
    note: str = ""  # What was thinned or left out.


class Page(NamedTuple):
    command: str
    finding: str
    setting: str
    tiles: list[Tile]
    scores: Section  # The main table, which notebooks show too.
    sections: Mapping[str, Callable[[], Section | None]]  # None if there is nothing to show.
    notes: list[str]

    def built(self) -> Iterator[tuple[str, Section]]:
        return ((name, section) for name, make in self.sections.items() if (section := make()))

    def plot(self, name: str | None, view: str | None) -> Any:
        from plotly.graph_objects import Figure

        drawn = ((key, section) for key, section in self.built() if section.views)
        if name is None:
            section = next(drawn, (None, None))[1]
        else:
            section = self.sections.get(name, lambda: None)()
        if section is None or not section.views:
            if not (names := [key for key, _ in drawn]):
                raise InputError("there is nothing to plot yet: that takes rows with outcomes")
            raise InputError(f"this result has no chart {name!r}; {suggestion(str(name), names)}")
        view = next(iter(section.views)) if view is None else str(view)
        if view not in section.views:
            raise InputError(f"the chart has no view {view!r}; {suggestion(view, section.views)}")
        title = f"{section.title}: {view}" if len(section.views) > 1 else section.title
        return Figure(titled(section.views[view], title, section.note))


def tabulated(
    frame: pl.DataFrame,
    strong: int = 0,
    formats: Mapping[str, Callable[[float], str]] = {},
    names: Sequence[str] = (),
    total: int | None = None,
) -> Table:
    """Show the top left of a frame that stands for `total` rows.

    The columns `names` are the user's own, and keep their spelling.
    """
    shown = frame[:MOST_TABLE_ROWS, :_MOST_TABLE_COLUMNS]

    def text(name: str, value: Any) -> str:
        if name in formats:
            return "" if value is None else formats[name](value)
        if name in names and not isinstance(value, float | None):
            value = str(value)  # A store or a year has no thousands.
        return "no" if value is False else cell(value, _LONGEST_CELL)

    columns = [[text(column.name, value) for value in column] for column in shown]
    sizes = ("rows", shown.height, total or frame.height), ("columns", shown.width, frame.width)
    return Table(
        [cell(n, _LONGEST_CELL) if n in names else heading(n) for n in shown.columns],
        [list(row) for row in zip(*columns, strict=True)],
        [not dtype.is_numeric() for dtype in shown.dtypes],
        strong,
        " ".join(f"The first {n:,} of {of:,} {noun}." for noun, n, of in sizes if n < of),
    )


def signed(change: float) -> str:
    """Write a relative change as a percentage.

    >>> signed(-0.1234), signed(0.0004), signed(25.0)
    ('-12.3%', '+0.04%', '+2,500%')
    """
    size = abs(100 * change)
    digits = ",.0f" if 100 <= size < 1e7 else ".1f" if 1 <= size < 100 else ".2g"
    return f"{100 * change:+{digits}}%" if size >= 0.005 else "0%"


def applying(notes: Mapping[str, object]) -> str:
    """Join the notes whose condition holds."""
    return " ".join(note for note, applies in notes.items() if applies)
