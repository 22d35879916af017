"""Print each method's loss beside opera's: python benchmarks/accuracy.py FOLDER [METHOD ...]

FOLDER holds the tables, tasks.csv (file, loss, delay) and peers.csv (file, method, loss). The
reference is opera's default, ML-Poly, with one rule per series. Without peers.csv it is our
ML-Poly, which reproduces opera's.
"""

import sys
from pathlib import Path

import numpy as np
import polars as pl
from timing import heading, line

import hedgerow as hr

METHODS = ["auto", "squint", "hedge", "mlpoly"]
PEERS = {"plain mean": ["mean"], "opera BOA": ["opera_BOA_series", "opera_BOA_pooled"]}
REFERENCE = ["opera_MLpol_series", "opera_MLpol_pooled"]


def tasks(folder):
    """Yield each task's file, its options for `combine`, and the peers' losses."""
    peers = pl.read_csv(folder / "peers.csv") if (folder / "peers.csv").exists() else None
    for file, loss, delay in pl.read_csv(folder / "tasks.csv", infer_schema=False).iter_rows():
        timing = {"block": "1d"} if delay == "day" else {"delay": int(delay)}
        path, options = folder / file, {"loss": loss, **timing}
        if peers is None:
            losses = hr.combine(path, method="mlpoly", **options).losses
            yield path, options, {REFERENCE[0]: losses["combined"], "mean": losses["mean"]}
        else:
            yield path, options, dict(peers.filter(file=file).select("method", "loss").iter_rows())


def first_of(names, scores):
    return next(scores[name] for name in names if name in scores)


def main(folder, methods):
    peers = PEERS if (folder / "peers.csv").exists() else {"plain mean": ["mean"]}
    heading("Loss over opera's default", *peers, *methods)
    table = []
    for path, options, scores in tasks(folder):
        losses = [first_of(names, scores) for names in peers.values()]
        losses += [hr.combine(path, method=name, **options).losses["combined"] for name in methods]
        table.append(np.array(losses) / first_of(REFERENCE, scores))
        line(path.name.partition(".")[0], *(f"{ratio:.3f}" for ratio in table[-1]))
    line("**geometric mean**", *(f"**{ratio:.3f}**" for ratio in np.exp(np.log(table).mean(0))))


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), sys.argv[2:] or METHODS)
