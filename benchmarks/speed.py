"""Print the speed table beside its yardsticks: python benchmarks/speed.py [SECTION ...]

Inputs are drawn afresh on every run. Sections: combine, files, startup.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from timing import CELLS, best_time, heading, line, run_sections, verdict

import hedgerow as hr

RNG = np.random.default_rng()


def panel(n_series, n_times, n_experts):
    n = n_series * n_times
    y = 100 + RNG.normal(size=n_series).repeat(n_times) * 10 + RNG.normal(size=n)
    experts = {
        f"model{k}": y + RNG.normal(RNG.normal() / 2, RNG.uniform(0.5, 2), n)
        for k in range(n_experts)
    }
    keys = {"time": np.tile(np.arange(n_times), n_series)}
    if n_series > 1:
        keys["series"] = pl.Series(np.arange(n_series).repeat(n_times)).cast(pl.String)
    return pl.DataFrame({**keys, "y": y, **experts})


def in_yardsticks(label, seconds, cells, unit, target=None):
    ratio = seconds / cells / unit
    line(label, f"{seconds / cells * 1e9:.1f}", f"{ratio:.3f} E", verdict(ratio, target, " E"))


def combine(unit):
    heading("`combine`, frame in to forecasts out", "ns per cell", "time", "target")
    one, many = panel(1, CELLS // 10, 10), panel(20_000, 100, 10)
    squint = {"method": "squint"}
    cases = [
        ("Squint, one series, 10 experts", one, squint, 1.5),
        ("the same from pandas", one.to_pandas(), squint, 1.5),
        ("the same from PyArrow", one.to_arrow(), squint, 1.5),
        ("the same with delay 24", one, squint | {"delay": 24}, None),
        ("the same with rows shuffled", one.sample(fraction=1, shuffle=True), squint, None),
        ("Squint, one series, 1,000 experts", panel(1, CELLS // 1000, 1000), squint, None),
        ("Squint, 20,000 series of 100 rows, 10 experts", many, squint, None),
        ("the default, one series, 10 experts", one, {}, 4),
        ("the default, one series, 100 experts", panel(1, CELLS // 100, 100), {}, 3),
        ("the default, one series, 1,000 experts", panel(1, CELLS // 1000, 1000), {}, 3),
        ("the default, 20,000 series of 100 rows, 10 experts", many, {}, 3),
        ("the same sorted by time", many.sort("time"), {}, 3),
    ]
    for label, table, options, target in cases:
        seconds = best_time(lambda: hr.combine(table, **options).forecasts)  # noqa: B023
        n_experts = sum(name.startswith("model") for name in pl.DataFrame(table[:1]).columns)
        in_yardsticks(label, seconds, len(table) * n_experts, unit, target)


def command(*arguments, env=None):
    start = time.perf_counter()
    call = [sys.executable, "-m", "hedgerow", *map(str, arguments)]
    subprocess.run(call, check=True, capture_output=True, env=env)
    return time.perf_counter() - start


def files(unit):
    heading("The command on 20,000 series of 100 rows, 10 experts", "seconds")
    table = panel(20_000, 101, 10)
    history, today = table.filter(pl.col("time") < 100), table.filter(pl.col("time") == 100)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        history.write_parquet(folder / "in.parquet")
        history.write_csv(folder / "in.csv", float_precision=4)
        today.write_parquet(folder / "today.parquet")
        for form in ("parquet", "csv"):
            call = ("combine", folder / f"in.{form}", "--output", folder / f"out.{form}")
            line(f"{form} in and out, with the summary", f"{min(command(*call) for _ in '12'):.2f}")
        for state in ("state", "state.json"):
            command("combine", folder / "in.parquet", "--state", folder / state)
            seconds = command("combine", folder / "today.parquet", "--state", folder / state)
            size = (folder / state).stat().st_size / 20_000 / 1000
            line(f"one more day from `{state}` ({size:.1f} kB per series)", f"{seconds:.2f}")


def startup(unit):
    heading("Start-up", "seconds", "target")
    with tempfile.TemporaryDirectory() as cache:
        env = os.environ | {"NUMBA_CACHE_DIR": cache}
        demo = "demo", "--report", Path(cache) / "report.html"
        cases = [
            ("the first run ever (`demo`)", command(*demo, env=env), 30),
            ("a small file (`demo`)", min(command(*demo, env=env) for _ in range(5)), 1.5),
            ("`--help`", min(command("--help", env=env) for _ in range(5)), 0.3),
        ]
    for label, seconds, target in cases:
        line(label, f"{seconds:.2f}", verdict(seconds, target, " s"))


if __name__ == "__main__":
    run_sections(combine, files, startup)
