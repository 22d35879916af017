"""The sums behind the measures. They add up over a file's pieces and over a cluster's shards."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from hedgerow.combining.figures import Figures
from hedgerow.combining.intervals.levels import end_levels
from hedgerow.combining.scorecard.scored import LENGTH, OURS, NaiveErrors, ScoredRows
from hedgerow.numerics.arrays import Flags, Floats, Ints
from hedgerow.tables.forecast_table import Level

_BY_SERIES = ("rows", "absolute", "square", "error", "size")
_SCALED = ("scaled_absolute", "naive_absolute", "scaled_square", "naive_square")
POINT_SUMS = (*_BY_SERIES, "mase", "rmsse", "series_scaled")
QUANTILE_SUMS = ("rows", "pinball", "outside", "ties")
_SUMS_AT_ONCE = 200_000
_Terms = tuple[Floats | Flags, ...]  # By row.


def added_up(frames: Iterable[pl.DataFrame], sums: Sequence[str]) -> pl.DataFrame:
    """Add up the columns `sums` of rows that agree in all the others."""
    whole = pl.concat(frames, how="diagonal_relaxed")
    keys = [name for name in whole.columns if name not in sums]
    return whole.group_by(keys, maintain_order=True).sum()


def _by_group(
    keys: pl.DataFrame, starts: Ints, names: Sequence[str], terms: Iterator[tuple[str, _Terms]]
) -> Iterator[pl.DataFrame]:
    """Sum each model's terms within the groups. A frame holds as many models as fit."""
    summed = (
        (model, [np.add.reduceat(term, starts, dtype=float) for term in own])
        for model, own in terms
    )
    while some := list(islice(summed, 1 + _SUMS_AT_ONCE // max(len(keys), 1))):
        models, sums = zip(*some, strict=True)
        model, group = np.divmod(np.arange(len(some) * len(keys)), max(len(keys), 1))
        columns = dict(zip(names, np.concatenate(sums, axis=1), strict=True))
        frame = keys[group].with_columns(model=pl.Series(models).gather(model), **columns)
        yield frame.filter(pl.col("rows") > 0)


def series_sums(
    scored: ScoredRows, naive: NaiveErrors, by: Sequence[str]
) -> Iterator[pl.DataFrame]:
    """Yield the models' sums of point errors, by group and series."""
    order, starts, keys = scored.groups(by)
    cutoff = scored.figures.output.to_play.cutoff[scored.rows]
    count, *changes = naive.up_to(scored.series[order], cutoff[order]).T
    outcome, has_scale = scored.outcome[order], 1.0 * (changes[0] > 0)
    common = [np.ones(len(outcome)), np.abs(outcome), *(changes / np.maximum(count, 1))]

    def terms(forecast: Floats) -> _Terms:
        error, own = forecast[order] - outcome, common
        if (asleep := np.isnan(error)).any():
            error, *own = (np.where(asleep, 0.0, term) for term in (error, *common))
        (rows, size, naive_absolute, naive_square), absolute, square = own, abs(error), error**2
        scaled = absolute * has_scale, naive_absolute, square * has_scale, naive_square
        return rows, absolute, square, error, size, *scaled

    each = ((model, terms(forecast)) for model, forecast in scored.forecasts())
    return _by_group(keys, starts, (*_BY_SERIES, *_SCALED), each)


def merged_series_sums(frames: Iterable[pl.DataFrame]) -> pl.DataFrame:
    return added_up(frames, (*_BY_SERIES, *_SCALED))


def _over_series(sums: pl.DataFrame) -> pl.DataFrame:
    """The scaled measures are worked out for each series, to be averaged."""
    has_scale = pl.col("naive_square") > 0
    mase, msse = (pl.col(f"scaled_{p}") / pl.col(f"naive_{p}") for p in ("absolute", "square"))
    own = sums.with_columns(
        mase=pl.when(has_scale).then(mase).otherwise(0.0),
        rmsse=pl.when(has_scale).then(msse.sqrt()).otherwise(0.0),
        series_scaled=has_scale.cast(float),
    )
    return added_up([own.drop("number", *_SCALED)], POINT_SUMS)


def _level_sums(
    scored: ScoredRows, level: float, forecasts: Iterable[tuple[str, Floats]], by: Sequence[str]
) -> pl.DataFrame:
    order, starts, keys = scored.groups(by)
    outcome = scored.outcome[order]

    def terms(forecast: Floats) -> _Terms:
        error = forecast[order] - outcome
        pinball = np.fmax(np.maximum((1 - level) * error, -level * error), 0.0)
        outside = error > 0 if level < 0.5 else error < 0
        return error == error, pinball, outside, (error == 0) & (outcome == 0)

    each = ((model, terms(forecast)) for model, forecast in forecasts)
    frames = (own.drop("number") for own in _by_group(keys, starts, QUANTILE_SUMS, each))
    return added_up(frames, QUANTILE_SUMS).with_columns(level=pl.lit(level, pl.Float64))


def quantile_sums(
    figures: Mapping[Level, Figures], asked: Sequence[float], by: Sequence[str]
) -> pl.DataFrame:
    """Return the sums by group, model and level. `asked` are the levels of our own intervals."""
    frames, ends = [], end_levels(asked)
    for level, own in figures.items():
        has_ends = own.output.ends.shape[1] > 0
        if level is None and not has_ends:
            continue
        scored = ScoredRows(own)
        for column, end in enumerate(ends if has_ends else ()):
            ours = [(OURS, own.output.ends[scored.rows, column])]
            frames.append(_level_sums(scored, end, ours, by))
        if level is not None:
            models = (pair for pair in scored.forecasts() if pair[0] != OURS or level not in ends)
            frames.append(_level_sums(scored, level, models, by))
    schema = dict.fromkeys([*by, *[LENGTH] * ("horizon" in by), "model"], pl.Null) | dict.fromkeys(
        [*QUANTILE_SUMS, "level"], float
    )
    return pl.concat(frames or [pl.DataFrame(schema=schema)], how="vertical_relaxed")


class ScoreSums(NamedTuple):
    points: pl.DataFrame  # By group and model.
    quantiles: pl.DataFrame  # And by level.

    @classmethod
    def of(cls, by_series: Iterable[pl.DataFrame], quantiles: pl.DataFrame) -> Self:
        """`by_series` is as from `series_sums`, and may be empty."""
        keys = quantiles.select(pl.exclude(*QUANTILE_SUMS, "level")).clear()
        blank = keys.with_columns(pl.lit(0.0).alias(name) for name in POINT_SUMS).clear()
        points = [*map(_over_series, by_series)] or [blank]
        return cls(pl.concat(points, how="vertical_relaxed"), quantiles)

    @classmethod
    def merged(cls, parts: Sequence[Self]) -> Self:
        """Add up the sums of different series."""
        points, quantiles = zip(*parts, strict=True)
        return cls(added_up(points, POINT_SUMS), added_up(quantiles, QUANTILE_SUMS))


class EarlierPieces(NamedTuple):
    """What the scorecard needs of the pieces of a file that have been combined."""

    by_series: list[pl.DataFrame]  # One frame, or none without point forecasts.
    quantiles: list[pl.DataFrame]  # Likewise, before the first piece.
    naive: Floats
    untrained: Mapping[str, Floats]  # See `untrained_losses`.


FIRST_PIECE = EarlierPieces([], [], np.zeros((0, 3)), {})
