"""The speed of `compare`, `audit`, `shortlist` and the e-processes.

python benchmarks/compare.py
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from timing import best_time, heading, line, verdict, yardstick

import hedgerow as hr
from hedgerow import evidence as ev


def make_table(n_times, n_models, n_series=1, probabilities=False):
    rng, n = np.random.default_rng(), n_times * n_series
    y = rng.normal(size=n)
    columns = {f"m{k}": y + rng.normal(0, 1 + k / 50, n) for k in range(n_models)}
    if probabilities:
        y, columns = 1.0 * (y > 0), {name: 1 / (1 + np.exp(-x)) for name, x in columns.items()}
    keys = {"time": np.repeat(np.arange(n_times), n_series)}
    if n_series > 1:
        keys["series"] = np.tile(np.arange(n_series), n_times)
    return pl.DataFrame(keys | {"y": y} | columns)


def tables(unit):
    heading("compare, with the e-value at each time", "seconds", "E per row", "target")
    for name, table, options, target in [
        ("1e5 times", make_table(10**5, 2), {}, None),
        ("1e6 times", make_table(10**6, 2), {}, 5),
        ("1e6 times, Brier", make_table(10**6, 2, probabilities=True), {}, 5),
        ("1e6 times, delay 6", make_table(10**6, 2), {"delay": 6}, None),
        ("1,000 series x 1,000 times", make_table(1000, 2, 1000), {}, None),
    ]:
        seconds = best_time(lambda t=table, o=options: hr.compare(t, "m0", "m1", **o).evidence)
        cost = seconds / len(table) / unit
        line(name, f"{seconds:.3f}", f"{cost:.1f}", verdict(cost, target, " E"))
    heading("100 models x 10,000 times", "seconds")
    table = make_table(10_000, 100)
    line("audit", f"{best_time(lambda: hr.audit(table, 'm50'), 3):.3f}")
    line("shortlist", f"{best_time(lambda: hr.shortlist(table), 2):.2f}")
    line("shortlist, delay 6", f"{best_time(lambda: hr.shortlist(table, delay=6), 2):.2f}")


def processes(unit):
    heading("E-process, 10 experts", "run, E per cell", "update, microseconds")
    losses, weights = np.random.default_rng().random((50_000, 10)), np.full(10, 0.1)
    for kind in (ev.HedgeTest, ev.SquintTest, ev.IProdTest):
        batch = best_time(lambda k=kind: k(10).run(weights, losses), 3) / losses.size / unit
        test = kind(10)
        step = best_time(lambda t=test: [t.update(weights, row) for row in losses[:1000]], 3)
        line(kind.__name__, f"{batch:.1f}", f"{1000 * step:.0f}")


def commands():
    heading("Command, 1,000 rows", "seconds", "target")
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "small.csv"
        make_table(1000, 5).write_csv(file)
        for name, *models in (["compare", "m0", "m1"], ["audit", "m0"], ["shortlist"]):
            call = [sys.executable, "-m", "hedgerow", name, file, *models]
            seconds = best_time(
                lambda c=call: subprocess.run(c, check=True, capture_output=True), 3
            )
            line(name, f"{seconds:.2f}", verdict(seconds, 1.5, " s"))


if __name__ == "__main__":
    per_cell = yardstick()
    print(f"E is {per_cell * 1e9:.1f} ns a cell.")
    tables(per_cell)
    processes(per_cell)
    commands()
