"""What the job needs from a method: one linear score, learned row by row."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import copy
from typing import Any, NamedTuple, Self

import numpy as np

from hedgerow.learning.rows import RowsToScore, learned_rows, linear_scores, section
from hedgerow.losses import Loss
from hedgerow.losses.margins import row_losses
from hedgerow.numerics.arrays import Floats
from hedgerow.state import Saved


class Proof(NamedTuple):
    """The regret of a model's undelayed scores is at most `theorem` + `guard`."""

    theorem: float
    guard: float  # Measured: the cost of the steps that the theorem does not cover.
    no_guarantee: str | None = None  # Why the theorem is infinite.


class Certifier(ABC):
    """Plays a model through a run again, and bounds its regret to fixed coefficients."""

    def __init__(self, loss: Loss, comparator: Floats) -> None:
        self.loss, self.comparator, self.regret = loss, comparator, 0.0

    def play(self, work: RowsToScore) -> None:
        rows = learned_rows(work)
        first, stop = (int(rows[0]), int(rows[-1]) + 1) if len(rows) else (0, 0)
        rival = linear_scores(section(work.rows, first, stop), self.comparator)[rows - first]
        targets = work.targets[rows]
        self.replay(work, targets, rival)
        ours, theirs = (row_losses(self.loss, s, targets) for s in (work.undelayed[rows], rival))
        self.regret += float(
            ((ours - theirs) * (work.weights[rows] if len(work.weights) else 1)).sum()
        )

    @abstractmethod
    def replay(self, work: RowsToScore, targets: Floats, rival: Floats) -> None:
        """Play the rows, given the target and the comparator's score of each that is learned."""

    @abstractmethod
    def proof(self) -> Proof: ...


class Model(ABC):
    size: int  # How many coefficients there is room for, the intercept included.
    bytes_per_feature: int  # At the least.
    has_still = False  # Whether a model that stands still scores in a way of its own.
    # What it said of each row whose target is late, if it needs to know: a line each.
    issued: Floats = np.zeros((0, 0))

    @abstractmethod
    def reserve(self, size: int) -> None:
        """Make room for `size` coefficients. New ones have never been seen."""

    @abstractmethod
    def call(self, work: RowsToScore) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        """Return the kernel that scores and learns these rows, and its arguments."""

    @abstractmethod
    def coefficients(self) -> Floats: ...

    @abstractmethod
    def certifier(self, comparator: Floats, final: Self) -> Certifier:
        """Return a certifier for the run that leads from this model to `final`."""

    @abstractmethod
    def _resize(self, size: int) -> None:
        """Move the state to new arrays, with room for `size` coefficients."""

    @abstractmethod
    def saved(self) -> Saved:
        """Return views of all that has been learned, as nested state."""

    @abstractmethod
    def restore(self, saved: Saved) -> None:
        """Take copies of what `saved` returned. Raise ValueError unless they fit together."""

    def fault(self, status: int) -> str:
        """Say why the model cannot go on, if its kernel can return such a status."""
        raise NotImplementedError

    def copy(self) -> Self:
        twin = copy(self)
        twin._resize(self.size)
        return twin


def with_lines(table: Floats, size: int) -> Floats:
    """Return a copy of `table`, cut or filled up with zeros to `size` lines."""
    longer = np.zeros((size, *table.shape[1:]))
    longer[: len(table)] = table[:size]
    return longer


def copy_corners(old: Any, new: Any) -> None:
    """Copy the entries that two arrays of different sizes have in common; or two nests of them."""
    if isinstance(new, np.ndarray):
        sizes = () if old.shape == new.shape else map(min, old.shape, new.shape)
        corner = tuple(map(slice, sizes))
        new[corner] = old[corner]
    elif isinstance(new, dict | list | tuple):
        for key in new if isinstance(new, dict) else range(len(new)):
            copy_corners(old[key], new[key])
