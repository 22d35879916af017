"""What every convex learner must do. The suite finds the learners itself."""

import copy
import inspect
import pickle
from functools import partial

import numpy as np
import pytest
from convex_extremes import trial
from metagrad import load, optimum, regrets

import hedgerow as hr
from hedgerow import convex as cx
from hedgerow.domains import Box, L1Ball, L2Ball, Simplex, Slab, Space

DIM = 3
BY_SIZE = {
    name: kind
    for name, kind in vars(cx).items()
    if inspect.isclass(kind) and issubclass(kind, cx.ConvexLearner) and not inspect.isabstract(kind)
    if next(iter(inspect.signature(kind).parameters)) == "dim"
}


class OwnKT(cx.KT):
    """A class from outside the package makes a reduction run as plain Python."""


LEARNERS = BY_SIZE | {
    "lazy descent": partial(cx.GradientDescent, domain=L1Ball(), lazy=True),
    "descent on a slab": partial(cx.GradientDescent, rate=cx.Decreasing(), domain=Slab(2)),
    "AdaGrad on a simplex": partial(cx.AdaGrad, domain=Simplex()),
    "lazy Bernoulli": lambda dim: cx.MirrorDescent(dim, cx.Bernoulli(dim), lazy=True),
    "Gamma": lambda dim: cx.MirrorDescent(dim, cx.Gamma(dim), cx.Decreasing(0.2), Box(0.1, 2)),
    "Newton on a box": partial(cx.OnlineNewtonStep, curvature=0.2, domain=Box()),
    "forgetful Newton": partial(cx.OnlineNewtonStep, domain=L2Ball(), forgetting=0.95),
    "MetaGrad on a slab": partial(cx.MetaGrad, domain=Slab(2)),
    "small sketch": partial(cx.MetaGradSketch, sketch=1),
    "diagonal FreeGrad": partial(cx.FreeGrad, diagonal=True),
    "hinted FreeGrad": partial(cx.FreeGrad, hints=True, restarts=False),
    "hinted matrix": partial(cx.MatrixFreeGrad, hints=True),
    "MetaGrad on a simplex": partial(cx.MetaGrad, domain=Simplex()),
    "sketch on an L1 ball": partial(cx.MetaGradSketch, sketch=2, domain=L1Ball(0.5)),
    "from parts": lambda dim: cx.ExponentialWeights(
        cx.Gaussian(dim, [0.1] * dim), cx.Quadratic(0.5), 2.0, Box(-np.arange(1, dim + 1), 0.5)
    ),
    "lazy strongly convex": lambda dim: cx.ExponentialWeights(
        cx.Gaussian(dim, 0.3), cx.StronglyConvex(0.2), 2.0, Box(), lazy=True
    ),
    "correlated prior": lambda dim: cx.ExponentialWeights(
        cx.Gaussian(dim, covariance=np.eye(dim) + 2), cx.Quadratic(0.5), domain=Box()
    ),
    "correlated descent": lambda dim: cx.ExponentialWeights(
        cx.Gaussian(dim, covariance=np.eye(dim) + 2), rate=0.1, domain=Slab(2)
    ),
    "twice wrapped": lambda dim: cx.MagnitudeDirection(
        dim, cx.KT(1), cx.Constrained(cx.KT(dim), L2Ball())
    ),
    "wrapped in Python": lambda dim: cx.Constrained(OwnKT(dim), L1Ball()),
    "constrained": lambda dim: cx.Constrained(cx.KT(dim), L1Ball()),
}
each_learner = pytest.mark.parametrize("name", LEARNERS)


def contexts_for(learner, gradients):
    if learner.context == "hint":
        return np.ones(len(gradients))
    return 1.5 * gradients if learner.context else None


