"""Ablate and vary the default: python benchmarks/tuning.py FOLDER [FOLDER ...]

The first table leaves out one member at a time. The second changes one constant at a time, then
asks what tuning is worth: each task is scored by the variant that is best on all the others.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
from accuracy import REFERENCE, first_of, tasks
from timing import heading, line

import hedgerow as hr
from hedgerow.combining.default.recipe import Recipe

ABLATIONS = {
    "nothing": {},
    "ML-Poly": {"voices": (0.0, 1.0, 1.0)},
    "the slow record": {"voices": (1.0, 0.0, 1.0)},
    "the fast record": {"voices": (1.0, 1.0, 0.0)},
    "the regression": {"members": (1.0, 0.0, 1.0, 1.0, 0.5)},
    "the shared regression": {"members": (1.0, 1.0, 0.0, 1.0, 0.5)},
    "the shared mix": {"members": (1.0, 1.0, 1.0, 0.0, 0.5)},
    "the prior mix": {"members": (1.0, 1.0, 1.0, 1.0, 0.0)},
    "both regressions (`convex=True`)": {"members": (1.0, 0.0, 0.0, 1.0, 0.5)},
    "all sharing (`pool=False`)": {"members": (1.0, 1.0, 0.0, 0.0, 0.5)},
    "the guard": {"tolerance": 1e30},
}
VARIATIONS = {
    "slow_memory": (0.95, 0.995),
    "fast_memory": (0.7, 0.9),
    "shared_memory": (0.9, 0.99),
    "newcomer_rows": (1.0, 6.0),
    "loss_rate": (0.1, 0.5),
    "error_rate": (0.02, 0.1),
    "sharpness": (1.0, 4.0),
    "blend_memory": (0.98, 0.999),
    "loss_share": (0.0, 1.0),
    "penalty": (3.0, 20.0),
    "drift": (1e-5, 1e-3),
}


def log_ratios(suites, changes):
    """Return, for each suite, the log of each task's loss over the reference."""

    def one(table, options, reference):
        combiner = hr.Combiner(**options)
        combiner.state = replace(combiner.state, recipe=Recipe(**changes))
        totals = combiner.run(table).run.first.totals  # `losses` would also fit the best mix.
        return np.log(totals.combined / totals.rows / reference)

    return [np.array([one(*task) for task in suite]) for suite in suites]


def report(label, ratios):
    line(label, *(f"{np.exp(r.mean()):.3f} ({np.exp(r.max()):.3f})" for r in ratios))


def load(path):
    return (
        pl.read_parquet(path)
        if path.suffix == ".parquet"
        else pl.read_csv(path, infer_schema_length=None)
    )


def main(folders):
    suites = [
        [(load(path), options, first_of(REFERENCE, scores)) for path, options, scores in tasks(f)]
        for f in folders
    ]
    titles = [f"{folder.name}: mean (worst)" for folder in folders]
    heading("Left out", *titles)
    for label, changes in ABLATIONS.items():
        report(label, log_ratios(suites, changes))

    heading("Changed", *titles)
    variants = [{}, *({name: value} for name, values in VARIATIONS.items() for value in values)]
    table = []
    for changes in variants:
        table.append(np.concatenate(ratios := log_ratios(suites, changes)))
        report(", ".join(f"{name} {value}" for name, value in changes.items()) or "nothing", ratios)
    table = np.array(table)
    chosen = (table.sum(axis=1, keepdims=True) - table).argmin(axis=0)
    held_out = table[chosen, np.arange(table.shape[1])]
    report(
        "**chosen without the task**",
        np.split(held_out, np.cumsum([len(s) for s in suites[:-1]], dtype=int)),
    )


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    main([Path(name) for name in sys.argv[1:]])
