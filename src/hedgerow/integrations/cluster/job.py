"""`combine` and the daily job, on Dask."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Self

from hedgerow.combining.combiner import Combiner
from hedgerow.combining.intervals.pool import start_pool
from hedgerow.combining.job import CombinerState
from hedgerow.combining.saving import KIND, restore_state, saved_memories
from hedgerow.combining.scorecard.sums import ScoreSums
from hedgerow.combining.settings import Settings
from hedgerow.errors import StateConflictError, StateError
from hedgerow.experts.checks import checked_count
from hedgerow.integrations.cluster import folders
from hedgerow.integrations.cluster.frames import Frames
from hedgerow.integrations.cluster.partitions import Partitions, from_dask
from hedgerow.integrations.cluster.phases import Learned, learn_in_phases
from hedgerow.integrations.cluster.pooling import restore_shared, saved_shared
from hedgerow.integrations.cluster.result import ClusterResult, take_digest, take_scores
from hedgerow.integrations.cluster.routing import route, shard_of
from hedgerow.integrations.cluster.shard import ShardOutput, ShardState, forecast_shard
from hedgerow.integrations.cluster.survey import Survey, survey
from hedgerow.integrations.cluster.tasks import Task, constant, gathered, pack, persisted, task
from hedgerow.jobs.job import Job
from hedgerow.losses.custom import CustomLoss
from hedgerow.state import StateFiles, blaming, flatten, nest, restore

MOST_SHARDS = 100_000
_KEPT_FRAMES = ("forecasts", "next_weights", "certificate", "flagged", "coverage")
Extractor = Callable[[ShardOutput | None], Any]


class PreparedRun(NamedTuple):
    """A run whose shards are ready to be played. The job is not changed until it adopts it."""

    survey: Survey
    shared: Learned
    arguments: list[tuple[Task, ...]]  # Of `forecast_shard`, per shard.

    def play(self, extractors: Callable[[int], list[Extractor]]) -> list[Task]:
        """Return what each shard's extractors pick from its output, which is too big to keep."""
        return [task(partial(_play, extractors(i)), *own) for i, own in enumerate(self.arguments)]


def _play(extractors: list[Extractor], *arguments: Any) -> tuple[Any, ...]:
    output = forecast_shard(*arguments)
    return tuple(take(output) for take in extractors)


def take_state(output: ShardOutput | None) -> ShardState | None:
    return ShardState(nest(*flatten(saved_memories(output.memories)))) if output else None


