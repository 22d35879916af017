"""Match a new table against the ledger: what is new, what settles a row, what is a repeat."""

from collections import Counter
from typing import NamedTuple

import numpy as np
import polars as pl

from hedgerow.jobs.ledger import Ledger, Rows, columns_among, with_newcomers
from hedgerow.numerics.arrays import Flags, Floats, Ints, concatenate, owned, take
from hedgerow.numerics.columns import reordered
from hedgerow.tables.cells import positions
from hedgerow.tables.forecast_table import ForecastTable
from hedgerow.tables.ordering import run_heads, run_starts, sort_order
from hedgerow.tables.times import INSTANT


class Admission(NamedTuple):
    """The ledger's rows and the table's new ones, together and in order.

    Advice is addressed by cell: first the ledger's open rows, then every row of the table.
    """

    ledger: Ledger  # Its advice is by cell, until `retire` makes it a ledger to keep.
    cell: Ints  # Each row's advice so far, or -1 if it is closed.
    offer: Ints  # The advice from which the row may be forecast now, or -1.
    answer: Ints  # For each row of the table, its place in the ledger's rows, or -1.
    counts: Counter[str]


def _extend(known: pl.Series, given: pl.Series) -> tuple[pl.Series, Ints]:
    """Append the unknown ones of `given` to `known`; return that, and where each stands."""
    place = positions(given, known) if len(known) else np.full(len(given), -1)
    fresh = place < 0
    place[fresh] = len(known) + np.arange(fresh.sum())
    return pl.concat([known, given.filter(fresh)]), place


def _number_ids(ledger: Ledger, ids: pl.Series | None, n: int) -> tuple[Ints, Ints, pl.Series]:
    """Number old and new ids in natural order, so that the order of rows does not matter."""
    if ids is None:
        return ledger.rows.id, np.zeros((n, 0), np.int64), ledger.id_labels
    labels = pl.concat([ledger.id_labels, ids]).unique().to_frame("id")
    ranked = labels.sort(pl.col("id").str.len_bytes(), "id").to_series()
    old = positions(ledger.id_labels, ranked)[ledger.rows.id]
    return old, positions(ids, ranked)[:, None], ranked


def _padded(published: Floats, width: int) -> Floats:
    return published if published.shape[1] == width else np.full((len(published), width), -np.inf)


class _Matcher:
    """Works on all rows in key order; within a key the ledger's come first."""

    def __init__(self, rows: Rows, origin: Ints, table: ForecastTable) -> None:
        self.rows, self.origin, self.table = rows, origin, table
        self.counts: Counter[str] = Counter()
        self.new = origin >= 0
        self.advised = self.new.copy()
        self.advised[self.new] = table.advised[origin[self.new]]
        self.event_heads = run_heads(rows.series, rows.time[:, INSTANT], *rows.id.T)
        key_heads = self.event_heads | run_heads(rows.series, *rows.issued.T[:1])
        self.published = rows.published  # Of each row's event, the latest among its outcomes.
        if rows.published.size:
            own = np.where(np.isnan(rows.outcome)[:, None], -np.inf, rows.published)
            latest = np.maximum.reduceat(own, np.flatnonzero(self.event_heads))
            self.published = latest[self.event_heads.cumsum() - 1]
        self.key = key = key_heads.cumsum() - 1
        n_new = np.bincount(key, self.new).astype(np.int64)
        n_old, n_new = (np.bincount(key) - n_new)[key], n_new[key]
        self.size = np.maximum(n_old, n_new)
        if rows.id.size:
            self._refuse(n_new > 1, "another row has the same series, time and id", table.layout.id)
        self.repeats = self.new & (n_old > 0)
        self._refuse_changed_count(self.repeats & (n_new != n_old))
        # A repeat stands for the ledger's row at the same position within its key.
        self.original = np.arange(len(key)) - np.where(self.new, n_old, 0)
        self.position = self.original - run_starts(key_heads)

    def _refuse(self, faults: Flags, cause: str, column: str | None) -> None:
        if (faults := faults & self.new).any():
            raise self.table.source.error(cause, column, self.origin[faults].max())

    def _refuse_changed_count(self, faults: Flags) -> None:
        cause = (
            "the number of rows with this series and time differs from before, so they cannot be"
            " matched by position; feed them together, or name a column that tells them apart"
            " with --id"
        )
        self._refuse(faults, cause, self.table.layout.time)

    def _settle(self, index: Ints, outcome: Floats) -> None:
        """Offer outcomes to rows. The first outcome that a row gets stands."""
        given, before = ~np.isnan(outcome), self.rows.outcome[index]
        takes = given & np.isnan(before) & self.rows.open[index]
        self.rows.outcome[index[takes]] = outcome[takes]
        self.rows.published[index[takes]] = self.published[index[takes]]
        self.counts["settled"] += int((takes & ~self.new[index]).sum())

    def settle_repeats(self) -> None:
        original, outcome = self.original[self.repeats], self.rows.outcome[self.repeats]
        before = self.rows.outcome[original]
        self.counts["repeated"] = int((~np.isnan(before)).sum())
        self.counts["revised"] = int((np.abs(before - outcome) > 0).sum())
        self.counts["too_old"] = int((np.isnan(before) & ~self.rows.open[original]).sum())
        self._settle(original, outcome)

    def share_outcomes(self) -> Flags:
        """Pass each outcome to all forecasts of its event. Flag rows that only carry one."""
        unadvised = np.bincount(self.key, self.advised)[self.key] == 0
        outcome_only: Flags = self.new & unadvised & ~self.repeats
        starts, event = np.flatnonzero(self.event_heads), self.event_heads.cumsum() - 1
        even = np.minimum.reduceat(self.size, starts) == np.maximum.reduceat(self.size, starts)
        remembered = np.logical_or.reduceat(~self.new, starts)[event]
        self._refuse_changed_count(outcome_only & remembered & ~even[event])
        slot, outcome = starts[event] + self.position, self.rows.outcome
        first = np.full(len(slot), np.nan)
        for sources in (self.new, ~self.new):  # The ledger's outcomes came first, so they win.
            sources = sources & even[event] & ~np.isnan(outcome)
            first[slot[sources]] = outcome[sources]
        held = np.zeros(len(slot), bool)
        held[slot[~self.new & ~np.isnan(outcome)]] = True
        self.counts["repeated"] += int((outcome_only & held[slot]).sum())
        self.counts["revised"] += int((outcome_only & (np.abs(first[slot] - outcome) > 0)).sum())
        receivers = np.flatnonzero(~outcome_only & ~self.repeats)
        self._settle(receivers, first[slot[receivers]])
        self.counts["no_expert"] += int((outcome_only & ~remembered).sum())
        return outcome_only


