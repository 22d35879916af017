import math

import numpy as np
import pytest

import hedgerow as hr
from hedgerow.losses.custom import CustomLoss

pytest.importorskip("river")

from river import base, checks, datasets, evaluate, metrics

from hedgerow.integrations.river import OnlineClassifier, OnlineCombiner, OnlineRegressor

MODELS = [
    kind(**params)
    for kind in (OnlineRegressor, OnlineClassifier, OnlineCombiner)
    for params in kind._unit_test_params()
]


@pytest.mark.parametrize("model", MODELS, ids=str)
def test_the_checks_of_river(model):
    assert not model._unit_test_skips()
    checks.check_estimator(model)


def test_progressive_validation_scores_what_learn_predicts():
    rows, targets = zip(*datasets.TrumpApproval(), strict=True)
    score = evaluate.progressive_val_score(
        datasets.TrumpApproval(), OnlineRegressor(), metrics.MSE()
    )
    assert score.get() == pytest.approx(hr.learn(list(rows), targets).mean_loss, rel=1e-6)


def test_classes_of_any_type_may_come_late():
    model = OnlineClassifier()
    assert model.predict_one({"at": "n"}) is None
    labels = {"n": ("north", 1), "s": False, "e": "east"}
    for place in "ns" * 10 + "ens" * 10:
        model.learn_one({"at": place}, labels[place])
    assert {place: model.predict_one({"at": place}) for place in labels} == labels
    with pytest.raises(hr.InputError):
        model.learn_one({"at": [1]}, "west")
    assert set(model.predict_proba_one({"at": "n"})) == set(labels.values())


class Column(base.Regressor):
    def __init__(self, name):
        self.name = name

    def learn_one(self, x, y):
        pass

    def predict_one(self, x):
        return x[self.name]


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_the_combiner_forecasts_as_combine_does(unit):
    rng = np.random.default_rng(0)
    y = unit * (10 + rng.normal(size=80))
    table = {name: (y + unit * rng.normal(size=80) * k).tolist() for k, name in enumerate("abc", 1)}
    table["a"][30] = None
    model, forecasts = OnlineCombiner([Column(name) for name in table], "absolute"), []
    for i, outcome in enumerate(y):
        x = {name: column[i] for name, column in table.items()}
        forecasts.append(model.predict_one(x))
        model.learn_one(x, outcome)
    whole = hr.combine({"time": range(80), "y": y, **table}, loss="absolute", method="mlpoly")
    np.testing.assert_allclose(forecasts, whole.forecasts["forecast"], rtol=1e-9)
    np.testing.assert_allclose(model.weights, whole.next_weights.row(0), atol=1e-9)


def test_the_combiner_learns_nothing_from_a_bad_row():
    root = CustomLoss(lambda f, y: (f - y) ** 2 / math.sqrt(y), lambda f, y: 2 * (f - y) / y**0.5)
    model = OnlineCombiner([Column("a"), Column("b"), Column("c")], root)
    model.learn_one({"a": 1.0, "b": 2.0, "c": 9.0}, 1.5)
    before = model.weights
    for a, y in [(math.inf, 1.0), (1.0, math.nan), (1.0, -1.0)]:
        with pytest.raises(hr.InputError):
            model.learn_one({"a": a, "b": 2.0, "c": 0.0}, y)
        np.testing.assert_array_equal(model.weights, before)
