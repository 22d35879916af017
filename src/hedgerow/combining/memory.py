"""What a Combiner keeps of one level between runs. A run builds a new memory beside the old."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from hedgerow.combining.intervals.layer import IntervalMemory
from hedgerow.combining.methods import Method, Parts, Start
from hedgerow.jobs.ledger import Ledger, Rows, Shape, columns_among, with_newcomers
from hedgerow.numerics.arrays import Flags, Floats, Ints
from hedgerow.tables.horizons import Ahead, horizons, in_own_steps, lengths
from hedgerow.tables.limits import check_memory
from hedgerow.tables.times import INSTANT

_COPIES = 3  # Of the state: before a run, after it, and with every known outcome learned.


class Issued(NamedTuple):
    """How each of the ledger's open rows was forecast."""

    track: Ints
    weights: Floats


class Tracks(NamedTuple):
    """A track is one series at one horizon, and has a learner of its own."""

    series: Ints
    horizon: Floats  # (tracks, 2); see `horizons`
    learned_until: Floats  # The latest time whose outcome the learner has seen.


@dataclass(frozen=True)
class LevelMemory:
    ledger: Ledger
    issued: Issued
    cache: Any  # The method's, on the open rows.
    tracks: Tracks
    parts: Parts
    member_names: dict[str, list[str]]  # In the order of their columns in `cache` and `parts`.
    covered: int = 0  # Learned rows whose outcome was at most their forecast.
    median_loss: float = 0.0  # On the learned rows; NaN if it is not known for all.
    intervals: IntervalMemory | None = None  # At the level whose forecasts get them.


def track_groups(tracks: Tracks) -> Ints:
    """Number the horizons by first appearance, so that new tracks change no number."""
    return _number_by_first(*tracks.horizon.T)[0]


def group_horizons(tracks: Tracks) -> Floats:
    """Return the horizon of each of `track_groups`."""
    return tracks.horizon[_number_by_first(*tracks.horizon.T)[1]]


def part_sizes(method: Method, tracks: Tracks) -> list[tuple[dict[str, Start], int]]:
    """Return the method's parts per track, horizon, series and job, each with its length."""
    n_groups = int(track_groups(tracks).max(initial=-1)) + 1
    return [
        (method.per_track(), len(tracks.series)),
        (method.per_group(), n_groups),
        (method.per_series(), int(tracks.series.max(initial=-1)) + 1),
        (method.per_job(), 1),
    ]


def _blank_issued(n_rows: int, n_experts: int) -> Issued:
    return Issued(np.zeros(n_rows, np.int64), np.zeros((n_rows, n_experts)))


def blank_memory(ledger: Ledger, method: Method) -> LevelMemory:
    k, tracks = len(ledger.experts), Tracks(np.zeros(0, np.int64), np.zeros((0, 2)), np.zeros(0))
    parts = {
        name: start(n, k)
        for starts, n in part_sizes(method, tracks)
        for name, start in starts.items()
    }
    issued, cache = _blank_issued(0, k), method.blank_cache(0, k)
    return LevelMemory(ledger, issued, cache, tracks, parts, method.member_names())


def _number_by_first(*keys: Floats | Ints) -> tuple[Ints, Flags]:
    """Number the distinct rows of `keys` by first appearance, and flag those appearances."""
    if all((key == key[:1]).all() for key in keys):  # The usual case, and far quicker.
        return np.zeros(len(keys[0]), np.int64), np.arange(len(keys[0])) == 0
    frame = pl.DataFrame(list(keys)).with_row_index("row")
    first = frame.select(pl.col("row").first().over(frame.columns[1:])).to_series().to_numpy()
    firsts = first == np.arange(len(first))
    return (firsts.cumsum() - 1)[first], firsts


