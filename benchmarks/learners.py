"""Time every expert learner beside a plain NumPy loop: python benchmarks/learners.py [NAME ...]

Inputs are drawn afresh on every run, and the two must agree on the weights. A NAME picks the
learners whose label contains it; `step` picks the table of single rounds from Python.
"""

import sys
from functools import partial
from importlib.util import find_spec

import numpy as np
import plain
from timing import CELLS, best_time, heading, line, verdict, yardstick

from hedgerow import experts

RNG = np.random.default_rng()
PLAIN_ROUNDS = 400
TARGETS = {
    "Squint": {10: 1, 100: 0.5, 1000: 0.5},
    "MLPoly": {100: 0.1, 1000: 0.1},
    "Hedge": {100: 0.2, 1000: 0.2},
}
LOOPS = {
    "Hedge": plain.hedge,
    "AdaHedge": plain.adahedge,
    "AggregatingAlgorithm": plain.aggregating,
    "FixedShare": plain.fixed_share,
    "MLPoly": plain.mlpoly,
    "BOA": plain.boa,
    "SmoothBOA": partial(plain.boa, smooth=True),
    "Squint": plain.squint,
    "SquintC": partial(plain.squint, scale=0.0),
    "SquintL": partial(plain.squint, scale=0.0, restarts=True),
    "GrowingSquint": plain.squint,
    "IProd": partial(plain.grid_squint, iprod=True),
    "GridLearner": plain.grid_squint,
    "GridSquint": plain.grid_squint,
    "TrackingSquint": partial(plain.grid_squint, tracking=True),
    "ConjugateSquint": partial(plain.density_squint, density=np.ones_like),
    "CVSquint": partial(plain.density_squint, density=lambda eta: 1 / (eta * np.log(eta) ** 2)),
    "CoinBetting": plain.coin_betting,
}


def lattice(k):
    """Return about k edges that lead right or down across a square, and their incidence matrix."""
    side = round((k / 2) ** 0.5) + 1
    edges = [(v, v + 1) for v in range(side**2) if (v + 1) % side]
    edges += [(v, v + side) for v in range(side**2 - side)]
    tails, heads = np.array(edges).T
    nodes = np.arange(side**2 - 1)[:, None]
    return edges, 1.0 * (tails == nodes) - (heads == nodes)


def contenders(k):
    """Yield a label, a function that builds the learner, its NumPy loop and each loss's scale."""
    ones = np.ones(k)
    for name, loop in LOOPS.items():
        yield name, partial(getattr(experts, name), k), loop, ones
    scales = np.geomspace(0.01, 1, k)
    muscada = partial(experts.Muscada, k, scales=scales)
    yield "Muscada", muscada, partial(plain.muscada, scales=scales), scales
    edges, incidence = lattice(k)
    for kind in (experts.ComponentIProd, experts.ComponentSquint):
        sets = partial(kind, k, size=k // 5)
        paths = partial(kind.on_paths, edges, 0, len(incidence))
        for family, build, rows in (("sets", sets, ones[None]), ("paths", paths, incidence)):
            iprod = kind is experts.ComponentIProd
            loop = partial(plain.component, usage=build().predict(), constraints=rows, iprod=iprod)
            yield f"{kind.__name__} on {family}", build, loop, np.ones(rows.shape[1])


def measure(label, build, loop, scales, unit):
    k = len(scales)
    cells = CELLS // (40 if "paths" in label else 10 if "sets" in label else 1)
    losses = RNG.random((cells // k, k)) * RNG.uniform(0.8, 1, k) * scales
    ours = best_time(lambda: build().run(losses), 15 if label in TARGETS else 3) / losses.size
    few = losses[: 5 if "paths" in label else PLAIN_ROUNDS]
    np.testing.assert_allclose(list(loop(few)), build().run(few).weights, atol=1e-6, err_msg=label)
    theirs = best_time(lambda: np.array(list(loop(few))), 2) / few.size
    target = verdict(ours / unit, TARGETS.get(label, {}).get(k), " E")
    speeds = f"{ours * 1e9:.1f}", f"{ours / unit:.3f} E", target, f"{theirs * 1e9:,.0f}"
    line(label, f"{k:,}", *speeds, f"{theirs / ours:,.0f}x")


def steps():
    """Time one `predict` and `update` from Python, beside River's linear regression."""
    heading("One round from Python, in microseconds", "10 experts", "100 experts")
    tables = [RNG.random((2000, k)) for k in (10, 100)]

    def ours(learner, rows):
        for row in rows:
            learner.predict()
            learner.update(row)

    def rivers(model, rows):
        for row in rows:
            model.predict_one(row)
            model.learn_one(row, 0.5)

    def report(label, works):
        line(label, *(f"{best_time(work) / 2000 * 1e6:.1f}" for work in works))

    for name in ("Hedge", "MLPoly", "Squint", "IProd", "Muscada", "ComponentSquint"):
        report(name, (partial(ours, getattr(experts, name)(x.shape[1]), list(x)) for x in tables))
    if find_spec("river"):
        from river.linear_model import LinearRegression

        rows = ([dict(enumerate(row)) for row in x.tolist()] for x in tables)
        report("River's LinearRegression", (partial(rivers, LinearRegression(), x) for x in rows))


def main(names):
    unit = yardstick()
    print(f"E = {unit * 1e9:.1f} ns per cell")
    columns = "experts", "ns per cell", "time", "target", "NumPy loop, ns", "speed-up"
    heading("`run`, weights returned", *columns)
    for sizes in zip(*map(contenders, (10, 100, 1000)), strict=True):
        for contender in sizes:
            if not names or any(name in contender[0] for name in names):
                measure(*contender, unit)
    if not names or "step" in names:
        steps()


if __name__ == "__main__":
    main(sys.argv[1:])
