"""The latest rows, as the non-linear members see them: one number for each column.

A column takes a slot when it first has a value that is not 0, while there are slots left. A
category is a code, which is only ever tested for equality. A level that has not been learned
counts as missing.
"""

import math
from typing import NamedTuple

import numpy as np

from hedgerow.learning.levels import NOMINAL, NUMERIC, ORDINAL, UNSEEN
from hedgerow.learning.rows import FeatureRows, coefficient_at, span
from hedgerow.numerics.arrays import Floats, Ints, Records, aligned_zeros, record_type
from hedgerow.numerics.jit import called, inline

MOST_SLOTS = 64
LENGTH = 2048  # Row number i is at place i % LENGTH.
WINDOW = 192  # The rows that set a column's scale, and that may be neighbours.
_RESCALING_PERIOD = 32
_PRIME = 2**31 - 1
COUNTS = record_type(rounds=int, slots=int)


class RecentRows(NamedTuple):
    counts: Records
    slot_of: Ints  # (features, 2): 1 + the slot, or 0, of the column it opens, and of itself.
    forms: Ints  # By slot; see `levels.TRAITS`.
    values: Floats  # (slots, LENGTH)
    weights: Floats  # (LENGTH,), over the mean weight.
    centres: Floats  # By slot: the mean,
    sharpness: Floats  # and one over the standard deviation, or 0.
    fingerprints: Floats  # From 0 to 1. They follow from its ups and downs, whatever its unit.
    row: Floats  # The current row,
    codes: Ints  # and its levels' codes, or 0.


def start(width: int) -> RecentRows:
    slots = min(width, MOST_SLOTS)
    slot_of, (forms, codes) = np.zeros((width, 2), np.int64), np.zeros((2, slots), np.int64)
    values, by_slot = aligned_zeros((slots, LENGTH)), np.zeros((4, slots))
    counts, weights = np.zeros(1, COUNTS), np.zeros(LENGTH)
    return RecentRows._make([counts, slot_of, forms, values, weights, *by_slot, codes])


@called
def read(recent: RecentRows, traits: Records, rows: FeatureRows, row: int, admitting: bool) -> None:
    """Make a row the current one. Features without names have no `traits`, and are numbers."""
    (first, stop), counts = span(rows, row), recent.counts[0]
    for slot in range(counts.slots):
        recent.row[slot], recent.codes[slot] = 0.0, 0
    for position in range(first, stop):
        j, number = coefficient_at(rows, position, first) - 1, rows.values[position]
        form, code, column = NUMERIC, 0, j
        if len(traits):
            form, code, column = traits[j].form, traits[j].code, traits[j].first
            if form != NUMERIC:
                number = traits[j].rank if form == ORDINAL else float(code)
        if admitting and form != UNSEEN and rows.values[position] != 0.0:
            if not recent.slot_of[column, 0] and counts.slots < len(recent.row):
                recent.forms[counts.slots] = form
                recent.slot_of[column, 0] = counts.slots = counts.slots + 1
            recent.slot_of[j, 1] = recent.slot_of[column, 0]
        slot = recent.slot_of[j, 1] - 1
        if slot >= 0:
            recent.row[slot], recent.codes[slot] = number, code


@inline
def fraction(rounds: int, stream: int) -> float:
    """Return a number in (0, 1) that looks random, and needs no state."""
    number = (rounds % _PRIME * 48271 + stream * 69621 + 1) % _PRIME
    for _ in range(3):
        number = (number * number + 40692) % _PRIME
    return (number + 0.5) / _PRIME


@inline
def _rescale(recent: RecentRows, slot: int) -> None:
    """Only the latest rows count, so a wild value does not last."""
    rounds, values = recent.counts[0].rounds, recent.values[slot]
    size, latest = min(rounds, WINDOW), values[(rounds - 1) % LENGTH]
    total = squares = 0.0
    for i in range(rounds - size, rounds):
        apart = values[i & (LENGTH - 1)] - latest  # Exactly 0 in a constant column.
        total, squares = total + apart, squares + apart * apart
    variance = squares / size - (total / size) ** 2
    recent.centres[slot] = latest + total / size
    recent.sharpness[slot] = 1.0 / math.sqrt(variance) if variance > 1e-240 else 0.0


@called
def append(recent: RecentRows, weight: float) -> None:
    """Remember the current row."""
    counts = recent.counts[0]
    recent.weights[counts.rounds % LENGTH] = weight
    counts.rounds += 1
    mark = fraction(counts.rounds, 0)
    for slot in range(counts.slots):
        before, now = recent.values[slot, (counts.rounds - 2) % LENGTH], recent.row[slot]
        if counts.rounds > 1 and now != before:
            rises = now > before or recent.forms[slot] == NOMINAL
            recent.fingerprints[slot] = (recent.fingerprints[slot] + (mark if rises else -mark)) % 1
        recent.values[slot, (counts.rounds - 1) % LENGTH] = now
        due = counts.rounds < 2 * _RESCALING_PERIOD or not counts.rounds % _RESCALING_PERIOD
        if due and recent.forms[slot] != NOMINAL:
            _rescale(recent, slot)
