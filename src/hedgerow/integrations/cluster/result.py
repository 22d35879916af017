"""What a run on a cluster gives back."""

import json
import math
from collections.abc import Callable
from functools import cached_property
from typing import Any, NoReturn

import polars as pl

from hedgerow.combining.result import PLAIN_FIELDS
from hedgerow.combining.summary import write_summary
from hedgerow.errors import InputError
from hedgerow.integrations.cluster.survey import Survey
from hedgerow.integrations.cluster.totals import LEVEL_MEANS, LOSSES, Totals
from hedgerow.jobs.result import Result


def _mean(total: float, rows: float) -> float | None:
    return total / rows if rows and not math.isnan(total) else None


class ClusterSummary(Result):
    """The figures of a run that take little room, added up over the shards."""

    job_name = "combining"

    def __init__(self, survey: Survey, totals: Totals) -> None:
        super().__init__()
        self._survey, self._totals, trial = survey, totals, survey.trial
        self.method, self.loss, self.timing = trial.method, trial.loss, trial.timing
        self.experts, self.roles = trial.experts, trial.table.roles
        self.counts: dict[str, int] = dict(totals.counts)

    @cached_property
    def losses(self) -> dict[str, Any]:
        """Mean losses: `combined`, `mean`, `best_mix` and `experts`; None where there is none."""
        totals, rows = self._totals, int(self._totals.losses["rows"])
        awake = dict(totals.comparisons.select("comparator", "rows").iter_rows())
        means = {name: _mean(totals.losses[name], rows) for name in LOSSES}
        experts = {
            name: _mean(totals.expert_losses[name], awake.get(name, 0)) for name in self._headline
        }
        earlier_rows_gone = {"best_mix": None} if totals.resumed else {}
        return {"rows": rows, **means, **earlier_rows_gone, "experts": experts}

    @property
    def levels(self) -> Any:
        """Per quantile level, as a pandas frame: mean `pinball` loss, the mean's, `coverage`."""
        return self._levels.to_pandas()

    def summary(self) -> str:
        totals = self._totals
        digest = self._survey.trial.digest._replace(
            counts=self.counts,
            losses=self.losses,
            certificate=totals.comparisons,
            whole_certificate=totals.worst,
            checks=(totals.checked, totals.broken),
            next_weights=self._mean_weights,
            levels=self._levels,
            flagged=totals.first_flagged,
            n_series=totals.n_series,
            n_tracks=totals.n_tracks,
            resumed=totals.resumed,
        )
        return write_summary(digest)

    def to_json(self, rows: bool = False) -> str:
        """Return the totals as JSON. Tables that grow with the rows or series are left out."""
        return super().to_json(rows)

    def _json_fields(self, rows: bool) -> dict[str, Any]:
        if rows:
            self._output(typed=False)
        totals = self._totals
        verdict = {
            "comparisons": totals.checked,
            "broken": totals.broken,
            "by_comparator": json.loads(totals.comparisons.write_json()),
            "largest_regret": next(iter(json.loads(totals.worst.write_json())), None),
        }
        return (
            self._attributes(*PLAIN_FIELDS)
            | {"series": totals.n_series, "mean_next_weights": self._mean_weights}
            | {"certificate_totals": verdict, "levels": self._levels}
        )

    def _output(self, typed: bool) -> NoReturn:
        raise InputError("no process holds all the rows; write `forecasts` with to_parquet")

    def _presenter(self) -> NoReturn:
        raise InputError("no process holds all the rows, so a cluster's run has no charts")

    def _repr_html_(self) -> None:
        """Leave a notebook to show the `repr`."""

    def __repr__(self) -> str:
        size = f"{self.counts['rows']:,} rows, {len(self.experts):,} experts"
        return f"<{type(self).__name__}: {size}>"

    @property
    def _headline(self) -> list[str]:
        return [name for name in self.experts if name in self._totals.weights]

    @property
    def _mean_weights(self) -> dict[str, float | None]:
        return {k: _mean(self._totals.weights[k], self._totals.n_tracks) for k in self._headline}

    @property
    def _levels(self) -> pl.DataFrame:
        return self._totals.levels.with_columns(pl.col(LEVEL_MEANS) / pl.col("rows"))


class ClusterResult(ClusterSummary):
    """Like `CombineResult`, with Dask frames for the tables that grow with the input.

    `forecasts` and `weights` have the input's partitions, index and order. For a table with a row
    per model they have a partition per shard, as the other frames do.
    """

    def __init__(self, survey: Survey, totals: Totals, frame: Callable[[str], Any]) -> None:
        super().__init__(survey, totals)
        self._frame = frame

    @cached_property
    def forecasts(self) -> Any:
        """The keys, the target, and `forecast`, `forecast:class` or, say, `forecast-lo-80`."""
        return self._frame("forecasts")

    @cached_property
    def weights(self) -> Any:
        """The weights behind each row's forecast. Computing them plays the shards again."""
        return self._frame("weights")

    @cached_property
    def next_weights(self) -> Any:
        """The weights for each series' (and horizon's) next row, if all its experts are awake."""
        return self._frame("next_weights")

    @cached_property
    def certificate(self) -> Any:
        """Regret and its bound, per series (and horizon) and comparator."""
        return self._frame("certificate")

    @cached_property
    def flagged(self) -> Any:
        """The values that the guard set aside."""
        return self._frame("flagged")