def admit(ledger: Ledger, table: ForecastTable) -> Admission:
    keys, n = table.keys, len(table.outcome)
    series_labels, series_codes = _extend(ledger.series_labels, keys.series_labels)
    forgotten = np.full(len(series_labels), -np.inf)
    forgotten[: len(ledger.forgotten)] = ledger.forgotten
    old_ids, new_ids, id_labels = _number_ids(ledger, keys.ids, n)
    issued = keys.issued
    if issued.shape[1] < ledger.rows.issued.shape[1]:  # Outcomes alone need no time of issue.
        issued = np.full_like(keys.time, -np.inf)
    width = max(keys.published.shape[1], ledger.rows.published.shape[1])
    old = ledger.rows._replace(id=old_ids, published=_padded(ledger.rows.published, width))
    fed = Rows(
        series_codes[keys.series],
        owned(keys.time),
        new_ids,
        issued,
        _padded(keys.published, width),
        table.outcome.copy(),
        np.full((n, table.advice.shape[1]), np.nan),
        np.full((n, old.ends.shape[1]), np.nan),
        np.ones(n, bool),
    )
    n_old, n_open = len(ledger.rows.series), len(ledger.advice)
    rows = concatenate(old, fed) if n else take(ledger.rows, np.arange(n_old))
    order = sort_order(
        rows.series, len(series_labels), rows.time[:, INSTANT], *rows.id.T, *rows.issued.T[:1]
    )
    if order is None:
        order = np.arange(n_old + n)
    else:
        rows = Rows(*reordered(rows, order))
    origin = order - n_old
    cell, answer = origin + n_open, np.empty(n, np.int64)
    counts: Counter[str] = Counter()
    advice = table.advice
    if n_open:
        columns = columns_among(ledger.experts, table.experts)
        advice = np.concatenate(
            [with_newcomers(ledger.advice, columns, len(table.experts), np.nan), advice]
        )
    merged = Ledger(ledger.shape, table.experts, rows, advice, forgotten, series_labels, id_labels)

    if not (n_old or rows.id.size or rows.issued.size):  # Nothing can match.
        answer[origin] = np.arange(n)
        offer = cell.copy() if table.advised.all() else np.where(table.advised[origin], cell, -1)
        counts["no_expert"] = n - int(table.advised.sum())
        return Admission(merged, cell, offer, answer, counts)

    match = _Matcher(rows, origin, table)
    match.settle_repeats()
    outcome_only = match.share_outcomes() if rows.issued.size else np.zeros(len(order), bool)
    unmatched = match.new & ~match.repeats & ~outcome_only
    too_old = unmatched & (rows.time[:, INSTANT] <= forgotten[rows.series])
    counts = match.counts
    counts["too_old"] += int(too_old.sum())
    counts["no_expert"] += int((unmatched & ~too_old & ~match.advised).sum())

    offer = np.where(match.advised, cell, -1)
    # An open row may be forecast again until its outcome is known, or if it has no forecast yet.
    again = np.flatnonzero(match.repeats & match.advised)
    original = match.original[again]
    free = rows.open[original] & (
        np.isnan(rows.outcome[original]) | np.isnan(rows.forecast[original, 0])
    )
    offer[original[free]] = cell[again[free]]
    old_cells = np.where(ledger.rows.open, ledger.rows.open.cumsum() - 1, -1)
    cell[~match.new] = old_cells[order[~match.new]]

    stays = ~match.new | (unmatched & ~too_old)
    place = np.where(stays, stays.cumsum() - 1, -1)
    answer[origin[match.new]] = place[match.original[match.new]]
    merged = merged._replace(rows=take(rows, stays))
    return Admission(merged, cell[stays], offer[stays], answer, counts)
