"""What forecast hubs do their own way: folders, file names, and the meaning of task columns."""

import json
import re
from dataclasses import replace
from pathlib import Path

import polars as pl

from hedgerow.errors import InputError, listed
from hedgerow.tables.cells import label_text, parse_numbers
from hedgerow.tables.files.several import files_in
from hedgerow.tables.layouts.by_level import TYPES, cell_columns
from hedgerow.tables.layouts.long import MODEL_NAMES
from hedgerow.tables.options import TableOptions
from hedgerow.tables.roles.columns import TARGET_DATES, USUAL_NAMES, KeyColumns, first_match
from hedgerow.tables.roles.plain import HORIZON_NAMES, ROUND_DATES, free_columns
from hedgerow.tables.roles.repeats import FOLD_NAME
from hedgerow.tables.source import Source, folded, matching
from hedgerow.tables.times import columns_of_dates

HUB_NAMES = USUAL_NAMES | {
    "time": (*TARGET_DATES, "time", "ds", "date"),
    "series": (),
    "issued": (*USUAL_NAMES["issued"], *ROUND_DATES[:3]),
    "horizon": ("horizon",),
}
_STEPS = {"day": "1d", "week": "1w", "month": "1mo"}


def is_hub_folder(path: Path) -> bool:
    return (path / "model-output").is_dir()


def outcomes_of(hub: Path) -> Path | None:
    """Return the file or folder of a hub's own outcomes. The time series has their versions."""
    folder = hub / "target-data"
    if not folder.is_dir():
        return None
    for stem in ("time-series", "oracle-output"):
        if found := sorted(
            path for path in folder.iterdir() if path.name.partition(".")[0] == stem
        ):
            return found[0]
    if len(found := files_in(folder)) > 1:
        names = listed(str(path.relative_to(folder)) for path in found)
        raise InputError(f"{folder}: the outcomes may be in {names}; say which with --outcomes")
    return found[0]


def step_of(hub: Path) -> str | None:
    """Return the unit of a hub's horizons, if its configuration gives just one."""
    try:
        rounds = json.loads((hub / "hub-config" / "tasks.json").read_bytes())["rounds"]
        tasks = (task for own in rounds for task in own["model_tasks"])
        (unit,) = {t.get("time_unit") for task in tasks for t in task["target_metadata"]} - {None}
        return _STEPS[unit]
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return None


def model_of(path: Path, names: list[str]) -> dict[str, str]:
    """Return the column that a file called <model>/<round>-<model>.csv has only in its name."""
    if not first_match(["output_type_id"], names) or first_match(MODEL_NAMES, names):
        return {}
    folder = path.absolute().parent.name
    dated = re.match(r"(?i)\d{4}-\d\d-\d\d-(.+?)\.(csv|parquet|arrow)", path.name)
    return {"model_id": dated[1] if dated else folder}


def compacted(source: Source, path: Path, options: TableOptions) -> Source:
    """Shrink one of a hub's files to a tenth, before the next is read. Other tables pass."""
    frame = source.frame
    if not matching("output_type_id", frame.columns):
        return source
    source = replace(
        source,
        frame=frame.with_columns(
            **{n: pl.lit(m) for n, m in model_of(path, frame.columns).items()}
        ),
    )
    found = cell_columns(source, options)
    if found.type:
        useless = label_text(frame[found.type]).str.to_lowercase().is_in(TYPES[4:]).fill_null(False)
        rows = (~useless).arg_true()
        source = replace(source.rows(rows, source.frame[rows], {}), skipped=len(frame) - len(rows))
    frame = source.frame
    if found.value and source.separator == "," and not options.missing:
        own = replace(source, frame=frame.select(found.value), inferred={})
        numbers, faults = parse_numbers(own, [found.value], options.decimal)
        frame = frame if faults else frame.with_columns(numbers[found.value])
    return replace(source, frame=frame.with_columns(pl.col(pl.String).cast(pl.Categorical)))


def plain_task_options(tasks: Source, columns: KeyColumns, options: TableOptions) -> TableOptions:
    """Find the round's column, whatever its name, and keep it and its like out of the series."""
    free = [name for name in free_columns(tasks, columns, options) if folded(name) != "as_of"]
    dates = columns_of_dates(tasks.frame, free)
    if not columns.horizon:
        options = replace(options, horizon=first_match(HORIZON_NAMES, free))
    horizon = columns.horizon or options.horizon
    only_round = folded(columns.time) in TARGET_DATES if columns.time else horizon
    if len(dates) == 1 and only_round and not columns.issued:
        return replace(options, issued=dates[0])
    others = [*dates, *filter(lambda name: FOLD_NAME.fullmatch(folded(name)), free)]
    if columns.time or horizon:
        return replace(options, exclude=(*options.exclude, *others))
    return options


def with_task_series(tasks: Source, columns: KeyColumns, options: TableOptions) -> KeyColumns:
    """Let the task columns that have no other role name the series."""
    free = free_columns(tasks, columns, replace(options, experts=()))
    rest = [n for n in free if folded(n) != "as_of" and not n.startswith("Unnamed: ")]
    keys = [name for name in tasks.frame.columns if name in (*columns.keys, *rest)]
    return columns._replace(series=tuple(sorted(columns.series or rest)), keys=keys)
