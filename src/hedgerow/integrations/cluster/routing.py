"""Send rows to numbered destinations, and say which shard a series belongs to."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hedgerow.integrations.cluster.partitions import ORIGIN, stack
from hedgerow.integrations.cluster.tasks import PackedFrame, Task, pack, task, unpack
from hedgerow.numerics.arrays import Ints
from hedgerow.numerics.jit import kernel
from hedgerow.tables.cells import encode_labels, first_appearances, label_text
from hedgerow.tables.ordering import group_order, group_starts
from hedgerow.tables.source import Source

Address = Callable[[pl.DataFrame], Ints]
_PRIME = 2**31 - 1
_MOST_TRANSFERS = 20_000  # Each costs the scheduler a task, so more are routed in two steps.


@kernel
def _hash(text: NDArray[np.uint8], ends: Ints, out: Ints) -> None:
    start = 0
    for i in range(len(ends)):
        value = np.int64(1)
        for j in range(start, ends[i]):
            value = (value + np.int64(text[j])) * 950_706_376 % _PRIME
        out[i], start = value, ends[i]


def label_hashes(labels: pl.Series) -> Ints:
    """Hash text. Saved states rely on these numbers, which a library's hash is free to change.

    >>> label_hashes(pl.Series(["a", "store 7|é", "7", "7.0"])).tolist()
    [827428027, 1303280451, 1699949528, 1699949528]
    """
    labels = labels.str.replace_all(r"\.0(\||$)", "$1")  # Its neighbours decide how 7.0 is spelt.
    text = np.frombuffer(bytearray(labels.str.join("").item().encode()), np.uint8)
    hashes = np.empty(len(labels), np.int64)
    _hash(text, labels.str.len_bytes().to_numpy().cumsum(dtype=np.int64), hashes)
    return hashes


def shard_of(series: Sequence[str], n_shards: int, fold_case: bool, rows: pl.DataFrame) -> Ints:
    """Return each row's shard. An empty label counts as NA, and is left for the shard to judge."""
    if not series or not len(rows):
        return np.zeros(len(rows), np.int64)
    keys = rows.select(
        name if name in rows.columns else pl.lit(None).alias(name) for name in (ORIGIN, *series)
    )
    firsts, codes = first_appearances(keys.drop(ORIGIN).hash_rows())
    texts = [
        label_text(keys[name].gather(firsts)).replace("", None).fill_null("NA") for name in series
    ]
    own, labels = encode_labels(Source(pl.DataFrame(texts)), series, fold_case)
    return (label_hashes(labels) % n_shards)[own][codes]


def _cut(address: Address, edges: list[int], frame: pl.DataFrame) -> list[PackedFrame | None]:
    which = np.searchsorted(edges, address(frame), side="right") - 1
    ordered = frame[group_order(which, len(edges) - 1)]
    spans = pairwise(group_starts(which, len(edges) - 1).tolist())
    return [pack(ordered[first:last]) if last > first else None for first, last in spans]


def _join(blank: pl.DataFrame, *packed_frames: PackedFrame | None) -> pl.DataFrame:
    return stack([blank, *map(unpack, filter(None, packed_frames))]).rechunk()


def route(frames: list[Task], address: Address, targets: range, blank: pl.DataFrame) -> list[Task]:
    """Return a frame for each target, with the rows addressed to it, in their order so far."""
    direct = len(frames) * len(targets) <= _MOST_TRANSFERS or len(targets) < 4
    step = 1 if direct else math.isqrt(len(targets))
    edges = [*targets[::step], targets.stop]
    cuts = [task(partial(_cut, address, edges), frame) for frame in frames]
    join = partial(_join, blank)
    routed = []
    for i, (first, last) in enumerate(pairwise(edges)):
        packed_frames = [cut[i] for cut in cuts]
        if direct:
            routed.append(task(join, *packed_frames))
            continue
        batches = range(0, len(packed_frames), len(edges))
        gathered_parts = [task(join, *packed_frames[j : j + len(edges)]) for j in batches]
        routed += route(gathered_parts, address, range(first, last), blank)
    return routed
