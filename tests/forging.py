"""States that make no sense but have a checksum that fits, as another program might write."""

import numpy as np

from hedgerow.state import StateFiles, StateKind

STRANGE_FIELDS = [None, True, -1, 0, 7, 10**9, 10**400, 1e308, "", "x", [], ["x"], [None], [[]]]
STRANGE_FIELDS += [[[1, 2]], {}, {"x": 1}, {"kind": "Path"}]
STRANGE_NUMBERS = [np.nan, np.inf, -np.inf, -1, 0, 7, 1e18, -1e18, 1.7e308, -1.7e308]
GONE = object()


def _places(node, path=()):
    """Yield the path of every field of a saved state, with its value."""
    for key, field in node.items() if isinstance(node, dict) else enumerate(node[:2]):
        yield (*path, key), field
        if isinstance(field, dict | list):
            yield from _places(field, (*path, key))


def _strange_arrays(array):
    """Yield what was changed, and the changed array."""
    other = np.float64 if array.dtype != np.float64 else np.int64
    rows = np.atleast_1d(array)
    for changed in (
        rows[1:],
        array[None],
        np.concatenate([rows, rows]),
        np.zeros_like(array, other),
    ):
        if (changed.shape, changed.dtype) != (array.shape, array.dtype):
            yield "shape", changed
    for number in STRANGE_NUMBERS if array.size else ():
        if array.dtype.kind == "f" or abs(number) <= 1e18:
            last = array.copy()
            last.flat[-1] = number
            yield number, last
            yield number, np.full_like(array, number)


def _changes(saved):
    for place, field in _places(saved):
        yield place, "gone", GONE
        if isinstance(field, np.ndarray):
            yield from ((place, *change) for change in _strange_arrays(field))
        else:
            yield from ((place, "field", strange) for strange in STRANGE_FIELDS)


def forge(path, kind, place, field):
    """Return a copy of the state file `path` with `field` at `place`, a sequence of keys."""
    node = saved = StateFiles().load(path, StateKind(kind))
    for key in place[:-1]:
        node = node[key]
    if field is GONE:
        del node[place[-1]]
    else:
        node[place[-1]] = field(node[place[-1]]) if callable(field) else field
    (forged := path.with_name("forged")).unlink(missing_ok=True)
    StateFiles().save(forged, StateKind(kind), saved)
    return forged


def forgeries(path, kind, share):
    """Yield (where, how) a state was changed, and a file with that change, for a share of all."""
    rng = np.random.default_rng(0)
    for place, how, field in _changes(StateFiles().load(path, StateKind(kind))):
        if rng.random() < share:
            yield ("/".join(map(str, place)), how), forge(path, kind, place, field)
