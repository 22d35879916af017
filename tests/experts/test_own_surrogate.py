"""A user's surrogate in the reduction over (rate, expert)."""

import math

import numpy as np
import pytest

import hedgerow as hr
from hedgerow.experts import GridLearner

RATES = np.array([0.5, 0.1, 0.01])
LOSSES = np.random.default_rng(0).random((400, 11)) ** np.linspace(1, 2, 11)


@pytest.mark.parametrize(
    "factor",
    [
        lambda eta, r: 1 + eta * r - (eta * r) ** 2 / 2,
        lambda eta, r: math.exp(eta * r - eta**2),
        lambda eta, r: 1 + eta * min(r, 0.3),
    ],
)
def test_it_plays_the_formula_and_keeps_its_bound(factor):
    learner, wealth = GridLearner(11, surrogate=factor, rates=RATES), np.ones((3, 11))
    for played, losses in zip(learner.run(LOSSES).weights, LOSSES, strict=True):
        np.testing.assert_allclose(played, RATES @ wealth / (RATES @ wealth).sum(), atol=1e-3)
        wealth *= np.vectorize(factor)(RATES[:, None], played @ losses - losses)
    assert learner.potential() <= 1e-12
    assert (learner.regret <= learner.regret_bound()).all()
    assert learner.regret_bound().max() < len(LOSSES) / 2


def test_squints_factor_gives_squints_bound():
    own = GridLearner(11, surrogate=lambda eta, r: math.exp(eta * r - (eta * r) ** 2))
    named = GridLearner(11)
    np.testing.assert_allclose(own.run(LOSSES).weights, named.run(LOSSES).weights, atol=1e-4)
    np.testing.assert_allclose(own.regret_bound(), named.regret_bound(), rtol=1e-3)


@pytest.mark.parametrize("factor", [lambda eta, r: math.exp(eta * r), lambda eta, r: 0.4])
def test_a_factor_without_a_guarantee_is_refused(factor):
    with pytest.raises(hr.InputError, match="surrogate's factor must"):
        GridLearner(3, surrogate=factor)
