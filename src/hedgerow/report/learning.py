"""The page of `learn`."""

from functools import cached_property

import numpy as np
import polars as pl

from hedgerow.jobs.wording import number, plural, relation
from hedgerow.learning.result import LearnResult
from hedgerow.learning.summary import setting_lines
from hedgerow.numerics.arrays import Floats
from hedgerow.report import charts, outcomes
from hedgerow.report.charts import GREY, INK, OURS
from hedgerow.report.page import MOST_TABLE_ROWS, Page, Section, Tile, signed, tabulated
from hedgerow.report.prefixes import Checkpoint, checkpoints

_MOST_DOTS = 3000
_MOST_STRETCHES = 60
_FEWEST_PER_STRETCH = 10
_MOST_LINES, _MOST_BARS = 8, 15


class _Story:
    def __init__(self, result: LearnResult) -> None:
        self.result = result

    @cached_property
    def _scored(self) -> np.ndarray:
        return np.flatnonzero(~np.isnan(self.result.losses))

    @cached_property
    def _checkpoints(self) -> list[Checkpoint]:
        return checkpoints(self.result)

    @cached_property
    def _happened(self) -> Floats:
        """Each scored row's class, as its place among the sorted labels."""
        labels = self.result.targets.gather(self._scored)
        place = {label: float(i) for i, label in enumerate(self.result.classes)}
        return labels.replace_strict(place, return_dtype=pl.Float64).to_numpy()  # type: ignore[no-any-return]

    def forecasts(self) -> Section | None:
        result = self.result
        if not result.n_targets:
            return None
        if result.classes:
            if not result.run.after.targets.loss.log_odds or len(result.classes) < 2:
                return None
            said, many = result.predictions[self._scored], len(result.classes) > 2
            curves = (
                {"predictions": said} if many else {f"class {result.classes[1]}": said[:, None]}
            )
            return outcomes.calibration(curves, self._happened, result.classes * many, [OURS])
        rows = self._scored[-_MOST_DOTS:]
        said, came = result.predictions[rows], result.targets[rows]
        hover = {"customdata": rows + 1, "hovertemplate": "row %{customdata:,}: %{x}, came %{y}"}
        ends = np.array([came.min(), came.max()])
        traces = [
            charts.dots("rows", said, came, charts.tint(OURS, 0.45), 5, **hover),
            charts.line("exact", ends, ends, GREY, "dot", mode="lines", hoverinfo="skip"),
        ]
        across, up = (
            charts.axis("prediction", zeroline=False),
            charts.axis("target", zeroline=False),
        )
        chart = charts.figure(traces, across, up, hovermode="closest", height=420)
        note = f"The latest {len(rows):,} of {result.n_targets:,} rows."
        text = "Each prediction was made before its row's target was seen."
        shown = note * (len(rows) < result.n_targets)
        return Section("Predictions against targets", text, {"": chart}, note=shown)

    def classes(self) -> Section | None:
        result = self.result
        if len(result.classes) < 2 or not result.n_targets:
            return None
        said, n = result.predictions[self._scored], len(result.classes)
        even = 0.5 if result.run.after.targets.loss.log_odds else 0.0
        chosen = said.argmax(axis=1) if n > 2 else said > even
        came = self._happened.astype(np.int64)
        columns = {
            "class": [str(label) for label in result.classes],
            "rows": np.bincount(came, minlength=n),
            "predicted": np.bincount(chosen, minlength=n),
            "predicted rightly": np.bincount(came[chosen == came], minlength=n),
        }
        text = f"The predicted class was right in {np.mean(chosen == came):.1%} of the rows."
        return Section("Classes", text, table=tabulated(pl.DataFrame(columns)))

    def losses(self) -> Section | None:
        result, rows = self.result, self._scored
        if len(rows) < 2:
            return None
        most = min(max(len(rows) // _FEWEST_PER_STRETCH, 2), _MOST_STRETCHES)
        ends = charts.evenly(len(rows), most) + 1
        starts, x = np.append(0, ends[:-1]), rows[ends - 1] + 1.0
        ours, theirs = (
            np.add.reduceat(losses[rows], starts) / (ends - starts)
            for losses in (result.losses, result.baseline_losses)
        )
        traces = [charts.line("predictions", x, ours, OURS)]
        traces.append(charts.line("running mean", x, theirs, INK, "dash"))
        both = np.append(ours, theirs)
        wide = both.max() > 30 * both.min() > 0
        up = charts.axis("mean loss", rangemode="tozero")
        up |= {"type": "log", "dtick": 1, "minexponent": 3} if wide else {}
        text = (
            f"Each point is the mean of about {plural(round(len(rows) / most), 'row')}. The running"
            " mean uses the earlier targets and no features."
        )
        chart = charts.figure(traces, charts.time_axis(x, "row"), up)
        return Section("Losses against the baseline", text, {"": chart})

    def importances(self) -> Section | None:
        found = self.result.importances
        if not found:
            return None
        frame = pl.DataFrame({"column": [*found], "importance": [*found.values()]})
        shown = frame.head(_MOST_BARS)
        names, rises = shown["column"].to_list(), shown["importance"].to_numpy()
        across = charts.axis("rise in loss, over the running mean's loss")
        chart = charts.bars(names, rises, [OURS] * len(names), across)
        text = (
            "How much the loss on the latest rows rises when a column is shuffled. It depends on no"
            " unit. Columns that can stand in for each other may both be low."
        )
        return Section("Columns that matter", text, {"": chart}, tabulated(frame))

    def weights(self) -> Section | None:
        memory = self.result.run.after
        final, names = memory.linear_form(), memory.features.names()
        if not names:
            return None
        largest = np.argsort(-np.abs(final[:, 1:]).max(axis=0), kind="stable")[
            : MOST_TABLE_ROWS - 1
        ]
        titles = [f"class {c}" for c in self.result.classes] if len(final) > 1 else ["coefficient"]
        columns = dict(zip(titles, final[:, [0, *largest + 1]], strict=True))
        frame = pl.DataFrame({"feature": ["(intercept)", *(names[j] for j in largest)]} | columns)
        table, views = tabulated(frame, names=titles, total=len(names) + 1), {}
        if len(final) == 1 and self.result.n_targets and len(points := self._checkpoints) > 1:
            x = np.array([point.rows for point in points], float)
            paths = np.array([point.coefficients[largest[:_MOST_LINES] + 1] for point in points]).T
            traces = [
                charts.line(names[largest[i]], x, path, charts.colour(i))
                for i, path in enumerate(paths)
            ]
            views[""] = charts.figure(
                traces, charts.time_axis(x, "row"), charts.axis("coefficient")
            )
        text = "Each is per unit of its own feature, so a larger one need not matter more."
        text += " They are the linear member's." * bool(memory.nonlinear)
        note = f"The {_MOST_LINES} largest are drawn." * (bool(views) and len(names) > _MOST_LINES)
        return Section("Coefficients", text, views, table, note)

    def regret(self) -> Section | None:
        if not self.result.n_targets:
            return None
        points, reason = self._checkpoints, self.result.certificate.no_guarantee
        x, regret = np.array([(point.rows, point.certificate.regret) for point in points], float).T
        bound = np.array([np.inf if c.no_guarantee else c.bound for _, c, _ in points])
        chart = charts.under_bound(x, regret, bound, "row")
        if len(points) == 1:
            chart = charts.final_bounds(["final coefficients"], regret, bound)
        text = "Regret is our total loss minus that of the final coefficients, used from the start."
        text += (
            f" There is no guarantee: {reason}."
            if reason
            else " Each dot is the bound that theory gives for the rows so far."
        )
        note = f"Exact at {len(points)} checkpoints." * (len(points) > 1)
        return Section(
            "Regret" if reason else "Regret under its bound", text, {"": chart}, note=note
        )


def page(result: LearnResult) -> Page:
    story, (setting, *notes) = _Story(result), setting_lines(result, result.run.after)
    sections = {
        "forecasts": story.forecasts,
        "classes": story.classes,
        "losses": story.losses,
        "importances": story.importances,
        "weights": story.weights,
        "regret": story.regret,
    }
    if not result.n_targets:
        finding = f"{plural(result.n_rows, 'row')} predicted; none has a target to be scored on."
        nothing = Section("Losses", "There are none without targets.")
        return Page("learn", finding, setting, [], nothing, sections, notes)

    ours, theirs, proof = result.mean_loss, result.baseline_loss, result.certificate
    finding = (
        f"The predictions' mean {result.loss} loss is {number(ours)}, {relation(ours, theirs)}"
        " that of the running mean."
    )
    tiles = [
        Tile(f"Mean {result.loss} loss", number(ours), f"over {plural(result.n_targets, 'row')}")
    ]
    if theirs:
        change = signed(ours / theirs - 1)
        tiles.append(Tile("Against the running mean", change, f"whose loss is {number(theirs)}"))
    bound = "no guarantee" if proof.no_guarantee else f"its bound is {number(proof.bound)}"
    tiles.append(Tile("Regret", number(proof.regret), bound))
    if not proof.no_guarantee:
        notes.append(
            f"The bound is theorem {number(proof.theorem)} + delay {number(proof.delay_term)}"
            f" + guard {number(proof.guard_term)}."
        )
    losses = {
        "predictor": ["predictions", "running mean", "final coefficients, in hindsight"],
        "mean_loss": [ours, theirs, result.mean_of(proof.comparator_loss)],
    }
    text = "The final coefficients have seen every target; the other two saw only earlier ones."
    scores = Section("Losses", text, table=tabulated(pl.DataFrame(losses), strong=1))
    return Page("learn", finding, setting, tiles, scores, sections, notes)
