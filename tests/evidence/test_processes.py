"""The e-processes, against their formulas and against Ville's inequality."""

import copy
import itertools
import math

import mpmath
import numpy as np
import pytest

from hedgerow import InputError
from hedgerow import evidence as ev
from hedgerow.experts import Squint

K = 3
PRIOR = [0.5, 0.3, 0.2]
TESTS = {
    "hedge": lambda **lag: ev.HedgeTest(K, PRIOR, rate=0.4, **lag),
    "squint": lambda **lag: ev.SquintTest(K, PRIOR, **lag),
    "iprod": lambda **lag: ev.IProdTest(K, PRIOR, **lag),
    "improper": lambda: ev.ImproperSquintTest(K, PRIOR),
    "horizon": lambda: ev.ImproperSquintTest(K, PRIOR, horizon=60),
    "strategy": lambda: ev.StrategyTest(K, lambda w, r: 0.3 * (r == r.max())),
    "bets": lambda: ev.BetsTest(ev.Bets([[0.2, 0.3, 0], [0, 0, 0.9]], starts=[0, 2])),
    "average": lambda: ev.Average([ev.SquintTest(K), ev.ImproperSquintTest(K)], [1, 3]),
}


@pytest.fixture
def game():
    rng = np.random.default_rng(0)
    weights, losses = rng.dirichlet(np.ones(K), 50), rng.random((50, K)) * [0.6, 1, 1]
    return weights, losses, (weights * losses).sum(axis=1, keepdims=True) - losses


def improper(regret, variance, pieces=11):
    def integrand(eta):
        return mpmath.expm1(eta * regret - eta**2 * variance) / eta

    return mpmath.quad(integrand, mpmath.linspace(0, 0.5, pieces))


def test_each_process_equals_its_formula(game):
    weights, losses, regrets = game
    sums = list(zip(regrets.sum(axis=0), (regrets**2).sum(axis=0), strict=True))
    proper = [
        mpmath.quad(lambda e, r=r, v=v: 2 * mpmath.exp(e * r - e * e * v), [0, 0.5])
        for r, v in sums
    ]
    phi, c = float(np.dot(PRIOR, [improper(*pair) for pair in sums])), 0.5 + math.log(51)
    expected = {
        "hedge": np.dot(PRIOR, np.exp(0.4 * regrets.sum(axis=0) - 50 * 0.08)),
        "squint": float(np.dot(PRIOR, proper)),
        "improper": (phi + 1 + 2 * c) / (1 + c) ** 2,
        "horizon": 1 + phi / (0.5 + math.log(61)),
        "bets": (np.prod(1 + regrets @ [0.2, 0.3, 0]) + np.prod(1 + 0.9 * regrets[2:, 2])) / 2,
    }
    for name, value in expected.items():
        test = TESTS[name]()
        test.run(weights, losses)
        assert test.e_value == pytest.approx(value, rel=1e-11), name
    test = ev.IProdTest(K, PRIOR, stakes=[0.1, 0.9], masses=[3, 1])
    test.run(weights, losses)
    by_expert = 0.75 * np.prod(1 + 0.1 * regrets, 0) + 0.25 * np.prod(1 + 0.9 * regrets, 0)
    assert test.e_value == pytest.approx(np.dot(PRIOR, by_expert), rel=1e-11)


@pytest.mark.parametrize("name", TESTS)
def test_streaming_equals_batch(name, game):
    weights, losses, _ = game
    batch, stream = TESTS[name](), TESTS[name]()
    path = batch.run(weights, losses)
    steps = [stream.update(*row) for row in zip(weights, losses, strict=True)]
    np.testing.assert_allclose(steps, path, atol=1e-12)
    assert stream.p_value == pytest.approx(ev.anytime_p_values(path)[-1])
    assert stream.rejects(0.3) == (stream.p_value <= 0.3)


@pytest.mark.parametrize("name", TESTS)
def test_a_copy_goes_its_own_way_and_the_input_is_left_alone(name, game):
    weights, losses = (np.asfortranarray(array) for array in game[:2])
    weights.flags.writeable = losses.flags.writeable = False
    test = TESTS[name]()
    test.update(weights[0], losses[0])
    twin = copy.copy(test)
    steps = [test.update(*row) for row in zip(weights[1:], losses[1:], strict=True)]
    np.testing.assert_allclose(twin.run(weights[1:], losses[1:]), steps, atol=1e-12)


@pytest.mark.parametrize("n_experts", [1, 8, 19])
def test_a_lag_and_a_prior_with_holes_equal_the_formulas(n_experts):
    rng, lag = np.random.default_rng(2), 3
    prior = np.append(1.0, rng.random(n_experts - 1) < 0.7)
    weights, losses = rng.dirichlet(np.ones(n_experts)), rng.random((40, n_experts))
    regrets = (losses @ weights)[:, None] - losses
    regrets = np.vstack([regrets, -np.ones((lag - 1, n_experts))])  # Open bets count as lost.
    r, v = regrets.sum(axis=0) / lag, (regrets**2).sum(axis=0) / lag
    eta = (np.arange(20_000) + 0.5)[:, None] / 40_000
    stakes = np.linspace(0.1, 0.9, 11)
    linear = np.prod(1 + stakes[:, None, None] * regrets, axis=1) ** (1 / lag)
    for test, by_expert in [
        (ev.HedgeTest(n_experts, prior, 0.3, lag), np.exp(0.3 * r - 42 / lag * 0.045)),
        (ev.SquintTest(n_experts, prior, lag), np.exp(eta * r - eta**2 * v).mean(axis=0)),
        (ev.IProdTest(n_experts, prior, stakes, lag=lag), linear.mean(axis=0)),
    ]:
        test.run(weights, losses)
        assert test.e_value == pytest.approx(prior @ by_expert / prior.sum(), rel=1e-8)


