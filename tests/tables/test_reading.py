"""Files as people save them give the clean file's result, or a message that names the cause."""

import gzip
import re
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

import hedgerow as hr

DAYS = [date(2021, 1, 25) + timedelta(days=3 * i) for i in range(12)]
NUMBERS = np.random.default_rng(0).normal(1500, 600, (12, 3)).round(2)


def spelt(
    header="time,y,a,b", separator=",", day="{:%Y-%m-%d}".format, number="{:.2f}".format, gap=""
):
    rows = [[day(d), *map(number, row)] for d, row in zip(DAYS, NUMBERS, strict=True)]
    rows[4][3] = gap
    lines = [header.split(","), *rows[6:], *rows[:6]]  # Out of order, so that dates must sort.
    return "".join(separator.join(line) + "\n" for line in lines)


def run(tmp_path, contents, **options):
    path = tmp_path / "table.csv"
    path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
    return hr.combine(path, **options)


def european(value):
    return f"{value:,.2f}".translate(str.maketrans(",.", ".,"))


FORMS = {
    "CRLF": spelt().replace("\n", "\r\n"),
    "CR": spelt().replace("\n", "\r"),
    "byte order mark": spelt().encode("utf-8-sig"),
    "UTF-16 with tabs": spelt(separator="\t").encode("utf-16"),
    "Windows-1252": spelt("time,y,a,prévision").encode("cp1252"),
    "gzip": gzip.compress(spelt().encode()),
    "semicolons and decimal commas": spelt(separator=";", number=european),
    "thousands": spelt(number='"{:,.2f}"'.format),
    "spaces": spelt(separator=", "),
    "title and empty rows": "Sales, by day\n\n" + spelt().replace("\n", "\n,,,\n\n", 3) + "\n\n",
    "trailing separators": spelt().replace("\n", ",\n"),
    "trailing separators in the rows only": spelt().replace("\n", ",\n").replace(",\n", "\n", 1),
    "Excel's hint": "sep=;\n" + spelt(separator=";"),
    "a title with the time column's name": "Date:,today\nDate,1 May\n" + spelt(),
    "a total and a source": spelt() + "Total,1,2,3\n\nSource: our tills\n",
    "units": spelt().replace("\n", "\n,MW,MW,MW\n", 1),
    "two files run together": spelt().replace("\n2021-01-25", "\ntime,y,a,b\n2021-01-25"),
    "currency": spelt(number='"${:,.2f}"'.format),
    "quotes after spaces": spelt(separator=", ", number='"{:,.2f}"'.format),
    "date and time of day": spelt("Date,Time,y,a,b", day="{:%d/%m/%Y},9:30".format),
    "serial days": spelt("date,y,a,b", day=lambda day: str((day - date(1899, 12, 30)).days)),
    "header case": spelt("Date,Y,a,b"),
    "NA": spelt(gap="NA"),
    "#N/A": spelt(gap="#N/A"),
    "NaN": spelt(gap="NaN"),
    **{
        layout: spelt(day=f'"{{:{layout}}}"'.format)
        for layout in (
            "%d/%m/%Y",
            "%m/%d/%y",
            "%d.%m.%Y",
            "%d-%b-%Y",
            "%B %d, %Y",
            "%Y%m%d",
            "%A, %d %B %Y",
            "%Y-%m-%dT%H:%M:%SZ",
            "%m/%d/%Y %I:%M %p",
        )
    },
}


@pytest.mark.parametrize("form", FORMS)
def test_a_file_as_people_save_it(tmp_path, form):
    expected = run(tmp_path, spelt()).forecasts["forecast"]
    assert run(tmp_path, FORMS[form]).forecasts["forecast"].equals(expected)


@pytest.mark.parametrize(
    "times",
    [
        ["2020Q4", "2020Q1", "2021Q1"],
        ["2020-10", "2020-9", "2021-1"],
        ["Oct 2020", "Sep 2020", "Jan 2021"],
        ["2020-W10", "2020-W09", "2021-W01"],
        ["10", "9", "11"],
        ["2020.5", "2020.25", "2021"],
        ["2021-10-31 02:10+01:00", "2021-10-31 02:30+02:00", "2021-10-31 02:20+01:00"],
        ["2021-01-01 12:30 PM", "2021-01-01 12:45 AM", "2021-01-01 1:00 PM"],
    ],
)
def test_times_sort_by_their_meaning(times):
    table = {"y": [1, 2, 4], "a": [1, 2, 3], "b": [5, 7, 9]}
    expected = hr.combine(table | {"time": [2, 1, 3]}, method="squint").forecasts["forecast"]
    assert (
        hr.combine(table | {"time": times}, method="squint").forecasts["forecast"].equals(expected)
    )


