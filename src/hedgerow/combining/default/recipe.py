"""The default's members and constants. No constant has a unit, and one set serves all data."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

from hedgerow.combining.default.blend import Constants
from hedgerow.combining.default.departures import PANEL_DEPARTURES
from hedgerow.combining.default.member import Member, Scope
from hedgerow.combining.default.members import BASE_MIXES, MEMBERS, SPECIALISTS
from hedgerow.numerics.jit import kernel_for


@dataclass(frozen=True)
class Recipe:
    base_mixes: tuple[Member, ...] = BASE_MIXES
    members: tuple[Member, ...] = MEMBERS
    constants: Constants = Constants()  # noqa: RUF009
    departures: Member = PANEL_DEPARTURES
    specialists: tuple[Member, ...] = SPECIALISTS
    uses_context: bool = False

    def __post_init__(self) -> None:
        names = [member.name for member in self.base_mixes + self.members]
        if twice := {name for name in names if names.count(name) > 1}:
            raise ValueError(f"two members of the default are named {min(twice)!r}")
        for name, rule, *_ in self.base_mixes + self.members:
            if hasattr(rule, "start") != hasattr(rule, "update"):
                raise ValueError(f"the member {name!r} needs both start and update, or neither")
        if any(member.scope != "track" or member.corrects for member in self.base_mixes):
            raise ValueError("a base mix can neither be shared nor correct the base")

    def without(self, left_out: Callable[[Member], bool]) -> Self:
        """Set these members' masses to 0. Unlike a shorter list, that needs no new compilation."""
        base_mixes, members, (departures,) = (
            tuple(member._replace(mass=0.0) if left_out(member) else member for member in listed)
            for listed in (self.base_mixes, self.members, [self.departures])
        )
        return replace(self, base_mixes=base_mixes, members=members, departures=departures)

    def for_one_horizon(self) -> Self:
        """Drop the members that a table without times of issue would never wake."""
        return replace(self, members=tuple(member for member in self.members if not member.across))

    def with_context(self) -> Self:
        return replace(self, members=self.members + self.specialists, uses_context=True)

    def over(self, scope: Scope) -> list[Member]:
        return [member for member in (*self.members, self.departures) if member.scope == scope]

    @property
    def blend_constants(self) -> Constants:
        bits = sum((own.scope == "panel") << column for column, own in enumerate(self.members))
        return self.constants._replace(panel_bits=bits)

    @property
    def corrects(self) -> bool:
        return any(member.corrects and member.mass for member in self.members)

    @property
    def shares(self) -> bool:
        return any(member.mass for member in self.shared)

    @property
    def shared(self) -> list[Member]:
        return [member for member in (*self.members, self.departures) if member.shared]

    def bucket_floats(self, n_experts: int) -> int:
        """Return the size of the shared members' sums for one horizon and time."""
        return 2 + sum(a.size for member in self.shared for a in member.rule.start(1, n_experts))

    def compiled(self, function: Callable[..., None]) -> Callable[..., None]:
        """Return a function that calls these members as a kernel."""
        return kernel_for(function, *(member.rule for member in self.base_mixes + self.members))
