"""Tables as users bring them give the clean table's result, at once or after one stop."""

import json
from datetime import date, datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from advice import advised, command, settled
from numpy.testing import assert_allclose
from scipy.stats import norm

import hedgerow as hr


def clean(n=48, series=("north", "south"), seed=0, step=timedelta(weeks=1)):
    rng = np.random.default_rng(seed)
    size = n * len(series)
    signal = rng.normal(200, 30, size)
    values = {"y": 8, "a": 4, "b": 12}
    keys = {
        "series": np.tile(series, n),
        "time": [date(2021, 1, 4) + i * step for i in range(n) for _ in series],
    }
    return pl.DataFrame(
        keys | {k: (signal + rng.normal(0, s, size)).round(2) for k, s in values.items()}
    )


PANEL, ONE = clean(), clean(series=["x"]).drop("series")
Y, A, B, TIME = pl.col("y"), pl.col("a"), pl.col("b"), pl.col("time")


def forecasts(table, **options):
    return np.asarray(hr.combine(table, **options).forecasts["forecast"])


def same(result, table=PANEL, **options):
    assert_allclose(result.forecasts["forecast"], forecasts(table, **options), rtol=1e-9)


def windows(overlap):
    """Forecasts one to four weeks ahead, with their cutoffs."""
    rng = np.random.default_rng(1)
    ahead = pl.DataFrame({"h": [1, 2, 3, 4]})
    rows = PANEL.join(ahead, how="cross").with_columns(cutoff=TIME - pl.duration(weeks="h"))
    rows = rows if overlap else rows.filter(pl.col("cutoff").dt.epoch("d") // 7 % 4 == 0)
    return rows.with_columns(A + rng.normal(size=len(rows)), B + rng.normal(size=len(rows)))


LEAKS = {
    "residual": Y - A,
    "miss": (B - Y).abs().round(0),
    "squared": (Y - B) ** 2,
    "percent": (100 * (A - Y) / Y).round(1),
    "smape": (200 * (A - Y).abs() / (A + Y)).round(2),
    "accuracy": (1 - (B - Y).abs() / Y).round(3),
    "copy": Y,
    "rounded": Y.round(0),
    "winner": pl.when((A - Y).abs() < (B - Y).abs()).then(A).otherwise(B),
    "trailing_mean": Y.rolling_mean(3).over("series").round(1),
    "centred_mean": Y.rolling_mean(7, center=True).over("series"),
    "smoothed": Y.ewm_mean(alpha=0.3, adjust=False).over("series"),
    "year_to_date": Y.cum_sum().over("series"),
    "with_tax": (1.19 * Y).round(2),
    "log": Y.log(),
    "price": 3.99 + (A > 220),
    "promotion": (B > 230).cast(pl.Int8),
    "temperature": (B - 150) / 4,
    "revenue": 40 * B,
    "row": pl.int_range(pl.len()),
    "branch": pl.col("series").replace_strict({"north": 1007, "south": 1042}),
}


@pytest.mark.parametrize("name", LEAKS)
def test_a_column_that_is_no_forecast_is_told_by_what_it_holds(name):
    options, result = settled(PANEL.with_columns(c=LEAKS[name]))
    assert options == {"exclude": ["c"]}
    same(result)


def test_averages_of_earlier_outcomes_are_forecasts():
    earlier = {name: LEAKS[name].shift().over("series") for name in ("trailing_mean", "smoothed")}
    assert hr.combine(PANEL.with_columns(**earlier)).experts == ["a", "b", *earlier]


def test_columns_of_any_other_kind_are_left_alone():
    others = {"list": pl.concat_list(A, B), "bytes": pl.lit(b"x"), "took": pl.duration(seconds=3)}
    same(hr.combine(PANEL.with_columns(**others, exported=date(2030, 1, 1))))


def test_zeros_for_outcomes_still_to_come():
    known = pl.when(TIME.lt(date(2021, 11, 1))).then(Y)
    same(settled(PANEL.with_columns(known.otherwise(0)))[1], PANEL.with_columns(known))


@pytest.mark.parametrize(
    ("table", "advice"),
    [
        (
            windows(False).with_columns(lead=TIME - pl.col("cutoff")).drop("h", "cutoff"),
            "--horizon",
        ),
        (PANEL.join(pl.DataFrame({"case": ["high", "low"]}), how="cross"), "--where case=high"),
    ],
    ids=["durations", "scenarios"],
)
def test_a_doubt_with_no_likeliest_answer(table, advice):
    with pytest.raises(hr.DoubtError, match=advice) as stop:
        hr.combine(table)
    assert not stop.value.options


def test_periods_in_a_column_of_numbers_are_offered_as_the_time():
    months = ONE.drop("time").with_columns(
        period=202001 + pl.int_range(48) // 12 * 88 + pl.int_range(48)
    )
    assert settled(months)[0] == {"time": ["period"]}


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_all_doubts_come_in_one_stop_in_any_unit(tmp_path, unit):
    table = PANEL.with_columns(Y * unit, A * unit, B * unit)
    messy = table.with_columns(**{"the error": Y - A, "ape, %": 100 * (B / Y - 1).abs()})
    messy = messy.rename({"series": "region"}).with_columns(B.cast(str))
    messy[90, "b"], table[90, "b"] = "n.d.", None
    messy.write_csv(tmp_path / "t.csv")
    message, result = advised("combine", tmp_path / "t.csv")
    assert "3 things are in doubt" in message
    assert_allclose([row["forecast"] for row in result["forecasts"]], forecasts(table), rtol=1e-9)
    assert result["roles"]["ape, %"] == "not used"


def test_the_error_of_a_forecast_near_zero_is_not_taken_for_the_best_forecast():
    rng = np.random.default_rng(0)
    signal = rng.normal(0, 0.3, 200)
    table = pl.DataFrame({"time": range(200), "y": signal + rng.normal(size=200), "a": signal})
    assert settled(table.with_columns(b=A / 2, resid=Y - A))[0] == {"exclude": ["resid"]}


def test_a_price_is_no_forecast_of_sales_that_vary_widely():
    rng = np.random.default_rng(0)
    size = np.tile(np.exp(rng.normal(7, 2, 30)), 20)
    table = {"series": np.tile(range(30), 20), "time": np.repeat(range(20), 30)}
    table |= {name: size * rng.lognormal(0, 0.3, 600) for name in ("y", "a", "b")}
    assert settled(table | {"price": rng.uniform(2, 5, 600)})[0] == {"exclude": ["price"]}


def test_a_daily_job_decides_once_and_remembers(tmp_path):
    table = PANEL.rename({"series": "item_id"}).with_columns(month=TIME.dt.month(), error=Y - A)
    combiner = hr.Combiner(exclude="error")
    days = [combiner.run(table[:60]).forecasts["forecast"]]
    for day in table[60:].partition_by("time"):
        combiner.save(tmp_path / "state")
        combiner = hr.Combiner.load(tmp_path / "state")
        days.append(combiner.run(day).forecasts["forecast"])
    assert_allclose(pl.concat(days), forecasts(PANEL))
    with pytest.raises(hr.DoubtError, match="'store_id'"):
        combiner.run(day.with_columns(TIME + timedelta(weeks=1), store_id=7))


def honest_table(seed):
    """One-step forecasts, good and poor, of one of several kinds of outcome."""
    rng = np.random.default_rng(seed)
    n, m, k = rng.choice([8, 12, 20, 50, 200]), rng.choice([1, 1, 3, 30]), rng.integers(2, 7)
    common = rng.normal(size=(n + 1, 1)) * rng.choice([0, 1])
    shocks = rng.standard_t(rng.choice([3, 30]), (n + 1, m)) + common
    signal = np.sin(np.arange(n + 1) / 3)[:, None] * rng.choice([0, 2]) + 0 * shocks
    kind = seed % 5
    y = signal + shocks + (50 if kind else 0)
    if kind == 2:
        y = 50 + shocks.cumsum(axis=0)
        signal = y - shocks - 50
    mean = signal + (50 if kind else 0)
    if kind == 3:
        mean = np.exp(signal / 2 + rng.normal(-1, 1, m))
        y = rng.poisson(mean).astype(float)
    if kind == 4:
        mean = 1 / (1 + np.exp(-signal - rng.normal(size=signal.shape)))
        y = 1.0 * (rng.random(mean.shape) < mean)
    experts = {"good": mean, "naive": np.roll(y, 1, axis=0), "average": 0 * y + mean.mean(axis=0)}
    for i in range(k):
        noise = rng.normal(rng.normal(0, 0.5), rng.uniform(0.1, 2), y.shape)
        experts[f"m{i}"] = (
            (mean + noise, mean * np.exp(noise / 3), mean ** np.exp(noise / 3))[max(kind - 2, 0)]
            if kind > 2
            else mean + noise
        )
    names = ["good", *rng.permutation([*experts][1:])[: k - 1]]
    names = [name for name in names if (name, kind) != ("naive", 4)]
    keys = {"time": np.repeat(range(n), m), "series": np.tile(range(m), n), "y": y[1:].ravel()}
    return keys | {str(name): experts[name][1:].ravel() for name in names}


def test_honest_one_step_tables_are_seldom_stopped():
    stopped = []
    for seed in range(500):
        try:
            hr.combine(honest_table(seed), method="mlpoly")
        except hr.DoubtError as error:
            stopped.append((seed, str(error)[:90]))
    assert len(stopped) < 5, stopped


def steps_ahead(seed, h, n=365, m=1):
    rng = np.random.default_rng(seed)

    def moving():
        return (
            np.lib.stride_tricks.sliding_window_view(rng.normal(size=(n + h - 1, m)), h, 0)
            .sum(-1)
            .ravel()
        )

    keys = {"time": np.repeat(range(n), m), "series": np.tile(range(m), n)}
    return pl.DataFrame(keys | {name: 100 + moving() for name in ("y", "a", "b", "c")})


@pytest.mark.parametrize(
    "job", [(hr.combine,), (hr.compare, "a", "b"), (hr.audit, "a"), (hr.shortlist,)]
)
@pytest.mark.parametrize("h", [4, 7, 28])
def test_forecasts_made_several_steps_ahead_are_asked_for_their_timing(job, h):
    for seed in range(5):
        options, _ = settled(steps_ahead(seed, h), *job)
        assert h - 1 <= 1.2 * options["delay"] < 6 * h
    assert "earlier times" in job[0](steps_ahead(0, h), *job[1:], delay=0).timing


def test_neither_a_wild_value_nor_short_series_hide_the_overlap():
    wild = steps_ahead(0, 7)
    wild[100, "a"] = 1e5
    assert "delay" in settled(wild)[0]
    assert "delay" in settled(steps_ahead(0, 12, n=12, m=300))[0]


def test_a_job_that_has_begun_never_starts_asking(tmp_path):
    table = steps_ahead(0, 7)
    for job in (hr.Combiner(), hr.Monitor("a", "b")):
        assert "No timing was declared" in job.run(table[:5]).summary()
        job.save(path := tmp_path / type(job).__name__)
        assert (
            type(job)
            .resume(path, *getattr(job.state.settings, "models", ()), delay=0)
            .run(table[5:])
        )


@pytest.mark.parametrize("overlap", [False, True])
@pytest.mark.parametrize(
    ("clue", "advice"),
    [
        ({"made_on": pl.col("cutoff")}, {"issued": "made_on"}),
        ({"lead": pl.col("h")}, {"horizon": "lead"}),
        ({"k": pl.col("h")}, {"horizon": "k"}),
    ],
)
def test_a_column_that_tells_how_far_ahead_rows_look(clue, advice, overlap):
    table = windows(overlap)
    options, result = settled(table.with_columns(**clue).drop("h", "cutoff"))
    assert options == advice
    same(result, table.drop("h"))


def test_a_date_that_is_the_origin_and_not_the_target():
    table = windows(overlap=True)
    given = table.select("series", "y", "a", "b", date="cutoff", horizon="h")
    options, result = settled(given)
    assert options == {"horizon": "horizon", "issued": "date", "step": "7d"}
    same(result, table.drop("h"))
    given = table.select("series", "y", "a", "b", date="cutoff", week="time")
    same(settled(given)[1], table.drop("h"))


@pytest.mark.parametrize("overlap", [False, True])
def test_folds_are_forecast_at_once(overlap):
    table = windows(overlap).filter(pl.col("cutoff") >= date(2021, 1, 4)).drop("h")
    options, result = settled(
        table.with_columns(window=pl.col("cutoff").rank("dense")).drop("cutoff")
    )
    assert options == {"fold": "window"}
    same(result, table)


def test_steps_skip_the_days_that_a_series_lacks():
    days = clean(70, ["x"], step=timedelta(days=1)).filter(TIME.dt.weekday() < 6)
    result = hr.combine(days.with_columns(h=3), horizon="h").forecasts
    assert (result["issued"][3:] < result["time"][1:-2]).all()


@pytest.mark.parametrize("test", [(hr.combine,), (hr.compare, "a", "b")])
@pytest.mark.parametrize("label", [pl.col("series"), pl.col("series").rank("dense") + 10])
def test_columns_that_explain_repeated_times_are_asked_about(label, test):
    table = pl.concat([PANEL.with_columns(kind=pl.lit(k)) for k in ("new", "used")])
    table = table.with_columns(Y + pl.int_range(pl.len()) % 7, store=label).drop("series")
    assert settled(table, *test)[0] == {"series": ["kind", "store"]}


def test_the_first_day_of_a_job_is_asked_about_its_series():
    with pytest.raises(hr.DoubtError, match="--series shop"):
        hr.Combiner().run(PANEL[:2].drop("y").rename({"series": "shop"}))


def test_index_levels_are_keys():
    frame = PANEL.to_pandas()
    same(hr.combine(frame.set_index(["series", "time"]).rename_axis(["item_id", "timestamp"])))
    options, result = settled(frame.set_index(["series", "time"]).rename_axis([None, None]))
    assert options == {"series": ["level_0"]}
    same(result)
    one = ONE.to_pandas().set_index("time").rename_axis(None)
    for given in (one, one.to_period("W")):
        result = hr.combine(given)
        same(result, ONE)
        assert result.forecasts.index.equals(given.index)


@pytest.mark.parametrize("spelling", ["North", "north ", "north."])
def test_labels_that_differ_in_case_or_spaces_are_asked_about(spelling):
    table = PANEL.clone()
    table[40, "series"] = spelling
    options, result = settled(table)
    assert options == {"spelling": "merge"}
    same(result)
    assert len(hr.combine(table, spelling="keep").next_weights) == 2 + (spelling != "north ")


def test_a_label_that_is_spelt_anew_does_not_start_a_series():
    combiner = hr.Combiner()
    combiner.run(PANEL[:40])
    with pytest.raises(hr.DoubtError, match="'NORTH' is also spelt 'north'"):
        combiner.run(PANEL[40:].with_columns(pl.col("series").str.to_uppercase()))


def test_outcomes_whose_codes_lost_their_zeros_are_refused():
    table = PANEL.with_columns(pl.col("series").replace({"north": "06", "south": "36"}))
    truth = table.select(pl.col("series").cast(int), "time", "y")
    with pytest.raises(hr.InputError, match="'06' has no outcomes, but '6' has"):
        hr.combine(table.drop("y"), outcomes=truth)


def test_long_tables_under_other_names():
    long = PANEL.unpivot(["a", "b"], index=["series", "time", "y"], variable_name="model")
    same(hr.combine(long.rename({"value": "estimate"})))
    options, result = settled(long.rename({"model": "method", "value": "estimate"}))
    assert options == {"model": "method"}
    same(result)
    with_actuals = PANEL.rename({"y": "ACTUAL"}).unpivot(
        index=["series", "time"], variable_name="key"
    )
    same(settled(with_actuals)[1])
    options, result = settled(long.rename({"series": "store"}))
    assert options == {"series": ["store"]}
    same(result)


def test_a_column_called_model_may_name_series_or_nothing():
    cars = PANEL.rename({"series": "model", "a": "forecast"})
    assert settled(cars)[0] == {"series": ["model"]}
    assert hr.combine(PANEL.rename({"a": "mean"}).with_columns(model=pl.lit("v3"))).experts == [
        "mean",
        "b",
    ]


def test_samples_of_one_outcome_are_not_taken_for_series():
    long = PANEL.unpivot(["a", "b"], index=["series", "time", "y"], variable_name="model")
    samples = long.join(pl.DataFrame({"sample_id": [1, 2, 3]}), how="cross")
    with pytest.raises(hr.DoubtError, match="several values for one outcome") as stop:
        hr.combine(samples)
    assert not stop.value.options
    same(hr.combine(samples, where={"sample_id": 1}, exclude="sample_id"))


def quantiles(names):
    """The panel with each model's quantiles, named by a function of the model and the level."""
    levels = {name: (m, q) for m in "ab" for q in (0.1, 0.9) if (name := names(m, q))}
    return PANEL.with_columns(**{n: pl.col(m) + 9 * norm.ppf(q) for n, (m, q) in levels.items()})


NIXTLA = quantiles(lambda m, q: f"{m}-{'lo' if q < 0.5 else 'hi'}-80")


@pytest.mark.parametrize(
    "names",
    [
        lambda m, q: f"{m}-q-{100 * q:.0f}",
        lambda m, q: f"{m}_ql{q}",
        lambda m, q: f"{m}_q{q:.3f}",
        lambda m, q: f"{m}_p{100 * q:.0f}",
        lambda m, q: f"{m} {'Lo' if q < 0.5 else 'Hi'} 80",
        lambda m, q: f"{m}_{'lower' if q < 0.5 else 'upper'}",
    ],
)
def test_quantile_columns_are_never_point_experts(names):
    result = hr.combine(quantiles(names), interval=80)
    assert result.forecasts.equals(hr.combine(NIXTLA).forecasts)
    assert list(hr.shortlist(quantiles(names)).mean_losses) == ["a", "b"]


def test_models_with_quantiles_only():
    table = NIXTLA.rename({"a": "a-median", "b": "b-median"})
    result = hr.combine(table)
    assert result.forecasts.columns[3:] == ["forecast-lo-80", "forecast-median", "forecast-hi-80"]
    assert hr.compare(table, "a", "b").loss == "pinball"


@pytest.mark.parametrize("point", ["mean", "predictions"])
def test_autogluon_and_chronos_frames_one_below_the_other(point):
    frames = [
        NIXTLA.select(item_id="series", timestamp="time", target="y", model=pl.lit(m)).hstack(
            NIXTLA.select(m, f"{m}-lo-80", f"{m}-hi-80").rename(
                dict(zip([m, f"{m}-lo-80", f"{m}-hi-80"], [point, "0.1", "0.9"], strict=True))
            )
        )
        for m in "ab"
    ]
    assert_allclose(
        hr.combine(pl.concat(frames)).forecasts[:, 3:], hr.combine(NIXTLA).forecasts[:, 3:]
    )
    alone = hr.combine(frames[0].drop("model"))
    assert (alone.experts, len(alone.levels)) == ([point], 2)


def test_models_side_by_side_with_a_row_for_each_level():
    sides = [
        NIXTLA.select("series", "time", "y", tau=q, a=f"a-{side}-80", b=f"b-{side}-80")
        for q, side in ((0.1, "lo"), (0.9, "hi"))
    ]
    result = hr.combine(pl.concat(sides))
    assert_allclose(result.levels, hr.combine(NIXTLA.drop("a", "b")).levels)
    assert result.forecasts["tau"].unique().sort().to_list() == [0.1, 0.9]


def test_ensemble_members_are_not_taken_for_percentiles():
    members = ONE.with_columns(p10=A + 3 * B.sin(), p50=B, p90=A + 3 * B.cos())
    assert hr.combine(members).experts == ["a", "b", "p10", "p50", "p90"]


@pytest.mark.parametrize(
    "parts",
    [
        {
            "day": TIME.dt.date(),
            "Uhrzeit": TIME.dt.strftime("%H:%M - 99:99").str.replace("99:99", "23:59"),
        },
        {"date": TIME.dt.date(), "hour": TIME.dt.hour()},
        {"date": TIME.dt.date(), "Hour Ending": TIME.dt.hour() + 1},
        {
            "Year": TIME.dt.year(),
            "Month": TIME.dt.month(),
            "Day": TIME.dt.day(),
            "Hour": TIME.dt.hour(),
        },
    ],
    ids=lambda parts: ",".join(parts),
)
def test_a_time_in_several_columns(parts):
    hours = clean(96, ["x"]).with_columns(
        time=pl.datetime_range(datetime(2021, 3, 1), datetime(2021, 3, 4, 23), "1h")
    )
    table, options = hours.select("y", "a", "b", **parts), {"block": "1d", "method": "squint"}
    same(hr.combine(table, **options), hours, **options)
    same(hr.combine(table.drop("y"), outcomes=table.drop("a", "b"), **options), hours, **options)


@pytest.mark.parametrize("month", ["%m", "%b", "%B"])
def test_a_year_and_a_month(month):
    months = ONE.with_columns(time=pl.date_range(date(2020, 1, 1), date(2023, 12, 1), "1mo"))
    same(
        hr.combine(
            months.select("y", "a", "b", year=TIME.dt.year(), month=TIME.dt.strftime(month))
        ),
        months,
    )


def test_a_planners_sheet_with_weeks_across_and_a_total(tmp_path):
    long = PANEL.rename({"y": "Actual"}).unpivot(
        index=["series", "time"], variable_name="Key figure"
    )
    sheet = long.pivot("time", index=["series", "Key figure"]).rename({"series": "Region"})
    sheet.with_columns(Total=pl.sum_horizontal(pl.col(pl.Float64))).write_csv(tmp_path / "t.csv")
    result = hr.combine(tmp_path / "t.csv")
    same(result)
    assert result.roles["Total"] == "not used"


def test_a_number_that_stands_for_missing():
    table, empty = PANEL.clone(), PANEL.clone()
    table[30, "y"], table[50, "a"], empty[30, "y"], empty[50, "a"] = -999, -999, None, None
    options, result = settled(table)
    assert options == {"missing": ["-999"]}
    same(result, empty)


def test_a_series_may_be_spelt_like_a_missing_value():
    table = PANEL.with_columns(pl.col("series").replace({"north": "ND"}), A.cast(str))
    table[3, "a"] = "ND"
    assert hr.combine(table, missing="ND").next_weights["series"].to_list() == ["ND", "south"]


def test_row_order_is_for_one_whole_table():
    same(hr.combine(ONE.drop("time"), row_order=True), ONE.with_columns(time=pl.int_range(48)))
    with pytest.raises(hr.InputError, match="number them in a column"):
        hr.Combiner(row_order=True).run(ONE.drop("time"))


def hub_rows():
    table = windows(overlap=True).unpivot(["a", "b"], index=["series", "time", "cutoff", "h", "y"])
    return table.join(pl.DataFrame({"output_type_id": [0.1, 0.5, 0.9]}), how="cross").select(
        "output_type_id",
        model_id="team-" + pl.col("variable"),
        reference_date="cutoff",
        horizon="h",
        target_end_date="time",
        location="series",
        output_type=pl.lit("quantile"),
        value=pl.col("value") + 20 * pl.col("output_type_id") - 10,
        observation="y",
    )


HUB = hub_rows()
TRUTH = PANEL.select(date="time", location="series", observation="y")


@pytest.mark.parametrize("name", ["nowcast_date", "origin_date", "submitted"])
def test_a_hubs_round_may_have_any_name(name):
    same(hr.combine(HUB.rename({"reference_date": name, "target_end_date": "target_date"})), HUB)


def test_a_hub_with_an_origin_and_a_horizon():
    table = HUB.rename({"reference_date": "origin_date"}).drop("target_end_date")
    same(hr.combine(table.drop("observation"), outcomes=TRUTH), HUB)
    options, result = settled(table)
    assert options == {"step": "7d"}
    same(result, HUB)


def test_a_hub_of_medians_or_of_means():
    medians = HUB.filter(output_type_id=0.5)
    typed = medians.with_columns(output_type=pl.lit("median"), output_type_id=None)
    same(hr.combine(typed), medians)
    same(hr.combine(pl.concat([HUB, typed], how="vertical_relaxed")), HUB)
    means = hr.combine(typed.with_columns(output_type=pl.lit("mean")))
    assert (means.loss, set(means.forecasts["output_type"])) == ("square", {"mean"})


def test_a_hubs_own_folder(tmp_path):
    table = HUB.drop("target_end_date", "observation").with_columns(target=pl.lit("cases"))
    peaks = table[:3].with_columns(target=pl.lit("peak"), horizon=None)
    for (model, day), part in (
        pl.concat([table, peaks], how="vertical_relaxed")
        .partition_by("model_id", "reference_date", as_dict=True, include_key=True)
        .items()
    ):
        (folder := tmp_path / "model-output" / model).mkdir(parents=True, exist_ok=True)
        part, path = part.drop("model_id"), folder / f"{day}-{model}"
        part.write_ipc(f"{path}.arrow") if model == "team-a" else part.write_csv(f"{path}.csv")
    for name in ("target-data", "hub-config"):
        (tmp_path / name).mkdir()
    TRUTH.write_csv(tmp_path / "target-data" / "time-series.csv")
    TRUTH.write_csv(tmp_path / "target-data" / "locations.csv")
    config = {"rounds": [{"model_tasks": [{"target_metadata": [{"time_unit": "week"}]}]}]}
    (tmp_path / "hub-config" / "tasks.json").write_text(json.dumps(config))
    result = hr.combine(tmp_path)
    assert result.losses["combined"] == pytest.approx(hr.combine(HUB).losses["combined"])
    assert result.counts["not_quantiles"] == 3
    chosen = command("combine", tmp_path, "--where", "horizon=1,horizon=2", "--exclude", "*-b")
    assert (chosen["experts"], len(chosen["forecasts"])) == (["team-a"], len(HUB) // 4)
    with pytest.raises(hr.InputError, match="no row has 'case'; did you mean 'cases'"):
        hr.combine(tmp_path, where={"target": "case"})


def test_outcomes_for_one_of_several_targets_are_not_given_to_all():
    both = pl.concat([HUB.with_columns(target=pl.lit(name)) for name in ("cases", "deaths")])
    with pytest.raises(hr.DoubtError, match="--where target=cases"):
        hr.combine(both.drop("observation"), outcomes=TRUTH)
    same(hr.combine(both.drop("observation"), outcomes=TRUTH, where="target=cases"), HUB)


@pytest.mark.parametrize("method", ["auto", "mlpoly"])
def test_a_backtest_learns_each_outcome_when_a_daily_job_would_have(method, tmp_path):
    late = np.random.default_rng(0).choice([1, 1, 1, 10, 40, 400], len(PANEL))
    truth = PANEL.select("series", "time", "y", as_of=TIME + pl.duration(days=pl.Series(late)))
    expected = forecasts(PANEL.drop("y"), outcomes=truth, method=method)
    assert not np.allclose(expected, forecasts(PANEL, method=method))
    for knows_all in (False, True):
        combiner, weeks = hr.Combiner(method=method), []
        for (day,), today in PANEL.drop("y").partition_by("time", as_dict=True).items():
            known = truth if knows_all else truth.filter(pl.col("as_of") <= day).drop("as_of")
            weeks.append(combiner.run(today, outcomes=known).forecasts["forecast"][:2])
            combiner.save(path := tmp_path / f"{knows_all}.json")
            combiner = hr.Combiner.load(path)
        assert_allclose(pl.concat(weeks), expected, rtol=1e-9)


def test_a_list_of_labels_is_no_libsvm_label(tmp_path):
    (tmp_path / "t.libsvm").write_text("1,2 1:0.5 2:1\n3 1:0.25\n")
    with pytest.raises(hr.InputError, match=r"row 1.*'1,2' is a list of labels"):
        hr.learn(tmp_path / "t.libsvm")


def test_the_summary_says_what_each_column_was_taken_for():
    table = pd.DataFrame(PANEL.to_dict(as_series=False)).assign(note="fine")
    text = " ".join(hr.combine(table).summary().split())
    assert "series 'series'; time 'time'; outcome 'y'; forecast 'a', 'b'; not used 'note'" in text


def test_reissues_of_a_stale_forecast_are_no_moving_average():
    for seed in range(40):
        y, time = np.random.default_rng(seed).normal(size=102).cumsum(), np.arange(2, 102)
        again = time[y[time - 1] > y[time - 2]]
        first = {"time": time, "issued": time - 2, "y": y[time], "a": y[time - 2] + 1}
        second = {"time": again, "issued": again - 1, "y": y[again], "a": y[again - 1]}
        table = pl.concat(map(pl.DataFrame, (first, second))).with_columns(b=pl.col("a") - 2)
        assert hr.combine(table, method="mlpoly").experts == ["a", "b"]
