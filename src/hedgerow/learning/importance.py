"""Which columns matter: how much the loss rises when one of them is shuffled.

A model learns the rows before the last fifth, and then stands still. The rise is measured on that
fifth, so a column earns nothing for noise that was memorised. It is given over the loss of the
running mean there, so it depends on no unit. Columns that can stand in for each other may both be
low.
"""

from collections.abc import Iterable

import numpy as np

from hedgerow.learning.batches import InputBatch
from hedgerow.learning.features import Features
from hedgerow.learning.rows import Columns, FeatureRows, as_sparse, from_entries, owners_of
from hedgerow.learning.state import NO_EXAMPLES, Examples, LearnerState, weighted_sum
from hedgerow.numerics.arrays import Floats, Ints

_MOST_LEARNED, _MOST_JUDGED, _FEWEST_JUDGED = 20_000, 1000, 4  # Rows.
_MOST_COLUMNS = 64
_NOTHING = 1e-9


def _latest(state: LearnerState, batches: Iterable[InputBatch]) -> Examples:
    """Return enough rows up to the last that has a target. `state` takes in all their features."""
    latest, most = NO_EXAMPLES, _MOST_LEARNED + _MOST_JUDGED
    for batch in batches:
        new = state.read(batch)
        if len(known := np.flatnonzero(~np.isnan(new.codes))):
            stop = int(known[-1]) + 1
            latest = latest.followed_by(new.section(max(stop - most, 0), stop))
            latest = latest.section(max(latest.rows.size - most, 0), latest.rows.size)
    return latest


def _columns(features: Features, used: Columns) -> tuple[list[str], Ints]:
    """Return the names of the columns that these features stem from, and each one's among them."""
    keys = list(features.columns)
    names = [keys[j] if features.named else f"x{j}" for j in used.tolist()]
    distinct, places = np.unique(
        [k if isinstance(k, str) else k[0] for k in names], return_inverse=True
    )
    return distinct.tolist(), places


def _linear_effects(state: LearnerState, rows: FeatureRows, used: Columns, entries: Ints) -> Floats:
    """Return how much each of the features `used` moves the linear score."""
    mean, square = (np.bincount(entries, rows.values**power) / rows.size for power in (1, 2))
    largest = np.max([np.abs(model.coefficients()[used + 1]) for model in state.models], axis=0)
    return largest * np.sqrt(np.maximum(square - mean**2, 0.0))  # type: ignore[no-any-return]


def importances(before: LearnerState, batches: Iterable[InputBatch]) -> dict[str, float]:
    """Of many columns, only those that move the linear score most are tried."""
    state = before.copy()
    latest = _latest(state, batches)
    size = latest.rows.size
    cut = size - min(size // 5, _MOST_JUDGED)
    rows, codes, weights = latest.section(cut, size)
    if size - cut < _FEWEST_JUDGED or not len(rows.values):
        return {}
    state.advance(latest.section(0, cut), 0)
    rows = as_sparse(rows)
    steady = state.targets.baseline(np.full(rows.size, np.nan), weights, 0, 0)

    def loss(scores: Floats) -> float:
        return weighted_sum(state.targets.losses(scores, codes), weights)

    used, entries = np.unique(rows.columns, return_inverse=True)
    names, places = _columns(state.features, used)
    effects = np.bincount(places, _linear_effects(state, rows, used, entries))
    ours, unit = loss(state.predict(rows).scores), loss(steady)
    owners, shuffle = owners_of(rows), np.random.default_rng(0).permutation(rows.size)
    found = {}
    for column in np.argsort(-effects, kind="stable")[:_MOST_COLUMNS] if unit > 0 else ():
        moved = np.where(places[entries] == column, shuffle[owners], owners)
        shuffled = from_entries(moved, rows.columns, rows.values, (rows.size, rows.width))
        rise = (loss(state.predict(shuffled).scores) - ours) / unit
        found[names[column]] = rise if rise > _NOTHING else 0.0
    return dict(sorted(found.items(), key=lambda entry: (-entry[1], entry[0])))
