"""Bring a table into the usual shape: one row per event, one column per expert."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from hedgerow.errors import listed, suggestion
from hedgerow.tables.cells import is_text, label_text, parse_numbers, refuse_respelt
from hedgerow.tables.columns import ColumnOptions, Layout, find_layout, matching
from hedgerow.tables.keys import comparable_keys, first_filled, first_rows
from hedgerow.tables.limits import check_cells
from hedgerow.tables.source import Source

LONG_NAMES = {
    "model": ("model", "model_id", "expert"),
    "value": ("value", "forecast", "prediction", "yhat", "y_hat"),
}
_TELL_APART = "name what tells them apart with --series, --issued or --id"


def _with_time_of_day(source: Source, options: ColumnOptions) -> Source:
    """Join a column `date` to a column `time` that holds only the time of day."""
    frame = source.frame
    dates, times = (matching(name, frame.columns) for name in ("date", "time"))
    if options.time or len(dates) != 1 or len(times) != 1:
        return source
    date, time = frame[dates[0]], frame[times[0]]
    if not (is_text(time) or time.dtype == pl.Time):
        return source
    clock = time.cast(pl.String).str.strip_chars()
    if not clock.drop_nulls().head(1).str.contains(r"^\d\d?:\d\d").any():
        return source
    day = (date.dt.date() if date.dtype == pl.Datetime else date).cast(pl.String)
    joined = (day + " " + clock).fill_null(day).alias(time.name)
    return replace(source, frame=frame.with_columns(joined).drop(date.name), aligned=False)


def _long_columns(source: Source, options: ColumnOptions, resumed: bool) -> list[str]:
    """Return the columns of models and of values, or nothing if the table is wide."""
    columns = source.frame.columns
    spoken_for = [options.target, options.id, *(options.series or ()), *(options.exclude or ())]
    free = [c for c in columns if not any(matching(name, [c]) for name in spoken_for if name)]
    found = {}
    for role, usual in LONG_NAMES.items():
        names = [given] if (given := getattr(options, role)) else usual
        found[role] = next((c for name in names for c in matching(name, free)), None)
    if all(found.values()):
        return [str(name) for name in found.values()]
    if (options.model or options.value) and not (resumed and not found["model"]):
        role = "value" if found["model"] else "model"
        name = getattr(options, role) or role
        raise source.error(f"--{role}: no column {name!r}; {suggestion(name, columns)}")
    return []


def _keys(source: Source, layout: Layout, options: ColumnOptions) -> pl.DataFrame:
    times, labels = [layout.time, layout.issued], [*layout.series, layout.id]
    return comparable_keys(source, times, labels, options.date_format)


def _widen(
    source: Source, options: ColumnOptions, may_lack: Sequence[str], model: str, value: str
) -> Source:
    frame, models = source.frame, label_text(source.frame[model]).replace("", None)
    # Until the pivot, these options may name models rather than columns.
    named = [*(options.experts or ()), *(options.exclude or ()), options.target or ""]
    layout = find_layout(source, options, [*may_lack, *named])
    numbers, faults = parse_numbers(source, [value], options.decimal)
    wanted = ~models.is_in(list(options.exclude or ())).fill_null(False)
    if value in faults:
        source.refuse(faults[value] & wanted, value, "is not a number")
    source.refuse(models.is_null() & numbers[value].is_not_null(), model, "does not name a model")
    source.refuse(numbers[value].is_infinite() & wanted, value, "is too large")
    refuse_respelt(source, model, models)
    first = first_rows(_keys(source, layout, options))
    cells = pl.DataFrame({"first": first, "model": models, "value": numbers[value]})
    repeated = ~cells.select(pl.struct("first", "model").is_first_distinct()).to_series()
    cause = f"has another row with the same {listed(layout.keys)}; {_TELL_APART}"
    source.refuse(repeated & models.is_not_null(), model, cause)

    rows, names = first.unique(maintain_order=True), models.drop_nulls().unique(maintain_order=True)
    check_cells(source.file, len(rows), len(names), "models")
    excluded = [c for name in options.exclude or () for c in matching(name, frame.columns)]
    kept = [frame[name] for name in dict.fromkeys([*layout.keys, *excluded])]
    if layout.target:
        cause = "differs from the outcome that another model's row gives"
        kept.append(first_filled(source, layout.target, first, cause))
    used = {model, value, *(column.name for column in kept)}
    if clashes := set(names) & (used - {model, value}):
        raise source.error(f"the model {listed(clashes)} has the name of a column")
    if unused := [c for c in frame.columns if c not in used and not c.startswith("Unnamed: ")]:
        source.note(f"a long table, so {listed(unused)} is not used")
    cells = cells.with_columns(first=rows.search_sorted(first)).drop_nulls("model")
    experts = [
        pl.repeat(None, len(rows), dtype=pl.Float64, eager=True)
        .scatter(part["first"], part["value"])
        .alias(part["model"][0])
        for part in cells.partition_by("model")
    ]
    wide = pl.DataFrame([*(column.gather(rows) for column in kept), *experts])
    return source.rows(rows, wide, {})


def _merge_files(source: Source, options: ColumnOptions, may_lack: Sequence[str]) -> Source:
    """Make one row of the rows that several files hold for one event."""
    layout = find_layout(source, options, may_lack)
    keys = _keys(source, layout, options)
    events = pl.DataFrame({"event": first_rows(keys), "file": source.files})
    if not (events["file"] != events["file"].gather(events["event"])).any():
        return source
    first = first_rows(events.select("event", place=pl.int_range(pl.len()).over("event", "file")))
    cause = f"differs from another file's cell for the same {listed(layout.keys)}; {_TELL_APART}"
    used = {*layout.candidates, *layout.intervals, layout.target}
    columns = [
        first_filled(source, column.name, first, cause)
        if column.name in used and not column.name.startswith("Unnamed: ")
        else column
        for column in source.frame
    ]
    rows = first.unique(maintain_order=True)
    return source.rows(rows, pl.DataFrame(columns)[rows], {})


def reshaped(source: Source, options: ColumnOptions, may_lack: Sequence[str] | None) -> Source:
    """`may_lack` is as for `find_layout`, or None for a job's first table."""
    source = _with_time_of_day(source, options)
    if long := _long_columns(source, options, resumed=may_lack is not None):
        return _widen(source, options, may_lack or (), *long)
    return source if source.files is None else _merge_files(source, options, may_lack or ())
