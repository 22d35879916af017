"""The default takes any number of members, of any kind, and old states take new ones."""

import re
import sys
from pathlib import Path
from types import ModuleType

import numpy as np
import pytest
from numpy.testing import assert_allclose
from test_learn_default import problem

import hedgerow as hr
from hedgerow.learning.default import members
from hedgerow.learning.default.kalman import Kalman

ROOT = Path(__file__).parents[2]
OLD_STATE = ROOT / "tests" / "states" / "v1" / "learner.json"


@pytest.fixture(scope="module")
def previous():
    """The member that the manual shows."""
    page = (ROOT / "docs" / "learning.md").read_text(encoding="utf-8")
    code = re.search(r"### Adding a member.*?```python\n(.*?)```", page, re.S)[1]
    sys.modules["previous"] = module = ModuleType("previous")
    exec(code, vars(module))
    yield module
    del sys.modules["previous"]


def steps(n=400):
    """Targets that stand still and then jump, which no feature explains."""
    rng = np.random.default_rng(0)
    return rng.normal(size=(n, 2)), 10 + np.repeat(rng.normal(size=n // 20), 20)


@pytest.mark.parametrize(("loss", "name"), [("square", "FOR_NUMBERS"), ("logistic", "FOR_CLASSES")])
def test_listing_every_member_twice_changes_nothing(loss, name, monkeypatch):
    X, y = problem(loss)
    expected, listed = hr.learn(X, y, loss, delay=2), getattr(members, name)
    monkeypatch.setattr(members, name, listed | {f"{k} again": own for k, own in listed.items()})
    result = hr.learn(X, y, loss, delay=2)
    assert_allclose(result.predictions, expected.predictions, rtol=1e-9)
    assert result.coefficients == pytest.approx(expected.coefficients)
    assert result.certificate.bound == pytest.approx(expected.certificate.bound)


def test_twelve_members_in_any_order_give_one_answer_across_a_save(previous, monkeypatch, tmp_path):
    first, *rest = (
        members.FOR_NUMBERS | {f"n{i}": Kalman(0.2 * i, 0.1) for i in (1, 2, 3)}
    ).items()
    rest.append(("previous target", previous.start))
    X, y = problem()
    monkeypatch.setattr(members, "FOR_NUMBERS", dict([first, *rest]))
    expected, learner = hr.learn(X, y).predictions, hr.Learner()
    learner.run(X[:300], y[:300])
    learner.save(tmp_path / "state")
    monkeypatch.setattr(members, "FOR_NUMBERS", dict([first, *reversed(rest)]))
    resumed = hr.Learner.load(tmp_path / "state").run(X[300:], y[300:])
    assert_allclose(resumed.predictions, expected[300:], rtol=1e-9)


def test_an_old_state_takes_the_manuals_member_as_a_newcomer(previous, monkeypatch, tmp_path):
    X, y = steps()
    without = hr.Learner.load(OLD_STATE).run(X, y)
    with monkeypatch.context() as patch:
        patch.setitem(members.FOR_NUMBERS, "previous target", previous.start)
        whole, learner = hr.Learner.load(OLD_STATE).run(X, y), hr.Learner.load(OLD_STATE)
        learner.run(X[:210], y[:210])
        learner.save(tmp_path / "state")
        rest = hr.Learner.load(tmp_path / "state").run(X[210:], y[210:])
    assert whole.predictions[0] == pytest.approx(without.predictions[0], rel=1e-12)
    assert whole.losses[100:].mean() < 0.9 * without.losses[100:].mean()
    assert whole.certificate.regret <= whole.certificate.bound
    assert_allclose(rest.predictions, whole.predictions[210:], rtol=1e-12)
    with pytest.raises(hr.StateError, match="previous target"):
        hr.Learner.load(tmp_path / "state")


def test_a_filter_that_joins_late_learns_and_earns_weight(monkeypatch, tmp_path):
    X, y = problem(n=1200)
    y[300:] = X[300:] @ np.arange(5.0) + 50  # The old member cannot forget its coefficients.
    monkeypatch.setattr(members, "FOR_NUMBERS", {"steady": Kalman(0.03)})
    learner = hr.Learner()
    learner.run(X[:300], y[:300])
    learner.save(tmp_path / "state")
    monkeypatch.setitem(members.FOR_NUMBERS, "late", Kalman(0.03))
    joined = hr.Learner.load(tmp_path / "state").run(X[300:], y[300:])
    assert joined.mean_loss < 0.1 * learner.run(X[300:], y[300:]).mean_loss
    assert_allclose([*joined.coefficients.values()], np.arange(5.0), atol=0.05)
