"""The second pass: what the series of a panel learn together.

A lesson is one scored row, in its series' own units divided out. It is released at the moment
when its series first may use it. The lessons of one moment and horizon add up to one vector
(`add_up`); running totals of those give a fit per moment (`fit_moments`); and each row is
forecast by the fit of its moment (`apply_fits`). No sum depends on a shared forecast, so the
three steps are a map, a prefix sum and a map.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from hedgerow.combining.default.fits import apply_fits, blank_fits, fit_moments
from hedgerow.combining.default.lessons import Events, Moments, Setup, Sums, add_up, list_events
from hedgerow.combining.default.notes import N_FEATURES, Notes, Sheet
from hedgerow.combining.default.recipe import Recipe
from hedgerow.combining.default.regression import SEATS, n_inputs
from hedgerow.experts.driver import Schedule
from hedgerow.losses import Loss
from hedgerow.numerics.arrays import Floats, Ints, aligned_zeros
from hedgerow.numerics.jit import kernel
from hedgerow.numerics.lanes import blocks, lane_max, maximum, minimum, spread, where
from hedgerow.numerics.threads import announce
from hedgerow.tables.ordering import group_order, group_starts

_FLOATS_AT_ONCE = 2_000_000


class Panel(NamedTuple):
    """What holds for the whole job; each array has one row."""

    first_lesson: Floats  # Per expert, the moment of its first lesson, or inf.
    seat: Floats  # Each expert's input in the regression, or 0.
    founder: Floats  # The number of the first series to be forecast.
    start: Floats  # When a second series was first forecast: sharing begins there.


def start_panel(n: int, n_experts: int) -> Panel:
    return Panel(
        np.full((n, n_experts), np.inf), np.zeros((n, n_experts)), *np.full((2, n, 1), np.inf)
    )


def note_series(panel: Panel, first_moments: Floats) -> None:
    """Take in when each series is first forecast in this run."""
    if panel.start[0, 0] < np.inf or not (first_moments < np.inf).any():
        return
    if panel.founder[0, 0] == np.inf:
        panel.founder[0] = first_moments.argmin()
    others = np.delete(first_moments, int(panel.founder[0, 0]))
    panel.start[0] = others.min(initial=np.inf)


@kernel
def note_first_lessons(lessons: Events, guarded: Floats, prior: Floats, first: Floats) -> None:
    last_arrival = np.inf
    for i in range(len(lessons.cell)):
        if lessons.moment[i] >= last_arrival:
            continue
        advice, latest = guarded[lessons.cell[i], 0], spread(-np.inf)
        for k in blocks(len(first)):
            awake = (advice[k] == advice[k]) & (prior[k] > 0.0)
            first[k] = minimum(where(awake, lessons.moment[i], np.inf), first[k])
            latest = maximum(where(prior[k] > 0.0, first[k], -np.inf), latest)
        last_arrival = lane_max(latest)


def seat_newcomers(panel: Panel) -> float:
    """Seat experts in order of their first lesson. Return when the seats ran out, or inf."""
    first, seat = panel.first_lesson[0], panel.seat[0]
    waiting = [k for k in np.argsort(first, kind="stable") if first[k] < np.inf and not seat[k]]
    seat[waiting] = N_FEATURES + np.count_nonzero(seat) + np.arange(len(waiting))
    return float(first[seat >= N_FEATURES + SEATS].min(initial=np.inf))


@kernel
def _locate(distinct: Floats, values: Floats, out: Ints) -> None:
    """Like searchsorted, but quick when the next value is a neighbour of the last."""
    place = 0
    for i in range(len(values)):
        if place and distinct[place - 1] == values[i]:
            place -= 1
        elif distinct[place] != values[i]:
            place, high = 0, len(distinct) - 1
            while place < high:
                middle = (place + high) // 2
                place, high = (
                    (middle + 1, high) if distinct[middle] < values[i] else (place, middle)
                )
        out[i] = place


def _ranks(*arrays: Floats) -> tuple[Floats, list[Ints]]:
    """Return the distinct values in order, and each value's place. The last array has them all."""
    distinct = pl.Series(arrays[-1]).unique().sort().to_numpy(writable=True)
    places = [np.empty(len(values), np.int64) for values in arrays]
    for values, out in zip(arrays, places, strict=True):
        _locate(distinct, values, out)
    return distinct, places


def share(
    panel: Panel,
    totals: Sums,
    recipe: Recipe,
    loss: Loss,
    prior: Floats,
    notes: Notes,
    sheet: Sheet,
    schedule: Schedule,
    moments: Moments,
) -> None:
    """Write the shared members' forecasts, and bring `panel` and `totals` up to date."""
    start = panel.start[0, 0]
    if start == np.inf:
        return
    announce("Sharing")
    lessons, forecasts = list_events(schedule, moments, sheet, start)
    note_first_lessons(lessons, notes.guarded, prior, panel.first_lesson[0])
    setup = Setup(recipe, loss, prior, panel.seat[0], seat_newcomers(panel))

    k, d = len(prior), n_inputs(len(prior))
    for chunk in in_buckets(lessons, forecasts, len(totals.latest), k):
        sums = add_up(setup, notes, sheet, moments.time, *chunk.lessons, chunk.moment)
        fits = blank_fits(len(chunk.moment), k)
        fit_moments(setup, totals, sums, chunk.moment, chunk.group, fits, aligned_zeros((d, d)))
        apply_fits(setup, notes, sheet, moments.limit, *chunk.forecasts, fits)


class Chunk(NamedTuple):
    """Consecutive buckets and their events. A bucket is one moment of one group."""

    moment: Floats
    group: Ints
    lessons: tuple[Ints, Ints]  # Cells, and their buckets within the chunk.
    forecasts: tuple[Ints, Ints]


def in_buckets(lessons: Events, forecasts: Events, n_groups: int, k: int) -> Iterator[Chunk]:
    """Sort events into buckets, in order of moment, and in chunks whose sums take little memory."""
    moment, buckets = _ranks(lessons.moment, forecasts.moment)
    group = np.zeros(len(moment), np.int64)
    if n_groups > 1:
        groups = lessons.group, forecasts.group
        pairs, buckets = _ranks(
            *(b * float(n_groups) + g for b, g in zip(buckets, groups, strict=True))
        )
        place, group = np.divmod(pairs.astype(np.int64), n_groups)
        moment = moment[place]
    size = max(_FLOATS_AT_ONCE // bucket_floats(k), 1)
    chunks = zip(*(_split(bucket, size, len(moment)) for bucket in buckets), strict=True)
    for first, (taught, asked) in zip(range(0, len(moment), size), chunks, strict=True):
        within = [bucket[own] for bucket, own in zip(buckets, (taught, asked), strict=True)]
        for numbers in within:
            numbers -= first  # Only the first chunk can be a view.
        span = slice(first, first + size)
        events = (lessons.cell[taught], within[0]), (forecasts.cell[asked], within[1])
        yield Chunk(moment[span], group[span], *events)


def bucket_floats(n_experts: int) -> int:
    return n_inputs(n_experts) ** 2 + 3 * n_experts


def _split(bucket: Ints, size: int, n_buckets: int) -> list[Ints | slice]:
    """Return which events fall in each chunk of `size` buckets."""
    n_chunks = -(-n_buckets // size)
    if n_chunks <= 1:
        return [slice(None)] * n_chunks
    chunk = bucket // size
    return list(np.split(group_order(chunk, n_chunks), group_starts(chunk, n_chunks)[1:-1]))
