"""A damaged state gets a clear error, and is never overwritten."""

import json
from copy import deepcopy
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from test_hubs import hub
from test_nightly import duel, figures

import hedgerow as hr
from hedgerow.statefile import VERSION, Contents, StateFiles

NUMBERS = duel(24, 2).with_columns(c=pl.col("a") + 1)
DATED = NUMBERS.with_columns(time=date(2024, 1, 1) + pl.col("time") * timedelta(days=1))
CHANCES = NUMBERS.with_columns(pl.col("a", "b", "c").tanh() / 2 + 0.5, y=1.0 * (pl.col("y") < 0))
JOBS = {
    "compare": (("a", "b"), {"delay": 2}, NUMBERS),
    "audit": (("a",), {"id": "series", "series": "all"}, CHANCES.with_columns(all=1)),
    "shortlist": ((), {"block": "2d", "loss": "square", "bounds": (-9, 9)}, DATED),
    "hub": (("sharp", "blunt"), {}, hub(4)),
}
STRANGE_FIELDS = [None, True, -1, 7, 1e308, "", "x", [], ["x"], [None], [[]], {}, {"x": 1}]
STRANGE_NUMBERS = [np.nan, np.inf, -np.inf, -1, 1e18, -1e18, 1.7e308, -1.7e308]
GONE = object()


def halves(job):
    """The first half leaves rows that await their outcomes, and rows that wait behind those."""
    table = JOBS[job][2]
    target, cut = "y" if "y" in table.columns else "observation", len(table) // 2
    late = pl.int_range(pl.len()).is_between(*((26, 51) if job == "hub" else (16, 17)))
    return table[:cut].with_columns(pl.when(~late).then(target)), table


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("states")
    for job, (models, options, _) in JOBS.items():
        monitor = hr.Monitor(*models, **options)
        monitor.run(halves(job)[0])
        for name in (job, f"{job}.json"):
            monitor.save(folder / name)
    return folder


@settings(max_examples=200)
@given(st.sampled_from(list(JOBS)), st.sampled_from(["", ".json"]), st.integers(0, 2**32))
def test_an_accident_is_noticed_or_harmless(folder, job, suffix, seed):
    rng, path = np.random.default_rng(seed), folder / f"damaged{suffix}"
    raw = bytearray((folder / f"{job}{suffix}").read_bytes())
    place = rng.integers(1, len(raw))
    reach = (len(raw), 1, 1, 40)[seed % 4]
    raw[place : place + reach] = bytes([rng.choice([*b'019.-e",}', rng.integers(256)])]) * (
        reach == 1
    )
    path.write_bytes(raw)
    try:
        monitor = hr.Monitor.load(path)
    except hr.StateError:
        with pytest.raises(hr.StateError):
            hr.Monitor("a", "b").save(path)
        assert path.read_bytes() == raw
    else:
        whole, table = hr.Monitor.load(folder / job), halves(job)[1]
        assert figures(monitor.run(table)) == figures(whole.run(table))


def forged_headers(header, path=()):
    for key, field in header.items() if isinstance(header, dict) else enumerate(header[:2]):
        for strange in (GONE, *STRANGE_FIELDS):
            changed = deepcopy(header)
            if strange is GONE:
                del changed[key]
            else:
                changed[key] = strange
            yield (*path, key, strange), changed
        if isinstance(field, dict | list):
            for what, inner in forged_headers(field, (*path, key)):
                changed = deepcopy(header)
                changed[key] = inner
                yield what, changed


def forged_arrays(arrays):
    for name, array in arrays.items():
        yield (name, GONE), {key: arrays[key] for key in arrays.keys() - {name}}
        other = np.float64 if array.dtype != np.float64 else np.int64
        shapes = (
            array[1:],
            array[None],
            np.concatenate([array, array]),
            np.zeros(array.shape, other),
        )
        for number, changed in enumerate(shapes):
            yield (name, "shape", number), arrays | {name: changed}
        for number in STRANGE_NUMBERS if array.size else ():
            if array.dtype.kind == "f" or abs(number) <= 1e18:
                changed = array.copy()
                changed.flat[-1] = number
                yield (name, number), arrays | {name: changed}


def try_forgeries(folder, job, share):
    """Return how many were refused. The others must run to finite figures, or name a cause."""
    kind, header, arrays = StateFiles().load(folder / job, "Monitor")
    forgeries = [(what, changed, arrays) for what, changed in forged_headers(header)]
    forgeries += [(what, header, changed) for what, changed in forged_arrays(arrays)]
    rng, path, refused = np.random.default_rng(0), folder / "forged", 0
    for what, *contents in (forgery for forgery in forgeries if rng.random() < share):
        path.unlink(missing_ok=True)
        StateFiles().save(path, Contents(kind, *contents))
        try:
            result = hr.Monitor.load(path).run(halves(job)[1])
            json.loads(result.to_json(), parse_constant=pytest.fail)
            result.summary()
        except hr.StateError:
            refused += 1
        except hr.InputError:  # Such as a column's name that the table lacks.
            assert what[0] in ("columns", "question", "memory", "rows/time", "rows/issued"), what
        except BaseException as error:
            error.add_note(str(what))
            raise
    return refused


@pytest.mark.parametrize("job", JOBS)
def test_a_state_with_a_fitting_checksum_is_still_checked(folder, job):
    assert try_forgeries(folder, job, share=0.2) > 100


@pytest.mark.parametrize(
    ("job", "name", "number"),
    [
        ("audit", "rows/outcome", 1e9),  # Compiled code takes an index from these two.
        ("compare", "streams/unit", -1.0),
        ("compare", "accounts/capital", np.nan),
        ("shortlist", "models/mass", 1.0),
    ],
)
def test_numbers_that_no_run_leaves_are_refused(folder, tmp_path, job, name, number):
    contents = StateFiles().load(folder / job, "Monitor")
    contents.arrays[name].flat[0] = number
    StateFiles().save(tmp_path / "state", contents)
    with pytest.raises(hr.StateError, match="no run leaves"):
        hr.Monitor.load(tmp_path / "state")


@pytest.mark.parametrize("field", ["memory", "question/delay", "columns/id"])
def test_a_missing_field_does_not_get_a_default(folder, tmp_path, field):
    contents = StateFiles().load(folder / "compare", "Monitor")
    outer, _, inner = field.rpartition("/")
    del contents.header.get(outer, contents.header)[inner]
    StateFiles().save(tmp_path / "state", contents)
    with pytest.raises(hr.StateError, match="damaged"):
        hr.Monitor.load(tmp_path / "state")


def test_a_newer_state_is_left_alone(folder, tmp_path):
    newer = json.dumps(json.loads((folder / "compare.json").read_text()) | {"version": VERSION + 1})
    (path := tmp_path / "state.json").write_text(newer)
    for attempt in (hr.Monitor.load, hr.Monitor("a", "b").save):
        with pytest.raises(hr.StateError, match="upgrade"):
            attempt(path)
    assert path.read_text() == newer
