"""The non-linear members side by side: their forecasts, the stacks' inputs, and their updates."""

import math
from typing import NamedTuple

import numpy as np

from hedgerow.learning.default.nonlinear import forest, lines, neighbours, pairs, recent, softmax
from hedgerow.learning.default.nonlinear.lines import (
    ERROR_FOREST,
    FOREST,
    LINEAR,
    MEAN,
    NEIGHBOURS,
    PAIRS,
    SOFTMAX,
)
from hedgerow.numerics.arrays import Floats
from hedgerow.numerics.jit import inline

_TREES, _ERROR_TREES = 4, 2
_WIDEST = 30.0  # A quantity's inputs are cut at so many typical errors,
_SUREST = 10.0  # and those of classes at these log odds.
_ODDS_PER_SHARE = 4.0  # At even odds.
_SMOOTHING = 0.1
_N_MEMBERS = len(lines.MEMBERS)
_N_LASTING, _N_LATEST = len(lines.LASTING_INPUTS), len(lines.LATEST_INPUTS)


class Members(NamedTuple):
    recent: recent.RecentRows
    forest: forest.Forest
    error_forest: forest.Forest
    neighbours: neighbours.Neighbours
    pairs: pairs.Pairs
    softmax: softmax.Softmax
    latest: Floats  # A line for each of `LATEST_INPUTS`.
    work: Floats  # (3, outputs)


def start(width: int, n_outputs: int) -> Members:
    rows = recent.start(width)
    return Members(
        rows,
        forest.start(_TREES, n_outputs, shares=n_outputs > 1, centred=False),
        forest.start(_ERROR_TREES, n_outputs, shares=False, centred=True),
        neighbours.start(),
        pairs.start(n_outputs),
        softmax.start(n_outputs, len(rows.row)),
        np.zeros((_N_LATEST, n_outputs)),
        np.zeros((3, n_outputs)),
    )


@inline
def forecast(members: Members, held: bool, since_held: int, said: Floats) -> None:
    """Write each member's forecast for the current row: as it is, or as it was when last `held`.

    The pairs and the softmax change too slowly for that to matter.
    """
    rows, trees, errors = members.recent, members.forest, members.error_forest
    forest.forecast(trees, trees.held if held else trees.nodes, rows, said[FOREST])
    forest.forecast(errors, errors.held if held else errors.nodes, rows, said[ERROR_FOREST])
    neighbours.forecast(members.neighbours, rows, trees.goals, since_held * held, said[NEIGHBOURS])
    forest.overall_mean(trees, trees.held if held else trees.nodes, said[MEAN])
    pairs.forecast(members.pairs, rows, said[PAIRS])
    if len(members.softmax.means):
        softmax.forecast(members.softmax, rows, said[SOFTMAX])


@inline
def as_scores(said: Floats, scores: Floats) -> None:
    """Copy the forecasts, with the logarithms of those that are probabilities."""
    for i in range(_N_MEMBERS):
        for c in range(said.shape[1]):
            scores[i, c] = said[i, c]
    for i in (FOREST, NEIGHBOURS, MEAN, SOFTMAX):
        for c in range(said.shape[1] if said.shape[1] > 1 + (i == SOFTMAX) else 0):
            scores[i, c] = math.log(said[i, c] + 1e-300)


@inline
def write_inputs(
    members: Members, scores: Floats, base: Floats, error: float, inputs: Floats
) -> None:
    """Express the scores as corrections to `base`. `error` is the linear model's typical one."""
    classifies = len(base) > 1
    limit, steep = (_SUREST, _ODDS_PER_SHARE) if classifies else (_WIDEST * error, 1.0)
    for c in range(len(base)):
        for i in (FOREST, NEIGHBOURS, SOFTMAX, MEAN):
            inputs[i, c] = scores[i, c] - base[c]
        inputs[SOFTMAX, c] *= len(members.softmax.means) > 0
        inputs[ERROR_FOREST, c], inputs[PAIRS, c] = (
            steep * scores[ERROR_FOREST, c],
            steep * scores[PAIRS, c],
        )
        inputs[lines.CALIBRATION, c] = base[c] if classifies else error
        for i in range(_N_LATEST):
            inputs[_N_LASTING + i, c] = members.latest[i, c]
        if not classifies:
            inputs[_N_LASTING + lines.PREVIOUS, c] -= base[c]
        for i in range(_N_LASTING + _N_LATEST):
            inputs[i, c] = min(max(inputs[i, c], -limit), limit)


@inline
def _note_errors(members: Members, said: Floats, goal: Floats, error: Floats) -> None:
    latest = members.latest
    for c in range(len(goal)):
        latest[FOREST, c] = goal[c] - said[FOREST, c]
        latest[NEIGHBOURS, c] = goal[c] - said[NEIGHBOURS, c]
        latest[ERROR_FOREST, c] = error[c] - said[ERROR_FOREST, c]
        latest[lines.LINEAR_ERROR, c] = error[c]
        summed = (
            latest[FOREST, c] + latest[NEIGHBOURS, c] + latest[ERROR_FOREST, c] + error[c]
        ) / 2
        latest[lines.RECENT_ERROR, c] += _SMOOTHING * (summed - latest[lines.RECENT_ERROR, c])


@inline
def learn(members: Members, said: Floats, target: float, weight: float) -> None:
    """Learn the current row, of which this had been `said`."""
    rows, goal, error = members.recent, members.work[0], members.work[1]
    is_first = rows.counts[0].rounds == 0  # Nothing can be expected of the first forecasts.
    for c in range(len(goal)):
        goal[c] = members.latest[lines.PREVIOUS, c] = (
            target if len(goal) == 1 else 1.0 * (c == target)
        )
        error[c] = 0.0 if is_first else goal[c] - said[LINEAR, c]
    if not is_first:
        _note_errors(members, said, goal, error)
    recent.append(rows, weight)
    forest.learn(members.forest, rows, goal, said[FOREST])
    forest.learn(members.error_forest, rows, error, said[ERROR_FOREST])
    pairs.learn(members.pairs, rows, error, weight)
    if len(members.softmax.means):
        softmax.learn(members.softmax, rows, goal, weight, members.work[2])
