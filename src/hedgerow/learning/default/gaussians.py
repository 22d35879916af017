"""The Gaussian posteriors of a group of Kalman filters, one in each SIMD lane.

The features in the head share a full covariance P = U D U' (Bierman's form, which cannot lose
positivity). The rest, the tail, have a variance each and cost time only where they are not 0; if
the first row is dense and too wide for the head, they are centred instead. `priors` says which
features are where, and what their priors are.

Members that forget get the faded part of their prior back, as one more observation: "this
coefficient is 0". Without it their variance would wind up wherever the data say nothing.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from hedgerow.learning.rows import FeatureRows, coefficient_at, span
from hedgerow.numerics.arrays import Floats, Ints, Records, aligned_zeros, record_type
from hedgerow.numerics.jit import called, inline
from hedgerow.numerics.lanes import WIDTH, Lanes, blocks, minimum, prefetch, spread

MOST_HEAD = 129  # With the intercept.
MOST_DENSE_HEAD = 401  # If the first row is mostly non-zero, sparsity would save little.
FASTEST_GROWTH = 1.7  # Of a scale, per row, so that one wild value cannot pin a coefficient to 0.
FAR = 4.1  # A value this many times its feature's scale is an extrapolation.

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
    room=int,  # and may come to have.
    closed=int,  # Whether it takes no more, whatever the room.
    centred=int,  # The tail's coefficients before this one are measured from `origin`.
    active=int,  # How many features of the head and the centred tail have varied.
    seen_once=int,  # How many features have come to the tail,
    seen_twice=int,  # and have come again.
    since_top_up=int,
    in_tail=int,  # Of the current row,
    far=int,  # and whether it has a value beyond FAR.
)
# Columns of `scales`, which a sparse row fetches together. SLOT is 0 in the tail.
SCALE, NONZEROS, SLOT, LOW, HIGH = range(5)

_TOP_UP_PERIOD = 8  # Rounds per feature, so that topping up adds an eighth to the cost.
_FIRST_INTERCEPT, _WIDEST_INTERCEPT = 4.0, 100.0  # Its variances.


class Gaussians(NamedTuple):
    lanes: Records
    counts: Records
    means: Floats  # (coefficients, lanes)
    variances: Floats  # (coefficients, lanes): D in the head; 0 until a feature has varied.
    scales: Floats  # (coefficients, 5): the largest value so far, how many were not 0, and more.
    origin: Floats  # (coefficients,): 0 in a tail that is not centred.
    row: Floats  # (coefficients,): the current row's tail, measured from the origin.
    tail: Ints  # Which entries of `row` those are.
    factor: Floats  # (pairs, lanes): U above its diagonal, column by column.
    head: Ints  # The coefficient in each slot.
    held: Floats  # (head, lanes): the means as they were a while ago; see `still`.
    head_row: Floats  # (head,): the rest of the current row.
    projected: Floats  # (head, lanes): U'x
    gain: Floats  # (head, lanes): P x


def start(settings: Sequence[tuple[float, float, float]], size: int, head: int) -> Gaussians:
    """Return the priors of filters with these settings. Spare lanes repeat some of them."""
    lanes, counts = aligned_zeros((_LANES.itemsize // 8,)).view(_LANES), np.zeros(1, _COUNTS)
    lanes["prior"], lanes["forgetting"], lanes["drift"] = np.resize(settings, (WIDTH, 3)).T
    lanes["kept"] = counts["head"] = counts["centred"] = 1
    counts["room"] = MOST_HEAD
    shapes = (size, WIDTH), (size, WIDTH), (size, HIGH + 1), (size,), (size,)
    by_feature: Any = *map(aligned_zeros, shapes), np.zeros(size, np.int64)
    factor, held = aligned_zeros((head * (head - 1) // 2, WIDTH)), aligned_zeros((head, WIDTH))
    by_slot: Any = np.zeros(head, np.int64), held, np.zeros(head), *aligned_zeros((2, head, WIDTH))
    group = Gaussians._make([lanes, counts, *by_feature, factor, *by_slot])
    group.variances[0] = _FIRST_INTERCEPT
    return group


def start_late(group: Gaussians, lane: int, intercept: float) -> None:
    """Give a filter that has seen no rows the prior for the features that the others have seen."""
    seen = np.flatnonzero(group.scales[:, SCALE])
    group.variances[seen, lane] = 1 / (group.lanes[0].prior[lane] * group.scales[seen, SCALE] ** 2)
    group.means[0, lane] = group.held[0, lane] = intercept


def head_room(group: Gaussians, size: int, rounds: int) -> int:
    """Return how many of `size` coefficients the head may come to hold."""
    most = 0 if group.counts[0].closed else group.counts[0].room if rounds else MOST_DENSE_HEAD
    return min(max(int(group.counts[0].head), int(most)), size)


def common(group: Gaussians) -> dict[str, Any]:
    """Return views of what all filters have alike."""
    head = group.head[: group.counts[0].head]
    return {"counts": group.counts, "scales": group.scales, "origin": group.origin, "head": head}


def of_lane(group: Gaussians, lane: int) -> dict[str, Any]:
    """Return views of what one filter has for itself."""
    head = group.counts[0].head
    own = {name: group.lanes[name][:, lane] for name in ("prior", "forgetting", "drift", "kept")}
    own |= {"means": group.means[:, lane], "variances": group.variances[:, lane]}
    own |= {"held": group.held[:head, lane]}
    return own | {"factor": group.factor[: head * (head - 1) // 2, lane]}


@inline
def _factor_row(group: Gaussians, k: Any) -> Lanes:
    """Put U'x in `projected`, and return x'Px."""
    x, f, factor = group.head_row, group.projected, group.factor
    variance, pair = spread(0.0), 0
    for slot in range(group.counts[0].head):
        total = spread(x[slot])
        for i in range(slot):
            total += factor[np.uint64(pair + i)][k] * x[i]  # Unsigned: no test for wrapping round.
        f[slot][k] = total
        variance += group.variances[np.uint64(group.head[slot])][k] * total * total
        pair += slot
    return variance


@inline
def _condition_slot(
    group: Gaussians, k: Any, slot: int, precision: Lanes, total: Lanes, inverse: Lanes
) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """Update one entry of D. Return its column's two factors, and the next total and inverse."""
    variances, f = group.variances[np.uint64(group.head[slot])], group.projected[slot][k]
    moved, pull = variances[k] * f, precision * f
    grown = total + pull * moved
    following = 1.0 / grown
    variances[k] = variances[k] * total * following
    return moved, -pull * inverse, grown, following


