"""Read a dict row, as `features` reads a table."""

import math
from collections.abc import Mapping
from contextlib import suppress
from datetime import date, datetime, time
from numbers import Real
from typing import Any

import numpy as np
import polars as pl

from hedgerow.errors import InputError
from hedgerow.learning import kinds as k
from hedgerow.learning.features import TOO_LARGE, Features
from hedgerow.learning.gaps import LARGEST
from hedgerow.learning.levels import Key
from hedgerow.learning.settings import LearnerSettings
from hedgerow.learning.targets import as_label
from hedgerow.tables.source import Source


def _is_missing(cell: Any) -> bool:
    if cell is None or type(cell).__name__ == "NAType":
        return True
    return isinstance(cell, Real | datetime | np.datetime64) and bool(cell != cell)


def _alone(name: str, cell: Any) -> Source:
    return Source(
        pl.DataFrame({name: np.array([cell]) if isinstance(cell, np.generic) else [cell]})
    )


def _new_kind(name: str, cell: Any, settings: LearnerSettings, inferred: dict[str, str]) -> str:
    if name in (settings.text or ()):
        return k.WORDS
    if name in (settings.categories or ()):
        return k.CATEGORY
    if isinstance(cell, str) and not k.DATE_OR_TIME.match(cell.strip()):
        return k.TEXT
    if isinstance(cell, str | date | time | np.datetime64):
        return k.time_kind(_alone(name, cell), name, inferred)
    if hasattr(cell, "total_seconds"):
        return k.TIME
    if hasattr(cell, "__float__"):
        return k.NUMBER
    raise InputError(f"feature {name!r}: {cell!r:.60} is neither a number nor text")


def _number(name: str, cell: Any) -> float:
    try:
        number = float(cell)
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"feature {name!r}: {cell!r:.60} is not a number") from None
    if abs(number) > LARGEST:
        raise InputError(f"feature {name!r}: {number} {TOO_LARGE}")
    return number


def _moment(name: str, cell: Any, features: Features, inferred: dict[str, str]) -> Any:
    if isinstance(cell, date | time):
        return cell
    if isinstance(cell, str) and cell[4:5] == "-":
        with suppress(ValueError):  # A hundred times as quick as the general way.
            return (date if len(cell) == 10 else datetime).fromisoformat(cell)
    return features.moments(_alone(name, cell), name, inferred)[0]


def read_cells(
    x: Mapping[Any, Any], settings: LearnerSettings, features: Features, inferred: dict[str, str]
) -> tuple[dict[Key, float], dict[str, str]]:
    """Return each feature's value, with 1 for a level and NaN for a gap, and the new kinds."""
    cells: dict[Key, float] = {}
    levels: list[tuple[str, ...]] = []
    kinds, aside = {}, (settings.target, settings.weights, *(settings.exclude or ()))
    for given, cell in x.items():
        name = str(given)
        if name in aside or name not in (settings.features or (name,)):
            continue
        kind = features.kinds.get(name)
        if _is_missing(cell):
            declared = name in (settings.categories or ()) or name in (settings.text or ())
            if kind == k.NUMBER or not (kind or declared):
                cells[name] = math.nan
            continue
        if kind is None:
            kind = kinds[name] = _new_kind(name, cell, settings, inferred)
        if kind == k.NUMBER:
            cells[name] = _number(name, cell)
        elif kind == k.CALENDAR:
            levels += features.level_keys(name, kind, _moment(name, cell, features, inferred))
        elif kind != k.TIME and (level := str(as_label(cell)).strip()):
            levels += features.level_keys(
                name, kind, level.lower() if isinstance(cell, bool) else level
            )
    if kinds:
        k.check_spelling(set(map(str, x)), features.kinds)
    levels.sort(key=lambda key: key[0])
    return cells | dict.fromkeys(levels, 1.0), kinds
