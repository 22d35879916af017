"""A forecast hub's quantiles, tested by their summed pinball loss."""

from datetime import date, timedelta

import literal_bets as literal
import numpy as np
import polars as pl
import pytest
from scipy.stats import norm
from test_nightly import same

import hedgerow as hr

LEVELS = {
    "sharp": (0.05, 0.25, 0.5, 0.75, 0.95),
    "blunt": (0.05, 0.25, 0.5, 0.75, 0.95),
    "sparse": (0.1, 0.5, 0.95),
}
TRUTH = ["location", "target_end_date", "observation"]


def hub(weeks=40, horizons=(1,)):
    rng, rows = np.random.default_rng(0), []
    truth = rng.normal(100, 10, (weeks + 2, 2))
    for week, place, horizon in np.ndindex(weeks, 2, len(horizons)):
        today, ahead = date(2023, 1, 7) + timedelta(weeks=week), horizons[horizon]
        y = truth[week + ahead, place]
        task = {"reference_date": today, "location": ("06", "a|b")[place], "horizon": ahead}
        task |= {"target_end_date": today + timedelta(weeks=ahead), "observation": y}
        for model, size in (("sharp", 2), ("blunt", 12), ("sparse", 4)):
            centre = rng.normal(y, size)
            for level in LEVELS[model]:
                value = {"output_type_id": level, "value": centre + size * norm.ppf(level)}
                rows.append({"model_id": model, "output_type": "quantile"} | task | value)
    return pl.DataFrame(rows)


@pytest.mark.parametrize("rival", ["sharp", "sparse"])
def test_the_test_equals_a_literal_transcription_on_the_levels_that_both_give(rival):
    table = hub(120).rename({"reference_date": "issued"})
    wide = table.pivot("model_id", values="value").drop_nulls(["blunt", rival])
    level, y = pl.col("output_type_id"), pl.col("observation")

    def pinball(model):
        return pl.max_horizontal(level * (y - pl.col(model)), (1 - level) * (pl.col(model) - y))

    gap = pl.col("blunt") - pl.col(rival)
    rows = wide.select(
        "target_end_date",
        d=pinball("blunt") - pinball(rival),
        low=pl.min_horizontal(gap * (1 - level), -gap * level),
        high=pl.max_horizontal(gap * (1 - level), -gap * level),
    )
    rounds = rows.group_by("target_end_date").sum().sort("target_end_date")
    overlap = range(120), range(120), np.full(120, len(rows) / 120)
    expected = literal.both_sides(rounds["d"], rounds["low"], rounds["high"], overlap)
    result = hr.compare(table.sample(fraction=1, shuffle=True, seed=0), "blunt", rival)
    np.testing.assert_allclose(result.evidence["e_value"], expected, rtol=1e-9)
    assert result.mean_difference == pytest.approx(rows["d"].mean())
    assert (result.loss, result.better, result.rows) == ("pinball", rival, len(rows))
    tasks = wide.group_by("target_end_date", "location").agg(
        d=(pinball("blunt") - pinball(rival)).sum()
    )
    votes = tasks.group_by("target_end_date").agg(pl.col("d").sign().sum())["d"]
    wins = hr.compare(table, "blunt", rival, by="wins").wins
    assert wins == {"blunt": (votes < 0).sum(), rival: (votes > 0).sum()}


def test_by_wins_the_covid_hub_has_a_better_ensemble_and_some_bad_models(shared):
    file, folder = shared / "data/hubs/covidhub_2024_26.parquet", shared / "data/hubs"
    options = {"outcomes": folder / "covidhub_2024_26_truth.csv", "by": "wins"}
    result = hr.compare(file, "CovidHub-ensemble", "CovidHub-baseline", **options)
    assert result.better == "CovidHub-ensemble"
    assert {"CMU-climate_baseline", "UM-DeepOutbreak"} <= {*hr.shortlist(file, **options).removed}


def test_by_wins_one_horizon_of_the_flu_hub_shows_as_much(shared):
    file, folder = shared / "data/hubs/flusight_2023.parquet", shared / "data/hubs"
    options = {"outcomes": folder / "flusight_2023_truth.csv", "by": "wins"}
    for way in ({"where": "horizon=0"}, {"exact": False}):
        result = hr.compare(file, "FluSight-ensemble", "FluSight-baseline", **options, **way)
        assert result.better == "FluSight-ensemble"
    assert "LosAlamos_NAU-CModel_Flu" in hr.shortlist(file, where="horizon=0", **options).removed


def test_a_round_does_not_know_the_outcome_of_its_own_date():
    assert hr.compare(hub(), "sharp", "blunt").lag == 2
    assert hr.compare(hub(), "sharp", "blunt", issued="reference_date").lag == 1


@pytest.mark.parametrize("models", [("sharp", "blunt"), ("blunt",), ()])
@pytest.mark.parametrize("apart", [False, True])
def test_the_weekly_job_equals_the_backtest(models, apart, tmp_path):
    table, path = hub(10, (0, 1)), tmp_path / "state.json"
    table = table.filter((pl.col("model_id") != "sparse") | (pl.int_range(pl.len()) > 155))
    hr.Monitor(*models).save(path)
    truth = table.select(TRUTH).unique()
    for week in table.partition_by("reference_date"):
        monitor, known = (
            hr.Monitor.load(path),
            truth.filter(pl.col("target_end_date") < week["reference_date"][0]),
        )
        monitor.run(week.drop("observation"), known if apart else None)
        if not apart:
            monitor.run(known)
        monitor.save(path)
    backtest = (hr.shortlist, hr.audit, hr.compare)[len(models)](table, *models)
    assert backtest.rounds == 11
    same(hr.Monitor.load(path).run(truth), backtest)


def test_a_report_shows_the_median(tmp_path):
    result = hr.shortlist(hub().to_pandas())
    result.report(tmp_path / "page.html")
    assert "at level 0.5" in (tmp_path / "page.html").read_text(encoding="utf-8")
    assert len(result.standings) == 3


def test_bad_input_is_named():
    table, wide = hub(3), {"time": [1], "y": [2.0], "sharp": [1.5], "blunt": [2.5]}
    started = hr.Monitor("sharp", "blunt")
    started.run(wide)
    for call, message in [
        (lambda: hr.compare(table, "sharp", "blunk"), "did you mean 'blunt'"),
        (lambda: hr.compare(table, "x", "z"), "no forecasts are named 'x'; choose from"),
        (lambda: hr.audit(table, "sharp", loss="absolute"), "under pinball loss"),
        (lambda: hr.audit(table, "sharp", bounds=(0, 1)), "outside the declared"),
        (lambda: hr.audit(table.drop("observation"), "sharp"), "no outcome"),
        (lambda: hr.shortlist(table.clear()), "no rows"),
        (lambda: hr.audit(wide, "sharp", loss="pinball"), "needs a level"),
        (lambda: started.run(table), "earlier tables had not"),
    ]:
        with pytest.raises(hr.InputError, match=message):
            call()
