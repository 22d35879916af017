"""What a run of `combine` gives back. Everything but the forecasts is built when asked for."""

import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from hedgerow.combining.run import CombineRun
from hedgerow.combining.summary import write_summary
from hedgerow.jobs.result import Result
from hedgerow.tables.files.single import is_parquet, write_file
from hedgerow.tables.layouts.submission import write_submission

PLAIN_FIELDS = "method", "loss", "timing", "experts", "roles", "counts", "losses", "promise"


class CombineResult(Result):
    """The forecasts of one run, with weights, losses and the certificate.

    Tables come in the input's frame type (Polars for a path). Those with one row per input row
    keep its order; a long table's have one row per event, or per task and level. `losses`,
    `levels`, `coverage` and `certificate` cover every run since the Combiner was made.
    """

    job_name = "combining"

    def __init__(self, run: CombineRun) -> None:
        super().__init__(run.first.table.source)
        self.run = run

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
    def roles(self) -> dict[str, str]:
        """What each column of the table was taken for: outcome, time, forecast, and so on."""
        return self.run.table.roles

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
        """The weights behind each row's forecast, after its keys: one per column of forecasts."""
        weights, keys = self.run.weights, self.run.first.table.layout.keys
        return self._export_rows(
            weights, [name for name in keys if name in weights.columns[: len(keys)]]
        )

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

        `holds` says that `regret <= theorem`, and `informative` that `theorem` is below `trivial`,
        the regret of following the worst forecast in every row. `delay_term` and `guard_term` are
        measured costs; `bound` adds them to `theorem`.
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

    @cached_property
    def coverage(self) -> Any:
        """Per series and `level` of intervals: the `coverage` had, and the least `guaranteed`.

        `holds` says that `misses <= bound`. `guaranteed` is empty while the bound says nothing.
        """
        return self._export(self.run.coverage)

    @cached_property
    def scores(self) -> Any:
        """The scorecard: a row for the combination, the mean, the median and each expert.

        It covers the rows whose outcomes came in this run.
        """
        return self.scores_by([])

    def scores_by(self, by: str | Sequence[str], season: int = 1) -> Any:
        """Return `scores` split by any of "series", "horizon" and "window".

        MASE and RMSSE divide by the errors of repeating the outcome of `season` times before.
        """
        return self._export(self.run.scores_by(by, season))

    @property
    def losses(self) -> dict[str, Any]:
        """Mean losses: `combined`, `mean`, `median`, `best_mix` and `experts`; None if unknown."""
        return self.run.loss_sums.means()

    @property
    def promise(self) -> dict[str, Any] | None:
        """None without a `baseline`. Else that, `tolerance`, and the totals on the baseline's rows.

        They are `rows`, our `loss`, `baseline_loss`, and in how many series it is `broken`: 0.
        """
        return self.run.digest.promise

    def summary(self) -> str:
        return write_summary(self.run.digest)

    def _output(self, typed: bool) -> list[pl.DataFrame]:
        return [self.run.forecast_table(typed)]

    def write_weights(self, path: str | os.PathLike[str]) -> None:
        """Write the keys, `weights` and `offsets` to a file."""
        write_file(self.run.weight_table(typed=is_parquet(Path(path))), Path(path))

    def write_scores(self, path: str | os.PathLike[str], by: str | Sequence[str] = ()) -> None:
        """Write `scores_by(by)` to a file."""
        write_file(self.run.scores_by(by, 1), Path(path))

    def write_submission(
        self, folder: str | os.PathLike[str], model_id: str, latest: bool = False
    ) -> list[Path]:
        """Write a hub's forecasts as `folder/MODEL_ID/ROUND-MODEL_ID.csv`, and return the files.

        `folder` may be the hub's root. With `latest`, only the last round is written.
        """
        forecasts = self.run.outputs.to_series()
        return write_submission(self.run.table, forecasts, Path(folder), model_id, latest)

    def _json_fields(self, rows: bool) -> dict[str, Any]:
        fields, run = self._attributes(*PLAIN_FIELDS), self.run
        for name in ("next_weights", "certificate", "flagged", "levels", "coverage"):
            fields[name] = getattr(run, name)
        fields["scores"] = run.scores_by((), 1)
        if rows:
            plain = run.offsets.columns == ["forecast"]
            fields["offsets"] = run.offsets[:, 0].to_numpy() if plain else run.offsets
            fields |= {"forecasts": run.forecast_table(typed=False), "weights": run.bare_weights}
        return fields

    def __repr__(self) -> str:
        return f"<CombineResult: {self.counts['rows']:,} rows, {len(self.experts):,} experts>"

    def _export_rows(self, frame: pl.DataFrame, own: list[str]) -> Any:
        return self._export(frame, own if self.run.table.aligned else None)
