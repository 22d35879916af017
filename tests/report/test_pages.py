"""Whole pages: what they hold, how large they get, and how they are written."""

import subprocess
import sys

import polars as pl
import pytest
from pages import MARKUP, Read, marked_up, matches, panel, report, with_intervals
from scenarios import assert_fits_a_screen

import hedgerow as hr


def next_day(table):
    job = hr.Combiner()
    job.run(table[:-2])
    return job.run(table[-2:].with_columns(y=None))


def horizons():
    table = panel()
    return pl.concat(
        table.with_columns(issued=pl.col("time") - pl.duration(days=h)) for h in (1, 2)
    )


KINDS = {
    "points": (
        lambda: hr.combine(panel()),
        "forecasts scores scorecard losses weights series regret",
    ),
    "intervals": (
        lambda: hr.combine(panel(), level=[80, 95]),
        "forecasts scores intervals scorecard losses weights series regret",
    ),
    "horizons": (
        lambda: hr.combine(horizons()),
        "forecasts scores scorecard losses windows weights series regret",
    ),
    "classes": (
        lambda: hr.combine(matches(), loss="log"),
        "forecasts scores losses weights regret",
    ),
    "quantiles": (
        lambda: hr.combine(with_intervals(panel(n_series=1))),
        "forecasts scores coverage scorecard losses weights regret",
    ),
    "first day": (lambda: hr.Combiner().run(panel(n=1).drop("y")), "pending scores"),
    "next day": (lambda: next_day(panel()), "forecasts scores pending series regret"),
    "one issue": (
        lambda: hr.combine(horizons().filter(pl.col("issued").dt.ordinal_day() == 9)),
        "scorecard scores windows series regret",
    ),
    "one row": (lambda: hr.combine(panel()[:1]), "scorecard scores regret"),
    "compare": (lambda: hr.compare(panel(), "a", "c"), "evidence scores losses forecasts"),
    "audit": (lambda: hr.audit(matches(), "blunt"), "evidence scores losses forecasts"),
    "shortlist": (lambda: hr.shortlist(panel(asleep=0.3)), "evidence scores losses forecasts"),
    "nothing tested": (lambda: hr.Monitor("a", "b").run(panel(n=1).drop("y")), "scores"),
}


@pytest.mark.parametrize("kind", KINDS)
def test_a_page_has_the_finding_and_its_sections_and_links_to_nothing(kind, tmp_path):
    make, sections = KINDS[kind]
    result = make()
    before = result.to_json()
    page = report(result, tmp_path)
    assert page.sections == [*sections.split(), "notes"]
    finding = page.text.strip().splitlines()[0]
    assert " ".join(result.summary().split()).startswith(finding)
    assert not {"src", "href"} & set(page.attributes)
    assert not {"nan", "None", "inf"} & set(page.text.split())
    assert result.to_json() == before
    for name in page.charts:
        assert result.plot(name).data


ODD = {
    "one expert": lambda t: t.drop("b", "c"),
    "perfect experts": lambda t: t.with_columns(a="y", b="y", c="y"),
    "one perfect expert": lambda t: t.with_columns(a="y"),
    "zeros": lambda t: t.with_columns(y=0.0, a=0.0, b=0.0, c=0.0),
    "an empty expert": lambda t: t.with_columns(c=pl.lit(None, pl.Float64)),
    "rows with no expert": lambda t: t.with_columns(pl.when(pl.col("y") > 50).then(pl.col(*"abc"))),
    "few outcomes": lambda t: t.with_columns(y=pl.when(pl.col("y") > 65).then("y")),
    "one time": lambda t: t.with_columns(time=1),
    "tiny units": lambda t: t.with_columns(pl.col(pl.Float64) * 1e-30),
    "reserved names": lambda t: t.rename({"a": "combined", "b": "forecast", "c": "threshold"}),
}


@pytest.mark.parametrize("oddity", ODD)
def test_odd_tables_have_pages(oddity, tmp_path):
    table = ODD[oddity](panel())
    sure = {"experts": list("abc")} if "perfect" in oddity else {}
    results = [hr.combine(table, **sure), hr.combine(table, method="hedge", **sure)]
    for result in results + ([] if oddity == "one expert" else [hr.shortlist(table, **sure)]):
        page = report(result, tmp_path)
        assert "scores" in page.sections
        assert "nan" not in page.text.lower()


