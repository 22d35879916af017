"""Keep compiled kernels on disk, and use one again only if it is whole and up to date.

This builds on Numba's private `FunctionCache`, which is why pyproject.toml bounds Numba's version.
Its public `cache=True` falls short twice. It trusts its files, so a damaged one crashes the process
or gives wrong numbers. And before loading one it imports the whole compiler, SciPy's BLAS included,
which makes a run on a small file a quarter slower.
"""

import hashlib
import pickle
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.serialize import dumps

_SEAL_BYTES = hashlib.sha256().digest_size


@cache
def _sources_digest() -> bytes:
    """Hash Numba's version and every source file: a kernel may take a constant from any of them."""
    sources = [path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py"))]
    return hashlib.sha256(b"\0".join([numba.__version__.encode(), *sources])).digest()


class _SealedFiles:
    """One file per compiled signature. It starts with a hash of the sources and its contents."""

    def __init__(self, folder: str, stem: str) -> None:
        self.folder, self.stem, self.sources = Path(folder), stem, _sources_digest()

    def _path(self, key: Any) -> Path:
        return (
            self.folder / f"{self.stem}.{hashlib.sha256(repr(key).encode()).hexdigest()[:16]}.nbc"
        )

    def _seal(self, contents: bytes) -> bytes:
        return hashlib.sha256(self.sources + contents).digest()

    def load(self, key: Any) -> Any:
        """Return the machine code saved under `key`, or None if it has to be compiled."""
        with suppress(OSError):
            saved = self._path(key).read_bytes()
            if saved[:_SEAL_BYTES] == self._seal(saved[_SEAL_BYTES:]):
                saved_key, code = pickle.loads(saved[_SEAL_BYTES:])
                return code if saved_key == key else None  # Two types can print alike.
        return None

    def save(self, key: Any, code: Any) -> None:
        contents = dumps((key, code))
        # A torn write breaks the seal, and a failed one only means compiling again next time.
        with suppress(OSError):
            self._path(key).write_bytes(self._seal(contents) + contents)


class KernelCache(FunctionCache):  # type: ignore[misc]
    """Raises RuntimeError if no folder is writable."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file = _SealedFiles(self.cache_path, self._impl.filename_base)

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba would first import the compiler. Kernels never allocate, so they need none of it.
        return self._load_overload(signature, context)
