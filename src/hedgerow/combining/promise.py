"""Keep each track's total loss within 1 + tolerance times a baseline's, whatever the outcomes.

A row's excess is our loss minus 1 + tolerance times the baseline's. Its reserve is the largest
excess that any outcome could bring, or 0 if that is more. At a distance d from the baseline:

    square loss             (1 + 1 / tolerance) d^2
    absolute and pinball    the slope times |d|
    Brier and log           the excess under the worst class

The room is minus the excess of the rows learned, minus the reserves of all others. A forecast moves
from the baseline towards the method's only as far as the room covers its reserve. So the room is
never below 0, and the total excess never above 0, whichever of the pending outcomes arrive.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from hedgerow.combining.averages import AVERAGES, mean_weights, means, median_weights, medians
from hedgerow.errors import InputError, suggestion
from hedgerow.experts.driver import ACTIONS, FORECAST, LEARN, UNINFORMED, Schedule
from hedgerow.experts.tally import OURS, Tally
from hedgerow.losses import Loss, target_of, value
from hedgerow.numerics.arrays import Floats, Ints
from hedgerow.numerics.jit import inline, kernel, select

# Rounding must neither break the promise nor decide a forecast. So a move stops just short, and
# room below this share of what the tolerance has allowed so far counts as none.
_SHORT, _LEAST_ROOM = 1.0 - 1e-6, 1e-5


class PromiseState(NamedTuple):
    room: Floats
    rows: Floats  # Those learned in which the baseline was awake,
    ours: Floats  # and the total losses on them.
    theirs: Floats


def start_promise(n_tracks: int, n_experts: int) -> PromiseState:
    return PromiseState(*np.zeros((4, n_tracks, 1)))


def check_loss(loss: Loss, name: str) -> None:
    """Refuse a loss under which no reserve covers the worst outcome."""
    if loss.custom:
        raise InputError(f"no promise can be kept under {name}: its worst outcome is not known")
    if loss.relative:
        raise InputError(
            f"no promise can be kept under {name} loss: an outcome near 0 makes the least step from"
            " the baseline cost without limit; use the absolute loss"
        )


class Promise(NamedTuple):
    baseline: int | str  # An expert's column, or one of `AVERAGES`.
    tolerance: float

    @classmethod
    def checked(cls, baseline: str, tolerance: float, experts: Sequence[str], width: int) -> Self:
        if baseline in experts and baseline in AVERAGES:
            raise InputError(
                f"the baseline {baseline!r} may be that column or the experts' {baseline}; rename"
                " the column"
            )
        if baseline in experts:
            return cls(experts.index(baseline), tolerance)
        if baseline not in AVERAGES:
            hint = suggestion(baseline, [*experts, *AVERAGES])
            raise InputError(f"the baseline {baseline!r} is no expert with a forecast; {hint}")
        if baseline == "median" and width > 2:
            raise InputError("the classes' medians do not sum to 1; take the mean or a column")
        return cls(baseline, tolerance)

    def forecasts(self, advice: Floats) -> Floats:
        """Return the baseline's, by cell and class."""
        if isinstance(self.baseline, int):
            return advice[..., self.baseline].copy()
        return means(advice) if self.baseline == "mean" else medians(advice)

    def weights(self, advice: Floats) -> Floats:
        """Return the baseline's, by cell and expert."""
        if isinstance(self.baseline, int):
            return np.eye(1, advice.shape[2], self.baseline)
        return (mean_weights if self.baseline == "mean" else median_weights)(advice[:, 0])


class PromisedRows(NamedTuple):
    """By cell. NaN is no forecast."""

    advice: Floats
    outcome: Floats
    baseline: Floats
    own: Floats  # The method's forecast; for a row of an earlier run, the one issued.
    issued: Floats
    share: Floats  # How far `issued` is on the way from `baseline` to `own`.


@kernel
def _loss(loss: Loss, forecast: Floats, outcome: float) -> float:
    total = 0.0
    for c in range(len(forecast)):
        total += value(loss, forecast[c], target_of(outcome, c, len(forecast)))
    return total


