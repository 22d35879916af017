"""Read a table with a row per task, model and quantile level, as forecast hubs publish them."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hedgerow.errors import listed, suggestion
from hedgerow.numerics.arrays import Flags, Floats, Ints, take
from hedgerow.tables.cells import (
    columns_of_labels,
    first_appearances,
    label_text,
    parse_numbers,
)
from hedgerow.tables.forecast_table import (
    Expectation,
    ForecastTable,
    Level,
    check_levels,
    refuse_words,
    with_forecasts,
    without_forecasts,
)
from hedgerow.tables.keys import event_keys, filled, first_filled, first_rows, read_keys
from hedgerow.tables.layouts.long import MODEL_NAMES, encode_models
from hedgerow.tables.limits import check_cells
from hedgerow.tables.options import TableOptions
from hedgerow.tables.ordering import group_order, group_starts
from hedgerow.tables.roles.columns import OUTCOME_NAMES, KeyColumns, first_match, named
from hedgerow.tables.roles.quantile_columns import VALUE_NAMES
from hedgerow.tables.source import Source

_QUANTILE, _MEDIAN, _MEAN, _POINT = range(4)
TYPES = ("quantile", "median", "mean", "point", "cdf", "pmf", "sample")
_LEVEL_NAMES = ("quantile", "q", "tau", "level", "alpha", "percentile")
_NO_LEVEL = 0.0  # Stands for the level of a mean, in arrays.


class CellColumns(NamedTuple):
    model: str | None
    type: str | None
    level: str | None
    value: str | None


class Cells(NamedTuple):
    """One entry for each forecast that is used."""

    row: NDArray[np.uint32]
    task: Ints
    model: NDArray[np.int32]
    level: Floats
    value: Floats


class LevelRows(NamedTuple):
    """A table's tasks, and the forecasts for them."""

    tasks: Source
    cells: Cells
    models: list[str]
    columns: CellColumns
    unused: int  # Rows of other output types, other models or no date.


def output_type_ids(source: Source) -> str | None:
    return first_match(["output_type_id"], source.frame.columns)


def level_column(source: Source, options: TableOptions) -> str | None:
    """Return the column of quantile levels, if the table has one."""
    frame = source.frame
    spoken_for = [*options.experts, *options.exclude, *options.series, options.id or ""]
    spoken_for += options.context
    taken = set(named(spoken_for, frame.columns))
    free = [name for name in frame.columns if name not in taken]
    if found := first_match(["output_type_id", "quantile_level"], free):
        return found
    for name in filter(None, (first_match([name], free) for name in _LEVEL_NAMES)):
        levels = filled(frame[name]).cast(pl.Float64, strict=False).drop_nulls()
        recur = 2 * levels.n_unique() <= len(levels) or name.lower() == "quantile"
        if recur and 1 < levels.n_unique() < 100 and levels.is_between(0, 1, "none").all():
            return name
    return None


def cell_columns(source: Source, options: TableOptions) -> CellColumns:
    names = source.frame.columns
    kind = first_match(["output_type", "type"], names)
    if kind and kind.lower() == "type" and not label_text(source.frame[kind]).is_in(TYPES).all():
        kind = None
    return CellColumns(
        first_match([options.model] if options.model else MODEL_NAMES, names),
        kind,
        level_column(source, options) or first_match(_LEVEL_NAMES[:1], names),
        first_match([options.value] if options.value else VALUE_NAMES, names),
    )


def with_model_rows(source: Source, options: TableOptions) -> Source:
    """Give each model its own rows, in a table that has them side by side."""
    frame, found = source.frame, cell_columns(source, options)
    if found.model or found.type or not found.level:
        return source
    target = first_match([options.target] if options.target else OUTCOME_NAMES, frame.columns)
    rest = [name for name in frame.columns if name not in (found.level, target)]
    labels = {*columns_of_labels(frame, rest), *options.series, *options.time} - {found.value}
    models = named(options.experts, rest) or [name for name in rest if name not in labels]
    kept = [
        name
        for name in frame.columns
        if name not in models and (name in labels or name not in rest)
    ]
    long = frame.unpivot(models, index=kept, variable_name="model", value_name="value")
    return source.rows(pl.Series(np.tile(np.arange(frame.height), len(models))), long, {})


def output_types(source: Source, name: str) -> NDArray[np.int8]:
    """Return each row's place in TYPES, or -1 if it has no type."""
    firsts, codes = first_appearances(source.frame[name])
    words = filled(source.frame[name].gather(firsts)).cast(pl.String).str.to_lowercase()
    if (strange := ~words.is_in(TYPES)).any():
        source.refuse(strange.gather(codes), name, f"is none of the types {listed(TYPES)}")
    return np.array([-1 if word is None else TYPES.index(word) for word in words], np.int8)[codes]


