"""The Gaussian posteriors of a group of Kalman filters, one in each SIMD lane.

The first features, the head, share a full covariance P = U D U' (Bierman's form, which cannot lose
positivity) and are measured from the first row. The rest, the tail, have a variance each and cost
time only where they are not 0; if the first row is dense, they are centred instead.

A feature's prior precision follows the square of its largest value so far, so its unit does not
matter. Raising that precision is one more observation: "this coefficient is 0".
Members that forget get the faded part of their prior back in the same way; without it their
variance would wind up wherever the data say nothing.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from hedgerow.learning.rows import FeatureRows, coefficient_at, span
from hedgerow.numerics.arrays import (
    Floats,
    Ints,
    Records,
    aligned_zeros,
    record_type,
)
from hedgerow.numerics.jit import inline, routine
from hedgerow.numerics.lanes import WIDTH, Lanes, blocks, minimum, prefetch, spread

MOST_HEAD = 129  # With the intercept.
MOST_DENSE_HEAD = 401  # If the first row is mostly non-zero, sparsity would save little.

_EACH = float, WIDTH
_LANES = record_type(
    prior=_EACH,  # See `Kalman`.
    forgetting=_EACH,
    drift=_EACH,
    kept=_EACH,  # The share of the prior that has not faded since it was topped up.
    score=_EACH,  # Of the current row x, with x'Px in two parts.
    head_variance=_EACH,
    tail_variance=_EACH,
)
_COUNTS = record_type(
    head=int,  # How many coefficients it has,
    closed=int,  # and whether it has stopped growing.
    centred=int,  # How many are measured from `origin`,
    active=int,  # and how many of those have varied.
    since_top_up=int,
    in_tail=int,  # Of the current row.
)
SCALE, NONZEROS = range(2)  # Columns of `scales`, which a sparse row fetches together.

_SMALLEST = 1e-120  # Its inverse square is still finite.
_NOTICED_GROWTH = 1.3137  # No ratio of small whole numbers, so rounding cannot tip the test.
_FASTEST_GROWTH = 1.7  # Per row, so that one wild value cannot pin a coefficient to 0.
_TOP_UP_PERIOD = 4  # Rounds per feature, so that topping up adds a quarter to the cost.
_FIRST_INTERCEPT, _WIDEST_INTERCEPT = 4.0, 100.0  # Its variances.


class Gaussians(NamedTuple):
    lanes: Records
    counts: Records
    means: Floats  # (coefficients, lanes)
    variances: Floats  # (coefficients, lanes): D in the head; 0 until a feature has varied.
    factor: Floats  # (pairs, lanes): U above its diagonal, column by column.
    scales: Floats  # (coefficients, 2): the largest value so far, and how many were not 0.
    origin: Floats  # (coefficients,): 0 beyond the centred ones.
    row: Floats  # (coefficients,): the current row, measured from the origin.
    tail: Ints  # Which entries of `row` belong to the current row's tail.
    projected: Floats  # (head, lanes): U'x
    gain: Floats  # (head, lanes): P x


def start(settings: Sequence[tuple[float, float, float]], size: int, head: int) -> Gaussians:
    """Return the priors of filters with these settings. Spare lanes repeat some of them."""
    lanes, counts = aligned_zeros((_LANES.itemsize // 8,)).view(_LANES), np.zeros(1, _COUNTS)
    lanes["prior"], lanes["forgetting"], lanes["drift"] = np.resize(settings, (WIDTH, 3)).T
    lanes["kept"] = counts["head"] = counts["centred"] = 1
    shapes = (size, WIDTH), (size, WIDTH), (head * (head - 1) // 2, WIDTH), (size, 2)
    means, variances, factor, scales = map(aligned_zeros, shapes)
    variances[0] = _FIRST_INTERCEPT
    work: Any = np.zeros(size), np.zeros(size, np.int64), *aligned_zeros((2, head, WIDTH))
    return Gaussians(lanes, counts, means, variances, factor, scales, np.zeros(size), *work)


def start_late(group: Gaussians, lane: int, intercept: float) -> None:
    """Give a filter that has seen no rows the prior for the features that the others have seen."""
    seen = np.flatnonzero(group.scales[:, SCALE])
    group.variances[seen, lane] = 1 / (group.lanes[0].prior[lane] * group.scales[seen, SCALE] ** 2)
    group.means[0, lane] = intercept


def head_room(group: Gaussians, size: int, rounds: int) -> int:
    """Return how many of `size` coefficients the head may come to hold."""
    most = 0 if group.counts[0].closed else MOST_HEAD if rounds else MOST_DENSE_HEAD
    return min(max(int(group.counts[0].head), most), size)


def common(group: Gaussians) -> dict[str, Any]:
    """Return views of what all filters have alike."""
    origin = group.origin[: group.counts[0].centred]
    return {"counts": group.counts, "scales": group.scales, "origin": origin}


def of_lane(group: Gaussians, lane: int) -> dict[str, Any]:
    """Return views of what one filter has for itself."""
    head = group.counts[0].head
    own = {name: group.lanes[name][:, lane] for name in ("prior", "forgetting", "drift", "kept")}
    own |= {"means": group.means[:, lane], "variances": group.variances[:, lane]}
    return own | {"factor": group.factor[: head * (head - 1) // 2, lane]}


@routine
def admit(group: Gaussians, rows: FeatureRows, row: int, is_first: bool) -> None:
    """Let a row's new features into the head, until a row comes that does not fit."""
    first, stop = span(rows, row)
    counts, reach, filled = group.counts[0], 1, 0
    for position in range(first, stop):
        if rows.values[position] != 0.0:
            reach = max(reach, coefficient_at(rows, position, first) + 1)
            filled += 1
    dense_start = is_first and reach <= 2 * filled
    if reach <= (MOST_DENSE_HEAD if dense_start else MOST_HEAD):
        counts.head = max(counts.head, reach)
    elif reach > counts.head:
        counts.closed = 1
    counts.centred = reach if dense_start else counts.head
    if is_first:
        for position in range(first, stop):
            j = coefficient_at(rows, position, first)
            if j < counts.centred:
                group.origin[j] = rows.values[position]


