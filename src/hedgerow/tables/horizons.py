"""How far ahead each row looks, in a way that the calendar does not disturb.

Months differ in length, clocks change, and a job's time stamp is never quite the same. So a
horizon is counted on the grid that its series' times lie on: months, days, or some finer step.
Where they lie on none, as in a 4-4-5 calendar, it is counted in the series' own steps.
"""

from typing import NamedTuple

import numpy as np

from hedgerow.numerics.arrays import Flags, Floats, Ints
from hedgerow.numerics.jit import inline, kernel
from hedgerow.tables.ordering import run_heads, run_starts, sort_order
from hedgerow.tables.times import CLOCK, DAY, INSTANT, Kind, as_datetimes
from hedgerow.tables.timing import duration_text

_MONTH = 30.436875 * DAY


def horizons(series: Ints, time: Floats, issued: Floats, kind: Kind) -> Floats:
    """Return (rows, 2): whole months, and the rest in the times' unit. Rows go by series."""
    result = np.zeros((len(series), 2))
    if kind == "numbers" or not len(series):
        result[:, 1] = (time[:, INSTANT] - issued[:, INSTANT]).round(9)
        return result
    heads = run_heads(series)
    starts, which, first = np.flatnonzero(heads), heads.cumsum() - 1, run_starts(heads)

    def throughout(holds: Flags) -> Flags:
        return np.asarray(np.logical_and.reduceat(holds, starts)[which])

    day, time_of_day = np.divmod(time[:, CLOCK].astype(np.int64), int(DAY))
    step = np.gcd(np.gcd.reduceat(time_of_day, starts), int(DAY))[which]
    daily = throughout(time_of_day == time_of_day[first])
    result[:, 1] = np.where(
        daily,
        (day - issued[:, CLOCK] // DAY) * DAY,
        np.ceil((time[:, INSTANT] - issued[:, INSTANT]) / step) * step,
    )

    dates, issue_dates = as_datetimes(time[:, CLOCK]).dt, as_datetimes(issued[:, CLOCK]).dt
    date = dates.day().to_numpy()
    month_end = date == dates.days_in_month().to_numpy()
    monthly = daily & (throughout(date == date[first]) | throughout(month_end))
    months = (dates.year() - issue_dates.year()) * 12 + dates.month() - issue_dates.month()
    result[monthly] = 0.0
    result[monthly, 0] = months.to_numpy()[monthly]
    return result


def lengths(horizon: Floats) -> Floats:
    """Return each of `horizons` as one number, in the times' unit."""
    return np.asarray(horizon @ [_MONTH, 1.0])


class Ahead(NamedTuple):
    """Rows, and how far they look."""

    series: Ints
    issued: Floats
    time: Floats
    length: Floats


class _Known(NamedTuple):
    """Room for one series' horizons, from the shortest."""

    length: Floats
    last_time: Floats
    first_row: Ints


@inline
def _place(lengths: Floats, length: float) -> int:
    """Return how many of the rising `lengths` are shorter."""
    low, high = 0, len(lengths)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if lengths[middle] < length else (low, middle)
    return low


@inline
def _off_grid(lengths: Floats, step: float) -> bool:
    for length in lengths:  # noqa: SIM110
        if abs(length / step - np.rint(length / step)) > 1e-6:
            return True
    return False


@inline
def _goes_by_order(rows: Ahead, first: int, end: int, known: _Known, n: int) -> bool:
    """Whether one issue's times are the series' next ones, at distances that fit no grid."""
    if not (n and known.last_time[0] <= rows.issued[first] < rows.time[first]):
        return False
    n_times = n_found = 0
    for i in range(first, end):
        if i == first or rows.time[i] != rows.time[i - 1]:
            place = _place(known.length[:n], rows.length[i])
            found = place < n and known.length[place] == rows.length[i]
            if rows.time[i] <= known.last_time[n_times] if n_times < n else found:
                return False
            n_times, n_found = n_times + 1, n_found + found
    if n_found == min(n_times, n):
        return False
    step = min(known.length[0], rows.length[first])
    return step <= 0 or _off_grid(rows.length[first:end], step) or _off_grid(known.length[:n], step)


@kernel
def _match(rows: Ahead, known: _Known, first_row: Ints) -> None:
    n = end = 0
    while end < len(first_row):
        first, series, issued = end, rows.series[end], rows.issued[end]
        while end < len(first_row) and rows.series[end] == series and rows.issued[end] == issued:
            end += 1
        if rows.series[max(first - 1, 0)] != series:
            n = 0
        n_by_order, rank = n * _goes_by_order(rows, first, end, known, n), -1
        for i in range(first, end):
            rank += i == first or rows.time[i] != rows.time[i - 1]
            place = rank if rank < n_by_order else _place(known.length[:n], rows.length[i])
            if rank >= n_by_order and (place == n or known.length[place] != rows.length[i]):
                for j in range(n, place, -1):
                    known.length[j], known.first_row[j] = (
                        known.length[j - 1],
                        known.first_row[j - 1],
                    )
                    known.last_time[j] = known.last_time[j - 1]
                known.length[place], known.last_time[place] = rows.length[i], -np.inf
                known.first_row[place], n = i, n + 1
            known.last_time[place] = max(known.last_time[place], rows.time[i])
            first_row[i] = known.first_row[place]


def in_own_steps(rows: Ahead, n_series: int) -> Ints:
    """Return, for each row, the earliest issued row of its series that has its horizon.

    That is one of the same length, unless the lengths fit no grid. Then an issue's first time
    takes the series' shortest horizon, its second the next, and so on. No later issue has a say.
    """
    n = len(rows.series)
    order = sort_order(rows.series, n_series, rows.issued, rows.time)
    order = np.arange(n) if order is None else order
    room = np.bincount(rows.series).max(initial=0)
    known = _Known(np.empty(room), np.empty(room), np.empty(room, np.int64))
    in_order, first_row = np.empty((2, n), np.int64)
    _match(Ahead._make(column[order] for column in rows), known, in_order)
    first_row[order] = order[in_order]
    return first_row


def horizon_label(months: float, rest: float, kind: Kind) -> str:
    if months:
        return f"{months:.0f}mo"
    if kind == "numbers" or not rest:
        return f"{rest:.15g}"
    return duration_text(int(rest))
