"""Limits on size, checked before the memory is taken."""

import os
import sys
from contextlib import suppress
from pathlib import Path

from hedgerow.errors import InputError

MOST_COLUMNS = 100_000
# Real tables shrink to a twentieth, and very dull ones to a hundredth.
MOST_COMPRESSION = 300
ALWAYS_UNPACKED = 256 << 20
BYTES_PER_CELL = 32  # What a run needs at the very least.


def memory() -> int:
    """Return the bytes that the machine, its container and `ulimit` allow this process."""
    if sys.platform == "win32":
        return 64 << 30
    import resource

    caps = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    caps += [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    with suppress(OSError, ValueError):
        caps.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return min(cap for cap in caps if cap > 0)


def most_bytes() -> int:
    """Return the size of the largest file that is read whole."""
    return memory() // 3


def most_unpacked(packed: int) -> int:
    return min(most_bytes(), max(ALWAYS_UNPACKED, MOST_COMPRESSION * packed))


def too_large(file: str, limit: int) -> InputError:
    return InputError(
        f"{file}: holds more than {limit >> 20:,} MB; the limit is a third of the memory, and"
        f" {MOST_COMPRESSION} times the size of a compressed file"
    )


def check_cells(file: str | None, rows: int, columns: int, what: str = "columns") -> None:
    place = f"{file}: " if file else ""
    if columns > MOST_COLUMNS:
        raise InputError(f"{place}{columns:,} {what}; the limit is {MOST_COLUMNS:,}")
    subject = f"{place}{rows:,} rows by {columns:,} {what}"
    check_memory(rows * columns * BYTES_PER_CELL, subject, "give the rows in parts, with --state")


def check_memory(needed: int, subject: str, advice: str) -> None:
    if needed > 1 << 27 and needed > memory():
        raise InputError(
            f"{subject} need at least {needed / 2**30:,.1f} GB, but the memory is"
            f" {memory() / 2**30:,.1f} GB; {advice}"
        )
