"""The parts of `combine`'s page that need only its totals."""

import numpy as np
import polars as pl

from hedgerow.combining import summary
from hedgerow.combining.scorecard import wording
from hedgerow.combining.totals import Digest
from hedgerow.jobs.wording import number, plural, short
from hedgerow.report import charts
from hedgerow.report.page import MOST_TABLE_ROWS, Page, Section, Tile, signed, tabulated


def _tiles(digest: Digest) -> list[Tile]:
    losses, counts = digest.losses, digest.counts
    if losses["combined"] is None:
        return [
            Tile("Rows forecast", f"{counts['forecast']:,}"),
            Tile("Awaiting an outcome", f"{counts['pending']:,}"),
            Tile("Experts", f"{len(losses['experts']):,}"),
        ]
    scored = f"over {plural(losses['rows'], 'row')}"
    tiles = [Tile(f"Mean {digest.loss} loss", number(losses["combined"]), scored)]
    standings = wording.headline(digest)
    basis, mean, experts = standings
    if mean.change is not None:
        remark = basis or f"whose loss is {number(losses['mean'])}"
        tiles.append(Tile("Against the plain mean", signed(mean.change), remark))
    if experts and (change := experts[0].change) is not None:
        best, everywhere = experts[0], standings.on_same_rows
        title = "Against the best expert" if everywhere else "Against the hardest expert"
        where = "" if everywhere else f", on its {plural(round(best.rows), 'row')}"
        tiles.append(Tile(title, signed(change), short(best.name) + where))
    word, extent = summary.status(digest)
    return [*tiles, Tile("Certificate", word[0].upper() + word[1:], extent)]


def _scores(digest: Digest) -> Section:
    scores = [*summary.baselines(digest), *summary.ranked(digest)]
    columns = {
        "forecast": [score.name for score in scores],
        "mean loss": [score.loss for score in scores],
        "rows": [score.rows for score in scores],
        "combined against it": [score.change for score in scores],
        "next weight": [score.weight for score in scores],
        "regret": [score.regret for score in scores],
        "bound": [score.bound for score in scores],
    }
    frame = pl.DataFrame(columns, strict=False)
    formats = {"combined against it": signed, "next weight": lambda share: f"{share:.1%}"}
    if digest.losses["combined"] is None:
        table = tabulated(frame.select("forecast", "next weight"), 0, formats)
        return Section(
            "Experts", "With no outcome to go by, the weights are the prior's.", {}, table
        )
    text = f"{summary.legend(digest)} Experts come in order of regret, the hardest to beat first."
    return Section("Losses", text, table=tabulated(frame, 1, formats))


def _coverage(digest: Digest) -> Section | None:
    levels = digest.levels.drop_nulls("coverage").sort("level")
    if not len(levels):
        return None
    x, y = levels["level"].to_numpy(), levels["coverage"].to_numpy()
    chart = charts.diagonal(
        [charts.line("combined", x, y, charts.OURS)], "quantile level", "outcomes at or below it"
    )
    shown = levels[np.union1d([0], charts.evenly(len(levels), MOST_TABLE_ROWS - 1))]
    shown = shown.rename({"pinball": "pinball loss", "mean": "plain mean's"})
    table = tabulated(shown, formats={"coverage": lambda share: f"{share:.1%}"})
    note = f"{len(shown)} of {len(levels):,} levels." * (len(shown) < len(levels))
    text = "A quantile is right if the share of outcomes at or below it is its level."
    return Section("Coverage of the quantiles", text, {"": chart}, table._replace(note=note))


def _flagged(digest: Digest) -> Section | None:
    if not len(flagged := digest.flagged):
        return None
    text = (
        "These values were wildly out of line, so the combination set them aside. They may be"
        " typing errors, or in another unit. The losses on this page still count them."
    )
    table = tabulated(flagged, names=flagged.columns, total=digest.counts["flagged"])
    return Section("Flagged values", text, table=table)


def overview(digest: Digest) -> Page:
    sections = {"coverage": lambda: _coverage(digest), "flagged": lambda: _flagged(digest)}
    certified = [summary.verdict(digest)] if digest.certificate.height else []
    return Page(
        "combine",
        summary.finding(digest),
        " ".join(summary.setting(digest)),
        _tiles(digest),
        _scores(digest),
        sections,
        [*certified, *summary.notes(digest)],
    )
