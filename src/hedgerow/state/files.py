"""Saved state on disk: a JSON header and named arrays, written atomically and never pickled.

A name ending in .json gives one JSON document. Any other gives NumPy's .npz container. Both
carry a checksum of their meaning, so damage is noticed but reformatting does no harm.
"""

import base64
import hashlib
import io
import json
import time
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hedgerow.errors import StateConflictError, StateError
from hedgerow.state.atomic import replacing
from hedgerow.state.nesting import Arrays, Saved, flatten, nest

FORMAT, VERSION = "hedgerow state", 2
_DTYPES = {"float64": "<f8", "int64": "<i8", "bool": "?"}
_LOCK_SECONDS = 60
_MOST_SPELT_OUT = 128  # JSON holds longer arrays as base64 of their zlib-packed bytes.
_DAMAGE = (ValueError, TypeError, KeyError, AttributeError, IndexError, OverflowError, EOFError)
_DAMAGE_IN_CONTAINER = (zipfile.BadZipFile, zlib.error, RuntimeError, OSError, MemoryError)


class StateKind(NamedTuple):
    """What a file is the state of, and how its older formats are brought up to date."""

    name: str
    # By format version: what turns that version's state, in place, into the next version's.
    migrations: Mapping[int, Callable[[Saved], None]] = {}


class _Contents(NamedTuple):
    kind: str
    header: dict[str, Any]
    arrays: Arrays


@contextmanager
def blaming(path: Path) -> Iterator[None]:
    """Report any failure to make sense of a file's contents as damage to that file."""
    try:
        yield
    except StateError:
        raise
    except (*_DAMAGE, *_DAMAGE_IN_CONTAINER) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else str(error)[:100]
        raise StateError(f"{path}: is damaged, or is not a hedgerow state ({cause})") from None


def _checksum(contents: _Contents, version: int) -> str:
    shapes = {name: [array.dtype.name, array.shape] for name, array in contents.arrays.items()}
    covered = [contents.kind, contents.header, shapes, *([version] if version > 1 else [])]
    text = json.dumps(covered, sort_keys=True)
    digest = hashlib.sha256(text.encode())
    for _, array in sorted(contents.arrays.items()):
        if array.dtype.kind == "f":  # JSON keeps neither a NaN's bits nor, always, the sign of 0.
            array = np.where(np.isnan(array), np.nan, array + 0.0)
        digest.update(np.ascontiguousarray(array, _DTYPES[array.dtype.name]).ravel().data)
    return digest.hexdigest()


def _write_archive(stream: IO[bytes], arrays: Arrays) -> None:
    """Write NumPy's .npz. Only arrays that are mostly zeros repay the time to compress them."""
    with zipfile.ZipFile(stream, "w", compresslevel=1) as archive:
        for name, array in arrays.items():
            sparse = 4 * np.count_nonzero(array.flat[:4096]) < min(array.size, 4096)
            archive.compression = zipfile.ZIP_DEFLATED if sparse else zipfile.ZIP_STORED
            with archive.open(f"{name}.npy", "w", force_zip64=True) as entry:
                np.save(entry, array, allow_pickle=False)


def _to_json(array: NDArray[Any]) -> dict[str, Any]:
    flat, entry = array.ravel(), {"dtype": array.dtype.name, "shape": array.shape}
    if len(flat) > _MOST_SPELT_OUT:
        raw = flat.astype(_DTYPES[array.dtype.name], copy=False).view(np.uint8).data
        # Measurements do not shrink, and trying takes ten times as long as storing them.
        shrinks = 2 * len(zlib.compress(raw[:4096], 1)) < len(raw[:4096])
        return entry | {"zlib": base64.b64encode(zlib.compress(raw, int(shrinks))).decode()}
    values = flat.astype(object)
    if array.dtype.kind == "f":
        values[np.isnan(flat)] = None
        values[flat == np.inf], values[flat == -np.inf] = "inf", "-inf"
    return entry | {"values": values.tolist()}


def _from_json(entry: dict[str, Any]) -> NDArray[Any]:
    dtype = np.dtype(_DTYPES[entry["dtype"]])
    if "values" in entry:
        return np.array(entry["values"], dtype).reshape(entry["shape"])
    raw = zlib.decompress(base64.b64decode(entry["zlib"], validate=True))
    return np.frombuffer(raw, dtype).reshape(entry["shape"]).copy()


