"""A state saved in any released format opens whole, and its job goes on well.

A default may be retuned, so its fixtures are not expected to equal a run of today's.
Run this file to write the missing fixtures of the present format version. Never rewrite older ones.
"""

import base64
import json
import zlib
from collections import Counter
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import hedgerow as hr
from hedgerow import convex, experts
from hedgerow.domains import Box
from hedgerow.state import VERSION

STATES = Path(__file__).parent / "states"
STEPS = np.arange(60.0)
WAVES = np.sin(np.outer(STEPS, [0.7, 1.9, 3.1]))  # No random numbers: their streams may change.
Y = 10 + 3 * WAVES[:, 0]
TABLE = pl.DataFrame(
    {
        "series": STEPS % 2,
        "time": STEPS // 2,
        "y": Y,
        "a": Y + WAVES[:, 1],
        "b": Y + 1 + 2 * WAVES[:, 2],
    }
)
GRID = TABLE.with_columns(
    *((pl.col(m) + 2).alias(f"{m}-hi-80") for m in "ab"), cutoff=pl.col("time") - 2
)
LABELLED = pl.DataFrame({"x": WAVES[:, 1], "shop": STEPS % 4, "y": WAVES[:, 1].round()})


def combining(table):
    def run(job, rows):
        result = job.run(table[rows])
        return np.r_[
            result.forecasts[:, -1], result.certificate["regret"], result.certificate["bound"]
        ]

    return run


def learning(job, rows):
    return job.run(WAVES[rows, 1:], Y[rows]).predictions


# Each kind: how to start it, and how to feed it rows and read off what it then says.
KINDS = {
    "combiner.json": (lambda: hr.Combiner(delay=2), combining(TABLE)),
    "combiner.state": (lambda: hr.Combiner(loss="absolute"), combining(GRID)),
    "combiner_squint.json": (lambda: hr.Combiner(method="squint"), combining(TABLE)),
    "monitor.json": (
        lambda: hr.Monitor("a", "b"),
        lambda job, rows: job.run(TABLE[rows]).mean_difference,
    ),
    "learner.json": (hr.Learner, learning),
    "classifier.json": (
        lambda **more: hr.Learner("logistic", delay=2, categories="shop", **more),
        lambda job, rows: job.run(LABELLED[rows]).predictions,
    ),
    "freegrad.json": (lambda: hr.Learner(method="freegrad"), learning),
    "expert.json": (lambda: experts.Squint(3), lambda job, rows: job.run(WAVES[rows] ** 2).weights),
    "convex.json": (
        lambda: convex.Constrained(convex.MetaGrad(3), Box([-0.1, -0.2, 0], 0.5)),
        lambda job, rows: job.run(WAVES[rows]).points,
    ),
}
EARLY, LATE = slice(40), slice(40, None)


# These follow published rules, which no release retunes.
FIXED = ["combiner_squint.json", "freegrad.json", "expert.json", "convex.json"]
# Header entries that were never read, or that are now spelt differently.
SUPERSEDED = ("members", "hub", "habits")
# A Monitor of format 1 bet on weighted rounds, which is no evidence about the plain mean. These
# held that capital, its scale and its exponents. The sums of squares of its interval become the new
# bettors' capital (see tests/compare/test_versions.py), and its plain sums repeat the accounts'.
OLD_BETS = (
    *(f"accounts/{name}" for name in ("capital", "batch", "latest", "peak", "typical")),
    *(f"models/{name}" for name in ("latest", "peak", "crossed")),
    *(f"recent/{name}" for name in ("parts", "filled", "overlap")),
    *(
        f"streams/{name}"
        for name in ("squared_differences", "squared_bounds", "busy_until", "sums")
    ),
    "sources",
)
pytestmark = pytest.mark.parametrize("folder", sorted(STATES.iterdir()), ids=lambda path: path.name)


def leaves(node):
    if isinstance(node, dict):
        node = list(node.values())
    return [leaf for inner in node for leaf in leaves(inner)] if isinstance(node, list) else [node]


