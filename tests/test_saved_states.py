"""A state saved in any released format opens whole, and goes on as if it had never been saved.

Run this file to write the missing fixtures of the present format version. Never rewrite older ones.
"""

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


def combining(table):
    def run(job, rows):
        result = job.run(table[rows])
        return np.r_[
            result.forecasts[:, -1], result.certificate["regret"], result.certificate["bound"]
        ]

    return run


# Each kind: how to start it, and how to feed it rows and read off what it then says.
KINDS = {
    "combiner.json": (lambda: hr.Combiner(delay=2), combining(TABLE)),
    "combiner.state": (lambda: hr.Combiner(loss="absolute"), combining(GRID)),
    "combiner_squint.json": (lambda: hr.Combiner(method="squint"), combining(TABLE)),
    "monitor.json": (
        lambda: hr.Monitor("a", "b"),
        lambda job, rows: job.run(TABLE[rows]).mean_difference,
    ),
    "learner.json": (hr.Learner, lambda job, rows: job.run(WAVES[rows, 1:], Y[rows]).predictions),
    "expert.json": (lambda: experts.Squint(3), lambda job, rows: job.run(WAVES[rows] ** 2).weights),
    "convex.json": (
        lambda: convex.Constrained(convex.MetaGrad(3), Box([-0.1, -0.2, 0], 0.5)),
        lambda job, rows: job.run(WAVES[rows]).points,
    ),
}
EARLY, LATE = slice(40), slice(40, None)


@pytest.mark.parametrize("version", [int(folder.name[1:]) for folder in STATES.iterdir()])
@pytest.mark.parametrize("name", KINDS)
def test_a_saved_state_goes_on_as_the_live_one_does(name, version):
    start, run = KINDS[name]
    live = start()
    run(live, EARLY)
    loaded = type(live).load(STATES / f"v{version}" / name)
    assert_allclose(run(loaded, LATE), run(live, LATE), rtol=1e-7, atol=1e-9)


if __name__ == "__main__":
    (folder := STATES / f"v{VERSION}").mkdir(parents=True, exist_ok=True)
    for file, (begin, feed) in KINDS.items():
        if not (folder / file).exists():
            feed(job := begin(), EARLY)
            job.save(folder / file)
    for lock in folder.glob(".*.lock"):
        lock.unlink()