def _decode(raw: bytes) -> tuple[dict[str, Any], Arrays]:
    if raw.startswith(b"PK"):
        with np.load(io.BytesIO(raw), allow_pickle=False) as container:
            arrays = dict(container)
        return json.loads(arrays.pop("document").tobytes()), arrays
    return json.loads(raw), {}


def _parse(raw: bytes, path: Path) -> tuple[int, _Contents]:
    """Return the format version and the contents of a file that is whole."""
    with blaming(path):
        document, arrays = _decode(raw)
        if document["format"] != FORMAT:
            raise ValueError("it is some other kind of file")
        if (version := document["version"]) > VERSION:
            raise StateError(
                f"{path}: its format version is {version!r}, and this release reads up to"
                f" {VERSION}; upgrade hedgerow"
            )
        if version not in range(1, VERSION + 1):
            raise ValueError(f"there is no format version {version!r}")
        arrays |= {name: _from_json(entry) for name, entry in document.get("arrays", {}).items()}
        contents = _Contents(document["kind"], document["header"], arrays)
        if _checksum(contents, version) != document["checksum"]:
            raise ValueError("its checksum does not match")
    return int(version), contents


def _fingerprint(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


@dataclass
class StateFiles:
    """Loads and saves for one object, remembering what it last saw at each path."""

    seen: dict[Path, str] = field(default_factory=dict)
    born: int = field(default_factory=time.time_ns)

    def load(self, path: Path, kind: StateKind) -> Saved:
        """Return the state in `path`, in the present format, for `restore` to check."""
        try:
            raw = path.read_bytes()
        except OSError as error:
            raise StateError(f"{path}: cannot be read: {error.strerror}") from None
        version, (name, header, arrays) = _parse(raw, path)
        if name != kind.name:
            raise StateError(f"{path}: is the state of a {name!r}, not of a {kind.name}")
        with blaming(path):
            saved: Saved = nest(header, arrays)
            for older in range(version, VERSION):
                if older in kind.migrations:
                    kind.migrations[older](saved)
        self.seen[path.resolve()] = hashlib.sha256(raw).hexdigest()
        return saved

    def save(self, path: Path, kind: StateKind, state: Any) -> None:
        """Write anything that `flatten` takes, unless another job has changed the file."""
        from filelock import FileLock

        contents = _Contents(kind.name, *flatten(state))
        document = {"format": FORMAT, "version": VERSION, "kind": contents.kind}
        document |= {"checksum": _checksum(contents, VERSION), "header": contents.header}
        real = path.resolve()
        if not real.parent.is_dir():
            raise StateError(f"{path}: cannot be saved: its folder does not exist")
        try:
            with FileLock(real.with_name(f".{real.name}.lock"), timeout=_LOCK_SECONDS):
                self._make_way(path, real)
                with replacing(real) as stream:
                    if path.suffix.lower() == ".json":
                        arrays = {name: _to_json(array) for name, array in contents.arrays.items()}
                        document["arrays"] = arrays
                        stream.write(json.dumps(document, separators=(",", ":")).encode())
                    else:
                        text = np.frombuffer(json.dumps(document).encode(), np.uint8)
                        _write_archive(stream, {"document": text, **contents.arrays})
                self.seen[real] = _fingerprint(real)
        except OSError as error:
            raise StateError(f"{path}: cannot be saved: {error.strerror or error}") from None

    def _make_way(self, path: Path, real: Path) -> None:
        """Refuse to overwrite another job's work, or anything but a state that we can read."""
        if not real.exists() or (real in self.seen and self.seen[real] == _fingerprint(real)):
            return
        if real in self.seen or real.stat().st_mtime_ns > self.born:
            raise StateConflictError(
                f"{path}: conflict: another job has changed this state since this one began."
                " Nothing was saved; load it again and repeat the run"
            )
        raw = real.read_bytes()
        if raw:
            _parse(raw, path)
            with replacing(real.with_name(f"{real.name}.replaced")) as stream:
                stream.write(raw)
