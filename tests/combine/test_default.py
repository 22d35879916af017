"""What the default promises beyond the common behaviours."""

import gc
import tracemalloc

import numpy as np
import polars as pl
import pytest
from accuracy import REFERENCE, first_of, tasks
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scenarios import REAL_LOSSES, scenarios
from test_saved_states import STATES

import hedgerow as hr
from hedgerow.combining.default import buckets
from hedgerow.combining.default.member import InputColumns, Observation, Row
from hedgerow.combining.default.members.regression import Regression
from hedgerow.combining.default.members.shared_regression import SharedRegression
from hedgerow.experts.driver import new_scratch
from hedgerow.losses import named_loss
from hedgerow.numerics.jit import select


def problem(n=300, k=4, seed=0, level=100.0):
    rng = np.random.default_rng(seed)
    y = level + 10 * np.sin(np.arange(n) / 7) + rng.normal(size=n)
    experts = {f"m{j}": y + rng.normal(j % 3 - 0.5, 1 + j % 4, n) for j in range(k)}
    return {"time": np.arange(n), "y": y, **experts}


def panel(n_series, n=30, k=4):
    parts = [
        pl.DataFrame(problem(n, k, seed)).with_columns(series=seed) for seed in range(n_series)
    ]
    return pl.concat(parts)


def forecasts(table, **options):
    return hr.combine(table, **options).forecasts["forecast"].to_numpy()


def rmse(errors):
    return np.sqrt(np.mean(errors**2))


def assert_holds(result):
    certificate = result.certificate
    assert (certificate["regret"] <= certificate["bound"]).all()
    assert certificate["bound"].is_finite().all()


def test_it_beats_operas_default_on_the_real_tasks(shared):
    ratios = [
        hr.combine(path, **options).losses["combined"] / first_of(REFERENCE, scores)
        for path, options, scores in tasks(shared / "data" / "combine")
    ]
    assert np.exp(np.mean(np.log(ratios))) <= 0.965
    assert max(ratios) <= 1.02


def test_both_regressions_equal_weighted_ridge():
    rng, loss, scratch = np.random.default_rng(0), named_loss("square"), new_scratch(1, 9)
    inputs, errors = rng.normal(size=(40, 9)), rng.normal(size=40)
    scales, columns = rng.uniform(0.8, 2, 40), InputColumns(np.arange(6.0, 9), 9)
    recursive, shared = Regression(penalty=6.0, drift=0.0), SharedRegression(penalty=6.0)
    state, sums, fit = select(
        (recursive.start(1, 3), shared.start(1, 3), shared.start_fit(1, 3)), 0
    )
    for own, error, scale in zip(inputs, errors, scales, strict=True):
        row = Row(loss, own[None, 6:], np.ones(3), np.zeros(1), False, None, own[:6], None, columns)
        seen = Observation(error, None, 0.0, 0.0, error, scale, False)
        recursive.update(state, row, seen, scratch)
        shared.update(sums, row, seen, scratch)
    shared.fit(sums, fit, loss, 9)
    x, y = inputs / scales[:, None], errors / scales
    expected = np.linalg.solve(x.T @ x + shared.penalty * np.eye(9), x.T @ y)
    assert_allclose(state.coefficients, expected)
    assert_allclose(fit.coefficients, expected)


@given(scenarios(["auto"], longest=40))
def test_the_certificate_covers_the_plain_mean(scenario):
    result = hr.combine(scenario.table, **scenario.options)
    advice, y, ours = scenario.advice(), scenario.outcomes(), scenario.forecasts(result)
    gaps = [
        scenario.loss(ours[i], y[i]) - scenario.loss(np.nanmean(advice[i], axis=0), y[i])
        for i in np.flatnonzero(~np.isnan(ours[:, 0]))
    ]
    lines = result.certificate.filter(comparator="plain mean")
    assert lines["regret"].sum() == pytest.approx(sum(gaps), abs=1e-8)
    assert_holds(result)


def test_an_adversary_cannot_break_the_certificate():
    combiner, forecast = hr.Combiner(loss="absolute"), 0.5
    for t in range(150):
        rows = {
            "time": [t - 1, t],
            "y": [float(forecast < 0.5), None],
            "a": [None, 0.0],
            "b": [None, 1.0],
        }
        result = combiner.run(rows)
        forecast = result.forecasts["forecast"][1]
    assert result.certificate["regret"].max() > 1
    assert_holds(result)


@given(scenarios(["auto"]))
def test_convex_weights_are_on_the_simplex_with_no_offset(scenario):
    result = hr.combine(scenario.table, convex=True, **scenario.options)
    weights, forecast = result.weights[scenario.experts].to_numpy(), scenario.forecasts(result)
    given = ~np.isnan(forecast[:, 0])
    assert (weights >= 0).all()
    assert_allclose(weights.sum(axis=1), 1.0 * given)
    assert not result.offsets.any()
    assert_allclose(
        np.einsum("rk,rkc->rc", weights, np.nan_to_num(scenario.advice()))[given], forecast[given]
    )


