"""Time learning beside scikit-learn, Vowpal Wabbit and River: python benchmarks/learn_speed.py

Those three must be installed. Each peer is timed right before the rows that it is compared with.
"""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import vowpalwabbit
from river import forest, linear_model, preprocessing
from scipy import sparse
from sklearn.linear_model import SGDRegressor
from timing import best_time, heading, line

import hedgerow as hr
from hedgerow import convex

CELLS = 4_000_000
ROWS_FROM_PYTHON = 1000
SPARSE_WIDTH = 2**18  # The size of Vowpal Wabbit's table.
rng = np.random.default_rng()


def dense_problem(d):
    X = rng.normal(size=(CELLS // d, d))
    return X, X @ rng.normal(size=d) / d**0.5 + rng.normal(size=len(X))


def sparse_problem(filled):
    n = CELLS // filled
    cells = (
        rng.normal(size=CELLS),
        rng.integers(SPARSE_WIDTH, size=CELLS),
        filled * np.arange(n + 1),
    )
    X = sparse.csr_array(cells, (n, SPARSE_WIDTH))
    X.sum_duplicates()
    X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)  # As is usual.
    return X, X @ rng.normal(size=SPARSE_WIDTH) / filled**0.5 + rng.normal(size=n)


def time_vowpal(X, y):
    """Time one pass of --coin over its binary cache, which the warm-up run writes."""
    X = sparse.csr_array(X)
    with tempfile.TemporaryDirectory() as folder:
        text = Path(folder) / "rows.txt"
        pairs = [f"{j}:{x:.6g}" for j, x in zip(X.indices.tolist(), X.data.tolist(), strict=True)]
        rows = zip(y, X.indptr, X.indptr[1:], strict=False)
        text.write_text("".join(f"{t} | {' '.join(pairs[a:b])}\n" for t, a, b in rows))

        def one_pass():
            workspace = vowpalwabbit.Workspace(f"--coin --quiet -c -d {text}")
            assert workspace.get_weighted_examples() == len(y)
            workspace.finish()

        return best_time(one_pass, 5) / len(y)


def time_rows(make, X, y, repeats=5):
    rows = [dict(enumerate(x)) for x in X[:ROWS_FROM_PYTHON].tolist()]

    def one_pass():
        model = make()
        for x, target in zip(rows, y[:ROWS_FROM_PYTHON].tolist(), strict=True):
            model.predict_one(x)
            model.learn_one(x, target)

    return best_time(one_pass, repeats) / len(rows)


def time_steps(make, gradients):
    rows = list(gradients[:ROWS_FROM_PYTHON])

    def one_pass():
        learner = make()
        for gradient in rows:
            learner.predict()
            learner.update(gradient)

    return best_time(one_pass, 5) / len(rows)


def time_learn(method, X, y):
    return best_time(lambda: hr.learn(X, y, method=method).predictions, 7) / len(y)


def report(work, ours, peer, theirs, target=None):
    verdict = "" if target is None else f"{target:g}x" + " **missed**" * (theirs < target * ours)
    line(work, f"{ours * 1e9:,.0f}", peer, f"{theirs * 1e9:,.0f}", f"{theirs / ours:.1f}x", verdict)


def dense(d):
    X, y = dense_problem(d)
    peer = best_time(lambda: SGDRegressor().partial_fit(X, y)) / len(y)
    report(f"gradientdescent, {d}", time_learn("gradientdescent", X, y), "SGDRegressor", peer, 2)
    peer = time_vowpal(X, y)
    for method in ("freegrad", "cocob", "adagrad", *["linear"] * (d == 10)):
        report(f"{method}, {d}", time_learn(method, X, y), "VW --coin", peer, 4)
    peer, many = time_rows(forest.ARFClassifier, X, y > 0, 1), slice(len(y) // 10)
    ours = best_time(lambda: hr.learn(X[many], y[many] > 0, "logistic").predictions, 3)
    report(f"auto, two classes, {d}", ours / many.stop, "River ARF", peer, 10 if d == 10 else None)
    peer, some = time_rows(linear_model.BayesianLinearRegression, X, y), slice(len(y) // 4)
    for method, target in (("ridge", 15), ("ons", 15), ("metagrad", 8 if d == 10 else 1)):
        report(
            f"{method}, {d}", time_learn(method, X[some], y[some]), "River Bayesian", peer, target
        )
    on_ball = best_time(lambda: convex.MetaGrad(d).run(X[:5000]), 3) / 5000
    report(f"MetaGrad.run on a ball, {d}", on_ball, "River Bayesian", peer)
    peer, target = time_rows(linear_model.LinearRegression, X, y), 1 if d == 10 else 2
    for kind in (convex.GradientDescent, convex.FreeGrad, convex.OnlineNewtonStep):
        report(
            f"{kind.__name__} step, {d}", time_steps(partial(kind, d), X), "River SGD", peer, target
        )
    peer = time_rows(lambda: preprocessing.StandardScaler() | linear_model.LinearRegression(), X, y)
    if d > 10:
        report(f"linear, {d}", time_learn("linear", X, y), "River scaled SGD", peer, 2)
    for method, target in (("gradientdescent", None), ("linear", 1), ("auto", None)):
        ours = time_rows(partial(hr.Learner, method=method), X, y)
        report(f"Learner({method}) dict row, {d}", ours, "River scaled SGD", peer, target)


def scattered(filled):
    X, y = sparse_problem(filled)
    peer = time_vowpal(X, y)
    for method, target in (("freegrad", 4), ("cocob", 4), ("adagrad", 4), ("linear", None)):
        report(f"{method}, sparse {filled}", time_learn(method, X, y), "VW --coin", peer, target)


if __name__ == "__main__":
    heading("Work, features", "ns a row", "peer", "its ns", "faster by", "target")
    for size in (10, 100):
        dense(size)
        scattered(size)
