"""What a component learner chooses from: the sets of a given size, or the paths through a graph.

A concept is a vector of 0s and 1s. Both families have a hull of the same kind, the flows through a
network in which no edge carries more than 1. For sets, all edges join one node to the ground.
"""

from abc import ABC, abstractmethod
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hedgerow.errors import InputError
from hedgerow.experts.checks import as_floats, checked_count
from hedgerow.numerics.arrays import Floats, Ints

SOURCE, SINK = 0, 1


class Network(NamedTuple):
    """The components that vary among the concepts, as edges from lower to higher nodes."""

    component: Ints  # Which component each edge is.
    tail: Ints
    head: Ints
    supply: Floats  # Outflow minus inflow at each node. The last node is the ground, and is free.
    fixed: Floats  # 1 for each component that is in every concept, else 0


class Concepts(ABC):
    network: Network
    centre: Floats  # The mean of all concepts.

    @abstractmethod
    def best(self, losses: Floats) -> Ints:
        """Return the components of a concept with the least total loss."""

    @abstractmethod
    def draw(self, point: Floats, rng: np.random.Generator) -> Ints:
        """Return the components of a random concept whose mean is `point`."""

    def contains(self, point: Floats) -> bool:
        component, tail, head, supply, fixed = self.network
        flow, n = point[component], len(supply)
        excess = np.bincount(tail, flow, n) - np.bincount(head, flow, n) - supply
        faults = np.concatenate([excess[:-1], np.delete(point - fixed, component)])
        return bool((np.abs(faults) <= 1e-9 * max(supply.max(), 1)).all())


class Subsets(Concepts):
    def __init__(self, n: int, size: int) -> None:
        self.size = size = checked_count(size, "size", n, least=0)
        self.centre = np.full(n, size / n)
        component = np.arange(n if 0 < size < n else 0)
        supply = np.array([size if len(component) else 0.0, 0.0])
        self.network = Network(
            component, 0 * component, 0 * component + 1, supply, np.floor(self.centre)
        )

    def best(self, losses: Floats) -> Ints:
        return np.sort(np.argsort(losses, kind="stable")[: self.size])

    def draw(self, point: Floats, rng: np.random.Generator) -> Ints:
        # Lay the probabilities end to end, and take the items under a comb with teeth 1 apart.
        teeth = np.arange(self.size)
        hit = np.searchsorted(np.cumsum(point), rng.random() + teeth, side="right")
        # Rounding must not let two teeth hit one item, or the last tooth miss.
        return np.minimum(np.maximum.accumulate(hit - teeth), len(point) - self.size) + teeth


class Paths(Concepts):
    """The paths from node 0 to node 1 of an acyclic graph, given as rows of (from, to)."""

    def __init__(self, n: int, edges: ArrayLike) -> None:
        given = as_floats(edges, "edges")
        if given.shape != (n, 2) or not np.isin(given, np.arange(2 * n + 2)).all():
            raise InputError(f"edges must be {n} pairs of node numbers from 0 to {2 * n + 1}")
        self.tail, self.head = given.astype(np.int64).T
        n_nodes = max(int(given.max()), SINK) + 1
        rank = self._ranks(n_nodes)
        order = np.argsort(rank[self.tail], kind="stable").tolist()
        # Exact counts of the paths from the source to each node, and from each node to the sink.
        into, onward = [0] * n_nodes, [0] * n_nodes
        into[SOURCE] = onward[SINK] = 1
        for e in order:
            into[self.head[e]] += into[self.tail[e]]
        for e in reversed(order):
            onward[self.tail[e]] += onward[self.head[e]]
        if not (total := into[SINK]):
            raise InputError("no path leads from the source to the sink")
        through = [into[a] * onward[b] for a, b in zip(self.tail, self.head, strict=True)]
        self.centre = np.array([count / total for count in through])
        self.usable = [e for e in order if through[e]]
        self.leaving: dict[int, list[int]] = {}
        for e in self.usable:
            self.leaving.setdefault(int(self.tail[e]), []).append(e)

        # An edge on every path cuts the graph in two. The nodes where a part ends are the ground.
        component = np.flatnonzero([0 < count < total for count in through])
        inner = np.unique(rank[self.tail[component]])
        number = np.full(n_nodes, len(inner))
        number[inner] = np.arange(len(inner))
        tail, head = number[rank[self.tail[component]]], number[rank[self.head[component]]]
        supply = (np.bincount(head, minlength=len(inner) + 1) == 0).astype(float)
        fixed = np.array([count == total for count in through], float)
        self.network = Network(component, tail, head, supply, fixed)

    def _ranks(self, n_nodes: int) -> Ints:
        graph = TopologicalSorter[int](dict.fromkeys(range(n_nodes), ()))
        for tail, head in zip(self.tail.tolist(), self.head.tolist(), strict=True):
            graph.add(head, tail)
        try:
            return np.argsort(list(graph.static_order()))
        except CycleError as error:
            around = np.isin(self.tail, error.args[1]) & np.isin(self.head, error.args[1])
            raise InputError(
                f"the graph has a cycle among edges {np.flatnonzero(around)}"
            ) from None

    def best(self, losses: Floats) -> Ints:
        distance, first = {SINK: 0.0}, {}
        for e in reversed(self.usable):
            tail, length = int(self.tail[e]), losses[e] + distance[int(self.head[e])]
            if length <= distance.get(tail, np.inf):
                distance[tail], first[tail] = length, e
        path = [first[SOURCE]]
        while self.head[path[-1]] != SINK:
            path.append(first[int(self.head[path[-1]])])
        return np.array(path)

    def draw(self, point: Floats, rng: np.random.Generator) -> Ints:
        path, node = [], SOURCE
        while node != SINK:
            ways = self.leaving[node]
            flow = np.cumsum(point[ways])
            path.append(ways[np.searchsorted(flow[:-1], rng.random() * flow[-1], side="right")])
            node = int(self.head[path[-1]])
        return np.array(path)
