"""The choices that define a run of `combine`, checked and in their standard spelling."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Self

import numpy as np

from hedgerow.combining.intervals.levels import checked_levels
from hedgerow.combining.promise import check_loss
from hedgerow.combining.rules import named_learner
from hedgerow.errors import InputError
from hedgerow.experts.checks import checked_count
from hedgerow.experts.registry import GivenMethod, method_name
from hedgerow.losses import canonical_name, named_loss
from hedgerow.losses.custom import CustomLoss, job_loss
from hedgerow.numerics.arrays import Floats
from hedgerow.tables.timing import Span, Timing, canonical_span

TOLERANCE = 0.1


def _checked_prior(prior: Mapping[str, float] | None) -> dict[str, float]:
    if prior is None:
        return {}
    if not hasattr(prior, "items"):
        raise InputError("prior must map experts' names to masses, as in {'a': 2, 'b': 1}")
    for name, mass in prior.items():
        if not isinstance(mass, Real) or not (mass == 0 or 1e-50 <= float(mass) <= 1e50):
            raise InputError(f"the prior of {name!r} must be 0 or from 1e-50 to 1e50, not {mass!r}")
    return {str(name): float(mass) for name, mass in prior.items()}


def _checked_tolerance(baseline: str | None, tolerance: float | None, loss: str) -> float | None:
    if baseline is None:
        if tolerance is not None:
            raise InputError("a tolerance needs a baseline: a column, 'mean' or 'median'")
        return None
    if not isinstance(baseline, str):
        raise InputError(f"the baseline is a column's name, 'mean' or 'median', not {baseline!r}")
    check_loss(named_loss(loss), loss)
    if tolerance is None:
        return TOLERANCE
    if not isinstance(tolerance, Real) or not 1e-6 <= float(tolerance) <= 1e6:
        raise InputError(
            f"the tolerance is a share from 1e-6 to 1e6, such as 0.1 for 10%, not {tolerance!r}"
        )
    return float(tolerance)


@dataclass(frozen=True)
class Settings:
    loss: str  # A `JobLoss` if it is the user's own.
    method: str  # A `CustomMethod` if it is the user's own, or has options.
    prior: dict[str, float]
    delay: int | str
    block: int | str
    patience: int
    convex: bool
    pool: bool
    baseline: str | None
    tolerance: float | None
    level: tuple[float, ...]  # Of the intervals, in percent.

    @classmethod
    def checked(
        cls,
        loss: str | CustomLoss,
        method: GivenMethod,
        prior: Mapping[str, float] | None,
        delay: Span | None,
        block: Span | None,
        patience: int,
        convex: bool,
        pool: bool,
        baseline: str | None = None,
        tolerance: float | None = None,
        level: float | Sequence[float] | None = None,
    ) -> Self:
        name = method_name(method)
        loss = job_loss(loss) or canonical_name(str(loss))
        if name != "auto":
            named_learner(name, loss)
        masses = _checked_prior(prior)
        if name == "median" and set(masses.values()) - {0, 1}:
            raise InputError("the median takes no prior, other than 0 to leave an expert out")
        return cls(
            loss,
            name,
            masses,
            canonical_span(delay or 0, "delay"),
            canonical_span(block or 0, "block"),
            checked_count(patience, "patience", 10**9),
            bool(convex),
            bool(pool),
            baseline,
            _checked_tolerance(baseline, tolerance, loss),
            checked_levels(level, loss),
        )

    @property
    def timing(self) -> Timing:
        return Timing(self.delay, self.block)

    def loss_at(self, level: float | None) -> str:
        return self.loss if level is None else f"pinball:{level}"

    def masses(self, experts: Sequence[str]) -> Floats:
        """Return the prior, not normalised, so that a newcomer changes nobody else's mass."""
        return np.array([self.prior.get(name, 1.0) for name in experts])
