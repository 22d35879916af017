"""Sort a batch's forecasts and outcomes into buckets: one per horizon and time of issue.

An outcome belongs to the bucket of the first forecast of its own series that may use it.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from hedgerow.combining.default.buffers import Play
from hedgerow.combining.methods import Batch
from hedgerow.experts.driver import ACTIONS, FORECAST, LEARN, UNINFORMED
from hedgerow.numerics.arrays import Floats, Ints
from hedgerow.tables.ordering import group_order, group_starts

_FLOATS_AT_ONCE = 2_000_000


class Events(NamedTuple):
    cell: Ints
    bucket: Ints


class Buckets(NamedTuple):
    time: Floats  # Per bucket, in rising order.
    group: Ints  # Per bucket: its horizon's number.
    observations: Events
    forecasts: Events  # The cell is -1 for a row that came too late to be told anything.


def _ranks(values: Floats) -> tuple[Floats, Ints]:
    """Return the distinct values in order, and each value's place among them."""
    distinct = pl.Series(values).unique().sort().to_numpy(writable=True)
    return distinct, distinct.searchsorted(values)


def _within(events: Events, index: Ints, first: int) -> Events:
    return Events(events.cell[index], events.bucket[index] - first)


def list_buckets(batch: Batch, start: float) -> Buckets:
    """Return the batch's buckets from the time `start` on."""
    (steps, starts), groups = batch.schedule, batch.times.group
    actions, cells = steps.astype(np.uint8), steps // ACTIONS
    forecasts, learns = actions & FORECAST > 0, actions & LEARN > 0
    issued = cells[forecasts]
    time, bucket = _ranks(batch.times.issue[issued])
    group = np.zeros(len(time), np.int64)
    if (n_groups := groups.max(initial=0) + 1) > 1:
        pairs, bucket = _ranks(bucket * float(n_groups) + groups.repeat(np.diff(starts))[forecasts])
        place, group = np.divmod(pairs.astype(np.int64), n_groups)
        time = time[place]
    issued[actions[forecasts] & UNINFORMED > 0] = -1
    # The number of forecasts up to a step is the index of the next, which is of the same track.
    events = [Events(cells[learns], bucket[forecasts.cumsum()[learns]]), Events(issued, bucket)]
    if first := int(np.searchsorted(time, start)):
        events = [_within(own, np.flatnonzero(own.bucket >= first), first) for own in events]
    return Buckets(time[first:], group[first:], *events)


def in_chunks(buckets: Buckets, play: Play) -> Iterator[Buckets]:
    """Yield runs of consecutive buckets, so few that their sums take little memory."""
    size = max(_FLOATS_AT_ONCE // play.recipe.bucket_floats(len(play.setup.prior)), 1)
    # The horizons of one time stay together, since some fits are to all of them.
    firsts = np.unique(buckets.time.searchsorted(buckets.time[::size]))
    if (n_chunks := len(firsts)) == 1:
        yield buckets
        return
    ends = np.append(firsts, len(buckets.time))[1:]
    chunk_of = np.arange(n_chunks).repeat(ends - firsts)

    def split(events: Events) -> Iterator[Events]:
        chunk = chunk_of[events.bucket]
        indices = np.split(group_order(chunk, n_chunks), group_starts(chunk, n_chunks)[1:-1])
        return (
            _within(events, index, first) for first, index in zip(firsts, indices, strict=False)
        )

    parts = split(buckets.observations), split(buckets.forecasts)
    for span, *events in zip(map(slice, firsts, ends), *parts, strict=False):
        yield Buckets(buckets.time[span], buckets.group[span], *events)
