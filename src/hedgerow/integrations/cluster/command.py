"""From Parquet to Parquet. The workers read and write; this process sees only totals."""

import logging
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import Any

import polars as pl

from hedgerow.errors import HedgerowError, InputError
from hedgerow.integrations.cluster import folders
from hedgerow.integrations.cluster.job import ClusterCombiner, Extractor, take_state
from hedgerow.integrations.cluster.partitions import from_parquet
from hedgerow.integrations.cluster.result import ClusterSummary, take_digest
from hedgerow.integrations.cluster.shard import ShardOutput
from hedgerow.integrations.cluster.tasks import gathered
from hedgerow.tables.files.single import write_file
from hedgerow.tables.options import OPTION_NAMES

_CONNECT_SECONDS = 10
_LOCAL = {
    "host": "127.0.0.1",
    "threads_per_worker": 1,
    "dashboard_address": None,
    "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},  # Its status pages, on a free port.
    "silence_logs": logging.CRITICAL,
}


@contextmanager
def _connected(scheduler: str) -> Iterator[None]:
    from distributed import Client, KilledWorker, LocalCluster

    with ExitStack() as stack:
        try:
            place = scheduler
            if scheduler == "local":
                place = stack.enter_context(LocalCluster(**_LOCAL))
            client = stack.enter_context(Client(place, timeout=_CONNECT_SECONDS))
        except (OSError, ValueError) as error:
            raise InputError(f"--scheduler {scheduler}: cannot connect: {error}") from None
        if not client.nthreads():
            logging.getLogger("hedgerow").warning("%s has no workers yet; waiting", scheduler)
        try:
            yield
        except KilledWorker:
            raise HedgerowError(
                "one task killed several workers in turn, probably for lack of memory. Nothing was"
                " saved; give each worker thread more memory"
            ) from None


def _check_apart(inputs: list[Path], output: Path | None, state: Path | None) -> None:
    places = [(path, "the input") for path in inputs] + [(state, "--state"), (output, "--output")]
    for (first, role), (second, name) in combinations(places, 2):
        if first and second and name != "the input":
            a, b = first.resolve(), second.resolve()
            if a.is_relative_to(b) or b.is_relative_to(a):
                raise InputError(f"{second}: {name} must lie apart from {role}, {first}")


def _write_part(
    folder: Path | None, schema: pl.Schema, number: int, output: ShardOutput | None
) -> str | None:
    if folder is None or output is None or not len(output.rows):
        return None
    name = f"part-{number:05}.parquet"
    attempt = folder / f".{uuid.uuid4().hex}.parquet"  # Workers on two hosts may have one pid.
    write_file(output.result.forecast_table(typed=True).cast(schema), attempt)
    attempt.replace(folder / name)
    return name


def _write_state(generation: Path | None, number: int, output: ShardOutput | None) -> str | None:
    return folders.write_shard(generation, number, take_state(output)) if generation else None


def combine_files(
    inputs: list[Path],
    *,
    scheduler: str,
    output: Path | None,
    state: Path | None,
    options: dict[str, Any],
) -> ClusterSummary:
    """Combine Parquet files or folders on the cluster at `scheduler`; "local" starts one here.

    `options` are those of ClusterCombiner that the user gave; a saved state supplies the rest.
    """
    _check_apart(inputs, output, state)
    if output:
        folders.check_output_folder(output)
    if state:
        folders.check_state_folder(state)
    columns = {name: value for name, value in options.items() if name in OPTION_NAMES}
    job = ClusterCombiner.resume(
        state, **{name: options[name] for name in options if name not in OPTION_NAMES}
    )
    partitions = from_parquet(inputs)

    with ExitStack() as stack:
        stack.enter_context(_connected(scheduler))
        stack.enter_context(folders.noticing_conflict(state))
        run = job.prepare(partitions, columns, backtest=state is None)
        draft = stack.enter_context(folders.draft_folder(output)) if output else None
        generation, schema = None, run.survey.sample_run.forecast_table(typed=True).schema
        if state:
            number = job.next_generation(state)
            generation = stack.enter_context(folders.new_generation(state, number))

        def extractors(i: int) -> list[Extractor]:
            return [
                take_digest,
                partial(_write_part, draft, schema, i),
                partial(_write_state, generation, i),
            ]

        digests, parts, shards = map(list, zip(*gathered(run.play(extractors)), strict=True))
        if output and draft:
            folders.publish(draft, [name for name in parts if name], output)
        if generation:  # Last, so that a run that fails before here can simply be repeated.
            job.adopt(run, [None] * len(shards))
            job.commit(generation, shards)
    return ClusterSummary(run.survey, digests)
