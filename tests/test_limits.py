"""A state that would not fit in memory is refused before it is made."""

import subprocess
import sys

import numpy as np
import pytest
from scipy import sparse

import hedgerow as hr
from hedgerow.tables import limits


@pytest.fixture
def little_memory(monkeypatch):
    monkeypatch.setattr(limits, "memory", lambda: 200 << 20)


def test_too_many_series(little_memory):
    n, combiner = 100_000, hr.Combiner()
    table = {"series": np.arange(n), "time": np.ones(n), "a": np.full(n, 0.5), "b": np.full(n, 1.5)}
    with pytest.raises(hr.InputError, match=r"100,000 series .* the memory is 0\.2 GB"):
        combiner.run(table)
    assert (
        combiner.run({name: column[:1000] for name, column in table.items()}).counts["forecast"]
        == 1000
    )


def test_too_many_features_for_so_many_classes(little_memory):
    X, learner = sparse.eye_array(20, 100_000, format="csr"), hr.Learner("logistic")
    with pytest.raises(hr.InputError, match="100,000 features for each of 20 classes need"):
        learner.run(X, np.arange(20))
    assert learner.run(X, np.arange(20) % 2).classes == [0, 1]


@pytest.mark.parametrize(
    ("groups", "files", "expected"),
    [
        ("0::/", {"memory.max": "500\n"}, [500]),
        ("0::/", {"memory.max": "max\n"}, []),
        (
            "0::/jobs/a:b",
            {"jobs/a:b/memory.max": "max", "jobs/memory.max": "700", "other/memory.max": "5"},
            [700],
        ),
        (
            "5:cpu,cpuacct:/other\n4:memory:/jobs/a\n0::/",
            {
                "memory/jobs/a/memory.limit_in_bytes": "300",
                "memory/other/memory.limit_in_bytes": "5",
                "memory/memory.limit_in_bytes": "9223372036854771712",
            },
            [300, 9223372036854771712],
        ),
        ("4:memory:/docker/abc", {"memory/memory.limit_in_bytes": "400"}, [400]),
        (None, {}, []),
    ],
    ids=["v2", "v2 unlimited", "v2 parent", "v1", "v1 container", "not Linux"],
)
def test_limits_of_control_groups(tmp_path, groups, files, expected):
    texts = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (texts | {"proc/self/cgroup": groups} if groups else {}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert list(limits.cgroup_limits(tmp_path)) == expected


def test_the_lowest_limit_of_a_control_group_is_the_memory(monkeypatch):
    monkeypatch.setattr(limits, "cgroup_limits", lambda: [1 << 62, 123_456])
    assert limits.memory() == 123_456


@pytest.mark.skipif(sys.platform != "linux", reason="sets a ulimit")
def test_ulimit_counts():
    half = limits.memory() // 2
    code = "import resource; from hedgerow.tables.limits import memory;"
    code += f"resource.setrlimit(resource.RLIMIT_DATA, ({half}, {half})); print(memory())"
    assert int(subprocess.check_output([sys.executable, "-c", code])) == half
