"""What the job needs from a method: one linear score, learned row by row."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import copy
from typing import Any, NamedTuple, Self

from hedgerow.learning.rows import Lesson, learned_rows, linear_scores, section
from hedgerow.losses import Loss
from hedgerow.losses.margins import row_losses
from hedgerow.numerics.arrays import Floats
from hedgerow.state import Arrays


class Proof(NamedTuple):
    """The regret of a model's fresh scores is at most `theorem` + `guard`."""

    theorem: float
    guard: float  # Measured: the cost of the steps that the theorem does not cover.
    no_guarantee: str | None = None  # Why the theorem is infinite.


class Auditor(ABC):
    """Plays a model on, beside a comparator."""

    def __init__(self, loss: Loss, comparator: Floats) -> None:
        self.loss, self.comparator, self.regret = loss, comparator, 0.0

    def play(self, lesson: Lesson) -> None:
        rows = learned_rows(lesson)
        first, stop = (int(rows[0]), int(rows[-1]) + 1) if len(rows) else (0, 0)
        rival = linear_scores(section(lesson.rows, first, stop), self.comparator)[rows - first]
        targets = lesson.targets[rows]
        self.replay(lesson, targets, rival)
        ours, theirs = (row_losses(self.loss, s, targets) for s in (lesson.fresh[rows], rival))
        self.regret += float((ours - theirs).sum())

    @abstractmethod
    def replay(self, lesson: Lesson, targets: Floats, rival: Floats) -> None:
        """Play the lesson. The arrays have an entry for each row that it learns."""

    @abstractmethod
    def proof(self) -> Proof: ...


class Model(ABC):
    size: int  # How many coefficients there is room for, the intercept included.
    bytes_per_feature: int  # At the least.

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