@inline
def _factor_row(group: Gaussians, k: Any) -> Lanes:
    """Put U'x in `projected`, and return x'Px."""
    x, f = group.row, group.projected
    variance, pair = spread(0.0), 0
    for j in range(group.counts[0].head):
        column = group.factor[pair : pair + j]
        total = spread(x[j])
        for i in range(len(column)):
            total += column[i][k] * x[i]
        f[j][k] = total
        variance += group.variances[j][k] * total * total
        pair += j
    return variance


@inline
def _condition(group: Gaussians, k: Any, precision: Lanes, step: Lanes) -> None:
    """Add `precision` x x' to the head's precision, and `step` P x to its mean."""
    f, gain = group.projected, group.gain
    total, inverse, pair = spread(1.0), spread(1.0), 0
    for j in range(group.counts[0].head):
        column = group.factor[pair : pair + j]
        moved = group.variances[j][k] * f[j][k]
        turn = -precision * f[j][k] * inverse
        grown = total + precision * f[j][k] * moved
        inverse = 1.0 / grown
        group.variances[j][k] = group.variances[j][k] * total * inverse
        total = grown
        for i in range(len(column)):
            turned = column[i][k] + turn * gain[i][k]
            gain[i][k] = gain[i][k] + moved * column[i][k]
            column[i][k] = turned
        gain[j][k] = moved
        pair += j
    for j in range(group.counts[0].head):
        group.means[j][k] = group.means[j][k] + step * gain[j][k]


@inline
def measure_inline(group: Gaussians, rows: FeatureRows, row: int, in_full: bool) -> None:
    """Make a row the current one, and work out its scores, and `in_full` their variances."""
    first, stop = span(rows, row)
    x, head, centred = group.row, group.counts[0].head, group.counts[0].centred
    for j in range(centred):
        x[j] = -group.origin[j]
    x[0], n_tail = 1.0, centred - head
    for j in range(head, centred):
        group.tail[j - head] = j
    for position in range(first, stop):
        j, number = coefficient_at(rows, position, first), rows.values[position]
        if j < centred:
            x[j] = number - group.origin[j]
        elif number != 0.0:
            x[j], group.tail[n_tail] = number, j
            n_tail += 1
    group.counts[0].in_tail = n_tail
    for k in blocks(WIDTH):
        score, variance = spread(0.0), spread(0.0)
        for j in group.tail[:n_tail]:
            score += group.means[j][k] * x[j]
            variance += group.variances[j][k] * x[j] * x[j]
        for j in range(head):
            score += group.means[j][k] * x[j]
        group.lanes[0].score[k] = score
        group.lanes[0].tail_variance[k] = variance
        if in_full:
            group.lanes[0].head_variance[k] = _factor_row(group, k)


@routine
def measure(group: Gaussians, rows: FeatureRows, row: int, in_full: bool) -> None:
    """For the rare places. A call copies all of the group's fields, which a usual row is spared."""
    measure_inline(group, rows, row, in_full)


@inline
def look_ahead(group: Gaussians, rows: FeatureRows, row: int) -> None:
    """Start to fetch a sparse row's coefficients from memory."""
    for column in rows.columns[rows.starts[row] : rows.starts[row + 1]]:
        for k in blocks(WIDTH):
            prefetch(group.means[1 + column], k)
            prefetch(group.variances[1 + column], k)
            prefetch(group.scales[1 + column], k)


