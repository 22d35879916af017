"""False findings stay under alpha, by exact expectation where possible and else by simulation."""

import itertools

import literal_bets as literal
import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from power import HEAVY_NULLS, NULLS, UNEVEN_NULLS, found

import hedgerow as hr
from hedgerow.evidence.mean_bets import MEAN_GRID, WINS_GRID, log_factor
from hedgerow.evidence.overlap import MARGIN, follow, no_rounds

RISING = [0, 1, 1, 3, 1, 5, 5]


@pytest.mark.parametrize("grid", [MEAN_GRID, WINS_GRID])
def test_no_law_gains_on_a_bet_and_an_open_one_keeps_its_write_off(grid):
    rng = np.random.default_rng(0)
    for _ in range(3000):  # The extreme laws for a given mean have two points.
        risk, chance = rng.lognormal(-1, 2), rng.random()
        payoffs = np.array([-risk * rng.choice([1, rng.random()]), rng.lognormal(0, 2)])
        tangents = literal.log_tangent(grid.stakes, payoffs[:, None], -risk, grid.cap)
        assert (log_factor(grid.stakes, grid.cap, payoffs[:, None], risk) <= tangents + 1e-9).all()
        factors = np.exp(tangents - grid.stakes * (payoffs @ [chance, 1 - chance]))
        mean = [chance, 1 - chance] @ factors
        assert (mean <= 1 + 1e-12).all()
        assert (factors + 1 - mean >= np.exp(grid.write_off) - 1e-12).all()


def followed(recent, start, end, schedule):
    """Follow the rounds from `start` to `end`. Each has bets of some lag and weight."""
    rounds, lags, weights = np.array(
        [(t, *bet) for t in range(start, end) for bet in schedule[t]]
    ).T
    first_hidden = np.maximum(rounds - lags + 1 - (start - len(recent.time)), 0)
    bets, time = (
        np.searchsorted(rounds, range(start, end + 1)),
        np.arange(start, end)[:, None] * 1.0,
    )
    return *follow(recent, time, bets, weights * 1.0, first_hidden), (rounds, first_hidden, weights)


def schedules(longest, n):
    bet = st.tuples(st.integers(1, longest), st.integers(1, 5))
    return st.lists(st.lists(bet, min_size=1, max_size=3), min_size=n, max_size=n)


@given(schedules(12, 25))
def test_the_load_is_the_most_weight_ever_open_at_once(schedule):
    overlap, _, bets = followed(no_rounds(1), 0, 25, schedule)
    np.testing.assert_allclose(np.transpose(overlap[:2]), literal.loads(*bets))


@pytest.mark.parametrize("seed", range(10))
def test_a_forecast_from_beyond_the_memory_counts_the_same_however_it_is_fed(seed):
    rng, n = np.random.default_rng(seed), 500
    lags = np.where(rng.random(n) < 0.03, rng.integers(1, np.arange(n) + 2), rng.integers(1, 4, n))
    schedule = [[(lag, rng.integers(1, 4))] for lag in lags]
    whole, _, bets = followed(no_rounds(1), 0, n, schedule)
    recent, parts = no_rounds(1), []
    for start in range(0, n, 20):
        part, recent, _ = followed(recent, start, start + 20, schedule)
        parts.append(part)
        assert len(recent.time) <= recent.lag + MARGIN
    np.testing.assert_array_equal(np.hstack(parts), whole)
    open_at = (bets[1][:, None] <= bets[0]) & (bets[0] <= bets[0][:, None])
    assert recent.load >= (bets[2] @ open_at).max()


@pytest.mark.parametrize(
    ("times", "issued"),
    [
        ([1, 2, 3, 4, 5, 6, 7], [0, 1, 2, 3, 4, 5, 6]),
        ([1, 2, 3, 4, 5, 6, 7], [-2, -1, 0, 1, 2, 3, 4]),
        ([1, 2, 3, 4, 5, 6, 7, 8, 9], [0, 0, 1, 2, 2, 3, 4, 7, 7]),
        ([1, 2, 5, 6, 7, 9, 10], [-1, 0, 3, 4, 5, 7, 8]),
        ([1, 2, 3, 4, 5, 6, 7], [-1, -1, 0, 3, 1, 5, 5]),
        ([1, 2, 3, 4, 5, 6, 7], RISING),
    ],
)
@pytest.mark.parametrize("by", ["mean", "wins"])
def test_no_stopping_rule_gains_even_if_it_sees_outcomes_just_after_their_forecast(
    times, issued, by
):
    n, paths = len(times), []
    for y in itertools.product([-1.0, 1.0], repeat=n):
        table = {"time": times, "issued": issued, "y": y, "a": [1.0] * n, "b": [-1.0] * n}
        paths.append(hr.shortlist(table, by=by).evidence["a"].to_numpy() * 0.55 / 0.45**2)
    paths = np.reshape(paths, (2,) * n + (n,))
    if issued is RISING:  # The theorem covers the rounds from which the load has shown itself.
        paths[..., :4] = 0.0
    # With the second chances, a is worse at times, but never in sum.
    for chances in ([0.5] * n, [0.9, 0.1] * n):
        value = paths[..., -1]
        for t in range(n - 2, -2, -1):
            for s in (s for s in range(n) if t < 0 or issued[s] >= times[t]):
                halves = np.split(np.broadcast_to(value, (2,) * n), 2, axis=s)
                value = (1 - chances[s]) * halves[0] + chances[s] * halves[1]
            value = np.maximum(paths[..., t], value) if t >= 0 else value
        assert 0.3 < value.mean() <= 1 + 1e-12


