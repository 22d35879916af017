"""A shard's result boiled down to a few sums, which add up over shards."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import polars as pl

from hedgerow.combining.summary import checks
from hedgerow.integrations.cluster.partitions import ORIGIN, stack
from hedgerow.integrations.cluster.shard import ShardOutput

LOSSES = ("combined", "mean", "best_mix")
LEVEL_MEANS = ("pinball", "mean", "coverage")


class Totals(NamedTuple):
    counts: Counter[str]
    losses: dict[str, float]  # `rows`, and summed LOSSES; NaN if one is unknown.
    expert_losses: Counter[Any]
    comparisons: pl.DataFrame  # The headline certificate, summed by comparator.
    worst: pl.DataFrame  # The whole certificate's row of largest regret.
    checked: int
    broken: int
    weights: Counter[Any]  # Next weights, summed over tracks.
    levels: pl.DataFrame  # With LEVEL_MEANS summed.
    first_flagged: pl.DataFrame
    first_flag: float
    n_series: int
    n_tracks: int
    resumed: bool


def _by_comparator(certificate: pl.DataFrame) -> pl.DataFrame:
    sums = pl.col("rows", "regret", "bound").sum()
    return certificate.group_by("comparator", maintain_order=True).agg(sums)


def _worst(certificate: pl.DataFrame) -> pl.DataFrame:
    return certificate[certificate.select(pl.col("regret").arg_max().drop_nulls()).to_series()]


def _first_flag(output: ShardOutput) -> float:
    """Return where in the input the first flagged row is, or near enough if rows were reshaped."""
    rows = pl.concat(figures.flagged["row"] for figures in output.result.figures.values())
    return int(output.rows[ORIGIN].gather(rows).sort()[0]) if len(rows) else math.inf


def total_up(output: ShardOutput) -> Totals:
    digest = output.result.digest
    losses, n = digest.losses, digest.losses["rows"]
    comparisons = _by_comparator(digest.certificate)
    sums = {name: math.nan if losses[name] is None else losses[name] * n for name in LOSSES}
    awake = dict(comparisons.select("comparator", "rows").iter_rows())
    return Totals(
        Counter(digest.counts),
        {"rows": n} | (sums if n else dict.fromkeys(LOSSES, 0.0)),
        Counter({k: (mean or 0) * awake.get(k, 0) for k, mean in losses["experts"].items()}),
        comparisons,
        _worst(digest.whole_certificate),
        *checks(digest),
        Counter({k: (mean or 0) * digest.n_tracks for k, mean in digest.next_weights.items()}),
        digest.levels.with_columns(pl.col(LEVEL_MEANS) * pl.col("rows")),
        digest.flagged[list(range(min(len(digest.flagged), 1)))],
        _first_flag(output),
        digest.n_series,
        digest.n_tracks,
        digest.resumed,
    )


def _added(counters: Sequence[Any]) -> Counter[Any]:
    total: Counter[Any] = Counter()
    for counter in counters:
        total.update(counter)  # Unlike +, this keeps what is not positive.
    return total


def merge(shards: Sequence[Totals]) -> Totals:
    each = dict(zip(Totals._fields, zip(*shards, strict=True), strict=True))
    sums: dict[str, Any] = {
        **{name: _added(each[name]) for name in ("counts", "losses", "expert_losses", "weights")},
        **{name: sum(each[name]) for name in ("checked", "broken", "n_series", "n_tracks")},
    }
    return Totals(
        **sums,
        comparisons=_by_comparator(stack(each["comparisons"])),
        worst=_worst(stack(each["worst"])),
        levels=stack(each["levels"]).group_by("level", maintain_order=True).sum(),
        first_flagged=min(shards, key=lambda shard: shard.first_flag).first_flagged,
        first_flag=min(each["first_flag"]),
        resumed=any(each["resumed"]),
    )