def _numbers(source: Source, name: str, rows: Flags, options: TableOptions) -> Floats:
    """Return a column's numbers in these rows, and NaN in the others."""
    column = source.frame[name]
    if not column.dtype.is_numeric():
        hidden = pl.when(pl.Series(rows)).then(pl.first().cast(pl.String)).alias(name)
        own = replace(source, frame=column.to_frame().select(hidden))
        numbers, faults = parse_numbers(own, [name], options.decimal)
        if name in faults:
            refuse_words(source, name, faults[name])
        return numbers[name].to_numpy(writable=True)
    return np.where(rows, parse_numbers(source, [name], None)[0][name].to_numpy(), np.nan)


def _wanted_models(source: Source, models: list[str], options: TableOptions, sure: bool) -> Flags:
    """Flag the models to use, with a last entry for rows that name none."""
    for name in options.experts if sure and models else ():
        if not named([name], models):
            raise source.error(f"no forecasts are named {name!r}; {suggestion(name, models)}")
    chosen = set(named(options.experts, models) if options.experts else models)
    chosen -= set(named(options.exclude, models))
    return np.array([*(name in chosen for name in models), True])


def split_rows(source: Source, options: TableOptions, expect: Expectation) -> LevelRows:
    """Part the forecasts from their tasks, of which each spelling is kept once."""
    frame, found, n = source.frame, cell_columns(source, options), source.frame.height
    kind, (model, models) = np.full(n, -1), (np.full(n, -1), list[str]())
    level = value = np.full(n, np.nan)
    if found.level or found.type:
        if missing := [role for role in ("model", "level", "value") if not getattr(found, role)]:
            raise source.error(f"a table of quantiles needs a column for the {listed(missing)}")
        model, models = encode_models(source, str(found.model), options)
        has_value = filled(frame[str(found.value)]).is_not_null().to_numpy()
        kind = output_types(source, found.type) if found.type else np.where(has_value, 0, -1)
    usable = (kind >= 0) & (kind <= _POINT)
    by_level = (
        bool(set(expect.experts) - {None}) if expect.experts else (usable & (kind < _MEAN)).any()
    )
    used = usable & ((kind < _MEAN) == by_level)
    if not expect.experts and (source.skipped or (kind > 0).any()) and not used.any():
        raise source.error("no row has the type 'quantile', 'median' or 'mean'", found.type)
    used &= _wanted_models(source, models, options, not expect.experts)[model]
    if used.any():
        source.refuse(pl.Series(used & (model < 0)), str(found.model), "does not name a model")
        value = _numbers(source, str(found.value), used, options)
        quantile = used & (kind == _QUANTILE)
        level = _numbers(source, str(found.level), quantile, options).round(7)
        proper = (level > 0) & (level < 1)
        source.refuse(
            pl.Series(quantile & ~proper), str(found.level), "is not a level between 0 and 1"
        )
        level[~quantile] = 0.5 if by_level else _NO_LEVEL

    rows = np.flatnonzero(used | ((kind < 0) & ((model < 0) | (not found.type))))
    keys = frame.drop(filter(None, found))
    firsts, task = first_appearances(keys.hash_rows().gather(rows))
    index = pl.Series(rows[firsts.to_numpy()])
    tasks = (
        keys[index].with_columns(pl.col(pl.Categorical).cast(pl.String))
        if source.file
        else keys[index]
    )
    unused, task, rows = n - len(rows) + source.skipped, task[used[rows]], rows[used[rows]]
    cells = Cells(
        rows.astype(np.uint32), task, model[rows].astype(np.int32), level[rows], value[rows]
    )
    medians = kind[rows] == _MEDIAN
    if medians.any():  # A median stands in for the 0.5 quantile, where a model does not give both.
        pairs = cells.task * len(models) + cells.model
        twice = medians & np.isin(pairs, pairs[~medians & (cells.level == 0.5)])
        cells, unused = take(cells, ~twice), unused + int(twice.sum())
    return LevelRows(source.rows(index, tasks, {}), cells, models, found, unused)


def _renumbered(table: LevelRows, tasks: Source, number: Ints) -> LevelRows:
    """Give the tasks new numbers. Those that get -1 are left out, with their forecasts."""
    cells = table.cells._replace(task=number[table.cells.task])
    if n_dropped := int((cells.task < 0).sum()):
        cells = take(cells, cells.task >= 0)
    return table._replace(tasks=tasks, cells=cells, unused=table.unused + n_dropped)


