"""Late targets, models that stand still, raw columns, weights, and what only `auto` can learn."""

import json
import pickle
from collections import deque
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import hedgerow as hr
from hedgerow.learning import levels

METHODS = pytest.mark.parametrize("method", ["linear", "auto"])


def daily_wave(n=2500):
    """The previous target tells the next one, and misleads twelve rows later."""
    rng = np.random.default_rng(0)
    return rng.normal(size=(n, 1)), np.sin(np.arange(n) * np.pi / 12) + rng.normal(0, 0.1, n)


@METHODS
def test_late_targets_never_make_it_much_worse_than_the_running_mean(method):
    result = hr.learn(*daily_wave(), method=method, delay=12)
    assert result.mean_loss < 1.02 * result.baseline_loss


@METHODS
def test_single_rows_are_judged_by_what_was_predicted_of_them(method):
    (X, y), learner, waiting, predictions = daily_wave(), hr.Learner(method=method), deque(), []
    for x, target in zip(X[:, 0].tolist(), y, strict=True):
        predictions.append(learner.predict_one({"x": x}))
        waiting.append(({"x": x}, target))
        if len(waiting) > 12:
            learner.learn_one(*waiting.popleft())
    whole = hr.learn(X, y, method=method, delay=12)
    assert_allclose(predictions, whole.predictions, atol=1e-9)


@METHODS
@pytest.mark.parametrize("stop", [2400, 2406, 2418])
def test_a_model_that_stands_still_does_not_repeat_the_last_target(method, stop):
    (X, y), learner = daily_wave(), hr.Learner(method=method)
    X[:, 0] = np.arange(len(y))  # The latest rows are also the nearest.
    assert learner.run(X[:stop], y[:stop]).mean_loss < 0.5 * y.var()
    assert np.mean((learner.predict(X[-72:]) - y[-72:]) ** 2) < 1.1 * y.var()


@METHODS
def test_a_model_that_stands_still_follows_a_lasting_change(method):
    rng, learner = np.random.default_rng(0), hr.Learner(method=method)
    X = rng.normal(size=(3000, 2))
    learner.run(X, np.where(np.arange(3000) < 1500, 3, -3) * X[:, 0] + rng.normal(size=3000))
    assert np.mean((learner.predict(X) + 3 * X[:, 0]) ** 2) < 0.3


def test_rows_sorted_by_label_stop_the_run():
    X, y = np.random.default_rng(0).normal(size=(600, 2)), np.repeat([0, 1, 0], 200)
    learner = hr.Learner("logistic")
    for labels in (y, np.sort(y)):
        with pytest.raises(hr.InputError, match=r"sorted by their label.*--row-order"):
            learner.run(X, labels)
    assert not learner.classes
    assert hr.learn(X, y, "logistic", row_order=True).mean_loss < 0.2
    assert hr.learn(X, np.arange(600) // 10 == 30, "logistic").n_rows == 600  # One short outage.
    assert "sorted by them" in hr.learn(X, np.sort(X[:, 0])).summary()
    assert "sorted by them" not in hr.learn(X, X[:, 0]).summary()


@pytest.mark.parametrize("row", [0, 3])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_one_wild_value_does_not_disable_a_feature(row, form):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 3))
    y = X @ [3, -2, 0] + rng.normal(size=1000)
    X[row, 0] = 99999
    result = hr.learn(form(X), y)
    assert result.coefficients["x0"] == pytest.approx(3, abs=0.15)
    assert result.certificate.regret <= result.certificate.bound


@METHODS
def test_only_a_proven_coefficient_is_extrapolated(method):
    rng = np.random.default_rng(0)
    z, rare = rng.normal(size=300), np.repeat([3, 3.0001, 4], 100)
    result = hr.learn(np.c_[z, rare], 7 + z + rng.normal(0, 0.1, 300), method=method)
    assert result.losses[20:].max() < 0.6**2
    learner = hr.Learner(method=method)
    learner.run(z[:, None], 2 * z + rng.normal(0, 1e-4, 300))
    assert learner.predict_one([40.0]) == pytest.approx(80, rel=0.02)


def test_ids_and_sparse_input_leave_the_other_features_their_covariance():
    rng = np.random.default_rng(0)
    a = rng.normal(size=2000)
    b = a + 0.05 * rng.normal(size=2000)
    y = 40 * (b - a) + a + rng.normal(0, 0.3, 2000)
    plain = hr.learn({"a": a, "b": b}, y, method="linear").mean_loss
    named = {"a": a, "b": b, "ref": [f"R{i}" for i in range(2000)]}
    wide = sparse.hstack([sparse.eye_array(2000), np.c_[a, b]])
    for X in (named, wide):
        assert hr.learn(X, y, method="linear").mean_loss < 1.3 * plain


