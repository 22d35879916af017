"""One attempt to read a table under given options: its layout, then the roles of its columns."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from hedgerow.errors import listed
from hedgerow.tables.cells import is_text
from hedgerow.tables.doubts import Doubt, ask
from hedgerow.tables.forecast_table import Expectation, ForecastTable, Level
from hedgerow.tables.keys import respelt, spelling_doubt
from hedgerow.tables.layouts import across, by_level, hub, long
from hedgerow.tables.layouts.filters import filtered
from hedgerow.tables.layouts.outcomes import Remembered, time_column, with_outcomes
from hedgerow.tables.layouts.wide import read_wide
from hedgerow.tables.opening import Inputs
from hedgerow.tables.options import TableOptions
from hedgerow.tables.roles.columns import USUAL_NAMES, KeyColumns, find_key_columns, named
from hedgerow.tables.roles.context import read_context
from hedgerow.tables.roles.derived_times import counts_from_zero, step_between, with_times
from hedgerow.tables.roles.overlap import overlap_doubts
from hedgerow.tables.roles.plain import plain_options, time_doubt, with_step
from hedgerow.tables.roles.repeats import structure_doubts
from hedgerow.tables.roles.scores import as_scores, in_item_order
from hedgerow.tables.source import Source, folded
from hedgerow.tables.standard import UNUSED, RowPerLevel, StandardTable
from hedgerow.tables.timing import Timing


class Request(NamedTuple):
    """What a job needs of its next table, and what it knows from its earlier ones."""

    timing: Timing
    backtest: bool  # Whether this is the job's only table, which then must have outcomes.
    expect: Expectation = Expectation()
    series: pl.Series | None = None  # The labels seen so far.
    remembered: Callable[[], Remembered] | None = None


@dataclass
class Attempt:
    """`options` and the sources' `inferred` gain what the job's first table makes plain."""

    inputs: Inputs
    options: TableOptions
    request: Request
    timed: bool  # Whether the user declared a delay or a block.

    @property
    def first(self) -> bool:
        return not self.request.expect.experts

    def _find(self, source: Source, tasks: bool) -> KeyColumns:
        # The target may be a model of a long table, or a column of the outcomes' table.
        elsewhere = [self.options.target, self.options.published if self.inputs.outcomes else None]
        may_lack = {*self.request.expect.may_lack, *filter(None, elsewhere)}
        return find_key_columns(
            source, self.options, may_lack, hub.HUB_NAMES if tasks else USUAL_NAMES
        )

    def key_columns(self, source: Source, tasks: bool) -> KeyColumns:
        """Find the keys of a table, or of a hub's `tasks`."""
        columns, given = self._find(source, tasks), self.options
        if self.first:
            for settle in (hub.plain_task_options, plain_options)[not tasks :]:
                self.options = settle(source, columns, self.options)
                columns = self._find(source, tasks)
            if (
                columns.issued
                and not given.issued
                and folded(columns.issued) not in USUAL_NAMES["issued"]
            ):
                source.inferred["issue"] = "before"  # A round's own outcome is not published yet.
        return hub.with_task_series(source, columns, self.options) if tasks else columns

    def _with_times(
        self, source: Source, columns: KeyColumns, cells: list[str]
    ) -> tuple[Source, KeyColumns]:
        """Add the times that are implied, and ask about unused columns that bear on the keys."""
        step, outcomes = self.inputs.step, self.inputs.outcomes
        if self.first and columns.horizon:
            if outcomes and not (step or columns.time) and (time := time_column(outcomes)):
                step = step or step_between(outcomes, time, self.options)  # type: ignore[assignment]
            self.options = with_step(source, columns, self.options, step)
        source, timed = with_times(source, columns, self.options)
        if not timed.time and self.request.expect.scores and self.request.backtest:
            source, timed = in_item_order(source, columns, self.options, cells)
        if not timed.time:
            ask([time_doubt(source, columns, self.options, self.request.backtest)])
        if self.first:
            implied = bool(columns.time or columns.parts) != bool(columns.issued) and timed.issued
            if implied and (columns.fold or counts_from_zero(source, columns, self.options)):
                source.inferred["issue"] = "before"
            ask(structure_doubts(source, timed, self.options, cells, self.timed))
        return source, timed

    def _with_outcomes(
        self, source: Source, columns: KeyColumns, unnamed: str
    ) -> tuple[Source, KeyColumns]:
        if self.request.expect.scores:
            if self.inputs.outcomes:
                raise source.error("scores have no outcomes; leave --outcomes out")
            return source, columns
        if outcomes := self.inputs.outcomes:
            held = self.request.remembered and self.request.remembered()
            outcomes = filtered(outcomes, self.options, check=False)
            return with_outcomes(source, columns, outcomes, self.options, held, unnamed)
        name = self.options.target
        if not columns.target and (self.request.backtest or (name and self.first)):
            names = listed(self.inputs.forecasts.frame.columns)
            text = f"no outcome column {name or 'y'!r} among {names}; name it with --target, or"
            scores = ". For scores per item, give --scores" * (self.request.expect.labels is None)
            ask([Doubt(f"{text} give the outcomes' file with --outcomes{scores}")])
        return source, columns

    def _expectation(self) -> Expectation:
        """An excluded name may be a column of the outcomes' table."""
        expect, outcomes = self.request.expect, self.inputs.outcomes
        theirs = [
            n for n in self.options.exclude if outcomes and named([n], outcomes.frame.columns)
        ]
        return expect._replace(may_lack={*expect.may_lack, *theirs})

    def _spelling_doubts(self, table: ForecastTable) -> Iterator[Doubt]:
        names, known = table.layout.series, self.request.series
        if self.options.spelling or not any(is_text(table.source.frame[n]) for n in names):
            return
        if known is None:
            for name in filter(lambda name: is_text(table.source.frame[name]), names):
                labels = table.source.frame[name].unique(maintain_order=True).cast(pl.String)
                yield from spelling_doubt(f"in {name!r}, the series", respelt(labels))
            return
        labels = table.keys.series_labels
        if len(new := labels.filter(~labels.is_in(known.implode()))):
            yield from spelling_doubt("the series", respelt(new, known), may_merge=False)

    def _by_event(self, source: Source) -> tuple[dict[Level, ForecastTable], dict[str, str]]:
        """Read a wide or a long table."""
        if times := across.times_across(source, self.options):
            source, self.options = across.unpivoted(source, times, self.options)
        columns = self.key_columns(source, tasks=False)
        cells = long.long_columns(source, columns, self.options, self.first)
        source, columns = self._with_times(source, columns, cells)
        roles = dict.fromkeys(times, "time and forecast")
        if cells:
            self.options = replace(self.options, model=cells[0], value=cells[1])
            source, columns, quantiles = long.as_wide(source, columns, self.options, *cells)
            roles |= {cells[0]: "model", cells[1]: "forecast"} | dict.fromkeys(
                quantiles, "quantile"
            )
        else:
            source = long.merged_files(source, columns, self.options)
        source, columns = self._with_outcomes(source, columns, "y")
        wide = read_wide(source, columns, self.options, self._expectation())
        self.options = replace(self.options, exclude=(*self.options.exclude, *wide.calendar))
        return wide.levels, roles if cells else wide.roles

    def _by_level(
        self, source: Source
    ) -> tuple[dict[Level, ForecastTable], dict[str, str], int, RowPerLevel]:
        """Read a table with a row per quantile level."""
        source, expect = by_level.with_model_rows(source, self.options), self._expectation()
        table = by_level.split_rows(source, self.options, expect)
        columns = self.key_columns(table.tasks, tasks=True)
        table = by_level.without_undated(table, columns)
        tasks, columns = self._with_times(by_level.named_blanks(table.tasks, columns), columns, [])
        table = by_level.merged_tasks(table._replace(tasks=tasks), columns, self.options)
        tasks, columns = self._with_outcomes(table.tasks, columns, "observation")
        table = table._replace(tasks=tasks)
        levels, rows = by_level.read_levels(table, source, columns, self.options, expect)
        found = table.columns
        roles = dict(zip(found, ("model", "output type", "level", "quantile"), strict=True))
        typed = folded(found.level or "output_type_id") == "output_type_id"
        shape = RowPerLevel(rows, typed, found.level or "")
        return levels, {name: role for name, role in roles.items() if name}, table.unused, shape

    def keys_only(self) -> KeyColumns:
        """Find the key columns as `table` would, from any of the table's rows."""
        source = self.inputs.forecasts
        if self.has_levels(source):
            source = by_level.with_model_rows(source, self.options)
            cells = filter(None, by_level.cell_columns(source, self.options))
            return self.key_columns(replace(source, frame=source.frame.drop(cells)), tasks=True)
        if times := across.times_across(source, self.options):
            source, self.options = across.unpivoted(source, times, self.options)
        return self.key_columns(source, tasks=False)

    def has_levels(self, source: Source) -> bool:
        if self.request.expect.scores or self.request.expect.labels:
            return False
        if not self.first:
            return "layout" in source.inferred
        return by_level.level_column(source, self.options) is not None

    def table(self) -> StandardTable:
        source = filtered(self.inputs.forecasts, self.options, check=self.first)
        if self.options.row_order and not self.request.backtest:
            raise source.error(
                "--row-order needs all rows in one table, in one process. Otherwise rows are known"
                " by their times, so number them in a column and give that as --time"
            )
        if self.request.expect.scores:
            source, self.options = as_scores(source, self.options)
        unused, shape = 0, None
        if self.has_levels(source):
            source.inferred["layout"] = "levels"
            levels, roles, unused, shape = self._by_level(source)
        elif not self.first and by_level.output_type_ids(source):
            raise source.error("this table has a row per quantile, but the earlier tables had not")
        else:
            levels, roles = self._by_event(source)
        if not (levels := {level: table for level, table in levels.items() if table.experts}):
            raise source.error("the table has no " + ("forecasts" if len(source.frame) else "rows"))
        table = next(iter(levels.values()))
        ask(self._spelling_doubts(table))
        assumed = not (self.timed or table.layout.issued)
        if assumed and self.first:
            ask(overlap_doubts(levels[min(levels, key=lambda level: abs((level or 0.5) - 0.5))]))
        timing = replace(self.request.timing, strict="issue" in source.inferred)
        filters = named((own.column for own in self.options.conditions), source.frame.columns)
        roles = dict.fromkeys(filters, "filter") | _key_roles(table.layout) | roles
        names = [name for name in source.frame.columns if name in roles or _is_named(source, name)]
        every = {name: roles.get(name, UNUSED) for name in names}
        context = np.zeros((len(table.outcome), 0))
        if self.options.context and any(own.advised.any() for own in levels.values()):
            context = read_context(table.source, table.layout.context, self.options)
        return StandardTable(levels, timing, every, assumed, unused, shape, context)


def _is_named(source: Source, name: str) -> bool:
    return not name.startswith("Unnamed: ") or bool(source.frame[name].count())


def _key_roles(columns: KeyColumns) -> dict[str, str]:
    roles = dict.fromkeys(columns.keys, "task") | dict.fromkeys(columns.series, "series")
    roles |= dict.fromkeys([*columns.parts, columns.time], "time")
    roles |= dict.fromkeys(columns.context, "context")
    singles = {"outcome": columns.target, "issued": columns.issued, "id": columns.id}
    singles |= {"fold": columns.fold, "horizon": columns.horizon, "published": columns.published}
    return roles | {name: role for role, name in singles.items() if name}
