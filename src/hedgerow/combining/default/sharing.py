"""The stages in which the series of a panel learn together.

Observations are added up by bucket, each in its own series' units divided out. Running totals of
those sums give a fit per bucket, and each row is forecast by the fit of its bucket. No sum depends
on a shared forecast, so the stages are a map, a prefix sum and a map, which a cluster can spread.
Sums, totals and fits are dicts with an entry for each shared member, and one for their `Ages`.
"""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from hedgerow.combining.default.blend import expert_losses
from hedgerow.combining.default.buckets import Buckets, Events, list_buckets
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
from hedgerow.combining.default.departures import PANEL_DEPARTURES, Departures, share_come_true
from hedgerow.combining.default.member import (
    AGES_OF,
    BoundMember,
    InputColumns,
    Member,
    Observation,
    Row,
    Scope,
    forecast_member,
    update_member,
)
from hedgerow.combining.default.panel import Panel, assign_columns, note_first_observed
from hedgerow.combining.default.recipe import Recipe
from hedgerow.combining.methods import Parts, Start
from hedgerow.experts.driver import wake
from hedgerow.losses import Loss
from hedgerow.numerics.arrays import Floats, Ints, take
from hedgerow.numerics.jit import for_each, inline, kernel, kernel_for, method, select
from hedgerow.numerics.lanes import blocks
from hedgerow.numerics.threads import DONE, STOP, in_halves, over_tracks
from hedgerow.tables.ordering import run_heads

AGES, PANEL_AGES = "ages", AGES_OF + "the panel"  # By horizon, and over all horizons.
_AGES_OVER: dict[Scope, str] = {"horizon": AGES, "panel": PANEL_AGES}
_RUN_PER_BUCKET, _SHORTEST_RUN = 500, 30_000  # Observations that are added one after another.
_fit = method("fit")


class Ages(NamedTuple):
    """How recent the observations behind sums are; -inf if there are none."""

    latest: Floats  # The latest time among the outcomes. In a fit, inf forbids its use.
    released: Floats  # In totals: the time of the latest bucket that added to them.


class PerBucket(NamedTuple):
    """Sums or fits, in order of time."""

    time: Floats
    group: Ints
    parts: Parts

    def at(self, index: Ints | slice) -> "PerBucket":
        parts = {name: take(part, index) for name, part in self.parts.items()}
        return PerBucket(self.time[index], self.group[index], parts)


def start_ages(n: int, n_experts: int) -> Ages:
    return Ages(*np.full((2, n, 1), -np.inf))


def sum_starts(recipe: Recipe, scope: Scope) -> dict[str, Start]:
    """Return the totals that are kept per horizon, or those kept once for the whole panel."""
    starts = {member.part: member.rule.start for member in recipe.over(scope)}
    return starts | {_AGES_OVER[scope]: start_ages} if starts or scope == "horizon" else {}


def start_sums(recipe: Recipe, n: int, n_experts: int) -> Parts:
    sums = {member.part: member.rule.start(n, n_experts) for member in recipe.shared}
    return sums | {AGES: start_ages(n, n_experts)}


def add_sums(totals: Parts, place: Ints | slice, sums: Parts) -> None:
    """Add `sums` to the buckets of `totals` at `place`."""
    for name, part in totals.items():
        for total, more in zip(part, sums[name], strict=True):
            total[place] = (np.maximum if name == AGES else np.add)(total[place], more)


def observe_panel(play: Play, panel: Panel) -> tuple[Buckets, Floats]:
    """Give new experts their columns. Return the buckets, and each expert's first time in them."""
    buckets, prior = list_buckets(play.batch, panel.start[0, 0]), play.setup.prior
    first = np.full(len(prior), np.inf)
    note_first_observed(buckets.observations, buckets.time, play.cache.guarded, prior, first)
    assign_columns(panel, first)
    return buckets, first


class RowSource(NamedTuple):
    """What rows are read from once the first stage has played them."""

    setup: Setup
    cache: RowCache
    buffers: RunBuffers
    work: Workspace
    column: Floats  # The panel's.
    n_inputs: Ints  # Per bucket.


def _source(play: Play, panel: Panel, buckets: Buckets) -> RowSource:
    columns = panel.column[0], panel.n_inputs(buckets.time)
    return RowSource(play.setup, play.cache, play.buffers, new_workspace(play), *columns)


