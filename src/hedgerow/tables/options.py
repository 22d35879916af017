"""What the user says about a table."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields, replace
from numbers import Real
from typing import Any, NamedTuple, Self

from hedgerow.errors import InputError, suggestion
from hedgerow.tables.timing import Span, canonical_span

Names = str | Iterable[str] | None
Conditions = Mapping[str, Any] | Names
LISTS = ("time", "series", "experts", "exclude", "context", "missing", "where")
_CHOICES = {"decimal": (".", ","), "spelling": ("merge", "keep"), "row_order": (True, False)}
_TYPES = {"sheet": str | int, "interval": Real, "row_order": bool, "step": str | int}


def _texts(given: Any) -> tuple[str, ...]:
    several = isinstance(given, Iterable) and not isinstance(given, str | os.PathLike)
    return tuple(map(str, given if several else [given]))


class Condition(NamedTuple):
    column: str
    value: str
    negated: bool


@dataclass(frozen=True)
class TableOptions:
    """The options of `combine` that concern its table, checked. None or () means: find out."""

    target: str | None = None
    time: tuple[str, ...] = ()
    series: tuple[str, ...] = ()
    issued: str | None = None
    id: str | None = None
    experts: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    context: tuple[str, ...] = ()
    model: str | None = None
    value: str | None = None
    fold: str | None = None
    horizon: str | None = None
    step: Span | None = None
    published: str | None = None
    row_order: bool = False
    interval: float | None = None
    where: tuple[str, ...] = ()  # Each is COLUMN=VALUE or COLUMN!=VALUE.
    missing: tuple[str, ...] = ()
    spelling: str | None = None
    date_format: str | None = None
    decimal: str | None = None
    sheet: str | int | None = None
    encoding: str | None = None

    @property
    def conditions(self) -> list[Condition]:
        pairs = (text.partition("=")[::2] for text in self.where)
        return [
            Condition(n.removesuffix("!").strip(), v.strip(), n.endswith("!")) for n, v in pairs
        ]

    def changed(self, **given: Any) -> Self:
        """Return these options with others laid over them, as a user spells them."""
        for name in given.keys() - set(OPTION_NAMES):
            raise InputError(f"unknown option {name!r}; {suggestion(name, OPTION_NAMES)}")
        return replace(self, **{name: _checked(name, value) for name, value in given.items()})


OPTION_NAMES = tuple(field.name for field in fields(TableOptions))


def _checked(name: str, value: Any) -> Any:
    if value is None or (isinstance(value, tuple) and not value and name != "experts"):
        return getattr(TableOptions, name)
    if name == "where" and isinstance(value, Mapping):
        value = [f"{column}={cell}" for column, cells in value.items() for cell in _texts(cells)]
    if name == "missing" or (name in LISTS and isinstance(value, Iterable)):
        texts = _texts(value)
        if name == "experts" and not texts:
            raise InputError("experts names no column")
        if name == "where" and (wrong := [text for text in texts if "=" not in text]):
            raise InputError(f"where: {wrong[0]!r} is not COLUMN=VALUE or COLUMN!=VALUE")
        return texts
    if name == "step" and not (value := canonical_span(value, "step")):
        raise InputError("step must be longer than 0")
    if name in _CHOICES and value not in _CHOICES[name]:
        raise InputError(f"{name} must be {' or '.join(map(repr, _CHOICES[name]))}, not {value!r}")
    if name == "interval" and not (isinstance(value, Real) and 0 < float(value) < 100):
        raise InputError(f"interval must be a percentage between 0 and 100, not {value!r}")
    if not isinstance(value, _TYPES.get(name, str)):
        raise InputError(f"{name} must be text, such as a column's name, not {value!r}")
    return float(value) if name == "interval" else value
