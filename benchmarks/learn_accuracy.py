"""Losses over the best peer's: python benchmarks/learn_accuracy.py FOLDER [METHOD ...]

FOLDER holds LIBSVM files and peers.csv (file, method, loss). Files with two labels are scored by
log loss, and the others by squared error.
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
        two_labels = len(set(hr.learn(folder / file).targets)) == 2
        loss = "logistic" if two_labels else "square"
        runs = (hr.learn(folder / file, loss=loss, method=method) for method in methods)
        yield file.partition(".")[0], peer, [run.mean_loss / best for run in runs]


def main(folder, methods):
    heading("Loss over the best peer's", "best peer", *methods)
    table = []
    for name, peer, row in ratios(folder, methods):
        table.append(row)
        line(name, peer, *(f"{ratio:.3f}" for ratio in row))
    means = np.exp(np.log(table).mean(0))
    line("**geometric mean**", "", *(f"**{ratio:.3f}**" for ratio in means))


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), sys.argv[2:] or ["auto"])
