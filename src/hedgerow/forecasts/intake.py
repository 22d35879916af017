"""Read one of a job's tables, and check that it fits the earlier ones."""

from typing import Any

from hedgerow.errors import InputError
from hedgerow.forecasts.ledger import Ledger, Shape
from hedgerow.losses import PROBABILITY_LOSSES
from hedgerow.tables.columns import ColumnOptions
from hedgerow.tables.forecast_table import Expectation, ForecastTable, read_forecast_table
from hedgerow.tables.timing import Timing


def optional_names(earlier: ColumnOptions) -> list[str]:
    """List what earlier tables had that today's may lack: outcomes or forecasts may come alone."""
    named = [earlier.target, earlier.issued, *(earlier.experts or ()), *(earlier.exclude or ())]
    return [name for name in named if name]


def read_for_job(
    given: Any,
    options: ColumnOptions,
    earlier: ColumnOptions,
    ledger: Ledger | None,
    loss: str,
    timing: Timing,
    needs_target: bool,
) -> ForecastTable:
    """`earlier` and `ledger` are the job's options and ledger so far; None before its first run."""
    expect = Expectation(loss in PROBABILITY_LOSSES, needs_target)
    if ledger is not None:
        expect = expect._replace(
            experts=ledger.experts, classes=ledger.shape.classes, may_lack=optional_names(earlier)
        )
    table = read_forecast_table(given, options, expect)
    today, source = Shape.of(table), table.source
    shape = today if ledger is None else ledger.shape
    if today.kind != shape.kind and len(table.outcome):
        cause = f"it holds {today.kind}, but earlier tables held {shape.kind}"
        raise source.error(cause, table.layout.time)
    for key in ("series", "issued", "id"):
        now, then = getattr(today, key), getattr(shape, key)
        if now != then and not (key == "issued" and then and not table.advised.any()):
            which = "earlier tables had" if then > now else "earlier tables did not have"
            raise source.error(f"{which} a column for --{key}, and all must be alike")
    try:
        timing.check(shape.kind, shape.issued)
    except InputError as error:
        raise source.error(str(error), table.layout.time) from None
    return table
