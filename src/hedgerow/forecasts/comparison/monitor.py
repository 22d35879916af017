"""`compare`, `audit` and `shortlist` for a backtest, and `Monitor` for the nightly job."""

import os
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple, Self, cast

import numpy as np

from hedgerow.errors import InputError, suggestion
from hedgerow.forecasts.admission import admit
from hedgerow.forecasts.comparison.book import (
    Book,
    blank_book,
    count_pairs,
    flatten_book,
    play,
    rebuild_book,
)
from hedgerow.forecasts.comparison.findings import RESULTS, Audit, Comparison, Shortlist
from hedgerow.forecasts.comparison.question import AUTO, Question
from hedgerow.forecasts.comparison.result import Record, Verdict
from hedgerow.forecasts.comparison.scoring import check_bounds, score, usual_loss
from hedgerow.forecasts.comparison.sittings import select
from hedgerow.forecasts.intake import Past, assemble, read_for_job
from hedgerow.forecasts.ledger import Ledger, Shape, blank_ledger, retire
from hedgerow.forecasts.ledger_state import flatten_ledger, rebuild_ledger
from hedgerow.numerics.threads import announce
from hedgerow.statefile import Arrays, Contents, StateFiles, blaming, restored_array
from hedgerow.tables.columns import ColumnOptions
from hedgerow.tables.columns import select as select_columns
from hedgerow.tables.forecast_table import ForecastTable, NoProbabilityError
from hedgerow.tables.grids import is_hub
from hedgerow.tables.ordering import in_order
from hedgerow.tables.source import Source
from hedgerow.tables.timing import Span

PATIENCE = 100


class Memory(NamedTuple):
    ledger: Ledger
    models: list[str]
    book: Book  # As it stands after the last final round.
    sealed: float


