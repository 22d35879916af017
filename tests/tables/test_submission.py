"""A hub's submission has the hub's form, and reads back in as a member."""

import shutil
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import hedgerow as hr

ROUNDS = [date(2024, 1, 6) + timedelta(weeks=week) for week in range(4)]
TASKS, US = ["reference_date", "location", "horizon"], "me-blend"


@pytest.fixture
def hub(tmp_path):
    rng = np.random.default_rng(0)
    for model, day in ((m, d) for m in ("one-a", "two-b") for d in ROUNDS):
        rows = [
            (day, place, ahead, "quantile", level, 40 + 20 * level + rng.uniform())
            for place in ("01", "US")
            for ahead in (0, 1)
            for level in (0.025, 0.5, 0.975)
        ]
        (folder := tmp_path / "model-output" / model).mkdir(parents=True, exist_ok=True)
        names = [*TASKS, "output_type", "output_type_id", "value"]
        pl.DataFrame(rows, names, orient="row").write_csv(folder / f"{day}-{model}.csv")
    (tmp_path / "target-data").mkdir()
    truth = [(day, place, rng.uniform(40, 60)) for day in ROUNDS for place in ("01", "US")]
    truth = pl.DataFrame(truth, ["date", "location", "observation"], orient="row")
    truth.write_csv(tmp_path / "target-data" / "time-series.csv")
    return tmp_path


def test_the_files_are_like_a_teams_and_read_back_in(hub):
    result = hr.combine(hub)
    paths = result.write_submission(hub, US)
    assert paths == [hub / "model-output" / US / f"{day}-{US}.csv" for day in ROUNDS]
    for path, day in zip(paths, ROUNDS, strict=True):
        team = hub / "model-output" / "one-a" / f"{day}-one-a.csv"
        ours, theirs = (pl.read_csv(own, infer_schema=False) for own in (path, team))
        assert ours.columns == theirs.columns
        assert ours.drop("value").equals(theirs.drop("value"))
    again = hr.combine(hub, experts=US, method="mlpoly")
    assert_allclose(again.forecasts["forecast"], result.forecasts["forecast"], rtol=1e-14)


def test_a_daily_job_writes_only_the_rounds_that_it_was_given(hub, tmp_path):
    job, truth = hr.Combiner(), hub / "target-data" / "time-series.csv"
    for day in ROUNDS:
        outcomes = pl.read_csv(truth, try_parse_dates=True).filter(pl.col("date") < day)
        outcomes = outcomes if len(outcomes) else None
        result = job.run(sorted(hub.glob(f"*/*/{day}-*.csv")), outcomes, step="1w")
        assert [path.name for path in result.write_submission(tmp_path / "out", US)] == [
            f"{day}-{US}.csv"
        ]
    (last,) = hr.combine(hub).write_submission(tmp_path / "whole", US, latest=True)
    assert_allclose(*(pl.read_csv(p)["value"] for p in (last, tmp_path / "out" / US / last.name)))


@pytest.mark.parametrize("name", ["blend", "a-b-c", "../a-b", "a-b\n", "a b-c", None])
def test_a_model_id_must_be_the_hubs_kind(hub, name):
    with pytest.raises(hr.InputError, match="team-model"):
        hr.combine(hub).write_submission(hub, name)


def test_only_a_hubs_table_has_a_submission(tmp_path):
    with pytest.raises(hr.InputError, match="needs a hub's table"):
        hr.combine({"time": [1], "y": [1.0], "a": [2.0]}).write_submission(tmp_path, US)
    assert not list(tmp_path.iterdir())


def test_flusight_as_published(shared, tmp_path):
    source = shared / "data" / "as_published" / "flusight"
    hub = shutil.copytree(source, tmp_path / "hub", copy_function=shutil.copyfile)
    (hub / "model-output").chmod(0o755)
    (ours,) = hr.combine(hub).write_submission(hub, US, latest=True)
    team = hub / "model-output" / "CEPH-Rtrend_fluH" / "2025-01-18-CEPH-Rtrend_fluH.csv"
    ours, theirs = (pl.read_csv(path, infer_schema=False) for path in (ours, team))
    theirs = theirs.filter(output_type="quantile").drop("value")
    assert set(ours.columns) == {*theirs.columns, "value"}
    assert not len(theirs.join(ours, theirs.columns, "anti"))
    assert US in hr.combine(hub).experts
