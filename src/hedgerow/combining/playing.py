"""One run at one level: from the old memory and a table to forecasts and the new memory.

`draft_run` forecasts the rows, `uncrossing` may then move quantiles, and `finish_run` closes rows.
"""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from hedgerow.combining.averages import median_loss
from hedgerow.combining.memory import Issued, LevelMemory, assign_tracks, enlarged, track_groups
from hedgerow.combining.methods import Batch, BatchOutput, Method, Parts, SharingTimes, copied
from hedgerow.combining.promise import Promise, PromisedRows, hold_back, release
from hedgerow.combining.scheduling import RowsToPlay, plan
from hedgerow.jobs.admission import admit
from hedgerow.jobs.ledger import Ledger, Rows, retire
from hedgerow.losses import Loss
from hedgerow.numerics.arrays import Flags, Floats, Ints, owned, take
from hedgerow.numerics.columns import reordered
from hedgerow.numerics.threads import announce
from hedgerow.tables.forecast_table import ForecastTable
from hedgerow.tables.ordering import group_order, in_order
from hedgerow.tables.times import CLOCK, INSTANT
from hedgerow.tables.timing import Timing


def _keep_promise(
    promise: Promise, loss: Loss, parts: Parts, open_track: Ints, batch: Batch
) -> PromisedRows:
    """Move the forecasts just played towards the baseline, where the promise needs it."""
    state, baseline, issued = parts["promise"], promise.forecasts(batch.advice), batch.forecast
    share = np.ones(len(issued))
    rows = PromisedRows(batch.advice, batch.outcome, baseline, issued.copy(), issued, share)
    replaced = np.flatnonzero(np.isnan(batch.times.time[: len(open_track)]))
    release(state, loss, promise.tolerance, rows, replaced, open_track[replaced])
    hold_back(state, parts["tally"], loss, promise.tolerance, rows, batch.schedule, batch.dry_run)
    return rows


def play_copy(
    method: Method, memory: LevelMemory, batch: Batch, kept: Ints
) -> tuple[Parts, BatchOutput]:
    """Play `batch` on a copy of the memory's parts, and return that copy too."""
    parts = copied(memory.parts)
    played = method.play(parts, memory.cache, batch, kept)
    if promise := method.promise:
        rows = _keep_promise(promise, method.loss, parts, memory.issued.track, batch)
        moved = np.flatnonzero(rows.share[kept] < 1)
        share, baseline = rows.share[kept[moved], None], promise.weights(batch.advice[kept[moved]])
        played.weights[moved] = share * played.weights[moved] + (1 - share) * baseline
    return parts, played


@dataclass(frozen=True)
class RunOutput:
    method: Method
    before: LevelMemory  # Enlarged to the size of `after`.
    after: LevelMemory
    to_play: RowsToPlay
    batch: Batch
    answer: Ints  # For each row of the table, its place in `to_play`, or -1.
    forecast: Floats  # For each row of the table.
    ends: Floats  # Of the intervals, for each row of `to_play`.
    flags: Flags  # As in `BatchOutput`.
    moved: Flags  # By cell: whether the forecast was changed to keep quantiles in order.
    open_cells: Ints  # Those of `after`'s open rows.
    counts: Counter[str]

    @property
    def cells(self) -> Ints:
        """Return the cell of each row of the table: -1 if it is closed, -2 if it was refused."""
        return np.append(self.to_play.cell, -2)[self.answer]

    def median_loss(self, rows: Flags) -> float:
        """Return the median's summed loss on those of these rows of `to_play` that were scored."""
        batch, cells = self.batch, self.to_play.cell[rows & self.to_play.scorable]
        scored = np.zeros(len(batch.outcome) + 1, bool)
        scored[cells] = True
        scored = scored[:-1] & ~np.isnan(batch.forecast[:, 0])
        method, cells = self.method, np.flatnonzero(scored)
        return median_loss(method.loss, batch.advice, batch.outcome, method.masses, cells)

    def to_keep(self) -> LevelMemory:
        """Return `after` with the median's loss, which a single backtest need not work out."""
        closed = self.median_loss(~self.to_play.open)
        return replace(self.after, median_loss=self.before.median_loss + closed)

    def weights(self) -> Floats:
        """Play the run again, this time keeping each row's weights. Closed repeats have NaN."""
        batch = self.batch._replace(forecast=self.batch.forecast.copy())
        n_cells, _, n_experts = batch.advice.shape
        played = play_copy(self.method, self.before, batch, np.arange(n_cells))[1].weights
        weights = np.concatenate(
            [played, np.zeros((1, n_experts)), np.full((1, n_experts), np.nan)]
        )
        weights[: len(self.before.issued.weights)] = self.before.issued.weights
        return weights[self.cells]


