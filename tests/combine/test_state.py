"""Saved state is never poisoned or lost."""

import json
import os
import subprocess
import sys
import time

import numpy as np
import pytest
from scenarios import make_scenario

import hedgerow as hr
from hedgerow.state import VERSION

NAMES = ["state.json", "state"]
SCENARIO = make_scenario(1, {"delay": 2}, "square", "auto")


def trained():
    combiner = hr.Combiner(**SCENARIO.options)
    combiner.run(SCENARIO.table)
    return combiner


def certificate(path):
    return hr.Combiner.load(path).run(SCENARIO.table).certificate


def test_json_is_strict_and_survives_reformatting(tmp_path):
    path = tmp_path / "state.json"
    trained().save(path)
    expected = certificate(path)
    document = json.loads(path.read_text(), parse_constant=pytest.fail)
    assert document["version"] == VERSION
    assert "regression" in document["header"]["memories"][0]["memory"]["member_names"]["members"]
    path.write_text(json.dumps(document, indent=1, sort_keys=True))
    assert certificate(path).equals(expected)


@pytest.mark.parametrize("name", NAMES)
def test_a_combiner_that_never_ran_keeps_its_options(tmp_path, name):
    hr.Combiner(loss="pinball:.9", delay="2 days", prior={"a": 2}).save(tmp_path / name)
    settings = hr.Combiner.load(tmp_path / name).settings
    assert (settings.loss, settings.delay, settings.prior) == ("pinball:0.9", "2d", {"a": 2})


@pytest.mark.parametrize("name", NAMES)
def test_the_second_of_two_jobs_gets_a_conflict(tmp_path, name):
    path = tmp_path / name
    hr.Combiner(**SCENARIO.options).save(path)
    first, second = hr.Combiner.load(path), hr.Combiner.load(path)
    first.run(SCENARIO.table)
    first.save(path)
    first.save(path)
    saved = path.read_bytes()
    with pytest.raises(hr.StateConflictError, match="another job"):
        second.save(path)
    assert path.read_bytes() == saved


def test_two_first_runs_conflict_too(tmp_path):
    slower = hr.Combiner()
    trained().save(tmp_path / "state")
    with pytest.raises(hr.StateConflictError):
        slower.save(tmp_path / "state")


def test_an_older_state_that_was_never_loaded_is_kept(tmp_path):
    path = tmp_path / "state.json"
    trained().save(path)
    old = path.read_bytes()
    hr.Combiner().save(path)
    assert (tmp_path / "state.json.replaced").read_bytes() == old != path.read_bytes()


def test_a_failed_save_leaves_the_old_state_and_its_permissions(tmp_path, monkeypatch):
    path, combiner = tmp_path / "state.json", hr.Combiner(**SCENARIO.options)
    combiner.save(path)
    path.chmod(0o600)
    old = path.read_bytes()
    combiner.run(SCENARIO.table)

    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full_disk)
        with pytest.raises(hr.StateError, match="No space left"):
            combiner.save(path)
    assert path.read_bytes() == old
    assert not list(tmp_path.glob("*draft"))
    combiner.save(path)
    assert path.stat().st_mode & 0o777 == 0o600


SAVE_FOREVER = """
import sys, hedgerow as hr
combiner = hr.Combiner.load(sys.argv[1])
while True:
    combiner.save(sys.argv[1])
"""


@pytest.mark.parametrize("name", NAMES)
def test_a_process_killed_during_a_save_leaves_a_state_that_loads(tmp_path, name):
    path, draft, n = tmp_path / name, tmp_path / f".{name}.draft", 5000
    table = {"series": np.arange(n), "time": np.zeros(n), "y": np.ones(n)}
    table |= {"a": np.linspace(0, 1, n), "b": np.linspace(2, 1, n)}
    combiner = hr.Combiner()
    expected = combiner.run(table).certificate
    combiner.save(path)
    for _ in range(20):
        with subprocess.Popen([sys.executable, "-c", SAVE_FOREVER, path]) as child:
            while not draft.exists() and child.poll() is None:
                time.sleep(0.0002)
            child.kill()
        if draft.exists():  # The kill landed between the draft's creation and its renaming.
            break
    assert draft.exists()
    survivor = hr.Combiner.load(path)
    assert survivor.run(table).certificate.equals(expected)
    survivor.save(path)
    assert not draft.exists()
