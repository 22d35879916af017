"""A real cluster: a scheduler and two worker processes on loopback, started here."""

import json
import logging
import os
import subprocess
import sys

import pandas as pd
import pytest

distributed = pytest.importorskip("distributed")

import psutil  # noqa: E402
from panels import assert_same, assert_same_table, assert_same_totals, panel, spread  # noqa: E402

import hedgerow as hr  # noqa: E402
from hedgerow.errors import InputError  # noqa: E402
from hedgerow.integrations.cluster import ClusterCombiner, combine_files  # noqa: E402


@pytest.fixture(scope="module")
def client():
    hr.combine(panel(3)).summary()  # Compiles once, rather than in each worker.
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            processes=True,
            host="127.0.0.1",
            scheduler_port=0,
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            silence_logs=logging.CRITICAL,
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


@pytest.fixture
def kill_at(client, tmp_path):
    """Have the first worker to finish a task of some name die, with all that it holds."""

    class Killer(distributed.WorkerPlugin):
        def __init__(self, word, marker):
            self.word, self.marker = word, marker

        def transition(self, key, start, finish, **_):
            if (start, finish) == ("executing", "memory") and self.word in str(key):
                try:
                    self.marker.touch(exist_ok=False)
                except FileExistsError:
                    return
                os._exit(1)

    markers = {}

    def arm(word):
        client.wait_for_workers(2, timeout=60)
        markers[word] = tmp_path / f"killed-{word}"
        client.register_plugin(Killer(word, markers[word]), name=word)

    yield arm
    for word, marker in markers.items():
        client.unregister_worker_plugin(word)
        assert marker.exists(), f"no worker was killed at {word}"


def test_the_cluster_listens_on_loopback_only(client):
    family = [psutil.Process(), *psutil.Process().children(recursive=True)]
    sockets = [c for process in family for c in process.net_connections() if c.status == "LISTEN"]
    assert {c.laddr.ip for c in sockets} == {"127.0.0.1"}


def test_a_backtest_survives_the_death_of_workers(client, kill_at):
    table = panel(40, horizons=2)
    kill_at("sum_shard")
    kill_at("_play")
    assert_same(hr.combine(spread(table), delay=1), hr.combine(table, delay=1))


def test_a_daily_job_on_frames_survives_a_death_while_it_saves(client, kill_at, tmp_path):
    table, single, job = panel(), hr.Combiner(), ClusterCombiner()
    history, today = table.query("time < 17"), table.query("time >= 17")
    job.run(spread(history))
    single.run(history)
    kill_at("write_shard")
    job.save(tmp_path / "state")
    assert len(list((tmp_path / "state").glob("*/*shard*"))) <= job.shards
    assert_same(ClusterCombiner.load(tmp_path / "state").run(spread(today)), single.run(today))


def test_files_and_a_further_day_survive_a_death(client, kill_at, tmp_path):
    table, single = panel(40, horizons=2), hr.Combiner(delay=1)
    paths = {"output": tmp_path / "out", "state": tmp_path / "state"}
    days = table.query("issued < 17").drop(columns="m00"), table.query("issued >= 17")
    for number, day in enumerate(days):
        spread(day).to_parquet(tmp_path / f"day{number}")
        if number:
            kill_at("_play")
        got = combine_files(
            [tmp_path / f"day{number}"],
            scheduler=client.scheduler.address,
            options={} if number else {"delay": 1},
            **paths,
        )
        expected = single.run(day)
        assert_same_table(pd.read_parquet(paths["output"]), expected.forecasts, ordered=False)
        assert_same_totals(got, expected)
        assert got.summary() == expected.summary()
    assert not list(tmp_path.glob(".*")) + list(paths["output"].glob(".*"))
    assert len(list(paths["state"].glob("generation-*"))) == 1


def test_a_workers_error_comes_back_whole_and_leaves_nothing(client, tmp_path):
    table = panel(400)
    table.loc[7000, "y"] = float("inf")
    table.to_parquet(tmp_path / "in.parquet")
    with pytest.raises(
        InputError, match=r"row 7000 \(counting from 0\) of .*in.parquet, column 'y'"
    ):
        combine_files(
            [tmp_path / "in.parquet"],
            scheduler=client.scheduler.address,
            output=tmp_path / "out",
            state=tmp_path / "state",
            options={"method": "mlpoly", "delay": 0},
        )
    assert [path.name for path in tmp_path.rglob("*") if path.is_file()] == ["in.parquet"]


@pytest.mark.parametrize("own_cluster", [False, True])
def test_the_command(client, tmp_path, own_cluster):
    table = panel()
    table.to_parquet(tmp_path / "in.parquet")
    address = "local" if own_cluster else client.scheduler.address
    words = f"combine in.parquet --scheduler {address} --output out --json"
    done = subprocess.run(
        [sys.executable, "-m", "hedgerow", *words.split()], cwd=tmp_path, capture_output=True
    )
    assert (done.returncode, done.stderr) == (0, b"")
    expected = hr.combine(table)
    assert json.loads(done.stdout)["losses"]["combined"] == pytest.approx(
        expected.losses["combined"]
    )
    assert_same_table(pd.read_parquet(tmp_path / "out"), expected.forecasts, ordered=False)
