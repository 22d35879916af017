"""The default method on one shard, which holds only some of the series that learn together.

No lesson depends on a shared forecast. So a shard first plays as a `Scout`, who only adds up
lessons, and then as a `Follower`, who is handed the fits to all shards' sums.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from hedgerow.combining.current_state import NEXT
from hedgerow.combining.default.fits import Fits, apply_fits
from hedgerow.combining.default.lessons import Setup, Sums, add_up, list_events
from hedgerow.combining.default.local import LOCAL_STARTS
from hedgerow.combining.default.method import DefaultMethod
from hedgerow.combining.default.notes import Notes, Sheet
from hedgerow.combining.default.sharing import Panel, in_buckets, note_first_lessons, seat_newcomers
from hedgerow.combining.methods import Batch, BatchOutput, Parts, Start
from hedgerow.experts.tally import empty_tally
from hedgerow.numerics.arrays import Bundle, Floats, Ints, take


class Buckets(NamedTuple):
    """In order of moment. Those from NEXT on are the rehearsal's, which gives the next weights."""

    moment: Floats
    group: Ints  # In the shard's own numbering.
    sums: Sums


class Guidance(NamedTuple):
    """The fit for each of a shard's buckets."""

    setup: Setup
    start: float
    moment: Floats
    fits: Fits


def joined(bundles: Sequence[Bundle]) -> Bundle:
    return type(bundles[0])(*map(np.concatenate, zip(*bundles, strict=True)))


def _n_groups(batch: Batch) -> int:
    return int(batch.moments.group.max(initial=-1)) + 1


@dataclass(frozen=True)
class ShardGame(DefaultMethod):
    """What holds for the whole job is kept once, not in each shard."""

    def per_group(self) -> dict[str, Start]:
        return {}

    def per_job(self) -> dict[str, Start]:
        return {}


@dataclass(frozen=True)
class Scout(ShardGame):
    panel: Panel  # As far as it is known; the scout fills in the rest from its own series.
    first_lesson: Floats  # Per expert, in this shard and run.
    first_moments: list[Floats] = field(default_factory=list)
    found: list[Buckets] = field(default_factory=list)

    def per_track(self) -> dict[str, Start]:
        return LOCAL_STARTS | {"tally": lambda n, k: empty_tally(n, k + 2)}

    def play(self, parts: Parts, notes: Any, batch: Batch, kept: Ints) -> BatchOutput:
        notes, sheet = self._play_alone(parts, notes, batch, kept[:0])
        panel, k = self.panel, len(self.masses)
        lessons, forecasts = list_events(batch.schedule, batch.moments, sheet, panel.start[0, 0])
        note_first_lessons(lessons, notes.guarded, self.masses, self.first_lesson)
        np.minimum(panel.first_lesson, self.first_lesson, out=panel.first_lesson)
        setup = Setup(self.recipe, self.loss, self.masses, panel.seat[0], seat_newcomers(panel))
        for chunk in in_buckets(lessons, forecasts, _n_groups(batch), k):
            sums = add_up(setup, notes, sheet, batch.moments.time, *chunk.lessons, chunk.moment)
            self.found.append(Buckets(chunk.moment, chunk.group, sums))
        self.first_moments.append(batch.first_moments)
        return BatchOutput(np.zeros((len(kept), k)), notes, np.zeros((0, 0), bool))


@dataclass(frozen=True)
class Follower(ShardGame):
    guidance: Guidance | None  # None while the job has had one series only.

    def _share(self, parts: Parts, notes: Notes, sheet: Sheet, batch: Batch) -> None:
        if self.guidance is None:
            return
        setup, start, moment, fits = self.guidance
        events = list_events(batch.schedule, batch.moments, sheet, start)
        first = int(np.searchsorted(moment, NEXT if batch.rehearsal else start))
        for chunk in in_buckets(*events, _n_groups(batch), len(self.masses)):
            span = slice(first, first + len(chunk.moment))
            if not np.array_equal(moment[span], chunk.moment):
                raise RuntimeError("the input changed while the cluster was working on it")
            apply_fits(setup, notes, sheet, batch.moments.limit, *chunk.forecasts, take(fits, span))
            first = span.stop
