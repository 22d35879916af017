"""What the shards learn together: add up their sums by bucket, and fit to the running totals.

A shard has to guess when sharing starts and which column each expert has in a regression. It is
nearly always right; the shards that were wrong are summed again. The prefix sum is a chain of
tasks, each for a span of times, so that a table with very many times fits in memory too.
"""

import copy
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from hedgerow.combining.current_state import NEXT
from hedgerow.combining.default.method import DefaultMethod
from hedgerow.combining.default.panel import Panel, assign_columns, note_start, start_panel
from hedgerow.combining.default.recipe import Recipe
from hedgerow.combining.default.saved import renamed_since_1, sums_from_version_1
from hedgerow.combining.default.sharing import (
    PerBucket,
    add_sums,
    fit_shared,
    start_sums,
    sum_starts,
)
from hedgerow.combining.job import CombinerState
from hedgerow.combining.memory import enlarge
from hedgerow.combining.methods import Parts, Start
from hedgerow.combining.saving import packed, restore_parts
from hedgerow.integrations.cluster.shard import (
    BUCKETS_PER_MARK,
    Guidance,
    ShardSummary,
    joined,
    sum_shard,
)
from hedgerow.integrations.cluster.tasks import Task, constant, gathered, persisted, task
from hedgerow.jobs.ledger import columns_among
from hedgerow.losses import Loss
from hedgerow.numerics.arrays import Floats, Ints
from hedgerow.state import Saved, restore
from hedgerow.tables.forecast_table import Level

_FLOATS_PER_SPAN = 16_000_000


class SharedState(NamedTuple):
    """All that the job's series have learned together at one level."""

    experts: list[str]
    panel: Panel  # Series i of shard s has the number i * shards + s there.
    horizons: Floats
    totals: Parts  # Per horizon, or once for all.


def _total_sizes(recipe: Recipe, n_horizons: int) -> list[tuple[dict[str, Start], int]]:
    return [(sum_starts(recipe, "horizon"), n_horizons), (sum_starts(recipe, "panel"), 1)]


def saved_shared(shared: dict[Level, SharedState]) -> list[Saved]:
    return [
        {"level": level, "panel": panel, "horizons": horizons, "totals": packed(totals)}
        for level, (_, panel, horizons, totals) in shared.items()
    ]


def restore_shared(template: CombinerState, saved: list[Saved]) -> dict[Level, SharedState]:
    shared = {}
    for entry in saved:
        experts = template.memories[entry["level"]].ledger.experts
        k, horizons = len(experts), restore(np.zeros((0, 2)), entry["horizons"])
        panel = restore(start_panel(1, k), entry["panel"])
        method, totals = template.methods()[entry["level"]], Parts()
        assert isinstance(method, DefaultMethod)
        for starts, length in _total_sizes(method.recipe, len(horizons)):
            totals |= restore_parts(starts, entry["totals"], length, k)
        shared[entry["level"]] = SharedState(experts, panel, horizons, totals)
    return shared


def shared_from_version_1(manifest: Saved) -> None:
    manifest["shared"] = manifest.pop("commons")
    for number, entry in enumerate(manifest["shared"]):
        arrays = manifest.pop(str(number))
        entry["panel"] = renamed_since_1(arrays["panel"])
        entry["totals"] = sums_from_version_1(arrays["totals"])
        entry["horizons"] = np.array(entry["horizons"], float).reshape(-1, 2)


def _with_room(
    old: SharedState | None, recipe: Recipe, experts: list[str], horizons: Iterable[Floats]
) -> SharedState:
    """Return a copy that has these experts and horizons too."""
    k = len(experts)
    if old is None:
        sizes = _total_sizes(recipe, 0)
        blank = {name: start(n, k) for starts, n in sizes for name, start in starts.items()}
        old = SharedState(experts, start_panel(1, k), np.zeros((0, 2)), blank)
    columns = columns_among(old.experts, experts)
    distinct = dict.fromkeys(map(tuple, np.concatenate([old.horizons, *horizons])))
    totals = {
        name: enlarge(old.totals[name], start, length, columns, k)
        for starts, length in _total_sizes(recipe, len(distinct))
        for name, start in starts.items()
    }
    panel = enlarge(old.panel, start_panel, 1, columns, k)
    return SharedState(experts, panel, np.array(list(distinct)).reshape(-1, 2), totals)


