"""The SIMD special functions and Squint's integrals, against mpmath and the reference table."""

import mpmath as mp
import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose

from hedgerow.experts import Squint
from hedgerow.experts.squint_integral import largest_regret, log_integral, potential
from hedgerow.numerics.lanes import blocks
from hedgerow.numerics.special import exp, log, log_gamma, small_exp


@numba.njit
def exp_and_log(x, exps, logs):
    for k in blocks(len(x)):
        exps[k], logs[k] = exp(x[k]), log(abs(x[k]))


def exact_log_integral(regret, variance):
    with mp.workdps(120):
        r, s = mp.mpf(regret), mp.sqrt(variance)
        low, high = -r / (2 * s), s / 2 - r / (2 * s)
        mass = mp.erfc(low) - mp.erfc(high) if low > 0 else mp.erfc(-high) - mp.erfc(-low)
        return float(low**2 + mp.log(mp.sqrt(mp.pi) / (2 * s) * mass))


def assert_close(found, expected, tolerance):
    assert (np.abs(found - expected) <= tolerance * np.maximum(1, np.abs(expected))).all()


@pytest.fixture
def reference(shared):
    return np.loadtxt(shared / "spec" / "squint_reference.csv", delimiter=",", skiprows=1).T


@pytest.mark.parametrize("size", [1, 7, 8, 9, 5001])
def test_exp_and_log_are_accurate_and_stay_inside_the_array(size):
    rng = np.random.default_rng(size)
    x = rng.uniform(-700, 700, size) * 10.0 ** rng.integers(-12, 1, size)
    exps, logs = np.full((2, size + 8), -7.0)
    exp_and_log(x, exps[:size], logs[:size])
    assert_allclose(exps[:size], np.exp(x), rtol=1e-15)
    assert_allclose(logs[:size], np.log(abs(x)), rtol=1e-15)
    assert (exps[size:] == -7).all()


def test_log_integral_matches_the_reference_table(reference):
    regret, variance, expected = reference
    assert len(expected) == 150
    assert_close(log_integral(regret, variance), expected, 1e-12)


def test_the_learners_own_weights_match_the_reference_table(reference):
    """A state with ln I above 600 would break Squint's invariant, so no run reaches one."""
    regret, variance, expected = reference[:, reference[2] < 600]
    learner = Squint(len(regret))
    learner._state.regret[0], learner._state.variance[0] = regret, variance
    logs = np.log(learner.predict())
    origin = np.flatnonzero((regret == 0) & (variance == 0))[0]
    assert_close(logs - logs[origin] + np.log(0.5), expected, 1e-12)


def test_log_integral_matches_mpmath_across_scales_and_seams():
    rng = np.random.default_rng(0)
    regret = rng.choice([-1, 1], 1200) * 10 ** rng.uniform(-6, 6, 1200)
    variance = 10 ** rng.uniform(-12, 9, 1200)
    regret[:300], variance[:300] = rng.uniform(-0.3, 0.3, 300), rng.uniform(0, 0.04, 300)
    regret[300:400] = variance[300:400] * rng.uniform(0.99, 1.01, 100)
    expected = np.array(list(map(exact_log_integral, regret, variance)))
    assert_close(log_integral(regret, variance), expected, 1e-13)


@pytest.mark.parametrize(
    ("regret", "variance"), [(0.5, 0.25), (-1, 1), (3, 10), (-5e4, 1e4), (4e4, 1e8), (60, 0)]
)
def test_potential_matches_quadrature(regret, variance):
    panels = [0, *(2.0**-j for j in range(30, 0, -1))]
    expected = mp.quad(lambda eta: mp.expm1(eta * regret - eta**2 * variance) / eta, panels)
    assert_close(potential(regret, variance), float(expected), 1e-12)


def test_largest_regret_inverts_the_potential():
    rng = np.random.default_rng(0)
    variance, level = 10 ** rng.uniform(-6, 9, 3000), 10 ** rng.uniform(-3, 100, 3000)
    assert_close(potential(largest_regret(variance, level), variance), level, 1e-9)


@numba.njit
def log_gammas(x, out):
    for k in blocks(len(x)):
        out[k] = log_gamma(x[k])


@numba.njit
def small_exps(x, reach, out):
    for k in blocks(len(x)):
        out[k] = small_exp(x[k], reach)


def test_log_gamma_and_small_exp_against_mpmath():
    x, out = np.geomspace(0.5, 1e12, 501), np.empty(501)
    log_gammas(x, out)
    assert_close(out, np.array([float(mp.loggamma(number)) for number in x]), 2e-14)
    for reach in (1 / 1000, 1 / 32, 3 / 4):
        x = np.linspace(-reach, reach, 501)
        small_exps(x, reach, out)
        assert_allclose(out, [float(mp.exp(number)) for number in x], rtol=6e-16)
