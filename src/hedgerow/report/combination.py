"""The page of `combine`."""

from functools import cached_property

import numpy as np
import polars as pl

from hedgerow.combining import summary
from hedgerow.combining.default.method import PLAIN_MEAN
from hedgerow.combining.result import CombineResult
from hedgerow.experts.tally import OURS as OUR_LOSS
from hedgerow.jobs.wording import plural
from hedgerow.numerics.arrays import Floats
from hedgerow.report import charts, scorecard
from hedgerow.report.charts import ALARM, GREY, OURS, Values
from hedgerow.report.overview import overview
from hedgerow.report.page import MOST_TABLE_ROWS, Page, Section, applying, signed, tabulated
from hedgerow.report.replay import CertificatePath, Replay, scored_rows, spans_time, summed
from hedgerow.report.tracks import TrackCharts, track_names

_MOST_CHECKPOINTS, _FEWEST_CHECKPOINTS = 120, 12
# A checkpoint costs a bound for each track and expert, and as much as this many more per level.
_OVERHEAD, _BUDGET = 2_000, 1_500_000
_MOST_LINES = 6
_MOST_BARS = 24


class _Content:
    def __init__(self, result: CombineResult) -> None:
        self.result, self.digest = result, result.run.digest
        self.tracks = TrackCharts(result.run.figures, result.run.settings.level)
        self.ranked = summary.ranked(self.digest)
        self.colours = {score.name: charts.colour(i) for i, score in enumerate(self.ranked)}

    @cached_property
    def _checkpoints(self) -> tuple[Floats, Values, int]:
        """Return their instants, their places on the axis, and the number of scored times."""
        instants, clocks, cost = [], [], 0
        for figures in self.result.run.main:
            to_play, batch = figures.output.to_play, figures.output.batch
            cells = to_play.cell[scored_rows(figures.output)]
            instants.append(batch.times.time[cells])
            clocks.append(batch.clock[cells])
            cost += _OVERHEAD + figures.current.tally.rows.size
        times, firsts = np.unique(np.concatenate(instants), return_index=True)
        most = min(max(_BUDGET // cost, _FEWEST_CHECKPOINTS), _MOST_CHECKPOINTS)
        chosen, dated = charts.evenly(len(times), most), self.tracks.dated
        x = np.concatenate(clocks)[firsts[chosen]] if dated else times[chosen]
        return times[chosen], charts.on_axis(x, dated), len(times)

    @cached_property
    def _spans_time(self) -> bool:
        outputs = (figures.output for figures in self.result.run.main)
        return any(spans_time(run, run.to_play.cell[scored_rows(run)]) for run in outputs)

    @cached_property
    def _progress(self) -> CertificatePath:
        replays = (
            self.tracks.replay if f is self.tracks.lead else Replay(f, np.zeros(0, np.int64))
            for f in self.result.run.main
        )
        return summed([replay.progress(self._checkpoints[0]) for replay in replays])

    def _rivals(self) -> dict[str, int]:
        """Return the experts that are hardest to beat, with their columns in the progress."""
        names = [score.name for score in self.ranked if score.rows][:_MOST_LINES]
        return {name: self._progress.comparators.index(name) for name in names}

    def _thinned(self) -> str:
        _, x, n_times = self._checkpoints
        n_experts = sum(score.rows > 0 for score in self.ranked)
        sums = ["series"] * (self.digest.n_tracks > 1) + ["levels"] * (
            len(self.result.run.main) > 1
        )
        notes = {
            f"Exact at {len(x):,} of {n_times:,} times.": len(x) < n_times and self._spans_time,
            f"The {_MOST_LINES} of {n_experts:,} experts that are hardest to beat.": (
                n_experts > _MOST_LINES
            ),
            f"Summed over {' and '.join(sums)}.": sums,
            "Totals run from the start of the saved state.": self.digest.resumed,
        }
        return applying(notes)

    def losses(self) -> Section | None:
        if not self._spans_time:
            return None
        x, progress = self._checkpoints[1], self._progress
        traces = [charts.line(PLAIN_MEAN, x, -progress.over_mean, charts.INK, "dash")]
        for name, k in self._rivals().items():
            extra = np.where(progress.rows[:, k] > 0, -progress.regret[:, k], np.nan)
            traces.append(charts.line(name, x, extra, self.colours[name]))
        reach = [np.nanmax(np.abs(trace["y"])) for trace in traces]
        close = max(reach[1:3])  # The two hardest experts.
        limit = 3 * (max(close, reach[0]) if reach[0] < 30 * close else close)
        far = [trace for trace, size in zip(traces, reach, strict=True) if size > limit > 0]
        for trace in far:  # These would flatten the close contests.
            trace["visible"] = "legendonly"
        note = self._thinned() + " Click a grey name to add a line that is far off." * bool(far)
        up = charts.axis("total loss, minus the combination's", rangemode="tozero")
        text = (
            "How much more each alternative has lost than the combination, on the rows that it"
            " forecast. Where a line rises, the combination is doing better."
        )
        chart = charts.figure(traces, charts.time_axis(x), up)
        return Section("Losses against baselines", text, {"": chart}, note=note.strip())

    def _regret_over_time(self) -> dict[str, charts.Chart]:
        x, progress, rivals = self._checkpoints[1], self._progress, self._rivals()
        if self.tracks.lead.output.method.rivals:  # Only `auto` has a bound against it.
            rivals.setdefault(PLAIN_MEAN, progress.comparators.index(PLAIN_MEAN))
        views = {}
        for name, k in sorted(rivals.items(), key=lambda pair: -progress.regret[-1, pair[1]]):
            met = progress.rows[:, k] > 0
            chart = charts.under_bound(x[met], progress.regret[met, k], progress.bound[met, k])
            views[f"against {name}"] = chart
        return views

    def regret(self) -> Section | None:
        if not (scores := [score for score in self.ranked if score.rows][:_MOST_LINES]):
            return None
        if self._spans_time:
            views = self._regret_over_time()
        else:
            regret, bound = np.array([(score.regret, score.bound) for score in scores], float).T
            views = {"": charts.final_bounds([score.name for score in scores], regret, bound)}
        text = "Regret is the combination's total loss minus a rival's: below zero, it is ahead."
        if self.digest.no_guarantee:
            title, text = "Regret", f"{text} There is no guarantee: {self.digest.no_guarantee}."
        else:
            title = "Regret and its bound"
            text += (
                " Each dot is the bound that theory gives for the rows scored so far. It is"
                " left out where it is above the trivial bound. Late outcomes and flagged values"
                " have costs that it does not cover."
            )
        return Section(title, text, views, note=self._thinned())

    def series(self) -> Section | None:
        if self.digest.n_tracks < 2:
            return None
        frames = [
            figures.track_keys.with_columns(
                ours=figures.current.tally.totals[:, OUR_LOSS],
                mean=figures.output.method.mean_loss(figures.current.tally),
            ).with_row_index("track")
            for figures in sorted(self.result.run.main, key=lambda f: f is not self.tracks.lead)
        ]
        totals = (
            pl.concat(frames, how="vertical_relaxed")
            .group_by(self.tracks.lead.track_keys.columns, maintain_order=True)
            .agg(pl.col("track").first(), pl.col("ours", "mean").sum())
            .head(frames[0].height)
            .filter(pl.col("mean") > 0)
            .with_columns(change=pl.col("ours") / pl.col("mean") - 1)
            .sort("change", maintain_order=True)
        )
        if len(totals) < 2:
            return None
        change, title = totals["change"].to_numpy(), "Series by series"
        noun = "series and horizons" if "horizon" in totals.columns else "series"
        text = (
            f"The combination's loss is below the plain mean's in {(change < 0).sum():,} of"
            f" {len(change):,} {noun}. The median change is {signed(float(np.median(change)))}."
        )
        across = charts.axis("loss against the plain mean's", tickformat="+.3~%")
        names = track_names(self.tracks.lead, totals["track"].to_numpy()[-_MOST_BARS:])
        if len(change) <= _MOST_BARS:
            shades = [OURS if x < 0 else ALARM for x in change]
            return Section(title, text, {"": charts.bars(names, change, shades, across)})
        worst = totals.tail(5).select(
            pl.Series(noun, names[-5:]),
            pl.col("ours").alias("total loss"),
            pl.col("mean").alias("plain mean's"),
            "change",
        )
        note = "The outer bars include everything beyond them. The table has the five worst."
        table = tabulated(worst.reverse(), formats={"change": signed})
        return Section(title, text, {"": _histogram(change, across, noun)}, table, note)

    def pending(self) -> Section | None:
        result = self.result
        if not self.digest.counts["pending"]:
            return None
        frame, n_outputs = result.run.forecast_table(typed=True), result.run.outputs.width
        target, outputs = frame.columns[-n_outputs - 1], frame.columns[-n_outputs:]
        forecast = pl.any_horizontal(frame[name].is_not_null() for name in outputs)
        frame = frame.filter(frame[target].is_null() & forecast).drop(target)
        if not len(frame):
            return None
        text = f"{plural(len(frame), 'row')} of this table came without an outcome."
        table = tabulated(frame.head(MOST_TABLE_ROWS), names=frame.columns, total=len(frame))
        return Section("Forecasts awaiting their outcomes", text, table=table)


def _histogram(change: Floats, across: dict[str, object], noun: str) -> charts.Chart:
    low, high = np.quantile(change, [0.005, 0.995], method="nearest")
    width = float(high - low) / 40 or 0.01
    bins, counts = np.unique(np.floor(change.clip(low, high) / width), return_counts=True)
    shades = [OURS if edge < 0 else ALARM if high > 0 else GREY for edge in bins]
    trace = {"type": "bar", "x": (bins + 0.5) * width, "y": counts, "width": 0.9 * width}
    trace |= {"marker": {"color": shades}, "name": noun}
    return charts.figure([trace], across, charts.axis(noun), showlegend=False, height=280)


def page(result: CombineResult) -> Page:
    content = _Content(result)
    totals = overview(content.digest)
    sections = {
        "forecasts": lambda: content.tracks.forecasts(result.loss),
        "pending": content.pending,
        "intervals": lambda: scorecard.intervals(content.digest),
        "coverage": totals.sections["coverage"],
        "scorecard": lambda: scorecard.scores(content.digest),
        "losses": content.losses,
        "windows": lambda: scorecard.splits(result.run, content.colours),
        "weights": lambda: content.tracks.weights(content.colours),
        "series": content.series,
        "regret": content.regret,
        "flagged": totals.sections["flagged"],
    }
    return totals._replace(sections=sections)
