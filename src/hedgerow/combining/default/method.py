"""The default as a `Method`: its state, and its stages in order."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from hedgerow.combining.default.across import across_starts, forecast_across_horizons, limits_across
from hedgerow.combining.default.blend import start_blend
from hedgerow.combining.default.buckets import in_chunks
from hedgerow.combining.default.buffers import Play, RowCache, RunBuffers, Setup, empty_cache
from hedgerow.combining.default.certifying import (
    BLEND,
    MEAN,
    blend_members,
    certify,
    column_masses,
    departure_weights,
)
from hedgerow.combining.default.departures import blank_evidence
from hedgerow.combining.default.panel import note_start, start_panel
from hedgerow.combining.default.per_series import forecast_per_series, series_starts
from hedgerow.combining.default.recipe import Recipe
from hedgerow.combining.default.saved import FORMER_LEARNER, FORMER_ODDS
from hedgerow.combining.default.sharing import (
    fit_shared,
    forecast_shared,
    observe_panel,
    sum_across_series,
    sum_starts,
)
from hedgerow.combining.default.top_learner import start_top, top_bound
from hedgerow.combining.methods import (
    Batch,
    BatchOutput,
    BoundTerms,
    Method,
    Parts,
    Start,
    comparators,
    rounding,
    slots,
)
from hedgerow.experts.tally import Tally, empty_tally
from hedgerow.numerics.arrays import Floats, Ints
from hedgerow.numerics.threads import announce, in_halves

PLAIN_MEAN = "plain mean"
Stages = Callable[[Play], None]


class GuardTerm(NamedTuple):
    regret: Floats  # On the raw data minus on the guarded data.


def all_stages(play: Play) -> None:
    """Play a batch that has all of the job's series."""
    forecast_per_series(play)
    forecast_across_horizons(play)
    if play.recipe.shares:
        recipe, panel, first_issued = play.recipe, play.parts["panel"], play.batch.first_issued
        note_start(panel, np.arange(len(first_issued)), first_issued)
        if panel.start[0, 0] < np.inf:
            announce("Sharing")
            buckets, _ = observe_panel(play, panel)
            for chunk in in_chunks(buckets, play):
                sums = sum_across_series(play, panel, chunk)
                fits = fit_shared(recipe, play.setup.loss, panel, play.parts, sums)
                forecast_shared(play, panel, chunk, fits)
    blend_members(play)
    certify(play)