def _with_columns(panel: Panel, summaries: Iterable[ShardSummary], before: float) -> Panel:
    """Return a copy in which the experts that were observed `before` have their columns."""
    panel, firsts = copy.deepcopy(panel), [summary.first_observed for summary in summaries]
    if firsts and panel.start[0, 0] < np.inf:
        first = np.min(firsts, axis=0)
        assign_columns(panel, np.where(first < before, first, np.inf))
    return panel


def _began_early(panel: Panel, summary: ShardSummary) -> bool:
    return bool(summary.first_observed.min() < panel.start[0, 0] < np.inf)


def _used_other_columns(panel: Panel, summary: ShardSummary) -> bool:
    moved = (summary.panel.column != panel.column) & (summary.first_observed < np.inf)
    wrong = moved.any() or summary.panel.full_from() != panel.full_from()
    return bool(wrong and panel.start[0, 0] < np.inf)


class _ShardSums:
    """Each shard's sums, which stay on the workers, and its summaries."""

    def __init__(self, shards: Sequence[tuple[Task, ...]]) -> None:
        self.shards = shards
        self.sums: dict[int, Task] = {}
        self.summaries: dict[int, dict[Level, ShardSummary]] = {}

    def compute(self, shards: Iterable[int], panels: dict[Level, Panel]) -> None:
        given = constant(copy.deepcopy(panels))
        runs = {i: task(sum_shard, *self.shards[i], given) for i in shards}
        halves = persisted(run[half] for run in runs.values() for half in (0, 1))
        self.summaries.update(zip(runs, gathered(halves[::2]), strict=True))
        self.sums.update(zip(runs, halves[1::2], strict=True))

    def redo(
        self, wrong: Callable[[Panel, ShardSummary], bool], panels: dict[Level, Panel]
    ) -> None:
        again = {i for at, p in panels.items() for i, seen in self.at(at).items() if wrong(p, seen)}
        if again:
            self.compute(sorted(again), panels)

    def at(self, level: Level) -> dict[int, ShardSummary]:
        return {i: found[level] for i, found in self.summaries.items() if level in found}


class _FitSetup(NamedTuple):
    """What the fits at one level need besides the sums."""

    recipe: Recipe
    loss: Loss
    panel: Panel
    groups: dict[int, Ints]  # By shard: the job's number for each of its groups.


_Setups = dict[Level, _FitSetup]
_Totals = dict[Level, Parts]
_ByLevel = dict[Level, PerBucket]


def _between(sums: _ByLevel, low: float, high: float) -> _ByLevel:
    return {at: own.at(np.arange(*own.time.searchsorted([low, high]))) for at, own in sums.items()}


def _fit_span(setups: _Setups, before: _Totals, *shards: _ByLevel) -> tuple[object, ...]:
    """Return each shard's fits for one span of times, and last the totals at its end."""
    totals = copy.deepcopy(before)
    fitted: list[_ByLevel] = [{} for _ in shards]
    for level, (recipe, loss, panel, groups) in setups.items():
        own = {i: shards[i][level] for i in groups}
        keys = [np.column_stack([part.time, groups[i][part.group]]) for i, part in own.items()]
        distinct, inverse = np.unique(np.concatenate(keys), axis=0, return_inverse=True)
        places = np.split(inverse, np.cumsum([len(key) for key in keys])[:-1])
        sums = start_sums(recipe, len(distinct), panel.column.shape[1])
        for place, part in zip(places, own.values(), strict=True):
            add_sums(sums, place, part.parts)
        time, group = distinct[:, 0].copy(), distinct[:, 1].astype(np.int64)
        fits = fit_shared(recipe, loss, panel, totals[level], PerBucket(time, group, sums))
        for (i, part), place in zip(own.items(), places, strict=True):
            fitted[i][level] = PerBucket(time, group, fits).at(place)._replace(group=part.group)
    return *fitted, totals


