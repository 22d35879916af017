"""Read a test's table, and settle what it leaves open about the question."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from hedgerow.comparing import quantiles
from hedgerow.comparing.question import ACCURACY, AUTO, QUANTILES, SCORES, Question, with_models
from hedgerow.comparing.scoring import check_bounds, usual_loss
from hedgerow.errors import InputError, suggestion
from hedgerow.jobs.intake import read_for_job
from hedgerow.jobs.ledger import Ledger
from hedgerow.losses import PROBABILITY_LOSSES, named_loss
from hedgerow.tables.arranging import Request
from hedgerow.tables.forecast_table import Expectation, ForecastTable, Level, NoProbabilityError
from hedgerow.tables.opening import open_inputs
from hedgerow.tables.reader import Reader
from hedgerow.tables.standard import StandardTable


class Intake(NamedTuple):
    question: Question
    reader: Reader  # For the next table.
    tested: ForecastTable
    shown: ForecastTable  # The same, or of quantiles the `level` nearest the median.
    level: float | None
    table: StandardTable


def _by_level(ledger: Ledger | None, question: Question) -> dict[Level, Ledger]:
    if ledger is None or question.loss != QUANTILES:
        return {} if ledger is None else {None: ledger}
    levels = np.unique(quantiles.levels(ledger.series_labels)).tolist()
    return dict.fromkeys(levels, quantiles.without_levels(ledger))


def read(
    given: Any,
    outcomes: Any,
    changes: Mapping[str, Any],
    question: Question,
    reader: Reader,
    ledger: Ledger | None,
    backtest: bool,
) -> Intake:
    """`reader` and `ledger` are the job's so far. `changes` gives table options anew."""
    changes = with_models(question, reader.options.changed(**changes), changes)
    options = reader.options.changed(**changes)
    inputs, ledgers = open_inputs(given, outcomes, options), _by_level(ledger, question)

    def under(loss: str) -> tuple[Reader, StandardTable]:
        level = 0.0 if loss in (AUTO, QUANTILES, ACCURACY, SCORES) else named_loss(loss).level
        expect = Expectation(
            probabilities=loss in PROBABILITY_LOSSES,
            ties=True,
            labels=None if loss == AUTO else loss == ACCURACY,
            scores=question.scores,
            level=level or 0.5,
            points_suffice=True,
            named=question.models,
        )
        request = Request(question.timing, backtest, expect)
        return read_for_job(reader, inputs, None, changes, ledgers, request)

    try:
        after, table = under(question.loss)
    except NoProbabilityError as error:
        if ledger is None:
            raise
        advice = f"This state tests {question.loss} loss; for another, start anew with --loss"
        raise InputError(f"{error}. {advice}") from None
    shown, level = table.first, None
    if None in table.levels:
        if question.loss == QUANTILES:
            raise InputError("loss 'pinball' needs a level, as in 'pinball:0.9', or quantiles")
        loss = question.loss
        if loss == AUTO:
            loss = usual_loss(shown, ledger.advice if ledger else np.zeros(0))
            if loss == AUTO and ledger is None and all(":" in name for name in shown.experts):
                after, table = under("brier")  # With no outcome, expert:class is taken at its word.
            loss = "brier" if table.first.classes else loss
        tested = shown = table.first
    else:
        if question.loss not in (AUTO, QUANTILES):
            raise shown.source.error("quantiles are tested under pinball loss; leave --loss out")
        levels = {at: own for at, own in table.levels.items() if at is not None}
        loss, level = QUANTILES, min(levels, key=lambda at: abs(at - 0.5))
        tested, shown = quantiles.stacked(levels, ledger is not None), levels[level]
    question = replace(question, loss=loss, strict=table.timing.strict)
    check_bounds(question, shown)
    _check_models(tested, question, first=ledger is None, backtest=backtest)
    return Intake(question, after, tested, shown, level, table)


def _check_models(table: ForecastTable, question: Question, first: bool, backtest: bool) -> None:
    source, names = table.source, table.shown_experts
    for name in question.models:
        if first and name not in names:
            raise source.error(f"no forecasts are named {name!r}; {suggestion(name, names)}")
        if backtest and name not in table.experts:
            raise source.error("it holds no forecasts", name)
    if question.kind == "compare":  # A name also finds "NAME" and "name:v2".
        for name in set(table.experts) - set(question.models):
            cause = f"this is neither {' nor '.join(map(repr, question.models))}; rename it"
            raise source.error(cause, name)
    if backtest and len(table.experts) < 2:
        raise source.error(f"there is no forecast to test {table.experts[0]!r} against")
