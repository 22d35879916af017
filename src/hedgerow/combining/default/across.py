"""The stage in which a series' horizons learn together.

An outcome is shared as it is between series: from the first forecast of its own horizon that may
use it. The members that learn across horizons sleep until a series has a second one.
"""

from typing import Any, NamedTuple

import numpy as np

from hedgerow.combining.default.buckets import list_buckets
from hedgerow.combining.default.buffers import Play, bind, new_workspace
from hedgerow.combining.default.member import AGES_OF, BoundMember, forecast_member, update_member
from hedgerow.combining.default.recipe import Recipe
from hedgerow.combining.default.sharing import (
    Ages,
    RowSource,
    observation,
    shared_row,
    start_ages,
)
from hedgerow.combining.methods import Batch, Start
from hedgerow.experts.driver import ACTIONS, FORECAST
from hedgerow.losses import Loss
from hedgerow.numerics.arrays import Flags, Floats, Ints, take
from hedgerow.numerics.jit import for_each, inline, method, select
from hedgerow.numerics.threads import DONE, STOP, over_tracks
from hedgerow.tables.ordering import group_order, group_starts, run_heads

SERIES_AGES = AGES_OF + "series"
_forget, _fit = method("forget"), method("fit")


class _Steps(NamedTuple):
    cell: Ints
    when: Floats
    learns: Flags  # Otherwise the row is forecast.


def across_starts(recipe: Recipe) -> dict[str, Start]:
    """Return the parts of the state that this stage keeps per series."""
    starts = {member.part: member.rule.start for member in recipe.over("series")}
    return starts | {SERIES_AGES: start_ages} if starts else {}


def limits_across(batch: Batch) -> Floats:
    """Return, by cell, the latest time whose outcome a row may take from other horizons.

    That is -inf until its series has been forecast at two horizons.
    """
    (time, issue, limit, _, track, series), steps = batch.times, batch.schedule.steps
    real = track >= 0
    if batch.dry_run:
        real[steps[steps & FORECAST > 0] // ACTIONS] = False
    began = np.full(len(series), np.inf)
    np.minimum.at(began, track[real], issue[real])
    order = np.lexsort((began, series))
    second = order[1:][run_heads(series[order])[:-1] & (np.diff(series[order]) == 0)]
    since = np.full(series.max(initial=0) + 2, np.inf)
    since[series[second]] = began[second]
    awake = since[np.append(series, -1)[track]] <= issue
    # Another horizon may already know the very outcome that a hub's backcast is about.
    return np.where(awake, np.minimum(limit, np.nextafter(time, -np.inf)), -np.inf)


class _Fitted(NamedTuple):
    rule: Any
    state: Any
    fit: Any


@inline
def _forget_member(member: BoundMember) -> None:
    _forget(member.rule, member.state)


@inline
def _fit_member(member: _Fitted, series: int, loss: Loss) -> None:
    _fit(member.rule, select(member.state, series), member.fit, loss, 0)


def _play_across(
    first: int,
    last: int,
    progress: Ints,
    steps: _Steps,
    starts: Ints,
    time: Floats,
    limit: Floats,
    ages: Ages,
    learners: tuple[BoundMember, ...],
    fitted: tuple[_Fitted, ...],
    forecasters: tuple[BoundMember, ...],
    source: RowSource,
) -> None:
    cache, buffers, spaces = source.cache, source.buffers, source.work.members
    for series in range(first, last):
        own, (latest, released), stale = select(learners, series), select(ages, series), True
        for i in range(starts[series], starts[series + 1]):
            if progress[STOP]:
                return
            progress[DONE] += 1
            cell, when = steps.cell[i], steps.when[i]
            row = shared_row(source, cell, 0)
            if steps.learns[i]:
                if when > released[0]:
                    for_each(_forget_member, own)
                latest[0], released[0] = max(latest[0], time[cell]), max(released[0], when)
                stale = True
                if buffers.loss_scale[cell]:
                    for_each(update_member, own, row, spaces, observation(source, row, cell))
            elif -np.inf < latest[0] <= limit[cell] and released[0] <= when:
                if stale:
                    for_each(_fit_member, fitted, series, row.loss)
                weights, stale = buffers.member_weights[buffers.slot[cell]], False
                for_each(forecast_member, forecasters, row, spaces, cache.members[cell], weights)


def _in_order_of_issue(play: Play, n_series: int) -> tuple[_Steps, Ints]:
    """Return the steps series by series, and where each series' begin."""
    times, (time, _, observations, forecasts) = play.batch.times, list_buckets(play.batch, -np.inf)
    forecasts = take(forecasts, np.flatnonzero(forecasts.cell >= 0))
    cell, bucket = map(np.concatenate, zip(observations, forecasts, strict=True))
    distinct, rank = np.unique(time, return_inverse=True)
    series = times.series[times.track[cell]]
    order = group_order(rank[bucket], len(distinct))  # Stable, so outcomes stay before forecasts.
    order = order[group_order(series[order], n_series)]
    steps = _Steps(cell[order], time[bucket[order]], order < len(observations.cell))
    return steps, group_starts(series, n_series)


def forecast_across_horizons(play: Play) -> None:
    """Play the members that see all horizons of one series."""
    recipe, k = play.recipe, len(play.setup.prior)
    if not any(member.mass for member in recipe.over("series")):
        return
    ages, learners = play.parts[SERIES_AGES], bind(recipe.members, play.parts, "series")
    steps, starts = _in_order_of_issue(play, len(ages.latest))
    fixed = steps, starts, play.batch.times.time, play.limits_across, ages, learners

    def arguments() -> tuple[object, ...]:
        forecasters = tuple(m._replace(state=select(m.rule.start_fit(1, k), 0)) for m in learners)
        pairs = zip(learners, forecasters, strict=True)
        fitted = tuple(_Fitted(m.rule, m.state, own.state) for m, own in pairs)
        columns = np.zeros(k), np.zeros(1, np.int64)
        source = RowSource(play.setup, play.cache, play.buffers, new_workspace(play), *columns)
        return *fixed, fitted, forecasters, source

    over_tracks("Combining horizons", recipe.compiled(_play_across), starts, 4 * k, arguments)
