"""Horizons on calendars that are no grid."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import hedgerow as hr

WEEKS = pd.Timestamp("2022-01-29") + pd.to_timedelta(np.tile([4, 4, 5], 15).cumsum() * 7, "D")
CALENDARS = {
    "4-4-5": WEEKS,
    "4-5-4": WEEKS[1:],
    "business month ends": pd.date_range("2015-01-01", periods=44, freq="BME"),
    "business month ends that begin as month ends": pd.date_range(
        "2015-03", periods=44, freq="BME"
    ),
}


def with_forecasts(**keys):
    rng, step = np.random.default_rng(0), pd.factorize(keys["time"], sort=True)[0]
    y = rng.normal(100, 10, len(step))[step]
    good, bad = y + rng.normal([[0], [5]], [[1], [5]], (2, len(y)))
    return pd.DataFrame(keys | {"y": y, "good": good, "bad": bad})


def windows(times, n_horizons):
    issue = np.arange(len(times) - 3).repeat(n_horizons)
    ahead = np.tile(np.arange(1, n_horizons + 1), len(times) - 3)
    return with_forecasts(time=times[issue + ahead], issued=times[issue]), issue, ahead


def events():
    seconds = np.arange(60) * 86_400 + np.random.default_rng(1).integers(1, 40_000, 60)
    times = pd.Timestamp("2020-01-01") + pd.to_timedelta(seconds, "s")
    return with_forecasts(time=times, issued=times.normalize())


def day_by_day(table, path, **options):
    job, forecasts = hr.Combiner(**options), []
    for _, rows in table.groupby("issued"):
        forecasts.extend(job.run(rows).forecasts["forecast"])
        job.save(path)
        job = hr.Combiner.load(path)
    return forecasts


@pytest.mark.parametrize("n_horizons", [1, 2, 3])
@pytest.mark.parametrize("calendar", CALENDARS)
def test_an_uneven_calendar_learns_as_its_steps_do_also_day_by_day(calendar, n_horizons, tmp_path):
    table, issue, ahead = windows(CALENDARS[calendar], n_horizons)
    result = hr.combine(table, convex=True)
    counted = hr.combine(table.assign(time=issue + ahead, issued=issue), convex=True)
    assert len(result.next_weights) == n_horizons
    assert_allclose(result.forecasts["forecast"], counted.forecasts["forecast"], 1e-12)
    daily = day_by_day(table, tmp_path / "state", convex=True)
    assert_allclose(daily, result.forecasts["forecast"], 1e-10)


def test_irregular_events_are_one_horizon_also_day_by_day(tmp_path):
    result, plain = hr.combine(table := events()), hr.combine(table.drop(columns="issued"))
    assert len(result.next_weights) == 1
    assert_allclose(result.forecasts["forecast"], plain.forecasts["forecast"], 1e-12)
    assert_allclose(day_by_day(table, tmp_path / "state"), result.forecasts["forecast"], 1e-10)


def test_a_last_issue_with_fewer_times_keeps_the_first_horizons():
    assert len(hr.combine(windows(WEEKS[:-2], 2)[0][:-1]).next_weights) == 2


def test_on_a_grid_other_distances_are_other_horizons():
    days = pd.date_range("2021", periods=40)
    issue, ahead = np.r_[np.arange(20), 25, 32], np.r_[np.ones(20, int), 5, 2]
    result = hr.combine(with_forecasts(time=days[issue + ahead], issued=days[issue]))
    assert sorted(result.next_weights["horizon"]) == ["1d", "2d", "5d"]
