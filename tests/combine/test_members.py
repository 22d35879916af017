"""Members come and go by name, in any number, and the manual's page adds one."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from test_default import assert_holds, forecasts, panel
from test_saved_states import EARLY, LATE, STATES, TABLE

import hedgerow as hr
from hedgerow.combining.default.member import Member
from hedgerow.combining.default.members import BASE_MIXES, MEMBERS
from hedgerow.combining.default.recipe import Recipe
from hedgerow.experts.driver import mix

ROOT = Path(__file__).parents[2]


@pytest.fixture
def use(monkeypatch):
    """Replace the default's lists, for new jobs and for loaded ones."""

    def lists(members, base_mixes=BASE_MIXES):
        rest = Recipe.__init__.__defaults__[2:]
        monkeypatch.setattr(Recipe.__init__, "__defaults__", (base_mixes, members, *rest))

    return lists


def saved_memory(job, path):
    job.save(path)
    document = json.loads(path.read_text())
    return document["header"]["memories"][0]["memory"], document["arrays"]


def test_a_member_split_into_seven_changes_nothing_in_lists_longer_than_a_vector(use):
    def split(members, name):
        (whole,) = (member for member in members if member.name == name)
        parts = (whole._replace(name=f"{name} {i}", mass=whole.mass / 7) for i in range(7))
        return *parts, *(member for member in members if member is not whole)

    table = panel(3)
    expected = hr.combine(table, delay=1)
    expected_weights = expected.weights[expected.experts]
    use(split(MEMBERS, "shared mix"), split(BASE_MIXES, "slow record"))
    assert min(len(Recipe().members), len(Recipe().base_mixes)) > 8
    result = hr.combine(table, delay=1)
    assert_allclose(result.forecasts["forecast"], expected.forecasts["forecast"], rtol=1e-10)
    assert_allclose(result.weights[result.experts], expected_weights, atol=1e-9)


class Products(NamedTuple):
    symmetric_errors: np.ndarray


class Weights(NamedTuple):
    weights: np.ndarray


class Covariance(NamedTuple):
    """A shared member with two axes of experts."""

    memory: float = 0.9

    def start(self, n, n_experts):
        return Products(np.zeros((n, n_experts, n_experts)))

    def update(self, sums, row, seen, scratch):
        for i in range(len(row.awake)):
            for j in range(len(row.awake)):
                product = np.sqrt(seen.losses[i] * seen.losses[j])
                sums.symmetric_errors[i, j] += product / seen.loss_scale

    def start_fit(self, n, n_experts):
        return Weights(np.zeros((n, n_experts)))

    def fit(self, totals, fit, loss, n_inputs):
        for i in range(len(fit.weights)):
            fit.weights[i] = 1.0 / (1.0 + totals.symmetric_errors[i].sum()) ** 2

    def forecast(self, fit, row, scratch):
        for i in range(len(row.awake)):
            scratch.masses[i] = row.awake[i] * fit.weights[i]
        return mix(row.advice, scratch)


WITH_COVARIANCE = (Member("covariance", Covariance()), *MEMBERS)


def test_a_new_shared_member_gives_the_backtest_day_by_day_as_experts_join(use, tmp_path):
    table = panel(3).with_columns(pl.when(pl.col("time") >= 15).then("m1")).sort("time")
    without = forecasts(table)
    use(WITH_COVARIANCE)
    whole, job = forecasts(table), hr.Combiner()
    assert np.abs(whole - without).mean() > 0.01
    early = job.run(table[:45].drop("m1"))
    job.save(tmp_path / "state")
    late = hr.Combiner.load(tmp_path / "state").run(table[45:])
    assert_allclose(np.r_[early.forecasts["forecast"], late.forecasts["forecast"]], whole, 1e-10)