def test_a_column_spelt_otherwise_is_refused():
    learner = hr.Learner()
    learner.run({"unit price": [1.0, 2.0], "y": [3, 4]})
    with pytest.raises(hr.InputError, match="'Unit_Price' is new, and 'unit price' is absent"):
        learner.predict({"Unit_Price": [1.0]})
    with pytest.raises(hr.InputError, match="'Unit price' is new"):
        learner.learn_one({"Unit price": 1.0}, 3)


@METHODS
def test_predictions_keep_to_what_the_targets_can_be(method):
    rng, learner = np.random.default_rng(0), hr.Learner(method=method)
    x = rng.normal(size=(800, 1))
    shares = np.append(learner.run(x, x[:, 0] > 1).predictions, learner.predict(3 * x))
    assert 0 <= shares.min() < shares.max() <= 1
    assert hr.learn(x, rng.poisson(np.exp(x[:, 0])), method=method).predictions.min() >= 0


def test_every_output_says_whose_probability_it_is(tmp_path):
    result = hr.learn({"x": [1, 2, 3, 4], "y": ["ok", "fraud"] * 2}, loss="logistic")
    assert "probability of 'ok'" in result.summary()
    assert json.loads(result.to_json())["positive_class"] == "ok"
    result.write(tmp_path / "out.csv")
    assert_allclose(pl.read_csv(tmp_path / "out.csv")["prediction:ok"], result.predictions)


def messages(n=700):
    rng = np.random.default_rng(0)
    times = [datetime(2024, 1, 1) + timedelta(hours=5 * i) for i in range(n)]
    words = rng.choice([*"abcdefghijkl", "Urgent!"], (n, 5))
    table = pl.DataFrame({"at": times, "note": [" ".join(row) for row in words]})
    effect = 3 * (table["at"].dt.weekday() == 6).to_numpy() + 2 * (words == "Urgent!").any(axis=1)
    return table.with_columns(y=effect + rng.normal(0, 0.3, n))


@pytest.mark.parametrize("layout", [None, "%Y-%m-%d %H:%M:%S", "%d %b %Y %H:%M"])
def test_timestamps_and_words_become_features_in_tables_and_single_rows(layout):
    table = messages()
    expected = hr.learn(table)
    found = expected.coefficients
    assert found["at:weekday=6"] - found["at:weekday=2"] == pytest.approx(3, abs=0.2)
    assert found["note:word=urgent"] + found["note:word=!"] == pytest.approx(2, abs=0.2)
    table = table.with_columns(pl.col("at").dt.strftime(layout)) if layout else table
    assert_allclose(hr.learn(table).predictions, expected.predictions)
    learner = hr.Learner(target="y")
    for row, prediction in zip(table[:40].to_dicts(), expected.predictions, strict=False):
        assert learner.predict_one(row) == pytest.approx(prediction)
        learner.learn_one(row, row["y"])


def test_the_options_say_what_text_is_and_doubtful_dates_are_left_out():
    table = {
        "t": ["red shoe", "one two three four"],
        "d": ["01/02/2024", "03/04/2024"],
        "y": [1, 2],
    }
    assert [*hr.learn(table).coefficients][:2] == ["t=red shoe", "t:word=one"]
    assert [*hr.learn(table, text="t").coefficients][:2] == ["t:word=red", "t:word=shoe"]
    assert [*hr.learn(table, categories="t").coefficients][1] == "t=one two three four"
    assert "not used: 'd'" in hr.learn(table).summary()


def test_memory_is_bounded_whatever_the_streams_length(monkeypatch):
    monkeypatch.setattr(levels, "MOST_NAMED", 50)
    monkeypatch.setattr(levels, "_BUCKETS", 20)
    rng, learner, sizes = np.random.default_rng(0), hr.Learner(), []
    for part in range(2):
        ids = [f"R{part}-{i}" for i in range(12_000)]
        learner.run({"id": ids, "x": rng.normal(size=12_000), "y": rng.normal(size=12_000)})
        sizes.append(len(pickle.dumps(learner)))
    assert len(learner.coefficients) == 71
    assert sizes[1] < 1.01 * sizes[0]


