"""The default's theorem, and what the results say of it."""

import json

import numpy as np
import polars as pl
import pytest
from accuracy import tasks
from numpy.testing import assert_allclose
from scipy.special import logsumexp, softmax
from test_saved_states import LATE, STATES, TABLE

import hedgerow as hr
from hedgerow.combining.default.top_learner import start_top, top_bound
from hedgerow.experts.comparator import each_expert
from hedgerow.experts.driver import ACTIONS, FORECAST, LEARN, Rounds, Schedule, play
from hedgerow.experts.tally import empty_tally
from hedgerow.losses import named_loss

LOSSES = {"square": np.square, "absolute": np.abs}


def words(text):
    return " ".join(text.split())


def literal_top_learner(advice, outcomes, prior, loss):
    """Return the forecasts, the bounds, and the widest span of losses."""
    (score, own_gap), gap, span, forecasts = np.zeros((2, len(prior))), 0.0, 0.0, []
    for row, y in zip(advice, outcomes, strict=True):
        awake = ~np.isnan(row)
        logs = np.log(prior[awake]) + (score[awake] / gap if gap else 0)
        forecasts.append(softmax(logs) @ row[awake])
        regret = loss(forecasts[-1] - y) - loss(row[awake] - y)
        step = gap * (logsumexp(logs + regret / gap) - logsumexp(logs)) if gap else regret.max()
        score[awake] += regret - max(step, 0)
        own_gap[awake] += max(step, 0)
        gap, span = gap + max(step, 0), max(span, np.ptp(regret))
    return forecasts, np.log(prior.sum() / prior) * gap + own_gap, span


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("seed", range(4))
def test_the_top_learner_is_its_formulas_and_keeps_its_bounds(loss, seed):
    rng, n, prior = np.random.default_rng(seed), 300, np.array([1.0, 2, 1, 1, 50])
    advice = rng.normal(size=(n, 5)) * rng.uniform(0.3, 3, (3, 5)).repeat(n // 3, axis=0)
    advice[1:, :4][rng.random((n - 1, 4)) < 0.3] = np.nan
    y = np.r_[advice[0, 0], rng.normal(size=n - 1)]
    state, tally, issued = start_top(1, 5), empty_tally(1, 5), np.zeros((n, 1))
    none = np.zeros((0, 0))
    rounds = Rounds(advice[:, None], none, y, issued, none, np.full(n, -1))
    schedule = Schedule(np.arange(n) * ACTIONS + FORECAST + LEARN, np.array([0, n]))
    play(state, prior, named_loss(loss), rounds, schedule, tally)
    forecasts, bounds, span = literal_top_learner(advice, y, prior, LOSSES[loss])
    assert_allclose(issued[:, 0], forecasts, 1e-8, 1e-10)
    assert_allclose(top_bound(state, each_expert(prior[None]))[0], bounds, 1e-8)
    assert (tally.regret[0] <= bounds).all()
    assert state.gap[0, 0] <= span * (np.sqrt(n) / 2 + 5 / 3)


@pytest.mark.parametrize("loss", ["square", "absolute", "pinball:0.9", "brier", "log"])
def test_the_theorem_alone_holds_against_an_adversary_at_every_row(loss):
    combiner, forecast = hr.Combiner(loss=loss, delay=0), 0.5
    for t in range(60):
        rows = {"time": [t - 1, t], "y": [float(forecast < 0.5), None]}
        result = combiner.run(rows | {"a": [None, 0.1], "b": [None, 0.9]})
        forecast = result.forecasts["forecast"][1]
        assert result.certificate["holds"].all()
    assert result.certificate["regret"].max() > 0.3


def test_the_theorem_is_below_the_trivial_bound_on_the_real_tasks(shared):
    for path, options, _ in tasks(shared / "data" / "combine"):
        lines = hr.combine(path, **options).certificate
        assert lines["theorem"].sum() < lines["trivial"].sum(), path
        # Against a forecaster who took part once, no bound can say more than that one row does.
        hardest = lines.filter(pl.col("rows") >= 10).sort("regret").group_by("series").last()
        assert hardest["theorem"].sum() < 0.5 * hardest["trivial"].sum(), path
        assert hardest.filter(guard_term=0)["holds"].all(), path  # Flagged rows are outside it.
        assert hardest["holds"].mean() > 0.95, path


def stale():
    table = {"time": range(400), "y": [0.0] * 400, "a": [0.0] * 400, "b": [1.0] * 400}
    return hr.combine(table, loss="absolute", delay=100, method="squint")


def spiked():
    rng = np.random.default_rng(0)
    y, advice = rng.normal(100, 3, 400), rng.normal(100, 2, (5, 400))
    y[300] += 5000
    advice[0, 300] += 5000
    return hr.combine({"time": range(400), "y": y, **dict(zip("abcde", advice, strict=True))})


@pytest.mark.parametrize(("run", "cost"), [(stale, "delay"), (spiked, "guard")])
def test_a_regret_above_the_theorem_is_never_said_to_hold(run, cost, tmp_path):
    result = run()
    line = json.loads(result.to_json())["certificate"][0]
    assert line["theorem"] < line["regret"] <= line["bound"]
    assert line["holds"] is False
    result.report(tmp_path / "page.html")
    for text in (words(result.summary()), (tmp_path / "page.html").read_text()):
        assert "Certificate: not covered by the theorem in" in text
        assert f"outside the theorem: {cost}" in text
        assert ">Holds<" not in text


def test_a_bound_above_the_trivial_one_is_not_shown():
    table = {"time": [1, 2], "y": [0.0, 0.0], "a": [1.0, 2.0], "b": [2.0, 1.0]}
    result = hr.combine(table, method="squint")
    assert (result.certificate["theorem"] > result.certificate["trivial"]).all()
    assert not result.certificate["informative"].any()
    assert "below the trivial bound in 0." in words(result.summary())
    for theorem in result.certificate["theorem"]:
        assert f"{theorem:.4g}" not in result.summary()
    assert "bound" not in [trace.name for trace in result.plot("regret").data]


def test_no_theorem_is_said_to_hold_against_an_expert_of_prior_zero():
    result = hr.combine(TABLE, prior={"a": 0})
    assert result.certificate["holds"].to_list() == [False, True, True] * 2
    assert "holds in 4 of 6 comparisons" in words(result.summary())


def test_rows_of_version_1_keep_their_theorem_through_a_save(tmp_path):
    job = hr.Combiner.load(STATES / "v1" / "combiner.json")
    lines = job.run(TABLE[LATE][:2].drop("y")).certificate
    # Version 1 certified this, with the two latest outcomes, which the new learner now takes.
    released = pl.Series([62.38, 62.71, 62.10, 161.05, 169.63, 162.83])
    assert (lines["theorem"] / released).is_between(0.7, 1.2).all()
    job.save(tmp_path / "state")
    saved, kept = (own.run(TABLE[LATE]) for own in (hr.Combiner.load(tmp_path / "state"), job))
    assert saved.certificate.equals(kept.certificate)
    assert saved.certificate["holds"].all()
