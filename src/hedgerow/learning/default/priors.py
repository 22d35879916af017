"""The filters' prior for each feature, and which features share the full covariance.

A feature's prior precision follows the square of its largest value so far, so its unit does not
matter. Raising that precision is one more observation: "this coefficient is 0". If the later values
show that an early one was wild, the coefficient is learned afresh.

The first row's features start in the head. Any other starts in the tail, and moves when it comes
again; or, among many features, when it comes often. Until it has come again it is given little
variance, so a value that only names its row cannot explain that row's target away.
"""

from typing import Any

import numpy as np

from hedgerow.learning.default.gaussians import (
    FAR,
    FASTEST_GROWTH,
    HIGH,
    LOW,
    MOST_DENSE_HEAD,
    MOST_HEAD,
    NONZEROS,
    SCALE,
    SLOT,
    Gaussians,
    add_prior,
    measure,
)
from hedgerow.learning.rows import FeatureRows, coefficient_at, span
from hedgerow.numerics.jit import called, inline
from hedgerow.numerics.lanes import WIDTH, Lanes, blocks, minimum, spread, where

_SMALLEST = 1e-120  # Its inverse square is still finite.
_NOTICED_GROWTH = 1.3137  # No ratio of small whole numbers, so rounding cannot tip the test.
_TRUSTED_VALUES = 8  # So many of a feature's first values set its scale at once.
_FIRST_REVIEW, _LAST_REVIEW = 16, 256  # The scale is reviewed whenever their count has doubled.
_WILD = 15.3  # A scale this many times the range of the values since is a wild value's.
_OFTEN, _RAREST = 6, 32  # In so many rows, and in one row of so many.
_SIGNIFICANT = 5.0  # Standard errors.


@inline
def _join_head(group: Gaussians, j: int) -> None:
    """The new column of U is 0, so the posterior stays as it was."""
    slot = group.counts[0].head
    group.head[slot], group.scales[j, SLOT] = j, slot
    group.counts[0].head += 1
    for k in blocks(WIDTH):
        group.held[slot][k] = group.means[j][k]


@called
def open_head(group: Gaussians, rows: FeatureRows, row: int) -> None:
    """Measure the features of the first row from their values in it, unless it is sparse."""
    first, stop = span(rows, row)
    counts, reach, filled = group.counts[0], 1, 0
    for position in range(first, stop):
        if rows.values[position] != 0.0:
            reach = max(reach, coefficient_at(rows, position, first) + 1)
            filled += 1
    if reach > max(2 * filled, MOST_HEAD):
        return
    if reach > MOST_DENSE_HEAD:
        counts.closed, counts.centred = 1, reach
    elif reach > MOST_HEAD:
        counts.room = MOST_DENSE_HEAD
    for position in range(first, stop):
        if rows.values[position] != 0.0:
            j = coefficient_at(rows, position, first)
            group.origin[j] = rows.values[position]
            if not counts.closed:
                _join_head(group, j)


@inline
def _prior_variance(group: Gaussians, j: int, k: Any) -> Lanes:
    return 1.0 / (group.lanes[0].prior[k] * group.scales[j, SCALE] ** 2)


@inline
def _tighten(group: Gaussians, j: int, size: float, is_sparse: bool, returning: float) -> None:
    """Raise the prior precision of coefficient `j` to suit a value of this size."""
    counts, old = group.counts[0], group.scales[j, SCALE]
    new = size if group.scales[j, NONZEROS] < _TRUSTED_VALUES else min(size, FASTEST_GROWTH * old)
    group.scales[j, SCALE] = new
    if old:
        add_prior(group, j, new * new - old * old, False)
        return
    counts.active += not is_sparse
    for k in blocks(WIDTH):
        variance = _prior_variance(group, j, k)
        if is_sparse:
            variance = minimum(variance, 1.0 / (new * new)) * returning
        group.variances[j][k] = variance


