"""Join outcomes that come in a table of their own to the forecasts."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from hedgerow.errors import listed
from hedgerow.numerics.arrays import Floats
from hedgerow.tables.cells import (
    blanked,
    is_text,
    label_text,
    loose_text,
    parse_numbers,
    split_labels,
)
from hedgerow.tables.clock_changes import unfolded
from hedgerow.tables.doubts import Doubt, ask, flags
from hedgerow.tables.files.several import stacked
from hedgerow.tables.forecast_table import refuse_words
from hedgerow.tables.keys import filled, first_rows, same_cells, series_text
from hedgerow.tables.options import TableOptions
from hedgerow.tables.roles.columns import (
    OUTCOME_NAMES,
    TARGET_DATES,
    USUAL_NAMES,
    KeyColumns,
    first_match,
    named,
)
from hedgerow.tables.roles.derived_times import with_times
from hedgerow.tables.source import Source
from hedgerow.tables.times import INSTANT, Kind, as_datetimes, columns_of_dates, read_times

TIME_NAMES = (*TARGET_DATES, *USUAL_NAMES["time"])


class Remembered(NamedTuple):
    """The rows that a daily job still holds, which today's outcomes may settle or revise."""

    series: pl.Series
    ids: pl.Series | None
    time: Floats
    outcome: Floats


def time_column(outcomes: Source, own: str = "") -> str | None:
    """Return the outcomes' column of times, given the forecasts' `own`."""
    names = outcomes.frame.columns
    if found := first_match([own, *TIME_NAMES], names):
        return found
    dates = [name for name in columns_of_dates(outcomes.frame, names) if name.lower() != "as_of"]
    return dates[0] if len(dates) == 1 else None


def _keys(
    source: Source, time: str, labels: Sequence[str], options: TableOptions, shared: bool
) -> tuple[pl.DataFrame, Kind]:
    times = read_times(source, time, options.date_format)
    texts = [series_text(source.frame[name], options) for name in labels]
    keys = pl.DataFrame({str(i): text for i, text in enumerate(texts)})
    if not shared and not options.id and times.typed.dtype == pl.Datetime:
        series = first_rows(keys).to_numpy() if labels else np.zeros(source.frame.height)
        times = unfolded(source, time, times, series.astype(np.int64))
    instants = pl.Series("time", times.values[:, INSTANT])
    return pl.DataFrame([instants, *keys]), times.kind


def _usable(outcomes: Source, version: str | None) -> Source:
    """Of a hub's outcomes keep those on the forecasts' scale, the earliest version first."""
    frame = outcomes.frame
    rows = pl.int_range(frame.height, eager=True)
    if version:
        rows = pl.Series(
            read_times(outcomes, version, None).values[:, INSTANT].argsort(kind="stable")
        )
    if kind := first_match(["output_type"], frame.columns):
        rows = rows.filter(~label_text(frame[kind]).is_in(["pmf", "cdf"]).fill_null(False)[rows])
    return outcomes.rows(rows, frame[rows], {}) if version or kind else outcomes


def _check_spelling(outcomes: Source, name: str, wanted: pl.Series, given: pl.Series) -> None:
    """Refuse a label that misses its outcomes only by letter case or leading zeros."""
    wanted, given = (labels.drop_nulls().unique(maintain_order=True) for labels in (wanted, given))
    sides = [
        own.filter(~own.is_in(other.implode())).to_frame("label")
        for own, other in ((wanted, given), (given, wanted))
    ]
    ours, theirs = (
        s.with_columns(loose=loose_text(s["label"]).str.strip_chars_start("0")) for s in sides
    )
    for label, _, spelt in ours.join(theirs, "loose", maintain_order="left").head(1).rows():
        cause = f"{label!r} has no outcomes, but {spelt!r} has; spell them alike in both tables"
        if label.lower() == spelt.lower():
            ask([Doubt(f"{cause}, or give --spelling merge", {"spelling": "merge"})])
        raise outcomes.error(cause, name)


