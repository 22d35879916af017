"""Notice rows that are sorted by their target. Each then gives the next one's target away."""

import math
from collections import Counter
from collections.abc import Iterable

import numpy as np

from hedgerow.numerics.arrays import Floats

SORTED_LABELS = (
    "the rows are sorted by their label, so each gives the next one's away: the loss would flatter"
    " a model that is of no use. Shuffle them, or put them in order of time. If they did arrive in"
    " this order, add --row-order (row_order=True)"
)
# How many changes of label a random order must promise, before so few are taken for sorting.
_IF_GROUPED, _IF_NEARLY_GROUPED = 15, 100
_FEWEST_STEPS = 20
_DEVIATIONS = 3.0


def _known(pieces: Iterable[Floats]) -> Iterable[tuple[Floats, Floats]]:
    """Yield each piece's targets, and their steps from the one before."""
    last = np.zeros(0)
    for piece in pieces:
        if len(known := piece[~np.isnan(piece)]):
            yield known, np.diff(np.append(last, known))
            last = known[-1:]


def are_labels_sorted(pieces: Iterable[Floats]) -> bool:
    """Tell whether the classes come in blocks: hardly more than one for each."""
    counts: Counter[int] = Counter()
    changes = 0
    for codes, steps in _known(pieces):
        counts.update(dict(enumerate(np.bincount(codes.astype(np.int64)).tolist())))
        changes += int(np.count_nonzero(steps))
    sizes = [size for size in counts.values() if size]
    if changes >= 2 * len(sizes):
        return False
    expected = sum(sizes) - math.fsum(size * size for size in sizes) / sum(sizes)
    needed = _IF_GROUPED if changes < len(sizes) else _IF_NEARLY_GROUPED
    return expected >= max(needed, 3 * changes)


def are_numbers_sorted(pieces: Iterable[Floats]) -> bool:
    """Tell whether the targets move one way only, over enough rows to rule out chance."""
    rises = falls = size = 0
    for numbers, steps in _known(pieces):
        rises, falls = rises + int((steps > 0).sum()), falls + int((steps < 0).sum())
        size += len(numbers)
    return (not rises) != (not falls) and size > _FEWEST_STEPS


def follow_each_other(targets: Floats) -> bool:
    """Tell whether neighbouring targets are more alike, or less, than chance would have them."""
    ranks = np.searchsorted(np.sort(targets), targets).astype(np.float64)
    ranks -= ranks.mean()
    return bool(abs(ranks[1:] @ ranks[:-1]) * math.sqrt(len(ranks)) > _DEVIATIONS * (ranks @ ranks))
