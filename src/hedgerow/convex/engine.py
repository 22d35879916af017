"""An engine is exponential weights in closed form, for one kind of prior and surrogate."""

from abc import ABC, abstractmethod
from typing import Any

from hedgerow.convex.posterior import Posterior
from hedgerow.numerics.arrays import Floats


class Engine(ABC):
    compiled = True
    context: str | None = None
    promise = ""

    @abstractmethod
    def start(self) -> Any: ...

    @abstractmethod
    def bound(self, state: Any, u: Floats) -> float: ...

    def regret(self, state: Any, u: Floats, sums: Floats) -> tuple[float, float] | None:
        """Return the regret on curved surrogates and the size of its terms, or None if linear.

        `sums` is that of `GradientTally`.
        """
        return None

    @abstractmethod
    def posterior(self, state: Any, point: Floats | None) -> Posterior:
        """Return the distribution whose mean is `point`: the next, unless that needs a context."""