def _issued_tracks(memory: LevelMemory, merged: Ledger, cell: Ints) -> tuple[Ints, Floats, Ints]:
    """Return the series and the horizon of each track, old ones first, and each row's track."""
    tracks, rows, n_series = memory.tracks, merged.rows, len(merged.series_labels)
    time, track = rows.time[:, INSTANT], np.zeros(len(cell), np.int64)
    # A series' first rows may not show its grid, so they are counted anew until it has learned.
    settled = np.bincount(tracks.series, tracks.learned_until > -np.inf, n_series)[rows.series] > 0
    stay = settled & (cell >= 0) & (cell < len(memory.issued.track))
    track[stay] = memory.issued.track[cell[stay]]
    last_time = tracks.learned_until.copy()
    np.maximum.at(last_time, track[stay], time[stay])

    used, new = np.flatnonzero(last_time > -np.inf), np.flatnonzero(~stay & (cell >= 0))
    ahead = horizons(rows.series, rows.time, rows.issued, merged.shape.kind)[new]
    horizon = np.concatenate([tracks.horizon[used], ahead])
    earlier = tracks.series[used], np.full(len(used), -np.inf), last_time[used]
    later = rows.series[new], rows.issued[new, INSTANT], time[new]
    both = Ahead._make([*map(np.concatenate, zip(earlier, later, strict=True)), lengths(horizon)])
    horizon = np.concatenate([tracks.horizon, horizon[in_own_steps(both, n_series)[len(used) :]]])
    series = np.concatenate([tracks.series, rows.series[new]])
    numbers, firsts = _number_by_first(series, *horizon.T)
    track[new] = numbers[len(tracks.series) :]
    series, any_track = series[firsts], np.zeros(n_series, np.int64)
    any_track[series] = np.arange(len(series))
    track[cell < 0] = any_track[rows.series[cell < 0]]  # Closed rows are not played.
    return series, horizon[firsts], track


def assign_tracks(memory: LevelMemory, merged: Ledger, cell: Ints) -> tuple[Tracks, Ints]:
    """Return the memory's tracks with new ones appended, and the track of each admitted row."""
    if merged.shape.issued:
        series, horizon, track = _issued_tracks(memory, merged, cell)
    else:
        n = len(merged.series_labels)
        series, horizon, track = np.arange(n), np.zeros((n, 2)), merged.rows.series
    learned_until = np.full(len(series), -np.inf)
    learned_until[: len(memory.tracks.series)] = memory.tracks.learned_until
    return Tracks(series, horizon, learned_until), track


def nearest_tracks(tracks: Tracks, rows: Rows, shape: Shape) -> Ints:
    """Return the track whose horizon is nearest each row's. Closed rows do not remember theirs."""
    if not shape.issued:
        return rows.series
    ahead = horizons(rows.series, rows.time, rows.issued, shape.kind)
    wanted, known = (
        pl.DataFrame({"series": series, "length": lengths(horizon)})
        .with_row_index(name)
        .sort("length")
        for name, series, horizon in [("row", rows.series, ahead), ("track", *tracks[:2])]
    )
    found = wanted.join_asof(
        known, on="length", by="series", strategy="nearest", check_sortedness=False
    )
    return found.sort("row")["track"].to_numpy().astype(np.int64)


def enlarge(old: Any, start: Start, length: int, columns: Ints, k: int) -> Any:
    """Copy `old` into a larger start, with its experts at `columns`. Later columns stay last."""
    new = start(length, k)
    for before, after, few, more in zip(old, new, start(0, 100), start(0, 101), strict=True):
        place: Any = tuple(map(slice, before.shape))
        if few.shape != more.shape and len(columns) < k:
            sizes = zip(before.shape, after.shape, np.equal(few.shape, more.shape), strict=True)
            place = np.ix_(*(range(m) if same else np.r_[columns, k:n] for m, n, same in sizes))
        after[place] = before
    return new


def enlarged(
    memory: LevelMemory, tracks: Tracks, experts: list[str], method: Method
) -> LevelMemory:
    """Return a copy with room for new tracks and experts, who start as if they had been asleep."""
    columns, k, n_open = (
        columns_among(memory.ledger.experts, experts),
        len(experts),
        len(memory.ledger.advice),
    )
    per_track = sum(array.nbytes for start in method.per_track().values() for array in start(1, k))
    subject = f"{len(tracks.series):,} series and horizons with {k:,} experts"
    check_memory(_COPIES * per_track * len(tracks.series), subject, "spread them with --scheduler")
    parts = {
        name: enlarge(memory.parts[name], start, length, columns, k)
        for starts, length in part_sizes(method, tracks)
        for name, start in starts.items()
    }
    issued = enlarge(memory.issued, _blank_issued, n_open, columns, k)
    cache = enlarge(memory.cache, method.blank_cache, n_open, columns, k)
    return replace(memory, issued=issued, cache=cache, tracks=tracks, parts=parts)


def widened(memory: LevelMemory, experts: list[str], method: Method) -> LevelMemory:
    """Return a memory that also knows experts of whom it has seen no forecast."""
    ledger = memory.ledger
    if ledger.experts == experts:
        return memory
    advice = with_newcomers(
        ledger.advice, columns_among(ledger.experts, experts), len(experts), np.nan
    )
    wider = enlarged(memory, memory.tracks, experts, method)
    return replace(wider, ledger=ledger._replace(experts=experts, advice=advice))
