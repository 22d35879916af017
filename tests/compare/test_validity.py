"""False findings stay under alpha, by exact expectation where possible and else by simulation."""

import itertools

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from power import NULLS

import hedgerow as hr
from hedgerow.evidence.pacing import no_rounds, pace


@given(
    st.lists(st.integers(0, 9), min_size=1, max_size=200), st.integers(1, 4), st.integers(0, 200)
)
def test_open_bets_never_hold_more_than_a_whole_exponent(lags, least, cut):
    rounds = np.arange(len(lags))
    first_hidden, time = np.maximum(rounds - lags, 0), rounds[:, None] * 1.0
    whole = pace(*no_rounds(1), time, first_hidden, least)[0]
    for moment in rounds:
        assert whole.exponent[(first_hidden <= moment) & (moment <= rounds)].sum() <= 1 + 1e-12
    early, recent, sources = pace(*no_rounds(1), time[:cut], first_hidden[:cut], least)
    forgotten = len(time[:cut]) - len(recent.time)
    late = pace(recent, sources, time[cut:], np.maximum(first_hidden[cut:] - forgotten, 0), least)
    for parts in zip(whole[:4], early, late[0], strict=False):
        np.testing.assert_array_equal(parts[0], np.concatenate(parts[1:]))


@pytest.mark.parametrize("n_before", [0, 3, 100])
def test_the_shortcut_for_no_overlap_changes_nothing(n_before):
    time = np.arange(200.0)[:, None]
    _, *state = pace(*no_rounds(1), time[:n_before], np.arange(n_before))
    own = len(state[0].time) + np.arange(200 - n_before)
    paced, *after = pace(*state, time[n_before:], own)
    expected = paced._replace(filled=np.zeros(0)), *after
    np.testing.assert_equal(pace(*state, time[n_before:], None), expected)


@pytest.mark.parametrize(
    ("times", "issued"),
    [
        ([1, 2, 3, 4, 5, 6, 7], [0, 1, 2, 3, 4, 5, 6]),
        ([1, 2, 3, 4, 5, 6, 7], [-2, -1, 0, 1, 2, 3, 4]),
        ([1, 2, 3, 4, 5, 6, 7, 8, 9], [0, 0, 1, 2, 2, 3, 4, 7, 7]),
        ([1, 2, 5, 6, 7, 9, 10], [-1, 0, 3, 4, 5, 7, 8]),
        ([1, 2, 3, 4, 5, 6, 7], [0, 1, 1, 3, 1, 5, 5]),
    ],
)
def test_no_stopping_rule_gains_even_if_it_sees_each_outcome_just_after_its_forecast(times, issued):
    n, paths = len(times), []
    for y in itertools.product([-1.0, 1.0], repeat=n):
        table = {"time": times, "issued": issued, "y": y, "a": [1.0] * n, "b": [-1.0] * n}
        paths.append(hr.audit(table, "a").evidence["e_value"].to_numpy() / 0.9)
    paths = np.reshape(paths, (2,) * n + (n,))
    value = paths[..., -1]
    for t in range(n - 2, -1, -1):
        unknown = tuple(s for s in range(n) if issued[s] >= times[t])
        value = np.maximum(paths[..., t], value.mean(axis=unknown, keepdims=True))
    assert 0.5 < value.mean() <= 1 + 1e-12


@pytest.mark.parametrize("name", NULLS)
def test_false_findings_are_rare(name):
    rng, alarms, misses = np.random.default_rng(0), 0, 0
    for _ in range(100):
        table, options = NULLS[name](rng, 250)
        result = hr.compare(table, "a", "b", alpha=0.2, **options)
        alarms += result.rejected
        misses += not result.lower <= 0 <= result.upper
    assert alarms <= 26  # A rate of exactly 0.2 would stay within this 19 times in 20.
    assert misses <= 5


def test_the_simulations_would_expose_an_ignored_lag():
    rng = np.random.default_rng(0)
    assert sum(hr.compare(NULLS["lag 7"](rng, 250)[0], "a", "b").rejected for _ in range(40)) > 12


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
def test_the_lag_and_the_streams_follow_any_schedule(reach):
    rng, time = np.random.default_rng(reach), np.arange(150)
    issued = time - rng.integers(1, reach + 1, 150)
    table = {
        "time": time,
        "issued": issued,
        "y": 0 * time,
        "a": 0 * time + 1.5,
        "b": 0 * time + 2.5,
    }
    result, busy_until = hr.compare(table, "a", "b"), []
    for now, known in zip(time, issued, strict=True):
        free = [s for s, until in enumerate(busy_until) if until <= known]
        place = free[0] if free else len(busy_until)
        busy_until[place : place + 1] = [now]
    assert result.lag == (time - np.maximum(issued, -1)).max()
    assert result.digest.record.after.streams.busy_until.tolist() == busy_until


def test_tied_models_stay_on_the_shortlist_though_they_sleep_and_join():
    rng, removals, alarms = np.random.default_rng(2), 0, 0
    for _ in range(100):
        table = {"time": np.arange(200), "y": rng.standard_cauchy(200)}
        for k in range(6):
            awake = (table["time"] >= 30 * max(k - 2, 0)) & (rng.random(200) < 0.8)
            table[f"m{k}"] = np.where(awake, rng.choice([-1.5, 1.5], 200), np.nan)
        removals += bool(hr.shortlist(table, alpha=0.2).removed)
        alarms += hr.audit(table, "m0", alpha=0.2).rejected
    assert max(removals, alarms) <= 20


def test_narrow_wins_never_outweigh_a_higher_mean_loss():
    time = np.arange(1000)
    y = np.random.default_rng(3).normal(size=1000)
    table = {"time": time, "y": y, "steady": y + 1, "wild": y + np.where(time % 50 == 49, 99, 0.9)}
    result = hr.compare(table, "steady", "wild")
    assert result.rejected
    assert result.better is None
    assert "does not agree" in result.finding
    assert result.lower <= result.mean_difference <= result.upper
    assert not hr.audit(table, "steady").alarm
    assert "steady" in hr.shortlist(table).models


def test_the_interval_covers_a_drifting_plain_mean_with_uneven_bounds():
    rng, misses = np.random.default_rng(4), 0
    for _ in range(100):
        gap, chance = rng.lognormal(0, 1.5, 400), np.repeat([0.2, 0.9], 200)
        y = np.where(rng.random(400) < chance, 1e9, -1e9)
        result = hr.compare({"time": range(400), "y": y, "a": 0 * gap, "b": gap}, "a", "b")
        misses += not result.lower <= (gap * (2 * chance - 1)).mean() <= result.upper
    assert misses <= 5
