"""A Combiner for libraries that pass bare matrices, with neither names nor times."""

from typing import Any

import numpy as np
import polars as pl

from hedgerow.combining.combiner import Combiner
from hedgerow.combining.result import CombineResult
from hedgerow.numerics.arrays import Floats


class NumberedCombiner:
    """Experts are columns, and times are counted. `options` are those of `Combiner`."""

    def __init__(self, experts: list[str], **options: Any) -> None:
        self.experts, self.time = experts, 0
        self._time, self._target = (_unused(name, experts) for name in ("time", "y"))
        self._combiner = Combiner(time=self._time, target=self._target, experts=experts, **options)

    def _table(self, advice: Floats, outcomes: Floats, times: Any) -> pl.DataFrame:
        columns = dict(zip(self.experts, advice.T, strict=True))
        return pl.DataFrame({self._time: times, self._target: outcomes, **columns})

    def learn(self, advice: Floats, outcomes: Floats, at_once: bool = False) -> CombineResult:
        """Learn (rows, experts) forecasts, which were made one after another or all `at_once`."""
        times = self.time + np.arange(len(advice)) * (not at_once)
        result = self._combiner.run(self._table(advice, outcomes, times))
        self.time += len(advice)
        return result

    def predict(self, advice: Floats) -> Floats:
        """Forecast each row as if it were the next one, and remember none."""
        table = self._table(advice, np.full(len(advice), np.nan), np.full(len(advice), self.time))
        _, run = self._combiner.state.run(table, {}, backtest=False)
        return np.array(run.forecasts["forecast"])

    def next_weights(self, latest: CombineResult) -> Floats:
        weights = latest.next_weights
        if weights.is_empty():  # Nobody has been awake yet.
            return np.full(len(self.experts), 1 / len(self.experts))
        return np.array([weights[name][0] for name in self.experts])


def _unused(name: str, taken: list[str]) -> str:
    while name in map(str.lower, taken):
        name += "_"
    return name
