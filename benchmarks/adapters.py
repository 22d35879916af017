"""Time each adapter beside the peer's own estimator, and a custom loss beside a named one."""

import numpy as np
import pandas as pd
from river import ensemble, linear_model, preprocessing
from sklearn.linear_model import SGDClassifier, SGDRegressor
from sklearn.metrics import mean_squared_error
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sktime.forecasting.naive import NaiveForecaster
from sktime.forecasting.online_learning import NormalHedgeEnsemble, OnlineEnsembleForecaster
from timing import best_time, heading, line

import hedgerow as hr
from hedgerow.integrations import river, sklearn, sktime
from hedgerow.losses.custom import CustomLoss

rng = np.random.default_rng()


def race(title, work, ours, theirs, per=1):
    mine, peer = (best_time(lambda m=model: work(m), 5) / per * 1e6 for model in (ours, theirs))
    line(title, f"{mine:,.2f}", f"{peer:,.2f}", f"{peer / mine:.2f}")


def sample(n, d):
    X = rng.normal(size=(n, d))
    return X, X @ rng.normal(size=d) + rng.normal(size=n)


def scikit_learn(d):
    X, y = sample(50_000, d)
    for ours, peer, target in [
        (sklearn.OnlineRegressor(), SGDRegressor, y),
        (sklearn.OnlineClassifier(), SGDClassifier, y > 0),
    ]:
        name = f"{peer.__name__}, {d} features"
        scaled = make_pipeline(StandardScaler(), peer())
        race(f"scaled {name}: fit, a row", lambda m, t=target: m.fit(X, t), ours, scaled, len(X))
        race(f"scaled {name}: predict, a row", lambda m: m.predict(X), ours, scaled, len(X))
        for n in (1, 32):
            race(
                f"{name}: partial_fit of {n}",
                lambda m, t=target, n=n: m.partial_fit(X[:n], t[:n]),
                ours,
                scaled[-1],
            )
            race(f"{name}: predict {n}", lambda m, n=n: m.predict(X[:n]), ours, scaled[-1])


def streams(d):
    X, y = sample(2000, d)
    rows = [{f"x{j}": number for j, number in enumerate(row)} for row in X.tolist()]

    def progressive(model, targets):
        for x, target in zip(rows, targets, strict=True):
            model.predict_one(x)
            model.learn_one(x, target)

    def members():
        return [linear_model.LinearRegression(l2=l2) for l2 in (0, 0.01, 0.1)]

    scaled = preprocessing.StandardScaler
    for ours, peer, targets in [
        (river.OnlineRegressor(), scaled() | linear_model.LinearRegression(), y),
        (river.OnlineClassifier(), scaled() | linear_model.LogisticRegression(), y > 0),
        (river.OnlineCombiner(members()), ensemble.EWARegressor(members()), y),
    ]:
        title = f"River {peer}, {d} features: a row".replace("|", "+")
        race(title, lambda m, t=targets: progressive(m, t.tolist()), ours, peer, len(rows))


def ensembles(horizons):
    advice, y = rng.normal(size=(10, horizons)), rng.normal(size=horizons)
    ours, peer = sktime.EnsembleAlgorithm(10), NormalHedgeEnsemble(10, loss_func=mean_squared_error)
    race(f"sktime NormalHedge: update of {horizons}", lambda m: m.update(advice, y), ours, peer)
    series = pd.Series(rng.normal(size=50 + 10 * horizons))

    def forecaster(algorithm):
        members = [(f"m{k}", NaiveForecaster("mean", window_length=k + 2)) for k in range(10)]
        model = OnlineEnsembleForecaster(members, algorithm).fit(series[:50])
        for start in range(50, len(series), horizons):
            model.update(series[start : start + horizons], update_params=False).predict([1])

    race("the same inside its forecaster, with predict", forecaster, ours, peer, 10)


def custom_loss(n):
    y = 20 + rng.normal(size=n)
    table = {"time": np.arange(n), "y": y} | {f"m{k}": y + rng.normal(size=n) for k in range(10)}
    own = CustomLoss(lambda f, y: (f - y) ** 2, lambda f, y: 2 * (f - y))
    title = f"named loss: combine, {n:,} rows, a row"
    race(title, lambda loss: hr.combine(table, loss=loss), own, "square", n)


if __name__ == "__main__":
    heading("Beside", "ours (µs)", "theirs (µs)", "times faster")
    for timed, sizes in [
        (scikit_learn, (10, 100)),
        (streams, (10, 100)),
        (ensembles, (1, 12)),
        (custom_loss, (1000, 200_000)),
    ]:
        for size in sizes:
            timed(size)
