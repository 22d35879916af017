"""Confidence sequences, against reference values, a literal twin and simulation."""

import math

import mpmath
import numpy as np
import pytest

from hedgerow import evidence as ev

DRIFTING = [ev.HoeffdingSequence, ev.SquintSequence, ev.BernsteinSequence]


def test_boundaries_match_reference_values():
    squint = [9.027825086, 9.445711859, 40.17496488, 503.4114033]
    np.testing.assert_allclose(ev.squint_boundary([0, 1, 100, 1e4], 0.05), squint, rtol=1e-9)
    bernstein = [5.029234621, 6.516006641, 37.53355558]
    np.testing.assert_allclose(ev.bernstein_boundary([0, 1, 100], 0.025), bernstein, rtol=1e-9)


def test_the_bernstein_e_value_is_its_mixture():
    numbers = np.random.default_rng(0).uniform(-0.5, 1, 40)
    sequence = ev.BernsteinSequence(rho=2)
    sequence.run(numbers)
    v = sum((x - (numbers[:t].mean() if t else 0)) ** 2 / 4 for t, x in enumerate(numbers))

    def density(lam):
        return (1 - lam) * mpmath.exp(-2 * (1 - lam))

    def capital(lam):
        return density(lam) * mpmath.exp(lam * (numbers.sum() / 2 + v)) * (1 - lam) ** v

    exact = mpmath.quad(capital, [0, 1]) / mpmath.quad(density, [0, 1])
    assert sequence.log_e_value == pytest.approx(float(mpmath.log(exact)))


@pytest.mark.parametrize("kind", [*DRIFTING, ev.BettingSequence])
def test_streaming_equals_batch(kind):
    numbers, stream = np.random.default_rng(1).uniform(-0.2, 1, 80), kind()
    steps = [stream.update(x) for x in numbers]
    np.testing.assert_allclose(np.transpose(steps), kind().run(numbers), atol=1e-9)


@pytest.mark.parametrize("kind", DRIFTING)
def test_a_drifting_mean_is_covered(kind):
    rng, means = np.random.default_rng(2), np.repeat([-0.3, 0.5], 200)
    target, misses = means.cumsum() / np.arange(1, 401), 0
    for _ in range(200):
        lower, upper = kind(alpha=0.1).run(np.where(rng.uniform(-1, 1, 400) < means, 1.0, -1.0))
        misses += ((target < lower) | (target > upper)).any()
    assert misses <= 20
    assert upper[-1] - lower[-1] < 0.5


@pytest.mark.parametrize("kind", [ev.HoeffdingSequence, ev.SquintSequence])
def test_overlapping_errors_need_the_lag(kind):
    rng, misses = np.random.default_rng(3), {1: 0, 7: 0}
    for _ in range(200):
        numbers = np.repeat(rng.choice([-1.0, 1.0], 100), 7)
        for lag in misses:
            lower, upper = kind(lag=lag).run(numbers)
            misses[lag] += ((lower > 0) | (upper < 0)).any()
    assert misses[7] <= 10 < 50 < misses[1]


def test_betting_equals_a_literal_transcription():
    numbers = np.random.default_rng(4).uniform(-0.4, 0.9, 60)
    kept = []
    for c in np.linspace(0, 1, 51)[1:-1]:
        up = down = 1.0
        total, squares, alive = 0.5, 0.25, True
        for t, x in enumerate((numbers + 1) / 2, 1):
            rate = math.sqrt(2 * math.log(40) / (squares * math.log(1 + t)))
            up *= 1 + min(rate, 0.5 / c) * (x - c)
            down *= 1 - min(rate, 0.5 / (1 - c)) * (x - c)
            alive &= max(up, down) < 40
            total += x
            squares += (x - total / (t + 1)) ** 2
        kept += [2 * c - 1] * int(alive)
    sequence = ev.BettingSequence(grid=50)
    sequence.run(numbers)
    assert sequence.interval == pytest.approx((kept[0] - 0.04, kept[-1] + 0.04))
