"""What the three tests say, against a literal transcription and on real data."""

import itertools
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scenarios import make_scenario

import hedgerow as hr

STAKES = np.array([0.95, 0.6, 0.35, 0.18, 0.08, 0.035, 0.012, 0.003])
MASSES = np.array([0.3, 0.2, 0.17, 0.13, 0.09, 0.06, 0.03, 0.02])


def field(n=300, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.normal(10, 2, n)
    errors = {"good": 1, "twin": 1, "poor": 2.5, "awful": 6}
    forecasts = {name: y + rng.normal(0, size, n) for name, size in errors.items()}
    return pl.DataFrame({"time": np.arange(n), "y": y} | forecasts)


def literal_evidence(differences, bounds):
    """Return the e-values against the model whose loss comes first in `differences`."""
    capital, typical, count, path = MASSES.copy(), 0.0, 0, []
    for difference, bound in zip(differences, bounds, strict=True):
        if bound:
            capital *= 1 + STAKES * difference / max(bound, typical)
            count += 1
            rate = max(1 / min(count, 32), 0.25 * (bound < typical / 64))
            typical += rate * (min(bound, 8 * typical or bound) - typical)
        path.append(capital.sum())
    return np.array(path)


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
            gaps = [abs(scenario.loss(a, z) - scenario.loss(b, z)) for z in possible]
            gap = abs(a - b)[0] / bounds[0] if loss == "percentage" else max(gaps)
            rows.append((time, scenario.loss(a, y) - scenario.loss(b, y), gap))
    rows = pl.DataFrame(rows, ["time", "d", "b"], orient="row")
    rounds = rows.group_by("time").sum().sort("time")
    sides = [literal_evidence(sign * rounds["d"], rounds["b"]) for sign in (1, -1)]
    expected = np.maximum(*sides) / 2
    result = hr.compare(scenario.table, "m0", "m1", loss=loss, bounds=bounds)
    np.testing.assert_allclose(result.evidence["e_value"], expected, rtol=1e-8)
    assert result.evidence["time"].equals(rounds["time"])
    assert result.p_value == pytest.approx(min(1, 1 / expected.max()))
    assert result.mean_difference == pytest.approx(rows["d"].mean())
    totals = result.cumulative_losses
    np.testing.assert_allclose(totals["m0"] - totals["m1"], rounds["d"].cum_sum(), atol=1e-9)


def test_the_shortlist_removes_a_model_when_every_set_that_holds_it_is_rejected():
    table = field(120)
    names, y = table.columns[2:], table["y"].to_numpy()
    against = {
        i: sum(
            literal_evidence(
                abs(table[i] - y) - abs(table[j] - y),
                abs(table[i] - table[j]),
            )
            for j in names
            if j != i
        )
        * 0.225
        / 0.775
        for i in names
    }
    result = hr.shortlist(table)
    for i in names:
        others = [j for j in names if j != i]
        sets = [[i, *c] for n in range(4) for c in itertools.combinations(others, n)]
        # Models yet to come hold a tenth of the prior.
        means = [0.225 * sum(against[j] for j in s) / (0.225 * len(s) + 0.1) for s in sets]
        assert ((result.evidence[i].to_numpy() >= 20) == (np.min(means, axis=0) >= 20)).all()
    assert sorted(result.models) == ["good", "twin"]
    assert result.removed == ["poor", "awful"]


def test_audit_names_the_challengers_that_win():
    result = hr.audit(field(), "poor")
    assert result.alarm
    assert result.better in ("good", "twin")
    assert set(result.challengers.filter("better")["challenger"]) == {"good", "twin"}
    quiet = hr.audit(field(), "good")
    assert (quiet.alarm, quiet.better, quiet.rejected_at) == (False, None, None)
    assert hr.audit(field(), "poor", experts=["awful"]).challengers.height == 1


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_neither_unit_nor_order_matters(unit):
    table = field()
    scaled = table.with_columns(pl.exclude("time") * unit).reverse()
    first, second = hr.compare(table, "good", "poor"), hr.compare(scaled, "poor", "good")
    assert first.better == second.better == "good"
    assert first.log_e_value == pytest.approx(second.log_e_value)
    assert first.upper == pytest.approx(-second.lower / unit)
    assert first.lower < first.mean_difference < first.upper < 0


@pytest.mark.parametrize("row", [0, 1, 150])
def test_one_wild_forecast_does_not_blind_the_test(row):
    table = field()
    table[row, "poor"] = 1e12
    assert hr.compare(table, "good", "poor").log_e_value > 30


def test_a_hopeless_bettor_can_come_back():
    time = np.arange(9000)
    table = {"time": time, "y": np.where(time < 1500, 0.0, 5.0), "a": 0.0 * time}
    result = hr.audit(table | {"b": 0 * time + 5.0}, "a")
    exact = 1500 * np.log1p(-STAKES) + 7500 * np.log1p(STAKES) + np.log(0.9 * MASSES)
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
        (("good", "poor"), {"loss": "square"}, "without bounds.*absolute, pinball.*brier and log"),
        (("good", "poor"), {"loss": "percentage", "bounds": (0, 99)}, "away from 0"),
        (("good", "poor"), {"loss": "square", "bounds": (9, 11)}, "row .*outside the declared"),
        (("good", "poor"), {"bounds": (3, 1)}, "lowest and the highest"),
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
    first, *rivals = forecasts[:, :200]
    against = [
        literal_evidence(abs(first - y[:200]) - abs(x - y[:200]), abs(first - x)) for x in rivals
    ]
    path = hr.audit(table, "m0").evidence["e_value"][:200]
    np.testing.assert_allclose(path, 0.9 * np.mean(against, axis=0), rtol=1e-9)


def test_the_betting_market_beats_the_baseball_model(shared):
    result = hr.compare(shared / "data/combine/baseball_mlb.csv.gz", "fivethirtyeight", "vegas")
    assert (result.loss, result.better) == ("brier", "vegas")
    assert result.e_value > 20_000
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


def test_a_steady_lag_equals_a_literal_transcription():
    y, lag = np.random.default_rng(0).uniform(-1, 0.6, 150), 4
    table = {"time": np.arange(150), "y": y, "a": np.ones(150), "b": -np.ones(150)}
    expected = []
    for t in range(1, 151):
        worst = np.concatenate([-y[:t], -np.ones(lag - 1)])  # Open bets count as lost.
        by_round = np.prod(1 + np.outer(worst, STAKES), axis=0) ** (1 / lag)
        means = np.add.reduceat(worst, np.arange(0, len(worst), lag)) / lag
        by_batch = np.prod(1 + np.outer(means, STAKES), axis=0) ** 0.5
        expected.append(0.9 * MASSES @ (by_round + by_batch) / 2)
    path = hr.audit(table, "a", delay=lag - 1).evidence["e_value"]
    np.testing.assert_allclose(path, expected, rtol=1e-10)