@inline
def _move_origin(group: Gaussians, j: int, shift: float, k: Any) -> None:
    """The intercept takes in `shift` times coefficient `j`, so no score changes."""
    own = int(group.scales[j, SLOT])
    group.means[0][k] = group.means[0][k] + shift * group.means[j][k]
    group.held[0][k] = group.held[0][k] + shift * group.held[own][k]
    for slot in range(own, group.counts[0].head):
        column = group.factor[slot * (slot - 1) // 2 :]
        column[0][k] = column[0][k] + shift * (column[own][k] if slot > own else spread(1.0))


@inline
def _widen(group: Gaussians, own: int, added: Lanes, k: Any) -> None:
    """Add to the variance of the coefficient in this slot, by Agee and Turner's update."""
    along = group.gain
    for slot in range(own + 1):
        along[slot][k] = spread(1.0 if slot == own else 0.0)
    for slot in range(own, -1, -1):
        column, variances = (
            group.factor[slot * (slot - 1) // 2 :],
            group.variances[group.head[slot]],
        )
        part = along[slot][k]
        grown = variances[k] + added * part * part
        share = where(grown > 0.0, added / grown, 0.0)
        added, variances[k] = where(grown > 0.0, share * variances[k], added), grown
        for i in range(slot):
            along[i][k] = along[i][k] - part * column[i][k]
            column[i][k] = column[i][k] + share * part * along[i][k]


@inline
def _start_afresh(group: Gaussians, j: int) -> None:
    """Give a feature the scale of its recent values, and its coefficient the prior's variance."""
    low, high, slot = group.scales[j, LOW], group.scales[j, HIGH], int(group.scales[j, SLOT])
    group.scales[j, SCALE] = high - low
    for k in blocks(WIDTH):
        if slot:
            _move_origin(group, j, low, k)
            _widen(group, slot, _prior_variance(group, j, k), k)
        else:
            group.variances[j][k] = _prior_variance(group, j, k)
    if slot:
        group.origin[j] += low


@called
def _revise(group: Gaussians, j: int, number: float, returning: float) -> bool:
    """Count a value that may change its feature's prior, and return whether it did."""
    counts, own, size = group.counts[0], group.scales[j], abs(number)
    own[LOW], own[HIGH] = min(own[LOW], number), max(own[HIGH], number)
    if size < _SMALLEST:
        return False
    is_sparse, count = not own[SLOT] and j >= counts.centred, int(own[NONZEROS]) + 1
    changed = size > _NOTICED_GROWTH * own[SCALE]
    if changed:
        _tighten(group, j, size, is_sparse, returning)
    if is_sparse and count <= 2:
        counts.seen_once += count == 1
        counts.seen_twice += count == 2
        changed = True
        for k in blocks(WIDTH * (count == 2)):
            group.variances[j][k] = _prior_variance(group, j, k)
    own[NONZEROS] = count
    if _TRUSTED_VALUES <= count <= _LAST_REVIEW and not count & (count - 1):
        if count >= _FIRST_REVIEW and _SMALLEST < own[HIGH] - own[LOW] < own[SCALE] / _WILD:
            _start_afresh(group, j)
            changed = True
        # The next value of the head opens the range. A tail has no origin to move, so 0 is in it.
        own[LOW], own[HIGH] = (1e300, -1e300) if own[SLOT] else (0.0, 0.0)
    return changed  # type: ignore[no-any-return]


@inline
def _notice(group: Gaussians, j: int, number: float, returning: float) -> bool:
    """Count a value of feature `j`, and return whether that changed the prior."""
    own = group.scales[np.uint64(j)]
    if own[NONZEROS] >= _LAST_REVIEW and abs(number) <= _NOTICED_GROWTH * own[SCALE]:
        own[NONZEROS] += number != 0.0
        return False
    count = int(own[NONZEROS]) + 1
    if abs(number) > _NOTICED_GROWTH * own[SCALE] or (
        count <= _LAST_REVIEW and not count & (count - 1) and number != 0.0
    ):
        return _revise(group, j, number, returning)
    own[NONZEROS] += abs(number) >= _SMALLEST
    own[LOW], own[HIGH] = min(own[LOW], number), max(own[HIGH], number)
    return False


@inline
def _belongs_in_head(group: Gaussians, j: int, rounds: int) -> bool:
    counts, count = group.counts[0], group.scales[j, NONZEROS]
    if counts.closed or counts.head >= counts.room or count < 2:
        return False
    return counts.seen_once < counts.room or count >= max(_OFTEN, rounds / _RAREST)  # type: ignore[no-any-return]


@inline
def rescale(group: Gaussians, rows: FeatureRows, row: int, rounds: int) -> None:
    """Fit the prior to the row that was just measured."""
    changed = False
    for slot in range(1, group.counts[0].head):
        if _notice(group, group.head[slot], group.head_row[slot], 1.0):
            measure(group, rows, row, True)
    if not group.counts[0].in_tail:
        return
    returning = (group.counts[0].seen_twice + 1) / (group.counts[0].seen_once + 1)
    for j in group.tail[: group.counts[0].in_tail]:
        changed |= _notice(group, j, group.row[j], returning)
        if _belongs_in_head(group, j, rounds):
            _join_head(group, j)
            group.counts[0].active += 1
            changed = True
    if changed:
        measure(group, rows, row, True)


@called
def far_weight(group: Gaussians) -> float:
    """Return the weight at which the current row has the leverage of one that is not far out."""
    share = 1.0
    for i in range(1, group.counts[0].head + group.counts[0].in_tail):
        in_head = i < group.counts[0].head
        j = group.head[i] if in_head else group.tail[i - group.counts[0].head]
        reach, size = (
            FAR * group.scales[j, SCALE],
            abs(group.head_row[i] if in_head else group.row[j]),
        )
        if size > reach > 0.0:
            share = min(share, reach / size)
    return share * share


@inline
def _unproven_value(group: Gaussians, j: int, number: float, variance: float) -> float:
    """Return how far a value lies out, unless the first filter is sure of its coefficient."""
    if group.means[j, 0] ** 2 > _SIGNIFICANT**2 * variance:
        return 0.0
    reach: float = FAR * group.scales[j, SCALE]
    return number - min(max(number, -reach), reach)


@called
def unproven_score(group: Gaussians, noise: float, k: Any) -> Lanes:
    """Return the part of the current score that extrapolates coefficients which may well be 0.

    `noise` is the variance of the errors, in which the filters count their own.
    """
    total, head = spread(0.0), group.counts[0].head
    for own in range(1, head):
        j, number = group.head[own], group.head_row[own]
        if abs(number) > FAR * group.scales[j, SCALE]:
            variance = group.variances[j, 0]
            for slot in range(own + 1, head):
                entry = group.factor[slot * (slot - 1) // 2 + own, 0]
                variance += entry * entry * group.variances[group.head[slot], 0]
            total += group.means[j][k] * _unproven_value(group, j, number, noise * variance)
    for j in group.tail[: group.counts[0].in_tail]:
        beyond = _unproven_value(group, j, group.row[j], noise * group.variances[j, 0])
        total += group.means[j][k] * beyond
    return total
