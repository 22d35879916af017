"""The little of Dask that the rest uses. It works on the current client or scheduler."""

from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import dask
import polars as pl

Task: TypeAlias = Any  # A Delayed. If its worker dies, Dask works its value out again.
PackedFrame: TypeAlias = bytes  # A frame in Arrow's format, which Dask can weigh, send and spill.


def task(function: Callable[..., Any], *arguments: Any) -> Task:
    return dask.delayed(function, pure=False)(*arguments)


def constant(value: object) -> Task:
    """Wrap a value that many tasks need, so that it is sent once and Dask does not look inside."""
    return dask.delayed(value, pure=False, traverse=False)


def persisted(tasks: Iterable[Task]) -> list[Task]:
    """Start the tasks, and have the workers keep their values."""
    return list(dask.persist(*tasks, optimize_graph=False))


def gathered(tasks: Iterable[Task]) -> list[Any]:
    """Bring values to this process. They had better be small."""
    return list(dask.compute(*tasks, optimize_graph=False))


def pack(frame: pl.DataFrame) -> PackedFrame:
    # Newer levels keep text as views, so that a few rows may drag all their neighbours' text along.
    return frame.write_ipc(None, compat_level=pl.CompatLevel.oldest()).getvalue()


def unpack(packed: PackedFrame) -> pl.DataFrame:
    return pl.read_ipc(packed)
