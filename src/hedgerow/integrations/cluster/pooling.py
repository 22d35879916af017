"""What the shards learn together: add up their sums by moment, and fit to the running totals.

A scout has to guess when sharing starts and which seat each expert has in the regression. It is
nearly always right; the shards that were wrong are scouted again. The prefix sum is a chain of
tasks, each for a span of moments, so that a table with very many times fits in memory too.
"""

import copy
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from hedgerow.combining.current_state import NEXT
from hedgerow.combining.default.fits import Fits, blank_fits, fit_moments
from hedgerow.combining.default.lessons import Setup, Sums, merge_sums, start_sums
from hedgerow.combining.default.method import DefaultMethod
from hedgerow.combining.default.regression import n_inputs
from hedgerow.combining.default.sharing import Panel, bucket_floats, seat_newcomers, start_panel
from hedgerow.combining.job import CombinerState
from hedgerow.combining.memory import enlarge
from hedgerow.integrations.cluster.games import Buckets, Guidance, joined
from hedgerow.integrations.cluster.shard import BUCKETS_PER_MARK, Sighting, scout
from hedgerow.integrations.cluster.tasks import Task, constant, gathered, persisted, task
from hedgerow.jobs.ledger import seats_among
from hedgerow.numerics.arrays import Floats, Ints, aligned_zeros, take
from hedgerow.state import Saved, restore
from hedgerow.tables.grids import Level

_FLOATS_PER_SPAN = 16_000_000


class SharedState(NamedTuple):
    """All that the job's series have learned together at one level."""

    experts: list[str]
    panel: Panel  # Its founder is a series' number in its shard, times the shards, plus the shard.
    horizons: Floats
    totals: Sums  # Per horizon.


def saved_shared(shared: dict[Level, SharedState]) -> list[Saved]:
    return [
        {"level": level, "panel": own.panel, "horizons": own.horizons, "totals": own.totals}
        for level, own in shared.items()
    ]


def restore_shared(template: CombinerState, saved: list[Saved]) -> dict[Level, SharedState]:
    shared = {}
    for entry in saved:
        experts = template.memories[entry["level"]].ledger.experts
        k, horizons = len(experts), restore(np.zeros((0, 2)), entry["horizons"])
        panel = restore(start_panel(1, k), entry["panel"])
        totals = restore(start_sums(0, k), entry["totals"], len(horizons))
        shared[entry["level"]] = SharedState(experts, panel, horizons, totals)
    return shared


def shared_from_version_1(manifest: Saved) -> None:
    manifest["shared"] = manifest.pop("commons")
    for number, entry in enumerate(manifest["shared"]):
        entry |= manifest.pop(str(number))
        entry["horizons"] = np.array(entry["horizons"], float).reshape(-1, 2)


@dataclass(frozen=True)
class _Course:
    """What the fits at one level need besides the sums."""

    setup: Setup
    start: float
    groups: dict[int, Ints]  # By shard: the job's number for each of its groups.


_Totals = dict[Level, Sums]
_Fitted = dict[Level, tuple[Floats, Fits]]


def _sharing_games(template: CombinerState) -> dict[Level, DefaultMethod]:
    games = template.methods()
    return {level: g for level, g in games.items() if isinstance(g, DefaultMethod) and g.shares}


def _with_room(
    old: SharedState | None, experts: list[str], horizons: Iterable[Floats]
) -> SharedState:
    """Return a copy that has these experts and horizons too."""
    k = len(experts)
    old = old or SharedState(experts, start_panel(1, k), np.zeros((0, 2)), start_sums(0, k))
    seats = seats_among(old.experts, experts)
    distinct = dict.fromkeys(map(tuple, np.concatenate([old.horizons, *horizons])))
    return SharedState(
        experts,
        enlarge(old.panel, start_panel, 1, seats, k),
        np.array(list(distinct)).reshape(-1, 2),
        enlarge(old.totals, start_sums, len(distinct), seats, k),
    )


