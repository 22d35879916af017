"""Split a table of quantile forecasts into one plain table per level, all with the same rows.

Nixtla's tables are wide, with columns such as `model-lo-80` beside the point forecasts. A forecast
hub's are long, with one row per task, model and level.
"""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import polars as pl

from hedgerow.errors import listed
from hedgerow.tables.cells import label_text, parse_numbers, refuse_respelt
from hedgerow.tables.columns import INTERVAL, ColumnOptions, find_layout, matching
from hedgerow.tables.keys import comparable_keys, first_filled, first_rows
from hedgerow.tables.limits import check_cells
from hedgerow.tables.source import Source, folded

Level = float | None  # None stands for the point forecast.
MOST_LEVELS = 1000

_HUB_NAMES = {
    "model": ("model_id", "model"),
    "type": ("output_type",),
    "level": ("output_type_id",),
    "value": ("value",),
    "target": ("y", "observation", "oracle_value"),
    "time": ("target_end_date", "target_date", "time", "ds", "date"),
    "issued": ("issued", "cutoff", "reference_date", "origin_date", "forecast_date"),
}
_TYPES = ("quantile", "mean", "median", "cdf", "pmf", "sample", "point")
_NOT_SERIES = ("horizon", "as_of")


class Hub(NamedTuple):
    keys: list[str]  # The task columns.
    rows: pl.DataFrame  # One per task and level: `row` of the input, `task`, and `level`.
    other_types: int  # Rows that hold no quantile.
    round_dates: bool  # Whether issued is a hub's round date, whose own outcome is not yet known.


@dataclass(frozen=True)
class Grid:
    source: Source
    tables: dict[Level, tuple[Source, ColumnOptions]] = field(default_factory=dict)
    hub: Hub | None = None


def suffix(level: Level) -> str:
    """Return what Nixtla appends to a model's name for this quantile."""
    if level is None:
        return ""
    return f"-{'lo' if level < 0.5 else 'hi'}-{abs(200 * level - 100):.10g}"


def _too_many(source: Source, levels: Collection[Level]) -> None:
    if len(levels) > MOST_LEVELS:
        raise source.error(f"{len(levels):,} quantile levels; the limit is {MOST_LEVELS:,}")


def _split_wide(
    source: Source, options: ColumnOptions, may_lack: list[str], known: Collection[Level]
) -> Grid:
    layout = find_layout(source, options, may_lack)
    columns: dict[float, dict[str, str]] = {level: {} for level in known if level is not None}
    excluded, chosen = set(options.exclude or ()), set(options.experts or ())
    taken = {*excluded, *layout.candidates, *layout.keys}
    for name in source.frame.columns:
        found = name not in taken and INTERVAL.fullmatch(name)
        if not found:
            continue
        model, side, width = found.groups()
        if model in excluded or (chosen and model not in chosen):
            continue
        if not 0 < float(width) < 100:
            raise source.error("an interval's level must lie between 0 and 100", name)
        level = round(0.5 + float(width) / (200 if side == "hi" else -200), 12)
        columns.setdefault(level, {})[model] = name
    _too_many(source, columns)
    grid = Grid(source)
    if layout.candidates or None in known or not columns:
        grid.tables[None] = source, options
    shared = [source.frame[name] for name in (*layout.keys, layout.target) if name]
    for level in sorted(columns):
        models = [source.frame[name].alias(model) for model, name in columns[level].items()]
        part = replace(source, frame=pl.DataFrame([*shared, *models]), spelt=columns[level])
        if any(column.null_count() < len(column) for column in models) or level in known:
            grid.tables[level] = (
                part,
                replace(options, experts=list(columns[level]) or None, exclude=None),
            )
    return grid


def _hub_columns(source: Source, options: ColumnOptions) -> dict[str, str | None]:
    found: dict[str, str | None] = {}
    for role, usual in _HUB_NAMES.items():
        given = getattr(options, role, None)
        names = (
            n
            for name in ([given] if given else usual)
            for n in matching(name, source.frame.columns)
        )
        found[role] = next(names, None)
    if not found["time"]:
        raise source.error(
            f"no time column among {listed(source.frame.columns)}; name it with --time"
        )
    return found


def _quantile_rows(source: Source, names: dict[str, str], options: ColumnOptions) -> pl.DataFrame:
    """Return `row`, `model`, `level` and `value` for each quantile that is to be combined."""
    frame = source.frame
    model = label_text(frame[names["model"]])
    kind = label_text(frame[names["type"]]).str.to_lowercase()
    source.refuse(~kind.is_in(_TYPES), names["type"], f"is none of the types {listed(_TYPES)}")
    refuse_respelt(source, names["model"], model)
    quantile = kind.fill_null("") == "quantile"
    if len(frame) and not quantile.any():
        raise source.error("no row has the type 'quantile'", names["type"])
    used = quantile & ~model.is_in(list(options.exclude or ())).fill_null(False)
    if options.experts:
        used &= model.is_in(list(options.experts))
    source.refuse(used & (model.fill_null("") == ""), names["model"], "does not name a model")
    blanked = frame.with_columns(
        pl.when(used).then(pl.col(names["level"], names["value"])).name.keep()
    )
    numbers, faults = parse_numbers(
        replace(source, frame=blanked), [names["level"], names["value"]], options.decimal
    )
    for name, fault in faults.items():
        source.refuse(fault, name, "is not a number")
    level, value = numbers.get_columns()
    source.refuse(value.is_infinite(), names["value"], "is too large")
    proper = level.is_between(0, 1, closed="none").fill_null(False)
    source.refuse(used & ~proper, names["level"], "is not a level between 0 and 1")
    columns = {"model": model, "level": level.round(7), "value": value}
    return pl.DataFrame(columns).with_row_index("row").filter(used)


