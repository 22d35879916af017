"""One round at a time from Python, where the call into the driver costs more than the round."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numba
import numpy as np
from numpy.typing import ArrayLike

from hedgerow.experts.checks import all_within, as_floats, checked_round
from hedgerow.experts.driver import (
    ACTIONS,
    FORECAST,
    LEARN,
    Rounds,
    Schedule,
    new_scratch,
    play_tracks,
)
from hedgerow.experts.tally import Tally
from hedgerow.losses import LINEAR, Loss
from hedgerow.numerics.arrays import Floats
from hedgerow.numerics.jit import COMPILED, kernel_for

LINEAR_LOSS = Loss(LINEAR)
# Row 0 holds the losses to learn. Row 1 stays 0, and stands for the round to come.
_LEARN, _FORECAST = LEARN, ACTIONS + FORECAST

_entries: dict[tuple[Any, type], Callable[..., Any]] = {}


def linear_rounds(losses: Floats, confidence: Floats) -> Rounds:
    n = len(losses)
    forecast = np.full((n, 1), np.nan)
    weights = np.zeros(losses.shape)
    return Rounds(losses[:, None, :], confidence, np.zeros(n), forecast, weights, np.arange(n))


def _bound(compiled: Any, key: type, *arguments: Any) -> Callable[[], Any]:
    """Fix a kernel's arguments, so that Numba need not work out their types on each call."""
    if (compiled, key) not in _entries:
        kinds = tuple(map(numba.typeof, arguments)) if COMPILED else None
        _entries[compiled, key] = compiled.compile(kinds) if kinds else compiled
    return partial(_entries[compiled, key], *arguments)


class Stepper:
    """Changes `state` and `tally` in place. An update also finds the next round's weights."""

    def __init__(self, state: Any, prior: Floats, tally: Tally, limits: tuple[float, float]):
        n = len(prior)
        everyone = linear_rounds(np.zeros((2, n)), np.zeros((0, n)))
        some = everyone._replace(confidence=np.zeros((2, n)))
        scratch, pulse = new_scratch(1, n), np.zeros(2, np.int64)

        def call(rounds: Rounds, *steps: int) -> Callable[[], Any]:
            schedule = Schedule(np.array(steps), np.array([0, len(steps)]))
            arguments = (0, 1, pulse, state, prior, LINEAR_LOSS, rounds, schedule, tally, scratch)
            return _bound(kernel_for(play_tracks, state), type(state), *arguments)

        self._forecast, self._learn = call(everyone, _FORECAST), call(everyone, _LEARN, _FORECAST)
        self._forecast_some, self._learn_some = call(some, _FORECAST), call(some, _LEARN)
        self._losses, self._weights = everyone.advice[0, 0], everyone.weights[1]
        self._confidence, self._limits, self._shape = some.confidence, limits, (n,)
        self._in_range = _bound(all_within, float, self._losses, *map(float, limits))
        self.current = False  # Whether `_weights` are the next ones, with everybody awake.

    def predict(self, awake: ArrayLike | None) -> Floats:
        if awake is not None:
            self._load(np.zeros(self._shape), awake)
            self._weights.fill(0.0)
            self._forecast_some()
        elif not self.current:
            self._forecast()
            self.current = True
        return self._weights.copy()  # type: ignore[no-any-return]

    def update(self, losses: ArrayLike, awake: ArrayLike | None) -> None:
        if awake is not None:
            self._load(losses, awake)
            self._learn_some()
            return
        row = as_floats(losses, "losses")
        if row.shape != self._shape:
            self._load(row, None)  # It names the fault.
        self._losses[...] = row
        if not self._in_range():
            self._load(row, None)
        self._learn()
        self.current = True

    def _load(self, losses: ArrayLike, awake: ArrayLike | None) -> None:
        row, confidence = checked_round(losses, awake, self._shape[0], self._limits)
        self._losses[...], self._confidence[...] = row[0], confidence
        self.current = False
