"""The options that commands share."""

import csv
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from hedgerow.errors import InputError


def option(text: str, metavar: str, panel: str) -> Any:
    return typer.Option(help=text, metavar=metavar, rich_help_panel=panel, show_default=False)


def switch(names: str, text: str, panel: str) -> Any:
    return typer.Option(names, help=text, metavar="", rich_help_panel=panel, show_default=False)


def _column(text: str, metavar: str = "COLUMN") -> Any:
    return option(text, metavar, "Columns")


Text = str | None
_FILES = "CSV, Excel or Parquet files, a folder of them, or - for standard input."
Files = Annotated[list[Path], typer.Argument(help=_FILES, metavar="FILE...", show_default=False)]
File = Annotated[Path, typer.Argument(help="CSV, gzipped CSV or Parquet.", metavar="FILE")]
Target = Annotated[Text, _column("The outcome. Default: y.")]
Time = Annotated[Text, _column("The time being forecast. Default: time, ds or date.")]
Series = Annotated[Text, _column("What names a series. Default: series or unique_id.", "A,B")]
Id = Annotated[Text, _column("What tells apart several events at one time.")]
Experts = Annotated[Text, _column("The forecasts. Default: all other numeric columns.", "A,B")]
Exclude = Annotated[Text, _column("Columns that are not forecasts.", "A,B")]
DateFormat = Annotated[Text, _column("How dates are written, as in %d/%m/%Y.", "LAYOUT")]
Decimal = Annotated[Text, _column("The decimal mark, a dot or a comma.", "MARK")]
Issued = Annotated[
    Text, option("When each forecast was made. Default: issued or cutoff.", "COLUMN", "Timing")
]
Delay = Annotated[
    Text, option("How many latest outcomes are still unknown, or a duration: 2d.", "N", "Timing")
]
Block = Annotated[Text, option("A period that is forecast all at once: 1d.", "PERIOD", "Timing")]
Patience = Annotated[
    int | None,
    option("A pending row expires after N later outcomes. Default: 500.", "N", "Timing"),
]
State = Annotated[
    Path | None, option("Go on from this state, if it exists, and save to it.", "PATH", "Output")
]
Report = Annotated[Path | None, option("Write a page of charts: .html.", "FILE", "Output")]
Json = Annotated[bool, switch("--json", "Print the result as JSON.", "Output")]

COLUMNS = {
    "target": Target,
    "time": Time,
    "series": Series,
    "experts": Experts,
    "exclude": Exclude,
    "id": Id,
    "date_format": DateFormat,
    "decimal": Decimal,
    "issued": Issued,
}
TIMING = {"delay": Delay, "block": Block}
_NAME_LISTS = ("series", "experts", "exclude", "features", "categories")

Command = Callable[..., None]


def taking(**options: Any) -> Callable[[Command], Command]:
    """Show Typer these options, all None by default, in place of a command's `**options`."""

    def decorate(command: Command) -> Command:
        *own, _ = inspect.signature(command).parameters.values()
        keyword = inspect.Parameter.KEYWORD_ONLY
        required = [parameter for parameter in own if parameter.default is parameter.empty]
        added = [
            inspect.Parameter(name, keyword, default=None, annotation=annotation)
            for name, annotation in options.items()
        ]
        rest = [parameter.replace(kind=keyword) for parameter in own[len(required) :]]
        command.__signature__ = inspect.Signature([*required, *added, *rest])  # type: ignore[attr-defined]
        return command

    return decorate


def given(options: dict[str, Any]) -> dict[str, Any]:
    """Keep the options that the user gave, with lists of names split."""
    return {
        name: split_names(value) if name in _NAME_LISTS else value
        for name, value in options.items()
        if value is not None
    }


def split_off(options: dict[str, Any], names: Any) -> dict[str, Any]:
    """Take the named options out of `options`."""
    return {name: options.pop(name) for name in names if name in options}


def split_names(text: str | None) -> list[str] | None:
    """Split at commas. A name that holds a comma goes in double quotes, as in CSV."""
    if text is None:
        return None
    fields = next(csv.reader([text.replace("\n", " ")], skipinitialspace=True), [])
    return [name.strip() for name in fields if name.strip()]


def split_masses(text: str | None) -> dict[str, float] | None:
    if text is None:
        return None
    masses = {}
    for entry in split_names(text) or []:
        name, _, mass = entry.rpartition("=")
        try:
            masses[name.strip() or entry] = float(mass if name else "")
        except ValueError:
            raise InputError(f"--prior: {entry!r} is not NAME=NUMBER, as in A=2,B=1") from None
    return masses


def check_paths(inputs: list[Path], outputs: dict[str, Path | None]) -> None:
    """Refuse to write over an input, or to write two things to one file."""
    taken = dict.fromkeys(inputs, "the input")
    for name, path in outputs.items():
        if path is None:
            continue
        for other, role in taken.items():
            exist = path.exists() and other.exists()
            if path.samefile(other) if exist else path.resolve() == other.resolve():
                raise InputError(f"{path}: {name} would overwrite {role}")
        if not path.resolve().parent.is_dir():
            raise InputError(f"{path}: cannot be written: its folder does not exist")
        taken[path] = name
