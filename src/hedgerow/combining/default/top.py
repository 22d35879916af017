"""The last passes: blend the members, then certify the blend.

Squint plays the blend against the experts and their plain mean. The blend has nearly all of its
prior, so Squint follows it unless it does badly. That costs the bound a term ln(BLEND_ODDS).
"""

from typing import NamedTuple

import numpy as np

from hedgerow.combining.default.mixes import Blend, advise, start_blend, teach_blend, wake
from hedgerow.combining.default.notes import (
    FLAGGED_FORECASTS,
    FLAGGED_OUTCOME,
    OUTCOME,
    Notes,
    Sheet,
)
from hedgerow.combining.default.recipe import BASE, N_MEMBERS, Recipe
from hedgerow.experts.driver import (
    ACTIONS,
    FORECAST,
    LEARN,
    UNINFORMED,
    Schedule,
    Scratch,
    new_scratch,
)
from hedgerow.experts.tally import Tally, record
from hedgerow.losses import Loss
from hedgerow.numerics.arrays import Floats, Ints
from hedgerow.numerics.jit import inline, kernel, select
from hedgerow.numerics.lanes import blocks, lane_sum, spread, where
from hedgerow.numerics.reductions import extremes
from hedgerow.numerics.threads import DONE, STOP, over_tracks

BLEND_ODDS = 1e5
# Squint's columns are the experts, then these two.
MEAN, BLEND = -2, -1


def column_masses(prior: Floats) -> Floats:
    largest = max(prior.max(), 1.0)
    # A prior speaks against the plain mean, which then must not pull the forecast.
    return np.append(prior, [1.0 if (prior == 1).all() else 1e-9 * largest, BLEND_ODDS * largest])


@inline
def _lay_out(advice: Floats, prior: Floats, columns: Floats) -> None:
    """Copy one row's advice into Squint's columns, and add its mean."""
    for c in range(len(advice)):
        total, count = spread(0.0), spread(0.0)
        for k in blocks(len(prior)):
            columns[c][k] = numbers = advice[c][k]
            awake = (numbers == numbers) & (prior[k] > 0.0)
            total += where(awake, numbers, 0.0)
            count += where(awake, 1.0, 0.0)
        low, high = extremes(advice[c])
        columns[c, MEAN] = low if low == high else lane_sum(total) / lane_sum(count)


class _Bench(NamedTuple):
    recipe: Recipe
    loss: Loss
    prior: Floats
    masses: Floats  # Of the members.
    scratch: Scratch


@kernel
def _blend(
    first: int,
    last: int,
    progress: Ints,
    blends: Blend,
    blank: Blend,
    bench: _Bench,
    notes: Notes,
    sheet: Sheet,
    schedule: Schedule,
    columns: Floats,
) -> None:
    scratch = bench.scratch
    for track in range(first, last):
        for step in schedule.steps[schedule.starts[track] : schedule.starts[track + 1]]:
            if progress[STOP]:
                return
            progress[DONE] += 1
            cell = step // ACTIONS
            state = select(blank, 0) if step & UNINFORMED else select(blends, track)
            members = notes.members[cell]
            wake(bench.masses, members, scratch)
            share = advise(state, members, scratch)
            _lay_out(notes.guarded[cell], bench.prior, columns[cell])
            for c in range(len(members)):
                if step & FORECAST:
                    low, high = extremes(notes.guarded[cell, c])  # Agreement is kept exactly.
                    blended = low if low == high else scratch.forecast[c]
                    notes.blend[cell, c] = blended if share else np.nan
                columns[cell, c, BLEND] = notes.blend[cell, c]
            if step & FORECAST and share and sheet.slot[cell] >= 0:
                weights = sheet.weights[sheet.slot[cell]]
                for k in blocks(len(bench.prior)):
                    total = spread(0.0)
                    for member in range(N_MEMBERS):
                        total += share * scratch.masses[member] * weights[member][k]
                    weights[BASE][k] = total
            if step & LEARN and share and not sheet.figures[cell, FLAGGED_OUTCOME]:
                teach_blend(
                    state,
                    bench.recipe,
                    bench.loss,
                    members,
                    sheet.outcome[cell],
                    scratch,
                    bench.recipe.loss_share,
                )


def blend(
    blends: Blend,
    recipe: Recipe,
    loss: Loss,
    prior: Floats,
    notes: Notes,
    sheet: Sheet,
    schedule: Schedule,
) -> Floats:
    """Return Squint's columns. The blend's weights replace the base's in `sheet.weights`."""
    n, width, k = sheet.advice.shape
    columns, blank = np.empty((n, width, k + 2)), start_blend(1, N_MEMBERS)

    def arguments() -> tuple[object, ...]:
        bench = _Bench(recipe, loss, prior, np.array(recipe.members), new_scratch(width, N_MEMBERS))
        return blends, blank, bench, notes, sheet, schedule, columns

    over_tracks("Blending", _blend, schedule.starts, k, arguments)
    return columns


@kernel
def tally_flagged(
    loss: Loss,
    prior: Floats,
    sheet: Sheet,
    schedule: Schedule,
    columns: Floats,
    forecast: Floats,
    raw: Tally,
    guarded: Tally,
    row: Floats,
    scratch: Floats,
) -> None:
    """Tally the learned rows in which the guard changed something, as they were and as guarded."""
    for track in range(len(schedule.starts) - 1):
        for step in schedule.steps[schedule.starts[track] : schedule.starts[track + 1]]:
            cell = step // ACTIONS
            figures, issued = sheet.figures[cell], forecast[cell]
            if step & LEARN and (figures[FLAGGED_FORECASTS] or figures[FLAGGED_OUTCOME]):
                _lay_out(sheet.advice[cell], prior, row)
                row[0, BLEND] = columns[cell, 0, BLEND]
                record(select(raw, track), loss, row, sheet.outcome[cell], issued, issued, scratch)
                record(
                    select(guarded, track),
                    loss,
                    columns[cell],
                    figures[OUTCOME],
                    issued,
                    issued,
                    scratch,
                )
