"""A bank of eight Gaussian learners, one in each SIMD lane.

Each member is exponential weights with a Gaussian prior on a quadratic model of the loss, which
makes it a Kalman filter. The first features, the head, share a full covariance U D U' (Bierman's
form, which cannot lose positivity) and are measured from the first row. The rest, the tail, have a
variance each and cost time only where they are not 0; if the first row is dense, they are centred
instead.

A feature's prior precision follows the square of its largest value so far, so its unit does not
matter. Raising that precision is one more observation: "this coefficient is 0".
Members that forget get the faded part of their prior back in the same way; without it their
variance would wind up wherever the data say nothing.
"""

from typing import Any, NamedTuple

from hedgerow.learning.rows import Rows, coefficient_at, span
from hedgerow.numerics.arrays import Floats, Ints
from hedgerow.numerics.jit import inline, routine
from hedgerow.numerics.lanes import WIDTH, Lanes, blocks, minimum, prefetch, spread

MOST_HEAD = 129  # With the intercept.
MOST_DENSE_HEAD = 401  # If the first row is mostly non-zero, sparsity would save little.

# Rows of `members`.
PRIOR, FORGETTING, DRIFT, WEIGHT, KEPT = range(5)
SCORE, ADVICE, HEAD_VARIANCE, TAIL_VARIANCE, N_FIELDS = range(5, 10)  # Of the current row.
# Columns of `scales`.
SCALE, SIGHTINGS = range(2)
# Entries of `counts`.
HEAD, CENTRED, CLOSED, ROUNDS, ACTIVE, SINCE_TOP_UP, TAIL, N_COUNTS = range(8)

_SMALLEST = 1e-120  # Its inverse square is still finite.
_NOTICED_GROWTH = 1.3137  # No ratio of small whole numbers, so rounding cannot tip the test.
_FASTEST_GROWTH = 1.7  # Per row, so that one wild value cannot pin a coefficient to 0.
_TOP_UP_PERIOD = 4  # Rounds per feature, so that topping up adds a quarter to the cost.
_WIDEST_INTERCEPT = 100.0


class Bank(NamedTuple):
    members: Floats  # (fields, lanes): settings, and the current row's results.
    means: Floats  # (coefficients, lanes)
    variances: Floats  # (coefficients, lanes): D in the head; 0 until a feature has varied.
    scales: Floats  # (coefficients, 2)
    factor: Floats  # (pairs, lanes): U above its diagonal, column by column.
    origin: Floats  # (coefficients,): 0 beyond the centred ones.
    row: Floats  # (coefficients,): the current row, measured from the origin.
    tail: Ints  # Which entries of `row` belong to the current row's tail.
    work: Floats  # (2, head, lanes): U'x and the gain.
    counts: Ints
    numbers: Floats  # Those of the mixture.
    race: Floats  # Between the mixture and member 0.


@routine
def admit(bank: Bank, rows: Rows, row: int) -> None:
    """Let a row's new features into the head, until a row comes that does not fit."""
    start, stop = span(rows, row)
    counts, reach, filled = bank.counts, 1, 0
    for position in range(start, stop):
        if rows.values[position] != 0.0:
            reach = max(reach, coefficient_at(rows, position, start) + 1)
            filled += 1
    dense_start = counts[ROUNDS] == 0 and reach <= 2 * filled
    if reach <= (MOST_DENSE_HEAD if dense_start else MOST_HEAD):
        counts[HEAD] = max(counts[HEAD], reach)
    elif reach > counts[HEAD]:
        counts[CLOSED] = 1
    counts[CENTRED] = reach if dense_start else counts[HEAD]
    if counts[ROUNDS] == 0:
        for position in range(start, stop):
            j = coefficient_at(rows, position, start)
            if j < counts[CENTRED]:
                bank.origin[j] = rows.values[position]


@inline
def _factor_row(bank: Bank, k: Any) -> Lanes:
    """Put U'x in `work`, and return x'Px."""
    x, f = bank.row, bank.work[0]
    variance, pair = spread(0.0), 0
    for j in range(bank.counts[HEAD]):
        column = bank.factor[pair : pair + j]
        total = spread(x[j])
        for i in range(len(column)):
            total += column[i][k] * x[i]
        f[j][k] = total
        variance += bank.variances[j][k] * total * total
        pair += j
    return variance


