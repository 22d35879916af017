"""Regret stays within its bound to the last digit: on ties, huge levels, tiny units and spikes."""

import numpy as np
import polars as pl
import pytest

import hedgerow as hr

LOSSES = ["square", "absolute", "pinball:0.9"]


def extreme(seed):
    """Return outcomes, columns that are or are not like them, a delay and a generator."""
    rng = np.random.default_rng(seed)
    n, k = rng.choice([1, 2, 5, 40, 400]), rng.choice([1, 2, 3, 9])
    shapes = rng.normal(size=n), np.zeros(n), rng.standard_cauchy(n), np.exp(np.linspace(0, 20, n))
    y = shapes[rng.integers(len(shapes))]
    noise = rng.standard_t(rng.choice([1, 9]), (n, k)) * rng.choice([0, 1e-13, 1e-6, 1, 1e3], k)
    columns = y[:, None] * rng.choice([0, 1, 1], k) + noise + rng.choice([0, 0, 1], k)
    columns[1:][rng.random((n - 1, k)) < rng.choice([0, 0.1, 0.8])] = np.nan
    level, unit = rng.choice([0, 0, 1e3, 1e9]), 10.0 ** rng.choice([-50, -9, 0, 0, 9, 50])
    return (y + level) * unit, (columns + level) * unit, int(rng.choice([0, 0, 1, 7])), rng


@pytest.mark.parametrize("method", ["auto", "squint", "hedge", "mlpoly"])
def test_combine(method):
    for seed in range(250):
        y, columns, delay, rng = extreme(seed)
        experts = pl.DataFrame(columns, orient="row")
        table = experts.with_columns(time=np.arange(len(y)), y=y)
        loss = rng.choice([*LOSSES, "percentage"])
        result = hr.combine(table, experts=experts.columns, method=method, loss=loss, delay=delay)
        regret, bound = result.certificate.select("regret", "bound").to_numpy().T
        assert (regret <= bound).all(), seed


@pytest.mark.parametrize("method", ["auto", "ridge", "vaw", "adagrad"])
def test_learn(method):
    for seed in range(250):
        y, X, delay, rng = extreme(seed)
        loss = rng.choice(LOSSES) if method in ("auto", "adagrad") else "square"
        if method == "vaw" and np.abs(y).max() > 1e40:
            continue  # It may overflow, and then says so.
        result = hr.learn(X, y, loss, method, delay=delay)
        assert np.isfinite(result.predictions).all(), seed
        for certificate in (result.certificate, result.certificate_against(np.zeros(X.shape[1]))):
            assert certificate.regret <= certificate.bound, seed
            assert method != "auto" or certificate.bound < np.inf


def test_a_spike_where_all_forecast_0_has_a_percentage():
    y, a = np.full(60, 0.01), np.resize([0.02, 0.0], 60)
    y[41] = 1000.0
    result = hr.combine({"time": np.arange(60), "y": y, "a": a, "b": a / 2}, loss="percentage")
    assert result.counts["flagged"] == 1
    errors = np.abs(result.forecasts["forecast"].to_numpy() - y) / y
    assert result.losses["combined"] == pytest.approx(errors.mean())
    assert result.certificate["regret"][0] == pytest.approx((errors - np.abs(a - y) / y).sum())
