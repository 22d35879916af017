"""One run: from the old memory and a table to forecasts and the new memory."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hedgerow.experts import ExpertLearner
from hedgerow.experts.driver import Rounds, Schedule, play
from hedgerow.forecasts.admission import admit
from hedgerow.forecasts.ledger import retire
from hedgerow.forecasts.memory import Issued, Memory, assign_tracks, enlarged
from hedgerow.forecasts.scheduling import Agenda, plan
from hedgerow.forecasts.settings import Settings
from hedgerow.losses import PERCENTAGE, Loss, named_loss
from hedgerow.numerics.arrays import Flags, Floats, Ints, copy
from hedgerow.numerics.threads import announce
from hedgerow.tables.forecast_table import LARGEST_VALUE, ForecastTable
from hedgerow.tables.times import INSTANT


@dataclass(frozen=True)
class Game:
    """A learner, a loss and a prior: what the driver needs besides the rows."""

    learner: ExpertLearner[Any]
    loss: Loss
    masses: Floats

    def scorable(self, outcome: Floats) -> Flags:
        """A percentage of nothing is undefined, so such rows are forecast but not learned."""
        if self.loss.kind == PERCENTAGE:
            return np.abs(outcome) >= 1 / LARGEST_VALUE
        return ~np.isnan(outcome)

    def play(
        self,
        memory: Memory,
        advice: Floats,
        outcome: Floats,
        forecast: Floats,
        schedule: Schedule,
        kept: Ints,
        weights: Floats,
    ) -> Memory:
        """Return a copy of `memory` that has followed `schedule`.

        Forecasts go into `forecast`, and the weights of the cells `kept` into `weights`.
        """
        slot = np.full(len(advice), -1)
        slot[kept] = np.arange(len(kept))
        rounds = Rounds(advice, np.zeros((0, 0)), outcome, forecast, weights, slot)
        state, tally = copy(memory.state), copy(memory.tally)
        play(state, self.masses, self.loss, rounds, schedule, tally)
        return replace(memory, state=state, tally=tally)


@dataclass(frozen=True)
class Advance:
    game: Game
    before: Memory  # Enlarged to the size of `after`.
    after: Memory
    agenda: Agenda
    schedule: Schedule
    advice: Floats  # By cell.
    outcome: Floats  # By cell.
    answer: Ints  # For each row of the table, its place in the agenda, or -1.
    forecast: Floats  # For each row of the table.
    counts: Counter[str]

    def weights(self) -> Floats:
        """Play the run again, this time keeping each row's weights. Closed repeats have NaN."""
        n_cells, width, n_experts = self.advice.shape
        weights = np.zeros((n_cells + 2, n_experts))  # Then one for no forecast, one for closed.
        weights[: len(self.before.issued.weights)] = self.before.issued.weights
        weights[-1] = np.nan
        forecast, cells = np.zeros((n_cells, width)), np.arange(n_cells)
        self.game.play(
            self.before, self.advice, self.outcome, forecast, self.schedule, cells, weights
        )
        return weights[np.append(self.agenda.cell, -2)[self.answer]]  # type: ignore[no-any-return]


def _by_cell(values: Floats, cell: Ints, n_cells: int) -> Floats:
    spread = np.full((n_cells + 1, *values.shape[1:]), np.nan)  # Closed rows land in the last.
    spread[cell] = values
    return spread[:-1]


def advance(
    memory: Memory, table: ForecastTable, settings: Settings, learner: ExpertLearner[Any]
) -> Advance:
    announce("Ordering")
    shape, timing = memory.ledger.shape, settings.timing
    loss = named_loss(settings.loss, len(shape.classes))
    game = Game(learner, loss, settings.masses(table.experts))
    merged, cell, offer, answer, counts = admit(memory.ledger, table)
    rows, advice = merged.rows, merged.advice
    tracks, track = assign_tracks(memory.tracks, rows, len(merged.series_labels), shape)
    before = enlarged(memory, tracks, table.experts, learner)
    old = before.ledger

    cutoff = timing.cutoffs(rows.series, rows.time, rows.issued)
    wanted = offer >= 0
    if len(old.advice):  # A forecast stands once the learner knows more than its row may.
        wanted &= np.isnan(rows.forecast[:, 0]) | (cutoff >= tracks.learned_until[track])
        cell[wanted] = offer[wanted]
    scorable = game.scorable(rows.outcome)
    agenda = Agenda(
        track, rows.time[:, INSTANT], cutoff, cell, wanted, rows.outcome, scorable, rows.open
    )
    schedule, counts["late"] = plan(agenda, tracks.learned_until)

    outcome = _by_cell(rows.outcome, cell, len(advice))
    forecast = np.full(advice.shape[:2], np.nan)
    forecast[: len(old.advice)] = old.rows.forecast[old.rows.open]
    open_rows = np.flatnonzero(rows.open)
    kept = cell[open_rows]
    weights = np.zeros((len(kept), len(table.experts)))
    carried = kept < len(before.issued.weights)
    weights[carried] = before.issued.weights[kept[carried]]
    after = game.play(before, advice, outcome, forecast, schedule, kept, weights)
    np.copyto(rows.forecast, forecast[cell], where=wanted[:, None])

    ledger, counts["expired"] = retire(merged, cell, timing, settings.patience)
    still_open = Issued(track[rows.open], weights[rows.open[open_rows]])

    answered = rows.forecast[answer] if len(cell) else forecast
    answered[answer < 0] = np.nan
    issued = ~np.isnan(rows.forecast[:, 0])
    counts["rows"] = len(answered)
    counts["forecast"] = int((wanted & issued).sum())
    counts["no_expert"] += int((wanted & ~issued).sum())
    counts["pending"] = int((rows.open & issued & np.isnan(rows.outcome)).sum())
    counts["zero_outcome"] = int((~np.isnan(table.outcome) & ~game.scorable(table.outcome)).sum())
    return Advance(
        game,
        before,
        replace(after, ledger=ledger, issued=still_open),
        agenda,
        schedule,
        advice,
        outcome,
        answer,
        answered,
        counts,
    )
