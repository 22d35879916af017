"""A feasible w is the projection of v if no point of the set lies further along H (v - w)."""

import numpy as np
import pytest
import textbook
from scipy.stats import ortho_group

import hedgerow as hr
from hedgerow.convex import curvature, mahalanobis
from hedgerow.domains import Box, L1Ball, L2Ball, Simplex, Slab

LOW, HIGH = -np.arange(1, 9) / 4, np.linspace(0.1, 1, 8)
# Each set, with its support function and a measure of infeasibility, written out.
SETS = [
    (L2Ball(2), lambda c: 2 * np.linalg.norm(c), lambda w: np.linalg.norm(w) - 2),
    (L1Ball(2), lambda c: 2 * abs(c).max(), lambda w: abs(w).sum() - 2),
    (Simplex(2), lambda c: 2 * c.max(), lambda w: max(abs(w.sum() - 2), -w.min())),
    (
        Box(LOW, HIGH),
        lambda c: np.maximum(c * LOW, c * HIGH).sum(),
        lambda w: max(*(LOW - w), *(w - HIGH)),
    ),
]


def metrics(rng):
    scales, turn = 10 ** rng.uniform(-3, 3, 8), ortho_group.rvs(8, random_state=rng)
    full = turn * scales @ turn.T
    return [(None, np.eye(8)), (scales, np.diag(scales)), (full, full), (full * 1e-20, full)]


@pytest.mark.parametrize(("domain", "support", "violation"), SETS)
def test_projections_are_optimal(domain, support, violation):
    rng = np.random.default_rng(0)
    for size in np.tile([0.1, 1, 10, 1e4], 8):
        v = size * rng.normal(size=8)
        assert domain.support(v) == pytest.approx(support(v))
        assert domain.contains(v) == (violation(v) <= 0)
        for given, matrix in metrics(rng):
            w = domain.project(v, given)
            pull = matrix @ (v - w)
            assert violation(w) <= 1e-12
            assert support(pull) - pull @ w <= 1e-8 * np.linalg.norm(pull)


@pytest.mark.parametrize("domain", [L1Ball(2), Simplex(2), Box(-0.1, 0.3)])
@pytest.mark.parametrize("dim", [1, 2, 17, 60])
def test_projections_onto_polytopes_are_optimal_at_any_size_and_with_ties(domain, dim):
    rng = np.random.default_rng(dim)
    for size in np.tile([0.3, 3, 100], 10):
        rows = rng.normal(size=(dim // 2 + 1, dim)) * 10 ** rng.uniform(-1, 2)
        v, matrix = size * rng.normal(size=dim), np.eye(dim) + rows.T @ rows
        if rng.random() < 0.3:
            v, matrix = size * v.round().clip(-1, 1), np.eye(dim) + rng.integers(2)
        w = domain.project(v, matrix)
        pull = matrix @ (v - w)
        assert domain.contains(w)
        assert domain.support(pull) - pull @ w <= 1e-8 * np.linalg.norm(pull)


def test_the_slab():
    rng = np.random.default_rng(0)
    v, x = 5 * rng.normal(size=(2, 8))
    for given, matrix in metrics(rng):
        expected = textbook.onto_slab(v, x, 0.5, matrix)
        np.testing.assert_allclose(Slab(0.5).project(v, given, x), expected, atol=1e-8)
    np.testing.assert_array_equal(Slab().project(v, normal=0 * x), v)
    assert (Slab(2).support(-3 * x, x), Slab(2).support(v, x)) == (pytest.approx(6), np.inf)


@pytest.mark.parametrize("decades", [0, 3, 6])
def test_the_compiled_projection_onto_a_ball(decades):
    rng = np.random.default_rng(0)
    state, matrix = curvature.new_curvature(1, 30, 1.0, L2Ball.kind), np.eye(30)
    for v in rng.normal(size=(20, 30)) * 10 ** rng.uniform(-1, decades / 2, (20, 1)):
        curvature.add(
            state._replace(roots=state.roots[:, :, :30], work=state.work[:, :30]), 0, 1.0, v, 0 * v
        )
        matrix += np.outer(v, v)
    compiled = hr.numerics.jit.kernel(mahalanobis.onto_ball)
    for length in (1.001, 2, 1000):
        v = rng.normal(size=30)
        v *= length / np.linalg.norm(v)
        expected = textbook.onto_ball(v.copy(), 1.0, matrix)
        compiled(state, 0, v, 1.0)
        np.testing.assert_allclose(v, expected, atol=1e-7)


def test_a_point_beyond_rounding_still_lands_in_the_set():
    np.testing.assert_array_equal(L1Ball().project([1e30, -3e30]), [0, -1])
    np.testing.assert_array_equal(Simplex().project([-1e30, -3e30]), [1, 0])


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: L2Ball(-1), "size must be"),
        (lambda: Box(1, 0), "low limit below"),
        (lambda: Box([0, 0], [1, 1]).project([1, 2, 3]), "shape"),
        (lambda: Simplex().project([np.nan]), "finite"),
        (lambda: Simplex().project([1, 2], [[1, 2], [2, 1]]), "positive definite"),
        (lambda: Slab().project([1.0]), "needs a normal"),
    ],
)
def test_bad_input(attempt, message):
    with pytest.raises(hr.InputError, match=message):
        attempt()
