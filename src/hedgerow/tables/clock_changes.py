"""Keep the order of local times in the hour that comes twice when the clocks go back.

Sorted by the clock alone, the first 02:15 would learn from the second 02:00, which lies ahead.
So the hour's second pass is moved into its last second.
"""

import numpy as np
import polars as pl

from hedgerow.numerics.arrays import Floats, Ints
from hedgerow.tables.source import Source
from hedgerow.tables.times import DAY, Times

_HOUR, _SECOND = 3_600_000_000, 1_000_000
_ADVICE = "is in an hour that comes twice; give the times in UTC, or with offsets such as +02:00"


def _repeated_hours(times: Times, series: Ints, issued: Floats | None) -> pl.DataFrame:
    """Return the rows of night hours whose times all come twice, unlike the rest of their day."""
    ticks = pl.Series(times.values[:, 0], nan_to_null=True).cast(pl.Int64)
    rows = pl.DataFrame({"ticks": ticks, "series": series}).with_row_index("row")
    rows = rows.with_columns(issued=0.0 if issued is None else pl.Series(issued[:, 0]))
    moment, hour = pl.col("ticks").cast(pl.Datetime("us")).dt, pl.col("hour")
    rows = rows.filter((pl.col("ticks") // int(DAY) + 3) % 7 >= 5)  # Weekends.
    rows = rows.filter(moment.month().is_in([3, 4, 9, 10, 11]))
    rows = rows.with_columns(
        hour=pl.col("ticks") // _HOUR, copies=pl.len().over("series", "issued", "ticks")
    )
    twice, day = pl.col("copies") > 1, ["series", hour // 24]
    rows = rows.filter(twice.any().over(day))
    rows = rows.filter((hour.filter(twice).n_unique() == 1).over(day) & ((hour + 1) % 24 < 5))
    repeated = (pl.col("copies").max() == 2) & (pl.col("ticks").n_unique() > 1)
    return rows.filter(repeated.over("series", "hour"))


def unfolded(
    source: Source, name: str, times: Times, series: Ints, issued: Floats | None = None
) -> Times:
    """Tell the two passes apart by the order of the rows, or refuse."""
    clock = times.values[:, 0]
    if times.kind != "dates" or times.typed.dtype == pl.Date or (clock[1:] > clock[:-1]).all():
        return times
    rows = _repeated_hours(times, series, issued)
    if rows.is_empty():
        return times

    def refuse(faulty: pl.DataFrame) -> None:
        faults = pl.repeat(False, len(clock), eager=True).scatter(faulty["row"], True)
        source.refuse(faults, name, _ADVICE)

    if issued is not None:  # Forecasts issued in other hours know both passes, or neither.
        if np.isin(issued[:, 0] // _HOUR, rows["hour"].unique().to_numpy()).any():
            refuse(rows)
        return times
    rows = rows.with_columns(again=~pl.col("ticks").is_first_distinct().over("series"))
    steps, hour = pl.col("ticks").diff().over("series", "hour", "again"), ["series", "hour"]
    rows = rows.with_columns(step=steps)
    rising, falling = ((pl.col("step") * sign > 0).all().over(hour) for sign in (1, -1))
    refuse(rows.filter(~(rising | falling) | (pl.col("copies") == 1)))
    second = rows.filter(pl.col("again") == rising)
    start, within = np.divmod(second["ticks"].to_numpy(), _HOUR)
    values = times.values.copy()
    values[second["row"].to_numpy(), 0] = (start + 1) * _HOUR - _SECOND + 1 + within // 3601
    return times._replace(values=values)