@inline
def _condition(bank: Bank, k: Any, precision: Lanes, step: Lanes) -> None:
    """Add `precision` x x' to the head's precision, and `step` P x to its mean."""
    f, gain = bank.work[0], bank.work[1]
    total, inverse, pair = spread(1.0), spread(1.0), 0
    for j in range(bank.counts[HEAD]):
        column = bank.factor[pair : pair + j]
        moved = bank.variances[j][k] * f[j][k]
        turn = -precision * f[j][k] * inverse
        grown = total + precision * f[j][k] * moved
        inverse = 1.0 / grown
        bank.variances[j][k] = bank.variances[j][k] * total * inverse
        total = grown
        for i in range(len(column)):
            turned = column[i][k] + turn * gain[i][k]
            gain[i][k] = gain[i][k] + moved * column[i][k]
            column[i][k] = turned
        gain[j][k] = moved
        pair += j
    for j in range(bank.counts[HEAD]):
        bank.means[j][k] = bank.means[j][k] + step * gain[j][k]


@inline
def measure_inline(bank: Bank, rows: Rows, row: int, in_full: bool) -> None:
    """Take up a row, and work out each member's score for it, and `in_full` its variance."""
    start, stop = span(rows, row)
    x, head, centred = bank.row, bank.counts[HEAD], bank.counts[CENTRED]
    for j in range(centred):
        x[j] = -bank.origin[j]
    x[0], n_tail = 1.0, centred - head
    for j in range(head, centred):
        bank.tail[j - head] = j
    for position in range(start, stop):
        j, number = coefficient_at(rows, position, start), rows.values[position]
        if j < centred:
            x[j] = number - bank.origin[j]
        elif number != 0.0:
            x[j], bank.tail[n_tail] = number, j
            n_tail += 1
    bank.counts[TAIL] = n_tail
    for k in blocks(WIDTH):
        score, variance = spread(0.0), spread(0.0)
        for j in bank.tail[:n_tail]:
            score += bank.means[j][k] * x[j]
            variance += bank.variances[j][k] * x[j] * x[j]
        for j in range(head):
            score += bank.means[j][k] * x[j]
        bank.members[SCORE][k] = score
        bank.members[TAIL_VARIANCE][k] = variance
        if in_full:
            bank.members[HEAD_VARIANCE][k] = _factor_row(bank, k)


@routine
def measure(bank: Bank, rows: Rows, row: int, in_full: bool) -> None:
    """For the rare places. A call copies all of the bank's fields, which a usual row is spared."""
    measure_inline(bank, rows, row, in_full)


@inline
def look_ahead(bank: Bank, rows: Rows, row: int) -> None:
    """Start to fetch a sparse row's coefficients from memory."""
    for column in rows.columns[rows.starts[row] : rows.starts[row + 1]]:
        for k in blocks(WIDTH):
            prefetch(bank.means[1 + column], k)
            prefetch(bank.variances[1 + column], k)
            prefetch(bank.scales[1 + column], k)


@routine
def _add_prior(bank: Bank, j: int, squared_scale: float, only_faded: bool) -> None:
    for k in blocks(WIDTH):
        added = bank.members[PRIOR][k] * squared_scale
        if only_faded:
            added = added * (1.0 - bank.members[KEPT][k])
        if j >= bank.counts[HEAD]:
            kept = 1.0 / (1.0 + added * bank.variances[j][k])
            bank.means[j][k] = bank.means[j][k] * kept
            bank.variances[j][k] = bank.variances[j][k] * kept
        else:
            for i in range(bank.counts[HEAD]):
                bank.row[i] = 1.0 if i == j else 0.0
            step = -added * bank.means[j][k] / (1.0 + added * _factor_row(bank, k))
            _condition(bank, k, added, step)


