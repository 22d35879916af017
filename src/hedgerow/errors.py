"""The errors that hedgerow raises on purpose."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any


class HedgerowError(Exception):
    """Something the user can put right; the message says what."""


class InputError(HedgerowError, ValueError):
    """A table, array or option that cannot be used. Nothing was learned from it."""


class DoubtError(InputError):
    """A table whose meaning is not plain. The message lists every doubt.

    `options` holds the keywords that give the likeliest reading. Check them before you use them.
    """

    options: dict[str, Any]


class StateError(HedgerowError, ValueError):
    """A saved state that cannot be read or written. The file is left as it was."""


class StateConflictError(StateError):
    """Another job has changed the saved state since this one loaded it."""


def listed(names: Iterable[object], most: int = 8) -> str:
    """Quote the first few names for a message."""
    quoted = [repr(name) for name in names]
    rest = f" and {len(quoted) - most:,} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def suggestion(name: str, choices: Iterable[str]) -> str:
    """Say which of `choices` a misspelt name may mean, or else list them."""
    choices = list(choices)
    close = get_close_matches(name, choices, n=1)
    return f"did you mean {close[0]!r}?" if close else f"choose from {listed(choices, 20)}"
