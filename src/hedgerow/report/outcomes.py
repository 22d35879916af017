"""Forecasts against outcomes: over time for quantities, and as calibration for probabilities."""

from collections.abc import Mapping, Sequence

import numpy as np

from hedgerow.numerics.arrays import Floats
from hedgerow.report import charts
from hedgerow.report.charts import INK, Chart, Trace, Values
from hedgerow.report.page import Section

MOST_ROWS = 10_000  # In all the views of one chart together.
_FIRST_SHOWN = 150
_MOST_CLASSES = 10


def timeline(
    x: Values, traces: list[Trace], outcome: Floats, target: str, x_title: str = ""
) -> Chart:
    """Put the outcomes on top of `traces`. A long chart opens on its end, above a slider."""
    traces = [*traces, charts.dots("outcome", x, outcome, INK, 4.5)]
    across, up = charts.time_axis(x, x_title), charts.axis(target, zeroline=False)
    if len(x) <= 2 * _FIRST_SHOWN or x[-_FIRST_SHOWN] == x[-1]:
        return charts.figure(traces, across, up)
    start = x[-_FIRST_SHOWN].item()
    across["range"] = [start, x[-1].item()]
    across["rangeslider"] = {
        "range": [x[0].item(), x[-1].item()],
        "autorange": False,
        "thickness": 0.1,
        "bordercolor": charts.GREY,
        "borderwidth": 1,
        "yaxis": {"rangemode": "auto"},
    }
    recent = np.concatenate([trace["y"][trace["x"] >= start] for trace in traces])
    if len(recent := recent[np.isfinite(recent)]) and (spread := np.ptp(recent)):
        up["range"] = [float(recent.min() - spread / 20), float(recent.max() + spread / 20)]
    return charts.figure(traces, across, up | {"fixedrange": False}, height=420)


def over_time(views: Mapping[str, Chart], text: str, notes: Sequence[str]) -> Section:
    if any("rangeslider" in chart["layout"]["xaxis"] for chart in views.values()):
        text += " Drag the strip below the chart to see earlier times."
    return Section("Forecasts against outcomes", text, views, note=" ".join(filter(None, notes)))


def latest_only(shown: int, longest: int) -> str:
    return f"Only the latest {shown:,} rows of a series are drawn; the longest has {longest:,}." * (
        longest > shown
    )


def calibration(
    forecasts: Mapping[str, Floats], outcome: Floats, classes: Sequence[object], shades: list[str]
) -> Section | None:
    """`forecasts` are (rows, classes), and `outcome` a position; or, with no classes, 0 or 1."""
    if np.isnan(outcome).all():
        return None
    events = {"": outcome}
    if classes:
        events = {
            f"class {name}": np.where(np.isnan(outcome), np.nan, outcome == position)
            for position, name in enumerate(classes[:_MOST_CLASSES])
        }
    curves = {
        event: {name: (said[:, position], came) for name, said in forecasts.items()}
        for position, (event, came) in enumerate(events.items())
    }
    if classes and len(forecasts) == 1:
        together = {event: next(iter(curve.values())) for event, curve in curves.items()}
        curves, shades = {"": together}, list(charts.PALETTE)
    return Section(
        "Forecasts against outcomes",
        "Rows are grouped by the probability that was forecast. Where probabilities can be taken"
        " at face value, the points lie on the diagonal. Larger points stand for more rows.",
        {event: charts.calibration(curve, shades) for event, curve in curves.items()},
        note=f"The first {_MOST_CLASSES} of {len(classes):,} classes."
        * (len(classes) > _MOST_CLASSES),
    )
