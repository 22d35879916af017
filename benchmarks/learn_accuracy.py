"""Losses over the best peer's: python benchmarks/learn_accuracy.py FOLDER [METHOD ...]

FOLDER holds LIBSVM files and peers.csv (file, method, loss). Files with two labels are scored by
log loss, and the others by squared error. Or it holds tables with a target y, and peers.csv has
the columns file, loss, delay, method and mean_loss.
"""

import sys
from pathlib import Path

import numpy as np
import polars as pl
from timing import heading, line

import hedgerow as hr


def ratios(folder, methods):
    """Yield each file's name and best peer, with each method's loss over that peer's."""
    peers = pl.read_csv(folder / "peers.csv").sort("file", "loss")
    for file, peer, best in peers.unique("file", keep="first", maintain_order=True).iter_rows():
        two_labels = len(set(hr.learn(folder / file, method="linear").targets)) == 2
        loss = "logistic" if two_labels else "square"
        runs = (hr.learn(folder / file, loss=loss, method=method) for method in methods)
        yield file.partition(".")[0], peer, [run.mean_loss / best for run in runs]


def stream_ratios(folder, methods):
    """Like `ratios`, with the delay after the name. With a delay the peers had no timestamp."""
    peers = pl.read_csv(folder / "peers.csv").sort("delay", "file", "mean_loss")
    best_peers = peers.unique(["file", "delay"], keep="first", maintain_order=True)
    for file, loss, delay, peer, best in best_peers.iter_rows():
        table = pl.read_csv(folder / file, infer_schema_length=None)
        table = table.drop("datetime", strict=False) if delay else table
        runs = (hr.learn(table, loss=loss, method=method, delay=delay) for method in methods)
        yield file.partition(".")[0], delay, peer, [run.mean_loss / best for run in runs]


def show(rows, methods):
    heading("Loss over the best peer's", "best peer", *methods)
    for name, peer, row in rows:
        line(name, peer, *(f"{ratio:.3f}" for ratio in row))
    means = np.exp(np.log([row for _, _, row in rows]).mean(0))
    line("**geometric mean**", "", *(f"**{ratio:.3f}**" for ratio in means))


def main(folder, methods):
    if "delay" not in pl.read_csv(folder / "peers.csv").columns:
        show(list(ratios(folder, methods)), methods)
        return
    found = list(stream_ratios(folder, methods))
    show([(name, *rest) for name, delay, *rest in found if not delay], methods)
    show([(f"{name}, delay {delay}", *rest) for name, delay, *rest in found if delay], methods)


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), sys.argv[2:] or ["auto", "linear"])
