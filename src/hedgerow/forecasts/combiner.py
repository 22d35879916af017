"""`combine` for a backtest, and `Combiner` for the daily job."""

import os
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, Self

from hedgerow.errors import suggestion
from hedgerow.forecasts.advance import advance
from hedgerow.forecasts.intake import read_for_job
from hedgerow.forecasts.ledger import Shape, blank_ledger
from hedgerow.forecasts.ledger_state import rebuild_ledger
from hedgerow.forecasts.memory import Memory, blank_memory
from hedgerow.forecasts.result import CombineResult
from hedgerow.forecasts.saving import flatten, rebuild
from hedgerow.forecasts.settings import Settings
from hedgerow.statefile import Contents, StateFiles, blaming
from hedgerow.tables.columns import ColumnOptions, Names
from hedgerow.tables.forecast_table import ForecastTable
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
        loss: str = "square",
        method: str = "auto",
        prior: Mapping[str, float] | None = None,
        date_format: str | None = None,
        decimal: str | None = None,
        patience: int = PATIENCE,
    ) -> None:
        self.settings = Settings.checked(loss, method, prior, delay, block, patience)
        self._columns = ColumnOptions(
            target, time, series, issued, id, experts, exclude, date_format, decimal
        )
        self._memory: Memory | None = None
        self._files = StateFiles()

    def run(self, table: Any, **columns: Any) -> CombineResult:
        """Learn the outcomes in `table` and forecast its rows. On an error nothing is learned.

        `columns` may give `target`, `experts` and the like anew; they then hold for later runs.
        """
        return self._run(table, columns, backtest=False)

    def _run(self, given: Any, columns: dict[str, Any], backtest: bool) -> CombineResult:
        options = replace(self._columns, **columns)
        settings, memory = self.settings, self._memory
        ledger = memory.ledger if memory else None
        table = read_for_job(
            given, options, self._columns, ledger, settings.loss, settings.timing, backtest
        )
        self._check_prior(table, backtest)
        ledger = ledger or blank_ledger(Shape.of(table), table.experts)
        learner = settings.learner(ledger.shape)
        step = advance(memory or blank_memory(ledger, learner), table, settings, learner)
        self._memory, self._columns = step.after, options
        return CombineResult(table, settings, step)

    def _check_prior(self, table: ForecastTable, backtest: bool) -> None:
        source, prior = table.source, self.settings.prior
        if backtest:  # In a daily job, an expert may yet join.
            for name in prior.keys() - set(table.shown_experts):
                hint = suggestion(name, table.shown_experts)
                raise source.error(f"the prior names {name!r}, which is no expert; {hint}")
        if not self.settings.masses(table.experts).any():
            raise source.error("the prior is 0 for every expert")

    def save(self, path: str | os.PathLike[str]) -> None:
        """Save in one atomic step: as JSON if the name ends in .json, else in a compact form.

        If another job has changed the file meanwhile, raise `StateConflictError`. An older state
        that this Combiner never loaded is kept beside it, under the suffix .replaced.
        """
        member = self.settings.member
        memory, arrays = flatten(self._memory, member) if self._memory else (None, {})
        header = {
            "settings": asdict(self.settings),
            "columns": asdict(self._columns),
            "members": [member],
            "memory": memory,
        }
        self._files.save(Path(path), Contents("Combiner", header, arrays))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        files = StateFiles()
        _, header, arrays = files.load(Path(path), "Combiner")
        with blaming(Path(path)):
            combiner = cls(**header["settings"], **header["columns"])
            (member,) = header["members"]
            if header["memory"] is not None:
                ledger = rebuild_ledger(header["memory"], arrays)
                combiner._memory = rebuild(
                    ledger, arrays, member, combiner.settings.learner(ledger.shape)
                )
        combiner._files = files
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
    loss: str = "square",
    method: str = "auto",
    prior: Mapping[str, float] | None = None,
    date_format: str | None = None,
    decimal: str | None = None,
) -> CombineResult:
    """Combine several forecasts into one, using for each row only what was known before it.

    Args:
        table: A pandas, Polars or PyArrow table, a dict of columns, or a CSV or Parquet path.
        target: The outcome column; by default `y`.
        time: The time being forecast; by default `time`, `ds` or `date`.
        series: The column, or columns, naming the series; by default `series` or `unique_id`.
        experts: The forecast columns; by default all other numeric ones. Empty cells are asleep.
        exclude: Columns that are not forecasts.
        id: A column that tells apart several events at one time.
        issued: When each forecast was made; by default `issued` or `cutoff`, if present.
        delay: How many of the latest times' outcomes are still unknown, or a duration ("2d").
        block: A period that is forecast all at once, such as "1d".
        loss: square, absolute, percentage, pinball:LEVEL, brier or log.
        method: auto, or a learner's name in lower case, such as squint, hedge or mlpoly.
        prior: Prior masses by expert. An expert not named has mass 1.
        date_format: The layout of dates given as text, such as "%d/%m/%Y".
        decimal: The decimal mark of numbers given as text.

    >>> table = {"time": [1, 2, 3], "y": [1, 2, 3], "a": [1.1, 2.1, 2.9], "b": [2, 4, 6]}
    >>> combine(table, method="mlpoly").forecasts["forecast"].round(2).to_list()
    [1.55, 2.1, 2.9]
    """
    options = dict(locals())
    del options["table"]
    return Combiner(**options)._run(table, {}, backtest=True)
