"""Every kind of state: if damaged or newer, it gets a clear error and is never overwritten."""

import json
import os

import numpy as np
import pytest
from forging import forgeries
from numpy.testing import assert_array_equal
from test_saved_states import EARLY, KINDS, LATE

import hedgerow as hr
from hedgerow.state import VERSION


def saved(name, path):
    start, run = KINDS[name]
    run(job := start(), EARLY)
    job.save(path)
    return job


@pytest.mark.parametrize("file", ["state.json", "state"])
@pytest.mark.parametrize("name", KINDS)
def test_an_accident_is_noticed_or_harmless(name, file, tmp_path):
    (start, run), path, rng = KINDS[name], tmp_path / file, np.random.default_rng(0)
    job, refused = saved(name, path), 0
    kind = type(job)
    good, expected = path.read_bytes(), run(kind.load(path), LATE)
    for trial in range(80):
        spot, reach = int(rng.integers(1, len(good))), (len(good), 1, 1, 40)[trial % 4]
        byte = bytes([rng.choice([*b'019.-e",}', rng.integers(256)])]) * (reach == 1)
        path.write_bytes(damaged := good[:spot] + byte + good[spot + reach :])
        os.utime(path, (0, 0))  # Or saving would see a conflict, and look no further.
        try:
            loaded = kind.load(path)
        except hr.StateError:
            refused += 1
            for saver in (job, start()):
                with pytest.raises(hr.StateError, match=file):
                    saver.save(path)
            assert path.read_bytes() == damaged
        else:
            assert_array_equal(run(loaded, LATE), expected)
    assert refused > 50


@pytest.mark.parametrize("name", KINDS)
def test_a_newer_state_asks_for_an_upgrade(name, tmp_path):
    kind = type(saved(name, path := tmp_path / "state.json"))
    path.write_text(newer := json.dumps(json.loads(path.read_text()) | {"version": VERSION + 1}))
    os.utime(path, (0, 0))
    for attempt in (kind.load, KINDS[name][0]().save):
        with pytest.raises(hr.StateError, match="upgrade"):
            attempt(path)
    assert path.read_text() == newer


@pytest.mark.parametrize(
    "name", ["combiner.json", "combiner.state", "learner.json", "classifier.json", "freegrad.json"]
)
def test_a_forged_state_is_refused_or_runs(name, tmp_path):
    kind, refused = type(saved(name, tmp_path / "state")), 0
    for _, path in forgeries(tmp_path / "state", kind.__name__, share=0.03):
        try:
            with np.errstate(all="ignore"):
                KINDS[name][1](kind.load(path), LATE)
        except hr.HedgerowError:
            refused += 1
    assert refused > 5
