"""Play a run of `combine` again, to read off its certificate and its weights along the way.

A learner changes only when it learns, and what it needs to know of a row is in the row's notes. So
learning the rows stretch by stretch passes through the very states that the run did.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hedgerow.experts.driver import ACTIONS, LEARN, Schedule
from hedgerow.experts.tally import OURS
from hedgerow.forecasts.advance import Advance, play_copy
from hedgerow.forecasts.auto import AutoGame
from hedgerow.forecasts.figures import Figures
from hedgerow.forecasts.games import Game, Hand, Parts, Played
from hedgerow.numerics.arrays import Floats, Ints, copy, take
from hedgerow.pool.recipe import SHARED_MIX, SHARED_REGRESSION
from hedgerow.tables.ordering import group_order, group_starts


class Progress(NamedTuple):
    """The certificate at each checkpoint, summed over the tracks."""

    comparators: list[str]
    rows: Floats  # (checkpoints, comparators)
    regret: Floats
    bound: Floats
    over_mean: Floats  # Our total loss minus the plain mean's.


def _without_sharing(game: Game) -> Game:
    """Sharing only makes forecasts, and those are already made."""
    if not isinstance(game, AutoGame):
        return game
    members = list(game.recipe.members)
    members[SHARED_REGRESSION] = members[SHARED_MIX] = 0.0
    return replace(game, recipe=game.recipe._replace(members=tuple(members)))


def scored_rows(advance: Advance) -> Ints:
    """Return the places in the agenda of the rows that this run adds to the certificate."""
    agenda = advance.agenda
    places = np.flatnonzero(agenda.scorable & (agenda.cell >= 0))
    return np.compress(~np.isnan(advance.hand.forecast[agenda.cell[places], 0]), places)


def spans_time(advance: Advance, cells: Ints) -> bool:
    """Whether some track has rows of different times among these cells."""
    agenda, chosen = advance.agenda, np.zeros(len(advance.hand.outcome) + 1, bool)
    chosen[cells] = True
    places = np.flatnonzero(chosen[agenda.cell])
    track, time = agenda.track[places], agenda.time[places]
    one_time = np.zeros(len(advance.after.tracks.series))
    one_time[track] = time
    return bool((time != one_time[track]).any())


class Replay:
    """One level of a run. Weights are kept for `cells` only, since all would fill the memory."""

    def __init__(self, figures: Figures, cells: Ints) -> None:
        self._figures, self._advance, self._cells = figures, figures.advance, cells

    @cached_property
    def _played(self) -> Played:
        advance = self._advance
        hand = advance.hand._replace(forecast=advance.hand.forecast.copy())
        return play_copy(advance.game, advance.before, hand, self._cells)[1]

    @property
    def weights(self) -> Floats:
        weights, earlier = self._played.weights, self._advance.before.issued.weights
        carried = self._cells < len(earlier)
        weights[carried] = earlier[self._cells[carried]]
        return weights

    def _states(self, checkpoints: Floats) -> Iterator[Parts]:
        advance, places = self._advance, scored_rows(self._advance)
        game, hand, agenda = _without_sharing(advance.game), advance.hand, advance.agenda
        parts = {name: copy(part) for name, part in advance.before.parts.items()}
        n_tracks = len(advance.before.tracks.series)
        stretch = np.searchsorted(checkpoints, agenda.time[places])
        places = places[group_order(stretch, len(checkpoints) + 1)]
        for some in np.split(places, group_starts(stretch, len(checkpoints))[1:])[
            : len(checkpoints)
        ]:
            track = agenda.track[some]
            cells = agenda.cell[some][group_order(track, n_tracks)]
            steps = np.arange(len(cells)) * ACTIONS + LEARN
            lessons = Hand(
                hand.advice[cells],
                hand.outcome[cells],
                hand.forecast[cells],
                Schedule(steps, group_starts(track, n_tracks)),
                hand.moments,
                hand.clock[cells],
                np.zeros(0),
            )
            game.play(parts, take(self._played.notes, cells), lessons, np.zeros(0, np.int64))
            yield parts

    def progress(self, checkpoints: Floats) -> Progress:
        """Return the certificate as it stands once all outcomes up to each time are learned."""
        game = self._advance.game
        names = [*self._figures.table.experts, *game.rivals]
        sums, over_mean = [], []
        for parts in self._states(checkpoints):
            tally, theorem, guard = game.account(parts)
            met = tally.rows > 0
            columns = tally.rows, tally.regret, theorem + tally.delay + guard
            sums.append([column.sum(axis=0, where=met)[: len(names)] for column in columns])
            over_mean.append((tally.totals[:, OURS] - game.mean_loss(tally)).sum())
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
