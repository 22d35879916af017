"""Files, streamed or not, and the command."""

import gzip
import json
import subprocess
import sys

import numpy as np
import polars as pl
import pytest

import hedgerow as hr
from hedgerow.tables.files import streaming


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    x, town = rng.normal(size=2000), rng.choice(["Ayr", "Wick, north", 'two\n"lines"'], 2000)
    return pl.DataFrame({"x": x, "town": town, "y": x + (town == "Ayr") + rng.normal(size=2000)})


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(streaming, "SMALL_FILE", 4000)
    monkeypatch.setattr(streaming, "BLOCK", 3000)


@pytest.mark.parametrize("name", ["t.csv", "t.csv.gz", "t.tsv", "t.parquet"])
def test_a_streamed_file_equals_the_frame(table, name, tmp_path, small_blocks):
    path, output = tmp_path / name, tmp_path / f"out_{name}"
    streaming.write_blocks([table[:700], table[700:]], path)
    assert len(list(streaming.read_blocks(path, ["y"]))) > 3
    streamed, whole = hr.learn(path, delay=3), hr.learn(table, delay=3)
    np.testing.assert_allclose(streamed.predictions, whole.predictions, atol=1e-12)
    assert streamed.certificate[:6] == pytest.approx(whole.certificate[:6])
    streamed.write(output)
    separator = "\t" if "tsv" in name else ","
    read = (
        pl.read_parquet(output) if "parquet" in name else pl.read_csv(output, separator=separator)
    )
    np.testing.assert_allclose(read["prediction"], whole.predictions, atol=1e-12)


def test_an_error_late_in_a_streamed_file_names_its_row_and_nothing_is_learned(
    tmp_path, small_blocks
):
    path, learner = tmp_path / "t.csv", hr.Learner()
    path.write_text("x,y\n" + "1.5,2\n" * 3000 + "1.5.1,2\n")
    with pytest.raises(hr.InputError, match="row 3002, column 'x'"):
        learner.run(path)
    assert learner.coefficients == {}


def test_a_class_that_appears_late_in_a_streamed_file(tmp_path, small_blocks):
    path = tmp_path / "t.csv"
    path.write_text("x,y\n" + "1,c\n2,a\n" * 1000 + "1,c\n2,a\n0,b\n" * 500)
    result = hr.learn(path, loss="logistic")
    assert result.predictions.shape == (3500, 3)
    assert result.predictions[[100, 101, -3, -2]].argmax(axis=1).tolist() == [2, 0, 2, 0]
    assert result.certificate.regret <= result.certificate.bound


@pytest.mark.parametrize("first_index", [0, 1])
def test_libsvm_equals_the_matrix(first_index, tmp_path, small_blocks):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 6)) * (rng.random((400, 6)) < 0.4)
    y = np.where(X.sum(axis=1) > 0, 1, -1)
    lines = [
        f"{label:+d}\tqid:3 " + " ".join(f"{j + first_index}:{v}" for j, v in enumerate(x) if v)
        for x, label in zip(X, y, strict=True)
    ]
    path = tmp_path / "data.txt.gz"
    path.write_bytes(gzip.compress(("# title\r\n" + "  # note\r\n\r\n".join(lines)).encode()))
    learner, whole = hr.Learner("logistic"), hr.learn(X, y, "logistic")
    result = learner.run(path)
    np.testing.assert_allclose(result.predictions, whole.predictions)
    assert list(result.coefficients) == [f"x{j + first_index}" for j in range(6)]
    assert result.certificate_against(np.ones(6))[:6] == pytest.approx(
        whole.certificate_against(np.ones(6))[:6]
    )
    np.testing.assert_allclose(learner.predict(X), learner.predict(path))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1 2:x", "'2:x' is not index:value"),
        ("1 2:nan", "finite"),
        ("1 2:1 1:1 2:3", "repeats"),
        ("1:1 2:1", "is no label"),
        ("1 99999999999:1", "past the limit"),
    ],
)
def test_a_bad_libsvm_line_is_named(line, message, tmp_path):
    path = tmp_path / "data.libsvm"
    path.write_text(f"1 1:1\n\n{line}\n")
    with pytest.raises(hr.InputError, match=f"row 3.*{message}"):
        hr.learn(path)


def test_a_doubtful_decimal_mark_must_be_named(tmp_path):
    path = tmp_path / "t.csv"
    path.write_text("x;y\n1,250;2,500\n2,500;5,000\n")
    with pytest.raises(hr.InputError, match="--decimal"):
        hr.learn(path)
    assert hr.learn(path, decimal=",").targets.tolist() == [2.5, 5.0]


def hedgerow(*arguments, status=0):
    call = [sys.executable, "-m", "hedgerow", "learn", *map(str, arguments)]
    done = subprocess.run(call, capture_output=True, text=True, check=False)
    assert done.returncode == status, done.stderr
    return done


def test_the_command_learns_resumes_and_predicts(table, tmp_path):
    table = table.select("x", "town", sold=pl.col("y") > 0)
    first, second, third, state, output = (
        tmp_path / name for name in ("a.csv", "b.csv", "c.csv", "s.json", "o.csv")
    )
    table[:1000].write_csv(first)
    table[1000:1999].write_csv(second)
    table[1999:].drop("sold").write_csv(third)
    expected = hr.learn(table, "sold", "logistic").predictions
    done = hedgerow(first, "--target", "sold", "--loss", "logistic", "--state", state)
    assert "Bound: " in done.stdout
    done = hedgerow(second, "--state", state, "--output", output, "--json")
    assert json.loads(done.stdout)["n_rows"] == 999
    np.testing.assert_allclose(pl.read_csv(output)["prediction"], expected[1000:1999])
    saved = state.read_bytes()
    done = hedgerow(third, "--state", state, "--predict", "--json")
    assert json.loads(done.stdout)["predictions"] == pytest.approx(
        hr.Learner.load(state).predict(third)
    )
    assert (
        "made with --loss" in hedgerow(first, "--state", state, "--loss", "hinge", status=2).stderr
    )
    assert state.read_bytes() == saved


def test_dates_saved_as_day_numbers_are_dates(tmp_path):
    for name, day in (("text", "2024-01-{:02}".format), ("serial", lambda i: 45291 + i)):
        rows = (f"{day(i)},{i % 7},{i % 5}\n" for i in range(1, 29))
        (tmp_path / f"{name}.csv").write_text("Date,x,y\n" + "".join(rows))
    text, serial = (hr.learn(tmp_path / f"{name}.csv") for name in ("text", "serial"))
    assert serial.summary() == text.summary()
    assert list(serial.coefficients)[:3] == ["x", "Date:weekday=1", "Date:month=1"]
