"""Shards give one machine's intervals and scorecard."""

import pandas as pd
import pytest

dask = pytest.importorskip("dask")

from panels import assert_same, assert_same_table, panel, spread  # noqa: E402

import hedgerow as hr  # noqa: E402
from hedgerow.integrations.cluster import ClusterCombiner, combine  # noqa: E402


@pytest.fixture(autouse=True)
def in_this_process():
    with dask.config.set(scheduler="synchronous"):
        yield


def with_quantiles(table):
    some = table["m01"].where(table["time"] % 7 > 0)
    return table.assign(**{"m01-lo-80": some - 3, "m01-hi-80": some + 4, "m01-hi-50": some + 1})


@pytest.mark.parametrize(
    ("table", "options"),
    [
        (panel(12), {"block": 4}),
        (panel(12), {"pool": False}),
        (panel(12, horizons=2), {"method": "squint"}),
        (with_quantiles(panel(12, horizons=2)), {}),
    ],
    ids=["blocks", "apart", "a learner", "joined"],
)
def test_a_backtest(table, options):
    options = options | {"level": [80, 95]}
    got, expected = combine(spread(table), shards=3, **options), hr.combine(table, **options)
    assert_same(got, expected)
    assert_same_table(got.coverage.compute(), expected.coverage, ordered=False)
    assert_same_table(got.scores, expected.scores)
    assert_same_table(*(own.scores_by("window", 2) for own in (got, expected)))
    assert got.summary() == expected.summary()


def test_a_daily_job_through_saved_state(tmp_path):
    table, days = with_quantiles(panel(12)), []
    for start in (0, 8, 20):
        job = ClusterCombiner.resume(tmp_path / "state", level=80, shards=3)
        today = table[(table["time"] >= start) & (table["time"] < {0: 8, 8: 20, 20: 30}[start])]
        days.append(job.run(spread(today)).forecasts.compute())
        job.save(tmp_path / "state")
    assert_same_table(pd.concat(days).sort_index(), hr.combine(table, level=80).forecasts)
