"""`hedgerow learn`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from hedgerow.cli import options as o
from hedgerow.errors import InputError

if TYPE_CHECKING:
    from hedgerow.models.learner import Learner

_LOSSES = "square (the default), absolute, pinball:0.9, logistic or hinge."
_METHODS = "auto (the default), ridge, metagrad, freegrad, adagrad, ..."
File = Annotated[
    Path, typer.Argument(help="CSV, Parquet or LIBSVM; text may be gzipped.", metavar="FILE")
]
Target = Annotated[
    o.Text, o.option("What to predict. Default: y, target or label.", "COLUMN", "Columns")
]
Features = Annotated[o.Text, o.option("What to learn from. Default: the rest.", "A,B", "Columns")]
Exclude = Annotated[o.Text, o.option("Columns that are not features.", "A,B", "Columns")]
Categories = Annotated[o.Text, o.option("Numbers that stand for categories.", "A,B", "Columns")]
Loss = Annotated[o.Text, o.option(_LOSSES, "NAME", "Learning")]
Method = Annotated[o.Text, o.option(_METHODS, "NAME", "Learning")]
Options = Annotated[o.Text, o.option("Settings of a named method.", "A=2,B=1", "Learning")]
Delay = Annotated[
    int | None, o.option("How many latest targets are still unknown.", "N", "Learning")
]
Frozen = Annotated[
    bool,
    typer.Option("--predict", help="Only predict, from --state.", rich_help_panel="Learning"),
]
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


def _resume(state: Path, settings: dict[str, Any]) -> "Learner":
    from hedgerow.models.learner import Learner

    learner = Learner.load(state)
    saved = learner.settings
    asked = Learner(**{"loss": saved.loss, "method": saved.method, **settings}).settings
    for name in settings.keys() - {"delay", "target"}:
        if getattr(saved, name) != getattr(asked, name):
            raise InputError(
                f"{state}: was made with --{name} {getattr(saved, name)}, not"
                f" {getattr(asked, name)}; leave the option out, or start a new state"
            )
    return learner


def learn(
    file: File,
    target: Target = None,
    features: Features = None,
    exclude: Exclude = None,
    categories: Categories = None,
    decimal: o.Decimal = None,
    loss: Loss = None,
    method: Method = None,
    options: Options = None,
    delay: Delay = None,
    predict: Frozen = False,
    state: o.State = None,
    output: Output = None,
    json: o.Json = False,
) -> None:
    """Predict a target from features, row after row, with nothing to scale or tune."""
    from hedgerow.cli.progress import progress
    from hedgerow.models.learner import Learner
    from hedgerow.tables.files import check_writable

    o.check_paths([file], {"--state": state, "--output": output})
    if output:
        check_writable(output)
    if predict and not (state and (output or json)):
        raise InputError("--predict needs a --state to predict from, and --output or --json")
    lists = {"features": features, "exclude": exclude, "categories": categories}
    given: dict[str, Any] = {name: o.split_names(text) for name, text in lists.items()}
    given |= {"loss": loss, "method": method, "options": _options(options)}
    given |= {"delay": delay, "target": target, "decimal": decimal}
    settings = {name: value for name, value in given.items() if value is not None}

    with progress():
        resuming = state is not None and (predict or state.exists())
        learner = _resume(state, settings) if state and resuming else Learner(**settings)
        result = learner.run(file, target, delay=delay, learning=not predict)
        text = result.to_json(rows=output is None) if json else result.summary()
        if output:
            result.write(output)
        if state and not predict:  # Last, so that a run that fails before here can be repeated.
            learner.save(state)
    print(text)


COMMANDS = [learn]
