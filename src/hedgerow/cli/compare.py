"""`hedgerow compare`, `hedgerow audit` and `hedgerow shortlist`."""

import inspect
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from hedgerow.cli import options as o
from hedgerow.errors import InputError, listed

if TYPE_CHECKING:
    from hedgerow.forecasts.comparison import Monitor

ALARM_STATUS = 3

_LOSSES = (
    "absolute, pinball:0.9, brier or log; with --bounds also square or percentage."
    " Default: brier for probabilities, else absolute."
)
Loss = Annotated[o.Text, o.option(_LOSSES, "NAME", "Test")]
Alpha = Annotated[
    float | None, o.option("The chance of a false finding, ever. Default: 0.05.", "P", "Test")
]
Bounds = Annotated[o.Text, o.option("The range of possible outcomes.", "LOW,HIGH", "Test")]
Patience = Annotated[
    int | None,
    o.option("Give up on an outcome after N later times have theirs. Default: 100.", "N", "Timing"),
]
Output = Annotated[
    Path | None, o.option("Write the e-value at each time: .csv or .parquet.", "FILE", "Output")
]
FailOnAlarm = Annotated[
    bool,
    typer.Option(
        "--fail-on-alarm",
        help=f"Exit with status {ALARM_STATUS} if the model is beaten.",
        rich_help_panel="Output",
    ),
]


def _resume(state: Path, models: list[str], terms: dict[str, Any]) -> "Monitor":
    from hedgerow.forecasts.comparison import Monitor

    monitor = Monitor.load(state)
    saved, asked = asdict(monitor.question), asdict(Monitor(*models, **terms).question)
    if saved["models"] != asked["models"]:
        question = f"{monitor.question.kind} {listed(saved['models'])}".strip()
        raise InputError(f"{state}: was made to {question}; start a new state for a new question")
    for name in terms:
        if saved[name] != asked[name]:
            raise InputError(
                f"{state}: was made with --{name} {saved[name]}, not {asked[name]}; leave the"
                " option out, or start a new state"
            )
    return monitor


def _test(
    file: Path,
    models: list[str],
    *,
    target: o.Target = None,
    time: o.Time = None,
    series: o.Series = None,
    experts: o.Experts = None,
    exclude: o.Exclude = None,
    id: o.Id = None,
    date_format: o.DateFormat = None,
    decimal: o.Decimal = None,
    issued: o.Issued = None,
    delay: o.Delay = None,
    block: o.Block = None,
    patience: Patience = None,
    loss: Loss = None,
    alpha: Alpha = None,
    bounds: Bounds = None,
    state: o.State = None,
    output: Output = None,
    json: o.Json = False,
) -> Any:
    """Run a test and print it. The keyword arguments are the options of all three commands."""
    given = {name: value for name, value in locals().items() if value is not None}
    from hedgerow.cli.progress import progress
    from hedgerow.forecasts import comparison
    from hedgerow.forecasts.comparison.question import KINDS, Question
    from hedgerow.tables.columns import ColumnOptions
    from hedgerow.tables.files import check_writable

    o.check_paths([file], {"--state": state, "--output": output})
    if output:
        check_writable(output)
    del given["models"]
    given |= {n: o.split_names(given[n]) for n in given.keys() & {"series", "experts", "exclude"}}
    columns, terms = (
        {name: given[name] for name in given.keys() & kind.__dataclass_fields__}
        for kind in (ColumnOptions, Question)
    )
    with progress():
        if state is None:
            result = getattr(comparison, KINDS[len(models)])(file, *models, **columns, **terms)
        else:
            start = comparison.Monitor
            monitor = _resume(state, models, terms) if state.exists() else start(*models, **terms)
            result = monitor.run(file, **columns)
        text = result.to_json(rows=output is None) if json else result.summary()
        if output:
            result.write(output)
        if state:  # Last, so that a run that fails before here can simply be repeated.
            monitor.save(state)
    print(text)
    return result


def _with_shared_options(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the options of `_test` in place of the command's `**options`."""
    *own, _ = inspect.signature(command).parameters.values()
    shared = [p for p in inspect.signature(_test).parameters.values() if p.kind == p.KEYWORD_ONLY]
    command.__signature__ = inspect.Signature([*own, *shared])  # type: ignore[attr-defined]
    return command


@_with_shared_options
def compare(
    file: o.File,
    a: Annotated[str, typer.Argument(help="One forecast column.", metavar="A")],
    b: Annotated[str, typer.Argument(help="The other.", metavar="B")],
    **options: Any,
) -> None:
    """Is A or B the better forecaster? Valid however often you look."""
    _test(file, [a, b], **options)


@_with_shared_options
def audit(
    file: o.File,
    deployed: Annotated[str, typer.Argument(help="The forecast in use.", metavar="DEPLOYED")],
    fail_on_alarm: FailOnAlarm = False,
    **options: Any,
) -> None:
    """Is any challenger better than the deployed forecaster, and which?"""
    if _test(file, [deployed], **options).alarm and fail_on_alarm:
        raise typer.Exit(ALARM_STATUS)


@_with_shared_options
def shortlist(file: o.File, **options: Any) -> None:
    """List the forecasters that no other has been shown to beat."""
    _test(file, [], **options)


COMMANDS = [compare, audit, shortlist]