@pytest.mark.parametrize("members", [MEMBERS, WITH_COVARIANCE], ids=["the same", "a newcomer"])
def test_a_clusters_folder_of_version_1_goes_on_as_one_machine_does(members, use, tmp_path):
    dask, frames = pytest.importorskip("dask"), pytest.importorskip("dask.dataframe")
    from hedgerow.integrations.cluster import ClusterCombiner

    steps = np.arange(90.0)
    waves = np.sin(np.outer(steps, [0.7, 1.9, 3.1]))
    y = 10 + 3 * waves[:, 0]
    table = pl.DataFrame({"series": ["s0", "s1", "s2"] * 30, "time": steps // 3, "y": y})
    table = table.with_columns(a=y + waves[:, 1], b=y + 1 + 2 * waves[:, 2])
    use(members)
    # The folder has two shards that ran the first 60 rows, as this job did on one machine.
    alone = hr.Combiner.load(STATES / "v1" / "combiner_like_the_cluster.state")
    folder = tmp_path / "cluster"
    shutil.copytree(STATES / "v1" / "cluster", folder)
    with dask.config.set(scheduler="synchronous"):
        for rows in table[60:75], table[75:]:
            job = ClusterCombiner.load(folder)
            got, expected = job.run(frames.from_pandas(rows.to_pandas(), 2)), alone.run(rows)
            job.save(folder)
            ours = got.forecasts.compute()["forecast"]
            assert_allclose(ours, expected.forecasts["forecast"], rtol=1e-9)
            assert got.losses["combined"] == pytest.approx(expected.losses["combined"], rel=1e-9)


def test_the_order_of_members_does_not_matter_to_a_saved_state(use, tmp_path):
    (live := hr.Combiner(delay=2)).run(TABLE[EARLY])
    live.save(tmp_path / "state")
    expected = live.run(TABLE[LATE]).forecasts["forecast"]
    # These swap their columns but not their types, so nothing is compiled anew.
    use((*MEMBERS[:2], MEMBERS[4], *MEMBERS[2:4]), (BASE_MIXES[0], *BASE_MIXES[:0:-1]))
    got = hr.Combiner.load(tmp_path / "state").run(TABLE[LATE]).forecasts["forecast"]
    assert_allclose(got, expected, rtol=1e-10)


def test_a_renamed_member_starts_afresh_and_the_others_keep_their_state(use, tmp_path):
    old = STATES / "v1" / "combiner.json"
    _, before = saved_memory(hr.Combiner.load(old), tmp_path / "before.json")
    use(tuple(m._replace(name="ridge") if m.name == "regression" else m for m in MEMBERS))
    memory, after = saved_memory(job := hr.Combiner.load(old), tmp_path / "after.json")
    assert memory["member_names"]["members"][1] == "ridge"
    assert "member regression" not in memory["parts"]
    parts = "memories/0/memory/parts"
    assert any(before[f"{parts}/member regression/coefficients"]["values"])
    assert not any(after[f"{parts}/member ridge/coefficients"]["values"])
    regrets = [
        np.reshape(own[f"{parts}/blend/regret"]["values"], (2, -1)) for own in (before, after)
    ]
    assert regrets[0].all()
    assert_array_equal(regrets[1], np.where(np.arange(regrets[0].shape[1]) == 1, 0, regrets[0]))
    changed = {name for name in before.keys() & after.keys() if before[name] != after[name]}
    assert changed == {f"{parts}/blend/regret", "memories/0/memory/cache/members"}
    assert_holds(job.run(TABLE[LATE]))


class HalfALearner(NamedTuple):
    def update(self, state, row, seen, scratch):
        pass


@pytest.mark.parametrize(
    ("lists", "message"),
    [
        ({"members": (*MEMBERS, BASE_MIXES[0])}, "two members .* named 'ML-Poly'"),
        ({"members": (Member("half", HalfALearner()),)}, "'half' needs both start and update"),
        ({"base_mixes": WITH_COVARIANCE[:1]}, "a base mix can neither be shared"),
    ],
)
def test_a_list_that_cannot_work_is_refused(lists, message):
    with pytest.raises(ValueError, match=message):
        Recipe(**lists)


AFTER_THE_PAGE = """
import json, sys
import hedgerow as hr
job = hr.Combiner.load(sys.argv[1])
result = job.run(sys.argv[2])
job.save("state.json")
holds = (result.certificate["regret"] <= result.certificate["bound"]).all()
print(json.dumps([hr.__file__, holds, result.forecasts["forecast"].to_list()]))
"""


def test_the_manual_adds_a_member_that_a_state_of_version_1_takes_as_a_newcomer(tmp_path):
    page, package = (ROOT / "docs" / "new-member.md").read_text(), tmp_path / "src" / "hedgerow"
    shutil.copytree(Path(hr.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    source, path = re.search(r"```python\n(# (\S+)\n.*?)```", page, re.S).groups()
    (tmp_path / path).write_text(source)
    path, anchor, line = re.search(r"In `(\S+)`:\n\n```diff\n (.*\n)\+(.*\n)```", page).groups()
    listing = (tmp_path / path).read_text()
    assert listing.count(anchor) == 1
    (tmp_path / path).write_text(listing.replace(anchor, anchor + line))

    # From here on the outcome stands still, so the newcomer is right and the experts are not.
    old, noise = STATES / "v1" / "combiner.json", np.random.default_rng(0).normal(size=(2, 400))
    rows = {"series": np.arange(400.0) % 2, "time": 20 + np.arange(400.0) // 2, "y": [10.0] * 400}
    pl.DataFrame(rows | {"a": 10 + noise[0], "b": 10 + noise[1]}).write_parquet(
        table := tmp_path / "rows.parquet"
    )
    done = subprocess.run(
        [sys.executable, "-c", AFTER_THE_PAGE, old, table],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(package.parent), "HEDGEROW_CACHE": "0"},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    imported, holds, ours = json.loads(done.stdout)
    assert Path(imported).is_relative_to(package)
    assert holds
    without = hr.Combiner.load(old).run(table).forecasts["forecast"].to_numpy()
    assert np.abs(np.array(ours) - 10)[200:].mean() < 0.5 * np.abs(without - 10)[200:].mean()
    arrays = json.loads((tmp_path / "state.json").read_text())["arrays"]
    assert arrays["memories/0/memory/parts/member last outcome/outcome"]["values"] == [10, 10]
