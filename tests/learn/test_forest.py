"""The forest's weights beside a sum over every pruning, and its guard against damaged states."""

import numpy as np
import pytest

import hedgerow as hr
from hedgerow.learning.default.nonlinear import forest, recent
from hedgerow.learning.saving import restore_state
from hedgerow.state import flatten, nest


def prunings(number, depth):
    """Yield the prior mass and the leaves of each pruning of a full tree, numbered as a heap."""
    if not depth:
        yield 1.0, {number}
        return
    yield 0.3, {number}
    for left_mass, left in prunings(2 * number + 1, depth - 1):
        for right_mass, right in prunings(2 * number + 2, depth - 1):
            yield 0.7 * left_mass * right_mass, left | right


def test_a_tree_is_exponential_weights_over_all_its_prunings(monkeypatch):
    monkeypatch.setattr(forest, "_SHARE", 0.0)
    monkeypatch.setattr(forest, "_SPLIT_SIZES", (10**6,))
    trees, rows = forest.start(1, 2, shares=True, centred=False), recent.start(3)
    rows.counts[0].slots, trees.sizes[0] = 3, 14
    for number in range(7):  # The nodes of depth d ask whether column d is positive.
        fields = [forest.SLOT, forest.CHILD, forest.STOP]
        trees.nodes[number, 0, fields] = int(np.log2(number + 1)), 2 * number + 1, 0.3
    masses, leaves = zip(*prunings(0, 3), strict=True)
    weights, counts, rng = np.array(masses), np.zeros((15, 2)), np.random.default_rng(0)
    for x in rng.normal(size=(80, 3)):
        happened = int((x[0] > 0) != (x[1] + rng.normal(0, 0.3) > 0))
        number, shares, estimates = 0, np.full(2, 0.5), {}
        for depth in range(4):
            estimates[number] = shares = (counts[number] + shares) / (counts[number].sum() + 1)
            counts[number, happened] += 1
            number = 2 * number + 1 + (x[depth % 3] > 0)
        advice = np.array([estimates[min(own & estimates.keys())] for own in leaves])
        rows.row[:], said = x, np.zeros(2)
        forest.forecast(trees, trees.nodes, rows, said)
        np.testing.assert_allclose(said, weights @ advice / weights.sum())
        weights *= advice[:, happened]
        recent.append(rows, 1.0)
        forest.learn(trees, rows, np.eye(2)[happened], said)


@pytest.mark.parametrize(
    "place",
    [
        "models/0/common/head",
        "models/0/common/scales",
        "models/0/issued_at",
        "nonlinear/issued",
        "nonlinear/mixture/held_at",
        "nonlinear/recent/slot_of",
        "nonlinear/recent/counts/slots",
        "nonlinear/members/forest/nodes",
        "nonlinear/members/forest/sizes",
        "nonlinear/members/error forest/held",
    ],
)
@pytest.mark.parametrize("number", [-5, 10**6])
def test_a_saved_index_out_of_range_is_refused(place, number):
    X, learner = np.random.default_rng(0).normal(size=(40, 2)), hr.Learner(delay=2)
    learner.run(X, X[:, 0] ** 2)
    header, arrays = flatten(learner.state)
    arrays[place] = np.full_like(arrays[place], number)
    with pytest.raises(ValueError, match=r"out of range|no run leaves"):
        restore_state(nest(header, arrays))


@pytest.mark.parametrize("loss", ["square", "logistic"])
def test_auto_keeps_up_with_the_linear_default_to_within_its_lag(loss):
    rng = np.random.default_rng(0)
    for n in (5, 60, 900):
        X, learner = rng.standard_t(2, (n, 3)), hr.Learner(loss)
        y = X[:, 0] + rng.standard_t(2, n)
        y = np.append([-1, 1], np.sign(y[2:])) if loss == "logistic" else y
        start, result, linear = hr.Learner(loss), learner.run(X, y), hr.learn(X, y, loss, "linear")
        allowed = learner.state.nonlinear.most_lag_since(start.state.nonlinear)
        assert (result.losses - linear.losses).sum() <= allowed + 1e-9
        assert result.certificate.theorem == pytest.approx(linear.certificate.theorem + allowed)
