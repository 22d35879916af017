"""The command, as a user runs it."""

import gzip
import json
import os
import signal
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from scenarios import make_scenario

import hedgerow as hr
from hedgerow.numerics.threads import watching


def hedgerow(*arguments, status=0, env=None, flags=(), **more):
    call = [sys.executable, *flags, "-m", "hedgerow", *map(str, arguments)]
    done = subprocess.run(call, capture_output=True, text=True, env=env, check=False, **more)
    assert done.returncode == status, done.stderr
    return done


@pytest.fixture
def table():
    return make_scenario(0, {}, "square", "auto", n_times=20).table


def test_help_loads_no_heavy_library():
    done = hedgerow("combine", "--help", flags=["-X", "importtime"])
    assert "--delay" in done.stdout
    assert "<bool>" not in done.stdout
    assert not any(name in done.stderr for name in ("numba", "polars", "numpy"))


def test_the_first_run_says_that_it_compiles_and_the_second_compiles_nothing(tmp_path):
    env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    first, second = (hedgerow("demo", env=env, cwd=tmp_path) for _ in range(2))
    assert "Compiling" in first.stderr
    assert list(tmp_path.rglob("*.nbc"))
    assert "Compiling" not in second.stderr
    assert "Certificate: holds" in second.stdout
    assert "hedgerow-demo.html" in second.stdout
    assert "Intervals: 80% covered" in second.stdout
    assert "<html" in (tmp_path / "hedgerow-demo.html").read_text()


def test_plain_python_gives_the_compiled_results(tmp_path, table):
    table.write_csv(tmp_path / "t.csv")
    env = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    printed = json.loads(hedgerow("combine", tmp_path / "t.csv", "--json", env=env).stdout)
    result = hr.combine(table)
    for field, column in (("forecasts", "forecast"), ("certificate", "bound")):
        np.testing.assert_allclose(
            pl.DataFrame(printed[field])[column], getattr(result, field)[column], rtol=1e-9
        )


@pytest.mark.parametrize("name", ["out.csv", "out.csv.gz", "out.parquet"])
def test_options_reach_the_output(tmp_path, table, name):
    table = table.rename({"y": "sales", "time": "day", "series": "store"})
    table.write_parquet(tmp_path / "t.parquet")
    options = "--target sales --time day --series store --exclude m2 --prior m0=2,m1=1 --delay 1"
    options += " --block 1d --loss pinball:0.9 --method mlpoly"
    hedgerow("combine", tmp_path / "t.parquet", *options.split(), "--output", tmp_path / name)
    written = (pl.read_parquet if name.endswith("parquet") else pl.read_csv)(tmp_path / name)
    expected = hr.combine(
        table,
        target="sales",
        time="day",
        series="store",
        experts=["m0", "m1"],
        prior={"m0": 2},
        delay=1,
        block="1d",
        loss="pinball:0.9",
        method="mlpoly",
    ).forecasts
    assert written.columns == ["store", "day", "sales", "forecast"]
    assert written["forecast"].equals(expected["forecast"])


def test_a_state_carries_the_options_and_refuses_others(tmp_path, table):
    state, (early, late) = (
        tmp_path / "state.json",
        table.with_columns(late=table["time"] > table["time"][20]).partition_by(
            "late", include_key=False
        ),
    )
    early.write_csv(tmp_path / "early.csv")
    late.write_csv(tmp_path / "late.csv")
    hedgerow("combine", tmp_path / "early.csv", "--loss", "absolute", "--state", state)
    saved = state.read_bytes()
    done = hedgerow(
        "combine", tmp_path / "late.csv", "--loss", "square", "--state", state, status=2
    )
    assert "--loss absolute" in done.stderr
    assert state.read_bytes() == saved
    printed = json.loads(
        hedgerow("combine", tmp_path / "late.csv", "--state", state, "--json").stdout
    )
    whole = hr.combine(table, loss="absolute")
    assert printed["losses"]["combined"] == pytest.approx(whole.losses["combined"])


def test_bad_input_exits_with_one_message(tmp_path):
    path = tmp_path / "t.csv"
    path.write_text(text := "time,y,a\n1,2,3\n2,3,4..\n3,1,1\n")
    done = hedgerow("combine", path, status=2)
    assert (done.stdout, len(done.stderr.splitlines())) == ("", 1)
    assert "t.csv, row 3, column 'a'" in done.stderr
    assert "overwrite the input" in hedgerow("combine", path, "--output", path, status=2).stderr
    assert path.read_text() == text


def test_csv_output_keeps_keys_as_spelt_and_formulas_as_text(tmp_path):
    (tmp_path / "t.csv").write_text("series,time,y,=a\n007,13/1/21,1,2\n=1+1,13/1/21,-1,-2\n")
    result = hr.combine(tmp_path / "t.csv")
    result.write(tmp_path / "out.csv")
    result.write_weights(tmp_path / "weights.csv")
    lines = (tmp_path / "out.csv").read_text().splitlines()
    assert lines[1:] == ["007,13/1/21,1.0,2.0", "'=1+1,13/1/21,-1.0,-2.0"]
    assert (tmp_path / "weights.csv").read_text().startswith("series,time,offset,'=a\n")


def test_work_reports_its_stages(table):
    stages = []
    with watching(lambda stage, share: stages.append(stage)):
        hr.combine(table)
    assert stages[:2] == ["Reading", "Ordering"]


