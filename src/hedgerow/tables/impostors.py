"""Recognise numeric columns that are plainly no forecast, without doubting poor forecasts.

Only a column's name and structure count against it. Small errors can acquit it.
"""

import re
from functools import cached_property

import numpy as np
import polars as pl

from hedgerow.numerics.arrays import Flags, Floats, Ints
from hedgerow.tables.ordering import run_heads, sort_order
from hedgerow.tables.times import INSTANT

_OUTCOME_NAME = re.compile(r"actuals?|observed|observation|obs|outcome|target|truth|y_?true|y")
_LABEL_NAME = re.compile(
    r"unnamed:_\d+|__index_level_\d+__|level_\d+|index|idx|row|id|#|no|nr|number|horizon|lead"
    r"|lead_?time|steps?(_ahead)?|fold|store|shop|item|sku|series|unique_id|issued|cutoff"
    r"|.+_(id|no|nr|nbr|num|number|code)"
)
_CALENDAR = {
    "year": (1600, 2400),
    "quarter": (1, 4),
    "month": (1, 12),
    "week": (0, 53),
    "day": (1, 31),
    "weekday": (0, 7),
    "hour": (0, 24),
}
_FEWEST_ROWS = 8  # A pattern in fewer rows may be chance.


def _counts_up(values: Floats, series_heads: Flags | None = None) -> bool:
    """Whether values rise by 1 from row to row, but for starting over at the top or per series."""
    steps = np.diff(values)
    restarts = steps == values.min() - values.max()
    if series_heads is not None:
        restarts |= series_heads[1:]
    return bool(((steps == 1) | restarts).all() and 2 * (steps == 1).sum() >= len(steps))


def _misses(values: Floats, outcome: Floats) -> float:
    """Return the mean absolute error over that of the best constant."""
    known = ~np.isnan(outcome)
    if not known.any():
        return np.inf
    error = np.abs(values[known] - outcome[known]).mean()
    constant = np.abs(outcome[known] - np.median(outcome[known])).mean()
    return float(error / constant) if constant else np.inf if error else 0.0


class Surroundings:
    """The keys and outcomes that a column is judged against. They are sorted once, if needed."""

    def __init__(self, series: Ints, time: Floats, issued: Floats, outcome: Floats) -> None:
        self.series, self.outcome = series, outcome
        self.has_issued = bool(issued.size)
        self.keys = (*issued.T[:1], time[:, INSTANT])

    @cached_property
    def order(self) -> Ints:
        order = sort_order(self.series, int(self.series.max()) + 1, *self.keys)
        return np.arange(len(self.series)) if order is None else order

    @cached_property
    def series_heads(self) -> Flags:
        return run_heads(self.series[self.order])

    @cached_property
    def time_heads(self) -> Flags:
        return self.series_heads | run_heads(*(key[self.order] for key in self.keys))


def _structure(values: Floats, around: Surroundings) -> str | None:
    n_distinct = pl.Series(values).n_unique()
    if n_distinct < 2:
        return None
    consecutive = values.max() - values.min() + 1 == n_distinct
    in_time = values[around.order]
    if consecutive and (n_distinct > 2 or around.has_issued):
        counts = _counts_up(values) or _counts_up(in_time, around.series_heads)
        shuffled_index = n_distinct == len(values) and values.min() in (0, 1)
        if (counts or shuffled_index) and _misses(values, around.outcome) > 0.5:
            return "it counts up like a row number, a horizon or a label"
    n_series = around.series_heads.sum()
    if len(values) >= 4 * n_series and not (run_heads(in_time) & ~around.series_heads).any():
        numbered = consecutive and n_distinct == n_series > 2
        if numbered or _misses(values, around.outcome) > 1.5:
            return "it is one whole number per series, like a label"
    n_times = around.time_heads.sum()
    if n_times >= _FEWEST_ROWS and max(n_distinct, 2.25) <= 1.5 * len(values) / n_times:
        pairs = pl.DataFrame([around.time_heads.cumsum(), in_time])
        if pairs.n_unique() == len(values):
            return "it tells apart the rows of one time, like a store number (see --series)"
    return None


def why_no_forecast(name: str, values: Floats, around: Surroundings) -> str | None:
    """Say why a column cannot be a forecast, or return None if it can."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[ .-]+", "_", name.strip()).lower()
    if _OUTCOME_NAME.fullmatch(words):
        return "its name says that it holds outcomes (see --target)"
    if not all((part == part.round()).all() for part in (values[:64], values)):
        return None
    low, high = _CALENDAR.get(words, (0, -1))
    short_horizon = words == "h" and (values == values[0]).all() and 0 < values[0] < 100
    if _LABEL_NAME.fullmatch(words) or short_horizon or low <= values.min() <= values.max() <= high:
        return "it holds whole numbers under the name of an index, a horizon or a label"
    if len(values) < _FEWEST_ROWS:
        return None
    return _structure(values, around)
