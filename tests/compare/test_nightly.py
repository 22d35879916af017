"""A backtest equals the nightly job, and the order of arrival cannot make evidence."""

import json

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scenarios import TIMINGS, make_scenario

import hedgerow as hr

QUESTIONS = {("m0", "m1"): hr.compare, ("m0",): hr.audit, (): hr.shortlist}


def figures(result):
    fields = json.loads(result.to_json(rows=False))
    del fields["counts"], fields["roles"]
    if result.test == "audit":  # Challengers that tie may come in either order.
        fields["challengers"].sort(key=lambda row: row["challenger"])
    return flattened(fields)


def flattened(value, path=""):
    if not isinstance(value, dict | list):
        return {path: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {k: v for key, item in items for k, v in flattened(item, f"{path}/{key}").items()}


def same(first, second):
    close = {
        key: pytest.approx(value, rel=1e-8, abs=1e-12) if isinstance(value, float) else value
        for key, value in figures(second).items()
    }
    assert figures(first) == close


def duel(n=60, series=1, seed=0):
    rng, size = np.random.default_rng(seed), n * series
    y = rng.normal(size=size)
    keys = {"time": np.repeat(np.arange(n), series), "series": np.tile(np.arange(series), n)}
    forecasts = {"a": y + rng.normal(size=size), "b": y + rng.normal(0, 3, size)}
    return pl.DataFrame(keys | {"y": y} | forecasts)


@settings(max_examples=90)
@given(
    seed=st.integers(0, 2**32),
    timing=st.sampled_from(TIMINGS),
    models=st.sampled_from(list(QUESTIONS)),
    loss=st.sampled_from(["absolute", "pinball:0.8", "log"]),
    sleep=st.sampled_from([0, 0.3]),
    way=st.sampled_from([{}, {"by": "wins"}, {"exact": False}]),
    lateness=st.sampled_from([0, 1, 4]),
)
def test_any_way_of_feeding_gives_the_backtest(
    tmp_path_factory, seed, timing, models, loss, sleep, way, lateness
):
    rng, classes = np.random.default_rng(seed), loss == "log"
    table = make_scenario(seed, timing, loss, "auto", 24, 2, 3, 1, sleep, classes).table
    keys = [name for name in ("series", "time", "issued") if name in table.columns]
    night = table["time"].rank("dense").to_numpy().astype(int)
    # An event's outcome comes once, with its forecasts or some nights after them.
    event = table.select(pl.struct("series", "time").rank("dense")).to_series().to_numpy()
    told = night + rng.integers(0, lateness + 1, len(table) + 1)[event]
    path = tmp_path_factory.mktemp("state") / ("state.json" if seed % 2 else "state")
    hr.Monitor(*models, loss=loss, **timing, **way).save(path)
    start = 0
    for end in [*np.sort(rng.choice(np.arange(2, 28), 6, replace=False)), 99]:
        new, due = (start < night) & (night <= end), (start < told) & (told <= end)
        known = table.with_columns(y=pl.when(pl.Series(due)).then("y"))
        outcomes = table.filter(due & ~new).select(*keys, "y")
        tonight = pl.concat([known.filter(new), outcomes], how="diagonal")
        monitor = hr.Monitor.load(path)
        result = monitor.run(tonight.sample(fraction=1, shuffle=True, seed=0))
        monitor.save(path)
        start = end
    same(result, QUESTIONS[models](table, *models, loss=loss, **timing, **way))


@pytest.mark.parametrize("timing", [{}, {"delay": 5}, {"block": 3}, {"block": 3, "delay": 4}])
@pytest.mark.parametrize(("models", "exact"), [("ab", True), ("a", True), ("b", False)])
def test_a_long_job_equals_the_backtest_and_its_state_stops_growing(
    timing, models, exact, tmp_path
):
    table, sizes = duel(1200, 3), []
    table = table.filter(np.random.default_rng(0).random(len(table)) < 0.85)
    table = table.with_columns(y=pl.when(pl.int_range(pl.len()) % 401 != 7).then("y"))
    monitor = hr.Monitor(*models, patience=10, exact=exact, **timing)
    for start in range(0, 1200, 40):
        result = monitor.run(table.filter(pl.col("time").is_between(start, start + 39)))
        monitor.save(tmp_path / "state")
        sizes.append((tmp_path / "state").stat().st_size)
    test = hr.compare if len(models) == 2 else hr.audit
    same(result, test(table, *models, patience=10, exact=exact, **timing))
    assert max(sizes[15:]) < 1.3 * max(sizes[:15])


def test_nothing_is_counted_twice():
    table, monitor = duel(), hr.Monitor("a", "b")
    monitor.run(table[:50])
    monitor.run(table[40:])
    again = monitor.run(table.with_columns(y=pl.col("b")))
    same(again, hr.compare(table, "a", "b"))
    assert again.counts["revised"] + again.counts["too_old"] == 60


def test_a_forecast_cannot_change_once_its_time_has_an_outcome():
    table, monitor = duel(series=2), hr.Monitor("a", "b")
    monitor.run(table.drop("y"))
    monitor.run(table.filter(series=0).with_columns(b=pl.col("y")))
    monitor.run(table.filter(series=1).with_columns(b=pl.col("y")).drop("y"))
    same(monitor.run(table.select("time", "series", "y")), hr.compare(table, "a", "b"))


def test_a_forecast_can_be_revised_before_its_outcome():
    table, monitor = duel(), hr.Monitor("a", "b")
    monitor.run(table.drop("y").with_columns(b=pl.col("b") + 100))
    monitor.run(table.drop("y"))
    same(monitor.run(table.select("time", "series", "y")), hr.compare(table, "a", "b"))


def test_forecasts_for_a_time_already_tested_are_not_a_second_round():
    table, monitor = duel(series=2), hr.Monitor("a", "b")
    first, second = (monitor.run(table.filter(series=k)) for k in (0, 1))
    same(first, second)
    assert second.counts["late"] == 60
    assert "already tested" in " ".join(second.summary().split())


@pytest.mark.parametrize("way", [{}, {"by": "wins"}, {"exact": False}])
def test_reporting_the_good_news_first_gains_nothing(way):
    y = np.random.default_rng(0).choice([-1.0, 1.0], 90)
    table = pl.DataFrame({"time": range(90), "y": y, "a": [1.0] * 90, "b": [-1.0] * 90})
    monitor = hr.Monitor("a", "b", **way)
    early = monitor.run(table.with_columns(y=pl.when(pl.col("y") > 0).then("y")))
    whole = monitor.run(table)
    assert early.better is None
    assert early.p_value >= whole.p_value
    assert "--patience 0" in " ".join(early.summary().split())
    same(whole, hr.compare(table, "a", "b", **way))
    assert hr.compare(table.filter(y=1), "a", "b", **way).better == "a"


def test_outcomes_that_never_come_are_left_out():
    table = duel(200).with_columns(y=pl.when(pl.col("time") % 30 != 3).then("y"))
    result = hr.compare(table, "a", "b", patience=0)
    same(result, hr.compare(table.drop_nulls(), "a", "b"))
    assert result.counts["expired"] == 7
    waiting = hr.compare(table, "a", "b")
    assert (waiting.counts["expired"], waiting.counts["pending"]) == (4, 3)
    assert waiting.e_value < result.e_value


def test_a_challenger_may_join_later_as_a_new_column():
    table = duel(120).with_columns(c=pl.when(pl.col("time") >= 50).then(pl.col("y") + 0.01))
    for models in (("a",), ()):
        monitor = hr.Monitor(*models)
        monitor.run(table[:50].drop("c"))
        result = monitor.run(table[50:])
        same(result, (hr.audit if models else hr.shortlist)(table, *models))
    assert result.models == ["c"]


def test_the_loss_is_chosen_at_the_first_outcome_and_then_stays():
    monitor = hr.Monitor("a", "b")
    assert monitor.run({"time": [1], "a": [0.2], "b": [0.7]}).loss is None
    assert monitor.run({"time": [1], "y": [1]}).mean_difference == pytest.approx(0.64 - 0.09)
    with pytest.raises(hr.InputError, match="brier"):
        monitor.run({"time": [2], "y": [3.0], "a": [0.2], "b": [0.7]})


def test_class_forecasts_may_come_before_any_outcome():
    monitor = hr.Monitor("a", "b")
    monitor.run({"time": [1], "a:H": [0.2], "a:A": [0.8], "b:H": [0.7], "b:A": [0.3]})
    assert monitor.run({"time": [1], "y": ["H"]}).mean_difference == pytest.approx(0.64 - 0.09)


def test_an_error_changes_nothing():
    table, monitor = duel(), hr.Monitor("a", "b", loss="square", bounds=(-5, 5))
    monitor.run(table[:30])
    with pytest.raises(hr.InputError, match="outside the declared bounds"):
        monitor.run(table[30:].with_columns(y=pl.col("y") * 100))
    same(monitor.run(table[30:]), hr.compare(table, "a", "b", loss="square", bounds=(-5, 5)))


@pytest.mark.parametrize("name", ["A", "a:v2"])
def test_a_respelt_column_does_not_become_a_third_model(name):
    table, monitor = duel(), hr.Monitor("a", "b")
    monitor.run(table[:30])
    with pytest.raises(hr.InputError, match=f"{name}': this is neither 'a' nor 'b'"):
        monitor.run(table[30:].rename({"a": name}))
    same(monitor.run(table[30:]), hr.compare(table, "a", "b"))


def test_a_state_belongs_to_one_job(tmp_path):
    path = tmp_path / "state.json"
    hr.Monitor("a", "b").save(path)
    first, second = hr.Monitor.load(path), hr.Monitor.load(path)
    first.run(duel())
    first.save(path)
    with pytest.raises(hr.StateConflictError):
        second.save(path)
    with pytest.raises(hr.StateError, match="Monitor"):
        hr.Combiner.load(path)


@pytest.mark.parametrize("models", QUESTIONS)
def test_a_job_may_start_with_nothing_to_test(models):
    monitor = hr.Monitor(*models, delay=1)
    for table in (
        {"time": [1], "m0": [1.5], "m1": [None]},
        {"time": [1], "y": [2.0]},
        {"time": [2], "m0": [1.5], "m1": [2.5]},
        pl.DataFrame(schema={"time": pl.Int64, "y": pl.Float64}),
    ):
        result = monitor.run(table)
        assert result.summary().startswith("Nothing has been tested")
        assert json.loads(result.to_json())["evidence"] == []
    assert monitor.run({"time": [2], "y": [2.0]}).rounds == 1


def test_a_night_of_outcomes_alone_still_knows_the_timing_rule():
    table, monitor = duel().with_columns(cutoff=pl.col("time") - 7), hr.Monitor("a", "b")
    monitor.run(table.drop("y"))
    result = monitor.run(table[:50].select("time", "series", "y"))
    assert "up to its 'cutoff'" in result.timing
    assert "start anew" not in " ".join(result.summary().split())


def test_forecasts_further_ahead_than_the_timing_rule_are_pointed_out():
    def summary(last_outcome, **timing):
        table = duel().with_columns(y=pl.when(pl.col("time") <= last_outcome).then("y"))
        return " ".join(hr.Monitor("a", "b", **timing).run(table).summary().split())

    assert "7 coming times" in summary(52)
    assert "coming" not in summary(52, delay=6) + summary(58)
