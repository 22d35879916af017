"""Batches, single rows, saved state, delay, classes, names and certificates."""

import copy
import json
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from scipy.special import expit

import hedgerow as hr

LOSSES = ["square", "absolute", "pinball:0.9", "logistic", "hinge"]


def shop(loss="square", n=240, seed=0):
    """A table with gaps, a column that starts late, and a category that appears late."""
    rng = np.random.default_rng(seed)
    price, late = rng.normal(10, 2, n), rng.normal(1000, 1, n)
    town = np.where(np.arange(n) < 100, rng.choice(["a", "b"], n), rng.choice(["a", "b", "c"], n))
    y = 100 - 3 * price + 2 * (late - 1000) + 5 * (town == "b") + rng.normal(size=n)
    price[rng.random(n) < 0.05] = np.nan
    late[:70] = np.nan
    y = (y > 72).astype(int) if loss in ("logistic", "hinge") else y
    return pl.DataFrame({"price": price, "late": late, "town": town, "y": y})


def arrays(loss="square", n=300, d=4, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d)) * (rng.random((n, d)) < 0.7)
    y = X @ rng.normal(size=d) + 0.5 * rng.normal(size=n)
    return X, np.sign(y) if loss in ("logistic", "hinge") else y


def literal_loss(loss, scores, y):
    error = y - scores
    return {
        "square": error**2,
        "absolute": abs(error),
        "pinball:0.9": np.maximum(0.9 * error, -0.1 * error),
        "logistic": np.logaddexp(0, -y * scores),
        "hinge": np.maximum(0, 1 - y * scores),
    }[loss]


@pytest.mark.parametrize("loss", ["square", "logistic"])
@pytest.mark.parametrize("delay", [0, 50])
@pytest.mark.parametrize("name", ["state.json", "state"])
def test_batches_through_saved_state_equal_one_run(loss, delay, name, tmp_path):
    table, path, pieces = shop(loss), tmp_path / name, []
    hr.Learner(loss, delay=delay).save(path)
    for first in range(0, 240, 30):
        learner, batch = hr.Learner.load(path), table[first : first + 30]
        batch = batch.drop("late") if first < 60 else batch[batch.columns[::-1]]
        pieces.append(learner.run(batch))
        learner.save(path)
        assert pieces[-1].certificate.regret <= pieces[-1].certificate.bound
    whole = hr.learn(table, loss=loss, delay=delay)
    for field in ("predictions", "baseline"):
        joined = np.concatenate([getattr(piece, field) for piece in pieces])
        np.testing.assert_allclose(joined, getattr(whole, field), rtol=1e-8)


@pytest.mark.parametrize("loss", LOSSES)
def test_single_rows_equal_one_run(loss):
    table, learner, predictions = shop(loss), hr.Learner(loss), []
    for number, row in enumerate(table.iter_rows(named=True)):
        y = row.pop("y")
        predictions.append(learner.predict_one(row))
        assert learner.predict_one(row) == predictions[-1]
        learner.learn_one(row, y)
        if number % 100 == 50:
            learner = copy.deepcopy(pickle.loads(pickle.dumps(learner)))
    whole = hr.learn(table, loss=loss)
    np.testing.assert_allclose(predictions, whole.predictions, rtol=1e-8, atol=1e-10)
    assert learner.coefficients == pytest.approx(whole.coefficients)


def test_single_rows_of_numbers_equal_one_run_and_leave_its_result_alone():
    X, y = arrays()
    learner = hr.Learner()
    first, predictions = learner.run(X[:100], y[:100]), []
    for x, target in zip(X[100:], y[100:], strict=True):
        predictions.append(learner.predict_one(x))
        learner.learn_one(x, target)
    np.testing.assert_allclose(predictions, hr.learn(X, y).predictions[100:])
    assert first.certificate == hr.learn(X[:100], y[:100]).certificate


def test_a_bad_row_changes_nothing():
    learner = hr.Learner()
    for i in range(5):
        learner.learn_one({"a": float(i), "b": 1.0}, i)
    before = pickle.dumps(learner)
    rows = [({"a": np.inf, "b": 1.0}, 1), ({"new": 1.0, "a": "x"}, 1), ({"a": 1, "b": 1}, np.nan)]
    for row, y in [*rows, ({"a": [1]}, 1), ([1.0], 1)]:
        with pytest.raises(hr.InputError):
            learner.learn_one(row, y)
    with pytest.raises(hr.InputError, match=r"row 1 .*column 'a'"):
        learner.run({"a": [1, np.inf], "c": ["p", "q"], "y": [1, 2]})
    assert pickle.dumps(learner) == before


@pytest.mark.parametrize("delay", [0, 7])
def test_no_look_ahead(delay):
    X, y = arrays()
    changed = y.copy()
    changed[100:] = 1e6
    one, other = (hr.learn(X, target, delay=delay) for target in (y, changed))
    for field in ("predictions", "baseline"):
        same = getattr(one, field) == getattr(other, field)
        assert same[: 101 + delay].all()
        assert not same[101 + delay]


