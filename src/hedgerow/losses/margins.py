"""The losses of a linear model's score. For logistic and hinge loss the target is -1 or +1."""

import math

import numpy as np

from hedgerow import losses
from hedgerow.errors import InputError, suggestion
from hedgerow.losses import CLASS_LOSSES, HINGE, LOGISTIC, Loss, replaceable
from hedgerow.losses.callbacks import replaces
from hedgerow.losses.custom import CustomLoss, job_loss, raise_faults
from hedgerow.numerics.arrays import Floats
from hedgerow.numerics.jit import inline, kernel
from hedgerow.numerics.lanes import Lanes, blocks, lane_max, maximum, spread, where
from hedgerow.numerics.special import exp, log

_NAMES = ("square", "absolute", "pinball", *CLASS_LOSSES)


def canonical_name(name: str | CustomLoss) -> str:
    if custom := job_loss(name):
        return custom
    spelt = str(name).strip().lower()
    spelt = "logistic" if spelt == "log" else spelt
    if spelt in CLASS_LOSSES:
        return spelt
    if spelt.partition(":")[0] not in _NAMES:
        raise InputError(f"unknown loss {name!r} for learning; {suggestion(spelt, _NAMES)}")
    return losses.canonical_name(spelt)


@inline
def sigmoid(x: Lanes) -> Lanes:
    return 1.0 / (1.0 + exp(-x))


@replaceable
def values(loss: Loss, scores: Lanes, target: Lanes) -> Lanes:
    if loss.kind == LOGISTIC:
        return maximum(-target * scores, 0.0) + log(1.0 + exp(-abs(scores)))
    if loss.kind == HINGE:
        return maximum(1.0 - target * scores, 0.0)
    return losses.values(loss, scores - target, 0.0)


@inline
def value(loss: Loss, score: float, target: float) -> float:
    if loss.classifies:
        return lane_max(values(loss, spread(score), target))
    return losses.value(loss, score, target)


@inline
def slope(loss: Loss, score: float, target: float) -> float:
    if loss.kind == LOGISTIC:
        return -target / (1.0 + math.exp(min(target * score, 700.0)))
    if loss.kind == HINGE:
        return -target if target * score < 1.0 else 0.0
    return losses.slope(loss, score, target, 0.0)


@replaces(values)
def _custom_values(loss: Loss, scores: Lanes, target: Lanes) -> Lanes:
    return losses.values(loss, scores, target)


@kernel
def _each_loss(loss: Loss, scores: Floats, targets: Floats, out: Floats) -> None:
    for k in blocks(len(out)):
        out[k] = where(targets[k] == targets[k], values(loss, scores[k], targets[k]), np.nan)


@kernel
def _each_slope(loss: Loss, scores: Floats, targets: Floats, out: Floats) -> None:
    for row in range(len(out)):
        out[row] = slope(loss, scores[row], targets[row])


def row_slopes(loss: Loss, scores: Floats, targets: Floats) -> Floats:
    out = np.empty(len(scores))
    _each_slope(loss, scores, targets, out)
    raise_faults(loss)
    return out


def row_losses(loss: Loss, scores: Floats, targets: Floats) -> Floats:
    """Return each row's loss, NaN where its target is."""
    out = np.empty(len(scores))
    _each_loss(loss, np.ascontiguousarray(scores), np.ascontiguousarray(targets), out)
    raise_faults(loss)
    return out
