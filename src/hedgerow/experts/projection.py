"""Project points onto the flows of a network, in binary relative entropy.

The projection adds to each edge's logit the difference of two node potentials. Newton's method
finds them. Its Hessian is the network's Laplacian, which is banded when the nodes are in
topological order. Here a lane is a learning rate, so eight projections run at once.
"""

from typing import Any

import numpy as np

from hedgerow.numerics.arrays import Ints
from hedgerow.numerics.jit import inline
from hedgerow.numerics.lanes import any_lane, maximum, spread, where
from hedgerow.numerics.special import exp, log

_TOLERANCE = 1e-12
_RIDGE = 1e-13


def envelope(tail: Ints, head: Ints, n_nodes: int) -> Ints:
    """Return how many entries of each node's row, from the diagonal on, elimination can fill."""
    nodes = np.arange(n_nodes)
    farthest = nodes.copy()
    np.maximum.at(farthest, tail, np.where(head < n_nodes - 1, head, tail))
    return np.maximum.accumulate(farthest) - nodes + 1


@inline
def _measure(state: Any, i: Any) -> bool:
    """Write the points, each node's shortfall and the Laplacian. Tell if any flow is off."""
    ground = len(state.supply) - 1
    for node in range(ground + 1):
        state.shortfall[node][i] = state.supply[node]
        for offset in range(int(state.reach[node])):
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
def _solve(band: Any, reaches: Any, vector: Any, i: Any) -> None:
    """Overwrite `vector` with the solution of the banded system, by Gaussian elimination."""
    ground = len(band) - 1
    for node in range(ground):
        inverse = 1.0 / (maximum(band[node, 0][i], 0.0) + _RIDGE)
        band[node, 0][i] = inverse
        row, reach = band[node], int(reaches[node])
        for offset in range(1, reach):
            multiple, below = row[offset][i] * inverse, band[node + offset]
            vector[node + offset][i] -= multiple * vector[node][i]
            for column in range(offset, reach):
                below[column - offset][i] -= multiple * row[column][i]
    vector[ground][i] = 0.0
    for node in range(ground - 1, -1, -1):
        rest = vector[node][i]
        for offset in range(1, int(reaches[node])):
            rest = rest - band[node, offset][i] * vector[node + offset][i]
        vector[node][i] = rest * band[node, 0][i]


@inline
def project(state: Any, i: Any) -> None:
    """Move `state.logit` into the hull for the rates of block `i`, and write `state.point`."""
    potential = state.shortfall
    for _ in range(10_000):
        if not _measure(state, i):
            return
        _solve(state.band, state.reach, potential, i)
        longest = spread(1.0)
        for e in range(len(state.logit)):
            move = potential[int(state.tail[e])][i] - potential[int(state.head[e])][i]
            longest = maximum(abs(move), longest)
        # The third derivative is at most the second, so this step descends with no line search.
        length = where(longest > 1.0, log(1.0 + longest) / longest, 1.0)
        for e in range(len(state.logit)):
            move = potential[int(state.tail[e])][i] - potential[int(state.head[e])][i]
            state.logit[e][i] += length * move
