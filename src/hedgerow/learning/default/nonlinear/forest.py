"""Random trees that grow with the rows, each under exponential weights over all of its prunings.

A pruning stops at some nodes and predicts their means. If the prior stops at each node
independently, so does the posterior, and a row changes it only along that row's path:

    likelihood(node) = stop * its own + (1 - stop) * likelihood(child),    stop *= its own / that

So the mean over all prunings is exact, in time linear in the depth (Mourtada, Gaiffas and Scornet,
2021). A little is shared back in each round, so that the best pruning may change.

A leaf splits once it has a few recent rows. One random fraction gives each column a threshold
within those rows, and the best column wins, so neither units nor the order of columns matter. Some
trees start again when they are full, and the others keep their shape.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from hedgerow.learning.default.nonlinear.recent import LENGTH, RecentRows, fraction
from hedgerow.learning.levels import NOMINAL
from hedgerow.numerics.arrays import Floats, Ints, aligned_zeros
from hedgerow.numerics.jit import called, inline
from hedgerow.numerics.lanes import WIDTH, blocks, minimum
from hedgerow.numerics.special import exp

MOST_NODES = 1024  # Of a tree.
# A node's fields. CHILD is the first of two, or 0. LATEST is 1 + the number of a leaf's latest row,
# and WAITING counts its rows towards a split. MEANS has one entry per output.
SLOT, THRESHOLD, CHILD, STOP, WEIGHT, LATEST, WAITING, MEANS = range(8)
_DEEPEST = 39  # A path then fills whole blocks.
_SPLIT_SIZES = (5, 8, 12)  # Trees take turns.
_MOST_EXAMINED = 32  # Rows of a leaf.
_FIRST_STOP, _SHARE = 0.3, 1e-4
_MATURE = 512.0  # A tree that has started again has its full say after so many rows.
_WINDOW = 200
_LAST = LENGTH - 1  # A mask that gives a row's place.
_RAREST = 1e-12  # A share that is found by subtraction is not trusted below this.
_TWINS = 64  # Columns that have moved alike for so many rows can stand in for each other.


class Forest(NamedTuple):
    shares: bool  # Whether the goals are a class's indicators, and the loss logarithmic.
    centred: bool  # Whether the goals are errors, whose mean starts at 0.
    nodes: Floats  # (nodes, trees, fields)
    held: Floats  # The same, a while ago.
    sizes: Ints  # (2, trees): how many nodes each has beside its root, and each that is held.
    earlier: Ints  # (LENGTH, trees): 1 + the number of the row before, in the same leaf.
    goals: Floats  # (LENGTH, outputs)
    noise: Floats  # One number: the recent mean squared error.
    path: Ints  # The rest is work space.
    losses: Floats
    picked: Ints


def start(n_trees: int, n_outputs: int, shares: bool, centred: bool) -> Forest:
    nodes, held = (aligned_zeros((MOST_NODES, n_trees, MEANS + n_outputs)) for _ in range(2))
    sizes, earlier = np.zeros((2, n_trees), np.int64), np.zeros((LENGTH, n_trees), np.int64)
    learned = nodes, held, sizes, earlier, np.zeros((LENGTH, n_outputs)), np.zeros(1)
    path, picked = np.zeros(_DEEPEST + 1, np.int64), np.zeros(_MOST_EXAMINED, np.int64)
    work = path, np.zeros(len(path)), picked
    return Forest(shares, centred, *learned, *work)


@inline
def _goes_right(form: int, value: float, threshold: float) -> bool:
    return value == threshold if form == NOMINAL else value > threshold


@inline
def _descend(forest: Forest, nodes: Floats, recent: RecentRows, tree: int) -> int:
    """Note the current row's path, and return its length."""
    number = depth = 0
    while depth <= _DEEPEST:
        node = nodes[np.uint64(number), tree]
        forest.path[depth], depth = number, depth + 1
        if not node[CHILD]:
            break
        slot = np.uint32(node[SLOT])  # Unsigned: no test for wrapping round.
        number = int(node[CHILD]) + _goes_right(
            recent.forms[slot], recent.row[slot], node[THRESHOLD]
        )
    return depth


@inline
def _first_estimate(forest: Forest, root: Floats, c: int) -> Any:
    return 1 / forest.goals.shape[1] if forest.shares else root[MEANS + c] * (not forest.centred)


@inline
def _refined(estimate: float, node: Floats, c: int) -> Any:
    """Turn the parent's estimate into this node's: the parent counts as one more row."""
    return node[MEANS + c] + (estimate - node[MEANS + c]) * (1.0 / (node[WEIGHT] + 1.0))


