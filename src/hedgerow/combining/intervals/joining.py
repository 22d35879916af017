"""Give a run its intervals, and join them with the experts' own quantiles where there are any.

They join as one more expert of that level. The blend then goes through the last stage, so the
bound on misses is about the ends that are issued.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np

from hedgerow.combining.averages import AVERAGES
from hedgerow.combining.intervals.layer import (
    Pooling,
    draft_intervals,
    start_intervals,
)
from hedgerow.combining.intervals.levels import MEMBER, NOT_FOR_PROBABILITIES, end_levels
from hedgerow.combining.memory import LevelMemory
from hedgerow.combining.playing import DraftRun, RunOutput
from hedgerow.combining.settings import Settings
from hedgerow.combining.uncrossing import in_order, reissue
from hedgerow.numerics.arrays import Floats, Ints
from hedgerow.tables.forecast_table import ForecastTable, Level
from hedgerow.tables.standard import StandardTable

# Intervals that models add to their point forecasts are seldom calibrated, and a backtest's few
# windows cannot show that in time. A hub's teams forecast quantiles in the first place.
_PRIOR_MASS = 30.0
_NEAR_ZERO = 0.01  # Of the point forecast.


def with_member_prior(settings: Settings, by_level: bool) -> Settings:
    """Return the settings with our intervals' prior mass among the experts, unless they give it."""
    if not settings.level or by_level or settings.method in AVERAGES:
        return settings
    return replace(settings, prior={MEMBER: _PRIOR_MASS} | settings.prior)


def centre_level(table: StandardTable) -> Level:
    """Return the level whose forecasts get the intervals. Refuse a table that can have none."""
    source = table.first.source
    if table.first.classes:
        raise source.error(NOT_FOR_PROBABILITIES)
    if any(MEMBER in own.shown_experts for own in table.levels.values()):
        raise source.error("results use this name for our own intervals; rename it", MEMBER)
    if not table.levels.keys() & {None, 0.5}:
        raise source.error("intervals need point forecasts or medians; leave --level out")
    return None if None in table.levels else 0.5


def with_room_for_ends(memory: LevelMemory, n_ends: int) -> LevelMemory:
    """Start a level's intervals, or drop them: medians have them until point forecasts come."""
    rows = memory.ledger.rows
    if rows.ends.shape[1] == n_ends:
        return memory
    ledger = memory.ledger._replace(
        rows=rows._replace(ends=np.full((len(rows.open), n_ends), np.nan))
    )
    return replace(memory, ledger=ledger, intervals=None)


class RunIntervals:
    """The intervals of one run, around the forecasts of the draft `centre`."""

    def __init__(self, centre: DraftRun, settings: Settings, pooling: Pooling | None) -> None:
        self._centre, self._levels = centre, end_levels(settings.level)
        before, rows = centre.before, centre.before.ledger.rows
        self._draft = draft_intervals(
            before.intervals or start_intervals(0, len(settings.level)),
            rows.ends[rows.open],
            centre.batch,
            settings.level,
            n_series=len(centre.merged.series_labels),
            horizons=centre.merged.shape.issued,
            pooling=settings.pool and (pooling or True),
        )

    @cached_property
    def _fresh(self) -> Ints:
        """The table's rows that are forecast now."""
        return np.flatnonzero(np.append(self._centre.to_play.wanted, False)[self._centre.answer])

    @cached_property
    def _cells(self) -> Ints:
        return self._centre.to_play.cell[self._centre.answer[self._fresh]]

    def _by_row(self) -> Floats:
        """Return the ends for each row of the table: today's, or those issued before."""
        issued, answer = self._centre.merged.rows.ends, self._centre.answer
        ends: Floats = np.concatenate([issued, np.full((1, len(self._levels)), np.nan)])[answer]
        ends[self._fresh] = self._draft.ends[self._cells]
        return ends

    def _as_expert(self, level: Level, table: ForecastTable) -> ForecastTable:
        if level not in self._levels:
            return table
        experts, advice = sorted({*table.experts, MEMBER}), table.advice
        column = experts.index(MEMBER)
        advice = advice.copy() if experts == table.experts else np.insert(advice, column, 0, 2)
        ours = self._by_row()[:, self._levels.index(level)]
        ours[self._fresh[self._draft.memory.notes.note["usual_error"][self._cells] == 0]] = np.nan
        advice[:, 0, column] = np.where(table.advised, ours, np.nan)
        return replace(table, experts=experts, advice=advice)

    def among_experts(self, table: StandardTable) -> StandardTable:
        """Add our ends to their levels' experts.

        They sleep where all of those do, and until the series has an error to go by.
        """
        levels = {level: self._as_expert(level, own) for level, own in table.levels.items()}
        return replace(table, levels=levels)

    def _finish_among(self, drafts: Mapping[Level, DraftRun]) -> None:
        """Sort our ends among the levels' quantiles, and move those out of the way after."""
        levels = sorted({*self._levels, *filter(None, drafts)})
        ours, ends = [levels.index(level) for level in self._levels], self._draft.ends
        quantiles = np.full((len(self._centre.answer), len(levels)), np.nan)
        quantiles[:, ours] = self._by_row()
        for column, level in enumerate(levels):
            if level in drafts:
                blended = drafts[level].answered()[:, 0]
                np.copyto(quantiles[:, column], blended, where=~np.isnan(blended))
        point = drafts[None].answered() if None in drafts else np.full((1, 1), np.nan)
        quantiles, fresh = in_order(quantiles, np.array(levels), point), self._fresh
        note, blended = self._draft.memory.notes.note[self._cells, None], quantiles[fresh][:, ours]
        # A blend of ends at 0 and above it lies just above, and would miss every outcome of 0.
        near_zero = (note["floor"] == 0) & (blended < _NEAR_ZERO * note["centre"])
        ends[self._cells] = np.where(near_zero, 0.0, blended)
        self._draft.finish()

        own = quantiles[fresh]
        own[:, ours] = ends[self._cells]
        n_lower, asleep = sum(level < 0.5 for level in levels), np.isnan(own)
        own[:, :n_lower] = np.fmin.accumulate(own[:, :n_lower][:, ::-1], axis=1)[:, ::-1]
        own[:, n_lower:] = np.fmax.accumulate(own[:, n_lower:], axis=1)
        quantiles[fresh] = np.where(asleep, np.nan, np.maximum(own, note["floor"]))
        for column, level in enumerate(levels):
            if level in drafts:
                reissue(drafts[level], level, quantiles[:, column])

    def finish(self, drafts: Mapping[Level, DraftRun]) -> None:
        """Make every level's forecasts final, and note the ends in the centre's ledger."""
        if list(drafts) == [None]:
            self._draft.finish()
        else:
            self._finish_among(drafts)
        to_play, issued = self._centre.to_play, self._centre.merged.rows.ends
        np.copyto(issued, self._draft.ends[to_play.cell], where=to_play.wanted[:, None])

    def kept_in(self, output: RunOutput) -> RunOutput:
        """Add what the next run needs to the centre's output."""
        kept = self._draft.kept(output.open_cells)
        return replace(output, after=replace(output.after, intervals=kept))
