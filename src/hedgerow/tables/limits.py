"""Limits on size, checked before the memory is taken."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from hedgerow.errors import InputError

MOST_COLUMNS = 100_000
# Real tables shrink to a twentieth, and very dull ones to a hundredth.
MOST_COMPRESSION = 300
ALWAYS_UNPACKED = 256 << 20
BYTES_PER_CELL = 32  # What a run needs at the very least.


def cgroup_limits(root: Path = Path("/")) -> Iterator[int]:
    """Yield the memory limits of this process's control group, and of each group above it."""
    with suppress(OSError):  # Only Linux has them.
        for line in (root / "proc/self/cgroup").read_text(errors="surrogateescape").splitlines():
            _, controllers, group = line.split(":", 2)
            if controllers and "memory" not in controllers.split(","):
                continue
            # Version 1 has a tree for each controller, and version 2 one tree for all.
            tree, file = ("memory", "memory.limit_in_bytes") if controllers else ("", "memory.max")
            own = Path(group.lstrip("/"))
            for folder in (own, *own.parents):  # A container sees its own group at the top.
                with suppress(OSError, ValueError):  # No limit reads "max".
                    yield int((root / "sys/fs/cgroup" / tree / folder / file).read_text())


def memory() -> int:
    """Return the bytes that the machine, its container and `ulimit` allow this process."""
    caps = [psutil.virtual_memory().total, *cgroup_limits()]
    if sys.platform != "win32":
        import resource  # psutil reads these limits on Linux and FreeBSD, but not on macOS.

        caps += [resource.getrlimit(cap)[0] for cap in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    return int(min(cap for cap in caps if cap > 0))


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