def test_several_files_and_standard_input(tmp_path, table):
    paths = [tmp_path / "1.csv", tmp_path / "2.csv"]
    table[:25].write_csv(paths[0])
    table[25:].write_csv(paths[1])
    expected = hr.compare(table, "m0", "m1").e_value
    printed = hedgerow("compare", *paths, "m0", "m1", "--json", "--report", tmp_path / "r.html")
    assert json.loads(printed.stdout)["e_value"] == pytest.approx(expected)
    assert "<html" in (tmp_path / "r.html").read_text()
    table.select("series", "time", "y").write_csv(tmp_path / "y.csv")
    call = ["compare", "-", "m0", "m1", "--json", "--outcomes", tmp_path / "y.csv"]
    printed = hedgerow(*call, input=table.drop("y").write_csv())
    assert json.loads(printed.stdout)["e_value"] == pytest.approx(expected)
    assert "overwrite" in hedgerow(*call, "--report", tmp_path / "y.csv", status=2).stderr
    done = hedgerow("combine", tmp_path, "--output", tmp_path / "new.csv", status=2)
    assert "input folder" in done.stderr


@pytest.mark.parametrize("text", ["x,y\n1,3\n2,5\n3,7\n", "3 1:1\n5 1:2\n7 1:3\n"])
def test_learn_from_standard_input(tmp_path, text):
    (tmp_path / "t").write_text(text)
    printed = json.loads(hedgerow("learn", "-", "--json", input=text).stdout)
    np.testing.assert_allclose(printed["predictions"], hr.learn(tmp_path / "t").predictions)


def test_control_characters_never_reach_the_terminal(tmp_path, table):
    name = "\x1b]0;title\x07\x9b2J"
    table.rename({"m0": name}).write_parquet(path := tmp_path / "t\x1b[2J.parquet")
    shown = hedgerow("combine", path).stdout + hedgerow("audit", path, "x", status=2).stderr
    assert "title" in shown
    assert not set(shown) & set("\x1b\x07\x9b")
    printed = hedgerow("combine", path, "--json").stdout
    assert "\x9b" not in printed
    assert name in json.loads(printed)["experts"]


@pytest.mark.skipif(sys.platform != "linux", reason="needs signals and limits on memory")
class TestOnLinux:
    def start(self, *arguments):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        return subprocess.Popen(
            [sys.executable, "-m", "hedgerow", *arguments],
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            **pipes,
        )

    def test_ctrl_c_exits_quietly(self):
        with self.start("combine", "-") as process:
            process.stdin.write(b"1,2,3\n" * 200_000)  # Returns once the command is reading.
            process.send_signal(signal.SIGINT)
            complaints = process.communicate()[1]
        assert (process.returncode, complaints.replace(b"Reading...", b"").strip()) == (130, b"")

    def test_a_closed_pipe_exits_quietly(self, table):
        with self.start("combine", "-", "--json") as process:
            process.stdout.close()
            process.stdin.write(table.write_csv().encode())
            process.stdin.close()
            assert b"Error" not in process.stderr.read()
        assert process.returncode == 1

    def test_input_past_the_limits_is_refused_within_a_cap_on_memory(self, tmp_path):
        import resource

        def cap():
            resource.setrlimit(resource.RLIMIT_DATA, (3 << 30, 3 << 30))

        header, rows = gzip.compress(b"time,y,a,b\n"), gzip.compress(b"1,2,3,4\n" * (1 << 20))
        (tmp_path / "bomb.gz").write_bytes(header + rows * 1000)
        done = hedgerow("combine", tmp_path / "bomb.gz", status=2, preexec_fn=cap)
        assert "the limit is" in done.stderr
        rows = np.arange(50_000)
        long = pl.DataFrame({"time": rows, "y": 1.0, "model": rows, "value": 1.0})
        long.write_csv(tmp_path / "long.csv")
        done = hedgerow("combine", tmp_path / "long.csv", status=2, preexec_fn=cap)
        assert "50,000 rows by 50,000 models" in done.stderr


def test_a_scheduler_without_dask_is_a_clear_error(tmp_path, monkeypatch):
    from hedgerow.cli.combine import combine

    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(hr.InputError, match="needs Dask"):
        combine([tmp_path], scheduler="unused")


def test_intervals_scores_and_a_submission(tmp_path, table):
    levels = pl.DataFrame({"output_type": "quantile", "output_type_id": [0.1, 0.5, 0.9]})
    long = table.unpivot(index=["series", "time", "y"], variable_name="model_id").drop_nulls()
    hub = long.join(levels, how="cross").with_columns(
        value=pl.col("value") + 4 * (pl.col("output_type_id") - 0.5),
        issued=pl.col("time").dt.date(),
    )
    hub.write_parquet(tmp_path / "hub.parquet")
    options = "--level 80,95 --scores s.csv --scores-by series --submission out --model-id a-b"
    hedgerow("combine", "hub.parquet", *options.split(), "--latest-round", cwd=tmp_path)
    expected = hr.combine(hub, level=[80, 95]).scores_by("series")
    assert np.allclose(pl.read_csv(tmp_path / "s.csv")["wis"], expected["wis"])
    assert [path.name for path in tmp_path.glob("out/a-b/*")] == [f"{hub['issued'].max()}-a-b.csv"]
    refused = hedgerow("combine", "hub.parquet", "--level", "wide", status=2, cwd=tmp_path)
    assert "percentages" in refused.stderr
