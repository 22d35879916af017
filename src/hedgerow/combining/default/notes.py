"""What the pool's passes over the rows tell one another. Every array has one entry per cell."""

from typing import NamedTuple

import numpy as np

from hedgerow.combining.default.recipe import N_MEMBERS, N_VOICES
from hedgerow.numerics.arrays import Floats, Ints

N_FEATURES = 6


class Notes(NamedTuple):
    """Written when a row is forecast, and kept until its outcome is learned."""

    guarded: Floats  # The advice, with flagged experts asleep.
    voices: Floats  # (cells, width, N_VOICES)
    members: Floats  # (cells, width, N_MEMBERS); NaN where a member has nothing to say
    features: Floats  # (cells, N_FEATURES)
    blend: Floats  # (cells, width)


def blank_notes(n: int, width: int, n_experts: int) -> Notes:
    """Return room for notes. `clear_notes` makes it fit for use."""
    shapes = (width, n_experts), (width, N_VOICES), (width, N_MEMBERS), (N_FEATURES,), (width,)
    return Notes(*(np.zeros((n, *shape)) for shape in shapes))


def clear_notes(notes: Notes, advice: Floats, span: slice) -> None:
    notes.guarded[span] = advice[span]
    notes.members[span] = notes.blend[span] = np.nan


class Sheet(NamedTuple):
    """What lasts for one run only."""

    advice: Floats
    outcome: Floats
    clock: Floats  # Wall-clock microseconds, or NaN if the times are plain numbers.
    slot: Ints  # Where in `weights` a cell belongs, or -1.
    rehearsal: bool  # Whether the rows to forecast are made up, only to read off the weights.
    figures: Floats  # (cells, N_FIGURES)
    weights: Floats  # (slots, N_MEMBERS, experts): what each member gave each expert


# Columns of `Sheet.figures`. FORECAST writes the range that a corrected forecast must stay in
# (NaN: no correction), and both steps count flags. LEARN writes the guarded outcome, and the
# series' typical error and loss (0: do not learn from this row).
LOWEST, HIGHEST, FLAGGED_FORECASTS, FLAGGED_OUTCOME, OUTCOME, ERROR_SCALE, LOSS_SCALE = range(7)
N_FIGURES = 7
