"""The pages of `compare`, `audit` and `shortlist`."""

import math

import numpy as np

from hedgerow.comparing import Audit, Comparison, Shortlist, claims
from hedgerow.comparing.question import ACCURACY
from hedgerow.comparing.result import Verdict
from hedgerow.evidence.process import e_values
from hedgerow.jobs.wording import number, plural, short
from hedgerow.losses import PROBABILITY_LOSSES
from hedgerow.numerics.arrays import Floats
from hedgerow.report import charts, outcomes
from hedgerow.report.charts import INK, OURS
from hedgerow.report.page import Page, Section, Tile, tabulated
from hedgerow.report.tracks import MOST_TRACKS
from hedgerow.tables.times import CLOCK, INSTANT

_MOST_POINTS = 1500
_MOST_LINES = 8
_MOST_FORECASTS = 3
_DECADES = 30  # Above the threshold and below 1, shared among the lines of evidence.


def _heading(result: Verdict) -> str:
    return "Scores" if result.scores else "Losses"


def _chance(result: Verdict) -> str:
    return f"{'at most' if result.exact else 'about'} {100 * result.alpha:.10g}%"


class _Charts:
    def __init__(self, result: Verdict, ranked: list[str]) -> None:
        """The first of `ranked` is the model that the others are measured against."""
        self.result, self.record, self.ranked = result, result.digest.record, ranked
        self.colours = {name: charts.colour(i) for i, name in enumerate(ranked)}
        self.place = {name: i for i, name in enumerate(self.record.models)}
        self.dated = self.record.table.keys.kind != "numbers"

    def _paths(
        self, times: Floats, paths: dict[str, Floats], colours: dict[str, str], text: str
    ) -> tuple[list[charts.Trace], dict[str, object], str]:
        """Return lines, their time axis, and a note that adds to `text` what was thinned."""
        traces = []
        for name, path in paths.items():
            kept = charts.outline(path, _MOST_POINTS)
            x = charts.on_axis(times[kept], self.dated)
            traces.append(charts.line(name, x, path[kept], colours[name]))
        if len(times) > _MOST_POINTS:
            text += f" Of {len(times):,} times, the highs and lows of each stretch are drawn."
        return traces, charts.time_axis(charts.on_axis(times[:1], self.dated)), text.strip()

    def evidence(self) -> Section | None:
        result, logarithms = self.result, self.record.evidence()
        times = self.record.times(CLOCK)[: logarithms.shape[1]]
        if not len(times):
            return None
        threshold, note = result.threshold, ""
        if isinstance(result, Shortlist):
            half = min(len(result.models), max(_MOST_LINES // 2, _MOST_LINES - len(result.removed)))
            names = [*result.models[:half], *result.removed][:_MOST_LINES]
            paths = {name: e_values(logarithms[self.place[name]]) for name in names}
            colours = {name: charts.colour(i) for i, name in enumerate(names)}
            text = "Each line is the evidence that a model is beaten by some other."
            if len(names) < len(self.ranked):
                note = f"{len(names)} of {len(self.ranked):,} models: the best that are kept, and"
                note += " the best that are removed."
        else:
            colours = {"e-value": OURS}
            paths = {"e-value": e_values(logarithms.max(axis=0))}
            text = f"The null is that {result.null} The e-value is the evidence against it."
        text += (
            f" A finding holds while it is at {threshold:g} or more. The chance that it ever is so"
            f" while the null is true is {_chance(result)}, however often you look."
        )
        traces, across, note = self._paths(times, paths, colours, note)
        ends = charts.on_axis(times[[0, -1]], self.dated)
        name, height = f"threshold, {threshold:g}", np.full(2, threshold)
        traces.append(charts.line(name, ends, height, INK, "dash", mode="lines"))
        drawn = np.log10(np.concatenate([[1.0], *(trace["y"] for trace in traces)]).clip(1e-300))
        reach = max(_DECADES // len(paths), 5)
        low, high = max(drawn.min(), -reach), min(drawn.max(), math.log10(threshold) + reach)
        if low > drawn.min() or high < drawn.max():
            note += " The chart is cut off to keep the threshold in view; Autoscale shows it all."
        limits = [float(low - 0.2), float(high + 0.2)]
        up = charts.axis("e-value", type="log", range=limits, hoverformat=".3~g", minexponent=3)
        up |= {"dtick": 1} if high - low < 6 else {}
        chart = charts.figure(traces, across, up)
        return Section("Evidence over time", text, {"": chart}, note=note.strip())

    def losses(self) -> Section | None:
        record, place, times = self.record, self.place, self.record.times(CLOCK)
        if len(times) < 2 or len(self.ranked) < 2:
            return None
        reference, *rivals = self.ranked
        paths = {
            name: record.running(
                s.loss[place[name]] - s.loss[place[reference]] for s in record.paths
            )
            for name in rivals[: _MOST_LINES - 1]
        }
        note = f"The first {len(paths)} of {len(rivals):,} rivals." * (len(paths) < len(rivals))
        if self.record.before.models.rows.any():
            note += " Only the rows of this run are counted."
        traces, across, note = self._paths(times, paths, self.colours, note)
        name = short(reference)
        more, label = "more each rival has lost", f"total loss, minus that of {name}"
        if self.result.scores:
            more, label = "less each rival has scored", f"total score of {name}, minus the rival's"
        text = (
            f"How much {more} than {name!r}, on the rows that both have."
            " Where a line falls, the rival is doing better."
        )
        up = charts.axis(label, rangemode="tozero")
        chart = charts.figure(traces, across, up)
        return Section(f"{_heading(self.result)} over time", text, {"": chart}, note=note)

    def forecasts(self) -> Section | None:
        table = self.record.table
        if self.result.scores or self.result.loss == ACCURACY:
            return None
        names = [name for name in self.ranked if name in table.experts][:_MOST_FORECASTS]
        advice = {name: table.advice[:, :, table.experts.index(name)] for name in names}
        few = f"The first {len(names)} of {len(self.ranked):,} models."
        notes = [few * (len(names) < len(self.ranked))]
        if table.classes or self.result.loss in PROBABILITY_LOSSES:
            shades = [self.colours[name] for name in names]
            section = outcomes.calibration(advice, table.outcome, table.classes, shades)
            return section and section._replace(note=f"{notes[0]} {section.note}".strip())
        sizes = np.bincount(table.keys.series)
        if sizes.max(initial=0) < 2 or not names:
            return None
        chosen = np.argsort(-sizes, kind="stable")[:MOST_TRACKS]
        most, views = outcomes.MOST_ROWS // len(chosen), {}
        for series in chosen:
            rows = np.flatnonzero(table.keys.series == series)
            rows = rows[np.argsort(table.keys.time[rows, INSTANT], kind="stable")][-most:]
            x = charts.on_axis(table.keys.time[rows, CLOCK], self.dated)
            draw = charts.line if len(np.unique(x)) == len(x) else charts.dots
            traces = [draw(name, x, advice[name][rows, 0], self.colours[name]) for name in names]
            chart = outcomes.timeline(x, traces, table.outcome[rows], short(table.target.name))
            views[table.keys.series_labels[int(series)]] = chart
        longest = f"The menu has the {len(chosen)} longest of {len(sizes):,} series."
        notes += [
            longest * (len(chosen) < len(sizes)),
            outcomes.latest_only(most, int(sizes.max())),
        ]
        level = "" if self.record.level is None else f", at level {self.record.level:g}"
        return outcomes.over_time(views, f"The forecasts that were tested{level}.", notes)


def _strength(result: Comparison | Audit) -> list[Tile]:
    reached = f"reached {result.threshold:g} at {result.rejected_at}"
    valid = "valid" if result.exact else "about valid"
    needed = f"a finding takes {result.threshold:g}"
    return [
        Tile("E-value", number(result.e_value), reached if result.rejected else needed),
        Tile("P-value", number(result.p_value), f"{valid} however often you look"),
    ]


def _comparison(result: Comparison) -> tuple[list[Tile], Section, list[str]]:
    tiles = _strength(result)
    if result.wins is not None:
        score, pair = " to ".join(f"{n:,}" for n in result.wins.values()), map(short, result.wins)
        tiles.append(Tile("Contests won", score, " to ".join(pair)))
    elif result.mean_difference is not None:
        name = f"Difference in {claims.measure(result.digest.record.question)}"
        pair_text = f"{short(result.a)} minus {short(result.b)}"
        tiles.append(Tile(name, number(result.mean_difference), pair_text))
    table = result.digest.table[::-1] if result.better == result.b else result.digest.table
    shown = tabulated(table, int(result.better is not None))
    return tiles, Section(_heading(result), result.digest.legend, table=shown), [result.a, result.b]


def _audit(result: Audit) -> tuple[list[Tile], Section, list[str]]:
    challengers = result.digest.table
    better, of = int(challengers["better"].sum()), f"of {plural(len(challengers), 'challenger')}"
    tiles = [*_strength(result), Tile("Shown to be better", f"{better:,}", of)]
    if result.alarm:
        tiles.append(Tile("Beaten since", str(result.since), "an estimate"))
    section = Section("Challengers", result.digest.legend, table=tabulated(challengers, better))
    return tiles, section, [result.deployed, *challengers["challenger"]]


def _shortlist(result: Shortlist) -> tuple[list[Tile], Section, list[str]]:
    risk = f"{_chance(result)} risk of ever removing an unbeaten one"
    tiles = [Tile("Kept", f"{len(result.models):,}", "not shown to be beaten")]
    tiles.append(Tile("Removed", f"{len(result.removed):,}", risk))
    table = tabulated(result.digest.table, len(result.models))
    section = Section("Standings", result.digest.legend, table=table)
    return tiles, section, [*result.models, *result.removed]


def page(result: Comparison | Audit | Shortlist) -> Page:
    if isinstance(result, Comparison):
        tiles, scores, ranked = _comparison(result)
    else:
        tiles, scores, ranked = _audit(result) if isinstance(result, Audit) else _shortlist(result)
    drawn = _Charts(result, ranked)
    tested = Tile("Tested", result.digest.tested, claims.terms(result.digest.record.question))
    return Page(
        result.test,
        result.finding,
        result.claim,
        [*tiles, tested] if result.rounds else [],
        scores,
        {"evidence": drawn.evidence, "losses": drawn.losses, "forecasts": drawn.forecasts},
        [*filter(None, [result.advice]), *result.digest.notes],
    )