@dataclass(frozen=True)
class DefaultMethod(Method):
    recipe: Recipe
    # A cluster's shard calls the stages its own way, and keeps none of what series share.
    shard_stages: Stages | None = None

    rivals: ClassVar[tuple[str, ...]] = (PLAIN_MEAN,)

    @property
    def convex(self) -> bool:
        return not self.recipe.corrects

    def per_track(self) -> dict[str, Start]:
        return (
            series_starts(self.recipe)
            | {
                "blend": lambda n, k: start_blend(n, len(self.recipe.members)),
                "top learner": lambda n, k: start_top(n, k + 2),
                FORMER_LEARNER: lambda n, k: self.learner.start(n, k + 2),
                "tally": lambda n, k: empty_tally(n, k + 2),
                "guard_term": lambda n, k: GuardTerm(np.zeros((n, k + 2))),
            }
            | self.common_parts()
        )

    def per_group(self) -> dict[str, Start]:
        return sum_starts(self.recipe, "horizon") if self.per_job() else {}

    def per_series(self) -> dict[str, Start]:
        return across_starts(self.recipe)

    def per_job(self) -> dict[str, Start]:
        if self.shard_stages or not self.recipe.shares:
            return {}
        return {"panel": start_panel} | sum_starts(self.recipe, "panel")

    def member_names(self) -> dict[str, list[str]]:
        lists = {"base_mixes": self.recipe.base_mixes, "members": self.recipe.members}
        return {name: [member.name for member in listed] for name, listed in lists.items()}

    def blank_cache(self, n_rows: int, n_experts: int) -> RowCache:
        cache = empty_cache(self.recipe, n_rows, self.width, n_experts)
        for forecasts in (cache.guarded, *cache.forecasts()):
            forecasts.fill(np.nan)
        return cache

    def begin(self, parts: Parts, earlier: RowCache, batch: Batch, kept: Ints) -> Play:
        """Return what the stages work on. The arguments are those of `play`."""
        (n, width, k), n_open = batch.advice.shape, len(earlier.guarded)
        n_slots, n_members = len(kept) + 1, len(self.recipe.members)
        cache = empty_cache(self.recipe, n, width, k)
        per_cell = [np.zeros(n, kind) for kind in [float] * 4 + [bool] * 3]
        weights = np.zeros((n_slots, k)), np.zeros((n_slots, n_members, k))
        rest = blank_evidence(n, k), slots(n, kept), *weights
        buffers = RunBuffers._make([np.empty((n, 3)), *per_cell, *rest])

        def fill(span: slice) -> None:
            cache.guarded[span], buffers.outcome[span] = batch.advice[span], batch.outcome[span]
            for unknown in (*cache.forecasts(), buffers.limits):
                unknown[span] = np.nan

        in_halves(fill, n, k)
        cache.context[:, : batch.context.shape[1]] = batch.context
        for array, carried in zip(cache, earlier, strict=True):
            array[:n_open] = carried
        set_aside = np.isnan(earlier.guarded[:, 0]) & ~np.isnan(batch.advice[:n_open, 0])
        buffers.flagged_forecasts[:n_open] = set_aside.any(axis=1)
        setup = Setup(self.recipe.blend_constants, self.loss, self.masses, self.recipe.corrects)
        shapes = (len(kept), n_members), (n, width, k + 2), (len(kept), k + 2)
        limits = (
            limits_across(batch) if any(own.across for own in self.recipe.members) else np.zeros(0)
        )
        return Play(
            self.recipe, setup, parts, batch, cache, buffers, limits, *map(np.zeros, shapes)
        )

    def play(self, parts: Parts, cache: RowCache, batch: Batch, kept: Ints) -> BatchOutput:
        play = self.begin(parts, cache, batch, kept)
        (self.shard_stages or all_stages)(play)
        return self.output(play, kept)

    def output(self, play: Play, kept: Ints) -> BatchOutput:
        """Return the experts' weights and the guard's flags, once the stages have run."""
        guarded, buffers, top = play.cache.guarded[:, 0], play.buffers, play.column_weights
        flags = np.zeros((len(guarded), len(self.masses) + 1), bool)
        wild = np.flatnonzero(buffers.flagged_forecasts)
        flags[wild, :-1] = np.isnan(guarded[wild]) & ~np.isnan(play.batch.advice[wild, 0])
        flags[np.flatnonzero(buffers.flagged_outcome), -1] = True

        awake = ~np.isnan(guarded[kept]) & (self.masses > 0)
        mean = awake / np.maximum(awake.sum(axis=1, keepdims=True), 1)
        blend = np.einsum("sm,smk->sk", play.blend_weights, buffers.member_weights[:-1])
        weights = top[:, :MEAN] + top[:, [MEAN]] * mean + top[:, [BLEND]] * blend
        moved = np.flatnonzero(buffers.flagged_forecasts[kept])
        trusted = departure_weights(play, kept[moved])
        weights[moved] = (1 - trusted.sum(axis=1, keepdims=True)) * weights[moved] + trusted
        return BatchOutput(weights, play.cache, flags)

    def mean_loss(self, tally: Tally) -> Floats:
        return tally.loss[:, MEAN]

    def bound_terms(self, parts: Parts) -> BoundTerms:
        tally, former = parts["tally"], parts[FORMER_LEARNER]
        theorem = top_bound(parts["top learner"], comparators(tally, column_masses(self.masses)))
        if former.rounds.any():
            masses = column_masses(self.masses, FORMER_ODDS)
            theorem += self.learner.guarantee(former, comparators(tally, masses))
        return BoundTerms(tally, theorem + rounding(tally), parts["guard_term"].regret)