def _outcome_cells(outcomes: Source, name: str, options: TableOptions) -> pl.Series:
    """Return numbers, or else the text of classes. A typo is refused here, where its row is."""
    column = blanked(filled(outcomes.frame[name]), outcomes.missing)
    if not is_text(column):
        return column
    numbers, faults = parse_numbers(outcomes, [name], options.decimal)
    if name not in faults:
        return column if column.str.contains(r"^0\d").any() else numbers[name]
    if numbers[name].count() > faults[name].sum():
        refuse_words(outcomes, name, faults[name])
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
    roles: KeyColumns, held: Remembered, today: pl.DataFrame, shared: bool
) -> tuple[pl.DataFrame, Floats]:
    """Return the keys of remembered rows that today's table lacks, and their outcomes so far."""
    labels = [*split_labels(held.series, len(roles.series)), *([held.ids] if roles.id else [])]
    keys = pl.DataFrame({"time": held.time, **{str(i): c for i, c in enumerate(labels)}})
    rows = keys.with_columns(before=held.outcome).join(
        today, keys.columns, "anti", maintain_order="left"
    )
    if shared:
        rows = rows.unique(keys.columns, keep="last", maintain_order=True)
    return rows.drop("before"), rows["before"].to_numpy()


def _look_up(
    wanted: pl.DataFrame, given: pl.DataFrame, outcomes: Source, shared: bool, versioned: bool
) -> pl.Series:
    """Return each wanted key's row of `outcomes`. Several events of one key go by position."""
    on = wanted.columns
    if given.n_unique(on) == len(given) and (shared or wanted.n_unique() == len(wanted)):
        return wanted.join(given, on, "left", maintain_order="left")["row"]
    place, count = pl.int_range(pl.len()).over(on), pl.len().over(on)
    wanted = wanted.with_columns(place=0 if shared else place, n=1 if shared else count)
    given = given.join(wanted.unique(on).drop("place"), on, maintain_order="left")
    repeat = (pl.col("n") == 1) & ~pl.struct(*on, "cell").is_first_distinct()
    given = given.filter(~repeat)
    given = given.filter((pl.col("n") > 1) | pl.col("cell").is_not_null())
    if versioned:
        given = given.filter(place < pl.col("n"))
    if len(uneven := given.filter(count != pl.col("n"))):
        found = len(uneven.join(uneven.tail(1), on, "semi"))
        raise outcomes.error(
            f"this time and series has {found} outcomes here, for {uneven['n'][-1]} among the"
            " forecasts; name what tells them apart with --series or --id",
            row=uneven["row"][-1],
        )
    given = given.with_columns(place=place)
    return wanted.join(given, [*on, "place"], "left", maintain_order="left")["row"]


