import numpy as np
import pandas as pd
import pytest

import hedgerow as hr
from hedgerow.integrations.sktime import EnsembleAlgorithm


def series(n=90):
    noise = np.random.default_rng(0).normal(size=n)
    values = 1e6 * (20 + 5 * np.sin(np.arange(n) * 2 * np.pi / 6) + 0.3 * noise)
    return pd.Series(values, pd.period_range("2020-01", periods=n, freq="M"))


@pytest.mark.filterwarnings("ignore:::sktime", "ignore:::skbase")
def test_the_real_forecaster_matches_a_backtest_in_blocks():
    pytest.importorskip("sktime")
    from sktime.forecasting.naive import NaiveForecaster
    from sktime.forecasting.online_learning import OnlineEnsembleForecaster

    y, horizons = series(), [1, 2, 3]
    members = [("last", NaiveForecaster()), ("season", NaiveForecaster(sp=6))]
    template = OnlineEnsembleForecaster(members, ensemble_algorithm=EnsembleAlgorithm(2))
    ensemble, forecasts = template.clone().fit(y[:12]), []
    for start in range(12, len(y), 3):
        forecasts += ensemble.predict(horizons).tolist()
        ensemble.update(y[start : start + 3], update_params=True)

    time, values = np.arange(12, len(y)), y.to_numpy()
    table = {"time": time // 3, "y": values[12:]}
    table |= {"last": values[time // 3 * 3 - 1], "season": values[time - 6]}
    expected = hr.combine(table, convex=True).forecasts["forecast"]
    np.testing.assert_allclose(forecasts, expected, rtol=1e-6)
    assert ensemble.ensemble_algorithm.weights[1] > 0.9
    assert template.ensemble_algorithm.result is None


def test_a_wrong_number_of_forecasters_is_named():
    with pytest.raises(hr.InputError, match="n_estimators is 3"):
        EnsembleAlgorithm(3).update(np.ones((2, 4)), np.ones(4))
