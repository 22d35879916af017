"""Project points onto the flows of a network, in binary relative entropy.

The projection adds to each edge's logit the difference of two node potentials. Newton's method
finds them. Its Hessian is the network's Laplacian, which is banded when the nodes are in
topological order. Here a lane is a learning rate, so eight projections run at once.
"""

from typing import Any

from hedgerow.numerics.jit import inline
from hedgerow.numerics.lanes import any_lane, maximum, spread, where
from hedgerow.numerics.special import exp, log

_TOLERANCE = 1e-12
_RIDGE = 1e-13


@inline
def _measure(state: Any, i: Any) -> bool:
    """Write the points, each node's shortfall and the Laplacian. Tell if any flow is off."""
    ground = len(state.supply) - 1
    for node in range(ground + 1):
        state.shortfall[node][i] = state.supply[node]
        for offset in range(state.band.shape[1]):
            state.band[node, offset][i] = 0.0
    for e in range(len(state.logit)):
        tail, head, logit = int(state.tail[e]), int(state.head[e]), state.logit[e][i]
        odds = exp(-abs(logit))
        likelier = 1.0 / (1.0 + odds)
        flow = where(logit > 0.0, likelier, odds * likelier)
        curvature = odds * likelier * likelier
        state.point[e][i] = flow
        state.shortfall[tail][i] -= flow
        state.band[tail, 0][i] += curvature
        if head < ground:
            state.shortfall[head][i] += flow
            state.band[head, 0][i] += curvature
            state.band[tail, head - tail][i] -= curvature
    worst = spread(0.0)
    for node in range(ground):
        worst = maximum(abs(state.shortfall[node][i]), worst)
    return any_lane(worst > _TOLERANCE * max(state.supply[0], 1.0))


@inline
def _solve(band: Any, vector: Any, i: Any) -> None:
    """Overwrite `vector` with the solution of the banded system, by Gaussian elimination."""
    ground, width = len(band) - 1, band.shape[1]
    for node in range(ground):
        inverse = 1.0 / (maximum(band[node, 0][i], 0.0) + _RIDGE)
        band[node, 0][i] = inverse
        reach = min(width, ground - node)
        for offset in range(1, reach):
            multiple = band[node, offset][i] * inverse
            vector[node + offset][i] -= multiple * vector[node][i]
            for column in range(offset, reach):
                band[node + offset, column - offset][i] -= multiple * band[node, column][i]
    vector[ground][i] = 0.0
    for node in range(ground - 1, -1, -1):
        rest = vector[node][i]
        for offset in range(1, min(width, ground - node)):
            rest = rest - band[node, offset][i] * vector[node + offset][i]
        vector[node][i] = rest * band[node, 0][i]


@inline
def project(state: Any, i: Any) -> None:
    """Move `state.logit` into the hull for the rates of block `i`, and write `state.point`."""
    potential = state.shortfall
    for _ in range(10_000):
        if not _measure(state, i):
            return
        _solve(state.band, potential, i)
        longest = spread(1.0)
        for e in range(len(state.logit)):
            move = potential[int(state.tail[e])][i] - potential[int(state.head[e])][i]
            longest = maximum(abs(move), longest)
        # The third derivative is at most the second, so this step descends with no line search.
        length = where(longest > 1.0, log(1.0 + longest) / longest, 1.0)
        for e in range(len(state.logit)):
            move = potential[int(state.tail[e])][i] - potential[int(state.head[e])][i]
            state.logit[e][i] += length * move
