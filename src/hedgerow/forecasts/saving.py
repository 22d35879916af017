"""A Combiner's memory as a header and named arrays, and back."""

from typing import Any

import numpy as np

from hedgerow.forecasts.games import Game
from hedgerow.forecasts.ledger import Ledger
from hedgerow.forecasts.ledger_state import flatten_ledger
from hedgerow.forecasts.memory import Memory, blank_memory, part_sizes
from hedgerow.pool.regression import Regression
from hedgerow.statefile import Arrays, check_indices, named_arrays, restored


def _pack(bundle: Any) -> Any:
    """Keep only the upper triangle of a regression's symmetric matrix, the bulk of the state."""
    if not isinstance(bundle, Regression):
        return bundle
    rows, columns = np.triu_indices(bundle.shrinkage.shape[1])
    return bundle._replace(shrinkage=bundle.shrinkage[:, rows, columns])


def _unpack(bundle: Any) -> Any:
    if not isinstance(bundle, Regression):
        return bundle
    n, d = bundle.coefficients.shape
    matrix, (rows, columns) = np.empty((n, d, d)), np.triu_indices(d)
    matrix[:, rows, columns] = matrix[:, columns, rows] = bundle.shrinkage
    return bundle._replace(shrinkage=matrix)


def flatten(memory: Memory) -> tuple[dict[str, Any], Arrays]:
    header, arrays = flatten_ledger(memory.ledger)
    bundles = {"tracks": memory.tracks, "issued": memory.issued, "notes": memory.notes}
    for name, bundle in (bundles | memory.parts).items():
        arrays |= named_arrays(name, _pack(bundle))
    return header | {"covered": memory.covered}, arrays


def rebuild(ledger: Ledger, arrays: Arrays, game: Game, covered: int) -> Memory:
    """Raise ValueError unless the arrays fit together."""
    blank, n_open = blank_memory(ledger, game), len(ledger.advice)
    tracks = restored("tracks", blank.tracks, arrays)
    n_tracks, n_series = len(tracks.series), len(ledger.series_labels)
    issued = restored("issued", blank.issued, arrays, n_open)
    check_indices(tracks.series, n_series)
    check_indices(issued.track, n_tracks)
    if not ledger.shape.issued and n_tracks != n_series:
        raise ValueError("tracks and series differ in number")
    parts = {
        name: _unpack(restored(name, _pack(blank.parts[name]), arrays, length))
        for starts, length in part_sizes(game, tracks)
        for name in starts
    }
    return Memory(
        ledger, issued, restored("notes", blank.notes, arrays, n_open), tracks, parts, covered
    )
