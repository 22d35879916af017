"""Intervals from point forecasts: their form, their timing, their state and their accuracy."""

import os
import subprocess
import sys
from datetime import timedelta
from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from forging import forgeries
from hypothesis import given, settings
from hypothesis import strategies as st
from intervals import against_peers, on_panel
from numpy.testing import assert_allclose, assert_array_equal
from scenarios import REAL_LOSSES, scenarios

import hedgerow as hr
from hedgerow.state import flatten

LEVEL = [80, 95]
COLUMNS = ["forecast-lo-95", "forecast-lo-80", "forecast", "forecast-hi-80", "forecast-hi-95"]
some = settings(max_examples=15)
quantities = scenarios(methods=["auto", "mlpoly"], losses=REAL_LOSSES)


def with_quantiles(table):
    """One expert brings 80% intervals, and one the upper end of a 50% one."""
    m0 = pl.col("m0")
    return table.with_columns(**{"m0-lo-80": m0 - 2, "m0-hi-80": m0 + 3, "m0-hi-50": m0 + 1})


@st.composite
def problems(draw):
    scenario = draw(quantities)
    scenario.options |= {"level": LEVEL, "delay": scenario.options.get("delay", 0)}
    scenario.options["experts"] = scenario.experts
    if scenario.options["method"] == "auto" and draw(st.booleans()):
        scenario.table = with_quantiles(scenario.table)
    return scenario


def ends(result):
    return result.forecasts.select(COLUMNS).to_numpy()


def panel(n_series=30, n=40, seed=0, noise=1.0):
    rng = np.random.default_rng(seed)
    series, time = np.divmod(np.arange(n_series * n), n)
    size, truth = rng.lognormal(0, 2, n_series)[series], 100 + rng.normal(size=len(time))
    values = {"y": truth + noise * rng.normal(size=len(time))}
    values |= {f"m{k}": truth + 0.3 * rng.normal(size=len(time)) for k in range(3)}
    return pl.DataFrame({"series": series, "time": time} | {k: size * v for k, v in values.items()})


def covered(forecasts, level):
    inside = pl.col("y").is_between(*(pl.col(f"forecast-{end}-{level}") for end in ("lo", "hi")))
    return forecasts.select(inside.mean()).item()


@some
@given(problems())
def test_intervals_are_finite_nest_and_leave_the_point_forecast_alone(scenario):
    result = hr.combine(scenario.table, **scenario.options)
    plain = hr.combine(scenario.table, **scenario.options | {"level": None})
    assert result.forecasts["forecast"].equals(plain.forecasts["forecast"])
    issued = result.forecasts.drop_nulls("forecast")
    assert np.isfinite(issued.select(COLUMNS).to_numpy()).all()
    assert (np.diff(issued.select(COLUMNS).to_numpy()) >= 0).all()
    if "forecast-hi-50" in issued.columns:
        inner = issued.drop_nulls("forecast-hi-50")
        assert inner["forecast-hi-50"].is_between(inner["forecast"], inner["forecast-hi-80"]).all()
    assert result.coverage["holds"].all()


@some
@given(problems(), st.integers(0, 10**6))
def test_no_interval_depends_on_an_outcome_that_its_row_may_not_use(scenario, seed):
    table, rng = scenario.table, np.random.default_rng(seed)
    row = int(rng.integers(len(table)))
    own = table["series"].to_numpy() == table["series"][row]
    # Other series may tell a row their outcomes of earlier times than its issue.
    issue = table["issued" if "issued" in table.columns else "time"][row]
    counted = isinstance(scenario.options["delay"], int) and scenario.options["delay"]
    others = (table["time"] < issue).to_numpy() if counted else scenario.visible(shared=True)[row]
    hidden = ~np.where(own, scenario.visible()[row], others)
    changed = table.with_columns(y=pl.when(hidden).then(pl.col("y") * -7 + 1).otherwise("y"))
    first, second = (ends(hr.combine(own, **scenario.options))[row] for own in (table, changed))
    assert_array_equal(first, second)


@some
@given(scenario=problems())
def test_a_daily_job_gives_the_backtests_intervals(scenario, tmp_path_factory):
    table, path = scenario.table.with_row_index(), tmp_path_factory.mktemp("job") / "state.json"
    key = "issued" if "issued" in table.columns else "time"
    edges = [table[key].min(), *table[key].unique().sort()[2::4], table[key].max() + timedelta(1)]
    options = scenario.options | {"exclude": "index"}
    whole, got = hr.combine(table, **options), np.full((len(table), 5), np.nan)
    for start, end in pairwise(edges):
        today = table.filter(pl.col(key).is_between(start, end, "left"))
        job = hr.Combiner.resume(path, **options)
        got[today["index"]] = ends(result := job.run(today))
        job.save(path)
    assert_allclose(got, ends(whole), rtol=1e-9, atol=1e-9)
    assert_allclose(*(r.coverage.sort("series", "level")[:, 1:6] for r in (result, whole)))


