"""The experiment of the MetaGrad paper: python benchmarks/metagrad.py FOLDER [--steps]

Each LIBSVM file in FOLDER is learned under two losses, by learners tuned with knowledge of the
offline optimum. The table shows their regret against it. As in the authors' code, a column of ones
is added, the last feature is lost, and the rows are shuffled once.

The baselines' steps are worst-case ones, so --steps also reports each learner's best regret when
its tuning is multiplied by a range of factors.
"""

import sys
from pathlib import Path

import numpy as np
from scipy import optimize, sparse, special
from timing import heading, line

from hedgerow import convex
from hedgerow.domains import Box, L2Ball, Slab
from hedgerow.tables.files.streaming import read_blocks

SKETCHES = (2, 11, 26, 51)
FACTORS = [*2.0 ** np.arange(-7, -3), *np.linspace(1 / 8, 3, 24)]
# Each loss and its slope, as functions of the score and the target.
LOSSES = {
    "logistic": (lambda p, y: np.logaddexp(0, -y * p), lambda p, y: -y * special.expit(-y * p)),
    "hinge": (lambda p, y: np.maximum(0, 1 - y * p), lambda p, y: -y * (y * p < 1)),
    "squared": (lambda p, y: (p - y) ** 2, lambda p, y: 2 * (p - y)),
    "absolute": (lambda p, y: abs(p - y), lambda p, y: np.sign(p - y)),
}


def load(path):
    blocks = list(read_blocks(path, []))
    width = max(block.indices.max() for block in blocks) + 1
    parts = [(block.values, block.indices, block.starts) for block in blocks]
    X = np.vstack([sparse.csr_array(part, (len(part[2]) - 1, width)).toarray() for part in parts])
    X[:, 0] = 1
    y = np.concatenate([block.labels.frame["label"].cast(float) for block in blocks])
    order = np.random.RandomState(841992).permutation(len(y))
    return X[order, :-1], y[order]


def optimum(X, y, loss):
    """These solvers and stopping rules reproduce the regrets of the authors' code."""
    value, slope = LOSSES[loss]
    if loss == "squared":
        return np.linalg.lstsq(X, y)[0]
    solver, scale = {"method": "SLSQP"}, 1
    if loss == "logistic":
        options = {"gtol": 1e-4, "ftol": 64 * np.finfo(float).eps, "maxls": 50, "maxiter": 100}
        solver, scale = {"method": "L-BFGS-B", "options": options}, 1 / len(y)

    def total(u):
        return scale * value(X @ u, y).sum(), scale * slope(X @ u, y) @ X

    return optimize.minimize(total, np.zeros(X.shape[1]), jac=True, **solver).x


def learners(X, u, factor):
    dim, length, largest = len(u), np.linalg.norm(u), np.abs(u).max()
    ball, box = L2Ball(3 * length), Box(-3 * largest, 3 * largest)
    slab, sigma = Slab(3 * np.abs(X @ u).max()), factor * length
    yield "OGDt", convex.GradientDescent(dim, convex.Decreasing(8**0.5 * sigma), ball)
    yield "OGDnorm", convex.GradientDescent(dim, convex.Adaptive(8**0.5 * sigma), ball)
    yield "AdaGrad", convex.AdaGrad(dim, 8**0.5 * factor * largest, box)
    yield "Coordinate", convex.MetaGradCoordinate(dim, factor * largest, box)
    for size in SKETCHES:
        yield f"Sketch {size}", convex.MetaGradSketch(dim, min(size, dim + 1), sigma, slab)
    yield "Full", convex.MetaGrad(dim, sigma, slab)


def regrets(X, y, loss, u, factor=1.0):
    value, slope = LOSSES[loss]
    found = {}
    for name, learner in learners(X, u, factor):
        scores, longest = np.empty(len(y)), 0.0
        for t, x in enumerate(X):
            scores[t] = learner.predict(x if learner.context else None) @ x
            gradient = slope(scores[t], y[t]) * x
            if name == "OGDt":  # Its step is also divided by the longest gradient so far.
                longest = max(longest, np.linalg.norm(gradient))
                gradient /= longest or 1
            learner.update(gradient)
        found[name] = (value(scores, y) - value(X @ u, y)).sum()
    return found


def study(title, cases, factors, reference):
    table = []
    for name, X, y, loss, u in cases:
        runs = [regrets(X, y, loss, u, factor) for factor in factors]
        if not table:
            heading(title, "loss", *runs[0])
        table.append(np.min([list(run.values()) for run in runs], axis=0))
        line(name, loss, *(f"{regret:.2f}" for regret in table[-1]))
    table = np.array(table)
    rival = table[:, [list(runs[0]).index(reference)]]
    line("within 1 of the best", "", *(table <= table.min(axis=1, keepdims=True) + 1).sum(axis=0))
    line(f"below {reference} + 1", "", *(table < rival + 1).sum(axis=0))
    line(f"median over {reference}", "", *np.median(table / rival, axis=0).round(2))


def cases(folder):
    """Go through the files, in their scaled version where there is one."""
    paths = {path.name.partition(".")[0]: path for path in sorted(folder.glob("*.libsvm*"))}
    for name, path in paths.items():
        if f"{name}_scale" not in paths:
            X, y = load(path)
            for loss in ("hinge", "logistic") if len(set(y)) == 2 else ("absolute", "squared"):
                yield name, X, y, loss, optimum(X, y, loss)


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    study("Regret", cases(Path(sys.argv[1])), [1.0], "OGDt")
    if "--steps" in sys.argv:
        study("Regret, best factor", cases(Path(sys.argv[1])), FACTORS, "AdaGrad")
