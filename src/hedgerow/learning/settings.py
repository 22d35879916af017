"""A Learner's options, checked."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from hedgerow.errors import InputError, suggestion
from hedgerow.experts.checks import checked_count, checked_positive
from hedgerow.learning.default.model import DefaultModel
from hedgerow.learning.default.nonlinear.model import NonlinearModel
from hedgerow.learning.model import Model
from hedgerow.losses import named_loss
from hedgerow.losses.margins import canonical_name

Names = str | Iterable[str] | None
MOST_DELAY = 10**9
_LISTS = ("features", "exclude", "categories", "text")
DEFAULTS = ("auto", "linear")


def _names(given: Names) -> list[str] | None:
    if given is None:
        return None
    return [given] if isinstance(given, str) else list(map(str, given))


def _checked_method(given: str, options: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
    method = re.sub(r"[\s_-]", "", str(given).lower())
    allowed: Iterable[str] = ()
    if method not in DEFAULTS:
        from hedgerow.learning.named import METHODS, SHORT_NAMES

        method = SHORT_NAMES.get(method, method)
        if method not in METHODS:
            choices = [*DEFAULTS, *METHODS, *SHORT_NAMES]
            raise InputError(f"unknown method {given!r}; {suggestion(method, choices)}")
        allowed = METHODS[method][1]
    for name in options:
        if name not in allowed:
            hint = suggestion(name, allowed) if allowed else "it has none"
            raise InputError(f"the method {method!r} has no option {name!r}; {hint}")
    return method, {name: checked_positive(number, name) for name, number in options.items()}


@dataclass(frozen=True)
class LearnerSettings:
    loss: str
    method: str
    options: dict[str, Any]
    delay: int
    target: str | None
    features: list[str] | None
    exclude: list[str] | None
    categories: list[str] | None
    decimal: str | None
    text: list[str] | None
    weights: str | None  # A column's name.
    row_order: bool

    @classmethod
    def checked(cls, *fields: Any, **named: Any) -> Self:
        """Return the settings in standard spelling, from the fields as a user gave them."""
        given = cls(*fields, **named)
        for option in ("target", "weights"):
            if not isinstance(name := getattr(given, option), str | None):
                raise InputError(f"{option} must be a column's name, not {name!r:.60}")
        if given.decimal not in (None, ".", ","):
            raise InputError(f"decimal must be '.' or ',', not {given.decimal!r}")
        loss = canonical_name(given.loss)
        method, options = _checked_method(given.method, given.options or {})
        delay = checked_count(given.delay, "delay", MOST_DELAY, least=0)
        spelt: dict[str, Any] = {"loss": loss, "method": method, "options": options, "delay": delay}
        spelt |= {name: _names(getattr(given, name)) for name in _LISTS}
        settings = replace(given, row_order=bool(given.row_order), **spelt)
        if given.weights is not None:
            settings.check_weights()
        return settings

    def check_weights(self) -> None:
        if self.method not in DEFAULTS:
            raise InputError(f"weights need the method 'auto' or 'linear', not {self.method!r}")

    def new_nonlinear(self) -> NonlinearModel | None:
        return NonlinearModel(named_loss(self.loss)) if self.method == "auto" else None

    def new_model(self) -> Model:
        if self.method in DEFAULTS:
            return DefaultModel(named_loss(self.loss))
        from hedgerow.learning.named import NamedModel  # The default starts sooner without it.

        return NamedModel(named_loss(self.loss), self.method, self.options)
