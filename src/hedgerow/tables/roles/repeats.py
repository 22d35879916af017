"""Ask about unused columns that show how a table's rows hang together.

Such a column may tell series or models apart, or say when the forecasts were made. To ignore it
would mix series, or let forecasts use outcomes that they could not know.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import polars as pl

from hedgerow.errors import InputError, listed
from hedgerow.numerics.arrays import Floats, Ints
from hedgerow.tables.cells import columns_of_labels, label_text
from hedgerow.tables.doubts import Doubt, flags
from hedgerow.tables.keys import Keys, first_series, read_keys
from hedgerow.tables.options import TableOptions
from hedgerow.tables.ordering import run_heads
from hedgerow.tables.roles.columns import OUTCOME_NAMES, KeyColumns, first_match, named
from hedgerow.tables.roles.plain import HORIZON_NAMES, ROUND_DATES
from hedgerow.tables.source import Source, folded
from hedgerow.tables.times import CLOCK, INSTANT, as_datetimes, columns_of_dates, read_times
from hedgerow.tables.timing import Timing

FOLD_NAME = re.compile(r"(cv_?)?(fold|window|split|round|origin|run|vintage)(_?(id|no|index))?|cv")
_ONE_STEP = "if each row was forecast one step ahead, give --delay 0"
_FEWEST_TIMES = 8  # On fewer, a poor forecast may tell rows apart by chance.


def is_calendar_part(values: Floats, clock: Floats) -> bool:
    """Tell whether a column repeats the year, month, hour or the like of these times."""
    dates = as_datetimes(clock).dt
    parts = (dates.year, dates.quarter, dates.month, dates.week, dates.day, dates.hour)
    for part in (*parts, dates.weekday, dates.ordinal_day):
        shift = values - part().to_numpy()
        if shift.min() == shift.max() and abs(shift[0]) <= 1:
            return bool(values.min() < values.max())
    return False


class _Examination:
    """One table, with the unused columns that may be labels, dates or counts."""

    def __init__(
        self, source: Source, columns: KeyColumns, options: TableOptions, long: Sequence[str]
    ) -> None:
        frame = source.frame.with_columns(pl.col(pl.Duration).dt.to_string("polars"))
        self.source, self.columns, self.options = replace(source, frame=frame), columns, options
        self.long = long
        taken = {*columns.used, *long, *named(options.experts, frame.columns)}
        self.labels = columns_of_labels(frame, [n for n in frame.columns if n not in taken])
        self.n_measured = len(set(frame.columns) - {*columns.used, *self.labels})
        self.dates = columns_of_dates(frame, self.labels)

    @cached_property
    def keys(self) -> Keys:
        return read_keys(self.source, self.columns, self.options)

    @cached_property
    def sample(self) -> Ints:
        """Some whole series' rows, in order, and of a long table one row for each time."""
        rows = first_series(self.keys)
        heads = run_heads(self.keys.series[rows], self.keys.time[rows, INSTANT])
        return rows[heads] if self.long else rows

    @cached_property
    def events(self) -> pl.Series:
        """A number for each row, which is equal where the keys are."""
        keys = self.keys
        parts = [keys.series, keys.time[:, INSTANT], *keys.issued.T[:1]]
        frame = pl.DataFrame({str(i): part for i, part in enumerate(parts)})
        labels = [*self.long[:1], *filter(None, [self.columns.id])]
        own = (self.source.frame[name].alias(f"label {name}") for name in labels)
        return frame.with_columns(own).hash_rows()

    def repeats(self, *names: str) -> int:
        """Count the rows that an earlier one equals in its keys and in these columns."""
        frame = pl.DataFrame({str(i): self.source.frame[name] for i, name in enumerate(names)})
        return len(self.events) - frame.with_columns(event=self.events).hash_rows().n_unique()

    @cached_property
    def n_repeats(self) -> int:
        return len(self.events) - self.events.n_unique()

    @cached_property
    def repeats_share_outcomes(self) -> bool:
        """Whether rows with equal keys are about one event, as their outcomes show."""
        if not (self.n_repeats and self.columns.target):
            return False
        outcomes = self.source.frame[self.columns.target].drop_nulls()
        agree = 0.99 * self.n_repeats <= self.repeats(self.columns.target)
        return agree and outcomes.n_unique() > 2

    def numbers(self, name: str, rows: Ints | slice = slice(None)) -> Floats | None:
        numbers = self.source.frame[name][rows].cast(pl.String).cast(pl.Float64, strict=False)
        return None if numbers.has_nulls() else numbers.to_numpy()

    def second_date(self, name: str) -> Doubt | None:
        time = self.columns.time
        try:
            other = read_times(self.source, name, self.options.date_format).values[:, CLOCK]
        except InputError:
            return None
        later = other - self.keys.time[:, CLOCK]
        stamp = not (later < 0).any() and np.nanmin(other) == np.nanmax(other)  # Of an export.
        if stamp or not (np.abs(later) > 0).any():
            return None
        text = f"{name!r} is a second column of dates. If it says when"
        if not (later > 0).any() or folded(name) in ROUND_DATES:
            text += f" the forecasts were made, give {flags(issued=name)}; {_ONE_STEP}"
            return Doubt(text, {"issued": name})
        if folded(name) == "as_of" or "publish" in folded(name) or "release" in folded(name):
            text += f" the outcomes were published, give {flags(published=name)}; {_ONE_STEP}"
            return Doubt(text, {"published": name})
        swap = {"time": [name], "issued": time}
        text += f" the outcomes happen, and {time!r} when they were forecast, give {flags(**swap)}"
        # A fixed distance, such as from a week's start to its end, tells nothing new.
        fixed = np.nanmax(later) - np.nanmin(later) <= 0.1 * np.nanmax(later) and not self.n_repeats
        guess = {} if (later < 0).any() else {"delay": 0} if fixed else swap
        return Doubt(f"{text}; {_ONE_STEP}", guess)

    def horizon(self, name: str) -> Doubt | None:
        steps = self.numbers(name, self.sample)
        if (
            steps is None
            and folded(name) in HORIZON_NAMES
            and self.source.frame[name].n_unique() > 1
        ):
            text = f"{name!r} seems to say how far ahead each row looks. Make it a number of steps"
            return Doubt(f"{text} and give {flags(horizon=name)}, or give --issued; {_ONE_STEP}")
        if steps is None or not -10 <= steps.min() <= steps.max() <= 10_000 or steps.max() == 1:
            return None
        distinct, dated = np.unique(steps), self.keys.kind != "numbers"
        counted = 0 <= distinct[0] <= 1 < len(distinct) and distinct[-1] - distinct[0] < len(
            distinct
        )
        if folded(name) in HORIZON_NAMES:
            found = folded(name) != "h" or counted or len(distinct) == 1
        elif not counted or (dated and is_calendar_part(steps, self.keys.time[self.sample, CLOCK])):
            return None
        elif self.n_repeats:
            copies = len(self.events) / (len(self.events) - self.n_repeats)
            found = (
                self.repeats_share_outcomes
                and len(distinct) <= 2 * copies
                and not self.repeats(name)
            )
        else:  # It counts up, and starts over within a series.
            moves = np.diff(steps)[np.diff(self.keys.series[self.sample]) == 0]
            restarts = moves == distinct[0] - distinct[-1]
            found = len(distinct) > 2 and restarts.any() and ((moves == 1) | restarts).all()
        if not found or FOLD_NAME.fullmatch(folded(name)):
            return None
        time, options = self.columns.time, {"horizon": name}
        text = f"{name!r} seems to count the steps ahead. If {time!r} is the time being forecast,"
        text += f" give {flags(**options)}; if it is when the forecast was made, add"
        text += f" {flags(issued=time)}; {_ONE_STEP}"
        from_origin = self.n_repeats and self.columns.target and not self.repeats_share_outcomes
        steady = from_origin and self._outcomes_follow(name)
        return Doubt(text, options | ({"issued": time} if steady else {}))

    def _outcomes_follow(self, name: str) -> bool:
        """Whether the outcome stays the same as the time goes up and this horizon down."""
        times = pl.Series(self.keys.time[:, INSTANT]).rank("dense").to_numpy()
        steps = self.numbers(name)
        if steps is None:
            return False
        moved = pl.DataFrame({"series": self.keys.series, "time": times + steps})
        outcomes = moved.with_columns(outcome=self.source.frame[str(self.columns.target)])
        return outcomes.n_unique() - moved.n_unique() < 0.1 * (len(moved) - moved.n_unique()) + 1

    def fold(self, name: str) -> Doubt | None:
        rows, keys = self.sample, self.keys
        cells = label_text(self.source.frame[name].gather(rows))
        folds = pl.DataFrame({"series": keys.series[rows], "fold": cells})
        heads = run_heads(keys.series[rows], cells.rank("dense").fill_null(0).to_numpy())
        n_times = run_heads(keys.series[rows], keys.time[rows, INSTANT]).sum()
        if cells.has_nulls() or folds.n_unique() == len(rows):
            return None
        if not FOLD_NAME.fullmatch(folded(name)):  # Then it must number long runs of times.
            numbers = self.numbers(name, rows)
            if numbers is None or heads.sum() > min(folds.n_unique(), n_times / 2):
                return None
            moves = np.diff(numbers[heads])[np.diff(keys.series[rows][heads]) == 0]
            lengths = np.diff(np.flatnonzero(heads), append=len(rows))
            even = len(moves) > 1 and (moves == 1).all() and np.ptp(lengths) <= 0.1 * lengths.max()
            dated = keys.kind != "numbers" and is_calendar_part(numbers, keys.time[rows, CLOCK])
            if dated or not even or numbers.min() not in (0, 1):
                return None
        options: dict[str, object] = {"fold": name}
        for block in ("1d", "1w", "1mo", "1q", "1y") if keys.kind != "numbers" else ():
            periods = Timing(block=block).block_starts(keys.time[rows, CLOCK])
            if cells.n_unique() > 1 and (heads == run_heads(keys.series[rows], periods)).all():
                options = {"block": block}
        text = f"{name!r} seems to mark the folds of a backtest. If each was forecast at once, give"
        left_out = {} if "fold" in options or name not in self.free else {"exclude": [name]}
        return Doubt(f"{text} {flags(**options)}; {_ONE_STEP}", options | left_out)

    @cached_property
    def free(self) -> list[str]:
        excluded = set(named(self.options.exclude, self.source.frame.columns))
        return [name for name in self.labels if name not in excluded and name not in self.dates]

    def _explanation(self) -> list[str]:
        """Return unused columns whose labels recur, and tell apart nearly all repeated rows."""
        frame, n_times = self.source.frame, len(self.events) - self.n_repeats
        sizes = {name: frame[name].n_unique() for name in self.free}
        per_time = len(frame) / n_times
        most = len(frame) if len(np.unique(self.keys.time[:, INSTANT])) == 1 else 0.75 * len(frame)
        candidates, numeric = [], set()
        for name, size in sizes.items():
            if name not in self.source.index_columns and self.numbers(name) is not None:
                numeric.add(name)
                named_so = re.search(r"(^|_)(id|no|nr|nbr|code|store|item|sku)$", folded(name))
                if not named_so and (size > max(1.5 * per_time, 2) or n_times < _FEWEST_TIMES):
                    continue
            candidates += (
                [name] if 1 < size <= most and 2 * frame[name].count() > len(frame) else []
            )
        chosen, left = list[str](), self.n_repeats
        while left and candidates:
            counts = {name: self.repeats(*chosen, name) for name in candidates}
            best = min(candidates, key=lambda name: (counts[name], name in numeric, sizes[name]))
            if counts[best] == left or len(chosen) == 5:
                break
            chosen, left = [*chosen, best], counts[best]
        explained = left == 0 if numeric & set(chosen) else left <= 0.5 * self.n_repeats
        return [name for name in frame.columns if name in chosen] if explained else []

    def series(self) -> Doubt | None:
        if not (self.free and self.n_repeats and (names := self._explanation())):
            return None
        text = f"several rows have the same {listed(self.columns.keys)}, and {listed(names)} tells"
        series = {"series": [*self.columns.series, *names]}
        text += f" them apart. If it names series, give {flags(**series)}"
        if self.long and self.repeats_share_outcomes:
            one = f"{names[0]}={self.source.frame[names[0]][0]}"
            text = f"{listed(names)} gives a model several values for one outcome. If it holds"
            text += " quantile levels, call it quantile_level; else choose, as in"
            return Doubt(f"{text} {flags(where=one)}")
        if len(names) > 1 or self.long:
            return Doubt(f"{text}; if the rows are unrelated, {flags(exclude=names)}", series)
        model, numbers = {"model": names[0]}, self.numbers(names[0])
        text += f"; if models, {flags(**model)}; if separate events, {flags(exclude=names)}"
        if self.repeats_share_outcomes and numbers is not None:
            return Doubt(f"{text}; if folds, {flags(fold=names[0])}", {"fold": names[0]})
        cells = self.source.frame[names[0]].unique().cast(pl.String).drop_nulls().to_list()
        if self.repeats_share_outcomes and self.n_measured > 1:  # Then it names versions.
            return Doubt(f"{text}; to keep one, {flags(where=f'{names[0]}={min(cells)}')}")
        if self.repeats_share_outcomes or first_match(OUTCOME_NAMES, cells):
            return Doubt(text, model)
        if numbers is not None and self.keys.kind == "dates" and 23 <= np.ptp(numbers) <= 24:
            hours = {"time": [self.columns.time, *names]}
            text += f"; if hours, {flags(**hours)}"
            return Doubt(text, hours if numbers.min() in (0, 1) else series)
        return Doubt(text, series)


def structure_doubts(
    source: Source, columns: KeyColumns, options: TableOptions, long: Sequence[str], timed: bool
) -> Iterator[Doubt]:
    """Yield the first doubt about how the rows hang together; settling it may settle the others.

    `long` names a long table's columns of models and values. `timed`: whether timing is declared.
    """
    table = _Examination(source, columns, options, long)
    if not (table.labels and len(source.frame)):
        return
    of_timing = []
    if not columns.issued and (not timed or table.n_repeats):
        for name in table.labels:
            dated = name in table.dates
            doubt = table.second_date(name) if dated else table.horizon(name) or table.fold(name)
            if doubt and (not timed or table.repeats(name) < table.n_repeats):
                of_timing.append((table.n_repeats and table.repeats(name), not dated, doubt))
    of_timing.sort(key=lambda found: found[:2])
    telling = of_timing and of_timing[0][0] < table.n_repeats
    if not telling and (doubt := table.series()):
        yield doubt
    elif of_timing:
        yield of_timing[0][2]
