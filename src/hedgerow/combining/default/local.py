"""The first pass: all that a series works out from its own past."""

from collections.abc import Callable
from typing import Any, NamedTuple

from hedgerow.combining.default.features import (
    NEGATIVE,
    RECENT_ERROR,
    ROWS,
    TYPICAL_ERROR,
    TYPICAL_LOSS,
    History,
    describe,
    remember,
    start_history,
)
from hedgerow.combining.default.guard import Guard, screen_forecasts, screen_outcome, start_guard
from hedgerow.combining.default.mixes import (
    Blend,
    Poly,
    Record,
    advise,
    expert_losses,
    extend_record,
    follow,
    merit,
    regrets,
    start_blend,
    start_poly,
    start_record,
    teach_blend,
    wake,
)
from hedgerow.combining.default.notes import (
    ERROR_SCALE,
    FLAGGED_FORECASTS,
    FLAGGED_OUTCOME,
    HIGHEST,
    LOSS_SCALE,
    LOWEST,
    OUTCOME,
    Notes,
    Sheet,
)
from hedgerow.combining.default.recipe import (
    BASE,
    FAST,
    N_VOICES,
    POLY,
    PRIOR_MIX,
    REGRESSION,
    SHARED_REGRESSION,
    SLOW,
    Recipe,
)
from hedgerow.combining.default.regression import (
    Regression,
    explain,
    gather,
    n_inputs,
    start_regression,
    take_seats,
    update,
)
from hedgerow.experts.driver import (
    ACTIONS,
    FORECAST,
    LEARN,
    UNINFORMED,
    Schedule,
    Scratch,
    mix,
    new_scratch,
)
from hedgerow.experts.protocol import learn
from hedgerow.losses import ABSOLUTE_LOSS, Loss
from hedgerow.numerics.arrays import Floats, Ints, aligned_zeros
from hedgerow.numerics.jit import inline, kernel, select
from hedgerow.numerics.lanes import blocks
from hedgerow.numerics.reductions import dot, extremes
from hedgerow.numerics.threads import DONE, STOP, over_tracks

_REACH = 3.0  # A correction is at most this many recent errors, plus the experts' range.


class Local(NamedTuple):
    guard: Guard
    poly: Poly
    slow: Record
    fast: Record
    voices: Blend
    history: History
    regression: Regression


LOCAL_STARTS: dict[str, Callable[[int, int], Any]] = {
    "guard": start_guard,
    "poly": start_poly,
    "slow": start_record,
    "fast": start_record,
    "voices": lambda n_tracks, _: start_blend(n_tracks, N_VOICES),
    "history": start_history,
    "regression": start_regression,
}


class _Bench(NamedTuple):
    """One thread's constants and scratch space."""

    recipe: Recipe
    loss: Loss
    prior: Floats
    poly: Scratch
    slow: Scratch
    fast: Scratch
    plain: Scratch
    voices: Scratch
    inputs: Floats
    gain: Floats


@inline
def _track(local: Local, i: int) -> Local:
    return Local(
        select(local.guard, i),
        select(local.poly, i),
        select(local.slow, i),
        select(local.fast, i),
        select(local.voices, i),
        select(local.history, i),
        select(local.regression, i),
    )


