"""The default method: which members the bank holds, and its storage."""

from collections.abc import Callable
from typing import Any

import numpy as np

from hedgerow.learning import audit, fallback, mixture
from hedgerow.learning import bank as b
from hedgerow.learning.model import Auditor, Model, Proof, copy_corner
from hedgerow.learning.rows import Lesson
from hedgerow.losses import Loss
from hedgerow.numerics.arrays import Floats, aligned_zeros
from hedgerow.numerics.lanes import WIDTH
from hedgerow.state import Arrays

# Per member: the prior's precision for a feature of size 1; the share of the past that is
# forgotten in as many rows as there are features; the variance that the intercept gains per row.
_FOR_NUMBERS = (
    (0.03, 0, 0),
    (1e-7, 0, 0),
    (1.0, 0, 0),
    (60.0, 0, 1e-5),
    (0.03, 0.02, 0),
    (0.1, 0, 0.01),
    (0.03, 0.15, 0.01),
    (1e-7, 0.3, 0.3),
)
_FOR_CLASSES = (
    (0.5, 0, 0),
    (0.003, 0, 0),
    (0.07, 0, 0),
    (3.0, 0, 0),
    (40.0, 0, 0),
    (0.3, 0.01, 0),
    (0.5, 0, 0.03),
    (0.01, 0.08, 0.003),
)
_INTERCEPT_VARIANCE = 4.0
_SAVED_WHOLE = ("means", "variances", "scales", "numbers", "race")


def _blank(size: int, head: int) -> b.Bank:
    return b.Bank(
        members=aligned_zeros((b.N_FIELDS, WIDTH)),
        means=aligned_zeros((size, WIDTH)),
        variances=aligned_zeros((size, WIDTH)),
        scales=aligned_zeros((size, 2)),
        factor=aligned_zeros((head * (head - 1) // 2, WIDTH)),
        origin=np.zeros(size),
        row=np.zeros(size),
        tail=np.zeros(size, np.int64),
        work=aligned_zeros((2, head, WIDTH)),
        counts=np.zeros(b.N_COUNTS, np.int64),
        numbers=np.zeros(mixture.N_NUMBERS),
        race=np.zeros(fallback.N_NUMBERS),
    )


class Auto(Model):
    bytes_per_feature = 8 * (2 * WIDTH + 5)

    def __init__(self, loss: Loss) -> None:
        self.loss, self.size = loss, 1
        self.bank = bank = _blank(1, 1)
        recipes = _FOR_CLASSES if loss.classifies else _FOR_NUMBERS
        bank.members[[b.PRIOR, b.FORGETTING, b.DRIFT]] = np.transpose(recipes)
        bank.members[b.WEIGHT], bank.members[b.KEPT] = 1 / WIDTH, 1.0
        bank.variances[0] = _INTERCEPT_VARIANCE
        bank.counts[[b.HEAD, b.CENTRED]] = 1

    def _rebuild(self, arrays: Arrays, size: int) -> None:
        head, closed, rounds = arrays["counts"][[b.HEAD, b.CLOSED, b.ROUNDS]].tolist()
        room = head if closed else max(head, b.MOST_HEAD if rounds else b.MOST_DENSE_HEAD)
        self.bank, self.size = _blank(size, min(room, size)), size
        for name, array in arrays.items():
            copy_corner(array, getattr(self.bank, name))

    def reserve(self, size: int) -> None:
        if size > self.size:
            self._rebuild(self.arrays(), max(size, self.size * 5 // 4))

    def arrays(self) -> Arrays:
        """Leave out what only serves the current row."""
        bank, head = self.bank, int(self.bank.counts[b.HEAD])
        return {
            "members": bank.members[: b.SCORE],
            "factor": bank.factor[: head * (head - 1) // 2],
            "origin": self._origin(),
            "counts": bank.counts[: b.TAIL],
            **{name: getattr(bank, name) for name in _SAVED_WHOLE},
        }

    def restore(self, arrays: Arrays) -> None:
        size, (head, centred) = len(arrays["means"]), arrays["counts"][[b.HEAD, b.CENTRED]]
        if not 1 <= head <= centred <= size or head > b.MOST_DENSE_HEAD:
            raise ValueError("the head does not fit")
        self._rebuild({name: arrays[name] for name in self.arrays()}, size)

    def call(self, lesson: Lesson) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        return mixture.play, (self.bank, self.loss, lesson, audit.NO_AUDIT)

    def _origin(self) -> Floats:
        return self.bank.origin[: self.bank.counts[b.CENTRED]]

    def coefficients(self) -> Floats:
        bank, origin = self.bank, self._origin()
        alone = fallback.is_falling_back(bank.race)
        mean = bank.means[:, 0].copy() if alone else bank.means @ bank.members[b.WEIGHT]
        mean[0] -= origin @ mean[: len(origin)]
        return mean

    def auditor(self, comparator: Floats, final: "Auto") -> "_Auditor":
        return _Auditor(self, comparator)


class _Auditor(Auditor):
    def __init__(self, model: Auto, comparator: Floats) -> None:
        super().__init__(model.loss, comparator)
        self.model, self.audit = model, audit.start_audit(model.bank, comparator)
        self.theorem, self.guard = -float(model.bank.race[fallback.LAG]), 0.0

    def replay(self, lesson: Lesson, targets: Floats, rival: Floats) -> None:
        rows = np.zeros((len(targets), audit.N_COLUMNS))
        self.audit.terms[audit.N_ROWS] = 0
        mixture.play(self.model.bank, self.loss, lesson, self.audit._replace(rows=rows))
        theorem, guard = audit.row_terms(self.loss, rows, targets, rival)
        self.theorem, self.guard = self.theorem + theorem, self.guard + guard

    def proof(self) -> Proof:
        rest = self.audit.terms[audit.POTENTIAL_COST] + fallback.most_lag(self.model.bank.race)
        return Proof(self.theorem + float(rest), self.guard)
