"""Forecasts that depart alone, and specialists by context."""

import numpy as np
import polars as pl
import pytest
from events import CONTEXT, EXPERTS, promoted
from numpy.testing import assert_allclose, assert_array_equal
from tables.advice import command

import hedgerow as hr


def forecasts(table, **options):
    timing = {} if "issued" in table else {"delay": 0}
    return hr.combine(table, **timing | options).forecasts["forecast"].to_numpy()


def calm(n_series=1, n=400, k=5, seed=0):
    """Return the keys, the outcomes and the forecasts, of which the first is the best."""
    rng, (series, time) = np.random.default_rng(seed), np.divmod(np.arange(n_series * n), n)
    level = 100 + 10 * np.sin(time * 2 * np.pi / 7)
    advice = level + rng.normal(size=(k, len(time))) * np.linspace(1, 4, k)[:, None]
    return {"series": series, "time": time}, level + rng.normal(0, 3, len(time)), advice


def combined(keys, y, advice, **options):
    models = {f"m{i}": own for i, own in enumerate(advice)}
    return forecasts({**keys, "y": y, **models}, experts=list(models), **options)


@pytest.mark.parametrize("delay", [0, 28, 90])
@pytest.mark.parametrize("k", [2, 3, 5, 20])
def test_a_broken_best_expert_costs_less_than_in_the_plain_mean(k, delay):
    keys, y, advice = calm(k=k)
    advice[0, 200:] = 0
    errors = combined(keys, y, advice, delay=delay) - y
    assert np.mean(errors**2) < np.mean((advice.mean(axis=0) - y) ** 2)
    assert np.mean(errors[-50:] ** 2) < 25


@pytest.mark.parametrize(("gap", "delay"), [(10, 0), (30, 0), (50, 28), (100, 28), (1000, 90)])
def test_twins_that_drift_apart(gap, delay):
    keys, y, advice = calm()
    advice[1] = 0.9 * advice[0] + 0.1 * y
    advice[1, 300:] = advice[0, 300:] + gap
    errors = combined(keys, y, advice, delay=delay) - y
    assert np.mean(errors**2) < np.mean((advice.mean(axis=0) - y) ** 2)


@pytest.mark.parametrize("factor", [3, 10, 1000])
def test_a_majority_that_foresees_an_event_is_followed(factor):
    for seed in range(10):
        keys, y, advice = calm(seed=seed)
        advice[1:, 330] *= factor * np.random.default_rng(seed).normal(1, 0.1, 4)
        y[330] *= factor
        assert combined(keys, y, advice)[330] == pytest.approx(y[330], rel=0.3)


def test_a_planned_step_is_followed_weeks_before_its_outcomes():
    rng, level = np.random.default_rng(0), np.where(np.arange(300) < 200, 10, 300)
    y, advice = level * rng.normal(1, 0.05, 300), level * rng.normal(1, 0.1, (4, 300))
    advice[3] = np.r_[[y[0]] * 28, y[:-28]]
    found = combined({"time": range(300)}, y, advice, delay=27)
    assert found[200:228].mean() == pytest.approx(265, abs=15)
    assert np.mean((found - y) ** 2) < np.mean((advice.mean(axis=0) - y) ** 2)


def test_a_lone_departure_starts_at_the_plain_mean_and_earns_trust_here_and_over_the_panel():
    keys, y, advice = calm(n_series=30, n=200)
    first, later = (keys["time"] == 100) & (keys["series"] > 0), keys["time"] == 150
    for event in (first, later):
        y[event] += 500
        advice[2, event] += 500
    shares = [(combined(keys, y, advice, pool=pool) - y + 500) / 500 for pool in (True, False)]
    assert_allclose(shares[0][first], 0.2, atol=0.03)
    assert shares[0][later].min() > 0.8  # Series 0 has no record of its own.
    assert shares[1][later][0] == pytest.approx(0.2, abs=0.03)
    assert_allclose(shares[1][later][1:], (1 + 2.5 * 0.2) / 3.5, atol=0.03)
    assert_allclose(shares[0][np.roll(later, 1)], 1, atol=0.03)  # The day after is ordinary.


def test_a_trusted_expert_is_not_followed_to_an_absurd_value():
    keys, y, advice = calm()
    y[100:300:10] += 500
    advice[0, 100:300:10] += 500
    advice[0, 350] *= 1000
    found = combined(keys, y, advice)
    assert_allclose(found[[290, 350]], y[[290, 350]], rtol=0.12)


def test_the_model_that_knows_of_promotions_is_beaten_on_orange_juice(shared):
    table = pl.read_csv(shared / "data" / "panels" / "oj_onestep.csv.gz")
    y = table["y"].to_numpy()
    assert np.sum((forecasts(table) - y) ** 2) < 0.98 * np.sum((table["promo"].to_numpy() - y) ** 2)


WAYS = pytest.mark.parametrize(
    ("horizons", "options"),
    [
        (0, {"exclude": CONTEXT, "delay": 2}),
        (0, {"context": CONTEXT, "delay": 0}),
        (3, {"context": CONTEXT, "delay": 0}),
    ],
)


