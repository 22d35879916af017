"""`combine` for a backtest, and `Combiner` for the daily job."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import asdict, replace
from importlib import import_module
from pathlib import Path
from typing import Any, Self

from hedgerow.errors import InputError, suggestion
from hedgerow.forecasts.advance import conclude, propose
from hedgerow.forecasts.auto import PLAIN_MEAN
from hedgerow.forecasts.figures import Figures
from hedgerow.forecasts.intake import Past, assemble, optional_names, read_for_job
from hedgerow.forecasts.ledger import Shape, blank_ledger
from hedgerow.forecasts.ledger_state import rebuild_ledger
from hedgerow.forecasts.memory import Memory, blank_memory
from hedgerow.forecasts.result import CombineResult
from hedgerow.forecasts.saving import flatten, rebuild
from hedgerow.forecasts.settings import Settings
from hedgerow.forecasts.uncrossing import uncross
from hedgerow.losses.custom import CustomLoss, resumed_loss
from hedgerow.pool.recipe import MEMBERS, Recipe
from hedgerow.statefile import Arrays, Contents, StateFiles, blaming
from hedgerow.tables.columns import ColumnOptions, Names
from hedgerow.tables.forecast_table import ForecastTable
from hedgerow.tables.grids import Level, split_levels
from hedgerow.tables.source import Source
from hedgerow.tables.timing import Span

PATIENCE = 500


class Combiner:
    """Combines forecasts day after day. The options are those of `combine`.

    A pending row expires once `patience` later times of its series have outcomes.

    >>> combiner = Combiner(loss="absolute")
    >>> today = {"time": [1], "a": [10.0], "b": [20.0]}
    >>> combiner.run(today).forecasts["forecast"].to_list()
    [15.0]
    >>> tomorrow = {"time": [1, 2], "y": [11.0, None], "a": [None, 10.0], "b": [None, 20.0]}
    >>> combiner.run(tomorrow).forecasts["forecast"][1] < 15
    True
    """

    def __init__(
        self,
        *,
        target: str | None = None,
        time: str | None = None,
        series: Names = None,
        experts: Names = None,
        exclude: Names = None,
        id: str | None = None,
        issued: str | None = None,
        delay: Span = 0,
        block: Span | None = None,
        loss: str | CustomLoss = "square",
        method: str = "auto",
        prior: Mapping[str, float] | None = None,
        convex: bool = False,
        pool: bool = True,
        date_format: str | None = None,
        decimal: str | None = None,
        sheet: str | int | None = None,
        encoding: str | None = None,
        model: str | None = None,
        value: str | None = None,
        patience: int = PATIENCE,
    ) -> None:
        self.settings = Settings.checked(loss, method, prior, delay, block, patience, convex, pool)
        self._columns = ColumnOptions(
            target,
            time,
            series,
            issued,
            id,
            experts,
            exclude,
            date_format,
            decimal,
            sheet,
            encoding,
            model,
            value,
        )
        self._recipe = Recipe()
        self._memories: dict[Level, Memory] = {}
        self._hub: bool | None = None  # For a hub's tables, whether they are dated by round.
        self._habits: dict[str, str] = {}
        self._files = StateFiles()

    def run(self, table: Any, outcomes: Any = None, **columns: Any) -> CombineResult:
        """Learn the outcomes in `table` and forecast its rows. On an error nothing is learned.

        `outcomes` is a second table, which may also settle rows of earlier runs.
        `columns` may give `target`, `experts` and the like anew; they then hold for later runs.
        """
        return self._run(table, columns, backtest=False, outcomes=outcomes)

    def _run(
        self, given: Any, columns: dict[str, Any], backtest: bool, outcomes: Any = None
    ) -> CombineResult:
        options, settings = replace(self._columns, **columns), self.settings
        known = self._memories
        ledger = next((memory.ledger for memory in known.values()), None)
        past = Past(self._columns, ledger, self._habits, self._hub is not None)
        source = assemble(given, outcomes, options, past)
        may_lack = optional_names(self._columns) if known else []
        grid = split_levels(source, options, may_lack, known, self._hub is not None)
        hub = self._hub if known or not grid.hub else grid.hub.round_dates
        timing = replace(settings.timing, strict=bool(hub))

        tables, proposals = {}, {}
        for level, (part, own) in grid.tables.items():
            memory, loss = known.get(level), settings.loss_at(level)
            ledger = memory.ledger if memory else None
            earlier = self._columns if level is None else own
            tables[level] = table = read_for_job(part, own, earlier, ledger, loss, timing, backtest)
            ledger = ledger or blank_ledger(Shape.of(table), table.experts)
            game = settings.game(ledger.shape, table.experts, level, self._recipe)
            proposals[level] = propose(memory or blank_memory(ledger, game), table, game, timing)
        self._check_experts(source, tables.values(), backtest)
        uncross(proposals)
        steps = {
            level: conclude(run, timing, settings.patience) for level, run in proposals.items()
        }

        self._memories = {level: step.after for level, step in steps.items()}
        self._columns, self._hub, self._habits = options, hub, source.habits
        figures = {level: Figures(tables[level], step, timing) for level, step in steps.items()}
        return CombineResult(grid, settings, figures)

    def _check_experts(
        self, source: Source, tables: Iterable[ForecastTable], backtest: bool
    ) -> None:
        experts = sorted(
            {name for table in tables for name in (*table.shown_experts, *table.experts)}
        )
        if not experts:
            raise source.error("the table has no forecasts")
        if PLAIN_MEAN in experts:
            raise source.error("results use this name for the experts' mean; rename it", PLAIN_MEAN)
        if backtest:  # In a daily job, an expert may yet join.
            for name in self.settings.prior.keys() - set(experts):
                hint = suggestion(name, experts)
                raise source.error(f"the prior names {name!r}, which is no expert; {hint}")
        if not self.settings.masses(experts).any():
            raise source.error("the prior is 0 for every expert")

    def save(self, path: str | os.PathLike[str]) -> None:
        """Save in one atomic step: as JSON if the name ends in .json, else in a compact form.

        If another job has changed the file meanwhile, raise `StateConflictError`. An older state
        that this Combiner never loaded is kept beside it, under the suffix .replaced.
        """
        memories = []
        arrays: Arrays = {}
        for number, (level, memory) in enumerate(self._memories.items()):
            entry, own = flatten(memory)
            memories.append(entry | {"level": level})
            arrays |= {f"{number}/{name}": array for name, array in own.items()}
        header = {
            "settings": asdict(self.settings),
            "columns": asdict(self._columns),
            "members": MEMBERS if self.settings.method == "auto" else [self.settings.method],
            "hub": self._hub,
            "habits": self._habits,
            "memories": memories,
        }
        self._files.save(Path(path), Contents("Combiner", header, arrays))

    @classmethod
    def load(cls, path: str | os.PathLike[str], loss: CustomLoss | None = None) -> Self:
        """State holds no code, so a job with a `CustomLoss` needs that `loss` again."""
        files = StateFiles()
        _, header, arrays = files.load(Path(path), "Combiner")
        with blaming(Path(path)):
            header["settings"]["loss"] = resumed_loss(path, header["settings"]["loss"], loss)
            combiner = cls(**header["settings"], **header["columns"])
            for number, entry in enumerate(header["memories"]):
                prefix, level = f"{number}/", entry["level"]
                own = {n.removeprefix(prefix): a for n, a in arrays.items() if n.startswith(prefix)}
                ledger = rebuild_ledger(entry, own)
                game = combiner.settings.game(ledger.shape, ledger.experts, level, combiner._recipe)
                combiner._memories[level] = rebuild(ledger, own, game, entry["covered"])
            combiner._hub, combiner._files = header["hub"], files
            combiner._habits = dict(header.get("habits", {}))
        return combiner

    def __repr__(self) -> str:
        return f"Combiner(loss={self.settings.loss!r}, method={self.settings.method!r})"


def combine(
    table: Any,
    *,
    target: str | None = None,
    time: str | None = None,
    series: Names = None,
    experts: Names = None,
    exclude: Names = None,
    id: str | None = None,
    issued: str | None = None,
    delay: Span = 0,
    block: Span | None = None,
    loss: str | CustomLoss = "square",
    method: str = "auto",
    prior: Mapping[str, float] | None = None,
    convex: bool = False,
    pool: bool = True,
    date_format: str | None = None,
    decimal: str | None = None,
    sheet: str | int | None = None,
    encoding: str | None = None,
    model: str | None = None,
    value: str | None = None,
    outcomes: Any = None,
) -> CombineResult:
    """Combine several forecasts into one, using for each row only what was known before it.

    Args:
        table: A pandas, Polars or PyArrow table, a dict of columns, the path of a CSV, Excel or
            Parquet file, a list of paths, or a folder.
        target: The outcome column; by default `y`.
        time: The time being forecast; by default `time`, `ds` or `date`.
        series: The column, or columns, naming the series; by default `series` or `unique_id`.
        experts: The forecast columns; by default all other numeric ones. Empty cells are asleep.
        exclude: Columns that are not forecasts.
        id: A column that tells apart several events at one time.
        issued: When each forecast was made; by default `issued` or `cutoff`, if present.
        delay: How many of the latest times' outcomes are still unknown, or a duration ("2d").
        block: A period that is forecast all at once, such as "1d".
        loss: square, absolute, percentage, pinball:LEVEL, brier, log or a `CustomLoss`.
        method: auto, or a learner's name in lower case, such as squint, hedge or mlpoly.
        prior: Prior masses by expert. An expert not named has mass 1.
        convex: Keep `auto`'s weights on the simplex, with no offset.
        pool: Let `auto`'s series learn from one another. False makes them independent.
        date_format: The layout of dates given as text, such as "%d/%m/%Y".
        decimal: The decimal mark of numbers given as text.
        sheet: The name of a workbook's sheet, or its number from 1.
        encoding: Of a text file that is neither Unicode nor Windows-1252, such as "cp1251".
        model: In a long table, the column that names the expert; by default `model`.
        value: In a long table, the column of forecasts; by default `value`.
        outcomes: A second table or file that holds the outcomes, by time and series.

    >>> table = {"time": [1, 2, 3], "y": [1, 2, 3], "a": [1.1, 2.1, 2.9], "b": [2, 4, 6]}
    >>> combine(table, method="mlpoly").forecasts["forecast"].round(2).to_list()
    [1.55, 2.1, 2.9]
    """
    options = dict(locals())
    del options["table"], options["outcomes"]
    if type(table).__module__.partition(".")[0] == "dask":
        if outcomes is not None:
            raise InputError("a Dask frame must hold its own outcomes; merge them in first")
        cluster = import_module("hedgerow.integrations.cluster")  # A higher layer, so by name.
        return cluster.combine(table, **options)  # type: ignore[no-any-return]
    return Combiner(**options)._run(table, {}, backtest=True, outcomes=outcomes)
