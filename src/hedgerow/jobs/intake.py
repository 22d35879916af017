"""Read one of a job's tables, and check that it fits the earlier ones."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from hedgerow.errors import InputError
from hedgerow.jobs.ledger import Ledger, Shape
from hedgerow.tables.arranging import Request
from hedgerow.tables.forecast_table import ForecastTable, Level
from hedgerow.tables.layouts.outcomes import Remembered
from hedgerow.tables.reader import Reader
from hedgerow.tables.standard import StandardTable
from hedgerow.tables.times import INSTANT
from hedgerow.tables.timing import Timing


def _remembered(ledger: Ledger) -> Remembered:
    rows = ledger.rows
    ids = ledger.id_labels.gather(rows.id[:, 0]) if ledger.shape.id else None
    series = ledger.series_labels.gather(rows.series)
    return Remembered(series, ids, rows.time[:, INSTANT], rows.outcome)


def after(ledgers: Mapping[Level, Ledger], request: Request) -> Request:
    """Add to a request what a job's ledgers, if it has any, know of its earlier tables."""
    if not ledgers:
        return request
    ledger, experts = next(iter(ledgers.values())), {at: own.experts for at, own in ledgers.items()}
    return request._replace(
        expect=request.expect._replace(experts=experts, classes=ledger.shape.classes),
        series=ledger.series_labels,
        remembered=partial(_remembered, ledger),
    )


def _check_fit(table: ForecastTable, advised: bool, shape: Shape, timing: Timing) -> None:
    today, source = Shape.of(table), table.source
    if today.kind != shape.kind and len(table.outcome):
        cause = f"it holds {today.kind}, but earlier tables held {shape.kind}"
        raise source.error(cause, table.layout.time)
    for key in ("series", "issued", "id"):
        now, then = getattr(today, key), getattr(shape, key)
        if now != then and not (key == "issued" and then and not advised):
            which = "earlier tables had" if then > now else "earlier tables did not have"
            usual = " (such as 'cutoff')" if key == "issued" else ""
            raise source.error(f"{which} a column for --{key}{usual}, and all must be alike")
    try:
        timing.check(shape.kind, shape.issued)
    except InputError as error:
        raise source.error(str(error), table.layout.time) from None


def read_for_job(
    reader: Reader,
    given: Any,
    outcomes: Any,
    changes: Mapping[str, Any],
    ledgers: Mapping[Level, Ledger],
    request: Request,
) -> tuple[Reader, StandardTable]:
    """Return the job's next reader, and the table. `changes` gives table options anew."""
    reader, table = reader.read(given, outcomes, changes, after(ledgers, request))
    shape = next((ledger.shape for ledger in ledgers.values()), Shape.of(table.first))
    advised = any(own.advised.any() for own in table.levels.values())
    _check_fit(table.first, advised, shape, table.timing)
    return reader, table