@inline
def _listen(state: Local, bench: _Bench, notes: Notes, sheet: Sheet, cell: int) -> bool:
    """Mix the experts into voices, and those into the base. Return False if nobody is awake."""
    advice, voices, awake = notes.guarded[cell], notes.voices[cell], bench.poly.awake_prior
    wake(bench.prior, advice, bench.poly)
    poly_share = advise(state.poly, advice, bench.poly)
    if not poly_share:
        return False
    for k in blocks(len(awake)):
        bench.plain.masses[k] = awake[k]
        bench.slow.masses[k] = awake[k] * merit(state.slow, k, bench.loss, bench.recipe, True)
        bench.fast.masses[k] = awake[k] * merit(state.fast, k, bench.loss, bench.recipe, False)
    slow_share, fast_share = mix(advice, bench.slow), mix(advice, bench.fast)
    for c in range(len(advice)):
        voices[c, POLY] = bench.poly.forecast[c]
        voices[c, SLOW] = bench.slow.forecast[c]
        voices[c, FAST] = bench.fast.forecast[c]
    prior_share = mix(advice, bench.plain)
    share = advise(state.voices, voices, bench.voices)
    for c in range(len(advice)):
        notes.members[cell, c, BASE] = bench.voices.forecast[c]
        notes.members[cell, c, PRIOR_MIX] = bench.plain.forecast[c]
    if sheet.slot[cell] >= 0:
        weights, masses = sheet.weights[sheet.slot[cell], BASE], bench.voices.masses
        for k in blocks(len(awake)):
            sheet.weights[sheet.slot[cell], PRIOR_MIX][k] = prior_share * awake[k]
            weights[k] = share * (
                masses[POLY] * (poly_share * bench.poly.masses[k])
                + masses[SLOW] * (slow_share * bench.slow.masses[k])
                + masses[FAST] * (fast_share * bench.fast.masses[k])
            )
    return True


@inline
def _correct(state: Local, bench: _Bench, notes: Notes, sheet: Sheet, cell: int) -> None:
    advice, base = notes.guarded[cell, 0], notes.members[cell, 0, BASE]
    past, fit = state.history.figures, state.regression
    describe(state.history, base, sheet.clock[cell], notes.features[cell])
    low, high = extremes(advice)
    if low == high and not sheet.rehearsal:
        return  # Where all agree, there is nothing to combine.
    reach = _REACH * past[RECENT_ERROR] + (high - low)
    lowest, highest = base - reach, base + reach
    if bench.recipe.probabilities:  # Never twice as sure as the base: log loss would punish it.
        lowest, highest = max(lowest, 0.5 * base), min(highest, 0.5 * (1.0 + base))
    elif low >= 0.0 and not past[NEGATIVE]:
        lowest = max(lowest, 0.0)
    sheet.figures[cell, LOWEST], sheet.figures[cell, HIGHEST] = lowest, highest
    inputs = bench.inputs[
        : gather(notes.features[cell], advice, base, fit.seat, fit.seated[0], bench.inputs)
    ]
    coefficients = fit.coefficients[: len(inputs)]
    notes.members[cell, 0, REGRESSION] = min(max(base + dot(coefficients, inputs), lowest), highest)
    if sheet.slot[cell] >= 0:
        weights = sheet.weights[sheet.slot[cell]]
        explain(coefficients, advice, fit.seat, weights[BASE], weights[REGRESSION])


@inline
def _learn(state: Local, bench: _Bench, notes: Notes, sheet: Sheet, cell: int, mixed: bool) -> None:
    """`mixed` says that the scratch space still holds this row's mixes."""
    recipe, loss, advice, outcome = (
        bench.recipe,
        bench.loss,
        notes.guarded[cell],
        sheet.outcome[cell],
    )
    figures, past, awake = sheet.figures[cell], state.history.figures, bench.poly.awake_prior
    if not mixed:
        wake(bench.prior, advice, bench.poly)
        if not advise(state.poly, advice, bench.poly):
            return
        advise(state.voices, notes.voices[cell], bench.voices)
    if not recipe.probabilities:
        raw = sheet.advice[cell, 0]
        figures[OUTCOME] = screen_outcome(state.guard, recipe.tolerance, raw, advice[0], outcome)
        if figures[OUTCOME] != outcome:
            figures[FLAGGED_OUTCOME] = 1.0
            if loss.relative and abs(figures[OUTCOME]) < abs(outcome):
                figures[OUTCOME] = outcome  # A stand-in nearer 0 would be the wilder one.
            return
        if outcome < 0.0 or extremes(advice[0])[0] < 0.0:
            past[NEGATIVE] = 1.0

    learn(state.poly, regrets(loss, advice, outcome, bench.poly))
    teach_blend(state.voices, recipe, loss, notes.voices[cell], outcome, bench.voices, 0.0)
    past[ROWS] += 1.0
    losses = bench.slow.regret
    size = mean = expert_losses(loss, advice, outcome, awake, losses)
    if loss.level:  # As in `teach_blend`, a miss on either side must count alike.
        size = expert_losses(ABSOLUTE_LOSS, advice, outcome, awake, bench.fast.regret)
        size *= 2.0 * loss.level * (1.0 - loss.level)
    past[TYPICAL_LOSS] = follow(past[TYPICAL_LOSS], size, past[ROWS], recipe.loss_rate)
    if past[TYPICAL_LOSS] > 1e-290:
        figures[LOSS_SCALE] = past[TYPICAL_LOSS]
        extend_record(state.slow, recipe.slow_memory, losses, mean, 1.0 / past[TYPICAL_LOSS], awake)
        extend_record(state.fast, recipe.fast_memory, losses, mean, 1.0 / past[TYPICAL_LOSS], awake)

    if recipe.members[REGRESSION] or recipe.members[SHARED_REGRESSION]:
        base, fit = notes.members[cell, 0, BASE], state.regression
        error = outcome - base if abs(outcome - base) > bench.poly.rounding[0] else 0.0
        remember(state.history, recipe, outcome, error, sheet.clock[cell])
        take_seats(fit, awake)
        if past[TYPICAL_ERROR] > 1e-140:
            figures[ERROR_SCALE] = past[TYPICAL_ERROR]
            inputs = bench.inputs[
                : gather(
                    notes.features[cell], advice[0], base, fit.seat, fit.seated[0], bench.inputs
                )
            ]
            update(fit, recipe, loss, inputs, error, past[TYPICAL_ERROR], bench.gain)


