"""The charts of `combine` that follow single series: their forecasts, and the weights."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hedgerow.combining.figures import Figures
from hedgerow.combining.intervals.levels import end_levels
from hedgerow.combining.memory import nearest_tracks
from hedgerow.experts.tally import OURS as OUR_LOSS
from hedgerow.jobs.wording import short
from hedgerow.losses import PROBABILITY_LOSSES
from hedgerow.numerics.arrays import Floats, Ints, concatenate, take
from hedgerow.report import charts, outcomes
from hedgerow.report.charts import GREY, OURS, Chart
from hedgerow.report.page import Section, applying
from hedgerow.report.replay import Replay, spans_time
from hedgerow.tables.forecast_table import Level
from hedgerow.tables.times import CLOCK, INSTANT

MOST_TRACKS = 12
_MOST_WEIGHTS = 1_000_000  # Rows times experts, in the sample that stands for all series.
_MOST_PERIODS = 120
_MOST_STACKED = len(charts.PALETTE)
_MOST_IN_GRID = 25


class ChartRows(NamedTuple):
    track: Ints
    time: Floats  # See `tables.times`.
    outcome: Floats
    forecast: Floats
    ends: Floats  # Of our own intervals.
    row: Ints  # In the table; -1 for a row that the saved state remembers.


def track_names(figures: Figures, tracks: Ints) -> list[str]:
    keys = figures.track_keys[tracks]
    horizons = keys["horizon"] if "horizon" in keys.columns else [None] * len(keys)
    return [
        ", ".join([str(series)] * (series is not None) + [f"horizon {ahead}"] * bool(ahead))
        for series, ahead in zip(keys["series"], horizons, strict=True)
    ]


def _chart_rows(figures: Figures) -> ChartRows:
    """Return the table's rows, after the earlier ones that a daily job still remembers."""
    output, ledger = figures.output, figures.output.after.ledger
    row = np.flatnonzero(output.answer >= 0)
    place, to_play = output.answer[row], output.to_play
    time, forecast = figures.table.keys.time[row], output.forecast[row, 0]
    issued = forecast, output.ends[place]
    fed = ChartRows(to_play.track[place], time, to_play.outcome[place], *issued, row)
    if not figures.resumed:
        return fed
    rows, tracks = ledger.rows, output.after.tracks
    track = nearest_tracks(tracks, rows, ledger.shape)
    first = np.full(len(tracks.series), np.inf)
    np.minimum.at(first, fed.track, time[:, INSTANT])
    issued = rows.forecast[:, 0], rows.ends
    kept = ChartRows(track, rows.time, rows.outcome, *issued, np.full(len(track), -1))
    return concatenate(take(kept, rows.time[:, INSTANT] < first[track]), fed)


def _of_track(rows: ChartRows, track: int) -> Ints:
    own = np.flatnonzero(rows.track == track)
    return own[np.argsort(rows.time[own, INSTANT], kind="stable")]


def _sample(rows: Ints, most: int) -> Ints:
    """At random, since even steps could keep hitting one series or one hour of the day."""
    return rows if len(rows) <= most else np.random.default_rng(0).choice(rows, most, replace=False)


