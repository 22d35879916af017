"""Read the forecasts of a table that has a row per event and a column per expert."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from hedgerow.errors import listed
from hedgerow.numerics.arrays import Floats
from hedgerow.tables.cells import is_text, mostly_numbers, parse_numbers
from hedgerow.tables.doubts import Doubt, ask, flags
from hedgerow.tables.forecast_table import (
    CHOOSE,
    Expectation,
    ForecastTable,
    Level,
    check_levels,
    refuse_words,
    split_classes,
    with_forecasts,
    without_forecasts,
)
from hedgerow.tables.keys import Keys, read_keys
from hedgerow.tables.options import TableOptions
from hedgerow.tables.roles.columns import KeyColumns, select
from hedgerow.tables.roles.labels import label_codes, label_doubts, non_labels
from hedgerow.tables.roles.non_forecasts import CALENDAR, non_forecasts
from hedgerow.tables.roles.quantile_columns import (
    LOWER,
    UPPER,
    Quantile,
    bound_level,
    quantile_columns,
)
from hedgerow.tables.source import Source
from hedgerow.tables.times import columns_of_dates

_USUAL_WIDTHS = np.array([50.0, 80.0, 90.0, 95.0])


class WideForecasts(NamedTuple):
    levels: dict[Level, ForecastTable]
    roles: dict[str, str]  # Of the columns that hold forecasts.
    calendar: list[str]  # Columns that only repeat a part of the time.


def _chosen(
    source: Source, columns: KeyColumns, options: TableOptions, expect: Expectation
) -> tuple[list[str], dict[str, Quantile]]:
    """Return the columns that may hold point forecasts, and those that hold quantiles."""
    everything, used = source.frame.columns, columns.used
    rest = [name for name in everything if name not in used]
    # A column that was named, or that the job already has as an expert, is a point forecast.
    points = {*options.experts, *expect.named, *expect.experts.get(None, ())}
    quantiles = {n: q for n, q in quantile_columns(source, rest).items() if n not in points}
    quantiles = {} if expect.labels or expect.scores else quantiles
    names = [n for n in everything if n not in quantiles] + [q.model for q in quantiles.values()]
    chosen = select(source, options.experts, names, "experts", expect.may_lack)
    chosen = chosen if options.experts else [n for n in names if n not in source.index_columns]
    excluded = set(
        select(source, options.exclude, [*everything, *names], "exclude", expect.may_lack)
    )
    kept, present = set(chosen) - excluded, set(rest) - quantiles.keys()
    return (
        [name for name in dict.fromkeys(chosen) if name in kept and name in present],
        {name: q for name, q in quantiles.items() if q.model in kept and name not in excluded},
    )


def _numbers(
    source: Source, names: list[str], target: str | None, sure: set[str], options: TableOptions
) -> tuple[dict[str, Floats], tuple[pl.Series, pl.Series | None]]:
    """Return those columns that hold numbers, and the target's numbers with its faults.

    The `sure` ones must hold numbers.
    """
    frame, readable = source.frame, []
    for name in [*names, *filter(None, [target])]:
        column = frame[name]
        if column.dtype.is_numeric() or is_text(column) or column.dtype in (pl.Boolean, pl.Null):
            readable.append(name)
        elif name in sure or name == target:
            raise source.error(f"it holds {column.dtype}, not numbers", name)
    numbers, faults = parse_numbers(source, readable, options.decimal)
    values = {}
    for name in readable[: -1 if target else None]:
        if name not in faults:
            if not name.startswith("Unnamed: ") or numbers[name].is_not_nan().any():
                values[name] = numbers[name].to_numpy()
        elif name in sure or (mostly_numbers(frame[name]) and not columns_of_dates(frame, [name])):
            refuse_words(source, name, faults[name], f"; correct it, or {CHOOSE}")
    if target:
        return values, (numbers[target], faults.get(target))
    unknown = pl.repeat(None, frame.height, dtype=pl.Float64, eager=True)
    return values, (unknown.alias(options.target or "y"), None)


def _not_forecasts(reasons: dict[str, str], others: bool) -> Doubt:
    """Ask about columns that seem no forecasts. `others` says that some columns do."""
    shown = [f"{name!r} {why}" for name, why in list(reasons.items())[:12]]
    shown += [f"and {len(reasons) - 12:,} more"] * (len(reasons) > 12)
    text = f"{'this is' if len(reasons) == 1 else 'these are'} no forecast: {'; '.join(shown)}."
    if not others:
        return Doubt(f"{text} Check --target and the units, or name the forecasts with --experts")
    text += " Name the forecasts with --experts, or leave the rest out with --exclude"
    return Doubt(text, {"exclude": list(reasons)})


def _unknown_width(bounds: dict[str, Quantile], values: dict[str, Floats], y: Floats) -> Doubt:
    """Ask how wide an interval is meant to be, and guess from how often it holds the outcome."""
    lower, upper = (next(n for n, q in bounds.items() if q.level == end) for end in (LOWER, UPPER))
    gaps = np.minimum(y - values[lower], values[upper] - y)
    text, width = f"{listed([lower, upper])} are an interval of unknown level", 80.0
    if lower == "yhat_lower":
        text += " (Prophet's default is 80%)"
    elif known := int((~np.isnan(gaps)).sum()):
        covered = 100 * (gaps >= 0).sum() / known
        text += f" (it holds {covered:.0f}% of the outcomes)"
        width = float(_USUAL_WIDTHS[np.abs(_USUAL_WIDTHS - covered).argmin()])
    return Doubt(f"{text}; give it, as in {flags(interval=width)}", {"interval": width})


def _read_labels(
    source: Source,
    columns: KeyColumns,
    keys: Keys,
    names: list[str],
    sure: set[str],
    expect: Expectation,
) -> WideForecasts:
    values, target = {name: label_codes(source, name) for name in names}, columns.target
    outcome = label_codes(source, target) if target else np.full(len(source.frame), np.nan)
    reasons = {} if expect.experts else non_labels(values, outcome)
    for name in reasons.keys() & sure:
        raise source.error(
            f"it {reasons[name]}; accuracy needs predicted labels, spelt alike", name
        )
    ask([_not_forecasts(reasons, len(reasons) < len(names))] if reasons else [])
    table = without_forecasts(source, columns, keys, (pl.Series("y", outcome), None), [], expect)
    table = with_forecasts(table, None, names, values, {}, expect)
    return WideForecasts({None: table}, dict.fromkeys(names, "label"), [])


def read_wide(
    source: Source, columns: KeyColumns, options: TableOptions, expect: Expectation
) -> WideForecasts:
    keys = read_keys(source, columns, options)
    points, quantiles = _chosen(source, columns, options, expect)
    known = {*expect.experts.get(None, ()), *expect.named}
    sure = {n for n in points if options.experts or {n, n.rpartition(":")[0]} & known}
    if expect.labels:
        return _read_labels(source, columns, keys, points, sure, expect)
    if expect.labels is None and columns.target and not expect.experts:
        ask(label_doubts(source, points, columns.target))
    outcomes = None if expect.scores else columns.target
    values, target = _numbers(source, [*points, *quantiles], outcomes, sure, options)
    points = [name for name in points if name in values]
    experts, classes = split_classes(source, points, outcomes, expect)
    table = without_forecasts(source, columns, keys, target, classes, expect)

    own = {name: values[name] for name in points}
    flagged = [] if expect.scores else source.frame.select(pl.col(pl.Boolean)).columns
    reasons = dict.fromkeys(flagged & own.keys(), "is true or false")
    if not classes:
        reasons = non_forecasts(own, sure, keys, table.outcome, expect.level) | reasons
    if expect.scores:  # Nothing is awaited.
        table = replace(table, outcome=np.zeros(len(table.outcome)))
    calendar = [name for name, why in reasons.items() if why == CALENDAR]
    points, experts = (
        [n for n in names if n not in reasons or n in sure] for names in (points, experts)
    )
    if expect.points_suffice and (None in expect.experts if expect.experts else points):
        quantiles = {}
    quantiles = {n: q for n, q in quantiles.items() if n in values and q.model not in reasons}
    reasons = {name: why for name, why in reasons.items() if name not in {*sure, *calendar}}
    doubts = (
        [_not_forecasts(reasons, bool(points or quantiles or expect.experts))] if reasons else []
    )
    bounds = {name: q for name, q in quantiles.items() if q.level in (LOWER, UPPER)}
    if len({q.level for q in bounds.values()}) == 2 and not options.interval:
        doubts.append(_unknown_width(bounds, values, table.outcome))
    ask(doubts)

    spelt: dict[float, dict[str, str]] = {level: {} for level in expect.experts if level}
    for name, (model, level) in quantiles.items():
        if name in bounds and not options.interval:
            raise source.error("give the level of this bound's interval with --interval", name)
        if name in bounds:
            level = bound_level("lo" if level == LOWER else "hi", options.interval or 0.0)
        if (other := spelt.setdefault(level, {}).setdefault(model, name)) != name:
            raise source.error(f"it is the same quantile as {other!r}; --exclude one", name)
    check_levels(source, spelt)
    own = {name: values[name] for name in points}
    levels: dict[Level, ForecastTable] = {
        None: with_forecasts(table, None, experts, own, {}, expect)
    }
    for level, names in sorted(spelt.items()):
        own = {model: values[name] for model, name in names.items()}
        levels[level] = with_forecasts(table, level, list(names), own, names, expect)
    roles = dict.fromkeys(points, "score" if expect.scores else "forecast") | dict.fromkeys(
        quantiles, "quantile"
    )
    return WideForecasts(levels, roles, calendar)
