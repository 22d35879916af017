"""What every job does with its state: change it in whole steps, save it, and resume from it."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from pathlib import Path
from threading import Lock
from typing import Any, ClassVar, Generic, Protocol, Self, TypeVar

from hedgerow.errors import InputError
from hedgerow.losses.custom import CustomLoss, resumed_loss
from hedgerow.state import Saved, StateFiles, StateKind, blaming


class _HasSettings(Protocol):
    @property
    def settings(self) -> Any: ...


State = TypeVar("State", bound=_HasSettings)
Output = TypeVar("Output")


class Job(ABC, Generic[State]):
    """A job that goes on from run to run. A subclass can be made with no arguments.

    `state` is all that it knows, with its checked options as `state.settings`.
    """

    _kind: ClassVar[StateKind]
    # The settings that may be code, each with what matches the code given to the name saved.
    _code: ClassVar[Mapping[str, Callable[[Path, Any, Any], Any]]] = {"loss": resumed_loss}

    def __init__(self, state: State) -> None:
        self._files, self._lock = StateFiles(), Lock()
        self._adopt(state)

    def _adopt(self, state: State) -> None:
        self.state = state

    def _advance(self, step: Callable[[State], tuple[State, Output]]) -> Output:
        """Go on to the state that `step` builds beside the old one, so an error changes nothing."""
        with self._lock:
            state, output = step(self.state)
            self._adopt(state)
        return output

    @staticmethod
    @abstractmethod
    def _restored(saved: Saved) -> State:
        """Undo the flattening of a state. Raise ValueError unless a run could have left it."""

    def save(self, path: str | os.PathLike[str]) -> None:
        """Save in one atomic step: as JSON if the name ends in .json, else in a compact form.

        If another job has changed the file meanwhile, raise `StateConflictError`. An older state
        that this job never loaded is kept beside it, under the suffix .replaced.
        """
        with self._lock:
            self._files.save(Path(path), self._kind, self.state)

    @classmethod
    def load(
        cls, path: str | os.PathLike[str], loss: CustomLoss | None = None, **code: Any
    ) -> Self:
        """Raise `StateError` for a file that is damaged, or from a newer release.

        State holds no code, so give a `CustomLoss`, or a `method` that was an instance, again.
        """
        job = cls()  # type: ignore[call-arg]
        job._read(Path(path), job._files, loss=loss, **code)
        return job

    def _read(self, path: Path, files: StateFiles, **code: Any) -> None:
        for name in code.keys() - self._code:
            raise TypeError(f"load() got an unexpected keyword argument {name!r}")
        saved = files.load(path, self._kind)
        with blaming(path):
            for name, resumed in self._code.items():
                saved["settings"][name] = resumed(path, saved["settings"][name], code.get(name))
            self._adopt(self._restored(saved))

    @classmethod
    def resume(cls, path: str | os.PathLike[str] | None, *names: Any, **options: Any) -> Self:
        """Load the job saved at `path`, or if there is none, make one from the other arguments.

        Raise `InputError` if they contradict the saved job. Those left out stay as they were.
        """
        if path is None or not cls._is_saved_at(Path(path)):
            return cls(*names, **options)
        given = {name: options[name] for name in cls._code if name in options}
        # A plain name is only compared below. A subclass of str, such as CustomMethod, holds code.
        job = cls.load(path, **{k: code for k, code in given.items() if type(code) is not str})
        job._check_same(Path(path), *names, **options)
        return job

    @staticmethod
    def _is_saved_at(path: Path) -> bool:
        return path.exists()

    def _options(self) -> dict[str, Any]:
        """Return the options that hold for good, in standard spelling. Others are free to vary."""
        return dict(vars(self.state.settings))

    def _check_same(self, path: Path, *names: Any, **options: Any) -> None:
        saved, asked = self._options(), type(self)(*names, **options)._options()
        for name in options:
            if name in saved and saved[name] != asked[name]:
                raise InputError(
                    f"{path}: was made with --{name} {saved[name]}, not {asked[name]}; leave the"
                    " option out, or start a new state"
                )

    def __getstate__(self) -> dict[str, Any]:
        return {name: own for name, own in vars(self).items() if name != "_lock"}

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        vars(self).update(attributes, _lock=Lock())

    def __repr__(self) -> str:
        settings = self.state.settings
        return f"{type(self).__name__}(loss={settings.loss!r}, method={settings.method!r})"
