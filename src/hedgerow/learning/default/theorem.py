"""The default's theorem, worked out for one run and one comparator u.

The predictions keep up with the first filter (see `fallback`), which is mirror descent. It has
mean w, precision c H and score s, whose variance is v; the comparator's score is r. It steps by
-g H^-1 x / c, where g is a slope that the loss has somewhere. With Phi(w, H) = c |u - w|_H^2 / 2,

    g (s - r) = Phi(w, H) - Phi(w', H) + g^2 v / (2 c)
    loss(r)  >= tangent(s) - g (s - r) + bend(r)

where `tangent` is the line of slope g under the loss, and `bend` the curvature known to lie above
it. Summed, the regret is at most

    sum of gaps            loss(s) - tangent(s) + g^2 v / (2 c), which do not involve u
    + sum of growth - bend   what each row's new precision adds to Phi, less what the loss pays for
    + the prior's cost       Phi at the start, and its changes between rounds

Under square loss with a full matrix, growth and bend cancel, and this is ridge regression's bound.
A row's weight multiplies its loss, and c carries the unit of the weights.
"""

from typing import NamedTuple

import numpy as np

from hedgerow.learning.default.gaussians import SLOT, Gaussians
from hedgerow.losses import Loss
from hedgerow.losses.margins import row_losses, row_slopes
from hedgerow.numerics.arrays import Floats, Records, record_type
from hedgerow.numerics.jit import called, inline
from hedgerow.numerics.lanes import WIDTH, Lanes, blocks, lane_sum, where

_TERMS = record_type(
    intercept=float,  # The comparator's, at the features' own origin.
    potential=float,  # Phi after the latest step.
    potential_cost=float,  # The prior's cost and the growth, so far.
    magnitude=float,  # The sum of the potentials, which scales the rounding errors of that.
    other_tail=float,  # The part of Phi / c that the current row does not touch,
    tail_after_step=float,  # and its tail's part after the step.
    n_steps=int,
)
# The filter's part in a row that was learned. All but the first three are 0 if it took no step.
STEP = record_type(
    weight=float,  # The row's, over the mean weight.
    mean_weight=float,
    played=float,  # Its advice before the prior was fitted to the row,
    safe=float,  # and after.
    score=float,  # That, before it was clipped or moderated.
    variance=float,
    step=float,
    precision=float,
    curvature=float,
)
_LANE_NUMBERS = np.arange(float(WIDTH))


class ProofTrace(NamedTuple):
    """What the theorem needs to know of the rows, which the filter notes as it learns them."""

    comparator: Floats  # Its intercept follows the group's origin. Empty: nothing is noted.
    terms: Records
    steps: Records


NO_TRACE = ProofTrace(np.zeros(0), np.zeros(1, _TERMS), np.zeros(0, STEP))


def start_trace(group: Gaussians, comparator: Floats) -> ProofTrace:
    seen, terms = np.flatnonzero(group.variances[:, 0]), np.zeros(1, _TERMS)
    tail = seen[(seen > 0) & (group.scales[seen, SLOT] == 0)]
    distances = (comparator[tail] - group.means[tail, 0]) ** 2 / group.variances[tail, 0]
    terms["intercept"], terms["other_tail"] = comparator[0], distances.sum() / 2
    return NO_TRACE._replace(comparator=comparator.copy(), terms=terms)


