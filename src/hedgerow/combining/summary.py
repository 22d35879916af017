"""The one-screen account of a run of `combine`."""

import math
from typing import Any, NamedTuple

import polars as pl

from hedgerow.combining.averages import AVERAGES
from hedgerow.combining.intervals.levels import MEMBER
from hedgerow.combining.scorecard import wording
from hedgerow.combining.scorecard.scored import MEAN, MEDIAN, OURS, model_name
from hedgerow.combining.totals import Digest
from hedgerow.errors import listed
from hedgerow.jobs.wording import aligned, number, plural, relation, short, wrapped

HEIGHT = 32  # Besides the scorecard.
_MOST_EXPERTS = 10

COUNTS = {
    "settled": "settled an earlier forecast",
    "pending": "pending, with no outcome yet",
    "no_expert": "skipped, with no expert awake",
    "zero_outcome": "not scored, since a percentage of 0 is undefined",
    "repeated": "already settled, and not learned again",
    "revised": "had a revised outcome, but the first one stands",
    "too_old": "skipped, being older than the state remembers",
    "late": "given the prior's weights, since later outcomes were already learned",
    "expired": "expired without an outcome",
    "not_quantiles": "not used, being no dated quantiles of the chosen models",
    "reordered": "quantiles moved, to keep them in order",
    "flagged": "flagged as wildly out of line",
}


class Score(NamedTuple):
    """One line of the table of losses."""

    name: str
    loss: float | None
    rows: int
    change: float | None = None  # Our loss on the same rows, relative to this one.
    weight: float | None = None
    regret: float | None = None
    bound: float | None = None  # The theorem's, if it is below the trivial one.


def _against(digest: Digest) -> dict[str, Any]:
    """Return the rows, the regret and the bound to show, by comparator."""
    shown = pl.when(pl.col("theorem") < pl.col("trivial")).then("theorem")
    lines = digest.certificate.select("comparator", "rows", "regret", shown)
    return {name: figures for name, *figures in lines.iter_rows()}


def baselines(digest: Digest) -> list[Score]:
    """Return the combination, the mean, the median and the best mix, if they have a loss."""
    losses, against = digest.losses, _against(digest)
    ours, rows = losses["combined"], losses["rows"]
    if ours is None:
        return []
    scores = [Score("combined", ours, rows)]
    for name, loss in (
        ("plain mean", losses["mean"]),
        ("plain median", losses["median"]),
        ("best mix in hindsight", losses["best_mix"]),
    ):
        if loss is not None:
            change = ours / loss - 1 if loss else None
            scores.append(Score(name, loss, rows, change, None, *against.get(name, ())[1:]))
    return scores


def ranked(digest: Digest) -> list[Score]:
    """Return the experts, the one with the largest regret first."""
    scores, against, weights = [], _against(digest), digest.next_weights
    for name, loss in digest.losses["experts"].items():
        rows, regret, bound = against.get(name, (0, None, None))
        change = regret / (loss * rows) if loss and rows else None
        scores.append(Score(name, loss, rows, change, weights[name] or 0.0, regret, bound))
    return sorted(
        scores, key=lambda x: (math.inf if x.regret is None else -x.regret, -(x.weight or 0))
    )


def finding(digest: Digest) -> str:
    """Say in one sentence how the combination did."""
    if not digest.certificate.height:
        return (
            f"{plural(digest.counts['forecast'], 'row')} forecast; no outcome has been scored yet."
        )
    standings = wording.headline(digest)
    basis, mean, experts = standings
    opening = f"{basis.capitalize()}, the" if basis else "The"
    text = f"{opening} combination's loss is {relation(mean.ours, mean.theirs)} the plain mean's"
    if experts and standings.on_same_rows:
        best, gap = short(experts[0].name), relation(experts[0].ours, experts[0].theirs)
        return f"{text}, and {gap} that of the best expert, {best!r}."
    beaten = sum(expert.ours < expert.theirs for expert in experts)
    share = "all" if beaten == len(experts) else f"{beaten:,} of"
    return f"{text}; it beats {share} {plural(len(experts), 'expert')} on their own rows."


def _scores(digest: Digest, room: int) -> list[str]:
    """Lay out the losses in at most `room` lines, if two experts fit; then their scorecard."""
    scores, experts = baselines(digest), ranked(digest)
    room = min(room - len(scores) - 1, _MOST_EXPERTS + 1)
    most = len(experts) if len(experts) <= room else max(room - 1, 2)
    rows = [["", "mean loss", "rows", "weight", "regret", "bound"]]
    for name, loss, count, _, weight, regret, bound in scores + experts[:most]:
        share = "" if weight is None else f"{weight:.3f}"
        rows.append([name, number(loss), f"{count:,}", share, number(regret), number(bound)])
    if not scores:  # Nothing but the weights is known yet.
        rows = [[row[0], row[3]] for row in rows]
    lines = aligned(rows)
    if rest := experts[most:]:
        weight = sum(score.weight or 0 for score in rest)
        lines.append(
            f"and {plural(len(rest), 'more expert')}, with a weight of {weight:.3f} in all"
        )
    if not digest.has_quantities:
        return lines
    shown = [OURS, MEAN, MEDIAN, *(model_name(score.name) for score in experts[:most])]
    return lines + wording.scorecard_lines(digest.scores, shown, "this run" * digest.resumed)


