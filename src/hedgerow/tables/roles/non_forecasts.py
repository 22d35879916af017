"""Recognise numeric columns that are no forecast, by what they hold. Poor forecasts pass."""

import re
from collections.abc import Callable, Collection, Mapping
from functools import cached_property

import numpy as np

from hedgerow.numerics.arrays import Flags, Floats, Ints
from hedgerow.tables.keys import Keys, first_series
from hedgerow.tables.ordering import run_heads
from hedgerow.tables.roles.columns import OUTCOME_NAMES
from hedgerow.tables.roles.repeats import is_calendar_part
from hedgerow.tables.source import folded
from hedgerow.tables.times import CLOCK, INSTANT

CALENDAR = "repeats a part of the time"
_FEWEST_ROWS = 8  # A pattern in fewer rows may be chance.
_SAMPLE_CELLS, _SCREENED_PAIRS, _SCREENED_ROWS, _AVERAGED_ROWS = 10_000, 2000, 6, 120
# In a table too short to show what a column holds, whole numbers under these names are doubted.
_LABEL_NAME = re.compile(
    r"unnamed:_\d+|index|row|horizon|h|lead|step|fold|store|shop|item|sku|(.+_)?(id|no|nr|code)"
    r"|year|quarter|month|week|day|weekday|hour"
)
_ERROR_NAME = re.compile(r"(?i)err|resid|diff|miss|bias|dev")
# How people measure the error of a forecast f. Each may come negated, unsigned or in percent.
_ERRORS: tuple[Callable[[Floats, Floats], Floats], ...] = (
    lambda y, f: f - y,
    lambda y, f: (f - y) ** 2,
    lambda y, f: (f - y) / y,
    lambda y, f: (f - y) / f,
    lambda y, f: 2 * (f - y) / (abs(f) + abs(y)),
    lambda y, f: f / y,
    lambda y, f: y / f,
    lambda y, f: 1 - abs(f - y) / abs(y),
)


def _error_measures(outcome: Floats, forecasts: Floats) -> Floats:
    """Return the size of every measure: (measures, rows, forecasts)."""
    sizes = np.abs([measure(outcome[:, None], forecasts) for measure in _ERRORS])
    return np.concatenate([sizes, 100 * sizes[2:]])


def _rows_of(columns: Mapping[str, Floats], rows: Ints | slice) -> Floats:
    return np.array([values[rows] for values in columns.values()]).T


