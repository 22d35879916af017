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
from hedgerow.statefile import Arrays, Contents, StateFiles, blaming, restored_array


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


def _options_of(part: Any) -> dict[str, Any]:
    if not isinstance(part, Rebuildable):
        return {
            field.name: _as_data(getattr(part, field.name)) for field in dataclasses.fields(part)
        }
    positional, named = part._arguments
    names = [*inspect.signature(type(part).__init__).parameters][1:]
    return dict(zip(names, positional, strict=False)) | named


def _described(part: Any, prefix: str, arrays: Arrays, kinds: list[type]) -> dict[str, Any]:
    """Return the options of `part` as JSON, but for those that are added to `arrays`."""
    plain: dict[str, Any] = {}
    for name, option in _options_of(part).items():
        if isinstance(option, np.ndarray):
            arrays[f"{prefix}/{name}"] = option
        elif type(option) in kinds:
            options = _described(option, f"{prefix}/{name}", arrays, kinds)
            plain[name] = {"kind": type(option).__name__, "options": options}
        elif option is None or isinstance(option, str | int | float):
            plain[name] = option
        else:
            raise TypeError(
                f"the {name!r} of its {type(part).__name__} is a {type(option).__name__}, and a"
                " saved state holds only data. Python's pickle can store it"
            )
    return plain


def _rebuilt(kind: type, plain: Any, prefix: str, arrays: Arrays, kinds: list[type]) -> Any:
    options = {}
    for name, option in plain.items():
        if isinstance(option, dict):
            inner = {known.__name__: known for known in reversed(kinds)}[option["kind"]]
            options[name] = _rebuilt(inner, option["options"], f"{prefix}/{name}", arrays, kinds)
        else:
            options[name] = option
    for path, array in arrays.items():
        folder, _, name = path.rpartition("/")
        if folder == prefix:
            options[name] = array
    return kind(**options)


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
    def _learned(self) -> Arrays:
        """Return, by name, the very arrays that the rounds so far have changed."""

    @classmethod
    def _parts(cls) -> list[type]:
        """Return the classes that an option may be of. A file can name no others."""
        return []

    def _resume(self) -> None:
        """Work out whatever follows from the arrays that `load` has just filled."""

    def save(self, path: str | os.PathLike[str]) -> None:
        """Save in one atomic step: as JSON if the name ends in .json, else in a compact form.

        If another job has changed the file meanwhile, raise `StateConflictError`.
        """
        arrays: Arrays = {}
        try:
            options = _described(self, "options", arrays, self._parts())
            _check_numbers(learned := self._learned())
        except (TypeError, ValueError) as error:
            raise StateError(f"{path}: {self!r} cannot be saved: {error}") from None
        contents = Contents(type(self).__name__, {"options": options}, arrays | learned)
        self._files.save(Path(path), contents)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Return the learner that `save` wrote, with its options, ready for its next round."""
        files = StateFiles()
        _, header, arrays = files.load(Path(path), cls.__name__)
        with blaming(Path(path)):
            learner: Self = _rebuilt(cls, header["options"], "options", arrays, cls._parts())
            for name, array in (learned := learner._learned()).items():
                array[...] = restored_array(name, array, arrays, len(array))
            _check_numbers(learned)
            learner._resume()
        learner._files = files
        return learner
