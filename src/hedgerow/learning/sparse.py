"""SciPy's sparse matrices as rows. Compiled code trusts indices, so they are checked here."""

from typing import Any

import numpy as np

from hedgerow.errors import InputError
from hedgerow.learning.gaps import LARGEST
from hedgerow.learning.rows import Columns, FeatureRows
from hedgerow.numerics.arrays import Floats, owned
from hedgerow.numerics.jit import kernel
from hedgerow.numerics.threads import in_halves
from hedgerow.tables.files.libsvm import MOST_FEATURES


@kernel
def _count_faults(columns: Columns, values: Floats, width: int) -> int:
    faults = 0
    for i in range(len(values)):
        faults += (columns[i] < 0) | (columns[i] >= width) | (not abs(values[i]) <= LARGEST)
    return faults


def sparse_rows(given: Any) -> FeatureRows:
    if given.shape[1] > MOST_FEATURES:
        raise InputError(f"X has {given.shape[1]:,} features; the limit is {MOST_FEATURES:,}")
    if given.dtype.kind == "c":
        raise InputError("X must hold real numbers")
    matrix = given.tocsr()
    starts = matrix.indptr.astype(np.int64)
    size = int(starts[-1])
    fits = len(starts) == matrix.shape[0] + 1 and size <= min(len(matrix.indices), len(matrix.data))
    if not fits or starts[0] or (starts[1:] < starts[:-1]).any():
        raise InputError("X is a damaged sparse matrix: its rows do not fit together")
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
        return sparse_rows(matrix)
    columns = owned(np.asarray(matrix.indices[:size], np.int32))
    rows = FeatureRows(
        starts, columns, owned(np.asarray(matrix.data[:size], np.float64)), *matrix.shape
    )

    def count(span: slice) -> int:
        return _count_faults(columns[span], rows.values[span], rows.width)

    if any(in_halves(count, size, 1)):
        sound = np.abs(rows.values) <= LARGEST
        if sound.all():
            raise InputError("X is a damaged sparse matrix: a column index is out of range")
        at = int(sound.argmin())
        place = f"row {np.searchsorted(starts, at, 'right') - 1}, column {columns[at]}"
        raise InputError(
            f"X, {place} (counting from 0): a sparse matrix must hold numbers within {LARGEST:g},"
            f" not {rows.values[at]}"
        )
    return rows