@called
def _head_distance(group: Gaussians, comparator: Floats) -> float:
    head, rest, total = group.counts[0].head, group.gain[:, 0], 0.0
    for slot in range(head):
        rest[slot] = comparator[group.head[slot]] - group.means[group.head[slot], 0]
    for slot in range(head - 1, -1, -1):
        column = group.factor[slot * (slot - 1) // 2 : slot * (slot + 1) // 2]
        j, turned = group.head[slot], rest[slot]
        for i in range(len(column)):
            rest[i] -= column[i, 0] * turned
        if group.variances[j, 0] > 0.0:
            total += turned * turned / group.variances[j, 0]
    return total / 2


@called
def _tail_distance(group: Gaussians, comparator: Floats, step: float) -> float:
    """Return the measured row's tail's part of Phi / c, as it would be after this step."""
    total = 0.0
    for j in group.tail[: group.counts[0].in_tail]:
        variance = group.variances[j, 0]
        if variance > 0.0:
            apart = comparator[j] - group.means[j, 0] - step * variance * group.row[j]
            total += apart * apart / variance
    return total / 2


@inline
def _potential(group: Gaussians, trace: ProofTrace) -> float:
    in_row = _tail_distance(group, trace.comparator, 0.0)
    return _head_distance(group, trace.comparator) + in_row + float(trace.terms[0].other_tail)


@called
def open_row(
    group: Gaussians, trace: ProofTrace, played: float, weight: float, mean_weight: float
) -> None:
    terms = trace.terms[0]
    terms.other_tail -= _tail_distance(group, trace.comparator, 0.0)
    row = trace.steps[terms.n_steps]
    row.played, row.weight, row.mean_weight = played, weight, mean_weight
    terms.n_steps += 1


@inline
def _first(lanes: Lanes) -> float:
    first = 0.0
    for k in blocks(WIDTH):
        first = lane_sum(where(_LANE_NUMBERS[k] == 0.0, lanes, 0.0))
    return first


@inline
def note_step(trace: ProofTrace, safe: Lanes, precision: Lanes, step: Lanes, stride: float) -> None:
    row = trace.steps[trace.terms[0].n_steps - 1]
    row.safe, row.precision, row.step = _first(safe), _first(precision), _first(step)
    row.curvature = row.mean_weight / stride if stride > 1e-150 else 0.0


@called
def before_step(group: Gaussians, trace: ProofTrace) -> None:
    comparator, terms = trace.comparator, trace.terms[0]
    row = trace.steps[terms.n_steps - 1]
    comparator[0] = terms.intercept
    for j in group.head[1 : group.counts[0].head]:
        comparator[0] += group.origin[j] * comparator[j]
    for j in range(group.counts[0].head, group.counts[0].centred):
        comparator[0] += group.origin[j] * comparator[j]
    row.score = group.lanes[0].score[0]
    row.variance = group.lanes[0].head_variance[0] + group.lanes[0].tail_variance[0]
    terms.potential_cost += row.curvature * _potential(group, trace) - terms.potential
    terms.tail_after_step = _tail_distance(group, comparator, row.step)


@called
def after_step(group: Gaussians, trace: ProofTrace) -> None:
    comparator, terms = trace.comparator, trace.terms[0]
    row = trace.steps[terms.n_steps - 1]
    apart, in_row = 0.0, _tail_distance(group, comparator, 0.0)
    for slot in range(group.counts[0].head):
        j = group.head[slot]
        apart += group.head_row[slot] * (comparator[j] - group.means[j, 0])
    in_head = row.precision / (1.0 + row.precision * group.lanes[0].tail_variance[0])
    growth = in_head * apart * apart / 2 + in_row - terms.tail_after_step
    terms.potential_cost += row.curvature * growth
    terms.potential = row.curvature * _potential(group, trace)
    terms.magnitude += abs(terms.potential)
    terms.other_tail += in_row


def _gaps_less_bend(
    loss: Loss, steps: Records, targets: Floats, rival: Floats
) -> tuple[Floats, Floats]:
    """Return the score that the theorem speaks of in each row, and that row's terms, per weight."""
    safe, score, weight = steps["safe"], steps["score"], steps["weight"]
    # A row of weight w is w times a row of weight 1, whose score has w times the variance.
    variance, step = steps["variance"] * weight, steps["step"] / weight
    curvature = steps["curvature"] / steps["mean_weight"]
    slope, error = -curvature * step, targets - score
    stepping = curvature * step * step * variance / 2
    if loss.custom:  # A share of a loss that is never negative lies under it.
        own = row_slopes(loss, safe, targets)
        share = slope / np.where(own != 0, own, 1.0) + (own == 0)
        gap = (1 - share) * row_losses(loss, safe, targets) + slope * (safe - score)
        return safe, gap + stepping
    if loss.curvature:
        moved = score + error * variance / (1 + variance)
        return score, error * error * variance / (1 + variance) - (moved - rival) ** 2
    if loss.log_odds:
        doubt = np.clip(abs(slope), 1e-300, 1 - 1e-16)
        logs = np.log(doubt), np.log1p(-doubt)
        tangent = slope * score - doubt * logs[0] - (1 - doubt) * logs[1]
        # The loss's curvature falls by at most a factor e per unit of score.
        apart = abs(rival - targets * (logs[1] - logs[0]))
        bend = doubt * (1 - doubt) * (np.expm1(-apart) + apart)
        return safe, row_losses(loss, safe, targets) - tangent + stepping - bend
    tangent = abs(slope) + slope * score if loss.classifies else -slope * error
    return score, row_losses(loss, score, targets) - tangent + stepping


def row_terms(loss: Loss, steps: Records, targets: Floats, rival: Floats) -> tuple[float, float]:
    """Return what these rows add to the theorem beside the potential, and what the guards cost.

    The guards act where a score is clipped, the prior is tightened, or a target is doubted.
    """
    covered, terms = _gaps_less_bend(loss, steps, targets, rival)
    weight, unit, played, _, score, variance, step, precision, curvature = (
        steps[field] for field in steps.dtype.names
    )
    whole = weight * unit
    suffered = whole * row_losses(loss, played, targets)
    guarded = suffered - whole * row_losses(loss, covered, targets)
    # Without a step, all that is known is that the comparator's loss is not negative.
    idle = curvature == 0
    doubted = ~idle & (precision < weight) & (not loss.classifies)
    linear = -curvature * step * (score - rival + step * variance / 2)
    beyond = suffered - whole * row_losses(loss, rival, targets) - linear
    theorem = np.select([idle, doubted], [suffered, 0.0], whole * terms)
    return float(theorem.sum()), float(np.select([idle, doubted], [0.0, beyond], guarded).sum())
