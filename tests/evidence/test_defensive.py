"""A test is a learner: defensive forecasting against the hand-written learners and its theorem."""

import numpy as np
import pytest

from hedgerow import InputError
from hedgerow import evidence as ev
from hedgerow.experts import Hedge, Squint

PRIOR = [4, 1, 0, 2, 1]


def losses_of(kind, n=600):
    rng = np.random.default_rng(0)
    if kind == "leader":
        return rng.random((n, 5)) * [1, 0.5, 1, 1, 1]
    if kind == "switch":
        return np.repeat(1 - np.eye(5)[[0, 1, 3]], n // 3, axis=0)
    return rng.integers(0, 2, (n, 5)).astype(float)


@pytest.mark.parametrize("kind", ["leader", "switch", "coins"])
def test_the_hedge_and_squint_bets_give_hedge_and_squint(kind):
    losses = losses_of(kind)
    for bets, learner in [
        (ev.Bets.hedge(5, 0.3, PRIOR), Hedge(5, PRIOR, rate=0.3)),
        (ev.Bets.squint(5, PRIOR), Squint(5, PRIOR)),
    ]:
        defensive = ev.DefensiveForecaster(bets)
        assert abs(defensive.run(losses).weights - learner.run(losses).weights).max() < 1e-10
    assert defensive.potential() == pytest.approx(learner.potential(), abs=1e-10)
    np.testing.assert_allclose(defensive.regret_bound(), learner.regret_bound(), rtol=0.1)


def test_sleeping_experts_match_squint_too():
    losses, rng = losses_of("leader", 200), np.random.default_rng(1)
    awake = rng.choice([0, 0, 0.4, 1], losses.shape)
    ours, theirs = ev.DefensiveForecaster(ev.Bets.squint(5)), Squint(5)
    difference = ours.run(losses, awake).weights - theirs.run(losses, awake).weights
    assert abs(difference).max() < 1e-10
    np.testing.assert_allclose(ours.regret, theirs.regret, atol=1e-9)


@pytest.mark.parametrize("factor", [ev.LINEAR, ev.SQUINT, ev.HOEFFDING])
def test_no_adversary_makes_the_bettors_money(factor):
    rng = np.random.default_rng(2)
    stakes = np.vstack([0.5 * rng.dirichlet(np.ones(4), 6), 0.3 * np.eye(4), 0.05 * np.eye(4)])
    bets = ev.Bets(stakes, rng.random(14), factor, starts=[0, 0, 5, 20, 50, 90] + [0] * 8)
    learner, test, before = ev.DefensiveForecaster(bets), ev.BetsTest(bets), 0.0
    for _ in range(200):
        weights = learner.predict()
        losses = 1.0 * (weights >= np.median(weights))
        learner.update(losses)
        assert test.update(weights, losses) <= 1e-12
        assert learner.potential() <= before + 1e-12
        assert (learner.regret <= learner.regret_bound() + 1e-9).all()
        before = learner.potential()
    assert (abs(before) < 1e-12) == (factor is ev.LINEAR)


def test_one_rate_gives_the_textbook_bound():
    learner = ev.DefensiveForecaster(ev.Bets.hedge(5, 0.2))
    learner.run(losses_of("coins"))
    np.testing.assert_allclose(learner.regret_bound(), np.log(5) / 0.2 + 600 * 0.2 / 2)


def test_bettors_that_start_late_track_a_switch():
    losses, starts = losses_of("switch"), np.repeat(np.arange(0, 600, 20), 5)
    stakes = np.tile(0.5 * np.eye(5), (30, 1))
    tracking, static = (
        ev.DefensiveForecaster(ev.Bets(stakes, starts=s)).run(losses).losses.sum()
        for s in (starts, None)
    )
    assert tracking < static / 4


@pytest.mark.parametrize(
    ("stake", "factor"),
    [(1.0, ev.LINEAR), (0.8, ev.SQUINT), (0.1, ev.Factor(lambda gain, size: gain))],
)
def test_an_unfair_bet_is_refused(stake, factor):
    with pytest.raises(InputError, match="too large for this factor"):
        ev.Bets([[stake, 0]], factor=factor)
