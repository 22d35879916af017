"""Project points onto the flows of a network, in binary relative entropy.

The projection adds to each edge's log odds the difference of two node potentials. Newton's method
finds them. Its Hessian is the network's Laplacian, which is banded when the nodes are in
topological order. Here a lane is a learning rate, so eight projections run at once.
"""

from typing import Any

import numpy as np

from hedgerow.numerics.arrays import Ints
from hedgerow.numerics.jit import inline
from hedgerow.numerics.lanes import Lanes, lane_max, maximum, minimum, spread, where
from hedgerow.numerics.special import exp, log, small_exp

_TOLERANCE = 1e-12
_RIDGE = 1e-13
_LONGEST_ODDS = 1e150
# In a band this wide, elimination costs so much that it is not redone so near to the solution.
_WIDE, _NEAR = 10, 1e-3


def envelope(tail: Ints, head: Ints, n_nodes: int) -> Ints:
    """Return how many entries of each node's row, from the diagonal on, elimination can fill."""
    nodes = np.arange(n_nodes)
    farthest = nodes.copy()
    np.maximum.at(farthest, tail, np.where(head < n_nodes - 1, head, tail))
    return np.maximum.accumulate(farthest) - nodes + 1


def run_ends(tail: Ints, head: Ints) -> Ints:
    """Return where each edge's run of parallel edges ends. For sets, all are one run."""
    changes = np.flatnonzero(np.diff(tail) | np.diff(head)) + 1
    return np.append(changes, len(tail))[np.searchsorted(changes, np.arange(len(tail)), "right")]


@inline
def finite_odds(odds: Lanes) -> Lanes:
    return minimum(maximum(odds, 1.0 / _LONGEST_ODDS), _LONGEST_ODDS)


@inline
def _measure(state: Any, i: Any, laplacian: bool) -> float:
    """Write the points, the nodes' shortfalls and perhaps the Laplacian. Return the worst one."""
    ground, first = len(state.supply) - 1, 0
    for node in range(ground + 1):
        state.shortfall[node][i] = state.supply[node]
        for offset in range(int(state.reach[node]) if laplacian else 0):
            state.band[node, offset][i] = 0.0
    while first < len(state.odds):
        tail, head = int(state.tail[first]), int(state.head[first])
        flow, curvature = spread(0.0), spread(0.0)
        for e in range(first, int(state.run_end[first])):
            unused = 1.0 / (1.0 + state.odds[e][i])
            used = state.odds[e][i] * unused
            state.point[e][i] = used
            flow, curvature = flow + used, curvature + used * unused
        first = int(state.run_end[first])
        state.shortfall[tail][i] -= flow
        state.shortfall[head][i] += flow
        if laplacian:
            state.band[tail, 0][i] += curvature
            if head < ground:
                state.band[head, 0][i] += curvature
                state.band[tail, head - tail][i] -= curvature
    worst = spread(0.0)
    for node in range(ground):
        worst = maximum(abs(state.shortfall[node][i]), worst)
    return lane_max(worst)


@inline
def _eliminate(band: Any, reaches: Any, i: Any) -> None:
    """Make the banded matrix triangular, with the inverse pivots on its diagonal."""
    for node in range(len(band) - 1):
        inverse = 1.0 / (maximum(band[node, 0][i], 0.0) + _RIDGE)
        band[node, 0][i] = inverse
        row, reach = band[node], int(reaches[node])
        for offset in range(1, reach, 2):  # Two rows share each load.
            rest, upper, multiple = row[offset:reach], band[node + offset], row[offset][i] * inverse
            upper[0][i] -= multiple * rest[0][i]
            if len(rest) > 1:
                lower, second = band[node + offset + 1], rest[1][i] * inverse
                for column in range(len(rest) - 1):
                    entry = rest[column + 1][i]
                    upper[column + 1][i] -= multiple * entry
                    lower[column][i] -= second * entry


@inline
def _solve(band: Any, reaches: Any, vector: Any, i: Any) -> None:
    """Overwrite `vector` with the solution of the eliminated system."""
    ground = len(band) - 1
    for node in range(ground):
        row, below, share = band[node], vector[node:], vector[node][i] * band[node, 0][i]
        for offset in range(1, int(reaches[node])):
            below[offset][i] -= share * row[offset][i]
    vector[ground][i] = 0.0
    for node in range(ground - 1, -1, -1):
        row, below, rest = band[node], vector[node:], vector[node][i]
        for offset in range(int(reaches[node]) - 1, 0, -1):  # The newest entry is needed last.
            rest = rest - row[offset][i] * below[offset][i]
        vector[node][i] = rest * row[0][i]


@inline
def _move(state: Any, i: Any) -> None:
    """Step along the potentials in `shortfall`."""
    potential, longest, first = state.shortfall, spread(0.0), 0
    while first < len(state.odds):
        move = potential[int(state.tail[first])][i] - potential[int(state.head[first])][i]
        longest, first = maximum(abs(move), longest), int(state.run_end[first])
    reach, length, first = lane_max(longest), spread(1.0), 0
    if reach > 1.0:
        # The third derivative is at most the second, so this step descends with no line search.
        length = where(longest > 1.0, log(1.0 + longest) / maximum(longest, 1.0), 1.0)
    while first < len(state.odds):
        move = potential[int(state.tail[first])][i] - potential[int(state.head[first])][i]
        factor = small_exp(move, reach) if reach <= 0.75 else exp(length * move)
        for e in range(first, int(state.run_end[first])):
            state.odds[e][i] = finite_odds(state.odds[e][i] * factor)
        first = int(state.run_end[first])


@inline
def project(state: Any, i: Any) -> None:
    """Move `state.odds` into the hull for the rates of block `i`, and write `state.point`."""
    afresh, before = True, np.inf
    for _ in range(10_000):
        off = _measure(state, i, afresh)
        if not off > _TOLERANCE * max(state.supply[0], 1.0):
            return
        if afresh:
            _eliminate(state.band, state.reach, i)
        if afresh or off < before:
            _solve(state.band, state.reach, state.shortfall, i)
            _move(state, i)
        afresh = off > min(_NEAR, before / 30) or state.band.shape[1] < _WIDE
        before = off