@inline
def _condition(group: Gaussians, k: Any, precision: Lanes, step: Lanes) -> None:
    """Add `precision` x x' to the head's precision, and `step` P x to its mean."""
    gain, factor, head = group.gain, group.factor, group.counts[0].head
    total, inverse = spread(1.0), spread(1.0)
    if head % 2:
        gain[0][k], _, total, inverse = _condition_slot(group, k, 0, precision, total, inverse)
    for slot in range(head % 2, head, 2):  # Two columns share each load and store of the gain.
        moved, turn, total, inverse = _condition_slot(group, k, slot, precision, total, inverse)
        also, twist, total, inverse = _condition_slot(group, k, slot + 1, precision, total, inverse)
        pair = slot * (slot - 1) >> 1
        for i in range(slot):
            left, right = factor[np.uint64(pair + i)], factor[np.uint64(pair + slot + i)]
            first, second, before = left[k], right[k], gain[i][k]
            between = before + moved * first
            left[k], right[k] = first + turn * before, second + twist * between
            gain[i][k] = between + also * second
        corner = factor[np.uint64(pair + 2 * slot)]
        gain[np.uint64(slot)][k], gain[np.uint64(slot + 1)][k] = moved + also * corner[k], also
        corner[k] = corner[k] + twist * moved
    for slot in range(head):
        means = group.means[np.uint64(group.head[slot])]
        means[k] = means[k] + step * gain[slot][k]


@inline
def _is_far(number: float, scale: float) -> bool:
    return (abs(number) > FAR * scale) & (scale > 0.0)


@inline
def _lay_out(group: Gaussians, rows: FeatureRows, row: int) -> int:
    """Write a row to `head_row` and `row`, and return how many entries its tail has."""
    first, stop = span(rows, row)
    x, head, centred = group.row, group.counts[0].head, group.counts[0].centred
    group.head_row[0], n_tail = 1.0, 0
    is_dense = not len(rows.starts)
    for slot in range(1, head):
        own = np.uint64(group.head[slot])
        position = first + group.head[slot] - 1
        number = rows.values[np.uint64(position)] if is_dense and position < stop else 0.0
        group.head_row[slot] = number - group.origin[own]
    if is_dense and head == len(group.means):  # There is no tail.
        return 0
    for j in range(head, centred):
        x[j], group.tail[n_tail] = -group.origin[j], j
        n_tail += 1
    for position in range(first, stop):
        j, number = coefficient_at(rows, position, first), rows.values[position]
        place = group.scales[np.uint64(j), SLOT]
        if place:
            group.head_row[np.uint32(place)] = number - group.origin[np.uint64(j)]
        elif j < centred:
            x[j] = number - group.origin[j]
        elif number != 0.0:
            x[j], group.tail[n_tail] = number, j
            n_tail += 1
    return n_tail


