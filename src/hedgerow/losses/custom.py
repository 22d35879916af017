"""A user's own loss, given as two Python functions."""

import math
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self, cast

import numpy as np

from hedgerow.errors import InputError, StateError
from hedgerow.losses import ABSOLUTE_LOSS, SQUARE, CustomName, Loss, pinball
from hedgerow.losses import callbacks as c
from hedgerow.numerics.c_functions import CFunction, Formula

_PREFIX = "custom:"
_ROUNDING = 1e-9  # As a share of the largest loss seen.


@dataclass(frozen=True)
class CustomLoss:
    """A loss of your own, for `combine` and `learn`.

    `value(forecast, outcome)` must be convex in the forecast, and 0 or more. `gradient` is its
    derivative in the forecast; at a kink, any slope between the two sides will do. Both take and
    return plain numbers. `name` is what results and saved state call the loss.

    >>> from hedgerow import combine
    >>> quartic = CustomLoss(lambda f, y: (f - y) ** 4, lambda f, y: 4 * (f - y) ** 3, "quartic")
    >>> table = {"time": [1, 2], "y": [1.0, 2.0], "a": [1.5, 2.5], "b": [3.0, 4.0]}
    >>> combine(table, loss=quartic, method="mlpoly").losses["experts"]
    {'a': 0.0625, 'b': 16.0}
    """

    value: Formula
    gradient: Formula
    name: str = ""

    def __post_init__(self) -> None:
        if not (callable(self.value) and callable(self.gradient)):
            raise InputError("a CustomLoss takes two functions of (forecast, outcome)")
        name = self.name or getattr(self.value, "__name__", "loss").strip("<>")
        object.__setattr__(self, "name", str(name))


def _resemblance(loss: CustomLoss) -> Loss:
    """Find the named loss whose tuning suits this one: kinked or smooth, and how lopsided."""
    with suppress(Exception), np.errstate(all="ignore"):  # It need not be defined here.
        left, right = (
            {float(loss.gradient(0.5 + side * step, 0.5)) for step in (1e-6, 0.4)}
            for side in (-1, 1)
        )
        if len(left) == len(right) == 1 and min(left) < 0 < min(right):
            level = min(left) / (min(left) - min(right))
            return ABSOLUTE_LOSS if level == 0.5 else pinball(level)
    return Loss(SQUARE)


class _Handle(c.Callbacks):
    """What kernels are given. It keeps alive the functions whose addresses it holds."""

    job: "JobLoss"
    defined_at = Loss.defined_at

    def slope_bound(self, bounds: tuple[float, float] | None = None) -> float:
        return math.inf  # The other traits come from a few probes, which prove no bound.

    def __reduce__(self) -> tuple[Any, ...]:
        return getattr, (self.job, "compiled")  # An address means nothing to another process.


class JobLoss(CustomName):
    """A custom loss in one job. To settings and saved state it is just a name."""

    given: CustomLoss
    _callbacks: list[CFunction]

    def __new__(cls, given: CustomLoss) -> Self:
        self = super().__new__(cls, _PREFIX + given.name)
        addresses, log = np.zeros(2, np.int64), np.zeros((c.N_ENTRIES, 4))
        self.given = given
        handle = _Handle._make([*_resemblance(given)._replace(custom=True), addresses, log])
        handle.job, self.compiled = self, cast(Loss, handle)
        self._callbacks = [
            CFunction(given.value, addresses[c.VALUE :]),
            CFunction(given.gradient, addresses[c.GRADIENT :]),
        ]
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return JobLoss, (self.given,)

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    def raise_faults(self) -> None:
        live = cast(c.Callbacks, self.compiled).log
        log, errors = live.tolist(), [callback.error for callback in self._callbacks]
        live[: c.LARGEST] = live[c.LARGEST + 1 :] = 0.0
        for callback in self._callbacks:
            callback.error = None
        for error in errors:
            if error is not None and not isinstance(error, Exception):
                raise error
        for which, role in enumerate(("value", "gradient")):
            failed, forecast, outcome, number = log[c.BAD_VALUE + which]
            if failed:
                raise self._failure(role, forecast, outcome, number)
        rounding = _ROUNDING * log[c.LARGEST][0]
        size, forecast, outcome, number = log[c.NEGATIVE]
        if size > rounding:
            raise InputError(
                f"the loss {self.given.name!r} is {number:.6g} at forecast {forecast:.6g} and"
                f" outcome {outcome:.6g}, but must be 0 or more; subtract its value at the best"
                " forecast, as a deviance does"
            )
        size, forecast, outcome, other = log[c.ABOVE_TANGENT]
        if size > rounding > 0:
            value = self.given.value
            chord = (value(other, outcome) - value(forecast, outcome)) / (other - forecast)
            raise InputError(
                f"the loss {self.given.name!r} is not convex, or its gradient does not match it: at"
                f" forecast {forecast:.6g} and outcome {outcome:.6g} the gradient is"
                f" {self.given.gradient(forecast, outcome):.6g}, but from there to forecast"
                f" {other:.6g} the loss has slope {chord:.6g}"
            )

    def _failure(self, role: str, forecast: float, outcome: float, number: float) -> InputError:
        """Call the function again, since compiled code keeps no exception."""
        where = f"the {role} of the loss {self.given.name!r}"
        at = f"at forecast {forecast!r} and outcome {outcome!r}"
        try:
            with np.errstate(all="ignore"):
                float(getattr(self.given, role)(forecast, outcome))
        except Exception as error:
            failure = InputError(f"{where} failed {at}: {type(error).__name__}: {error}")
            failure.__cause__ = error
            return failure
        return InputError(f"{where} is {number} {at}, but must be a number within {c.LIMIT:g}")


def raise_faults(loss: Loss) -> None:
    """Raise what a custom loss has done wrong since this was last called."""
    if isinstance(loss, _Handle):
        loss.job.raise_faults()


def job_loss(loss: object) -> JobLoss | None:
    """Return what a job keeps of a custom loss, or None for the name of one of ours."""
    if isinstance(loss, JobLoss):
        return loss
    if isinstance(loss, CustomLoss):
        return JobLoss(loss)
    if callable(loss) or isinstance(loss, tuple):
        raise InputError("give a loss of your own as a CustomLoss(value, gradient)")
    return None


def resumed_loss(path: object, saved: str, given: CustomLoss | None) -> str | CustomLoss:
    """Return the loss with which a saved job goes on. State holds only a custom loss's name."""
    if given is None:
        if str(saved).startswith(_PREFIX):
            raise StateError(
                f"{path}: was saved with the loss {saved!r} and holds no code; in Python, pass"
                " that CustomLoss again, as in load(path, loss=...)"
            )
        return saved
    name = job_loss(given) or given
    if name != saved:
        raise StateError(f"{path}: was saved with the loss {saved!r}, not {name!r}")
    return given
