"""Workbooks, several files, long tables and separate outcomes give the plain table's result."""

import re
from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from numpy.testing import assert_allclose

import hedgerow as hr
from hedgerow.tables.files.single import read_file

KEYS = ["series", "time"]


def make_table(scale=1.0):
    rng = np.random.default_rng(0)
    days = [date(2021, 1, 25) + timedelta(days=i) for i in range(20) for _ in range(2)]
    y = rng.normal(50, 10, 40)
    values = {"y": y, "a": y + rng.normal(0, 1, 40), "b": y + rng.normal(2, 5, 40)}
    keys = {"series": ["007", "a|b"] * 20, "time": days}
    return pl.DataFrame(keys | {name: scale * column for name, column in values.items()})


TABLE = make_table()
LONG = TABLE.unpivot(index=[*KEYS, "y"], variable_name="model")


def forecasts(table, **options):
    return hr.combine(table, **options).forecasts["forecast"].to_numpy()


def same(table, clean=TABLE, **options):
    assert_allclose(forecasts(table, **options), forecasts(clean), rtol=1e-9)


def workbook(path, **sheets):
    with xlsxwriter.Workbook(path, {"default_date_format": "dd/mm/yyyy"}) as book:
        for name, table in sheets.items():
            sheet = book.add_worksheet(name)
            sheet.write(1, 1, "Forecasts, by day")
            for number, row in enumerate([table.columns, *table.rows(), ["Total", None, 1]]):
                sheet.write_row(3 + number, 1, row)
    return path


@pytest.mark.parametrize("scale", [1, 1e-12])
def test_a_workbook_with_a_title_and_a_total_keeps_every_digit(tmp_path, scale):
    table = make_table(scale)
    path = workbook(tmp_path / "t.xlsx", notes=pl.DataFrame({"read": ["me"]}), data=table)
    same(path, table)
    assert hr.combine(path).forecasts.select(KEYS).equals(table.select(KEYS))


def test_two_likely_sheets_need_a_choice(tmp_path):
    path = workbook(tmp_path / "t.xlsx", old=make_table(2), new=TABLE)
    with pytest.raises(hr.InputError, match=r"'old', 'new'.*--sheet"):
        hr.combine(path)
    same(path, sheet="New")
    same(path, sheet=2)


