"""Print each method's loss beside opera's: python benchmarks/accuracy.py FOLDER [METHOD ...]

FOLDER holds the tables, tasks.csv (file, loss, delay) and peers.csv (file, method, loss). The
reference is opera's default, ML-Poly, with one rule per series.
"""

import sys
from pathlib import Path

import numpy as np
import polars as pl
from timing import heading, line

import hedgerow as hr

METHODS = ["squint", "squintl", "hedge", "mlpoly"]
PEERS = {"plain mean": ["mean"], "opera BOA": ["opera_BOA_series", "opera_BOA_pooled"]}
REFERENCE = ["opera_MLpol_series", "opera_MLpol_pooled"]


def tasks(folder):
    """Yield each task's file, its options for `combine`, and the peers' losses."""
    peers = pl.read_csv(folder / "peers.csv")
    for file, loss, delay in pl.read_csv(folder / "tasks.csv", infer_schema=False).iter_rows():
        timing = {"block": "1d"} if delay == "day" else {"delay": int(delay)}
        scores = dict(peers.filter(file=file).select("method", "loss").iter_rows())
        yield folder / file, {"loss": loss, **timing}, scores


def first_of(names, scores):
    return next(scores[name] for name in names if name in scores)


def main(folder, methods):
    heading("Loss over opera's default", *PEERS, *methods)
    table = []
    for path, options, scores in tasks(folder):
        losses = [first_of(names, scores) for names in PEERS.values()]
        losses += [hr.combine(path, method=name, **options).losses["combined"] for name in methods]
        table.append(np.array(losses) / first_of(REFERENCE, scores))
        line(path.name.partition(".")[0], *(f"{ratio:.3f}" for ratio in table[-1]))
    line("**geometric mean**", *(f"**{ratio:.3f}**" for ratio in np.exp(np.log(table).mean(0))))


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), sys.argv[2:] or METHODS)
