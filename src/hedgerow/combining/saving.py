"""A combining job as saved state, and back."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from hedgerow.combining.default.recipe import MEMBERS
from hedgerow.combining.default.regression import Regression
from hedgerow.combining.job import CombinerState
from hedgerow.combining.memory import LevelMemory, blank_memory, part_sizes
from hedgerow.combining.settings import Settings
from hedgerow.jobs.ledger_state import checked_habits, ledger_from_version_1, restore_ledger
from hedgerow.state import (
    Saved,
    StateKind,
    check_indices,
    require,
    restore,
    saved_form,
)
from hedgerow.tables.columns import ColumnOptions
from hedgerow.tables.grids import Level


def memories_from_version_1(saved: Saved) -> None:
    """Format 1 kept each level's arrays apart from its other values, under the level's number."""
    for number, entry in enumerate(saved["memories"]):
        arrays = saved.pop(str(number))
        memory = {"ledger": ledger_from_version_1(entry, arrays), "covered": entry.pop("covered")}
        memory |= {name: arrays.pop(name, {}) for name in ("tracks", "issued", "notes")}
        entry["memory"] = memory | {"parts": arrays}


def _from_version_1(saved: Saved) -> None:
    memories_from_version_1(saved)


KIND = StateKind("Combiner", {1: _from_version_1})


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


def _restore_memory(job: CombinerState, level: Level, saved: Saved) -> LevelMemory:
    """Raise ValueError unless the arrays fit together."""
    ledger = restore_ledger(saved["ledger"])
    method = job.method_for(ledger.shape, ledger.experts, level)
    blank, n_series = blank_memory(ledger, method), len(ledger.series_labels)
    tracks = restore(blank.tracks, saved["tracks"])
    check_indices(tracks.series, n_series)
    if not ledger.shape.issued and len(tracks.series) != n_series:
        raise ValueError("tracks and series differ in number")
    parts = {
        name: _unpack(restore(_pack(blank.parts[name]), saved["parts"][name], length))
        for starts, length in part_sizes(method, tracks)
        for name in starts
    }
    memory = restore(blank, saved, len(ledger.advice), ledger=ledger, tracks=tracks, parts=parts)
    check_indices(memory.issued.track, len(tracks.series))
    return memory


def saved_memories(memories: Mapping[Level, LevelMemory]) -> list[Saved]:
    def packed(memory: LevelMemory) -> LevelMemory:
        return replace(memory, parts={name: _pack(part) for name, part in memory.parts.items()})

    return [{"level": level, "memory": packed(memory)} for level, memory in memories.items()]


def restore_memories(job: CombinerState, saved: list[Saved]) -> dict[Level, LevelMemory]:
    levels = [own["level"] for own in saved]
    require(all(level is None or 0 < level < 1 for level in levels), "levels")
    return {own["level"]: _restore_memory(job, own["level"], own["memory"]) for own in saved}


@saved_form.register
def _saved_state(job: CombinerState) -> Saved:
    return {
        "settings": job.settings,
        "columns": job.columns,
        "members": MEMBERS if job.settings.method == "auto" else [job.settings.method],
        "hub": job.hub,
        "habits": job.habits,
        "memories": saved_memories(job.memories),
    }


def restore_state(saved: Saved) -> CombinerState:
    settings, columns = Settings.checked(**saved["settings"]), ColumnOptions(**saved["columns"])
    job = CombinerState(settings, columns, {}, saved["hub"], checked_habits(saved["habits"]))
    return replace(job, memories=restore_memories(job, saved["memories"]))