class _Sample:
    """Rows with an outcome: the first few, then some from all over. Columns go by `names`."""

    def __init__(self, columns: Mapping[str, Floats], outcome: Floats, level: float) -> None:
        most = min(max(_SAMPLE_CELLS // len(columns), 48), 1000)
        rows = np.flatnonzero(~np.isnan(outcome))
        if len(rows) > most:  # Steps of the golden ratio fall in with no period of the table.
            drawn = (np.arange(most) * 0.6180339887 % 1 * len(rows)).astype(np.int64)
            rows = rows[np.union1d(range(_FEWEST_ROWS), drawn)]
        self.names, self.y, self.level = list(columns), outcome[rows], level
        self.x = _rows_of(columns, rows)
        self.known = ~np.isnan(self.x)
        self.counts = self.known.sum(axis=0)

    def mean(self, values: Floats | Flags) -> Floats:
        """Average each column of `values` over the rows in which that column has a number."""
        return np.asarray(np.where(self.known, values, 0.0).sum(axis=0) / self.counts)

    def error(self, forecasts: Floats | float) -> Floats:
        gap = self.y[:, None] - forecasts
        return self.mean(np.maximum(self.level * gap, (self.level - 1) * gap))

    @cached_property
    def errors(self) -> Floats:
        return self.error(self.x)

    @cached_property
    def constant_errors(self) -> Floats:
        return self.error(float(np.quantile(self.y, self.level)))

    @cached_property
    def near(self) -> Flags:
        """Whether each value is within a factor of 2 of its outcome."""
        x, y = self.x, self.y[:, None]
        return np.asarray((abs(x - y) <= 0.5 * np.maximum(abs(x), abs(y))) & (y != 0))

    def mirrors(self) -> dict[int, str]:
        """Find columns on a straight line through the outcome, but for a forecast's mere bias."""
        y, x = self.y[:, None] - self.mean(self.y[:, None]), self.x - self.mean(self.x)
        slope = self.mean(x * y) / self.mean(y * y)
        left = np.sqrt(self.mean((x - slope * y) ** 2))
        gap = np.sqrt(self.mean((self.x - self.y[:, None]) ** 2))
        scaled = (abs(slope - 1) > 1e-3) & (left < 1e-3 * np.sqrt(self.mean(x * x)))
        # Enough must be unexpected in the outcomes that no forecaster gets them all by luck.
        _, which, copies = np.unique(self.y, return_inverse=True, return_counts=True)
        surprise = self.mean(np.log2(len(self.y) / copies[which])[:, None]) * self.counts
        found = ((gap == 0) | (scaled & (left < 0.01 * gap))) & (surprise >= 24)
        found &= self.counts >= max(_FEWEST_ROWS, len(self.y) / 2)
        return dict.fromkeys(np.flatnonzero(found).tolist(), "mirrors the outcome")

    def hindsight(self, others: Collection[int]) -> dict[int, str]:
        """Judge the best column: is it the outcome rounded, or the nearest other forecast?"""
        rest = [c for c in np.flatnonzero(self.counts >= 20).tolist() if c not in others]
        if not rest:
            return {}
        best = rest.pop(int(self.errors[rest].argmin()))
        own, y, rivals = (
            part[self.known[:, best]] for part in (self.x[:, best], self.y, self.x[:, rest])
        )
        if len(np.unique(own)) > 10 and any((own == y.round(d)).all() for d in range(-3, 7)):
            return {best: "mirrors the outcome"}
        gaps, gap = abs(rivals - y[:, None]), abs(own - y)
        copied = (rivals == own[:, None]) & (np.fmax.reduce(gaps, axis=1, initial=0) > gap)[:, None]
        picks = copied.sum(axis=0)
        if (
            np.fmin.reduce(gaps, axis=1, initial=np.inf) == gap
        ).all() and picks.sum() - picks.max() > 4:
            return {best: "is the forecast that came nearest the outcome"}
        return {}

    def _error_of(self, column: int) -> int | None:
        """Return a column of whose error this one is a measure."""
        rows = np.flatnonzero(self.known[:, column])
        own, few = self.x[rows, column], rows[self.x[rows, column] != 0][:_SCREENED_ROWS]
        if len(rows) < _FEWEST_ROWS or not len(few) or not np.ptp(self.y[rows]):
            return None
        gaps = abs(_error_measures(self.y[few], self.x[few]) - abs(self.x[few, column, None]))
        gaps[:, :, column] = np.inf
        gaps = np.sort(gaps, axis=1)[:, : len(few) // 2 + 1].sum(axis=1)  # NaN sorts last.
        measure, other = np.unravel_index(np.where(gaps >= 0, gaps, np.inf).argmin(), gaps.shape)
        y, f = self.y[rows], self.x[rows, other]
        left = abs(_error_measures(y, f[:, None])[measure, :, 0] - abs(own))
        valid = np.isfinite(left)
        if other == column or valid.sum() < max(_FEWEST_ROWS, len(rows) // 2):
            return None
        # Rounding leaves a little. Every other account of the column must leave far more.
        rivals = [abs(own) - np.median(abs(own)), abs(own) - abs(y), abs(own) - abs(f)]
        least = min(abs(rival[valid]).mean() for rival in rivals)
        return (
            int(other) if left[valid].mean() < (0.25 if len(rows) > 20 else 0.1) * least else None
        )

    def error_columns(self, others: Collection[int]) -> dict[int, str]:
        """Find errors, and chances of the opposite outcome. Among many, try the least typical."""
        ranked = np.argsort(self.errors)
        n = max(_SCREENED_PAIRS // len(ranked), 8) // 2
        suspects = {*ranked[:n].tolist(), *ranked[-n:].tolist()} - set(others)
        binary = np.isin(self.y, (0, 0.5, 1)).all()
        if self.y.min() > 0:  # The error of any useful forecast is then far from the outcome.
            suspects -= set(np.flatnonzero(self.mean(self.near) > 0.8).tolist())
        partners = {column: self._error_of(column) for column in sorted(suspects)}
        found = {}
        for column, other in partners.items():
            if other is None or other in others:
                continue
            # A forecast is also its own error's error. Errors are far off, or so named, or last.
            far = self.errors > 1.5 * self.constant_errors
            ranks = [(far[c], bool(_ERROR_NAME.search(self.names[c])), c) for c in (column, other)]
            if partners.get(other) != column or ranks[0] > ranks[1]:
                found[column] = f"is computed from the outcome and {self.names[other]!r}"
        for column in suspects if binary else ():
            opposite = self.mean(abs(self.x + self.x[:, [column]] - 1)) < 0.01
            opposite &= (
                (self.errors < self.errors[column])
                & (np.fmax.reduce(self.x) > np.fmin.reduce(self.x))
                & (self.counts >= _FEWEST_ROWS)
            )
            if opposite.any():
                found[column] = (
                    f"is the chance of the opposite of {self.names[opposite.argmax()]!r}"
                )
        return found

    def other_scales(self, others: Collection[int]) -> dict[int, str]:
        """Find columns that are far worse than a constant, and seldom of the outcome's size."""
        x, y = self.x, self.y[:, None]
        size, typical = self.mean(abs(x)), self.mean(abs(y))
        worse = 3 if y.min() < 0 < y.max() else 1.25  # Around 0, a ratio of sizes says little.
        seldom = (self.mean(self.near) < 0.1 * self.mean(y != 0)) & (
            self.errors > worse * self.constant_errors
        )
        inside = self.mean((x >= y.min()) & (x <= y.max()) | (abs(x) < 2.5 * typical))
        found = seldom & ((inside < 0.1) | (size < typical / 2.5))
        honest = [
            c for c in np.flatnonzero(self.counts >= _FEWEST_ROWS).tolist() if c not in others
        ]
        best = np.fmin.reduce((self.errors / self.constant_errors)[honest], initial=np.inf)
        if y.min() >= 0:  # Where outcomes are spread widely, a constant is a weak yardstick.
            largest = np.fmax.reduce(abs(x))
            poor = self.errors > 1.25 * best * self.constant_errors
            found |= poor & (largest > 0) & (largest < typical / 10)
        found &= (
            self.near[:_FEWEST_ROWS].mean(axis=0) < 0.8
        )  # Else it began well, and then went wrong.
        reasons = dict.fromkeys(
            np.flatnonzero(found).tolist(), "is on another scale than the outcome"
        )
        whole = self.mean(x * (1 - x) == 0) == 1
        # Rare sales are 0 or 1 too, and so is an honest naive forecast of them.
        if np.isin(self.y, (0, 1)).all() and self.y.mean() > 0.3 and not whole[honest].all():
            flags = whole & (self.errors >= self.constant_errors) & (self.counts >= 20)
            reasons |= dict.fromkeys(np.flatnonzero(flags).tolist(), "is a flag, not a probability")
        # An expert who took part now and then may have been unlucky.
        enough = self.counts >= np.clip(0.8 * len(self.y), 5, 30)
        return {column: why for column, why in reasons.items() if enough[column]}


def _moving_averages(x: Floats, y: Floats) -> Ints:
    """Find the columns of one series whose steps are those of an average that is not shifted."""
    half = len(y) // 2
    if half < _FEWEST_ROWS or np.isnan(y).any():
        return np.zeros(0, np.int64)
    now = np.arange(half, half + _FEWEST_ROWS)
    steps, surprise = x[now] - x[now - 1], y[now, None] - x[now - 1]
    lengths = np.tile(np.arange(2, half + 1), 2)[:, None]
    ends = now + lengths // 2 * (np.arange(len(lengths)) >= half - 1)[:, None]  # Or centred.
    means = (y[np.minimum(ends, len(y) - 1)] - y[ends - lengths]) / lengths
    with np.errstate(all="ignore"):
        size = (steps**2).sum(axis=0)
        plain = (
            size - 2 * np.einsum("wt,tc->wc", means, steps) + (means**2).sum(axis=1)[:, None]
        ).min(axis=0)
        rate = (steps * surprise).sum(axis=0) / (surprise**2).sum(axis=0)
        smoothed = np.where(
            (rate > 0) & (rate < 0.9), ((steps - rate * surprise) ** 2).sum(axis=0), np.inf
        )
        # On a smooth series honest forecasts move so too, but then one step foretells the next.
        rough = (np.diff(steps, axis=0) ** 2).sum(axis=0)
        copies = ((steps - (y[now] - y[now - 1])[:, None]) ** 2).sum(axis=0)
        left, varied = np.fmin(plain, smoothed), (np.diff(y[now]) != 0).mean() > 0.5
        return np.flatnonzero(
            (left < 1e-3 * np.minimum(rough, copies)) & (rough > 1e-3 * size) & varied
        )


def _counts_up(values: Floats, series_heads: Flags | None = None) -> bool:
    """Whether values rise by 1 from row to row, but for starting over at the top or per series."""
    steps = np.diff(values)
    restarts = steps == values.min() - values.max()
    if series_heads is not None:
        restarts |= series_heads[1:]
    return bool(((steps == 1) | restarts).all() and 2 * (steps == 1).sum() >= len(steps))


def _why_a_label(name: str, values: Floats, keys: Keys, rows: Ints, misses: float) -> str | None:
    """Judge whole numbers by their pattern. `misses` is their error over a constant's."""
    if len(values) < _FEWEST_ROWS or np.isnan(misses):
        if _LABEL_NAME.fullmatch(folded(name)):
            return "holds whole numbers under the name of a label"
        misses = np.inf
    if len(values) < _FEWEST_ROWS or misses <= 0.5:
        return None
    own, heads = values[rows], run_heads(keys.series[rows])
    if (
        keys.kind != "numbers"
        and len(set(own)) > 2
        and is_calendar_part(own, keys.time[rows, CLOCK])
    ):
        return CALENDAR
    if name.startswith("Unnamed: ") and (np.diff(values) > 0).all():
        return "has no name, and rises like an index"
    counts = np.ptp(own) > 1 and (_counts_up(values) or _counts_up(own, heads))
    if counts and (values.min() in (0, 1) or misses > 2):
        return "counts up like a row number"
    n = len(values)
    if values.min() in (0, 1) and np.ptp(values) + 1 == n and len(np.unique(values)) == n:
        return "numbers the rows"
    steady = len(own) >= 4 * heads.sum() > 4 and not (run_heads(own) & ~heads).any()
    numbered = np.ptp(own) + 1 == len(set(own)) == heads.sum() > 2
    if steady and np.ptp(own) and (numbered or misses > 1.5):
        return "is one whole number per series, like a label"
    return None


def non_forecasts(
    columns: Mapping[str, Floats], known: Collection[str], keys: Keys, outcome: Floats, level: float
) -> dict[str, str]:
    """Say why each column that is not `known` as a forecast cannot be one.

    `level` is the quantile that the forecasts aim at.
    """
    if not len(outcome) or columns.keys() <= set(known):
        return {}
    with np.errstate(all="ignore"):
        sample, found = _Sample(columns, outcome, level), {}
        misses = np.full(len(columns), np.nan)
        if len(sample.y):
            found = sample.mirrors()
            found = sample.error_columns(found) | found
            found = sample.other_scales(found) | found
            found = sample.hindsight(found) | found
            misses = np.where(sample.errors > 0, sample.errors / sample.constant_errors, 0.0)
    reasons = {sample.names[column]: why for column, why in found.items()}
    tops = _rows_of(columns, slice(16))
    whole = np.flatnonzero((tops == tops.round()).all(axis=0))
    rows = first_series(keys)
    longest = rows[keys.series[rows] == np.bincount(keys.series[rows]).argmax()]
    longest = longest[run_heads(keys.time[longest, INSTANT])][:_AVERAGED_ROWS]  # One row a time.
    for column in _moving_averages(_rows_of(columns, longest), outcome[longest]):
        reasons[sample.names[column]] = "is a moving average that takes in the row's own outcome"
    for column in whole:
        values = columns[name := sample.names[column]]
        if (values == values.round()).all():
            why = _why_a_label(name, values, keys, rows, misses[column])
            reasons |= {name: why} if why else {}
    for name in columns.keys() - reasons.keys():
        if name.lower() in OUTCOME_NAMES:
            reasons[name] = "is named like a second outcome (see --target)"
    return {name: reasons[name] for name in columns if name in reasons and name not in known}