@inline
def measure_inline(group: Gaussians, rows: FeatureRows, row: int, in_full: bool) -> None:
    """Make a row the current one, and work out its scores, and `in_full` their variances."""
    x, head, far = group.row, group.counts[0].head, False
    group.counts[0].in_tail = n_tail = _lay_out(group, rows, row)
    for k in blocks(WIDTH):
        score, variance = spread(0.0), spread(0.0)
        for j in group.tail[:n_tail]:
            score += group.means[j][k] * x[j]
            variance += group.variances[j][k] * x[j] * x[j]
            far |= _is_far(x[j], group.scales[j, SCALE])
        for slot in range(head):
            own = np.uint64(group.head[slot])
            score += group.means[own][k] * group.head_row[slot]
            far |= _is_far(group.head_row[slot], group.scales[own, SCALE])
        group.counts[0].far = far
        group.lanes[0].score[k] = score
        group.lanes[0].tail_variance[k] = variance
        if in_full:
            group.lanes[0].head_variance[k] = _factor_row(group, k)


@called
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


@called
def add_prior(group: Gaussians, j: int, squared_scale: float, only_faded: bool) -> None:
    """Observe that coefficient `j` is 0. In the head this overwrites the current row."""
    for k in blocks(WIDTH):
        added = group.lanes[0].prior[k] * squared_scale
        if only_faded:
            added = added * (1.0 - group.lanes[0].kept[k])
        if not group.scales[j, SLOT]:
            kept = 1.0 / (1.0 + added * group.variances[j][k])
            group.means[j][k] = group.means[j][k] * kept
            group.variances[j][k] = group.variances[j][k] * kept
        else:
            for slot in range(group.counts[0].head):
                group.head_row[slot] = 1.0 if slot == group.scales[j, SLOT] else 0.0
            step = -added * group.means[j][k] / (1.0 + added * _factor_row(group, k))
            _condition(group, k, added, step)


@inline
def _inflation(group: Gaussians, k: Any) -> Lanes:
    """The more coefficients there are, the longer a memory it takes to estimate them."""
    return 1.0 + group.lanes[0].forgetting[k] * (1.0 / (group.counts[0].active + 4))


@inline
def observe(group: Gaussians, k: Any, precision: Lanes, step: Lanes) -> None:
    """Learn the measured row: add `precision` along it, and move the mean by `step` P x."""
    lanes, in_tail = group.lanes[0], group.counts[0].in_tail
    beside_tail = precision / (1.0 + precision * lanes.tail_variance[k]) if in_tail else precision
    _condition(group, k, beside_tail, step)
    if not in_tail:
        return
    shrink = beside_tail / (1.0 + beside_tail * lanes.head_variance[k])
    inflation, widest = _inflation(group, k), 1.0 / lanes.prior[k]
    for j in group.tail[:in_tail]:
        if group.scales[j, SCALE]:
            gain = group.variances[j][k] * group.row[j]
            group.means[j][k] = group.means[j][k] + step * gain
            kept = inflation * (1.0 - minimum(shrink * gain * group.row[j], 1.0 - 1e-12))
            ceiling = widest * (1.0 / group.scales[j, SCALE] ** 2)
            group.variances[j][k] = minimum(group.variances[j][k] * kept, ceiling)


@inline
def recentre(group: Gaussians, k: Any, rounds: int) -> None:
    """Move a dense tail's origin to its running mean; variances alone cannot learn an offset."""
    for j in range(group.counts[0].head, group.counts[0].centred):
        limit = FASTEST_GROWTH * group.scales[j, SCALE]
        shift = min(max(group.row[j], -limit), limit) / (rounds + 1)
        group.origin[j] += shift
        group.means[0][k] = group.means[0][k] + group.means[j][k] * shift
        group.held[0][k] = group.held[0][k] + group.means[j][k] * shift


@inline
def forget(group: Gaussians, k: Any) -> None:
    """Widen the head's posterior, as each member's forgetting and drift say."""
    lanes, inflation = group.lanes[0], _inflation(group, k)
    head = group.head[: group.counts[0].head]
    for j in head:
        group.variances[np.uint64(j)][k] = group.variances[np.uint64(j)][k] * inflation
    group.variances[0][k] = minimum(group.variances[0][k] + lanes.drift[k], _WIDEST_INTERCEPT)
    lanes.kept[k] = lanes.kept[k] / inflation
    group.counts[0].since_top_up += 1
    if group.counts[0].since_top_up > _TOP_UP_PERIOD * group.counts[0].active:
        for j in head:
            if group.scales[j, SCALE]:
                add_prior(group, j, group.scales[j, SCALE] ** 2, True)
        group.counts[0].since_top_up = 0
        lanes.kept[k] = spread(1.0)
