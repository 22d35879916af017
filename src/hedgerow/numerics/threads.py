"""Run a kernel over independent tracks on all cores, and tell a watcher how far it is."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import pairwise
from typing import Any, TypeVar

import numba
import numpy as np

from hedgerow.numerics.arrays import Ints

Result = TypeVar("Result")
Watcher = Callable[[str, float | None], None]
_watcher: ContextVar[Watcher | None] = ContextVar("watcher", default=None)

# Slots of the `progress` through which a running kernel and Python talk.
DONE, STOP = 0, 1
_CELLS_WORTH_A_THREAD = 100_000


@contextmanager
def watching(watcher: Watcher) -> Iterator[None]:
    """Send `watcher` the name of each stage of work, and the share done where it is known."""
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)


def announce(stage: str, share: float | None = None) -> None:
    if watcher := _watcher.get():
        watcher(stage, share)


def in_halves(work: Callable[[slice], Result], size: int, cost: int) -> list[Result]:
    """Return `work(span)` for both halves of `size` items, done at once if that is worth it."""
    spans = slice(0, size // 2), slice(size // 2, size)
    if size * cost < _CELLS_WORTH_A_THREAD or numba.config.NUMBA_NUM_THREADS < 2:
        return list(map(work, spans))
    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(work, spans))


def over_tracks(
    stage: str, run: Callable[..., None], starts: Ints, cost: int, arguments: Callable[[], Any]
) -> None:
    """Call `run(first_track, last_track, progress, *arguments())` until every track is covered.

    Track i owns items `starts[i]:starts[i + 1]`, each of about `cost` cells. `arguments` is
    called once per chunk, so that each gets scratch space of its own. The kernel counts items in
    `progress[DONE]` and returns early if `progress[STOP]` is set, which is how Ctrl-C gets through.
    """
    n_tracks, n_items = len(starts) - 1, int(starts[-1])
    if n_items * cost < _CELLS_WORTH_A_THREAD:
        run(0, n_tracks, np.zeros(2, np.int64), *arguments())
        return
    n_threads = numba.config.NUMBA_NUM_THREADS
    cuts = np.searchsorted(starts, np.linspace(0, n_items, 4 * n_threads + 1)[1:-1])
    chunks = list(pairwise(sorted({0, n_tracks, *cuts.tolist()})))
    reports = np.zeros((len(chunks), 16), np.int64)  # Wide, so that no two share a cache line.
    run(0, 0, reports[0], *arguments())  # Compiles here, where Ctrl-C can interrupt it.
    with ThreadPoolExecutor(n_threads) as pool:
        try:
            jobs = [
                pool.submit(run, first, last, progress, *arguments())
                for (first, last), progress in zip(chunks, reports, strict=True)
            ]
            while wait(jobs, timeout=0.1).not_done:
                announce(stage, reports[:, DONE].sum() / n_items)
        finally:
            reports[:, STOP] = 1
    for job in jobs:
        job.result()
