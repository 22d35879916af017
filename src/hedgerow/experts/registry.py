"""Find the learners that can combine forecasts. Defining a subclass is enough to be found."""

import inspect
from typing import Any

from hedgerow.errors import InputError, suggestion
from hedgerow.experts.learner import ExpertLearner


def _learners() -> dict[str, ExpertLearner[Any]]:
    found: dict[str, ExpertLearner[Any]] = {}
    waiting = ExpertLearner.__subclasses__()
    for kind in waiting:
        waiting += kind.__subclasses__()
        if not inspect.isabstract(kind) and (learner := kind.for_any_range()) is not None:
            found.setdefault(kind.__name__.lower(), learner)
    return found


def learner_for(method: str, loss: str, n_classes: int = 0) -> ExpertLearner[Any]:
    """Return the learner that `combine` runs for a method (a class name in lower case)."""
    learners = _learners()
    if method not in learners:
        raise InputError(f"unknown method {method!r}; {suggestion(method, ['auto', *learners])}")
    return learners[method]
