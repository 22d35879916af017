"""Inputs on which other tools have gone wrong, tried on our defaults."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm

import hedgerow as hr

RNG = np.random.default_rng(0)
N = 240
Y = 50_000 + 4000 * np.sin(np.arange(N) / 4) + RNG.normal(0, 300, N)
LOAD = pl.DataFrame(
    {
        "time": np.datetime64("2024-01-01T00", "ms") + np.arange(N) * np.timedelta64(1, "h"),
        "y": Y,
        **{
            name: Y + RNG.normal(bias, 500, N) for name, bias in (("a", 300), ("b", -900), ("c", 0))
        },
    }
)
X = RNG.normal(size=(600, 3))
TARGET = 5000 + X @ [300, -200, 0] + RNG.normal(0, 10, 600)


def forecasts(table, **options):
    return hr.combine(table, **options).forecasts["forecast"].to_numpy()


def changed(table, row, column, value):
    table = table.clone()
    table[row, column] = value
    return table


def rmse(errors):
    return np.sqrt(np.mean(errors**2))


def test_day_ahead_forecasts_use_no_outcome_of_their_own_day():
    other = changed(LOAD, 48, "y", 49_000.0)
    before, after = forecasts(LOAD, block="1d"), forecasts(other, block="1d")
    assert_array_equal(before[:72], after[:72])
    assert (before[72:] != after[72:]).any()
    assert "all earlier times" in hr.combine(LOAD).summary()


def test_columns_reordered_or_missing():
    combiners = hr.Combiner(), hr.Combiner()
    for combiner in combiners:
        combiner.run(LOAD[:100])
    asleep = combiners[0].run(LOAD[100:].with_columns(b=None)).forecasts
    assert combiners[1].run(LOAD[100:].select("c", "y", "a", "time")).forecasts.equals(asleep)


@pytest.mark.parametrize("column", ["y", "a"])
def test_one_nan(column):
    assert rmse(forecasts(changed(LOAD, 20, column, np.nan)) - Y) < 1.05 * rmse(forecasts(LOAD) - Y)


def test_no_expert_one_expert_and_identical_experts():
    alone = LOAD.drop("b", "c")
    assert_array_equal(forecasts(alone, convex=True), LOAD["a"])
    assert_allclose(hr.combine(alone.with_columns(twin="a")).weights["a", "twin"], 0.5)
    assert np.flatnonzero(np.isnan(forecasts(changed(alone, 7, "a", None)))).tolist() == [7]


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_any_unit(unit):
    scaled = LOAD.with_columns(pl.exclude("time") * unit)
    assert_allclose(forecasts(scaled) / unit, forecasts(LOAD), rtol=1e-9)
    learned = hr.learn(X * unit, TARGET * unit).predictions
    assert_allclose(learned / unit, hr.learn(X, TARGET).predictions, rtol=1e-6)


@pytest.mark.parametrize("column", ["y", "a"])
def test_one_value_a_thousand_times_too_large(column):
    damaged = forecasts(changed(LOAD, 60, column, 1000 * LOAD[column][60]))
    assert rmse((damaged - Y)[90:140]) < 1.05 * rmse((forecasts(LOAD) - Y)[90:140])


def test_nine_quantile_levels_never_cross_and_a_level_of_90_is_refused():
    rows = [
        LOAD.select(
            "time",
            "y",
            model_id=pl.lit(model),
            output_type=pl.lit("quantile"),
            output_type_id=level / 10,
            value=pl.col(model) + width * norm.ppf(level / 10),
        )
        for level in range(1, 10)
        for model, width in (("a", 100), ("b", 900), ("c", 400))
    ]
    grid = hr.combine(pl.concat(rows)).forecasts.sort("time", "output_type_id")
    assert (np.diff(grid["forecast"].to_numpy().reshape(N, 9)) >= 0).all()
    with pytest.raises(hr.InputError, match="between 0 and 1"):
        hr.combine(LOAD, loss="pinball:90")


def test_percentage_loss_with_negative_outcomes():
    negative = LOAD.select("time", y=-pl.col("y"), near=-pl.col("c"), far=-1.3 * pl.col("a"))
    assert hr.combine(negative, loss="percentage").next_weights["near"][0] > 0.8


def test_the_same_day_fed_twice(tmp_path):
    combiner = hr.Combiner(block="1d")
    combiner.run(LOAD)
    combiner.save(tmp_path / "once.json")
    assert combiner.run(LOAD[-24:]).losses["rows"] == N
    combiner.save(tmp_path / "twice.json")
    assert (tmp_path / "once.json").read_bytes() == (tmp_path / "twice.json").read_bytes()


def test_targets_in_the_thousands():
    errors = hr.learn(X, TARGET).predictions - TARGET
    assert abs(errors[1:]).max() < 2000
    assert rmse(errors[50:]) < 15


@pytest.mark.parametrize("dull", [np.r_[np.ones(500), X[500:, 2]], np.full(600, np.nan)])
def test_a_feature_that_is_long_constant_or_always_missing(dull):
    errors = hr.learn(np.c_[X[:, :2], dull], TARGET).predictions - TARGET
    assert rmse(errors[520:]) < 15


def test_predicting_twice_row_by_row_and_resuming(tmp_path):
    learner, singly = hr.Learner(), []
    for i, (row, target) in enumerate(zip(X[:80], TARGET, strict=False)):
        singly.append(learner.predict_one(row))
        assert learner.predict_one(row) == singly[-1]
        learner.learn_one(row, target)
        if i == 40:
            learner.save(tmp_path / "state")
            learner = hr.Learner.load(tmp_path / "state")
    assert_allclose(singly, hr.learn(X[:80], TARGET[:80]).predictions, rtol=1e-9)
