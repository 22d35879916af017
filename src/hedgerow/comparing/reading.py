"""Read a test's table, and settle what it leaves open about the question."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from hedgerow.comparing import quantiles
from hedgerow.comparing.question import AUTO, QUANTILES, Question
from hedgerow.comparing.scoring import check_bounds, usual_loss
from hedgerow.errors import InputError, suggestion
from hedgerow.jobs.intake import Past, assemble, optional_names, read_for_job
from hedgerow.tables.columns import ColumnOptions, select
from hedgerow.tables.forecast_table import ForecastTable, NoProbabilityError
from hedgerow.tables.grids import is_hub, split_levels
from hedgerow.tables.source import Source


class Intake(NamedTuple):
    question: Question
    tested: ForecastTable
    shown: ForecastTable  # The same, or for a hub its level nearest the median.
    level: float | None = None


def read(
    given: Any, outcomes: Any, options: ColumnOptions, question: Question, past: Past, whole: bool
) -> Intake:
    """`whole` says that no further table will come, as in a backtest."""
    known: list[float] = []
    if past.ledger and past.hub:
        known = np.unique(quantiles.levels(past.ledger.series_labels)).tolist()
        past = past._replace(ledger=quantiles.without_levels(past.ledger))
    # The models are looked for below, where a message need not mention --experts.
    unnamed = replace(options, experts=None) if question.kind == "compare" else options
    source = assemble(given, outcomes, unnamed, past)
    if past.hub or is_hub(source):
        intake = _read_hub(source, options, question, past, whole, known)
    else:
        intake = _read_wide(source, options, question, past, whole)
    if past.ledger is None:
        _check_named(intake.tested.source, question.models, intake.tested.shown_experts)
    if question.kind == "compare":  # A name also finds "NAME" and "name:v2".
        for name in set(intake.tested.experts) - set(question.models):
            cause = f"this is neither {' nor '.join(map(repr, question.models))}; rename it"
            raise source.error(cause, name)
    if whole:
        _check_rivals(intake.tested, question)
    return intake


def _read_wide(
    source: Source, options: ColumnOptions, question: Question, past: Past, whole: bool
) -> Intake:
    if question.loss == QUANTILES:
        raise InputError("loss 'pinball' needs a level, as in 'pinball:0.9', or a hub's table")
    for name in question.models if past.ledger is None else ():
        if not select(source, name, "experts", may_lack=[name]):
            raise source.error(f"no column {name!r}; {suggestion(name, source.frame.columns)}")

    def under(loss: str) -> ForecastTable:
        return read_for_job(
            source, options, past.options, past.ledger, loss, question.timing, whole
        )

    try:
        table = under(question.loss)
    except NoProbabilityError as error:
        if past.ledger is None:
            raise
        advice = f"This state tests {question.loss} loss; for another, start anew with --loss"
        raise InputError(f"{error}. {advice}") from None
    if question.loss == AUTO:
        loss = usual_loss(table, past.ledger.advice if past.ledger else np.zeros(0))
        if loss == AUTO and past.ledger is None and all(":" in name for name in table.experts):
            table = under("brier")  # With no outcome, expert:class is taken at its word.
        question = replace(question, loss="brier" if table.classes else loss)
    check_bounds(question, table)
    return Intake(question, table, table)


def _read_hub(
    source: Source,
    options: ColumnOptions,
    question: Question,
    past: Past,
    whole: bool,
    known: list[float],
) -> Intake:
    if past.ledger and not past.hub:
        raise source.error("this is a hub's table, but the earlier tables were not")
    if question.loss not in (AUTO, QUANTILES):
        raise source.error("a hub's quantiles are tested under pinball loss; leave --loss out")
    may_lack = optional_names(past.options) if past.ledger else []
    grid = split_levels(source, options, may_lack, known, hub=True)
    if past.ledger is None:
        found = {name for _, own in grid.tables.values() for name in own.experts or ()}
        if not found >= {*question.models}:  # Look again, to suggest a name.
            everyone = split_levels(source, replace(options, experts=None), [], [], hub=True)
            names = {name for _, own in everyone.tables.values() for name in own.experts or ()}
            _check_named(source, question.models, sorted(names))
        if not found:
            raise source.error("the table has no forecasts")
        question = replace(question, loss=QUANTILES, strict=bool(grid.hub and grid.hub.round_dates))
    tables = {
        level: read_for_job(part, own, own, past.ledger, "absolute", question.timing, whole)
        for level, (part, own) in grid.tables.items()
        if level is not None
    }
    middle = min(tables, key=lambda level: abs(level - 0.5))
    check_bounds(question, tables[middle])
    return Intake(question, quantiles.stacked(tables, bool(known)), tables[middle], middle)


def _check_named(source: Source, models: Sequence[str], names: Sequence[str]) -> None:
    for name in models:
        if name not in names:
            raise source.error(f"no forecasts are named {name!r}; {suggestion(name, names)}")


def _check_rivals(table: ForecastTable, question: Question) -> None:
    for name in question.models:
        if name not in table.experts:
            raise table.source.error("it holds no forecasts", name)
    if len(table.experts) < 2:
        raise table.source.error(f"there is no forecast to test {table.experts[0]!r} against")
