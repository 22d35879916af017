"""The scorecard of one run, at all its levels."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from numbers import Integral
from typing import Any

import polars as pl

from hedgerow.combining.figures import Figures
from hedgerow.combining.scorecard.headline import (
    Relative,
    add_losses,
    relative_losses,
    untrained_losses,
)
from hedgerow.combining.scorecard.scored import SPLITS, NaiveErrors, ScoredRows
from hedgerow.combining.scorecard.sums import (
    FIRST_PIECE,
    QUANTILE_SUMS,
    EarlierPieces,
    ScoreSums,
    added_up,
    merged_series_sums,
    quantile_sums,
    series_sums,
)
from hedgerow.errors import InputError, suggestion
from hedgerow.numerics.arrays import Floats
from hedgerow.tables.forecast_table import Level


def checked_splits(by: Any, season: Any, horizons: bool) -> list[str]:
    """Return the splits in `by`. `horizons` says whether the table has any."""
    if isinstance(season, bool) or not isinstance(season, Integral) or season < 1:
        raise InputError(f"season is a number of times from 1, such as 7 or 12, not {season!r}")
    splits = list(dict.fromkeys(by if isinstance(by, list | tuple) else [by]))
    for name in splits:
        if name not in SPLITS:
            raise InputError(f"scores cannot be split by {name!r}; {suggestion(str(name), SPLITS)}")
    if "horizon" in splits and not horizons:
        raise InputError("the table has no horizons; they come from --issued, --horizon or --fold")
    return splits


class Scorecard:
    """`asked` are the levels of our own intervals, and `main` the levels that the headline sums."""

    def __init__(
        self, figures: Mapping[Level, Figures], main: Sequence[Figures], asked: Sequence[float]
    ) -> None:
        self._figures, self._main, self._asked = figures, main, asked
        points = figures.get(None) or figures.get(0.5)
        self._points = None if points is None or points.table.classes else points
        self.earlier = FIRST_PIECE

    @cached_property
    def _naive(self) -> NaiveErrors | None:
        return NaiveErrors(self._points, 1, self.earlier.naive) if self._points else None

    def _by_series(self, by: Sequence[str], season: int) -> Iterator[pl.DataFrame]:
        if self._points and self._naive:
            naive = self._naive if season == 1 else NaiveErrors(self._points, season)
            yield from series_sums(ScoredRows(self._points), naive, by)

    def split(self, by: Sequence[str], season: int) -> ScoreSums:
        """Return the sums over this run's rows alone."""
        quantiles = quantile_sums(self._figures, self._asked, by)
        return ScoreSums.of(self._by_series(by, season), quantiles)

    def _untrained(self) -> dict[str, Floats]:
        return add_losses([self.earlier.untrained, *map(untrained_losses, self._main)])

    @cached_property
    def so_far(self) -> EarlierPieces:
        """Return `earlier` for the file's next piece."""
        by_series = [*self.earlier.by_series, *self._by_series((), 1)]
        quantiles = [*self.earlier.quantiles, quantile_sums(self._figures, self._asked, ())]
        return EarlierPieces(
            [merged_series_sums(by_series)] if by_series else [],
            [added_up(quantiles, QUANTILE_SUMS)],
            self._naive.for_next_run() if self._naive else self.earlier.naive,
            self._untrained(),
        )

    @cached_property
    def sums(self) -> ScoreSums:
        if self.earlier is FIRST_PIECE:
            return self.split((), 1)
        return ScoreSums.of(self.so_far.by_series, self.so_far.quantiles[0])

    @property
    def relative(self) -> Relative:
        return relative_losses(self._main, self._untrained())
