"""The two ways to play a schedule: one learner on the experts, or the default.

Either keeps its state as parts: named tuples of arrays, each made by a `Start`.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np

from hedgerow.combining.promise import Promise, start_promise
from hedgerow.combining.rules import Rule
from hedgerow.experts import ExpertLearner
from hedgerow.experts.comparator import Comparator, each_expert
from hedgerow.experts.driver import TIE, Rounds, Schedule, play
from hedgerow.experts.tally import MEAN, ROUNDING, Tally, empty_tally
from hedgerow.losses import Loss
from hedgerow.numerics.arrays import Flags, Floats, Ints, copy

Parts = dict[str, Any]
Start = Callable[[int, int], Any]  # From a length and a number of experts.


class SharingTimes(NamedTuple):
    """What decides when series may use one another's outcomes. By cell, unless said."""

    time: Floats
    issue: Floats  # When the row is forecast.
    limit: Floats  # The latest time of another series' outcome that the row may use.
    group: Ints  # Per track: its horizon's number. Tracks of one horizon share.
    track: Ints  # -1 for a cell that is not played.
    series: Ints  # Per track.


class Batch(NamedTuple):
    """The rows that a method plays. A row's index is its cell; earlier runs' open rows lead."""

    advice: Floats
    outcome: Floats
    forecast: Floats  # Those issued earlier; the play adds its own.
    schedule: Schedule
    times: SharingTimes
    clock: Floats  # Wall-clock microseconds, or NaN if the times are plain numbers.
    first_issued: Floats  # When each series is first forecast in this play, or inf.
    context: Floats  # See `read_context`; NaN for open rows. No columns if the job has none.
    dry_run: bool = False  # Whether the rows to forecast are made up, to read off the weights.


class BatchOutput(NamedTuple):
    weights: Floats  # Of the cells asked for; 0 where this play made no forecast.
    cache: Any  # By cell: what the next play needs about rows that stay open.
    flags: Flags  # (cells, experts + 1): the flagged forecasts and outcomes; empty if no guard.


class NoCache(NamedTuple):
    pass


class BoundTerms(NamedTuple):
    """The certificate by track and comparator: the experts, then `Method.rivals`."""

    tally: Tally
    theorem: Floats
    guard: Floats


def comparators(tally: Tally, masses: Floats) -> Comparator:
    """Weights depend only on ratios of masses, so the prior is normalised over who took part."""
    return each_expert(np.where(tally.rows > 0, masses, 0.0))


def rounding(tally: Tally) -> Floats:
    """Return the most that rounding can have added to each regret."""
    return tally.totals[:, [ROUNDING]] + TIE * (tally.loss + abs(tally.regret))


def slots(n_cells: int, kept: Ints) -> Ints:
    """Return each cell's place in `kept`, or -1."""
    slot = np.full(n_cells, -1)
    slot[kept] = np.arange(len(kept))
    return slot


def copied(parts: Parts) -> Parts:
    return {name: copy(part) for name, part in parts.items()}


def drive(
    state: Any, tally: Any, masses: Floats, loss: Loss, batch: Batch, slot: Ints, weights: Floats
) -> None:
    """Run one learner over a batch, with a tally or None. A cell's weights go to its `slot`."""
    rounds = Rounds(batch.advice, np.zeros((0, 0)), batch.outcome, batch.forecast, weights, slot)
    play(state, masses, loss, rounds, batch.schedule, tally)


@dataclass(frozen=True)
class Method:
    """One learner on the experts. `per_track` and the like list its state."""

    learner: ExpertLearner[Any] | Rule
    loss: Loss
    masses: Floats
    width: int
    promise: Promise | None = field(default=None, kw_only=True)

    rivals: ClassVar[tuple[str, ...]] = ()

    @property
    def convex(self) -> bool:
        return not isinstance(self.learner, Rule) or self.learner.convex

    def per_track(self) -> dict[str, Start]:
        return {"learner": self.learner.start, "tally": empty_tally} | self.common_parts()

    def common_parts(self) -> dict[str, Start]:
        """Return the parts per track that `playing` keeps for any method."""
        return {"promise": start_promise} if self.promise else {}

    def per_group(self) -> dict[str, Start]:
        return {}

    def per_series(self) -> dict[str, Start]:
        return {}

    def per_job(self) -> dict[str, Start]:
        return {}

    def member_names(self) -> dict[str, list[str]]:
        return {}

    def blank_cache(self, n_rows: int, n_experts: int) -> Any:
        return NoCache()

    def scorable(self, outcome: Floats) -> Flags:
        """A percentage of nothing is undefined, so such rows are forecast but not learned."""
        return self.loss.defined_at(outcome)

    def play(self, parts: Parts, cache: Any, batch: Batch, kept: Ints) -> BatchOutput:
        """Follow the schedule, changing `parts` and `batch.forecast`.

        `cache` is that of the open rows. The weights of the cells `kept` are returned.
        """
        slot, weights = slots(len(batch.advice), kept), np.zeros((len(kept), len(self.masses)))
        drive(parts["learner"], parts["tally"], self.masses, self.loss, batch, slot, weights)
        return BatchOutput(weights, cache, np.zeros((0, 0), bool))

    def mean_loss(self, tally: Tally) -> Floats:
        """Return the plain mean's total loss per track."""
        return tally.totals[:, MEAN]

    def bound_terms(self, parts: Parts) -> BoundTerms:
        tally = parts["tally"]
        theorem = self.learner.guarantee(parts["learner"], comparators(tally, self.masses))
        return BoundTerms(tally, theorem + rounding(tally), np.zeros_like(theorem))
