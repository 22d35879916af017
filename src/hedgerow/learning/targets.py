"""Targets: numbers, or classes that are each learned against the rest."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import polars as pl

from hedgerow.errors import InputError, listed
from hedgerow.learning.features import TOO_LARGE
from hedgerow.learning.gaps import LARGEST
from hedgerow.learning.levels import level_text
from hedgerow.losses import Loss, margins
from hedgerow.numerics.arrays import Floats, owned
from hedgerow.tables.cells import is_text, parse_numbers
from hedgerow.tables.source import Source

MOST_CLASSES = 256
_LIGHTEST, _HEAVIEST = 1e-30, 1e30
WEIGHT_RULE = f"it must be 0, or from {_LIGHTEST:g} to {_HEAVIEST:g}"
Label = bool | int | float | str


def as_label(given: Any) -> Label | None:
    """Return a label as plain data, with 1.0 as 1, or None if it is missing."""
    label = given.item() if isinstance(given, np.generic) else given
    if isinstance(label, float):
        return None if math.isnan(label) else int(label) if label.is_integer() else label
    if label is None or isinstance(label, int | str):
        return label
    raise InputError(f"a class label must be a number or text, not {given!r}")


def read_numbers(source: Source, name: str, decimal: str | None) -> Floats:
    column = source.frame[name]
    if column.dtype.is_temporal() or column.dtype.is_nested() or column.dtype == pl.Object:
        raise source.error(f"the target must hold numbers, not {column.dtype}", name)
    if column.dtype != pl.Float64:
        numbers, faults = parse_numbers(source, [name], decimal)
        if faults:
            source.refuse(faults[name], name, "is not a number; for classes, use the logistic loss")
        column = numbers[name]
    values = owned(column.to_numpy())
    if len(values) and not -LARGEST <= values.min() <= values.max() <= LARGEST:
        source.refuse(pl.Series(np.abs(values) > LARGEST), name, TOO_LARGE)
    return values


def read_weights(source: Source, decimal: str | None) -> Floats:
    name = source.frame.columns[0]
    numbers, faults = parse_numbers(source, [name], decimal)
    weights = numbers[name].to_numpy()
    wrong = faults.get(name, pl.Series(~is_weight(weights)))
    source.refuse(wrong, name, f"is no weight: {WEIGHT_RULE}")
    return owned(weights)


def is_weight(number: Any) -> Any:
    return (number == 0) | ((number >= _LIGHTEST) & (number <= _HEAVIEST))


@dataclass
class Targets:
    """A target is coded as a float: the number itself, or its class's position in `classes`.

    Model c scores class c against the rest, except that model 1 starts as a copy of model 0 and
    so scores the rest against class 1. Two classes need model 0 alone.
    """

    loss: Loss
    classes: list[Label] = field(default_factory=list)  # In the order they became known.
    rows: int = 0  # How many targets have been learned,
    count: float = 0.0  # and their total weight.
    totals: list[float] = field(default_factory=lambda: [0.0])  # Their sum, or count per class.

    def copy(self) -> Self:
        return replace(self, classes=list(self.classes), totals=list(self.totals))

    @property
    def n_models(self) -> int:
        return len(self.classes) if len(self.classes) > 2 else 1

    def add_classes(self, labels: Sequence[Label]) -> None:
        new = [label for label in dict.fromkeys(labels) if label not in self.classes]
        every = self.classes + new
        if len({isinstance(label, str) for label in every}) > 1:
            raise InputError(f"the classes mix numbers and text: {listed(every)}")
        fractional = any(isinstance(label, float) for label in every)
        if len(every) > (2 if fractional else MOST_CLASSES):
            raise InputError(
                f"the target has {len(every):,} different values, such as {listed(every, 3)}."
                f" Classes are at most {MOST_CLASSES} texts or whole numbers; for a quantity,"
                " use the square loss"
            )
        self.classes += sorted(new)
        self.totals += [0.0] * (len(self.classes) - len(self.totals))

    def read(self, source: Source, name: str, decimal: str | None) -> Floats:
        if not self.loss.classifies:
            return read_numbers(source, name, decimal)
        column = source.frame[name]
        if is_text(column):
            known_text = bool(self.classes) and isinstance(self.classes[0], str)
            numbers, faults = parse_numbers(source, [name], decimal)
            # In a file everything is text. In a frame, text was meant.
            as_text = known_text or faults or (source.file is None and not self.classes)
            column = level_text(column) if as_text else numbers[name]
        elif column.dtype.is_decimal():
            column = column.cast(pl.Float64)
        column = column.fill_nan(None) if column.dtype.is_float() else column
        distinct = column.drop_nulls().unique()
        try:
            self.add_classes([as_label(label) for label in distinct])  # type: ignore[misc]
        except InputError as error:
            raise source.error(str(error), name) from None
        if distinct.is_empty():
            return np.full(len(column), np.nan)
        codes = [float(self.classes.index(label)) for label in distinct]
        return owned(column.replace_strict(distinct, codes, default=None).to_numpy())

    def for_model(self, codes: Any, model: int) -> Any:
        """Return the targets that a model learns: the numbers, or -1 and +1."""
        if not self.loss.classifies:
            return codes
        return (2.0 * (codes == model) - 1.0 + 0.0 * codes) * (-1.0 if model == 1 else 1.0)

    def tally(self, codes: Floats, weights: Floats) -> None:
        """Add learned targets to `count` and `totals`, from which the baseline predicts."""
        given = weights if len(weights) else None
        total = float(codes.sum() if given is None else codes @ given)
        if math.isnan(total):
            known = ~np.isnan(codes)
            self.tally(codes[known], weights if given is None else given[known])
            return
        self.count += len(codes) if given is None else float(given.sum())
        self.rows += len(codes) if given is None else int(np.count_nonzero(given))
        if self.loss.classifies:
            counts = np.bincount(codes.astype(np.int64), given, minlength=len(self.totals))
            self.totals = (self.totals + counts).tolist()
        else:
            self.totals[0] += total

    def order(self) -> list[int]:
        """Return the codes of the classes, by sorted label."""
        return sorted(range(len(self.classes)), key=self.classes.__getitem__)

    def signs(self) -> Floats:
        """Return the factor on each model's score that makes it speak for its own class.

        With two classes that is the larger label. A lone label is the smaller unless positive.
        """
        if len(self.classes) > 2:
            return np.where(np.arange(self.n_models) == 1, -1.0, 1.0)
        if len(self.classes) == 1:
            lone = self.classes[0]
            return np.array([1.0 if isinstance(lone, str) or lone > 0 else -1.0])
        return np.array([-1.0 if self.order()[:1] == [0] else 1.0])

    def predictions(self, scores: Floats) -> Floats:
        """Turn (models, rows) scores into what users see; several classes in sorted order."""
        if not self.loss.classifies:
            return scores[0]  # type: ignore[no-any-return]
        if len(self.classes) > 2:
            signed = (scores * self.signs()[:, None])[self.order()].T
            return np.exp(_log_shares(signed)) if self.loss.log_odds else signed
        signed = scores[0] * self.signs()[0]
        return np.exp(-np.logaddexp(0, -signed)) if self.loss.log_odds else signed  # type: ignore[no-any-return]

    def losses(self, scores: Floats, codes: Floats) -> Floats:
        if self.n_models > 1 and self.loss.log_odds:
            shares = _log_shares(scores.T * self.signs())
            picked = shares[np.arange(len(codes)), np.nan_to_num(codes).astype(np.int64)]
            return np.where(np.isnan(codes), np.nan, -picked)
        each = [
            margins.row_losses(self.loss, row, self.for_model(codes, model))
            for model, row in enumerate(scores)
        ]
        return each[0] if len(each) == 1 else np.sum(each, axis=0)

    def baseline(self, codes: Floats, weights: Floats, first: int, delay: int) -> Floats:
        """Score the rows from `first` on by the running mean of the targets, from this tally on."""
        known = ~np.isnan(codes)
        each = known * weights if len(weights) else known

        def running(added: Any, start: float) -> Floats:
            sums = start + np.concatenate([np.zeros(min(delay + 1, len(codes))), np.cumsum(added)])
            return sums[first : len(codes)]  # type: ignore[no-any-return]

        count = running(each, self.count)
        if not self.loss.classifies:
            total = running(np.where(known, codes, 0.0) * each, self.totals[0])
            return (total / np.where(count > 0, count, 1.0))[None]
        hits = np.array(
            [running((codes == c) * each, self.totals[c]) for c in range(self.n_models)]
        )
        half = np.where(count > 0, count, 1.0) / np.maximum(running(each > 0, self.rows), 1) / 2
        misses = np.maximum(count - hits, 0.0)
        odds = np.log((hits + half) / (misses + half * max(self.n_models - 1, 1)))
        odds[1:2] *= -1
        return odds if self.loss.log_odds else np.sign(odds)


def _log_shares(scores: Floats) -> Floats:
    """Return the logarithms of each row's sigmoids, scaled to sum to 1."""
    logs = -np.logaddexp(0, -scores)
    return logs - np.logaddexp.reduce(logs, axis=1, keepdims=True)
