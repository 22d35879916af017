"""The bound on misses, worked out anew from the forecasts issued, on hard sequences."""

import math

import numpy as np
import polars as pl
import pytest

import hedgerow as hr

N, LEVELS = 3000, [50, 80, 95]
RNG = np.random.default_rng(0)
SEQUENCES = {
    "Cauchy": RNG.standard_cauchy(N),
    "hundredfold": RNG.normal(size=N) * np.repeat([1, 100, 1], N // 3),
    "zeros": (RNG.random(N) < 0.1) * RNG.exponential(5, N),
    "ever larger": RNG.normal(size=N) * 1.02 ** np.arange(N),
    "bursts": RNG.normal(size=N) * np.where(np.arange(N) % 40 < 10, 50, 1),
}


def literal(out, level, delay):
    """Return the misses and their bound, as the manual states it."""
    y, point, low, high = out["y", "forecast", f"forecast-lo-{level}", f"forecast-hi-{level}"]
    errors, surprises = (y - point).abs().to_numpy(), 0
    for t in range(len(y)):
        known = max(t - delay, 0)
        negative = (y[:known] < 0).any() or (not known and point[t] < 0)
        below_floor = not negative and y[t] < min(point[t], 0)
        surprises += errors[t] > 2 * errors[:known].max(initial=0) or below_floor
    n, rate = len(y), 1 - level / 100
    slack = 3 * math.sqrt(rate * (1 - rate) * (n + 20))
    return ((y < low) | (y > high)).sum(), rate * n + slack + 2 * delay + 1 + surprises


def check(out, coverage, delay):
    for level, misses, bound in coverage["level", "misses", "bound"].iter_rows():
        assert (misses, pytest.approx(bound)) == literal(out, round(level), delay)
        assert misses <= bound < len(out)


@pytest.mark.parametrize("delay", [0, 24])
@pytest.mark.parametrize("name", SEQUENCES)
def test_the_bound_holds_and_says_something(name, delay):
    table = pl.DataFrame({"time": range(N), "y": SEQUENCES[name], "a": 0.25, "b": 0.5})
    result = hr.combine(table, level=LEVELS, delay=delay, experts=["a", "b"], missing="NA")
    check(result.forecasts, result.coverage, delay)
    assert (result.coverage["guaranteed"] > result.coverage["level"] / 100 - 0.1).all()


@pytest.mark.parametrize("delay", [0, 3])
def test_an_adversary_who_sees_each_interval(delay):
    job, rows = hr.Combiner(level=80, delay=delay, method="mlpoly"), []
    for t in range(250):
        table = {"time": [t - 1, t], "y": [rows[-1]["y"] if t else None, None], "a": [None, 1.0]}
        result = job.run(pl.DataFrame(table, schema_overrides={"y": float})[not t :])
        row = result.forecasts.row(-1, named=True)
        rows.append(row | {"y": min(row["forecast-hi-80"] * 1.001 + 0.01, 1e6)})
    coverage = job.run({"time": [t], "y": [rows[-1]["y"]]}).coverage
    check(pl.DataFrame(rows), coverage, delay)
    assert coverage["misses"][0] > 10


def test_intervals_recover_from_a_change_of_scale():
    table = pl.DataFrame({"time": range(N), "y": SEQUENCES["hundredfold"], "a": 0.0})
    out = hr.combine(table, level=80, delay=0, method="mlpoly", experts="a").forecasts
    width = (out["forecast-hi-80"] - out["forecast-lo-80"]).to_numpy() / (2 * 1.2816)
    assert 60 < np.median(width[1030:1100]) < 160
    assert 0.6 < np.median(width[2100:2200]) < 2


@pytest.mark.parametrize("row", [0, 1, 30])
def test_one_wild_outcome_is_soon_forgotten(row):
    y = np.random.default_rng(1).normal(10, 1, 60)
    y[row] = 1e9
    table = pl.DataFrame({"time": range(60), "y": y, "a": 10.0})
    out = hr.combine(table, level=80, delay=0, method="mlpoly", experts="a").forecasts[row + 10 :]
    assert (out["forecast-hi-80"] - out["forecast-lo-80"]).max() < 10
