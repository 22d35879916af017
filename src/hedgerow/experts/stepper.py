"""One round at a time from Python, where the call into the driver costs more than the round."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hedgerow.experts.checks import admit, as_floats, check_range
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
from hedgerow.losses import LINEAR_LOSS
from hedgerow.numerics.arrays import Floats, aligned_zeros
from hedgerow.numerics.binding import bound
from hedgerow.numerics.jit import kernel_for

# Row 0 holds the losses to learn. Row 1 stays 0, and stands for the round to come.
_LEARN, _FORECAST = LEARN, ACTIONS + FORECAST


def linear_rounds(losses: Floats, confidence: Floats) -> Rounds:
    n = len(losses)
    forecast = np.full((n, 1), np.nan)
    weights = aligned_zeros(losses.shape)
    return Rounds(losses[:, None, :], confidence, np.zeros(n), forecast, weights, np.arange(n))


class Stepper:
    """Changes `state` and `tally` in place. An update also finds the next round's weights."""

    def __init__(self, state: Any, prior: Floats, tally: Tally, low: Floats, high: Floats):
        n, self._shape = len(prior), prior.shape
        everyone = linear_rounds(np.zeros((2, n)), np.zeros((0, n)))
        some = everyone._replace(confidence=np.zeros((2, n)))
        scratch, progress = new_scratch(1, n), np.zeros(2, np.int64)

        def call(rounds: Rounds, *steps: int) -> Callable[[], Any]:
            schedule = Schedule(np.array(steps), np.array([0, len(steps)]))
            arguments = state, prior, LINEAR_LOSS, rounds, schedule, tally, scratch
            return bound(kernel_for(play_tracks, state), 0, 1, progress, *arguments)

        self._forecast, self._learn = call(everyone, _FORECAST), call(everyone, _LEARN, _FORECAST)
        self._forecast_some, self._learn_some = call(some, _FORECAST), call(some, _LEARN)
        losses, nothing = everyone.advice  # Each is a matrix of one row.
        now, coming = some.confidence[:1], some.confidence[1:]
        self._losses, self._weights, self._limits = losses[0], everyone.weights[1], (low, high)
        self._awake_now, self._awake_next = some.confidence
        self._admit = bound(admit, losses, np.ones((1, n)), low, high, losses)
        self._admit_some = bound(admit, losses, now, low, high, losses)
        self._admit_next = bound(admit, nothing, coming, low, high, nothing)
        self.current = False  # Whether `_weights` are the next ones, with everybody awake.

    def predict(self, awake: ArrayLike | None) -> Floats:
        if awake is not None:
            self._awake_next[...] = as_floats(awake, "awake", self._shape)
            if not self._admit_next():
                check_range(self._awake_next[None], (0.0, 1.0), "awake")
            self.current = False
            self._weights.fill(0.0)
            self._forecast_some()
        elif not self.current:
            self._forecast()
            self.current = True
        return self._weights.copy()  # type: ignore[no-any-return]

    def update(self, losses: ArrayLike, awake: ArrayLike | None) -> None:
        self._losses[...] = as_floats(losses, "losses", self._shape)
        if awake is None:
            if not self._admit():
                check_range(self._losses[None], self._limits, "the loss")
            self._learn()
        else:
            self._awake_now[...] = as_floats(awake, "awake", self._shape)
            if not self._admit_some():
                check_range(self._awake_now[None], (0.0, 1.0), "awake")
                check_range(self._losses[None], self._limits, "the loss")
            self._learn_some()
        self.current = awake is None
