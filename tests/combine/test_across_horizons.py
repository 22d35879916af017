"""What horizons learn from one another."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from panel_accuracy import scorers
from test_default import forecasts, rmse

import hedgerow as hr
from hedgerow.combining.default import buckets
from hedgerow.combining.default.member import InputColumns, Observation, Row
from hedgerow.combining.default.members.series_mix import SeriesMix
from hedgerow.combining.default.recipe import Recipe
from hedgerow.experts.driver import new_scratch
from hedgerow.losses import named_loss
from hedgerow.numerics.jit import select


def windows(n_series=4, n_issues=8, ahead=(1, 2, 3), apart=1, k=3):
    """In order of issue. Expert j errs by about 1 + 4 j."""
    rng = np.random.default_rng(0)
    issue, series, step = np.indices((n_issues, n_series, len(ahead))).reshape(3, -1)
    time = apart * issue + np.array(ahead)[step]
    y = rng.normal(100, 10, (n_series, time.max() + 2))[series, time + 1]
    experts = {f"m{j}": y + rng.normal(0, 1 + 4 * j, len(y)) for j in range(k)}
    return pl.DataFrame({"series": series, "time": time, "issued": apart * issue, "y": y} | experts)


@pytest.mark.parametrize("loss", ["square", "absolute", "pinball:0.8"])
@pytest.mark.parametrize(("n_series", "pool"), [(1, True), (5, True), (5, False)])
def test_a_horizon_that_the_backtest_lacks_starts_from_the_others(n_series, pool, loss):
    table = windows(n_series, 30, (1, 4))
    new = (pl.col("time") - pl.col("issued") == 4) & (pl.col("issued") == 29)
    table = table.filter(new | (pl.col("time") - pl.col("issued") == 1))
    weights = hr.combine(table, loss=loss, pool=pool).weights.filter(table.select(new).to_series())
    assert len(weights) == n_series
    assert (weights["m0"] > 0.6).all()


def test_one_window_of_many_horizons_is_enough_to_learn_from():
    table = windows(10, 2, range(1, 29), apart=28)
    errors = (forecasts(table) - table["y"].to_numpy()).reshape(2, -1)
    assert rmse(errors[0]) > 3  # The plain mean.
    assert rmse(errors[1]) < 1.2


def test_the_series_mix_has_the_weights_of_least_variance():
    rng, rule, loss = np.random.default_rng(0), SeriesMix(), named_loss("square")
    common, noise = rng.normal(size=50), rng.normal(size=(50, 3))
    errors = np.outer(common, [1, -2, 0]) + noise
    errors = np.column_stack([errors, 4 * errors[:, 0] + 0.1 * noise[:, 2]])  # Would be negative.
    state, fit = select(rule.start(1, 4), 0), select(rule.start_fit(1, 4), 0)
    unused = np.zeros(0), np.zeros(0), np.zeros(0), InputColumns(np.zeros(0), 0)
    for advice in errors:
        row = Row(loss, advice[None], np.ones(4), np.zeros(1), False, *unused)
        seen = Observation(0.0, advice**2, (advice**2).mean(), 1.0, 0.0, 1.0, False)
        rule.update(state, row, seen, new_scratch(1, 5))
    rule.fit(state, fit, loss, 0)
    products = errors[:, :3].T @ errors[:, :3] * (1 + np.eye(3) * rule.own_rows / 50)
    expected = np.append(np.linalg.solve(products, np.ones(3)), 0)
    assert_allclose(fit.weights / fit.weights.sum(), expected / expected.sum(), 1e-6)


@pytest.mark.parametrize("delay", [0, 1])
def test_no_horizon_tells_a_backcast_its_own_outcome(delay):
    table = windows(ahead=(-1, 0, 1, 2), n_issues=10)
    before = forecasts(table, delay=delay)
    for time in range(3, 9):
        later = pl.col("time") >= time
        changed = table.with_columns(y=pl.when(later).then("m2").otherwise("y"))
        blind = table.select((pl.col("time") <= time) | (pl.col("issued") < time)).to_series()
        assert_array_equal(forecasts(changed, delay=delay)[blind], before[blind])


@pytest.mark.parametrize("k", [4, 19])
def test_day_by_day_equals_the_backtest_as_experts_and_horizons_join(k, tmp_path):
    table = windows(k=k).with_columns(pl.when(pl.col("issued") >= 5).then("m1"))
    table = table.filter((pl.col("issued") >= 3) | (pl.col("time") - pl.col("issued") == 1))
    job, daily = hr.Combiner(), []
    for rows in table.partition_by("issued"):
        daily.extend(
            job.run(rows.drop("m1") if rows["m1"][0] is None else rows).forecasts["forecast"]
        )
        job.save(tmp_path / "state")
        job = hr.Combiner.load(tmp_path / "state")
    assert_allclose(daily, forecasts(table), 1e-9)


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_one_series_unit_never_affects_another(unit):
    table = windows()
    scale = np.where(table["series"] == 0, unit, 1.0)
    scaled = table.with_columns(pl.col("y", "m0", "m1", "m2") * pl.Series(scale))
    assert_allclose(forecasts(scaled) / scale, forecasts(table), 1e-8)


def test_chunks_never_part_the_horizons_of_one_time(monkeypatch):
    whole = forecasts(table := windows())
    monkeypatch.setattr(buckets, "_FLOATS_AT_ONCE", 2 * Recipe().bucket_floats(3))
    assert_allclose(forecasts(table), whole, 1e-12)


def test_the_real_panels_and_hubs(shared):
    panels, hubs = (
        [f(Recipe()) for f in own.values()]
        for own in scorers(shared / "data" / "panels", shared / "data" / "hubs")
    )
    assert np.exp(np.log(panels).mean()) < 0.985
    assert max(panels) < 1.01
    assert max(hubs) < 0.975


def test_a_quantile_that_only_the_last_series_has():
    series, time = np.divmod(np.arange(20 * 6), 6)
    y = 10 + np.sin(time + series)
    table = {
        "series": series,
        "time": time,
        "cutoff": time // 2 * 2 - 1,
        "y": y,
        "a": y + np.cos(3 * time),
    }
    table["a-hi-80"] = np.where(series == 19, y + 2, np.nan)
    assert hr.combine(table, delay=0).forecasts["forecast-hi-80"].count() == 6
