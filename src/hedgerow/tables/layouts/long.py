"""Make one row of all that a table has on one event: a row per model, or a row per file."""

from collections.abc import Sequence

import polars as pl

from hedgerow.errors import listed, suggestion
from hedgerow.numerics.arrays import Ints
from hedgerow.tables.cells import (
    columns_of_labels,
    first_appearances,
    label_text,
    loose_text,
    mostly_numbers,
    parse_numbers,
    positions,
)
from hedgerow.tables.doubts import Doubt, OpenDoubts, ask, flags
from hedgerow.tables.forecast_table import refuse_words
from hedgerow.tables.keys import event_keys, first_filled, first_rows, respelt, spelling_doubt
from hedgerow.tables.limits import check_cells
from hedgerow.tables.options import TableOptions
from hedgerow.tables.roles.columns import OUTCOME_NAMES, KeyColumns, first_match, named
from hedgerow.tables.roles.quantile_columns import LOWER, UPPER, VALUE_NAMES, quantile_columns
from hedgerow.tables.source import Source

MODEL_NAMES = ("model", "model_id", "expert")
_TELL_APART = "name what tells them apart with --series, --issued or --id"
_OTHER_CONTEXT = "differs from the context that another model's row gives"


def long_columns(
    source: Source, columns: KeyColumns, options: TableOptions, first: bool
) -> list[str]:
    """Return the columns of models and of values, or nothing if the table is wide."""
    frame = source.frame
    taken = {*columns.used, *named(options.exclude, frame.columns)}
    free = [name for name in frame.columns if name not in taken]
    model = first_match([options.model] if options.model else MODEL_NAMES, free)
    value = first_match([options.value] if options.value else VALUE_NAMES, free)
    if model and first and not options.value:
        rest = [n for n in free if n != model and frame[n].count() and mostly_numbers(frame[n])]
        rest = [n for n in rest if n not in quantile_columns(source, rest, of_models=True)]
        measured = set(rest) - set(columns_of_labels(frame, rest))
        if options.model or frame[model].n_unique() > 1:
            value = (
                value or next(iter(measured or rest), None) if len(measured or rest) == 1 else value
            )
        elif measured - {value}:
            return []  # One name throughout, beside several forecasts, is only a remark.
    if model and value:
        return [model, value]
    if (options.model or options.value) and (first or model):
        role = "value" if model else "model"
        name = getattr(options, role) or role
        raise source.error(f"--{role}: no column {name!r}; {suggestion(name, frame.columns)}")
    return []


def encode_models(source: Source, name: str, options: TableOptions) -> tuple[Ints, list[str]]:
    """Return each row's model as a number, or -1 if it names none, and the models' names."""
    firsts, codes = first_appearances(source.frame[name])
    labels = label_text(source.frame[name].gather(firsts)).replace("", None)
    if options.spelling == "merge":
        labels = labels.gather(first_rows(loose_text(labels).to_frame()))
    names = labels.drop_nulls().unique(maintain_order=True)
    if not options.spelling:
        ask(spelling_doubt(f"in {name!r}, the model", respelt(names)))
    return positions(labels, names)[codes], names.to_list()


def _outcomes(source: Source, columns: KeyColumns, model: str, first: pl.Series) -> pl.Series:
    target = str(columns.target)
    events = pl.DataFrame({"event": first, "outcome": source.frame[target]}).drop_nulls()
    n_events = events["event"].n_unique()
    if 2 * (events.n_unique() - n_events) > len(events) - n_events > 1:
        series = {"series": [*columns.series, model]}
        text = f"the outcome differs by {model!r}. If that names series, give {flags(**series)}"
        raise OpenDoubts([Doubt(text, series)])
    return first_filled(
        source, target, first, "differs from the outcome that another model's row gives"
    )


def as_wide(
    source: Source, columns: KeyColumns, options: TableOptions, model: str, value: str
) -> tuple[Source, KeyColumns, list[str]]:
    """Give each model a column, and one for each of its quantiles. Also list those quantiles."""
    frame, (codes, names) = source.frame, encode_models(source, model, options)
    excluded = named(options.exclude, [*frame.columns, *names])
    rest = [name for name in frame.columns if name not in {*columns.used, *excluded, model}]
    suffixes = {value: ""} | {
        name: {LOWER: "_lower", UPPER: "_upper"}.get(level, f"_ql{level}")
        for name, (_, level) in quantile_columns(source, rest, of_models=True).items()
        if name != value
    }
    numbers, faults = parse_numbers(source, list(suffixes), options.decimal)
    models = pl.Series(codes)
    wanted = ~models.is_in([i for i, name in enumerate(names) if name in excluded])
    for name, fault in faults.items():
        refuse_words(source, name, fault & wanted)
    source.refuse((models < 0) & numbers[value].is_not_null(), model, "does not name a model")
    source.refuse(numbers[value].is_infinite() & wanted, value, "is too large")
    first = first_rows(event_keys(source, columns, options))
    cause = f"has another row with the same {listed(columns.keys)}; {_TELL_APART}"
    repeated = ~(first.cast(pl.Int64) * (len(names) + 1) + models).is_first_distinct()
    source.refuse(repeated & (models >= 0), model, cause)

    rows = first.unique(maintain_order=True)
    check_cells(source.file, len(rows), len(names) * len(suffixes), "models")
    own = {*columns.used, *excluded} - {columns.target, *columns.context}
    kept = [column for column in frame if column.name in own]
    kept += [first_filled(source, name, first, _OTHER_CONTEXT) for name in columns.context]
    if columns.target:
        kept.append(_outcomes(source, columns, model, first))
    if clashes := set(names) & {column.name for column in kept}:
        raise source.error(f"the model {listed(clashes)} has the name of a column")
    wide = [column.gather(rows) for column in kept]
    cells = pl.DataFrame({"event": rows.search_sorted(first), "model": models}).with_row_index(
        "row"
    )
    empty = pl.repeat(None, len(rows), dtype=pl.Float64, eager=True)
    for part in cells.filter(models >= 0).partition_by("model"):
        for name, suffix in suffixes.items():
            column = empty.clone().scatter(part["event"], numbers[name].gather(part["row"]))
            wide.append(column.alias(names[part["model"][0]] + suffix))
    target = columns.target or first_match(
        [options.target] if options.target else OUTCOME_NAMES, names
    )
    return (
        source.rows(rows, pl.DataFrame(wide), {}),
        columns._replace(target=target),
        [*suffixes][1:],
    )


def merged_files(source: Source, columns: KeyColumns, options: TableOptions) -> Source:
    """Make one row of the rows that several files hold for one event."""
    if source.files is None:
        return source
    events = first_rows(event_keys(source, columns, options)).to_frame("event")
    events = events.with_columns(file=source.files)
    if not (events["file"] != events["file"].gather(events["event"])).any():
        return source
    first = first_rows(events.select("event", place=pl.int_range(pl.len()).over("event", "file")))
    cause = f"differs from another file's cell for the same {listed(columns.keys)}; {_TELL_APART}"
    names: Sequence[str] = source.frame.columns
    used = {*(named(options.experts, names) or names), columns.target, *columns.context}
    used |= {n for n, quantile in quantile_columns(source, names).items() if quantile.model in used}
    used -= {*columns.keys, *named(options.exclude, names)}
    merged = [
        first_filled(source, column.name, first, cause)
        if column.name in used and not column.name.startswith("Unnamed: ")
        else column
        for column in source.frame
    ]
    rows = first.unique(maintain_order=True)
    return source.rows(rows, pl.DataFrame(merged)[rows], {})
