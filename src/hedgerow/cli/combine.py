"""`hedgerow combine` and `hedgerow demo`."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

from hedgerow.cli import options as o
from hedgerow.cli.job import Outputs, Submission
from hedgerow.cli.terminal import say
from hedgerow.errors import InputError

_LOSSES = "square (the default), absolute, percentage, pinball:0.9, brier or log."
Loss = Annotated[o.Text, o.option(_LOSSES, "NAME", "Learning")]
Method = Annotated[
    o.Text,
    o.option("auto (the default), median, mlpoly, ... or my_module:MyLearner.", "NAME", "Learning"),
]
Context = Annotated[
    o.Text, o.option("Known in advance, such as a promotion or a price.", "A,B", "Columns")
]
Prior = Annotated[o.Text, o.option("Prior masses; other experts have 1.", "A=2,B=1", "Learning")]
Convex = Annotated[
    bool | None, o.switch("--convex", "Keep weights on the simplex, with no offset.", "Learning")
]
Pool = Annotated[
    bool | None,
    o.switch("--pool/--no-pool", "Let series learn from one another (the default).", "Learning"),
]
Baseline = Annotated[
    o.Text,
    o.option("Promise to stay near this column's loss; or mean, median.", "NAME", "Learning"),
]
Tolerance = Annotated[
    float | None, o.option("How far above that loss at most: 0.1 by default.", "SHARE", "Learning")
]
Level = Annotated[o.Text, o.option("Add central intervals, in percent.", "80,95", "Learning")]
Output = Annotated[
    Path | None, o.option("Write the forecasts: .csv, .csv.gz or .parquet.", "FILE", "Output")
]
Weights = Annotated[Path | None, o.option("Write each row's weights and offset.", "FILE", "Output")]
Scores = Annotated[Path | None, o.option("Write the scorecard: MAE, MASE, ...", "FILE", "Output")]
ScoresBy = Annotated[o.Text, o.option("Split it by series, horizon or window.", "A,B", "Output")]
Submit = Annotated[
    Path | None, o.option("Write a hub's files, one a round, to its model-output.", "DIR", "Output")
]
ModelId = Annotated[o.Text, o.option("Our name in those files.", "TEAM-MODEL", "Output")]
LatestRound = Annotated[bool, o.switch("--latest-round", "Write the last round only.", "Output")]
Scheduler = Annotated[
    o.Text, o.option("Spread the series over this Dask cluster, or local.", "ADDRESS", "Learning")
]

DEMO = Path(__file__).parents[1] / "data" / "demo.csv"
DEMO_REPORT = Path("hedgerow-demo.html")


def _submission(folder: Path | None, model_id: str | None, latest: bool) -> Submission | None:
    if folder is None and model_id is None and not latest:
        return None
    if folder is None or model_id is None:
        raise InputError("a submission needs both --submission FOLDER and --model-id TEAM-MODEL")
    from hedgerow.tables.layouts.submission import check_model_id

    check_model_id(model_id)
    return Submission(folder, model_id, latest)


def _needing_all_rows(out: Outputs, options: dict[str, Any]) -> list[str]:
    asked = {
        "--weights": out.weights,
        "--report": out.report,
        "--scores-by": out.scores_by,
        "--submission": out.submission,
        "--outcomes": "outcomes" in options,
    }
    return [name for name, given in asked.items() if given]


def _on_cluster(files: list[Path], scheduler: str, out: Outputs, options: dict[str, Any]) -> None:
    for name in _needing_all_rows(out, options):
        raise InputError(f"{name} cannot be used with --scheduler: no process holds all rows")
    if not (find_spec("dask") and find_spec("distributed")):
        raise InputError('--scheduler needs Dask: pip install "dask[dataframe,distributed]"')
    o.check_paths(files, {"--state": out.state, "--output": out.output, "--scores": out.scores})
    from hedgerow.integrations.cluster import combine_files

    result = combine_files(
        files, scheduler=scheduler, output=out.output, state=out.state, options=options
    )
    if out.scores:
        result.write_scores(out.scores)
    say(result.to_json(rows=False) if out.json else result.summary())


@o.taking(
    **o.COLUMNS,
    context=Context,
    **o.TIMING,
    patience=o.Patience,
    loss=Loss,
    method=Method,
    prior=Prior,
    convex=Convex,
    pool=Pool,
    baseline=Baseline,
    tolerance=Tolerance,
    level=Level,
)
def combine(
    files: o.Files,
    scheduler: Scheduler = None,
    state: o.State = None,
    output: Output = None,
    weights: Weights = None,
    scores: Scores = None,
    scores_by: ScoresBy = None,
    submission: Submit = None,
    model_id: ModelId = None,
    latest_round: LatestRound = False,
    report: o.Report = None,
    json: o.Json = False,
    **options: Any,
) -> None:
    """Combine several forecasts into one, with its weights and a certificate."""
    if scores_by and not scores:
        raise InputError("--scores-by needs a file to write: --scores FILE")
    hub = _submission(submission, model_id, latest_round)
    out = Outputs(state, output, report, json, weights, scores, o.split_names(scores_by) or (), hub)
    prior, level = o.split_masses(options.get("prior")), o.split_levels(options.get("level"))
    settings = o.given(options | {"prior": prior, "level": level})
    if ":" in settings.get("method", ""):
        from hedgerow.experts.registry import imported_method

        settings["method"] = imported_method(settings["method"])
    if scheduler:
        return _on_cluster(files, scheduler, out, settings)
    import hedgerow as hr
    from hedgerow.combining.streaming import stream

    columns = o.split_off(settings, [*o.COLUMNS, "context"])
    with out.working([*files, columns.get("outcomes")]):
        combiner = hr.Combiner.resume(state, **settings)
        needs_all_rows = _needing_all_rows(out, columns) or (json and not output)
        streamable = len(files) == 1 and not needs_all_rows
        if streamable and (
            streamed := stream(combiner.state, files[0], columns, output, not state)
        ):
            combiner.state, result = streamed
            return out.deliver(result, combiner if state else None, written=True)
        if state:
            return out.deliver(combiner.run(files, **columns), combiner)
        settings.pop("patience", None)
        return out.deliver(hr.combine(files, **columns, **settings))


def demo(output: Output = None, report: o.Report = None, json: o.Json = False) -> None:
    """Combine six standard models' forecasts of real series, and write hedgerow-demo.html."""
    if not json:
        say("One-step forecasts of sea temperature, CO2 and US unemployment, by six models.")
        say(f"The same as: hedgerow combine {DEMO} --loss absolute --level 80,95\n")
    report = report or DEMO_REPORT
    combine([DEMO], loss="absolute", level="80,95", output=output, report=report, json=json)
