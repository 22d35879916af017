"""Work out the time being forecast, and the time of issue, where a table only implies them."""

from dataclasses import replace

import numpy as np
import polars as pl

from hedgerow.errors import listed
from hedgerow.numerics.arrays import Floats
from hedgerow.tables.cells import encode_labels, label_text, parse_numbers
from hedgerow.tables.options import TableOptions
from hedgerow.tables.roles.columns import KeyColumns
from hedgerow.tables.source import Source, folded
from hedgerow.tables.times import CLOCK, DAY, Kind, holds_time_of_day, read_times
from hedgerow.tables.timing import Span, duration_text, split_duration

CALENDAR_NAMES = {
    "year": ("year", "yr"),
    "quarter": ("quarter", "qtr"),
    "month": ("month", "mon"),
    "week": ("week", "wk"),
    "day": ("day",),
    "hour": ("hour", "hour_ending"),
}


def _unit(name: str) -> str | None:
    return next((unit for unit, names in CALENDAR_NAMES.items() if folded(name) in names), None)


def _calendar_text(source: Source, year: str, parts: list[str]) -> pl.Series:
    """Spell a year and its quarter, week, or month and day as one date."""
    text = label_text(source.frame[year])
    for name in parts:
        cells = label_text(source.frame[name])
        unit = _unit(name) or ("quarter" if cells.str.starts_with("Q").any() else None)
        if unit is None and cells.str.contains(r"^\d+$").any():
            raise source.error("to be part of the time, call it quarter, month, week or day", name)
        mark = {"quarter": "Q", "week": "W"}.get(unit or "", "")
        cells = cells.str.strip_chars_start(mark + mark.lower()).str.zfill(2 * (unit == "week"))
        text = text + f"-{mark}" + cells
    return text.str.replace(r"^(\d{4})-(\pL{3,})-(\d+)$", "$3-$2-$1").str.replace(
        r"^(\d{4})-(\pL{3,})$", "$2-$1"
    )


def _clock_text(source: Source, name: str) -> pl.Series:
    """Spell a time of day or an hour. The 24th and 25th hours stay in their own day."""
    cells = label_text(source.frame[name])
    if holds_time_of_day(source.frame[name]):
        start = cells.str.replace(r"^(\d\d?:\d\d(?: ?[AaPp][Mm])?) ?[-–] ?\d\d?:\d\d.*", "$1")  # noqa: RUF001
        return start.str.replace(r"^24:00(:00)?$", "23:59:59")
    hours = cells.cast(pl.Int64, strict=False)
    cause = "is no hour or time of day; if it only tells a day's rows apart, give it as --id"
    source.refuse(~hours.is_between(0, 25).fill_null(False), name, cause)
    return (cells + ":00").replace({"24:00": "23:59:58", "25:00": "23:59:59"})


def _joined(source: Source, parts: tuple[str, ...], date_format: str | None) -> pl.Series:
    first, *rest = parts
    clock = rest.pop() if _unit(rest[-1]) == "hour" or _unit(first) != "year" else None
    if clock is None and holds_time_of_day(source.frame[rest[-1]]):
        clock = rest.pop()
    if _unit(first) == "year":
        days = _calendar_text(source, first, rest)
    elif rest:
        raise source.error(f"--time: {listed(parts)} is no date and hour, nor a year and its parts")
    else:
        times = read_times(source, first, date_format and date_format.partition(" %H")[0])
        if times.kind == "numbers":
            raise source.error(
                "to be part of the time, it must hold dates or be called year", first
            )
        days = times.typed.dt.date().cast(pl.String)
    text = days if clock is None else (days + " " + _clock_text(source, clock)).fill_null(days)
    whole = replace(source, frame=text.to_frame("time"), spelt={"time": " and ".join(parts)})
    return read_times(whole, "time", None).typed


def usual_step(clock: Floats, kind: Kind) -> Span | None:
    """Return the commonest distance between these times, or None if there is but one."""
    gaps, counts = np.unique(np.diff(np.unique(clock[~np.isnan(clock)])), return_counts=True)
    if not len(gaps):
        return None
    gap = gaps[counts.argmax()]
    if kind == "numbers":
        return max(int(np.ceil(gap)), 1)
    months = round(gap / (30.44 * DAY))
    whole_months = months and abs(gap / DAY - 30.44 * months) < 3 and gap % (7 * DAY)
    return f"{months}mo" if whole_months else duration_text(int(gap))


