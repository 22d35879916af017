"""Who knew what when: which outcomes a row may use."""

import re
from dataclasses import dataclass
from datetime import timedelta
from numbers import Integral

import numpy as np

from hedgerow.errors import InputError
from hedgerow.numerics.arrays import Flags, Floats, Ints, owned
from hedgerow.numerics.jit import kernel
from hedgerow.tables.ordering import group_starts, run_heads
from hedgerow.tables.times import CLOCK, DAY, INSTANT, Kind, as_datetimes, to_microseconds

Span = int | str | timedelta

_UNITS = {
    "us": "us|microseconds?",
    "s": "s|secs?|seconds?",
    "min": "mins?|minutes?",
    "h": "h|hrs?|hours?",
    "d": "d|days?",
    "w": "w|weeks?",
    "mo": "mo|months?",
    "q": "q|quarters?",
    "y": "y|years?",
}
_CALENDAR_UNITS = ("d", "w", "mo", "q", "y")
_LARGEST_COUNT = 10**12


def duration_text(microseconds: int) -> str:
    """Spell a duration in the largest unit that divides it, up to days."""
    sizes = {"d": int(DAY), "h": 3_600_000_000, "min": 60_000_000, "s": 1_000_000, "us": 1}
    return next(f"{microseconds // n}{unit}" for unit, n in sizes.items() if microseconds % n == 0)


def split_duration(duration: str) -> tuple[int, str]:
    """Return a canonical duration's count, and its unit as Polars spells it."""
    unit = duration.lstrip("0123456789")
    return int(duration.removesuffix(unit)), unit.replace("min", "m")


