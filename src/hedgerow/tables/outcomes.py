"""Join outcomes that come in a table of their own to the forecasts."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from hedgerow.errors import listed
from hedgerow.numerics.arrays import Floats
from hedgerow.tables.cells import is_text, label_text, parse_numbers, split_labels
from hedgerow.tables.clock_changes import unfolded
from hedgerow.tables.columns import USUAL_NAMES, ColumnOptions, matching
from hedgerow.tables.keys import filled, first_rows, same_cells
from hedgerow.tables.several import stacked
from hedgerow.tables.source import Source
from hedgerow.tables.times import INSTANT, Kind, as_datetimes, read_times

_OUTCOMES = (
    "y",
    "observation",
    "oracle_value",
    "actual",
    "actuals",
    "observed",
    "outcome",
    "truth",
    "value",
)
TIME_NAMES = ("target_end_date", "target_date", *USUAL_NAMES["time"])


class Roles(NamedTuple):
    """The forecast table's columns."""

    time: str
    series: Sequence[str]
    id: str | None
    target: str
    shared: bool  # Whether several rows, issued at different times or by hub models, share one.


class Remembered(NamedTuple):
    """The rows that a daily job still holds, which today's outcomes may settle or revise."""

    series: pl.Series
    ids: pl.Series | None
    time: Floats
    outcome: Floats


def _find(told: Source, names: Sequence[str], among: Sequence[str] | None = None) -> str | None:
    among = told.frame.columns if among is None else among
    return next((column for name in names for column in matching(name, among)), None)


def _keys(
    source: Source, time: str, labels: Sequence[str], options: ColumnOptions, shared: bool
) -> tuple[pl.DataFrame, Kind]:
    times = read_times(source, time, options.date_format)
    keys = pl.DataFrame({str(i): label_text(source.frame[name]) for i, name in enumerate(labels)})
    if not shared and not options.id and times.typed.dtype == pl.Datetime:
        series = first_rows(keys).to_numpy() if labels else np.zeros(source.frame.height)
        times = unfolded(source, time, times, series.astype(np.int64))
    instants = pl.Series("time", times.values[:, INSTANT])
    return pl.DataFrame([instants, *keys]), times.kind


def _usable(told: Source) -> Source:
    """Of a hub's outcomes keep those on the forecasts' scale, the earliest version first."""
    frame = told.frame
    rows = pl.int_range(frame.height, eager=True)
    if version := _find(told, ["as_of"]):
        rows = pl.Series(read_times(told, version, None).values[:, INSTANT].argsort(kind="stable"))
    if kind := _find(told, ["output_type"]):
        rows = rows.filter(~label_text(frame[kind]).is_in(["pmf", "cdf"]).fill_null(False)[rows])
    return told.rows(rows, frame[rows], {}) if version or kind else told


def _outcome_cells(told: Source, name: str, options: ColumnOptions) -> pl.Series:
    """Return numbers, or else the text of classes. A typo is refused here, where its row is."""
    column = filled(told.frame[name])
    if not is_text(column):
        return column
    numbers, faults = parse_numbers(told, [name], options.decimal)
    if name not in faults:
        return column if column.str.contains(r"^0\d").any() else numbers[name]
    if numbers[name].count() > faults[name].sum():
        told.refuse(faults[name], name, "is not a number")
    return column


def _spelt_like(column: pl.Series, instants: Floats, kind: Kind) -> pl.Series:
    """Spell times so that they can stand in one column with `column`."""
    if kind == "numbers":
        return label_text(pl.Series(instants)).cast(column.dtype, strict=False)
    times = as_datetimes(instants)
    if kind != "dates":
        times = times.dt.replace_time_zone("UTC")
    if column.dtype.is_temporal():
        return times.cast(column.dtype)
    if column.head(1).cast(pl.String).str.contains(r"^\d{8}$").any():
        return times.dt.strftime("%Y%m%d").cast(pl.Int64 if column.dtype.is_integer() else str)
    return times.cast(pl.String).str.replace(r"( 00:00:00)?\.0+$", "")


def _earlier_rows(
    roles: Roles, held: Remembered, today: pl.DataFrame
) -> tuple[pl.DataFrame, Floats]:
    """Return the keys of remembered rows that today's table lacks, and their outcomes so far."""
    labels = [*split_labels(held.series, len(roles.series)), *([held.ids] if roles.id else [])]
    keys = pl.DataFrame({"time": held.time, **{str(i): c for i, c in enumerate(labels)}})
    rows = keys.with_columns(before=held.outcome).join(
        today, keys.columns, "anti", maintain_order="left"
    )
    if roles.shared:
        rows = rows.unique(keys.columns, keep="last", maintain_order=True)
    return rows.drop("before"), rows["before"].to_numpy()


