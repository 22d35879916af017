"""The rows that a job remembers, and how it lets go of them.

A row is open until it is learned: it waits for its outcome (pending), or for the timing rule to
release that outcome. Closed rows stay for a short window, so that repeats are recognised.
"""

from typing import NamedTuple

import numpy as np
import polars as pl

from hedgerow.numerics.arrays import Flags, Floats, Ints, owned, take
from hedgerow.numerics.jit import kernel
from hedgerow.tables.forecast_table import ForecastTable
from hedgerow.tables.times import CLOCK, INSTANT, Kind
from hedgerow.tables.timing import Timing

WINDOW = 24  # Closed times kept per series.
PENDING_PER_PATIENCE = 20


class Rows(NamedTuple):
    """Sorted by series, time, id and issued. A key that the job lacks has no columns."""

    series: Ints
    time: Floats
    id: Ints
    issued: Floats
    published: Floats  # When the outcome was, or -inf. No columns unless a table has said so.
    outcome: Floats  # NaN while unknown.
    forecast: Floats  # (rows, width), as issued; NaN if there was none.
    ends: Floats  # Of the intervals issued with it. No columns unless the job gives any.
    open: Flags


class Shape(NamedTuple):
    """What all of a job's tables must have in common."""

    kind: Kind
    series: int  # The number of series columns.
    issued: bool
    id: bool
    classes: tuple[str, ...]

    @classmethod
    def of(cls, table: ForecastTable) -> "Shape":
        layout = table.layout
        has = len(layout.series), bool(layout.issued), bool(layout.id)
        return cls(table.keys.kind, *has, tuple(table.classes))

    @property
    def width(self) -> int:
        return max(len(self.classes), 1)


class Ledger(NamedTuple):
    shape: Shape
    experts: list[str]  # Sorted, so that the order of columns cannot even change a rounding.
    rows: Rows
    advice: Floats  # (open rows, width, experts)
    forgotten: Floats  # Per series, the latest time that has left the window.
    series_labels: pl.Series
    id_labels: pl.Series


def blank_ledger(shape: Shape, experts: list[str]) -> Ledger:
    n_clocks = 2 if shape.kind == "dates with a time zone" else 1
    rows = Rows(
        np.zeros(0, np.int64),
        np.zeros((0, n_clocks)),
        np.zeros((0, int(shape.id)), np.int64),
        np.zeros((0, n_clocks * shape.issued)),
        np.zeros((0, 0)),
        np.zeros(0),
        np.zeros((0, shape.width)),
        np.zeros((0, 0)),
        np.zeros(0, bool),
    )
    advice, no_labels = np.zeros((0, shape.width, len(experts))), pl.Series(dtype=pl.String)
    return Ledger(shape, experts, rows, advice, np.zeros(0), no_labels, no_labels)


def columns_among(known: list[str], experts: list[str]) -> Ints:
    """Return where each known expert stands in a longer list."""
    column_of = {name: column for column, name in enumerate(experts)}
    return np.array([column_of[name] for name in known], np.int64)


def with_newcomers(per_expert: Floats, columns: Ints, n_experts: int, absent: float) -> Floats:
    """Widen an array whose last axis is the experts, giving newcomers the value `absent`."""
    if len(columns) == n_experts:
        return per_expert
    wider = np.full((*per_expert.shape[:-1], n_experts), absent)
    wider[..., columns] = per_expert
    return wider


@kernel
def _retire(
    rows: Rows, period: Floats, window: int, patience: int, forgotten: Floats, keep: Flags
) -> int:
    expired = settled_since = pending_since = closed_since = 0
    last_closed_period = 0.0
    end = len(keep)
    while end:  # Backwards, one time of one series at a time.
        series, time = rows.series[end - 1], rows.time[end - 1, INSTANT]
        if end == len(keep) or rows.series[end] != series:
            settled_since = pending_since = closed_since = 0
        overdue = settled_since >= patience or pending_since >= PENDING_PER_PATIENCE * patience
        settled = pending = is_open = False
        start = end
        while start and rows.series[start - 1] == series and rows.time[start - 1, INSTANT] == time:
            start -= 1
            known = not np.isnan(rows.outcome[start])
            waiting = rows.open[start] and not known
            if waiting and overdue:
                rows.open[start] = False
                expired += not np.isnan(rows.forecast[start, 0])
            settled, pending, is_open = (
                settled | known,
                pending | waiting,
                is_open | rows.open[start],
            )
        settled_since += settled
        pending_since += pending
        if not is_open:
            if not closed_since:
                last_closed_period = period[start]
            closed_since += 1
            if closed_since > window and period[start] != last_closed_period:
                forgotten[series] = max(forgotten[series], time)
                for i in range(start, end):
                    keep[i] = False
        end = start
    return expired


def retire(ledger: Ledger, cell: Ints, timing: Timing, patience: int) -> tuple[Ledger, int]:
    """Close overdue rows in place. Return what is worth remembering, and how many rows expired.

    `ledger` is an admission's, whose row i has the advice `cell[i]`. A pending row is overdue once
    `patience` later times of its series have outcomes, or PENDING_PER_PATIENCE times as many are
    pending. The latest closed block always stays whole.
    """
    rows, hidden = ledger.rows, timing.hidden_times
    period = timing.block_starts(rows.time[:, CLOCK]) if timing.block else rows.time[:, INSTANT]
    keep, forgotten = np.ones(len(period), bool), ledger.forgotten.copy()
    expired = _retire(rows, owned(period), WINDOW + hidden, patience + hidden, forgotten, keep)
    kept = take(rows, np.flatnonzero(keep))
    used_ids, ids = np.unique(kept.id, return_inverse=True)
    return ledger._replace(
        rows=kept._replace(id=ids.reshape(kept.id.shape)),
        advice=ledger.advice[cell[rows.open]],
        forgotten=forgotten,
        id_labels=ledger.id_labels.gather(used_ids),
    ), expired
