"""scikit-learn estimators. `fit` is one pass over the rows, and `partial_fit` goes on in order."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from hedgerow.errors import InputError, listed
from hedgerow.integrations.numbered import NumberedCombiner
from hedgerow.learning.gaps import LARGEST
from hedgerow.learning.learner import Learner
from hedgerow.learning.order import are_labels_sorted, are_numbers_sorted, follow_each_other
from hedgerow.learning.settings import DEFAULTS
from hedgerow.losses import CLASS_LOSSES, named_loss
from hedgerow.losses.custom import CustomLoss
from hedgerow.losses.margins import canonical_name
from hedgerow.numerics.arrays import Floats

__all__ = ["OnlineClassifier", "OnlineCombiner", "OnlineRegressor"]

_FEW_ROWS = 128


class _Online(BaseEstimator):  # type: ignore[misc]
    _sparse: str | bool = "csr"

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan, tags.input_tags.sparse = True, bool(self._sparse)
        return tags

    def _checked(self, *data: Any, reset: bool = False) -> Any:
        return validate_data(
            self,
            *data,
            reset=reset,
            dtype=np.float64,
            accept_sparse=self._sparse,
            ensure_all_finite="allow-nan",
        )

    def _forget(self) -> Self:
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        return self


class _Learning(_Online):
    learner_: Learner

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "learner_")

    def _learn(
        self, learner: Learner, X: Any, y: Any, weights: Any = None, whole: bool = False
    ) -> Self:
        """`whole` says that these are all the rows there are, so their order is not to count."""
        is_sorted = are_labels_sorted if learner.classes else are_numbers_sorted
        targets, first = np.asarray(y, np.float64), not self.__sklearn_is_fitted__()
        if first and (is_sorted([targets]) or (whole and follow_each_other(targets))):
            order = np.random.default_rng(0).permutation(len(y))
            X, y = X[order], y[order]
            if weights is not None and np.shape(weights) == y.shape:
                weights = np.asarray(weights)[order]
        # Row by row is quicker for a few, but only if no row can be refused after others went in.
        plain = learner.settings.method in DEFAULTS and isinstance(self.loss, str)
        few = (
            isinstance(X, np.ndarray) and weights is None and len(X) <= (_FEW_ROWS if plain else 1)
        )
        if few and not ((np.abs(X) > LARGEST).any() or (np.abs(y) > LARGEST).any()):
            for row, target in zip(X, y.tolist(), strict=True):
                learner.learn_one(row, target)
        else:
            learner.run(X, y, weights=weights)
        self.learner_ = learner
        return self

    def _predictions(self, X: Any) -> Floats:
        check_is_fitted(self)
        return self.learner_.predict(self._checked(X))


class OnlineRegressor(RegressorMixin, _Learning):  # type: ignore[misc]
    """Regression that needs no scaling and no learning rate. NaN is a missing value.

    The parameters are those of `hedgerow.learn`, and `learner_` is the `Learner` inside. `fit`
    shuffles rows whose order says something of their targets, so that the last ones count no more
    than the rest. `coef_` is the linear member's.

    >>> model = OnlineRegressor().fit([[1], [3], [5], [2], [4]] * 4, [12, 16, 20, 14, 18] * 4)
    >>> model.partial_fit([[6]], [22]).predict([[7]]).round()
    array([24.])
    """

    def __init__(
        self,
        loss: str | CustomLoss = "square",
        method: str = "auto",
        options: Mapping[str, Any] | None = None,
    ) -> None:
        self.loss, self.method, self.options = loss, method, options

    def fit(self, X: Any, y: Any) -> Self:
        return self._forget()._go_on(X, y, None, whole=True)

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        return self._go_on(X, y, sample_weight, whole=False)

    def _go_on(self, X: Any, y: Any, weights: Any, whole: bool) -> Self:
        first = not self.__sklearn_is_fitted__()
        X, y = self._checked(X, y, reset=first)
        learner = Learner(self.loss, self.method, options=self.options) if first else self.learner_
        if learner.settings.loss in CLASS_LOSSES:
            raise InputError(f"the loss {self.loss!r} is for classes: use OnlineClassifier")
        return self._learn(learner, X, np.asarray(y, np.float64), weights, whole)

    def predict(self, X: Any) -> Floats:
        return self._predictions(X)

    @property
    def coef_(self) -> Floats:
        return self.learner_.state.linear_form()[0, 1:]

    @property
    def intercept_(self) -> float:
        return float(self.learner_.intercept)


class OnlineClassifier(ClassifierMixin, _Learning):  # type: ignore[misc]
    """A classifier, under the logistic or the hinge loss. See `OnlineRegressor`.

    >>> model = OnlineClassifier().fit([[1], [9], [2], [8]] * 5, ["low", "high"] * 10)
    >>> model.predict([[0], [10]]).tolist()
    ['low', 'high']
    """

    classes_: Any

    def __init__(
        self, loss: str = "logistic", method: str = "auto", options: Mapping[str, Any] | None = None
    ) -> None:
        self.loss, self.method, self.options = loss, method, options

    def fit(self, X: Any, y: Any) -> Self:
        X, y = self._forget()._checked(X, y, reset=True)
        check_classification_targets(y)
        return self._start(X, y, np.unique(y), None, whole=True)

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn more rows. The first call needs `classes`: every label that will ever come."""
        first = not self.__sklearn_is_fitted__()
        X, y = self._checked(X, y, reset=first)
        if first:
            if classes is None:
                raise InputError("classes must be passed on the first call to partial_fit")
            check_classification_targets(classes)
            return self._start(X, y, np.unique(classes), sample_weight, whole=False)
        if classes is not None and not np.array_equal(np.unique(classes), self.classes_):
            raise InputError(f"classes must stay as they were: {listed(self.classes_.tolist())}")
        return self._learn(self.learner_, X, _codes(y, self.classes_), sample_weight)

    def _start(self, X: Any, y: Any, classes: Any, weights: Any, whole: bool) -> Self:
        if len(classes) < 2:
            raise InputError("there is only one class, and a classifier needs two or more")
        learner = Learner(self.loss, self.method, options=self.options, classes=range(len(classes)))
        self._learn(learner, X, _codes(y, classes), weights, whole).classes_ = classes
        return self

    def _is_logistic(self) -> bool:
        return named_loss(canonical_name(self.loss)).log_odds

    @available_if(_is_logistic)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Floats:
        shares = self._predictions(X)
        return np.column_stack([1 - shares, shares]) if shares.ndim == 1 else shares

    @available_if(lambda self: not self._is_logistic())  # type: ignore[untyped-decorator]
    def decision_function(self, X: Any) -> Floats:
        return self._predictions(X)

    def predict(self, X: Any) -> Any:
        scores = self._predictions(X)
        even = 0.5 if self._is_logistic() else 0.0
        return self.classes_[scores.argmax(axis=1) if scores.ndim > 1 else 1 * (scores > even)]

    @property
    def coef_(self) -> Floats:
        return self.learner_.state.linear_form()[:, 1:]

    @property
    def intercept_(self) -> Floats:
        return self.learner_.state.linear_form()[:, 0]


