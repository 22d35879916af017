"""`learn` for one pass over some rows, and `Learner` to go on from one batch to the next."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from hedgerow.errors import InputError
from hedgerow.experts.checks import checked_count
from hedgerow.jobs.job import Job
from hedgerow.learning.batches import InputBatches
from hedgerow.learning.one_row import OneRow
from hedgerow.learning.order import SORTED_LABELS, are_labels_sorted
from hedgerow.learning.result import LearningRun, LearnResult, ScoredBatches
from hedgerow.learning.saving import KIND, restore_state
from hedgerow.learning.settings import MOST_DELAY, LearnerSettings, Names
from hedgerow.learning.state import LearnerState
from hedgerow.learning.targets import Label, Targets, as_label
from hedgerow.losses import named_loss
from hedgerow.losses.custom import CustomLoss, raise_faults
from hedgerow.numerics.arrays import Floats
from hedgerow.state import flatten, nest

__all__ = ["LearnResult", "Learner", "learn"]


class Learner(Job[LearnerState]):
    """A model that predicts each row and then learns it. The options are those of `learn`.

    >>> learner = Learner()
    >>> for size in [1, 2, 3, 4, 5, 6] * 5:
    ...     learner.learn_one({"size": size, "town": "Ayr"}, 100 + 10 * size)
    >>> round(learner.predict_one({"size": 7, "town": "Ayr"}))
    170
    """

    _kind, _restored = KIND, staticmethod(restore_state)

    def __init__(
        self,
        loss: str | CustomLoss = "square",
        method: str = "auto",
        *,
        options: Mapping[str, Any] | None = None,
        delay: int = 0,
        target: str | None = None,
        features: Names = None,
        exclude: Names = None,
        categories: Names = None,
        classes: Iterable[Label] | None = None,
        decimal: str | None = None,
        text: Names = None,
        weights: str | None = None,
        row_order: bool = False,
    ) -> None:
        columns = target, features, exclude, categories, decimal, text, weights
        settings = LearnerSettings.checked(loss, method, options, delay, *columns, row_order)
        targets = Targets(named_loss(settings.loss))
        if classes is not None:
            if not targets.loss.classifies:
                raise InputError("classes need the logistic or the hinge loss")
            targets.add_classes([label for label in map(as_label, classes) if label is not None])
        super().__init__(
            LearnerState(settings, targets, [settings.new_model()], settings.new_nonlinear())
        )
        self.state.make_room()

    def _adopt(self, state: LearnerState) -> None:
        self.state = state
        self._one_row: OneRow | None = None

    @property
    def settings(self) -> LearnerSettings:
        return self.state.settings

    @property
    def classes(self) -> list[Label]:
        """The labels known so far, in sorted order."""
        return sorted(self.state.targets.classes)

    @property
    def coefficients(self) -> Any:
        """The linear model's coefficients by feature; for over two classes, by label first."""
        return self.state.coefficients()

    @property
    def intercept(self) -> Any:
        return self.state.intercept()

    def run(
        self,
        X: Any,
        y: Any = None,
        *,
        weights: Any = None,
        delay: int | None = None,
        learning: bool = True,
        sheet: str | int | None = None,
        encoding: str | None = None,
    ) -> LearnResult:
        """Predict each row, then learn it. On an error nothing is learned.

        Rows that `delay` still hides at the end are kept, and learned as later rows arrive.
        Without `learning`, nothing changes, and rows are scored as by `predict`.
        """

        def step(before: LearnerState) -> tuple[LearnerState, LearnResult]:
            settings = before.settings
            lag = checked_count(settings.delay if delay is None else delay, "delay", MOST_DELAY, 0)
            known = before.features.kinds
            batches = InputBatches(X, y, settings, known, learning, sheet, encoding, weights)
            after, parts = before.copy(), ScoredBatches(on_disk=batches.streamed)
            for batch in batches:
                if learning:
                    parts.append(after.advance(after.read(batch), lag)[0])
                else:
                    parts.append(after.predict(batch.rows(after.features, learning=False)))
            is_new = after.targets.classes and not (before.features.begun or settings.row_order)
            if is_new and are_labels_sorted(part.codes[part.first :] for part in parts):
                raise InputError(SORTED_LABELS)
            after.settings = replace(settings, target=batches.target, weights=batches.weights_name)
            result = LearnResult(LearningRun(batches, before, after), lag, parts)
            return after if learning else before, result

        return self._advance(step)

    def predict(self, X: Any) -> Floats:
        """Predict rows by a model that stands still. See `LearnResult.predictions` for the form.

        `predict_one` may differ, since it is for the very next row.
        """
        known = self.state.features.kinds
        batches = InputBatches(X, None, self.settings, known, needs_target=False)
        with self._lock:  # Even predictions write to the models' scratch space.
            state = self.state
            parts = [state.predict(batch.rows(state.features, learning=False)) for batch in batches]
        return np.concatenate([part.before.predictions(part.scores) for part in parts])

    def _start_rows(self) -> OneRow:
        self._adopt(self.state.copy())  # Single rows change it in place, and a result may hold it.
        self._one_row = OneRow(self.state)
        return self._one_row

    def predict_one(self, x: Any) -> Any:
        """Predict the next row: a dict, or a sequence of numbers.

        In a dict, text is a category, None is a missing value, and an absent key counts as 0.
        """
        with self._lock:
            return (self._one_row or self._start_rows()).predict(x)

    def learn_one(self, x: Any, y: Any, weight: float | None = None) -> None:
        """Learn one row at once, whatever `delay` is: call this when its target arrives.

        If `predict_one` was asked about this row, the members are judged by what they said then.
        """
        with self._lock:
            if self.state.targets.loss.custom:
                self._learn_or_undo(x, y, weight)
            else:
                (self._one_row or self._start_rows()).learn(x, y, weight)

    def _learn_or_undo(self, x: Any, y: Any, weight: float | None) -> None:
        """A user's loss can fail halfway through the row."""
        before = self.state.copy()
        try:
            try:
                (self._one_row or self._start_rows()).learn(x, y, weight)
            finally:
                raise_faults(before.targets.loss)
        except BaseException:
            self._adopt(before)
            raise

    def _options(self) -> dict[str, Any]:
        free = ("delay", "target", "row_order")
        return {name: own for name, own in super()._options().items() if name not in free}

    def _check_same(self, path: Path, *names: Any, **options: Any) -> None:
        # A method's options, and the classes, can only be checked beside the method and the loss.
        implied = {"loss": self.settings.loss, "method": self.settings.method}
        super()._check_same(path, **implied | dict(zip(implied, names, strict=False)) | options)

    def __getstate__(self) -> dict[str, Any]:
        """Unpickled arrays would not be aligned, so the state is restored as from a file."""
        return {"state": nest(*flatten(self.state)), "_files": self._files}

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        super().__setstate__(attributes)
        self._adopt(restore_state(attributes["state"]))