def test_a_shorter_delay_releases_the_pending_rows():
    """Ridge has no members, so it does not matter what was predicted of those rows."""
    X, y = arrays()
    learner = hr.Learner(method="ridge", delay=20)
    learner.run(X[:100], y[:100])
    rest = learner.run(X[100:], y[100:], delay=0)
    np.testing.assert_allclose(rest.predictions, hr.learn(X, y, method="ridge").predictions[100:])
    late, prompt = hr.Learner(delay=20), hr.Learner()
    late.run(X[:100], y[:100])
    certificate = late.run(X[100:], y[100:], delay=0).certificate
    assert certificate.regret <= certificate.bound
    prompt.run(X, y)
    first_filters = (own.state.models[0].groups[0].means[:, 0] for own in (late, prompt))
    np.testing.assert_allclose(*first_filters)


def test_prediction_does_not_learn_and_ignores_unknown_features():
    table, learner = shop(), hr.Learner()
    learner.run(table[:200])
    before = pickle.dumps(learner)
    rest = table[200:].with_columns(extra=1.0)
    predictions = learner.predict(rest.drop("y"))
    np.testing.assert_array_equal(learner.predict(rest[::-1]), predictions[::-1])
    following = learner.predict_one(rest.row(0, named=True))
    assert pickle.dumps(learner) == before
    assert learner.run(rest).predictions[0] == pytest.approx(following)


def test_threads_may_share_a_learner():
    X, y = arrays(n=2000, d=30)
    learner = hr.Learner("logistic")
    learner.run(X, y > 0)
    expected, singly = learner.predict(X), list(map(learner.predict_one, X))
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_allclose(list(pool.map(learner.predict_one, X)), singly)
        np.testing.assert_array_equal(list(pool.map(learner.predict, [X] * 8)), [expected] * 8)


def test_rows_without_a_target_are_only_predicted():
    X, y = arrays()
    y[50:60] = np.nan
    result, kept = hr.learn(X, y), ~np.isnan(y)
    np.testing.assert_allclose(result.predictions[kept], hr.learn(X[kept], y[kept]).predictions)
    assert (result.n_rows, result.n_targets) == (300, 290)
    assert np.isfinite(result.predictions).all()


def test_every_kind_of_input_gives_the_same_predictions():
    X, y = arrays()
    expected = hr.learn(X, y).predictions
    frame = pd.DataFrame(X, columns=list("abcd"))
    for given in (
        (X.tolist(), y.tolist()),
        (np.asfortranarray(X), y[:, None]),
        (sparse.csr_matrix(X), y),
        (sparse.coo_array(X), pl.Series(y)),
        (frame, pd.Series(y)),
        (frame.assign(sales=y), "sales"),
        (frame.to_dict("records"), y),
        (pl.from_pandas(frame.assign(y=y)).to_arrow(),),
    ):
        np.testing.assert_allclose(hr.learn(*given).predictions, expected, atol=1e-12)


def test_coefficients_have_names_and_give_the_predictions():
    learner = hr.Learner(method="linear")
    result = learner.run(shop(n=3000).drop_nans("price"))
    found = result.coefficients
    assert found["price"] == pytest.approx(-3, abs=0.1)
    assert found["late"] == pytest.approx(2, abs=0.1)
    assert found["town=b"] - found["town=a"] == pytest.approx(5, abs=0.3)
    by_hand = result.intercept + 9 * found["price"] + 1001 * found["late"] + found["town=c"]
    assert learner.predict([{"price": 9, "late": 1001, "town": "c"}]) == pytest.approx([by_hand])


@pytest.mark.parametrize("labels", [(0, 1), (False, True), (2.0, 4.0), ("no", "yes")])
def test_two_classes_give_the_probability_of_the_larger_label(labels):
    X, y = arrays("logistic")
    result = hr.learn(X, [labels[int(sign > 0)] for sign in y], "logistic")
    assert result.classes == list(labels)
    np.testing.assert_allclose(result.predictions, hr.learn(X, y, "logistic").predictions)
    chance = np.where(y > 0, result.predictions, 1 - result.predictions)
    np.testing.assert_allclose(result.losses, -np.log(chance), atol=1e-12)
    assert result.mean_loss < 0.6 * result.baseline_loss


