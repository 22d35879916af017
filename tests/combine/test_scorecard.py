"""The scorecard against measures worked out row by row, and the headline."""

import json

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import hedgerow as hr
from hedgerow.combining.streaming import stream
from hedgerow.tables.files import streaming as files

EXPERTS, KEYS = ["a", "b", "c"], {"series": "unique_id", "horizon": "horizon", "window": "cutoff"}


def backtest(n_series=3, n_windows=4, seed=0):
    """Overlapping windows of counts with many zeros, in which `c` sometimes sleeps."""
    rng, rows = np.random.default_rng(seed), []
    for series in range(n_series):
        size = 10.0 ** (3 * series)
        y = size * rng.poisson(1.0, 3 * n_windows + 5)
        for cutoff, h in np.ndindex(n_windows, 4):
            a, b, c = size * rng.uniform(0.2, 2, 3)
            row = {"unique_id": f"s{series}", "ds": 3 * cutoff + h + 1, "cutoff": 3 * cutoff}
            row |= {"y": y[row["ds"]], "a": a, "b": b, "c": c if rng.random() < 0.7 else None}
            rows.append(row | {"a-lo-80": max(a - size, 0), "a-hi-80": a + size})
    return pl.DataFrame(rows)


def literal(rows, whole, model, season):
    rows = [row for row in rows if row[model] is not None]
    errors = np.array([row[model] - row["y"] for row in rows])
    total = sum(abs(row["y"]) for row in rows)
    scores = {"rows": len(rows), "mae": abs(errors).mean(), "rmse": (errors**2).mean() ** 0.5}
    scores |= {"wape": abs(errors).sum() / total if total else None, "bias": errors.mean()}
    sums = {}
    for row, error in zip(rows, errors, strict=True):
        past = whole.filter(pl.col("ds") <= row["cutoff"], unique_id=row["unique_id"])
        changes = past.unique("ds").sort("ds")["y"].diff(season).drop_nulls().to_numpy()
        if changes.any():
            terms = [abs(error), abs(changes).mean(), error**2, (changes**2).mean()]
            sums[row["unique_id"]] = sums.get(row["unique_id"], 0) + np.array(terms)
    scores["mase"] = np.mean([a / b for a, b, _, _ in sums.values()]) if sums else None
    scores["rmsse"] = np.mean([(c / d) ** 0.5 for *_, c, d in sums.values()]) if sums else None
    if f"{model}-lo-80" in rows[0]:
        y, low, high = np.array(
            [[r["y"], r[f"{model}-lo-80"], r[f"{model}-hi-80"]] for r in rows]
        ).T
        winkler = high - low + 10 * (np.maximum(low - y, 0) + np.maximum(y - high, 0))
        scores |= {"wis": 0.1 * winkler.mean(), "coverage-80": ((low <= y) & (y <= high)).mean()}
        scores["ties-80"] = ((y == 0) & (low == 0)).mean()
    return scores


@pytest.mark.parametrize(
    ("by", "season"), [([], 1), (["series"], 2), (["horizon"], 1), (["window", "series"], 1)]
)
def test_every_measure_against_its_definition(by, season):
    result = hr.combine(table := backtest(), level=80)
    ours = result.forecasts.select("^forecast.*$").rename(
        lambda n: n.replace("forecast", "combined")
    )
    listed = pl.concat_list(EXPERTS).list
    whole = table.hstack(ours).with_columns(
        **{"plain mean": listed.mean(), "plain median": listed.median()},
        horizon=(pl.col("ds") - pl.col("cutoff")).cast(pl.String),
    )
    scores = result.scores_by(by, season)
    assert scores["model"][:5].to_list() == ["combined", "plain mean", "plain median", "a", "b"]
    assert scores.filter(model="combined")["rows"].sum() == len(table)
    for row in scores.filter(pl.col("model") != "past errors").iter_rows(named=True):
        keys = {KEYS[name]: row["unique_id" if name == "series" else name] for name in by}
        rows = (whole.filter(**keys) if keys else whole).to_dicts()
        expected = literal(rows, whole, row["model"], season)
        for name, value in expected.items():
            assert row[name] == (value if value is None else pytest.approx(value, rel=1e-9)), name


