"""A job's next weights and its certificate, counting every known outcome.

The memory holds some outcomes back from the learner (see `scheduling`), so a dry run learns them
on a copy.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hedgerow.combining.memory import LevelMemory, track_groups
from hedgerow.combining.methods import Batch, BoundTerms, Method, Parts, SharingTimes
from hedgerow.combining.playing import clocks, play_copy, sharing_limits
from hedgerow.combining.scheduling import RowsToPlay, plan
from hedgerow.experts.tally import Tally
from hedgerow.numerics.arrays import Flags, Floats, take
from hedgerow.tables.times import INSTANT
from hedgerow.tables.timing import Timing

NEXT, _LAST = 1e300, 2e300  # The times of the made-up rows.


@dataclass(frozen=True)
class CurrentState:
    method: Method
    parts: Parts  # Up to date.
    seen: Flags  # (tracks, experts): who has ever been awake
    next_weights: Floats  # (tracks, experts), if all those are awake
    flags: Flags  # As in `BatchOutput`, for the open rows.

    @property
    def tally(self) -> Tally:
        return self.parts["tally"]  # type: ignore[no-any-return]

    @cached_property
    def bound_terms(self) -> BoundTerms:
        return self.method.bound_terms(self.parts)


def current_state(memory: LevelMemory, method: Method, timing: Timing) -> CurrentState:
    ledger, shape, track = memory.ledger, memory.ledger.shape, memory.issued.track
    rows, n_tracks = take(ledger.rows, ledger.rows.open), len(memory.tracks.series)
    n_open, n_series = len(track), len(ledger.series_labels)
    seen = memory.parts["tally"].rows[:, : len(ledger.experts)] > 0
    np.logical_or.at(seen, track, ~np.isnan(ledger.advice[:, 0]))

    # Two made-up rows end each track: one like the next real row, and one that may see everything.
    def extended(values: Floats, first: Floats | float, second: float) -> Floats:
        return np.concatenate([values, np.broadcast_to(first, n_tracks), np.full(n_tracks, second)])

    next_cutoff = timing.next_cutoffs(ledger.rows.series, ledger.rows.time, n_series, shape.issued)
    outcome, time = (
        extended(rows.outcome, np.nan, np.nan),
        extended(rows.time[:, INSTANT], NEXT, _LAST),
    )
    cutoff = extended(np.zeros(n_open), np.minimum(next_cutoff[memory.tracks.series], NEXT), NEXT)
    cells = np.arange(len(outcome))
    tracks = np.concatenate([track, np.tile(np.arange(n_tracks), 2)])
    to_play = RowsToPlay(
        tracks, time, cutoff, cells, cells >= n_open, outcome, method.scorable(outcome), cells >= 0
    )
    made_up = np.repeat(np.where(seen, 0.0, np.nan)[:, None], shape.width, axis=1)
    limit, groups = sharing_limits(timing, cutoff), track_groups(memory.tracks)
    batch = Batch(
        np.concatenate([ledger.advice, made_up, np.full_like(made_up, np.nan)]),
        outcome,
        np.concatenate([rows.forecast, np.zeros((2 * n_tracks, shape.width))]),
        plan(to_play, np.full(n_tracks, -np.inf))[0],
        SharingTimes(time, time, limit, groups, tracks, memory.tracks.series),
        extended(clocks(ledger, rows), 0.0, 0.0),
        np.zeros(0),
        np.zeros((len(outcome), 0)),
        dry_run=True,
    )
    parts, played = play_copy(method, memory, batch, n_open + np.arange(n_tracks))
    return CurrentState(method, parts, seen, played.weights, played.flags[:n_open])