@routine
def _add_prior(group: Gaussians, j: int, squared_scale: float, only_faded: bool) -> None:
    """Observe that coefficient `j` is 0. In the head this overwrites the current row."""
    for k in blocks(WIDTH):
        added = group.lanes[0].prior[k] * squared_scale
        if only_faded:
            added = added * (1.0 - group.lanes[0].kept[k])
        if j >= group.counts[0].head:
            kept = 1.0 / (1.0 + added * group.variances[j][k])
            group.means[j][k] = group.means[j][k] * kept
            group.variances[j][k] = group.variances[j][k] * kept
        else:
            for i in range(group.counts[0].head):
                group.row[i] = 1.0 if i == j else 0.0
            step = -added * group.means[j][k] / (1.0 + added * _factor_row(group, k))
            _condition(group, k, added, step)


@routine
def _tighten(group: Gaussians, j: int, size: float) -> None:
    """Raise the prior precision of coefficient `j` to suit a value of this size."""
    old = group.scales[j, SCALE]
    new = size if group.scales[j, NONZEROS] < 8 else min(size, _FASTEST_GROWTH * old)
    group.scales[j, SCALE] = new
    if old:
        _add_prior(group, j, new * new - old * old, False)
        return
    group.counts[0].active += j < group.counts[0].centred
    for k in blocks(WIDTH):
        group.variances[j][k] = 1.0 / (group.lanes[0].prior[k] * (new * new))


@inline
def _notice(group: Gaussians, j: int, size: float) -> bool:
    """Count a value of feature `j`, and return whether it was large enough to change the prior."""
    if size < _SMALLEST:
        return False
    grown = size > _NOTICED_GROWTH * group.scales[j, SCALE]
    if grown:
        _tighten(group, j, size)
    group.scales[j, NONZEROS] += 1.0
    return grown  # type: ignore[no-any-return]


@inline
def rescale(group: Gaussians, rows: FeatureRows, row: int) -> None:
    """Fit the prior to the row that was just measured."""
    changed = False
    for j in range(1, group.counts[0].head):
        if _notice(group, j, abs(group.row[j])):
            measure(group, rows, row, True)
    for j in group.tail[: group.counts[0].in_tail]:
        changed |= _notice(group, j, abs(group.row[j]))
    if changed:
        measure(group, rows, row, True)


@inline
def _inflation(group: Gaussians, k: Any) -> Lanes:
    """The more coefficients there are, the longer a memory it takes to estimate them."""
    return 1.0 + group.lanes[0].forgetting[k] * (1.0 / (group.counts[0].active + 4))


@inline
def observe(group: Gaussians, k: Any, precision: Lanes, step: Lanes) -> None:
    """Learn the measured row: add `precision` along it, and move the mean by `step` P x."""
    lanes = group.lanes[0]
    beside_tail = precision / (1.0 + precision * lanes.tail_variance[k])
    _condition(group, k, beside_tail, step)
    if not group.counts[0].in_tail:
        return
    shrink = beside_tail / (1.0 + beside_tail * lanes.head_variance[k])
    inflation, widest = _inflation(group, k), 1.0 / lanes.prior[k]
    for j in group.tail[: group.counts[0].in_tail]:
        if group.scales[j, SCALE]:
            gain = group.variances[j][k] * group.row[j]
            group.means[j][k] = group.means[j][k] + step * gain
            kept = inflation * (1.0 - minimum(shrink * gain * group.row[j], 1.0 - 1e-12))
            ceiling = widest * (1.0 / group.scales[j, SCALE] ** 2)
            group.variances[j][k] = minimum(group.variances[j][k] * kept, ceiling)


@inline
def recentre(group: Gaussians, k: Any, rounds: int) -> None:
    """Move a dense tail's origin to its running mean; variances alone cannot learn an offset."""
    share, intercept = 1.0 / (rounds + 1), group.means[0][k]
    for j in range(group.counts[0].head, group.counts[0].centred):
        limit = _FASTEST_GROWTH * group.scales[j, SCALE]
        shift = share * min(max(group.row[j], -limit), limit)
        group.origin[j] += shift
        intercept = intercept + group.means[j][k] * shift
    group.means[0][k] = intercept


@inline
def forget(group: Gaussians, k: Any) -> None:
    """Widen the head's posterior, as each member's forgetting and drift say."""
    lanes, inflation = group.lanes[0], _inflation(group, k)
    for j in range(group.counts[0].head):
        group.variances[j][k] = group.variances[j][k] * inflation
    group.variances[0][k] = minimum(group.variances[0][k] + lanes.drift[k], _WIDEST_INTERCEPT)
    lanes.kept[k] = lanes.kept[k] / inflation
    group.counts[0].since_top_up += 1
    if group.counts[0].since_top_up > _TOP_UP_PERIOD * group.counts[0].active:
        for j in range(1, group.counts[0].head):
            if group.scales[j, SCALE]:
                _add_prior(group, j, group.scales[j, SCALE] ** 2, True)
        group.counts[0].since_top_up = 0
        lanes.kept[k] = spread(1.0)
