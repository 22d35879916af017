"""What `combine` returns: frames, losses, horizons and the summary."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scenarios import assert_fits_a_screen, make_scenario
from scipy.optimize import linprog, minimize

import hedgerow as hr


def noisy(n, k, seed=0, **keys):
    rng = np.random.default_rng(seed)
    y = rng.normal(20, 4, n)
    experts = {f"m{j}": y + rng.normal(j % 5 - 1, 1 + j % 3, n) for j in range(k)}
    return pd.DataFrame({**(keys or {"time": np.arange(n)}), "y": y, **experts})


def test_pandas_keeps_its_index_order_and_types():
    table = noisy(12, 2, ds=pd.date_range("2020", periods=6, tz="Asia/Tokyo").repeat(2))
    table["unique_id"] = pd.Categorical(["007", "7"] * 6)
    table = table.sample(frac=1, random_state=0).set_axis(list("abcdefghijka"))
    result = hr.combine(table)
    pd.testing.assert_frame_equal(
        result.forecasts.drop(columns="forecast"), table[["ds", "unique_id", "y"]]
    )
    assert_allclose(
        (result.weights[["m0", "m1"]] * table[["m0", "m1"]]).sum(axis=1) + result.offsets,
        result.forecasts["forecast"],
    )
    assert sorted(result.next_weights["unique_id"]) == ["007", "7"]
    assert isinstance(result.certificate, pd.DataFrame)


def test_every_kind_of_table_gives_the_same_forecasts(tmp_path):
    table = noisy(20, 3, time=pd.date_range("2020", periods=20, freq="MS"))
    table.loc[4, "m1"] = np.nan
    expected = hr.combine(table).forecasts["forecast"]
    table.to_csv(tmp_path / "t.csv.gz", index=False)
    table.to_parquet(tmp_path / "t.parquet")
    forms = [
        (pl.from_pandas(table), pl.DataFrame),
        (pl.from_pandas(table).lazy(), pl.DataFrame),
        (pa.Table.from_pandas(table), pa.Table),
        (table.convert_dtypes(), pd.DataFrame),
        (table.astype(object), pd.DataFrame),
        (table.set_index("time"), pd.DataFrame),
        (table.assign(time=table["time"].dt.to_period("M")), pd.DataFrame),
        (table.rename(columns={"m0": 0, "m1": 1, "m2": 2}), pd.DataFrame),
        (tmp_path / "t.csv.gz", pl.DataFrame),
        (str(tmp_path / "t.parquet"), pl.DataFrame),
    ]
    for form, kind in forms:
        result = hr.combine(form)
        assert {type(result.forecasts), type(result.weights), type(result.certificate)} == {kind}
        assert_allclose(result.forecasts["forecast"], expected)


def test_the_input_is_not_changed_and_later_changes_to_it_do_no_harm():
    table = noisy(30, 1)
    table["time"] = table["time"].astype(float)
    copy = table.copy()
    result = hr.combine(table)
    pd.testing.assert_frame_equal(table, copy)
    table.loc[:, :] = 0.0
    assert result.losses == hr.combine(copy).losses
    pd.testing.assert_frame_equal(result.forecasts, hr.combine(copy).forecasts)


@pytest.mark.parametrize("frequency", ["D", "MS", "ME", "QS", "W", "h", "15min", "YE"])
def test_nixtla_horizons_each_learn_as_if_alone(frequency):
    grid = pd.date_range("2021-03-01", periods=45, freq=frequency, tz="Europe/Paris")
    cutoff, ahead = np.arange(40).repeat(3), np.tile([1, 2, 3], 40)
    table = noisy(120, 2, unique_id="a", ds=grid[cutoff + ahead], cutoff=grid[cutoff])
    result = hr.combine(table, method="squint")
    assert list(result.weights) == ["unique_id", "ds", "cutoff", "m0", "m1"]
    assert len(result.next_weights) == 3
    for h in (1, 2, 3):
        alone = hr.combine(table[ahead == h][["ds", "y", "m0", "m1"]], delay=h - 1, method="squint")
        assert_array_equal(result.forecasts["forecast"][ahead == h], alone.forecasts["forecast"])


def test_ragged_time_stamps_of_issue_are_one_horizon():
    days = pd.date_range("2021", periods=30)
    early = pd.to_timedelta(np.random.default_rng(0).integers(3600, 50_000, 30), unit="s")
    table = noisy(30, 2, time=days, issued=days - early)
    result = hr.combine(table)
    assert list(result.next_weights["horizon"]) == ["1d"]
    assert_array_equal(
        result.forecasts["forecast"], hr.combine(table.drop(columns="issued")).forecasts["forecast"]
    )


def test_a_row_issued_after_its_own_time_cannot_see_its_outcome():
    table = noisy(20, 2, time=np.arange(20), issued=np.arange(20) + 2)
    plain = hr.combine(table.drop(columns="issued"))
    assert_array_equal(hr.combine(table).forecasts["forecast"], plain.forecasts["forecast"])


@pytest.mark.parametrize("as_text", [False, True])
@pytest.mark.parametrize("start", ["2021-03-26", "2021-10-29"])
def test_days_are_local_days_when_the_clocks_change(start, as_text):
    hours = pd.date_range(start, periods=120, freq="h", tz="Europe/Berlin")
    table = noisy(120, 2, time=hours.astype(str) if as_text else hours)
    weights = hr.combine(table, block="1d", method="squint").weights["m0"]
    assert (weights.groupby(hours.date).nunique() == 1).all()
    assert weights.nunique() == len(set(hours.date))
    days = pd.date_range(start, periods=9, tz="Europe/Berlin")
    table = noisy(9, 2, time=days.astype(str) if as_text else days)
    assert hr.combine(table, delay="2d").weights.equals(hr.combine(table, delay=2).weights)


def test_the_best_fixed_mix_agrees_with_general_solvers():
    table = noisy(300, 6)
    x, y, n = table.filter(like="m", axis=1).drop(columns="time").to_numpy(), table["y"], 300
    quadratic = minimize(
        lambda w: ((x @ w - y) ** 2).mean(),
        np.ones(6) / 6,
        bounds=[(0, 1)] * 6,
        constraints={"type": "eq", "fun": lambda w: w.sum() - 1},
        tol=1e-13,
    )
    assert hr.combine(table).losses["best_mix"] == pytest.approx(quadratic.fun, rel=1e-6)
    equalities = np.block([[x, np.eye(n), -np.eye(n)], [np.ones((1, 6)), np.zeros((1, 2 * n))]])
    linear = linprog(
        np.r_[np.zeros(6), [0.9] * n, [0.1] * n] / n, A_eq=equalities, b_eq=np.r_[y, 1]
    )
    assert hr.combine(table, loss="pinball:0.9").losses["best_mix"] == pytest.approx(
        linear.fun, rel=1e-4
    )


def test_losses_of_the_experts_and_their_mean():
    table = noisy(50, 3)
    table.loc[:9, "m2"] = np.nan
    experts = table[["m0", "m1", "m2"]]
    losses = hr.combine(table, loss="absolute").losses
    assert losses["mean"] == pytest.approx((experts.mean(axis=1) - table["y"]).abs().mean())
    assert losses["experts"] == pytest.approx(dict(experts.sub(table["y"], axis=0).abs().mean()))


def test_stale_weights_are_charged_to_the_delay_term():
    table = {"time": range(400), "y": [0.0] * 400, "a": [0.0] * 400, "b": [1.0] * 400}
    prompt, stale = (
        hr.combine(table, loss="absolute", delay=d, method="squint").certificate for d in (0, 100)
    )
    assert (prompt["delay_term"] == 0).all()
    assert stale["theorem"][0] < stale["regret"][0] <= stale["bound"][0]


def test_the_prior_is_by_name_and_may_rule_an_expert_out():
    result = hr.combine(noisy(20, 3), prior={"m2": 3, "m0": 0}, method="squint")
    assert_allclose(result.weights.iloc[0, 1:], [0, 0.25, 0.75])
    assert not result.weights["m0"].any()
    assert np.isinf(result.certificate["bound"]).tolist() == [True, False, False]


def test_percentage_loss_rewards_the_closer_expert_and_skips_zeros():
    y = np.tile([-10.0, -20.0, 0.0], 30)
    result = hr.combine(
        {"time": range(90), "y": y, "near": y - 0.1, "far": y - 9}, loss="percentage"
    )
    assert result.next_weights["near"][0] > 0.8
    assert (result.counts["zero_outcome"], result.losses["rows"]) == (30, 60)


@pytest.mark.parametrize("method", ["auto", "squint", "mlpoly", "hedge"])
def test_certain_and_wrong_forecasts_keep_log_loss_finite(method):
    table = {
        "time": range(6),
        "y": [1, 1, 0, 0, 1, 0],
        "a": [1, 1, 1, 1, 0, 0.2],
        "b": [0, 1, 0, 1, 0, 0.6],
    }
    result = hr.combine(
        {name: np.array(table[name], float) for name in table}, loss="log", method=method
    )
    assert result.forecasts["forecast"].is_between(0, 1).all()
    assert (result.certificate["regret"] <= result.certificate["bound"]).all()
    assert result.certificate["bound"].is_finite().all()


def test_two_named_classes_equal_one_probability():
    scenario = make_scenario(3, {}, "brier", "squint")
    columns = [
        (pl.col(e) if c else 1 - pl.col(e)).alias(f"{e}:{c}")
        for e in scenario.experts
        for c in (0, 1)
    ]
    named = hr.combine(scenario.table.select("series", "time", "y", *columns), **scenario.options)
    plain = hr.combine(scenario.table, **scenario.options)
    assert_allclose(named.forecasts["forecast:1"], plain.forecasts["forecast"])
    assert named.losses["combined"] == pytest.approx(plain.losses["combined"])


def test_threads_give_each_series_the_result_it_has_alone():
    table = noisy(60_000, 4, series=np.tile(np.arange(600), 100), time=np.arange(100).repeat(600))
    forecasts = hr.combine(table, method="squint").forecasts
    for series in (0, 299, 599):
        alone = hr.combine(table[table["series"] == series], method="squint").forecasts
        pd.testing.assert_frame_equal(forecasts[table["series"] == series], alone)


@pytest.mark.parametrize(("n_series", "n_experts"), [(1, 300), (10_000, 3)])
def test_the_summary_fits_a_screen(n_series, n_experts):
    keys = {"series": np.arange(n_series).repeat(5), "time": np.tile(np.arange(5), n_series)}
    table = noisy(5 * n_series, n_experts, **keys).rename(columns={"m1": "\x1b[2J" + "long" * 40})
    summary = hr.combine(table).summary()
    assert_fits_a_screen(summary)
    assert "\x1b" not in summary
    for words in ("combined", "plain mean", "best mix", "all earlier times", "Certificate: holds"):
        assert words in summary


def test_json_has_the_fields_under_their_python_names():
    result = hr.combine(noisy(5, 2), prior={"m0": 0})
    for name in json.loads(result.to_json(), parse_constant=pytest.fail):
        assert hasattr(result, name)


def test_summing_a_large_certificate_in_slices_changes_nothing(monkeypatch):
    table = noisy(60, 3, series=np.arange(12).repeat(5), time=np.tile(np.arange(5), 12))
    whole = hr.combine(table).summary()
    monkeypatch.setattr("hedgerow.combining.totals._ROWS_AT_ONCE", 7)
    assert hr.combine(table).summary() == whole
