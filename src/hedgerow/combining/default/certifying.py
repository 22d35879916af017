"""The last two stages: blend the members, then certify the blend.

The top learner plays the blend against the experts and their plain mean. The blend has nearly all
of its prior, so it is followed unless it does badly. The bound grows with ln(BLEND_ODDS).
"""

import numpy as np

from hedgerow.combining.default.blend import Blend
from hedgerow.combining.default.buffers import Play
from hedgerow.combining.default.departures import Evidence, trust
from hedgerow.combining.methods import drive
from hedgerow.experts.driver import ACTIONS, LEARN, TIE
from hedgerow.experts.tally import Tally, empty_tally, record
from hedgerow.losses import Loss
from hedgerow.losses.custom import raise_faults
from hedgerow.numerics.arrays import Floats, Ints, take
from hedgerow.numerics.jit import kernel, select
from hedgerow.numerics.lanes import blocks, lane_sum, spread, where
from hedgerow.numerics.reductions import extremes
from hedgerow.numerics.threads import in_halves

BLEND_ODDS = 1e4
# The top learner's columns are the experts, then these two.
MEAN, BLEND = -2, -1


def column_masses(prior: Floats, odds: float = BLEND_ODDS) -> Floats:
    largest = max(prior.max(), 1.0)
    # A prior speaks against the plain mean, which then must not pull the forecast.
    return np.append(prior, [1.0 if (prior == 1).all() else 1e-9 * largest, odds * largest])


@kernel
def _lay_out(advice: Floats, blend: Floats, prior: Floats, columns: Floats) -> None:
    """Fill the columns. Where the experts agree, the mean and the blend equal them exactly."""
    for cell in range(len(advice)):
        for c in range(advice.shape[1]):
            given, out, total, count = advice[cell, c], columns[cell, c], spread(0.0), spread(0.0)
            for k in blocks(len(prior)):
                out[k] = numbers = given[k]
                awake = (numbers == numbers) & (prior[k] > 0.0)
                total += where(awake, numbers, 0.0)
                count += where(awake, 1.0, 0.0)
            (low, high), blended = extremes(given), blend[cell, c]
            out[MEAN] = low if low == high else lane_sum(total) / lane_sum(count)
            out[BLEND] = low if low == high and abs(blended - low) <= TIE * abs(low) else blended


def departure_weights(play: Play, cells: Ints) -> Floats:
    """Return them for cells that this play forecast; 0 for others."""
    plausible, *records = play.buffers.evidence
    evidence = Evidence._make([plausible[cells], *(take(record, cells) for record in records)])
    return trust(evidence, play.batch.advice[cells, 0], play.setup.prior)


def _follow_departures(play: Play) -> None:
    """Move all columns alike, so that the forecast moves whichever the top learner follows."""
    cells, followed = np.flatnonzero(play.buffers.flagged_forecasts), play.cache.followed
    weights, advice = departure_weights(play, cells), np.nan_to_num(play.batch.advice[cells, 0])
    followed[cells] += np.column_stack([weights.sum(axis=1), (weights * advice).sum(axis=1)])
    weight, weighted = followed[cells].T[:, :, None, None]
    play.columns[cells] = np.maximum(1 - weight, 0) * play.columns[cells] + weighted


def blend_members(play: Play) -> None:
    """Weigh the members as the driver weighs any experts, and fill `play.columns`."""
    cache, buffers, (constants, loss, prior, _) = play.cache, play.buffers, play.setup
    outcome = np.where(buffers.flagged_outcome | buffers.foreseen, np.nan, buffers.outcome)
    batch = play.batch._replace(advice=cache.members, outcome=outcome, forecast=cache.blend)
    masses = np.array([member.mass for member in play.recipe.members], float)
    blend = Blend(play.parts["blend"], constants)
    drive(blend, None, masses, loss, batch, buffers.slot, play.blend_weights)
    in_halves(
        lambda span: _lay_out(cache.guarded[span], cache.blend[span], prior, play.columns[span]),
        len(outcome),
        len(prior),
    )
    _follow_departures(play)


@kernel
def _tally_rows(
    tally: Tally, loss: Loss, track: Ints, advice: Floats, y: Floats, issued: Floats, spare: Floats
) -> None:
    for i in range(len(track)):
        record(select(tally, track[i]), loss, advice[i], y[i], issued[i], issued[i], spare)


def _restore_raw_losses(play: Play) -> None:
    """The driver scored the guarded data. The user is owed figures on the raw data."""
    batch, buffers, (_, loss, prior, _) = play.batch, play.buffers, play.setup
    (steps, starts), tally = batch.schedule, play.parts["tally"]
    places = np.flatnonzero((buffers.flagged_forecasts | buffers.flagged_outcome)[steps // ACTIONS])
    places = places[steps[places] & LEARN > 0]
    cells, track = steps[places] // ACTIONS, np.searchsorted(starts, places, "right") - 1

    def tallied(columns: Floats, outcome: Floats) -> Tally:
        own, spare = empty_tally(*tally.rows.shape), np.zeros(columns.shape[2])
        _tally_rows(own, loss, track, columns, outcome[cells], batch.forecast[cells], spare)
        return own

    columns = play.columns[cells]
    guarded = tallied(columns, buffers.outcome)
    _lay_out(batch.advice[cells], play.cache.blend[cells], prior, columns)
    columns[..., BLEND] = play.columns[cells, :, BLEND]
    raw = tallied(columns, batch.outcome)
    raise_faults(loss)
    for total, plus, minus in zip(tally, raw, guarded, strict=True):
        total += plus - minus
    play.parts["guard_term"].regret[...] += raw.regret - guarded.regret


def certify(play: Play) -> None:
    """Run the top learner on `play.columns`. It issues the forecasts, and keeps the tally."""
    parts, buffers, (_, loss, prior, _) = play.parts, play.buffers, play.setup
    batch = play.batch._replace(advice=play.columns, outcome=buffers.outcome)
    masses, weights = column_masses(prior), play.column_weights
    drive(parts["top learner"], parts["tally"], masses, loss, batch, buffers.slot, weights)
    if buffers.flagged_forecasts.any() or buffers.flagged_outcome.any():
        _restore_raw_losses(play)
