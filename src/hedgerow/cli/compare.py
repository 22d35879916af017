"""`hedgerow compare`, `hedgerow audit` and `hedgerow shortlist`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from hedgerow.cli import options as o
from hedgerow.cli.job import Outputs

ALARM_STATUS = 3

_LOSSES = (
    "absolute, pinball:0.9, brier, log, accuracy, square or percentage."
    " Default: brier for probabilities, pinball for a hub's quantiles, else absolute."
)
Loss = Annotated[o.Text, o.option(_LOSSES, "NAME", "Test")]
Alpha = Annotated[
    float | None, o.option("The chance of a false finding, ever. Default: 0.05.", "P", "Test")
]
Bounds = Annotated[
    o.Text, o.option("The range of possible outcomes, or scores.", "LOW,HIGH", "Test")
]
By = Annotated[
    o.Text, o.option("mean: the lower mean loss (default). wins: lower more often.", "WAY", "Test")
]
Exact = Annotated[
    bool | None,
    o.switch("--exact/--no-exact", "--no-exact is asymptotic, and needs no bounds.", "Test"),
]
Scores = Annotated[
    bool | None, o.switch("--scores", "The columns are scores per item; higher is better.", "Test")
]
Patience = Annotated[
    int | None,
    o.option("Give up on an outcome after N later times have theirs. Default: 100.", "N", "Timing"),
]
Output = Annotated[
    Path | None, o.option("Write the e-value at each time: .csv or .parquet.", "FILE", "Output")
]
FailOnAlarm = Annotated[
    bool,
    o.switch("--fail-on-alarm", f"Exit with status {ALARM_STATUS} if it is beaten.", "Output"),
]
_with_options = o.taking(
    **o.COLUMNS,
    **o.TIMING,
    patience=Patience,
    loss=Loss,
    alpha=Alpha,
    bounds=Bounds,
    by=By,
    exact=Exact,
    scores=Scores,
    state=o.State,
    output=Output,
    report=o.Report,
    json=o.Json,
)


def _test(files: list[Path], models: list[str], options: dict[str, Any]) -> Any:
    from hedgerow import comparing
    from hedgerow.comparing.question import KINDS

    terms = o.given(options)
    columns = o.split_off(terms, o.COLUMNS)
    out = Outputs(**o.split_off(terms, ("state", "output", "report", "json")))
    with out.working([*files, columns.get("outcomes")]):
        monitor = None
        if out.state is None:
            result = getattr(comparing, KINDS[len(models)])(files, *models, **columns, **terms)
        else:
            monitor = comparing.Monitor.resume(out.state, *models, **terms)
            result = monitor.run(files, **columns)
        out.deliver(result, monitor)
    return result


@_with_options
def compare(
    files: o.Files,
    a: Annotated[str, typer.Argument(help="One forecast column.", metavar="A")],
    b: Annotated[str, typer.Argument(help="The other.", metavar="B")],
    **options: Any,
) -> None:
    """Is A or B the better forecaster? Valid however often you look."""
    _test(files, [a, b], options)


@_with_options
def audit(
    files: o.Files,
    deployed: Annotated[str, typer.Argument(help="The forecast in use.", metavar="DEPLOYED")],
    fail_on_alarm: FailOnAlarm = False,
    **options: Any,
) -> None:
    """Has a challenger been better than the deployed forecaster, and since when?"""
    if _test(files, [deployed], options).alarm and fail_on_alarm:
        raise typer.Exit(ALARM_STATUS)


@_with_options
def shortlist(files: o.Files, **options: Any) -> None:
    """List the forecasters that are not shown to be worse than another."""
    _test(files, [], options)
