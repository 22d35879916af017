"""The scorecard's table, from its sums."""

from collections.abc import Sequence

import polars as pl

from hedgerow.combining.intervals.levels import end_levels
from hedgerow.combining.scorecard.scored import LENGTH, MEAN, MEDIAN, OURS, model_name
from hedgerow.combining.scorecard.sums import QUANTILE_SUMS, ScoreSums

POINT_MEASURES = ("mae", "rmse", "wape", "bias", "mase", "rmsse")


def _ratio(above: pl.Expr | str, below: pl.Expr | str) -> pl.Expr:
    above, below = (pl.col(own) if isinstance(own, str) else own for own in (above, below))
    return pl.when(below > 0).then(above / below)


def _point_measures(sums: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    return sums.select(
        *keys,
        "rows",
        mae=_ratio("absolute", "rows"),
        rmse=_ratio("square", "rows").sqrt(),
        wape=_ratio("absolute", "size"),
        bias=_ratio("error", "rows"),
        mase=_ratio("mase", "series_scaled"),
        rmsse=_ratio("rmsse", "series_scaled"),
    )


def central_intervals(levels: Sequence[float]) -> list[float]:
    """Return the levels in percent of the intervals whose two ends are among these quantiles."""
    widths = sorted(round(100 - 200 * level, 6) for level in levels if level < 0.5)
    return [width for width in widths if set(end_levels([width])) <= set(levels)]


def _quantile_measures(sums: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    def share(name: str, level: float) -> pl.Expr:
        there = pl.col("level") == level
        return _ratio(pl.col(name).filter(there).sum(), pl.col("rows").filter(there).sum())

    measures = {"wis": 2 * _ratio(pl.col("pinball").sum(), pl.col("rows").sum())}
    for width in central_intervals(sums["level"].unique().to_list()):
        lower, upper = end_levels([width])
        covered = 1 - share("outside", lower) - share("outside", upper)
        measures[f"coverage-{width:.10g}"] = covered.clip(0, 1)
        measures[f"ties-{width:.10g}"] = pl.when(covered.is_not_null()).then(share("ties", lower))
    return sums.group_by(keys, maintain_order=True).agg(pl.col("rows").max(), **measures)


def scorecard(sums: ScoreSums, experts: Sequence[str]) -> pl.DataFrame:
    """Return a row for each group and model, with the experts in the given order."""
    models = [OURS, MEAN, MEDIAN, *map(model_name, experts)]
    keys = [name for name in sums.quantiles.columns if name not in (*QUANTILE_SUMS, "level")]
    table = _point_measures(sums.points, keys).cast({"model": pl.String})
    if len(sums.quantiles):
        quantiles = _quantile_measures(sums.quantiles, keys)
        table = table.cast(quantiles.select(keys).schema).join(
            quantiles, keys, "full", coalesce=True, nulls_equal=True, maintain_order="left_right"
        )
        table = table.with_columns(pl.coalesce("rows", "rows_right")).drop("rows_right")
    groups = (LENGTH if name == "horizon" else name for name in keys[:-1])
    place = pl.col("model").replace_strict(
        models, range(len(models)), default=None, return_dtype=pl.Int64
    )
    table = table.sort(*dict.fromkeys(groups), place, nulls_last=True)
    return table.drop(LENGTH, strict=False).cast({"rows": pl.Int64})