def _shifted(source: Source, times: pl.Series, steps: pl.Series, step: Span) -> pl.Series:
    if times.dtype.is_numeric() != isinstance(step, int):
        kind = "a whole number" if times.dtype.is_numeric() else "a duration, such as 1d or 1w"
        raise source.error(f"for these times, --step must be {kind}", times.name)
    if isinstance(step, int):
        return times + steps * step
    count, unit = split_duration(str(step))
    if times.dtype == pl.Date and unit in ("us", "s", "m", "h"):
        times = times.cast(pl.Datetime("us"))
    shifted = times.dt.offset_by((steps * count).cast(pl.String) + unit)
    month_ends = unit in ("mo", "q") and (times == times.dt.month_end()).all()
    return shifted.dt.month_end() if month_ends else shifted


def _steps_ahead(source: Source, name: str, options: TableOptions) -> pl.Series:
    numbers, faults = parse_numbers(source, [name], options.decimal)
    steps = numbers[name].fill_nan(None)
    wrong = (steps != steps.round()) | (steps.abs() > 1e5)
    source.refuse(faults.get(name, wrong), name, "is no whole number of steps")
    return steps.cast(pl.Int64)


def _issued_by_horizon(source: Source, times: pl.Series, ahead: pl.Series, step: Span) -> pl.Series:
    """Go back by the table's own times too, so that a closed day does not count as a step."""
    distinct = times.drop_nulls().unique().sort()
    place = distinct.search_sorted(times).cast(pl.Int64) - (ahead - 1).clip(0)
    by_steps = _shifted(source, times, -ahead, step)
    by_count = _shifted(source, distinct.gather(place.clip(0)), place.clip(None, 0) - 1, step)
    return by_count.zip_with((by_count < by_steps) & (ahead > 0), by_steps)


def with_times(
    source: Source, columns: KeyColumns, options: TableOptions
) -> tuple[Source, KeyColumns]:
    """Add the columns `time` and `issued`, where others imply them."""

    def times_in(name: str) -> pl.Series:
        return read_times(source, name, options.date_format).typed

    def add(role: str, times: pl.Series) -> None:
        nonlocal source, columns
        name = next((part for part in columns.parts if folded(part) == role), role)
        while name in source.frame.columns and name not in columns.parts:
            name += "_"
        frame = source.frame.with_columns(times.alias(name))
        source = replace(source, frame=frame, added=(*source.added, name))
        columns = columns._replace(**{role: name}, keys=list(dict.fromkeys([*columns.keys, name])))  # type: ignore[arg-type]

    if options.row_order:
        add("time", pl.int_range(1, source.frame.height + 1, eager=True))
    elif columns.parts:
        add("time", _joined(source, columns.parts, options.date_format))
    if columns.horizon and options.step and bool(columns.time) != bool(columns.issued):
        steps = _steps_ahead(source, columns.horizon, options)
        if columns.issued:
            add("time", _shifted(source, times_in(columns.issued), steps, options.step))
        else:
            add("issued", _issued_by_horizon(source, times_in(columns.time), steps, options.step))
    elif columns.fold and columns.time and not columns.issued:
        folds = encode_labels(source, [*columns.series, columns.fold])[0]
        starts = pl.DataFrame({"time": times_in(columns.time), "fold": folds})
        add("issued", starts.select(pl.col("time").min().over("fold")).to_series())
    return source, columns


def step_between(source: Source, name: str, options: TableOptions) -> Span | None:
    times = read_times(source, name, options.date_format)
    return usual_step(times.values[:, CLOCK], times.kind)


def counts_from_zero(source: Source, columns: KeyColumns, options: TableOptions) -> bool:
    """Whether the time of issue is itself forecast, so that its outcome was not yet known."""
    return bool(columns.horizon and (_steps_ahead(source, columns.horizon, options) < 1).any())
