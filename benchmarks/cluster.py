"""A large panel from Parquet to Parquet on a local cluster, then one further day from its state.

    python benchmarks/cluster.py [--series 1000000] [--workers 2] [--memory 4GiB] [--check]

Memory is the peak of the summed resident sizes of scheduler, workers and command. `--check` also
runs both days in one process and compares every forecast, so it needs room for the whole table.
"""

import argparse
import logging
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import polars as pl
import psutil
from distributed import LocalCluster
from timing import heading, line

ROWS, EXPERTS, SERIES_PER_FILE = 50, 8, 10_000


def make_days(folder, n_series):
    """Write 50 rows a series, the last one pending; then its outcome and the next row."""
    for name in ("history", "today"):
        (folder / name).mkdir()
    for first in range(0, n_series, SERIES_PER_FILE):
        rng, n = np.random.default_rng(first), min(SERIES_PER_FILE, n_series - first)
        series, day = np.divmod(np.arange(n * (ROWS + 1)), ROWS + 1)
        level = rng.lognormal(3, 1, n)[series]
        signal = level * (1 + 0.2 * np.sin(day + series))
        table = pl.DataFrame({"series": series + first, "time": day}).with_columns(
            series=pl.format("sku-{}", "series"),
            time=pl.date(2026, 1, 1) + pl.duration(days="time"),
            y=signal + 0.1 * level * rng.normal(size=len(day)),
            **{
                f"model{k}": signal + level * rng.normal(0.02 * k, 0.05 + 0.03 * k, len(day))
                for k in range(EXPERTS)
            },
        )
        for name, last, wanted in (
            ("history", ROWS - 1, day < ROWS),
            ("today", ROWS, day >= ROWS - 1),
        ):
            known = table.with_columns(y=pl.when(pl.Series(day < last)).then("y"))
            known.filter(wanted).write_parquet(folder / name / f"{first:09}.parquet")


def usage():
    """Return the resident bytes and the processor seconds of each of our processes."""
    found = {}
    for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
        with suppress(psutil.Error):
            found[process.pid] = process.memory_info().rss, sum(process.cpu_times()[:2])
    return found


def measured(command, folder):
    """Return seconds (clock, processor) and peak bytes (all processes, the command alone)."""
    start, before, latest, total, own = time.perf_counter(), usage(), {}, 0, 0
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL) as job:
        while job.poll() is None:
            latest |= (now := usage())
            total = max(total, sum(size for size, _ in now.values()))
            own = max(own, now.get(job.pid, (0, 0))[0])
            time.sleep(0.25)
    if job.returncode:
        sys.exit("the command failed")
    busy = sum(used - before.get(pid, (0, 0))[1] for pid, (_, used) in latest.items())
    return (time.perf_counter() - start, busy), (total, own)


def gigabytes(folder):
    return f"{sum(path.stat().st_size for path in folder.rglob('*')) / 2**30:.2f} GiB"


def compare(folder):
    import hedgerow as hr

    heading("In one process", "Time", "Largest difference", "Relative")
    combiner = hr.Combiner()
    for day in ("history", "today"):
        start = time.perf_counter()
        result = combiner.run(pl.read_parquet(folder / day))
        result.summary()
        seconds = time.perf_counter() - start
        ours = pl.read_parquet(folder / f"{day}-out" / "*.parquet")
        both = result.forecasts.join(ours, on=["series", "time"], how="left")
        theirs = both["forecast"].to_numpy()
        gap = np.abs(theirs - both["forecast_right"].to_numpy())
        line(day, f"{seconds:.0f} s", f"{gap.max():.1e}", f"{(gap / np.abs(theirs)).max():.1e}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--series", type=int, default=1_000_000)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--memory", default="4GiB", help="per worker")
    parser.add_argument("--check", action="store_true")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="hedgerow-cluster-") as name:
        folder = Path(name)
        make_days(folder, given.series)
        with LocalCluster(
            n_workers=given.workers,
            threads_per_worker=1,
            memory_limit=given.memory,
            host="127.0.0.1",
            scheduler_port=0,
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            local_directory=str(folder / "spill"),
            silence_logs=logging.ERROR,
        ) as cluster:
            title = f"{given.series:,} series"
            heading(title, "Time", "Processor", "Peak memory", "The command's", "Input", "State")
            for day in ("history", "today"):
                words = f"combine {day} --output {day}-out --state state --scheduler".split()
                command = [sys.executable, "-m", "hedgerow", *words, cluster.scheduler_address]
                times, peaks = measured(command, folder)
                memory = (f"{peak / 2**30:.1f} GiB" for peak in peaks)
                sizes = gigabytes(folder / day), gigabytes(folder / "state")
                line(day, *(f"{seconds:.0f} s" for seconds in times), *memory, *sizes)
        if given.check:
            compare(folder)


if __name__ == "__main__":
    main()
