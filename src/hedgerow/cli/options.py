"""The options that commands share."""

import csv
import inspect
from collections.abc import Callable, Iterable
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
Files = Annotated[list[Path], typer.Argument(help=_FILES, metavar="FILE", show_default=False)]
Target = Annotated[Text, _column("The outcome. Default: y, actual, y_true or observed.")]
Time = Annotated[Text, _column("The time being forecast. Default: time, ds or date.", "A,B")]
Series = Annotated[Text, _column("What names a series. Default: series or unique_id.", "A,B")]
Id = Annotated[Text, _column("What tells apart several events at one time.")]
Experts = Annotated[Text, _column("The forecasts. Default: all other numeric columns.", "A,B")]
Exclude = Annotated[Text, _column("Columns or models to leave out; * matches any text.", "A,B")]
DateFormat = Annotated[Text, option("How dates are written: %d/%m/%Y.", "LAYOUT", "Input")]
Decimal = Annotated[Text, option("The decimal mark, a dot or a comma.", "MARK", "Input")]
Model = Annotated[Text, _column("In a long table, the expert's name. Default: model.")]
Value = Annotated[Text, _column("In a long table, the forecast. Default: value.")]
Outcomes = Annotated[Path | None, option("Outcomes, by time and series.", "FILE", "Input")]
Sheet = Annotated[Text, option("A workbook's sheet, by name or number.", "NAME", "Input")]
Encoding = Annotated[
    Text, option("If neither Unicode nor Windows-1252, as in cp1251.", "NAME", "Input")
]
Issued = Annotated[
    Text, option("When each forecast was made. Default: issued or cutoff.", "COLUMN", "Timing")
]
Delay = Annotated[
    Text, option("Latest outcomes still unknown: 0 for one step ahead, 6, or 2d.", "N", "Timing")
]
Fold = Annotated[Text, option("Marks folds that were each forecast at once.", "COLUMN", "Timing")]
Horizon = Annotated[Text, option("How many steps ahead each row looks.", "COLUMN", "Timing")]
Step = Annotated[Text, option("The length of one such step: 1w.", "PERIOD", "Timing")]
Published = Annotated[Text, option("When each outcome became known.", "COLUMN", "Timing")]
RowOrder = Annotated[
    bool | None, switch("--row-order", "There is no time; the rows are in order.", "Columns")
]
Interval = Annotated[
    float | None, option("The level of intervals such as yhat_lower: 80.", "PERCENT", "Columns")
]
Where = Annotated[
    Text, option("Keep the rows with, or without, these values.", "A=1,B!=x", "Input")
]
Missing = Annotated[Text, option("Further spellings of an empty cell.", "ND,-999", "Input")]
Spelling = Annotated[
    Text, option("Labels that differ only in letter case: merge or keep.", "RULE", "Input")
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
    "model": Model,
    "value": Value,
    "row_order": RowOrder,
    "interval": Interval,
    "outcomes": Outcomes,
    "where": Where,
    "missing": Missing,
    "spelling": Spelling,
    "sheet": Sheet,
    "encoding": Encoding,
    "date_format": DateFormat,
    "decimal": Decimal,
    "issued": Issued,
    "fold": Fold,
    "horizon": Horizon,
    "step": Step,
    "published": Published,
}
TIMING = {"delay": Delay, "block": Block}
_NAME_LISTS = (
    *("time", "series", "experts", "exclude", "context", "where", "missing"),
    *("features", "categories"),
)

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


def split_levels(text: str | None) -> list[float] | None:
    try:
        return None if text is None else [float(own) for own in text.replace("%", "").split(",")]
    except ValueError:
        raise InputError(f"--level: {text!r} is no list of percentages, such as 80,95") from None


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


def check_paths(inputs: Iterable[Path | None], outputs: dict[str, Path | None]) -> None:
    """Refuse to write over an input, or to write two things to one file."""
    paths = list(filter(None, inputs))
    if paths.count(Path("-")) > 1:
        raise InputError("standard input can be read only once")
    taken = dict.fromkeys(paths, "the input")
    for name, path in outputs.items():
        if path is None:
            continue
        for other, role in taken.items():
            exist = path.exists() and other.exists()
            if path.samefile(other) if exist else path.resolve() == other.resolve():
                raise InputError(f"{path}: {name} would overwrite {role}")
            # The next run would read it as input, or this one has already.
            inside = role == "the input" and path.resolve().is_relative_to(other.resolve())
            if inside and path.suffix not in ("", ".json", ".html"):
                raise InputError(f"{path}: {name} would be written into the input folder")
        if not path.resolve().parent.is_dir():
            raise InputError(f"{path}: cannot be written: its folder does not exist")
        taken[path] = name