@pytest.mark.parametrize("name", NULLS | UNEVEN_NULLS)
def test_false_findings_are_rare(name):
    rng, counts = np.random.default_rng(0), np.zeros(3)
    for _ in range(60):
        table, options = (NULLS | UNEVEN_NULLS)[name](rng, 250)
        options["alpha"] = 0.2
        counts[0] += found(hr.compare, table, "a", "b", **options)[0].any()
        counts[1] += found(hr.audit, table, "b", **options)[0].any()
        counts[2] += name in NULLS and found(hr.shortlist, table, by="wins", **options)[0].any()
    assert counts.max() <= 17  # A rate of exactly 0.2 would stay within this 19 times in 20.


@pytest.mark.parametrize("name", HEAVY_NULLS)
@pytest.mark.parametrize("lag", [1, 7])
def test_the_asymptotic_test_is_near_its_level_under_heavy_tails(name, lag):
    rng, count = np.random.default_rng(0), 0
    for _ in range(120):
        table, options = HEAVY_NULLS[name](rng, 300, lag)
        count += found(hr.compare, table, "a", "b", exact=False, delay=lag - 1, **options)[0].any()
    assert count <= 14  # A rate of exactly 0.075 would stay within this 19 times in 20.


def test_the_simulations_would_expose_an_ignored_lag():
    rng = np.random.default_rng(0)
    tables = (NULLS["lag 7"](rng, 250)[0] for _ in range(40))
    assert sum(found(hr.compare, table, "a", "b")[0].any() for table in tables) > 12


def test_copies_of_a_series_add_no_evidence():
    table = pl.DataFrame(NULLS["normal"](np.random.default_rng(1), 200)[0])
    copies = table.join(pl.DataFrame({"series": range(30)}), how="cross")
    one, many = hr.compare(table, "a", "b"), hr.compare(copies, "a", "b")
    assert (many.e_value, many.lower) == pytest.approx((one.e_value, one.lower))


def test_a_sparse_series_lengthens_the_lag_of_a_counted_delay():
    time = np.concatenate([np.arange(70), np.arange(0, 70, 7)])
    table = {"series": [0] * 70 + [1] * 10, "time": time, "y": time * 1.0}
    table |= {"a": time + 0.5, "b": time - 1.5}
    assert hr.compare(table, "a", "b", delay=1).lag == 8


@pytest.mark.parametrize("reach", [3, 40])
def test_the_lag_follows_any_schedule(reach):
    rng, time = np.random.default_rng(reach), np.arange(150)
    issued = time - rng.integers(1, reach + 1, 150)
    table = {
        "time": time,
        "issued": issued,
        "y": 0 * time,
        "a": 0 * time + 1.5,
        "b": 0 * time + 2.5,
    }
    assert hr.compare(table, "a", "b").lag == (time - np.maximum(issued, -1)).max()


def test_tied_models_stay_on_the_shortlist_though_they_sleep_and_join():
    rng, removals, alarms = np.random.default_rng(2), 0, 0
    for _ in range(100):
        table = {"time": np.arange(200), "y": rng.standard_cauchy(200)}
        for k in range(6):
            awake = (table["time"] >= 30 * max(k - 2, 0)) & (rng.random(200) < 0.8)
            table[f"m{k}"] = np.where(awake, rng.choice([-1.5, 1.5], 200), np.nan)
        removals += found(hr.shortlist, table, alpha=0.2)[0].any()
        alarms += found(hr.audit, table, "m0", alpha=0.2)[0].any()
    assert max(removals, alarms) <= 20


def test_narrow_wins_never_outweigh_a_higher_mean_loss():
    time = np.arange(1000)
    y = np.random.default_rng(3).normal(size=1000)
    table = {"time": time, "y": y, "steady": y + 1, "wild": y + np.where(time % 50 == 49, 99, 0.9)}
    result = hr.compare(table, "steady", "wild")
    assert result.better != "wild"
    wins = hr.compare(table, "steady", "wild", by="wins")
    assert wins.finding.endswith("980 contests to 20. Its mean absolute loss is the worse one.")
    assert result.lower <= result.mean_difference <= result.upper
    assert not hr.audit(table, "steady").alarm
    assert "steady" in hr.shortlist(table).models


def test_the_interval_covers_a_drifting_plain_mean_with_uneven_bounds():
    rng, misses = np.random.default_rng(4), 0
    for _ in range(100):
        gap, chance = rng.lognormal(0, 1.5, 400), np.repeat([0.2, 0.9], 200)
        y = np.where(rng.random(400) < chance, 1e9, -1e9)
        result = hr.compare({"time": range(400), "y": y, "a": 0 * gap, "b": gap}, "a", "b", delay=0)
        misses += not result.lower <= (gap * (2 * chance - 1)).mean() <= result.upper
    assert misses <= 5
