"""`hedgerow combine` and `hedgerow demo`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from hedgerow.cli import options as o
from hedgerow.errors import InputError

if TYPE_CHECKING:
    from hedgerow import Combiner

_LOSSES = "square (the default), absolute, percentage, pinball:0.9, brier or log."
Loss = Annotated[o.Text, o.option(_LOSSES, "NAME", "Learning")]
Method = Annotated[
    o.Text, o.option("auto (the default), squint, hedge, mlpoly, ...", "NAME", "Learning")
]
Prior = Annotated[o.Text, o.option("Prior masses; other experts have 1.", "A=2,B=1", "Learning")]
Convex = Annotated[
    bool | None, o.switch("--convex", "Keep weights on the simplex, with no offset.", "Learning")
]
Pool = Annotated[
    bool | None,
    o.switch("--pool/--no-pool", "Let series learn from one another (the default).", "Learning"),
]
Output = Annotated[
    Path | None, o.option("Write the forecasts: .csv, .csv.gz or .parquet.", "FILE", "Output")
]
Weights = Annotated[Path | None, o.option("Write each row's weights and offset.", "FILE", "Output")]

DEMO = Path(__file__).parents[1] / "data" / "demo.csv"


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _resume(state: Path, settings: dict[str, Any]) -> "Combiner":
    from hedgerow import Combiner

    combiner = Combiner.load(state)
    saved, asked = asdict(combiner.settings), asdict(Combiner(**settings).settings)
    for name in settings:
        if saved[name] != asked[name]:
            raise InputError(
                f"{state}: was made with --{name} {saved[name]}, not {asked[name]}; leave the"
                " option out, or start a new state"
            )
    return combiner


def combine(
    file: o.File,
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
    patience: o.Patience = None,
    loss: Loss = None,
    method: Method = None,
    prior: Prior = None,
    convex: Convex = None,
    pool: Pool = None,
    state: o.State = None,
    output: Output = None,
    weights: Weights = None,
    json: o.Json = False,
) -> None:
    """Combine several forecasts into one, with its weights and a certificate."""
    import hedgerow as hr
    from hedgerow.cli.progress import progress
    from hedgerow.tables.files import check_writable

    o.check_paths([file], {"--state": state, "--output": output, "--weights": weights})
    for path in filter(None, (output, weights)):
        check_writable(path)
    columns = _given(target=target, time=time, id=id, issued=issued)
    columns |= _given(date_format=date_format, decimal=decimal, series=o.split_names(series))
    columns |= _given(experts=o.split_names(experts), exclude=o.split_names(exclude))
    settings = _given(
        loss=loss, method=method, prior=o.split_masses(prior), delay=delay, block=block
    )

    settings |= _given(convex=convex, pool=pool)

    with progress():
        if state is None:
            result = hr.combine(file, **columns, **settings)
        else:
            settings |= _given(patience=patience)
            combiner = _resume(state, settings) if state.exists() else hr.Combiner(**settings)
            result = combiner.run(file, **columns)
        text = result.to_json(rows=output is None) if json else result.summary()
        if output:
            result.write(output)
        if weights:
            result.write_weights(weights)
        if state:  # Last, so that a run that fails before here can simply be repeated.
            combiner.save(state)
    print(text)


def demo(output: Output = None, json: o.Json = False) -> None:
    """Combine six standard models' forecasts of real series, bundled with hedgerow."""
    if not json:
        print("One-step forecasts of sea temperature, CO2 and US unemployment, by six models.")
        print(f"The same as: hedgerow combine {DEMO} --loss absolute\n")
    combine(DEMO, loss="absolute", output=output, json=json)
