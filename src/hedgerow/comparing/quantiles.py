"""Quantiles as one table, in which each level of a series is a series of its own.

A round then sums pinball losses over levels as it does over series, and two models meet on
whichever levels both give. A series' label starts with its level.
"""

from dataclasses import replace

import numpy as np
import polars as pl

from hedgerow.jobs.ledger import Ledger, columns_among
from hedgerow.numerics.arrays import Floats, Ints
from hedgerow.tables.forecast_table import ForecastTable


def levels(labels: pl.Series) -> Floats:
    """Return each series' level, or NaN if its label has none."""
    return labels.str.extract(r"^([^|]*)\|").cast(pl.Float64, strict=False).to_numpy()


def without_levels(ledger: Ledger) -> Ledger:
    """Return the ledger under the labels that the tables use."""
    return ledger._replace(series_labels=ledger.series_labels.str.replace(r"^[^|]*\|", ""))


def by_cell(ledger: Ledger, cell: Ints) -> Floats:
    """Return the level of each cell of an admission."""
    spread = np.zeros(len(ledger.advice) + 1)  # Closed rows land in the last.
    spread[cell] = levels(ledger.series_labels)[ledger.rows.series]
    return spread


def stacked(tables: dict[float, ForecastTable], resumed: bool) -> ForecastTable:
    """Put the levels' tables, which have the same rows, one below the other.

    A row without forecasts is left out, unless its outcome may settle one of an earlier run.
    """
    first = next(iter(tables.values()))
    keys, experts = first.keys, sorted({name for t in tables.values() for name in t.experts})
    advised = np.array([table.advised for table in tables.values()])
    kept = advised | (resumed & ~np.isnan(first.outcome))
    place, row = np.nonzero(kept)
    advice = np.full((len(row), 1, len(experts)), np.nan)
    parts = np.split(advice, kept.sum(axis=1).cumsum()[:-1])
    for table, own, part in zip(tables.values(), kept, parts, strict=True):
        part[..., columns_among(table.experts, experts)] = table.advice[own]
    index = pl.Series(row)
    return replace(
        first,
        source=first.source.rows(index, first.source.frame.select(first.layout.keys)[row], {}),
        keys=keys._replace(
            series=place * len(keys.series_labels) + keys.series[row],
            series_labels=pl.concat(f"{level}|" + keys.series_labels for level in tables),
            time=keys.time[row],
            issued=keys.issued[row],
            published=keys.published[row],
            ids=None if keys.ids is None else keys.ids.gather(index),
            typed=keys.typed[row],
        ),
        outcome=first.outcome[row],
        target=first.target.gather(index),
        experts=experts,
        shown_experts=sorted({name for t in tables.values() for name in t.shown_experts}),
        advice=advice,
        advised=advised[kept],
    )
