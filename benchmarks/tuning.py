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

DEFAULT = Recipe()
EVERYONE = [member.name for member in DEFAULT.base_mixes + DEFAULT.members]


def changed(name, value, whose=EVERYONE):
    """Return the default with this constant changed, in those of `whose` that have it too."""

    def change(constants):
        return constants._replace(**{name: value}) if name in constants._fields else constants

    def listed(members):
        return tuple(m._replace(rule=change(m.rule)) if m.name in whose else m for m in members)

    return Recipe(listed(DEFAULT.base_mixes), listed(DEFAULT.members), change(DEFAULT.constants))


ABLATIONS = {
    "nothing": DEFAULT,
    **{
        name: DEFAULT.without(lambda m, name=name: m.name == name)
        for name in EVERYONE
        if name != "base"
    },
    "all that correct (`convex=True`)": DEFAULT.without(lambda member: member.corrects),
    "all that are shared (`pool=False`)": DEFAULT.without(lambda member: member.shared),
    "the guard": replace(DEFAULT, constants=DEFAULT.constants._replace(far=1e30, tolerance=1e30)),
}
MEMORIES = {
    "slow record": (0.95, 0.995),
    "fast record": (0.7, 0.9),
    "shared mix": (0.9, 0.99),
    "shared regression": (0.8, 0.99),
}
CONSTANTS = {
    "newcomer_rows": (1.0, 9.0),
    "newcomer_share": (0.05, 0.5),
    "far": (2.0, 6.0),
    "loss_rate": (0.1, 0.5),
    "error_rate": (0.02, 0.1),
    "sharpness": (1.0, 4.0),
    "blend_memory": (0.98, 0.999),
    "loss_share": (0.0, 1.0),
    "penalty": (2.0, 12.0),
    "drift": (1e-5, 1e-3),
}
VARIANTS = {
    "nothing": DEFAULT,
    **{
        f"{who}'s memory {x}": changed("memory", x, [who])
        for who in MEMORIES
        for x in MEMORIES[who]
    },
    **{f"{name} {x}": changed(name, x) for name in CONSTANTS for x in CONSTANTS[name]},
}


def log_ratios(suites, recipe):
    """Return, for each suite, the log of each task's loss over the reference."""

    def one(table, options, reference):
        combiner = hr.Combiner(**options)
        combiner.state = replace(combiner.state, recipe=recipe)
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
    for label, recipe in ABLATIONS.items():
        report(label, log_ratios(suites, recipe))

    heading("Changed", *titles)
    table = []
    for label, recipe in VARIANTS.items():
        table.append(np.concatenate(ratios := log_ratios(suites, recipe)))
        report(label, ratios)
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
