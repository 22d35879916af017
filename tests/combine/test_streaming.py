"""A large sorted file is fed in pieces, with the results of one run."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scenarios import make_scenario

import hedgerow as hr
from hedgerow.combining.streaming import stream
from hedgerow.tables.files import streaming


@pytest.fixture(autouse=True)
def tiny_blocks(monkeypatch):
    monkeypatch.setattr(streaming, "SMALL_FILE", 4000)
    monkeypatch.setattr(streaming, "BLOCK", 1500)


def saved(table, path):
    (table.write_csv if path.suffix == ".csv" else table.write_parquet)(path)
    return path


@pytest.mark.parametrize("name", ["t.csv", "t.parquet"])
@pytest.mark.parametrize("timing", [{}, {"block": "1d", "delay": 1}, {"issued": "issued"}], ids=str)
def test_streaming_equals_one_run(tmp_path, name, timing):
    scenario = make_scenario(0, timing, "square", "auto", n_times=150, events=3)
    table = scenario.table.sort(timing.get("issued", "time"), maintain_order=True)
    table[200, "m0"] = 1e5
    path, output = saved(table, tmp_path / name), tmp_path / "out.parquet"
    _, result = stream(hr.Combiner(**scenario.options).state, path, {}, output, backtest=True)
    whole = hr.combine(table, **scenario.options)
    assert len(result.forecasts) < len(table) / 2
    assert_allclose(pl.read_parquet(output)["forecast"], whole.forecasts["forecast"], rtol=1e-9)
    assert result.counts == whole.counts
    assert result.flagged["value"].max() == 1e5
    assert result.losses["combined"] == pytest.approx(whole.losses["combined"])
    assert f"{len(table):,} rows" in result.summary()


def test_a_file_that_turns_out_unsorted_changes_nothing(tmp_path):
    table, combiner = make_scenario(0, {}, "square", "auto", n_times=300).table, hr.Combiner()
    path = saved(pl.concat([table[1:], table[:1]]), tmp_path / "t.csv")
    assert stream(combiner.state, path, {}, tmp_path / "out.csv", backtest=True) is None
    assert list(tmp_path.iterdir()) == [path]
    assert combiner.run(path).counts["repeated"] == 0


def test_timing_is_asked_for_though_no_piece_is_long_enough_to_show_it(tmp_path):
    rng, n, m = np.random.default_rng(0), 40, 60
    walks = {name: 50 + rng.normal(size=(n, m)).cumsum(axis=0).ravel() for name in "yab"}
    table = pl.DataFrame({"time": np.repeat(range(n), m), "series": np.tile(range(m), n)} | walks)
    path = saved(table, tmp_path / "t.csv")
    with pytest.raises(hr.DoubtError, match="several steps ahead"):
        stream(hr.Combiner().state, path, {}, tmp_path / "out.csv", backtest=True)
    assert list(tmp_path.iterdir()) == [path]
    assert stream(hr.Combiner(delay=3).state, path, {}, None, backtest=True)