class TrackCharts:
    """`lead` is the point forecast, or else the level nearest the median."""

    def __init__(self, levels: dict[Level, Figures], asked: Sequence[float]) -> None:
        self._levels, self._ends = levels, end_levels(asked)
        self._grid = sorted({*self._ends, *filter(None, levels)})
        self.level = min(levels, key=lambda level: -1 if level is None else abs(level - 0.5))
        self.lead = levels[self.level]
        self.dated = self.lead.table.keys.kind != "numbers"
        self._name = "combined" if self.level is None else f"combined, level {self.level:g}"

    @cached_property
    def _rows(self) -> ChartRows:
        return _chart_rows(self.lead)

    @cached_property
    def _active(self) -> Ints:
        return np.flatnonzero(np.bincount(self._rows.track[~np.isnan(self._rows.forecast)]))

    @cached_property
    def _chosen(self) -> dict[str, Ints]:
        """Return the tracks in the menus, each with its places in `_rows`."""
        tracks, losses = self._active, self.lead.current.tally.totals[:, OUR_LOSS]
        tracks = tracks[np.argsort(-losses[tracks], kind="stable")[:MOST_TRACKS]]
        tracks = tracks if len(self._active) > MOST_TRACKS else np.sort(tracks)
        names = track_names(self.lead, tracks)
        return {name: _of_track(self._rows, t) for name, t in zip(names, tracks, strict=True)}

    def _left_out(self) -> str:
        n, noun = (
            len(self._active),
            "series and horizons" if self.lead.table.layout.issued else "series",
        )
        text = f"The menu has the {MOST_TRACKS} of {n:,} {noun} with the largest total loss."
        return text * (n > MOST_TRACKS)

    def _intervals(self) -> list[tuple[float, float]]:
        """Return the widest interval of the grid and, if there is one, an inner one."""
        pairs = list(zip(self._grid[: len(self._grid) // 2], self._grid[::-1], strict=False))
        inner = sorted(pairs[1:], key=lambda pair: abs(pair[1] - pair[0] - 0.5))
        return pairs[:1] + inner[:1]

    @cached_property
    def _quantiles(self) -> dict[float, Floats]:
        """Return the limits of the intervals, for each of `_rows`."""
        limits = dict(zip(self._ends, self._rows.ends.T, strict=True))
        for level in {level for pair in self._intervals() for level in pair} - limits.keys():
            figures, lead = self._levels[level], self._rows
            own = _chart_rows(figures)
            if np.array_equal(own.time, lead.time) and np.array_equal(own.track, lead.track):
                limits[level] = own.forecast
            else:  # The level joined a daily job later, and remembers other rows.
                limits[level] = np.append(figures.output.forecast[:, 0], np.nan)[lead.row]
        return limits

    def _timeline(self, places: Ints) -> Chart:
        rows = take(self._rows, places)
        x, table = charts.on_axis(rows.time[:, CLOCK], self.dated), self.lead.table
        traces: list[charts.Trace] = []
        for low, high in self._intervals():
            limits = self._quantiles[low][places], self._quantiles[high][places]
            name = f"quantiles {low:g} to {high:g}"
            if {low, high} <= set(self._ends) and abs(low + high - 1) < 1e-9:
                name = f"{100 * (high - low):.8g}% interval"
            traces += charts.band(name, x, *limits, charts.tint(OURS, 0.12 + 0.06 * len(traces)))
        if not traces and (fed := rows.row >= 0).sum() > 1:
            advice = table.advice[rows.row[fed], 0]
            limits = np.fmin.reduce(advice, axis=1), np.fmax.reduce(advice, axis=1)
            traces += charts.band("range of the experts", x[fed], *limits, charts.tint(GREY, 0.22))
        traces.append(charts.line(self._name, x, rows.forecast, OURS))
        return outcomes.timeline(x, traces, rows.outcome, short(table.target.name))

    def forecasts(self, loss: str) -> Section | None:
        table, output = self.lead.table, self.lead.output
        if table.classes or loss in PROBABILITY_LOSSES:
            outcome = np.append(output.to_play.outcome, np.nan)[output.answer]
            outcome[np.isnan(output.forecast[:, 0])] = np.nan
            return outcomes.calibration(
                {"combined": output.forecast}, outcome, table.classes, [OURS]
            )
        longest = max(map(len, self._chosen.values()), default=0)
        if longest < 2:
            return None
        most = outcomes.MOST_ROWS // len(self._chosen)
        views = {name: self._timeline(places[-most:]) for name, places in self._chosen.items()}
        text = "Each forecast was made before its outcome was known."
        notes = [self._left_out(), outcomes.latest_only(most, longest)]
        if len(self._grid) > 2 * len(self._intervals()) + 1:
            notes.append("The bands show only some of the quantile levels.")
        return outcomes.over_time(views, text, notes)

    @cached_property
    def _weighed(self) -> tuple[dict[str, Ints], bool]:
        """Return the cells behind each view of the weights, and whether they are a sample."""
        output, most = self.lead.output, max(_MOST_WEIGHTS // len(self.lead.experts), 1000)
        cells = np.append(output.cells, -1)

        def forecast(rows: ChartRows) -> Ints:
            own: Ints = cells[rows.row[~np.isnan(rows.forecast)]]
            return own[own >= 0]

        everything = forecast(self._rows)
        views = {"all series": _sample(everything, most)}
        sampled = len(everything) > most
        if len(self._active) > 1:
            for name, places in self._chosen.items():
                name += " (one series)" * (name in views)
                views[name] = _sample(forecast(take(self._rows, places)), most // 4)
                sampled |= len(views[name]) == most // 4
        return views, sampled

    @cached_property
    def _cells(self) -> Ints:
        return np.flatnonzero(np.bincount(np.concatenate(list(self._weighed[0].values()))))

    @cached_property
    def replay(self) -> Replay:
        return Replay(self.lead, self._cells)

    def _periods(self, cells: Ints) -> tuple[Floats, Floats]:
        """Average the weights within periods. An expert asleep throughout one has NaN."""
        batch = self.lead.output.batch
        cells = cells[np.argsort(batch.times.time[cells], kind="stable")]
        firsts = np.unique(batch.times.time[cells], return_index=True)[1]
        starts = firsts[:: -(-len(firsts) // _MOST_PERIODS)]
        weights = self.replay.weights[np.searchsorted(self._cells, cells)]
        means = np.add.reduceat(weights, starts) / np.diff(starts, append=len(cells))[:, None]
        awake = np.logical_or.reduceat(~np.isnan(batch.advice[cells, 0]), starts)
        times = (batch.clock if self.dated else batch.times.time)[cells[starts]]
        return times, np.where(awake, means, np.nan)

    def weights(self, colours: dict[str, str]) -> Section | None:
        (cells, sampled), experts = self._weighed, self.lead.table.experts
        if len(experts) < 2 or not spans_time(self.lead.output, self._cells):
            return None
        periods = {
            name: self._periods(own)
            for name, own in cells.items()
            if spans_time(self.lead.output, own)
        }
        if not periods:
            return None
        times = len(np.unique(self.lead.output.batch.times.time[self._cells]))
        text = "The share that each expert had in the combined forecast."
        if len(experts) <= _MOST_STACKED:
            views = {
                name: _stack(charts.on_axis(at, self.dated), weights, experts, colours)
                for name, (at, weights) in periods.items()
            }
        else:
            views = {name: _grid(*own, experts, self.dated) for name, own in periods.items()}
            text += " Darker is more, and a blank means that the expert gave no forecast."
        if any((weights < -0.01).any() for _, weights in periods.values()):
            text += " A weight below zero uses an expert to correct the others."
        notes = {
            f"These are the weights of level {self.level}.": self.level is not None,
            f"Times are averaged in up to {_MOST_PERIODS} periods.": times > _MOST_PERIODS,
            "The averages are over a random sample of the rows.": sampled,
            f"The {_MOST_IN_GRID} of {len(experts):,} experts with the most weight are drawn.": (
                len(experts) > _MOST_IN_GRID
            ),
            self._left_out(): len(self._active) > MOST_TRACKS,
        }
        return Section("Weights over time", text, views, note=applying(notes))


def _stack(x: charts.Values, weights: Floats, experts: list[str], colours: dict[str, str]) -> Chart:
    weights, traces = np.nan_to_num(weights), []
    for k in np.argsort(-weights.sum(axis=0), kind="stable"):
        shade, own = colours.get(experts[k], GREY), weights[:, k]
        trace = charts.line(experts[k], x, own, shade, legendgroup=str(k))
        area = trace | {"mode": "lines", "line": {"width": 0}, "fillcolor": charts.tint(shade, 0.8)}
        hover = {"customdata": own, "hovertemplate": "%{customdata:.1%}"}
        traces.append(area | hover | {"y": own.clip(0), "stackgroup": "above"})
        if (own < 0).any():
            below = {"stackgroup": "below", "showlegend": False, "hoverinfo": "skip"}
            traces.append(area | below | {"y": np.minimum(own, 0)})
    shares = charts.axis("weight", tickformat=".0%", hoverformat=".1%")
    return charts.figure(traces, charts.time_axis(x), shares)


def _grid(times: Floats, weights: Floats, experts: list[str], dated: bool) -> Chart:
    """A period's cell reaches to the next one's start, but not across a gap in the data."""
    times = np.maximum.accumulate(times)  # A wall clock goes back once a year.
    usual = np.median(np.diff(times))
    gaps = np.flatnonzero(np.diff(times) > 4 * usual) + 1
    edges = np.append(np.insert(times, gaps, times[gaps - 1] + usual), times[-1] + usual)
    x, weights = charts.on_axis(edges, dated), np.insert(weights, gaps, np.nan, axis=0)
    heaviest = np.argsort(-np.nansum(np.abs(weights), axis=0), kind="stable")[:_MOST_IN_GRID]
    shown = weights[:, heaviest].T
    top = float(np.quantile(np.abs(shown[~np.isnan(shown)]), 0.99))
    negative = bool((shown < -top / 20).any())
    shades = [charts.ALARM] * negative + ["#eef3ef", "#075238"]
    trace = {
        "type": "heatmap",
        "x": x,
        "z": shown,
        "zmin": -top * negative,
        "zmax": top,
        "ygap": 2,
        "colorscale": [[i / (len(shades) - 1), shade] for i, shade in enumerate(shades)],
        "colorbar": {"thickness": 10, "outlinewidth": 0, "tickformat": ".1~%"},
        "hoverongaps": False,
        "hovertemplate": "%{y}<br>%{x}: %{z:.1%}<extra></extra>",
    }
    names = charts.named_axis([experts[k] for k in heaviest])
    shape = {"height": 90 + 17 * len(heaviest), "showlegend": False, "hovermode": "closest"}
    return charts.figure([trace], charts.time_axis(x), names, modebar={}, **shape)
