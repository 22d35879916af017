"""What a run on a cluster gives back."""

import json
import math
import os
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, NoReturn, cast

import polars as pl

from hedgerow.combining.result import PLAIN_FIELDS
from hedgerow.combining.scorecard.sums import ScoreSums
from hedgerow.combining.summary import write_summary
from hedgerow.combining.totals import Digest
from hedgerow.errors import InputError
from hedgerow.integrations.cluster.partitions import ORIGIN
from hedgerow.integrations.cluster.shard import ShardOutput
from hedgerow.integrations.cluster.survey import Survey
from hedgerow.jobs.result import Result
from hedgerow.tables.files.single import write_file


class ShardDigest(NamedTuple):
    first_flag: float  # Where in the input the first flagged row is, or inf.
    digest: Digest


def take_digest(output: ShardOutput | None) -> ShardDigest | None:
    if output is None:
        return None
    digest = output.result.digest
    rows = pl.concat(figures.flagged["row"] for figures in output.result.figures.values())
    # Near enough if rows were reshaped.
    first = (
        output.rows[ORIGIN].gather(rows.clip(0, len(output.rows) - 1)).min() or 0
        if len(rows)
        else math.inf
    )
    return ShardDigest(cast(float, first), digest._replace(flagged=digest.flagged[:1].rechunk()))


def take_scores(by: list[str], season: int, output: ShardOutput | None) -> ScoreSums | None:
    return output.result.scorecard.split(by, season) if output else None


class ClusterSummary(Result):
    """The figures of a run that take little room, added up over the shards."""

    job_name = "combining"

    def __init__(self, survey: Survey, shards: Iterable[ShardDigest | None]) -> None:
        super().__init__()
        sample_run, ordered = (
            survey.sample_run,
            sorted(filter(None, shards), key=lambda own: own.first_flag),
        )
        self._digest = digest = sample_run.digest.with_sums_of([own.digest for own in ordered])
        self.method, self.loss, self.timing = sample_run.method, sample_run.loss, sample_run.timing
        self.experts, self.roles = sample_run.experts, sample_run.table.roles
        self.counts, self.losses, self.promise = digest.counts, digest.losses, digest.promise

    @property
    def levels(self) -> Any:
        """Per quantile level, as a pandas frame: mean `pinball` loss, the mean's, `coverage`."""
        return self._digest.levels.to_pandas()

    @property
    def scores(self) -> Any:
        """The scorecard, as a pandas frame."""
        return self._digest.scores.to_pandas()

    def write_scores(self, path: str | os.PathLike[str]) -> None:
        """Write `scores` to a file."""
        write_file(self._digest.scores, Path(path))

    def summary(self) -> str:
        return write_summary(self._digest)

    def to_json(self, rows: bool = False) -> str:
        """Return the totals as JSON. Tables that grow with the rows or series are left out."""
        return super().to_json(rows)

    def _json_fields(self, rows: bool) -> dict[str, Any]:
        if rows:
            self._output(typed=False)
        digest = self._digest
        verdict = digest.comparisons | {
            "by_comparator": json.loads(digest.certificate.write_json()),
            "largest_regret": next(iter(json.loads(digest.worst.write_json())), None),
        }
        return (
            self._attributes(*PLAIN_FIELDS)
            | {"series": digest.n_series, "mean_next_weights": digest.next_weights}
            | {"certificate_totals": verdict, "levels": digest.levels}
            | {"coverage_totals": digest.coverage, "scores": digest.scores}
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


class ClusterResult(ClusterSummary):
    """Like `CombineResult`, with Dask frames for the tables that grow with the input.

    `forecasts` and `weights` have the input's partitions, index and order. For a table with a row
    per model they have a partition per shard, as the other frames do.
    """

    def __init__(
        self,
        survey: Survey,
        shards: Iterable[ShardDigest | None],
        frame: Callable[[str], Any],
        split_scores: Callable[[list[str], int], list[ScoreSums | None]],
    ) -> None:
        super().__init__(survey, shards)
        self._sample_run, self._frame, self._split_scores = survey.sample_run, frame, split_scores

    def scores_by(self, by: str | Sequence[str], season: int = 1) -> Any:
        """Return `scores` split by "series", "horizon" or "window". It plays the shards again."""
        run = self._sample_run
        parts = self._split_scores(run.checked_splits(by, season), season)
        return run.score_table(ScoreSums.merged([*filter(None, parts)])).to_pandas()

    @cached_property
    def coverage(self) -> Any:
        """Per series and level of intervals: the coverage had, and the least guaranteed."""
        return self._frame("coverage")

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
