"""A finished run of `combine`, all levels together, as Polars tables. All are lazy."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from hedgerow.combining.figures import Figures
from hedgerow.combining.intervals.coverage import coverage_by_series, coverage_sums
from hedgerow.combining.intervals.levels import MEMBER, end_levels
from hedgerow.combining.scorecard.card import Scorecard, checked_splits
from hedgerow.combining.scorecard.measures import scorecard
from hedgerow.combining.scorecard.sums import EarlierPieces, ScoreSums
from hedgerow.combining.settings import Settings
from hedgerow.combining.summary import COUNTS
from hedgerow.combining.totals import (
    Digest,
    LossSums,
    added,
    by_comparator,
    count_comparisons,
    largest_regret,
    level_means,
)
from hedgerow.tables.forecast_table import Level
from hedgerow.tables.standard import StandardTable, suffix


def _beside(keys: pl.DataFrame, values: pl.DataFrame) -> pl.DataFrame:
    """Put keys before values. A key that has a value's name gains an underscore."""
    taken, columns = set(values.columns), []
    for key in keys:
        name = key.name
        while name in taken:
            name += "_"
        taken.add(name)
        columns.append(key.alias(name))
    return pl.DataFrame([*columns, *values])


def _loss_sums(figures: Figures) -> LossSums:
    (rows, combined, mean, experts), best = figures.totals, figures.best_mix_loss
    ours = {"rows": rows, "combined": combined, "mean": mean, "median": figures.median_loss}
    own = ({name: experts.get(name, (0.0, 0.0))[i] for name in figures.experts} for i in (0, 1))
    return LossSums(ours | {"best_mix": math.nan if best is None else best}, *own)


