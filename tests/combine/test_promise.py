"""Each series stays within the tolerance of its baseline, whatever the outcomes."""

import json

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scenarios import REAL_LOSSES, scenarios
from test_default import forecasts, panel, problem
from typer.testing import CliRunner

import hedgerow as hr
from hedgerow.cli.app import app

LOSSES = {
    "square": lambda f, y: (f - y) ** 2,
    "absolute": lambda f, y: abs(f - y),
    "pinball:0.9": lambda f, y: np.maximum(0.9 * (y - f), 0.1 * (f - y)),
    "brier": lambda f, y: (f - y) ** 2,
    "log": lambda f, y: -np.log(np.where(y, f, 1 - f)),
}
KEPT_UNDER = [name for name in REAL_LOSSES if name != "percentage"] + ["brier", "log"]
BASELINES = {"a": lambda row: row[0], "mean": np.mean, "median": np.median}


def attack(loss, delay, baseline, method, promised):
    """Return our running loss over the baseline's.

    The adversary first lures the method to `c`. Then it picks the worst outcome of each forecast.
    """
    job = hr.Combiner(
        loss=loss, delay=delay, method=method, baseline=baseline if promised else None
    )
    advice, score = [0.3, 0.35, 0.9], LOSSES[loss]
    base, issued, outcomes = BASELINES[baseline](advice), [], []
    for t in range(30):
        rows = [{"time": t, "y": None, **dict(zip("abc", advice, strict=True))}]
        if t > delay:
            rows.append({"time": t - delay - 1, "y": outcomes[t - delay - 1]})
        table = pl.DataFrame(rows, dict.fromkeys(["time", "y", *"abc"], float))
        issued.append(ours := job.run(table).forecasts["forecast"][0])
        choices = [0.0, 1.0] if loss in ("brier", "log") else [base, base - (ours - base) / 0.1]
        worst = max(choices, key=lambda y: score(ours, y) - 1.1 * score(base, y))
        lure = 1.0 if loss in ("brier", "log") else base + 0.1
        outcomes.append(lure if t < 3 else worst)
    y = np.array(outcomes)
    return np.cumsum(score(np.array(issued), y)) / np.cumsum(score(base, y))


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(
    ("delay", "baseline", "method"), [(0, "a", "auto"), (3, "median", "auto"), (8, "a", "mlpoly")]
)
def test_it_survives_an_adversary(loss, delay, baseline, method):
    assert attack(loss, delay, baseline, method, promised=True).max() <= 1.1


@pytest.mark.parametrize("loss", ["square", "absolute", "pinball:0.9"])
def test_the_adversary_takes_all_the_room_and_beats_a_run_with_no_promise(loss):
    assert attack(loss, 3, "a", "mlpoly", promised=True).max() > 1.099
    assert attack(loss, 3, "a", "mlpoly", promised=False).max() > 1.11


@given(scenarios(losses=KEPT_UNDER, longest=40), st.sampled_from([0.01, 0.1]), st.booleans())
def test_it_is_kept_at_every_row_and_the_figures_are_the_true_ones(scenario, tolerance, mean):
    advice, y = scenario.advice(), scenario.outcomes()
    first = np.flatnonzero(~np.isnan(advice[..., 0]).all(axis=0))[0]
    promise = {"baseline": "mean" if mean else scenario.experts[first], "tolerance": tolerance}
    result = hr.combine(scenario.table, **scenario.options, **promise)
    ours, totals, regret = scenario.forecasts(result), {}, 0.0
    for i in np.argsort(scenario.table["time"].to_numpy(), kind="stable"):
        if not np.isnan(advice[i, first, 0]):
            regret += scenario.loss(ours[i], y[i]) - scenario.loss(advice[i, first], y[i])
        if not np.isnan(ours[i, 0]) and (mean or not np.isnan(advice[i, first, 0])):
            base = np.nanmean(advice[i], axis=0) if mean else advice[i, first]
            total = totals.setdefault(scenario.tracks()[i], np.zeros(2))
            total += scenario.loss(ours[i], y[i]), scenario.loss(base, y[i])
            assert total[0] <= (1 + tolerance) * total[1]
    assert_allclose([result.promise["loss"], result.promise["baseline_loss"]], sum(totals.values()))
    lines = result.certificate
    own = lines.filter(comparator=scenario.experts[first])["regret"].sum()
    assert own == pytest.approx(regret, abs=1e-8)
    assert (lines["regret"] <= lines["bound"]).all()