@inline
def _free_outputs(forest: Forest) -> int:
    """Of two classes, the second's share or error follows from the first's."""
    return 1 if forest.goals.shape[1] == 2 else forest.goals.shape[1]


@inline
def _complete(forest: Forest, out: Floats) -> None:
    if len(out) == 2:
        out[1] = max(1.0 - out[0], _RAREST) if forest.shares else -out[0]
        out[0] = max(out[0], _RAREST) if forest.shares else out[0]


@called
def forecast(forest: Forest, nodes: Floats, recent: RecentRows, out: Floats) -> None:
    """Write the mean over trees and prunings, by `nodes`: the forest's own, or those it holds."""
    total = 0.0
    for c in range(len(out)):
        out[c] = 0.0
    for tree in range(forest.sizes.shape[1]):
        length, say = (
            _descend(forest, nodes, recent, tree),
            min(nodes[0, tree, WEIGHT] + 1, _MATURE),
        )
        total += say
        for c in range(_free_outputs(forest)):
            estimate, left, mean = _first_estimate(forest, nodes[0, tree], c), say, 0.0
            for k in range(length):
                node = nodes[np.uint64(forest.path[k]), tree]
                estimate, stopping = _refined(estimate, node, c), left * node[STOP]
                mean, left = mean + stopping * estimate, left - stopping
            out[c] += mean + left * estimate
    for c in range(len(out)):
        out[c] /= total
    _complete(forest, out)


@inline
def overall_mean(forest: Forest, nodes: Floats, out: Floats) -> None:
    """Write the mean of all the goals, which is at the root of a tree that never starts again."""
    for c in range(len(out)):
        out[c] = _refined(_first_estimate(forest, nodes[0, 1], c), nodes[0, 1], c)
    _complete(forest, out)


@inline
def _add(forest: Forest, node: Floats, goal: Floats, weight: float) -> None:
    node[WEIGHT] += weight
    share = weight / node[WEIGHT]
    node[MEANS] += (goal[0] - node[MEANS]) * share
    if len(goal) == 2:  # It is kept up for the day that a third class comes.
        node[MEANS + 1] = forest.shares - node[MEANS]
        return
    for c in range(1, len(goal)):
        node[MEANS + c] += (goal[c] - node[MEANS + c]) * share


@inline
def _enlist(forest: Forest, leaf: Floats, tree: int, row: int) -> None:
    forest.earlier[row & _LAST, tree], leaf[LATEST] = int(leaf[LATEST]), row + 1
    leaf[WAITING] += 1.0


@inline
def _gain(forest: Forest, recent: RecentRows, rows: Ints, slot: int, threshold: float) -> float:
    """Return the share of these rows' squared deviations that a split would explain."""
    gain = squares = 0.0
    for c in range(_free_outputs(forest)):
        whole = right = total = on_right = 0.0
        for row in rows:
            weight = recent.weights[row & _LAST]
            goal = forest.goals[row & _LAST, c] - forest.goals[rows[0] & _LAST, c]
            side = _goes_right(recent.forms[slot], recent.values[slot, row & _LAST], threshold)
            whole, right = whole + weight, right + weight * side
            total, on_right = total + weight * goal, on_right + weight * goal * side
            squares += weight * goal * goal
        if not 0.0 < right < whole:
            return 0.0
        gain += (on_right - total * right / whole) ** 2 * whole / (right * (whole - right))
    return gain / squares if squares else 0.0


