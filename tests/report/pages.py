"""Tables to report on, and a reader for the pages."""

import json
from datetime import date, timedelta
from html.parser import HTMLParser

import numpy as np
import polars as pl

MARKUP = ["<script>", "</script>", "<b>x</b>", "<!--<script>", "a&amp;b %{y} $x$"]


def panel(n=40, n_series=2, experts="abc", seed=0, asleep=0.0):
    rng, size = np.random.default_rng(seed), n * n_series
    y = 50 + 10 * rng.normal(size=size)
    days = pl.date_range(date(2024, 1, 1), date(2024, 1, 1) + timedelta(n - 1), eager=True)
    table = {
        "time": days.gather(np.arange(size) // n_series),
        "series": [f"s{i % n_series}" for i in range(size)],
        "y": y,
    }
    for k, name in enumerate(experts):
        forecast = y + (1 + k % 5) * rng.normal(0.3, 1, size)
        table[name] = np.where(rng.random(size) < asleep * (k > 0), np.nan, forecast)
    return pl.DataFrame(table, nan_to_null=True)


def with_intervals(table, experts="abc"):
    return table.with_columns(
        (pl.col(name) + sign * width * (0.2 + k)).alias(f"{name}-{side}-{level}")
        for k, name in enumerate(experts)
        for level, width in ((20, 0.25), (90, 1.6))
        for side, sign in (("lo", -1), ("hi", 1))
    )


def matches(n=300):
    rng = np.random.default_rng(0)
    chances = rng.dirichlet([2, 2, 2], n)
    table = {"time": np.arange(n), "y": [rng.choice(list("HDA"), p=p) for p in chances]}
    for name, power in (("sharp", 1), ("blunt", 0.3)):
        said = chances**power / (chances**power).sum(axis=1, keepdims=True)
        table |= {f"{name}:{label}": said[:, c] for c, label in enumerate("HDA")}
    return pl.DataFrame(table)


def marked_up():
    table = panel(experts=MARKUP).with_columns(pl.col("series").replace("s0", "<i>s</i>"))
    return table.with_columns(table[MARKUP[2]].clone().scatter(60, 1e7)).rename({"y": "<u>y</u>"})


class Read(HTMLParser):
    """What a page holds: its tags, its visible text, and its charts by section."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.sections, self.charts = [], [], [], {}
        self.text, self._open = "", None
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.attributes += [name for name, _ in attrs]
        self._open = dict(attrs).get("type", tag)
        if tag == "section":
            self.sections.append(dict(attrs)["id"])

    def handle_data(self, data):
        if self._open == "application/json":
            self.charts[self.sections[-1]] = json.loads(data)
        elif self._open not in ("script", "style"):
            self.text += data + "\n"

    def handle_endtag(self, tag):
        self._open = None


def report(result, folder):
    result.report(folder / "report.html")
    return Read((folder / "report.html").read_text(encoding="utf-8"))


def traces(figure):
    return {trace.name: trace for trace in figure.data if trace.showlegend is not False}