@routine
def _tighten(bank: Bank, j: int, size: float) -> None:
    """Raise the prior precision of coefficient `j` to suit a value of this size."""
    old = bank.scales[j, SCALE]
    new = size if bank.scales[j, SIGHTINGS] < 8 else min(size, _FASTEST_GROWTH * old)
    bank.scales[j, SCALE] = new
    if old:
        _add_prior(bank, j, new * new - old * old, False)
        return
    bank.counts[ACTIVE] += j < bank.counts[CENTRED]
    for k in blocks(WIDTH):
        bank.variances[j][k] = 1.0 / (bank.members[PRIOR][k] * (new * new))


@inline
def _notice(bank: Bank, j: int, size: float) -> bool:
    if size < _SMALLEST:
        return False
    grown = size > _NOTICED_GROWTH * bank.scales[j, SCALE]
    if grown:
        _tighten(bank, j, size)
    bank.scales[j, SIGHTINGS] += 1.0
    return grown  # type: ignore[no-any-return]


@inline
def rescale(bank: Bank, rows: Rows, row: int) -> None:
    """Fit the prior to the row that was just measured."""
    changed = False
    for j in range(1, bank.counts[HEAD]):
        if _notice(bank, j, abs(bank.row[j])):
            measure(bank, rows, row, True)
    for j in bank.tail[: bank.counts[TAIL]]:
        changed |= _notice(bank, j, abs(bank.row[j]))
    if changed:
        measure(bank, rows, row, True)


@inline
def _inflation(bank: Bank, k: Any) -> Lanes:
    """The more coefficients there are, the longer a memory it takes to estimate them."""
    return 1.0 + bank.members[FORGETTING][k] * (1.0 / (bank.counts[ACTIVE] + 4))


@inline
def observe(bank: Bank, k: Any, precision: Lanes, step: Lanes) -> None:
    """Learn the measured row: add `precision` along it, and move the mean by `step` P x."""
    members = bank.members
    beside_tail = precision / (1.0 + precision * members[TAIL_VARIANCE][k])
    _condition(bank, k, beside_tail, step)
    if not bank.counts[TAIL]:
        return
    shrink = beside_tail / (1.0 + beside_tail * members[HEAD_VARIANCE][k])
    inflation, widest = _inflation(bank, k), 1.0 / members[PRIOR][k]
    for j in bank.tail[: bank.counts[TAIL]]:
        if bank.scales[j, SCALE]:
            gain = bank.variances[j][k] * bank.row[j]
            bank.means[j][k] = bank.means[j][k] + step * gain
            kept = inflation * (1.0 - minimum(shrink * gain * bank.row[j], 1.0 - 1e-12))
            ceiling = widest * (1.0 / bank.scales[j, SCALE] ** 2)
            bank.variances[j][k] = minimum(bank.variances[j][k] * kept, ceiling)


@inline
def recentre(bank: Bank, k: Any) -> None:
    """Move a dense tail's origin to its running mean; variances alone cannot learn an offset."""
    share, intercept = 1.0 / (bank.counts[ROUNDS] + 1), bank.means[0][k]
    for j in range(bank.counts[HEAD], bank.counts[CENTRED]):
        limit = _FASTEST_GROWTH * bank.scales[j, SCALE]
        shift = share * min(max(bank.row[j], -limit), limit)
        bank.origin[j] += shift
        intercept = intercept + bank.means[j][k] * shift
    bank.means[0][k] = intercept


@inline
def forget(bank: Bank, k: Any) -> None:
    """Widen the head's posterior, as each member's forgetting and drift say."""
    members, inflation = bank.members, _inflation(bank, k)
    for j in range(bank.counts[HEAD]):
        bank.variances[j][k] = bank.variances[j][k] * inflation
    bank.variances[0][k] = minimum(bank.variances[0][k] + members[DRIFT][k], _WIDEST_INTERCEPT)
    members[KEPT][k] = members[KEPT][k] / inflation
    bank.counts[SINCE_TOP_UP] += 1
    if bank.counts[SINCE_TOP_UP] > _TOP_UP_PERIOD * bank.counts[ACTIVE]:
        for j in range(1, bank.counts[HEAD]):
            if bank.scales[j, SCALE]:
                _add_prior(bank, j, bank.scales[j, SCALE] ** 2, True)
        bank.counts[SINCE_TOP_UP] = 0
        members[KEPT][k] = spread(1.0)
