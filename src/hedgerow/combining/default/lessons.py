"""Sharing, step one: list the lessons of a run, and add them up by moment."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hedgerow.combining.default.mixes import Record, expert_losses, extend_record, wake
from hedgerow.combining.default.notes import ERROR_SCALE, LOSS_SCALE, N_FEATURES, Notes, Sheet
from hedgerow.combining.default.recipe import BASE, Recipe
from hedgerow.combining.default.regression import gather, n_inputs, quadratic
from hedgerow.experts.driver import (
    ACTIONS,
    FORECAST,
    LEARN,
    UNINFORMED,
    Schedule,
    Scratch,
    new_scratch,
)
from hedgerow.losses import Loss
from hedgerow.numerics.arrays import Floats, Ints, aligned_zeros, take
from hedgerow.numerics.jit import kernel
from hedgerow.numerics.lanes import blocks
from hedgerow.numerics.threads import in_halves

_RUN_PER_BUCKET, _SHORTEST_RUN = 500, 30_000  # Lessons that are added one after another.


class Moments(NamedTuple):
    """When things happen. Arrays are per cell, except `group`."""

    time: Floats
    issue: Floats  # When the row is forecast.
    limit: Floats  # The latest time of another series' outcome that the row may use.
    group: Ints  # Per track. Tracks of one horizon share.


class Events(NamedTuple):
    """Lessons, or forecasts."""

    cell: Ints
    moment: Floats
    group: Ints


class Setup(NamedTuple):
    recipe: Recipe
    loss: Loss
    prior: Floats
    seat: Floats
    crowded: float  # The moment from which there are more experts than seats.


class Sums(NamedTuple):
    """Lessons added up: per moment and group while a run lasts, per group in the state."""

    gram: Floats  # (inputs, inputs)
    moment: Floats  # The inputs times the error.
    own: Floats  # As in `Record`.
    field: Floats
    latest: Floats  # The latest time among the outcomes; -inf if there is none.
    released: Floats  # The moment of the latest lesson.


def start_sums(n: int, n_experts: int) -> Sums:
    d = n_inputs(n_experts)
    zeros = (np.zeros((n, *shape)) for shape in ((d, d), (d,), (n_experts,), (n_experts,)))
    return Sums(*zeros, *np.full((2, n, 1), -np.inf))


@kernel
def _list_events(
    schedule: Schedule,
    moments: Moments,
    start: float,
    lessons: Events,
    forecasts: Events,
) -> tuple[int, int]:
    n_lessons = n_forecasts = 0
    for track in range(len(moments.group)):
        now = np.inf  # Backwards, since a lesson is released by the next forecast.
        for i in range(schedule.starts[track + 1] - 1, schedule.starts[track] - 1, -1):
            step, group = schedule.steps[i], moments.group[track]
            cell = step // ACTIONS
            if step & LEARN and now >= start:
                lessons.cell[n_lessons], lessons.moment[n_lessons] = cell, now
                if group:  # Pages of zeros that are never written cost no memory.
                    lessons.group[n_lessons] = group
                n_lessons += 1
            if step & FORECAST:
                now = moments.issue[cell]
                if now >= start:
                    forecasts.cell[n_forecasts] = -1 if step & UNINFORMED else cell
                    forecasts.moment[n_forecasts] = now
                    if group:
                        forecasts.group[n_forecasts] = group
                    n_forecasts += 1
    return n_lessons, n_forecasts


def list_events(
    schedule: Schedule, moments: Moments, sheet: Sheet, start: float
) -> tuple[Events, Events]:
    """Return the lessons and the forecasts from the moment `start` on."""
    n = len(sheet.outcome)
    lessons, forecasts = (
        Events(np.empty(n, np.int64), np.empty(n), np.zeros(n, np.int64)) for _ in range(2)
    )
    n_lessons, n_forecasts = _list_events(schedule, moments, start, lessons, forecasts)
    return take(lessons, slice(n_lessons)), take(forecasts, slice(n_forecasts))


@kernel
def sum_lessons(
    setup: Setup,
    notes: Notes,
    sheet: Sheet,
    time: Floats,
    cells: Ints,
    bucket: Ints,
    sums: Sums,
    scratch: Scratch,
    buffer: Floats,
) -> None:
    for i in range(len(bucket)):
        cell, b = cells[i], bucket[i]
        advice, outcome, figures = notes.guarded[cell], sheet.outcome[cell], sheet.figures[cell]
        # Skipped here, not when listed, so that no later outcome can shift how sums are split.
        if not figures[LOSS_SCALE]:
            continue
        sums.latest[b, 0] = max(sums.latest[b, 0], time[cell])
        wake(setup.prior, advice, scratch)
        mean = expert_losses(setup.loss, advice, outcome, scratch.awake_prior, scratch.regret)
        record, unit = Record(sums.own[b], sums.field[b]), 1.0 / figures[LOSS_SCALE]
        extend_record(record, 1.0, scratch.regret, mean, unit, scratch.awake_prior)
        if figures[ERROR_SCALE]:
            base = notes.members[cell, 0, BASE]
            seated = len(buffer) - N_FEATURES if sums.released[b, 0] < setup.crowded else 0
            inputs = buffer[
                : gather(notes.features[cell], advice[0], base, setup.seat, seated, buffer)
            ]
            error = outcome - base if abs(outcome - base) > 1e-9 * figures[ERROR_SCALE] else 0.0
            weight, error = quadratic(setup.loss, inputs, error, figures[ERROR_SCALE])
            for k in blocks(len(inputs)):
                weighted = weight * inputs[k]
                sums.moment[b][k] += error * weighted
                for j in range(len(inputs)):
                    sums.gram[b, j][k] += inputs[j] * weighted


def add_up(
    setup: Setup,
    notes: Notes,
    sheet: Sheet,
    time: Floats,
    cells: Ints,
    bucket: Ints,
    moment: Floats,
) -> Sums:
    """Sum the lessons into buckets, of which `moment` lists the moments."""
    _, width, k = sheet.advice.shape
    run = max(_RUN_PER_BUCKET * len(moment), _SHORTEST_RUN)

    def total(span: slice) -> Sums:
        sums = start_sums(len(moment), k)
        sums.released[:, 0] = moment
        space = new_scratch(width, k), aligned_zeros((n_inputs(k),))
        sum_lessons(setup, notes, sheet, time, cells[span], bucket[span], sums, *space)
        return sums

    halves = in_halves(
        lambda half: _pairwise(total, half.start, half.stop, run), len(bucket), 4 * k
    )
    return merge_sums(*halves)


def _pairwise(total: Callable[[slice], Sums], first: int, last: int, run: int) -> Sums:
    """The fit magnifies the rounding of long sums, which depends on the order of the series."""
    if last - first <= run:
        return total(slice(first, last))
    middle = (first + last) // 2
    return merge_sums(_pairwise(total, first, middle, run), _pairwise(total, middle, last, run))


def merge_sums(first: Sums, second: Sums) -> Sums:
    totals = (a + b for a, b in zip(first[:4], second[:4], strict=True))
    return Sums(*totals, *map(np.maximum, first[4:], second[4:]))
