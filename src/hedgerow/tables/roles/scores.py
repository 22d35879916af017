"""Tables of scores per item, which have no outcome and need no time."""

from dataclasses import replace

import polars as pl

from hedgerow.tables.cells import first_appearances, is_text, tidy
from hedgerow.tables.doubts import Doubt, ask
from hedgerow.tables.options import TableOptions
from hedgerow.tables.roles.columns import KeyColumns, first_match
from hedgerow.tables.roles.derived_times import with_times
from hedgerow.tables.roles.plain import free_columns
from hedgerow.tables.source import Source

_TRUTHS = {"true": 1.0, "false": 0.0}


def as_scores(source: Source, options: TableOptions) -> tuple[Source, TableOptions]:
    """Make numbers of true and false, and take a long table's `score` as its value."""
    texts = (column for column in source.frame if is_text(column))
    words = (tidy(column).str.to_lowercase() for column in texts)
    truths = [own for own in words if own.count() and own.is_in(list(_TRUTHS)).all()]
    frame = source.frame.with_columns(own.replace_strict(_TRUTHS, default=None) for own in truths)
    if not options.value and first_match([options.model or "model"], frame.columns):
        options = replace(options, value=first_match(["score"], frame.columns))
    return replace(source, frame=frame), options


def in_item_order(
    source: Source, columns: KeyColumns, options: TableOptions, cells: list[str]
) -> tuple[Source, KeyColumns]:
    """Number the items as they first appear, as their time. `cells` are a long table's."""
    if cells and not columns.id:
        free = [name for name in free_columns(source, columns, options) if name not in cells]
        guess = max(free, key=lambda name: source.frame[name].n_unique(), default=None)
        text = "name the column that says which item a score is for, with --id"
        ask([Doubt(text, {"id": guess} if guess else {})])
    source, columns = with_times(source, columns, replace(options, row_order=True))
    if columns.id:
        order = pl.Series(columns.time, first_appearances(source.frame[columns.id])[1] + 1)
        source = replace(source, frame=source.frame.with_columns(order))
    return source, columns
