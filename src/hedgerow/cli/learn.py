"""`hedgerow learn`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from hedgerow.cli import options as o
from hedgerow.cli.job import Outputs
from hedgerow.errors import InputError

_LOSSES = "square (the default), absolute, pinball:0.9, logistic or hinge."
_METHODS = "auto (the default), linear, ridge, metagrad, freegrad, adagrad, ..."
_FILES = "CSV, Excel, Parquet or LIBSVM files, a folder, or - for standard input."
Files = Annotated[list[Path], typer.Argument(help=_FILES, metavar="FILE")]
Target = Annotated[
    o.Text, o.option("What to predict. Default: y, target or label.", "COLUMN", "Columns")
]
Features = Annotated[o.Text, o.option("What to learn from. Default: the rest.", "A,B", "Columns")]
Exclude = Annotated[o.Text, o.option("Columns that are not features.", "A,B", "Columns")]
Categories = Annotated[o.Text, o.option("Numbers that stand for categories.", "A,B", "Columns")]
Text = Annotated[o.Text, o.option("Free text, however short its cells.", "A,B", "Columns")]
Weights = Annotated[o.Text, o.option("How much each row counts.", "COLUMN", "Columns")]
RowOrder = Annotated[
    bool | None, o.switch("--row-order", "Labels did arrive in blocks; go on.", "Columns")
]
Loss = Annotated[o.Text, o.option(_LOSSES, "NAME", "Learning")]
Method = Annotated[o.Text, o.option(_METHODS, "NAME", "Learning")]
Options = Annotated[o.Text, o.option("Settings of a named method.", "A=2,B=1", "Learning")]
Delay = Annotated[
    int | None, o.option("How many latest targets are still unknown.", "N", "Learning")
]
Frozen = Annotated[bool, o.switch("--predict", "Only predict, from --state.", "Learning")]
Output = Annotated[
    Path | None, o.option("Write the predictions: .csv, .csv.gz or .parquet.", "FILE", "Output")
]


def _options(text: str | None) -> dict[str, Any] | None:
    if text is None:
        return None
    options: dict[str, Any] = {}
    for entry in o.split_names(text) or []:
        name, equals, given = map(str.strip, entry.partition("="))
        if not equals:
            raise InputError(f"--options: {entry!r} is not NAME=VALUE, as in penalty=10")
        try:
            options[name] = float(given)
        except ValueError:
            options[name] = given
    return options


@o.taking(
    target=Target,
    features=Features,
    exclude=Exclude,
    categories=Categories,
    text=Text,
    weights=Weights,
    row_order=RowOrder,
    sheet=o.Sheet,
    encoding=o.Encoding,
    decimal=o.Decimal,
    loss=Loss,
    method=Method,
    options=Options,
    delay=Delay,
)
def learn(
    files: Files,
    predict: Frozen = False,
    state: o.State = None,
    output: Output = None,
    report: o.Report = None,
    json: o.Json = False,
    **given: Any,
) -> None:
    """Predict a target from features, row after row, with nothing to scale or tune."""
    from hedgerow.learning.learner import Learner

    if predict and not (state and (output or json)):
        raise InputError("--predict needs a --state to predict from, and --output or --json")
    text = o.split_names(given["text"])
    settings = o.given(given | {"options": _options(given["options"]), "text": text})
    reading = o.split_off(settings, ("sheet", "encoding"))
    out = Outputs(state, output, report, json)
    with out.working(files):
        if state and predict and not state.exists():
            raise InputError(f"{state}: cannot be read: there is no such state to predict from")
        learner = Learner.resume(state, **settings)
        result = learner.run(
            files, given["target"], delay=given["delay"], learning=not predict, **reading
        )
        out.deliver(result, learner if state and not predict else None)
