"""The one-screen account of a run of `combine`."""

import math
import textwrap
from typing import Any, NamedTuple

import polars as pl

from hedgerow.errors import listed
from hedgerow.forecasts.settings import Settings

WIDTH = 80
_MOST_EXPERTS = 10
_NAME_WIDTH = 24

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
    "not_quantiles": "not used, being no quantiles of the chosen models",
    "reordered": "quantiles moved, to keep them in order",
    "flagged": "flagged as wildly out of line",
}


class Digest(NamedTuple):
    settings: Settings
    loss: str
    timing: str
    counts: dict[str, int]
    losses: dict[str, Any]
    certificate: pl.DataFrame  # Of the forecasts that `losses` is about.
    whole_certificate: pl.DataFrame
    next_weights: dict[str, float | None]
    levels: pl.DataFrame
    flagged: pl.DataFrame
    n_series: int
    n_tracks: int
    resumed: bool
    target: str | None
    ignored: list[str]
    no_guarantee: str | None


def printable(text: str) -> str:
    """Spell out control characters, which a terminal would obey."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def _short(name: object) -> str:
    text = printable(str(name))
    return text if len(text) <= _NAME_WIDTH else f"{text[:13]}...{text[-8:]}"


def number(value: float | None) -> str:
    if value is None:
        return ""
    if math.isinf(value):
        return "none"
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e7 else f"{value:.4g}"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def _table(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip()
        for row in rows
    ]


def _scores(digest: Digest) -> list[str]:
    losses = digest.losses
    sums = digest.certificate.group_by("comparator").agg(pl.col("rows", "regret", "bound").sum())
    against = {name: figures for name, *figures in sums.iter_rows()}
    rows = [["", "mean loss", "rows", "weight", "regret", "bound"]]
    for label, key in (
        ("combined", "combined"),
        ("plain mean", "mean"),
        ("best mix in hindsight", "best_mix"),
    ):
        if losses[key] is not None:
            figures = map(number, against.get(label, (0, None, None))[1:])
            rows.append([label, number(losses[key]), f"{losses['rows']:,}", "", *figures])

    def rank(name: str) -> tuple[float, float]:
        return -against.get(name, (0, -math.inf))[1], -(digest.next_weights[name] or 0)

    names = sorted(losses["experts"], key=rank)
    for name in names[:_MOST_EXPERTS]:
        count, regret, bound = against.get(name, (0, None, None))
        weight = f"{digest.next_weights[name] or 0:.3f}"
        loss = number(losses["experts"][name])
        rows.append([_short(name), loss, f"{count:,}", weight, number(regret), number(bound)])
    lines = _table(rows)
    if rest := names[_MOST_EXPERTS:]:
        weight = f"{sum(digest.next_weights[name] or 0 for name in rest):.3f}"
        lines.append(f"and {plural(len(rest), 'more expert')} with lower regret, weighing {weight}")
    return lines


def _levels(levels: pl.DataFrame) -> list[str]:
    if not len(levels):
        return []
    shown = levels[sorted({round(i * (len(levels) - 1) / 6) for i in range(7)})]
    lines = {"level": "level", "pinball loss": "pinball", "coverage": "coverage"}
    rows = [[label, *map(number, shown[name])] for label, name in lines.items()]
    return ["", *_table(rows)]


def _legend(digest: Digest) -> str:
    text = "Weight is for the next row. Regret is our total loss minus the expert's, on its rows."
    if digest.n_tracks > 1:
        text += " Weights are averaged, and regrets and bounds summed, over the series."
    if digest.resumed:
        text += " All figures run from the start of the saved state."
    return text


def _verdict(certificate: pl.DataFrame, no_guarantee: str | None) -> str:
    worst = certificate.row(certificate["regret"].arg_max() or 0, named=True)
    place = "".join(
        f" {word} {_short(worst[key])!r}"
        for key, word in (("series", "in series"), ("horizon", "at horizon"), ("level", "at level"))
        if worst.get(key) is not None
    )
    rival = _short(worst["comparator"])
    text = f"The largest regret is {number(worst['regret'])}, to {rival!r}{place}"
    if math.isinf(worst["bound"]):
        text += f"; there is no guarantee against it: {no_guarantee or 'its prior is 0'}."
    else:
        terms = ", ".join(
            f"{name.removesuffix('_term')} {number(worst[name])}"
            for name in ("theorem", "delay_term", "guard_term")
        )
        text += f"; its bound is {number(worst['bound'])} ({terms})."
        if worst["bound"] > worst["trivial"]:
            text += f" That is above the trivial bound of {number(worst['trivial'])}."
    rounding = 1e-9 * (pl.col("theorem") + pl.col("trivial") + pl.col("delay_term").abs())
    broken = certificate.filter(~(pl.col("regret") <= pl.col("bound") + rounding)).height
    checked = plural(certificate.height, "comparison")
    state = f"FAILS in {broken:,} of {checked}" if broken else f"holds in {checked}"
    return f"Certificate: {'no guarantee' if no_guarantee else state}. {text}"


def _notes(digest: Digest) -> list[str]:
    counted = [
        f"{digest.counts[name]:,} {text}" for name, text in COUNTS.items() if digest.counts[name]
    ]
    notes = [f"Rows: {'; '.join(counted)}." if counted else "Rows: none skipped."]
    if digest.target is None:
        notes.append("The table has no outcome column; if it should, name it with --target.")
    if digest.ignored:
        notes.append(
            f"Not used, since they hold no numbers: {listed(map(_short, digest.ignored), 5)}."
        )
    if len(digest.flagged):
        first = digest.flagged.row(0, named=True)
        *keys, column, value = first.values()
        place = ", ".join(_short(key) for key in keys if key is not None)
        notes.append(
            f"The first flagged value is {number(value)} in {_short(column)!r}, at {place}."
        )
    if absent := [name for name in digest.settings.prior if name not in digest.losses["experts"]]:
        notes.append(f"The prior names experts not seen so far: {listed(map(_short, absent), 5)}.")
    return notes


def write_summary(digest: Digest) -> str:
    settings = digest.settings
    panel = f" in {digest.n_series:,} series" if digest.n_series > 1 else ""
    opening = (
        f"Combined {plural(len(digest.next_weights), 'expert')} on"
        f" {plural(digest.counts['rows'], 'row')}{panel},"
        f" by {settings.method} under {digest.loss} loss."
    )
    scored = digest.certificate.height > 0
    verdict = (
        _verdict(digest.whole_certificate, digest.no_guarantee)
        if scored
        else "No outcome has been scored yet."
    )

    def wrapped(*paragraphs: str) -> list[str]:
        return [
            line
            for text in paragraphs
            for line in textwrap.wrap(text, WIDTH, break_on_hyphens=False)
        ]

    head = wrapped(opening, f"Timing: {digest.timing}.")
    tail = [*wrapped(_legend(digest)), "", *wrapped(verdict, *_notes(digest))]
    return "\n".join([*head, "", *_scores(digest), *_levels(digest.levels), "", *tail])