def read(path):
    """Return a file's header and arrays, with none of hedgerow's code."""
    if path.suffix != ".json":
        with np.load(path) as container:
            arrays = dict(container)
        return json.loads(arrays.pop("document").tobytes())["header"], arrays
    document, arrays = json.loads(path.read_text()), {}
    for name, entry in document["arrays"].items():
        if "values" in entry:
            flat = np.array(entry["values"], entry["dtype"])
        else:
            flat = np.frombuffer(zlib.decompress(base64.b64decode(entry["zlib"])), entry["dtype"])
        arrays[name] = flat.reshape(entry["shape"])
    return document["header"], arrays


def contents(header, arrays):
    """Count every value but the blanks, wherever it stands."""
    values = leaves([header, *(array.tolist() for array in arrays.values())])
    return Counter(value for value in values if value and value == value)


def loaded_and_live(folder, name):
    start, run = KINDS[name]
    run(live := start(), EARLY)
    return type(live).load(folder / name), live


@pytest.mark.parametrize("name", KINDS)
def test_all_that_was_stored_is_there(folder, name, tmp_path):
    type(KINDS[name][0]()).load(folder / name).save(tmp_path / name)
    header, arrays = read(folder / name)
    if name.startswith("monitor") and folder.name == "v1":
        arrays = {key: own for key, own in arrays.items() if not key.startswith(OLD_BETS)}
    if name in ("learner.json", "classifier.json") and folder.name == "v1":
        header["settings"]["method"] = "linear"  # That is what "auto" was.
    stored = contents({key: header[key] for key in header.keys() - SUPERSEDED}, arrays)
    assert len(stored) > 10
    assert not stored - contents(*read(tmp_path / name))


@pytest.mark.parametrize("name", FIXED)
def test_a_named_learner_goes_on_as_the_live_one_does(folder, name):
    assert_allclose(
        *(KINDS[name][1](job, LATE) for job in loaded_and_live(folder, name)), 1e-7, 1e-9
    )


@pytest.mark.parametrize(("name", "table"), [("combiner.json", TABLE), ("combiner.state", GRID)])
def test_a_combiner_goes_on_well(folder, name, table):
    results = [job.run(table[LATE]) for job in (*loaded_and_live(folder, name), KINDS[name][0]())]
    ours, live, fresh = (np.abs(own.forecasts["forecast"] - Y[LATE]).mean() for own in results)
    assert ours < min(1.1 * live, fresh)
    certificate = results[0].certificate
    assert (certificate["regret"] <= certificate["bound"]).all()
    assert results[0].losses["experts"] == pytest.approx(results[1].losses["experts"])


@pytest.mark.parametrize(
    ("name", "data"),
    [("learner.json", (WAVES[LATE, 1:], Y[LATE])), ("classifier.json", (LABELLED[LATE],))],
)
def test_a_learner_goes_on_well(folder, name, data):
    loaded, (start, run) = hr.Learner.load(folder / name), KINDS[name]
    assert loaded.settings.method == ("linear" if folder.name == "v1" else "auto")
    run(live := start(method=loaded.settings.method), EARLY)
    ours, live, fresh = (
        job.run(*data) for job in (loaded, live, start(method=loaded.settings.method))
    )
    assert ours.mean_loss < min(1.1 * live.mean_loss, fresh.mean_loss)
    assert ours.certificate.regret <= ours.certificate.bound
    assert_allclose(ours.baseline, live.baseline)


def test_a_monitor_goes_on_well(folder):
    ours, live = (job.run(TABLE[LATE]) for job in loaded_and_live(folder, "monitor.json"))
    assert (ours.rounds, ours.better) == (live.rounds, live.better)
    assert ours.mean_losses == pytest.approx(live.mean_losses)
    assert ours.log_e_value > hr.compare(TABLE[LATE], "a", "b").log_e_value


if __name__ == "__main__":
    (folder := STATES / f"v{VERSION}").mkdir(parents=True, exist_ok=True)
    for file, (begin, feed) in KINDS.items():
        if not (folder / file).exists():
            feed(job := begin(), EARLY)
            job.save(folder / file)
    for lock in folder.glob(".*.lock"):
        lock.unlink()
