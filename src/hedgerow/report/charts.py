"""Plotly figures as plain data, in one style. Every name goes through `label` on its way in."""

import html
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hedgerow.jobs.wording import short
from hedgerow.numerics.arrays import Floats, Ints

Chart = dict[str, Any]
Trace = dict[str, Any]
Values = NDArray[Any]

INK, OURS, GREY, ALARM = "#1c2420", "#0b7a53", "#7a847f", "#c2410c"
_GRID = "#e9ece9"
PALETTE = (
    *("#0072b2", "#e69f00", "#cc79a7", "#56b4e9", "#d55e00"),
    *("#6a51a3", "#8c6d31", "#a6b727", "#2ab7a9", "#8b1e3f"),
)
_FONT = "Inter, system-ui, -apple-system, Segoe UI, Roboto, sans-serif"
_LONGEST_LABEL = 40
_FEW_POINTS = 40
_CALIBRATION_BINS = 10


def _inert(text: str) -> str:
    """Plotly reads tags and entities in any text, %{...} in templates, and $...$ as TeX."""
    return html.escape(text, quote=False).replace("%", "&#37;").replace("$", "&#36;")


def label(name: object) -> str:
    return _inert(short(name, _LONGEST_LABEL))


def colour(number: int) -> str:
    return PALETTE[number % len(PALETTE)]


def tint(shade: str, opacity: float) -> str:
    red, green, blue = bytes.fromhex(shade[1:])
    return f"rgba({red},{green},{blue},{opacity})"


def on_axis(times: Floats, dated: bool) -> Values:
    """Dates must reach Plotly as text: it would shift numbers into the reader's time zone."""
    if not dated:
        return times
    return np.datetime_as_string(times.astype(np.int64).astype("datetime64[us]"), unit="auto")


def line(name: object, x: Values, y: Values, shade: str, dash: str = "solid", **more: Any) -> Trace:
    style = {"color": shade, "dash": dash, "width": 2.2 if shade == OURS else 1.5}
    return {
        "type": "scatter",
        "name": label(name),
        "x": x,
        "y": y,
        "mode": "lines+markers" if len(x) <= _FEW_POINTS else "lines",
        "line": style,
        "marker": {"color": shade, "size": 5},
    } | more


def dots(name: object, x: Values, y: Values, shade: str, size: float = 5, **more: Any) -> Trace:
    return line(name, x, y, shade, mode="markers", marker={"color": shade, "size": size}) | more


def band(name: str, x: Values, low: Floats, high: Floats, fill: str) -> list[Trace]:
    known = ~np.isnan(low + high)
    edge = {"mode": "lines", "line": {"width": 0}, "hoverinfo": "skip", "legendgroup": name}
    return [
        line(name, x[known], low[known], GREY, showlegend=False) | edge,
        line(name, x[known], high[known], GREY, fill="tonexty", fillcolor=fill) | edge,
    ]


def axis(title: str = "", **more: Any) -> dict[str, Any]:
    return {
        "title": {"text": _inert(title), "font": {"size": 12, "color": GREY}, "standoff": 10},
        "gridcolor": _GRID,
        "zerolinecolor": "#aab2ad",
        "automargin": True,
        "exponentformat": "power",
        "minexponent": 6,
        "separatethousands": True,
    } | more


def time_axis(x: Values, title: str = "", **more: Any) -> dict[str, Any]:
    style = {"showgrid": False, "zeroline": False, "linecolor": _GRID, "ticks": "outside"}
    if x.dtype.kind == "U":
        return axis(title, type="date", tickcolor=_GRID, **style) | more
    plain = {"separatethousands": False, "exponentformat": "none", "hoverformat": ".12~g"}
    return axis(title or "time", type="linear", tickcolor=_GRID, **style) | plain | more


def named_axis(names: Sequence[object]) -> dict[str, Any]:
    """List names downwards at 0, 1, ...; as categories, two shortened alike would merge."""
    ticks = {"tickvals": list(range(len(names))), "ticktext": [label(name) for name in names]}
    limits = [len(names) - 0.5, -0.5]
    return axis(showgrid=False, zeroline=False, range=limits, ticklabelstandoff=6) | ticks


def figure(traces: list[Trace], x: dict[str, Any], y: dict[str, Any], **more: Any) -> Chart:
    layout = {
        "template": {},
        "height": 360,
        "margin": {"l": 60, "r": 36, "t": 36, "b": 24},
        "font": {"family": _FONT, "size": 12, "color": INK},
        "paper_bgcolor": "white",
        "plot_bgcolor": "white",
        "showlegend": True,
        "legend": {"orientation": "h", "y": 1.02, "yanchor": "bottom", "traceorder": "normal"},
        "modebar": {"orientation": "v"},
        "hovermode": "x unified",
        "hoverlabel": {"namelength": -1},
        "xaxis": x,
        "yaxis": {"hoverformat": ",.5~g"} | y,
    }
    return {"data": traces, "layout": layout | more}


