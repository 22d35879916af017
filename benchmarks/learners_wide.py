"""Time every learner far from its usual size: python benchmarks/learners_wide.py [TABLE ...]

The tables are experts, delay and convex. Times are per round. "10x" is the cost of ten times the
rounds, which should be at most 11.
"""

import inspect
import sys
from functools import partial

import numpy as np
import polars as pl
from timing import best_time, heading, line, yardstick

import hedgerow as hr
from hedgerow import convex
from hedgerow.domains import Box, L1Ball, L2Ball, Simplex, Slab
from hedgerow.experts.registry import learner_classes, methods

RNG = np.random.default_rng()
SIZES = (2, 10, 100, 1000, 10_000)
SECONDS = 0.02  # About how long one timed run takes.


def per_round(play, most):
    """Return the time of one of `play(n)`'s rounds, and the n that fills the time allowed."""
    n = 10
    while (seconds := best_time(partial(play, n), 1)) < SECONDS / 3 and 4 * n <= most:
        n *= 4
    return min(seconds, best_time(partial(play, n), 2 if seconds < 1 else 1)) / n, n


def tenfold(play, most):
    n = min(per_round(play, most)[1], most // 10)
    return f"{best_time(partial(play, 10 * n), 3) / best_time(partial(play, n), 5):.1f}"


def microseconds(play, most):
    return f"{per_round(play, most)[0] * 1e6:,.2f}"


def running(build, *matrices):
    return lambda n: build().run(*(matrix[:n] for matrix in matrices))


def stepping(learner, rows, shown=None):
    """`shown` holds each round's confidences or context."""
    also = [] if shown is None or isinstance(learner, convex.ConvexLearner) else [shown]

    def play(n):
        for t in range(n):
            learner.predict(None if shown is None else shown[t])
            learner.update(rows[t], *(matrix[t] for matrix in also))

    return play


def experts_table():
    columns = [*(f"run, {k:,}" for k in SIZES), "1,000, 1% awake", "step, 10", "step, 10,000"]
    heading("Microseconds", *columns, "step, 10, some asleep", "10x")
    tables = {k: RNG.random((4_000_000 // k, k)) * RNG.uniform(0.8, 1, k) for k in SIZES}
    few_awake, half_awake = RNG.random(tables[1000].shape) < 0.01, 1.0 * (tables[10] < 0.5)
    for kind in learner_classes().values():
        runs = {k: running(partial(kind, k), tables[k]) for k in SIZES}
        cells = [microseconds(runs[k], len(tables[k])) for k in SIZES]
        sleepy = running(partial(kind, 1000), tables[1000], few_awake)
        cells.append("" if kind.no_sleep else microseconds(sleepy, len(few_awake)))
        cells += [microseconds(stepping(kind(k), tables[k]), 400) for k in (10, 10_000)]
        sleepy = stepping(kind(10), tables[10][::-1], half_awake)
        cells.append("" if kind.no_sleep else microseconds(sleepy, 400))
        line(kind.__name__, *cells, tenfold(runs[10], len(tables[10])))


def delay_table():
    delays, n, unit = (0, 10, 10_000), 100_000, yardstick()
    heading("`combine`, 10 experts, in E", *(f"delay {delay:,}" for delay in delays))
    table = pl.DataFrame(RNG.normal(size=(n, 11)), [*"yabcdefghij"]).with_row_index("time")
    for method in methods():
        works = (partial(hr.combine, table, method=method, delay=delay) for delay in delays)
        line(method, *(f"{best_time(work, 2) / (10 * n * unit):.2f}" for work in works))


def convex_learners():
    """Yield a label, a function of the dimension, and the largest dimension to try."""
    full = "MetaGrad", "MatrixFreeGrad", "OnlineNewtonStep", "OnlineRidge", "VovkAzouryWarmuth"
    for name in convex.__all__:
        kind = getattr(convex, name)
        learns = inspect.isclass(kind) and issubclass(kind, convex.ConvexLearner)
        if learns and not inspect.isabstract(kind) and "dim" in inspect.signature(kind).parameters:
            yield name, kind, 100 if name == "MetaGrad" else 1000 if name in full else 10_000
    yield "Constrained KT", lambda dim: convex.Constrained(convex.KT(dim), L2Ball()), 10_000
    for domain in (L2Ball(), L1Ball(), Box(-0.1, 0.1), Simplex(), Slab(0.1)):
        for name in ("GradientDescent", "AdaGrad", "OnlineNewtonStep", "MetaGrad"):
            build = partial(getattr(convex, name), domain=domain)
            yield f"{name}, {type(domain).__name__}", build, 100 if name in full else 10_000


def convex_table():
    heading("Microseconds", *(f"run, {dim:,}" for dim in SIZES), "step, 10", "10x")
    tables = {}
    for dim in SIZES:
        noise = RNG.uniform(-1, 1, (1_000_000 // dim, dim))
        drift = np.outer(np.cos(np.arange(len(noise)) / 100), RNG.uniform(-0.2, 0.2, dim))
        tables[dim] = (noise + drift) / (1.2 * dim**0.5)
    for label, build, largest in convex_learners():
        given = {
            dim: [-np.abs(x) if "Portfolio" in label else x] * (2 if build(2).context else 1)
            for dim, x in tables.items()
        }
        runs = {dim: running(partial(build, dim), *given[dim]) for dim in SIZES if dim <= largest}
        cells = [microseconds(runs[d], len(tables[d])) if d in runs else "" for d in SIZES]
        step = microseconds(stepping(build(10), *given[10]), 400)
        line(label, *cells, step, tenfold(runs[10], len(tables[10])))


if __name__ == "__main__":
    for title in sys.argv[1:] or ("experts", "delay", "convex"):
        {"experts": experts_table, "delay": delay_table, "convex": convex_table}[title]()