@called
def _split(forest: Forest, recent: RecentRows, tree: int, leaf: Floats, least: int) -> None:
    rounds, count, row = recent.counts[0].rounds, 0, int(leaf[LATEST]) - 1
    while row >= max(rounds - LENGTH, 0) and count < _MOST_EXAMINED:
        forest.picked[count], count = row, count + 1
        row = forest.earlier[row & _LAST, tree] - 1
    leaf[WAITING] = min(count, least // 2)
    rows, best, part = forest.picked[:count], 1e-9, fraction(rounds, 1 + 2 * tree + forest.centred)
    for slot in range(recent.counts[0].slots if count >= least else 0):
        values, low, high = recent.values[slot], math.inf, -math.inf
        for row in rows:
            low, high = min(low, values[row & _LAST]), max(high, values[row & _LAST])
        if low < high:
            threshold = low + part * (high - low)
            if recent.forms[slot] == NOMINAL:
                threshold = values[rows[int(part * count)] % LENGTH]
            # Columns often part a few rows alike. The one in which they lie furthest apart wins.
            gain = _gain(forest, recent, rows, slot, threshold)
            gain *= 1.0 - 1e-4 / (1.0 + (high - low) * recent.sharpness[slot])
            gain *= 1.0 + 1e-6 * recent.fingerprints[slot]
            if abs(gain - best) <= 1e-13 * best:
                leaf[CHILD] *= rounds > _TWINS  # Only their order could decide, so wait.
            elif gain > best:
                best, leaf[SLOT], leaf[THRESHOLD] = gain, slot, threshold
                leaf[CHILD], leaf[STOP] = forest.sizes[0, tree] + 1, _FIRST_STOP
    if leaf[CHILD]:
        forest.sizes[0, tree] += 2
        slot = int(leaf[SLOT])
        for i in range(count - 1, -1, -1):
            place = rows[i] % LENGTH
            side = _goes_right(recent.forms[slot], recent.values[slot, place], leaf[THRESHOLD])
            child = forest.nodes[int(leaf[CHILD]) + side, tree]
            _add(forest, child, forest.goals[place], recent.weights[place])
            _enlist(forest, child, tree, rows[i])


@inline
def _score_path(forest: Forest, tree: int, length: int, goal: Floats) -> None:
    """Note the squared error of each node on the path, or for shares its likelihood."""
    for c in range(_free_outputs(forest)):
        estimate = _first_estimate(forest, forest.nodes[0, tree], c)
        for k in range(length):
            estimate = _refined(estimate, forest.nodes[np.uint64(forest.path[k]), tree], c)
            loss = goal[c] * estimate if forest.shares else (goal[c] - estimate) ** 2
            if len(goal) == 2:
                loss += goal[1] * max(1.0 - estimate, _RAREST) if forest.shares else loss
            forest.losses[k] = forest.losses[k] + loss if c else loss


@called
def _clear(forest: Forest, tree: int) -> None:
    for number in range(forest.sizes[0, tree] + 1):
        for field in range(forest.nodes.shape[2]):
            forest.nodes[number, tree, field] = 0.0
    forest.sizes[0, tree] = 0


@called
def forget(forest: Forest) -> None:
    forest.noise[0] = 0.0
    for tree in range(forest.sizes.shape[1]):
        _clear(forest, tree)


@called
def learn(forest: Forest, recent: RecentRows, goal: Floats, said: Floats) -> None:
    """Learn the row that was just appended to `recent`, of which the forest had `said` this."""
    row, error = recent.counts[0].rounds - 1, 0.0
    weight = recent.weights[row & _LAST]
    for c in range(len(goal)):
        forest.goals[row & _LAST, c], error = goal[c], error + (goal[c] - said[c]) ** 2
    if row:
        forest.noise[0] += (error - forest.noise[0]) / min(row, _WINDOW)
    rate = 0.5 * weight / forest.noise[0] if forest.noise[0] > 1e-280 else 0.0
    for tree in range(forest.sizes.shape[1]):
        is_full = forest.sizes[0, tree] + 3 > MOST_NODES
        if is_full and tree % 2 == 0:
            _clear(forest, tree)
        depth, least, below = _descend(forest, forest.nodes, recent, tree) - 1, math.inf, 0.0
        _score_path(forest, tree, depth + 1, goal)
        if not forest.shares:
            for k in range(depth + 1):
                least = min(least, forest.losses[k])
            for some in blocks((depth + WIDTH) // WIDTH * WIDTH):
                forest.losses[some] = exp(minimum(rate * (least - forest.losses[some]), 0.0))
        for k in range(depth + 1 if forest.shares and weight != 1.0 else 0):
            forest.losses[k] **= weight
        for k in range(depth, -1, -1):
            node, own = forest.nodes[np.uint64(forest.path[k]), tree], forest.losses[k]
            if k < depth:
                own *= node[STOP]
                below = own + (1.0 - node[STOP]) * below + 1e-300
                node[STOP] = own / below * (1.0 - 2.0 * _SHARE) + _SHARE
            else:
                below = own
            _add(forest, node, goal, weight)
        leaf, needed = (
            forest.nodes[forest.path[depth], tree],
            _SPLIT_SIZES[tree % len(_SPLIT_SIZES)],
        )
        _enlist(forest, leaf, tree, row)
        if leaf[WAITING] >= needed and depth < _DEEPEST and not is_full:
            _split(forest, recent, tree, leaf, needed)


@called
def hold(forest: Forest) -> None:
    for tree in range(forest.sizes.shape[1]):
        forest.sizes[1, tree] = forest.sizes[0, tree]
        for number in range(forest.sizes[0, tree] + 1):
            for field in range(forest.nodes.shape[2]):
                forest.held[number, tree, field] = forest.nodes[number, tree, field]
