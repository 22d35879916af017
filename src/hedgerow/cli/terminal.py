"""Print text that may hold users' names, without letting it drive the terminal."""

import json
import logging
import re
import sys
from typing import TextIO

# Control characters but the line feed, and the marks that reverse the direction of text.
_CONTROLS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def say(text: str, stream: TextIO | None = None) -> None:
    r"""Print with control characters escaped as in JSON, so that JSON keeps its meaning.

    >>> say("\x1b[2J")
    \u001b[2J
    """
    print(_CONTROLS.sub(lambda found: f"\\u{ord(found[0]):04x}", text), file=stream, flush=True)


def escaped(error: UnicodeError) -> tuple[str, int]:
    """Spell as JSON does the characters that a stream's encoding lacks."""
    assert isinstance(error, UnicodeEncodeError)
    return json.dumps(error.object[error.start : error.end])[1:-1], error.end


class Notes(logging.Handler):
    """Shows the library's notes on standard error, each once."""

    def __init__(self) -> None:
        super().__init__()
        self.shown: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if (text := record.getMessage()) not in self.shown:
            self.shown.add(text)
            say(f"hedgerow: note: {text}", sys.stderr)
