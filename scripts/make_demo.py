"""Make src/hedgerow/data/demo.csv: real series with rolling-origin, one-step forecasts.

Needs statsmodels, which ships the three public-domain series:

- sea_temperature: monthly, Nino 1+2 region, degrees Celsius (NOAA, ERSST.V3B)
- co2: monthly means at Mauna Loa, ppm (Keeling and Whorf, 2004)
- unemployment: quarterly US rate, percent (Bureau of Labor Statistics)
"""

import warnings
from pathlib import Path

import pandas as pd
from statsmodels import datasets
from statsmodels.tsa.ar_model import AutoReg
from statsmodels.tsa.forecasting.theta import ThetaModel
from statsmodels.tsa.holtwinters import ExponentialSmoothing

TRAINING = 96
ORIGINS = 240
OUTPUT = Path(__file__).parents[1] / "src" / "hedgerow" / "data" / "demo.csv"


def real_series():
    """Yield each series' name, its observations and its season's length."""
    sea = datasets.elnino.load_pandas().data.drop(columns="YEAR").to_numpy().ravel()
    yield "sea_temperature", pd.Series(sea, pd.date_range("1950", periods=len(sea), freq="MS")), 12
    yield "co2", datasets.co2.load_pandas().data["co2"]["1965":].resample("MS").mean(), 12
    rate = datasets.macrodata.load_pandas().data["unemp"].to_numpy()
    yield "unemployment", pd.Series(rate, pd.date_range("1959", periods=len(rate), freq="QS")), 4


def one_step_forecasts(past, season):
    smoothing = ExponentialSmoothing(past, trend="add", seasonal="add", seasonal_periods=season)
    return {
        "naive": past[-1],
        "seasonal_naive": past[-season],
        "seasonal_change": past[-1] + past[-season] - past[-season - 1],
        "holt_winters": smoothing.fit().forecast(1)[0],
        "theta": ThetaModel(past, period=season).fit().forecast(1).iloc[0],
        "autoregression": AutoReg(past, lags=season + 1).fit().forecast(1)[0],
    }


def rows():
    for name, series, season in real_series():
        values = series.to_numpy()
        for t in range(max(TRAINING, len(values) - ORIGINS), len(values)):
            forecasts = one_step_forecasts(values[t - TRAINING : t], season)
            yield {"time": series.index[t].date(), "series": name, "y": values[t], **forecasts}


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # Some fits stop short of convergence, as they would in use.
    pd.DataFrame(rows()).round(3).to_csv(OUTPUT, index=False)
