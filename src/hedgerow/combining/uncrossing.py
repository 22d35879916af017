"""Make the forecasts of a quantile grid rise with the level.

Sorting never raises the pinball loss summed over the levels, but it can raise one level's. The
learners do not see the change, so it is charged to the delay term, like any other difference
between the forecast issued and the learner's own.
"""

import numpy as np

from hedgerow.combining.playing import DraftRun
from hedgerow.experts.tally import OURS
from hedgerow.numerics.arrays import Floats
from hedgerow.tables.forecast_table import Level


def in_order(quantiles: Floats, levels: Floats, point: Floats) -> Floats:
    """Sort each row around its gaps. Intervals, not the median, then widen to hold the point."""
    given = ~np.isnan(quantiles)
    result, rising = quantiles.copy(), np.sort(quantiles, axis=1)
    result[given] = rising[~np.isnan(rising)]
    bracketed = np.where(levels < 0.5, np.fmin(result, point), np.fmax(result, point))
    return np.where(given & (levels != 0.5), bracketed, result)


def _pinball(level: float, error: Floats) -> Floats:
    return np.maximum((1 - level) * error, -level * error)


def reissue(draft: DraftRun, level: float, forecast: Floats) -> None:
    """Issue these forecasts, one for each row of the table, in place of the method's."""
    to_play, batch = draft.to_play, draft.batch
    moved = np.abs(forecast - draft.answered()[:, 0]) > 0
    moved[moved] = to_play.cell[draft.answer[moved]] >= 0
    row, forecast = draft.answer[moved], forecast[moved]
    cell, outcome = to_play.cell[row], to_play.outcome[row]
    extra = _pinball(level, forecast - outcome) - _pinball(level, batch.forecast[cell, 0] - outcome)
    batch.forecast[cell, 0] = draft.merged.rows.forecast[row, 0] = forecast
    draft.counts["reordered"] = len(row)
    draft.moved[cell] = True

    scored, tally = ~to_play.open[row], draft.parts["tally"]  # Open rows are tallied later.
    awake = np.ones((len(row), tally.rows.shape[1]))
    awake[:, : batch.advice.shape[2]] = ~np.isnan(batch.advice[cell, 0])
    track = to_play.track[row[scored]]
    np.add.at(tally.totals[:, OURS], track, extra[scored])
    for sums in (tally.regret, tally.delay):
        np.add.at(sums, track, (extra[:, None] * awake)[scored])


def uncross(drafts: dict[Level, DraftRun]) -> None:
    levels = sorted(level for level in drafts if level is not None)
    if not levels:
        return
    quantiles = np.hstack([drafts[level].answered() for level in levels])
    point = drafts[None].answered() if None in drafts else np.full((1, 1), np.nan)
    for level, forecast in zip(levels, in_order(quantiles, np.array(levels), point).T, strict=True):
        reissue(drafts[level], level, forecast)
