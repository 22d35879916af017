"""Each learner against the closed forms of its paper, and what is special to it."""

import copy
import math

import literal
import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.integrate import quad
from scipy.optimize import brentq
from scipy.special import logsumexp

from hedgerow import InputError, experts
from hedgerow.experts import Muscada

T, K = 400, 6
KL = math.log(K)


@pytest.fixture(params=["random", "easy", "switching"])
def losses(request):
    rng = np.random.default_rng(3)
    if request.param == "switching":
        return 1.0 * (np.arange(K) != np.arange(T)[:, None] // 50 % 3)
    return 1.0 * (
        rng.random((T, K)) < (0.5 if request.param == "random" else np.linspace(0.1, 0.9, K))
    )


def played(learner, losses):
    """Return the learner after the run, and each expert's summed squared regrets."""
    return learner, ((learner.run(losses).losses[:, None] - losses) ** 2).sum(axis=0)


@pytest.mark.parametrize(
    "kind",
    [
        "Hedge",
        "AdaHedge",
        "Squint",
        "GridSquint",
        "ConjugateSquint",
        "CVSquint",
        "IProd",
        "CoinBetting",
        "Muscada",
        "ComponentSquint",
        "ComponentIProd",
        "AggregatingAlgorithm",
    ],
)
def test_the_potential_never_increases(kind, losses):
    learner, potentials = getattr(experts, kind)(K), []
    for loss in losses[:120]:
        learner.update(loss)
        potentials.append(learner.potential())
    assert np.diff(potentials).max() <= 1e-10
    if kind in ("IProd", "AggregatingAlgorithm"):
        assert_allclose(potentials, 0, atol=1e-12)
    else:
        assert kind == "AdaHedge" or potentials[-1] < -1e-6


def test_bounds_are_below_the_papers_closed_forms(losses):
    assert played(experts.Hedge(K), losses)[0].regret_bound().max() <= math.sqrt(T * KL)
    coin = played(experts.CoinBetting(K), losses)[0]
    assert coin.regret_bound().max() <= math.sqrt(T * (2 * KL + math.log(4 * T)))
    coin = played(experts.CoinBetting(K, horizon=T), losses)[0]
    assert coin.regret_bound().max() <= math.sqrt(3 * T * (KL + 3))
    for kind in (experts.IProd, experts.GridSquint):
        learner, v = played(kind(K, horizon=T), losses)
        a = KL + math.log(5)
        assert (learner.regret_bound() <= np.maximum(3 * np.sqrt(v * a / 2), 4 * a)).all()
    learner, v = played(experts.CVSquint(K), losses)
    a = KL + np.log(np.log(np.sqrt(2 * np.maximum(v, 8))) ** 2 / math.log(2))
    assert (
        learner.regret_bound() <= np.maximum(np.sqrt(2 * v) * (1 + np.sqrt(2 * a)), 5 * KL + 4)
    ).all()
    learner, v = played(experts.ConjugateSquint(K), losses)
    a = 0.5 + np.maximum(np.log(np.sqrt(2 * v) * K / 2), 0)
    assert (
        learner.regret_bound() <= np.maximum(2 * np.sqrt(v * a), 5 * (KL + math.log(5) / 2))
    ).all()
    learner = experts.AdaHedge(K)
    run = learner.run(losses)
    u = (run.weights * (run.losses[:, None] - losses) ** 2).sum()
    assert learner.regret_bound().max() <= 2 * math.sqrt(u * KL) + 2 + 4 / 3 * KL


def test_the_grid_bound_is_the_root_of_the_mixture(losses):
    learner, variances = played(experts.GridSquint(K), losses)
    eta = literal.HALVING

    def excess(r, v):
        return logsumexp(eta * r - eta**2 * v) - math.log(len(eta)) - KL

    assert_allclose(learner.regret_bound(), [brentq(excess, 0, 1e4, (v,)) for v in variances], 1e-8)


@pytest.mark.parametrize("horizon", [None, 50])
def test_coin_betting_is_the_reduction_under_a_beta_prior(horizon):
    learner, t, shape = experts.CoinBetting(K, horizon=horizon), 30, (horizon or 0) / 4 + 0.5
    learner.run(np.random.default_rng(0).random((t, K)))
    x = learner.regret_bound()[0]
    wealth = mpmath.quad(
        lambda p: 2**t * p ** ((t + x) / 2 + shape - 1) * (1 - p) ** ((t - x) / 2 + shape - 1),
        mpmath.linspace(0, 1, 9),
    )
    assert float(wealth / mpmath.beta(shape, shape)) == pytest.approx(K, rel=1e-9)


@pytest.mark.parametrize(
    ("learner", "density"),
    [
        (experts.ConjugateSquint(K, a=2, b=5), lambda eta: math.exp(2 * eta - 5 * eta**2)),
        (experts.CVSquint(K), lambda eta: 1 / (eta * math.log(eta) ** 2)),
    ],
)
def test_the_quadrature_plays_the_continuous_priors_weights(learner, density, losses):
    learner, variances = played(copy.deepcopy(learner), losses)

    def mass(r, v):
        return quad(lambda x: x * density(x) * math.exp(x * r - x * x * v), 0, 0.5, points=[0.01])[
            0
        ]

    masses = np.array(list(map(mass, learner.regret, variances)))
    assert_allclose(learner.predict(), masses / masses.sum(), atol=2e-5)


@pytest.mark.parametrize(
    "learner",
    [
        experts.FixedShare(K),
        experts.FixedShare(K, rate=1.0, share=0.02),
        experts.TrackingSquint(K),
        experts.TrackingSquint(K, any_range=True),
    ],
)
def test_trackers_keep_their_bound_on_every_interval(learner, losses):
    if learner.loss_range[1] > 1 and not getattr(learner, "rate", None):
        losses = losses * np.geomspace(1, 1e3, T)[:, None]
    copies = [copy.copy(learner)]
    for block in np.split(losses, 16):
        copies.append(copy.copy(copies[-1]))
        copies[-1].run(block)
    for i, now in enumerate(copies):
        for then in copies[:i]:
            regret = now.regret - then.regret
            assert (regret <= now.regret_bound_since(then)).all()
            assert regret[:2].mean() <= now.regret_bound_since(then, np.arange(K) < 2)
    assert_array_equal(now.regret_bound_since(learner), now.regret_bound())
    with pytest.raises(InputError, match="earlier round"):
        learner.regret_bound_since(now)


def test_fixed_share_is_close_to_the_best_switching_sequence(losses):
    eta, alpha = 1.0, 0.02
    paid = experts.FixedShare(K, rate=eta, share=alpha).run(losses).losses.sum()
    # Viterbi: the least loss plus penalty of any sequence of experts.
    cost = losses[0] + KL / eta
    for loss in losses[1:]:
        cost = loss + np.minimum(
            cost - math.log(1 - alpha) / eta, cost.min() + math.log(K / alpha) / eta
        )
    assert paid <= cost.min() + eta * T / 8


def test_a_growing_pool_equals_one_whose_newcomers_slept(tmp_path):
    n, rng = 40, np.random.default_rng(0)
    losses = rng.random((5 * n, n)) * np.linspace(1, 0.3, n)
    awake = np.arange(n) <= np.arange(5 * n)[:, None] // 5
    fixed = experts.SquintC(n, 1 / (np.arange(1, n + 1) * np.arange(2, n + 2)))
    expected, learner = fixed.run(losses, awake).weights, experts.GrowingSquint(any_range=True)
    for t, loss in enumerate(losses):
        if t and t % 5 == 0:
            assert learner.add_expert() == t // 5
        if t == 77:
            learner.save(tmp_path / "pool.json")
            learner = experts.GrowingSquint.load(tmp_path / "pool.json")
        assert_allclose(learner.predict(), expected[t, awake[t]], atol=1e-12)
        learner.update(loss[awake[t]])
    assert_allclose(learner.regret_bound(), fixed.regret_bound())
    assert_allclose(learner.regret, fixed.regret, atol=1e-10)


@pytest.mark.parametrize("clock", ["time", "variance"])
@pytest.mark.parametrize("smallest", [1e-2, 1e-6, 1e-11])
def test_muscada_on_many_scales(clock, smallest, losses):
    scales = np.geomspace(smallest, 1, K)
    losses, learner = (2 * losses[:, ::-1] - 1) * scales, Muscada(K, scales=scales, clock=clock)
    weights = learner.run(losses).weights
    if smallest > 1e-9:  # Beyond that, the twin's own rounding is too large.
        assert_allclose(weights, literal.Muscada(np.ones(K), scales, clock).run(losses), atol=1e-6)
    for _ in range(T):
        learner.update(np.where(learner.predict() >= np.median(learner.predict()), scales, -scales))
    assert (learner.regret <= learner.regret_bound()).all()
    assert learner.potential() <= 1e-10
    a, root = np.log(K * scales / smallest), math.sqrt(2 * (2 * T + 1))
    last = 2 * a * (scales if clock == "time" else 1)
    assert (learner.regret_bound() <= 2 * scales * np.sqrt(a) * root + smallest * root + last).all()


def test_muscada_gains_from_good_guesses():
    rng, scales = np.random.default_rng(0), np.array([0.5, 1, 2])
    losses = rng.uniform(-1, 1, (T, 3)) * scales
    guesses = losses * rng.uniform(0.8, 1, losses.shape)
    blind, informed, stepwise = (Muscada(3, scales=scales, clock="variance") for _ in range(3))
    run = informed.run(losses, guesses=guesses)
    twin = literal.Muscada(np.ones(3), scales, "variance")
    assert_allclose(run.weights, twin.run(losses, guesses=guesses), atol=1e-10)
    assert run.losses.sum() < blind.run(losses).losses.sum()
    assert (informed.regret <= informed.regret_bound()).all()
    assert (informed.regret_bound() < blind.regret_bound() / 2).all()
    assert informed.potential() <= 1e-10
    for loss, guess, weights in zip(losses[:30], guesses, run.weights, strict=False):
        unguided = stepwise.predict()
        assert_array_equal(stepwise.predict(guess=guess), weights)
        assert_array_equal(stepwise.predict(), unguided)
        stepwise.update(loss, guess=guess)
    with pytest.raises(InputError, match="minus the guess of expert 0"):
        stepwise.update([0.5, 0, 0], guess=[-0.5, 0, 0])
    with pytest.raises(InputError, match="clock='variance'"):
        Muscada(3).predict(guess=[0, 0, 0])


def scores(loss, forecasts, y):
    """The loss of each of a stack of forecasts, with outcomes in [2, 5] where they are real."""
    if loss == "square":
        return (forecasts - y) ** 2
    if loss == "crps":
        return 3 * ((forecasts - (y <= np.linspace(2, 5, 15)[1::2])) ** 2).mean(axis=1)
    classes = forecasts if forecasts.ndim == 2 else np.column_stack([1 - forecasts, forecasts])
    hit = np.eye(classes.shape[1])[int(y)]
    return -np.log(classes @ hit) if loss == "log" else ((classes - hit) ** 2).sum(axis=1)


@pytest.mark.parametrize(
    ("loss", "width", "rate"),
    [
        ("log", 0, 1),
        ("log", 3, 1),
        ("brier", 0, 1),
        ("brier", 4, 1),
        ("square", 0, 2 / 9),
        ("crps", 7, 2 / 3),
    ],
)
def test_vovks_forecast_beats_the_mix_loss_for_every_outcome(loss, width, rate):
    rng, real = np.random.default_rng(0), loss in ("square", "crps")
    advice = rng.dirichlet([0.5] * width, (80, K)) if width else rng.beta(0.5, 0.5, (80, K))
    advice = {"square": 2 + 3 * advice, "crps": advice.cumsum(axis=-1).clip(0, 1)}.get(loss, advice)
    possible = np.linspace(2, 5, 12) if real else np.arange(width or 2)
    learner, batch = (experts.AggregatingAlgorithm(K, loss=loss, bounds=(2, 5)) for _ in range(2))
    forecasts, outcomes, regret = [], [], 0
    for row in advice:
        forecasts.append(forecast := learner.forecast(row))
        ours = np.array([scores(loss, np.array([forecast]), y)[0] for y in possible])
        theirs = np.array([scores(loss, row, y) for y in possible])
        assert (ours <= -np.log(np.exp(-rate * theirs) @ learner.predict()) / rate + 1e-12).all()
        worst = (ours - theirs[:, 0]).argmax()
        outcomes.append(possible[worst])
        learner.update(theirs[worst])
        regret += ours[worst] - theirs[worst]
    assert regret.max() <= KL / rate + 1e-9
    assert_allclose(learner.regret_bound(), KL / rate)
    assert_allclose(batch.run_forecasts(advice, outcomes), forecasts, atol=1e-9)


def test_the_aggregating_algorithm_survives_certainty_and_sleep_and_refuses_nonsense():
    learner = experts.AggregatingAlgorithm(2)
    forecasts = learner.run_forecasts([[1, 1], [np.nan, 0.2], [np.nan] * 2, [0, 1]], [0, 1, 1, 1])
    assert_allclose(forecasts, [1, 0.2, np.nan, 0.5])
    assert_allclose(learner.predict(), [0, 1], atol=1e-14)
    for advice, outcome, cause in (
        ([0.5, 1.5], 1, "expert 1 in row 0 lies outside"),
        ([0.5, 0.5], 2, "outcome in row 0"),
        ([[0.5, 0.5], [0.5, 0.6]], 1, "does not sum to 1"),
        ([0.5], 1, "for each of 2"),
    ):
        with pytest.raises(InputError, match=cause):
            learner.run_forecasts([advice], [outcome])


@pytest.mark.parametrize(
    ("kind", "options", "cause"),
    [
        ("AggregatingAlgorithm", {"loss": "absolute"}, "mixable loss"),
        ("AggregatingAlgorithm", {"bounds": (1, 1)}, "bounds"),
        ("ConjugateSquint", {"b": -1}, "b at least 0"),
        ("FixedShare", {"share": 1}, "below 1"),
        ("GridLearner", {"rates": [0.6]}, "rates"),
        ("GridLearner", {"surrogate": "squnit"}, "did you mean 'squint'"),
        ("IProd", {"horizon": 0}, "horizon"),
        ("Muscada", {"scales": [1, 0]}, "scales"),
        ("Muscada", {"scales": [1, 1e13]}, "within a factor"),
        ("Muscada", {"clock": "wall"}, "clock"),
    ],
)
def test_a_bad_option_is_named(kind, options, cause):
    with pytest.raises(InputError, match=cause):
        getattr(experts, kind)(2, **options)


def test_a_learner_with_no_guarantee_has_infinite_bounds():
    learner = experts.Hedge(2)
    learner.no_guarantee = "a reason"
    assert learner.regret_bound().tolist() == [np.inf, np.inf]
    assert learner.regret_bound([1, 1]) == np.inf
