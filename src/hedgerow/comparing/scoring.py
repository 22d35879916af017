"""Each model's loss, and how far apart two models' losses can be before the outcome is known."""

import math

import numpy as np
import polars as pl

from hedgerow.comparing.question import AUTO, QUANTILES, Question
from hedgerow.comparing.rounds import RoundBatch
from hedgerow.errors import InputError
from hedgerow.evidence.pairwise import Scores
from hedgerow.losses import (
    PROBABILITY_LOSSES,
    Loss,
    named_loss,
    pinball,
    target_of,
    value,
    values,
)
from hedgerow.numerics.arrays import Floats, Ints, owned
from hedgerow.numerics.jit import kernel
from hedgerow.numerics.lanes import blocks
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


@kernel
def _score(
    loss: Loss,
    advice: Floats,
    cell: Ints,
    places: Ints,
    outcome: Floats,
    levels: Floats,
    extremes: Floats,
    steepness: float,
    classes: bool,
    column: Floats,
    out: Scores,
) -> None:
    width = advice.shape[1]
    for begin in range(0, len(cell), len(column)):  # In tiles, since rows become columns.
        end = min(begin + len(column), len(cell))
        for model, at in enumerate(places):
            corners, losses = out.corners[model], out.loss[model]
            for position in range(width):
                for row in range(begin, end):
                    column[row - begin] = advice[cell[row], position, at] if at >= 0 else np.nan
                for c in range(len(corners)):
                    tile = corners[c, begin:end]
                    for k in blocks(end - begin):
                        x = column[k]
                        if len(extremes):  # Adding 0 x keeps a sleeper's NaN, which a log drops.
                            x = values(loss, x, target_of(extremes[c], position, width)) + 0.0 * x
                        tile[k] = tile[k] + x if position else steepness * x
            for row in range(begin, end):
                if math.isnan(outcome[row] + column[row - begin]):
                    losses[row] = math.nan
                elif classes:  # Every outcome is a corner.
                    losses[row] = corners[int(outcome[row]), row]
                else:
                    own = pinball(levels[row]) if len(levels) else loss
                    losses[row] = value(own, column[row - begin], outcome[row])


def score(
    question: Question, advice: Floats, levels: Floats, places: Ints, batch: RoundBatch
) -> Scores:
    """Score the models that stand at `places` in `advice`; -1 is one that has not appeared yet.

    `levels` has each cell's quantile level if the table is a hub's, and is empty otherwise.

    For a loss of bounded slope, that slope times the forecast serves as the only corner. For the
    others, the difference of two losses is largest at one of a few extreme outcomes.
    """
    width, cell, outcome = advice.shape[1], batch.cell, batch.outcome
    name = "absolute" if question.loss == AUTO else question.loss
    loss, bounds = named_loss(name, width if width > 1 else 0), question.bounds or (0.0, 1.0)
    steepness, extremes, classes = 1.0, np.zeros(0), width > 1 or name in PROBABILITY_LOSSES
    if name == QUANTILES:
        levels = levels[cell]
    elif loss.slope_bound(bounds) < math.inf:
        steepness = loss.slope_bound(bounds)
    elif classes:
        extremes = np.arange(float(max(width, 2)))
    else:
        extremes = np.array(bounds)
    shape = len(places), max(len(extremes), 1), len(cell)
    out = Scores(np.empty(shape[::2]), np.empty(shape))
    rows = owned(advice), owned(cell), places, owned(outcome), levels
    _score(loss, *rows, extremes, steepness, classes, np.empty(512), out)
    if name == QUANTILES:
        out.corners[...] *= np.maximum(levels, 1 - levels)
    return out
