"""What a run of `combine` gives back. Everything but the forecasts is built when asked for."""

import json
import os
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from hedgerow.combining.run import Run
from hedgerow.combining.summary import write_summary
from hedgerow.presentable import Presentable
from hedgerow.tables.files import is_parquet, write_file


class CombineResult(Presentable):
    """The forecasts of one run, with weights, losses and the certificate.

    Tables come in the input's frame type (Polars for a path). Those with one row per input row
    keep its order; for a forecast hub's table they have one row per task and level. `losses`,
    `levels` and `certificate` cover every run since the Combiner was made.
    """

    _page_module = "combination"

    def __init__(self, run: Run) -> None:
        self.run, self._export = run, run.grid.source.export

    @property
    def experts(self) -> list[str]:
        """The table's experts in its order, then those known only from earlier runs."""
        return self.run.experts

    @property
    def method(self) -> str:
        return self.run.method

    @property
    def loss(self) -> str:
        return self.run.loss

    @property
    def timing(self) -> str:
        """The rule for which outcomes a row may use, in words."""
        return self.run.timing

    @property
    def counts(self) -> dict[str, int]:
        """How many rows were forecast, are pending, were skipped for each reason, and so on."""
        return self.run.counts

    @cached_property
    def forecasts(self) -> Any:
        """The keys, the target, and `forecast`, `forecast:class` or, say, `forecast-lo-80`."""
        layout = self.run.first.table.layout
        return self._export_rows(self.run.forecasts, [*layout.keys, *filter(None, [layout.target])])

    @cached_property
    def weights(self) -> Any:
        """The weights behind each row's forecast, one column per column of forecasts."""
        return self._export_rows(self.run.weights, [])

    @cached_property
    def offsets(self) -> Any:
        """What was added to the weighted experts to get each forecast.

        An array, or for a table with intervals a frame with the columns of the forecasts.
        """
        frame = self.run.offsets
        plain = frame.columns == ["forecast"]
        return frame[:, 0].to_numpy() if plain else self._export_rows(frame, [])

    @cached_property
    def next_weights(self) -> Any:
        """The weights for each series' (and horizon's) next row, if all its experts are awake."""
        return self._export(self.run.next_weights)

    @cached_property
    def certificate(self) -> Any:
        """Regret and its bound, per series (and horizon) and comparator, over its awake rows.

        `bound` is `theorem + delay_term + guard_term`. `trivial` is the regret of following the
        worst forecast in every row.
        """
        return self._export(self.run.certificate)

    @cached_property
    def flagged(self) -> Any:
        """The values that the guard set aside: the keys of their rows, `column` and `value`."""
        return self._export(self.run.flagged)

    @cached_property
    def levels(self) -> Any:
        """Per quantile level: mean `pinball` loss, the plain mean's, and `coverage`.

        Coverage is the share of outcomes at or below the forecast; it should be near the level.
        """
        return self._export(self.run.levels)

    @property
    def losses(self) -> dict[str, Any]:
        """Mean losses: `combined`, `mean`, `best_mix` and `experts`; None where there is none."""
        return self.run.losses

    def summary(self) -> str:
        """Describe the run in one screen of text."""
        return write_summary(self.run.digest)

    def write(self, path: str | os.PathLike[str]) -> None:
        """Write `forecasts` to CSV, gzipped CSV or Parquet. CSV keeps keys as they were spelt."""
        write_file(self.run.forecast_table(typed=is_parquet(Path(path))), Path(path))

    def write_weights(self, path: str | os.PathLike[str]) -> None:
        """Write the keys, `weights` and `offsets` to a file."""
        write_file(self.run.weight_table(typed=is_parquet(Path(path))), Path(path))

    def to_json(self, rows: bool = True) -> str:
        """Return the fields as JSON; without `rows`, leave out those with one entry per row."""
        plain = ("method", "loss", "timing", "experts", "counts", "losses")
        fields = {name: json.dumps(getattr(self, name)) for name in plain}
        frames = {
            name: getattr(self.run, name)
            for name in ("next_weights", "certificate", "flagged", "levels")
        }
        if rows:
            frames |= {
                "forecasts": self.run.forecast_table(typed=False),
                "weights": self.run.weights,
            }
            if self.run.offsets.columns == ["forecast"]:
                fields["offsets"] = json.dumps(self.run.offsets[:, 0].to_list())
            else:
                frames["offsets"] = self.run.offsets
        fields |= {name: frame.write_json() for name, frame in frames.items()}
        return "{" + ", ".join(f'"{name}": {text}' for name, text in fields.items()) + "}"

    def __repr__(self) -> str:
        return f"<CombineResult: {self.counts['rows']:,} rows, {len(self.experts):,} experts>"

    def _export_rows(self, frame: pl.DataFrame, own: list[str]) -> Any:
        return self._export(frame, keep=None if self.run.grid.hub else own)
