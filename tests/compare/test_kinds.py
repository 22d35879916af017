"""Scores per item, class labels, ties among probabilities, and dates of publication."""

import json

import literal_bets as literal
import numpy as np
import pandas as pd
import polars as pl
import pytest
from test_findings import command
from test_nightly import same

import hedgerow as hr
from hedgerow.errors import DoubtError


def marks(n=400):
    rng = np.random.default_rng(0)
    scores = {"small": rng.beta(3, 3, n), "large": rng.beta(4, 2, n), "exact": rng.random(n) < 0.3}
    return pl.DataFrame({"item": np.arange(n), "prompt": [f"q{i}" for i in range(n)]} | scores)


def test_scores_equal_a_literal_transcription_and_higher_is_better():
    table = marks()
    result = hr.compare(table, "small", "large", scores=True, bounds=(-1, 1))
    gaps, reach = (table["small"] - table["large"]).to_numpy(), np.full(400, 2.0)
    expected = literal.both_sides(gaps, -reach, reach, caution=0)
    np.testing.assert_allclose(result.evidence["e_value"], expected, rtol=1e-9)
    assert result.lower < result.mean_difference < result.upper < 0
    assert result.mean_difference == pytest.approx(gaps.mean())
    assert result.mean_losses["large"] == pytest.approx(table["large"].mean())
    assert result.cumulative_losses["large"][-1] == pytest.approx(table["large"].sum())
    assert result.finding.startswith("'large' is better than 'small': its mean score is higher by")
    assert "outcome" not in result.summary()
    assert "loss" not in result.summary()


@pytest.mark.parametrize("way", [{"bounds": (0, 1)}, {"by": "wins"}, {"exact": False}])
def test_scores_can_be_shortlisted_and_audited(way, tmp_path):
    options = {"scores": True, "exclude": "item", **way}
    result = hr.shortlist(marks(1500).to_pandas(), **options)
    assert (result.models, result.removed) == (["large"], ["small", "exact"])
    result.report(tmp_path / "page.html")
    assert "Scores over time" in (tmp_path / "page.html").read_text(encoding="utf-8")
    assert hr.audit(marks(), "small", **options).better == "large"


def test_scores_night_by_night_are_known_by_their_numbers():
    table, options = marks(), {"scores": True, "bounds": (0, 1)}
    with pytest.raises(hr.InputError, match="--time"):
        hr.Monitor("small", "large", **options).run(table)
    monitor = hr.Monitor("small", "large", time="item", **options)
    for start in (0, 190):
        result = monitor.run(table[start : start + 210])
    same(result, hr.compare(table, "small", "large", time="item", **options))
    assert result.e_value == pytest.approx(hr.compare(table, "small", "large", **options).e_value)


def test_scores_may_come_as_a_long_file_of_true_and_false(tmp_path):
    wide = marks().select("prompt", pl.col("small", "large") > 0.5)
    wide.unpivot(index="prompt", variable_name="model", value_name="score").write_csv(
        tmp_path / "t.csv"
    )
    call = "compare", tmp_path / "t.csv", "small", "large", "--scores", "--bounds", "0,1", "--json"
    assert "add: --id prompt" in command(*call, status=2).stderr
    printed = json.loads(command(*call, "--id", "prompt").stdout)
    expected = hr.compare(wide, "small", "large", scores=True, bounds=(0, 1))
    assert (printed["better"], printed["e_value"]) == ("large", pytest.approx(expected.e_value))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "scores need their lowest and highest"),
        ({"bounds": (0, 0.9)}, "column '(small|large)'.* outside the declared bounds"),
        ({"bounds": (0, 1), "loss": "square"}, "take no loss"),
        ({"bounds": (0, 1), "outcomes": {"y": [1]}}, "scores have no outcomes"),
    ],
)
def test_bad_scores_are_named(options, message):
    with pytest.raises(hr.InputError, match=message):
        hr.compare(marks(), "small", "large", scores=True, **options)


def classified(spell=lambda ids: ids):
    """a is right 9 times in 10 and otherwise far off; b is right 6 times, and never far off."""
    i = np.arange(1000)
    y, tenth = i * 7 % 10, i // 10 % 10
    columns = {
        "y": y,
        "a": np.where(tenth == 0, (y + 5) % 10, y),
        "b": np.where(tenth < 4, y ^ 1, y),
    }
    return pl.DataFrame({"time": i} | {name: spell(ids) for name, ids in columns.items()})


WORDS = np.array(["none", "cat", "Cat", "null", "dog", "7", "007", "elk", "a:b", "é"])


@pytest.mark.parametrize("spell", [lambda ids: ids, lambda ids: WORDS[ids]])
def test_labels_are_asked_about_and_the_answer_gives_a_right_run(spell):
    table = classified(spell)
    with pytest.raises(DoubtError, match="--loss accuracy") as asked:
        hr.compare(table, "a", "b", delay=0)
    result = hr.compare(table, "a", "b", delay=0, **asked.value.options)
    assert result.mean_losses == pytest.approx({"a": 0.1, "b": 0.4})
    assert result.finding == "'a' is better than 'b': its error rate is lower by 0.3 (75%)."
    wrong = [(table[name] != table["y"]).to_numpy() * 1.0 for name in "ab"]
    differ = (table["a"] != table["b"]).to_numpy() * 1.0
    expected = literal.both_sides(wrong[0] - wrong[1], -differ, differ, caution=0)
    np.testing.assert_allclose(result.evidence["e_value"], expected, rtol=1e-9)


