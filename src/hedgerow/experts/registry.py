"""From the `method` that a user gives to the learner that `combine` runs.

A method is a name, a learner's class or an instance. Defining a subclass of `ExpertLearner` is
enough for its name to be found. Settings and saved state hold only names, never code.
"""

import inspect
import sys
from collections.abc import Iterable
from importlib import import_module
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from hedgerow.errors import InputError, StateError, suggestion
from hedgerow.experts.learner import ExpertLearner
from hedgerow.experts.saving import descendants

GivenMethod: TypeAlias = str | ExpertLearner[Any] | type[ExpertLearner[Any]]


class CustomMethod(str):
    """The name of a user's learner, or of ours with options. It brings both with it."""

    kind: type[ExpertLearner[Any]]
    options: dict[str, Any]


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


def _spelt(option: Any) -> str:
    if isinstance(option, np.ndarray):
        return repr(option.tolist())  # In full, where NumPy would round and abridge.
    return getattr(option, "__qualname__", None) or repr(option)


def method_name(method: GivenMethod) -> str:
    """Return the standard name of a method. It tells apart learners whose options differ.

    >>> from hedgerow.experts import Hedge, MLPoly
    >>> method_name("ML-Poly"), method_name(MLPoly(3)), method_name(Hedge(3, rate=0.5))
    ('mlpoly', 'mlpoly', 'custom:Hedge(rate=0.5)')
    """
    if isinstance(method, str):
        plain = method.strip().lower().replace("-", "")
        return method if isinstance(method, CustomMethod) else plain
    kind = method if isinstance(method, type) else type(method)
    if not issubclass(kind, ExpertLearner) or inspect.isabstract(kind):
        raise InputError(
            "a method is a name, or an ExpertLearner with start, bound and potential_of; not"
            f" {method!r}"
        )
    options = {} if isinstance(method, type) else method.options_for_combine()
    if kind.__module__.startswith("hedgerow.") and not options:
        return kind.__name__.lower()
    listed = ", ".join(f"{name}={_spelt(options[name])}" for name in sorted(options))
    name = CustomMethod(f"custom:{kind.__name__}" + f"({listed})" * bool(options))
    name.kind, name.options = kind, options
    return name


def learner_for(
    method: str, loss: str, n_classes: int = 0, others: Iterable[str] = ()
) -> ExpertLearner[Any]:
    """Return the learner for a name from `method_name`. `others` are methods to suggest too."""
    if isinstance(method, CustomMethod):
        return method.kind.for_combine(loss, n_classes, **method.options)
    classes = learner_classes()
    if method not in classes:
        hint = suggestion(method, [*others, *methods()])
        if ":" in method:
            hint = "in Python, give the learner itself"
        raise InputError(f"unknown method {method!r}; {hint}")
    return classes[method].for_combine(loss, n_classes)


def imported_method(text: str) -> str:
    """Import the learner that the command's user names as "module:name", and return its name.

    Never pass text from a file, since importing a module runs it.
    """
    module, _, attribute = text.strip().partition(":")
    if not all(word.isidentifier() for word in [*module.split("."), attribute]):
        raise InputError(f"--method {text}: name a learner as in my_module:MyLearner")
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        learner = getattr(import_module(module), attribute)
    except Exception as error:
        cause = f"{type(error).__name__}: {error}"
        raise InputError(f"--method {text}: cannot be imported: {cause}") from error
    return method_name(learner)


def resumed_method(
    path: object, saved: str, given: GivenMethod | None, others: Iterable[str] = ()
) -> str:
    """Return the method with which a saved job goes on. `given` is what the user names anew."""
    classes = learner_classes()
    if given is None:
        if saved not in (*others, *classes):
            raise StateError(
                f"{path}: was saved with the method {saved!r} and holds no code; name that learner"
                " again, as in load(path, method=...) or --method my_module:MyLearner"
            )
        return saved
    name = method_name(given)
    # A job may have begun with the name of a user's class in lower case.
    same = isinstance(name, CustomMethod) and classes.get(saved) is name.kind and not name.options
    if name != saved and not same:
        raise StateError(f"{path}: was saved with the method {saved!r}, not {name!r}")
    return name
