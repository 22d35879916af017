"""What the learners that track a changing best expert share: a bound for every interval."""

from abc import abstractmethod
from typing import Any, Self

from numpy.typing import ArrayLike

from hedgerow.errors import InputError
from hedgerow.experts.comparator import Comparator
from hedgerow.experts.learner import ExpertLearner, State
from hedgerow.numerics.arrays import Floats


class Tracker(ExpertLearner[State]):
    """A learner with small regret on every interval of rounds. Its state counts `rounds`."""

    @abstractmethod
    def bound_since(self, state: State, earlier: State, comparator: Comparator) -> Floats:
        """Bound the regret of the rounds between two states."""

    def bound(self, state: State, comparator: Comparator) -> Floats:
        return self.bound_since(state, self.start(1, 1), comparator)

    def regret_bound_since(self, earlier: Self, comparator: ArrayLike | None = None) -> Any:
        """Bound `self.regret - earlier.regret`, where `earlier` is a copy made some rounds ago.

        Against a sequence of experts, add up the bounds of its segments.
        """
        now: Any = self._state
        then: Any = earlier._state if type(earlier) is type(self) else None
        if then is None or earlier.n_experts != self.n_experts or then.rounds > now.rounds:
            raise InputError("`earlier` must be a copy of this learner from an earlier round")

        def bound(rival: Comparator) -> Floats:
            return rival.where_covered(lambda: self.bound_since(now, then, rival))

        return self._against(comparator, bound)
