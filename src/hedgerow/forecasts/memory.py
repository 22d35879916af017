"""All that a Combiner carries from one run to the next. A run builds a new one beside the old."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from hedgerow.experts import ExpertLearner
from hedgerow.experts.tally import Tally, empty_tally
from hedgerow.forecasts.ledger import Ledger, Rows, Shape, reseated, seats_among
from hedgerow.numerics.arrays import Bundle, Floats, Ints
from hedgerow.tables.horizons import horizons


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
class Memory:
    ledger: Ledger
    issued: Issued
    tracks: Tracks
    state: Any
    tally: Tally


def blank_memory(ledger: Ledger, learner: ExpertLearner[Any]) -> Memory:
    k, no_rows = len(ledger.experts), np.zeros(0, np.int64)
    issued, tracks = (
        Issued(no_rows, np.zeros((0, k))),
        Tracks(no_rows, np.zeros((0, 2)), np.zeros(0)),
    )
    return Memory(ledger, issued, tracks, learner.start(0, k), empty_tally(0, k))


def assign_tracks(tracks: Tracks, rows: Rows, n_series: int, shape: Shape) -> tuple[Tracks, Ints]:
    """Return a copy of `tracks` with any new ones appended, and each row's track."""
    n_old = len(tracks.series)
    if not shape.issued:
        series, horizon, track = np.arange(n_series), np.zeros((n_series, 2)), rows.series
    else:
        series = np.concatenate([tracks.series, rows.series])
        ahead = horizons(rows.series, rows.time, rows.issued, shape.kind)
        horizon = np.concatenate([tracks.horizon, ahead])
        keys = pl.DataFrame([series, *horizon.T]).with_row_index("row")
        first = keys.select(pl.col("row").first().over(keys.columns[1:])).to_series().to_numpy()
        founders = first == np.arange(len(first))
        track = (founders.cumsum() - 1)[first[n_old:]]
        series, horizon = series[founders], horizon[founders]
    learned_until = np.full(len(series), -np.inf)
    learned_until[:n_old] = tracks.learned_until
    return Tracks(series, horizon, learned_until), track


def _enlarge(
    old: Bundle, start: Callable[[int, int], Bundle], n_tracks: int, seats: Ints, k: int
) -> Bundle:
    new = start(n_tracks, k)
    for before, after, one, two in zip(old, new, start(0, 1), start(0, 2), strict=True):
        per_expert = one.shape != two.shape
        after[: len(before), ..., seats if per_expert and len(seats) < k else slice(None)] = before
    return new


def enlarged(
    memory: Memory, tracks: Tracks, experts: list[str], learner: ExpertLearner[Any]
) -> Memory:
    """Return a copy with room for new tracks and experts, who start as if they had been asleep."""
    seats, n_tracks, k = (
        seats_among(memory.ledger.experts, experts),
        len(tracks.series),
        len(experts),
    )
    issued = memory.issued._replace(weights=reseated(memory.issued.weights, seats, k, 0.0))
    state = _enlarge(memory.state, learner.start, n_tracks, seats, k)
    tally = _enlarge(memory.tally, empty_tally, n_tracks, seats, k)
    return Memory(memory.ledger, issued, tracks, state, tally)
