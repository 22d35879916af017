"""A state and an output that are folders of many files, yet change in one step.

Each save writes a new generation of shards beside the old one, then switches the manifest.
"""

import json
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from hedgerow.combining.saving import memories_from_version_1
from hedgerow.errors import InputError, StateConflictError, StateError, listed
from hedgerow.integrations.cluster.pooling import shared_from_version_1
from hedgerow.integrations.cluster.shard import ShardState
from hedgerow.state import StateFiles, StateKind, blaming

MANIFEST, TEMPLATE = "manifest.npz", "template.npz"
_GENERATION = re.compile(r"generation-(\d+)-[0-9a-f]{32}")
_FILE_LIST = "_hedgerow.json"


MANIFEST_KIND = StateKind("ClusterCombiner", {1: shared_from_version_1})
_SHARD_KIND = StateKind("Combiner shard", {1: memories_from_version_1})


def generation_number(name: str) -> int:
    """Return -1 for a name that is not a generation's."""
    found = _GENERATION.fullmatch(name)
    return int(found[1]) if found else -1


def check_state_folder(folder: Path) -> None:
    """Refuse a place where a state could harm something else."""
    if not folder.resolve().parent.is_dir():
        raise StateError(f"{folder}: cannot be saved: its folder does not exist")
    if folder.exists() and not folder.is_dir():
        raise StateError(f"{folder}: is a file, but a cluster's state is a folder")
    if folder.is_dir() and not (folder / MANIFEST).exists():
        names = [path.name for path in folder.iterdir() if not path.name.startswith(".")]
        if others := sorted(name for name in names if generation_number(name) < 0):
            raise StateError(f"{folder}: is no state, and holds {listed(others, 3)}")


def _generation_name(number: int) -> str:
    return f"generation-{number}-{uuid.uuid4().hex}"


def _discard(folder: Path, aside: Path) -> None:
    """Move a folder before emptying it, since after an error other tasks may still be writing."""
    with suppress(OSError):
        shutil.rmtree(folder.rename(aside), ignore_errors=True)


@contextmanager
def new_generation(folder: Path, number: int) -> Iterator[Path]:
    """Yield an empty folder, which is removed if the block fails."""
    generation = folder.resolve() / _generation_name(number)
    try:
        generation.mkdir(parents=True)
    except OSError as error:
        raise StateError(f"{folder}: cannot be saved: {error.strerror}") from None
    try:
        yield generation
    except BaseException:
        if _current(folder) != generation.name:  # Ctrl-C may come just after the switch.
            _discard(generation, generation.with_name(_generation_name(number)))
        raise


def _current(folder: Path) -> str | None:
    try:
        return str(StateFiles().load(folder / MANIFEST, MANIFEST_KIND)["generation"])
    except StateError:
        return None


def sweep(generation: Path, kept: list[str]) -> None:
    """Once `generation` is the state, remove what killed workers and earlier runs left.

    A generation with a higher number may be the work in progress of the next job.
    """
    for path in generation.iterdir():
        if path.name not in (*kept, TEMPLATE):
            path.unlink(missing_ok=True)
    for other in generation.parent.iterdir():
        older = 0 <= generation_number(other.name) <= generation_number(generation.name)
        if older and other != generation:
            shutil.rmtree(other, ignore_errors=True)


def _check_current(generation: Path, stale: bool) -> None:
    if stale:
        raise StateConflictError(
            f"{generation.parent}: conflict: another job has changed this state since this one"
            " began. Nothing was saved; load it again and repeat the run"
        )


@contextmanager
def noticing_conflict(folder: Path | None) -> Iterator[None]:
    """A job that saves sweeps away the files of its rivals. Name that cause, not the lost file."""
    before = folder and _current(folder)
    try:
        yield
    except StateConflictError:
        raise
    except StateError:
        if folder:
            _check_current(folder / MANIFEST, _current(folder) != before)
        raise


def write_shard(generation: Path, number: int, state: ShardState | None) -> str | None:
    """Return the file's name. Each attempt has its own, as a lost worker may still write."""
    if state is None:
        return None
    name = f"shard-{number}-{uuid.uuid4().hex[:12]}.npz"
    StateFiles().save(generation / name, _SHARD_KIND, {"name": name, "memories": state.memories})
    return name


def read_shard(generation: Path, name: str | None) -> ShardState | None:
    if name is None:
        return None
    path = generation / name
    if not generation.is_dir():
        _check_current(generation, _current(generation.parent) not in (None, generation.name))
    saved = StateFiles().load(path, _SHARD_KIND)
    with blaming(path):
        if saved["name"] != name:
            raise ValueError(f"it was saved as {saved['name']}")
        return ShardState(saved["memories"])


def check_output_folder(folder: Path) -> None:
    """Refuse to replace anything but an empty folder or an earlier run's output."""
    if not folder.resolve().parent.is_dir():
        raise InputError(f"{folder}: cannot be written: its folder does not exist")
    if not folder.exists():
        if folder.suffix.lower() in (".csv", ".tsv", ".gz", ".xlsx", ".json"):
            raise InputError(f"{folder}: a cluster's output is a folder of Parquet files")
        return
    if not folder.is_dir():
        raise InputError(f"{folder}: is a file, but a cluster's output is a folder")
    try:
        ours = {_FILE_LIST, *json.loads((folder / _FILE_LIST).read_bytes())["files"]}
    except (OSError, ValueError, TypeError, KeyError):
        ours = set()
    if others := sorted({path.name for path in folder.iterdir()} - ours):
        raise InputError(
            f"{folder}: holds {listed(others, 3)}, which hedgerow did not write; name a new folder"
        )


@contextmanager
def draft_folder(folder: Path) -> Iterator[Path]:
    real = folder.resolve()
    draft = real.with_name(f".{real.name}.{uuid.uuid4().hex[:12]}.draft")
    try:
        draft.mkdir()
    except OSError as error:
        raise InputError(f"{folder}: cannot be written: {error.strerror}") from None
    try:
        yield draft
    finally:
        _discard(draft, draft.with_suffix(".failed"))


def publish(draft: Path, names: list[str], folder: Path) -> None:
    """Put the draft in the folder's place, so that no reader sees parts of two runs."""
    check_output_folder(folder)
    real, old = folder.resolve(), draft.with_suffix(".old")
    if missing := [name for name in names if not (draft / name).exists()]:
        raise InputError(f"{folder}: {listed(missing, 1)} is missing; do the workers share a disk?")
    try:
        for path in draft.iterdir():
            if path.name not in names:
                path.unlink()
        (draft / _FILE_LIST).write_text(json.dumps({"files": names}))
        if real.exists():
            shutil.copymode(real, draft)
            real.rename(old)
        draft.rename(real)
    except OSError as error:
        raise InputError(f"{folder}: cannot be written: {error.strerror}") from None
    shutil.rmtree(old, ignore_errors=True)
