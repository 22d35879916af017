"""Find the learners by name. Defining a subclass of `ExpertLearner` is enough to be found."""

import inspect
from typing import Any

from hedgerow.errors import InputError, suggestion
from hedgerow.experts.learner import ExpertLearner
from hedgerow.experts.saving import descendants


def learner_classes() -> dict[str, type[ExpertLearner[Any]]]:
    """Return every learner's class, under its name in lower case."""
    found: dict[str, type[ExpertLearner[Any]]] = {}
    for kind in descendants(ExpertLearner):
        if not inspect.isabstract(kind):
            found.setdefault(kind.__name__.lower(), kind)
    return found


def methods() -> list[str]:
    """Return the names that `combine` takes, under some loss."""
    return sorted(name for name, kind in learner_classes().items() if not kind.no_combine)


def learner_for(method: str, loss: str, n_classes: int = 0) -> ExpertLearner[Any]:
    """Return the learner that `combine` runs for a method (a class name in lower case)."""
    classes = learner_classes()
    if method not in classes:
        raise InputError(f"unknown method {method!r}; {suggestion(method, ['auto', *methods()])}")
    return classes[method].for_combine(loss, n_classes)
