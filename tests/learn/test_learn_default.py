"""What the default method promises: accuracy, no units, and recovery."""

import numpy as np
import pytest
from learn_accuracy import ratios, stream_ratios
from scipy import sparse

import hedgerow as hr
from hedgerow.learning.default.gaussians import SCALE

LOSSES = ["square", "absolute", "pinball:0.9", "logistic", "hinge"]


def problem(loss="square", n=600, d=5, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d)) + rng.normal(size=d)
    y = X @ rng.normal(size=d) + rng.normal(size=n)
    return X, np.sign(y - np.median(y)) if loss in ("logistic", "hinge") else y + 50


def test_it_beats_the_best_peer(shared):
    table = [row[0] for _, _, row in ratios(shared / "data" / "supervised", ["auto"])]
    assert len(table) == 16
    assert np.exp(np.log(table).mean()) <= 0.80
    assert max(table) <= 1.05


def test_it_beats_the_best_peer_on_raw_streams(shared):
    found = list(stream_ratios(shared / "data" / "streams", ["auto"]))
    for late, most in ((False, 0.80), (True, 0.97)):
        table = [row[0] for _, delay, _, row in found if bool(delay) == late]
        assert np.exp(np.log(table).mean()) <= most
        assert max(table) <= 1.05


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("d", [5, 450])
def test_the_units_of_features_do_not_matter(loss, d):
    X, y = problem(loss, d=d)
    units = 10.0 ** np.resize([6, -6, 0, 9, -30], d)
    plain, rescaled = hr.learn(X, y, loss), hr.learn(X * units, y, loss)
    np.testing.assert_allclose(rescaled.predictions, plain.predictions, rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize("loss", LOSSES[:3])
@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_the_unit_of_the_target_and_the_origin_of_features_do_not_matter(loss, unit):
    X, y = problem()
    moved = hr.learn(X + 2020, y * unit, loss).predictions
    np.testing.assert_allclose(moved / unit, hr.learn(X, y, loss).predictions, rtol=1e-7)


@pytest.mark.parametrize("loss", LOSSES)
def test_column_order_does_not_matter(loss):
    X, y = problem(loss)
    X[:100, 4] = X[:40, 1] = 0
    np.testing.assert_allclose(
        hr.learn(X[:, ::-1], y, loss).predictions, hr.learn(X, y, loss).predictions, atol=1e-7
    )


def test_the_first_filter_is_ridge_regression_with_the_prior_it_ended_with():
    X, y = problem(n=200)
    learner = hr.Learner()
    learner.run(X, np.clip(y, 48, 52))
    state = learner.state.models[0].groups[0]
    design = np.column_stack([np.ones(len(X)), X - X[0]])
    penalty = np.diag(state.lanes[0].prior[0] * state.scales[:, SCALE] ** 2)
    ridge = np.linalg.solve(design.T @ design + penalty, design.T @ np.clip(y, 48, 52))
    np.testing.assert_allclose(state.means[:, 0], ridge, rtol=1e-9)


def test_it_starts_from_the_first_target():
    X, y = problem()
    assert hr.learn(X, y + 1e6).predictions[1] == pytest.approx(y[0] + 1e6)


@pytest.mark.parametrize("loss", LOSSES[:2])
@pytest.mark.parametrize("factor", [1e3, 1e9])
@pytest.mark.parametrize("place", ["target", "feature"])
@pytest.mark.parametrize("row", [30, 300])
def test_it_recovers_from_an_outlier(loss, factor, place, row):
    X, y = problem()
    clean = hr.learn(X, y, loss).losses
    (y if place == "target" else X[:, 0])[row] *= factor
    after = slice(row + 1, row + 51)
    assert hr.learn(X, y, loss).losses[after].mean() < 1.15 * clean[after].mean()


@pytest.mark.parametrize("place", ["target", "feature"])
@pytest.mark.parametrize("row", [0, 1, 3])
def test_it_recovers_from_an_outlier_among_the_first_rows(place, row):
    X, y = problem(n=1500)
    clean = hr.learn(X, y).losses
    (y if place == "target" else X[:, 0])[row] *= 1000
    assert hr.learn(X, y).losses[500:].mean() < 1.25 * clean[500:].mean()


def test_it_follows_a_lasting_jump():
    X, y = problem(n=1500)
    y[500:] += 1e4
    assert hr.learn(X, y).losses[900:].mean() < 2


def test_rare_large_targets_count_towards_the_mean():
    rng = np.random.default_rng(1)
    claims = 1000.0 * (rng.random(20_000) < 0.01)
    predictions = hr.learn(rng.normal(size=(20_000, 2)), claims).predictions
    assert predictions[5000:].mean() == pytest.approx(claims.mean(), rel=0.15)


def test_pinball_loss_finds_the_quantile():
    X, y = problem(n=5000)
    covered = y <= hr.learn(X, y, "pinball:0.9").predictions
    assert covered[1000:].mean() == pytest.approx(0.9, abs=0.02)


@pytest.mark.parametrize("loss", LOSSES)
def test_degenerate_features_and_targets_do_no_harm(loss):
    X, y = problem(loss, n=30_000)
    X[:, 1], X[:, 2], X[200:, 3], X[:, 4] = 7.0, X[:, 0], 0.0, np.nan
    y[1000:20_000] = y[999]
    result = hr.learn(X, y, loss)
    assert np.isfinite(result.predictions).all()
    assert result.losses[22_000:].mean() < result.baseline_losses[22_000:].mean()


def test_wide_dense_features_need_no_centring():
    X, y = problem(n=1500, d=450)
    np.testing.assert_allclose(hr.learn(X + 9, y).predictions, hr.learn(X, y).predictions, 1e-7)
    assert hr.learn(X + 9, y).losses[1000:].mean() < 0.2 * y.var()


def test_it_learns_from_a_million_sparse_features():
    rng = np.random.default_rng(0)
    n, width = 5000, 1_000_000
    common = rng.choice(width, 100, replace=False)
    columns = np.hstack([common[rng.integers(100, size=(n, 3))], rng.integers(width, size=(n, 7))])
    X = sparse.csr_array((np.ones(10 * n), columns.ravel(), 10 * np.arange(n + 1)), (n, width))
    truth = np.zeros(width)
    truth[common] = 3 * rng.normal(size=100)
    learner = hr.Learner("logistic")
    result = learner.run(X, X @ truth + rng.logistic(size=n) > 0)
    assert result.losses[2500:].mean() < 0.55 * result.baseline_loss
    group = learner.state.models[0].groups[0]  # Only the common ones have a quadratic cost.
    assert set(group.head[1 : group.counts[0].head] - 1) <= set(common)