class Monitor:
    """Tests forecasters night after night, with the same answer as one run over all the rows.

    Name two models to `compare`, one to `audit`, or none for a `shortlist`.

    Args:
        loss: absolute, pinball:LEVEL, brier or log; with `bounds` also square or percentage. By
            default brier for probabilities and absolute otherwise.
        alpha: The chance of a false finding, ever, however often the result is looked at.
        bounds: The lowest and the highest outcome that is possible.
        delay: How many of the latest times' outcomes were unknown to a forecast, or a duration.
        block: A period that is forecast all at once, such as "1d".
        patience: A missing outcome is given up after this many later times have outcomes.
        columns: `target`, `time`, `series`, `issued`, `experts` and so on, as for `combine`.

    >>> monitor = Monitor("old", "new")
    >>> for day in range(12):
    ...     result = monitor.run({"time": [day], "y": [20.0], "old": [23.0], "new": [20.5]})
    >>> result.better
    'new'
    """

    def __init__(
        self,
        *models: str,
        loss: str | None = None,
        alpha: float = 0.05,
        bounds: Sequence[float] | str | None = None,
        delay: Span = 0,
        block: Span | None = None,
        patience: int = PATIENCE,
        **columns: Any,
    ) -> None:
        self.question = Question.checked(models, loss, alpha, bounds, delay, block, patience)
        self._columns = self._with(ColumnOptions(), columns)
        self._memory: Memory | None = None
        self._habits: dict[str, str] = {}
        self._files = StateFiles()

    def _with(self, options: ColumnOptions, columns: dict[str, Any]) -> ColumnOptions:
        """Every column option passes through here. The models named are always read."""
        for name in columns.keys() - asdict(options).keys():
            raise InputError(f"unknown option {name!r}; {suggestion(name, asdict(options))}")
        options, named = replace(options, **columns), self.question.models
        if self.question.kind == "compare":
            return replace(options, experts=named)
        if options.experts is None:
            return options
        return replace(options, experts=list(dict.fromkeys([*named, *options.experts])))

    def run(self, table: Any, outcomes: Any = None, **columns: Any) -> Verdict:
        """Take in forecasts, outcomes or both, and test. On an error nothing changes.

        `outcomes` is a second table, which may also settle rows of earlier runs.
        `columns` may give `target`, `experts` and the like anew; they then hold for later runs.
        """
        return self._run(table, outcomes, columns, backtest=False)

    def _read(
        self, given: Any, outcomes: Any, options: ColumnOptions, backtest: bool
    ) -> ForecastTable:
        question, ledger = self.question, self._memory.ledger if self._memory else None
        # The models are looked for below, where a message need not mention --experts.
        unnamed = replace(options, experts=None) if question.kind == "compare" else options
        source = assemble(given, outcomes, unnamed, Past(self._columns, ledger, self._habits))
        if is_hub(source):
            raise source.error("a hub's quantiles can be combined, but not tested")
        if ledger is None:
            _check_named(source, question.models)

        def read(loss: str) -> ForecastTable:
            return read_for_job(
                source, options, self._columns, ledger, loss, question.timing, backtest
            )

        try:
            table = read(question.loss)
        except NoProbabilityError as error:
            if ledger is None:
                raise
            advice = f"This state tests {question.loss} loss; for another, start anew with --loss"
            raise InputError(f"{error}. {advice}") from None
        if ledger is None:
            classed = not table.classes and all(":" in name for name in table.experts)
            unsure = question.loss == AUTO and classed and np.isnan(table.outcome).all()
            if unsure and usual_loss(table, table.advice) == AUTO:
                table = read("brier")  # With no outcome, expert:class is taken at its word.
            for name in question.models:
                if name not in table.shown_experts:
                    hint = suggestion(name, table.shown_experts)
                    raise table.source.error(f"no forecasts are named {name!r}; {hint}")
        return table

    def _run(self, given: Any, outcomes: Any, columns: dict[str, Any], backtest: bool) -> Verdict:
        options = self._with(self._columns, columns)
        table = self._read(given, outcomes, options, backtest)
        question, memory = self.question, self._memory
        if memory is None:
            ledger = blank_ledger(Shape.of(table), table.experts)
            memory = Memory(ledger, [*question.models], blank_book(_clocks(ledger)), -np.inf)
        if question.loss == AUTO:
            question = replace(question, loss=usual_loss(table, memory.ledger.advice))
        check_bounds(question, table)
        models = list(dict.fromkeys([*memory.models, *table.experts]))
        count_pairs(question, len(models))
        seat_of = {name: seat for seat, name in enumerate(table.experts)}
        seats = np.array([seat_of.get(name, -1) for name in models], np.int64)
        if backtest:
            _check_rivals(table, question)

        announce("Ordering")
        admission = admit(memory.ledger, _as_one_series(table, question) if backtest else table)
        subject = int(seats[0]) if question.models else None
        chosen = select(admission, len(memory.ledger.advice), question, memory.sealed, subject)
        books, stretches = [memory.book], []
        for sitting in (chosen.final, chosen.provisional):
            scores = score(question, admission.ledger.advice, sitting.cell, seats, sitting.outcome)
            book, stretch = play(books[-1], question, sitting, scores)
            books.append(book)
            stretches.append(stretch)
        if not backtest:
            # Our own rule expires rows first; the ledger's only stops forecasts from piling up.
            limit = 5 * max(question.patience, PATIENCE)
            ledger, expired = retire(admission.ledger, admission.cell, question.timing, limit)
            chosen.counts["expired"] += expired
            self._memory = Memory(ledger, models, books[1], chosen.sealed)
            self.question, self._columns, self._habits = question, options, table.source.habits
        record = Record(question, table, models, memory.book, books[-1], stretches, chosen.counts)
        return RESULTS[question.kind](record)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Save in one atomic step: as JSON if the name ends in .json, else in a compact form.

        If another job has changed the file meanwhile, raise `StateConflictError`.
        """
        header = {"question": asdict(self.question), "columns": asdict(self._columns)}
        header["habits"] = self._habits
        arrays: Arrays = {}
        if memory := self._memory:
            ledger, arrays = flatten_ledger(memory.ledger)
            header["memory"] = {"ledger": ledger, "models": memory.models}
            arrays |= flatten_book(memory.book) | {"sealed": np.array([memory.sealed])}
        self._files.save(Path(path), Contents("Monitor", header, arrays))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        files = StateFiles()
        _, header, arrays = files.load(Path(path), "Monitor")
        with blaming(Path(path)):
            terms = header["question"]
            monitor = cls(*terms.pop("models"), **terms, **header["columns"])
            monitor._habits = dict(header.get("habits", {}))
            if saved := header.get("memory"):
                ledger, models = rebuild_ledger(saved["ledger"], arrays), list(saved["models"])
                book = rebuild_book(arrays, monitor.question, len(models), _clocks(ledger))
                (sealed,) = restored_array("sealed", np.zeros(1), arrays, 1)
                monitor._memory = Memory(ledger, models, book, float(sealed))
        monitor._files = files
        return monitor

    def __repr__(self) -> str:
        return f"Monitor({', '.join(map(repr, self.question.models))})"


def _clocks(ledger: Ledger) -> int:
    return int(ledger.rows.time.shape[1])


def _as_one_series(table: ForecastTable, question: Question) -> ForecastTable:
    """Where nothing runs along a series, spare a sort by series and a second one back by time."""
    keys = table.keys
    if keys.issued.size or table.layout.id or question.timing.hidden_times or in_order(keys.series):
        return table
    return replace(table, keys=keys._replace(series=np.zeros(len(keys.series), np.int64)))


def _check_named(source: Source, models: Sequence[str]) -> None:
    for name in models:
        if not select_columns(source, name, "experts", may_lack=[name]):
            raise source.error(f"no column {name!r}; {suggestion(name, source.frame.columns)}")


def _backtest(table: Any, *models: str, outcomes: Any = None, **options: Any) -> Verdict:
    return Monitor(*models, **options)._run(table, outcomes, {}, backtest=True)


def _check_rivals(table: ForecastTable, question: Question) -> None:
    for name in question.models:
        if name not in table.experts:
            raise table.source.error("it holds no forecasts", name)
    if len(table.experts) < 2:
        raise table.source.error(f"there is no forecast to test {table.experts[0]!r} against")


def compare(table: Any, a: str, b: str, **options: Any) -> Comparison:
    """Is `a` or `b` the better forecaster? The options are `Monitor`'s and `outcomes`.

    >>> table = {"time": range(30), "y": [20.0] * 30, "a": [20.5] * 30, "b": [23.0] * 30}
    >>> result = compare(table, "a", "b")
    >>> result.better, result.mean_difference
    ('a', -2.5)
    """
    return cast(Comparison, _backtest(table, a, b, **options))


def audit(table: Any, deployed: str, **options: Any) -> Audit:
    """Is any other forecaster better than `deployed`? The options are those of `compare`."""
    return cast(Audit, _backtest(table, deployed, **options))


def shortlist(table: Any, **options: Any) -> Shortlist:
    """Which forecasters has no other been shown to beat? The options are those of `compare`."""
    return cast(Shortlist, _backtest(table, **options))
