"""`combine` for a backtest, and `Combiner` for the daily job."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from hedgerow import hooks
from hedgerow.combining.job import CombinerState
from hedgerow.combining.result import CombineResult
from hedgerow.combining.rules import NO_LEARNERS
from hedgerow.combining.saving import KIND, restore_state
from hedgerow.combining.settings import Settings
from hedgerow.errors import InputError
from hedgerow.experts.registry import GivenMethod, resumed_method
from hedgerow.jobs.job import Job
from hedgerow.losses.custom import CustomLoss
from hedgerow.tables.options import Conditions, Names
from hedgerow.tables.reader import Reader
from hedgerow.tables.timing import Span

PATIENCE = 500


class Combiner(Job[CombinerState]):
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

    _kind, _restored = KIND, staticmethod(restore_state)
    _code = {**Job._code, "method": partial(resumed_method, others=NO_LEARNERS)}  # noqa: RUF012

    def __init__(
        self,
        *,
        delay: Span | None = None,
        block: Span | None = None,
        loss: str | CustomLoss = "square",
        method: GivenMethod = "auto",
        prior: Mapping[str, float] | None = None,
        convex: bool = False,
        pool: bool = True,
        baseline: str | None = None,
        tolerance: float | None = None,
        level: float | Sequence[float] | None = None,
        patience: int = PATIENCE,
        **columns: Any,
    ) -> None:
        settings = Settings.checked(
            loss, method, prior, delay, block, patience, convex, pool, baseline, tolerance, level
        )
        super().__init__(CombinerState(settings, Reader.new(columns, delay, block)))

    @property
    def settings(self) -> Settings:
        return self.state.settings

    def run(self, table: Any, outcomes: Any = None, **columns: Any) -> CombineResult:
        """Learn the outcomes in `table` and forecast its rows. On an error nothing is learned.

        `outcomes` is a second table, which may also settle rows of earlier runs.
        `columns` may give `target`, `experts` and the like anew; they then hold for later runs.
        """
        run = self._advance(lambda old: old.run(table, columns, backtest=False, outcomes=outcomes))
        return CombineResult(run)


def combine(
    table: Any,
    *,
    target: str | None = None,
    time: Names = None,
    series: Names = None,
    experts: Names = None,
    exclude: Names = None,
    context: Names = None,
    id: str | None = None,
    issued: str | None = None,
    delay: Span | None = None,
    block: Span | None = None,
    loss: str | CustomLoss = "square",
    method: GivenMethod = "auto",
    prior: Mapping[str, float] | None = None,
    convex: bool = False,
    pool: bool = True,
    baseline: str | None = None,
    tolerance: float | None = None,
    level: float | Sequence[float] | None = None,
    date_format: str | None = None,
    decimal: str | None = None,
    sheet: str | int | None = None,
    encoding: str | None = None,
    model: str | None = None,
    value: str | None = None,
    outcomes: Any = None,
    fold: str | None = None,
    horizon: str | None = None,
    step: Span | None = None,
    published: str | None = None,
    row_order: bool = False,
    interval: float | None = None,
    where: Conditions = None,
    missing: Names = None,
    spelling: str | None = None,
) -> CombineResult:
    """Combine several forecasts into one, using for each row only what was known before it.

    Args:
        table: A pandas, Polars or PyArrow table, a dict of columns, the path of a CSV, Excel or
            Parquet file, a list of paths, or a folder.
        target: The outcome column; by default `y`, `actual`, `y_true` or `observed`.
        time: The time being forecast; by default `time`, `ds` or `date`. May be several columns.
        series: The column, or columns, naming the series; by default `series` or `unique_id`.
        experts: The forecast columns; by default all other numeric ones. Empty cells are asleep.
        exclude: Columns or models to leave out. `*` and `?` match any text, and one character.
        context: Columns known in advance, such as a promotion, that say when to trust whom.
        id: A column that tells apart several events at one time.
        issued: When each forecast was made; by default `issued` or `cutoff`, if present.
        delay: How many of the latest times' outcomes are still unknown, or a duration ("2d").
            0 declares one step ahead. Left out, a table that looks otherwise is refused.
        block: A period that is forecast all at once, such as "1d".
        loss: square, absolute, percentage, pinball:LEVEL, brier, log or a `CustomLoss`.
        method: auto, mean, median, ridge, a learner's name such as mlpoly, or its instance.
        prior: Prior masses by expert. An expert not named has mass 1.
        convex: Keep `auto`'s weights on the simplex, with no offset.
        pool: Let `auto`'s series learn from one another. False makes them independent.
        baseline: An expert, "mean" or "median". Each series' total loss then never exceeds
            1 + `tolerance` times the baseline's, on the rows that the baseline forecasts.
        tolerance: That share; 0.1 unless given.
        level: Of central intervals, in percent. [80, 95] adds `forecast-lo-80` and so on.
        date_format: The layout of dates given as text, such as "%d/%m/%Y".
        decimal: The decimal mark of numbers given as text.
        sheet: The name of a workbook's sheet, or its number from 1.
        encoding: Of a text file that is neither Unicode nor Windows-1252, such as "cp1251".
        model: In a long table, the column that names the expert; by default `model`.
        value: In a long table, the column of forecasts; by default `value`.
        outcomes: A second table or file that holds the outcomes, by time and series.
        fold: A column that marks a backtest's folds, each of which was forecast at once.
        horizon: A column of steps ahead. It gives the time of issue from the time, or the reverse.
        step: The length of one such step, such as "1w".
        published: When each outcome became known; in the outcomes' table by default `as_of`.
        row_order: The table has no time, and its rows are in order.
        interval: The level in percent of intervals that do not name theirs, such as `yhat_lower`.
        where: Keep only the rows with these values, as in {"location": ["06", "36"]}.
        missing: Further spellings of an empty cell, such as "ND" or -999.
        spelling: "merge" or "keep" labels that differ only in letter case.

    Raises:
        DoubtError: If it is not plain what the table means. It lists every doubt.

    >>> table = {"time": [1, 2, 3], "y": [1, 2, 3], "a": [1.1, 2.1, 2.9], "b": [2, 4, 6]}
    >>> combine(table, method="mlpoly").forecasts["forecast"].round(2).to_list()
    [1.55, 2.1, 2.9]
    """
    options = dict(locals())
    del options["table"], options["outcomes"]
    if type(table).__module__.partition(".")[0] == "dask":
        if outcomes is not None:
            raise InputError("a Dask frame must hold its own outcomes; merge them in first")
        return hooks.cluster().combine(table, **options)  # type: ignore[no-any-return]
    _, run = Combiner(**options).state.run(table, {}, True, outcomes, last=True)
    return CombineResult(run)
