"""A damaged state of an expert or convex learner is refused, or is harmless. It never crashes.

`python tests/test_damaged_learners.py 5000` tries more cases; with NUMBA_BOUNDSCHECK=1 and
HEDGEROW_CACHE=0, a stray index then raises.
"""

import contextlib
import copy
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest

import hedgerow as hr
from hedgerow import convex, experts
from hedgerow.domains import Box, Simplex, Slab
from hedgerow.statefile import Contents, StateFiles

ROWS = np.sin(np.outer(np.arange(30.0), [0.7, 1.9, 3.1])) ** 2 / 2
LEARNERS = {
    "Squint": lambda: experts.Squint(3, [1, 2, 3]),
    "GridLearner": lambda: experts.GridLearner(3, rates=[0.5, 0.1]),
    "Muscada": lambda: experts.Muscada(3, scales=[1, 2, 3], clock="variance"),
    "paths": lambda: experts.ComponentSquint.on_paths(["ab", "bc", "ac"], "a", "c"),
    "MetaGrad": lambda: convex.MetaGrad(3, domain=Simplex()),
    "sketch": lambda: convex.MetaGradSketch(3, 2, domain=Slab()),
    "Newton": lambda: convex.OnlineNewtonStep(3, domain=Box([-1, -2, 0], 1), forgetting=0.9),
    "nested": lambda: convex.Constrained(convex.GradientDescent(3, convex.Decreasing()), Box()),
}
JUNK = [None, "text", -1, 0, 2, 10**9, 10**400, 1e300, True, [], [[1, 2]], {}, {"kind": "Path"}]
NUMBERS = [np.nan, np.inf, -np.inf, -1, 0, 7, 1e18, -1e18, 1e300]


def play(learner):
    learner.run(*[ROWS] * (2 if getattr(learner, "context", None) else 1))
    learner.regret_bound(None if isinstance(learner, experts.ExpertLearner) else [1, 0, 0])
    return learner


def pick(choices, rng):
    return list(choices)[rng.integers(len(choices))]


def spoil_header(node, rng):
    name = pick(node, rng)
    if isinstance(node[name], dict) and node[name] and rng.random() < 0.8:
        spoil_header(node[name], rng)
    elif rng.random() < 0.2:
        del node[name]
    else:
        node[name] = pick(JUNK, rng)


def forge(contents, rng):
    """Change the meaning. Return whether the change is sure to be noticed."""
    name, how = pick(contents.arrays, rng), rng.integers(8)
    array = contents.arrays.pop(name)
    if how in (1, 2, 3):
        changed = [np.append(array, array), array[None], array > 0][how - 1]
        contents.arrays[name] = changed
        return not name.startswith("options") and bool(array.size)
    if how:
        contents.arrays[name] = array
    if how == 4:
        spoil_header(contents.header, rng)
    elif how > 4:
        with np.errstate(invalid="ignore"):
            number = np.array(pick(NUMBERS, rng), float).astype(array.dtype)
        array[rng.random(array.shape) < pick([0.2, 1], rng)] = number
    return not how and not name.startswith("options")


def try_forgeries(name, folder, count):
    learner, rng = play(LEARNERS[name]()), np.random.default_rng(0)
    learner.save(folder / name)
    whole, refused = StateFiles().load(folder / name, type(learner).__name__), 0
    for _ in range(count):
        contents, path = Contents(*copy.deepcopy(tuple(whole))), folder / "forged.json"
        noticeable = forge(contents, rng)
        StateFiles().save(path, contents)  # With a checksum that fits.
        with np.errstate(all="ignore"):
            try:
                loaded = type(learner).load(path)
            except hr.StateError:
                refused += 1
            else:
                assert not noticeable
                with contextlib.suppress(hr.InputError, OverflowError, np.linalg.LinAlgError):
                    play(loaded)
        path.unlink()
    return refused


@pytest.mark.parametrize("name", LEARNERS)
def test_a_forged_state_is_refused_or_harmless(name, tmp_path):
    assert try_forgeries(name, tmp_path, 100) > 30


ABSURD = """
import inspect, resource, pytest
from hedgerow import InputError, convex, experts
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**28, used + 2**28))
calls = [
    (kind, 10**9)
    for kind in [*vars(convex).values(), *vars(experts).values()]
    if inspect.isclass(kind) and not inspect.isabstract(kind) and kind is not convex.Cumulant
    if {"dim", "n_experts"} & inspect.signature(kind.__init__).parameters.keys()
]
matrices = "MetaGrad MatrixFreeGrad OnlineNewtonStep OnlineRidge MetaGradSketch UniversalPortfolio"
calls += [(getattr(convex, name), 10**6) for name in matrices.split()]
calls += [(experts.CVSquint, 10**7), (experts.ComponentSquint, 10**7)]
for kind, size in calls:
    with pytest.raises(InputError, match=r"(to|at most) [0-9,]+"):
        kind(size)
print(len(calls))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory as Linux does")
def test_absurd_sizes_are_refused_under_a_cap_on_memory():
    done = subprocess.run([sys.executable, "-c", ABSURD], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert int(done.stdout) > 50


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for label in LEARNERS:
            print(label, try_forgeries(label, Path(scratch), int(sys.argv[1])), "refused")
