"""python examples/shortest_path.py FOLDER"""

from itertools import product

import numpy as np
from expert_figures import new_figure, run_example
from scipy.sparse import coo_array
from scipy.sparse.csgraph import dijkstra

from hedgerow.experts import ComponentSquint

SIDE = 6


def true_shortest_path(roads, means):
    tails, heads = (np.array(roads) @ [SIDE, 1]).T
    graph = coo_array((means, (tails, heads)), shape=(SIDE**2, SIDE**2)).tocsr()
    previous = dijkstra(graph, indices=0, return_predecessors=True)[1]
    path, node = [], SIDE**2 - 1
    while node:
        path.insert(0, int(np.flatnonzero((heads == node) & (tails == previous[node]))[0]))
        node = previous[node]
    return path


def shortest_path():
    """Component Squint finds the shortest of 252 paths from noisy travel times."""
    corners = list(product(range(SIDE), repeat=2))
    roads = [((x, y), to) for x, y in corners for to in ((x + 1, y), (x, y + 1)) if max(to) < SIDE]
    rng = np.random.default_rng(0)
    means = rng.uniform(0.1, 0.9, len(roads))
    learner = ComponentSquint.on_paths(roads, source=corners[0], sink=corners[-1])
    weights = learner.run(rng.random((50_000, len(roads))) < means).weights
    shortest = true_shortest_path(roads, means)

    title = "How often each road is taken; the dots mark the shortest path"
    figure, panels = new_figure(title, 3)
    for panel, t in zip(panels, (0, 999, 49_999), strict=True):
        for road, usage in zip(roads, weights[t], strict=True):
            panel.plot(*np.transpose(road), color="0.85", linewidth=1, zorder=0)
            panel.plot(*np.transpose(road), "C0", linewidth=12 * usage, solid_capstyle="round")
        panel.plot(*np.mean([roads[e] for e in shortest], axis=1).T, "o", color="C1")
        panel.set(title=f"round {t + 1:,}", aspect="equal")
        panel.set_axis_off()

    assert learner.leader().tolist() == shortest
    assert learner.predict()[shortest].min() > 0.95
    assert learner.regret <= learner.regret_bound()
    return figure


if __name__ == "__main__":
    run_example(shortest_path, __file__)
