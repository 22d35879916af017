"""A table of outcomes and forecasts, checked and turned into arrays."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from hedgerow.errors import InputError, listed
from hedgerow.numerics.arrays import Flags, Floats, Ints
from hedgerow.numerics.columns import side_by_side
from hedgerow.numerics.threads import announce
from hedgerow.tables.cells import (
    encode_labels,
    is_text,
    label_text,
    mostly_numbers,
    parse_numbers,
    positions,
    tidy,
)
from hedgerow.tables.clock_changes import unfolded
from hedgerow.tables.columns import ColumnOptions, Layout, find_layout
from hedgerow.tables.impostors import Surroundings, why_no_forecast
from hedgerow.tables.limits import check_cells
from hedgerow.tables.several import is_paths, read_files
from hedgerow.tables.source import Source, from_frame
from hedgerow.tables.times import INSTANT, Kind, read_times

# Squares of squared errors stay finite below this.
LARGEST_VALUE = 1e70
_CHOOSE = "name the forecasts with --experts, or leave this column out with --exclude"


class NoProbabilityError(InputError):
    """A forecast or an outcome that does not suit a loss on probabilities."""


class Expectation(NamedTuple):
    """What the loss and earlier tables lead us to expect of this one."""

    probabilities: bool
    needs_target: bool
    experts: Sequence[str] = ()
    classes: Sequence[str] = ()
    may_lack: Sequence[str] = ()  # Names in the options that need not be columns today.


class Keys(NamedTuple):
    series: Ints
    series_labels: pl.Series
    time: Floats  # See `times`.
    issued: Floats  # Likewise; no columns if there is none, and -inf for an empty cell.
    ids: pl.Series | None
    kind: Kind
    typed: pl.DataFrame  # The key columns, with text times parsed.


@dataclass(frozen=True)
class ForecastTable:
    source: Source
    layout: Layout
    keys: Keys
    outcome: Floats  # NaN if unknown; with classes, the position in `classes`.
    target: pl.Series  # The outcomes as results show them.
    experts: list[str]  # Those with a forecast here or earlier, sorted by name.
    shown_experts: list[str]  # In the table's order, empty columns included.
    classes: list[str]  # Sorted by name.
    shown_classes: list[str]
    advice: Floats  # (rows, classes or 1, experts), NaN where an expert sleeps
    advised: Flags  # Whether any expert is awake.
    ignored: list[str]  # Columns of words or dates.


def _read_keys(source: Source, layout: Layout, date_format: str | None) -> Keys:
    n = source.frame.height
    time = read_times(source, layout.time, date_format)
    source.refuse(pl.Series(np.isnan(time.values[:, INSTANT])), layout.time, "is not a time")
    typed, issued = {layout.time: time.typed}, np.empty((n, 0))
    if layout.issued:
        issue = read_times(source, layout.issued, date_format)
        empty = np.isnan(issue.values[:, INSTANT])
        if issue.kind != time.kind and not empty.all():
            cause = f"it holds {issue.kind}, but {layout.time!r} holds {time.kind}"
            raise source.error(cause, layout.issued)
        issued = np.where(empty[:, None], np.full_like(time.values, -np.inf), issue.values)
        typed[layout.issued] = issue.typed
    series, labels = np.zeros(n, np.int64), pl.Series([""])
    if layout.series:
        series, labels = encode_labels(source, layout.series)
    ids = None
    if layout.id:
        codes, id_labels = encode_labels(source, [layout.id])
        ids = id_labels.gather(codes)
    else:
        time = unfolded(source, layout.time, time, series, issued if layout.issued else None)
    columns = pl.DataFrame([typed.get(name, source.frame[name]) for name in layout.keys])
    return Keys(series, labels, time.values, issued, ids, time.kind, columns)


def _split_classes(
    source: Source, names: list[str], target: str | None, expect: Expectation
) -> tuple[list[str], list[str]]:
    """Return the experts and the classes. Columns named `expert:class` must form a full grid."""
    pairs = [name.rpartition(":")[::2] for name in names if ":" in name]
    experts, classes = (list(dict.fromkeys(pair[i] for pair in pairs)) for i in (0, 1))
    if expect.classes:
        if unknown := set(classes) - set(expect.classes):
            raise source.error(f"the saved state has no class {listed(sorted(unknown))}")
        classes += [label for label in expect.classes if label not in classes]
    elif expect.experts or max(Counter(pair[0] for pair in pairs).values(), default=0) < 2:
        return names, []
    elif not expect.probabilities:  # A name such as "lgbm:v2" need not mean a class.
        outcomes = tidy(label_text(source.frame[target].unique())).drop_nulls() if target else None
        if outcomes is None or not len(outcomes) or not outcomes.is_in(classes).all():
            return names, []
    grid = [f"{expert}:{label}" for expert in experts for label in classes]
    if stray := set(names) - set(grid):
        raise source.error(f"the other forecasts are named expert:class; {_CHOOSE}", min(stray))
    if missing := set(grid) - set(names):
        raise source.error(f"no column {listed(sorted(missing))}; each expert needs every class")
    return experts, classes


def _class_outcomes(source: Source, target: str, classes: list[str]) -> Floats:
    text = label_text(source.frame[target])
    labels = pl.Series(classes)
    found = positions(text, labels)
    if (found < 0).any():  # A class may come back from a spreadsheet as 1.0 or TRUE.
        loose = [t.str.to_lowercase().str.replace(r"\.0$", "") for t in (text, labels)]
        if loose[1].is_unique().all():
            found = np.where(found < 0, positions(*loose), found)
        strange = pl.Series(found < 0) & tidy(text).is_not_null()
        source.refuse(strange, target, f"is none of the classes {listed(classes)}")
    return np.where(found < 0, np.nan, found)


def _has_values(source: Source, name: str, values: Floats, probability: bool) -> bool:
    """Tell whether a column holds any number, and refuse those that are out of range."""
    low, high = (0, 1) if probability else (-LARGEST_VALUE, LARGEST_VALUE)
    least, most = np.fmin.reduce(values, initial=np.inf), np.fmax.reduce(values, initial=-np.inf)
    if least < low or most > high:
        cause = (
            "is not a probability from 0 to 1" if probability else "is too large; the limit is 1e70"
        )
        kind = NoProbabilityError if probability else InputError
        source.refuse(pl.Series((values < low) | (values > high)), name, cause, kind)
    return bool(least <= most)


def _check_distributions(source: Source, advice: Floats, experts: list[str], label: str) -> None:
    absent = np.isnan(advice)
    # Each probability may have been rounded to two decimals.
    off = np.abs(advice.sum(axis=1) - 1) > 0.00501 * advice.shape[1]
    partial = absent.any(axis=1) & ~absent.all(axis=1)
    for faults, cause in ((partial, "are empty for some classes only"), (off, "do not sum to 1")):
        if faults.any():
            row, k = np.argwhere(faults)[0]
            cause = f"the probabilities of {experts[k]!r} {cause}"
            raise source.error(cause, f"{experts[k]}:{label}", row)


def _forecast_columns(
    source: Source, layout: Layout, options: ColumnOptions, expect: Expectation
) -> tuple[pl.DataFrame, dict[str, pl.Series], list[str]]:
    """Return the numeric columns (the target too), where they hold text, and the forecasts."""
    frame, known = source.frame, set(expect.experts)

    def vouched(name: str) -> bool:
        return options.experts is not None or bool({name, name.rpartition(":")[0]} & known)

    readable = []
    for name in [*layout.candidates, *filter(None, [layout.target])]:
        column = frame[name]
        if column.dtype == pl.Boolean and not vouched(name) and name != layout.target:
            raise source.error(f"true and false are no forecast; {_CHOOSE}", name)
        if is_text(column) or column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Null):
            readable.append(name)
        elif vouched(name) or name == layout.target:
            raise source.error(f"it holds {column.dtype}, not numbers", name)
    numbers, faults = parse_numbers(source, readable, options.decimal)
    names = []
    for name in readable:
        if name in faults and name != layout.target:
            if vouched(name) or mostly_numbers(frame[name]):
                source.refuse(faults[name], name, f"is not a number; correct it, or {_CHOOSE}")
        elif name != layout.target:
            unnamed_and_empty = (
                name.startswith("Unnamed: ") and not numbers[name].is_not_nan().any()
            )
            names += [] if unnamed_and_empty else [name]
    return numbers, faults, names


def _numeric_outcomes(
    source: Source, column: pl.Series, faults: pl.Series | None, binary: bool
) -> pl.Series:
    if faults is not None:
        words = tidy(source.frame[column.name]).str.to_lowercase()
        truth = words.replace_strict({"true": 1.0, "false": 0.0}, default=None)
        source.refuse(faults & truth.is_null(), column.name, "is not a number")
        column = column.fill_null(truth)
    _has_values(source, column.name, column.to_numpy(), probability=False)
    if binary:
        cause = "is not 0 or 1; for more classes, name the forecasts expert:class"
        source.refuse(
            ~column.fill_nan(None).is_in([0.0, 1.0]), column.name, cause, NoProbabilityError
        )
    return column


def open_source(table: Any, options: ColumnOptions) -> Source:
    if isinstance(table, Source):
        return table
    announce("Reading")
    return read_files(table, options.reading) if is_paths(table) else from_frame(table)


def read_forecast_table(table: Any, options: ColumnOptions, expect: Expectation) -> ForecastTable:
    source = open_source(table, options)
    layout = find_layout(source, options, expect.may_lack)
    if layout.target is None and expect.needs_target:
        raise source.error(
            f"no outcome column 'y' among {listed(source.frame.columns)}; name it with --target"
        )
    n = source.frame.height
    keys = _read_keys(source, layout, options.date_format)
    numbers, faults, names = _forecast_columns(source, layout, options, expect)
    shown_experts, shown_classes = _split_classes(source, names, layout.target, expect)
    classes = sorted(shown_classes)

    target = pl.Series(options.target or "y", dtype=pl.Float64).extend_constant(None, n)
    outcome = np.full(n, np.nan)
    if layout.target and classes:
        target = source.frame[layout.target]
        outcome = _class_outcomes(source, layout.target, classes)
    elif layout.target:
        given = numbers[layout.target]
        parsed = _numeric_outcomes(source, given, faults.get(layout.target), expect.probabilities)
        outcome = parsed.to_numpy(writable=True)
        target = parsed if source.separator else source.frame[layout.target]

    columns = {name: numbers[name].to_numpy() for name in names}
    if options.experts is None and not classes and n:
        around = Surroundings(keys.series, keys.time, keys.issued, outcome)
        known = set(expect.experts)
        for name, values in columns.items():
            if name not in known and (why := why_no_forecast(name, values, around)):
                raise source.error(f"this is no forecast: {why}; {_CHOOSE}", name)
    probabilities = expect.probabilities or bool(classes)
    present = {name for name in names if _has_values(source, name, columns[name], probabilities)}

    suffixes = [f":{label}" for label in classes] or [""]
    experts = sorted(
        {*expect.experts}
        | {name for name in shown_experts if any(name + suffix in present for suffix in suffixes)}
    )
    if not experts:
        raise source.error("the table has no rows" if not n else "the table has no forecasts")
    check_cells(source.file, n, len(suffixes) * len(experts), "forecasts")
    asleep = np.full(n, np.nan)
    grid = [expert + suffix for suffix in suffixes for expert in experts]
    cells = side_by_side([columns.get(name, asleep) for name in grid])
    advice = cells.reshape(n, len(suffixes), len(experts))
    if classes:
        _check_distributions(source, advice, experts, classes[0])
    advised = ~np.isnan(advice[:, 0, 0])
    advised[~advised] = ~np.isnan(advice[~advised, 0]).all(axis=1)
    if layout.issued:
        cause = "does not say when this forecast was issued"
        source.refuse(pl.Series(advised & np.isinf(keys.issued[:, INSTANT])), layout.issued, cause)
    ignored = [name for name in layout.candidates if name not in columns]
    return ForecastTable(
        source,
        layout,
        keys,
        outcome,
        target,
        experts,
        shown_experts,
        classes,
        shown_classes,
        advice,
        advised,
        [name for name in ignored if not name.startswith("Unnamed: ")],
    )
