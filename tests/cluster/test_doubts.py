"""A cluster has the doubts that one machine has, and the same advice settles them."""

import numpy as np
import pandas as pd
import pytest

dask = pytest.importorskip("dask")

from panels import assert_same, spread  # noqa: E402

import hedgerow as hr  # noqa: E402
from hedgerow.integrations.cluster import survey  # noqa: E402


@pytest.fixture(autouse=True)
def in_this_process(monkeypatch):
    monkeypatch.setattr(survey, "_FIRST_ROWS", 60)  # Only two times of each series.
    with dask.config.set(scheduler="synchronous"):
        yield


def table(n=48, m=30):
    rng = np.random.default_rng(0)
    keys = {
        "time": pd.date_range("2020-01-01", periods=n, freq="MS").repeat(m),
        "series": np.tile([f"s{i}" for i in range(m)], n),
    }
    return pd.DataFrame(keys | {name: rng.normal(100, 5, n * m) for name in "yab"})


T = table()
WALKS = {name: 100 + (T[name] - 100).groupby(T["series"]).cumsum() / 5 for name in "yab"}
DOUBTFUL = {
    "error": T.assign(error=T["y"] - T["a"]),
    "store": T.rename(columns={"series": "store"}),
    "overlap": T.assign(**WALKS),
    "spelling": T.assign(series=T["series"].where(T.index != 1234, "S4")),
    "fold": T.assign(fold=T.index // (30 * 5)),
    "interval": T.assign(a_lower=T["a"] - 5, a_upper=T["a"] + 5),
    "missing": T.assign(b=T["b"].astype(str).where(T.index != 1234, "ND")),
}


@pytest.mark.parametrize("name", DOUBTFUL)
def test_the_same_stop(name):
    stops = []
    for given in (DOUBTFUL[name], spread(DOUBTFUL[name])):
        with pytest.raises(hr.DoubtError) as stop:
            hr.combine(given)
        stops.append(stop.value.options)
    assert stops[0] == stops[1]
    got, expected = (hr.combine(t, **stops[0]) for t in (spread(DOUBTFUL[name]), DOUBTFUL[name]))
    assert got.losses["combined"] == pytest.approx(expected.losses["combined"])
    assert got.roles == expected.roles


def test_what_is_plain_to_one_machine_is_plain_to_all_shards():
    parts = T.assign(year=T["time"].dt.year, month=T["time"].dt.month, kind=T.index // 700)
    parts = parts.drop(columns="time").rename(columns={"series": "item_id", "y": "actual"})
    options = {"where": "kind!=2", "exclude": "kind", "delay": 0}
    assert_same(hr.combine(spread(parts), **options), hr.combine(parts, **options), False)