def with_outcomes(
    source: Source,
    roles: KeyColumns,
    outcomes: Source,
    options: TableOptions,
    held: Remembered | None,
    unnamed: str,
) -> tuple[Source, KeyColumns]:
    """Add the outcomes as a column, called `unnamed` unless the table or user names it.

    Remembered rows that they settle or revise are appended.
    """
    version = first_match([options.published, "as_of"], outcomes.frame.columns)
    outcomes, labels = _usable(outcomes, version), [*roles.series, *filter(None, [roles.id])]
    parts = tuple(
        filter(None, (first_match([part], outcomes.frame.columns) for part in roles.parts))
    )
    if parts and len(parts) == len(roles.parts):
        alone = roles._replace(parts=parts, fold=None, horizon=None)
        outcomes, alone = with_times(outcomes, alone, options)
        time: str | None = alone.time
    else:
        time = time_column(outcomes, roles.time)
    if time is None:
        raise outcomes.error(f"no column {roles.time!r} among {listed(outcomes.frame.columns)}")
    usual, names = (*USUAL_NAMES["series"], "item_id"), outcomes.frame.columns
    own = [first_match([n, *(usual if n.lower() in usual else ())], names) for n in labels]
    rest = [name for name in names if name not in (time, version, *parts, *own)]
    target = first_match([roles.target or options.target, *OUTCOME_NAMES, "value"], rest)
    if (target := target or (rest[0] if len(rest) == 1 else None)) is None:
        raise outcomes.error(f"no outcome column among {listed(rest)}; name it with --target")

    shared = bool(roles.issued)  # Forecasts of one event, issued at several times, share one.
    keys, kind = _keys(source, roles.time, labels, options, shared)
    given, their_kind = _keys(outcomes, time, list(filter(None, own)), options, shared)
    if kind != their_kind and len(given) and len(keys):
        raise outcomes.error(f"it holds {their_kind}, but the forecasts have {kind}", time)
    n, before = len(keys), np.empty(0)
    if held is not None:
        earlier, before = _earlier_rows(roles, held, keys, shared)
        keys = pl.concat([keys, earlier])
    common = ["time", *(str(i) for i, name in enumerate(own) if name)]
    given.columns = common
    if len(common) < keys.width and keys.select(common).n_unique() < keys.n_unique():
        i = next(i for i, name in enumerate(own) if not name and keys[str(i)].n_unique() > 1)
        cause = f"the outcomes have no column {labels[i]!r}, which tells the forecasts' rows apart"
        one = flags(where=f"{labels[i]}={keys[0, i + 1]}")
        advice = (
            f"add it, keep the rows that they are for, as in {one}, or name the others in --series"
        )
        ask([Doubt(f"{cause}; {advice}")])
    for name, key in zip(filter(None, own), common[1:], strict=True):
        _check_spelling(outcomes, name, keys[key], given[key])
    cells = _outcome_cells(outcomes, target, options)
    given = given.with_columns(cell=cells).with_row_index("row")
    rows = _look_up(keys.select(common), given, outcomes, shared, bool(version))
    if held is None and n and len(given) and not rows.count():
        outcomes.note(f"no outcome has the {listed([roles.time, *labels])} of any forecast")
    name = roles.target or options.target or unnamed
    outcome = cells.gather(rows).alias(name)
    added = outcome.to_frame()
    if version and not named(options.exclude, [version]):
        roles = roles._replace(published=version)
        added = added.with_columns(read_times(outcomes, version, None).typed.gather(rows))

    frame, today = source.frame, outcome.head(n)
    if roles.target:
        inline = _outcome_cells(source, name, options)
        source.refuse(~same_cells(inline, today), name, "differs from the outcomes' table")
        both = stacked([inline.to_frame(), today.to_frame()]).to_series()
        today = both.head(n).fill_null(both.tail(n))
    joined = frame.with_columns(*added.head(n).with_columns(today))
    source, roles = (
        replace(source, frame=joined, added=(*source.added, name)),
        roles._replace(target=name),
    )
    later = outcome.slice(n)
    changed = later.cast(pl.Float64, strict=False) != pl.Series(before)
    news = later.is_not_null() & (pl.Series(np.isnan(before)) | changed).fill_null(False)
    # Events that share a key are matched by position, so they must come together.
    group = first_rows(keys.slice(n))
    news = group.is_in(group.filter(news).implode())
    if not news.any():
        return source, roles
    keys = keys.slice(n).filter(news)
    times = _spelt_like(frame[roles.time], keys["time"].to_numpy(), kind).alias(roles.time)
    spelt = [
        keys[str(i)].alias(name).cast(frame[name].dtype, strict=False)
        if frame[name].dtype.is_numeric()
        else keys[str(i)].alias(name)
        for i, name in enumerate(labels)
    ]
    longer = stacked([source.frame, pl.DataFrame([times, *spelt, *added.slice(n).filter(news)])])
    return source.extended(longer, outcomes, rows.slice(n).filter(news)), roles