def _shard_fits(setups: _Setups, *spans: _ByLevel) -> Guidance:
    return Guidance({at: (setups[at].panel, joined([own[at] for own in spans])) for at in spans[0]})


def _fit(setups: _Setups, totals: _Totals, summed: _ShardSums) -> tuple[list[Task], _Totals]:
    """Return each shard's fits, and the totals after the run."""
    marks = np.sort(np.hstack([s.marks for at in setups for s in summed.at(at).values()]))
    widest = max(own.recipe.bucket_floats(own.panel.column.shape[1]) for own in setups.values())
    step = max(_FLOATS_PER_SPAN // (widest * BUCKETS_PER_MARK), 1)
    edges = [-np.inf, *np.unique(marks[marks < NEXT][step::step]).tolist(), NEXT, np.inf]
    given, spans, running = constant(setups), [], [constant(totals)]
    sums = [summed.sums[i] for i in range(len(summed.shards))]
    for low, high in pairwise(edges):
        cut = partial(_between, low=low, high=high)
        spans.append(task(_fit_span, given, running[-1], *(task(cut, own) for own in sums)))
        running.append(spans[-1][-1])
    fits = [task(_shard_fits, given, *(span[i] for span in spans)) for i in range(len(sums))]
    *fits, kept = persisted([*fits, running[-2]])  # What the dry run adds is not kept.
    return fits, gathered([kept])[0]


def _agree(panels: dict[Level, Panel], summed: _ShardSums) -> dict[Level, Panel]:
    """Sum all shards by one start, noted in `panels`, and by one set of columns, returned."""
    n_shards = len(summed.shards)
    eager = {
        level: panel._replace(start=np.where(panel.start < np.inf, panel.start, -np.inf))
        for level, panel in panels.items()
    }
    summed.compute(range(n_shards), eager)
    for level, panel in panels.items():
        if seen := summed.at(level):
            series = np.hstack([own.earliest * n_shards + i for i, own in seen.items()])
            note_start(panel, series, np.hstack([own.first_issued for own in seen.values()]))
    summed.redo(_began_early, panels)
    final = {at: _with_columns(p, summed.at(at).values(), np.inf) for at, p in panels.items()}
    summed.redo(_used_other_columns, final)
    return final


def learn_together(
    template: CombinerState,
    levels: Sequence[Level],
    old: dict[Level, SharedState],
    shards: Sequence[tuple[Task, ...]],
) -> tuple[list[Task], dict[Level, SharedState]]:
    """Return each shard's `Guidance` for these levels, and their shared state after this run.

    `shards` has each one's first arguments of `sum_shard`.
    """
    methods = {
        level: method
        for level, method in template.methods().items()
        if level in levels and isinstance(method, DefaultMethod) and method.recipe.shares
    }
    shared = {
        level: _with_room(old.get(level), m.recipe, template.memories[level].ledger.experts, [])
        for level, m in methods.items()
    }
    summed, setups = _ShardSums(shards), {}
    final = _agree({level: own.panel for level, own in shared.items()}, summed) if shared else {}
    for level, method in methods.items():
        seen, own = summed.at(level), shared[level]
        own = own._replace(panel=_with_columns(own.panel, seen.values(), NEXT))
        own = _with_room(own, method.recipe, own.experts, (s.horizons for s in seen.values()))
        shared[level], number = own, {tuple(horizon): i for i, horizon in enumerate(own.horizons)}
        groups = {i: np.array([number[*h] for h in s.horizons], np.int64) for i, s in seen.items()}
        if seen and own.panel.start[0, 0] < np.inf:
            setups[level] = _FitSetup(method.recipe, method.loss, final[level], groups)
    if not setups:
        return [constant(Guidance({}))] * len(shards), shared
    fits, totals = _fit(setups, {level: shared[level].totals for level in setups}, summed)
    return fits, shared | {at: shared[at]._replace(totals=totals[at]) for at in totals}