AMBIGUOUS = "time,y,a\n01/02/2021,1,1.5\n02/01/2021,2,1.5\n"
BAD_FILES = [
    (spelt(gap="12o.5"), {}, r"row 12, column 'b': '12o.5' is not a number.*--experts.*--exclude"),
    (spelt(gap='"12,5"'), {}, r"row 12, column 'b'"),
    (spelt(gap="inf"), {}, r"row 12, column 'b'.*too large"),
    ("Title\n\n" + spelt(gap="1,2"), {}, r"row 14: 5 fields, but the header has 4"),
    ("time,y,a\n1,2,3\n2,3", {}, "row 3: 2 fields.*cut short"),
    ("time\ty\ta\n1\t1.234\t987\n2\t1.534\t1.100\n", {}, "row 3, column 'a'.*--decimal"),
    ("time,y,a\nJan-30,1,2\nJan-31,1,2\nFeb-01,1,2\n", {}, "year or a day"),
    (spelt(gap="1e400"), {}, r"row 12, column 'b'.*too large"),
    (spelt(gap="1")[:-12], {}, r"row 13: 3 fields.*cut short"),
    (spelt(gap='"1'), {}, r"row 12: a quote is left open"),
    (spelt(), {"encoding": "klingon"}, "--encoding"),
    (spelt(number="{:.0f}%".format), {}, r"row 2, column 'a'"),
    (spelt().replace("2021-01-28", "2021-02-30"), {}, r"row 9, column 'time'"),
    (spelt().replace("2021-01-28", ""), {}, r"row 9, column 'time': an empty cell"),
    (spelt("time,y,a,plain mean"), {}, "rename it"),
    (spelt("time,y,a,a"), {}, "more than one column is named 'a'"),
    ("when,y,a\nsoon,1,1.5\n", {}, "--time"),
    (spelt("time,sales,a,b"), {}, "--target"),
    (spelt(), {"experts": ["a", "bb"]}, "did you mean 'b'"),
    (spelt(), {"experts": ["a", "y"], "target": "y"}, "two purposes"),
    (spelt(), {"prior": {"c": 1}}, "prior names 'c'"),
    (spelt(), {"loss": "brier"}, r"row 2, column 'y'.*not 0 or 1"),
    (spelt(), {"block": 2}, "needs a unit"),
    (AMBIGUOUS, {}, r"row 2, column 'time'.*--date-format"),
    ('time,y,a\n1,"1,200","1,300"\n', {}, "--decimal"),
    ("time,y,a\n1,1,1.2\n", {"loss": "log"}, "row 2, column 'a'.*not a probability"),
    ("time,y,a\n1,1,1.2\n", {"delay": "1d"}, "times are numbers"),
    ("time,series,y,a\n1,,1,1.2\n", {}, "row 2, column 'series'"),
    ("time,cutoff,y,a\n1,0,1,1.2\n2,,1,1.2\n", {}, "row 3, column 'cutoff'"),
    ("time,y,a:H,a:A\n1,D,0.5,0.5\n", {"loss": "log"}, "row 2, column 'y'.*none of the classes"),
    ("time,y,a:H,a:A\n1,H,0.5,0.9\n", {"loss": "log"}, "row 2.*do not sum to 1"),
    ("time,y,a:H,a:A\n1,H,0.5,\n", {"loss": "log"}, "row 2.*some classes only"),
    ("time,y,a:H,a:A,b:H\n1,H,0.5,0.5,1\n", {"loss": "log"}, "no column 'b:A'"),
    ("time,y,a\n", {}, "no rows"),
    ("time,y,note\n1,1,hello\n", {}, "no forecasts"),
    ("", {}, "empty"),
    (gzip.compress(spelt().encode())[:-20], {}, "cannot be read"),
    (b"PAR1 and no more", {}, "cannot be read"),
    (bytes(range(256)) * 9, {}, "neither CSV"),
]


@pytest.mark.parametrize(
    ("contents", "options", "message"), BAD_FILES, ids=[bad[2] for bad in BAD_FILES]
)
def test_bad_input_names_the_file_the_place_and_the_cause(tmp_path, contents, options, message):
    with pytest.raises(hr.InputError) as caught:
        run(tmp_path, contents, **options)
    assert re.search(rf"table\.csv.*{message}", str(caught.value))


@pytest.mark.parametrize("name", ["Zürich", "Größe", "São Paulo", "€", "Łódź", "销售预测"])
def test_names_in_short_files_are_decoded_right(tmp_path, name):
    text = f"time,y,{name}\n1,2,3\n"
    for encoding in ("utf-8", "utf-16", "utf-16-le", "cp1252"):
        if text.encode(encoding, "replace").decode(encoding) == text:
            assert run(tmp_path, text.encode(encoding)).experts == [name]
    assert run(tmp_path, text.encode("gb18030"), encoding="gb18030").experts == [name]