@inline
def _step(state: Local, bench: _Bench, notes: Notes, sheet: Sheet, step: int) -> None:
    recipe, cell = bench.recipe, step // ACTIONS
    if step & FORECAST:
        if not (recipe.probabilities or sheet.rehearsal):
            raw, guarded = sheet.advice[cell, 0], notes.guarded[cell, 0]
            flags = screen_forecasts(state.guard, recipe.tolerance, raw, guarded)
            sheet.figures[cell, FLAGGED_FORECASTS] = flags
        if not _listen(state, bench, notes, sheet, cell):
            return
        if recipe.members[REGRESSION] or recipe.members[SHARED_REGRESSION]:
            _correct(state, bench, notes, sheet, cell)
    if step & LEARN:
        _learn(state, bench, notes, sheet, cell, step & FORECAST > 0)


@kernel
def _play(
    first: int,
    last: int,
    progress: Ints,
    local: Local,
    blank: Local,
    bench: _Bench,
    notes: Notes,
    sheet: Sheet,
    schedule: Schedule,
) -> None:
    for voice in range(N_VOICES):
        bench.voices.awake_prior[voice] = bench.recipe.voices[voice]
    for track in range(first, last):
        steps = schedule.steps[schedule.starts[track] : schedule.starts[track + 1]]
        # Rows that came too late for the series' state get a second walk, on a blank one.
        for uninformed in (0, UNINFORMED):
            state, skipped = _track(blank, 0) if uninformed else _track(local, track), False
            for step in steps:
                if progress[STOP]:
                    return
                if step & UNINFORMED == uninformed:
                    progress[DONE] += 1
                    _step(state, bench, notes, sheet, step)
                else:
                    skipped = True
            if not skipped:
                break


def play_local(
    local: Local,
    recipe: Recipe,
    loss: Loss,
    prior: Floats,
    notes: Notes,
    sheet: Sheet,
    schedule: Schedule,
) -> None:
    _, width, k = sheet.advice.shape
    blank = Local(**{name: start(1, k) for name, start in LOCAL_STARTS.items()})

    def arguments() -> tuple[object, ...]:
        scratches = [new_scratch(width, size) for size in (k, k, k, k, N_VOICES)]
        vectors = [aligned_zeros((n_inputs(k),)) for _ in range(2)]
        bench = _Bench(recipe, loss, prior, *scratches, *vectors)  # type: ignore[arg-type]
        return local, blank, bench, notes, sheet, schedule

    over_tracks("Combining", _play, schedule.starts, 4 * k, arguments)
