"""The speed of `compare`, `audit`, `shortlist`, the e-processes and the reports.

python benchmarks/compare.py [tables] [models] [growth] [nights] [processes] [reports] [commands]
"""

import subprocess
import sys
import tempfile
import time
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from timing import best_time, heading, line, verdict, yardstick

import hedgerow as hr
from hedgerow import evidence as ev


def make_table(n_times, n_models, n_series=1, probabilities=False, asleep=0.0):
    rng, n = np.random.default_rng(), n_times * n_series
    y = rng.normal(size=n)
    columns = {f"m{k}": y + rng.normal(0, 1 + k % 100 / 50, n) for k in range(n_models)}
    if probabilities:
        y, columns = 1.0 * (y > 0), {name: 1 / (1 + np.exp(-x)) for name, x in columns.items()}
    for column in list(columns.values())[1:] if asleep else ():
        column[rng.random(n) < asleep] = np.nan
    keys = {"time": np.repeat(np.arange(n_times), n_series)}
    if n_series > 1:
        keys["series"] = np.tile(np.arange(n_series), n_times)
    return pl.DataFrame(keys | {"y": y} | columns)


def compare(table, **options):
    return hr.compare(table, "m0", "m1", **options).evidence


def audit(table, **options):
    return hr.audit(table, "m0", **options).evidence


def shortlist(table, **options):
    return hr.shortlist(table, **options).evidence


def tables(unit, folder):
    heading("compare, with the e-value at each time", "seconds", "E per row", "target")
    long, panel = make_table(10**6, 2), make_table(1000, 2, 1000)
    for name, table, options, target in [
        ("1e6 times", long, {}, 5),
        ("Brier", make_table(10**6, 2, probabilities=True), {}, 5),
        ("pandas", long.to_pandas(), {}, 5),
        ("delay 6", long, {"delay": 6}, None),
        ("delay 1,000", long, {"delay": 1000}, None),
        ("issued", long.with_columns(issued=pl.col("time") - 3), {}, None),
        ("shuffled", long.sample(fraction=1, shuffle=True), {}, None),
        ("1,000 series x 1,000 times", panel, {}, None),
        ("the same, delay 6", panel, {"delay": 6}, None),
        ("100,000 series x 10 times", make_table(10, 2, 10**5), {}, None),
    ]:
        seconds = best_time(partial(compare, table, **options), 5)
        cost = seconds / len(table) / unit
        line(name, f"{seconds:.3f}", f"{cost:.1f}", verdict(cost, target, " E"))


def models(unit, folder):
    heading("Many models", "seconds", "with delay 6", "95% asleep")
    for job, n_times, n_models in [
        (audit, 10_000, 100),
        (audit, 1000, 1000),
        (shortlist, 10_000, 100),
        (shortlist, 100, 1000),
    ]:
        table, sleepy = (make_table(n_times, n_models, asleep=share) for share in (0, 0.95))
        calls = partial(job, table), partial(job, table, delay=6), partial(job, sleepy)
        name = f"{job.__name__}, {n_models:,} models x {n_times:,} times"
        line(name, *(f"{best_time(call, 2):.3f}" for call in calls))


def peak_memory(work):
    """Count NumPy's and Python's allocations, which leaves out those of Polars."""
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def growth(unit, folder):
    heading("Ten times as many", "time", "peak memory", "target")
    for name, job, make in [
        ("compare, 2e6 times", compare, lambda n: make_table(200_000 * n, 2)),
        ("the same, delay 6", partial(compare, delay=6), lambda n: make_table(200_000 * n, 2)),
        ("compare, 20,000 series", compare, lambda n: make_table(100, 2, 2000 * n)),
        ("audit, 1e5 times x 30 models", audit, lambda n: make_table(10_000 * n, 30)),
        ("shortlist, the same", shortlist, lambda n: make_table(10_000 * n, 30)),
    ]:
        small, large = (partial(job, make(n)) for n in (1, 10))
        slower = best_time(large, 3) / best_time(small, 3)
        larger = peak_memory(large) / peak_memory(small)
        line(name, f"{slower:.1f}x", f"{larger:.1f}x", verdict(max(slower, larger), 11, "x"))


