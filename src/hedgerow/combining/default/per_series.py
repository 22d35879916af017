"""The first stage: all that a series works out from its own past."""

from typing import NamedTuple

import numpy as np

from hedgerow.combining.default.blend import Blend, expert_losses, scaled_regrets, start_blend
from hedgerow.combining.default.buffers import (
    Play,
    RowCache,
    RunBuffers,
    Setup,
    Workspace,
    bind,
    new_workspace,
    row_at,
)
from hedgerow.combining.default.departures import (
    OWN_DEPARTURES,
    Departures,
    copy_departures,
    judge_departures,
    start_departures,
)
from hedgerow.combining.default.guard import Guard, screen_forecasts, screen_outcome, start_guard
from hedgerow.combining.default.history import (
    History,
    describe,
    moving_average,
    remember,
    start_history,
)
from hedgerow.combining.default.member import (
    BoundMember,
    InputColumns,
    Observation,
    Row,
    forecast_member,
    several_awake,
    update_member,
)
from hedgerow.combining.default.recipe import Recipe
from hedgerow.combining.default.situations import (
    SITUATIONS,
    Situations,
    find_situation,
    remember_situation,
    start_situations,
)
from hedgerow.combining.methods import Parts, Start
from hedgerow.experts.driver import (
    ACTIONS,
    FORECAST,
    LEARN,
    TIE,
    UNINFORMED,
    Schedule,
    Scratch,
    mix,
    new_scratch,
    wake,
)
from hedgerow.experts.protocol import Feedback, learn, weigh
from hedgerow.losses import ABSOLUTE_LOSS
from hedgerow.numerics.arrays import Floats, Ints
from hedgerow.numerics.jit import for_each, inline, select
from hedgerow.numerics.lanes import blocks
from hedgerow.numerics.reductions import extremes
from hedgerow.numerics.threads import DONE, STOP, over_tracks

_REACH = 3.0  # Corrections are believed up to this many recent errors.
_UNUSUAL = 10.0  # In an unusual situation, outcomes are flagged only this many times further out.


class _Series(NamedTuple):
    guard: Guard
    departures: Departures
    situations: Situations
    history: History
    base: Blend
    base_mixes: tuple[BoundMember, ...]
    members: tuple[BoundMember, ...]


class _Rows(NamedTuple):
    """As in `Batch`."""

    advice: Floats
    outcome: Floats
    clock: Floats
    schedule: Schedule
    dry_run: bool


@inline
def _blend_base(base: Blend, forecasts: Floats, scratch: Scratch) -> float:
    weigh(base, scratch.awake_prior, scratch.masses)  # First, so as not to wait for the forecasts.
    wake(scratch.masses, forecasts, scratch.masses[:0], scratch.masses)
    return mix(forecasts, scratch)


@inline
def _keep_base(row: Row, share: float, scratch: Scratch, mix_weights: Floats) -> None:
    for c in range(len(row.base)):
        row.base[c] = scratch.forecast[c]
    if row.wants_weights:
        for m in range(len(scratch.masses)):
            for k in blocks(len(row.awake)):
                row.base_weights[k] += share * scratch.masses[m] * mix_weights[m][k]


@inline
def _limit_corrections(past: History, row: Row, dry_run: bool) -> None:
    (low, high), base, limits = extremes(row.advice[0]), row.base[0], row.limits
    if low == high and not dry_run and several_awake(row.advice[0]):
        return  # What all agree on, such as a closed shop, stands.
    if row.loss.probabilities:  # Never twice as sure as the base: log loss would punish it.
        limits[0], limits[1] = 0.5 * base, 0.5 * (1.0 + base)
    elif low >= 0.0 and high <= 1.0 and not past.not_binary[0]:  # Probabilities, whatever the loss.
        limits[0], limits[1] = 0.0, 1.0
    else:
        limits[0], limits[1] = 0.0 if low >= 0.0 and not past.negative[0] else -np.inf, np.inf
    limits[2] = _REACH * past.recent_error[0]


@inline
def _observe(
    past: History, setup: Setup, row: Row, outcome: float, clock: float, losses: Floats, fresh: bool
) -> Observation:
    """Take the row's outcome into the series' history, and return what members are told of it."""
    loss, constants, (low, high) = row.loss, setup.constants, extremes(row.advice[0])
    past.rows[0] += 1.0
    if outcome < 0.0 or low < 0.0:
        past.negative[0] = 1.0
    if outcome != 0.0 and outcome != 0.5 and outcome != 1.0:
        past.not_binary[0] = 1.0
    size = 0.0
    if loss.level:  # As in `scaled_regrets`, a miss on either side must count alike.
        size = expert_losses(ABSOLUTE_LOSS, row.advice, outcome, row.awake, losses)
    mean = expert_losses(loss, row.advice, outcome, row.awake, losses)
    size = size * (2.0 * loss.level * (1.0 - loss.level)) if loss.level else mean
    typical = moving_average(past.typical_loss[0], size, past.rows[0], constants.loss_rate)
    past.typical_loss[0], error = typical, outcome - row.base[0]
    if not abs(error) > TIE * max(high, -low):
        error = 0.0
    if setup.corrects:
        remember(past, constants.error_rate, outcome, error, clock)
    loss_scale = typical if typical > 1e-290 else 0.0
    error_scale = past.typical_error[0] if past.typical_error[0] > 1e-140 else 0.0
    return Observation(outcome, losses, mean, loss_scale, error, error_scale, fresh)


