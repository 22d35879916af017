"""Play a run of `combine` again, to read off its certificate and its weights along the way.

A learner changes only when it learns, and all that it needs to know of a row is kept from when the
row was forecast. So learning the rows checkpoint by checkpoint passes through the very states that
the run did. Of the default, only the last stage bears on the certificate, so only it is repeated.
"""

from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from hedgerow.combining.default.buffers import Play
from hedgerow.combining.default.certifying import certify
from hedgerow.combining.default.method import DefaultMethod, all_stages
from hedgerow.combining.default.per_series import forecast_per_series
from hedgerow.combining.figures import Figures
from hedgerow.combining.methods import Batch, Parts, copied, drive
from hedgerow.combining.playing import RunOutput, play_copy
from hedgerow.experts.driver import ACTIONS, LEARN, Schedule
from hedgerow.experts.tally import OURS
from hedgerow.numerics.arrays import Floats, Ints
from hedgerow.tables.ordering import group_order, group_starts


class CertificatePath(NamedTuple):
    """The certificate at each checkpoint, summed over the tracks."""

    comparators: list[str]
    rows: Floats  # (checkpoints, comparators)
    regret: Floats
    theorem: Floats
    trivial: Floats
    over_mean: Floats  # Our total loss minus the plain mean's.

    @property
    def bound(self) -> Floats:
        """The theorem's, or NaN where it says no more than the trivial one."""
        return np.where(self.theorem < self.trivial, self.theorem, np.nan)


def scored_rows(output: RunOutput) -> Ints:
    """Return the places in `to_play` of the rows that this run adds to the certificate."""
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
    def _first_play(self) -> tuple[Floats, Play | None]:
        """Return the weights, and for the default what its stages worked out."""
        method, before, batch = self._output.method, self._output.before, self._output.batch
        batch = batch._replace(forecast=batch.forecast.copy())
        if not isinstance(method, DefaultMethod):
            return play_copy(method, before, batch, self._cells)[1].weights, None
        all_stages(play := method.begin(copied(before.parts), before.cache, batch, self._cells))
        if method.promise:  # It moves the weights after the stages.
            return play_copy(method, before, batch, self._cells)[1].weights, play
        return method.output(play, self._cells).weights, play

    @cached_property
    def weights(self) -> Floats:
        weights, earlier = self._first_play[0], self._output.before.issued.weights
        carried = self._cells < len(earlier)
        weights[carried] = earlier[self._cells[carried]]
        return weights

    def _learning(self, places: Ints) -> Batch:
        """Return the run's batch with a schedule that only learns the rows at these places."""
        to_play, n_tracks = self._output.to_play, len(self._output.before.tracks.series)
        track = to_play.track[places]
        steps = to_play.cell[places[group_order(track, n_tracks)]] * ACTIONS + LEARN
        return self._output.batch._replace(schedule=Schedule(steps, group_starts(track, n_tracks)))

    def _states(self, checkpoints: Floats) -> Iterator[Parts]:
        """Yield the method's state at each checkpoint."""
        output, places, play = self._output, scored_rows(self._output), self._first_play[1]
        method, parts = output.method, copied(output.before.parts)
        if play:  # The guard has yet to see the outcomes that the timing rule still holds back.
            steps, waiting = output.batch.schedule.steps, np.ones(len(play.columns), bool)
            waiting[np.compress(steps & LEARN > 0, steps) // ACTIONS] = False
            batch = self._learning(places[waiting[output.to_play.cell[places]]])
            forecast_per_series(play._replace(parts=copied(play.parts), batch=batch))
        span = np.searchsorted(checkpoints, output.to_play.time[places])
        places = places[group_order(span, len(checkpoints) + 1)]
        no_weights = np.full(len(output.batch.outcome), -1), np.zeros((0, 0))
        for start, end in pairwise(group_starts(span, len(checkpoints))[: len(checkpoints) + 1]):
            batch = self._learning(places[start:end])
            if play:
                certify(play._replace(parts=parts, batch=batch))
            else:
                drive(
                    parts["learner"], parts["tally"], method.masses, method.loss, batch, *no_weights
                )
            yield parts

    def progress(self, checkpoints: Floats) -> CertificatePath:
        """Return the certificate as it stands once all outcomes up to each time are learned."""
        method = self._output.method
        names = [*self._figures.table.experts, *method.rivals]
        sums, over_mean = [], []
        for parts in self._states(checkpoints):
            tally, theorem, _ = method.bound_terms(parts)
            met = tally.rows > 0
            columns = tally.rows, tally.regret, theorem, tally.trivial
            sums.append([column.sum(axis=0, where=met)[: len(names)] for column in columns])
            over_mean.append((tally.totals[:, OURS] - method.mean_loss(tally)).sum())
        rows, regret, theorem, trivial = np.swapaxes(sums, 0, 1)
        return CertificatePath(names, rows, regret, theorem, trivial, np.array(over_mean))


def summed(levels: list[CertificatePath]) -> CertificatePath:
    """Add up the levels of a quantile grid, which need not all have the same experts."""
    names = list(dict.fromkeys(name for level in levels for name in level.comparators))
    column = {name: i for i, name in enumerate(names)}
    sums = np.zeros((4, len(levels[0].rows), len(names)))
    for level in levels:
        sums[:, :, [column[name] for name in level.comparators]] += level[1:5]
    rows, regret, theorem, trivial = sums
    return CertificatePath(
        names, rows, regret, theorem, trivial, np.sum([x.over_mean for x in levels], axis=0)
    )
