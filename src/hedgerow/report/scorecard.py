"""The sections of `combine`'s page on its scorecard and its intervals."""

from functools import partial

import numpy as np
import polars as pl

from hedgerow.combining.run import CombineRun
from hedgerow.combining.scorecard import wording
from hedgerow.combining.scorecard.scored import MEAN, OURS, model_name
from hedgerow.combining.totals import Digest
from hedgerow.report import charts
from hedgerow.report.page import Section, tabulated
from hedgerow.tables.times import INSTANT

_MOST_EXPERTS, _MOST_POINTS = 3, 120
_MOST_GROUPS = 200_000  # Series times experts times levels.


def scores(digest: Digest) -> Section | None:
    table = digest.scores
    if not len(table) or not digest.has_quantities:
        return None
    measures = wording.main_measures(table, 2)
    names = [wording.measure_name(name) for name in measures]
    formats = {
        shown: partial(wording.measure_text, name)
        for name, shown in zip(measures, names, strict=True)
    }
    hardest = [model_name(own.name) for own in wording.headline(digest).experts]
    place = pl.col("model").replace_strict(hardest, range(len(hardest)), default=-1)
    table = table.sort(place, maintain_order=True).select("model", "rows", *measures)
    table.columns = ["forecast", "rows", *names]
    text = (
        "Each forecast is scored on its own rows. Bias is forecast minus outcome. MASE and RMSSE"
        " divide by the earlier changes of each series' outcome, and are averaged over the series."
    )
    text += " WIS is the weighted interval score." * ("wis" in measures)
    text += " These are the rows whose outcomes came in this run." * digest.resumed
    return Section("Scorecard", text, table=tabulated(table, 1, formats, names))


def intervals(digest: Digest) -> Section | None:
    if not len(shares := digest.coverage):
        return None
    percent = "{:.1%}".format
    formats = {"level": "{:g}%".format, "coverage": percent, "guaranteed": percent}
    text = (
        "The share of outcomes inside each interval, beside the least share that the bound on"
        " misses allows for this run. The bound holds for any outcomes, so short series have none."
    )
    return Section("Coverage of the intervals", text, table=tabulated(shares, formats=formats))


def _split_chart(run: CombineRun, split: str, colours: dict[str, str]) -> charts.Chart | None:
    table = run.scores_by([split], 1)
    measure = "mae" if table["mae"].count() else "wis"
    keys = table[split].unique(maintain_order=True)
    if not 1 < len(keys) <= _MOST_POINTS or measure not in table.columns:
        return None
    across = charts.axis(split, type="category")
    if split == "window":
        dated = keys.dtype.is_temporal()
        moments = keys.cast(pl.Datetime("us")).dt.replace_time_zone(None) if dated else keys
        x = charts.on_axis(moments.cast(float).to_numpy(), dated)
        across = charts.time_axis(x, "time of issue")
    else:
        x = np.array([charts.label(key) for key in keys])
    experts = [own.name for own in wording.headline(run.digest).experts[:_MOST_EXPERTS]]
    shades = {OURS: charts.OURS, MEAN: charts.INK}
    shades |= {model_name(name): colours.get(name, charts.GREY) for name in experts}
    traces = []
    for model, shade in shades.items():
        own = keys.to_frame().join(table.filter(model=model), split, "left", maintain_order="left")
        traces.append(charts.line(model, x, own[measure].to_numpy(), shade))
    return charts.figure(traces, across, charts.axis(measure.upper(), rangemode="tozero"))


def splits(run: CombineRun, colours: dict[str, str]) -> Section | None:
    """Chart the error by window and by horizon, for a table that has them."""
    digest = run.digest
    if not (run.first.table.layout.issued and len(digest.scores) and digest.has_quantities):
        return None
    if digest.n_series * len(run.experts) * len(run.figures) > _MOST_GROUPS:
        return None
    few = pl.Series(run.first.table.keys.issued[:, INSTANT]).n_unique() <= _MOST_POINTS
    views = {f"by {own}": _split_chart(run, own, colours) for own in ["window"] * few + ["horizon"]}
    drawn = {name: chart for name, chart in views.items() if chart}
    text = "The mean error over all series. In the first window the combination had no outcomes."
    return Section("Errors by window and horizon", text, drawn) if drawn else None
