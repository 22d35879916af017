"""Our loss against each rival's on a panel, such that no one series or window speaks for it.

Each series' losses are divided by the average of ours and the plain mean's there. Rows that were
forecast before their series had any outcome are left out, where this run still has them.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from hedgerow.combining.default.method import PLAIN_MEAN
from hedgerow.combining.figures import Figures
from hedgerow.combining.scorecard.scored import MEAN, MEDIAN, OURS, ScoredRows, model_name
from hedgerow.experts.tally import OURS as OUR_LOSS
from hedgerow.experts.tally import ROWS
from hedgerow.losses import values
from hedgerow.numerics.arrays import Floats, Ints

# By rival: for each series, its rows, our loss on them, and its own.
SeriesLosses = Mapping[str, Floats]
_ROUNDING = 1e-9


class Relative(NamedTuple):
    """By rival, summed over the series."""

    rows: dict[str, float]
    ours: dict[str, float]
    theirs: dict[str, float]
    left_out: dict[str, float]  # Rows.


def _by_series(series: Ints, figures: Figures, *terms: Floats) -> Floats:
    n = len(figures.output.after.ledger.series_labels)
    return np.column_stack([np.bincount(series, own, n) for own in terms]).astype(float)


def _total_losses(figures: Figures) -> SeriesLosses:
    tally, series = figures.current.tally, figures.output.after.tracks.series
    mean = tally.totals[:, ROWS], tally.totals[:, OUR_LOSS], figures.output.method.mean_loss(tally)
    losses = {PLAIN_MEAN: _by_series(series, figures, *mean)}
    for k, name in enumerate(figures.table.experts):
        own = tally.rows[:, k], tally.loss[:, k] + tally.regret[:, k], tally.loss[:, k]
        losses[name] = _by_series(series, figures, *own)
    return losses


def untrained_losses(figures: Figures) -> SeriesLosses:
    """Return the losses on the rows that this run scores and that no outcome informed."""
    output, loss = figures.output, figures.output.method.loss
    if loss.probabilities or loss.custom:  # These take one outcome at a time.
        return {}
    to_play, scored = output.to_play, ScoredRows(figures)
    first = np.where(output.before.ledger.forgotten > -np.inf, -np.inf, np.inf)
    first = np.append(first, np.full(len(output.after.ledger.forgotten) - len(first), np.inf))
    known = ~np.isnan(to_play.outcome)
    np.minimum.at(first, output.after.tracks.series[to_play.track[known]], to_play.time[known])
    cutoff = to_play.cutoff[scored.rows]
    scored.keep(
        ((cutoff < first[scored.series]) | (cutoff == -np.inf)) & to_play.scorable[scored.rows]
    )
    forecasts = dict(scored.forecasts())
    ours, losses = values(loss, forecasts[OURS], scored.outcome), {}  # type: ignore[arg-type]
    names = {model_name(name): name for name in figures.table.experts} | {MEAN: PLAIN_MEAN}
    for model in forecasts.keys() - {OURS, MEDIAN}:
        theirs = values(loss, forecasts[model], scored.outcome)  # type: ignore[arg-type]
        awake = ~np.isnan(forecasts[model])
        terms = (np.where(awake, own, 0.0) for own in (1.0, ours, theirs))
        losses[names[model]] = _by_series(scored.series, figures, *terms)
    return losses


def add_losses(parts: Iterable[SeriesLosses]) -> dict[str, Floats]:
    """Add up losses of which some may lack the later series."""
    total: dict[str, Floats] = {}
    for part in parts:
        for name, more in part.items():
            shorter, longer = sorted([total.get(name, more[:0]), more], key=len)
            total[name] = longer.copy()
            total[name][: len(shorter)] += shorter
    return total


def relative_losses(levels: Sequence[Figures], untrained: SeriesLosses) -> Relative:
    """`untrained` is summed over the levels."""
    totals, sums = add_losses(map(_total_losses, levels)), Relative({}, {}, {}, {})
    for name, total in totals.items():
        rest = add_losses([{name: total}, {name: -untrained.get(name, total[:0])}])[name]
        totals[name] = np.where((rest > _ROUNDING * total) & (rest[:, :1] > 0), rest, 0.0)
        sums.left_out[name] = float(total[:, 0].sum() - totals[name][:, 0].sum())
    scale = totals[PLAIN_MEAN][:, 1:].mean(axis=1)
    weight = np.divide(1.0, scale, out=np.zeros(len(scale)), where=scale > 0)
    for name, own in totals.items():
        sums.rows[name] = float(own[:, 0].sum())
        sums.ours[name], sums.theirs[name] = (weight @ own[:, 1:]).tolist()
    return sums