def learn(
    X: Any,
    y: Any = None,
    loss: str | CustomLoss = "square",
    method: str = "auto",
    *,
    options: Mapping[str, Any] | None = None,
    delay: int = 0,
    target: str | None = None,
    features: Names = None,
    exclude: Names = None,
    categories: Names = None,
    classes: Iterable[Label] | None = None,
    decimal: str | None = None,
    text: Names = None,
    weights: Any = None,
    row_order: bool = False,
    sheet: str | int | None = None,
    encoding: str | None = None,
) -> LearnResult:
    """Go through the rows in order: predict each one's target, then learn it.

    Args:
        X: A matrix, a SciPy sparse matrix, a pandas, Polars or PyArrow table, or one or more paths
            of CSV, Excel, Parquet or LIBSVM files. NaN is missing. Text gives a category or its
            words, and a timestamp its hour, weekday and month.
        y: The targets, or the name of their column. A row without one is only predicted.
        loss: square, absolute, pinball:LEVEL, a `CustomLoss`, or for classes logistic or hinge.
        method: auto; linear, for its linear part alone; or a learner's name, such as ridge.
        options: Settings of a named method, such as {"penalty": 10}.
        delay: How many of the latest rows' targets are still unknown at each prediction.
        target: The target's column; by default `y`, `target` or `label`.
        features: The columns to learn from; by default all the others.
        exclude: Columns that are not features.
        categories: Columns that hold categories though they look like numbers.
        classes: Labels to expect, beside those in the data.
        decimal: The decimal mark of numbers given as text.
        text: Columns to read as words, even where a cell has fewer than four.
        weights: How much each row counts, or the name of a column that says so.
        row_order: Whether labels that come in blocks did arrive so, and were not sorted.
        sheet: The name of a workbook's sheet, or its number from 1.
        encoding: Of a text file that is neither Unicode nor Windows-1252, such as "cp1251".

    >>> learn([[1], [3], [5], [2], [4]], [12, 16, 20, 14, 18]).predictions.round()
    array([ 0., 12., 16., 15., 18.])
    """
    settings = dict(locals())
    given = {name: settings.pop(name) for name in ("X", "y", "weights", "sheet", "encoding")}
    return Learner(**settings).run(**given)