def test_the_finding_gives_the_true_gaps():
    table = panel(n=150).filter(series="s0")
    result = hr.combine(table, loss="absolute")
    ours = (result.forecasts["forecast"] - table["y"]).abs().mean()
    mean = (table["a", "b", "c"].mean_horizontal() - table["y"]).abs().mean()
    best = (table["a"] - table["y"]).abs().mean()
    assert (
        f"The combination's loss is {100 - 100 * ours / mean:.2g}% below the plain mean's, and"
        f" {100 - 100 * ours / best:.2g}% below that of the best expert, 'a'."
    ) in " ".join(result.summary().split())


def test_a_crowded_summary_still_fits_a_screen():
    names = [f"a rather long name for expert {k}" for k in range(30)]
    table = with_intervals(panel(experts=names, asleep=0.1), names).with_columns(note=pl.lit("x"))
    table = table.with_columns(
        table[names[0]].clone().scatter(60, 1e7), table["y"].clone().scatter(79, None)
    )
    assert_fits_a_screen(hr.combine(table, delay=1).summary())


def test_long_names_are_cut_no_more_than_the_screen_demands():
    names = ["LUcompUncertLab-VAR2_plusCOVID", "LUcompUncertLab-VAR2K_plusCOVID", "x" * 200]
    table = panel(experts=names)
    lines = hr.combine(table).summary().splitlines()
    assert all(any(line.startswith(f"{name} ") for line in lines) for name in names[:2])
    assert max(map(len, lines + hr.shortlist(table).summary().splitlines())) <= 80


def test_names_stay_text(tmp_path):
    plain = set(report(hr.combine(panel()), tmp_path).tags)
    for job in (hr.combine, hr.shortlist):
        result = job(marked_up(), target="<u>y</u>")
        page, excerpt = report(result, tmp_path), Read(result._repr_html_())
        assert set(page.tags) <= plain
        assert page.tags.count("script") == len(page.charts) + 2
        assert not {"script", "b", "i", "u"} & set(excerpt.tags)
        for name in MARKUP:
            assert name in page.text
            assert name in excerpt.text


@pytest.mark.parametrize(
    ("size", "notes"),
    [
        ({"experts": [f"e{k}" for k in range(300)]}, ["25 of 300 experts", "20 of 304 rows"]),
        ({"n": 6, "n_series": 10_000}, ["12 of 10,000 series"]),
        ({"n": 60_000, "n_series": 1}, ["latest 10,000 rows", "Exact at 120 of 60,000 times"]),
    ],
    ids=["experts", "series", "rows"],
)
def test_large_runs_are_thinned_and_say_so(size, notes, tmp_path):
    table = panel(**size)
    page = report(hr.combine(table), tmp_path)
    for note in notes:
        assert note in page.text
    assert (tmp_path / "report.html").stat().st_size < 7e6
    report(hr.audit(table, table.columns[3]), tmp_path)
    assert (tmp_path / "report.html").stat().st_size < 7e6


def test_flagged_values_are_listed(tmp_path):
    page = report(hr.combine(marked_up(), target="<u>y</u>"), tmp_path)
    assert "2024-01-31\n<i>s</i>\n<b>x</b>\n1e+07" in page.text


def test_a_failed_write_leaves_the_old_page(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    (path := tmp_path / "report.html").write_text("old")
    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(hr.InputError, match="No space left"):
        hr.combine(panel()).report(path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("name", "cause"), [("a.csv", r"ends in \.html"), ("no/a.html", "written")]
)
def test_a_bad_path_is_refused(name, cause, tmp_path):
    with pytest.raises(hr.InputError, match=cause):
        hr.combine(panel()).report(tmp_path / name)
    assert not list(tmp_path.iterdir())


def test_a_page_is_the_same_every_time(tmp_path):
    table = panel(n=3, n_series=40)
    for name in "ab":
        hr.combine(table).report(tmp_path / f"{name}.html")
    assert (tmp_path / "a.html").read_bytes() == (tmp_path / "b.html").read_bytes()


def test_plotly_is_loaded_only_for_pictures():
    code = """
import sys, hedgerow as hr
result = hr.combine({"time": [1, 2], "y": [1, 2], "a": [1.1, 2.1], "b": [2, 3]})
result.summary(), result._repr_html_()
print("plotly" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