def clocks(ledger: Ledger, rows: Rows) -> Floats:
    dated = ledger.shape.kind != "numbers"
    return rows.time[:, CLOCK] if dated else np.full(len(rows.time), np.nan)


def sharing_limits(timing: Timing, cutoff: Floats) -> Floats:
    """Return `SharingTimes.limit`. Blocks and counted delays vary by series, so they bind."""
    return cutoff if timing.block or timing.hidden_times else np.full(len(cutoff), np.inf)


def _as_batch(
    before: LevelMemory, merged: Ledger, context: Floats, to_play: RowsToPlay, timing: Timing
) -> tuple[Batch, int]:
    """Return the rows as a method takes them, and how many came too late for their learner."""
    rows, old, n_cells = merged.rows, before.ledger, len(merged.advice)
    in_place = len(to_play.cell) == n_cells and (to_play.cell == np.arange(n_cells)).all()

    def by_cell(values: Floats) -> Floats:
        if in_place:
            return owned(values)
        spread = np.full(n_cells + 1, np.nan)  # Closed rows land in the last.
        spread[to_play.cell] = values
        return spread[:-1]

    schedule, late = plan(to_play, before.tracks.learned_until)
    forecast = np.full(merged.advice.shape[:2], np.nan)
    forecast[: len(old.advice)] = old.rows.forecast[old.rows.open]
    issue = (rows.issued if rows.issued.size else rows.time)[:, INSTANT]
    first = np.full(len(merged.series_labels), np.inf)
    np.minimum.at(first, rows.series, np.where(to_play.wanted, issue, np.inf))
    limit = sharing_limits(timing, to_play.cutoff)
    track = owned(to_play.track) if in_place else np.full(n_cells + 1, -1)
    if not in_place:
        track[to_play.cell] = to_play.track
    per_cell = by_cell(to_play.time), by_cell(issue), by_cell(limit)
    times = SharingTimes(
        *per_cell, track_groups(before.tracks), track[:n_cells], before.tracks.series
    )
    outcome, clock = by_cell(rows.outcome), by_cell(clocks(merged, rows))
    return Batch(merged.advice, outcome, forecast, schedule, times, clock, first, context), late


@dataclass(frozen=True)
class DraftRun:
    """A run whose forecasts are made but may still be changed."""

    method: Method
    before: LevelMemory
    merged: Ledger
    to_play: RowsToPlay
    batch: Batch
    answer: Ints
    parts: Parts
    played: BatchOutput
    moved: Flags
    counts: Counter[str]

    def answered(self) -> Floats:
        """Return the forecast for each row of the table."""
        forecast = self.merged.rows.forecast
        answered = forecast[self.answer] if len(forecast) else self.batch.forecast.copy()
        answered[self.answer < 0] = np.nan
        return answered


def _in_playing_order(
    by_cell: list[Floats], cell: Ints, track: Ints | None, n_open: int
) -> list[Floats]:
    """Renumber the new cells track by track, so that every stage reads memory in sequence."""
    new = np.flatnonzero(cell >= n_open)
    if track is not None:  # Otherwise the rows are in that order.
        new = new[group_order(track[new], int(track.max(initial=0)) + 1)]
    if in_order(cell[new]):
        return by_cell
    order = np.concatenate([np.arange(n_open), cell[new]])
    cell[new] = np.arange(n_open, len(order))
    return reordered(by_cell, order)