def crossed(loss, n=2000):
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (n, 3))
    y = np.sign(X[:, 0] * X[:, 1]) + rng.normal(0, 0.3, n)
    return X, y > 0 if loss in ("logistic", "hinge") else y


@pytest.mark.parametrize("loss", ["square", "absolute", "pinball:0.9", "logistic", "hinge"])
def test_auto_learns_an_interaction_and_names_its_columns(loss):
    X, y = crossed(loss)
    result, linear = hr.learn(X, y, loss), hr.learn(X, y, loss, "linear")
    assert result.losses[1000:].mean() < 0.7 * linear.losses[1000:].mean()
    assert result.coefficients == linear.coefficients
    found = result.importances
    assert min(found["x0"], found["x1"]) > 0.2 > 4 * found["x2"]
    assert hr.learn(X * [1e9, 1e-9, 1], y, loss).importances == pytest.approx(found, abs=1e-6)
    assert "Columns that matter" in result.summary()


def test_auto_learns_pairs_of_categories():
    rng = np.random.default_rng(0)
    user, item = rng.integers(25, size=(2, 6000))
    y = rng.normal(size=(25, 25))[user, item] + rng.normal(0, 0.3, 6000)
    result = hr.learn({"user": user, "item": item}, y, categories=["user", "item"])
    assert result.losses[4000:].mean() < 0.15


def test_auto_tells_a_class_that_lies_between_two_others():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 12))
    scores = 3 * X.sum(axis=1, keepdims=True) / 12**0.5 * [-2, 0, 2] + [0, 4, 0]
    y = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    best = np.logaddexp.reduce(scores, axis=1) - scores[range(2000), y]
    assert hr.learn(X, y, "logistic").losses[1000:].mean() < 1.15 * best[1000:].mean()


@METHODS
@pytest.mark.parametrize("loss", ["square", "logistic"])
def test_weights_count_as_repeats_in_any_unit(method, loss):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(3000, 1)), 1.0 * (rng.random(3000) < 0.2)
    weights = np.where(y, 4.0, 1.0) * (rng.random(3000) < 0.9)
    result = hr.learn(X, y, loss, method, weights=weights)
    assert result.predictions[1000:].mean() == pytest.approx(0.5, abs=0.04)
    assert result.baseline[-1] == pytest.approx(np.average(y, weights=weights), abs=0.01)
    assert result.mean_loss == pytest.approx(np.average(result.losses, weights=weights))
    assert result.certificate.regret <= result.certificate.bound
    table = pl.DataFrame({"x": X[:, 0], "w": 1e6 * weights, "y": y})
    learner = hr.Learner(loss, method, weights="w", target="y")
    assert_allclose(learner.run(table[:2900]).predictions, result.predictions[:2900], atol=1e-7)
    for row, prediction in zip(table[2900:].to_dicts(), result.predictions[2900:], strict=True):
        assert learner.predict_one(row) == pytest.approx(prediction, abs=1e-7)
        learner.learn_one(row, row["y"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": [1, -1]}, "row 1 .*is no weight"),
        ({"weights": [1, None]}, "row 1 .*is no weight"),
        ({"weights": [1]}, "weights has 1"),
        ({"weights": "w"}, "no column 'w'"),
        ({"weights": [1, 1], "method": "ridge"}, "need the method 'auto' or 'linear'"),
    ],
)
def test_bad_weights_are_named(options, message):
    with pytest.raises(hr.InputError, match=message):
        hr.learn({"x": [1, 2], "y": [1, 2]}, **options)


@pytest.mark.parametrize("loss", ["square", "pinball:0.9", "logistic", "hinge"])
def test_awkward_streams_give_finite_predictions_and_a_true_certificate(loss):
    for seed in range(40):
        rng, n = np.random.default_rng(seed), 150
        X = np.round(rng.standard_cauchy((n, 3)), rng.integers(3)) * (rng.random((n, 3)) < 0.7)
        y = np.repeat(rng.standard_cauchy(n), rng.choice([1, 3, 40]))[:n] * rng.choice(
            [1, 984, 1e9]
        )
        y = np.digitize(y, np.quantile(y, [0.3, 0.6])) if loss in ("logistic", "hinge") else y
        weights = rng.lognormal(0, 5, n) if seed % 3 == 0 else None
        learner = hr.Learner(loss, delay=int(rng.choice([0, 4])), row_order=True)
        result = learner.run(X, y, weights=weights)
        assert np.isfinite([result.predictions, learner.predict(X)]).all(), seed
        assert result.certificate.regret <= result.certificate.bound, seed
