"""What the members said of single rows whose targets have not come yet."""

from collections import OrderedDict
from typing import Any

from hedgerow.numerics.arrays import Floats

_MOST_ROWS, _MOST_NUMBERS = 20_000, 2**22  # Beyond either, the oldest rows are forgotten.


class Outstanding:
    """`lines` is the buffer in which the kernels note what they say, and from which they judge it.

    Rows are told apart by their cells. Rows that are alike are answered in the order they came.
    """

    def __init__(self, lines: Floats) -> None:
        self.lines = lines
        self.latest: Any = None  # The row that `lines` speaks of, if it was the last thing asked.
        self.earlier: OrderedDict[Any, list[Floats]] = OrderedDict()
        self.count = 0

    def _put_aside(self) -> None:
        try:
            self.earlier.setdefault(self.latest, []).append(self.lines.copy())
        except TypeError:  # A cell that is no feature may be of any type.
            return
        self.count += 1
        if self.count > _MOST_ROWS or self.count * len(self.lines) > _MOST_NUMBERS:
            self._take(next(iter(self.earlier)))

    def _take(self, row: Any) -> Floats:
        queue, self.count = self.earlier[row], self.count - 1
        if len(queue) == 1:
            del self.earlier[row]
        return queue.pop(0)

    def before_predicting(self, row: Any) -> None:
        if self.latest is not None and not _same(self.latest, row):
            self._put_aside()
        self.latest = row

    def before_learning(self, row: Any) -> None:
        """Fill `lines` with what was said of this row, or with zeros if nothing was."""
        if self.latest is None or not _same(self.latest, row):
            if self.latest is not None:
                self._put_aside()
            try:
                self.lines[:] = self._take(row) if self.count else 0.0
            except (KeyError, TypeError):
                self.lines[:] = 0.0
        self.latest = None


def _same(row: Any, other: Any) -> bool:
    try:
        return bool(row == other)
    except (TypeError, ValueError):  # Arrays, and pandas' missing value, have no plain equality.
        return False
