"""Read a planner's sheet, whose times run across the columns, as a long table."""

from dataclasses import replace

import numpy as np
import polars as pl

from hedgerow.errors import listed
from hedgerow.tables.cells import columns_of_labels, label_text, mostly_numbers
from hedgerow.tables.layouts.long import MODEL_NAMES
from hedgerow.tables.options import TableOptions
from hedgerow.tables.roles.columns import OUTCOME_NAMES, USUAL_NAMES, first_match, named
from hedgerow.tables.source import Source
from hedgerow.tables.times import like_dates


def times_across(source: Source, options: TableOptions) -> list[str]:
    """Return the columns that are named after times, if the table has no column of times."""
    names = source.frame.columns
    if options.row_order or first_match(options.time or USUAL_NAMES["time"], names):
        return []
    text = pl.Series(names, dtype=pl.String)
    times = text.filter(like_dates(text) | text.str.contains(r"^(19|20)\d\d$")).to_list()
    return times if len(times) > 1 or options.model else []


def unpivoted(
    source: Source, times: list[str], options: TableOptions
) -> tuple[Source, TableOptions]:
    """Return a table with the columns `time` and `value`, and options that name its models."""
    frame = source.frame
    taken = {*times, *named(options.exclude, frame.columns)}
    labels = columns_of_labels(frame, [name for name in frame.columns if name not in taken])
    outcomes = [options.target] if options.target else OUTCOME_NAMES
    cells = {name: label_text(frame[name]).drop_nulls().unique().to_list() for name in labels}
    model = first_match([options.model] if options.model else MODEL_NAMES, labels)
    model = model or next((name for name in labels if first_match(outcomes, cells[name])), None)
    if model is None:
        raise source.error(
            "the times run across the columns, so a column must say which rows are outcomes and"
            f" which are forecasts. Name it with --model, among {listed(labels)}, and the outcomes'"
            " rows with --target"
        )
    # A total is a number that differs between the rows of one series.
    keys = [
        n for n in labels if not mostly_numbers(frame[n]) or 0 < 3 * len(cells[n]) < 2 * len(frame)
    ]
    series = tuple(name for name in keys if name not in (model, options.issued, options.id))
    rest = [name for name in frame.columns if name not in times and name != "value"]
    long = frame.unpivot(times, index=rest, variable_name="time", value_name="value")
    rows = pl.Series(np.tile(np.arange(frame.height), len(times)))
    options = replace(options, model=model, value="value", series=options.series or series)
    return source.rows(rows, long, {}), options