def _note_start(panel: Panel, sightings: dict[int, Sighting], n_shards: int) -> None:
    """As `note_series`, from each shard's two earliest series."""
    firsts = sorted(
        (moment, number * n_shards + shard)
        for shard, sighting in sightings.items()
        for moment, number in sighting.earliest
    )
    if firsts and panel.start[0, 0] == np.inf:
        if panel.founder[0, 0] == np.inf:
            panel.founder[0] = firsts[0][1]
        panel.start[0] = next((when for when, who in firsts if who != panel.founder[0, 0]), np.inf)


def _seated(panel: Panel, sightings: Iterable[Sighting], before: float) -> Panel:
    panel = copy.deepcopy(panel)
    for sighting in sightings if panel.start[0, 0] < np.inf else ():
        first = np.where(sighting.first_lesson < before, sighting.first_lesson, np.inf)
        np.minimum(panel.first_lesson, first, out=panel.first_lesson)
    seat_newcomers(panel)
    return panel


def _began_early(panel: Panel, sighting: Sighting) -> bool:
    return bool(sighting.first_lesson.min() < panel.start[0, 0] < np.inf)


def _sat_wrong(panel: Panel, sighting: Sighting) -> bool:
    moved = (sighting.seat != panel.seat[0]) & (sighting.first_lesson < np.inf)
    wrong = moved.any() or sighting.crowded != seat_newcomers(panel)
    return bool(wrong and panel.start[0, 0] < np.inf)


class _Scouting:
    def __init__(self, plan: Task, shards: list[Task], states: list[Task]) -> None:
        self.plan, self.shards, self.states = plan, shards, states
        self.buckets: dict[int, Task] = {}
        self.sightings: dict[int, dict[Level, Sighting]] = {}

    def send(self, numbers: Iterable[int], panels: dict[Level, Panel]) -> None:
        given = constant(copy.deepcopy(panels))
        runs = {i: task(scout, self.plan, self.shards[i], self.states[i], given) for i in numbers}
        halves = persisted(run[half] for run in runs.values() for half in (0, 1))
        self.sightings.update(zip(runs, gathered(halves[::2]), strict=True))
        self.buckets.update(zip(runs, halves[1::2], strict=True))

    def correct(self, wrong: Callable[[Panel, Sighting], bool], panels: dict[Level, Panel]) -> None:
        again = {i for at, p in panels.items() for i, seen in self.at(at).items() if wrong(p, seen)}
        if again:
            self.send(sorted(again), panels)

    def at(self, level: Level) -> dict[int, Sighting]:
        return {i: found[level] for i, found in self.sightings.items() if level in found}


def _between(buckets: dict[Level, Buckets], low: float, high: float) -> dict[Level, Buckets]:
    cuts = {}
    for level, (moment, group, sums) in buckets.items():
        index = np.arange(*np.searchsorted(moment, [low, high]))
        cuts[level] = Buckets(moment[index], group[index], take(sums, index))
    return cuts


def _fit_span(
    courses: dict[Level, _Course], before: _Totals, *shards: dict[Level, Buckets]
) -> tuple[_Totals | _Fitted, ...]:
    """Return each shard's fits for one span of moments, and last the totals at its end."""
    totals = copy.deepcopy(before)
    fitted: list[_Fitted] = [{} for _ in shards]
    for level, course in courses.items():
        own = {i: shards[i][level] for i in course.groups}
        keys = [np.column_stack([b.moment, course.groups[i][b.group]]) for i, b in own.items()]
        distinct, inverse = np.unique(np.concatenate(keys), axis=0, return_inverse=True)
        places = np.split(inverse, np.cumsum([len(key) for key in keys])[:-1])
        n, k = len(distinct), len(course.setup.prior)
        sums, fits = start_sums(n, k), blank_fits(n, k)
        for place, buckets in zip(places, own.values(), strict=True):
            for total, part in zip(sums, merge_sums(take(sums, place), buckets.sums), strict=True):
                total[place] = part
        moment, group = distinct[:, 0].copy(), distinct[:, 1].astype(np.int64)
        factor = aligned_zeros((n_inputs(k), n_inputs(k)))
        fit_moments(course.setup, totals[level], sums, moment, group, fits, factor)
        for i, place in zip(own, places, strict=True):
            fitted[i][level] = moment[place], take(fits, place)
    return *fitted, totals


