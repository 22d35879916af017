"""The named methods within the job: sparse rows, late features, saved state and certificates."""

import numpy as np
import polars as pl
import pytest
from scipy import sparse

import hedgerow as hr
from hedgerow.learning.named import METHODS

OPTIONS = {"cocob": {"gradient_bound": 1e3}, "metagradsketch": {"sketch": 2}}
each_method = pytest.mark.parametrize("method", METHODS)

rng = np.random.default_rng(0)
X = rng.normal(size=(200, 11)) * (rng.random((200, 11)) < 0.4)
X[:80, 6:] = 0
Y = X @ rng.normal(size=11) / 3 + 2 + 0.3 * rng.normal(size=200)


@each_method
@pytest.mark.parametrize("delay", [0, 3])
def test_dense_sparse_and_resumed_runs_agree(method, delay, tmp_path):
    settings = {"method": method, "options": OPTIONS.get(method), "delay": delay}
    whole = hr.learn(X, Y, **settings)
    learner = hr.Learner(**settings)
    first = learner.run(sparse.csr_array(X[:80, :6]), Y[:80])
    learner.save(tmp_path / "state.json")
    second = hr.Learner.load(tmp_path / "state.json").run(sparse.csr_array(X[80:]), Y[80:])
    joined = np.concatenate([first.predictions, second.predictions])
    np.testing.assert_allclose(joined, whole.predictions, atol=1e-9)
    scattered = hr.learn(sparse.csr_array(X), Y, **settings)
    assert scattered.certificate[:6] == pytest.approx(whole.certificate[:6], abs=1e-6)
    for result, rows in ((whole, slice(None)), (second, slice(80, None))):
        u = np.linspace(-0.3, 0.3, 11)
        certificate = result.certificate_against(u, 1.0)
        rival = ((X[rows] @ u + 1 - Y[rows]) ** 2).sum()
        assert certificate.regret == pytest.approx(
            ((result.predictions - Y[rows]) ** 2).sum() - rival
        )
        assert certificate.regret <= certificate.bound
        assert np.isfinite(certificate.bound) or (
            result is second and "slab" in certificate.no_guarantee
        )
        assert certificate.guard_term < 1e-6 or method == "onlinenewtonstep"


@each_method
def test_single_rows_equal_one_run(method):
    learner, predictions = hr.Learner(method=method), []
    for x, y in zip(X, Y, strict=True):
        row = {
            f"x{j}": number for j, number in enumerate(x) if number or method == "vovkazourywarmuth"
        }
        predictions.append(learner.predict_one(row))
        learner.learn_one(row, y)
    np.testing.assert_allclose(predictions, hr.learn(X, Y, method=method).predictions, atol=1e-8)


@pytest.mark.parametrize("method", ["adagrad", "freegrad", "metagrad", "ons"])
@pytest.mark.parametrize("loss", ["absolute", "pinball:0.8", "logistic", "hinge"])
def test_every_loss_is_learned_and_certified(method, loss):
    many = np.tile(X, (10, 1))
    y = np.digitize(np.tile(Y, 10), [1.8, 2.2]) if loss in ("logistic", "hinge") else np.tile(Y, 10)
    result = hr.learn(pl.DataFrame(many), y, loss, method)
    assert result.losses[1000:].mean() < result.baseline_losses[1000:].mean()
    assert result.certificate.regret <= result.certificate.bound


def test_a_method_without_a_theorem_says_so():
    assert "No guarantee: COCOB" in hr.learn(X, Y, method="cocob").summary()
    assert (
        "slab"
        in hr.learn(X, Y, method="metagrad").certificate_against(np.ones(11), 99).no_guarantee
    )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"method": "ridge", "loss": "absolute"}, "square loss only"),
        ({"method": "ridge", "options": {"penality": 1}}, "did you mean 'penalty'"),
        ({"method": "sgd", "options": {"rate": 100}}, "has diverged"),
        ({"method": "cocob", "options": {"gradient_bound": 0.1}}, "within the gradient_bound"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(hr.InputError, match=message):
        hr.learn(X, Y, **settings)


def test_a_matrix_method_refuses_a_million_features_at_once():
    with pytest.raises(hr.InputError, match="millions of features"):
        hr.learn(sparse.eye_array(3, 10**6, format="csr"), [1, 2, 3], method="metagrad")
