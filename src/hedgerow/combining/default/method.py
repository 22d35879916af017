"""The default method as a method: the pool's passes in order, then Squint on top."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from hedgerow.combining.default import notes as figures
from hedgerow.combining.default.lessons import start_sums
from hedgerow.combining.default.local import LOCAL_STARTS, Local, play_local
from hedgerow.combining.default.mixes import start_blend
from hedgerow.combining.default.notes import Notes, Sheet, blank_notes, clear_notes
from hedgerow.combining.default.recipe import BASE, N_MEMBERS, SHARED_MIX, SHARED_REGRESSION, Recipe
from hedgerow.combining.default.sharing import note_series, share, start_panel
from hedgerow.combining.default.top import BLEND, MEAN, blend, column_masses, tally_flagged
from hedgerow.combining.methods import Account, Batch, BatchOutput, Method, Parts, Start, slots
from hedgerow.experts.tally import Tally, empty_tally
from hedgerow.losses.custom import raise_faults
from hedgerow.numerics.arrays import Floats, Ints
from hedgerow.numerics.threads import in_halves

PLAIN_MEAN = "plain mean"
Stages = Callable[["DefaultMethod"], Method]


class GuardTerm(NamedTuple):
    regret: Floats  # On the raw data minus on the guarded data.


@dataclass(frozen=True)
class DefaultMethod(Method):
    recipe: Recipe

    rivals: ClassVar[tuple[str, ...]] = (PLAIN_MEAN,)

    @property
    def convex(self) -> bool:
        return not any(self.recipe.members[1:SHARED_MIX])

    @property
    def shares(self) -> bool:
        return any(self.recipe.members[SHARED_REGRESSION : SHARED_MIX + 1])

    def per_track(self) -> dict[str, Start]:
        return LOCAL_STARTS | {
            "members": lambda n, k: start_blend(n, N_MEMBERS),
            "learner": lambda n, k: self.learner.start(n, k + 2),
            "tally": lambda n, k: empty_tally(n, k + 2),
            "guard_term": lambda n, k: GuardTerm(np.zeros((n, k + 2))),
        }

    def per_group(self) -> dict[str, Start]:
        return {"shared": start_sums} if self.shares else {}

    def per_job(self) -> dict[str, Start]:
        return {"panel": start_panel} if self.shares else {}

    def blank_notes(self, n_rows: int, n_experts: int) -> Notes:
        notes = blank_notes(n_rows, self.width, n_experts)
        notes.guarded.fill(np.nan)
        return notes

    def play(self, parts: Parts, notes: Any, batch: Batch, kept: Ints) -> BatchOutput:
        notes, sheet = self._play_alone(parts, notes, batch, kept)
        if self.shares:
            self._share(parts, notes, sheet, batch)
        common = self.recipe, self.loss, self.masses, notes, sheet, batch.schedule
        columns = blend(parts["members"], *common)
        spikes, outcome = np.flatnonzero(sheet.figures[:, figures.FLAGGED_OUTCOME]), batch.outcome
        if len(spikes):
            outcome = sheet.figures[:, figures.OUTCOME].copy()
        guarded = batch._replace(advice=columns, outcome=outcome)
        top = self._drive(parts, column_masses(self.masses), guarded, sheet.slot, len(kept))
        flags = np.zeros((len(outcome), len(self.masses) + 1), bool)
        wild = np.flatnonzero(sheet.figures[:, figures.FLAGGED_FORECASTS])
        flags[wild, :-1] = np.isnan(notes.guarded[wild, 0]) & ~np.isnan(batch.advice[wild, 0])
        flags[spikes, -1] = True
        if len(wild) or len(spikes):
            self._restore_raw_losses(parts, sheet, batch, columns)
            raise_faults(self.loss)

        awake = ~np.isnan(notes.guarded[kept, 0]) & (self.masses > 0)
        mean = awake / np.maximum(awake.sum(axis=1, keepdims=True), 1)
        weights = top[:, :MEAN] + top[:, [MEAN]] * mean + top[:, [BLEND]] * sheet.weights[:, BASE]
        return BatchOutput(weights, notes, flags)

    def _play_alone(
        self, parts: Parts, notes: Any, batch: Batch, kept: Ints
    ) -> tuple[Notes, Sheet]:
        """The first pass, which needs nothing from other series."""
        notes, sheet = self._prepare(notes, batch, kept)
        local = Local(*(parts[name] for name in Local._fields))
        play_local(local, self.recipe, self.loss, self.masses, notes, sheet, batch.schedule)
        return notes, sheet

    def _share(self, parts: Parts, notes: Notes, sheet: Sheet, batch: Batch) -> None:
        panel = parts["panel"]
        note_series(panel, batch.first_moments)
        common = self.recipe, self.loss, self.masses, notes, sheet, batch.schedule
        share(panel, parts["shared"], *common, batch.moments)

    def _prepare(self, earlier: Notes, batch: Batch, kept: Ints) -> tuple[Notes, Sheet]:
        (n, _, k), n_open = batch.advice.shape, len(earlier.guarded)
        notes, table = blank_notes(n, self.width, k), np.zeros((n, figures.N_FIGURES))

        def clear(span: slice) -> None:
            clear_notes(notes, batch.advice, span)
            table[span, figures.LOWEST], table[span, figures.OUTCOME] = np.nan, batch.outcome[span]

        in_halves(clear, n, k)
        for array, carried in zip(notes, earlier, strict=True):
            array[:n_open] = carried
        set_aside = np.isnan(earlier.guarded[:, 0]) & ~np.isnan(batch.advice[:n_open, 0])
        table[:n_open, figures.FLAGGED_FORECASTS] = set_aside.sum(axis=1)
        weights = np.zeros((len(kept), N_MEMBERS, k))
        rows = batch.advice, batch.outcome, batch.clock, slots(n, kept)
        return notes, Sheet(*rows, batch.rehearsal, table, weights)

    def _restore_raw_losses(
        self, parts: Parts, sheet: Sheet, batch: Batch, columns: Floats
    ) -> None:
        """The driver scored the guarded data. The user is owed figures on the raw data."""
        tally = parts["tally"]
        raw, guarded = empty_tally(*tally.rows.shape), empty_tally(*tally.rows.shape)
        scratch = np.zeros(columns.shape[1:]), np.zeros(columns.shape[2])
        tally_flagged(
            self.loss,
            self.masses,
            sheet,
            batch.schedule,
            columns,
            batch.forecast,
            raw,
            guarded,
            *scratch,
        )
        for total, plus, minus in zip(tally, raw, guarded, strict=True):
            total += plus - minus
        parts["guard_term"].regret[...] += raw.regret - guarded.regret

    def mean_loss(self, tally: Tally) -> Floats:
        return tally.loss[:, MEAN]

    def account(self, parts: Parts) -> Account:
        theorem = self._theorem(parts, column_masses(self.masses))
        return Account(parts["tally"], theorem, parts["guard_term"].regret)
