"""A damaged state of an expert or convex learner is refused, or is harmless. It never crashes.

`python tests/test_damaged_learners.py` tries every change; with NUMBA_BOUNDSCHECK=1 and
HEDGEROW_CACHE=0, a stray index then raises.
"""

import contextlib
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
from forging import forgeries

import hedgerow as hr
from hedgerow import convex, experts
from hedgerow.domains import Box, Simplex, Slab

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


def play(learner):
    learner.run(*[ROWS] * (2 if getattr(learner, "context", None) else 1))
    learner.regret_bound(None if isinstance(learner, experts.ExpertLearner) else [1, 0, 0])
    return learner


def try_forgeries(name, folder, share):
    learner, refused = play(LEARNERS[name]()), 0
    learner.save(folder / name)
    for (place, how), path in forgeries(folder / name, type(learner).__name__, share):
        with np.errstate(all="ignore"):
            try:
                loaded = type(learner).load(path)
            except hr.StateError:
                refused += 1
            else:
                assert place.startswith("options") or how not in ("gone", "shape"), place
                with contextlib.suppress(hr.InputError, OverflowError, np.linalg.LinAlgError):
                    play(loaded)
    return refused


@pytest.mark.parametrize("name", LEARNERS)
def test_a_forged_state_is_refused_or_harmless(name, tmp_path):
    assert try_forgeries(name, tmp_path, 0.4) > 30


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
            print(label, try_forgeries(label, Path(scratch), 1.0), "refused")