@given(scenarios(["auto"], ["brier", "log"], longest=60))
def test_probabilities_stay_probabilities(scenario):
    forecast = scenario.forecasts(hr.combine(scenario.table, **scenario.options))
    forecast = forecast[~np.isnan(forecast[:, 0])]
    assert ((forecast >= 0) & (forecast <= 1)).all()
    if scenario.classes:
        assert_allclose(forecast.sum(axis=1), 1)


def test_forecasts_go_below_zero_only_after_the_data_has():
    rng = np.random.default_rng(0)
    y = np.maximum(rng.normal(1, 4, 400), 0)
    table = {
        "time": range(400),
        "y": y,
        "a": y + rng.uniform(0, 4, 400),
        "b": y + rng.uniform(1, 5, 400),
    }
    assert forecasts(table).min() >= 0
    y[0] = -0.1
    assert forecasts(table).min() < 0


@pytest.mark.parametrize("loss", ["square", "pinball:0.9"])
def test_forecasts_of_zeros_and_ones_go_above_one_only_after_another_outcome(loss):
    rng = np.random.default_rng(0)
    y = rng.choice([0, 0.5, 1], 400, p=[0.3, 0.1, 0.6])
    table = {"series": np.arange(400) % 2, "time": np.arange(400) // 2, "y": y}
    table |= {name: 0.3 * y + rng.uniform(0.3, 0.45, 400) for name in "ab"}
    binary = forecasts(table, loss=loss)
    assert binary.min() >= 0
    assert 0.95 < binary.max() <= 1
    y[200] = 0.7
    other = forecasts(table, loss=loss)
    assert_array_equal(other[:202], binary[:202])
    assert other[202::2].max() > 1 >= other[1::2].max()


def test_it_removes_a_bias_that_all_experts_share():
    table = problem()
    table["y"] = table["y"] + 20
    errors = {convex: forecasts(table, convex=convex) - table["y"] for convex in (False, True)}
    assert rmse(errors[False][100:]) < 0.15 * rmse(errors[True][100:])


def test_equally_good_experts_cost_little_over_their_mean():
    rng = np.random.default_rng(0)
    y = rng.normal(100, 10, 6000)
    shared_error = rng.normal(size=6000)
    table = {"series": np.arange(200).repeat(30), "time": np.tile(np.arange(30), 200), "y": y}
    table |= {f"m{k}": y + shared_error + rng.normal(0, 2, 6000) for k in range(10)}
    losses = hr.combine(table, pool=False).losses
    assert losses["combined"] < 1.13 * losses["mean"]


def test_one_forecast_is_corrected_as_it_is_beside_a_near_copy():
    table = problem(k=1)
    table["m0"] += 15
    near = table | {"copy": table["m0"] + 1e-3 * np.sin(table["time"])}
    alone, beside = (rmse(forecasts(own) - table["y"]) for own in (table, near))
    assert alone < 0.3 * 15
    assert alone == pytest.approx(beside, rel=0.1)


def test_identical_experts_or_one_under_convex_weights_are_passed_through():
    table = problem(k=1)
    assert_array_equal(forecasts(table, convex=True), table["m0"])
    assert_array_equal(forecasts(table | {"twin": table["m0"]}), table["m0"])


@given(scenarios(["auto"], REAL_LOSSES, longest=30), st.sampled_from([1e-9, 1e9]))
def test_one_series_unit_never_affects_another(scenario, unit):
    factor = np.where(scenario.table["series"] == "s0", unit, 1.0)
    scaled = scenario.table.with_columns(pl.col("y", *scenario.experts) * factor)
    assert_allclose(
        forecasts(scaled, **scenario.options) / factor,
        forecasts(scenario.table, **scenario.options),
        1e-8,
        1e-10,
    )


def test_short_series_gain_from_the_panel_unless_told_not_to():
    table = panel(200, n=8)
    pooled, apart = (forecasts(table, pool=pool) for pool in (True, False))
    assert rmse(pooled - table["y"].to_numpy()) < 0.95 * rmse(apart - table["y"].to_numpy())
    assert_array_equal(apart[-8:], forecasts(table[-8:]))


def test_sharing_in_chunks_changes_nothing(monkeypatch):
    whole = forecasts(table := panel(3))
    monkeypatch.setattr(buckets, "_FLOATS_AT_ONCE", 500)
    assert_allclose(forecasts(table), whole, rtol=1e-12)


def test_a_run_leaves_no_arrays_for_the_garbage_collector():
    forecasts(table := panel(20, n=1000))
    gc.disable()
    tracemalloc.start()
    try:
        forecasts(table)
        left, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
        gc.enable()
    assert left < 0.05 * peak


def test_a_late_row_is_learned_alike_whether_or_not_later_rows_come_with_it():
    table = pl.DataFrame(problem(120))
    table = table.with_columns(y=pl.col("y") + 5)  # A bias that only the regression removes.
    early, late, later = table[:60].filter(pl.col("time") != 50), table[50:51], table[60:]
    apart, together = hr.Combiner(delay=0), hr.Combiner(delay=0)
    apart.run(early)
    assert apart.run(late).counts["late"] == 1
    together.run(early)
    expected = apart.run(later).forecasts["forecast"]
    assert_allclose(together.run(pl.concat([late, later])).forecasts["forecast"][1:], expected)


def test_a_regression_that_a_late_row_broke_in_version_1_recovers():
    job = hr.Combiner.load(STATES / "v1" / "combiner_after_a_late_row.json")
    table = pl.DataFrame(problem(900))[400:].with_columns(y=pl.col("y") + 5)
    errors = job.run(table).forecasts["forecast"] - table["y"]
    assert rmse(errors[250:].to_numpy()) < 1.5


def test_a_crowd_that_outgrows_the_regression_midway():
    table = panel(2, n=60, k=25)
    late = [f"m{j}" for j in range(10, 25)]
    table = table.with_columns(pl.when(pl.col("time") >= 30).then(pl.col(late)).name.keep()).sort(
        "time"
    )
    combiner = hr.Combiner()
    pieces = [combiner.run(table[:40].drop(late)), combiner.run(table[40:])]
    daily = np.concatenate([piece.forecasts["forecast"] for piece in pieces])
    assert_allclose(daily, forecasts(table), rtol=1e-10)


def test_next_weights_of_a_panel_are_those_of_its_next_rows():
    table = panel(3).sort("time", "series")
    expected = hr.combine(table).weights[-3:].drop("series", "time")
    assert_allclose(hr.combine(table[:-3]).next_weights.drop("series"), expected)


@pytest.mark.parametrize("level", [100.0, 1e5])
@pytest.mark.parametrize("row", [0, 3, 100])
@pytest.mark.parametrize(("column", "k"), [("m0", 3), ("m1", 9), ("y", 2), ("y", 9), ("m0", 2)])
def test_one_value_a_thousand_times_too_large(column, k, row, level):
    row = max(
        row, int(k == 2 and column != "y")
    )  # With two forecasts and no past, nobody can tell.
    table = problem(k=k, seed=row, level=level)
    y, clean = table["y"].copy(), hr.combine(table)
    assert not clean.certificate["guard_term"].abs().sum()
    table[column] = np.where(table["time"] == row, 1000 * table[column], table[column])
    result = hr.combine(table)
    errors, before = (r.forecasts["forecast"].to_numpy() - y for r in (result, clean))
    assert abs(errors[row]) < 10
    assert rmse(errors[row + 30 :]) < 1.05 * rmse(before[row + 30 :])
    assert result.flagged.select("time", "column").rows() == [(row, column)]
    assert "1 flagged" in result.summary()
    assert result.certificate["guard_term"].abs().sum() > 0
    assert_holds(result)
    raw = (errors + y - table["y"]) ** 2 - (table["m0"] - table["y"]) ** 2
    assert result.certificate["regret"][0] == pytest.approx(raw.sum())


def test_a_bad_outcome_that_a_naive_model_repeats():
    table = problem()
    y, clean = table["y"].copy(), forecasts(table | {"naive": np.r_[100, table["y"][:-1]]})
    table["y"][100] *= 1000
    errors = forecasts(table | {"naive": np.r_[100, table["y"][:-1]]}) - y
    assert abs(errors[100:103]).max() < 10
    assert rmse(errors[130:]) < 1.05 * rmse((clean - y)[130:])


def test_a_bad_last_outcome_is_reported_at_once_and_flags_survive_a_save(tmp_path):
    table = problem(60)
    table["y"][-1] *= 1000
    table["m2"][29] *= 1000
    table, combiner = pl.DataFrame(table), hr.Combiner()
    combiner.run(table[:30])
    combiner.save(tmp_path / "state")
    result = hr.Combiner.load(tmp_path / "state").run(table[30:])
    assert result.flagged["column"].to_list() == ["y"]
    assert_allclose(result.certificate[:, 2:], hr.combine(table).certificate[:, 2:])


@pytest.mark.parametrize("factor", [1e3, 1e-3])
@pytest.mark.parametrize("followers", [["m0", "m1", "m2", "m3"], ["m0"]])
def test_a_real_level_shift_is_followed(followers, factor):
    table = problem()
    for name in ("y", *followers):
        table[name] = np.where(table["time"] >= 100, factor * table[name], table[name])
    errors = forecasts(table) - table["y"]
    assert rmse(errors[160:]) < (0.05 * table["y"][160:].mean() if factor > 1 else 0.02 * 100)


def test_the_state_of_a_series_is_at_most_four_kilobytes(tmp_path):
    table = panel(200, n=60, k=8).with_columns(pl.when(pl.col("time") < 59).then("y"))
    combiner = hr.Combiner()
    combiner.run(table)
    combiner.save(tmp_path / "state")
    assert (tmp_path / "state").stat().st_size <= 4000 * 200
