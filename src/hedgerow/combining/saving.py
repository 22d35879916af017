"""A combining job as saved state, and back."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from hedgerow.combining.default.member import AGES_OF, PREFIX
from hedgerow.combining.default.saved import FORMER_LEARNER, method_from_version_1, with_members
from hedgerow.combining.intervals.layer import restore_intervals
from hedgerow.combining.job import CombinerState
from hedgerow.combining.memory import LevelMemory, blank_memory, part_sizes
from hedgerow.combining.methods import Parts, Start
from hedgerow.combining.settings import Settings
from hedgerow.jobs.ledger_state import (
    ledger_from_version_1,
    reader_from_version_1,
    restore_ledger,
    restore_reader,
)
from hedgerow.state import Saved, StateKind, check_indices, require, restore, saved_form
from hedgerow.tables.forecast_table import Level


def memories_from_version_1(saved: Saved) -> None:
    """Format 1 kept each level's arrays apart from its other values, under the level's number."""
    for number, entry in enumerate(saved["memories"]):
        arrays = saved.pop(str(number))
        memory = {"ledger": ledger_from_version_1(entry, arrays), "covered": entry.pop("covered")}
        memory |= {"median_loss": np.nan, "intervals": None}
        memory |= {name: arrays.pop(name) for name in ("tracks", "issued")}
        entry["memory"] = memory | method_from_version_1(arrays, arrays.pop("notes", {}))
    saved.pop("members", None)


def _from_version_1(saved: Saved) -> None:
    hub = saved.pop("hub")
    reader_from_version_1(saved, by_level=hub is not None, strict=bool(hub))
    memories_from_version_1(saved)


KIND = StateKind("Combiner", {1: _from_version_1})


def _symmetric(part: Any) -> dict[str, Any]:
    """Return the part's symmetric matrices. They are the bulk of the state, so half is saved."""
    return {name: array for name, array in part._asdict().items() if name.startswith("symmetric_")}


def packed(parts: Parts) -> Parts:
    def upper(matrices: Any) -> Any:
        return matrices[:, *np.triu_indices(matrices.shape[1])]

    return {
        name: part._replace(**{field: upper(array) for field, array in _symmetric(part).items()})
        for name, part in parts.items()
    }


def restore_parts(starts: dict[str, Start], saved: Saved, length: int, n_experts: int) -> Parts:
    """Undo `packed`. A member that `saved` lacks starts afresh; one that is gone is left out."""
    parts, blanks = {}, {name: start(0, n_experts) for name, start in starts.items()}
    for name, blank in packed(blanks).items():
        if name.startswith((PREFIX, AGES_OF, FORMER_LEARNER)) and name not in saved:
            parts[name] = starts[name](length, n_experts)
            continue
        parts[name] = restore(blank, saved[name], length)
        for field, model in _symmetric(blanks[name]).items():
            whole, (i, j) = np.empty((length, *model.shape[1:])), np.triu_indices(model.shape[1])
            whole[:, i, j] = whole[:, j, i] = getattr(parts[name], field)
            parts[name] = parts[name]._replace(**{field: whole})
    return parts


def _restore_memory(job: CombinerState, level: Level, saved: Saved) -> LevelMemory:
    """Raise ValueError unless the arrays fit together."""
    ledger = restore_ledger(saved["ledger"])
    method = job.method_for(ledger.shape, ledger.experts, level)
    blank, n_series = blank_memory(ledger, method), len(ledger.series_labels)
    tracks = restore(blank.tracks, saved["tracks"])
    check_indices(tracks.series, n_series)
    if not ledger.shape.issued and len(tracks.series) != n_series:
        raise ValueError("tracks and series differ in number")
    saved = with_members(saved, blank.member_names)
    parts: Parts = {}
    for starts, length in part_sizes(method, tracks):
        parts |= restore_parts(starts, saved["parts"], length, len(ledger.experts))
    n_open, n_levels, intervals = len(ledger.advice), len(job.settings.level), saved["intervals"]
    require(ledger.rows.ends.shape[1] == (2 * n_levels if intervals else 0), "intervals")
    intervals = restore_intervals(intervals, n_series, n_levels, n_open) if intervals else None
    ready = {"ledger": ledger, "tracks": tracks, "parts": parts, "intervals": intervals}
    memory = restore(blank, saved, n_open, **ready)
    check_indices(memory.issued.track, len(tracks.series))
    return memory


def _in_use(parts: Parts) -> Parts:
    return {name: own for name, own in parts.items() if name != FORMER_LEARNER or own.rounds.any()}


def saved_memories(memories: Mapping[Level, LevelMemory]) -> list[Saved]:
    return [
        {"level": level, "memory": replace(memory, parts=packed(_in_use(memory.parts)))}
        for level, memory in memories.items()
    ]


def restore_memories(job: CombinerState, saved: list[Saved]) -> dict[Level, LevelMemory]:
    levels = [own["level"] for own in saved]
    require(all(level is None or 0 < level < 1 for level in levels), "levels")
    return {own["level"]: _restore_memory(job, own["level"], own["memory"]) for own in saved}


@saved_form.register
def _saved_state(job: CombinerState) -> Saved:
    return {
        "settings": job.settings,
        "reader": job.reader,
        "memories": saved_memories(job.memories),
    }


def restore_state(saved: Saved) -> CombinerState:
    job = CombinerState(Settings.checked(**saved["settings"]), restore_reader(saved["reader"]))
    return replace(job, memories=restore_memories(job, saved["memories"]))
