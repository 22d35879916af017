"""The default method: which members the bank holds, and its storage."""

from collections.abc import Callable
from typing import Any

import numpy as np

from hedgerow.losses import Loss
from hedgerow.models import bank as b
from hedgerow.models import mixture
from hedgerow.models.margin_losses import classifies
from hedgerow.models.model import Model, Proof, copy_corner
from hedgerow.models.rows import Lesson
from hedgerow.numerics.arrays import Floats, aligned_zeros
from hedgerow.numerics.lanes import WIDTH
from hedgerow.statefile import Arrays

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
_NO_AUDIT = mixture.Audit(np.zeros(0), np.zeros(0))


def _blank(size: int, head: int) -> b.Bank:
    return b.Bank(
        members=aligned_zeros((8, WIDTH)),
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
    )


class Auto(Model):
    def __init__(self, loss: Loss) -> None:
        self.loss, self.size = loss, 1
        self.bank = bank = _blank(1, 1)
        recipes = _FOR_CLASSES if classifies(loss) else _FOR_NUMBERS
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
            **{name: getattr(bank, name) for name in ("means", "variances", "scales", "numbers")},
        }

    def restore(self, arrays: Arrays) -> None:
        size, (head, centred) = len(arrays["means"]), arrays["counts"][[b.HEAD, b.CENTRED]]
        if not 1 <= head <= centred <= size or head > b.MOST_DENSE_HEAD:
            raise ValueError("the head does not fit")
        self._rebuild({name: arrays[name] for name in self.arrays()}, size)

    def call(self, lesson: Lesson) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        return mixture.play, (self.bank, self.loss, lesson, _NO_AUDIT)

    def _origin(self) -> Floats:
        return self.bank.origin[: self.bank.counts[b.CENTRED]]

    def coefficients(self) -> Floats:
        mean, origin = self.bank.means @ self.bank.members[b.WEIGHT], self._origin()
        mean[0] -= origin @ mean[: len(origin)]
        return mean  # type: ignore[no-any-return]

    def auditor(self, comparator: Floats, final: "Auto") -> "_Auditor":
        centred, origin = comparator.copy(), final._origin()
        centred[0] += origin @ comparator[: len(origin)]
        return _Auditor(self, centred)


class _Auditor:
    def __init__(self, model: Auto, comparator: Floats) -> None:
        self.model, self.audit = model, mixture.Audit(comparator, np.zeros(mixture.N_TERMS))
        bank = model.bank
        seen = np.flatnonzero(bank.variances[:, 0])
        tail = seen[seen >= bank.counts[b.HEAD]]
        distances = (comparator[tail] - bank.means[tail, 0]) ** 2 / bank.variances[tail, 0]
        self.audit.terms[mixture.TAIL_DISTANCE] = distances.sum() / 2

    def play(self, lesson: Lesson) -> None:
        mixture.play(self.model.bank, self.model.loss, lesson, self.audit)

    def proof(self) -> Proof:
        theorem, potential = self.audit.terms[[mixture.THEOREM, mixture.POTENTIAL]].tolist()
        return Proof(theorem, theorem - potential)
