"""Each model's loss, and how far apart two models' losses can be before the outcome is known."""

import math

import numpy as np
import polars as pl

from hedgerow.errors import InputError
from hedgerow.evidence.pairwise import Scores
from hedgerow.forecasts.comparison.question import AUTO, Question
from hedgerow.losses import (
    ABSOLUTE,
    PERCENTAGE,
    PINBALL,
    PROBABILITY_LOSSES,
    Loss,
    named_loss,
    target_of,
    value,
)
from hedgerow.numerics.arrays import Floats, Ints, owned
from hedgerow.numerics.jit import inline, kernel
from hedgerow.tables.forecast_table import ForecastTable

_RANGE_FREE = "These losses need none: absolute, pinball:LEVEL, and for probabilities brier and log"


def usual_loss(table: ForecastTable, earlier_advice: Floats) -> str:
    """Return Brier loss for probabilities, else absolute loss; AUTO if it is too soon to tell."""
    if table.classes:
        return "brier"
    for part in (slice(64), slice(None)):
        y = table.outcome[part]
        outside = ((advice < 0) | (advice > 1) for advice in (table.advice[part], earlier_advice))
        if ((y != 0) & (y != 1) & ~np.isnan(y)).any() or any(map(np.any, outside)):
            return "absolute"
    return AUTO if np.isnan(table.outcome).all() else "brier"


def check_bounds(question: Question, table: ForecastTable) -> None:
    loss, bounds = question.loss, question.bounds
    if table.classes:
        named_loss(loss, len(table.classes))
        if bounds:
            raise InputError("bounds limit a numeric outcome, but these outcomes are classes")
        return
    if loss == "square" and not bounds:
        raise InputError(
            "square loss cannot be tested without bounds: one rare, huge outcome could overturn"
            " any finding. Declare the lowest and highest possible outcome, as in bounds=(0, 100)"
            f" or --bounds 0,100. {_RANGE_FREE}"
        )
    if loss == "percentage" and not (bounds and (bounds[0] >= 1e-70 or bounds[1] <= -1e-70)):
        raise InputError(
            "percentage loss cannot be tested without bounds that keep the outcome away from 0,"
            f" as in bounds=(10, 1000) or --bounds 10,1000. {_RANGE_FREE}"
        )
    if bounds and table.layout.target:
        outside = (table.outcome < bounds[0]) | (table.outcome > bounds[1])
        cause = (
            f"is outside the declared bounds {bounds[0]:g} to {bounds[1]:g}, so no finding that"
            " rests on them holds, earlier ones included; start again with true bounds"
        )
        table.source.refuse(pl.Series(outside), table.layout.target, cause)


@inline
def _total(loss: Loss, advice: Floats, cell: int, seat: int, outcome: float) -> float:
    width, total = advice.shape[1], 0.0
    for position in range(width):
        total += value(loss, advice[cell, position, seat], target_of(outcome, position, width))
    return total


@kernel
def _score(
    loss: Loss,
    advice: Floats,
    cell: Ints,
    seats: Ints,
    outcome: Floats,
    extremes: Floats,
    steepness: float,
    classes: bool,
    out: Scores,
) -> None:
    for begin in range(0, len(cell), 512):  # In tiles, since rows become columns.
        for model, seat in enumerate(seats):
            for row in range(begin, min(begin + 512, len(cell))):
                first = advice[cell[row], 0, seat] if seat >= 0 else math.nan
                out.loss[model, row], out.corners[model, 0, row] = math.nan, steepness * first
                if math.isnan(first):
                    continue
                for c, extreme in enumerate(extremes):
                    out.corners[model, c, row] = _total(loss, advice, cell[row], seat, extreme)
                if math.isnan(outcome[row]):
                    continue
                if classes:  # Every outcome is a corner.
                    out.loss[model, row] = out.corners[model, int(outcome[row]), row]
                else:
                    out.loss[model, row] = value(loss, first, outcome[row])


def score(question: Question, advice: Floats, cell: Ints, seats: Ints, outcome: Floats) -> Scores:
    """Score the models that stand at `seats` in `advice`; -1 is one that has not appeared yet.

    For a loss of bounded slope, that slope times the forecast serves as the only corner. For the
    others, the difference of two losses is largest at one of a few extreme outcomes.
    """
    width = advice.shape[1]
    name = "absolute" if question.loss == AUTO else question.loss
    loss, bounds = named_loss(name, width if width > 1 else 0), question.bounds or (0.0, 1.0)
    steepness, extremes, classes = 1.0, np.zeros(0), width > 1 or name in PROBABILITY_LOSSES
    if loss.kind == PINBALL:
        steepness = max(loss.parameter, 1 - loss.parameter)
    elif loss.kind == PERCENTAGE:
        steepness = 1 / min(map(abs, bounds))
    elif classes:
        extremes = np.arange(float(max(width, 2)))
    elif loss.kind != ABSOLUTE:
        extremes = np.array(bounds)
    shape = len(seats), max(len(extremes), 1), len(cell)
    out = Scores(np.empty(shape[::2]), np.empty(shape))
    rows = owned(advice), owned(cell), seats, owned(outcome)
    _score(loss, *rows, extremes, steepness, classes, out)
    return out
