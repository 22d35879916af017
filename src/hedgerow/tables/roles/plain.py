"""Find what is plain from the contents of a job's first table, and write it into the options.

The job keeps those options, so later tables are read alike, however few rows they have.
"""

from dataclasses import replace

import polars as pl

from hedgerow.errors import listed
from hedgerow.tables.cells import columns_of_labels, mostly_numbers
from hedgerow.tables.doubts import Doubt, OpenDoubts, flags
from hedgerow.tables.options import TableOptions
from hedgerow.tables.roles.columns import TARGET_DATES, KeyColumns, first_match, named
from hedgerow.tables.roles.derived_times import CALENDAR_NAMES, step_between
from hedgerow.tables.source import Source, folded
from hedgerow.tables.times import columns_of_dates, holds_time_of_day
from hedgerow.tables.timing import Span

ROUND_DATES = ("reference_date", "origin_date", "forecast_date", "nowcast_date")
HORIZON_NAMES = ("horizon", "h", "lead", "lead_time", "leadtime", "step", "steps_ahead")
_CALENDARS = (("month", "day"), ("month",), ("week",), ("quarter",), ())


def free_columns(source: Source, columns: KeyColumns, options: TableOptions) -> list[str]:
    """List the columns that have no role yet."""
    names = source.frame.columns
    taken = {*columns.used, *named([*options.experts, *options.exclude], names)}
    return [name for name in names if name not in taken]


def _time_columns(source: Source, columns: KeyColumns, free: list[str]) -> list[str]:
    """Return the columns that make up the time, or nothing if that is not plain."""
    frame, found = source.frame, [columns.time]
    if columns.time and not _holds_days(frame, columns.time):
        return found
    labels = columns_of_labels(frame, free)
    parts = {unit: first_match(names, labels) for unit, names in CALENDAR_NAMES.items()}
    if not columns.time:
        dates = columns_of_dates(frame, labels)
        found = [name for name in dates if folded(name) not in (*ROUND_DATES, "as_of")]
        if parts["year"] and not found:
            units = next(units for units in _CALENDARS if all(parts[unit] for unit in units))
            found = [str(parts[unit]) for unit in ("year", *units)]
        elif len(found) != 1:
            return []
    clocks = [name for name in labels if holds_time_of_day(frame[name])]
    clocks = clocks or list(filter(None, [parts["hour"]]))
    if not (clocks and (len(found) == 3 or _holds_days(frame, found[0]))):
        return found
    # A time of day that divides no series' day is a measurement, such as that of sunrise.
    keys = frame.select(*columns.series, *found)
    divides = keys.with_columns(frame[clocks[0]]).n_unique() > keys.n_unique()
    return found + clocks[:1] if divides or frame.select(found).n_unique() == 1 else found


def _holds_days(frame: pl.DataFrame, name: str) -> bool:
    if not columns_of_dates(frame[name].to_frame(), [name]):
        return False
    hours = frame[name].head(1000).cast(pl.String).str.extract(r"[ T](\d\d?):\d\d")
    return not hours.cast(pl.Int64).sum()


def plain_options(source: Source, columns: KeyColumns, options: TableOptions) -> TableOptions:
    """Return `options` with the keys that go by no usual name, but leave no doubt."""
    free = free_columns(source, columns, options)
    target = None if columns.target or options.target else first_match(["target"], free)
    if target and mostly_numbers(source.frame[target]):
        options = replace(options, target=target)
    if not columns.series and (item := first_match(["item_id"], free)):
        options = replace(options, series=(item,))
    if not (options.time or options.row_order or columns.parts):
        time = _time_columns(
            source, columns._replace(series=columns.series or options.series), free
        )
        options = replace(options, time=tuple(time)) if time != [columns.time] else options
    timed = bool(columns.time or options.time or columns.parts or options.row_order)
    if not (columns.issued or options.issued) and (
        not timed or folded(columns.time) in TARGET_DATES
    ):
        options = replace(options, issued=first_match(ROUND_DATES, free))
    if not timed and (columns.issued or options.issued) and not options.horizon:
        options = replace(options, horizon=first_match(HORIZON_NAMES, free))
    return options


def with_step(
    source: Source, columns: KeyColumns, options: TableOptions, known: Span | None
) -> TableOptions:
    """Add the length of a horizon's step, if it is needed. `known` is that of the outcomes."""
    timed = bool(columns.time or columns.parts or options.row_order)
    if options.step or not columns.horizon or timed == bool(columns.issued):
        return options
    own = columns.time or columns.issued
    guess = step_between(source, own, options) if own else None
    if step := known or (guess if timed else 1 if options.row_order else None):
        return replace(options, step=step)
    text = f"{columns.horizon!r} counts steps; say how long one is, as in --step 1d or --step 1w"
    raise OpenDoubts([Doubt(text, {"step": guess} if guess else {})])


def time_doubt(source: Source, columns: KeyColumns, options: TableOptions, whole: bool) -> Doubt:
    """Ask for the time of a table that has none. `whole` says that no other table will follow."""
    text = f"no time column among {listed(source.frame.columns)}; name it with --time"
    frame, free = source.frame, free_columns(source, columns, options)
    numbers = (frame[name].cast(pl.Int64, strict=False) for name in columns_of_labels(frame, free))
    rising = [
        own.name
        for own in numbers
        if own.is_sorted() and own.n_unique() > 2 and not own.has_nulls()
    ]
    if dates := columns_of_dates(frame, free) or rising:
        return Doubt(f"{text}, as in {flags(time=dates[0])}", {"time": dates[:1]})
    if not whole:
        return Doubt(text)
    return Doubt(f"{text}, or give --row-order if the rows are in order", {"row_order": True})
