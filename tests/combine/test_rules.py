"""The mean, the median and ridge regression as methods, and the median as a rival."""

import numpy as np
import polars as pl
import pytest
from experts.test_as_methods import behaviour
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scenarios import make_scenario, scenarios
from test_saved_states import LATE, STATES, TABLE

import hedgerow as hr
from hedgerow.numerics.reductions import middle_pair


@given(st.lists(st.integers(0, 9), min_size=1, max_size=40))
def test_the_middle_pair_is_that_of_a_sort(numbers):
    rising, n = sorted(numbers), len(numbers)
    assert middle_pair(np.array(numbers, float)) == (rising[(n - 1) // 2], rising[n // 2])


@pytest.mark.parametrize(("method", "average"), [("mean", np.nanmean), ("median", np.nanmedian)])
def test_an_average_is_numpys_and_a_rival_of_every_method(method, average):
    scenario = make_scenario(3, {"delay": 1}, "absolute", method, 40, n_series=2, n_experts=6)
    table = scenario.table.filter(pl.any_horizontal(pl.col(scenario.experts).is_not_null()))
    table = table.with_columns(pl.col(scenario.experts).round())  # For ties.
    advice, result = table[scenario.experts].to_numpy(), hr.combine(table, **scenario.options)
    expected = average(advice, axis=1)
    assert_allclose(result.forecasts["forecast"], expected, atol=1e-12)
    assert_allclose(
        np.nansum(result.weights[result.experts].to_numpy() * advice, axis=1), expected, atol=1e-12
    )
    assert "Certificate: no guarantee" in result.summary()
    other = hr.combine(table, **scenario.options | {"method": "auto"})
    assert other.losses[method] == pytest.approx((table["y"] - expected).abs().mean())
    assert f"plain {method}" in other.summary()


def test_the_medians_loss_is_unknown_for_a_state_of_version_1(tmp_path):
    job = hr.Combiner.load(STATES / "v1" / "combiner.json")
    job.save(tmp_path / "state")
    assert hr.Combiner.load(tmp_path / "state").run(TABLE[LATE]).losses["median"] is None


def test_ridge_solves_its_normal_equations_under_the_penalty_that_has_lost_least():
    rng = np.random.default_rng(0)
    y = 50 + rng.normal(size=80).cumsum()
    advice = y[:, None] * [1.1, 0.8, 1.3] + rng.normal(size=(80, 3))
    penalties, expected, losses = np.mean(advice[0] ** 2) * 4.0 ** np.arange(7, -9, -1), [], 0
    for t, row in enumerate(advice):
        past = advice[:t]
        fits = [
            row @ np.linalg.solve(past.T @ past + penalty * np.eye(3), past.T @ y[:t] + penalty / 3)
            for penalty in penalties
        ]
        expected.append(fits[np.argmin(np.round(losses, 9))])
        losses = losses + (np.array(fits) - y[t]) ** 2
    table = {"time": range(80), "y": y, **dict(zip("abc", advice.T, strict=True))}
    result = hr.combine(table, method="ridge", delay=0)
    assert_allclose(result.forecasts["forecast"], expected, rtol=1e-6)
    assert_allclose(
        (result.weights[result.experts].to_numpy() * advice).sum(axis=1), expected, rtol=1e-6
    )
    assert result.losses["combined"] < result.losses["best_mix"] * 2


@pytest.mark.parametrize("method", ["median", "ridge"])
@settings(max_examples=max(settings().max_examples // 5, 8))
@given(data=st.data())
def test_the_behaviours_of_combine(tmp_path_factory, method, data):
    scenario, rng = data.draw(scenarios([method], ["square"])), data.draw(behaviour.seeds)
    if method == "median":
        scenario.options.pop("prior", None)
    behaviour.test_no_look_ahead.hypothesis.inner_test(scenario, rng)
    in_pieces = behaviour.test_history_fed_in_pieces_through_saved_state_equals_one_call
    in_pieces.hypothesis.inner_test(tmp_path_factory, scenario, rng, "state")
    scaled = scenario.table.with_columns(pl.col("y", *scenario.experts) * 1e-9)
    found = behaviour.backtest(scenario, scaled, experts=scenario.experts)
    assert_allclose(1e9 * found, behaviour.backtest(scenario), rtol=1e-5)


def test_ridge_keeps_probabilities_between_0_and_1():
    y, noise = np.arange(200) % 3 == 0, np.random.default_rng(0).uniform(0, 0.1, 200)
    table = {"time": range(200), "y": 1 * y, "a": 0.5 * y + noise, "b": np.linspace(0.1, 0.9, 200)}
    found = hr.combine(table, method="ridge", experts=["a", "b"]).forecasts["forecast"]
    assert (found.min(), found.max()) == (0, 1)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"method": "ridge", "loss": "absolute"}, "square loss only"),
        ({"method": "median", "prior": {"a": 2}}, "takes no prior"),
        ({"method": "meadian"}, "did you mean 'median'"),
    ],
)
def test_a_pairing_that_makes_no_sense_is_refused(options, reason):
    with pytest.raises(hr.InputError, match=reason):
        hr.Combiner(**options)
