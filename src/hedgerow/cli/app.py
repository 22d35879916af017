"""The entry point: commands, and the exit status of errors."""

import logging
import signal
import sys
from importlib import import_module
from importlib.util import find_spec
from typing import Annotated

import typer

from hedgerow import __version__
from hedgerow.cli.combine import combine, demo
from hedgerow.cli.terminal import Notes, say
from hedgerow.errors import HedgerowError

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
app.command()(combine)
app.command()(demo)
for _module in ("hedgerow.cli.compare", "hedgerow.cli.learn"):
    if find_spec(_module):
        for _command in import_module(_module).COMMANDS:
            app.command()(_command)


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
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    logging.getLogger("hedgerow").addHandler(Notes())
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, _interrupted)
    try:
        app(prog_name="hedgerow")
    except Exception as error:
        # Numba and import machinery turn a KeyboardInterrupt into errors of their own.
        if signal.getsignal(signal.SIGINT) is signal.SIG_DFL:
            sys.exit(128 + signal.SIGINT)
        if not isinstance(error, HedgerowError):
            raise
        say(f"hedgerow: {error}", sys.stderr)
        sys.exit(2)