def hub_layout(
    source: Source, options: ColumnOptions
) -> tuple[dict[str, str | None], list[str], list[str]]:
    """Return a hub's columns by role, those that make a task, and those that name a series."""
    found = _hub_columns(source, options)
    keys = [
        name
        for name in source.frame.columns
        if name in (found["time"], found["issued"])
        or (
            name not in (*found.values(), *(options.exclude or ()), "as_of")
            and not name.startswith("Unnamed: ")
        )
    ]
    series = options.series or [
        n
        for n in keys
        if n not in found.values() and folded(n) not in _NOT_SERIES and n != options.id
    ]
    return found, keys, sorted(series)


def _split_long(source: Source, options: ColumnOptions, known: Collection[Level]) -> Grid:
    frame, (found, keys, series) = source.frame, hub_layout(source, options)
    names = {role: name for role, name in found.items() if name}
    rows = pl.DataFrame().select(row=pl.int_range(len(frame), dtype=pl.UInt32))
    cells = rows.clear().with_columns(
        model=pl.lit(None, pl.String),
        level=pl.lit(None, pl.Float64),
        value=pl.lit(None, pl.Float64),
    )
    other_types = 0
    if "type" in names:
        if missing := [
            _HUB_NAMES[role][0] for role in ("model", "level", "value") if role not in names
        ]:
            raise source.error(f"a hub's table needs the column {listed(missing)}")
        cells = _quantile_rows(source, names, options)
        rows = rows.filter(frame[names["type"]].is_null() & frame[names["model"]].is_null())
        other_types = len(frame) - len(cells) - len(rows)
    # What is left of the rows holds outcomes alone.
    old_levels = pl.DataFrame({"level": list(known)}, {"level": pl.Float64})
    alone = rows.join(old_levels, how="cross", maintain_order="left")
    cells = pl.concat([cells, alone], how="diagonal")

    dates = [found["time"], found["issued"]]
    used = source.rows(cells["row"], frame[cells["row"]], {})
    spelt = comparable_keys(used, dates, [n for n in keys if n not in dates], options.date_format)
    first = first_rows(spelt)
    cells = cells.with_columns(first=cells["row"].gather(first))
    cells = cells.with_columns(task=pl.col("first").rank("dense") - 1)
    repeats = cells.filter(~pl.struct("task", "level", "model").is_first_distinct())
    if len(repeats):
        raise source.error(
            "an earlier row has the same task, model and level", row=repeats["row"][0]
        )
    firsts = cells["first"].unique().sort()
    tasks = frame.select(keys)[firsts]
    if "target" in names:
        cause = "is another outcome than an earlier row gives this task"
        outcomes = first_filled(used, names["target"], first, cause)
        order = cells.with_row_index("cell").unique("task").sort("task")["cell"]
        tasks = tasks.with_columns(outcomes.gather(order))

    levels = sorted({*cells["level"].unique(), *filter(None, known)})
    _too_many(source, levels)
    check_cells(source.file, len(tasks) * len(levels), cells["model"].n_unique(), "models")
    dated = folded(found["issued"] or "") in _HUB_NAMES["issued"][2:] and not options.issued
    listing = cells.select("row", "task", "level").unique(
        ["task", "level"], keep="first", maintain_order=True
    )
    grid = Grid(source, hub=Hub(keys, listing, other_types, dated))
    inner = replace(
        options,
        target=found["target"],
        time=found["time"],
        issued=found["issued"],
        series=series,
        exclude=None,
    )
    by_level = cells.drop_nulls("model").partition_by("level", as_dict=True)
    for level in levels:
        models = {
            f"{model}": pl.Series(dtype=pl.Float64)
            .extend_constant(None, len(tasks))
            .scatter(part["task"], part["value"])
            for (model,), part in by_level.get((level,), cells.clear())
            .partition_by("model", as_dict=True)
            .items()
        }
        wide = tasks.select(
            name for name in tasks.columns if name in (*series, *names.values(), options.id)
        )
        if clashes := set(models) & set(wide.columns):
            raise source.error(f"the model {listed(clashes)} has the name of a column")
        part = source.rows(
            firsts, wide.with_columns(**models), dict.fromkeys(models, str(found["value"]))
        )
        grid.tables[level] = part, replace(inner, experts=list(models) or None)
    return grid


def is_hub(source: Source) -> bool:
    return bool(matching("output_type_id", source.frame.columns))


def split_levels(
    source: Source, options: ColumnOptions, may_lack: list[str], known: Collection[Level], hub: bool
) -> Grid:
    """`known` are the levels of the job's earlier tables, and `hub` whether those were long."""
    if hub or (not known and is_hub(source)):
        return _split_long(source, options, known)
    return _split_wide(source, options, may_lack, known)