def test_whole_numbers_may_be_quantities():
    assert hr.compare(classified(), "a", "b", loss="absolute", delay=0).mean_losses["a"] == 0.5
    smooth = classified().with_columns(pl.col("b") + 0.25)
    assert hr.compare(smooth, "a", "b", delay=0).loss == "absolute"
    rough = classified().with_columns(pl.col("a", "b") + pl.col("time") % 9 + 1)
    assert hr.compare(rough, "a", "b", delay=0).loss == "absolute"


def test_labels_match_across_types_files_and_nights(tmp_path):
    table, state = classified(), tmp_path / "state"
    for night, rows in enumerate(table.iter_slices(500)):
        rows.drop("y").with_columns(pl.col("a") * 1.0).write_csv(tmp_path / "today.csv")
        rows.select("time", "y").write_parquet(tmp_path / "truth.parquet")
        terms = ("--loss", "accuracy", "--delay", 0) * (night == 0)
        command("audit", tmp_path / "today.csv", "b", "--state", state, *terms)
        printed = command("audit", tmp_path / "truth.parquet", "b", "--state", state, "--json")
    whole = hr.audit(table, "b", loss="accuracy", delay=0)
    assert json.loads(printed.stdout)["log_e_value"] == pytest.approx(whole.log_e_value)
    frame = table.to_pandas().astype({"a": "category", "b": str})
    same(hr.audit(frame, "b", loss="accuracy", delay=0), whole)


def test_columns_that_hold_no_labels_are_named():
    table = classified().with_columns(chance=pl.col("time").sin().abs())
    with pytest.raises(DoubtError, match="'chance' holds other labels") as asked:
        hr.shortlist(table, loss="accuracy", delay=0)
    assert hr.shortlist(table, loss="accuracy", delay=0, **asked.value.options).models == ["a"]
    with pytest.raises(hr.InputError, match=r"'chance'.* accuracy needs predicted labels"):
        hr.compare(table, "a", "chance", loss="accuracy", delay=0)


@pytest.mark.parametrize("tie", [0.5, 1 / 3])
def test_a_tie_does_not_turn_probabilities_into_quantities(tie, tmp_path):
    y = 1.0 * (np.random.default_rng(0).random(600) < 0.7)
    y[5] = tie
    table = pd.DataFrame({"time": range(600), "y": y, "honest": 0.7, "bold": 0.99})
    result = hr.compare(table, "honest", "bold")
    assert (result.loss, result.better) == ("brier", "honest")
    assert result.mean_losses["bold"] == pytest.approx(((0.99 - y) ** 2).mean())
    expected = -(y * np.log(0.7) + (1 - y) * np.log(0.3)).mean()
    assert hr.compare(table, "honest", "bold", loss="log").mean_losses["honest"] == pytest.approx(
        expected
    )
    monitor = hr.Monitor("honest", "bold")
    for rows in (table[:3], table[3:9], table[9:]):
        last = monitor.run(rows)
        monitor.save(tmp_path / "state")
        monitor = hr.Monitor.load(tmp_path / "state")
    same(last, result)


def test_shares_are_still_quantities():
    y = np.random.default_rng(0).random(100).round(1)
    table = {"time": range(100), "y": y, "a": np.full(100, 0.4), "b": np.full(100, 0.6)}
    assert hr.compare(table, "a", "b").loss == "absolute"


@pytest.mark.parametrize("way", [{}, {"by": "wins"}, {"exact": False}])
def test_late_publication_lengthens_the_overlap(way):
    rng, time = np.random.default_rng(0), np.arange(120)
    forecasts = pl.DataFrame({"time": time, "a": rng.normal(size=120), "b": 3.5})
    truth = pl.DataFrame({"time": time, "y": rng.normal(size=120), "as_of": time + 3.5})
    result = hr.compare(forecasts, "a", "b", outcomes=truth, delay=0, **way)
    declared = hr.compare(forecasts, "a", "b", outcomes=truth.drop("as_of"), delay=3, **way)
    assert result.lag == 4
    np.testing.assert_allclose(result.evidence["e_value"], declared.evidence["e_value"])
    monitor = hr.Monitor("a", "b", delay=0, **way)
    for today in range(0, 140, 10):
        known = truth.filter(pl.col("as_of").is_between(today, today + 10))
        last = monitor.run(forecasts[today : today + 10], known)
    same(last, result)


def test_one_late_outcome_overlaps_the_rows_of_its_own_series_only():
    time, series = np.divmod(np.arange(60), 2)
    late = np.where((time == 10) & (series == 1), 15.5, time + 0.5)
    table = {"time": time, "series": series, "y": np.sin(time), "a": 0.25, "b": 1.5, "as_of": late}
    result = hr.compare(table, "a", "b", published="as_of", delay=0)
    assert (result.lag, result.digest.record.after.recent.load) == (6, 7)
