"""A Learner's options, checked."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

from hedgerow.errors import InputError, suggestion
from hedgerow.experts.checks import checked_count
from hedgerow.models.auto import Auto
from hedgerow.models.margin_losses import canonical_name, named_loss
from hedgerow.models.model import Model

Names = str | Iterable[str] | None
MOST_DELAY = 10**9


def _names(given: Names) -> list[str] | None:
    if given is None:
        return None
    return [given] if isinstance(given, str) else list(map(str, given))


@dataclass(frozen=True)
class Settings:
    loss: str
    method: str
    options: dict[str, Any]
    delay: int
    target: str | None
    features: list[str] | None
    exclude: list[str] | None
    categories: list[str] | None

    @classmethod
    def checked(
        cls,
        loss: str,
        method: str,
        options: Mapping[str, Any] | None,
        delay: int,
        target: str | None,
        features: Names,
        exclude: Names,
        categories: Names,
    ) -> Self:
        return cls(
            canonical_name(loss),
            str(method).strip().lower(),
            dict(options or {}),
            checked_count(delay, "delay", MOST_DELAY, least=0),
            target,
            *map(_names, (features, exclude, categories)),
        )

    def new_model(self) -> Model:
        if self.method == "auto":
            if self.options:
                raise InputError("the method 'auto' has no options")
            return Auto(named_loss(self.loss))
        raise InputError(f"unknown method {self.method!r}; {suggestion(self.method, ['auto'])}")
