"""What the shared `Job` and `Result` promise, for every job."""

import json
import os
import pickle
import subprocess
import sys

import pytest
from test_saved_states import TABLE

import hedgerow as hr

JOBS = [hr.Combiner, hr.Monitor, hr.Learner]


@pytest.mark.parametrize("kind", JOBS)
def test_resuming_starts_or_loads_and_refuses_a_contradiction(kind, tmp_path):
    job = kind.resume(path := tmp_path / "state", loss="pinball:0.9")
    job.run(TABLE[:40])
    job.save(path)
    expected = job.run(TABLE[40:]).to_json()
    for options in ({}, {"loss": "pinball:.90"}):
        assert kind.resume(path, **options).run(TABLE[40:]).to_json() == expected
    with pytest.raises(hr.InputError, match=r"made with --loss pinball:0\.9, not absolute"):
        kind.resume(path, loss="absolute")


@pytest.mark.parametrize("kind", JOBS)
def test_a_refused_run_changes_nothing(kind):
    job = kind()
    job.run(TABLE[:40])
    twin = pickle.loads(pickle.dumps(job))
    with pytest.raises(hr.InputError):
        job.run(TABLE[40:].with_columns(y=TABLE["y"][40:].scatter(19, float("inf"))))
    ours, theirs = (own.run(TABLE[40:]).to_json() for own in (job, twin))
    assert json.loads(ours, parse_constant=pytest.fail) == json.loads(theirs)


FORKING = """
import multiprocessing, hedgerow as hr
def read(_):
    try:
        hr.combine({"time": [1], "y": [1.0]})
    except hr.HedgerowError as error:
        return str(error)
for _ in range(2):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        print(pool.apply_async(read, [0]).get(60))
    read(0)
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_worker_forked_after_a_read_is_told_to_use_spawn():
    run = subprocess.run(
        [sys.executable, "-c", FORKING], capture_output=True, text=True, check=True
    )
    before, after = run.stdout.splitlines()
    assert "no forecasts" in before
    assert 'get_context("spawn")' in after