def without_undated(table: LevelRows, columns: KeyColumns) -> LevelRows:
    """Leave out targets that have neither a date nor a horizon, such as a season's peak."""
    frame = table.tasks.frame
    empty = [filled(frame[name]).is_null() for name in (columns.time, columns.horizon) if name]
    if not empty or not (undated := pl.select(pl.all_horizontal(empty)).to_series()).any():
        return table
    if not columns.horizon and not columns.series:
        return table  # Nothing shows that the date was left out on purpose.
    table.tasks.note("targets without a date are left out", undated.arg_true()[0])
    kept = (~undated).arg_true()
    number = np.where(undated.to_numpy(), -1, (~undated).to_numpy().cumsum() - 1)
    return _renumbered(table, table.tasks.rows(kept, frame[kept], {}), number)


def named_blanks(tasks: Source, columns: KeyColumns) -> Source:
    """Spell as NA the cells of task columns that do not apply to every target."""
    blanks = {name: filled(tasks.frame[name]).is_null() for name in columns.series}
    spelt = [
        label_text(tasks.frame[n]).set(blank, "NA") for n, blank in blanks.items() if blank.any()
    ]
    return replace(tasks, frame=tasks.frame.with_columns(spelt))


def merged_tasks(table: LevelRows, columns: KeyColumns, options: TableOptions) -> LevelRows:
    """Make one row of the tasks that are the same but for their spelling or their outcome."""
    tasks = table.tasks
    keys = event_keys(tasks, columns, options)
    if columns.horizon and not columns.issued:
        keys = keys.with_columns(horizon=label_text(tasks.frame[columns.horizon]))
    first, frame = first_rows(keys), tasks.frame
    if columns.target:
        cause = "is another outcome than an earlier row gives this task"
        frame = frame.with_columns(first_filled(tasks, columns.target, first, cause))
    for name in columns.context:
        cause = "is another context than an earlier row gives this task"
        frame = frame.with_columns(first_filled(tasks, name, first, cause))
    rows = first.unique(maintain_order=True)
    number = rows.search_sorted(first).to_numpy().astype(np.int64)
    return _renumbered(table, tasks.rows(rows, frame[rows], {}), number)


def read_levels(
    table: LevelRows,
    source: Source,
    columns: KeyColumns,
    options: TableOptions,
    expect: Expectation,
) -> tuple[dict[Level, ForecastTable], pl.DataFrame]:
    """Return a table for each level, and the `task` and `place` of the level of each result row.

    `source` is the input that the cells' rows count in.
    """
    tasks, cells, n = table.tasks, table.cells, table.tasks.frame.height
    if columns.target:
        numbers, faults = parse_numbers(tasks, [columns.target], options.decimal)
        target = numbers[columns.target], faults.get(columns.target)
    else:
        target = pl.Series(options.target or "y", dtype=pl.Float64).extend_constant(None, n), None
    keys = read_keys(tasks, columns, options)
    blank = without_forecasts(tasks, columns, keys, target, [], expect)
    known = [level or _NO_LEVEL for level in expect.experts]
    distinct = np.union1d(pl.Series(cells.level).unique().to_numpy(), known)
    check_levels(tasks, distinct)
    check_cells(tasks.file, n * len(distinct), len(table.models), "models")
    place, k = np.searchsorted(distinct, cells.level), len(table.models)
    group = place * k + cells.model
    order, starts = group_order(group, len(distinct) * k), group_starts(group, len(distinct) * k)
    levels = {}
    for i, number in enumerate(distinct.tolist()):
        values = {}
        for model in np.flatnonzero(np.diff(starts[i * k : (i + 1) * k + 1])):
            own = order[starts[i * k + model] : starts[i * k + model + 1]]
            values[table.models[model]] = column = np.full(n, np.nan)
            column[cells.task[own]] = cells.value[own]
            if len(again := own[~pl.Series(cells.task[own]).is_first_distinct().to_numpy()]):
                cause = "an earlier row has the same task, model and level"
                raise source.error(cause, row=cells.row[again[0]])
        spelt = dict.fromkeys(values, str(table.columns.value))
        levels[number or None] = with_forecasts(
            blank, number or None, [*values], values, spelt, expect
        )

    shown = pl.Series(cells.task * len(distinct) + place).unique(maintain_order=True).to_numpy()
    # A task with an outcome alone may settle forecasts of any level that the job knows.
    alone = np.flatnonzero(np.bincount(cells.task, minlength=n) == 0)
    settling = alone[:, None] * len(distinct) + np.searchsorted(distinct, sorted(known))
    task, place = np.divmod(np.append(shown, settling), max(len(distinct), 1))
    return levels, pl.DataFrame({"task": task, "place": place}).cast(pl.UInt32)
