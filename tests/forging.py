"""States that make no sense but have a checksum that fits, as another program might write."""

from copy import deepcopy

import numpy as np

from hedgerow.statefile import Contents, StateFiles

STRANGE_FIELDS = [None, True, -1, 7, 1e308, "", "x", [], ["x"], [None], [[]], {}, {"x": 1}]
STRANGE_NUMBERS = [np.nan, np.inf, -np.inf, -1, 1e18, -1e18, 1.7e308, -1.7e308]
GONE = object()


def forged_headers(header, path=()):
    for key, field in header.items() if isinstance(header, dict) else enumerate(header[:2]):
        for strange in (GONE, *STRANGE_FIELDS):
            changed = deepcopy(header)
            if strange is GONE:
                del changed[key]
            else:
                changed[key] = strange
            yield (*path, key, strange), changed
        if isinstance(field, dict | list):
            for what, inner in forged_headers(field, (*path, key)):
                changed = deepcopy(header)
                changed[key] = inner
                yield what, changed


def forged_arrays(arrays):
    for name, array in arrays.items():
        yield (name, GONE), {key: arrays[key] for key in arrays.keys() - {name}}
        other = np.float64 if array.dtype != np.float64 else np.int64
        shapes = (
            array[1:],
            array[None],
            np.concatenate([array, array]),
            np.zeros(array.shape, other),
        )
        for number, changed in enumerate(shapes):
            yield (name, "shape", number), arrays | {name: changed}
        for number in STRANGE_NUMBERS if array.size else ():
            if array.dtype.kind == "f" or abs(number) <= 1e18:
                changed = array.copy()
                changed.flat[-1] = number
                yield (name, number), arrays | {name: changed}


def forgeries(path, kind, share):
    """Yield what was changed, and a file that holds that change, for a share of all changes."""
    _, header, arrays = StateFiles().load(path, kind)
    changes = [(what, changed, arrays) for what, changed in forged_headers(header)]
    changes += [(what, header, changed) for what, changed in forged_arrays(arrays)]
    rng, forged = np.random.default_rng(0), path.with_name("forged")
    for what, *contents in (change for change in changes if rng.random() < share):
        forged.unlink(missing_ok=True)
        StateFiles().save(forged, Contents(kind, *contents))
        yield what, forged
