"""Score the default on panels and hubs: python benchmarks/panel_accuracy.py PANELS HUBS

PANELS holds Nixtla's cross-validation tables, scales.csv.gz (file, unique_id, scale) and peers.csv
(file, method, rmsse). The score is the RMSSE from the third window on, over the best peer's.
NAME.context.parquet may hold a table's context, by unique_id and ds.
HUBS holds NAME.parquet and NAME_truth.csv. The score is the summed pinball loss over that of the
hub's own ensemble, on the ensemble's rows, without the nation. The hub's own models are no members.
"""

import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from timing import heading, line

import hedgerow as hr
from hedgerow.combining.default.recipe import Recipe

HUB_KEYS = ["reference_date", "horizon", "target_end_date", "location", "output_type_id"]
LEFT_OUT = {
    "nothing": lambda member: False,
    "panel mix": lambda member: member.name == "panel mix",
    "series mix": lambda member: member.name == "series mix",
    "both": lambda member: member.across,
    "all that correct": lambda member: member.corrects,
}


def forecasts(table, recipe, **options):
    combiner = hr.Combiner()
    combiner.state = replace(combiner.state, recipe=recipe)
    return combiner.run(table, **options).forecasts


def panel_score(path, recipe, with_context=False):
    table, context = pl.read_parquet(path).select(pl.exclude("^.*-(lo|hi)-.*$")), None
    if with_context:
        known = pl.read_parquet(path.with_suffix(".context.parquet"))
        table, context = table.join(known, on=["unique_id", "ds"]), known.columns[2:]
    scales, peers = (
        pl.read_csv(path.with_name(name)).filter(file=path.name)
        for name in ("scales.csv.gz", "peers.csv")
    )
    errors = (
        table.with_columns(forecasts(table, recipe, context=context)["forecast"])
        .filter(pl.col("cutoff").rank("dense") > 2)
        .group_by("unique_id")
        .agg(rmse=((pl.col("forecast") - pl.col("y")) ** 2).mean().sqrt())
        .join(scales, on="unique_id")
    )
    return (errors["rmse"] / errors["scale"]).mean() / peers["rmsse"].min()


def hub_score(path, recipe):
    table, own = pl.read_parquet(path), pl.col("model_id").str.contains("^(FluSight|CovidHub)-")
    truth = path.with_name(f"{path.stem}_truth.csv")
    truth = pl.read_csv(truth, schema_overrides={"location": pl.String}, try_parse_dates=True)
    rows = (
        table.filter(own, pl.col("model_id").str.ends_with("-ensemble"), pl.col("location") != "US")
        .join(forecasts(table.filter(~own), recipe, outcomes=truth), on=HUB_KEYS)
        .join(truth, on=["target_end_date", "location"], suffix="_final")
    )
    level, outcome = rows["output_type_id"].to_numpy(), rows["observation"].to_numpy()
    errors = rows["forecast", "value"].to_numpy().T - outcome
    ours, theirs = np.nansum(np.maximum((1 - level) * errors, -level * errors), axis=1)
    return ours / theirs


def scorers(panels, hubs):
    """Return, for the panels and for the hubs, each task's function from a recipe to its score."""
    files = pl.read_csv(panels / "peers.csv")["file"].unique().sort()
    names = sorted(path.stem.removesuffix("_truth") for path in hubs.glob("*_truth.csv"))
    return (
        {Path(file).stem: partial(panel_score, panels / file) for file in files},
        {name: partial(hub_score, hubs / f"{name}.parquet") for name in names},
    )


def main(panels, hubs):
    on_panels, on_hubs = scorers(panels, hubs)
    heading("Left out", *on_panels, "geometric mean", *on_hubs)
    for label, left_out in LEFT_OUT.items():
        recipe = Recipe().without(left_out)
        scores = [score(recipe) for score in on_panels.values()]
        scores += [np.exp(np.log(scores).mean()), *(score(recipe) for score in on_hubs.values())]
        line(label, *(f"{score:.3f}" for score in scores))
    heading("With its context", "score")
    for name, score in on_panels.items():
        if (panels / f"{name}.context.parquet").exists():
            line(name, f"{score(Recipe(), with_context=True):.3f}")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*map(Path, sys.argv[1:]))
