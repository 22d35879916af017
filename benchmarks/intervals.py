"""Score and time the intervals: python benchmarks/intervals.py [TASKS PANELS]

TASKS is as for accuracy.py, with interval_peers.csv (file, level, winkler): the best peer's mean
interval score, without each series' first 20 rows or blocks. PANELS is as for panel_accuracy.py.
With no folders it prints the times.
"""

import sys
import time
from pathlib import Path

import numpy as np
import polars as pl
from accuracy import tasks
from speed import panel
from timing import heading, line, verdict

import hedgerow as hr

LEVELS = [80, 95]


def scored(forecasts, level):
    """Return the mean interval score, and the shares of outcomes inside and on an end at 0."""
    y, low, high = pl.col("y"), *(pl.col(f"forecast-{end}-{level}") for end in ("lo", "hi"))
    beyond = (low - y).clip(0) + (y - high).clip(0)
    return forecasts.select(
        score=(high - low + 2 / (1 - level / 100) * beyond).mean(),
        coverage=(beyond == 0).mean(),
        ties=((y == 0) & (low == 0)).mean(),
    ).row(0)


def against_peers(folder):
    peers, rows = pl.read_csv(folder / "interval_peers.csv"), []
    for path, options, _ in tasks(folder):
        if not len(own := peers.filter(file=path.name)):
            continue
        out = hr.combine(path, level=LEVELS, **options).forecasts
        rank = (pl.col("time").dt.date() if "block" in options else pl.col("time")).rank("dense")
        later = out.filter((rank.over("series") if "series" in out.columns else rank) > 20)
        for level, theirs in own["level", "winkler"].iter_rows():
            score, coverage, _ = scored(later, level)
            rows.append((path.name.partition(".")[0], len(out), level, score / theirs, coverage))
    return pl.DataFrame(rows, ["task", "rows", "level", "ratio", "coverage"], orient="row")


def on_panel(path, quantiles, level=LEVELS):
    """Score the 80% intervals from the third window on, with or without the experts' own."""
    table = pl.read_parquet(path)
    table = table if quantiles else table.select(pl.exclude("^.*-(lo|hi)-.*$"))
    out = hr.combine(table, level=level).forecasts
    return scored(out.filter(pl.col("cutoff").rank("dense") > 2), 80)


def accuracy(folder, panels):
    table = against_peers(folder)
    heading("Interval score over the best peer's", "rows", "80%", "covered", "95%", "covered")
    for (task, rows), own in table.group_by("task", "rows", maintain_order=True):
        pairs = own.sort("level")["ratio", "coverage"].iter_rows()
        line(task, f"{rows:,}", *(text for a, b in pairs for text in (f"{a:.3f}", f"{b:.1%}")))
    means = (np.exp(table.filter(level=level)["ratio"].log().mean()) for level in LEVELS)
    line("**geometric mean**", "", *(text for own in means for text in (f"**{own:.3f}**", "")))

    kinds = ("ours alone", "joined")
    heading("80% intervals", *(f"{kind}: {own}" for kind in kinds for own in ("score", "covered")))
    for file in pl.read_csv(panels / "peers.csv")["file"].unique().sort():
        theirs, cells = on_panel(panels / file, True, None)[0], []
        for score, coverage, ties in (on_panel(panels / file, joined) for joined in (False, True)):
            cells += [
                f"{score / theirs:.3f}",
                f"{coverage:.1%}" + f" ({ties:.0%} at 0)" * (ties > 0.01),
            ]
        line(Path(file).stem, *cells)


def speed():
    heading("Time with two levels over that without", "by the clock", "on the processors", "target")
    cases = {
        "one series": panel(1, 400_000, 10),
        "10,000 series of 100 rows": panel(10_000, 100, 10),
    }
    for label, table in cases.items():
        times = np.zeros((8, 2, 2))
        for repeat, which in np.ndindex(8, 2):
            start = time.perf_counter(), time.process_time()
            _ = hr.combine(table, level=LEVELS if which else None).forecasts
            times[repeat, which] = time.perf_counter() - start[0], time.process_time() - start[1]
        clock, busy = times[1:, 1].min(axis=0) / times[1:, 0].min(axis=0)
        line(f"{label}, 10 experts", f"{clock:.2f}", f"{busy:.2f}", verdict(clock, 2, ""))


if __name__ == "__main__":
    if len(sys.argv) not in (1, 3):
        sys.exit(__doc__)
    accuracy(*map(Path, sys.argv[1:])) if sys.argv[1:] else speed()