@WAYS
def test_a_daily_job_equals_the_backtest(tmp_path, horizons, options):
    table, options = promoted(horizons=horizons), options | {"experts": EXPERTS}
    whole, job, found = hr.combine(table, **options), hr.Combiner(**options), []
    assert whole.counts["flagged"] > 50
    for part in table.group_by(pl.col("time") // 3, maintain_order=True):
        found.append(job.run(part[1]).forecasts["forecast"])
        job.save(tmp_path / "state")
        job = hr.Combiner.load(tmp_path / "state")
    assert_allclose(pl.concat(found), whole.forecasts["forecast"], rtol=1e-9)
    last = job.run(table.select("series", "time", "y").tail(1))
    for name in ("combined", "median"):
        assert last.losses[name] == pytest.approx(whole.losses[name], rel=1e-9)


@WAYS
def test_no_look_ahead_any_order_and_any_unit(horizons, options):
    table, options = promoted(horizons=horizons), options | {"experts": EXPERTS}
    found, time = forecasts(table, **options), table["time"].to_numpy()
    known = 51 - options["delay"]
    changed = table.with_columns(y=pl.when(pl.col("time") >= known).then(7.0).otherwise("y"))
    assert_array_equal(forecasts(changed, **options)[time <= 51], found[time <= 51])
    assert_allclose(forecasts(table[::-1, ::-1], **options)[::-1], found, rtol=1e-9)
    unit = np.where(table["series"].to_numpy() % 2, 1e-9, 1e9)
    scaled = table.with_columns(pl.col("y", *EXPERTS) * unit)
    assert_allclose(forecasts(scaled, **options) / unit, found, rtol=1e-6)


@WAYS
def test_weights_and_certificate_are_those_of_the_forecasts(horizons, options):
    table = promoted(horizons=horizons)
    result = hr.combine(table, experts=EXPERTS, convex=True, **options)
    found, weights = (
        result.forecasts["forecast"].to_numpy(),
        result.weights[result.experts].to_numpy(),
    )
    assert weights.min() >= 0
    assert_allclose((weights * table[EXPERTS].to_numpy()).sum(axis=1), found, rtol=1e-9)
    lines = result.certificate
    regret = (
        np.sum((found - table["y"].to_numpy()) ** 2) - ((table["knows"] - table["y"]) ** 2).sum()
    )
    assert lines.filter(comparator="knows")["regret"].sum() == pytest.approx(regret)
    assert (lines["regret"] <= lines["bound"]).all()


def with_flag(kind, n_series, n, horizons):
    rng, (series, time) = np.random.default_rng(0), np.divmod(np.arange(n_series * n), n)
    flag, noise = rng.random(len(time)) < 0.15, rng.normal(size=(4, len(time)))
    sizes = np.where(flag & (kind == "who"), [[20], [2], [20]], [[3], [20], [20]])
    y = 100 * (1 + 0.6 * (flag & (kind == "uplift"))) + 5 * noise[3]
    table = {"series": series, "time": time, "y": y, "flag": 1 * flag}
    table |= dict(zip("abc", 100 + sizes * noise[:3], strict=True))
    return pl.DataFrame(table | ({"issued": time // 6 * 6 - 1} if horizons else {}))


@pytest.mark.parametrize("shape", [(1, 400, False), (50, 60, False), (60, 30, True)])
@pytest.mark.parametrize(("kind", "most"), [("who", 0.92), ("uplift", 0.55), ("useless", 1.02)])
def test_a_context_helps_where_it_can_and_else_costs_little(kind, most, shape):
    table = with_flag(kind, *shape)
    errors = [forecasts(table, **{use: "flag"}) - table["y"] for use in ("context", "exclude")]
    assert (errors[0] ** 2).sum() < most * (errors[1] ** 2).sum()


def test_a_context_means_the_same_however_it_is_spelt_or_laid_out(tmp_path):
    table, flag = with_flag("who", 3, 60, False), pl.col("flag") == 1
    expected = forecasts(table, context="flag")
    words = pl.when(flag).then(pl.lit("Yes")).otherwise(pl.lit("no"))
    for spelt in (flag, words, pl.when(flag).then(1.0)):
        assert_array_equal(forecasts(table.with_columns(flag=spelt), context="FLAG"), expected)
    long = table.unpivot(list("abc"), index=["series", "time", "y", "flag"], variable_name="model")
    assert_array_equal(forecasts(long, context="flag"), expected)
    levels = long.with_columns(quantile_level=0.5)
    medians = forecasts(table, context="flag", loss="pinball:0.5")
    assert_allclose(forecasts(levels, context="flag"), medians)
    table.write_csv(tmp_path / "in.csv")
    result = command("combine", tmp_path / "in.csv", "--context", "flag")
    assert result["roles"]["flag"] == "context"
    assert_allclose([row["forecast"] for row in result["forecasts"]], expected)


def test_a_context_that_cannot_be_used_is_refused():
    table, job = with_flag("who", 2, 20, False), hr.Combiner(context="flag", delay=0)
    job.run(table[:10])
    many = table.with_columns(**{f"x{i}": i for i in range(7)})
    for message, call in {
        "no column 'flog'; did you mean 'flag'": lambda: forecasts(table, context="flog"),
        "named for two purposes": lambda: forecasts(table, context="y", target="y"),
        "7 columns; the limit is 6": lambda: forecasts(many, context="x*", exclude="flag"),
        "only the method 'auto'": lambda: forecasts(table, context="flag", method="mlpoly"),
        "forecasts need their context: 'flag'": lambda: job.run(table[10:].drop("flag")),
        "holds for a whole job": lambda: job.run(table[10:], context="c"),
    }.items():
        with pytest.raises(hr.InputError, match=message):
            call()


@pytest.mark.parametrize("k", [2, 3, 5])
def test_a_good_expert_among_poor_ones_does_not_depart(k):
    keys, y, advice = calm(k=k)
    season = 50 * np.sin(keys["time"])
    table = {**keys, "y": y + season, "good": advice[0] + season}
    table |= {f"poor{i}": own for i, own in enumerate(advice[1:])}
    assert hr.combine(table, delay=0).counts["flagged"] == 0