class CombineRun:
    """`CombineResult` says what the tables hold, and gives them in the user's frame type."""

    def __init__(
        self, table: StandardTable, settings: Settings, figures: dict[Level, Figures]
    ) -> None:
        self.table, self.settings, self.figures = table, settings, figures
        self.first = next(iter(figures.values()))
        # The headline figures are the point forecast's, or else those of all levels together.
        self.main = [figures[None]] if None in figures else list(figures.values())
        self.centre = figures.get(None) or figures.get(0.5) or self.first
        self.scorecard = Scorecard(figures, self.main, settings.level)

    @property
    def experts(self) -> list[str]:
        names = dict.fromkeys(name for f in self.figures.values() for name in f.experts)
        return [name for name in names if name != MEMBER or not self.settings.level]

    @property
    def method(self) -> str:
        return self.settings.method

    @property
    def loss(self) -> str:
        return self.settings.loss if None in self.figures else "pinball"

    @property
    def timing(self) -> str:
        first = self.first
        return first.timing.describe(
            first.table.layout.issued or first.output.after.ledger.shape.issued
        )

    @cached_property
    def counts(self) -> dict[str, int]:
        names = ("rows", "forecast", *COUNTS)
        counts = {name: sum(f.output.counts[name] for f in self.main) for name in names}
        counts["reordered"] = sum(f.output.counts["reordered"] for f in self.figures.values())
        counts["flagged"] = len(self.flagged)
        counts |= {"rows": self.table.n_rows, "not_quantiles": self.table.unused_rows}
        if self.table.by_level:  # Not every level of every event has a row.
            counts["no_expert"] = 0 if self.first.resumed else self.outputs["forecast"].null_count()
        return {name: int(count) for name, count in counts.items()}

    @cached_property
    def loss_sums(self) -> LossSums:
        return LossSums.merged(map(_loss_sums, self.main))

    @cached_property
    def digest(self) -> Digest:
        whole = certificate = self.certificate
        weights = pl.concat([f.next_weights[1] for f in self.main], how="diagonal").fill_null(0)
        if None in self.figures and "level" in certificate.columns:
            certificate = certificate.filter(pl.col("level").is_null())
        return Digest(
            self.settings,
            self.loss,
            self.timing,
            self.table.notes(),
            no_guarantee=getattr(self.first.output.method.learner, "no_guarantee", None),
            experts=self.experts,
            has_quantities=not self.first.output.method.loss.probabilities,
            counts=self.counts,
            sums=self.loss_sums,
            certificate=by_comparator(certificate),
            worst=largest_regret(whole),
            promise_sums=self.main[0].promise_sums,
            comparisons=count_comparisons(whole),
            weights=weights.sum().row(0, named=True),
            level_sums=self._level_sums,
            coverage_sums=coverage_sums(self._coverage),
            score_sums=self.scorecard.sums,
            relative=self.scorecard.relative,
            flagged=self.flagged,
            n_series=len(self.first.output.after.ledger.series_labels),
            n_tracks=len(weights),
            resumed=self.first.resumed,
        )

    def add_earlier(
        self, counts: dict[str, int], flagged: pl.DataFrame, scores: EarlierPieces
    ) -> None:
        """Count in the table's earlier pieces. All other figures cover them already."""
        self.scorecard.earlier = scores
        self.counts = added([counts, self.counts]) | {"pending": self.counts["pending"]}
        self.flagged = pl.concat([flagged, self.flagged], how="diagonal_relaxed")

    @property
    def typed_keys(self) -> bool:
        """Whether results have parsed times, as they do for a text file."""
        return self.first.table.source.separator is not None

    @cached_property
    def forecasts(self) -> pl.DataFrame:
        return self.forecast_table(self.typed_keys)

    def weight_table(self, typed: bool) -> pl.DataFrame:
        offsets = self.offsets.rename(lambda name: name.replace("forecast", "offset"))
        return _beside(self.table.keys(typed), _beside(offsets, self.bare_weights))

    def _per_row(self, part: Callable[[Figures], pl.DataFrame]) -> pl.DataFrame:
        return self.table.per_row({level: part(own) for level, own in self.figures.items()})

    def _per_level(self, part: Callable[[Figures], pl.DataFrame], position: int) -> pl.DataFrame:
        """Stack the levels' frames, with a column `level` if there are quantiles."""
        if list(self.figures) == [None]:
            return part(self.first)
        frames = [
            part(figures).clone().insert_column(position, pl.lit(level, pl.Float64).alias("level"))
            for level, figures in self.figures.items()
        ]
        return pl.concat(frames, how="diagonal_relaxed")

    @cached_property
    def outputs(self) -> pl.DataFrame:
        outputs = self._per_row(lambda figures: figures.forecasts)
        return outputs.with_columns(self._ends(outputs)) if self.settings.level else outputs

    def _ends(self, outputs: pl.DataFrame) -> list[pl.Series]:
        """Return our intervals' columns. Where experts have the level, their blend is our end."""
        output, by_level, columns = self.centre.output, self.table.by_level, []
        rows = output.answer[by_level.rows["task"].to_numpy()] if by_level else output.answer
        for level, ends in sorted(zip(end_levels(self.settings.level), output.ends.T, strict=True)):
            name = "forecast" + suffix(level)
            own = pl.Series(name, np.append(ends, np.nan)[rows], nan_to_null=True)
            columns.append(outputs[name].fill_null(own) if name in outputs.columns else own)
        return columns

    def forecast_table(self, typed: bool) -> pl.DataFrame:
        """Unless `typed`, keys stay as the input spelt them."""
        return _beside(self.table.keys(typed, with_target=True), self.outputs)

    @cached_property
    def weights(self) -> pl.DataFrame:
        return _beside(self.table.keys(self.typed_keys), self.bare_weights)

    @cached_property
    def bare_weights(self) -> pl.DataFrame:
        weights = self._per_row(lambda figures: figures.weights)
        if self.table.by_level:  # A model that omits a level has weight 0 there.
            known = pl.any_horizontal(pl.all().is_not_null())
            weights = weights.select(pl.when(known).then(pl.all().fill_null(0.0)).name.keep())
        return weights

    @cached_property
    def offsets(self) -> pl.DataFrame:
        return self._per_row(lambda f: pl.DataFrame({"forecast": f.offsets}, nan_to_null=True))

    @cached_property
    def next_weights(self) -> pl.DataFrame:
        keys = self._per_level(lambda f: f.next_weights[0], self.first.track_keys.width)
        weights = pl.concat([f.next_weights[1] for f in self.figures.values()], how="diagonal")
        return _beside(self._named_series(keys), weights.fill_null(0.0))

    def _named_series(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Give the column `series` the input's name for it, or drop it if the input has none."""
        names = self.first.table.layout.series
        if len(names) == 1 and names[0] not in frame.columns:
            return frame.rename({"series": names[0]}, strict=False)
        return frame if names else frame.drop("series", strict=False)

    def checked_splits(self, by: Any, season: int) -> list[str]:
        return checked_splits(by, season, self.first.output.after.ledger.shape.issued)

    def score_table(self, sums: ScoreSums) -> pl.DataFrame:
        return self._named_series(scorecard(sums, self.experts))

    def scores_by(self, by: Any, season: int) -> pl.DataFrame:
        splits, card = self.checked_splits(by, season), self.scorecard
        return self.score_table(card.split(splits, season) if splits or season > 1 else card.sums)

    @cached_property
    def _coverage(self) -> pl.DataFrame:
        return coverage_by_series(self.centre, self.settings.level)

    @property
    def coverage(self) -> pl.DataFrame:
        return self._named_series(self._coverage)

    @cached_property
    def certificate(self) -> pl.DataFrame:
        return self._per_level(lambda f: f.certificate, self.first.track_keys.width)

    @cached_property
    def flagged(self) -> pl.DataFrame:
        found = self._per_level(lambda figures: figures.flagged, 1).sort("row", maintain_order=True)
        return _beside(self.first.table.keys.typed[found["row"]], found.drop("row"))

    @cached_property
    def _level_sums(self) -> pl.DataFrame:
        lines = [
            (level, int(f.totals.rows), f.totals.combined, f.totals.mean, f.covered)
            for level, f in self.figures.items()
            if level is not None
        ]
        schema = {"level": float, "rows": int, "pinball": float, "mean": float, "coverage": float}
        return pl.DataFrame(lines, schema, orient="row")

    @property
    def levels(self) -> pl.DataFrame:
        return level_means(self._level_sums)
