"""What a convex learner tells the driver, and the one loop that serves them all.

A learner's state is a named tuple. One whose only fields are `table` and `numbers` treats each
column of its table alike and starts from zeros, so it can be run on just the columns that a sparse
gradient touches.
"""

from typing import Any, NamedTuple

from hedgerow.domains.region import Region
from hedgerow.numerics.arrays import Floats, Ints
from hedgerow.numerics.jit import generic, inline
from hedgerow.numerics.lanes import any_lane, blocks, lane_sum, spread, where
from hedgerow.numerics.rank_one import set_multiple
from hedgerow.numerics.reductions import dot

LARGEST_GRADIENT = 1e120
LARGEST_POINT = 1e150
# Many bounds can be met exactly, so each allows this share of its terms for rounding.
SLACK = 1e-13

# Why the loop stopped.
DONE, DIVERGED, NOT_FINITE, BAD_CONTEXT, REFUSED = range(5)
# Entries of the cursor, and values of its stage.
ROUND, STAGE = range(2)
IDLE, READY = range(2)


@generic
def propose(state: Any, region: Region, point: Floats) -> None:
    """Write the point to play. Only scratch space may change, so asking twice does no harm."""
    raise NotImplementedError(f"no propose is registered for {type(state).__name__}")


@generic
def absorb(state: Any, region: Region, point: Floats, gradient: Floats) -> bool:
    """Learn a round. Return False, having changed nothing, if the gradient is not allowed."""
    raise NotImplementedError(f"no absorb is registered for {type(state).__name__}")


@generic
def absorb_along(
    state: Any, region: Region, point: Floats, slope: float, square: float, spare: Floats
) -> bool:
    """Learn the gradient `slope` x, where x is the region's context and `square` is x . x."""
    set_multiple(spare, slope, region.context[: len(spare)])
    return absorb(state, region, point, spare)  # type: ignore[no-any-return]


class GradientRounds(NamedTuple):
    gradients: Floats
    contexts: Floats  # (rounds, dim), or (0, 0) for a learner that takes none.
    points: Floats  # Output.


class GradientTally(NamedTuple):
    point: Floats  # The one to play next.
    sums: Floats  # The sum of the gradients, then of their inner products with the points.
    sizes: Floats  # The same sums of absolute values, which scale the rounding errors.
    cursor: Ints


@inline
def within(vector: Floats, limit: float) -> bool:
    faults = spread(0.0)
    for k in blocks(len(vector)):
        faults = faults + where(abs(vector[k]) <= limit, 0.0, 1.0)
    return not any_lane(faults > 0.0)


@inline
def multiple_of(gradient: Floats, x: Floats) -> tuple[float, bool]:
    """Return the s that brings s x closest to the gradient, and whether the two agree."""
    length, along = dot(x, x), dot(gradient, x)
    multiple = along / length if length else 0.0
    return multiple, multiple * along >= (1 - 1e-9) * dot(gradient, gradient)


@inline
def record(tally: GradientTally, gradient: Floats, played: Floats) -> None:
    paid, size = spread(0.0), spread(0.0)
    for k in blocks(len(gradient)):
        g, w = gradient[k], tally.point[k]
        played[k] = w
        tally.sums[k] += g
        tally.sizes[k] += abs(g)
        paid, size = paid + g * w, size + abs(g * w)
    tally.sums[len(gradient)] += lane_sum(paid)
    tally.sizes[len(gradient)] += lane_sum(size)


def play(
    state: Any, region: Region, rounds: GradientRounds, tally: GradientTally, first: int
) -> int:
    """Play the rounds from `first` on, then propose the next point if that can be done."""
    point, cursor = tally.point, tally.cursor
    for t in range(first, len(rounds.gradients) + 1):
        cursor[ROUND] = t
        if cursor[STAGE] != READY:
            if rounds.contexts.shape[1]:
                if t >= len(rounds.contexts):
                    break
                set_multiple(region.context, 1.0, rounds.contexts[t])
                if not within(region.context, LARGEST_POINT):
                    return BAD_CONTEXT
            propose(state, region, point)
            if not within(point, LARGEST_POINT):
                return DIVERGED
            cursor[STAGE] = READY
        if t < len(rounds.gradients):
            gradient = rounds.gradients[t]
            if not within(gradient, LARGEST_GRADIENT):
                return NOT_FINITE
            if not absorb(state, region, point, gradient):
                return REFUSED
            record(tally, gradient, rounds.points[t])
            cursor[STAGE] = IDLE
    return DONE
