"""Predict in sequence with guarantees."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from hedgerow import hooks
from hedgerow.errors import DoubtError, HedgerowError, InputError, StateConflictError, StateError

if TYPE_CHECKING:
    from hedgerow.combining.combiner import Combiner, combine
    from hedgerow.combining.result import CombineResult
    from hedgerow.comparing import (
        Audit,
        Comparison,
        Monitor,
        Shortlist,
        audit,
        compare,
        shortlist,
    )
    from hedgerow.learning.learner import Learner, LearnResult, learn
    from hedgerow.losses.custom import CustomLoss

__version__ = "0.1.0"

__all__ = [
    "Audit",
    "CombineResult",
    "Combiner",
    "Comparison",
    "CustomLoss",
    "DoubtError",
    "HedgerowError",
    "InputError",
    "LearnResult",
    "Learner",
    "Monitor",
    "Shortlist",
    "StateConflictError",
    "StateError",
    "audit",
    "combine",
    "compare",
    "learn",
    "shortlist",
]

# Imported on first use, so that `hedgerow --help` loads neither Numba nor Polars.
_SUBPACKAGES = ("convex", "domains", "evidence", "experts")
_HOMES = {
    "combine": "combining.combiner",
    "Combiner": "combining.combiner",
    "CombineResult": "combining.result",
    "compare": "comparing",
    "audit": "comparing",
    "shortlist": "comparing",
    "Audit": "comparing",
    "Comparison": "comparing",
    "Shortlist": "comparing",
    "Monitor": "comparing",
    "learn": "learning.learner",
    "LearnResult": "learning.learner",
    "CustomLoss": "losses.custom",
    "Learner": "learning.learner",
}

# The two calls that go up the layers.
hooks.presenter = lambda: import_module("hedgerow.report.presenter")
hooks.cluster = lambda: import_module("hedgerow.integrations.cluster")


def __getattr__(name: str) -> Any:
    if name in _SUBPACKAGES:
        return import_module(f"hedgerow.{name}")
    if name in _HOMES:
        return getattr(import_module(f"hedgerow.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'hedgerow' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *_SUBPACKAGES]
