"""The six behaviours that users rely on, as properties of random tables."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scenarios import LEARNERS, REAL_LOSSES, scenarios

import hedgerow as hr

seeds = st.integers(0, 2**32).map(np.random.default_rng)


def backtest(scenario, table=None, **options):
    table = scenario.table if table is None else table
    return scenario.forecasts(hr.combine(table, **scenario.options | options))


def reloaded(combiner, path):
    combiner.save(path)
    return hr.Combiner.load(path)


def without_empty_columns(table):
    return table.select(column for column in table if column.null_count() < len(column))


def assert_same_certificate(first, second):
    keys = [name for name in ("series", "horizon", "comparator") if name in first.columns]
    first, second = first.sort(keys), second.sort(keys)
    assert first.select(keys).equals(second.select(keys))
    assert_allclose(first.drop(keys).to_numpy(), second.drop(keys).to_numpy(), 1e-8, 1e-10)


@given(scenarios(methods=list(LEARNERS), longest=10))
def test_forecasts_equal_a_literal_replay_of_what_each_row_may_see(scenario):
    assert_allclose(backtest(scenario), scenario.literal_forecasts(), rtol=1e-5, atol=1e-6)


@given(scenarios(), seeds)
def test_no_look_ahead(scenario, rng):
    table = scenario.table
    row = int(rng.integers(len(table)))
    y = table["y"].shuffle(row) if scenario.options["loss"] not in REAL_LOSSES else table["y"] * 99
    visible = scenario.visible(shared=scenario.options["method"] == "auto")[row]
    changed = table.with_columns(table["y"].zip_with(pl.Series(visible), y))
    assert_array_equal(
        backtest(scenario, changed, experts=scenario.experts)[row], backtest(scenario)[row]
    )


@given(scenario=scenarios(longest=50), rng=seeds, name=st.sampled_from(["state.json", "state"]))
def test_history_fed_in_pieces_through_saved_state_equals_one_call(
    tmp_path_factory, scenario, rng, name
):
    path = tmp_path_factory.mktemp("state") / name
    table = scenario.table.with_row_index("position")
    clock = table["issued" if "issued" in table.columns else "time"].rank("dense").to_numpy()
    piece = np.searchsorted(np.sort(rng.integers(4, clock.max() + 4, 4)), clock)
    combiner = hr.Combiner(**scenario.options, experts="m*")  # A short piece may look odd.
    pieces = np.zeros((len(table), len(scenario.forecast_columns)))
    for rows in (
        table.with_columns(piece=piece).sort("piece", maintain_order=True).partition_by("piece")
    ):
        result = combiner.run(without_empty_columns(rows.drop("piece", "position")))
        pieces[rows["position"]] = scenario.forecasts(result)
        combiner = reloaded(combiner, path)
    whole = hr.combine(scenario.table, **scenario.options)
    assert_allclose(pieces, scenario.forecasts(whole), rtol=1e-9, atol=1e-11)
    assert_same_certificate(result.certificate, whole.certificate)


@given(scenario=scenarios(), bare=st.booleans())
def test_a_daily_job_whose_outcomes_arrive_later_equals_the_backtest(
    tmp_path_factory, scenario, bare
):
    path = tmp_path_factory.mktemp("state") / "state.json"
    table, visible = scenario.table, scenario.visible()
    clock = table["issued" if "issued" in table.columns else "time"].to_numpy()
    combiner, fed = hr.Combiner(**scenario.options), np.zeros(len(table), bool)
    told, daily = fed.copy(), np.zeros((len(table), len(scenario.forecast_columns)))

    def outcomes(which):
        rows = table.filter(which)
        return rows.drop(scenario.advice_columns) if bare else rows

    for now in np.unique(clock):
        today = clock == now
        known = visible[clock <= now].any(axis=0)
        if known.any():  # Outcomes of one time arrive together, in all series.
            known = (table["time"] <= table["time"].filter(known).max()).to_numpy()
        due = known & fed & ~told
        rows = pl.concat([outcomes(due), table.filter(today).drop("y")], how="diagonal")
        daily[today] = scenario.forecasts(combiner.run(rows))[due.sum() :]
        combiner, fed, told = reloaded(combiner, path), fed | today, told | due
    whole = hr.combine(table, **scenario.options)
    assert_allclose(daily, scenario.forecasts(whole), rtol=1e-9, atol=1e-11)
    assert_same_certificate(combiner.run(outcomes(~told)).certificate, whole.certificate)


@given(scenarios())
def test_nothing_is_learned_twice_and_the_first_outcome_stands(scenario):
    combiner = hr.Combiner(**scenario.options)
    first = combiner.run(scenario.table)
    revised = scenario.table.with_columns(pl.col("y").reverse())
    again = combiner.run(revised)
    assert_array_equal(scenario.forecasts(again), scenario.forecasts(first))
    assert again.certificate.equals(first.certificate)
    counts, changed = again.counts, (revised["y"] != scenario.table["y"]).sum()
    assert counts["repeated"] + counts["no_expert"] == len(revised)
    assert changed - counts["no_expert"] <= counts["revised"] <= changed


@given(scenarios(), seeds)
def test_the_order_of_columns_and_of_times_never_matters(scenario, rng):
    table = scenario.table
    # Rows of one key are matched by position, so they keep their order.
    key = table.select(pl.struct("series", "time").hash(int(rng.integers(99)))).to_series()
    order = np.argsort(key.to_numpy(), kind="stable")
    expected = backtest(scenario)
    assert_array_equal(backtest(scenario, table.select(rng.permutation(table.columns))), expected)
    assert_allclose(backtest(scenario, table[order]), expected[order], 1e-11, 1e-12)


@given(scenarios())
def test_forecasts_are_the_reported_weights_times_the_awake_experts(scenario):
    result = hr.combine(scenario.table, **scenario.options)
    weights, advice = result.weights.select(scenario.experts).to_numpy(), scenario.advice()
    asleep = np.isnan(advice[:, :, 0])
    rebuilt = np.einsum("rk,rkc->rc", weights, np.nan_to_num(advice)) + result.offsets[:, None]
    rebuilt[asleep.all(axis=1)] = np.nan
    assert_allclose(scenario.forecasts(result), rebuilt, rtol=1e-9, atol=1e-11)
    assert not weights[asleep].any()
    assert result.counts["no_expert"] == asleep.all(axis=1).sum()


@given(
    scenarios(["auto", "squint", "squintl"], REAL_LOSSES),
    st.sampled_from([1e-9, 1e9]),
    st.booleans(),
)
def test_any_unit(scenario, unit, whole_numbers):
    numbers = pl.col("y", *scenario.experts)
    table = scenario.table.with_columns((numbers / 3).round() if whole_numbers else numbers)
    scenario.options["experts"] = scenario.experts
    scaled = backtest(scenario, table.with_columns(numbers * unit))
    assert_allclose(scaled / unit, backtest(scenario, table), rtol=1e-8, atol=1e-10)


@given(scenario=scenarios(), rng=seeds, poison=st.sampled_from([np.inf, -1e200]))
def test_a_refused_table_leaves_the_state_as_it_was(tmp_path_factory, scenario, rng, poison):
    folder = tmp_path_factory.mktemp("state")
    early = pl.col("time") == pl.col("time").min()
    combiner = hr.Combiner(**scenario.options)
    combiner.run(scenario.table.filter(early))
    combiner.save(folder / "before.json")
    table, column = scenario.table.clone(), str(rng.choice(scenario.advice_columns))
    table[len(table) - 1, column] = poison
    with pytest.raises(hr.InputError, match=f"row {len(table) - 1} .*{column}"):
        combiner.run(table)
    combiner.save(folder / "after.json")
    assert (folder / "after.json").read_bytes() == (folder / "before.json").read_bytes()


@given(scenarios(longest=60))
def test_the_certificate_is_recomputed_from_the_output_and_holds(scenario):
    result = hr.combine(scenario.table, **scenario.options)
    regrets = {}
    rows = scenario.tracks(), scenario.forecasts(result), scenario.advice(), scenario.outcomes()
    for (series, ahead), forecast, advice, y in zip(*rows, strict=True):
        horizon = ahead and {8: "8h", 24: "1d"}[ahead.total_seconds() / 3600]
        for name, own in zip(scenario.experts, advice, strict=True):
            if not np.isnan(own[0]):
                gap = scenario.loss(forecast, y) - scenario.loss(own, y)
                regrets[series, horizon, name] = regrets.get((series, horizon, name), 0) + gap
    for line in result.certificate.filter(pl.col("comparator").is_in(scenario.experts)).to_dicts():
        regret = regrets.pop((line["series"], line.get("horizon"), line["comparator"]))
        assert line["regret"] == pytest.approx(regret, rel=1e-9, abs=1e-9)
        assert line["regret"] <= line["bound"] < np.inf
        assert line["bound"] == line["theorem"] + line["delay_term"] + line["guard_term"]
    assert not regrets
