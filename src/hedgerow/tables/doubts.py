"""Questions about what a table means, and the one message that lists them all."""

import csv
import io
import shlex
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from hedgerow.errors import DoubtError


class Doubt(NamedTuple):
    text: str
    options: Mapping[str, Any] = {}  # Those that give the likeliest reading, if there is one.


class OpenDoubts(Exception):
    """Ends one attempt to read a table. The reader tries again with the likeliest reading."""

    def __init__(self, doubts: Sequence[Doubt]) -> None:
        super().__init__(doubts)
        self.doubts = doubts


def ask(doubts: Iterable[Doubt]) -> None:
    if found := list(doubts):
        raise OpenDoubts(found)


def _word(value: Any) -> str:
    if not isinstance(value, list | tuple):
        return shlex.quote(f"{value:g}" if isinstance(value, float) else str(value))
    line = io.StringIO()
    csv.writer(line, lineterminator="").writerow(value)
    return shlex.quote(line.getvalue())


def flags(**options: Any) -> str:
    """Spell options for a shell.

    >>> print(flags(exclude=["abs error", "a,b"], row_order=True, missing=["-999"]))
    --exclude 'abs error,"a,b"' --row-order --missing -999
    """
    return " ".join(
        f"--{name.replace('_', '-')}" + ("" if value is True else f" {_word(value)}")
        for name, value in options.items()
    )


def stop(file: str | None, doubts: Sequence[Doubt], options: Mapping[str, Any]) -> DoubtError:
    """Make the error for all of a table's doubts. `options` settle those that they can."""
    place = f"{file}: " if file else ""
    lines = [place + doubts[0].text]
    if len(doubts) > 1:
        lines = [f"{place}{len(doubts)} things are in doubt:", *(f"- {d.text}" for d in doubts)]
    options = {name: list(v) if isinstance(v, tuple) else v for name, v in options.items()}
    if options:
        keywords = ", ".join(f"{name}={value!r}" for name, value in options.items())
        lines += [f"For the likeliest reading, add: {flags(**options)}", f"In Python: {keywords}"]
    error = DoubtError("\n".join(lines))
    error.options = options
    return error