class ClusterCombiner(Job[CombinerState]):
    """A `Combiner` for Dask frames, whose state is spread over the workers and saved in shards.

    It takes Combiner's options. `shards` is fixed by the first run; by default it is enough for
    that run's table, so give more if the job will grow manyfold. Its `state` knows no series.
    """

    _kind, _restored = KIND, staticmethod(restore_state)
    _code = Combiner._code

    def __init__(self, *, shards: int | None = None, **options: Any) -> None:
        self.shards = None if shards is None else checked_count(shards, "shards", MOST_SHARDS)
        super().__init__(Combiner(**options).state)
        self._shared = Learned({}, start_pool())
        self._states: list[Task] = []
        self._saves = 0

    @property
    def settings(self) -> Settings:
        return self.state.settings

    def run(self, table: Any, **columns: Any) -> ClusterResult:
        """Learn the outcomes in a Dask frame, and forecast its rows. An error changes nothing."""
        return self._run(table, columns, backtest=False)

    def _run(self, table: Any, columns: dict[str, Any], backtest: bool) -> ClusterResult:
        partitions = from_dask(table)
        self._states = persisted(self._states)  # `weights` may need them after the next save.
        run = self.prepare(partitions, columns, backtest)
        frames = Frames(run.survey, partitions)
        extractors = [
            take_digest,
            *map(frames.extractor, _KEPT_FRAMES),
            *([] if backtest else [take_state]),
        ]
        played, n = run.play(lambda _: extractors), len(extractors)
        kept = persisted(shard[i] for shard in played for i in range(n))
        digests = gathered(kept[::n])
        packed_frames = {name: kept[i::n] for i, name in enumerate(_KEPT_FRAMES, 1)}
        packed_frames["weights"] = [
            shard[0] for shard in run.play(lambda _: [frames.extractor("weights")])
        ]

        def split_scores(by: list[str], season: int) -> list[ScoreSums | None]:
            played = run.play(lambda _: [partial(take_scores, by, season)])
            return gathered(shard[0] for shard in played)

        if not backtest:
            self.adopt(run, kept[n - 1 :: n])
        return ClusterResult(
            run.survey,
            digests,
            lambda name: frames.assemble(name, packed_frames[name]),
            split_scores,
        )

    def prepare(
        self, partitions: Partitions, columns: dict[str, Any], backtest: bool
    ) -> PreparedRun:
        found = survey(self.state, partitions, columns, backtest)
        plan, n = found.plan, self.shards or found.n_shards
        address = partial(
            shard_of, plan.layout.series, n, plan.template.reader.options.spelling == "merge"
        )
        routed = route(partitions.tasks, address, range(n), plan.blank)
        shards, given = persisted(task(pack, rows) for rows in routed), constant(plan)
        states = self._states or [None] * n
        guidance, shared = learn_in_phases(plan.template, self._shared, given, shards, states)
        return PreparedRun(
            found, shared, [(given, *own) for own in zip(shards, states, guidance, strict=True)]
        )

    def adopt(self, run: PreparedRun, states: list[Task]) -> None:
        self.state, self._shared = run.survey.plan.template, run.shared
        self._states, self.shards = states, len(states)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Save in one atomic step, to a folder that this process and every worker can reach.

        If another job has changed the folder meanwhile, raise `StateConflictError`. The next run
        reads the shards from there, so the workers need not hold them.
        """
        folder = Path(folder)
        number = self.next_generation(folder)
        with folders.noticing_conflict(folder), folders.new_generation(folder, number) as place:
            writes = (task(folders.write_shard, place, *each) for each in enumerate(self._states))
            self.commit(place, gathered(writes))

    def next_generation(self, folder: Path) -> int:
        """Check that this job may save in `folder`, and number its next save."""
        folders.check_state_folder(folder)
        manifest = folder / folders.MANIFEST
        if manifest.exists() and manifest.resolve() not in self._files.seen:
            raise StateConflictError(
                f"{folder}: conflict: it holds a state that this job did not load. Nothing was"
                " saved; load it and repeat the run, or save in a new folder"
            )
        return self._saves + 1

    def commit(self, generation: Path, names: list[str | None]) -> None:
        """Make the shards that the workers wrote the state."""
        written = [name for name in names if name]
        if not all((generation / name).exists() for name in written):
            raise StateError(
                f"{generation.parent}: a shard is missing; do the workers share a disk?"
            )
        StateFiles().save(generation / folders.TEMPLATE, KIND, self.state)
        state = {"generation": generation.name, "shards": self.shards, "files": names}
        manifest = generation.parent / folders.MANIFEST
        levels, pool = self._shared
        shared = {"shared": saved_shared(levels), "pool": pool if self.settings.level else None}
        self._files.save(manifest, folders.MANIFEST_KIND, state | shared)
        self._point_at(generation, names)
        folders.sweep(generation, written)

    def _point_at(self, generation: Path, names: list[str | None]) -> None:
        self._states = [task(folders.read_shard, generation, name) for name in names]
        self._saves = folders.generation_number(generation.name)

    @classmethod
    def load(
        cls, path: str | os.PathLike[str], loss: CustomLoss | None = None, **code: Any
    ) -> Self:
        """Read the manifest. The workers read the shards when a run needs them."""
        folder, job = Path(path), cls()
        manifest = folder / folders.MANIFEST
        if folder.is_file():
            raise StateError(f"{folder}: is a file, but a cluster's state is a folder")
        with folders.noticing_conflict(folder), blaming(manifest):
            header = job._files.load(manifest, folders.MANIFEST_KIND)
            if folders.generation_number(header["generation"]) < 0:
                raise ValueError("it names no generation")
            generation = folder.resolve() / header["generation"]
            job._read(generation / folders.TEMPLATE, StateFiles(), loss=loss, **code)
            job.shards = header["shards"]
            pool = restore(start_pool(), header["pool"]) if job.settings.level else start_pool()
            job._shared = Learned(restore_shared(job.state, header["shared"]), pool)
            job._point_at(generation, header["files"])
        return job

    @staticmethod
    def _is_saved_at(path: Path) -> bool:
        return (path / folders.MANIFEST).exists()

    def _options(self) -> dict[str, Any]:
        return super()._options() | {"shards": self.shards}


def combine(table: Any, **options: Any) -> ClusterResult:
    """`hedgerow.combine` for a Dask frame. It also takes `shards`."""
    return ClusterCombiner(**options)._run(table, {}, backtest=True)
