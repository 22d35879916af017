"""The entry point: commands, and the exit status of errors."""

import atexit
import codecs
import gc
import logging
import signal
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from hedgerow import __version__
from hedgerow.cli.combine import combine, demo
from hedgerow.cli.compare import audit, compare, shortlist
from hedgerow.cli.learn import learn
from hedgerow.cli.terminal import Notes, escaped, say
from hedgerow.errors import HedgerowError


class _PlainHelp:
    """Shows --help as a flag, without its type."""

    def get_help_option(self, context: Any) -> Any:
        option = super().get_help_option(context)  # type: ignore[misc]
        option.metavar = ""
        return option


class _Command(_PlainHelp, TyperCommand):
    pass


class _Group(_PlainHelp, TyperGroup):
    pass


app = typer.Typer(
    cls=_Group, add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False
)
for _command in (combine, compare, audit, shortlist, learn, demo):
    app.command(cls=_Command)(_command)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"hedgerow {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, metavar="", help="Show the version."),
    ] = False,
) -> None:
    """Predict in sequence with guarantees. Start with: hedgerow demo"""


def _interrupted(number: int, frame: object) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # A second Ctrl-C ends us at once.
    raise KeyboardInterrupt


def main() -> None:
    # The imports make a million lasting objects, and searching them for cycles is slow.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    codecs.register_error("json", escaped)
    sys.stdout.reconfigure(errors="json")  # type: ignore[union-attr]
    logging.getLogger("hedgerow").addHandler(Notes())
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, _interrupted)
    try:
        app(prog_name="hedgerow")
    except Exception as error:
        # Numba and import machinery turn a KeyboardInterrupt into errors of their own.
        if signal.getsignal(signal.SIGINT) is signal.SIG_DFL:
            sys.exit(128 + signal.SIGINT)
        if isinstance(error, MemoryError):
            error = HedgerowError(f"out of memory, so no state was saved: {error}")
        if not isinstance(error, HedgerowError):
            raise
        say(f"hedgerow: {error}", sys.stderr)
        sys.exit(2)
