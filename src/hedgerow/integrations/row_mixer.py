"""Combine one row at a time, in microseconds: the experts' driver without tables or a ledger."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from hedgerow.combining.methods import Method
from hedgerow.combining.rules import named_learner
from hedgerow.errors import InputError
from hedgerow.experts.driver import FORECAST, LEARN, Rounds, Schedule, new_scratch, play_tracks
from hedgerow.experts.tally import empty_tally
from hedgerow.losses import PROBABILITY_LOSSES, canonical_name, named_loss
from hedgerow.losses.custom import CustomLoss, JobLoss, job_loss, raise_faults
from hedgerow.numerics.arrays import Floats, copy
from hedgerow.numerics.binding import sealed
from hedgerow.numerics.jit import kernel_for
from hedgerow.tables.forecast_table import LARGEST_VALUE


class RowMixer:
    """Its forecasts are those of `combine` with the same named method."""

    def __init__(self, n_experts: int, loss: str | CustomLoss, method: str) -> None:
        name = job_loss(loss) or canonical_name(str(loss))
        if method == "auto":
            raise InputError("the method 'auto' needs tables; name a learner, such as 'mlpoly'")
        self._custom = isinstance(name, JobLoss)
        self._method = Method(named_learner(method, name), named_loss(name), np.ones(n_experts), 1)
        self._range = (0, 1) if name in PROBABILITY_LOSSES else (-LARGEST_VALUE, LARGEST_VALUE)
        self._state = self._method.learner.start(1, n_experts)

    @cached_property
    def _buffers(self) -> tuple[Rounds, Any, Callable[[], None]]:
        method, k, steps = self._method, len(self._method.masses), np.zeros(1, np.int64)
        shapes = (1, 1, k), (0, 0), (1,), (1, 1), (1, k)
        rounds = Rounds._make([*map(np.zeros, shapes), np.zeros(1, np.int64)])
        job = self._state, method.masses, method.loss, rounds, Schedule(steps, np.arange(2))
        kernel, progress = kernel_for(play_tracks, self._state), np.zeros(2, np.int64)
        return (
            rounds,
            steps,
            sealed(kernel, 0, 1, progress, *job, empty_tally(1, k), new_scratch(1, k)),
        )

    def __getstate__(self) -> dict[str, Any]:
        return {name: part for name, part in vars(self).items() if name != "_buffers"}

    def _play(self, advice: Sequence[float | None], outcome: float, step: int) -> float:
        (rounds, steps, play), (low, high) = self._buffers, self._range
        for number in (*advice, outcome):
            if number is not None and (number < low or number > high):
                raise InputError(
                    f"predictions and targets must lie from {low:g} to {high:g}, not at {number}"
                )
        rounds.advice[0, 0], rounds.outcome[0], steps[0] = advice, outcome, step
        rounds.forecast[0, 0] = np.nan
        play()
        return rounds.forecast.item()

    def predict(self, advice: Sequence[float | None]) -> float:
        """Return the combined forecast, or NaN if nobody is awake."""
        return self._play(advice, 0.0, FORECAST)

    def learn(self, advice: Sequence[float | None], outcome: float) -> None:
        if outcome is None or outcome != outcome:
            raise InputError("the target is missing, so there is nothing to learn")
        if not self._method.scorable(np.asarray(outcome, np.float64)):
            return
        before = copy(self._state) if self._custom else None
        self._play(advice, outcome, FORECAST + LEARN)
        if before is not None:
            try:
                raise_faults(self._method.loss)
            except BaseException:
                self._state = before
                del self._buffers
                raise

    def weights(self) -> Floats:
        self.predict([0.5] * len(self._method.masses))
        return np.array(self._buffers[0].weights[0])