@inline
def shared_row(source: RowSource, cell: int, bucket: int) -> Row:
    setup, cache, buffers, work, column, n_inputs = source
    wake(setup.prior, cache.guarded[cell], work.awake[:0], work.awake)
    return row_at(setup.loss, cache, buffers, work, cell, InputColumns(column, n_inputs[bucket]))


@inline
def observation(source: RowSource, row: Row, cell: int) -> Observation:
    buffers, losses = source.buffers, source.work.losses
    outcome, scale = buffers.outcome[cell], buffers.error_scale[cell]
    mean = expert_losses(row.loss, row.advice, outcome, row.awake, losses)
    error = outcome - row.base[0]
    error = error if abs(error) > 1e-9 * scale else 0.0
    return Observation(outcome, losses, mean, buffers.loss_scale[cell], error, scale, False)


def _add_up(
    source: RowSource, members: tuple[BoundMember, ...], events: Events, time: Floats, ages: Ages
) -> None:
    for i in range(len(events.cell)):
        cell, b = events.cell[i], events.bucket[i]
        ages.latest[b, 0] = max(ages.latest[b, 0], time[cell])
        # Skipped here, not when listed, so that no later outcome can shift how sums are split.
        if source.buffers.loss_scale[cell]:
            row = shared_row(source, cell, b)
            seen = observation(source, row, cell)
            for_each(update_member, select(members, b), row, source.work.members, seen)


def _pairwise(play: Play, panel: Panel, buckets: Buckets, span: slice) -> Parts:
    """Add up by halves: a fit magnifies the rounding of long sums, which the series' order sets."""
    if span.stop - span.start > max(_RUN_PER_BUCKET * len(buckets.time), _SHORTEST_RUN):
        middle = (span.start + span.stop) // 2
        sums = _pairwise(play, panel, buckets, slice(span.start, middle))
        add_sums(sums, slice(None), _pairwise(play, panel, buckets, slice(middle, span.stop)))
        return sums
    sums = start_sums(play.recipe, len(buckets.time), len(play.setup.prior))
    source, members = _source(play, panel, buckets), bind(play.recipe.members, sums, *_AGES_OVER)
    events = take(buckets.observations, span)
    play.recipe.compiled(_add_up)(source, members, events, play.batch.times.time, sums[AGES])
    return sums


def _with_departures(play: Play, events: Events) -> Events:
    flagged = play.buffers.flagged_forecasts[events.cell] & (events.cell >= 0)
    return take(events, np.flatnonzero(flagged))


def _add_departures(play: Play, observations: Events, sums: Departures) -> None:
    cells, buckets = _with_departures(play, observations)
    advice, base = play.batch.advice[cells, 0], play.cache.base[cells, :1]
    shares = share_come_true(advice, base, play.batch.outcome[cells, None])
    departs = np.isnan(play.cache.guarded[cells, 0]) & ~np.isnan(shares)
    np.add.at(sums.rows, buckets, departs)
    np.add.at(sums.came_true, buckets, np.where(departs, shares, 0.0))


def sum_across_series(play: Play, panel: Panel, buckets: Buckets) -> PerBucket:
    """Return the shared members' sums for each bucket."""
    n, cost = len(buckets.observations.cell), 4 * len(play.setup.prior)
    first, second = in_halves(partial(_pairwise, play, panel, buckets), n, cost)
    add_sums(first, slice(None), second)
    _add_departures(play, buckets.observations, first[PANEL_DEPARTURES.part])
    return PerBucket(buckets.time, buckets.group, first)


@kernel
def _advance_ages(totals: Ages, sums: Ages, time: Floats, group: Ints, later: Floats) -> None:
    """Turn the buckets' ages into their fits'. `later` gets 1 where a bucket ages its totals."""
    for b in range(len(group)):
        latest, released = totals.latest[group[b]], totals.released[group[b]]
        if sums.latest[b, 0] > -np.inf:
            later[b] = time[b] > released[0]  # A time that is fed in two runs counts once.
            latest[0], released[0] = max(latest[0], sums.latest[b, 0]), max(released[0], time[b])
        sums.latest[b, 0] = latest[0] if -np.inf < released[0] <= time[b] else np.inf


