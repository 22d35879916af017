"""A user's own loss, against the named losses and against sums made here."""

import gc
import math
import pickle

import numpy as np
import pytest

import hedgerow as hr
from hedgerow.losses.custom import CustomLoss


def square(f, y):
    return (f - y) ** 2


def square_slope(f, y):
    return 2 * (f - y)


def deviance(f, y):
    return f - y + y * math.log(y / f)


SQUARE = CustomLoss(square, square_slope)
PINBALL = CustomLoss(lambda f, y: max(0.75 * (y - f), 0.25 * (f - y)), lambda f, y: (f > y) - 0.75)
LOPSIDED = CustomLoss(
    lambda f, y: (1 if f > y else 9) * (f - y) ** 2, lambda f, y: (2 if f > y else 18) * (f - y)
)
POISSON = CustomLoss(deviance, lambda f, y: 1 - y / f)


def table(n=300, start=0):
    rng = np.random.default_rng(start)
    truth = 20 + 3 * np.sin(np.arange(n) / 9)
    experts = {name: truth + bias + rng.normal(size=n) for name, bias in [("a", 0), ("b", 2)]}
    experts["c"] = np.where(rng.random(n) < 0.2, np.nan, truth - 1)
    return {"time": start + np.arange(n), "y": truth + rng.normal(size=n), **experts}


def forecasts(result):
    return result.forecasts["forecast"].to_numpy()


@pytest.mark.parametrize("method", ["auto", "mlpoly"])
@pytest.mark.parametrize(("own", "name"), [(SQUARE, "square"), (PINBALL, "pinball:0.75")])
def test_a_named_loss_written_by_hand_gives_the_same_results(own, name, method):
    ours, theirs = (hr.combine(table(), loss=loss, method=method) for loss in (own, name))
    np.testing.assert_allclose(forecasts(ours), forecasts(theirs), rtol=1e-9)
    assert ours.losses["best_mix"] == pytest.approx(theirs.losses["best_mix"], rel=1e-4)
    assert ours.loss in ours.summary()


@pytest.mark.parametrize("method", ["auto", "mlpoly"])
@pytest.mark.parametrize("loss", [LOPSIDED, POISSON])
def test_the_certificate_is_true(loss, method):
    data = table()
    data["a"][100] *= 1000
    result = hr.combine(data, loss=loss, method=method, delay=2)
    ours = np.vectorize(loss.value)(forecasts(result), data["y"])
    lines = {line["comparator"]: line for line in result.certificate.to_dicts()}
    for name in "abc":
        awake = ~np.isnan(data[name])
        regret = ours[awake].sum() - sum(map(loss.value, data[name][awake], data["y"][awake]))
        assert lines[name]["regret"] == pytest.approx(regret)
        assert regret <= lines[name]["bound"] < math.inf


def test_a_long_run_gives_the_same_whether_or_not_the_functions_compile():
    calls = []
    stubborn = CustomLoss(lambda f, y: calls.append(1) or square(f, y), square_slope)
    data = table(6000)
    expected = forecasts(hr.combine(data))
    for loss in (SQUARE, stubborn):
        np.testing.assert_allclose(forecasts(hr.combine(data, loss=loss)), expected, rtol=1e-9)
    assert len(calls) > 150_000


def test_a_compiled_function_that_raises_is_reported():
    def picky(f, y):
        if y == 21.0:
            raise ValueError("not this one")
        return (f - y) ** 2

    data = table(20_000)
    data["y"][-5] = 21.0
    with pytest.raises(hr.InputError, match=r"outcome 21\.0: ValueError: not this one"):
        hr.combine(data, loss=CustomLoss(picky, square_slope), method="mlpoly")


FAULTS = {
    "ZeroDivisionError": (lambda f, y: f / 0, square_slope),
    "value .* is nan": (lambda f, y: math.nan, square_slope),
    "gradient .* is inf": (square, lambda f, y: math.inf),
    "TypeError": (lambda f, y: None, square_slope),
    "0 or more": (lambda f, y: square(f, y) - 1, square_slope),
    "does not match": (square, lambda f, y: 2 * (y - f)),
    "gradient does not": (square, lambda f, y: f - y),
    "its gradient": (square, lambda f, y: 4 * (f - y)),
    "not convex": (lambda f, y: min(square(f, y), 1), lambda f, y: 2 * (f - y) * (abs(f - y) < 1)),
}


def turning_bad(value, gradient):
    """Return a loss that is the square loss until something is put into the list."""
    bad = []
    return bad, CustomLoss(
        lambda f, y: (value if bad else square)(f, y),
        lambda f, y: (gradient if bad else square_slope)(f, y),
    )


@pytest.mark.parametrize("method", ["auto", "mlpoly"])
@pytest.mark.parametrize("message", FAULTS)
def test_a_fault_is_named_and_nothing_is_learned(message, method):
    bad, loss = turning_bad(*FAULTS[message])
    combiner, twin = (hr.Combiner(loss=own, method=method) for own in (loss, SQUARE))
    combiner.run(table(50))
    twin.run(table(50))
    bad.append(True)
    with pytest.raises(hr.InputError, match=message):
        combiner.run(table(50, start=50))
    bad.clear()
    later = table(50, start=100)
    np.testing.assert_array_equal(forecasts(combiner.run(later)), forecasts(twin.run(later)))


