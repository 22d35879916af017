"""The entry point: commands, and the exit status of errors."""

import sys
from importlib import import_module
from importlib.util import find_spec
from typing import Annotated

import typer

from hedgerow import __version__
from hedgerow.cli.combine import combine, demo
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
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Predict in sequence with guarantees. Start with: hedgerow demo"""


def main() -> None:
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app(prog_name="hedgerow")
    except HedgerowError as error:
        print(f"hedgerow: {error}", file=sys.stderr)
        sys.exit(2)
