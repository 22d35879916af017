"""Turn a row's context into the number of its situation. 0 is the usual one.

A column counts as usual, high or low. Exactly 0, or an empty cell, is usual, and exactly 1 is high,
so a flag means the same in every series. Any other number is held against that series' past ones.
Different combinations may get the same number, and then share their specialists.
"""

from typing import NamedTuple

import numpy as np

from hedgerow.combining.default.history import moving_average
from hedgerow.combining.default.member import PREFIX
from hedgerow.numerics.arrays import Floats
from hedgerow.numerics.jit import routine
from hedgerow.tables.roles.context import MOST_CONTEXT

N_SITUATIONS = 16
SITUATIONS = PREFIX + "situations"
CONTEXT_WIDTH = MOST_CONTEXT + 2  # The numbers, the code of the words, and the situation.
_RATE = 0.05


class Situations(NamedTuple):
    """By column."""

    rows: Floats
    mean: Floats
    deviation: Floats


def start_situations(n_tracks: int, used: bool) -> Situations:
    return Situations(*np.zeros((3, n_tracks, MOST_CONTEXT * used)))


@routine
def find_situation(past: Situations, context: Floats) -> None:
    """Write the last entry of `context`."""
    code = 0
    for column in range(MOST_CONTEXT - 1, -1, -1):
        value, mean, digit = context[column], past.mean[column], 0
        usual = past.deviation[column] + 1e-9 * abs(mean)
        if value == 1.0:
            digit = 1
        elif value and past.rows[column] and abs(value - mean) > usual:
            digit = 1 if value > mean else 2
        code = 3 * code + digit
    code += int(context[MOST_CONTEXT])
    context[-1] = 1 + (code - 1) % (N_SITUATIONS - 1) if code else 0


@routine
def remember_situation(past: Situations, context: Floats) -> None:
    for column in range(MOST_CONTEXT):
        value = context[column]
        if value == value:
            past.rows[column] = rows = past.rows[column] + 1.0
            past.mean[column] = moving_average(past.mean[column], value, rows, _RATE)
            gap = abs(value - past.mean[column])
            past.deviation[column] = moving_average(past.deviation[column], gap, rows, _RATE)
