"""Where a job stands: its next weights and its certificate, counting every known outcome.

The memory holds some outcomes back from the learner (see `scheduling`), so they are played
here on a copy.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hedgerow.experts.comparator import each_expert
from hedgerow.forecasts.advance import Game
from hedgerow.forecasts.memory import Memory
from hedgerow.forecasts.scheduling import Agenda, plan
from hedgerow.numerics.arrays import Flags, Floats
from hedgerow.tables.times import INSTANT
from hedgerow.tables.timing import Timing


@dataclass(frozen=True)
class Standing:
    game: Game
    memory: Memory  # Its learner and tally are up to date.
    seen: Flags  # (tracks, experts): who has ever been awake
    next_weights: Floats  # (tracks, experts), if all those are awake

    @cached_property
    def theorem(self) -> Floats:
        """Return the learner's bound per track and expert.

        Weights depend only on ratios of prior masses, so the prior may be normalised afterwards,
        over the experts who took part.
        """
        masses = np.where(self.memory.tally.rows > 0, self.game.masses, 0.0)
        return self.game.learner.guarantee(self.memory.state, each_expert(masses))


def standing(memory: Memory, game: Game, timing: Timing) -> Standing:
    ledger, rows, shape = memory.ledger, memory.ledger.rows, memory.ledger.shape
    n_series, n_open = len(ledger.series_labels), len(ledger.advice)
    n_tracks, n_experts = memory.tally.rows.shape
    track = memory.issued.track
    seen = memory.tally.rows > 0
    np.logical_or.at(seen, track, ~np.isnan(ledger.advice[:, 0]))

    # Two made-up rows end each track: one like the next real row, and one that may see everything.
    next_cutoff = timing.next_cutoffs(rows.series, rows.time, n_series, shape.issued)
    everything = np.full(n_tracks, np.inf)
    outcome = np.concatenate([rows.outcome[rows.open], np.full(2 * n_tracks, np.nan)])
    agenda = Agenda(
        np.concatenate([track, np.tile(np.arange(n_tracks), 2)]),
        np.concatenate([rows.time[rows.open, INSTANT], everything, everything]),
        np.concatenate([np.zeros(n_open), next_cutoff[memory.tracks.series], everything]),
        np.arange(len(outcome)),
        np.arange(len(outcome)) >= n_open,
        outcome,
        game.scorable(outcome),
        np.ones(len(outcome), bool),
    )
    schedule, _ = plan(agenda, np.full(n_tracks, -np.inf))
    made_up = np.repeat(np.where(seen, 0.0, np.nan)[:, None], shape.width, axis=1)
    advice = np.concatenate([ledger.advice, made_up, np.full_like(made_up, np.nan)])
    forecast = np.concatenate([rows.forecast[rows.open], np.zeros((2 * n_tracks, shape.width))])
    weights = np.zeros((n_tracks, n_experts))
    kept = n_open + np.arange(n_tracks)
    played = game.play(memory, advice, outcome, forecast, schedule, kept, weights)
    return Standing(game, played, seen, weights)
