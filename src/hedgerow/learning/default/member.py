"""What a member of the default is: a state, a `forecast` and an `update`.

Its `start(size)` returns a named tuple of arrays with room for `size` coefficients. When more
features come, the arrays are copied into the corners of a larger start.
"""

import math
from typing import Any, NamedTuple

from hedgerow.learning.rows import FeatureRows
from hedgerow.losses import Loss
from hedgerow.numerics.arrays import Floats, Record
from hedgerow.numerics.jit import generic


class CurrentRow(NamedTuple):
    """What a member may know of a row before its target."""

    rows: FeatureRows
    number: int  # Which of those.
    learning: bool  # Whether `update` comes next, for this same row.
    loss: Loss
    noise: Record  # See `noise.NOISE`.
    weight: float  # Over the mean weight so far.


@generic
def forecast(state: Any, row: CurrentRow, advice: Floats) -> None:
    """Write the member's score for the row to `advice[0]`."""
    raise NotImplementedError


@generic
def update(state: Any, row: CurrentRow, advice: Floats, target: float) -> None:
    """Learn the row that was just forecast. `advice` is what was used of that forecast."""
    raise NotImplementedError


@generic
def hold(state: Any) -> None:
    """Keep a copy of what `forecast_held` needs. A member may do without these two."""


@generic
def forecast_held(state: Any, row: CurrentRow, advice: Floats) -> None:
    """Score the row that was just forecast by the copy. NaN: the member cannot stand still."""
    advice[0] = math.nan


class MemberChain(NamedTuple):
    """Several states as one, since compiled code cannot loop over different types."""

    first: Any
    n_scores: int  # How many the first gives: one, or for Kalman filters one each.
    rest: Any


@forecast.register(MemberChain)
def _forecast_each(state: MemberChain, row: CurrentRow, advice: Floats) -> None:
    forecast(state.first, row, advice[: state.n_scores])
    forecast(state.rest, row, advice[state.n_scores :])


@hold.register(MemberChain)
def _hold_each(state: MemberChain) -> None:
    hold(state.first)
    hold(state.rest)


@forecast_held.register(MemberChain)
def _forecast_each_held(state: MemberChain, row: CurrentRow, advice: Floats) -> None:
    forecast_held(state.first, row, advice[: state.n_scores])
    forecast_held(state.rest, row, advice[state.n_scores :])


@update.register(MemberChain)
def _update_each(state: MemberChain, row: CurrentRow, advice: Floats, target: float) -> None:
    update(state.first, row, advice[: state.n_scores], target)
    update(state.rest, row, advice[state.n_scores :], target)