def _look_up(wanted: pl.DataFrame, given: pl.DataFrame, told: Source, shared: bool) -> pl.Series:
    """Return each wanted key's row of `told`. Several events of one key go by position."""
    on = wanted.columns
    if given.n_unique(on) == len(given) and (shared or wanted.n_unique() == len(wanted)):
        return wanted.join(given, on, "left", maintain_order="left")["row"]
    place, count = pl.int_range(pl.len()).over(on), pl.len().over(on)
    wanted = wanted.with_columns(place=0 if shared else place, n=1 if shared else count)
    given = given.join(wanted.unique(on).drop("place"), on, maintain_order="left")
    repeat = (pl.col("n") == 1) & ~pl.struct(*on, "cell").is_first_distinct()
    given = given.filter(~repeat)
    given = given.filter((pl.col("n") > 1) | pl.col("cell").is_not_null())
    if _find(told, ["as_of"]):
        given = given.filter(place < pl.col("n"))
    if len(uneven := given.filter(count != pl.col("n"))):
        found = len(uneven.join(uneven.tail(1), on, "semi"))
        raise told.error(
            f"this time and series has {found} outcomes here, for {uneven['n'][-1]} among the"
            " forecasts; name what tells them apart with --series or --id",
            row=uneven["row"][-1],
        )
    given = given.with_columns(place=place)
    return wanted.join(given, [*on, "place"], "left", maintain_order="left")["row"]


def with_outcomes(
    source: Source, told: Source, roles: Roles, options: ColumnOptions, held: Remembered | None
) -> Source:
    """Add the outcomes as a column. Remembered rows that they settle or revise are appended."""
    told, labels = _usable(told), [*roles.series, *filter(None, [roles.id])]
    time = _find(told, [roles.time, *TIME_NAMES])
    if time is None:
        raise told.error(f"no column {roles.time!r} among {listed(told.frame.columns)}")
    usual = USUAL_NAMES["series"]
    own = [_find(told, [name, *(usual if name.lower() in usual else ())]) for name in labels]
    rest = [name for name in told.frame.columns if name not in (time, *own)]
    target = _find(told, [roles.target, *_OUTCOMES], rest) or (rest[0] if len(rest) == 1 else None)
    if target is None:
        raise told.error(f"no outcome column among {listed(rest)}; name it with --target")

    keys, kind = _keys(source, roles.time, labels, options, roles.shared)
    given, told_kind = _keys(told, time, list(filter(None, own)), options, roles.shared)
    if kind != told_kind and len(given) and len(keys):
        raise told.error(f"it holds {told_kind}, but the forecasts have {kind}", time)
    n, before = len(keys), np.empty(0)
    if held is not None:
        earlier, before = _earlier_rows(roles, held, keys)
        keys = pl.concat([keys, earlier])
    common = ["time", *(str(i) for i, name in enumerate(own) if name)]
    given.columns = common
    if len(common) < keys.width and keys.select(common).n_unique() < keys.n_unique():
        lacking = [name for name, found in zip(labels, own, strict=True) if not found]
        raise told.error(f"no column {listed(lacking)}, which tells the forecasts' rows apart")
    cells = _outcome_cells(told, target, options)
    given = given.with_columns(cell=cells).with_row_index("row")
    rows = _look_up(keys.select(common), given, told, roles.shared)
    if held is None and n and len(given) and not rows.count():
        told.note(f"no outcome has the {listed([roles.time, *labels])} of any forecast")
    outcome = cells.gather(rows).alias(roles.target)

    frame, today = source.frame, outcome.head(n)
    if roles.target in frame.columns:
        inline = _outcome_cells(source, roles.target, options)
        source.refuse(~same_cells(inline, today), roles.target, "differs from the outcomes' table")
        both = stacked([inline.to_frame(), today.to_frame()]).to_series()
        today = both.head(n).fill_null(both.tail(n))
    source = replace(source, frame=frame.with_columns(today), added=roles.target)
    later = outcome.slice(n)
    changed = later.cast(pl.Float64, strict=False) != pl.Series(before)
    news = later.is_not_null() & (pl.Series(np.isnan(before)) | changed).fill_null(False)
    # Events that share a key are matched by position, so they must come together.
    group = first_rows(keys.slice(n))
    news = group.is_in(group.filter(news).implode())
    if not news.any():
        return source
    keys = keys.slice(n).filter(news)
    times = _spelt_like(frame[roles.time], keys["time"].to_numpy(), kind).alias(roles.time)
    names = [
        keys[str(i)].alias(name).cast(frame[name].dtype, strict=False)
        if frame[name].dtype.is_numeric()
        else keys[str(i)].alias(name)
        for i, name in enumerate(labels)
    ]
    longer = stacked([source.frame, pl.DataFrame([times, *names, later.filter(news)])])
    return source.extended(longer, told, rows.slice(n).filter(news))
