"""The two ways to play a schedule: one learner on the experts, or the default's pool.

Either keeps its state as parts: named tuples of arrays, each made by a `Start`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from hedgerow.combining.default.lessons import Moments
from hedgerow.experts import ExpertLearner
from hedgerow.experts.comparator import each_expert
from hedgerow.experts.driver import TIE, Rounds, Schedule, play
from hedgerow.experts.tally import MEAN, ROUNDING, Tally, empty_tally
from hedgerow.losses import Loss
from hedgerow.numerics.arrays import Flags, Floats, Ints

Parts = dict[str, Any]
Start = Callable[[int, int], Any]  # From a length and a number of experts.


class Batch(NamedTuple):
    """The rows of one play, by cell. The ledger's open rows come first."""

    advice: Floats
    outcome: Floats
    forecast: Floats  # Those issued earlier; the play adds its own.
    schedule: Schedule
    moments: Moments
    clock: Floats
    first_moments: Floats  # When each series is first forecast in this play, or inf.
    rehearsal: bool = False  # Whether the rows to forecast are made up.


class BatchOutput(NamedTuple):
    weights: Floats  # Of the cells asked for; 0 where this play made no forecast.
    notes: Any  # By cell: what the next play needs about rows that stay open.
    flags: Flags  # (cells, experts + 1): the flagged forecasts and outcomes; empty if no guard.


class NoNotes(NamedTuple):
    pass


class Account(NamedTuple):
    """Per track and comparator. The comparators are the experts, then `Method.rivals`."""

    tally: Tally
    theorem: Floats
    guard: Floats


def slots(n_cells: int, kept: Ints) -> Ints:
    slot = np.full(n_cells, -1)
    slot[kept] = np.arange(len(kept))
    return slot


@dataclass(frozen=True)
class Method:
    learner: ExpertLearner[Any]
    loss: Loss
    masses: Floats
    width: int

    rivals: ClassVar[tuple[str, ...]] = ()

    @property
    def convex(self) -> bool:
        return True

    def per_track(self) -> dict[str, Start]:
        return {"learner": self.learner.start, "tally": empty_tally}

    def per_group(self) -> dict[str, Start]:
        return {}

    def per_job(self) -> dict[str, Start]:
        return {}

    def blank_notes(self, n_rows: int, n_experts: int) -> Any:
        return NoNotes()

    def scorable(self, outcome: Floats) -> Flags:
        """A percentage of nothing is undefined, so such rows are forecast but not learned."""
        return self.loss.defined_at(outcome)

    def play(self, parts: Parts, notes: Any, batch: Batch, kept: Ints) -> BatchOutput:
        """Follow the schedule, changing `parts` and `batch.forecast`. `notes`: the open rows."""
        weights = self._drive(parts, self.masses, batch, slots(len(batch.advice), kept), len(kept))
        return BatchOutput(weights, notes, np.zeros((0, 0), bool))

    def _drive(
        self, parts: Parts, masses: Floats, batch: Batch, slot: Ints, n_slots: int
    ) -> Floats:
        weights = np.zeros((n_slots, len(masses)))
        rounds = Rounds(
            batch.advice, np.zeros((0, 0)), batch.outcome, batch.forecast, weights, slot
        )
        play(parts["learner"], masses, self.loss, rounds, batch.schedule, parts["tally"])
        return weights

    def mean_loss(self, tally: Tally) -> Floats:
        """Return the plain mean's total loss per track."""
        return tally.totals[:, MEAN]

    def account(self, parts: Parts) -> Account:
        theorem = self._theorem(parts, self.masses)
        return Account(parts["tally"], theorem, np.zeros_like(theorem))

    def _theorem(self, parts: Parts, masses: Floats) -> Floats:
        # Weights depend only on ratios of masses, so the prior is normalised over who took part.
        tally: Tally = parts["tally"]
        took_part = np.where(tally.rows > 0, masses, 0.0)
        theorem = self.learner.guarantee(parts["learner"], each_expert(took_part))
        return theorem + tally.totals[:, [ROUNDING]] + TIE * (tally.loss + abs(tally.regret))