def titled(chart: Chart, title: str, note: str) -> Chart:
    """Give a chart the words that a page puts around it."""
    below = "<br>".join(map(_inert, textwrap.wrap(note, 120)))
    top = 96 + 16 * below.count("<br>") + 16 * bool(note)
    words = {"text": _inert(title), "subtitle": {"text": below}, "x": 0.01, "yanchor": "top"}
    layout = chart["layout"]
    height = layout["height"] + top
    changes = {"title": words | {"y": 1 - 24 / height}, "margin": layout["margin"] | {"t": top}}
    return chart | {"layout": layout | changes | {"height": height}}


def bars(names: Sequence[object], values: Floats, shades: list[str], x: dict[str, Any]) -> Chart:
    trace = {
        "type": "bar",
        "orientation": "h",
        "x": values,
        "y": np.arange(len(names)),
        "marker": {"color": shades},
        "hovertemplate": "%{x}<extra></extra>",
    }
    shape = {"height": 90 + 24 * len(names), "showlegend": False, "hovermode": "y"}
    return figure([trace], x, named_axis(names), **shape)


def diagonal(traces: list[Trace], x: str, y: str) -> Chart:
    """Draw shares that should be equal."""
    ends = np.array([0.0, 1.0])
    ideal = line("ideal", ends, ends, GREY, "dot", mode="lines", hoverinfo="skip")
    shares = {"range": [-0.02, 1.02], "tickformat": ".0%", "hoverformat": ".1%", "zeroline": False}
    return figure([*traces, ideal], axis(x, **shares), axis(y, **shares), hovermode="closest")


def calibration(curves: Mapping[str, tuple[Floats, Floats]], shades: Sequence[str]) -> Chart:
    """For each (probabilities, 0 or 1), draw how often the event came, in bins of equal width."""
    traces = []
    for (name, (said, came)), shade in zip(curves.items(), shades, strict=False):
        known = ~np.isnan(said + came)
        said, came = said[known], came[known]
        bins = np.clip(said * _CALIBRATION_BINS, 0, _CALIBRATION_BINS - 1).astype(np.int64)
        rows = np.bincount(bins)
        x, y = (np.bincount(bins, values)[rows > 0] / rows[rows > 0] for values in (said, came))
        rows = rows[rows > 0]
        marker = {"color": shade, "size": 4 + 12 * np.sqrt(rows / rows.max(initial=1))}
        hover = "said %{x}, came %{y}, in %{customdata:,} rows"
        traces.append(line(name, x, y, shade, marker=marker, customdata=rows, hovertemplate=hover))
    return diagonal(traces, "forecast probability", "how often it happened")


def under_bound(x: Values, regret: Floats, bound: Floats, x_title: str = "") -> Chart:
    """The bound is known only at the checkpoints, so nothing joins its points."""
    traces = [line("regret", x, regret, OURS)]
    if (finite := np.isfinite(bound)).any():
        traces.append(dots("bound", x[finite], bound[finite], ALARM))
    return figure(traces, time_axis(x, x_title), axis("total loss", rangemode="tozero"))


def final_bounds(names: Sequence[str], regret: Floats, bound: Floats) -> Chart:
    """For a run too short to have a course: each regret as a bar, and its bound as a dot."""
    chart, finite = bars(names, regret, [OURS] * len(names), axis("total loss")), np.isfinite(bound)
    chart["data"][0] |= {"name": "regret", "hovertemplate": "%{x:,.5~g}"}
    limits = dots("bound", bound[finite], np.flatnonzero(finite), ALARM, 9)
    chart["data"].append(limits | {"hovertemplate": "%{x:,.5~g}"})
    chart["layout"]["showlegend"] = True
    return chart


def evenly(n: int, most: int) -> Ints:
    """Choose up to `most` of n places at even steps, the last among them.

    >>> evenly(10, 3).tolist(), evenly(2, 5).tolist()
    ([3, 6, 9], [0, 1])
    """
    most = min(n, most)
    return (np.arange(1, most + 1) * n - 1) // max(most, 1)


def outline(path: Floats, most: int) -> Ints:
    """Choose up to `most` points of a path: its ends, and the extremes of each stretch."""
    known = np.flatnonzero(~np.isnan(path))
    if len(known) <= most:
        return known
    size = -(-len(known) // (most // 2 - 1))
    stretches = np.pad(path[known], (0, -len(known) % size), "edge").reshape(-1, size)
    starts = size * np.arange(len(stretches))
    extremes = starts + stretches.argmin(axis=1), starts + stretches.argmax(axis=1)
    kept: Ints = np.unique(np.concatenate([[0, len(known) - 1], *extremes]))
    return known[kept]
