"""What a run of `combine` gives back. Everything but the forecasts is built when asked for."""

import json
import os
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from hedgerow.forecasts.figures import Figures
from hedgerow.forecasts.settings import Settings
from hedgerow.forecasts.summary import COUNTS, Digest, write_summary
from hedgerow.presentable import Presentable
from hedgerow.tables.files import is_parquet, write_file
from hedgerow.tables.grids import Grid, Level, suffix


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


def _mean(total: float, rows: float) -> float | None:
    return float(total / rows) if rows else None


class CombineResult(Presentable):
    """The forecasts of one run, with weights, losses and the certificate.

    Tables come in the input's frame type (Polars for a path). Those with one row per input row
    keep its order; for a forecast hub's table they have one row per task and level. `losses`,
    `levels` and `certificate` cover every run since the Combiner was made.
    """

    _page_module = "combination"

    def __init__(self, grid: Grid, settings: Settings, figures: dict[Level, Figures]) -> None:
        self._grid, self._settings, self._figures = grid, settings, figures
        self._first = next(iter(figures.values()))
        # The headline figures are the point forecast's, or else those of all levels together.
        self._main = [figures[None]] if None in figures else list(figures.values())

    @property
    def experts(self) -> list[str]:
        """The table's experts in its order, then those known only from earlier runs."""
        return list(dict.fromkeys(name for f in self._figures.values() for name in f.experts))

    @property
    def method(self) -> str:
        return self._settings.method

    @property
    def loss(self) -> str:
        return self._settings.loss if None in self._figures else "pinball"

    @property
    def timing(self) -> str:
        """The rule for which outcomes a row may use, in words."""
        return self._first.timing.describe(self._first.table.layout.issued)

    @property
    def counts(self) -> dict[str, int]:
        """How many rows were forecast, are pending, were skipped for each reason, and so on."""
        names = ("rows", "forecast", *COUNTS)
        counts = {name: sum(f.advance.counts[name] for f in self._main) for name in names}
        counts["reordered"] = sum(f.advance.counts["reordered"] for f in self._figures.values())
        counts["flagged"] = len(self._flagged)
        if hub := self._grid.hub:
            counts |= {"rows": len(hub.rows), "not_quantiles": hub.other_types}
            counts["no_expert"] = (
                0 if self._first.resumed else self._outputs["forecast"].null_count()
            )
        return {name: int(count) for name, count in counts.items()}

    @cached_property
    def forecasts(self) -> Any:
        """The keys, the target, and `forecast`, `forecast:class` or, say, `forecast-lo-80`."""
        layout, source = self._first.table.layout, self._grid.source
        own = [*layout.keys, *filter(None, [layout.target])]
        return self._export_rows(self._forecasts(typed=source.separator is not None), own)

    @cached_property
    def weights(self) -> Any:
        """The weights behind each row's forecast, one column per column of forecasts."""
        return self._export_rows(self._weights, [])

    @cached_property
    def offsets(self) -> Any:
        """What was added to the weighted experts to get each forecast.

        An array, or for a table with intervals a frame with the columns of the forecasts.
        """
        frame = self._offsets
        return (
            frame[:, 0].to_numpy()
            if frame.columns == ["forecast"]
            else self._export_rows(frame, [])
        )

    @cached_property
    def next_weights(self) -> Any:
        """The weights for each series' (and horizon's) next row, if all its experts are awake."""
        return self._grid.source.export(self._next_weights)

    @cached_property
    def certificate(self) -> Any:
        """Regret and its bound, per series (and horizon) and comparator, over its awake rows.

        `bound` is `theorem + delay_term + guard_term`. `trivial` is the regret of following the
        worst forecast in every row.
        """
        return self._grid.source.export(self._certificate)

    @cached_property
    def flagged(self) -> Any:
        """The values that the guard set aside: the keys of their rows, `column` and `value`."""
        return self._grid.source.export(self._flagged)

    @cached_property
    def levels(self) -> Any:
        """Per quantile level: mean `pinball` loss, the plain mean's, and `coverage`.

        Coverage is the share of outcomes at or below the forecast; it should be near the level.
        """
        return self._grid.source.export(self._levels)

    @cached_property
    def losses(self) -> dict[str, Any]:
        """Mean losses: `combined`, `mean`, `best_mix` and `experts`; None where there is none."""
        totals, best = [f.totals for f in self._main], [f.best_mix_loss for f in self._main]
        rows = sum(t.rows for t in totals)
        experts = {
            name: _mean(*np.sum([t.experts.get(name, (0, 0)) for t in totals], axis=0))
            for name in dict.fromkeys(name for f in self._main for name in f.experts)
        }
        return {
            "rows": int(rows),
            "combined": _mean(sum(t.combined for t in totals), rows),
            "mean": _mean(sum(t.mean for t in totals), rows),
            "best_mix": None if None in best else _mean(sum(filter(None, best)), rows),
            "experts": experts,
        }

    def summary(self) -> str:
        """Describe the run in one screen of text."""
        return write_summary(self._digest)

    @cached_property
    def _digest(self) -> Digest:
        table, certificate = self._first.table, self._certificate
        weights = pl.concat([f.next_weights[1] for f in self._main], how="diagonal").fill_null(0)
        if None in self._figures and "level" in certificate.columns:
            certificate = certificate.filter(pl.col("level").is_null())
        return Digest(
            self._settings,
            self.loss,
            self.timing,
            self.counts,
            self.losses,
            certificate,
            self._certificate,
            weights.mean().row(0, named=True),
            self._levels,
            self._flagged,
            n_series=len(self._first.advance.after.ledger.series_labels),
            n_tracks=len(weights),
            resumed=self._first.resumed,
            target=table.layout.target,
            ignored=table.ignored,
            no_guarantee=getattr(self._first.advance.game.learner, "no_guarantee", None),
        )

    def write(self, path: str | os.PathLike[str]) -> None:
        """Write `forecasts` to CSV, gzipped CSV or Parquet. CSV keeps keys as they were spelt."""
        write_file(self._forecasts(typed=is_parquet(Path(path))), Path(path))

    def write_weights(self, path: str | os.PathLike[str]) -> None:
        """Write the keys, `weights` and `offsets` to a file."""
        offsets = self._offsets.rename(lambda name: name.replace("forecast", "offset"))
        values = _beside(offsets, self._weights)
        write_file(_beside(self._keys(typed=is_parquet(Path(path))), values), Path(path))

    def to_json(self, rows: bool = True) -> str:
        """Return the fields as JSON; without `rows`, leave out those with one entry per row."""
        plain = ("method", "loss", "timing", "experts", "counts", "losses")
        fields = {name: json.dumps(getattr(self, name)) for name in plain}
        frames = {
            name: getattr(self, f"_{name}")
            for name in ("next_weights", "certificate", "flagged", "levels")
        }
        if rows:
            frames |= {"forecasts": self._forecasts(typed=False), "weights": self._weights}
            if self._offsets.columns == ["forecast"]:
                fields["offsets"] = json.dumps(self._offsets[:, 0].to_list())
            else:
                frames["offsets"] = self._offsets
        fields |= {name: frame.write_json() for name, frame in frames.items()}
        return "{" + ", ".join(f'"{name}": {text}' for name, text in fields.items()) + "}"

    def __repr__(self) -> str:
        return f"<CombineResult: {self.counts['rows']:,} rows, {len(self.experts):,} experts>"

    def _export_rows(self, frame: pl.DataFrame, own: list[str]) -> Any:
        return self._grid.source.export(frame, keep=None if self._grid.hub else own)

    def _per_row(self, part: Callable[[Figures], pl.DataFrame]) -> pl.DataFrame:
        """Put the levels' frames side by side, or for a hub's table one below the other."""
        frames = {level: part(figures) for level, figures in self._figures.items()}
        if (hub := self._grid.hub) is None:
            return pl.DataFrame(
                [c.alias(c.name + suffix(level)) for level, frame in frames.items() for c in frame]
            )
        place = np.searchsorted(np.array(list(frames)), hub.rows["level"].to_numpy())
        rows = place * len(self._first.advance.forecast) + hub.rows["task"].to_numpy()
        return pl.concat(frames.values(), how="diagonal").select(pl.all().gather(rows))

    def _per_level(self, part: Callable[[Figures], pl.DataFrame], position: int) -> pl.DataFrame:
        """Stack the levels' frames, with a column `level` if there are quantiles."""
        if list(self._figures) == [None]:
            return part(self._first)
        frames = [
            part(figures).clone().insert_column(position, pl.lit(level, pl.Float64).alias("level"))
            for level, figures in self._figures.items()
        ]
        return pl.concat(frames, how="diagonal_relaxed")

    def _keys(self, typed: bool) -> pl.DataFrame:
        table, hub = self._first.table, self._grid.hub
        given = pl.DataFrame([table.source.frame[name] for name in table.layout.keys])
        keys = table.keys.typed if typed else given
        if hub is None:
            return keys
        tasks = self._grid.source.frame.select(hub.keys)[hub.rows["row"]]
        tasks = tasks.with_columns(keys[hub.rows["task"]])
        return tasks.with_columns(output_type=pl.lit("quantile"), output_type_id=hub.rows["level"])

    @cached_property
    def _outputs(self) -> pl.DataFrame:
        return self._per_row(lambda figures: figures.forecasts)

    def _forecasts(self, typed: bool) -> pl.DataFrame:
        target, hub = self._first.table.target, self._grid.hub
        target = target.gather(hub.rows["task"]) if hub else target
        return _beside(self._keys(typed).hstack([target]), self._outputs)

    @cached_property
    def _weights(self) -> pl.DataFrame:
        weights = self._per_row(lambda figures: figures.weights)
        if self._grid.hub:  # A model that omits a level has weight 0 there.
            known = pl.any_horizontal(pl.all().is_not_null())
            weights = weights.select(pl.when(known).then(pl.all().fill_null(0.0)).name.keep())
        return weights

    @cached_property
    def _offsets(self) -> pl.DataFrame:
        return self._per_row(lambda f: pl.DataFrame({"forecast": f.offsets}, nan_to_null=True))

    @cached_property
    def _next_weights(self) -> pl.DataFrame:
        names = self._first.table.layout.series
        keys = self._per_level(lambda f: f.next_weights[0], self._first.track_keys.width)
        if len(names) == 1 and names[0] not in keys.columns:
            keys = keys.rename({"series": names[0]})
        weights = pl.concat([f.next_weights[1] for f in self._figures.values()], how="diagonal")
        return _beside(keys if names else keys.drop("series"), weights.fill_null(0.0))

    @cached_property
    def _certificate(self) -> pl.DataFrame:
        return self._per_level(lambda f: f.certificate, self._first.track_keys.width)

    @cached_property
    def _flagged(self) -> pl.DataFrame:
        found = self._per_level(lambda figures: figures.flagged, 1).sort("row", maintain_order=True)
        return _beside(self._first.table.keys.typed[found["row"]], found.drop("row"))

    @cached_property
    def _levels(self) -> pl.DataFrame:
        lines = [
            (
                level,
                int(f.totals.rows),
                *(_mean(x, f.totals.rows) for x in (f.totals.combined, f.totals.mean, f.covered)),
            )
            for level, f in self._figures.items()
            if level is not None
        ]
        schema = {"level": float, "rows": int, "pinball": float, "mean": float, "coverage": float}
        return pl.DataFrame(lines, schema, orient="row")
