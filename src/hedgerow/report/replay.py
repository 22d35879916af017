"""Play a run of `combine` again, to read off its certificate and its weights along the way.

A learner changes only when it learns, and what it needs to know of a row is in the row's notes. So
learning the rows stretch by stretch passes through the very states that the run did. Of the
default, only the top learner bears on the certificate, so its members play once and no more.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from hedgerow.combining.default.method import DefaultMethod
from hedgerow.combining.default.notes import Notes, Sheet
from hedgerow.combining.default.recipe import N_MEMBERS, Recipe
from hedgerow.combining.figures import Figures
from hedgerow.combining.methods import Batch, BatchOutput, Method, Parts, slots
from hedgerow.combining.playing import RunOutput, play_copy
from hedgerow.experts.driver import ACTIONS, LEARN, Schedule
from hedgerow.experts.tally import OURS
from hedgerow.numerics.arrays import Floats, Ints, copy, take
from hedgerow.tables.ordering import group_order, group_starts

_NO_CELLS = np.zeros(0, np.int64)


class Progress(NamedTuple):
    """The certificate at each checkpoint, summed over the tracks."""

    comparators: list[str]
    rows: Floats  # (checkpoints, comparators)
    regret: Floats
    bound: Floats
    over_mean: Floats  # Our total loss minus the plain mean's.


@dataclass(frozen=True)
class _Noting(DefaultMethod):
    """Keeps what the guard found in each play."""

    found: list[Floats] = field(default_factory=list)

    def _play_alone(
        self, parts: Parts, notes: Any, batch: Batch, kept: Ints
    ) -> tuple[Notes, Sheet]:
        notes, sheet = super()._play_alone(parts, notes, batch, kept)
        self.found.append(sheet.figures)
        return notes, sheet


@dataclass(frozen=True)
class _Recalling(DefaultMethod):
    """Is told what the guard found, and has no members to teach."""

    found: Floats

    def _play_alone(
        self, parts: Parts, notes: Any, batch: Batch, kept: Ints
    ) -> tuple[Notes, Sheet]:
        rows = batch.advice, batch.outcome, batch.clock, slots(len(batch.outcome), kept)
        return notes, Sheet(*rows, False, self.found, np.zeros((0, N_MEMBERS, len(self.masses))))


def _without_members(method: DefaultMethod) -> tuple[Any, Any, Floats, int, Recipe]:
    recipe = method.recipe._replace(members=(0.0,) * N_MEMBERS)
    return method.learner, method.loss, method.masses, method.width, recipe


def _copied(parts: Parts) -> Parts:
    return {name: copy(part) for name, part in parts.items()}


def scored_rows(output: RunOutput) -> Ints:
    """Return the places in the to_play of the rows that this run adds to the certificate."""
    to_play = output.to_play
    places = np.flatnonzero(to_play.scorable & (to_play.cell >= 0))
    return np.compress(~np.isnan(output.batch.forecast[to_play.cell[places], 0]), places)


def spans_time(output: RunOutput, cells: Ints) -> bool:
    """Whether some track has rows of different times among these cells."""
    to_play, chosen = output.to_play, np.zeros(len(output.batch.outcome) + 1, bool)
    chosen[cells] = True
    places = np.flatnonzero(chosen[to_play.cell])
    track, time = to_play.track[places], to_play.time[places]
    one_time = np.zeros(len(output.after.tracks.series))
    one_time[track] = time
    return bool((time != one_time[track]).any())


class Replay:
    """One level of a run. Weights are kept for `cells` only, since all would fill the memory."""

    def __init__(self, figures: Figures, cells: Ints) -> None:
        self._figures, self._output, self._cells = figures, figures.output, cells

    @cached_property
    def _first_play(self) -> tuple[Method, Parts, BatchOutput]:
        method, batch = self._output.method, self._output.batch
        method = _Noting(**vars(method)) if isinstance(method, DefaultMethod) else method
        batch = batch._replace(forecast=batch.forecast.copy())
        return method, *play_copy(method, self._output.before, batch, self._cells)

    @cached_property
    def weights(self) -> Floats:
        weights, earlier = self._first_play[2].weights, self._output.before.issued.weights
        carried = self._cells < len(earlier)
        weights[carried] = earlier[self._cells[carried]]
        return weights

    def _lessons(self, places: Ints) -> tuple[Ints, Batch]:
        """Return the cells at these places of the to_play, and a batch that only learns them."""
        batch, to_play = self._output.batch, self._output.to_play
        track, n_tracks = to_play.track[places], len(self._output.before.tracks.series)
        cells = to_play.cell[places[group_order(track, n_tracks)]]
        schedule = Schedule(np.arange(len(cells)) * ACTIONS + LEARN, group_starts(track, n_tracks))
        advice, outcome, forecast, clock = (
            array.take(cells, axis=0) for array in (*batch[:3], batch.clock)
        )
        return cells, Batch(advice, outcome, forecast, schedule, batch.moments, clock, np.zeros(0))

    def _found(self, method: _Noting, places: Ints) -> Floats:
        """Return the guard's figures, also for outcomes that the timing rule still holds back."""
        (_, parts, played), found = self._first_play, method.found[0]
        steps, waiting = self._output.batch.schedule.steps, np.ones(len(found), bool)
        waiting[np.compress(steps & LEARN > 0, steps) // ACTIONS] = False
        cells, lessons = self._lessons(places[waiting[self._output.to_play.cell[places]]])
        if len(cells):
            guard, parts = _Noting(*_without_members(method)), _copied(parts)
            guard.play(parts, take(played.notes, cells), lessons, _NO_CELLS)
            found[cells] = guard.found[0]
        return found

    def _states(self, checkpoints: Floats) -> Iterator[Parts]:
        output, places = self._output, scored_rows(self._output)
        (first, _, played), parts = self._first_play, _copied(output.before.parts)
        found = self._found(first, places) if isinstance(first, _Noting) else np.zeros(0)
        stretch = np.searchsorted(checkpoints, output.to_play.time[places])
        places = places[group_order(stretch, len(checkpoints) + 1)]
        for start, end in pairwise(group_starts(stretch, len(checkpoints))[: len(checkpoints) + 1]):
            (cells, lessons), method = self._lessons(places[start:end]), first
            if isinstance(first, _Noting):
                method = _Recalling(*_without_members(first), found.take(cells, axis=0))
            notes = type(played.notes)(*(array.take(cells, axis=0) for array in played.notes))
            method.play(parts, notes, lessons, _NO_CELLS)
            yield parts

    def progress(self, checkpoints: Floats) -> Progress:
        """Return the certificate as it stands once all outcomes up to each time are learned."""
        method = self._output.method
        names = [*self._figures.table.experts, *method.rivals]
        sums, over_mean = [], []
        for parts in self._states(checkpoints):
            tally, theorem, guard = method.account(parts)
            met = tally.rows > 0
            columns = tally.rows, tally.regret, theorem + tally.delay + guard
            sums.append([column.sum(axis=0, where=met)[: len(names)] for column in columns])
            over_mean.append((tally.totals[:, OURS] - method.mean_loss(tally)).sum())
        rows, regret, bound = np.swapaxes(sums, 0, 1)
        return Progress(names, rows, regret, bound, np.array(over_mean))


def summed(levels: list[Progress]) -> Progress:
    """Add up the levels of a quantile grid, which need not all have the same experts."""
    names = list(dict.fromkeys(name for level in levels for name in level.comparators))
    seat = {name: i for i, name in enumerate(names)}
    sums = np.zeros((3, len(levels[0].rows), len(names)))
    for level in levels:
        sums[:, :, [seat[name] for name in level.comparators]] += level[1:4]
    rows, regret, bound = sums
    return Progress(names, rows, regret, bound, np.sum([x.over_mean for x in levels], axis=0))