@kernel
def _reserve(loss: Loss, tolerance: float, forecast: Floats, baseline: Floats) -> float:
    step, worst = float(forecast[0] - baseline[0]), 0.0
    if step != step:
        return 0.0
    if loss.probabilities:
        for c in range(max(len(forecast), 2)):
            allowed = (1.0 + tolerance) * _loss(loss, baseline, 1.0 * c)
            worst = max(worst, _loss(loss, forecast, 1.0 * c) - allowed)
        return worst
    # That is the slope times |d|, or d^2.
    return value(loss, step, 0.0) * (1.0 if loss.kinked else 1.0 + 1.0 / tolerance)


@kernel
def _affordable(loss: Loss, tolerance: float, room: float, own: Floats, baseline: Floats) -> float:
    """Return a share of the way to `own` whose reserve fits the room."""
    whole, share = _reserve(loss, tolerance, own, baseline), 1.0
    if whole <= room:
        return 1.0
    if not loss.probabilities:
        return _SHORT * (room / whole if loss.kinked else math.sqrt(room / whole))
    for c in range(max(len(own), 2)):  # Each class's excess is convex in the share.
        theirs = _loss(loss, baseline, 1.0 * c)
        rise = _loss(loss, own, 1.0 * c) - theirs
        if rise > 0.0:
            share = min(share, (room + tolerance * theirs) / rise)
    return _SHORT * share


@kernel
def release(
    state: PromiseState, loss: Loss, tolerance: float, rows: PromisedRows, cells: Ints, track: Ints
) -> None:
    """Give back the reserves of earlier forecasts that are replaced."""
    for i, cell in enumerate(cells):
        state.room[track[i], 0] += _reserve(loss, tolerance, rows.issued[cell], rows.baseline[cell])


@inline
def _charge(tally: Tally, advice: Floats, extra: float) -> None:
    """The method tallied its own forecast. What ours lost beyond it joins the delay term."""
    tally.totals[OURS] += extra
    for k in range(len(tally.regret)):
        if k >= len(advice) or advice[k] == advice[k]:
            tally.regret[k] += extra
            tally.delay[k] += extra


@kernel
def hold_back(
    states: PromiseState,
    tallies: Tally,
    loss: Loss,
    tolerance: float,
    rows: PromisedRows,
    schedule: Schedule,
    dry_run: bool,
) -> None:
    """Follow the schedule, writing `rows.issued` and `rows.share`."""
    for track in range(len(states.room)):
        state = select(states, track)
        for step in schedule.steps[schedule.starts[track] : schedule.starts[track + 1]]:
            cell = step // ACTIONS
            own, issued, baseline = rows.own[cell], rows.issued[cell], rows.baseline[cell]
            if np.isnan(own[0] - baseline[0]):
                continue
            if step & FORECAST and not dry_run:
                room = state.room[0]
                if room < _LEAST_ROOM * tolerance * state.theirs[0] or step & UNINFORMED:
                    room = 0.0  # A late row may not use what later outcomes have earned.
                share = _affordable(loss, tolerance, room, own, baseline)
                if share < 1.0:
                    for c in range(len(own)):
                        issued[c] = baseline[c] + share * (own[c] - baseline[c])
                    if _reserve(loss, tolerance, issued, baseline) > room:  # By rounding.
                        share = 0.0
                        for c in range(len(own)):
                            issued[c] = baseline[c]
                rows.share[cell] = share
                state.room[0] -= _reserve(loss, tolerance, issued, baseline)
            if step & LEARN:
                y = rows.outcome[cell]
                ours, theirs = _loss(loss, issued, y), _loss(loss, baseline, y)
                held = _reserve(loss, tolerance, issued, baseline)
                state.room[0] += held + tolerance * theirs + (theirs - ours)
                state.rows[0] += 1.0
                state.ours[0] += ours
                state.theirs[0] += theirs
                _charge(select(tallies, track), rows.advice[cell, 0], ours - _loss(loss, own, y))