def test_outcomes_that_come_a_day_later_and_rows_that_come_again():
    table, job, days = with_quantiles(panel(4, 12)), hr.Combiner(level=LEVEL), []
    for day in range(12):
        known = pl.when(pl.col("time") < day).then("y")
        days.append(job.run(table.filter(pl.col("time") <= day).with_columns(known)).forecasts)
    expected = hr.combine(table, level=LEVEL).forecasts
    for day, got in enumerate(days):
        assert_allclose(got[COLUMNS], expected.filter(pl.col("time") <= day)[COLUMNS], rtol=1e-9)


def test_a_pending_row_keeps_its_interval_once_another_horizon_has_learned():
    rows = pl.concat(panel(1, 30).with_columns(issued=pl.col("time") - h) for h in (1, 5))
    job = hr.Combiner(level=LEVEL)
    for day in range(-5, 25):
        so_far = rows.filter(pl.col("issued") <= day)
        result = job.run(so_far.with_columns(pl.when(pl.col("time") <= day).then("y")))
    expected = hr.combine(so_far, level=LEVEL)
    recent = (so_far["time"] > 15).to_numpy()
    assert_allclose(ends(result)[recent], ends(expected)[recent], rtol=1e-9)


@some
@given(problems(), st.sampled_from([1e-9, 1e9]))
def test_units_and_the_order_of_columns_change_nothing(scenario, unit):
    table, first = scenario.table, pl.col("series") == "s0"
    numbers = pl.col(pl.Float64)
    other = table.with_columns(numbers * pl.when(first).then(unit).otherwise(1.0))
    got = ends(hr.combine(other.select(reversed(table.columns)), **scenario.options))
    got[table.select(first).to_series().to_numpy()] /= unit
    assert_allclose(got, ends(hr.combine(table, **scenario.options)), rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("quantiles", [False, True])
def test_a_series_that_is_never_negative_gets_no_negative_end(quantiles):
    rng = np.random.default_rng(0)
    table = pl.DataFrame({"time": range(300), "y": rng.poisson(0.4, 300), "m0": 0.3, "m1": 0.5})
    table = with_quantiles(table) if quantiles else table
    assert ends(hr.combine(table, level=LEVEL, delay=0)).min() == 0
    table = table.with_columns(y=pl.when(pl.col("time") == 100).then(-1).otherwise("y"))
    lowest = ends(hr.combine(table, level=LEVEL, delay=0))[:, 0]
    assert lowest[:101].min() == 0 > lowest[101:].min()


def test_a_new_series_starts_from_the_panel():
    table = panel(200, 30, noise=30.0).filter((pl.col("series") < 100) | (pl.col("time") >= 28))
    first = (pl.col("series") >= 100) & (pl.col("time") == 28)
    pooled, alone = (hr.combine(table, level=80, pool=pool).forecasts for pool in (True, False))
    assert 0.7 < covered(pooled.filter(first), 80) < 0.9
    assert covered(alone.filter(first), 80) < 0.4
    one = hr.combine(table.filter(series=3), level=80).forecasts
    assert_allclose(one["forecast-hi-80"], alone.filter(series=3)["forecast-hi-80"], rtol=1e-9)


def test_intervals_follow_the_experts_disagreement():
    rng = np.random.default_rng(0)
    size = np.where(rng.random(3000) < 0.2, 5.0, 1.0)
    noise = {name: size * rng.normal(size=3000) for name in ("y", *"abcdef")}
    table = pl.DataFrame({"time": range(3000)} | noise)
    out = hr.combine(table, level=80, delay=0, experts=list("abcdef")).forecasts
    # One width for all rows would cover 92% of the calm ones and 30% of the others.
    assert all(0.65 < covered(out.filter(size == own), 80) < 0.86 for own in (1, 5))


def test_skewed_errors_get_lopsided_intervals():
    y = np.random.default_rng(0).lognormal(size=4000) - 5
    table = {"time": range(4000), "y": y, "a": np.full(4000, -4.0)}
    out = hr.combine(pl.DataFrame(table), level=80, method="mlpoly", delay=0).forecasts[2000:]
    expected = np.exp([-1.2816, 1.2816]) - 5
    assert_allclose(out["forecast-lo-80", "forecast-hi-80"].mean().row(0), expected, atol=0.35)


def test_our_intervals_join_the_experts_quantiles_as_one_more_member():
    table = panel().with_columns(**{"m0-lo-80": pl.col("m0") * 0.5, "m0-hi-80": pl.col("m0") * 2})
    joined, theirs = hr.combine(table, level=80), hr.combine(table)
    assert joined.experts == theirs.experts
    assert joined.weights.filter(pl.col("time") > 20)["past errors-lo-80"].mean() > 0.8
    assert (joined.levels["pinball"] < 0.6 * theirs.levels["pinball"]).all()
    without = hr.combine(table, level=80, prior={"past errors": 0}).levels
    assert_allclose(without["pinball"], theirs.levels["pinball"], rtol=0.05)
    assert (joined.certificate["regret"] <= joined.certificate["bound"]).all()


def test_a_hub_gets_intervals_around_its_median():
    levels = pl.DataFrame({"output_type_id": [0.1, 0.5, 0.9], "output_type": "quantile"})
    long = panel(3, 20).unpivot(index=["series", "time", "y"], variable_name="model_id")
    hub = long.join(levels, how="cross")
    hub = hub.with_columns(pl.col("value") * (0.995 + pl.col("output_type_id") / 100))
    out = hr.combine(hub, level=LEVEL, delay=0).forecasts
    for level, end in ((0.1, "forecast-lo-80"), (0.9, "forecast-hi-80")):
        assert_array_equal(*out.filter(output_type_id=level)["forecast", end])
    assert (np.diff(out[COLUMNS].to_numpy()) >= 0).all()


def test_the_state_does_not_grow_and_a_forged_one_is_refused_or_runs(tmp_path):
    table, sizes, refused = panel(2, 400), [], 0
    for n in (300, 40):
        (job := hr.Combiner(level=LEVEL)).run(table.filter(pl.col("time") < n))
        job.save(path := tmp_path / f"state{n}")
        sizes.append(sum(array.nbytes for array in flatten(job.state).arrays.values()))
    assert sizes[0] == sizes[1]
    for _, forged in forgeries(path, "Combiner", share=0.01):
        try:
            with np.errstate(all="ignore"):
                hr.Combiner.load(forged).run(table.filter(time=40))
        except hr.HedgerowError:
            refused += 1
    assert refused > 5


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({}, {"level": [0.8]}, "a level is a percentage"),
        ({}, {"level": 100}, "a level is a percentage"),
        ({}, {"level": "80"}, "a level is a percentage"),
        ({}, {"level": 80, "loss": "brier"}, "not probabilities"),
        ({"m0": "past errors"}, {"level": 80}, "rename it"),
        ({f"m{k}": f"m{k}-lo-80" for k in range(3)}, {"level": 80}, "point forecasts or medians"),
    ],
)
def test_what_is_refused(change, options, message):
    with pytest.raises(hr.InputError, match=message):
        hr.combine(panel(1).rename(change), **options)