def test_a_daily_job_scores_each_row_once():
    table, job = backtest(), hr.Combiner()
    days = [job.run(own).scores_by("window") for own in table.partition_by("cutoff")]
    assert_frame_equal(pl.concat(days), hr.combine(table).scores_by("window"))
    assert not len(job.run(table.filter(cutoff=9)).scores)


def test_a_file_read_in_pieces_gets_the_same_scores(tmp_path, monkeypatch):
    table = backtest(n_windows=60).sort("cutoff")
    table.write_csv(path := tmp_path / "table.csv")
    monkeypatch.setattr(files, "BLOCK", 16_000)
    monkeypatch.setattr(files, "SMALL_FILE", 4000)
    _, streamed = stream(hr.Combiner(level=[80, 95]).state, path, {}, None, True)
    whole = hr.combine(table, level=[80, 95])
    assert len(streamed.forecasts) < len(table) / 3
    assert_frame_equal(streamed.scores, whole.scores)
    assert streamed.summary().partition("Combined")[0] == whole.summary().partition("Combined")[0]


def test_neither_the_first_window_nor_one_large_series_makes_the_headline():
    rng, rows = np.random.default_rng(0), []
    for series, cutoff, h in np.ndindex(20, 5, 6):
        size, y = 1e4 if series == 0 else 1.0, 20 + rng.normal()
        a, b = y + rng.normal(size=2) * ([2, 1] if series == 0 else [1, 4])
        rows.append((series, 6 * cutoff + h + 1, 6 * cutoff, size * y, size * a, size * b))
    table = pl.DataFrame(rows, ["unique_id", "ds", "cutoff", "y", "a", "b"], orient="row")
    result = hr.combine(table)
    assert min(result.losses["experts"], key=result.losses["experts"].get) == "b"

    rivals = {"ours": result.forecasts["forecast"], "mean": (table["a"] + table["b"]) / 2}
    losses = (table.with_columns(**rivals).filter(pl.col("cutoff") > 0).group_by("unique_id")).agg(
        ((pl.col("ours", "mean", "a") - pl.col("y")) ** 2).sum()
    )
    ours, mean, a = (losses[:, 1:] / (losses["ours"] + losses["mean"])).sum().row(0)
    text = " ".join(result.summary().split())
    assert text.startswith("Weighing series equally, without 120 untrained rows, the")
    assert f"{100 * (1 - ours / mean):.2g}% below the plain mean's" in text
    assert f"{100 * abs(1 - ours / a):.2g}% {'below' if ours < a else 'above'} that of" in text
    assert "the best expert, 'a'" in text


def test_weights_carry_their_keys():
    table = backtest()
    weights = hr.combine(table).weights
    assert weights.columns[:6] == ["unique_id", "ds", "cutoff", *EXPERTS]
    assert weights[:, :3].equals(table[:, :3])


def test_names_classes_and_json():
    result = hr.combine(backtest().rename({"b": "combined"}))
    assert result.scores["model"].is_unique().all()
    assert json.loads(result.to_json())["scores"] == result.scores.to_dicts()
    classes = {"time": [1, 2], "y": ["H", "A"], "a:H": [0.4, 0.5], "a:A": [0.6, 0.5]}
    assert not len(hr.combine(classes, loss="brier").scores)


@pytest.mark.parametrize(
    ("by", "season", "message"),
    [("serie", 1, "'series'"), ("horizon", 1, "no horizons"), ([], 0, "season is a number")],
)
def test_what_is_refused(by, season, message):
    result = hr.combine({"time": [1, 2], "y": [1.0, 2.0], "a": [1.5, 2.5]})
    with pytest.raises(hr.InputError, match=message):
        result.scores_by(by, season)