def test_a_series_called_total_is_kept_and_a_total_row_is_reported(tmp_path, caplog):
    text = "series,time,y,a\np,1,1,1.5\nq,1,2,2.5\nTotal,1,3,4\n"
    assert len(run(tmp_path, text + "Total,,6,8\n").forecasts) == 3
    assert "row 5: left out as a total" in caplog.text


def test_signs_and_months_as_spreadsheets_show_them(tmp_path):
    text = "time;y;a\nDec-23;(12,5);1 234,5\nJan-24;12,5-;€ 3\n"
    expected = [(date(2023, 12, 1), -12.5, 1234.5), (date(2024, 1, 1), -12.5, 3.0)]
    assert run(tmp_path, text, method="squint").forecasts.rows() == expected


def test_options_settle_ambiguous_dates_and_numbers(tmp_path):
    assert run(tmp_path, AMBIGUOUS, date_format="%d/%m/%Y").forecasts["time"][0].month == 2
    for mark, value in ((",", 1.3), (".", 1300)):
        assert (
            run(tmp_path, "time;y;a\n1;1,200;1,300\n", decimal=mark).forecasts["forecast"][0]
            == value
        )


@pytest.mark.parametrize(
    "options",
    [
        {"loss": "pinball:90"},
        {"loss": "pinball"},
        {"loss": "rmse"},
        {"method": "best"},
        {"delay": -1},
        {"delay": 1.5},
        {"block": "1m"},
        {"prior": {"a": -1}},
        {"prior": [1, 2]},
    ],
    ids=str,
)
def test_bad_options_are_refused(options):
    with pytest.raises(hr.InputError, match=next(iter(options))):
        hr.Combiner(**options)


def panel():
    rng = np.random.default_rng(0)
    y = rng.poisson(40, 60)
    keys = {"series": np.repeat(["p", "q", "r"], 20), "time": np.tile(np.arange(20), 3)}
    return pl.DataFrame({**keys, "y": y, "a": y + rng.normal(size=60)})


IMPOSTORS = {
    "Unnamed: 0": np.arange(60) * 3,
    "counter": np.arange(60),
    "shuffled": np.random.default_rng(0).permutation(60),
    "horizon": np.ones(60),
    "k": np.tile([1, 2, 3, 4], 15),
    "StoreId": np.repeat([40, 41, 39], 20),
    "branch": np.repeat([1007, 1042, 2310], 20),
    "year": np.repeat(2020, 60),
    "actual": np.linspace(0, 1, 60),
    "holiday": np.arange(60) % 7 == 0,
}


@pytest.mark.parametrize("name", IMPOSTORS)
def test_a_column_that_is_plainly_no_forecast_stops_the_run(name):
    table = panel().with_columns(pl.Series(name, IMPOSTORS[name]))
    with pytest.raises(hr.InputError, match=f"{name}.*--experts.*--exclude"):
        hr.combine(table, delay=0)
    assert hr.combine(table, exclude=[name], delay=0).experts == ["a"]
    assert hr.combine(table, experts=["a", name]).experts == ["a", name]


def test_a_number_that_should_have_been_the_series_stops_the_run():
    table = panel().with_columns(branch=IMPOSTORS["branch"]).drop("series")
    with pytest.raises(hr.InputError, match=r"branch.*--series"):
        hr.combine(table)
    assert hr.combine(table, series="branch").certificate["series"].unique().sort().to_list() == [
        1007,
        1042,
        2310,
    ]


def test_poor_forecasts_pass_and_words_are_reported():
    rng = np.random.default_rng(1)
    poor = {
        "constant": np.full(60, 27),
        "noise": rng.integers(0, 100, 60),
        "double": rng.normal(80, 10, 60).round(),
        "week": rng.poisson(40, 60),
        "own_mean": np.repeat([38, 41, 40], 20),
        "h": rng.poisson(40, 60),
        "lgbm:v1": 60 * rng.random(60),
        "lgbm:v2": 60 * rng.random(60),
    }
    result = hr.combine(panel().with_columns(**poor, comment=pl.lit("fine")))
    assert result.experts == ["a", *poor]
    assert "'comment'" in result.summary()


def test_several_columns_can_name_a_series():
    table = panel().with_columns(
        first=pl.Series(np.repeat(["a|b", "a", "c"], 20)),
        second=pl.Series(np.repeat(["c", "b|c", "c"], 20)),
    )
    joint = hr.combine(table.drop("series"), series=["first", "second"])
    assert joint.forecasts["forecast"].equals(hr.combine(table).forecasts["forecast"])
