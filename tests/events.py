"""Panels with promotions, which some models foresee."""

import numpy as np
import polars as pl


def promoted(n_series=6, n=70, horizons=0, seed=0):
    """Only `knows` has the calendar, `naive` repeats the last outcome, and `fails` goes to 0."""
    rng = np.random.default_rng(seed)
    series, time = np.divmod(np.arange(n_series * n), n)
    size, level = len(time), rng.uniform(10, 1000, n_series)[series]
    promotion = (time > 30) & (rng.random(size) < 0.15)
    y = level * (1 + 4 * promotion) * rng.normal(1, 0.03, size)
    table = pl.DataFrame(
        {
            "series": series,
            "time": time,
            "y": y,
            "promotion": promotion,
            "price": np.where(promotion, 1.5, 2.0) + 0.01 * rng.normal(size=size),
            "holiday": np.where(time % 9 == 0, "Easter", ""),
            "knows": level * (1 + 4 * promotion) * rng.normal(1, 0.02, size),
            "naive": np.where(time > 0, np.roll(y, 1), level),
            "fails": level * (time < n - 10) * rng.normal(1, 0.01, size),
            "smooth": level * rng.normal(1, 0.02, size),
            "rough": level * rng.normal(1, 0.05, size),
        }
    )
    if horizons:
        table = table.with_columns(issued=pl.col("time") // horizons * horizons - 1)
    return table.sort("time", maintain_order=True)


CONTEXT = ["promotion", "price", "holiday"]
EXPERTS = ["knows", "naive", "fails", "smooth", "rough"]
