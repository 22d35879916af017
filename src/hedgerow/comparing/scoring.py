"""Each model's loss, and how far apart two models' losses can be before the outcome is known."""

import math
from typing import NamedTuple

import numpy as np
import polars as pl

from hedgerow.comparing.question import ACCURACY, AUTO, QUANTILES, SCORES, Question
from hedgerow.comparing.rounds import RoundBatch
from hedgerow.errors import InputError
from hedgerow.evidence.payoffs import Scores
from hedgerow.losses import (
    ABSOLUTE_LOSS,
    LINEAR_LOSS,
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

_RANGE_FREE = (
    "Or give exact=False (--no-exact) for an asymptotic test, or by='wins' (--by wins). These"
    " losses need no bounds: absolute, pinball:LEVEL, and for probabilities brier and log"
)


def usual_loss(table: ForecastTable, earlier: Floats) -> str:
    """Return Brier loss for probabilities, else absolute loss; AUTO if it is too soon to tell.

    `earlier` holds the forecasts that await their outcomes.
    """
    if table.classes:
        return "brier"
    for part in (slice(64), slice(None)):
        if any(
            ((x < 0) | (x > 1)).any() for x in (table.advice[part], table.outcome[part], earlier)
        ):
            return "absolute"
    zeros, ones, ties = (np.count_nonzero(table.outcome == y) for y in (0, 1, 0.5))
    if not (known := np.count_nonzero(~np.isnan(table.outcome))):
        return AUTO
    # A draw or a dead heat now and then does not make quantities of probabilities.
    events = zeros + ones + ties == known or (zeros and ones and zeros + ones >= 0.9 * known)
    return "brier" if events else "absolute"


class _Corners(NamedTuple):
    """How to find the range of a loss difference before the outcome is known; see `Scores`."""

    loss: Loss
    extremes: Floats = np.zeros(0)  # Outcomes whose losses are the corners, or else:
    slopes: Floats = np.ones(1)  # The corners are the forecast times these.
    reach: tuple[float, float] = (0.0, math.inf)


def _corners(question: Question, width: int) -> _Corners:
    name, bounds, unbounded = question.loss, question.bounds, (math.inf, math.inf)
    if name == SCORES:
        span = bounds[1] - bounds[0] if bounds else math.inf
        return _Corners(LINEAR_LOSS, reach=(span, span))
    if name == ACCURACY:  # Labels are whole numbers, so two that differ are at least 1 apart.
        return _Corners(ABSOLUTE_LOSS, reach=(0.0, 1.0))
    loss = named_loss("absolute" if name == AUTO else name, width if width > 1 else 0)
    if loss.probabilities:
        return _Corners(loss, np.arange(float(max(width, 2))))
    if loss.level:
        return _Corners(loss, slopes=np.array([1 - loss.level, -loss.level]))
    if (slope := loss.slope_bound(bounds)) < math.inf:
        return _Corners(loss, slopes=np.array([slope]))
    if bounds and loss.curvature:  # The difference of two parabolas is a straight line.
        return _Corners(loss, np.array(bounds))
    return _Corners(loss, reach=unbounded)


def _lacking(question: Question) -> str:
    """Say which bounds the exact test of the mean lacks."""
    if question.scores:
        return "scores need their lowest and highest possible value: bounds=(0, 1) or --bounds 0,1"
    if named_loss(question.loss).relative:
        return (
            f"{question.loss} loss cannot be tested exactly without bounds that keep the outcome"
            " away from 0, as in bounds=(10, 1000) or --bounds 10,1000"
        )
    return (
        f"{question.loss} loss cannot be tested exactly without bounds: one rare, huge outcome"
        " could overturn any finding. Declare the lowest and highest possible outcome, as in"
        " bounds=(0, 100) or --bounds 0,100"
    )


def check_bounds(question: Question, table: ForecastTable) -> None:
    loss, bounds = question.loss, question.bounds
    if table.classes:
        named_loss(loss, len(table.classes))
        if bounds:
            raise InputError("bounds limit a numeric outcome, but these outcomes are classes")
        return
    if question.needs_range and math.isinf(_corners(question, 1).reach[0]):
        raise InputError(f"{_lacking(question)}. {_RANGE_FREE}")
    if bounds and loss == ACCURACY:
        raise InputError("bounds limit a numeric outcome, but these outcomes are labels")
    limited = {table.layout.target: table.outcome}
    if question.scores:
        limited = dict(zip(table.experts, table.advice[:, 0].T, strict=True))
    for name, numbers in limited.items():
        if not (bounds and name in table.source.frame.columns):
            continue
        outside = (numbers < bounds[0]) | (numbers > bounds[1])
        cause = (
            f"is outside the declared bounds {bounds[0]:g} to {bounds[1]:g}, so no finding that"
            " rests on them holds, earlier ones included; start again with true bounds"
        ) + ", or --exclude a column that holds no scores" * question.scores
        table.source.refuse(pl.Series(outside), str(name), cause)


@kernel
def _score(
    rule: _Corners,
    advice: Floats,
    cell: Ints,
    places: Ints,
    outcome: Floats,
    levels: Floats,
    column: Floats,
    out: Scores,
) -> None:
    loss, extremes, slopes, _ = rule
    width = advice.shape[1]
    for begin in range(0, len(cell), len(column)):  # In tiles, since rows become columns.
        end = min(begin + len(column), len(cell))
        for model, at in enumerate(places):
            corners, losses = out.corners[model], out.loss[model]
            for position in range(width):
                for row in range(begin, end):
                    column[row - begin] = advice[cell[row], position, at] if at >= 0 else np.nan
                for c in range(len(corners)):
                    tile, slope = corners[c, begin:end], 1.0 if len(extremes) else slopes[c]
                    for k in blocks(end - begin):
                        x = column[k]
                        if len(extremes):  # Adding 0 x keeps a sleeper's NaN, which a log drops.
                            x = values(loss, x, target_of(extremes[c], position, width)) + 0.0 * x
                        tile[k] = tile[k] + x if position else slope * x
            for row in range(begin, end):
                y = outcome[row]
                if math.isnan(y + column[row - begin]):
                    losses[row] = math.nan
                elif loss.probabilities and y == int(y):  # Every class is a corner.
                    losses[row] = corners[int(y), row]
                elif loss.probabilities and not loss.curvature:  # A tie is a share of both.
                    losses[row] = (1 - y) * corners[0, row] + y * corners[1, row]
                else:
                    own = pinball(levels[row]) if len(levels) else loss
                    losses[row] = value(own, column[row - begin], y)


def score(
    question: Question, advice: Floats, levels: Floats, places: Ints, batch: RoundBatch
) -> Scores:
    """Score the models that stand at `places` in `advice`; -1 is one that has not appeared yet.

    `levels` has each cell's quantile level if the table is a hub's, and is empty otherwise.
    """
    rule, cell, outcome = _corners(question, advice.shape[1]), batch.cell, batch.outcome
    levels = levels[cell] if question.loss == QUANTILES else levels
    shape = len(places), len(rule.extremes) or len(rule.slopes), len(cell)
    out = Scores(np.empty(shape[::2]), np.empty(shape), rule.reach)
    _score(rule, owned(advice), owned(cell), places, owned(outcome), levels, np.empty(512), out)
    if question.loss == QUANTILES:  # The rule is that of the median.
        out.corners[...] *= 2 * np.array([1 - levels, levels])
    elif question.loss == ACCURACY:
        np.sign(out.loss, out=out.loss)
    elif question.scores:
        np.negative(out.loss, out=out.loss)
    return out
