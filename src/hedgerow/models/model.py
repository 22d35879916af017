"""What the job needs from a method: one linear score, learned row by row."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import copy
from typing import Any, NamedTuple, Protocol, Self

from hedgerow.models.rows import Lesson
from hedgerow.numerics.arrays import Floats
from hedgerow.statefile import Arrays


class Proof(NamedTuple):
    """The theorem bounds the regret on the method's surrogate losses; both are for one run."""

    theorem: float
    surrogate_regret: float
    no_guarantee: str | None = None  # Why the theorem is infinite.


class Auditor(Protocol):
    def play(self, lesson: Lesson) -> None: ...
    def proof(self) -> Proof: ...


class Model(ABC):
    size: int  # How many coefficients there is room for, the intercept included.

    @abstractmethod
    def reserve(self, size: int) -> None:
        """Make room for `size` coefficients. New ones have never been seen."""

    @abstractmethod
    def call(self, lesson: Lesson) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        """Return the kernel that plays a lesson, and its arguments."""

    @abstractmethod
    def coefficients(self) -> Floats: ...

    @abstractmethod
    def auditor(self, comparator: Floats, final: Self) -> Auditor:
        """Return what plays this model on, to the state `final`, beside a comparator."""

    @abstractmethod
    def arrays(self) -> Arrays: ...

    @abstractmethod
    def restore(self, arrays: Arrays) -> None:
        """Take copies of what `arrays` returned. Raise ValueError unless they fit together."""

    def fault(self, status: int) -> str:
        """Say why the model cannot go on, if its kernel can return such a status."""
        raise NotImplementedError

    def copy(self) -> Self:
        twin = copy(self)
        twin.restore(self.arrays())
        return twin


def copy_corner(old: Any, new: Any) -> None:
    """Copy the entries that two arrays of different sizes have in common."""
    corner = tuple(map(slice, map(min, old.shape, new.shape)))
    new[corner] = old[corner]
