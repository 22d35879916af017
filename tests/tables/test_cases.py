"""Small tables in the shapes of published ones, and real ones, from the shared folder."""

import polars as pl
import pytest
from advice import advised, command, settled

import hedgerow as hr


@pytest.fixture
def cases(shared):
    return shared / "cases" / "tables"


def column(result, name):
    return [row[name] for row in result["forecasts"]]


@pytest.mark.parametrize(
    ("file", "named", "experts", "loss"),
    [
        ("error_columns.csv", ["'error'", "'abs_error'", "'ape'"], ["planner", "system"], 338.6),
        ("year_column.csv", ["'cycle'", "'green_won'"], ["p_blue"], None),
        ("folds.csv", ["--block 1y", "--delay 0"], ["last", "avg"], 205.8),
        ("store.csv", ["--series store"], ["a", "b"], 1.716),
        ("prophet.csv", ["--interval 80"], ["yhat"], None),
        ("no_time.csv", ["--row-order"], ["lgb", "xgb"], None),
        ("nd.csv", ["--missing ND"], ["a", "b"], None),
    ],
)
def test_one_stop_whose_advice_gives_the_right_run(cases, file, named, experts, loss):
    message, result = advised("combine", cases / file)
    assert [name for name in named if name not in message] == []
    assert result["experts"] == experts
    if loss:  # As if the table had been clean, with the timing that it has.
        clean = pl.read_csv(cases / file).rename({"store": "series"}, strict=False)
        clean = clean.select(
            name for name in clean.columns if name in ("date", "series", "y", *experts)
        )
        block = "1y" if "fold" in file else 0
        default, fixed = (hr.combine(clean, block=block, method=m) for m in ("auto", "mlpoly"))
        assert result["losses"]["combined"] == pytest.approx(default.losses["combined"])
        assert fixed.losses["combined"] == pytest.approx(loss, rel=1e-3)  # No retuning moves it.


def test_leaving_the_fold_out_does_not_answer_the_question_of_timing(cases):
    assert settled(cases / "folds.csv", exclude="fold")[0] == {"block": "1y"}
    assert settled(cases / "folds.csv", hr.compare, "last", "avg")[1].rounds == 4


@pytest.mark.parametrize(
    ("file", "times", "experts"),
    [
        ("actual.csv", 3, ["naive", "ridge"]),
        ("year_quarter.csv", 12, ["a", "b"]),
        ("date_and_hour.csv", 16, ["a", "b"]),
        ("time_range.csv", 8, ["a", "b"]),
        ("months_across.csv", 4, ["sales", "system"]),
        ("parameter_row.csv", 10, ["a", "b"]),
        ("spaces.txt", 10, ["a", "b"]),
    ],
)
def test_a_plain_table_runs_without_a_question(cases, file, times, experts):
    result = hr.combine(cases / file)
    time = result.forecasts["time" if "time" in result.forecasts else result.forecasts.columns[0]]
    assert (len(time), time.n_unique(), result.experts) == (times, times, experts)
    assert time.dtype.is_temporal()
    assert time.is_sorted()
    assert result.losses["rows"] == times


def test_a_range_stands_for_its_start(cases):
    assert hr.combine(cases / "time_range.csv").forecasts["time"].dt.hour().to_list() == [*range(8)]


def test_prophets_bounds_are_one_experts_interval(cases):
    given, result = (
        pl.read_csv(cases / "prophet.csv"),
        hr.combine(cases / "prophet.csv", interval=80),
    )
    first = result.forecasts.row(0, named=True)
    assert (first["forecast-lo-80"], first["forecast-hi-80"]) == given.row(0)[2:4]
    assert result.levels["level"].to_list() == [0.1, 0.9]


def test_quantile_levels_in_a_column_are_scored_by_pinball_loss(cases):
    result = command("compare", cases / "quantile_level.csv", "right", "narrow")
    assert result["mean_losses"] == pytest.approx({"right": 2.0, "narrow": 3.753}, abs=5e-4)