def _guidance(courses: dict[Level, _Course], *spans: _Fitted) -> dict[Level, Guidance]:
    guidance = {}
    for level in spans[0]:
        moments, fits = zip(*(span[level] for span in spans), strict=True)
        course = courses[level]
        guidance[level] = Guidance(course.setup, course.start, np.hstack(moments), joined(fits))
    return guidance


def _course(
    method: DefaultMethod, shared: SharedState, panel: Panel, seen: dict[int, Sighting]
) -> _Course:
    number = {tuple(horizon): i for i, horizon in enumerate(shared.horizons)}
    return _Course(
        Setup(method.recipe, method.loss, method.masses, panel.seat[0], seat_newcomers(panel)),
        float(panel.start[0, 0]),
        {i: np.array([number[tuple(h)] for h in s.horizons], np.int64) for i, s in seen.items()},
    )


def _fit(
    courses: dict[Level, _Course], totals: _Totals, scouting: _Scouting
) -> tuple[list[Task], _Totals]:
    marks = np.sort(np.hstack([s.marks for at in courses for s in scouting.at(at).values()]))
    widest = max(bucket_floats(len(course.setup.prior)) for course in courses.values())
    step = max(_FLOATS_PER_SPAN // (widest * BUCKETS_PER_MARK), 1)
    edges = [-np.inf, *np.unique(marks[marks < NEXT][step::step]).tolist(), NEXT, np.inf]
    given, spans, running = constant(courses), [], [constant(totals)]
    buckets = [scouting.buckets[i] for i in range(len(scouting.shards))]
    for low, high in pairwise(edges):
        cut = partial(_between, low=low, high=high)
        spans.append(task(_fit_span, given, running[-1], *(task(cut, b) for b in buckets)))
        running.append(spans[-1][-1])
    guidance = [task(_guidance, given, *(span[i] for span in spans)) for i in range(len(buckets))]
    *guidance, kept = persisted([*guidance, running[-2]])  # The rehearsal's lessons are not kept.
    return guidance, gathered([kept])[0]


def learn_together(
    template: CombinerState,
    old: dict[Level, SharedState],
    plan: Task,
    shards: list[Task],
    states: list[Task],
) -> tuple[list[Task], dict[Level, SharedState]]:
    """Return each shard's guidance by level, and the shared after this run."""
    games, unguided = _sharing_games(template), [{} for _ in shards]  # type: ignore[var-annotated]
    if not games:
        return unguided, {}
    shared = {
        level: _with_room(old.get(level), template.memories[level].ledger.experts, [])
        for level in games
    }
    panels = {level: common.panel for level, common in shared.items()}
    scouting = _Scouting(plan, shards, states)
    eager = {
        level: panel._replace(start=np.where(panel.start < np.inf, panel.start, -np.inf))
        for level, panel in panels.items()
    }
    scouting.send(range(len(shards)), eager)
    for level, panel in panels.items():
        _note_start(panel, scouting.at(level), len(shards))
    scouting.correct(_began_early, panels)
    final = {at: _seated(panel, scouting.at(at).values(), np.inf) for at, panel in panels.items()}
    scouting.correct(_sat_wrong, final)

    courses = {}
    for level, method in games.items():
        seen, common = scouting.at(level), shared[level]
        common = common._replace(panel=_seated(common.panel, seen.values(), NEXT))
        shared[level] = _with_room(common, common.experts, (s.horizons for s in seen.values()))
        if seen and common.panel.start[0, 0] < np.inf:
            courses[level] = _course(method, shared[level], final[level], seen)
    if not courses:
        return unguided, shared
    guidance, totals = _fit(courses, {at: shared[at].totals for at in courses}, scouting)
    return guidance, shared | {at: shared[at]._replace(totals=totals[at]) for at in totals}
