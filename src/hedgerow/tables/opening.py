"""Open what a user gives as forecasts and as outcomes: frames, files, folders or a hub."""

import os
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from hedgerow.errors import HedgerowError
from hedgerow.numerics.threads import announce
from hedgerow.tables.files.several import is_paths, read_files
from hedgerow.tables.layouts import hub
from hedgerow.tables.layouts.outcomes import TIME_NAMES
from hedgerow.tables.options import TableOptions
from hedgerow.tables.roles.columns import USUAL_NAMES
from hedgerow.tables.source import Reading, Source, from_frame


class Inputs(NamedTuple):
    forecasts: Source
    outcomes: Source | None
    step: str | None = None  # The unit of horizons, if the input says.


def reading_for(options: TableOptions) -> Reading:
    known_names = options.time or (*USUAL_NAMES["time"], "output_type_id")
    times = options.time or TIME_NAMES
    return Reading(known_names, options.sheet, options.encoding, times, options.decimal)


@cache
def _first_reader() -> int:
    return os.getpid()


def open_inputs(table: Any, outcomes: Any, options: TableOptions) -> Inputs:
    if _first_reader() != os.getpid():  # A fork does not copy Polars' threads, so it would hang.
        raise HedgerowError(
            "this process was forked after its parent had read a table, which Polars does not"
            ' survive; start workers with multiprocessing.get_context("spawn")'
        )
    reading, step = reading_for(options), None
    if not isinstance(table, Source):
        announce("Reading")
    if is_paths(table):
        paths = [Path(path) for path in (table if isinstance(table, list | tuple) else [table])]
        for folder in filter(hub.is_hub_folder, paths):
            step = hub.step_of(folder)
            outcomes = hub.outcomes_of(folder) if outcomes is None else outcomes
        paths = [path / "model-output" if hub.is_hub_folder(path) else path for path in paths]
        table = read_files(paths, reading, partial(hub.compacted, options=options))
    elif not isinstance(table, Source):
        table = from_frame(table)
    if outcomes is not None and is_paths(outcomes):
        times = (*options.time, *TIME_NAMES)
        reading = reading._replace(known_names=times, times=times, sheet=None)
        return Inputs(table, read_files(outcomes, reading), step)
    return Inputs(table, None if outcomes is None else from_frame(outcomes), step)
