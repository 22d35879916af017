"""The default's theorem, worked out for one run and one comparator u.

The predictions keep up with member 0 (see `fallback`), which is mirror descent. In a round it has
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
"""

from typing import NamedTuple

import numpy as np

from hedgerow.learning import bank as b
from hedgerow.learning.bank import Bank
from hedgerow.losses import Loss
from hedgerow.losses.custom import is_custom
from hedgerow.losses.margins import row_losses, row_slopes
from hedgerow.numerics.arrays import Floats
from hedgerow.numerics.jit import inline, routine

# Entries of `Audit.terms`. OTHER_TAIL is the part of Phi / c that the row does not touch.
INTERCEPT, POTENTIAL_COST, POTENTIAL, OTHER_TAIL, TAIL_AFTER_STEP, N_ROWS, N_TERMS = range(7)
# Columns of `Audit.rows`. PLAYED is member 0's advice before the prior was fitted to the row, and
# SAFE after; SCORE is SAFE before it was clipped or moderated.
PLAYED, SAFE, SCORE, VARIANCE, STEP, PRECISION, CURVATURE, N_COLUMNS = range(8)


class Audit(NamedTuple):
    comparator: Floats  # Its intercept follows the bank's origin. Empty: no audit.
    terms: Floats
    rows: Floats  # Member 0's part in each row learned; all but PLAYED are 0 if it took no step.


NO_AUDIT = Audit(np.zeros(0), np.zeros(0), np.zeros((0, N_COLUMNS)))


def start_audit(bank: Bank, comparator: Floats) -> Audit:
    seen = np.flatnonzero(bank.variances[:, 0])
    tail = seen[seen >= bank.counts[b.HEAD]]
    terms = np.zeros(N_TERMS)
    terms[INTERCEPT] = comparator[0]
    terms[OTHER_TAIL] = (
        (comparator[tail] - bank.means[tail, 0]) ** 2 / bank.variances[tail, 0]
    ).sum() / 2
    return NO_AUDIT._replace(comparator=comparator.copy(), terms=terms)


@routine
def _head_distance(bank: Bank, comparator: Floats) -> float:
    head, rest, total = bank.counts[b.HEAD], bank.work[1, :, 0], 0.0
    for j in range(head):
        rest[j] = comparator[j] - bank.means[j, 0]
    for j in range(head - 1, -1, -1):
        column, turned = bank.factor[j * (j - 1) // 2 : j * (j + 1) // 2], rest[j]
        for i in range(len(column)):
            rest[i] -= column[i, 0] * turned
        if bank.variances[j, 0] > 0.0:
            total += turned * turned / bank.variances[j, 0]
    return total / 2


@routine
def _tail_distance(bank: Bank, comparator: Floats, step: float) -> float:
    """Return the measured row's tail's part of Phi / c, as it would be after this step."""
    total = 0.0
    for j in bank.tail[: bank.counts[b.TAIL]]:
        variance = bank.variances[j, 0]
        if variance > 0.0:
            apart = comparator[j] - bank.means[j, 0] - step * variance * bank.row[j]
            total += apart * apart / variance
    return total / 2


@inline
def _potential(bank: Bank, audit: Audit) -> float:
    in_row = _tail_distance(bank, audit.comparator, 0.0)
    return _head_distance(bank, audit.comparator) + in_row + float(audit.terms[OTHER_TAIL])


@inline
def latest(audit: Audit) -> int:
    return int(audit.terms[N_ROWS]) - 1


@routine
def open_row(bank: Bank, audit: Audit) -> None:
    audit.terms[N_ROWS] += 1.0
    audit.terms[OTHER_TAIL] -= _tail_distance(bank, audit.comparator, 0.0)
    audit.rows[latest(audit), PLAYED] = bank.members[b.ADVICE, 0]


@routine
def before_step(bank: Bank, audit: Audit) -> None:
    comparator, terms, row = audit.comparator, audit.terms, audit.rows[latest(audit)]
    comparator[0] = terms[INTERCEPT]
    for j in range(1, bank.counts[b.CENTRED]):
        comparator[0] += bank.origin[j] * comparator[j]
    row[SCORE] = bank.members[b.SCORE, 0]
    row[VARIANCE] = bank.members[b.HEAD_VARIANCE, 0] + bank.members[b.TAIL_VARIANCE, 0]
    terms[POTENTIAL_COST] += row[CURVATURE] * _potential(bank, audit) - terms[POTENTIAL]
    terms[TAIL_AFTER_STEP] = _tail_distance(bank, comparator, row[STEP])


@routine
def after_step(bank: Bank, audit: Audit) -> None:
    comparator, terms, row = audit.comparator, audit.terms, audit.rows[latest(audit)]
    apart, in_row = 0.0, _tail_distance(bank, comparator, 0.0)
    for j in range(bank.counts[b.HEAD]):
        apart += bank.row[j] * (comparator[j] - bank.means[j, 0])
    in_head = row[PRECISION] / (1.0 + row[PRECISION] * bank.members[b.TAIL_VARIANCE, 0])
    growth = in_head * apart * apart / 2 + in_row - terms[TAIL_AFTER_STEP]
    terms[POTENTIAL_COST] += row[CURVATURE] * growth
    terms[POTENTIAL] = row[CURVATURE] * _potential(bank, audit)
    terms[OTHER_TAIL] += in_row


def _gaps_less_bend(
    loss: Loss, rows: Floats, targets: Floats, rival: Floats
) -> tuple[Floats, Floats]:
    """Return the score that the theorem speaks of in each row, and that row's terms."""
    _, safe, score, variance, step, _, curvature = rows.T
    slope, error = -curvature * step, targets - score
    stepping = curvature * step * step * variance / 2
    if is_custom(loss):  # A share of a loss that is never negative lies under it.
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


def row_terms(loss: Loss, rows: Floats, targets: Floats, rival: Floats) -> tuple[float, float]:
    """Return what these rows add to the theorem beside the potential, and what the guards cost.

    The guards act where a score is clipped, the prior is tightened, or a target is doubted.
    """
    covered, terms = _gaps_less_bend(loss, rows, targets, rival)
    played, _, score, variance, step, precision, curvature = rows.T
    suffered = row_losses(loss, played, targets)
    guarded = suffered - row_losses(loss, covered, targets)
    # Without a step, all that is known is that the comparator's loss is not negative.
    idle = curvature == 0
    doubted = ~idle & (precision < 1) & (not loss.classifies)
    linear = -curvature * step * (score - rival + step * variance / 2)
    beyond = suffered - row_losses(loss, rival, targets) - linear
    theorem = np.select([idle, doubted], [suffered, 0.0], terms)
    return float(theorem.sum()), float(np.select([idle, doubted], [0.0, beyond], guarded).sum())
