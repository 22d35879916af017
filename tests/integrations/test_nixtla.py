"""Real tables from statsforecast in, and our output to utilsforecast."""

from functools import partial

import narwhals as nw
import numpy as np
import polars as pl
import pytest

import hedgerow as hr

statsforecast = pytest.importorskip("statsforecast")

from statsforecast.models import HistoricAverage, Naive, SeasonalNaive  # noqa: E402
from statsforecast.utils import generate_series  # noqa: E402
from utilsforecast import losses  # noqa: E402
from utilsforecast.evaluation import evaluate  # noqa: E402
from utilsforecast.losses import coverage, mse  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore:::statsforecast", "ignore:::utilsforecast")
COLUMNS = ["forecast", "forecast-lo-80", "forecast-hi-80"]
KEYS = ["unique_id", "cutoff", "ds"]


@pytest.fixture(scope="module", params=[("pandas", "D"), ("polars", "1d")], ids=lambda p: p[0])
def job(request):
    engine, freq = request.param
    history = generate_series(3, min_length=90, max_length=90, equal_ends=True, engine=engine)
    models = statsforecast.StatsForecast([Naive(), SeasonalNaive(7), HistoricAverage()], freq)
    return models, history, models.cross_validation(3, history, n_windows=50, level=[80])


def test_evaluate_reads_the_combined_backtest(job):
    _, _, backtest = job
    result = hr.combine(backtest)
    assert type(result.forecasts) is type(backtest)
    ours, theirs = nw.from_native(result.forecasts), nw.from_native(backtest)
    assert ours.select(KEYS).schema == theirs.select(KEYS).schema
    assert ours.select(KEYS).rows() == theirs.select(KEYS).rows()

    def mean(table, metric, model):
        scores = evaluate(table, [metric], models=[model], level=[80])
        return nw.from_native(scores)[model].mean()

    assert mean(result.forecasts, mse, "forecast") == pytest.approx(result.losses["combined"])
    assert mean(backtest, mse, "Naive") == pytest.approx(result.losses["experts"]["Naive"])
    assert result.losses["combined"] < result.losses["mean"] / 5
    assert 0.65 < mean(result.forecasts, coverage, "forecast") < 0.95


def test_a_daily_job_goes_on_from_the_backtest(job, tmp_path):
    models, history, backtest = job
    history, backtest = nw.from_native(history), nw.from_native(backtest)
    expected = nw.from_native(hr.combine(backtest.to_native()).forecasts)
    cutoffs = sorted(set(backtest["cutoff"].to_list()))
    known = history.filter(nw.col("ds") <= cutoffs[-6])
    combiner = hr.Combiner()
    combiner.run(models.cross_validation(3, known.to_native(), n_windows=42, level=[80]))
    # A backtest ends a horizon before its data does: these are the cutoffs that it left out.
    for today in cutoffs[-8:]:
        combiner.save(tmp_path / "state")
        combiner = hr.Combiner.load(tmp_path / "state")
        known = history.filter(nw.col("ds") <= today)
        combiner.run(known.filter(nw.col("ds") == today).to_native())
        fresh = nw.from_native(models.forecast(3, known.to_native(), level=[80]))
        last = known.group_by("unique_id").agg(cutoff=nw.col("ds").max())
        result = combiner.run(fresh.join(last, on="unique_id").to_native())
        if today >= cutoffs[-6]:
            ours = nw.from_native(result.forecasts).sort(KEYS)
            theirs = expected.filter(nw.col("cutoff") == today).sort(KEYS)
            np.testing.assert_allclose(ours[COLUMNS].to_numpy(), theirs[COLUMNS].to_numpy(), 1e-9)


def test_a_forecast_table_without_a_cutoff_is_refused_after_a_backtest(job):
    models, history, backtest = job
    combiner = hr.Combiner()
    combiner.run(backtest)
    with pytest.raises(hr.InputError, match="issued"):
        combiner.run(models.forecast(3, history, level=[80]))


def test_the_scorecard_agrees_with_evaluate(job):
    backtest = job[2]
    result = hr.combine(backtest, level=[80])
    table = nw.from_native(backtest).to_polars()
    ours = nw.from_native(result.forecasts).to_polars().select(COLUMNS)
    table = table.hstack(ours.rename(lambda name: name.replace("forecast", "combined")))
    table = table.with_columns(pl.col("unique_id").cast(pl.String), pl.col(pl.Float32).cast(float))
    past = table.unique(["unique_id", "ds"]).sort("unique_id", "ds")["unique_id", "ds", "y"]
    scaled = [partial(measure, seasonality=7) for measure in (losses.mase, losses.rmsse)]
    measures = [losses.mae, losses.rmse, losses.wape, losses.bias, *scaled, coverage, losses.mqloss]
    later = table.filter(pl.col("cutoff").rank("dense") > 10)
    theirs = evaluate(later, measures, train_df=past, level=[80])
    theirs = theirs.unpivot(index=["unique_id", "cutoff", "metric"], variable_name="model")

    scores = nw.from_native(result.scores_by(["series", "window"], season=7)).to_polars()
    scores = scores.with_columns(
        pl.col("unique_id").cast(pl.String),
        cutoff=pl.col("window").cast(table["cutoff"].dtype),
        coverage_level80="coverage-80",
        mqloss=pl.col("wis") / 2,
    )
    keys, names = ["unique_id", "cutoff", "model"], theirs["metric"].unique().to_list()
    both = theirs.join(scores.unpivot(names, index=keys, variable_name="metric"), [*keys, "metric"])
    assert len(both) == len(theirs) == 3 * 40 * 4 * len(measures)
    np.testing.assert_allclose(both["value_right"], both["value"], rtol=1e-6, atol=1e-12)