def _levels(levels: pl.DataFrame) -> list[str]:
    if not len(levels):
        return []
    shown = levels[sorted({round(i * (len(levels) - 1) / 6) for i in range(7)})]
    lines = {"level": "level", "pinball loss": "pinball", "coverage": "coverage"}
    rows = [[label, *map(number, shown[name])] for label, name in lines.items()]
    return ["", *aligned(rows)]


def legend(digest: Digest) -> str:
    text = (
        "Weight is for the next row. Regret is our total loss minus the expert's, on its rows:"
        " below 0, we did better."
    )
    if digest.n_tracks > 1:
        text += " Weights are averaged, and regrets and bounds summed, over the series."
    if digest.resumed:
        text += " All figures run from the start of the saved state."
    return text


class Status(NamedTuple):
    """What may be said of the whole certificate. The two parts read as one sentence."""

    word: str
    extent: str


def status(digest: Digest) -> Status:
    counts = digest.comparisons
    checked = plural(counts["comparisons"], "comparison")

    def among(name: str) -> str:
        return (
            checked if counts[name] == counts["comparisons"] else f"{counts[name]:,} of {checked}"
        )

    if digest.no_guarantee:
        return Status("no guarantee", f"from {digest.settings.method}")
    if counts["broken"]:
        return Status("FAILS", f"in {among('broken')}")
    if counts["not_covered"]:
        return Status("not covered", f"by the theorem in {among('not_covered')}")
    extent = f"in {among('holds')}"
    if counts["informative"] < counts["holds"]:
        extent += f", below the trivial bound in {counts['informative']:,}"
    return Status("holds", extent)


def verdict(digest: Digest) -> str:
    worst, no_guarantee = digest.worst.row(0, named=True), digest.no_guarantee
    place = "".join(
        f" {word} {short(worst[key])!r}"
        for key, word in (("series", "in series"), ("horizon", "at horizon"), ("level", "at level"))
        if worst.get(key) is not None
    )
    rival = short(worst["comparator"])
    text = f"The largest regret is {number(worst['regret'])}, to {rival!r}{place}"
    if math.isinf(worst["theorem"]):
        text += f"; there is no guarantee against it: {no_guarantee or 'its prior is 0'}."
    elif worst["informative"] or not worst["holds"]:
        text += f"; the theorem allows {number(worst['theorem'])}."
    else:
        text += f"; the theorem says no more than the trivial {number(worst['trivial'])}."
    causes = {
        "delay_term": "delay and promise" if digest.promise else "delay",
        "guard_term": "guard",
    }
    if costs := [f"{cause} {number(worst[name])}" for name, cause in causes.items() if worst[name]]:
        text += f" Measured costs, outside the theorem: {', '.join(costs)}."
    return f"Certificate: {' '.join(status(digest))}. {text}"


def notes(digest: Digest) -> list[str]:
    counted = [
        f"{digest.counts[name]:,} {text}" for name, text in COUNTS.items() if digest.counts[name]
    ]
    notes = [f"Rows: {'; '.join(counted)}." if counted else "Rows: none skipped."]
    notes += digest.table_notes
    if len(digest.flagged):
        first = digest.flagged.row(0, named=True)
        *keys, column, value = first.values()
        place = ", ".join(short(key) for key in keys if key is not None)
        notes.append(
            f"The first flagged value is {number(value)} in {short(column)!r}, at {place}."
        )
    known = {*digest.sums.experts, MEMBER}
    if absent := [name for name in digest.settings.prior if name not in known]:
        notes.append(f"The prior names experts not seen so far: {listed(map(short, absent), 5)}.")
    return notes


def _promise(digest: Digest) -> list[str]:
    if not (promise := digest.promise):
        return []
    name, rows = promise["baseline"], promise["rows"]
    baseline = f"the {name}" if name in AVERAGES else repr(short(name))
    text = f"Promise: no series loses over {100 * promise['tolerance']:g}% more than {baseline}."
    if promise["broken"]:
        return [f"{text} It is BROKEN in {promise['broken']:,}."]
    if rows:
        gap = relation(promise["loss"], promise["baseline_loss"])
        text += f" Kept; our total is {gap} its loss"
        text += "." if rows == digest.losses["rows"] else f", on its {plural(rows, 'row')} only."
    return [text]


def setting(digest: Digest) -> list[str]:
    panel = f" in {digest.n_series:,} series" if digest.n_series > 1 else ""
    opening = (
        f"Combined {plural(len(digest.next_weights), 'expert')} on"
        f" {plural(digest.counts['rows'], 'row')}{panel};"
        f" {digest.loss} loss, method {digest.settings.method}."
    )
    return [opening, f"Timing: {digest.timing}.", *_promise(digest)]


def write_summary(digest: Digest) -> str:
    head = [*wrapped(finding(digest), *setting(digest)), ""]
    tail = ["", *wrapped(*notes(digest))]
    if digest.certificate.height:
        tail = [*_levels(digest.levels), "", *wrapped(legend(digest)), ""]
        tail += wrapped(verdict(digest), *wording.coverage_text(digest.coverage), *notes(digest))
    return "\n".join([*head, *_scores(digest, HEIGHT - len(head) - len(tail)), *tail])
