import numpy as np
import pandas as pd
import pytest

import hedgerow as hr

pytest.importorskip("sklearn")

from sklearn.model_selection import GridSearchCV, TimeSeriesSplit
from sklearn.utils import estimator_checks

from hedgerow.integrations.sklearn import OnlineClassifier, OnlineCombiner, OnlineRegressor

ESTIMATORS = [OnlineRegressor(), OnlineClassifier(), OnlineClassifier("hinge"), OnlineCombiner()]


@estimator_checks.parametrize_with_checks(ESTIMATORS)
def test_the_checks_of_scikit_learn(estimator, check, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")  # Or one check would skip itself.
    check(estimator)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=str)
def test_column_names_are_checked(estimator):
    estimator_checks.check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


def sample(n=300):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 3)) * [1, 100, 0.01]
    y = X @ [1, 0.02, 100] + 5 + rng.normal(size=n)
    X[5, 1] = np.nan
    return X, y


@pytest.mark.parametrize("size", [1, 7, 200])
def test_partial_fit_in_pieces_is_the_learner(size):
    X, y = sample()
    labels = np.array(["low", "mid", "top"])[np.digitize(y, [4, 6])]
    regressor, classifier = OnlineRegressor(), OnlineClassifier()
    for i in range(0, len(y), size):
        regressor.partial_fit(X[i : i + size], y[i : i + size])
        classifier.partial_fit(X[i : i + size], labels[i : i + size], ["top", "low", "mid"])
    numbers, classes = hr.Learner(), hr.Learner("logistic")
    numbers.run(X, y)
    classes.run(X, labels)
    np.testing.assert_allclose(regressor.predict(X), numbers.predict(X), rtol=1e-9)
    np.testing.assert_allclose(classifier.predict_proba(X), classes.predict(X), rtol=1e-9)
    np.testing.assert_allclose(regressor.coef_, [1, 0.02, 100], rtol=0.3)
    assert regressor.intercept_ == pytest.approx(5, abs=0.5)
    assert (classifier.coef_[0] < 0).all()
    assert (classifier.coef_[2] > 0).all()


def test_a_refused_batch_changes_nothing():
    X, y = sample()
    model = OnlineClassifier().fit(X, y > 5)
    before = model.predict_proba(X)
    with pytest.raises(ValueError, match="y has 7"):
        model.partial_fit(X[:2], [1, 7])
    with pytest.raises(ValueError, match="must stay"):
        model.partial_fit(X[:2], [1, 0], classes=[0, 1, 2])
    with pytest.raises(ValueError, match="1e"):
        model.partial_fit([[1, 2, 3], [1, 2, 1e300]], [1, 0])
    np.testing.assert_array_equal(model.predict_proba(X), before)
    with pytest.raises(ValueError, match="first call"):
        OnlineClassifier().partial_fit(X, y > 5)
    with pytest.raises(ValueError, match="OnlineClassifier"):
        OnlineRegressor("logistic").fit(X, y > 5)


@pytest.mark.parametrize("names", [["b", "a", "c"], ["time", "y", "series"]])
def test_the_combiner_forecasts_as_combine_does(names):
    rng = np.random.default_rng(1)
    y = 10 + rng.normal(size=60).cumsum()
    advice = y[:, None] + rng.normal(size=(60, 3)) * [0.3, 1, 2]
    advice[45, 0] = np.nan
    X = pd.DataFrame(advice, columns=names)
    whole = hr.combine({"time": range(60), "y": y, **dict(zip("uvw", advice.T, strict=True))})
    model, forecasts = OnlineCombiner().fit(X[:40], y[:40]), []
    for i in range(40, 60):
        forecasts.append(model.predict(X[i:])[0])
        model.partial_fit(X[i : i + 1], y[i : i + 1])
    np.testing.assert_allclose(forecasts, whole.forecasts["forecast"][40:], rtol=1e-9)
    np.testing.assert_allclose(model.weights_, whole.next_weights.row(0), atol=1e-9)


def test_a_grid_search_runs():
    X, y = sample()
    grid = {"loss": ["pinball:0.99", "square"]}
    search = GridSearchCV(OnlineRegressor(), grid, cv=TimeSeriesSplit(3)).fit(X, y)
    assert search.best_params_ == {"loss": "square"}


def test_fit_does_not_depend_on_the_order_of_the_rows():
    X, y = sample()
    for model, targets in ((OnlineRegressor(), y), (OnlineClassifier(), np.digitize(y, [4, 6]))):
        expected = model.fit(X, targets).score(X, targets)
        for order in (np.argsort(y), np.argsort(y + np.sin(np.arange(len(y))))):
            assert model.fit(X[order], targets[order]).score(X, targets) > expected - 0.05
