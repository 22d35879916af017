"""The figures of one run at one quantile level, or for the point forecast. All are lazy."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from hedgerow.combining.current_state import CurrentState, current_state
from hedgerow.combining.hindsight import best_fixed_mix
from hedgerow.combining.playing import RunOutput
from hedgerow.experts.tally import OURS, ROWS
from hedgerow.numerics.arrays import Floats
from hedgerow.tables.cells import label_text
from hedgerow.tables.forecast_table import ForecastTable
from hedgerow.tables.horizons import horizon_label
from hedgerow.tables.ordering import group_order, group_starts
from hedgerow.tables.timing import Timing


class LossTotals(NamedTuple):
    """Summed losses, over all series and runs."""

    rows: float
    combined: float
    mean: float
    experts: dict[str, tuple[float, float]]  # Loss and rows.


class Figures:
    def __init__(self, table: ForecastTable, output: RunOutput, timing: Timing) -> None:
        self.table, self.output, self.timing = table, output, timing
        self.experts = list(dict.fromkeys([*table.shown_experts, *table.experts]))
        self.resumed = len(output.before.ledger.rows.series) > 0

    @cached_property
    def current(self) -> CurrentState:
        return current_state(self.output.after, self.output.method, self.timing)

    def _by_expert(self, matrix: Floats) -> pl.DataFrame:
        columns = dict(zip(self.table.experts, matrix.T, strict=True))
        nobody = 0 * matrix[:, 0]
        return pl.DataFrame(
            {name: columns.get(name, nobody) for name in self.experts}, nan_to_null=True
        )

    @property
    def forecasts(self) -> pl.DataFrame:
        table, forecast = self.table, self.output.forecast
        columns = {f"forecast:{c}": table.classes.index(c) for c in table.shown_classes}
        values = {name: forecast[:, i] for name, i in (columns or {"forecast": 0}).items()}
        return pl.DataFrame(values, nan_to_null=True)

    @cached_property
    def _weights(self) -> Floats:
        return self.output.weights()

    @cached_property
    def weights(self) -> pl.DataFrame:
        return self._by_expert(self._weights)

    @cached_property
    def offsets(self) -> Floats:
        output = self.output
        if output.method.convex and not output.moved.any():
            return np.zeros(len(output.forecast))
        cells = np.maximum(output.cells, 0)
        mixed = np.einsum("rk,rk->r", self._weights, np.nan_to_num(output.batch.advice[cells, 0]))
        offsets = np.where(np.isnan(output.forecast[:, 0]), 0.0, output.forecast[:, 0] - mixed)
        return np.where(output.moved[cells] | (not output.method.convex), offsets, 0.0)

    @cached_property
    def flagged(self) -> pl.DataFrame:
        """List the flagged values of this run's table: `row`, `column` and `value`."""
        output, table = self.output, self.table
        found = {
            "row": np.zeros(0, np.int64),
            "column": np.zeros(0, np.int64),
            "value": np.zeros(0),
        }
        if output.flags.any() or self.current.flags.any():
            flags, cells = output.flags.copy(), output.cells
            flags[output.open_cells] |= self.current.flags
            flagged = np.zeros(len(flags) + 2, bool)  # The last two stand for rows without a cell.
            flagged[np.flatnonzero(flags) // flags.shape[1]] = True
            rows = np.flatnonzero(flagged[cells])
            cells = cells[rows]
            values = np.column_stack([output.batch.advice[cells, 0], output.batch.outcome[cells]])
            which, column = np.nonzero(flags[cells])
            found = {"row": rows[which], "column": column, "value": values[which, column]}
        names = pl.Series([*table.experts, table.target.name])
        return pl.DataFrame(found).with_columns(column=names.gather(found["column"]))

    @cached_property
    def track_keys(self) -> pl.DataFrame:
        """Name each track by its series, as a number if the input's is one, and its horizon."""
        memory, names = self.output.after, self.table.layout.series
        labels, shape = memory.ledger.series_labels, memory.ledger.shape
        if not names:
            labels = labels.clear(len(labels))
        elif len(names) == 1 and (dtype := self.table.source.frame[names[0]].dtype).is_numeric():
            numbers = labels.cast(dtype, strict=False)
            labels = numbers if label_text(numbers).equals(labels) else labels
        keys = labels.gather(memory.tracks.series).to_frame("series")
        if not shape.issued:
            return keys
        distinct, which = np.unique(memory.tracks.horizon, axis=0, return_inverse=True)
        text = [horizon_label(months, rest, shape.kind) for months, rest in distinct]
        return keys.with_columns(pl.Series("horizon", text, pl.String).gather(which))

    @cached_property
    def next_weights(self) -> tuple[pl.DataFrame, pl.DataFrame]:
        """Return the keys of the tracks in use, and their weights."""
        used = np.flatnonzero(self.current.seen.any(axis=1))
        return self.track_keys[used], self._by_expert(self.current.next_weights[used])

    @cached_property
    def certificate(self) -> pl.DataFrame:
        (tally, theorem, guard), rivals = self.current.bound_terms, self.output.method.rivals
        names = [*self.table.experts, *rivals]
        columns = {name: column for column, name in enumerate(self.table.experts)}
        shown = [columns[name] for name in self.experts if name in columns]
        order = np.array([*shown, *range(len(columns), len(names))])
        track, position = np.nonzero(tally.rows[:, order])
        cells = track, order[position]
        return self.track_keys[track].with_columns(
            comparator=pl.Series(names).gather(cells[1]),
            rows=tally.rows[cells].astype(np.int64),
            regret=tally.regret[cells],
            bound=theorem[cells] + tally.delay[cells] + guard[cells],
            theorem=theorem[cells],
            delay_term=tally.delay[cells],
            guard_term=guard[cells],
            trivial=tally.trivial[cells],
            holds=(tally.regret[cells] <= theorem[cells]) & np.isfinite(theorem[cells]),
            informative=theorem[cells] < tally.trivial[cells],
        )

    @cached_property
    def totals(self) -> LossTotals:
        tally = self.current.tally
        sums = zip(tally.loss.sum(axis=0), tally.rows.sum(axis=0), strict=True)
        totals, mean = tally.totals.sum(axis=0), self.output.method.mean_loss(tally).sum()
        return LossTotals(
            totals[ROWS], totals[OURS], mean, dict(zip(self.table.experts, sums, strict=False))
        )

    @property
    def promise_sums(self) -> dict[str, float]:
        """Return the promise's totals over all tracks; none if there is no promise."""
        if not (promise := self.output.method.promise):
            return {}
        state = self.current.parts["promise"]
        return {
            "rows": int(state.rows.sum()),
            "loss": float(state.ours.sum()),
            "baseline_loss": float(state.theirs.sum()),
            "broken": int((~(state.ours <= (1 + promise.tolerance) * state.theirs)).sum()),
        }

    @property
    def covered(self) -> int:
        """Count the scored rows whose outcome was at most their forecast."""
        rows = self.output.after.ledger.rows
        return self.output.after.covered + int(
            (rows.open & (rows.outcome <= rows.forecast[:, 0])).sum()
        )

    @cached_property
    def median_loss(self) -> float:
        every = np.ones(len(self.output.to_play.cell), bool)
        return self.output.before.median_loss + self.output.median_loss(every)

    @cached_property
    def best_mix_loss(self) -> float | None:
        if self.resumed:  # The earlier rows are gone.
            return None
        method, to_play, batch = self.output.method, self.output.to_play, self.output.batch
        tally = self.current.tally
        n_tracks, k = len(tally.rows), len(method.masses)
        scored = to_play.scorable & ~np.isnan(batch.forecast[:, 0])[to_play.cell]
        track = to_play.track[scored]
        cells = to_play.cell[scored][group_order(track, n_tracks)]
        starts = group_starts(track, n_tracks)
        best = best_fixed_mix(
            method.loss, batch.advice, batch.outcome, np.sign(method.masses), cells, starts
        )
        alone = np.where(tally.rows == tally.totals[:, [ROWS]], tally.loss, math.inf)[:, :k]
        return float(np.minimum(best, alone.min(axis=1)).sum())