@kernel
def _accumulate(totals: Floats, sums: Floats, group: Ints, kept: Floats) -> None:
    """Add each bucket's sums to its group's discounted totals, and put those in their place."""
    for b in range(len(group)):
        total, own = totals[group[b]], sums[b]
        for k in blocks(len(total)):
            total[k] = own[k] = kept[b] * total[k] + own[k]


def _fit_buckets(rule: Any, totals: Any, fits: Any, loss: Loss, n_inputs: Ints) -> None:
    for b in range(len(n_inputs)):
        _fit(rule, select(totals, b), select(fits, b), loss, n_inputs[b])


def _fit_groups(
    members: list[Member], ages: str, loss: Loss, panel: Panel, totals: Parts, buckets: PerBucket
) -> Parts:
    time, group, sums = buckets
    n, later, fits = len(time), np.zeros(len(time)), {ages: sums[AGES]}
    _advance_ages(totals[ages], sums[AGES], time, group, later)
    for member in members:
        rule, own, kept = member.rule, sums[member.part], np.where(later, member.rule.memory, 1.0)
        for total, array in zip(totals[member.part], own, strict=True):
            size = math.prod(array.shape[1:])
            _accumulate(total.reshape(-1, size), array.reshape(-1, size), group, kept)
        fits[member.part] = fit = rule.start_fit(n, panel.column.shape[1])
        kernel_for(_fit_buckets, rule)(rule, own, fit, loss, panel.n_inputs(time))
    return fits


def _by_time(members: list[Member], buckets: PerBucket) -> PerBucket:
    """Add up these members' sums over the horizons of each time."""
    firsts, parts = np.flatnonzero(run_heads(buckets.time)), {}
    for name in (*(member.part for member in members), AGES):
        part, merge = buckets.parts[name], np.maximum if name == AGES else np.add
        parts[name] = part._make(merge.reduceat(array, firsts) for array in part)
    return PerBucket(buckets.time[firsts], np.zeros(len(firsts), np.int64), parts)


def fit_shared(recipe: Recipe, loss: Loss, panel: Panel, totals: Parts, sums: PerBucket) -> Parts:
    """Add each bucket's `sums`, which are used up, to `totals`. Return the fit after each."""
    fits = {}
    if members := recipe.over("panel"):
        merged = _by_time(members, sums)
        by_time = _fit_groups(members, PANEL_AGES, loss, panel, totals, merged)
        fits = merged._replace(parts=by_time).at(merged.time.searchsorted(sums.time)).parts
    return fits | _fit_groups(recipe.over("horizon"), AGES, loss, panel, totals, sums)


def _forecast(
    first: int,
    last: int,
    progress: Ints,
    source: RowSource,
    members: tuple[BoundMember, ...],
    events: Events,
    cuts: Ints,
    limit: Floats,
    ages: Ages,
) -> None:
    cache, buffers, spaces = source.cache, source.buffers, source.work.members
    for i in range(cuts[first], cuts[last]):
        if progress[STOP]:
            return
        progress[DONE] += 1
        cell, b = events.cell[i], events.bucket[i]
        if cell >= 0 and ages.latest[b, 0] <= min(limit[cell], 1e308):
            row, weights = shared_row(source, cell, b), buffers.member_weights[buffers.slot[cell]]
            for_each(forecast_member, select(members, b), row, spaces, cache.members[cell], weights)


def forecast_shared(play: Play, panel: Panel, buckets: Buckets, fits: Parts) -> None:
    """Write the shared members' forecasts, from each bucket's fit."""
    if play.recipe.departures.mass:
        cells, own = _with_departures(play, buckets.forecasts)
        known = fits[AGES].latest[own, 0] <= np.minimum(play.batch.times.limit[cells], 1e308)
        for evidence, totals in zip(
            play.buffers.evidence.panel, fits[PANEL_DEPARTURES.part], strict=True
        ):
            evidence[cells[known]] = totals[own[known]]
    cuts = np.linspace(0, len(buckets.forecasts.cell), 65).astype(np.int64)
    for scope, ages in _AGES_OVER.items():
        if members := bind(play.recipe.members, fits, scope):
            limit = play.limits_across if scope == "panel" else play.batch.times.limit
            fixed = members, buckets.forecasts, cuts, limit, fits[ages]
            over_tracks(
                "Sharing",
                play.recipe.compiled(_forecast),
                cuts,
                len(play.setup.prior),
                lambda fixed=fixed: (_source(play, panel, buckets), *fixed),  # type: ignore[misc]
            )
