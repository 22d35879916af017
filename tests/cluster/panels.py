"""Panels with every awkward feature, and the comparison with one machine."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose


def panel(n_series=24, n=30, k=4, horizons=0, seed=0):
    """Series start at different times, experts sleep, and the last joins late in a few series."""
    rng = np.random.default_rng(seed)
    series, time = np.divmod(np.arange(n_series * n), n)
    table = pd.DataFrame({"series": [f"s{i}" for i in series], "time": time})
    scale = rng.uniform(0.5, 20, n_series)[series]
    table["y"] = scale * (5 + np.sin(time / 3) + rng.normal(size=len(time)))
    starts = rng.integers(4, 12, n_series)
    starts[1] = 0
    table["scale"], table["late"] = scale, (series % 11 == 3) & (time > 0.6 * n)
    table = table[time >= starts[series]]
    if horizons:
        ahead = [table.assign(issued=table["time"] - h) for h in range(1, horizons + 1)]
        ahead[-1] = ahead[-1][ahead[-1]["series"].isin(["s2", "s5"])]
        table = pd.concat(ahead)
    for j in range(k):
        error = rng.normal(0.3 * (j % 3), 0.5 + j % 4 / 2, len(table))
        awake = table["late"] if j == 0 else rng.random(len(table)) > 0.15
        table[f"m{j:02}"] = (table["y"] + table["scale"] * error).where(awake)
    table = table.drop(columns=["scale", "late"])
    return table.sample(frac=1, random_state=seed).reset_index(drop=True)


def spread(table, n=3):
    return dd.from_pandas(table, npartitions=n, sort=False)


def assert_same_table(got, expected, ordered=True):
    assert list(got.columns) == list(expected.columns)
    assert len(got) == len(expected)
    numbers = [name for name in expected if expected[name].dtype.kind == "f"]
    keys = [name for name in expected if name not in numbers or name in ("level", "output_type_id")]
    if not ordered:
        got, expected = got.sort_values(keys), expected.sort_values(keys)
    spelt = (
        table[keys].astype("string").fillna("").to_numpy().tolist() for table in (got, expected)
    )
    assert next(spelt) == next(spelt)
    assert_allclose(got[numbers].astype(float), expected[numbers], rtol=1e-9, atol=1e-9)


def assert_same_totals(got, expected):
    assert got.counts == expected.counts
    assert got.experts == expected.experts
    ours, theirs = ({**r.losses, **r.losses["experts"], "experts": 0} for r in (got, expected))
    assert list(ours) == list(theirs)
    for name, value in theirs.items():  # The best mix comes from a search, so it is less exact.
        close = value and pytest.approx(value, rel=1e-3 if name == "best_mix" else 1e-9)
        assert ours[name] == close, name


def assert_same(got, expected, ordered=True):
    assert_same_table(got.forecasts.compute(), expected.forecasts, ordered)
    if ordered:
        assert_same_table(got.weights.compute(), expected.weights)
    assert_same_table(got.next_weights.compute(), expected.next_weights, ordered=False)
    assert_same_table(got.certificate.compute(), expected.certificate, ordered=False)
    assert_same_table(got.levels, expected.levels)
    assert_same_totals(got, expected)
