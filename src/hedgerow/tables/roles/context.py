"""Columns known in advance, such as a promotion or a price, as numbers."""

from dataclasses import replace

import numpy as np
import polars as pl

from hedgerow.errors import listed
from hedgerow.numerics.arrays import Floats
from hedgerow.tables.cells import label_text, parse_numbers
from hedgerow.tables.forecast_table import LARGEST_VALUE
from hedgerow.tables.keys import filled
from hedgerow.tables.options import TableOptions
from hedgerow.tables.roles.labels import label_codes
from hedgerow.tables.source import Source, folded

MOST_CONTEXT = 6
_TRUTHS = {"true": 1.0, "yes": 1.0, "y": 1.0, "false": 0.0, "no": 0.0, "n": 0.0}


def read_context(source: Source, names: tuple[str, ...], options: TableOptions) -> Floats:
    """Return the columns' numbers, NaN-padded to MOST_CONTEXT, then one code for the row's words.

    Each cell is judged alone, so that a column means the same in every table of a job.
    """
    if len(names) > MOST_CONTEXT:
        raise source.error(f"--context: {len(names):,} columns; the limit is {MOST_CONTEXT}")
    if len(names) < len(options.context):
        raise source.error(f"forecasts need their context: {listed(options.context)}")
    context = np.full((source.frame.height, MOST_CONTEXT + 1), np.nan)
    context[:, -1] = 0.0
    for place, name in enumerate(sorted(names, key=folded)):
        column = source.frame[name]
        if column.dtype.is_temporal() or column.dtype.is_nested() or column.dtype == pl.Object:
            raise source.error(f"it holds {column.dtype}; a context is numbers or words", name)
        numbers, faults = parse_numbers(source, [name], options.decimal)
        values = numbers[name]
        if name in faults:
            words = label_text(filled(column)).str.to_lowercase()
            values = values.fill_null(words.replace_strict(_TRUTHS, default=None))
            codes = label_codes(replace(source, frame=words.to_frame()), name) % 2**31
            context[:, -1] += np.where(faults[name] & values.is_null(), (place + 1) * codes, 0.0)
        source.refuse(values.fill_nan(None).abs() > LARGEST_VALUE, name, "is too large")
        context[:, place] = values.to_numpy()
    return context
