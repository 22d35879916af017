"""Pending, late, repeated and expired rows."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import hedgerow as hr


def history(n, start=0, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.normal(10, 3, n)
    noise = rng.normal(size=(2, n))
    return pl.DataFrame(
        {"time": np.arange(start, start + n), "y": y, "a": y + noise[0] / 5, "b": y + 2 + noise[1]}
    )


def forecast(result):
    return result.forecasts["forecast"].to_numpy()


def test_a_late_outcome_is_learned_on_arrival():
    table = history(12)
    missing = table.with_columns(pl.when(pl.col("time") != 3).then("y"))
    prompt, never = hr.Combiner(), hr.Combiner()
    for combiner in (prompt, never):
        assert combiner.run(missing[:10]).counts["pending"] == 1
    settled = prompt.run(table[3].select("time", "y"))
    assert (settled.counts["settled"], settled.counts["pending"], settled.losses["rows"]) == (
        1,
        0,
        10,
    )
    assert forecast(settled) == forecast(hr.combine(table))[3]
    assert forecast(prompt.run(table[10])) != forecast(never.run(table[10]))


def test_a_pending_row_is_forecast_again_until_its_outcome_comes():
    table, combiner = history(6), hr.Combiner()
    assert_allclose(forecast(combiner.run(table.drop("y"))), (table["a"] + table["b"]) / 2)
    for t in range(5):
        result = combiner.run(table[t:].with_columns(pl.when(pl.col("time") == t).then("y")))
    assert_allclose(forecast(result), forecast(hr.combine(table))[4:])


def test_forecasts_revised_along_with_the_outcome_do_not_count():
    table, combiner = history(1), hr.Combiner()
    issued = combiner.run(table.drop("y"))
    cheated = combiner.run(table.with_columns(a=pl.col("y")))
    assert forecast(cheated) == forecast(issued)
    assert cheated.weights.equals(issued.weights)
    assert cheated.losses["experts"]["a"] == pytest.approx((table["a"][0] - table["y"][0]) ** 2)


def test_a_row_that_comes_after_later_outcomes_were_learned_does_not_use_them():
    table, combiner = history(20), hr.Combiner(method="squint")
    combiner.run(table.filter(pl.col("time") != 10))
    result = combiner.run(table[10])
    assert_allclose(forecast(result), (table["a"][10] + table["b"][10]) / 2)
    assert (result.counts["late"], result.losses["rows"]) == (1, 20)
    assert (result.certificate["regret"] <= result.certificate["bound"]).all()


def test_rows_that_left_the_window_get_no_forecast_and_are_not_learned_again():
    table, combiner = history(100), hr.Combiner()
    first, again = combiner.run(table), combiner.run(table)
    gone = np.isnan(forecast(again))
    assert gone.tolist() == [True] * 75 + [False] * 25
    assert_allclose(forecast(again)[~gone], forecast(first)[~gone])
    assert (again.counts["too_old"], again.counts["repeated"]) == (75, 25)
    assert again.certificate.equals(first.certificate)


def test_the_latest_block_can_be_repeated_whatever_its_length():
    table, combiner = history(300), hr.Combiner(block=100)
    first = combiner.run(table)
    assert_allclose(forecast(combiner.run(table[100:])), forecast(first)[100:])


def test_pending_rows_expire_and_are_reported():
    table, combiner = history(50), hr.Combiner(patience=5)
    missing = table.with_columns(pl.when(pl.col("time") != 3).then("y"))
    assert combiner.run(missing[:8]).counts["expired"] == 0
    result = combiner.run(missing[8])
    assert (result.counts["expired"], result.counts["pending"]) == (1, 0)
    assert "1 expired" in result.summary()
    result = combiner.run(table[3])
    assert (result.counts["too_old"], result.losses["rows"]) == (1, 8)


@pytest.mark.parametrize("share_settled", [1, 0.7, 0])
def test_state_does_not_grow_with_history(tmp_path, share_settled):
    combiner, sizes = hr.Combiner(patience=10, id="id", delay=3), []
    for piece in range(8):
        table = history(300, 1000 + 300 * piece).with_columns(id="time")
        known = np.random.default_rng(0).random(300) < share_settled
        combiner.run(table.with_columns(pl.when(pl.Series(known)).then("y")))
        combiner.save(tmp_path / "state")
        sizes.append((tmp_path / "state").stat().st_size)
    assert sizes[-1] <= sizes[1] + 8  # A counter gains a digit.


def test_events_of_one_time_need_an_id_if_their_number_changes():
    events = history(3).with_columns(time=0, match=pl.Series(["x", "y", "z"]))
    combiner = hr.Combiner(exclude="match")
    combiner.run(events.drop("y"))
    with pytest.raises(hr.InputError, match="--id"):
        combiner.run(events[:2])
    combiner = hr.Combiner(id="match")
    issued = forecast(combiner.run(events.drop("y")))
    result = combiner.run(events[[2, 0]].select("time", "match", "y"))
    assert_allclose(forecast(result), issued[[2, 0]])
    assert result.counts["pending"] == 1
    with pytest.raises(hr.InputError, match="same series, time and id"):
        combiner.run(events[[1, 1]])


def test_one_outcome_settles_every_forecast_of_its_time():
    table = history(2).with_columns(time=5, cutoff=pl.Series([3, 4]))
    combiner = hr.Combiner()
    assert combiner.run(table.drop("y")).counts["pending"] == 2
    counts = combiner.run({"time": [5, 6], "y": [9.0, 1.0]}).counts
    assert (counts["settled"], counts["pending"], counts["no_expert"]) == (2, 0, 1)
    counts = combiner.run({"time": [5], "y": [8.0]}).counts
    assert (counts["repeated"], counts["revised"]) == (1, 1)


@pytest.mark.parametrize("delay", [0, 3])
def test_next_weights_are_those_of_the_next_row(delay):
    table = history(30)
    expected = hr.combine(table, delay=delay).weights[-1].drop("time")
    assert_allclose(hr.combine(table[:-1], delay=delay).next_weights, expected)


def test_an_empty_day_changes_nothing():
    table, combiner = history(9), hr.Combiner()
    first, empty = combiner.run(table), combiner.run(table.clear())
    assert len(empty.forecasts) == len(empty.weights) == 0
    assert empty.certificate.equals(first.certificate)
    assert "0 rows" in empty.summary()


def test_a_result_does_not_change_when_the_job_goes_on():
    table, combiner = history(40), hr.Combiner()
    early = combiner.run(table[:20])
    combiner.run(table[20:])
    alone = hr.combine(table[:20])
    assert early.weights.equals(alone.weights)
    assert early.certificate.equals(alone.certificate)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"series": pl.lit("north")}, "--series"),
        ({"cutoff": pl.col("time") - 1}, "--issued"),
        ({"time": pl.col("time").cast(pl.Date)}, "earlier tables held numbers"),
        ({"a": pl.lit("oops")}, "not a number"),
    ],
)
def test_tables_of_one_job_must_be_alike(change, message):
    combiner = hr.Combiner()
    combiner.run(history(5))
    with pytest.raises(hr.InputError, match=message):
        combiner.run(history(1, 5).with_columns(**change))


def test_a_run_of_outcomes_alone_states_the_jobs_timing():
    job = hr.Combiner()
    job.run({"time": [1, 2], "cutoff": [0, 0], "a": [1.0, 2.0], "b": [2.0, 3.0]})
    assert "up to its time of issue" in job.run({"time": [1], "y": [1.5]}).timing
