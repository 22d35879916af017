"""The command, as a user runs it."""

import json
import os
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from scenarios import make_scenario

import hedgerow as hr
from hedgerow.numerics.threads import watching


def hedgerow(*arguments, status=0, env=None, flags=()):
    call = [sys.executable, *flags, "-m", "hedgerow", *map(str, arguments)]
    done = subprocess.run(call, capture_output=True, text=True, env=env, check=False)
    assert done.returncode == status, done.stderr
    return done


@pytest.fixture
def table():
    return make_scenario(0, {}, "square", "auto", n_times=20).table


def test_help_loads_no_heavy_library():
    done = hedgerow("combine", "--help", flags=["-X", "importtime"])
    assert "--delay" in done.stdout
    assert not any(name in done.stderr for name in ("numba", "polars", "numpy"))


def test_the_first_run_says_that_it_compiles_and_the_second_compiles_nothing(tmp_path):
    env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path), "NUMBA_DEBUG_CACHE": "1"}
    first, second = hedgerow("demo", env=env), hedgerow("demo", env=env)
    assert "Compiling" in first.stderr
    assert "data saved" in first.stdout
    assert "Compiling" not in second.stderr
    assert "data saved" not in second.stdout
    assert "Certificate: holds" in second.stdout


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
