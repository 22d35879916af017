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
_FAR = 10  # Times the spread of all but the outermost values.


def _in_line(values: Floats) -> Floats:
    """Drop the few values, such as typing errors, that would flatten all the others."""
    low, high = np.quantile(values, [0.03, 0.97], method="nearest")
    reach = _FAR * (high - low) or np.inf
    return np.compress((values >= low - reach) & (values <= high + reach), values)


def timeline(x: Values, traces: list[Trace], outcome: Floats, target: str) -> Chart:
    """Put the outcomes on top of `traces`. A long chart opens on its end, above a slider."""
    traces = [*traces, charts.dots("outcome", x, outcome, INK, 4.5)]
    across, up = charts.time_axis(x), charts.axis(target, zeroline=False, fixedrange=False)
    sliding = len(x) > 2 * _FIRST_SHOWN and x[-_FIRST_SHOWN] != x[-1]
    start = x[-_FIRST_SHOWN].item() if sliding else min(x.tolist())
    if sliding:
        across["range"] = [start, x[-1].item()]
        across["rangeslider"] = {
            "range": [x[0].item(), x[-1].item()],
            "autorange": False,
            "thickness": 0.1,
            "bordercolor": charts.GREY,
            "borderwidth": 1,
            "yaxis": {"rangemode": "auto"},
        }
    shown = np.concatenate([trace["y"][trace["x"] >= start] for trace in traces])
    shown = shown[np.isfinite(shown)]
    kept = _in_line(shown) if len(shown) else shown
    if len(kept) < len(shown):
        across["title"]["text"] = "Values far out of line are off the chart; Autoscale shows them."
    if len(kept) and (sliding or len(kept) < len(shown)) and (margin := float(np.ptp(kept)) / 20):
        up["range"] = [float(kept.min()) - margin, float(kept.max()) + margin]
    return charts.figure(traces, across, up, height=420 if sliding else 360)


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
