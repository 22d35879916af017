"""Whole quantile grids, from Nixtla's tables and from forecast hubs."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scenarios import assert_fits_a_screen
from scipy.stats import norm

import hedgerow as hr
from hedgerow.combining import uncrossing

LEVELS = {"-lo-95": 0.025, "-lo-20": 0.4, "-hi-20": 0.6, "-hi-95": 0.975}
TASK = ["location", "reference_date", "target_end_date"]


def pinball(level, error):
    return np.maximum((1 - level) * error, -level * error)


def nixtla(n=80, seed=0):
    rng = np.random.default_rng(seed)
    signal = rng.normal(50, 10, 2 * n)
    table = {"unique_id": np.tile(["a", "b"], n), "ds": np.arange(n).repeat(2) + 1}
    table |= {"cutoff": table["ds"] - 1, "y": signal + rng.normal(size=2 * n)}
    for model, bias, width in (("A", 1.0, 0.3), ("B", -2.0, 1.0), ("C", 0.0, 2.0)):
        table[model] = signal + rng.normal(bias, 1, 2 * n)
        for name, level in LEVELS.items():
            if model != "B" or "95" in name:
                table[model + name] = table[model] + width * norm.ppf(level)
    return pl.DataFrame(table)


def hub(n=30):
    rng, rows = np.random.default_rng(1), []
    for week in range(n):
        for location in ("06", "US"):
            for horizon in (0, 1):
                today = date(2023, 1, 7) + timedelta(weeks=week)
                y = 100 + 20 * np.sin(week + horizon) + len(location.strip("0"))
                task = {
                    "reference_date": today,
                    "location": location,
                    "horizon": horizon,
                    "target": "flu",
                }
                task |= {"target_end_date": today + timedelta(weeks=horizon), "observation": y}
                for model, bias in (("a-x", 2), ("b-y", -4), ("c-z", 0)):
                    centre = y + rng.normal(bias, 4)
                    rows += [
                        {
                            "model_id": model,
                            **task,
                            "output_type": "quantile",
                            "output_type_id": str(level),
                            "value": centre + 3 * norm.ppf(level),
                        }
                        for level in (0.1, 0.45, 0.5, 0.55, 0.9)
                        if model != "c-z" or level == 0.5
                    ]
                rows.append(
                    rows[-1] | {"output_type": "pmf", "output_type_id": "increase", "value": 0.3}
                )
    return pl.DataFrame(rows)


@pytest.mark.parametrize("method", ["auto", "mlpoly"])
def test_nixtla_intervals_are_combined_explained_and_certified(method):
    table = nixtla()
    result = hr.combine(table, method=method)
    out = result.forecasts
    rising = out.select(f"forecast{name}" for name in ("-lo-95", "-lo-20", "", "-hi-20", "-hi-95"))
    assert (np.diff(rising.to_numpy()) >= 0).all()
    assert result.counts["reordered"] > 0
    alone = hr.combine(table.select(pl.exclude("^.*-(lo|hi)-.*$")), method=method)
    assert out["forecast"].equals(alone.forecasts["forecast"])
    for name, level in LEVELS.items():
        ours, y = out[f"forecast{name}"].to_numpy(), table["y"].to_numpy()
        columns = [c for c in table.columns if c.endswith(name)]
        mixed = (result.weights[columns] * table[columns]).sum_horizontal()
        assert_allclose(mixed + result.offsets[f"forecast{name}"], ours)
        line = result.levels.filter(level=level).row(0, named=True)
        assert line["pinball"] == pytest.approx(pinball(level, ours - y).mean())
        assert line["coverage"] == pytest.approx((y <= ours).mean())
        regret = pinball(level, ours - y) - pinball(level, table[f"A{name}"].to_numpy() - y)
        assert result.certificate.filter(level=level, comparator="A")[
            "regret"
        ].sum() == pytest.approx(regret.sum())
    assert (result.certificate["regret"] <= result.certificate["bound"]).all()
    assert "coverage" in result.summary()


def test_the_default_calibrates_its_quantiles():
    biased = nixtla(1000).drop("A", "B", "C").with_columns(pl.col("y") - 8)
    levels = hr.combine(biased).levels
    assert_allclose(levels["coverage"], levels["level"], atol=0.05)


def test_a_daily_job_on_intervals_equals_the_backtest(tmp_path):
    table, combiner, days = nixtla(25), hr.Combiner(), []
    for day in table.partition_by("ds"):
        days.append(combiner.run(day.drop("y")).forecasts)
        result = combiner.run(day.select("unique_id", "ds", "y"))
        combiner.save(tmp_path / "state.json")
        combiner = hr.Combiner.load(tmp_path / "state.json")
    whole = hr.combine(table)
    assert_allclose(pl.concat(days)[:, 4:], whole.forecasts[:, 4:])
    assert_allclose(result.levels, whole.levels)
    assert_allclose(
        result.certificate["regret", "bound"], whole.certificate["regret", "bound"], atol=1e-9
    )


def test_experts_and_exclude_choose_models_with_their_intervals():
    table = nixtla(10)
    for options in ({"experts": ["A", "B"]}, {"exclude": ["C"]}):
        assert {name[0] for name in hr.combine(table, **options).weights.columns[3:]} == {"A", "B"}
    one_level = hr.combine(table, experts=["A-hi-95", "C-hi-95"], loss="pinball:0.975")
    assert one_level.forecasts.columns[4:] == ["forecast"]
    table[3, "A-lo-20"] = 1e99
    with pytest.raises(hr.InputError, match=r"row 3 .*'A-lo-20'"):
        hr.combine(table)


def test_a_hubs_table_is_combined_by_task_and_level(tmp_path):
    table = hub().sample(fraction=1, shuffle=True, seed=0)
    table.write_csv(tmp_path / "hub.csv")
    result = hr.combine(tmp_path / "hub.csv")
    out = result.forecasts.with_columns(offset=result.offsets).hstack(
        result.weights[result.experts]
    )
    assert (len(out), set(out["location"]), result.counts["not_quantiles"]) == (
        600,
        {"06", "US"},
        120,
    )
    assert (
        out.sort("output_type_id").select(pl.col("forecast").diff().over(TASK)).min().item()
    ) >= 0
    values = table.filter(output_type="quantile").with_columns(pl.col("output_type_id").cast(float))
    wide = values.pivot("model_id", index=[*TASK, "output_type_id"], values="value").fill_null(0)
    both = out.join(wide, [*TASK, "output_type_id"], suffix=" value")
    mixed = sum(both[model] * both[f"{model} value"] for model in result.experts)
    assert_allclose(mixed + both["offset"], both["forecast"])
    errors = (out["forecast"] - out["observation"]).to_numpy()
    assert result.losses["combined"] == pytest.approx(
        pinball(out["output_type_id"].to_numpy(), errors).mean()
    )
    assert (result.certificate["regret"] <= result.certificate["bound"]).all()
    assert_fits_a_screen(result.summary())


def test_a_hubs_round_does_not_know_the_outcome_of_its_own_date():
    table, day = hub(), date(2023, 4, 1)
    changed = table.with_columns(pl.col("observation") + 9 * (pl.col("target_end_date") >= day))
    before, after = (hr.combine(t).forecasts for t in (table, changed))
    same = before["forecast"] == after["forecast"]
    assert same.filter(before["reference_date"] <= day).all()
    assert not same.filter(before["reference_date"] == day + timedelta(weeks=1)).all()


def test_a_hubs_weekly_job_equals_the_backtest(tmp_path):
    table, combiner, weeks = hub(12), hr.Combiner(), []
    for week in table.partition_by("reference_date"):
        weeks.append(combiner.run(week.drop("observation")).forecasts["forecast"])
        truth = week.filter(horizon=0).select(
            "location", "target", "target_end_date", "observation"
        )
        assert combiner.run(truth.unique()).counts["settled"] >= 10
        combiner.save(tmp_path / "state")
        combiner = hr.Combiner.load(tmp_path / "state")
    assert_allclose(pl.concat(weeks), hr.combine(table).forecasts["forecast"])


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("output_type_id", "90", "not a level"),
        ("output_type_id", "0.1", "same task"),
        ("observation", 1.0, "another outcome"),
        ("value", 1e99, "too large"),
    ],
)
def test_faults_in_a_hubs_table(column, value, message):
    table = hub(2)
    table[1, column] = value
    with pytest.raises(hr.InputError, match=message):
        hr.combine(table)


def test_a_median_is_not_moved_to_the_point_forecast():
    quantiles, levels = np.array([[3.0, 1.0, 2.0]] * 2), np.array([0.1, 0.5, 0.9])
    ordered = uncrossing.in_order(quantiles, levels, np.array([[5.0], [0.0]]))
    assert ordered.tolist() == [[1, 2, 5], [0, 2, 3]]
