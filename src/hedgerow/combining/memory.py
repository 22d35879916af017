"""What a Combiner keeps of one level between runs. A run builds a new memory beside the old."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from hedgerow.combining.methods import Method, Parts, Start
from hedgerow.jobs.ledger import Ledger, Rows, Shape, columns_among, with_newcomers
from hedgerow.numerics.arrays import Flags, Floats, Ints
from hedgerow.tables.horizons import horizons
from hedgerow.tables.limits import check_memory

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


def track_groups(tracks: Tracks) -> Ints:
    """Number the horizons by first appearance, so that new tracks change no number."""
    return _number_by_first(*tracks.horizon.T)[0]


def group_horizons(tracks: Tracks) -> Floats:
    """Return the horizon of each of `track_groups`."""
    return tracks.horizon[_number_by_first(*tracks.horizon.T)[1]]


def part_sizes(method: Method, tracks: Tracks) -> list[tuple[dict[str, Start], int]]:
    """Return the method's parts per track, per horizon and per job, each with its length."""
    n_groups = int(track_groups(tracks).max(initial=-1)) + 1
    return [
        (method.per_track(), len(tracks.series)),
        (method.per_group(), n_groups),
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
    frame = pl.DataFrame(list(keys)).with_row_index("row")
    first = frame.select(pl.col("row").first().over(frame.columns[1:])).to_series().to_numpy()
    firsts = first == np.arange(len(first))
    return (firsts.cumsum() - 1)[first], firsts


def assign_tracks(tracks: Tracks, rows: Rows, n_series: int, shape: Shape) -> tuple[Tracks, Ints]:
    """Return a copy of `tracks` with any new ones appended, and each row's track."""
    n_old = len(tracks.series)
    if not shape.issued:
        series, horizon, track = np.arange(n_series), np.zeros((n_series, 2)), rows.series
    else:
        series = np.concatenate([tracks.series, rows.series])
        ahead = horizons(rows.series, rows.time, rows.issued, shape.kind)
        horizon = np.concatenate([tracks.horizon, ahead])
        numbers, firsts = _number_by_first(series, *horizon.T)
        track = numbers[n_old:]
        series, horizon = series[firsts], horizon[firsts]
    learned_until = np.full(len(series), -np.inf)
    learned_until[:n_old] = tracks.learned_until
    return Tracks(series, horizon, learned_until), track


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
