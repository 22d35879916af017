"""What is drawn is true: each chart against a separate run, or a sum done by batch."""

from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from pages import matches, panel, traces, with_intervals

import hedgerow as hr
from hedgerow.report.charts import outline


def spiked():
    table = panel(asleep=0.2)
    return table.with_columns(
        table["a"].clone().scatter(30, 1e5), table["y"].clone().scatter(51, 1e5)
    )


def assert_certified(result, table, rival, **options):
    """Every few points, the chart must show the certificate of the table up to there."""
    drawn = traces(result.plot("regret", f"against {rival}"))
    times, dots = drawn["regret"].x, {}
    if "bound" in drawn:
        assert drawn["bound"].mode == "markers"
        dots = dict(zip(drawn["bound"].x, drawn["bound"].y, strict=True))
    for i in {*range(0, len(times), 7), len(times) - 1}:
        head = table.filter(pl.col("time") <= date.fromisoformat(times[i]))
        true = hr.combine(head, **options).certificate.filter(comparator=rival)
        regret, theorem, trivial = true["regret", "theorem", "trivial"].sum().row(0)
        assert drawn["regret"].y[i] == pytest.approx(regret, rel=1e-9)
        assert dots.get(times[i]) == (pytest.approx(theorem, 1e-9) if theorem < trivial else None)
    assert times[-1] == str(table["time"].max())


@pytest.mark.parametrize(
    "options",
    [{}, {"delay": 3}, {"block": "7d", "loss": "absolute"}, {"method": "squint", "delay": 2}],
    ids=str,
)
def test_each_bound_is_the_certificate_of_the_rows_so_far(options):
    table = spiked()
    result = hr.combine(table, **options)
    assert result.counts["flagged"] == (0 if "method" in options else 2)
    for rival in "ab":
        assert_certified(result, table, rival, **options)


def test_a_wild_outcome_that_the_delay_still_holds_back_is_certified_too():
    table = panel()
    table = table.with_columns(table["y"].clone().scatter(len(table) - 2, 1e5))
    result = hr.combine(table, delay=3)
    assert result.counts["flagged"] == 1
    assert_certified(result, table, "a", delay=3)


def test_the_bounds_of_a_quantile_grid_allow_for_sorting():
    table = with_intervals(panel(n=25)).drop("a", "b", "c")
    result = hr.combine(table)
    assert result.counts["reordered"]
    assert_certified(result, table, "a")


def test_a_daily_jobs_bounds_go_on_from_its_state():
    table, job = spiked(), hr.Combiner(delay=2)
    job.run(table[:20])
    assert_certified(job.run(table[20:]), table, "a", delay=2)


def test_a_method_without_a_theorem_gets_no_bound():
    result = hr.combine(panel(), prior={"c": 0}, method="squint")
    assert list(traces(result.plot("regret", "against c"))) == ["regret"]


@pytest.mark.parametrize("method", ["auto", "mlpoly"])
def test_losses_are_running_sums_on_each_experts_rows(method):
    table = spiked()
    result = hr.combine(table, method=method)
    ours = (result.forecasts["forecast"] - table["y"]) ** 2
    drawn = traces(result.plot("losses"))
    rivals = {name: table[name] for name in "abc"}
    for name, forecast in (rivals | {"plain mean": table["a", "b", "c"].mean_horizontal()}).items():
        extra = ((forecast - table["y"]) ** 2 - ours).fill_null(0).cum_sum()[1::2]
        assert_allclose(np.nan_to_num(drawn[name].y), extra, rtol=1e-7, atol=1e-6)


def test_forecasts_and_weights_are_the_results_own_in_any_row_order():
    table = panel(asleep=0.2).sample(fraction=1.0, shuffle=True, seed=0)
    result = hr.combine(table)
    own = result.forecasts.join(result.weights, ["series", "time"])
    own = own.filter(series="s1").sort("time")
    drawn, weights = traces(result.plot(view="s1")), traces(result.plot("weights", "s1"))
    assert list(drawn["combined"].x) == own["time"].cast(pl.String).to_list()
    assert_allclose(drawn["combined"].y, own["forecast"])
    assert_allclose(drawn["outcome"].y, own["y"])
    for name in "abc":
        assert_allclose(weights[name].customdata, own[name], atol=1e-12)


def test_a_wild_value_is_drawn_but_does_not_set_the_scale():
    figure = hr.combine(spiked()).plot(view="s1")
    assert max(traces(figure)["outcome"].y) == 1e5
    assert figure.layout.yaxis.range[1] < 200
    assert "off the chart" in figure.layout.xaxis.title.text
    assert hr.combine(panel()).plot().layout.yaxis.range is None


