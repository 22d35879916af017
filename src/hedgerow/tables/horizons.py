"""How far ahead each row looks, in a way that the calendar does not disturb.

Months differ in length, clocks change, and a job's time stamp is never quite the same. So a
horizon is counted on the grid that its series' times lie on: months, days, or some finer step.
"""

import numpy as np

from hedgerow.numerics.arrays import Flags, Floats, Ints
from hedgerow.tables.ordering import run_heads, run_starts
from hedgerow.tables.times import CLOCK, DAY, INSTANT, Kind, as_datetimes
from hedgerow.tables.timing import duration_text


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


def horizon_label(months: float, rest: float, kind: Kind) -> str:
    if months:
        return f"{months:.0f}mo"
    if kind == "numbers" or not rest:
        return f"{rest:.15g}"
    return duration_text(int(rest))