def _play_series(
    first: int,
    last: int,
    progress: Ints,
    states: _Series,
    uninformed: int,
    setup: Setup,
    rows: _Rows,
    cache: RowCache,
    buffers: RunBuffers,
    work: Workspace,
    scratch: Scratch,
) -> None:
    """Take the steps whose UNINFORMED bit is `uninformed`. Those that have it use one state.

    The members are called from here: each level of helpers around them is compiled once more.
    """
    loss, constants, (steps, starts) = setup.loss, setup.constants, rows.schedule
    no_columns = InputColumns(work.awake[:0], 0)
    for track in range(first, last):
        own = select(states, 0 if uninformed else track)
        guard, departures, situations, past, base, base_mixes, members = own
        for step in steps[starts[track] : starts[track + 1]]:
            if progress[STOP]:
                return
            progress[DONE] += 1
            if step & UNINFORMED != uninformed:
                continue
            cell, fresh = step // ACTIONS, step & FORECAST > 0
            raw, outcome, mixes = rows.advice[cell, 0], rows.outcome[cell], cache.base_mixes[cell]
            if fresh:
                buffers.n_learned[cell] = past.rows[0]
                if cache.context.shape[1]:
                    find_situation(situations, cache.context[cell])
            row = row_at(loss, cache, buffers, work, cell, no_columns)
            if fresh and not (loss.probabilities or rows.dry_run):
                plausible, record, _ = select(buffers.evidence, cell)
                if screen_forecasts(
                    guard, constants.far, raw, row.advice[0], plausible, work.votes
                ):
                    buffers.flagged_forecasts[cell] = True
                    copy_departures(departures, record)
            wake(setup.prior, row.advice, row.awake[:0], row.awake)

            if fresh:
                for_each(forecast_member, base_mixes, row, work.base_mixes, mixes, work.mix_weights)
            share = _blend_base(base, mixes, scratch)
            if fresh and share:
                _keep_base(row, share, scratch, work.mix_weights)
                if setup.corrects:
                    describe(past, row.base[0], rows.clock[cell], row.features)
                    _limit_corrections(past, row, rows.dry_run)
                weights = buffers.member_weights[buffers.slot[cell]]
                for_each(forecast_member, members, row, work.members, cache.members[cell], weights)
            if not step & LEARN or np.isnan(row.base[0]):  # With nobody awake there is no base.
                continue

            if buffers.flagged_forecasts[cell] and judge_departures(
                departures, raw, row.advice[0], row.base[0], outcome
            ):
                buffers.foreseen[cell], guard.level[0] = True, outcome
                continue
            if not loss.probabilities:
                tolerance = constants.tolerance * (_UNUSUAL if row.situation else 1.0)
                guarded = screen_outcome(
                    guard, tolerance, constants.first_peak, row.advice[0], outcome
                )
                if guarded != outcome:
                    buffers.flagged_outcome[cell] = True
                    if not (loss.relative and abs(guarded) < abs(outcome)):  # Nearer 0 is wilder.
                        buffers.outcome[cell] = guarded
                    continue
            if share:
                size = scaled_regrets(base, loss, mixes, outcome, scratch)
                learn(base, Feedback(scratch.awake_prior, scratch.masses, scratch.regret, size))
            seen = _observe(past, setup, row, outcome, rows.clock[cell], work.losses, fresh)
            buffers.loss_scale[cell], buffers.error_scale[cell] = seen.loss_scale, seen.error_scale
            if cache.context.shape[1]:
                remember_situation(situations, cache.context[cell])
            for_each(update_member, base_mixes, row, work.base_mixes, seen)
            for_each(update_member, members, row, work.members, seen)


def series_starts(recipe: Recipe) -> dict[str, Start]:
    """Return the parts of the state that this stage keeps per track."""
    members = *recipe.base_mixes, *recipe.over("track")
    return {
        "guard": start_guard,
        OWN_DEPARTURES: start_departures,
        SITUATIONS: lambda n, k: start_situations(n, recipe.uses_context),
        "history": start_history,
        "base blend": lambda n, k: start_blend(n, len(recipe.base_mixes)),
    } | {member.part: member.rule.start for member in members if hasattr(member.rule, "start")}


def forecast_per_series(play: Play) -> None:
    """Follow the schedule with the guard and with the members that see one series at a time."""
    recipe, batch, (_, width, k) = play.recipe, play.batch, play.batch.advice.shape
    masses = np.array([member.mass for member in recipe.base_mixes], float)
    rows = _Rows(batch.advice, batch.outcome, batch.clock, batch.schedule, batch.dry_run)

    def run(parts: Parts, uninformed: int) -> None:
        states = _Series(
            parts["guard"],
            parts[OWN_DEPARTURES],
            parts[SITUATIONS],
            parts["history"],
            Blend(parts["base blend"], recipe.constants._replace(loss_share=0.0)),
            bind(recipe.base_mixes, parts, "track"),
            bind(recipe.members, parts, "track"),
        )
        fixed = states, uninformed, play.setup, rows, play.cache, play.buffers

        def arguments() -> tuple[object, ...]:
            scratch = new_scratch(width, len(masses))._replace(awake_prior=masses)
            return *fixed, new_workspace(play), scratch

        starts = batch.schedule.starts
        over_tracks("Combining", recipe.compiled(_play_series), starts, 4 * k, arguments)

    # Rows too late for their series' state go first: that state may go on to learn them.
    if np.bitwise_or.reduce(batch.schedule.steps) & UNINFORMED:
        run({name: start(1, k) for name, start in series_starts(recipe).items()}, UNINFORMED)
    run(play.parts, 0)
