"""Nested state to a JSON header and named arrays, and back.

State is made of named tuples, dataclasses, dicts with text keys, lists, arrays and plain values.
An array of records counts as a named tuple of its columns.
"""

import dataclasses
import math
from functools import singledispatch
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from hedgerow.numerics.arrays import owned

T = TypeVar("T")
Arrays: TypeAlias = dict[str, NDArray[Any]]
Saved: TypeAlias = dict[str, Any]  # State as a file gives it: dicts, lists, arrays, plain values.


class Flat(NamedTuple):
    header: Any  # All but the arrays, as JSON holds it.
    arrays: Arrays  # By path, such as "memory/rows/time".


def _fields(state: Any) -> dict[str, Any] | None:
    """Return the fields of a named tuple, dataclass or records by name, or None."""
    if isinstance(state, np.ndarray):
        return {name: state[name] for name in state.dtype.names} if state.dtype.names else None
    if dataclasses.is_dataclass(state):
        return {field.name: getattr(state, field.name) for field in dataclasses.fields(state)}
    return state._asdict() if hasattr(state, "_fields") else None


@singledispatch
def saved_form(state: Any) -> Any:
    """Return what `flatten` stores for `state`. Other forms are added by `saved_form.register`."""
    fields = _fields(state)
    return state if fields is None else fields


def flatten(state: Any) -> Flat:
    """Split nested state into its plain values and its arrays, which are not copied."""
    arrays: Arrays = {}

    def plain(part: Any, path: tuple[str, ...]) -> Any:
        part = saved_form(part)
        if isinstance(part, np.ndarray) or (isinstance(part, float) and not math.isfinite(part)):
            if any("/" in name for name in path):
                raise ValueError(f"an array cannot be saved under the names {path}")
            arrays["/".join(path)] = np.asarray(part)  # JSON has no infinity, and no NaN.
            return None
        if isinstance(part, dict):
            return {name: plain(inner, (*path, name)) for name, inner in part.items()}
        if isinstance(part, list | tuple):
            if part and type(part[0]) is type(part[-1]) is str:  # Labels: there may be millions.
                return list(part)
            return [plain(inner, (*path, str(i))) for i, inner in enumerate(part)]
        return part.item() if isinstance(part, np.generic) else part

    return Flat(plain(state, ()), arrays)


def nest(header: Any, arrays: Arrays) -> Any:
    """Put each array at its path in `header`, and return that."""
    for path, array in arrays.items():
        node, (*outer, last) = header, path.split("/")
        for name in outer:
            node = node[int(name)] if isinstance(node, list) else node.setdefault(name, {})
        node[int(last) if isinstance(node, list) else last] = array if array.ndim else array.item()
    return header


def restore(blank: T, saved: Any, length: int | None = None, **ready: Any) -> T:
    """Return `saved` in the types of `blank`. Raise ValueError unless the two have the same form.

    - An array has the blank's type and shape. Only where the blank has no rows may it have any
      number: `length` if that is given, and otherwise one number per named tuple or dataclass.
    - Named tuples, dataclasses and dicts have the blank's names.
    - A plain value has the blank's type. None, and an empty list or dict, stand for any data.

    `ready` gives fields of the outermost level that the caller has restored already.
    """
    restored: T = _restore(blank, saved, "state", length, ready)
    return restored


def _restore(blank: Any, saved: Any, name: str, length: int | None, ready: Saved) -> Any:
    if isinstance(blank, np.ndarray) and not blank.dtype.names:
        return _restore_array(blank, saved, name, length)
    if isinstance(blank, list) and blank:
        pairs = zip(blank, _restore_plain([], saved, name), strict=True)
        return [_restore(*pair, name, length, {}) for pair in pairs]
    is_dict = isinstance(blank, dict) and bool(blank)
    models = blank if is_dict else _fields(blank)
    if models is None:
        return _restore_plain(blank, saved, name)

    if strangers := _restore_plain({}, saved, name).keys() - models.keys():
        raise ValueError(f"{name} has an unknown entry {min(strangers)!r}")
    parts, rows = dict(ready), length
    for key, model in models.items():
        if key in ready:
            continue
        is_column = not is_dict and isinstance(model, np.ndarray) and not len(model)
        parts[key] = _restore(model, saved[key], key, rows if is_column else length, {})
        if is_column:
            rows = len(parts[key])
    if is_dict:
        return blank | parts
    if isinstance(blank, np.ndarray):
        return np.rec.fromarrays([*parts.values()], blank.dtype).view(np.ndarray)
    if dataclasses.is_dataclass(blank):
        return dataclasses.replace(blank, **parts)  # type: ignore[type-var]
    return blank._replace(**parts)


def _restore_array(blank: NDArray[Any], saved: Any, name: str, length: int | None) -> NDArray[Any]:
    if isinstance(saved, np.ndarray) and saved.dtype == blank.dtype:
        rows = len(blank) or (len(saved) if length is None else length)
        if saved.shape == (rows, *blank.shape[1:]):
            return owned(saved)
    raise ValueError(f"{name} has the wrong shape")


def _restore_plain(blank: Any, saved: Any, name: str) -> Any:
    if type(blank) is float and type(saved) is int:  # Another program may write 1.0 as 1.
        return float(saved)
    if type(blank) is tuple and type(saved) is list:
        return tuple(saved)
    if blank is None or type(saved) is type(blank):
        return saved
    raise ValueError(f"{name} has the wrong type")