@pytest.mark.parametrize("baseline", ["m2", "mean", "median"])
@pytest.mark.parametrize("method", ["auto", "squint"])
def test_day_by_day_equals_the_backtest_though_pending_rows_come_again(baseline, method, tmp_path):
    table, path = panel(2, n=24).sort("time", "series"), tmp_path / "state"
    options = {"baseline": baseline, "tolerance": 0.02, "delay": 2, "method": method}
    whole, daily = hr.combine(table, **options), []
    for t in range(0, 24, 2):
        rows = table.filter(pl.col("time").is_between(t - 4, t + 1))
        job = hr.Combiner.resume(path, **options)
        result = job.run(rows.with_columns(pl.when(pl.col("time") < t - 1).then("y")))
        job.save(path)
        daily += result.forecasts["forecast"][-4:].to_list()
    assert_allclose(daily, whole.forecasts["forecast"], rtol=1e-9)
    assert job.run(table).promise == pytest.approx(whole.promise)
    assert np.abs(forecasts(table, delay=2, method=method) - daily).max() > 0.1


@pytest.mark.parametrize("baseline", ["m2", "mean", "median"])
def test_the_weights_give_the_forecasts_in_any_unit(baseline):
    table = pl.DataFrame(problem(40))
    result = hr.combine(table, baseline=baseline, tolerance=0.01, convex=True)
    ours = result.forecasts["forecast"].to_numpy()
    assert_allclose((result.weights[:, 1:].to_numpy() * table[:, 2:].to_numpy()).sum(axis=1), ours)
    for unit in (1e-9, 1e9):
        scaled = table.with_columns(pl.exclude("time") * unit)
        got = forecasts(scaled, baseline=baseline, tolerance=0.01, convex=True)
        assert_allclose(got / unit, ours, rtol=1e-8)


def test_with_room_to_spare_it_changes_nothing():
    table = problem()
    ours = forecasts(table, baseline="m3")
    assert ours[0] == table["m3"][0]
    assert_array_equal(ours[100:], forecasts(table)[100:])


def test_a_late_row_gets_the_baseline():
    table, job = pl.DataFrame(problem(60)), hr.Combiner(baseline="m3", delay=0)
    job.run(table.filter(pl.col("time") != 55))
    assert job.run(table[55:56]).forecasts["forecast"][0] == table["m3"][55]


def test_the_command_and_the_cluster_keep_it_as_python_does(tmp_path):
    dask, frames = pytest.importorskip("dask"), pytest.importorskip("dask.dataframe")
    table, options = panel(5), {"baseline": "m1", "tolerance": 0.02, "delay": 1}
    expected = hr.combine(table, **options)
    assert "Promise: no series loses over 2% more than 'm1'. Kept" in expected.summary()
    table.write_csv(path := tmp_path / "table.csv")
    words = [f"--{name}={value}" for name, value in options.items()]
    printed = CliRunner().invoke(app, ["combine", str(path), "--json", *words]).stdout
    assert json.loads(printed)["promise"] == pytest.approx(expected.promise)
    with dask.config.set(scheduler="synchronous"):
        got = hr.combine(frames.from_pandas(table.to_pandas(), 3), **options)
        assert_allclose(got.forecasts.compute()["forecast"], expected.forecasts["forecast"], 1e-9)
    assert got.promise == pytest.approx(expected.promise)


SMALL = {"time": [1, 2], "y": [1.0, 2.0], "a": [1.0, 3.0], "b": [2.0, 2.0]}
CLASSES = {f"{name}:{c}": [1 / 3] * 2 for name in "ab" for c in "uvw"}
QUANTILES = {f"{name}-{end}-80": [1.0, 2.0] for name in "ab" for end in ("lo", "hi")}


@pytest.mark.parametrize(
    ("table", "options", "reason"),
    [
        (SMALL, {"baseline": "a", "loss": "percentage"}, "outcome near 0"),
        (SMALL, {"baseline": "c"}, "'c' is no expert"),
        (SMALL, {"baseline": 3}, "a column's name"),
        (SMALL, {"tolerance": 0.1}, "needs a baseline"),
        (SMALL, {"baseline": "a", "tolerance": 0}, "a share from"),
        (SMALL, {"baseline": "a", "tolerance": float("nan")}, "a share from"),
        (SMALL | {"mean": [0.5, 2.5]}, {"baseline": "mean", "experts": ["a", "mean"]}, "rename"),
        ({"time": [1, 2], "y": [*"uv"], **CLASSES}, {"baseline": "median", "loss": "brier"}, "sum"),
        ({"time": [1, 2], "y": [1.5, 3], **QUANTILES}, {"baseline": "mean"}, "quantiles alone"),
    ],
)
def test_a_promise_that_cannot_be_kept_is_refused(table, options, reason):
    with pytest.raises(hr.InputError, match=reason):
        hr.combine(table, **options)