def test_real_tasks_beat_the_conformal_peers(shared):
    table = against_peers(shared / "data" / "combine")
    for level, target in ((80, 0.955), (95, 0.89)):
        assert np.exp(table.filter(level=level)["ratio"].log().mean()) <= target
    assert table["ratio"].max() <= 1.05
    long = table.filter(pl.col("rows") > 2000)
    assert (long["coverage"] - long["level"] / 100).abs().max() <= 0.02


@pytest.mark.parametrize("quantiles", [False, True])
@pytest.mark.parametrize("name", ["aus_retail", "carparts", "hospital", "m5", "oj"])
def test_real_panels_are_covered_from_the_third_window(shared, name, quantiles):
    path = shared / "data" / "panels" / f"{name}.parquet"
    assert 0.77 <= on_panel(path, quantiles)[1] <= 0.86


@pytest.mark.parametrize("noise", [0.1, 1.0, 10.0])
def test_a_lone_series_is_covered_early_however_much_its_experts_agree(noise):
    out = hr.combine(panel(200, 60, noise=noise), level=LEVEL, pool=False, delay=0).forecasts
    for level in LEVEL:
        assert covered(out.filter(pl.col("time") >= 20), level) == pytest.approx(
            level / 100, abs=0.03
        )


def test_plain_python_gives_what_compiled_code_does(tmp_path):
    panel(3, 12).write_parquet(tmp_path / "in.parquet")
    call = "-m hedgerow combine in.parquet --level 80,95 --method mlpoly --output out.parquet"
    env = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    subprocess.run([sys.executable, *call.split()], cwd=tmp_path, env=env, check=True)
    expected = hr.combine(panel(3, 12), level=LEVEL, method="mlpoly")
    assert_allclose(pl.read_parquet(tmp_path / "out.parquet")[COLUMNS], ends(expected), rtol=1e-9)
