"""What a member of the default is told, and how the stages call it.

A member's rule is a named tuple of constants, with the methods that docs/new-member.md lists:
`forecast`; `start` and `update` if it learns; `start_fit`, `fit` and `memory` if it learns across
series. Its state is a named tuple of arrays, as in `experts.protocol`.
"""

from typing import Any, Literal, NamedTuple

from hedgerow.experts.driver import Scratch
from hedgerow.losses import Loss
from hedgerow.numerics.arrays import Floats
from hedgerow.numerics.jit import inline, method
from hedgerow.numerics.lanes import blocks

PREFIX, AGES_OF = "member ", "ages of "  # Parts so named start afresh if a saved state lacks them.
# Whose rows a member learns from: one series at one horizon, all series at one horizon, one series
# at all horizons, or all series at all horizons.
Scope = Literal["track", "horizon", "series", "panel"]
_forecast, _update = method("forecast"), method("update", lambda rule, state, row, seen, _: None)


class Member(NamedTuple):
    name: str
    rule: Any
    mass: float = 1.0  # Its prior mass in the blend; 0 leaves it out.
    corrects: bool = False  # Whether it may leave the convex mixes of the experts.
    across: bool = False  # Whether it learns from all horizons together.

    @property
    def shared(self) -> bool:
        return hasattr(self.rule, "fit") and not hasattr(self.rule, "forget")

    @property
    def scope(self) -> Scope:
        if self.across:
            return "panel" if self.shared else "series"
        return "horizon" if self.shared else "track"

    @property
    def part(self) -> str:
        """Return the name of its state among a method's parts."""
        return PREFIX + self.name


class InputColumns(NamedTuple):
    """Where a regression finds each expert among its inputs."""

    of_expert: Floats  # 0 for none.
    n_inputs: int  # Only the columns below this are in use.


class Row(NamedTuple):
    """What is known of a row before its outcome. A base mix may use only the first three."""

    loss: Loss
    advice: Floats  # (width, experts); NaN for experts who sleep or whom the guard set aside
    awake: Floats  # The experts' prior masses; 0 for those.
    base: Floats  # (width,)
    wants_weights: bool  # Whether anyone will read the weights of this row.
    base_weights: Floats  # Written only if so.
    features: Floats  # For members that correct: see `history.describe`.
    limits: Floats  # A corrected forecast's floor, its ceiling and its reach; NaN for none.
    shared_columns: InputColumns  # For shared members: the same in every series.
    situation: int = 0  # See `situations.py`; 0 without a context.
    n_learned: float = 0.0  # The outcomes that its series had learned at its horizon.


class Observation(NamedTuple):
    """A row's outcome, and what follows from it."""

    outcome: float
    losses: Floats  # Of each expert; 0 for sleepers.
    mean_loss: float  # Over the awake experts.
    loss_scale: float  # The series' typical loss, or 0 if it has had none.
    error: float  # For members that correct: the outcome minus the base,
    error_scale: float  # and its typical size, or 0.
    just_forecast: bool  # Whether the scratch space is still as this row's `forecast` left it.


@inline
def several_awake(advice: Floats) -> bool:
    count = 0
    for forecast in advice:
        count += forecast == forecast
    return count > 1


@inline
def copy_base(row: Row, scratch: Scratch) -> float:
    """Do the work of `forecast` for a member that gives the base as it is."""
    for c in range(len(row.base)):
        scratch.forecast[c] = row.base[c]
    if row.wants_weights:
        for k in blocks(len(row.awake)):
            scratch.masses[k] = row.base_weights[k]
    return 1.0


@inline
def shift_base(row: Row, change: float, scratch: Scratch) -> float:
    """Do the work of `forecast` for a member that adds `change` to the base, as far as can be."""
    floor, ceiling = row.limits[0], row.limits[1]
    if not floor <= ceiling:
        return 0.0
    copy_base(row, scratch)
    scratch.forecast[0] = min(max(row.base[0] + change, floor), ceiling)
    return 1.0


@inline
def correct_base(row: Row, change: float, scratch: Scratch) -> float:
    """As `shift_base`, but a change beyond the reach fades: its fit does not apply to this row."""
    if abs(change) > row.limits[2]:
        change *= (row.limits[2] / abs(change)) ** 3
    return shift_base(row, change, scratch)


class BoundMember(NamedTuple):
    """A member with its state, as compiled code sees it."""

    rule: Any
    state: Any
    column: int  # Its place in its list.
    mass: float


@inline
def _scratch(row: Row, space: Floats) -> Scratch:
    return Scratch(row.awake, space[0], space[1], space[2], space[3])


@inline
def forecast_member(
    member: BoundMember, row: Row, spaces: Floats, forecasts: Floats, weights: Floats
) -> None:
    """Write the member's column of `forecasts` and its row of `weights`, unless it sleeps."""
    scratch = _scratch(row, spaces[member.column])
    share = _forecast(member.rule, member.state, row, scratch) if member.mass else 0.0
    if share:
        for c in range(len(forecasts)):
            forecasts[c, member.column] = scratch.forecast[c]
        if row.wants_weights:
            for k in blocks(len(row.awake)):
                weights[member.column][k] = share * scratch.masses[k]


@inline
def update_member(member: BoundMember, row: Row, spaces: Floats, seen: Observation) -> None:
    if member.mass:
        _update(member.rule, member.state, row, seen, _scratch(row, spaces[member.column]))
