"""Time `combine` on awkward shapes, and at ten times the size: python benchmarks/wide.py [SECTION]

Sections: shapes, fields, growth.
"""

import multiprocessing
import os
import re
import time
from datetime import datetime
from pathlib import Path

import numpy as np
import polars as pl
from scipy import sparse
from speed import RNG, panel
from timing import CELLS, best_time, heading, line, run_sections

import hedgerow as hr

MODELS = pl.col("^model.*$")


def sleepy(n_experts):
    table = panel(1, CELLS // n_experts, n_experts)
    return table.with_columns(
        pl.when(pl.Series(RNG.random(len(table)) < 0.05)).then(name).alias(name)
        for name in table.select(MODELS).columns
    )


def dated(table):
    return table.with_columns(time=datetime(2020, 1, 1) + pl.duration(hours="time"))


def horizons():
    table = panel(500, 100, 10)
    return pl.concat(table.with_columns(issued=pl.col("time") - ahead) for ahead in range(1, 9))


def intervals():
    table = panel(400, 200, 10)
    edges = {"-lo-95": -2.0, "-lo-80": -1.3, "-hi-80": 1.3, "-hi-95": 2.0}
    return table.with_columns((MODELS + shift).name.suffix(name) for name, shift in edges.items())


def classes():
    n = CELLS // 30
    shares = RNG.dirichlet([2, 2, 2], (n, 10))
    columns = {f"model{k}:{c}": shares[:, k, i] for k in range(10) for i, c in enumerate("HDA")}
    return pl.DataFrame({"time": np.arange(n), "y": RNG.choice(list("HDA"), n), **columns})


SHAPES = {
    "2 experts": (lambda: panel(1, CELLS // 2, 2), {}),
    "10,000 experts": (lambda: panel(1, CELLS // 10_000, 10_000), {}),
    "1,000 experts, 95% asleep": (lambda: sleepy(1000), {}),
    "delay 10,000": (lambda: panel(1, CELLS // 10, 10), {"delay": 10_000}),
    "blocks of a day": (lambda: dated(panel(1, CELLS // 10, 10)), {"block": "1d"}),
    "pinball loss": (lambda: panel(1, CELLS // 10, 10), {"loss": "pinball:0.9"}),
    "80,000 series of 5 rows": (lambda: panel(80_000, 5, 10), {}),
    "4,000 series, shuffled": (lambda: panel(4000, 100, 10).sample(fraction=1, shuffle=True), {}),
    "4,000 series, pandas": (lambda: dated(panel(4000, 100, 10)).to_pandas(), {}),
    "4,000 series, times as text": (
        lambda: dated(panel(4000, 100, 10)).cast({"time": pl.String}),
        {},
    ),
    "500 series, 8 horizons": (horizons, {}),
    "400 series, 4 quantiles": (intervals, {}),
    "3 classes": (classes, {"loss": "brier"}),
}


def shapes(unit):
    heading("`combine`, E per cell; 10 experts unless said", "Squint", "the default")
    for label, (make, options) in SHAPES.items():
        table = make()
        cells = len(table) * sum(str(name).startswith("model") for name in table.columns)
        seconds = (
            best_time(lambda: hr.combine(table, method=method, **options).forecasts, 3)  # noqa: B023
            for method in ("squint", "auto")
        )
        line(label, *(f"{each / cells / unit:.1f}" for each in seconds))


def fields(unit):
    tables = {"one series": panel(1, CELLS // 10, 10), "4,000 series": panel(4000, 100, 10)}
    tables["1,000 experts"] = panel(1, CELLS // 1000, 1000)
    heading("The default's result, E per cell beyond the run", *tables)
    asked = {
        "weights": lambda result: result.weights,
        "certificate": lambda result: result.certificate,
        "summary()": lambda result: result.summary(),
    }

    def once(table, ask):
        result, start = hr.combine(table), time.perf_counter()
        ask(result)
        return (time.perf_counter() - start) / CELLS / unit

    for label, ask in asked.items():
        line(label, *(f"{min(once(t, ask) for _ in range(3)):.2f}" for t in tables.values()))


def scattered(n):
    cells = RNG.normal(size=20 * n), RNG.integers(2**20, size=20 * n), 20 * np.arange(n + 1)
    X = sparse.csr_array(cells, (n, 2**20))
    X.sum_duplicates()
    return X, RNG.normal(size=n)


def combining(table):
    return hr.combine(table).certificate


def learning(rows):
    return hr.learn(*rows, method="linear").predictions


GROWTH = {
    "`combine`, 400,000 rows": (lambda x: panel(1, 400_000 * x, 10), combining),
    "`combine`, 10,000 series of 100 rows": (lambda x: panel(10_000 * x, 100, 10), combining),
    "`combine`, 300 experts": (lambda x: panel(1, 10_000, 300 * x), combining),
    "`compare`, 1,000,000 times": (
        lambda x: panel(1, 1_000_000 * x, 2),
        lambda table: hr.compare(table, "model0", "model1").e_value,
    ),
    "`learn`, 400,000 rows": (
        lambda x: (RNG.normal(size=(400_000 * x, 10)), RNG.normal(size=400_000 * x)),
        learning,
    ),
    "`learn`, 200,000 sparse rows": (lambda x: scattered(200_000 * x), learning),
}


def measured(label, factor):
    """Return the best time, the processor's time in user mode for all runs, and peak GiB."""
    make, work = GROWTH[label]
    work(make(1))
    given, began = make(factor), os.times().user
    seconds = best_time(lambda: work(given), 3)
    peak = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return seconds, os.times().user - began, int(peak[1]) / 2**20


def growth(unit):
    heading("At ten times the size", "seconds", "time", "user time", "peak GiB")
    for label in GROWTH:
        with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as fresh:
            small, large = (fresh.apply(measured, (label, x)) for x in (1, 10))
        clock, user, _ = np.divide(large, small)
        spans = [f"{small[i]:.2f} to {large[i]:.2f}" for i in (0, 2)]
        line(
            label,
            spans[0],
            f"{clock:.1f}x" + " **missed**" * int(clock > 11),
            f"{user:.1f}x",
            spans[1],
        )


if __name__ == "__main__":
    run_sections(shapes, fields, growth)