def test_several_classes_and_one_that_appears_late():
    rng = np.random.default_rng(0)
    kind = np.concatenate([rng.choice([0, 2], 200), rng.integers(3, size=800)])
    X = rng.normal(size=(1000, 3)) + 3 * np.eye(3)[kind]
    labels = np.array(["ash", "elm", "oak"])[kind]
    learner = hr.Learner("logistic")
    assert learner.run(X[:200], labels[:200]).predictions.shape == (200,)
    result = learner.run(X[200:], labels[200:])
    assert result.classes == ["ash", "elm", "oak"]
    np.testing.assert_allclose(result.predictions.sum(axis=1), 1)
    np.testing.assert_allclose(result.losses, -np.log(result.predictions[range(800), kind[200:]]))
    assert (result.predictions.argmax(axis=1) == kind[200:]).mean() > 0.94
    assert [max(own, key=own.get) for own in result.coefficients.values()] == ["x0", "x1", "x2"]
    weights = np.array([list(own.values()) for own in result.coefficients.values()])
    odds = expit(X[200:] @ weights.T + list(result.intercept.values()))
    rival = -np.log(odds[range(800), kind[200:]] / odds.sum(axis=1)).sum()
    certificate = result.certificate_against(result.coefficients, result.intercept)
    assert certificate.regret == pytest.approx(result.losses.sum() - rival)
    assert certificate.regret <= certificate.bound
    following = learner.predict_one(X[0])
    np.testing.assert_allclose(following, learner.run(X[:1], labels[:1]).predictions[0])


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("delay", [0, 5])
@pytest.mark.parametrize("d", [4, 450])
def test_the_certificate_can_be_recomputed_from_the_output(loss, delay, d):
    X, y = arrays(loss, d=d)
    result = hr.learn(X, y, loss, delay=delay)
    p = result.predictions
    ours = literal_loss(loss, np.log(p / (1 - p)) if loss == "logistic" else p, y).sum()
    final = np.array(list(result.coefficients.values()))
    for certificate, u, intercept in (
        (result.certificate, final, result.intercept),
        (result.certificate_against({"x1": 0.5}, 0.1), 0.5 * np.eye(d)[1], 0.1),
    ):
        regret = ours - literal_loss(loss, X @ u + intercept, y).sum()
        assert certificate.regret == pytest.approx(regret)
        assert regret <= certificate.bound < np.inf
        assert certificate.bound == pytest.approx(sum(certificate[2:5]))


def test_data_that_changed_are_not_certified():
    X, y = arrays()
    result = hr.learn(X, y)
    X[10] += 1
    with pytest.raises(hr.InputError, match="have changed"):
        result.certificate_against(np.zeros(4))


def test_pandas_categories_and_missing_values():
    frame = pd.DataFrame({"store": pd.Categorical([7, 9, 7]), "n": pd.array([1, None, 3], "Int64")})
    result, learner = hr.learn(frame, [1, 2, 3]), hr.Learner(categories="store")
    assert list(result.coefficients) == ["n", "store=7", "store=9"]
    for row, y in zip(frame.astype(object).iterrows(), [1, 2, 3], strict=True):
        learner.learn_one(row[1], y)
    assert learner.coefficients == pytest.approx(result.coefficients)


def test_summary_and_json():
    table = shop().with_columns(day=pl.lit("2024-01-31"))
    result = hr.learn(table)
    assert "Read as categories: 'town'" in result.summary()
    assert "weekday and month: 'day'" in result.summary()
    fields = json.loads(result.to_json())
    assert fields["predictions"] == result.predictions.tolist()
    assert fields["certificate"]["regret"] == result.certificate.regret
    y = table["y"].to_numpy()
    np.testing.assert_allclose(result.baseline[1:], np.cumsum(y)[:-1] / np.arange(1, 240))


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (([[1.0], [2.0]], [1.0]), {}, "2 rows, but y has 1"),
        (([1.0, 2.0], [1, 2]), {}, r"shape \(rows, features\)"),
        (([[1.0], [np.inf]], [1, 2]), {}, "row 1, column 0"),
        (([[1.0], [2.0]], [1, np.inf]), {}, "row 1 .*infinite"),
        (([[1.0]],), {}, "y, the target, is needed"),
        (([[1.0]], ["cat"]), {}, "use the logistic loss"),
        (([[1.0]] * 3, [0.1, 0.2, 0.3]), {"loss": "logistic"}, "use the square loss"),
        (([[1.0]], [1]), {"loss": "sqare"}, "did you mean 'square'"),
        (([[1.0]], [1]), {"method": "atuo"}, "did you mean 'auto'"),
        (([[1.0]], [1]), {"delay": -1}, "delay must be"),
        (({"a": [1]},), {}, "name it with --target"),
        (({"a": [1], "y": [2]}, [2]), {}, "the target itself"),
        (({"a": ["1", "2", "3x"], "y": [1, 2, 3]},), {}, "row 2 .*'3x' is not a number"),
        (({"a": [1], "y": [1]},), {"exclude": ["b"]}, "no column 'b'"),
        ((sparse.csr_array([[np.nan]]), [1]), {}, "sparse matrix must hold numbers"),
    ],
)
def test_bad_input_names_its_cause(arguments, options, message):
    with pytest.raises(hr.InputError, match=message):
        hr.learn(*arguments, **options)


def test_an_array_may_not_change_its_width():
    learner = hr.Learner()
    learner.run(np.ones((3, 2)), [1, 2, 3])
    with pytest.raises(hr.InputError, match="has had 2"):
        learner.predict(np.ones((3, 3)))
