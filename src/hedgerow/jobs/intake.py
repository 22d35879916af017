"""Read one of a job's tables, and check that it fits the earlier ones."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from hedgerow.errors import InputError
from hedgerow.jobs.ledger import Ledger, Shape
from hedgerow.losses import PROBABILITY_LOSSES
from hedgerow.tables.columns import ColumnOptions, find_layout
from hedgerow.tables.forecast_table import (
    Expectation,
    ForecastTable,
    open_source,
    read_forecast_table,
)
from hedgerow.tables.grids import hub_layout, is_hub
from hedgerow.tables.outcomes import TIME_NAMES, Remembered, Roles, with_outcomes
from hedgerow.tables.reshaping import reshaped
from hedgerow.tables.several import is_paths, read_files
from hedgerow.tables.source import Source, from_frame
from hedgerow.tables.times import INSTANT
from hedgerow.tables.timing import Timing

_TOLD = "outcomes/"


def optional_names(earlier: ColumnOptions) -> list[str]:
    """List what earlier tables had that today's may lack: outcomes or forecasts may come alone."""
    named = [earlier.target, earlier.issued, *(earlier.experts or ()), *(earlier.exclude or ())]
    return [name for name in named if name]


class Past(NamedTuple):
    """What a job knows from its earlier tables."""

    options: ColumnOptions
    ledger: Ledger | None
    habits: Mapping[str, str]
    hub: bool = False


def _remembered(ledger: Ledger) -> Remembered:
    rows = ledger.rows
    ids = ledger.id_labels.gather(rows.id[:, 0]) if ledger.shape.id else None
    series = ledger.series_labels.gather(rows.series)
    return Remembered(series, ids, rows.time[:, INSTANT], rows.outcome)


def _open_outcomes(given: Any, options: ColumnOptions) -> Source:
    if not is_paths(given):
        return from_frame(given)
    times = (*filter(None, [options.time]), *TIME_NAMES)
    reading = options.reading._replace(landmarks=times, times=times, sheet=None, keys=None)
    return read_files(given, reading)


def assemble(given: Any, outcomes: Any, options: ColumnOptions, past: Past) -> Source:
    """Open a run's input as one table, wide or a hub's, that holds the outcomes too."""
    source = open_source(given, options)
    source = replace(source, habits={**past.habits, **source.habits})
    may_lack = None if past.ledger is None else optional_names(past.options)
    hub = past.hub or is_hub(source)
    if not hub:
        source = reshaped(source, options, may_lack)
    if outcomes is None:
        return source
    if hub:
        found, _, series = hub_layout(source, options)
        target = found["target"] or options.target or "observation"
        roles = Roles(str(found["time"]), series, options.id, target, shared=True)
    else:
        layout = find_layout(source, options, [*(may_lack or ()), options.target or ""])
        target = layout.target or options.target or "y"
        roles = Roles(layout.time, layout.series, layout.id, target, bool(layout.issued))
    # The outcomes may come from another system, so they have habits of their own.
    own = {n.removeprefix(_TOLD): h for n, h in past.habits.items() if n.startswith(_TOLD)}
    told = replace(_open_outcomes(outcomes, options), habits=own)
    held = None if past.ledger is None else _remembered(past.ledger)
    source = with_outcomes(source, told, roles, options, held)
    source.habits.update({_TOLD + name: habit for name, habit in own.items()})
    return source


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
            usual = " (such as 'cutoff')" if key == "issued" else ""
            raise source.error(f"{which} a column for --{key}{usual}, and all must be alike")
    try:
        timing.check(shape.kind, shape.issued)
    except InputError as error:
        raise source.error(str(error), table.layout.time) from None
    return table