def test_a_daily_job_draws_the_rows_and_intervals_that_it_remembers():
    table, job = with_intervals(panel(n=12, n_series=1)), hr.Combiner()
    job.run(table[:11])
    drawn = traces(job.run(table[11:].with_columns(y=None)).plot())
    whole = hr.combine(table).forecasts
    assert_allclose(drawn["combined"].y, whole["forecast"])
    assert_allclose(drawn["quantiles 0.05 to 0.95"].y, whole["forecast-hi-90"])


def test_a_gap_in_time_stays_blank_in_the_grid_of_weights():
    table = panel(n_series=1, experts="abcdefghijkl")
    [grid] = hr.combine(pl.concat([table[:10], table[30:]])).plot("weights").data
    blank = np.flatnonzero(np.isnan(grid.z).all(axis=0))
    assert [(grid.x[i], grid.x[i + 1]) for i in blank] == [("2024-01-11", "2024-01-31")]


def test_times_with_a_zone_are_drawn_on_their_own_clock():
    hours = [datetime(2024, 10, 26, 22) + timedelta(hours=h) for h in range(6)]
    times = pl.Series(hours).dt.replace_time_zone("UTC").dt.convert_time_zone("Europe/Paris")
    drawn = traces(hr.combine(panel(n=6, n_series=1).with_columns(time=times)).plot())
    assert [x[11:13] for x in drawn["outcome"].x[1:]] == ["01", "02", "02", "03", "04"]


def test_calibration_counts_each_class():
    table = matches()
    result = hr.combine(table, loss="brier")
    for label in "HDA":
        said = result.forecasts[f"forecast:{label}"]
        rows = pl.DataFrame({"bin": (10 * said).floor(), "said": said, "came": table["y"] == label})
        means = rows.group_by("bin").mean().sort("bin")
        drawn = traces(result.plot())[f"class {label}"]
        assert_allclose([drawn.x, drawn.y], [means["said"], means["came"]])


def test_evidence_is_drawn_with_its_threshold():
    table = panel(n=200)
    result = hr.compare(table, "a", "c", alpha=0.01)
    drawn = traces(result.plot())
    assert_allclose(drawn["e-value"].y, result.evidence["e_value"])
    assert list(drawn["threshold, 100"].y) == [100, 100]
    gap = traces(result.plot("losses"))["c"].y[-1]
    assert gap == pytest.approx(-result.mean_difference * len(table))


def test_rivals_are_measured_on_the_rows_that_they_share():
    result = hr.audit(panel(n=100, asleep=0.4), "b")
    drawn = traces(result.plot("losses"))
    for name, gain, rows in result.challengers["challenger", "mean_difference", "rows"].rows():
        assert drawn[name].y[-1] == pytest.approx(-gain * rows)


@pytest.mark.parametrize("n", [51, 1000, 12_345])
def test_thinning_keeps_the_ends_and_a_brief_crossing(n):
    path = np.random.default_rng(n).normal(size=n)
    path[0], path[n // 3] = np.nan, 99
    kept = outline(path, 50)
    assert len(kept) <= 50
    assert {1, n // 3, int(np.nanargmin(path)), n - 1} <= set(kept.tolist())


def test_a_wrong_name_lists_the_choices():
    result = hr.combine(panel())
    with pytest.raises(hr.InputError, match="did you mean 'weights'"):
        result.plot("weight")
    with pytest.raises(hr.InputError, match="'s0', 's1'"):
        result.plot(view="north")
    with pytest.raises(hr.InputError, match="nothing to plot"):
        hr.Combiner().run(panel(n=1).drop("y")).plot()


def test_the_bands_and_the_errors_by_horizon_are_the_results_own():
    table = pl.concat(panel().with_columns(issued=pl.col("time") - timedelta(h)) for h in (1, 2))
    result = hr.combine(table, level=[80, 95])
    own = result.forecasts.filter(pl.col("time") - pl.col("issued") == timedelta(1), series="s1")
    bands = [trace for trace in result.plot(view="s1, horizon 1d").data if "interval" in trace.name]
    for trace, end in zip(bands, ["lo-95", "hi-95", "lo-80", "hi-80"], strict=True):
        assert_allclose(trace.y, own[f"forecast-{end}"])
    errors = (result.forecasts["forecast"] - table["y"]).abs().to_numpy().reshape(2, -1)
    assert_allclose(traces(result.plot("windows", "by horizon"))["combined"].y, errors.mean(axis=1))
