"""`compare`, `audit` and `shortlist` for a backtest, and `Monitor` for the nightly job."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np

from hedgerow.comparing import quantiles
from hedgerow.comparing.findings import RESULTS, Audit, Comparison, Shortlist
from hedgerow.comparing.question import QUANTILES, Question
from hedgerow.comparing.reading import read
from hedgerow.comparing.result import Verdict, VerdictInputs
from hedgerow.comparing.rounds import select
from hedgerow.comparing.saving import KIND, MonitorMemory, MonitorState, restore_state
from hedgerow.comparing.scoring import score
from hedgerow.comparing.totals import blank_totals, check_size, play
from hedgerow.errors import InputError, listed
from hedgerow.jobs.admission import admit
from hedgerow.jobs.job import Job
from hedgerow.jobs.ledger import Shape, blank_ledger, retire
from hedgerow.numerics.threads import announce
from hedgerow.tables.forecast_table import ForecastTable
from hedgerow.tables.ordering import in_order
from hedgerow.tables.reader import Reader
from hedgerow.tables.timing import Span

PATIENCE = 100


class Monitor(Job[MonitorState]):
    """Tests forecasters night after night, with the same answer as one run over all the rows.

    Name two models to `compare`, one to `audit`, or none for a `shortlist`.

    Args:
        loss: absolute, pinball:LEVEL, brier, log, accuracy, square or percentage. By default
            brier for probabilities, pinball for a hub's quantiles, and otherwise absolute.
        alpha: The chance of a false finding, ever, however often the result is looked at.
        bounds: The lowest and the highest outcome, or score, that is possible. The exact test
            of the mean needs them for square and percentage loss, and for scores.
        delay: How many of the latest times' outcomes were unknown to a forecast, or a duration.
            0 declares one step ahead. Left out, a table that looks otherwise is refused.
        block: A period that is forecast all at once, such as "1d".
        patience: A missing outcome is given up after this many later times have outcomes.
        by: "mean" tests who has the lower mean loss, and "wins" who has the lower loss more often.
        exact: If False, the test is asymptotic: it needs no bounds, and holds only approximately.
        scores: The columns are scores per item, higher is better, and there is no outcome.
        columns: `target`, `time`, `series`, `issued`, `experts` and so on, as for `combine`.

    >>> monitor = Monitor("old", "new")
    >>> for day in range(40):
    ...     result = monitor.run({"time": [day], "y": [20.0], "old": [23.0], "new": [20.5]})
    >>> result.better
    'new'
    """

    _kind, _restored = KIND, staticmethod(restore_state)

    def __init__(
        self,
        *models: str,
        loss: str | None = None,
        alpha: float = 0.05,
        bounds: Sequence[float] | str | None = None,
        delay: Span | None = None,
        block: Span | None = None,
        patience: int = PATIENCE,
        by: str = "mean",
        exact: bool = True,
        scores: bool = False,
        **columns: Any,
    ) -> None:
        question = Question.checked(
            models, loss, alpha, bounds, delay, block, patience, by, exact, scores
        )
        super().__init__(MonitorState(question, Reader.new(columns, delay, block), None))

    @property
    def question(self) -> Question:
        return self.state.settings

    def run(self, table: Any, outcomes: Any = None, **columns: Any) -> Verdict:
        """Take in forecasts, outcomes or both, and test. On an error nothing changes.

        `outcomes` is a second table, which may also settle rows of earlier runs.
        `columns` may give `target`, `experts` and the like anew; they then hold for later runs.
        """
        return self._advance(lambda old: _run(old, table, outcomes, columns, backtest=False))

    def _check_same(self, path: Path, *names: Any, **options: Any) -> None:
        if (saved := self.question).models != Monitor(*names).question.models:
            question = f"{saved.kind} {listed(saved.models)}".strip()
            raise InputError(
                f"{path}: was made to {question}; start a new state for a new question"
            )
        super()._check_same(path, *names, **options)

    def __repr__(self) -> str:
        return f"Monitor({', '.join(map(repr, self.question.models))})"


def _run(
    state: MonitorState, given: Any, outcomes: Any, columns: dict[str, Any], backtest: bool
) -> tuple[MonitorState, Verdict]:
    """Return the next state, which after a backtest is of no use, and the result."""
    memory, earlier = state.memory, state.memory.ledger if state.memory else None
    intake = read(given, outcomes, columns, state.settings, state.reader, earlier, backtest)
    question, table = intake.question, intake.tested
    if memory is None:
        ledger = blank_ledger(Shape.of(table), table.experts)
        memory = MonitorMemory(
            ledger, [*question.models], blank_totals(ledger, question), -np.inf, None
        )
    models = list(dict.fromkeys([*memory.models, *table.experts]))
    check_size(question, len(models))
    column_of = {name: place for place, name in enumerate(table.experts)}
    places = np.array([column_of.get(name, -1) for name in models], np.int64)

    announce("Ordering")
    admission = admit(memory.ledger, _as_one_series(table, question) if backtest else table)
    ledger, subject = admission.ledger, int(places[0]) if question.models else None
    chosen = select(admission, len(memory.ledger.advice), question, memory.sealed, subject)
    counts, levels = chosen.counts, np.zeros(0)
    counts["rows"] = len(table.outcome)
    if question.loss == QUANTILES:
        levels = quantiles.by_cell(ledger, admission.cell)
        counts["no_expert"] = 0  # An outcome is offered to every level, forecast or not.
    history, paths = [memory.totals], []
    for batch in (chosen.final, chosen.provisional):
        scores = score(question, ledger.advice, levels, places, batch)
        totals, path = play(history[-1], question, batch, scores)
        history.append(totals)
        paths.append(path)
    if not backtest:
        # Our own rule expires rows first; the ledger's only stops forecasts from piling up.
        limit = 5 * max(question.patience, PATIENCE)
        ledger, expired = retire(ledger, admission.cell, question.timing, limit)
        counts["expired"] += expired
    issued = table.layout.issued or memory.issued
    played = models, memory.totals, history[-1], paths, counts
    result = RESULTS[question.kind](
        VerdictInputs(question, intake.shown, intake.level, intake.table, issued, *played)
    )
    memory = MonitorMemory(ledger, models, history[1], chosen.sealed, issued)
    return MonitorState(question, intake.reader, memory), result


def _as_one_series(table: ForecastTable, question: Question) -> ForecastTable:
    """Where nothing runs along a series, spare a sort by series and a second one back by time."""
    keys = table.keys
    matched = (
        keys.issued.size or keys.published.size or table.layout.id or question.loss == QUANTILES
    )
    if matched or question.timing.hidden_times or in_order(keys.series):
        return table
    return replace(table, keys=keys._replace(series=np.zeros(len(keys.series), np.int64)))


def _backtest(table: Any, *models: str, outcomes: Any = None, **options: Any) -> Verdict:
    return _run(Monitor(*models, **options).state, table, outcomes, {}, backtest=True)[1]


def compare(table: Any, a: str, b: str, **options: Any) -> Comparison:
    """Is `a` or `b` the better forecaster? The options are `Monitor`'s and `outcomes`.

    >>> table = {"time": range(40), "y": [20.0] * 40, "a": [20.5] * 40, "b": [23.0] * 40}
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
