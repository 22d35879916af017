"""The default's bound: each of its two steps holds alone, on data made to strain it."""

import numpy as np
import pytest
from scipy import sparse

import hedgerow as hr
from hedgerow.learning.default import fallback, theorem
from hedgerow.learning.default.model import _DefaultCertifier
from hedgerow.losses.margins import row_losses

HUBER = hr.CustomLoss(
    lambda f, y: np.hypot(1, f - y) - 1, lambda f, y: (f - y) / np.hypot(1, f - y), "huber"
)
LOSSES = ["square", "absolute", "pinball:0.9", "logistic", "hinge", HUBER]


def hard_problem(seed, classes):
    rng = np.random.default_rng(seed)
    n, d = rng.choice([3, 40, 400]), [1, 4, 150, 420][seed % 4]
    X = rng.standard_t(rng.choice([1.5, 9]), (n, d)) + rng.normal(size=d) * rng.choice([0, 5])
    X *= np.linspace(1, rng.choice([1, 30]), n)[:, None] * (
        rng.random((n, d)) < rng.choice([0.1, 1])
    )
    u = rng.normal(size=d) / d**0.5
    y = X @ u * np.where(np.arange(n) < n * rng.choice([0.5, 1]), 1, -1)
    y += rng.standard_t(rng.choice([1, 9]), n) * rng.choice([0, 0.1, 3])
    y = np.append([-1, 1], np.where(y[2:] > 0, 1, -1)) if classes else y
    return sparse.csr_array(X) if seed % 3 == 0 else X, y, u


@pytest.mark.parametrize("loss", LOSSES, ids=lambda loss: getattr(loss, "name", loss))
def test_the_first_filter_keeps_to_its_theorem_with_the_last_potential_to_spare(loss, monkeypatch):
    found, row_terms, proof = {}, theorem.row_terms, _DefaultCertifier.proof

    def watch_rows(loss, rows, targets, rival):
        played = row_losses(loss, rows["played"], targets)
        # In a round without a step, the theorem takes the comparator to lose nothing.
        theirs = row_losses(loss, rival, targets) * (rows["curvature"] > 0)
        weights = rows["weight"] * rows["mean_weight"]
        found["regret"] += weights @ (played - theirs)
        found["size"] += weights @ (played + theirs)
        return row_terms(loss, rows, targets, rival)

    def watch_proof(self):
        whole, spare = proof(self), self.trace.terms[0].potential
        found["bound"] = (
            whole.theorem + whole.guard - fallback.most_lag(self.model.mixture.lag[0]) - spare
        )
        found["size"] += spare
        return whole

    monkeypatch.setattr(theorem, "row_terms", watch_rows)
    monkeypatch.setattr(_DefaultCertifier, "proof", watch_proof)
    for seed in range(24):
        X, y, u = hard_problem(seed, loss in ("logistic", "hinge"))
        weights = np.random.default_rng(seed).lognormal(5, 1, len(y)) if seed % 5 == 0 else None
        result = hr.learn(X, y, loss, "linear", weights=weights)
        for comparator in ((u, 0.0), (result.coefficients, result.intercept), (0 * u, 1.0)):
            found.update(regret=0.0, size=0.0)
            certificate = result.certificate_against(*comparator)
            assert certificate.regret <= certificate.bound
            slack = (found["bound"] - found["regret"]) / found["size"]
            assert slack > -1e-9, seed
            assert loss != "square" or slack < 1e-9, seed  # Then it is an identity.


@pytest.mark.parametrize("unit", [1e-180, 1.0, 1e180])
def test_falling_back_bounds_the_lag_against_an_adversary(unit):
    rng, lag, paid = np.random.default_rng(0), np.zeros(1, fallback.LAG)[0], []
    sizes = rng.pareto(3, 3000)
    for size in sizes:  # The free predictor is worse exactly when it is played.
        played = not fallback.is_falling_back(lag)
        paid.append(size * played)
        fallback.record(lag, unit * (size if played else -size))
    assert lag.root == pytest.approx(unit * np.linalg.norm(sizes))
    assert 0.9 * fallback.most_lag(lag) - unit * sizes.max() < unit * sum(paid)
    assert unit * sum(paid) <= fallback.most_lag(lag)


def test_the_bound_grows_as_a_root_at_most_and_the_guards_rest_on_clean_data():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (64_000, 3))
    y = X @ [1, 2, 3] + rng.uniform(-1, 1, len(X))
    for loss in ("square", "absolute", "logistic"):
        learner, targets = hr.Learner(loss), np.sign(y) if loss == "logistic" else y
        short, long = (hr.learn(X[:n], targets[:n], loss).certificate for n in (4000, 64_000))
        assert long.bound < 4.5 * short.bound
        learner.run(X[:4000], targets[:4000])
        assert learner.run(X[4000:], targets[4000:]).certificate.guard_term == 0


def test_the_theorem_is_that_of_ridge_regression():
    """With no feature, member 0 plays the running mean, whose gaps are known in closed form."""
    y = np.resize([1.0, 0.0, 0.5, 0.9], 50)
    means, t = np.cumsum(y)[:-1] / np.arange(1, 50), np.arange(2, 51)
    expected = y[0] ** 2 + (y[0] - 0.3) ** 2 + ((y[1:] - means) ** 2 / t).sum()
    learner = hr.Learner(method="linear")
    certificate = learner.run(np.zeros((50, 0)), y).certificate_against([], 0.3)
    expected += fallback.most_lag(learner.state.models[0].mixture.lag[0])
    assert certificate.theorem == pytest.approx(expected)