def sequence(learner, kind, rounds=150, seed=0):
    """Play a hard sequence of gradients of length at most 1; return them and the points."""
    rng, gradients, points = np.random.default_rng(seed), [], []
    for t in range(rounds):
        g = rng.normal(size=DIM) + {"biased": 2, "switching": 2 * (-1) ** (t // 40)}.get(kind, 0)
        g *= {"growing": (t + 1) / rounds, "jumping": 0.001 if t < 99 else 1}.get(kind, 1)
        g = g / max(1, np.linalg.norm(g)) * (t % 17 != 0)
        if isinstance(learner, cx.UniversalPortfolio):
            g = -abs(g) / 2 - 0.01
        w = learner.predict(contexts_for(learner, g[None])[0] if learner.context else None)
        if kind == "adaptive" and not isinstance(learner, cx.UniversalPortfolio):
            g *= 1 if g @ w >= 0 else -1
        learner.update(g)
        gradients.append(g)
        points.append(w)
    return np.array(gradients), np.array(points)


def true_regret(learner, gradients, points, u, kept):
    """Return the regret on the least curved losses that the learner's guarantee covers."""
    surrogate, linear = getattr(learner, "surrogate", None), ((points - u) * gradients).sum(axis=1)
    if isinstance(surrogate, cx.LogWealth):
        return np.log((gradients @ u) / (gradients * points).sum(axis=1)).sum()
    if isinstance(surrogate, cx.StronglyConvex):
        linear = linear - surrogate.strength * ((points - u) ** 2).sum(axis=1) / 2
    if isinstance(surrogate, cx.Quadratic):
        linear = linear - surrogate.curvature * linear**2 / 2
    if isinstance(surrogate, cx.SquaredLoss):
        linear = linear - (1.5 * linear) ** 2
    return linear @ kept ** np.arange(len(linear))[::-1]


@each_learner
@pytest.mark.parametrize(
    "kind", ["random", "biased", "switching", "adaptive", "growing", "jumping"]
)
def test_the_bound_holds(name, kind):
    learner = LEARNERS[name](DIM)
    gradients, points = sequence(learner, kind)
    domain, worst = learner.domain, -gradients.sum(axis=0) / np.linalg.norm(gradients.sum(axis=0))
    if isinstance(domain, Slab):
        domain = L2Ball()
    elif isinstance(learner, cx.UniversalPortfolio):
        domain = Simplex()
    elif isinstance(learner, cx.MirrorDescent) and domain == Space():
        domain = Box(0.01, 0.99)
    for size in (0, 0.1, 1, 30):
        u = domain.project(size * worst)
        regret = true_regret(learner, gradients, points, u, 0.95 if "forgetful" in name else 1.0)
        assert regret - 1e-9 <= learner.regret_bound(u) < np.inf
        linear = ((points - u) * gradients).sum()
        expected = linear if isinstance(learner, cx.UniversalPortfolio) else regret
        assert learner.regret(u) == pytest.approx(expected)
    if not isinstance(learner.domain, Slab):
        assert all(learner.domain.contains(w) for w in points)


@each_learner
def test_batches_steps_and_copies_agree(name):
    gradients, points = sequence(LEARNERS[name](DIM), "switching", 60)
    learner, played = LEARNERS[name](DIM), []
    for part in np.split(gradients, [0, 1, 25]):
        learner.predict(np.full(DIM, 50.0) if learner.context else None)  # It must leave no trace.
        learner = copy.deepcopy(pickle.loads(pickle.dumps(learner)))
        played.append(learner.run(part, contexts_for(learner, part)).points)
    np.testing.assert_allclose(np.vstack(played), points, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("name", BY_SIZE)
def test_the_bound_holds_to_the_last_digit_under_extreme_settings(name):
    played = 0
    for seed in range(150):
        try:
            learner, options, gradients, points, rivals = trial(BY_SIZE[name], seed)
        except cx.DivergenceError:
            continue
        except hr.InputError as error:
            if "lower the rate" in str(error):
                continue
            raise
        played += 1
        for u in rivals:
            with np.errstate(all="ignore"):
                regret = true_regret(learner, gradients, points, u, options.get("forgetting", 1.0))
            if not isinstance(learner, cx.UniversalPortfolio):
                regret = max(regret, learner.regret(u))
            assert np.nan_to_num(regret) <= learner.regret_bound(u), seed
    assert played > 75


@each_learner
@pytest.mark.parametrize("file", ["state.json", "state"])
def test_a_saved_learner_resumes_even_between_predict_and_update(name, file, tmp_path):
    learner = LEARNERS[name](DIM)
    gradients, _ = sequence(learner, "switching", 60)
    contexts = contexts_for(learner, gradients)
    learner.predict(None if contexts is None else contexts[1])
    learner.save(tmp_path / file)
    twins = [type(learner).load(tmp_path / file), copy.copy(learner)]
    twins[0].save(tmp_path / file)
    learner.update(gradients[1])
    expected = learner.run(gradients, contexts).points
    for twin in twins:
        twin.update(gradients[1])
        np.testing.assert_array_equal(twin.run(gradients, contexts).points, expected)
        u = expected[-1]
        assert (twin.regret(u), twin.regret_bound(u)) == (
            learner.regret(u),
            learner.regret_bound(u),
        )


def test_a_reduction_plays_alike_compiled_and_in_python():
    twins = LEARNERS["constrained"](DIM), LEARNERS["wrapped in Python"](DIM)
    assert [twin.compiled for twin in twins] == [True, False]
    np.testing.assert_allclose(*(sequence(twin, "biased")[1] for twin in twins), atol=1e-12)


def test_a_gradient_that_one_wrapped_learner_refuses_is_learned_by_neither():
    learner = LEARNERS["twice wrapped"](DIM)
    gradients, _ = sequence(learner, "biased", 20)
    twin = copy.copy(learner)
    with pytest.raises(hr.InputError, match="gradient_bound"):
        learner.update(5 * np.cross(learner.predict(), [1, 0, 0]) / np.abs(learner.predict()).min())
    np.testing.assert_array_equal(learner.run(gradients).points, twin.run(gradients).points)
    assert learner.regret_bound([1, 2, 3]) == twin.regret_bound([1, 2, 3])


def test_a_learner_that_holds_code_is_not_saved(tmp_path):
    class Mine:
        dim = 1

    entropy = cx.Cumulant(1, lambda b: np.exp(b).sum(), np.exp)
    for learner in (cx.MirrorDescent(1, entropy), cx.Constrained(Mine(), Box())):
        with pytest.raises(hr.StateError, match="holds only data"):
            learner.save(tmp_path / "state")
    assert not list(tmp_path.iterdir())


@each_learner
def test_bad_gradients_change_nothing(name):
    learner = LEARNERS[name](DIM)
    gradients, _ = sequence(learner, "random", 20)
    contexts, twin = contexts_for(learner, gradients), copy.deepcopy(learner)
    spoilt = gradients.copy()
    spoilt[7, 1] = np.nan
    with pytest.raises(hr.InputError, match="row 7"):
        learner.run(spoilt, contexts)
    learner.predict(None if contexts is None else contexts[0])
    for bad in (spoilt[7], np.full(DIM, np.inf), [0.1] * (DIM + 1), 0.1, "text"):
        with pytest.raises(hr.InputError):
            learner.update(bad)
    np.testing.assert_array_equal(*(one.run(gradients, contexts).points for one in (learner, twin)))
    assert np.isfinite(
        LEARNERS[name](DIM).regret_bound(
            learner.domain.project([0.3] * DIM) if not learner.context else [0.3] * DIM
        )
    )


@pytest.mark.parametrize(
    "name",
    [
        "GradientDescent",
        "AdaGrad",
        "ExponentiatedGradient",
        "MetaGrad",
        "MetaGradCoordinate",
        "FreeGrad",
        "diagonal FreeGrad",
        "MatrixFreeGrad",
    ],
)
@pytest.mark.parametrize("unit", [2.0**-300, 2.0**300])
def test_scale_free_learners_ignore_the_unit(name, unit):
    gradients, points = sequence(LEARNERS[name](DIM), "jumping")
    np.testing.assert_allclose(LEARNERS[name](DIM).run(gradients * unit).points, points, atol=1e-12)


@pytest.mark.parametrize(
    "name", sorted(BY_SIZE.keys() - {"UniversalPortfolio", "MagnitudeDirection"})
)
def test_one_sided_gradients_never_overflow_silently(name):
    learner, gradients = LEARNERS[name](DIM), np.full((100_000, DIM), -0.57)
    if name in ("KT", "COCOB", "ONSBetting", "MirrorDescent"):
        with pytest.raises(cx.DivergenceError, match="Constrained"):
            learner.run(gradients)
    else:
        points = learner.run(gradients, contexts_for(learner, gradients)).points
        assert np.isfinite(points).all()
        assert np.isfinite(learner.regret_bound(points[-1]))


def test_hinted_freegrad_reports_its_divergence_at_the_next_prediction():
    learner = cx.FreeGrad(1, hints=True)
    with pytest.raises(cx.DivergenceError):
        [learner.update(-1.0 + 0 * learner.predict(1.0)) for _ in range(5000)]


def test_rank_one_updates_survive_scales_from_1_to_1e8():
    rng = np.random.default_rng(0)
    turn = np.linalg.qr(rng.normal(size=(5, 5)))[0]
    X = rng.normal(size=(200_000, 5)) * 100.0 ** np.arange(5) @ turn
    y = X @ np.ones(5) + rng.normal(size=len(X))
    assert hr.learn(X, y, method="ridge").losses[100_000:].mean() == pytest.approx(1, abs=0.05)
    unturned = hr.learn(X @ turn.T, y)
    assert unturned.losses[100_000:].mean() == pytest.approx(1, abs=0.05)


def test_forgetting_does_not_wind_up_in_a_direction_that_the_data_miss():
    learner, X = (
        cx.OnlineRidge(3, forgetting=0.99),
        np.random.default_rng(0).normal(size=(50_000, 3)),
    )
    X[:, 2] = 0
    learner.run(X, X)
    assert learner.posterior().variance[2] == pytest.approx(0.5, rel=0.05)


@pytest.mark.parametrize(
    "name",
    [
        "GradientDescent",
        "ExponentiatedGradient",
        "ExponentiatedGradientPlusMinus",
        "Gamma",
        "MirrorDescent",
        "lazy Bernoulli",
        "OnlineNewtonStep",
        "UniversalPortfolio",
        "StronglyConvexDescent",
    ],
)
def test_samples_match_the_posterior(name):
    learner = LEARNERS[name](DIM)
    sequence(learner, "random", 10)
    posterior = learner.posterior()
    draws = posterior.sample(40_000, seed=0)
    np.testing.assert_allclose(posterior.mean, learner.predict())
    assert (
        abs(draws.mean(axis=0) - posterior.mean) < 4 * np.sqrt(posterior.variance / 40_000)
    ).all()
    np.testing.assert_allclose(draws.var(axis=0), posterior.variance, rtol=0.08)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: cx.ExponentialWeights(cx.Poisson(2), cx.Quadratic(1)), "no closed form"),
        (
            lambda: cx.ExponentialWeights(cx.Gaussian(2), cx.Quadratic(1), cx.Decreasing()),
            "constant rate",
        ),
        (lambda: cx.ExponentialWeights(cx.Gaussian(2), forgetting=0.9), "forgetting needs"),
        (lambda: cx.MirrorDescent(2, domain=L2Ball()), "no known projection"),
        (lambda: cx.MirrorDescent(1, cx.Gamma(1), 1.0).update([-1.0]), "lower the rate"),
        (lambda: cx.MetaGrad(2, domain=Space()), "must be a slab, or bounded"),
        (lambda: cx.MetaGrad(10**5), "dim must be"),
        (lambda: cx.MetaGrad(2, domain=Slab()).run([[1, 0]], [[1, 1]]), "multiple of the features"),
        (lambda: cx.OnlineRidge(2).predict(), "each round's features"),
        (lambda: cx.OnlineRidge(1).predict(np.array([np.nan])), "features must be finite"),
        (lambda: cx.OnlineRidge(1).run([1, 1], [1, np.inf]), "features in row 1 must be finite"),
        (lambda: cx.MetaGradSketch(10**5, domain=Box()), "at most 2,000"),
        (lambda: cx.KT(2).update([1, 1]), "gradient_bound"),
        (lambda: cx.FreeGrad(1, hints=True).run([2.0], [1.0]), "within the hint"),
        (lambda: cx.UniversalPortfolio(2).update([1, 1]), "negative multiple"),
        (lambda: cx.Constrained(cx.OnlineNewtonStep(2), Box()), "cannot be wrapped"),
    ],
)
def test_what_voids_a_guarantee_is_refused(attempt, message):
    with pytest.raises(hr.InputError, match=message):
        attempt()


def test_there_is_no_bound_outside_the_domain():
    learner = cx.MetaGrad(2)
    learner.update([1.0, 0.0])
    assert learner.regret_bound([1, 1]) == np.inf


@pytest.mark.parametrize(
    ("loss", "expected"),
    [
        ("logistic", [155.00, 246.54, 375.82, 30.30, 34.51, 31.57, 31.46]),
        ("hinge", [147.67, 217.33, 329.30, 35.31, None, None, 35.19]),
    ],
)
def test_the_metagrad_experiment_on_heart(shared, loss, expected):
    X, y = load(shared / "data" / "supervised" / "heart_scale.libsvm")
    found = regrets(X, y, loss, optimum(X, y, loss))
    names = ["OGDt", "OGDnorm", "AdaGrad", "Coordinate", "Sketch 2", "Sketch 11", "Full"]
    expected = {name: regret for name, regret in zip(names, expected, strict=True) if regret}
    assert {name: found[name] for name in expected} == pytest.approx(expected, abs=0.005)
