"""A job saved in format 1 goes on reading its tables as it did, and is asked nothing."""

from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import hedgerow as hr

STATES = Path(__file__).parents[1] / "states" / "v1"
STEPS = np.arange(80)
Y = 50 + 9 * np.sin(STEPS)
ROWS = pl.DataFrame(
    {
        "date": [date(2024, 1, 6) + timedelta(weeks=int(step) // 2) for step in STEPS],
        "y": Y,
        "a": Y + np.sin(STEPS / 9),  # Errors that a first table would be asked about.
        "b": Y + 3 * np.cos(STEPS / 7),
    }
)
PLACES = pl.Series(["north", "south"] * 40)
HUB = (
    ROWS.with_columns(location=PLACES)
    .unpivot(["a", "b"], index=["date", "location", "y"], variable_name="model_id")
    .rename({"date": "target_end_date"})
    .with_columns(reference_date=pl.col("target_end_date") - timedelta(weeks=1))
    .with_columns(output_type=pl.lit("quantile"), output_type_id=0.5)
    .sort("target_end_date", maintain_order=True)
)
# Each table, and the options under which a new job would read it as the saved one does.
TABLES = {
    "unused_labels": (ROWS.with_columns(item_id=PLACES), {"exclude": "item_id"}),
    "unused_hours": (ROWS.with_columns(at=pl.Series(["06:00", "18:00"] * 40)), {"exclude": "at"}),
    "named_like_a_quantile": (ROWS.rename({"a": "a-median"}), {"experts": ["a-median", "b"]}),
    "hub": (HUB, {}),
}


@pytest.mark.parametrize("name", TABLES)
def test_it_goes_on_as_before(name):
    (table, options), saved = TABLES[name], hr.Combiner.load(STATES / f"combiner_{name}.state")
    live, half = hr.Combiner(method="mlpoly", delay=0, **options), len(table) // 2
    live.run(table[:half])
    results = [job.run(table[half:]) for job in (saved, live)]
    assert_allclose(*(result.forecasts["forecast"] for result in results), rtol=1e-9)
    assert results[0].timing == results[1].timing
