"""Notice forecasts that were made several steps ahead, in a table whose timing is undeclared.

A forecaster who knows the last outcome can take out what its last error foretells. So if even
the best-behaved expert's errors are strongly autocorrelated, the experts did not know it.
"""

from collections.abc import Iterator

import numpy as np

from hedgerow.numerics.arrays import Floats, Ints
from hedgerow.tables.doubts import Doubt, flags
from hedgerow.tables.forecast_table import ForecastTable
from hedgerow.tables.keys import first_series
from hedgerow.tables.ordering import run_heads
from hedgerow.tables.times import CLOCK, DAY, INSTANT

# Real one-step forecasts reach 0.44. Errors of a random walk three steps ahead have 0.67.
_STRONG, _LEAST_STRONG = 0.55, 0.45
_FEWEST_PAIRS, _SHORTEST_SERIES = 10, 6
_WILD = 10.0  # Errors beyond this many typical ones are cut, or one would hide all the rest.
_LONGEST_LAG = 400


def _standardised(errors: Floats, series: Ints) -> Floats:
    """Give each series' errors mean 0 and variance 1. They are NaN where they hardly vary."""
    known = ~np.isnan(errors)
    counts = np.maximum(np.bincount(series, known), 1)

    def mean(values: Floats) -> Floats:
        return (np.bincount(series, np.where(known, values, 0.0)) / counts)[series]

    with np.errstate(divide="ignore", invalid="ignore"):
        size = np.abs(errors)
        typical = np.exp(mean(np.log(np.maximum(size, 1e-3 * mean(size)))))
        errors = np.clip(errors / typical, -_WILD, _WILD)
        errors -= mean(errors)
        spread = np.sqrt(mean(errors**2))
        return np.where(spread > 1e-6, errors / spread, np.nan)


def _correlation(errors: Floats, series: Ints, lag: int) -> tuple[float, int]:
    """Return the autocorrelation within series, and the number of pairs behind it."""
    products = (errors[lag:] * errors[:-lag])[series[lag:] == series[:-lag]]
    pairs = int((~np.isnan(products)).sum())
    n_series = len(np.unique(series[~np.isnan(errors)]))
    return float(np.nansum(products) / max(pairs + lag * n_series, 1)), pairs


def _likeliest(
    errors: Floats, series: Ints, table: ForecastTable, clock: Floats
) -> dict[str, object]:
    if table.keys.kind != "numbers":  # Errors jump where a new day's forecasts begin.
        jumps = np.where(np.diff(series) == 0, np.abs(np.diff(errors)), np.nan)
        new_day, known = np.diff(clock // DAY) > 0, ~np.isnan(jumps)
        between, within = jumps[known & new_day], jumps[known & ~new_day]
        if 0 < 2 * len(between) < len(within) and between.mean() > within.mean():
            return {"block": "1d"}
    lags = range(2, min(_LONGEST_LAG, int(np.bincount(series).max())))
    faded = next((lag for lag in lags if _correlation(errors, series, lag)[0] < 0), lags.stop)
    # Too long a delay costs a little accuracy, but too short a one looks ahead.
    steps = max(faded, 1 / max(1 - _correlation(errors, series, 1)[0], 1 / lags.stop))
    return {"delay": round(1.25 * steps) - 1}


def overlap_doubts(table: ForecastTable) -> Iterator[Doubt]:
    keys, rows = table.keys, first_series(table.keys)
    rows = rows[run_heads(keys.series[rows], keys.time[rows, INSTANT])]
    if table.classes or len(rows) <= _FEWEST_PAIRS:
        return
    series, outcome, judged = keys.series[rows], table.outcome[rows], []
    awake = (~np.isnan(table.advice[rows[:: 1 + len(rows) // 200 | 1], 0])).sum(axis=0)
    for expert in np.flatnonzero(2 * awake >= awake.max()):  # A short record may be calm by chance.
        errors = _standardised(outcome - table.advice[rows, 0, expert], series)
        correlation, pairs = _correlation(errors, series, 1)
        n, n_series = int((~np.isnan(errors)).sum()), len(np.unique(series[~np.isnan(errors)]))
        if pairs < _FEWEST_PAIRS or n < _SHORTEST_SERIES * n_series:
            continue
        bias = (1 + 4 * _STRONG) * n_series / n  # Of a short series' autocorrelation.
        if correlation < max(_STRONG - bias + 1.2 / np.sqrt(pairs), _LEAST_STRONG):
            return
        judged.append((correlation, errors))
    if judged:
        correlation, errors = min(judged, key=lambda found: found[0])
        guess = _likeliest(errors, series, table, keys.time[rows, CLOCK])
        yield Doubt(
            "the forecasts seem to be made several steps ahead: every expert's errors follow its"
            f" last ones (autocorrelation {correlation:.2f} or more). Say how far, or results would"
            " rest on outcomes that were not known yet: --delay N for N + 1 steps ahead, --block 1d"
            " for a day at once, --issued COLUMN for given times of issue, or --delay 0 for one"
            f" step. The errors suggest {flags(**guess)}, but only you can know",
            guess,
        )
