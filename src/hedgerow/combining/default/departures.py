"""How far to follow a forecast that departs alone: as far as its expert's departures came true.

That share is the expert's trust. It starts at the expert's weight in the plain mean, moves to its
record over the panel, and from there to its record in the series itself. The other forecasts are
moved that share of the way to the departing one. An absurd value is not followed at all.
"""

from typing import NamedTuple, TypeVar

import numpy as np

from hedgerow.combining.default.history import moving_average
from hedgerow.combining.default.member import PREFIX, Member
from hedgerow.losses import Loss
from hedgerow.numerics.arrays import Floats
from hedgerow.numerics.jit import inline, routine
from hedgerow.numerics.lanes import blocks

Numbers = TypeVar("Numbers", float, Floats)
OWN_DEPARTURES = PREFIX + "own departures"
_RATE = 0.1  # The least at which a series' record follows its latest departures.
_MARGIN = 0.1  # An outcome this near either end is noise around it.


class Departures(NamedTuple):
    """By expert."""

    rows: Floats
    came_true: Floats  # The shares' sum over the panel, or their moving average in a series.


def start_departures(n: int, n_experts: int) -> Departures:
    return Departures(*np.zeros((2, n, n_experts)))


@inline
def copy_departures(record: Departures, out: Departures) -> None:
    for k in blocks(len(out.rows)):
        out.rows[k], out.came_true[k] = record.rows[k], record.came_true[k]


class _PanelRecord(NamedTuple):
    """Shared like a member's sums, but it makes no forecast."""

    memory: float = 0.998  # Long, since events are rare.

    def start(self, n: int, n_experts: int) -> Departures:
        return start_departures(n, n_experts)

    def start_fit(self, n: int, n_experts: int) -> Departures:
        return start_departures(n, n_experts)

    def fit(self, totals: Departures, fit: Departures, loss: Loss, n_inputs: int) -> None:
        copy_departures(totals, fit)


PANEL_DEPARTURES = Member("panel departures", _PanelRecord())


@inline
def share_come_true(forecast: Numbers, base: Numbers, outcome: Numbers) -> Numbers:
    """Return how far the outcome lies on the way from the base to the forecast, from 0 to 1."""
    step = forecast - base
    share = (outcome - base) * step / (step * step + 1e-300)
    return np.minimum(np.maximum((share - _MARGIN) / (1.0 - 2.0 * _MARGIN), 0.0), 1.0)  # type: ignore[no-any-return]


@routine
def judge_departures(
    record: Departures, advice: Floats, guarded: Floats, base: float, outcome: float
) -> bool:
    """Add a row to the series' record, and tell whether a departure foresaw its outcome."""
    foreseen = False
    for k in range(len(advice)):
        if advice[k] == advice[k] and guarded[k] != guarded[k]:
            record.rows[k] += 1.0
            share = share_come_true(advice[k], base, outcome)
            record.came_true[k] = moving_average(record.came_true[k], share, record.rows[k], _RATE)
            foreseen |= abs(outcome - advice[k]) < 0.5 * abs(outcome - base)
    return foreseen


class Evidence(NamedTuple):
    """By cell and expert, as it stood when a row was forecast. Written only for departures."""

    plausible: Floats
    own: Departures
    panel: Departures


def blank_evidence(n: int, n_experts: int) -> Evidence:
    # Zeros that are never written take no memory.
    plausible, *records = (np.zeros((n, n_experts)) for _ in range(5))
    return Evidence(plausible, Departures(*records[:2]), Departures(*records[2:]))


def trust(evidence: Evidence, advice: Floats, prior: Floats) -> Floats:
    """Return the weight of each departure in these rows. A row's sum to at most 1."""
    plausible, own, panel = evidence
    masses = np.where(np.isnan(advice), 0.0, prior)
    in_mean = masses / np.maximum(masses.sum(axis=1, keepdims=True), 1e-300)
    n = np.maximum((masses > 0).sum(axis=1, keepdims=True), 1)
    doubt = n * n / 4  # The more experts it contradicts, the longer the record that it needs.
    in_panel = (panel.came_true + doubt * plausible * in_mean) / (panel.rows + doubt)
    in_panel = np.minimum(in_panel, (panel.came_true + plausible * in_mean) / (panel.rows + 1))
    in_series = (own.rows * own.came_true + n / 2 * in_panel) / (own.rows + n / 2)
    weights = np.where(plausible * masses > 0, in_series, 0.0)
    return weights / np.maximum(weights.sum(axis=1, keepdims=True), 1.0)  # type: ignore[no-any-return]