def test_odds_are_refused_with_the_way_to_give_classes(cases):
    with pytest.raises(hr.InputError, match=r"'H' is not a number.*expert:class.*probabilities"):
        hr.combine(cases / "odds.csv", target="FTR")
    odds = pl.read_csv(cases / "odds.csv")
    chances = {
        f"{name}:{c}": 1 / odds[name + c] / sum(1 / odds[name + other] for other in "HDA")
        for name in ("Alpha", "Beta")
        for c in "HDA"
    }
    result = hr.combine(odds.select("Date", "FTR", **chances), target="FTR", loss="brier")
    assert result.experts == ["Alpha", "Beta"]


def test_an_infinite_bound_sleeps(cases):
    weights = hr.combine(cases / "infinite.csv").weights
    assert weights.select("a-lo-90", "b-lo-90", "a-hi-90", "b-hi-90").row(1) == pytest.approx(
        (0, 1, 0, 1)
    )
    assert weights["a"][1] > 0


def test_a_row_of_another_output_type_changes_nothing(cases):
    hub, truth = cases / "hub_with_pmf" / "hub.csv", cases / "hub_with_pmf" / "truth.csv"
    result, without = (hr.combine(t, outcomes=truth) for t in (hub, pl.read_csv(hub)[:2]))
    assert result.losses == without.losses
    assert result.losses["combined"] == 1000


@pytest.mark.parametrize("truth", ["truth100.csv", "truth200.csv"])
def test_an_outcome_is_unknown_until_it_is_published(cases, truth):
    folder = cases / "hub_late_outcome"
    result = command("combine", folder / "hub.csv", "--outcomes", folder / truth)
    assert column(result, "forecast") == pytest.approx([150, 150])
    early = command(
        "combine", folder / "hub.csv", "--outcomes", folder / truth, "--exclude", "as_of"
    )
    assert abs(column(early, "forecast")[1] - 150) > 1


@pytest.mark.parametrize("market", ["de", "np", "pjm"])
def test_day_ahead_prices_are_asked_for_their_timing(shared, market):
    path = shared / "data" / "combine" / f"price_{market}_hourly.csv.gz"
    options, result = settled(path, loss="absolute")
    assert options == {"block": "1d"}
    assert 0 < 1 - result.losses["combined"] / result.losses["mean"] < 0.03


def test_forecasts_of_rain_stay_probabilities(shared):
    result = hr.combine(shared / "data" / "combine" / "rain_probability.csv")
    assert result.forecasts["forecast"].is_between(0, 1).all()


def test_no_real_task_is_stopped(shared):
    folder = shared / "data" / "combine"
    for file, loss, delay in pl.read_csv(folder / "tasks.csv").rows():
        timing = {"block": "1d"} if delay == "day" else {"delay": int(delay) or None}
        result = hr.combine(folder / file, loss=loss, method="mlpoly", **timing)
        assert set(result.roles.values()) <= {"time", "series", "outcome", "forecast"}, file


def test_a_hub_as_it_is_published(shared):
    folder = shared / "data" / "as_published" / "flusight"
    teams = ["CEPH-Rtrend_fluH", "UMass-trends_ensemble"]
    truth = pl.read_csv(folder / "target-data" / "target-hospital-admissions.csv", null_values="NA")
    own = pl.concat(map(pl.read_parquet, (folder / "model-output" / teams[1]).iterdir()))
    own = own.filter(output_type="quantile").join(
        truth.select("location", target_end_date=pl.col("date").str.to_date(), y="value"),
        ["location", "target_end_date"],
    )
    level, error = own["output_type_id"].cast(float), own["y"] - own["value"]
    pinball = (error * (level - (error < 0).cast(float))).mean()
    result = hr.combine(folder)
    assert (result.experts, result.counts["rows"]) == (teams, 3 * 53 * 4 * 23)
    assert result.losses["experts"][teams[1]] == pytest.approx(pinball)
    assert command("compare", folder, *teams)["loss"] == "pinball"
    chosen = hr.combine(folder, where=["horizon=1", "location!=US"], exclude="UMass-*")
    assert (chosen.experts, chosen.counts["rows"] <= 3 * 52 * 23) == (teams[:1], True)