def draft_run(
    memory: LevelMemory, table: ForecastTable, context: Floats, method: Method, timing: Timing
) -> DraftRun:
    """Add the table's rows to those remembered, and play them. `memory` is not changed."""
    announce("Ordering")
    merged, cell, offer, answer, counts = admit(memory.ledger, table)
    rows = merged.rows
    tracks, track = assign_tracks(memory, merged, cell)
    before = enlarged(memory, tracks, table.experts, method)

    cutoff = timing.cutoffs(rows.series, rows.time, rows.issued)
    wanted = offer >= 0
    if len(memory.ledger.advice):  # A forecast stands once its series knows more than its row may.
        learned_until = np.full(len(merged.series_labels), -np.inf)
        np.maximum.at(learned_until, tracks.series, tracks.learned_until)
        wanted &= np.isnan(rows.forecast[:, 0]) | (cutoff >= learned_until[rows.series])
        cell[wanted] = offer[wanted]
    n_open, mixed = len(memory.ledger.advice), track if merged.shape.issued else None
    context = np.concatenate([np.full((n_open, context.shape[1]), np.nan), context])
    advice, context = _in_playing_order([merged.advice, context], cell, mixed, n_open)
    merged = merged._replace(advice=advice)
    scorable = method.scorable(rows.outcome)
    to_play = RowsToPlay(
        track, rows.time[:, INSTANT], cutoff, cell, wanted, rows.outcome, scorable, rows.open
    )
    if rows.published.size:
        issued_at = timing.issue_times(rows.time, rows.issued)
        to_play = to_play._replace(published=rows.published[:, 0], issued=issued_at)
    batch, counts["late"] = _as_batch(before, merged, context, to_play, timing)
    kept = cell[rows.open]
    parts, played = play_copy(method, before, batch, kept)
    carried = kept < len(before.issued.weights)
    played.weights[carried] = before.issued.weights[kept[carried]]
    np.copyto(rows.forecast, batch.forecast[cell], where=wanted[:, None])
    counts["zero_outcome"] = int((~np.isnan(table.outcome) & ~method.scorable(table.outcome)).sum())
    moved = np.zeros(len(merged.advice), bool)
    return DraftRun(method, before, merged, to_play, batch, answer, parts, played, moved, counts)


def finish_run(run: DraftRun, timing: Timing, patience: int) -> RunOutput:
    """Build the next memory out of the rows that stay open, and count what happened."""
    rows, to_play, counts = run.merged.rows, run.to_play, run.counts
    kept = np.flatnonzero(rows.open)
    covered = ((to_play.cell >= 0) & ~rows.open & (rows.outcome <= rows.forecast[:, 0])).sum()
    ledger, counts["expired"] = retire(run.merged, to_play.cell, timing, patience)
    issued = Issued(to_play.track[rows.open], run.played.weights[rows.open[kept]])
    open_cells = to_play.cell[rows.open]
    cache = take(run.played.cache, open_cells)
    covered = run.before.covered + int(covered)
    after = replace(
        run.before, ledger=ledger, issued=issued, cache=cache, parts=run.parts, covered=covered
    )

    has_forecast = ~np.isnan(rows.forecast[:, 0])
    counts["rows"] = len(run.answer)
    counts["forecast"] = int((to_play.wanted & has_forecast).sum())
    counts["no_expert"] += int((to_play.wanted & ~has_forecast).sum())
    counts["pending"] = int((rows.open & has_forecast & np.isnan(rows.outcome)).sum())
    return RunOutput(
        run.method,
        run.before,
        after,
        to_play,
        run.batch,
        run.answer,
        run.answered(),
        rows.ends,
        run.played.flags,
        run.moved,
        open_cells,
        counts,
    )