def canonical_span(span: Span, option: str) -> int | str:
    """Return a count, or a duration such as "36h"."""
    if isinstance(span, timedelta):
        span = duration_text(span // timedelta(microseconds=1))
    if isinstance(span, Integral | str) and not isinstance(span, bool):
        text = str(span).strip().lower()
        if text.isdecimal() and int(text) <= _LARGEST_COUNT:
            return int(text)
        for unit, spellings in _UNITS.items():
            most = 4 if unit in ("mo", "q", "y") else 6 if unit in ("d", "w") else 9
            if found := re.fullmatch(rf"(\d{{1,{most}}})? ?(?:{spellings})", text):
                count = int(found[1] or 1)
                return f"{count}{unit}" if count else 0
    raise InputError(
        f"{option} must be a whole number from 0, or a duration such as 30min, 6h, 1d, 2w or 1mo,"
        f" not {span!r}"
    )


@dataclass(frozen=True)
class Timing:
    delay: int | str = 0
    block: int | str = 0
    strict: bool = False  # Whether the outcome at the very time of issue is still unknown.

    def check(self, kind: Kind, issued: bool) -> None:
        if issued and self.block:
            raise InputError(
                "block cannot be used with an issued column, which already sets timing"
            )
        for option, span in (("delay", self.delay), ("block", self.block)):
            if kind == "numbers" and isinstance(span, str):
                raise InputError(
                    f"{option} {span} is a duration, but the times are numbers; give a whole"
                    " number, or --date-format if they are dates"
                )
        if kind != "numbers" and self.block and isinstance(self.block, int):
            raise InputError(f"the times are dates, so block needs a unit, as in {self.block}d")

    @property
    def hidden_times(self) -> int:
        return self.delay if isinstance(self.delay, int) else 0

    def block_starts(self, clock: Floats) -> Floats:
        if isinstance(self.block, int):
            return clock // self.block * self.block
        return to_microseconds(as_datetimes(clock).dt.truncate(self.block.replace("min", "m")))

    def cutoffs(self, series: Ints, time: Floats, issued: Floats) -> Floats:
        """Return the latest time of its series whose outcome each row may use, or -inf.

        Rows are sorted by series and time. `issued` has no columns if there is no such column.
        """
        duration = self.delay if isinstance(self.delay, str) else ""
        scale = CLOCK if self.block or duration.endswith(_CALENDAR_UNITS) else INSTANT
        edge = (issued if issued.size else time)[:, scale]
        if self.block:
            edge = self.block_starts(edge)
        if duration:
            earlier = as_datetimes(edge).dt.offset_by("-" + duration.replace("min", "m"))
            edge = to_microseconds(earlier)
        if issued.size and not self.strict:
            edge = np.nextafter(edge, np.inf)
        heads = run_heads(series, time[:, INSTANT])
        distinct = time if heads.all() else time[heads]
        cutoffs = np.empty(len(series))
        instants, clocks, edge = (
            owned(column) for column in (distinct[:, INSTANT], distinct[:, scale], edge)
        )
        _find_cutoffs(series, heads, instants, clocks, edge, self.hidden_times, cutoffs)
        return cutoffs

    def issue_times(self, time: Floats, issued: Floats) -> Floats:
        """Return when each row was forecast, at the latest, to compare with publication dates."""
        if self.block:
            return self.block_starts(time[:, CLOCK]) + (time[:, INSTANT] - time[:, CLOCK])
        return (issued if issued.size else time)[:, INSTANT]

    def first_unpublished(
        self, series: Ints, time: Floats, issued: Floats, published: Floats
    ) -> Floats:
        """Return the earliest time of each row's series whose outcome was published after the row
        was forecast, or inf if no earlier one was. Rows are sorted by series and time."""
        moments, n = self.issue_times(time, issued), len(series)
        ranks = np.unique(np.concatenate([published[:, 0], moments]), return_inverse=True)[1]
        ranks += np.tile(series, 2) * 2 * n  # Now they rise from one series to the next.
        first = np.searchsorted(np.maximum.accumulate(ranks[:n]), ranks[n:], "right")
        earliest = time[np.minimum(first, np.arange(n)), INSTANT]
        return np.where(earliest < time[:, INSTANT], earliest, np.inf)

    def next_cutoffs(self, series: Ints, time: Floats, n_series: int, issued: bool) -> Floats:
        """Return each series' cutoff for a row after its last; inf if that depends on its time."""
        cutoffs = np.full(n_series, np.inf)
        if self.hidden_times and not (self.block or issued):
            heads = run_heads(series, time[:, INSTANT])
            starts = group_starts(series[heads], n_series)
            latest = starts[1:] - 1 - self.hidden_times
            known = latest >= starts[:-1]
            cutoffs[~known] = -np.inf
            cutoffs[known] = time[heads, INSTANT][latest[known]]
        return cutoffs

    def describe(self, issued: str | bool | None) -> str:
        """`issued` names the column of issue, or is True if this table lacks the job's."""
        if issued:
            moment = "time of issue" if issued is True else repr(issued)
            rule = f"each row uses outcomes {'before' if self.strict else 'up to'} its {moment}"
        elif self.block:
            rule = f"each block of {self.block} is forecast at once, from earlier blocks' outcomes"
        else:
            rule = "each row uses the outcomes of all earlier times"
        if self.hidden_times:
            rule += f", less the latest {self.delay}"
        elif self.delay:
            rule += f", less the last {self.delay}"
        return rule + ("; each horizon has its own weights" if issued else "")


@kernel
def _find_cutoffs(
    series: Ints,
    heads: Flags,
    instants: Floats,
    clocks: Floats,
    edge: Floats,
    hidden: int,
    cutoffs: Floats,
) -> None:
    """`instants` and `clocks` list the distinct times, one for each row that `heads` flags."""
    own = -1
    first = end = 0  # The series' distinct times first..end - 1 lie before the edge.
    for i in range(len(series)):
        own += heads[i]
        if i == 0 or series[i] != series[i - 1]:
            first = end = own
        while end > first and clocks[end - 1] >= edge[i]:
            end -= 1
        while end < own and clocks[end] < edge[i]:
            end += 1
        cutoffs[i] = instants[end - 1 - hidden] if end - hidden > first else -np.inf
