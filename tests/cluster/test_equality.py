"""Shards give what one machine gives. Dask runs the tasks in this process here."""

import json

import numpy as np
import pandas as pd
import pytest

dask = pytest.importorskip("dask")

from events import CONTEXT, EXPERTS, promoted  # noqa: E402
from panels import assert_same, assert_same_table, panel, spread  # noqa: E402

import hedgerow as hr  # noqa: E402
from hedgerow.combining.default import buckets, sharing  # noqa: E402
from hedgerow.errors import InputError  # noqa: E402
from hedgerow.integrations.cluster import ClusterCombiner, partitions, pooling, routing, survey  # noqa: E402


@pytest.fixture(autouse=True)
def in_this_process(monkeypatch):
    monkeypatch.setattr(survey, "_FIRST_ROWS", 10)  # So that the rest must be surveyed.
    with dask.config.set(scheduler="synchronous"):
        yield


def check(table, ordered=True, **options):
    got, expected = hr.combine(spread(table), **options), hr.combine(table, **options)
    assert_same(got, expected, ordered)
    return got, expected


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"delay": 2, "loss": "absolute"},
        {"block": 4, "convex": True},
        {"prior": {"m01": 0, "m02": 3}},
        {"pool": False},
        {"method": "squint"},
    ],
    ids=str,
)
def test_a_backtest(options):
    got, expected = check(panel(), **options)
    assert got.summary() == expected.summary()


def test_sharing_matters_in_these_panels():
    alone, together = (hr.combine(panel(), pool=pool).forecasts["forecast"] for pool in (0, 1))
    assert (alone - together).abs().mean() > 0.01


def test_adding_observations_pairwise_changes_only_the_rounding(monkeypatch):
    expected = hr.combine(panel()).forecasts
    monkeypatch.setattr(sharing, "_RUN_PER_BUCKET", 0)
    monkeypatch.setattr(sharing, "_SHORTEST_RUN", 7)
    assert_same_table(hr.combine(panel()).forecasts, expected)


def test_horizons_that_only_some_shards_have():
    check(panel(horizons=3), delay=1)


def test_more_experts_than_columns_who_come_in_different_orders():
    table = panel(k=22)
    for j in range(1, 22):
        joins = 5 + (table["series"].str[1:].astype(int) * 7 + j * j) % 4 + j * (j > 14)
        table[f"m{j:02}"] = table[f"m{j:02}"].where(table["time"] >= joins)
    check(table)


def test_many_times_are_fitted_in_spans_and_many_parcels_go_by_depots(monkeypatch):
    monkeypatch.setattr(pooling, "_FLOATS_PER_SPAN", 20_000)
    monkeypatch.setattr(buckets, "_FLOATS_AT_ONCE", 3_000)
    monkeypatch.setattr(routing, "_MOST_TRANSFERS", 8)
    table = panel()
    check(table.assign(time=table["time"] * 100 + table["series"].str[1:].astype(int)))


@pytest.mark.parametrize("named", [True, False])
def test_one_series(named):
    table = panel().query("series == 's3'")
    check(table if named else table.drop(columns="series"))


def test_intervals_that_only_some_series_have():
    table = panel(12)
    for name in ("m01", "m02"):
        table[f"{name}-lo-80"], table[f"{name}-hi-80"] = table[name] - 3, table[name] + 4
    table["m03-hi-95"] = (table["m03"] + 5).where(table["series"] == "s7")
    got, expected = check(table)
    assert got.summary() == expected.summary()


def test_a_hubs_table_with_a_rare_model_and_level():
    wide = panel(10, 16).rename(columns={"series": "location"})
    long = wide.melt(["location", "time", "y"], var_name="model_id").dropna()
    levels = [long.assign(output_type_id=q, value=long["value"] + 9 * q) for q in (0.1, 0.5, 0.9)]
    levels[-1] = levels[-1].query("location == 's4'")
    check(pd.concat(levels, ignore_index=True).assign(output_type="quantile"), ordered=False)


@pytest.mark.parametrize("names", [{}, {"model": "who", "value": "what"}], ids=["usual", "given"])
def test_a_long_table_day_by_day(names):
    columns = {"var_name": names.get("model", "model"), "value_name": names.get("value", "yhat")}
    table = panel(12).melt(["series", "time", "y"], **columns).dropna()
    single, job = hr.Combiner(**names), ClusterCombiner(**names)
    for day in (table.query("time < 25"), table.query("time >= 25 and series == 's2'")):
        assert_same(job.run(spread(day)), single.run(day), ordered=False)


def test_classes():
    rng, table = np.random.default_rng(0), panel(10)[["series", "time"]]
    table["y"] = rng.choice(["win", "draw", "lose"], len(table))
    for name in "ab":
        columns = [f"{name}:{label}" for label in ("win", "draw", "lose")]
        table[columns] = rng.dirichlet([2, 2, 2], len(table))
    check(table, loss="log")


