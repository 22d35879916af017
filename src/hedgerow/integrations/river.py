"""River estimators. They need no scaler, take text and timestamps, and None as missing."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from river import base

from hedgerow.errors import InputError
from hedgerow.integrations.row_mixer import RowMixer
from hedgerow.learning.learner import Learner
from hedgerow.losses import CLASS_LOSSES
from hedgerow.losses.custom import CustomLoss
from hedgerow.numerics.arrays import Floats

__all__ = ["OnlineClassifier", "OnlineCombiner", "OnlineRegressor"]

Row = dict[Any, Any]


class OnlineRegressor(base.Regressor):  # type: ignore[misc]
    """Regression with nothing to tune.

    Parameters
    ----------
    loss
        square, absolute, pinball:LEVEL or a `CustomLoss`.
    method
        auto, linear or a learner's name, as for `hedgerow.learn`.
    options
        Settings of a named method.

    Examples
    --------
    >>> model = OnlineRegressor()
    >>> for size in [1, 2, 3, 4, 5, 6] * 5:
    ...     model.learn_one({"size": size}, 100 + 10 * size)
    >>> round(model.predict_one({"size": 7}))
    170
    """

    def __init__(
        self,
        loss: str | CustomLoss = "square",
        method: str = "auto",
        options: Mapping[str, Any] | None = None,
    ) -> None:
        self.loss, self.method, self.options = loss, method, options
        self.learner = Learner(loss, method, options=options)
        if self.learner.settings.loss in CLASS_LOSSES:
            raise InputError(f"the loss {loss!r} is for classes: use OnlineClassifier")

    def learn_one(self, x: Row, y: float, w: float | None = None) -> None:
        self.learner.learn_one(x, y, w)

    def predict_one(self, x: Row) -> Any:
        return self.learner.predict_one(x)


class OnlineClassifier(base.Classifier):  # type: ignore[misc]
    """Classification with nothing to tune. New classes may come at any time.

    Parameters
    ----------
    method
        auto, linear or a learner's name, as for `hedgerow.learn`.
    options
        Settings of a named method.

    Examples
    --------
    >>> model = OnlineClassifier()
    >>> for size in [1, 9, 2, 8] * 5:
    ...     model.learn_one({"size": size}, "large" if size > 5 else "small")
    >>> model.predict_one({"size": 10})
    'large'
    """

    def __init__(self, method: str = "auto", options: Mapping[str, Any] | None = None) -> None:
        self.method, self.options = method, options
        self.learner = Learner("logistic", method, options=options)
        self._codes: dict[Any, int] = {}  # River allows labels of any type that hashes.

    @property
    def _multiclass(self) -> bool:
        return True

    def learn_one(self, x: Row, y: Any, w: float | None = None) -> None:
        if y is None or y != y:
            raise InputError("the target is missing, so there is nothing to learn")
        code = self._codes.get(y, len(self._codes))
        self.learner.learn_one(x, code, w)
        self._codes[y] = code

    def predict_proba_one(self, x: Row) -> dict[Any, float]:
        if len(self._codes) < 2:
            return dict.fromkeys(self._codes, 1.0)
        shares = self.learner.predict_one(x)
        shares = (1 - shares, shares) if len(self._codes) == 2 else shares.tolist()
        return dict(zip(self._codes, shares, strict=True))


class OnlineCombiner(base.Ensemble, base.Regressor):  # type: ignore[misc]
    """Trains several River regressors and combines their predictions, in any unit.

    Parameters
    ----------
    models
        The regressors. One that predicts None or NaN is asleep for that row.
    loss
        As for `hedgerow.combine`.
    method
        An expert learner's name, such as mlpoly, squint or boa.

    Examples
    --------
    >>> from river import dummy, stats
    >>> model = OnlineCombiner([dummy.StatisticRegressor(stats.Mean()), OnlineRegressor()])
    >>> for size in [1, 2, 3, 4, 5, 6] * 5:
    ...     model.learn_one({"size": size}, 100 + 10 * size)
    >>> model.weights.round(1)
    array([0., 1.])
    """

    def __init__(
        self, models: Iterable[Any], loss: str | CustomLoss = "square", method: str = "mlpoly"
    ) -> None:
        super().__init__(models)
        self.loss, self.method = loss, method
        self._mixer = RowMixer(len(self), loss, method)

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        yield {"models": [OnlineRegressor(), OnlineRegressor("absolute")]}

    @property
    def weights(self) -> Floats:
        """The next row's weights, if every model is awake."""
        return self._mixer.weights()

    def learn_one(self, x: Row, y: float) -> None:
        self._mixer.learn([model.predict_one(x) for model in self.data], y)
        for model in self.data:
            model.learn_one(x, y)

    def predict_one(self, x: Row) -> float:
        return self._mixer.predict([model.predict_one(x) for model in self.data])
