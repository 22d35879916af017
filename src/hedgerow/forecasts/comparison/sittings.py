"""Which rows are tested, in which rounds, and which of those rounds can no longer change.

A round is one time, or one block, over all series. Its forecasts are fixed once it has been
bet on. Rounds are final up to the first that awaits an outcome. The rows of the rest stay in the
ledger and are played again by the next run, so the order in which outcomes arrive leaves no trace.
"""

from collections import Counter
from typing import NamedTuple

import numpy as np

from hedgerow.forecasts.admission import Admission
from hedgerow.forecasts.comparison.question import Question
from hedgerow.forecasts.ledger import Rows
from hedgerow.numerics.arrays import Flags, Floats, Ints, owned
from hedgerow.numerics.jit import kernel
from hedgerow.tables.ordering import in_order, run_heads, run_starts
from hedgerow.tables.times import CLOCK, INSTANT
from hedgerow.tables.timing import Timing


class Sitting(NamedTuple):
    """Consecutive rounds. The first `n_tested` are bet on, and the others only tallied."""

    cell: Ints  # Each row's advice.
    outcome: Floats
    groups: Ints  # See `pairwise.Rounds`.
    rows: Ints
    time: Floats  # Per round, its last time.
    issued: Floats  # Per round, its earliest time of issue; no columns if there is none.
    hidden_from: Floats | None  # Per round, the earliest time that a series' own delay hides.
    n_tested: int


class Selection(NamedTuple):
    final: Sitting
    provisional: Sitting
    sealed: float  # The latest round that takes no more forecasts.
    counts: Counter[str]


@kernel
def _count_awake(advice: Floats, cell: Ints, subject: int, out: Ints) -> None:
    """Count each row's models up to 2, but only as 1 where the subject, if any, sleeps."""
    for row in range(len(cell)):
        count = 0
        if cell[row] >= 0:
            for seat in range(advice.shape[2]):
                count += not np.isnan(advice[cell[row], 0, seat])
                if count == 2:
                    break
            if subject >= 0 and np.isnan(advice[cell[row], 0, subject]):
                count = min(count, 1)
        out[row] = count


def _hidden_from(rows: Rows, timing: Timing) -> Floats:
    """Return the earliest time that each row's delay hides, counted along its own series."""
    one_less = Timing(timing.hidden_times - 1, timing.block)
    times = one_less.cutoffs(rows.series, rows.time, rows.issued)
    first: Floats = rows.time[run_starts(run_heads(rows.series)), INSTANT]
    return np.where(times > first, times, first)


def _sitting(
    rows: Rows, cell: Ints, chosen: Flags, period: Floats, hidden: Floats | None, sealed: float
) -> Sitting:
    moments = [*rows.issued.T[:1], *([] if hidden is None else [hidden])]
    index: Ints | slice = slice(None) if len(chosen) and chosen.all() else np.flatnonzero(chosen)
    keys = [key[index] for key in (period, *moments)]
    if not in_order(*keys):
        order = np.lexsort(keys[::-1])
        index, keys = np.flatnonzero(chosen)[order], [key[order] for key in keys]
    time, issued, n = rows.time[index], rows.issued[index], len(keys[0])
    heads = run_heads(keys[0])
    hidden = None if hidden is None else hidden[index]
    if heads.all():
        groups = bounds = np.arange(n + 1)
        periods = keys[0]
    else:
        starts, group_heads = np.flatnonzero(heads), np.flatnonzero(run_heads(*keys))
        bounds = np.append(group_heads, n)
        groups = np.append(np.flatnonzero(heads[group_heads]), len(group_heads))
        time, issued, periods = np.maximum.reduceat(time, starts), issued[starts], keys[0][starts]
        hidden = None if hidden is None else np.minimum.reduceat(hidden, starts)
    n_tested = int(np.searchsorted(periods, sealed, "right"))
    return Sitting(cell[index], rows.outcome[index], groups, bounds, time, issued, hidden, n_tested)


def _overdue(time: Floats, settled: Flags, awaited: Flags, patience: int) -> Flags:
    """Flag awaited rows that have `patience` later times with outcomes, or with 0 their own."""
    if not awaited.any():
        return awaited
    later = np.unique(time[settled & (time >= time[awaited].min())])
    if len(later) < max(patience, 1):
        return np.zeros_like(awaited)
    overdue: Flags = awaited & (time < later[-patience] if patience else time <= later[-1])
    return overdue


def select(
    admission: Admission, n_remembered: int, question: Question, sealed: float, subject: int | None
) -> Selection:
    """Sort the admitted rows into rounds, and close those that no later run needs.

    `n_remembered` cells come from the ledger. `subject` is the seat of a model that must be awake,
    or -1 if that model has not appeared yet.
    """
    ledger, cell, offer, counts = (
        admission.ledger,
        admission.cell,
        admission.offer,
        admission.counts,
    )
    rows, timing = ledger.rows, question.timing
    time = rows.time[:, INSTANT]
    period = timing.block_starts(rows.time[:, CLOCK]) if timing.block else time
    if sealed > -np.inf:
        late = period <= sealed
        counts["late"] = int((late & (offer >= 0) & np.isnan(rows.forecast[:, 0])).sum())
        rows.open[late & (cell >= n_remembered)] = False
        offer = np.where(late, -1, offer)
    offered = offer >= 0
    np.copyto(cell, offer, where=offered)
    np.copyto(rows.forecast[:, 0], 0.0, where=offered)  # Marks a row whose forecasts we hold.

    awake = np.empty(len(cell), np.int64)
    _count_awake(ledger.advice, owned(cell), -1 if subject is None else subject, awake)
    if subject == -1:
        np.minimum(awake, 1, out=awake)
    advised, known = (awake > 0) & rows.open, ~np.isnan(rows.outcome)
    settled = advised & known
    overdue = _overdue(time, settled, rows.open & ~known, question.patience)
    rows.open[overdue] = False
    live = (awake > 1) & rows.open
    awaited = live & ~known
    counts["expired"] = int((overdue & (awake > 1)).sum())
    counts["pending"] = int(awaited.sum())
    counts["alone"] = int((offered & (awake == 1)).sum())

    latest = float(period.max(where=settled, initial=-np.inf))
    # More of a block may be on its way until a later block appears.
    whole = settled & (period < period.max(initial=-np.inf)) if timing.block else None
    sealed = max(sealed, latest if whole is None else period.max(where=whole, initial=-np.inf))
    over = (period <= sealed) & (period < period.min(where=awaited, initial=np.inf))
    counts["ahead"] = len(np.unique(period[awaited & (period > latest)]))
    hidden = _hidden_from(rows, timing) if timing.hidden_times else None
    final, provisional = (
        _sitting(rows, cell, live & part, period, hidden, sealed)
        for part in (over, ~over & (period <= max(latest, sealed)))
    )
    rows.open[over & known] = False
    return Selection(final, provisional, float(sealed), counts)
