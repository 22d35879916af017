"""Save a learner as the call that built it and the arrays that it has learned.

Loading repeats the call, with all its checks, and then fills arrays of the right shapes. So a file
cannot hand compiled code an array that it did not expect.
"""

import dataclasses
import inspect
import os
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, Self

import numpy as np

from hedgerow.errors import StateError
from hedgerow.state import Arrays, Saved, StateFiles, StateKind, blaming, flatten, restore


def descendants(base: type) -> list[Any]:
    found = [base]
    for kind in found:
        found += kind.__subclasses__()
    return found


def _as_data(argument: Any) -> Any:
    """Return a constructor's argument as a plain value or an array of our own, if it is either."""
    if argument is None or isinstance(argument, str | int | float):
        return argument
    try:
        data = argument if isinstance(argument, np.generic) else np.array(argument, float)
        return data if data.ndim else data.item()
    except (TypeError, ValueError):
        return argument


class Rebuildable:
    """Remembers its constructor's arguments, so a subclass is saved with no code of its own."""

    _arguments: tuple[list[Any], dict[str, Any]]

    def __new__(cls, *arguments: Any, **options: Any) -> Self:
        built = super().__new__(cls)
        named = {name: _as_data(option) for name, option in options.items()}
        built._arguments = ([*map(_as_data, arguments)], named)
        return built


def options_of(part: Any) -> dict[str, Any]:
    """Return, by name, the arguments that `part` was made with."""
    if not isinstance(part, Rebuildable):
        return {
            field.name: _as_data(getattr(part, field.name)) for field in dataclasses.fields(part)
        }
    positional, named = part._arguments
    names = [*inspect.signature(type(part).__init__).parameters][1:]
    return dict(zip(names, positional, strict=False)) | named


def _described(part: Any, kinds: list[type]) -> Saved:
    """Return the options of `part` as data."""
    options = options_of(part)
    for name, option in options.items():
        if type(option) in kinds:
            options[name] = {"kind": type(option).__name__, "options": _described(option, kinds)}
        elif not isinstance(option, np.ndarray | str | int | float | None):
            raise TypeError(
                f"the {name!r} of its {type(part).__name__} is a {type(option).__name__}, and a"
                " saved state holds only data. Python's pickle can store it"
            )
    return options


def _rebuilt(kind: type, options: Saved, kinds: list[type]) -> Any:
    """Undo `_described`."""
    by_name = {known.__name__: known for known in reversed(kinds)}

    def argument(option: Any) -> Any:
        if not isinstance(option, dict):
            return option
        return _rebuilt(by_name[option["kind"]], option["options"], kinds)

    return kind(**{name: argument(option) for name, option in options.items()})


def _from_version_1(saved: Saved) -> None:
    def gather(options: Saved) -> None:
        """Move the arrays of each part, which stood beside its options, in with them."""
        for part in (option for option in options.values() if isinstance(option, dict)):
            for name in part.keys() - {"kind", "options"}:
                beside = part.pop(name)
                if isinstance(beside, dict):
                    part["options"][name] |= beside
                else:
                    part["options"][name] = beside
            gather(part["options"])

    gather(saved["options"])
    saved["learned"] = {name: saved.pop(name) for name in saved.keys() - {"options"}}


def _check_numbers(arrays: Arrays) -> None:
    for name, array in arrays.items():
        if np.isnan(array).any():
            raise ValueError(f"{name} holds NaN")


class Saveable(Rebuildable, ABC):
    _files: StateFiles

    def __new__(cls, *arguments: Any, **options: Any) -> Self:
        learner = super().__new__(cls, *arguments, **options)
        learner._files = StateFiles()
        return learner

    @abstractmethod
    def _learned(self) -> dict[str, Any]:
        """Return, as nested state, the very arrays that the rounds so far have changed."""

    @classmethod
    def _parts(cls) -> list[type]:
        """Return the classes that an option may be of. A file can name no others."""
        return []

    @classmethod
    def _kind(cls) -> StateKind:
        return StateKind(cls.__name__, {1: _from_version_1})

    def _resume(self) -> None:
        """Work out whatever follows from the arrays that `load` has just filled."""

    def save(self, path: str | os.PathLike[str]) -> None:
        """Save in one atomic step: as JSON if the name ends in .json, else in a compact form.

        If another job has changed the file meanwhile, raise `StateConflictError`.
        """
        try:
            options = _described(self, self._parts())
            _check_numbers(flatten(learned := self._learned()).arrays)
        except (TypeError, ValueError) as error:
            raise StateError(f"{path}: {self!r} cannot be saved: {error}") from None
        self._files.save(Path(path), self._kind(), {"options": options, "learned": learned})

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Return the learner that `save` wrote, with its options, ready for its next round."""
        files = StateFiles()
        saved = files.load(Path(path), cls._kind())
        with blaming(Path(path)):
            learner: Self = _rebuilt(cls, saved["options"], cls._parts())
            blank = learner._learned()
            arrays = flatten(restore(blank, saved["learned"])).arrays
            _check_numbers(arrays)
            for name, array in flatten(blank).arrays.items():
                array[...] = arrays[name]
            learner._resume()
        learner._files = files
        return learner
