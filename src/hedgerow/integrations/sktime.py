"""An `ensemble_algorithm` for sktime's `OnlineEnsembleForecaster`. It does not import sktime."""

from typing import Any

import numpy as np

from hedgerow.combining.result import CombineResult
from hedgerow.errors import InputError
from hedgerow.experts.checks import checked_count
from hedgerow.integrations.numbered import NumberedCombiner
from hedgerow.losses.custom import CustomLoss

__all__ = ["EnsembleAlgorithm"]


class EnsembleAlgorithm:
    """Weighs `n_estimators` forecasters. `loss` and `method` are those of `hedgerow.combine`.

    sktime has no place for an offset, so the default runs with `convex=True`. `result` is the
    latest update's `CombineResult`, whose losses and certificate cover all updates.

    >>> algorithm = EnsembleAlgorithm(2, method="mlpoly")
    >>> algorithm.update([[1.1, 2.1], [2.0, 4.0]], [1.0, 2.0])
    >>> algorithm.weights
    array([1., 0.])
    """

    def __init__(
        self, n_estimators: int, loss: str | CustomLoss = "square", method: str = "auto"
    ) -> None:
        self.n_estimators = n = checked_count(n_estimators, "n_estimators", 10**6)
        self.loss, self.method = loss, method
        self.weights = np.full(n, 1 / n)
        self.result: CombineResult | None = None
        names = [f"x{k}" for k in range(n)]
        self._combiner = NumberedCombiner(names, loss=loss, method=method, convex=True)

    def update(self, y_pred: Any, y_true: Any) -> None:
        """Learn (forecasters, horizons) forecasts, which were all made from one origin."""
        advice, outcomes = np.asarray(y_pred, np.float64), np.asarray(y_true, np.float64).ravel()
        if advice.shape != (self.n_estimators, len(outcomes)):
            raise InputError(
                f"y_pred has shape {advice.shape}, but n_estimators is {self.n_estimators} and"
                f" y_true has {len(outcomes)} values"
            )
        self.result = self._combiner.learn(advice.T, outcomes, at_once=True)
        self.weights = self._combiner.next_weights(self.result)

    def __repr__(self) -> str:
        return f"EnsembleAlgorithm({self.n_estimators}, loss={self.loss!r}, method={self.method!r})"
