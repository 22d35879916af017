"""What a test asks and on what terms, checked and in standard spelling."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from hedgerow.errors import InputError, suggestion
from hedgerow.evidence.checks import checked_alpha
from hedgerow.experts.checks import checked_count
from hedgerow.losses import canonical_name
from hedgerow.tables.forecast_table import LARGEST_VALUE
from hedgerow.tables.options import TableOptions
from hedgerow.tables.timing import Span, Timing, canonical_span

AUTO = "auto"
QUANTILES = "pinball"  # With no level: each row of a hub's table has its own.
ACCURACY = "accuracy"  # Forecasts are labels, and the loss is 1 for a wrong one.
SCORES = "scores"  # The columns are scores, and the loss is minus the score.
KINDS = ("shortlist", "audit", "compare")  # By the number of models named.


def _checked_bounds(bounds: Any) -> tuple[float, float] | None:
    if bounds is None:
        return None
    try:
        low, high = map(float, bounds.split(",") if isinstance(bounds, str) else bounds)
        if -LARGEST_VALUE <= low < high <= LARGEST_VALUE:
            return low, high
    except (TypeError, ValueError):
        pass
    raise InputError(
        f"bounds must be the lowest and the highest possible outcome, as in 0,100, not {bounds!r}"
    )


def _checked_loss(loss: str | None, scores: bool) -> str:
    name = AUTO if loss is None else str(loss).strip().lower()
    if scores and name not in (AUTO, SCORES):
        raise InputError(f"scores are compared as they stand, so they take no loss, not {loss!r}")
    if scores:
        return SCORES
    return name if name in (AUTO, QUANTILES, ACCURACY) else canonical_name(str(loss))


@dataclass(frozen=True)
class Question:
    models: tuple[str, ...]
    loss: str  # AUTO until the first outcome has been seen.
    alpha: float
    bounds: tuple[float, float] | None
    delay: int | str
    block: int | str
    patience: int
    by: str
    exact: bool
    scores: bool
    strict: bool = False  # See `Timing`. A hub's first table decides it.

    @classmethod
    def checked(
        cls,
        models: Sequence[str],
        loss: str | None,
        alpha: float,
        bounds: Any,
        delay: Span | None,
        block: Span | None,
        patience: int,
        by: str,
        exact: bool,
        scores: bool,
    ) -> Self:
        if len(models) > 2 or not all(isinstance(name, str | int) for name in models):
            raise InputError(
                "name two models to compare, one to audit, or none for a shortlist;"
                f" got {str(list(models))[:80]}"
            )
        names = tuple(map(str, models))
        if len(set(names)) < len(names):
            raise InputError(f"{names[0]!r} cannot be compared with itself")
        if by not in (ways := ("mean", "wins")):
            raise InputError(f"by={by!r} is unknown; {suggestion(str(by), ways)}")
        for name, flag in (("exact", exact), ("scores", scores)):
            if flag not in (True, False):
                raise InputError(f"{name} must be True or False, not {flag!r}")
        return cls(
            names,
            _checked_loss(loss, scores),
            checked_alpha(alpha),
            _checked_bounds(bounds),
            canonical_span(delay or 0, "delay"),
            canonical_span(block or 0, "block"),
            checked_count(patience, "patience", 10**9, least=0),
            by,
            bool(exact),
            bool(scores),
        )

    @property
    def kind(self) -> str:
        return KINDS[len(self.models)]

    @property
    def by_wins(self) -> bool:
        return self.by == "wins"

    @property
    def needs_range(self) -> bool:
        """Whether the test must know beforehand how far apart two losses can be."""
        return self.exact and not self.by_wins

    @property
    def timing(self) -> Timing:
        return Timing(self.delay, self.block, self.strict)


def with_models(
    question: Question, options: TableOptions, changes: Mapping[str, Any]
) -> dict[str, Any]:
    """Add to changes of the table options, so that the models named are always read."""
    others = () if question.kind == "compare" else options.experts
    experts = dict.fromkeys([*question.models, *others])
    return {**changes, "experts": experts if others or question.kind == "compare" else None}
