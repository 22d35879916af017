"""A combining job as a header and named arrays, and back."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from hedgerow.combining.default.recipe import MEMBERS
from hedgerow.combining.default.regression import Regression
from hedgerow.combining.job import Job
from hedgerow.combining.memory import Memory, blank_memory, part_sizes
from hedgerow.combining.methods import Method
from hedgerow.combining.settings import Settings
from hedgerow.jobs.ledger import Ledger
from hedgerow.jobs.ledger_state import checked_habits, flatten_ledger, rebuild_ledger
from hedgerow.losses.custom import CustomLoss, resumed_loss
from hedgerow.statefile import (
    Arrays,
    Contents,
    StateFiles,
    arrays_under,
    blaming,
    check_indices,
    named_arrays,
    require,
    restored,
)
from hedgerow.tables.columns import ColumnOptions
from hedgerow.tables.grids import Level

KIND = "Combiner"
Entries = list[dict[str, Any]]  # One per level.


def _pack(bundle: Any) -> Any:
    """Keep only the upper triangle of a regression's symmetric matrix, the bulk of the state."""
    if not isinstance(bundle, Regression):
        return bundle
    rows, columns = np.triu_indices(bundle.shrinkage.shape[1])
    return bundle._replace(shrinkage=bundle.shrinkage[:, rows, columns])


def _unpack(bundle: Any) -> Any:
    if not isinstance(bundle, Regression):
        return bundle
    n, d = bundle.coefficients.shape
    matrix, (rows, columns) = np.empty((n, d, d)), np.triu_indices(d)
    matrix[:, rows, columns] = matrix[:, columns, rows] = bundle.shrinkage
    return bundle._replace(shrinkage=matrix)


def _flatten(memory: Memory) -> tuple[dict[str, Any], Arrays]:
    header, arrays = flatten_ledger(memory.ledger)
    bundles = {"tracks": memory.tracks, "issued": memory.issued, "notes": memory.notes}
    for name, bundle in (bundles | memory.parts).items():
        arrays |= named_arrays(name, _pack(bundle))
    return header | {"covered": memory.covered}, arrays


def _rebuild(ledger: Ledger, arrays: Arrays, method: Method, covered: int) -> Memory:
    """Raise ValueError unless the arrays fit together."""
    blank, n_open = blank_memory(ledger, method), len(ledger.advice)
    tracks = restored("tracks", blank.tracks, arrays)
    n_tracks, n_series = len(tracks.series), len(ledger.series_labels)
    issued = restored("issued", blank.issued, arrays, n_open)
    check_indices(tracks.series, n_series)
    check_indices(issued.track, n_tracks)
    if not ledger.shape.issued and n_tracks != n_series:
        raise ValueError("tracks and series differ in number")
    parts = {
        name: _unpack(restored(name, _pack(blank.parts[name]), arrays, length))
        for starts, length in part_sizes(method, tracks)
        for name in starts
    }
    return Memory(
        ledger, issued, restored("notes", blank.notes, arrays, n_open), tracks, parts, covered
    )


def flatten_memories(memories: Mapping[Level, Memory]) -> tuple[Entries, Arrays]:
    entries: Entries = []
    arrays: Arrays = {}
    for number, (level, memory) in enumerate(memories.items()):
        entry, own = _flatten(memory)
        entries.append(entry | {"level": level})
        arrays |= {f"{number}/{name}": array for name, array in own.items()}
    return entries, arrays


def rebuild_memories(job: Job, entries: Entries, arrays: Arrays) -> dict[Level, Memory]:
    memories = {}
    for number, entry in enumerate(entries):
        level, own = entry["level"], arrays_under(str(number), arrays)
        require(level is None or 0 < level < 1, "levels")
        ledger = rebuild_ledger(entry, own)
        method = job.method_for(ledger.shape, ledger.experts, level)
        memories[level] = _rebuild(ledger, own, method, int(entry["covered"]))
    return memories


def save_job(job: Job, path: Path, files: StateFiles) -> None:
    entries, arrays = flatten_memories(job.memories)
    header = {
        "settings": asdict(job.settings),
        "columns": asdict(job.columns),
        "members": MEMBERS if job.settings.method == "auto" else [job.settings.method],
        "hub": job.hub,
        "habits": job.habits,
        "memories": entries,
    }
    files.save(path, Contents(KIND, header, arrays))


def load_job(path: Path, files: StateFiles, loss: CustomLoss | None = None) -> Job:
    _, header, arrays = files.load(path, KIND)
    with blaming(path):
        saved = header["settings"]
        settings = Settings.checked(**saved | {"loss": resumed_loss(path, saved["loss"], loss)})
        job = Job(
            settings,
            ColumnOptions(**header["columns"]),
            {},
            header["hub"],
            checked_habits(header["habits"]),
        )
        return replace(job, memories=rebuild_memories(job, header["memories"], arrays))
