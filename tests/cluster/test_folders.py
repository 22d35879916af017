"""Data sets in, and the safety of the folders that go out."""

from contextlib import nullcontext

import pandas as pd
import pytest

dask = pytest.importorskip("dask")

from panels import assert_same_table, panel, spread  # noqa: E402

import hedgerow as hr  # noqa: E402
from hedgerow.errors import InputError, StateConflictError, StateError  # noqa: E402
from hedgerow.integrations.cluster import ClusterCombiner, command, folders, partitions  # noqa: E402

TABLE = panel(6, 16)


@pytest.fixture(autouse=True)
def in_this_process(monkeypatch, tmp_path):
    monkeypatch.setattr(command, "_connected", lambda _: nullcontext())
    monkeypatch.chdir(tmp_path)
    TABLE.query("time < 14").to_parquet("history.parquet")
    TABLE.query("time >= 14").to_parquet("today.parquet")
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.fixture
def run(tmp_path):
    def run(name, output="out", state="state", **options):
        output, state = (tmp_path / path if path else None for path in (output, state))
        return command.combine_files(
            [tmp_path / name], scheduler="", output=output, state=state, options=options
        )

    return run


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_folders_named_by_key_and_files_with_different_columns(run, tmp_path, monkeypatch):
    monkeypatch.setattr(partitions, "_CELLS_AT_ONCE", 40)
    table = TABLE.assign(series="00" + TABLE["series"].str[1:])
    for label, part in table.groupby("series"):
        (folder := tmp_path / "set" / f"series={label}").mkdir(parents=True)
        part.drop(columns="series").dropna(axis=1, how="all").to_parquet(folder / "[0].parquet")
    (tmp_path / "set" / "_SUCCESS").touch()
    run("set")
    got = pd.read_parquet("out")[["series", "time", "y", "forecast"]]
    assert_same_table(got, hr.combine(table).forecasts, ordered=False)


def test_a_file_per_model(run, tmp_path):
    (folder := tmp_path / "set").mkdir()
    for name in ("y", "m01", "m02", "m03"):
        TABLE[["series", "time", name]].to_parquet(folder / f"{name}.parquet", index=False)
    run("set")
    expected = hr.combine(TABLE.drop(columns="m00")).forecasts
    assert_same_table(pd.read_parquet("out"), expected, ordered=False)


@pytest.mark.parametrize(
    ("paths", "message"),
    [
        ({"output": "history.parquet"}, "apart from the input"),
        ({"output": "."}, "apart from the input"),
        ({"output": "state/out"}, "apart from --state"),
        ({"output": "today.parquet"}, "is a file"),
        ({"output": "out.csv"}, "folder of Parquet files"),
        ({"output": "mine"}, "which hedgerow did not write"),
        ({"output": "no/out"}, "does not exist"),
        ({"state": "mine"}, "is no state"),
        ({"state": "today.parquet"}, "is a file"),
    ],
)
def test_nothing_else_is_overwritten(run, tmp_path, paths, message):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "part-00000.parquet").write_text("precious")
    before = contents(tmp_path)
    with pytest.raises((InputError, StateError), match=message):
        run("history.parquet", **paths)
    assert contents(tmp_path) == before


def test_input_that_is_not_parquet(run, tmp_path):
    TABLE.to_csv("table.csv")
    (tmp_path / "empty").mkdir()
    TABLE[:0].to_parquet("blank.parquet")
    causes = {"table.csv": "as Parquet", "empty": "no Parquet", "blank.parquet": "no rows"}
    for name, message in causes.items():
        with pytest.raises(InputError, match=message):
            run(name)


def test_options_must_agree_with_the_state(run):
    run("history.parquet", loss="absolute")
    with pytest.raises(InputError, match="was made with --loss absolute, not square"):
        run("today.parquet", loss="square")
    assert run("today.parquet").loss == "absolute"


def test_a_run_that_fails_midway_leaves_the_old_state_and_output(run, tmp_path, monkeypatch):
    run("history.parquet")
    before, write = contents(tmp_path), folders.write_shard

    def full_disk(generation, number, state):
        if list(generation.glob("shard-*")):
            raise StateError("the disk is full")
        return write(generation, number, state)

    with monkeypatch.context() as patch:
        patch.setattr(folders, "write_shard", full_disk)
        with pytest.raises(StateError, match="full"):
            run("today.parquet")
    assert contents(tmp_path) == before
    run("today.parquet")
    expected = hr.combine(TABLE).forecasts.query("time >= 14")
    assert_same_table(pd.read_parquet("out"), expected, ordered=False)


def test_the_second_of_two_jobs_is_refused(run, tmp_path):
    run("history.parquet")
    first, second, idle = (ClusterCombiner.load("state") for _ in range(3))
    today, stranger = spread(TABLE.query("time >= 14")), ClusterCombiner()
    for job in (first, second, stranger):
        job.run(today)
    first.save("state")
    saved = contents(tmp_path)
    for attempt in (second.save, stranger.save, lambda _: idle.run(today)):
        with pytest.raises(StateConflictError):
            attempt("state")
    assert contents(tmp_path) == saved


def test_what_a_killed_run_left_is_swept_away(run, tmp_path):
    (orphan := tmp_path / "state" / f"generation-1-{'0' * 32}").mkdir(parents=True)
    run("history.parquet")
    assert not orphan.exists()


@pytest.mark.parametrize("fault", ["gone", "cut short", "swapped"])
def test_a_damaged_shard_is_named(run, tmp_path, fault):
    run("history.parquet")
    shard, other, *_ = (tmp_path / "state").glob("*/shard-*")
    if fault == "gone":
        shard.unlink()
    else:
        shard.write_bytes(other.read_bytes() if fault == "swapped" else shard.read_bytes()[:-99])
    with pytest.raises(StateError, match=shard.name):
        run("today.parquet")