def best_stopped_mean(make, n, lag):
    """Return the largest mean e-value that any stopping rule gets, over all 2^n coin flips.

    Each loss is a flip that was made `lag` - 1 rounds before, so whoever stops can foresee it.
    """
    paths = []
    for flips in itertools.product([0.0, 1.0], repeat=n):
        losses = np.array([[flip, 1 - flip, 1 - flip] for flip in flips])
        paths.append(np.exp(make().run([1, 0, 0], losses)))
    paths = np.reshape(paths, (2,) * n + (n,))
    value = paths[..., -1]
    for t in range(n - 2, -1, -1):
        unknown = tuple(range(t + lag, n))
        value = np.maximum(paths[..., t], value.mean(axis=unknown, keepdims=True))
    return value.mean()


@pytest.mark.parametrize("name", TESTS)
def test_no_stopping_rule_beats_a_process(name):
    assert 0.3 < best_stopped_mean(TESTS[name], 7, 1) <= 1 + 1e-12


@pytest.mark.parametrize("name", ["hedge", "squint", "iprod"])
def test_a_lag_protects_against_foresight(name):
    assert best_stopped_mean(lambda: TESTS[name](lag=3), 8, 3) <= 1
    assert best_stopped_mean(TESTS[name], 8, 3) > 1.01


@pytest.mark.parametrize("pattern", [[[1, 0]], [[1, 0]] * 3 + [[0, 1]]])
def test_huge_evidence_stays_in_log_space(pattern):
    losses = np.tile(pattern, (16_000 // len(pattern), 1))
    test = ev.ImproperSquintTest(2, prior=[0, 1])
    test.run([1, 0], losses)
    c = 0.5 + math.log(16_001)
    exact = mpmath.log(improper(test.regret[1], 16_000, pieces=201) / (1 + c) ** 2)
    assert test.log_e_value == pytest.approx(float(exact), abs=1e-7)
    assert test.log_e_value > 900
    for other in (ev.SquintTest(2), ev.IProdTest(2), ev.HedgeTest(2, rate=0.5)):
        assert 900 < other.run([1, 0], losses)[-1] < 16_000


def test_the_improper_potential_is_squints(game):
    learner, test = Squint(K, PRIOR), ev.ImproperSquintTest(K, PRIOR)
    path = test.run(learner.run(game[1]).weights, game[1])
    assert test.potential() == pytest.approx(learner.potential(), abs=1e-12)
    assert path.max() < 0


def test_exposure_is_the_worst_loss_over_all_corners():
    rng = np.random.default_rng(1)
    corners = np.array(list(itertools.product([0.0, 1.0], repeat=4)))
    for _ in range(50):
        weights, stakes = rng.dirichlet(np.ones(4)), rng.exponential(1, 4)
        worst = -((corners @ weights)[:, None] - corners).dot(stakes).min()
        assert ev.exposure(weights, stakes) == pytest.approx(worst)
        least = min(ev.one_round_e_value(weights, stakes / worst, c) for c in corners)
        assert least == pytest.approx(0, abs=1e-12)
        with pytest.raises(InputError, match="could lose"):
            ev.one_round_e_value(weights, 1.001 * stakes / worst, corners[0])


def test_a_failed_run_changes_nothing(game):
    weights, losses, _ = game
    reckless = ev.StrategyTest(K, lambda w, r: [0.5 if r[0] < 1 else 50, 0, 0])
    test, fresh = (ev.Average([ev.SquintTest(K), reckless]) for _ in range(2))
    with pytest.raises(InputError, match="could lose"):
        test.run(weights, losses)
    assert test.update(weights[0], losses[0]) == fresh.update(weights[0], losses[0])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ev.SquintTest(2).update([1, 0], [0, 2]), "outside"),
        (lambda: ev.SquintTest(2).update([1, 0], [0, np.nan]), "nan"),
        (lambda: ev.SquintTest(2).update([1, 1], [0, 1]), "sum to 1"),
        (lambda: ev.SquintTest(2).run([[1, 0]], [[0, 1]] * 2), "shape"),
        (lambda: ev.SquintTest(2, lag=0), "lag"),
        (lambda: ev.SquintTest(2).rejects(5), "alpha"),
        (lambda: ev.IProdTest(2, stakes=[1.0]), "outside"),
        (lambda: ev.ImproperSquintTest(2, horizon=1).run([1, 0], [[0, 1]] * 2), "horizon"),
        (lambda: ev.Average([]), "one or more"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
