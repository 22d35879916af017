"""The one form in which jobs see a table of forecasts, and the way back to the input's shape."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from hedgerow.errors import listed
from hedgerow.numerics.arrays import Floats
from hedgerow.tables.forecast_table import ForecastTable, Level
from hedgerow.tables.timing import Timing

UNUSED = "not used"


def suffix(level: Level) -> str:
    """Return what Nixtla appends to a model's name for this quantile."""
    if level is None or level == 0.5:
        return "" if level is None else "-median"
    return f"-{'lo' if level < 0.5 else 'hi'}-{abs(200 * level - 100):.10g}"


class RowPerLevel(NamedTuple):
    """How to lay out results for an input that had a row for each level."""

    rows: (
        pl.DataFrame
    )  # Each result row's event (`task`), and its level's `place` among the levels.
    typed: bool  # Whether the input had `output_type` and `output_type_id`.
    name: str  # If not, its column of levels.


@dataclass(frozen=True)
class StandardTable:
    """A table for each quantile level, all with the same rows: one for each event and issue."""

    levels: dict[Level, ForecastTable]
    timing: Timing
    roles: dict[str, str]  # What each column of the input was taken for.
    assumed_timing: bool  # Whether one step ahead was assumed, for want of any word on it.
    unused_rows: int
    by_level: RowPerLevel | None
    context: Floats  # By row, from `read_context`. No columns if there is none.

    @property
    def first(self) -> ForecastTable:
        return next(iter(self.levels.values()))

    @property
    def n_rows(self) -> int:
        """Of a result."""
        return len(self.by_level.rows if self.by_level else self.first.outcome)

    @property
    def aligned(self) -> bool:
        """Whether a result has the input's rows."""
        return self.by_level is None and self.first.source.aligned

    def per_row(self, frames: Mapping[Level, pl.DataFrame]) -> pl.DataFrame:
        """Put the levels' frames side by side, or one below the other, as the input had them."""
        if self.by_level is None:
            return pl.DataFrame(
                [c.alias(c.name + suffix(level)) for level, frame in frames.items() for c in frame]
            )
        rows = self.by_level.rows
        index = rows["place"].cast(pl.Int64) * len(self.first.outcome) + rows["task"]
        return pl.concat(frames.values(), how="diagonal").select(pl.all().gather(index))

    def keys(self, typed: bool, with_target: bool = False) -> pl.DataFrame:
        """Return the key columns of a result. Unless `typed`, they are as the input spelt them."""
        table = self.first
        given = pl.DataFrame([table.source.frame[name] for name in table.layout.keys])
        keys, target = table.keys.typed if typed else given, table.target
        if self.by_level is not None:
            rows, hub, name = self.by_level
            levels = pl.Series(list(self.levels), dtype=pl.Float64).gather(rows["place"])
            kind = pl.lit("mean" if None in self.levels else "quantile")
            named = {"output_type": kind, "output_type_id": levels} if hub else {name: levels}
            keys, target = keys[rows["task"]].with_columns(**named), target.gather(rows["task"])
        return keys.hstack([target]) if with_target else keys

    def _roles_text(self, most: int) -> str:
        """Name up to `most` columns of each role, and count them where there are more."""
        named: dict[str, list[str]] = {}
        for name, role in sorted(self.roles.items(), key=lambda pair: pair[1] == UNUSED):
            named.setdefault(role, []).append(name)
        parts = (
            f"{role} {listed(names) if len(names) <= most else f'({len(names):,})'}"
            for role, names in named.items()
        )
        return f"Columns: {'; '.join(parts)}."

    def notes(self) -> list[str]:
        """Say what each column was taken for, and what else a reader of results should know."""
        texts = [self._roles_text(most) for most in (8, 4, 2, 1)]
        notes, table = [next((t for t in texts if len(t) < 150), texts[-1])], self.first
        if table.layout.target is None and "score" not in self.roles.values():
            notes.append("The table has no outcome column; if it should, name it with --target.")
        if self.assumed_timing:
            notes.append("No timing was declared, so one step ahead is assumed; see --delay.")
        keys = table.keys
        issued = self.timing.issue_times(keys.time, keys.issued) if keys.published.size else None
        known = keys.published[~np.isnan(table.outcome)]
        if issued is not None and known.size and known.min() > issued.max():
            name = table.layout.published
            notes.append(
                f"By {name!r}, no outcome was published before any forecast. If those are not"
                f" the dates of first publication, give --exclude {name}."
            )
        return notes
