"""Replace a file so that a reader, or a crash, sees the old contents or the new, never a part."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO


@contextmanager
def replacing(path: Path, tag: str = "") -> Iterator[IO[bytes]]:
    """Yield a stream whose contents take the place of `path` when the block ends without error.

    Writers that hold no common lock need different tags.
    """
    if path.exists() and not path.is_file():  # A pipe or device is written to, not replaced.
        with path.open("wb") as stream:
            yield stream
        return
    path = path.resolve()
    draft = path.with_name(f".{path.name}.{tag}draft")
    try:
        draft.unlink(missing_ok=True)
        with draft.open("xb") as stream:
            if path.exists():
                shutil.copymode(path, draft)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    # The rename outlives a power cut only once the folder is synced. Windows has no such call.
    with suppress(OSError):
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