def _codes(labels: Any, classes: Any) -> Any:
    if not (known := np.isin(labels, classes)).all():
        unknown = np.unique(labels[~known]).tolist()
        raise InputError(f"y has {listed(unknown)}, but the classes are {listed(classes.tolist())}")
    return np.searchsorted(classes, labels)


class OnlineCombiner(RegressorMixin, _Online):  # type: ignore[misc]
    """Combines the forecasts in the columns of X, whose rows are in order of time. NaN is asleep.

    The parameters are those of `hedgerow.combine`. Columns without names are x0, x1 and so on.
    `predict` forecasts each row as if it were the next one.

    >>> model = OnlineCombiner(method="mlpoly").fit([[1.1, 2], [2.1, 4]], [1, 2])
    >>> model.predict([[2.9, 6]]), model.weights_
    (array([2.9]), array([1., 0.]))
    """

    _sparse = False
    _combiner: NumberedCombiner

    def __init__(
        self,
        loss: str | CustomLoss = "square",
        method: str = "auto",
        prior: Mapping[str, float] | None = None,
        convex: bool = False,
    ) -> None:
        self.loss, self.method, self.prior, self.convex = loss, method, prior, convex

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = True  # The checks' columns are no forecasts of y.
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "result_")

    def fit(self, X: Any, y: Any) -> Self:
        return self._forget().partial_fit(X, y)

    def partial_fit(self, X: Any, y: Any) -> Self:
        """Learn later rows. `result_` is then their `CombineResult`, with the certificate."""
        first = not self.__sklearn_is_fitted__()
        X, y = self._checked(X, y, reset=first)
        if first:
            names = getattr(self, "feature_names_in_", [f"x{k}" for k in range(X.shape[1])])
            self._combiner = NumberedCombiner(list(names), **self.get_params())
        self.result_ = self._combiner.learn(X, np.asarray(y, np.float64))
        return self

    def predict(self, X: Any) -> Floats:
        check_is_fitted(self)
        X = self._checked(X)
        return self._combiner.predict(X)

    @property
    def weights_(self) -> Floats:
        """The next row's weights, if every expert is awake."""
        return self._combiner.next_weights(self.result_)
