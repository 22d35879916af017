"""A user's curvature matrices, prior covariance and schedule of rates."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import hedgerow as hr
from hedgerow import convex as cx
from hedgerow.domains import Box, Space

DIM = 3
START, COVARIANCE = np.array([0.1, -0.2, 0.0]), np.array([[2, 1, 0], [1, 3, -1], [0, -1, 1.0]])
GRADIENTS = np.random.default_rng(0).normal(0.1, 1, (60, DIM))


def quadratics(n=40):
    """Losses (w - c)' M (w - c) / 2, with M of every rank."""
    rng = np.random.default_rng(1)
    roots = [rng.normal(size=(t % (DIM + 1), DIM)) for t in range(n)]
    return [(root.T @ root, rng.normal(0.6, 1, DIM)) for root in roots]


def curved(**options):
    prior = cx.Gaussian(DIM, START, covariance=COVARIANCE)
    return cx.ExponentialWeights(prior, cx.MatrixCurvature(), 0.5, **options)


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize("domain", [Space(), Box(-0.3, 0.3)], ids=["space", "box"])
def test_matrix_curvature_follows_the_formulas(domain, lazy, tmp_path):
    learner, u = curved(domain=domain, lazy=lazy), np.array([0.3, 0.1, -0.2])
    first = np.linalg.inv(0.5 * COVARIANCE)
    H, w, total, regret, gaps = first, START, first @ START, 0.0, 0.0
    for t, (M, centre) in enumerate(quadratics()):
        assert_allclose(learner.predict(), w, atol=1e-9)
        g = M @ (w - centre)
        learner.update(g, M)
        regret += ((w - centre) @ g - (u - centre) @ M @ (u - centre)) / 2
        H, total = H + M, total + M @ w - g
        gaps += g @ np.linalg.solve(H, g) / 2
        w = domain.project(np.linalg.solve(H, total) if lazy else w - np.linalg.solve(H, g), H)
        if t == 20:
            learner.save(tmp_path / "state.json")
            learner = cx.ExponentialWeights.load(tmp_path / "state.json")
    bound = (u - START) @ first @ (u - START) / 2 + gaps
    assert (learner.regret(u), learner.regret_bound(u)) == pytest.approx((regret, bound))
    assert regret <= bound
    if domain == Space():
        assert bound - regret == pytest.approx((u - w) @ H @ (u - w) / 2)
    assert_allclose(learner.posterior().covariance, np.linalg.inv(0.5 * H))


def test_curvature_of_rank_one_is_the_compiled_newton_step():
    prior = cx.Gaussian(DIM, START, covariance=COVARIANCE)
    newton, general = cx.ExponentialWeights(prior, cx.Quadratic(0.3), 0.5), curved()
    points = general.run(GRADIENTS, curvatures=[0.3 * np.outer(g, g) for g in GRADIENTS]).points
    assert_allclose(points, newton.run(GRADIENTS).points, atol=1e-9)
    assert general.regret_bound([1, 2, 3]) == pytest.approx(newton.regret_bound([1, 2, 3]))


@pytest.mark.parametrize(
    ("curvature", "message"),
    [
        (None, "needs its curvature"),
        (np.diag([1, -1e-20, 1]), "semi-definite"),
        ([[1, 2, 0], [2, 1, 0], [0, 0, 1]], "semi-definite"),
        (np.triu(np.ones((3, 3))), "symmetric"),
        (np.eye(2), "shape"),
        (np.full((3, 3), np.nan), "finite"),
    ],
)
def test_a_bad_curvature_is_named_and_nothing_is_learned(curvature, message):
    learner = curved()
    with pytest.raises(hr.InputError, match=message):
        learner.run(GRADIENTS[:2], curvatures=[1.0, curvature])
    assert_allclose(learner.predict(), START)


def test_pairings_without_a_guarantee_are_refused():
    with pytest.raises(hr.InputError, match="positive definite"):
        cx.Gaussian(2, covariance=np.ones((2, 2)))
    with pytest.raises(hr.InputError, match="constant rate"):
        cx.ExponentialWeights(cx.Gaussian(DIM, covariance=COVARIANCE), rate=cx.Decreasing())
    with pytest.raises(hr.InputError, match="needs the surrogate Linear"):
        cx.ExponentialWeights(cx.Gaussian(DIM), cx.Quadratic(1), lambda t: 1 / t)
    with pytest.raises(hr.InputError, match="only the surrogate MatrixCurvature"):
        cx.GradientDescent(DIM).update(GRADIENTS[0], np.eye(DIM))


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize("prior", [cx.Gaussian(DIM), cx.Bernoulli(DIM)], ids=["Gauss", "Bernoulli"])
def test_a_schedule_plays_as_the_built_in_rate(prior, lazy):
    own, built_in = (
        cx.ExponentialWeights(prior, rate=rate, domain=Box(0.1, 0.9), lazy=lazy)
        for rate in (lambda t: 0.5 / t**0.5, cx.Decreasing(0.5))
    )
    assert_allclose(own.run(GRADIENTS).points, built_in.run(GRADIENTS).points, atol=1e-12)
    assert own.regret_bound([0.2] * DIM) == pytest.approx(built_in.regret_bound([0.2] * DIM))


def test_a_rate_that_rises_is_refused():
    learner = cx.ExponentialWeights(cx.Gaussian(DIM), rate=lambda t: 1 + (t > 5))
    with pytest.raises(hr.InputError, match="round 6"):
        learner.run(GRADIENTS)
    assert not learner.predict().any()


def test_the_regret_of_ridge_is_on_the_squared_errors():
    learner, u, regret = cx.OnlineRidge(DIM), np.array([1, -2, 0.5]), 0.0
    for x in GRADIENTS:
        error = learner.predict(x) @ x - u @ x
        learner.update(2 * error * x)
        regret += error**2
    assert learner.regret(u) == pytest.approx(regret)
    assert regret <= learner.regret_bound(u)