def test_ctrl_c_inside_the_loss_gets_through():
    def interrupted(f, y):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        hr.combine(table(), loss=CustomLoss(interrupted, square_slope))


def test_an_expert_outside_the_domain_is_an_error():
    data = table()
    data["b"][7] = 0.0
    with pytest.raises(hr.InputError, match=r"at forecast 0\.0 .* ZeroDivisionError"):
        hr.combine(data, loss=POISSON, method="mlpoly")


def test_rounding_in_the_formula_is_no_fault():
    huber = CustomLoss(
        lambda f, y: math.sqrt(1 + (f - y) ** 2) - 1, lambda f, y: (f - y) / math.hypot(1, f - y)
    )
    fading = 0.8 ** np.arange(200)
    data = {"time": np.arange(200), "y": 0 * fading, "a": fading, "b": 3 * fading}
    assert hr.combine(data, loss=huber, experts=["a", "b"], delay=0).losses["rows"] == 200


def test_what_cannot_work_is_refused():
    with pytest.raises(hr.InputError, match="CustomLoss"):
        hr.combine(table(), loss=square)
    with pytest.raises(hr.InputError, match="mixable"):
        hr.combine(table(), loss=SQUARE, method="aggregatingalgorithm")
    classes = {"time": [1], "y": ["u"], "a:u": [0.5], "a:v": [0.5], "b:u": [0.1], "b:v": [0.9]}
    with pytest.raises(hr.InputError, match="brier"):
        hr.combine(classes, loss=SQUARE)


def test_a_pickled_combiner_has_callbacks_of_its_own():
    combiner = hr.Combiner(loss=SQUARE)
    combiner.run(table(50))
    pickled, later = pickle.dumps(combiner), table(50, start=50)
    expected = forecasts(combiner.run(later))
    del combiner
    gc.collect()
    np.testing.assert_array_equal(forecasts(pickle.loads(pickled).run(later)), expected)


def test_a_dask_frame_takes_the_loss_and_reports_its_faults():
    dask, frames = pytest.importorskip("dask"), pytest.importorskip("dask.dataframe")
    data = table() | {"series": np.arange(300) % 3, "time": np.arange(300) // 3}
    frame = frames.from_dict(data, npartitions=2)
    with dask.config.set(scheduler="synchronous"):
        spread = hr.combine(frame, loss=LOPSIDED).losses["combined"]
        with pytest.raises(hr.InputError, match="does not match"):
            hr.combine(frame, loss=CustomLoss(*FAULTS["does not match"]))
    assert spread == pytest.approx(hr.combine(data, loss=LOPSIDED).losses["combined"])


def rows(n=1500):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 2)) * [1, 100]
    return X, 50 + X @ [2, 0.01] + rng.normal(size=n)


def test_a_named_method_of_learn_takes_the_gradient_as_given():
    ours, theirs = (hr.learn(*rows(), loss, "freegrad") for loss in (PINBALL, "pinball:0.75"))
    np.testing.assert_allclose(ours.predictions, theirs.predictions, rtol=1e-9)
    with pytest.raises(hr.InputError, match="square loss only"):
        hr.learn(*rows(), LOPSIDED, "ridge")


@pytest.mark.parametrize("loss", [LOPSIDED, PINBALL])
def test_the_default_of_learn_comes_close_to_the_best_model_for_the_loss(loss):
    X, y = rows()
    result, each = hr.learn(X, y, loss), np.vectorize(loss.value, otypes=[float])
    best = min(each(50 + X @ [2, 0.01] + shift, y).mean() for shift in np.linspace(0, 2, 41))
    np.testing.assert_allclose(result.losses, each(result.predictions, y))
    assert result.losses[100:].mean() < 1.1 * best
    assert result.loss in result.summary()

    dearer = CustomLoss(lambda f, y: 1e6 * loss.value(f, y), lambda f, y: 1e6 * loss.gradient(f, y))
    np.testing.assert_allclose(hr.learn(X, y, dearer).predictions, result.predictions, rtol=1e-6)


@pytest.mark.parametrize("message", [name for name in FAULTS if name != "not convex"])
def test_a_learner_learns_nothing_from_a_fault(message):
    (X, y), (bad, loss) = rows(100), turning_bad(*FAULTS[message])
    learner = hr.Learner(loss)
    learner.run(X, y)
    before = learner.predict(X)
    bad.append(True)
    with pytest.raises(hr.InputError, match=message):
        learner.run(X, y)
    with pytest.raises(hr.InputError, match=message):
        learner.learn_one(X[0], before[0] + 0.5)
    np.testing.assert_array_equal(learner.predict(X), before)


@pytest.mark.parametrize("kind", ["Learner", "Combiner"])
def test_saved_state_needs_the_loss_again(kind, tmp_path):
    def go_on(job, start):
        if kind == "Learner":
            return job.run(*rows(50)).predictions
        return forecasts(job.run(table(50, start)))

    job, path = getattr(hr, kind)(loss=SQUARE), tmp_path / "state.json"
    go_on(job, 0)
    job.save(path)
    with pytest.raises(hr.StateError, match=r"state\.json: .*'custom:square' and holds no code"):
        type(job).load(path)
    with pytest.raises(hr.StateError, match="not 'custom:deviance'"):
        type(job).load(path, loss=POISSON)
    np.testing.assert_array_equal(go_on(type(job).load(path, loss=SQUARE), 50), go_on(job, 50))
