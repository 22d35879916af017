"""The choices that define a run of `combine`, checked and in their standard spelling."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

import numpy as np

from hedgerow.errors import InputError
from hedgerow.experts import ExpertLearner
from hedgerow.experts.checks import checked_count
from hedgerow.experts.registry import learner_for
from hedgerow.forecasts.ledger import Shape
from hedgerow.losses import canonical_name
from hedgerow.numerics.arrays import Floats
from hedgerow.tables.timing import Span, Timing, canonical_span

AUTO = "squint"


def _checked_prior(prior: Mapping[str, float] | None) -> dict[str, float]:
    if prior is None:
        return {}
    if not hasattr(prior, "items"):
        raise InputError("prior must map experts' names to masses, as in {'a': 2, 'b': 1}")
    for name, mass in prior.items():
        if not isinstance(mass, Real) or not (mass == 0 or 1e-50 <= float(mass) <= 1e50):
            raise InputError(f"the prior of {name!r} must be 0 or from 1e-50 to 1e50, not {mass!r}")
    return {str(name): float(mass) for name, mass in prior.items()}


@dataclass(frozen=True)
class Settings:
    loss: str
    method: str
    prior: dict[str, float]
    delay: int | str
    block: int | str
    patience: int

    @classmethod
    def checked(
        cls,
        loss: str,
        method: str,
        prior: Mapping[str, float] | None,
        delay: Span | None,
        block: Span | None,
        patience: int,
    ) -> Self:
        name = str(method).strip().lower().replace("-", "")
        if name != "auto":
            learner_for(name, canonical_name(loss))
        return cls(
            canonical_name(loss),
            name,
            _checked_prior(prior),
            canonical_span(delay or 0, "delay"),
            canonical_span(block or 0, "block"),
            checked_count(patience, "patience", 10**9),
        )

    @property
    def timing(self) -> Timing:
        return Timing(self.delay, self.block)

    @property
    def member(self) -> str:
        """The learner that `method` stands for."""
        return AUTO if self.method == "auto" else self.method

    def learner(self, shape: Shape) -> ExpertLearner[Any]:
        return learner_for(self.member, self.loss, len(shape.classes))

    def masses(self, experts: Sequence[str]) -> Floats:
        """Return the prior, not normalised, so that a newcomer changes nobody else's mass."""
        return np.array([self.prior.get(name, 1.0) for name in experts])
