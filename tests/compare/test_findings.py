"""What the three tests say, against a literal transcription and on real data."""

import json
import subprocess
import sys

import literal_bets as literal
import numpy as np
import pandas as pd
import polars as pl
import pytest
from power import broken
from scenarios import make_scenario

import hedgerow as hr

WAYS = [{}, {"by": "wins"}, {"exact": False}]


def field(n=300, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.normal(10, 2, n)
    errors = {"good": 1, "twin": 1, "poor": 2.5, "awful": 6}
    forecasts = {name: y + rng.normal(0, size, n) for name, size in errors.items()}
    return pl.DataFrame({"time": np.arange(n), "y": y} | forecasts)


@pytest.mark.parametrize(
    ("loss", "classes", "bounds"),
    [
        ("absolute", False, None),
        ("pinball:0.8", False, None),
        ("square", False, (-20, 30)),
        ("percentage", False, (1, 60)),
        ("brier", False, None),
        ("log", False, None),
        ("brier", True, None),
        ("log", True, None),
    ],
)
def test_compare_equals_a_literal_transcription(loss, classes, bounds):
    scenario = make_scenario(5, {}, loss, "auto", 90, 2, 2, 2, 0.2, classes)
    if loss == "percentage":
        scenario.table = scenario.table.with_columns(pl.col("y", "m0", "m1") + 20)
    # The bound is found by trying outcomes, so that it owes nothing to the package's formulas.
    possible = range(2 + classes) if loss in ("brier", "log") else bounds or (-1e3, 1e3)
    rows = []
    for time, (a, b), y in zip(
        scenario.table["time"], scenario.advice(), scenario.outcomes(), strict=True
    ):
        if not np.isnan(a + b).any():
            gaps = [scenario.loss(a, z) - scenario.loss(b, z) for z in possible]
            if loss == "percentage":
                gaps = np.array([-1, 1]) * abs(a - b)[0] / bounds[0]
            rows.append((time, scenario.loss(a, y) - scenario.loss(b, y), min(gaps), max(gaps)))
    rows = pl.DataFrame(rows, ["time", "d", "low", "high"], orient="row")
    rounds = rows.group_by("time").sum().sort("time")
    expected = literal.both_sides(rounds["d"], rounds["low"], rounds["high"])
    result = hr.compare(scenario.table, "m0", "m1", loss=loss, bounds=bounds)
    np.testing.assert_allclose(result.evidence["e_value"], expected, rtol=1e-8)
    assert result.evidence["time"].equals(rounds["time"])
    assert result.p_value == pytest.approx(min(1, 1 / expected[-1]))
    assert result.mean_difference == pytest.approx(rows["d"].mean())
    totals = result.cumulative_losses
    np.testing.assert_allclose(totals["m0"] - totals["m1"], rounds["d"].cum_sum(), atol=1e-9)


def duel(table, first, second):
    """Return the differences in absolute loss, and their bounds."""
    y, a, b = (np.asarray(table[name]) for name in ("y", first, second))
    return abs(a - y) - abs(b - y), abs(a - b)


def against(table, first, second, **options):
    d, bound = duel(table, first, second)
    return literal.by_mean(d, -bound, bound, **options)


def test_the_shortlist_weighs_every_pair_against_one_threshold():
    table = field(120)
    names, result = table.columns[2:], hr.shortlist(table)
    for i in names:  # Models yet to come hold a tenth of the prior.
        expected = sum(against(table, i, j) for j in names if j != i) * 0.225**2 / 0.775
        np.testing.assert_allclose(result.evidence[i], expected, rtol=1e-9)
    assert sorted(result.models) == ["good", "twin"]
    assert result.removed == ["poor", "awful"]


def test_the_limits_are_the_means_that_the_test_just_rejects():
    table = field()
    result = hr.compare(table, "good", "poor", alpha=0.01)
    assert against(table, "good", "poor", mean=result.lower)[-1] == pytest.approx(200)
    assert against(table, "poor", "good", mean=-result.upper)[-1] == pytest.approx(200)


@pytest.mark.parametrize("options", [*WAYS, {"by": "wins", "exact": False}])
@pytest.mark.parametrize("delay", [0, 2])
def test_winner_p_value_and_interval_always_agree(options, delay):
    table = field(160, seed=1).with_columns(poor=(pl.col("poor") * 3 + pl.col("y")) / 4)
    monitor, seen = hr.Monitor("good", "poor", delay=delay, alpha=0.2, **options), set()
    for night in table.iter_slices(2):
        result = monitor.run(night)
        decided = result.better is not None
        assert decided == result.rejected == (result.p_value <= 0.2) == (result.e_value >= 5)
        assert decided == (result.upper is not None and result.upper < 0)
        assert decided == (result.advice is None) == (result.rejected_at is not None)
        seen.add(result.better)
    assert seen == {None, "good"}


def test_when_the_lead_changes_the_finding_and_its_date_follow():
    table = field(600).select("time", "y", old="good", new="poor")
    table = pl.concat([table[:150], table[150:].select("time", "y", old="new", new="old")])
    assert hr.compare(table[:150], "old", "new").better == "old"
    assert hr.shortlist(table[:150]).models == ["old"]
    assert hr.compare(table[:300], "old", "new").better is None
    result = hr.compare(table, "old", "new")
    assert result.better == "new"
    assert result.rejected_at == (against(table, "old", "new") >= 40).argmax() > 300
    assert hr.shortlist(table).models == ["new"]
    assert 100 < hr.audit(table, "old").since < 200


@pytest.mark.parametrize("options", WAYS)
def test_a_break_is_noticed_soon_and_dated(options):
    table = pl.DataFrame(broken(np.random.default_rng(0), after=300))
    quiet, result = (hr.audit(rows, "a", **options) for rows in (table[:10_000], table))
    assert (quiet.alarm, quiet.since) == (False, None)
    assert (result.alarm, result.better) == (True, "b")
    assert abs(result.since - 10_000) <= 50 < result.rejected_at - 10_000
    assert result.finding.startswith(f"Since about {result.since}, 'a' has been beaten by 'b'")
    assert hr.compare(table, "a", "b", **options).better == "a"
    if "by" not in options:
        gain = duel(table[result.since :], "a", "b")[0].mean()
        assert f"lower by {gain:.4g} since then" in result.finding


def test_an_alarm_ends_when_the_deployed_model_has_made_up_for_it():
    time = np.arange(900)
    table = pl.DataFrame({"time": time, "y": 0.5, "a": 0.5 + 2 * (time // 200 == 1), "b": 1.5})
    assert [hr.audit(table[:n], "a", experts="b", delay=0).alarm for n in (200, 400, 900)] == [
        False,
        True,
        False,
    ]


@pytest.mark.parametrize("seed", range(4))
def test_the_late_starts_kept_are_a_good_part_of_the_whole_mixture(seed):
    table = broken(np.random.default_rng(seed), 400, 40 * seed + 5)
    whole = 0.9 * literal.since_any_start(*duel(table, "a", "b"))
    assert whole / 300 < hr.audit(table, "a").e_value <= whole


@pytest.mark.parametrize("size", [1e-4, 1e6])
def test_a_break_is_noticed_on_any_scale(size):
    table = pl.DataFrame(broken(np.random.default_rng(1), 1000, 600))
    errors = (pl.col("a", "b") - 20.5) * pl.when(pl.col("time") < 1000).then(1).otherwise(size)
    assert hr.audit(table.with_columns(errors + 20.5), "a").alarm


def test_wins_equal_a_literal_transcription_and_ignore_each_series_unit():
    rng, shape = np.random.default_rng(0), (150, 4)
    y, a, b = (rng.integers(-k, k + 1, shape) + 0.5 for k in (1, 2, 3))
    signs = np.sign(np.sign(abs(a - y) - abs(b - y)).sum(axis=1))
    time, series = np.indices(shape).reshape(2, -1)
    units = [0.1, 1e-9, 7e9, 1 / 3]
    columns = {name: (x * units).ravel() for name, x in zip("yab", (y, a, b), strict=True)}
    result = hr.compare({"time": time, "series": series} | columns, "a", "b", by="wins")
    expected = np.maximum(literal.by_wins(signs), literal.by_wins(-signs)) / 2
    np.testing.assert_allclose(result.evidence["e_value"], expected, rtol=1e-9)
    assert result.wins == {"a": (signs < 0).sum(), "b": (signs > 0).sum()}
    assert result.ties == (signs == 0).sum() > 10
    assert result.lower < signs.mean() < result.upper < 0


@pytest.mark.parametrize("lag", [1, 3, 7])
@pytest.mark.parametrize("sign", [1, -1])
def test_the_asymptotic_test_equals_a_literal_transcription(lag, sign):
    rng = np.random.default_rng(lag)
    d = 3.5 + sign * (np.convolve(rng.exponential(size=99 + lag), np.ones(lag), "valid") - lag) * 5
    table = {"time": range(100), "y": np.zeros(100), "a": (d + 99) ** 0.5, "b": [99**0.5] * 100}
    result = hr.compare(table, "a", "b", loss="square", exact=False, delay=lag - 1)
    assert result.e_value == pytest.approx(literal.asymptotic(d, lag))
    for limit in (result.lower, result.upper):
        assert literal.asymptotic(d - limit, lag) == pytest.approx(20)
    assert "asymptotic" in result.claim


@pytest.mark.parametrize("options", WAYS)
def test_an_undecided_result_knows_how_many_more_rounds_it_needs(options):
    wins = np.tile([1, 1, -1, 1, -1, -1, 1, 1, 1, -1], 300)
    table = pl.DataFrame({"time": range(3000), "y": 5.0 * wins, "a": 1.0, "b": -1.0})
    early, whole = (hr.compare(rows, "a", "b", **options) for rows in (table[:100], table))
    assert early.more_rounds == pytest.approx(whole.rejected_at - 100, rel=0.25)
    assert f"about {early.more_rounds} more times would decide it for 'a'" in early.advice
    assert "would remove 'b'" in hr.shortlist(table[:100], **options).advice
    assert hr.audit(table[:100], "b", **options).more_rounds > 100
    assert hr.audit(table[:100], "a", **options).more_rounds is None


def test_audit_names_the_challengers_that_win():
    result = hr.audit(field(), "poor")
    assert result.alarm
    assert result.better in ("good", "twin")
    assert set(result.challengers.filter("better")["challenger"]) == {"good", "twin"}
    quiet = hr.audit(field(), "good")
    assert (quiet.alarm, quiet.better, quiet.rejected_at) == (False, None, None)
    assert hr.audit(field(), "poor", experts=["awful"]).challengers.height == 1


@pytest.mark.parametrize("unit", [1e-9, 1e9])
@pytest.mark.parametrize("options", [{}, {"exact": False}])
def test_neither_unit_nor_order_matters(unit, options):
    table = field()
    scaled = table.with_columns(pl.exclude("time") * unit).reverse()
    first = hr.compare(table, "good", "poor", **options)
    second = hr.compare(scaled, "poor", "good", **options)
    audits = [hr.audit(rows, "good", **options).log_e_value for rows in (table, scaled)]
    assert audits[0] == pytest.approx(audits[1])
    assert first.better == second.better == "good"
    assert first.log_e_value == pytest.approx(second.log_e_value)
    assert first.upper == pytest.approx(-second.lower / unit)
    assert first.lower < first.mean_difference < first.upper < 0


@pytest.mark.parametrize("row", [0, 1, 150])
def test_one_wild_forecast_hides_the_mean_but_not_the_wins_or_what_follows(row):
    table = field(700)
    table[row, "poor"] = 1e12
    assert hr.compare(table, "good", "poor").better is None  # It might have been worth the risk.
    assert hr.compare(table, "good", "poor", by="wins").log_e_value > 30
    assert hr.audit(table, "poor").alarm


@pytest.mark.parametrize("gap", [1e-4, 1e-12])
def test_stakes_follow_a_scale_far_above_the_first(gap):
    table = field()
    table[0, "poor"] = table[0, "good"] + gap
    path = hr.compare(table, "good", "poor").evidence["e_value"][100:]
    ideal = against(table, "poor", "good", n_stakes=80)[100:] / 2
    assert (path <= ideal * (1 + 1e-9)).all()
    np.testing.assert_allclose(path, ideal, rtol=0.01)


def test_a_hopeless_bettor_can_come_back():
    time = np.arange(9000)
    table = {"time": time, "y": np.where(time < 1500, 0.0, 5.0), "a": 0.0 * time}
    result = hr.compare(table | {"b": 0 * time + 5.0}, "a", "b", delay=0)
    stakes = literal.CAP * 2.0 ** (4 - np.arange(16))
    exact = 1500 * literal.log_factor(stakes, -1, -1) + 7500 * literal.log_factor(stakes, 1, -1)
    exact += np.log(literal.PRIOR[:16] / 2)
    assert result.log_e_value == pytest.approx(np.logaddexp.reduce(exact))
    assert json.loads(result.to_json())["e_value"] == pytest.approx(1e300)


def test_identical_forecasts_give_no_evidence():
    result = hr.compare(field().with_columns(twin="good"), "good", "twin")
    assert (result.better, result.p_value, result.lower, result.upper) == (None, 1, 0, 0)


def test_a_block_is_one_round_and_the_last_waits_for_the_next():
    table = field()
    blocked = hr.compare(table, "good", "poor", block=10)
    merged = hr.compare(table[:290].with_columns(pl.col("time") // 10), "good", "poor")
    assert (blocked.rounds, blocked.lag, blocked.rows) == (29, 1, 300)
    assert blocked.e_value == pytest.approx(merged.e_value)


def test_results_come_in_the_frame_type_given():
    frame = field().to_pandas().assign(time=pd.date_range("2024", periods=300, tz="Europe/Paris"))
    result = hr.shortlist(frame)
    assert isinstance(result.standings, pd.DataFrame)
    assert len(result.evidence) == len(result.cumulative_losses) == 300


def test_columns_that_are_not_compared_do_not_matter():
    table = field().with_columns(index=pl.col("time"), note=pl.lit("x"))
    assert hr.compare(table, "good", "poor").better == "good"


@pytest.mark.parametrize(
    ("models", "options", "message"),
    [
        (("good", "poor"), {"loss": "square"}, "without bounds.*exact=False.*absolute, pinball"),
        (("good", "poor"), {"loss": "percentage", "bounds": (0, 99)}, "away from 0"),
        (("good", "poor"), {"loss": "square", "bounds": (9, 11)}, "row .*outside the declared"),
        (("good", "poor"), {"bounds": (3, 1)}, "lowest and the highest"),
        (("good", "poor"), {"by": "win"}, "did you mean 'wins'"),
        (("good", "poor"), {"exact": "no"}, "exact must be True or False"),
        (("good", "poor"), {"alpha": 5}, "alpha"),
        (("good", "poor"), {"dealy": 1}, "unknown option"),
        (("good", "pour"), {}, "^no column 'pour'; did you mean 'poor'"),
        (("good", "good"), {}, "itself"),
        (("god",), {}, "did you mean 'good'"),
        (("good",), {"experts": ["good"]}, "no forecast to test"),
    ],
)
def test_bad_input_is_named(models, options, message):
    with pytest.raises(hr.InputError, match=message):
        (hr.compare if len(models) == 2 else hr.audit)(field(), *models, **options)


def test_too_many_models_for_a_shortlist_are_refused():
    table = {"time": [1], "y": [0.5]} | {f"m{k}": [k + 0.5] for k in range(1001)}
    with pytest.raises(hr.InputError, match="at most 1,000"):
        hr.shortlist(table)


def test_a_shortlist_too_large_for_the_memory_is_refused(monkeypatch):
    monkeypatch.setattr("hedgerow.tables.limits.memory", lambda: 1 << 30)
    table = {"time": [1], "y": [0.5]} | {f"m{k}": [k + 0.5] for k in range(800)}
    with pytest.raises(hr.InputError, match="pairs of 800 models need"):
        hr.shortlist(table)


def test_many_pairs_in_two_threads_equal_a_literal_transcription():
    rng, n = np.random.default_rng(0), 2500
    y, forecasts = rng.normal(size=n), rng.normal(size=(45, n))
    table = {"time": range(n), "y": y} | {f"m{k}": x for k, x in enumerate(forecasts)}
    whole = hr.shortlist(table).evidence["m0"]
    expected = sum(against(table, "m0", f"m{k}") for k in range(1, 45)) * 0.02**2 / 0.98
    np.testing.assert_allclose(whole[:500], expected[:500], rtol=1e-9)  # Before stakes are added.


def test_the_betting_market_beats_the_baseball_model(shared):
    result = hr.compare(shared / "data/combine/baseball_mlb.csv.gz", "fivethirtyeight", "vegas")
    assert (result.loss, result.better) == ("brier", "vegas")
    assert result.e_value > 1000
    assert result.lower > 0


def command(*arguments, status=0):
    call = [sys.executable, "-m", "hedgerow", *map(str, arguments)]
    done = subprocess.run(call, capture_output=True, text=True, check=False)
    assert done.returncode == status, done.stderr
    return done


def test_the_commands(tmp_path):
    file, state, path = (tmp_path / name for name in ("t.csv", "state.json", "path.csv"))
    field()[:3].write_csv(file)
    quiet = command("audit", file, "poor", "--state", state, "--fail-on-alarm", "--delay", 1)
    assert quiet.stdout.startswith("No challenger")
    field().write_csv(file)
    alarm = command("audit", file, "poor", "--state", state, "--fail-on-alarm", "--json", status=3)
    expected = hr.audit(file, "poor", delay=1).log_e_value
    assert json.loads(alarm.stdout)["log_e_value"] == pytest.approx(expected)
    assert hr.Monitor.load(state).run(file).counts["too_old"] > 200  # The alarm did not lose it.
    assert "made to audit 'poor'" in command("shortlist", file, "--state", state, status=2).stderr
    changed = command("audit", file, "poor", "--state", state, "--alpha", 0.5, status=2)
    assert "--alpha 0.05" in changed.stderr
    square = ("--loss", "square", "--bounds", "-5,25", "--output", path)
    assert command("compare", file, "poor", "good", *square).stdout.startswith("'good' is better")
    assert pl.read_csv(path).columns == ["time", "e_value", "log_e_value", "threshold"]
    loose = ("--loss", "square", "--no-exact", "--by", "wins", "--json")
    printed = json.loads(command("compare", file, "poor", "good", *loose).stdout)
    assert (printed["by"], printed["exact"], printed["better"]) == ("wins", False, "good")
    assert "1 remains" in command("shortlist", file, "--exclude", "twin,awful").stdout


def test_plain_python_gives_the_compiled_result(tmp_path, monkeypatch):
    field(80).write_csv(tmp_path / "t.csv")
    expected = hr.compare(tmp_path / "t.csv", "good", "poor", delay=2)
    monkeypatch.setenv("NUMBA_DISABLE_JIT", "1")
    done = command("compare", tmp_path / "t.csv", "good", "poor", "--delay", 2, "--json")
    printed = json.loads(done.stdout)
    assert (printed["e_value"], printed["upper"]) == pytest.approx(
        (expected.e_value, expected.upper)
    )
    assert not done.stderr


@pytest.mark.parametrize("by", ["mean", "wins"])
def test_a_ragged_schedule_equals_a_literal_transcription(by):
    rng = np.random.default_rng(0)
    keys = [(t, t - h, s) for t in range(60) for h in (1, 2, 5) for s in range(3)]
    rows = pl.DataFrame(keys, ["time", "issued", "series"], orient="row")
    rows = rows.with_columns(y=pl.col("time").sin(), a=rng.normal(size=540), b=2.0)
    rows = rows.filter((rng.random(540) < 0.5) | (rows["time"] == rows["issued"] + 1).to_numpy())
    d, bound = duel(rows, "a", "b")
    bets = (
        rows.with_columns(d=d, bound=bound, sign=np.sign(d), n=1).group_by("time", "issued").sum()
    )
    bets = bets.sort("time", "issued").to_dict()
    weights = bets["n"] if by == "mean" else np.ones(len(bets["n"]))
    overlap = bets["time"], (bets["issued"] + 1).clip(0), weights
    if by == "mean":
        expected = literal.both_sides(bets["d"], -bets["bound"], bets["bound"], overlap)
    else:
        sides = (literal.by_wins(side * np.sign(bets["sign"]), overlap) for side in (1, -1))
        expected = np.maximum(*sides) / 2
    result = hr.compare(rows, "a", "b", by=by)
    np.testing.assert_allclose(result.evidence["e_value"], expected, rtol=1e-9)
    assert result.lag == 5
