"""Keep the rows that meet the conditions of `where`."""

from collections import defaultdict

import polars as pl

from hedgerow.errors import suggestion
from hedgerow.tables.cells import label_text
from hedgerow.tables.options import TableOptions
from hedgerow.tables.roles.columns import first_match
from hedgerow.tables.source import Source


def filtered(source: Source, options: TableOptions, check: bool) -> Source:
    """A row must have one of the values given for each column, and none that follows `!=`.

    Unless `check`, columns and values that the table lacks are passed over.
    """
    conditions = defaultdict(list)
    for name, value, negated in options.conditions:
        conditions[name, negated].append(value)
    frame, kept = source.frame, pl.repeat(True, source.frame.height, eager=True)
    for (name, negated), values in conditions.items():
        if not (column := first_match([name], frame.columns)):
            if check:
                raise source.error(
                    f"--where: no column {name!r}; {suggestion(name, frame.columns)}"
                )
            continue
        distinct = frame[column].unique(maintain_order=True)
        spelt = label_text(distinct)
        for value in values if check else ():
            if value not in spelt:
                hint = suggestion(value, spelt.drop_nulls().head(1000))
                raise source.error(f"--where: no row has {value!r}; {hint}", column)
        found = distinct.filter(spelt.is_in(values).fill_null(False))
        kept &= frame[column].is_in(found.implode()).fill_null(False) != negated
    rows = kept.arg_true()
    return source if kept.all() else source.rows(rows, frame[rows], {})