def nights(unit, folder):
    heading("One night: load, run and save", "seconds", "as JSON", "state, MB")
    for named, n_models, n_series in [(2, 2, 1), (2, 2, 10_000), (1, 1000, 1), (0, 100, 100)]:
        table, cells = make_table(40, n_models, n_series), []
        for path in (folder / "state", folder / "state.json"):
            path.unlink(missing_ok=True)
            monitor = hr.Monitor(*("m0", "m1")[:named], delay=1)
            monitor.run(table.filter(pl.col("time") < 35))
            monitor.save(path)
            coming = iter(table.filter(pl.col("time") >= 35).partition_by("time"))

            def night(path=path, coming=coming):
                monitor = hr.Monitor.load(path)
                monitor.run(next(coming)).summary()
                monitor.save(path)

            cells.append(f"{best_time(night, 3):.3f}")
        name = f"{monitor.question.kind}, {n_models:,} models x {n_series:,} series"
        line(name, *cells, f"{(folder / 'state').stat().st_size / 1e6:.2f}")


def processes(unit, folder):
    heading("E-process of 10 experts, or sequence", "run, E per cell", "update, microseconds")
    losses, weights = np.random.default_rng().random((50_000, 10)), np.full(10, 0.1)
    tests = ev.HedgeTest, ev.SquintTest, ev.IProdTest, ev.ImproperSquintTest
    sequences = ev.HoeffdingSequence, ev.SquintSequence, ev.BernsteinSequence, ev.BettingSequence
    for kind in (*tests, *sequences):
        size, given, rows = ([10], [weights], losses) if kind in tests else ([], [], losses[:, 0])
        batch = best_time(partial(kind(*size).run, *given, rows), 3) / rows.size / unit
        update = partial(kind(*size).update, *given)
        step = best_time(lambda u=update, r=rows: [*map(u, r[:1000])], 3)
        line(kind.__name__, f"{batch:.1f}", f"{1000 * step:.1f}")


def reports(unit, folder):
    heading("Seconds", "run", "then summary", "then report", "then plot")
    long, rng = make_table(10**6, 10), np.random.default_rng()
    features = rng.normal(size=(300_000, 10))
    for name, run in {
        "combine, 1e6 x 10": partial(hr.combine, long),
        "the same, squint": partial(hr.combine, long, method="squint"),
        "combine, 10,000 series x 100 x 10": partial(hr.combine, make_table(100, 10, 10_000)),
        "combine, 5,000 x 1,000": partial(hr.combine, make_table(5000, 1000)),
        "compare, 1e6": partial(hr.compare, long, "m0", "m1"),
        "shortlist, 20,000 x 50": partial(hr.shortlist, make_table(20_000, 50)),
        "learn, 300,000 x 10": partial(
            hr.learn, features, rng.normal(features.sum(axis=1)), method="linear"
        ),
    }.items():
        marks = []
        for _ in range(3):
            marks.append([time.perf_counter()])
            result = run()
            for step in (result.summary, partial(result.report, folder / "page.html"), result.plot):
                marks[-1].append(time.perf_counter())
                step()
            marks[-1].append(time.perf_counter())
        line(name, *(f"{seconds:.3f}" for seconds in np.diff(marks).min(axis=0)))


def commands(unit, folder):
    heading("Command, 1,000 rows", "seconds", "target")
    make_table(1000, 5).write_csv(folder / "small.csv")
    for words in (
        "compare small.csv m0 m1",
        "audit small.csv m0 --state watch.json",
        "shortlist small.csv --report page.html",
        "demo",
    ):
        call = [sys.executable, "-m", "hedgerow", *words.split()]
        run = partial(subprocess.run, call, check=True, capture_output=True, cwd=folder)
        seconds = best_time(run, 3)
        line(words, f"{seconds:.2f}", verdict(seconds, 1.5, " s"))


if __name__ == "__main__":
    per_cell = yardstick()
    print(f"E is {per_cell * 1e9:.1f} ns a cell.")
    for part in (tables, models, growth, nights, processes, reports, commands):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            with tempfile.TemporaryDirectory() as scratch:
                part(per_cell, Path(scratch))
