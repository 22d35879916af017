"""Each learner plays what its textbook form does."""

import numpy as np
import pytest
import textbook as tb
from scipy import integrate, special

import hedgerow as hr
from hedgerow import convex as cx
from hedgerow.domains import Box, L1Ball, L2Ball, Simplex, Slab

rng = np.random.default_rng(0)
G = np.clip(rng.normal([0.15, -0.1, 0.02], 0.25, (120, 3)), -0.57, 0.57)
JUMPING = G * np.repeat([1e-3, 1, 1.5, 300], 30)[:, None]
T = np.arange(1, 121)
SQUARES = np.cumsum(G**2, axis=0)
X = rng.normal(size=(120, 3))
Y = X @ [1.0, -2.0, 0.5] + rng.normal(size=120)


def same(learner, expected, gradients=G, contexts=None):
    points = learner.run(gradients, contexts).points
    np.testing.assert_allclose(points, expected, rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize(
    ("rate", "steps"),
    [(0.3, 0.3 + 0 * T), (cx.Decreasing(2), 2 / T**0.5), (None, np.sqrt(2 / SQUARES.sum(axis=1)))],
)
def test_gradient_descent(rate, steps):
    same(cx.GradientDescent(3, rate, L2Ball()), tb.gradient_descent(G, steps))


def test_lazy_gradient_descent():
    expected = [tb.onto_ball(0.1 - total / t**0.5) for t, total in enumerate(tb.before(G), 1)]
    same(cx.GradientDescent(3, cx.Decreasing(), L2Ball(), lazy=True, start=0.1), expected)


@pytest.mark.parametrize("penalty", [0, 2])
def test_strongly_convex_descent(penalty):
    expected = tb.gradient_descent(G, 1 / (penalty + 0.1 * T))
    same(cx.StronglyConvexDescent(3, 0.1, penalty, L2Ball()), expected)


def test_adagrad():
    def step(project):
        return lambda t, w, g: project(w - 0.7 * g / SQUARES[t - 1] ** 0.5, SQUARES[t - 1] ** 0.5)

    same(cx.AdaGrad(3, 0.7, Box()), tb.played(step(lambda v, _: v.clip(-1, 1)), [0, 0, 0], G))
    on_ball = step(lambda v, weights: tb.onto_ball(v, 1, np.diag(weights)))
    same(cx.AdaGrad(3, 0.7, L2Ball()), tb.played(on_ball, [0, 0, 0], G))


def test_exponentiated_gradient():
    prior = [0.2, 0.3, 0.5]
    same(
        cx.ExponentiatedGradient(3, cx.Decreasing(), prior),
        tb.exponentiated_gradient(G, T**-0.5, prior),
    )
    same(cx.ExponentiatedGradientPlusMinus(3, 2.0, 0.1), tb.plus_minus(G, 0.1, 2.0))
    normalised = cx.MirrorDescent(3, cx.Poisson(3, prior), 0.4, Simplex())
    same(normalised, tb.exponentiated_gradient(G, 0.4 + 0 * T, prior))


@pytest.mark.parametrize(
    ("prior", "start", "step"),
    [
        (cx.Poisson(3, 0.6), 0.6, lambda w, g: w * np.exp(-g)),
        (cx.Bernoulli(3, 0.6), 0.6, lambda w, g: special.expit(special.logit(w) - g)),
        (cx.Gamma(3, 0.6), 0.6, lambda w, g: 1 / (1 / w + g / 0.6)),
    ],
)
def test_mirror_descent(prior, start, step):
    expected = tb.played(lambda t, w, g: step(w, 0.3 * g).clip(0.2, 0.8), [start] * 3, G)
    same(cx.MirrorDescent(3, prior, 0.3, Box(0.2, 0.8)), expected)


def test_a_users_cumulant_equals_the_built_in_one():
    own = cx.Cumulant(3, lambda b: np.exp(b).sum(), np.exp)
    learners = [cx.MirrorDescent(3, prior, cx.Decreasing(0.3)) for prior in (own, cx.Poisson(3))]
    same(learners[0], learners[1].run(G).points)
    assert learners[0].regret_bound([0.5, 2, 1]) == pytest.approx(
        learners[1].regret_bound([0.5, 2, 1])
    )


@pytest.mark.parametrize(
    ("prior", "divergence"),
    [
        (cx.Gaussian(3, 0.2, 2.0), lambda u, w: (u - w) ** 2 / 4),
        (cx.Poisson(3), special.kl_div),
        (cx.Bernoulli(3), lambda u, w: special.rel_entr(u, w) + special.rel_entr(1 - u, 1 - w)),
        (cx.Gamma(3, 2.0), lambda u, w: 2 * (u / w - 1 - np.log(u / w))),
        (cx.Categorical(3), special.rel_entr),
    ],
)
@pytest.mark.parametrize("lazy", [False, True])
def test_the_bound_exceeds_the_regret_by_the_last_divergence(prior, divergence, lazy):
    learner, u = cx.ExponentialWeights(prior, rate=0.05, lazy=lazy), np.array([0.2, 0.5, 0.3])
    learner.run(G)
    slack = learner.regret_bound(u) - learner.regret(u)
    assert slack == pytest.approx(divergence(u, learner.predict()).sum() / 0.05)


@pytest.mark.parametrize(("lazy", "kept"), [(False, 1), (True, 1), (False, 0.9)])
def test_online_newton_step(lazy, kept):
    expected = tb.newton_step(G, 0.5, 2.0, lambda v, metric: tb.onto_ball(v, 1, metric), lazy, kept)
    same(cx.OnlineNewtonStep(3, 0.5, 2.0, L2Ball(), lazy, kept), expected)


@pytest.mark.parametrize("domain", [Box(), Simplex(), L1Ball()])
def test_matrix_learners_on_polytopes(domain):
    same(cx.OnlineNewtonStep(3, 0.5, 2.0, domain), tb.newton_step(G, 0.5, 2.0, domain.project))

    def span(w, g):
        return max(domain.support(g) - g @ w, domain.support(-g) + g @ w)

    expected = tb.metagrad(G[:50], 2.0, domain.project, span)
    same(cx.MetaGrad(3, 2.0, domain), expected, G[:50])
    same(cx.MetaGradSketch(3, 4, 2.0, domain), expected, G[:50])


@pytest.mark.parametrize(("recipe", "forward"), [(cx.OnlineRidge, 0), (cx.VovkAzouryWarmuth, 1)])
def test_regression(recipe, forward):
    learner, predictions, u = recipe(3, penalty=2.0), [], np.array([1.0, -2.0, 0.0])
    for x, y in zip(X, Y, strict=True):
        predictions.append(learner.predict(x) @ x)
        learner.update(2 * (predictions[-1] - y) * x)
    np.testing.assert_allclose(predictions, tb.ridge(X, Y, 2.0, forward), atol=1e-10)
    leverage = [
        x @ np.linalg.solve(2 * np.eye(3) + X[: t + 1].T @ X[: t + 1], x) for t, x in enumerate(X)
    ]
    errors = Y if forward else Y - predictions
    assert learner.regret_bound(u) == pytest.approx(2 * u @ u + errors**2 @ leverage)
    assert ((Y - predictions) ** 2 - (Y - X @ u) ** 2).sum() <= learner.regret_bound(u)
    np.testing.assert_allclose(
        learner.posterior().covariance, np.linalg.inv(4 * np.eye(3) + 2 * X.T @ X)
    )


def test_the_universal_portfolio_of_two_assets_is_covers_integral():
    relatives = np.exp(G[:15, :2] * 3)

    def mass(t, power):
        def wealth(share):
            return share**power * np.prod(relatives[:t] @ [share, 1 - share])

        return integrate.quad(wealth, 0, 1, weight="alg", wvar=(-0.5, -0.5))[0]

    shares = np.array([mass(t, 1) / mass(t, 0) for t in range(15)])
    same(cx.UniversalPortfolio(2, atoms=8), np.column_stack([shares, 1 - shares]), -relatives)


def test_the_universal_portfolios_bound_is_attained_when_one_asset_always_wins():
    learner = cx.UniversalPortfolio(2, atoms=20)
    regret = -np.log(learner.run([[-1.0, 0.0]] * 30).points[:, 0]).sum()
    assert regret == pytest.approx(special.betaln(0.5, 0.5) - special.betaln(30.5, 0.5))
    assert learner.regret_bound([1, 0]) == pytest.approx(regret)


def test_atoms_under_the_loss_itself():
    atoms = np.linspace(0, 1, 11)[:, None]
    learner, outcomes, total = cx.ExponentialWeights(cx.Atoms(atoms), rate=0.5), G[:, 0] % 1, 0.0
    for y in outcomes:
        total += (learner.predict()[0] - y) ** 2
        learner.update(lambda points, y=y: (points[:, 0] - y) ** 2)
    losses = ((atoms - outcomes) ** 2).sum(axis=1)
    np.testing.assert_allclose(learner.posterior().weights, special.softmax(-0.5 * losses))
    assert (
        total - losses.min()
        <= learner.regret_bound(atoms[losses.argmin()])
        == pytest.approx(2 * np.log(11))
    )
    assert learner.regret_bound([0.123]) == np.inf


def test_betting():
    same(cx.KT(3, 7.0), tb.kt(G), 7 * G)
    same(cx.COCOB(3, 7.0), tb.cocob(G), 7 * G)
    same(cx.COCOB(3, None), tb.cocob_backprop(JUMPING), JUMPING)
    same(cx.ONSBetting(3, 7.0), tb.ons_betting(G), 7 * G)


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("gradients", [JUMPING, np.abs(JUMPING) + 0.5], ids=["mixed", "one-sided"])
def test_freegrad(restarts, gradients):
    hints = np.maximum.accumulate(np.linalg.norm(gradients, axis=1))
    expected = tb.with_hints(tb.FreeRange(3, restarts), gradients, hints)
    same(cx.FreeGrad(3, hints=True, restarts=restarts), expected, gradients, hints)
    expected = tb.without_hints(tb.FreeRange(3, restarts), gradients)
    same(cx.FreeGrad(3, restarts=restarts), expected, gradients)
    columns = gradients.T[:, :, None]
    expected = np.hstack([tb.without_hints(tb.FreeRange(1, restarts), g) for g in columns])
    same(cx.FreeGrad(3, diagonal=True, restarts=restarts), expected, gradients)
    expected = np.hstack([tb.with_hints(tb.FreeRange(1, restarts), g, hints) for g in columns])
    same(cx.FreeGrad(3, diagonal=True, hints=True, restarts=restarts), expected, gradients, hints)


@pytest.mark.parametrize("gradients", [G, np.abs(G) + 0.5], ids=["mixed", "one-sided"])
def test_matrix_freegrad(gradients):
    hints = np.maximum.accumulate(np.linalg.norm(gradients, axis=1))
    expected = tb.with_hints(tb.MatrixFreeGrad(3), gradients, hints)
    same(cx.MatrixFreeGrad(3, hints=True), expected, gradients, hints)
    same(cx.MatrixFreeGrad(3), tb.without_hints(tb.MatrixFreeGrad(3), gradients), gradients)


def test_metagrad_on_a_ball_and_a_sketch_that_discards_nothing():
    wide = np.hstack([JUMPING, JUMPING[::-1] / 100, G, G**2])
    expected = tb.metagrad(
        wide, 2.0, lambda v, H: tb.onto_ball(v, 1, H), lambda w, g: np.linalg.norm(g) + abs(g @ w)
    )
    same(cx.MetaGrad(12, 2.0, L2Ball()), expected, wide)
    same(cx.MetaGradSketch(12, 13, 2.0, L2Ball()), expected, wide)


@pytest.mark.parametrize(
    ("learner", "loss", "last"),
    [
        (cx.MetaGrad(3, 1.0, Slab(1)), 27.8961069905, [0.392166963, 0.843958666, 0.152198388]),
        (
            cx.MetaGradSketch(3, 2, 1.0, Slab(1)),
            27.8064836517,
            [0.394947485, 0.879918304, 0.159079749],
        ),
        (
            cx.MetaGradCoordinate(3, 0.5, Box(-1.5, 1.5)),
            64.0900985919,
            [0.177286030, 0.203138513, 0.003123300],
        ),
    ],
)
def test_metagrad_gives_its_authors_values(learner, loss, last):
    total = 0.0
    for t in range(1, 101):
        x, y = np.array([1, np.sin(t), np.cos(2 * t)]), 0.5 + np.sin(t) + 0.3 * np.sin(5 * t)
        w = learner.predict(x if learner.context else None)
        total += (x @ w - y) ** 2
        learner.update(2 * (1 if t <= 50 else 1000) * (x @ w - y) * x)
    assert total == pytest.approx(loss, abs=1e-9)
    np.testing.assert_allclose(w, last, atol=1e-9)


def test_magnitude_and_direction_split_the_regret_exactly():
    magnitude, direction = cx.ONSBetting(), cx.GradientDescent(3, domain=L2Ball())
    learner, u = cx.MagnitudeDirection(3, magnitude, direction), np.array([-3.0, 0.0, 4.0])
    learner.run(G)
    assert learner.regret(u) == pytest.approx(magnitude.regret([5]) + 5 * direction.regret(u / 5))


def test_the_constraint_reduction_only_raises_the_inner_regret():
    inner = cx.KT(3)
    learner = cx.Constrained(inner, Simplex())
    learner.run(G)
    assert all(learner.regret(u) <= inner.regret(u) for u in np.eye(3))


@pytest.mark.parametrize(
    ("method", "options", "learner"),
    [
        ("gradientdescent", {}, cx.GradientDescent(4)),
        ("gradientdescent", {"rate": 0.01}, cx.GradientDescent(4, 0.01)),
        ("adagrad", {}, cx.AdaGrad(4)),
        ("cocob", {}, cx.COCOB(4, None)),
        ("freegrad", {}, cx.FreeGrad(4, diagonal=True)),
        ("ridge", {"forgetting": 0.95}, cx.OnlineRidge(4, forgetting=0.95)),
        ("vaw", {}, cx.VovkAzouryWarmuth(4)),
        ("ons", {"curvature": 0.1}, cx.OnlineNewtonStep(4, 0.1)),
        ("metagrad", {"width": 3}, cx.MetaGrad(4, 1.0, Slab(3))),
        ("metagradsketch", {"width": 3, "sketch": 2}, cx.MetaGradSketch(4, 2, 1.0, Slab(3))),
        ("metagradcoordinate", {}, cx.MetaGradCoordinate(4, 1.0, Box(-3, 3))),
    ],
)
def test_a_method_of_learn_is_its_convex_learner(method, options, learner):
    predictions = []
    for x, y in zip(np.column_stack([np.ones(120), X]), Y, strict=True):
        predictions.append(learner.predict(x if learner.context else None) @ x)
        learner.update(2 * (predictions[-1] - y) * x)
    result = hr.learn(X, Y, method=method, options=options)
    np.testing.assert_allclose(result.predictions, predictions, atol=1e-9)
    last = learner.predict(np.zeros(4) if learner.context else None)
    np.testing.assert_allclose([result.intercept, *result.coefficients.values()], last, atol=1e-9)
    if result.certificate.no_guarantee is None:
        assert result.certificate.theorem == pytest.approx(learner.regret_bound(last))