def test_a_formula_that_failed_is_no_sleeping_expert(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        sheet = book.add_worksheet()
        for number, row in enumerate([["time", "y", "a"], [1, 2, 2.5], [2, 3], [3, 4]]):
            sheet.write_row(2 + number, 2, row)
        sheet.write_formula(4, 4, "=NA()", None, "#N/A")
        sheet.write_formula(5, 4, "=A0", None, "#REF!")
    with pytest.raises(hr.InputError, match="row 6, column 'a': '#REF!'"):
        hr.combine(tmp_path / "t.xlsx")


def test_a_sheet_with_a_cell_in_the_far_corner_is_refused(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write("A1", "time")
        sheet.write("XFD1048576", 1)
    with pytest.raises(hr.InputError, match="1,048,576 rows by 16,384 columns"):
        hr.combine(tmp_path / "t.xlsx")


def test_files_of_different_formats_and_spellings_make_one_table(tmp_path):
    TABLE[:10].write_csv(tmp_path / "part-1.csv", date_format="%d/%m/%Y")
    TABLE[10:30].rename({"y": "Y"}).write_parquet(tmp_path / "part-2.parquet")
    workbook(tmp_path / "part-10.xlsx", data=TABLE[30:].select("series", "time", "y", "b", "a"))
    (tmp_path / "_SUCCESS").touch()
    same(tmp_path)
    same(tmp_path, date_format="%d/%m/%Y")


def test_a_partitioned_data_set_takes_columns_from_its_folders(tmp_path):
    TABLE.write_parquet(tmp_path / "set", partition_by="series")
    for path in tmp_path.rglob("*.parquet"):
        pl.read_parquet(path, hive_partitioning=False).drop("series").write_parquet(path)
    result = hr.combine(tmp_path / "set").forecasts.sort("time", "series")
    assert result["series"].equals(TABLE["series"])
    assert_allclose(result["forecast"], forecasts(TABLE))


def test_files_that_share_events_are_merged_unless_they_disagree(tmp_path):
    paths = [tmp_path / f"{name}.csv" for name in "ab"]
    TABLE.drop("b").write_csv(paths[0])
    TABLE.drop("a").write_csv(paths[1], date_format="%d.%m.%Y")
    same(paths)
    TABLE[:30].write_csv(paths[0])
    TABLE[20:].write_csv(paths[1])
    same(paths)
    make_table(2)[20:].write_csv(paths[1])
    with pytest.raises(hr.InputError, match=r"b\.csv, row 2, column 'y'.*another file.*--series"):
        hr.combine(paths)


def test_a_long_table_is_the_wide_one(tmp_path):
    same(LONG)
    same(TABLE.unpivot(index=KEYS, variable_name="model"))
    same(LONG.rename({"model": "team", "value": "guess"}), model="team", value="guess")
    same(LONG, TABLE.drop("b"), exclude="b")
    zoned = LONG.cast({"time": pl.Datetime("us", "Asia/Tokyo")}).to_pandas()
    assert list(hr.combine(zoned).forecasts["time"]) == list(zoned["time"][: len(TABLE)])
    assert hr.compare(LONG, "a", "b").e_value == hr.compare(TABLE, "a", "b").e_value
    assert hr.shortlist(LONG).standings.equals(hr.shortlist(TABLE).standings)


@pytest.mark.parametrize(
    ("column", "cell", "message"),
    [
        ("value", "5o.1", "row 47, column 'value': '5o.1' is not a number"),
        ("y", "3", "row 47, column 'y'.*differs"),
        ("model", "a", "row 47, column 'model'.*another row.*--series"),
        ("model", "B", "'model'.*'B' is also spelt 'b'.*--spelling"),
    ],
)
def test_faults_in_a_long_table_are_named_by_its_own_rows(tmp_path, column, cell, message):
    table = LONG.cast(pl.String)
    table[45, column] = cell
    table.write_csv(tmp_path / "t.csv")
    with pytest.raises(hr.InputError, match=message):
        hr.combine(tmp_path / "t.csv")


def test_outcomes_in_a_second_table(tmp_path):
    history = TABLE.with_columns(pl.col("time") - timedelta(days=100))
    truth = pl.concat([TABLE, history]).select("series", Date="time", actual="y").reverse()
    truth.write_csv(path := tmp_path / "y.csv", separator=";", decimal_comma=True)
    for table in (TABLE.drop("y"), LONG.drop("y"), TABLE, TABLE.drop("y").to_pandas()):
        same(table, outcomes=path)
    audit = hr.audit(TABLE.drop("y"), "b", outcomes=truth)
    assert audit.challengers.equals(hr.audit(TABLE, "b").challengers)
    for wrong, message in (
        (truth.drop("series"), "no column 'series'"),
        (pl.concat([truth, truth.with_columns(actual=0.0)]), "2 outcomes here, for 1"),
    ):
        with pytest.raises(hr.InputError, match=message):
            hr.combine(TABLE.drop("y"), outcomes=wrong)


@pytest.mark.parametrize("layout", [None, "%d/%m/%Y", "%Y%m%d"])
@pytest.mark.parametrize("long", [False, True])
@pytest.mark.parametrize("series", [["series"], ["series", "shop"]], ids=str)
def test_a_daily_job_with_a_growing_file_of_outcomes(tmp_path, layout, long, series):
    table = TABLE.with_columns(shop=7).select(*series, "time", "y", "a", "b")
    truth, found = table.drop("a", "b"), []
    hr.Combiner(series=series).save(state := tmp_path / "state.json")
    for (day,), today in table.drop("y").partition_by("time", as_dict=True).items():
        today = today.unpivot(index=[*series, "time"], variable_name="model") if long else today
        if layout:  # From the first of February on, the dates alone are ambiguous.
            today = today.with_columns(pl.col("time").dt.strftime(layout))
        combiner = hr.Combiner.load(state)
        result = combiner.run(today, outcomes=truth.filter(pl.col("time") < day))
        combiner.save(state)
        assert len(result.forecasts) == (4 if found else 2)
        found += result.forecasts["forecast"][:2].to_list()
    assert_allclose(found, forecasts(TABLE), rtol=1e-9)


def test_a_revised_outcome_is_counted_and_a_monitor_takes_outcomes_too():
    combiner, monitor = hr.Combiner(), hr.Monitor("a", "b")
    combiner.run(TABLE[:38])
    revised = TABLE[:38].select(*KEYS, pl.col("y") + (pl.int_range(38) == 37))
    assert combiner.run(TABLE[38:].drop("y"), outcomes=revised).counts["revised"] == 1
    monitor.run(TABLE[:30].drop("y"))
    result = monitor.run(TABLE[30:].drop("y"), outcomes=TABLE.select(*KEYS, "y"))
    assert result.e_value == pytest.approx(hr.compare(TABLE, "a", "b").e_value)


def test_a_hub_folder_with_its_target_data(tmp_path):
    levels = pl.DataFrame({"output_type_id": [0.1, 0.5, 0.9]})
    hub = LONG.join(levels, how="cross").select(
        reference_date=pl.col("time") - timedelta(days=1),
        location="series",
        target=pl.lit("admissions"),
        horizon=1,
        target_end_date="time",
        model_id="team-" + pl.col("model"),
        output_type=pl.lit("quantile"),
        output_type_id="output_type_id",
        value=pl.col("value") + 9 * pl.col("output_type_id"),
        observation="y",
    )
    rounds = {}
    for (day, model), part in hub.partition_by("reference_date", "model_id", as_dict=True).items():
        (tmp_path / model).mkdir(exist_ok=True)
        rounds.setdefault(day, []).append(path := tmp_path / model / f"{day}-{model}.csv")
        part.drop("model_id", "observation").write_csv(path)
    truth = TABLE.select(date="time", location="series", name=pl.lit("somewhere"), value="y")
    order = ["target_end_date", "location", "output_type_id"]
    expected = hr.combine(hub).forecasts.sort(order)["forecast"]
    result = hr.combine(tmp_path, outcomes=truth)
    assert result.experts == ["team-a", "team-b"]
    assert_allclose(result.forecasts.sort(order)["forecast"], expected, rtol=1e-9)
    combiner = hr.Combiner()
    daily = [
        combiner.run(paths, outcomes=truth.filter(pl.col("date") < day)).forecasts
        for day, paths in rounds.items()
    ]
    found = pl.concat(daily).drop_nulls("reference_date").sort(order)
    assert_allclose(found["forecast"], expected, rtol=1e-9)
    shouted = hr.combine(hub.rename(lambda name: name.replace("_", " ").title()))
    assert shouted.timing.lower().replace("e d", "e_d") == result.timing


def test_a_job_remembers_the_decimal_mark(tmp_path):
    combiner, path = hr.Combiner(), tmp_path / "t.csv"
    path.write_text("time;y;a\n1;1,5;2,5\n")
    combiner.run(path)
    path.write_text("time;y;a\n2;;1.250\n")
    assert combiner.run(path).forecasts["forecast"][0] > 100
    with pytest.raises(hr.InputError, match="--decimal"):
        hr.combine(path)


@pytest.mark.parametrize("step", [1, -1])
def test_the_repeated_hour_of_local_times_gives_no_look_ahead(step):
    times = pl.datetime_range(
        datetime(2021, 10, 31),
        datetime(2021, 10, 31, 5),
        "15m",
        time_zone="Europe/Paris",
        eager=True,
    )
    zoned = TABLE[: len(times)].drop("series").with_columns(time=times)[::step]
    naive = zoned.with_columns(pl.col("time").dt.replace_time_zone(None))
    expected = forecasts(zoned, method="squint")
    assert_allclose(forecasts(naive, method="squint"), expected)
    apart = forecasts(naive.drop("y"), method="squint", outcomes=naive.select("time", "y"))
    assert_allclose(apart, expected)
    with pytest.raises(hr.InputError, match="comes twice"):
        hr.combine(naive.sample(fraction=1, shuffle=True, seed=0))


def test_a_large_file_keeps_keys_as_text_and_still_finds_a_typo(tmp_path):
    n, path = 30_000, tmp_path / "t.csv"
    y = np.random.default_rng(0).random(n)
    table = pl.DataFrame({"series": ["1.10", "1.1"] * (n // 2), "time": np.arange(n) // 2})
    table = table.with_columns(y=y, a=y + 0.1, b=y[::-1])
    table.write_csv(path)
    same(path, table)
    path.write_text(path.read_text() + "1.1,15000,0.5,0.o5,0.5\n")
    with pytest.raises(hr.InputError, match="row 30002, column 'a'"):
        hr.combine(path)


def test_learn_reads_the_same_arrangements(tmp_path, monkeypatch):
    table = TABLE.select("a", "time", "b", "y")
    expected = hr.learn(table).predictions
    workbook(book := tmp_path / "t.xlsx", old=table[:3], new=table)
    assert_allclose(hr.learn(book, sheet="new").predictions, expected)
    (folder := tmp_path / "parts").mkdir()
    table[:9].write_csv(folder / "9.csv", date_format="%d %b %Y")
    table[9:].rename({"a": "A"}).write_parquet(folder / "10.parquet")
    assert_allclose(hr.learn(folder).predictions, expected)

    text = table.write_csv()
    monkeypatch.setattr("hedgerow.tables.files.streaming.SMALL_FILE", 1000)
    monkeypatch.setattr("hedgerow.tables.files.streaming.BLOCK", 700)
    monkeypatch.setattr("hedgerow.tables.files.streaming._SAMPLE_LINES", 5)
    (path := tmp_path / "large.csv").write_text(text + "Total,,1,2\n")
    assert_allclose(hr.learn(path).predictions, expected)
    path.write_text(text + "51.5,2021-03-01,4")
    with pytest.raises(hr.InputError, match=r"row 42.*cut short"):
        hr.learn(path)


@pytest.mark.parametrize("season", ["2002-03", "2004-05", "2023-24"])
def test_published_files_read_whole(shared, season):
    path = shared / "data" / "as_published" / f"epl_{season}.csv"
    header, *lines = re.split(r"[\r\n]+", path.read_text("cp1252").strip())
    names = header.split(",")
    expected = [(line.split(",") + [""] * 9)[: len(names)] for line in lines]
    frame = read_file(path, ["date"]).frame
    assert (frame.columns, len(frame)) == (names, 380)
    assert list(map(list, frame.fill_null("").rows())) == expected
    result = hr.combine(
        path, target="FTHG", experts=["B365A", "WHA", "IWA"], id="HomeTeam", delay=0
    )
    assert result.counts["forecast"] == 380
    assert result.forecasts.select(pl.selectors.temporal())[:, 0].dt.year().unique().sort()[
        0
    ] == int(season[:4])
