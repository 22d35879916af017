"""The small problem to which Lanczos steps reduce a projection onto a ball.

The rows of `bands` hold a tridiagonal matrix T, the solution, and scratch space.
"""

import math

from hedgerow.numerics.arrays import Floats
from hedgerow.numerics.jit import inline, routine

DIAGONAL, BESIDE, SOLUTION, _PIVOT, _CHANGE = range(5)


@inline
def _shifted_solve(bands: Floats, size: int, multiplier: float, x: Floats) -> None:
    """Replace x by inverse(I + multiplier T) x, where T is tridiagonal."""
    pivots = bands[_PIVOT]
    for i in range(size):
        link = multiplier * bands[BESIDE, i - 1] if i else 0.0
        carried = link * pivots[i - 1] if i else 0.0
        pivots[i] = 1.0 / max(1.0 + multiplier * bands[DIAGONAL, i] - carried * link, 1.0)
        x[i] -= carried * x[i - 1] if i else 0.0
    for i in range(size - 1, -1, -1):
        x[i] -= multiplier * bands[BESIDE, i] * x[i + 1] if i + 1 < size else 0.0
        x[i] *= pivots[i]


@routine
def fit_multiplier(bands: Floats, size: int, share: float, multiplier: float) -> float:
    """Find the multiplier that gives inverse(I + multiplier T) e_1 the length `share`."""
    y, change = bands[SOLUTION], bands[_CHANGE]
    for _ in range(100):
        for i in range(size):
            y[i] = 0.0 if i else 1.0
        _shifted_solve(bands, size, multiplier, y)
        square = slope = 0.0
        for i in range(size):
            square += y[i] * y[i]
            change[i] = bands[DIAGONAL, i] * y[i]
            if i:
                change[i] += bands[BESIDE, i - 1] * y[i - 1]
                change[i - 1] += bands[BESIDE, i - 1] * y[i]
        excess = math.sqrt(square) / share - 1.0
        if abs(excess) <= 1e-13:
            break
        _shifted_solve(bands, size, multiplier, change)
        for i in range(size):
            slope += y[i] * change[i]
        if not slope > 0.0:
            break
        multiplier = max(multiplier + excess * square / slope, 0.0)
    return multiplier
