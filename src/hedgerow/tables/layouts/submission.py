"""Write forecasts for a hub's tasks as the hubverse wants them: <model>/<round>-<model>.csv."""

import re
from pathlib import Path

import numpy as np
import polars as pl

from hedgerow.errors import InputError
from hedgerow.tables.cells import label_text
from hedgerow.tables.files.single import write_file
from hedgerow.tables.layouts.hub import is_hub_folder
from hedgerow.tables.source import folded
from hedgerow.tables.standard import StandardTable
from hedgerow.tables.times import columns_of_dates

_WORD = "[A-Za-z0-9_]+"


def check_model_id(model: object) -> None:
    if not isinstance(model, str) or not re.fullmatch(f"{_WORD}-{_WORD}", model):
        raise InputError(
            "a hub's model is named team-model, each part of letters, digits and _, as in"
            f" 'myteam-ensemble'; not {model!r}"
        )


def _as_hub_spells(column: pl.Series) -> pl.Series:
    """Return text, with dates as YYYY-MM-DD and NA for an empty cell."""
    if isinstance(column.dtype, pl.Datetime) and (column == column.dt.truncate("1d")).all():
        column = column.dt.date()
    return label_text(column).fill_null("NA").alias(column.name)


def _task_columns(table: StandardTable) -> pl.DataFrame:
    """Return each task's columns as the hub has them, without those that we derived."""
    first = table.first
    frame, layout = first.source.frame, first.layout
    rest = [n for n in frame.columns if n not in layout.used and folded(n) != "as_of"]
    kept = {*layout.keys, *columns_of_dates(frame, rest)} - set(first.source.added)
    typed = {own.name: own for own in first.keys.typed if own.dtype.is_temporal()}
    columns = (typed.get(name, frame[name]) for name in frame.columns if name in kept)
    return pl.DataFrame([_as_hub_spells(column) for column in columns])


def _rounds(table: StandardTable, forecasts: pl.Series, latest: bool) -> dict[str, pl.DataFrame]:
    source, name = table.first.source, table.first.layout.issued
    if table.by_level is None:
        raise source.error("a submission needs a hub's table, with a row per task, model and level")
    if name is None or name in source.added:
        raise source.error(
            "a submission has a file per round; name the rounds' column with --issued"
        )
    task, place = (table.by_level.rows[own].to_numpy() for own in ("task", "place"))
    levels = pl.Series(list(table.levels), dtype=pl.Float64).gather(place)
    rows = _task_columns(table)[task].with_columns(
        output_type=pl.lit("mean" if None in table.levels else "quantile"),
        output_type_id=_as_hub_spells(levels),
        value=forecasts,
    )
    # A task that came only with its outcome belongs to a round that was submitted before.
    advised = np.array([own.advised for own in table.levels.values()])[place, task]
    chosen = advised & forecasts.is_not_null().to_numpy()
    issued = table.first.keys.issued[task, 0]
    if latest:
        chosen &= issued == issued[chosen].max(initial=-np.inf)
    order = np.flatnonzero(chosen)[np.lexsort((place[chosen], task[chosen], issued[chosen]))]
    rounds = {str(key): own for (key,), own in rows[order].group_by(name, maintain_order=True)}
    for round_id in rounds:
        if not re.fullmatch(rf"\d{{4}}-\d\d-\d\d|{_WORD}", round_id):
            cause = f"the round {round_id!r} is neither a date nor letters, digits and _"
            raise source.error(cause, name)
    return rounds


def write_submission(
    table: StandardTable, forecasts: pl.Series, folder: Path, model: str, latest: bool
) -> list[Path]:
    """Write the result's `forecasts`, and return the files. `folder` may be a hub's root."""
    check_model_id(model)
    rounds = _rounds(table, forecasts, latest)
    folder = (folder / "model-output" if is_hub_folder(folder) else folder) / model
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{folder}: cannot be written: {error.strerror}") from None
    paths = [folder / f"{round_id}-{model}.csv" for round_id in rounds]
    for path, rows in zip(paths, rounds.values(), strict=True):
        write_file(rows, path)
    return paths