def test_dates_and_commas_that_one_series_alone_makes_clear():
    table = panel(12, 13).query("time < 12 or series == 's5'").sort_values("time")
    days = pd.Timestamp("2024-03-01") + pd.to_timedelta(table["time"], "D")
    text = table["m01"].map("{:.3f}".format).str.replace(".", ",")
    table = table.assign(time=days.dt.strftime("%d/%m/%Y"), m01=text, note="fine")
    table.loc[table.index[-1], "m01"] = "12,5"
    got, expected = check(table)
    assert got.summary() == expected.summary()


def test_results_line_up_with_the_input():
    table = panel(8).astype({"series": "category"})
    table["time"] = pd.Timestamp("2024-03-25", tz="Europe/Paris") + pd.to_timedelta(
        table["time"], "D"
    )
    table = table.set_index("time").sort_index()
    frame = dask.dataframe.from_pandas(table, npartitions=4)
    result = hr.combine(frame)
    assert result.forecasts.divisions == result.weights.divisions == frame.divisions
    pd.testing.assert_frame_equal(
        result.forecasts.compute(), hr.combine(table).forecasts, rtol=1e-9
    )


def test_several_series_columns_empty_partitions_and_flags():
    table = panel()
    table["store"], table["series"] = (
        table["series"].str[1:].astype(int) % 5,
        table["series"].str[-1],
    )
    table["store"] += 10 * table.groupby(["store", "series", "time"]).cumcount()
    table.loc[table.query("time == 25").index[-5:], "m02"] = 1e9
    frame = spread(table, 6)
    got = hr.combine(
        frame.map_partitions(lambda part: part[part.index >= 200]), series=["store", "series"]
    )
    expected = hr.combine(table[200:], series=["store", "series"])
    assert_same(got, expected)
    assert got.counts["flagged"] >= 5
    assert got.summary() == expected.summary()
    assert_same_table(got.flagged.compute(), expected.flagged, ordered=False)


@pytest.mark.parametrize("horizons", [0, 3])
def test_departures_and_a_context(horizons):
    table = promoted(horizons=horizons).to_pandas()
    check(table, context=CONTEXT, experts=EXPERTS, delay=0)


def test_json_holds_totals_only():
    got, expected = check(panel(10))
    found = json.loads(got.to_json(rows=False))
    assert found["certificate_totals"]["comparisons"] == len(expected.certificate)
    assert found["mean_next_weights"]["m01"] == pytest.approx(expected.next_weights["m01"].mean())
    with pytest.raises(InputError, match="no process holds all"):
        got.to_json(rows=True)


@pytest.mark.parametrize(("horizons", "options"), [(0, {"delay": 1}), (2, {})])
def test_a_daily_job(horizons, options, tmp_path):
    """One series is alone at first; later an expert joins, and on some days most shards rest."""
    table = panel(horizons=horizons)
    known = table["issued"] if horizons else table["time"]
    days = [
        table[table["series"].eq("s1") & (known < 2)],
        table[(known >= 2) & (known < 15)].drop(columns="m00"),
        table[known == 15].assign(y=np.nan),
        table[known == 15][["series", "time", "y"]].drop_duplicates(),
        table[(known == 16) & table["series"].eq("s2")],
        table[known >= 16],
    ]
    single, job = hr.Combiner(**options), ClusterCombiner(shards=5, **options)
    for i, day in enumerate(days):
        got = job.run(spread(day))
        if i != 2:
            job.save(tmp_path / "state")
            job = ClusterCombiner.load(tmp_path / "state") if i % 2 else job
        assert_same(got, single.run(day))


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("m01", 1e80, r"row 7 \(counting from 0\) of partition 2, column 'm01'.*too large"),
        ("series", None, r"row 7 \(counting from 0\) of partition 2, column 'series'"),
    ],
)
def test_an_error_names_its_row_and_nothing_is_learned(column, value, message):
    table, job = panel()[:300], ClusterCombiner()
    bad = table.copy()
    bad.loc[207, column] = value
    with pytest.raises(InputError, match=message):
        job.run(spread(bad))
    assert_same(job.run(spread(table)), hr.Combiner().run(table))


def test_larger_tables_and_scattered_times_get_more_shards(monkeypatch):
    monkeypatch.setattr(survey, "_FLOATS_PER_SHARD", 10_000)
    table, shards = panel(300, 40, 4), []
    for times in (table["time"], table["time"] + np.arange(len(table)) / 1e4):
        frame = partitions.from_dask(spread(table.assign(time=times)))
        shards.append(survey.survey(hr.Combiner().state, frame, {}, backtest=True).n_shards)
    assert 12 <= shards[0] <= 17  # Each series has a state of some 450 numbers.
    assert shards[1] > 1.5 * shards[0]


def test_a_row_number_is_no_expert():
    with pytest.raises(InputError, match="this is no forecast"):
        hr.combine(spread(panel().assign(line=lambda table: np.arange(len(table)))))


def test_the_hash_spreads_labels_evenly():
    import polars as pl

    for labels in ([f"sku-{i:06}" for i in range(64_000)], [str(64 * i) for i in range(64_000)]):
        sizes = np.bincount(routing.label_hashes(pl.Series(labels)) % 64)
        assert 850 < sizes.min() <= sizes.max() < 1150
