"""Which rows are tested, in which rounds, and which of those rounds can no longer change.

A round is one time, or one block, over all series. Its forecasts are fixed once it has been
bet on. Rounds are final up to the first that awaits an outcome. The rows of the rest stay in the
ledger and are played again by the next run, so the order in which outcomes arrive leaves no trace.
"""

from collections import Counter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hedgerow.comparing import quantiles
from hedgerow.comparing.question import QUANTILES, Question
from hedgerow.jobs.admission import Admission
from hedgerow.jobs.ledger import Ledger, Rows
from hedgerow.numerics.arrays import Flags, Floats, Ints
from hedgerow.numerics.jit import kernel
from hedgerow.tables.ordering import in_order, run_heads, run_starts
from hedgerow.tables.times import CLOCK, INSTANT
from hedgerow.tables.timing import Timing


class RoundBatch(NamedTuple):
    """Consecutive rounds. The first `n_tested` are bet on, and the others only tallied."""

    cell: Ints  # Each row's advice.
    outcome: Floats
    bets: Ints  # Round t has the bets bets[t]:bets[t + 1], each forecast at one moment.
    rows: Ints  # Bet g has the rows rows[g]:rows[g + 1].
    joined: Flags  # Per row, if there are items: the next row belongs to the same one.
    time: Floats  # Per round, its last time.
    issued: Floats  # Per bet; no columns if there is no time of issue.
    hidden_from: Floats | None  # Per bet, the earliest time of its series that was unknown.
    n_tested: int
    divisible: bool  # Whether a round of this job can ever hold more than one bet.


class Selection(NamedTuple):
    final: RoundBatch
    provisional: RoundBatch
    sealed: float  # The latest round that takes no more forecasts.
    counts: Counter[str]


@kernel
def _count_awake(advice: Floats, subject: int, out: NDArray[np.int8]) -> None:
    """Count each cell's models up to 2, but only as 1 where the subject, if any, sleeps."""
    for cell in range(len(advice)):
        count = 0
        for place in range(advice.shape[2]):
            count += not np.isnan(advice[cell, 0, place])
            if count == 2:
                break
        if subject >= 0 and np.isnan(advice[cell, 0, subject]):
            count = min(count, 1)
        out[cell] = count


def _awake(advice: Floats, cell: Ints, subject: int | None) -> NDArray[np.int8]:
    counts = np.zeros(len(advice) + 1, np.int8)  # The last is for closed rows.
    _count_awake(advice, -1 if subject is None else subject, counts)
    return (np.minimum(counts, 1) if subject == -1 else counts).take(cell)


def _hidden_from(rows: Rows, timing: Timing) -> Floats:
    """Return the earliest time that each row's delay hides, counted along its own series."""
    one_less = Timing(timing.hidden_times - 1, timing.block, timing.strict)
    times = one_less.cutoffs(rows.series, rows.time, rows.issued)
    early = np.flatnonzero(times == -np.inf)  # These rows see nothing of their series.
    times[early] = rows.time[early[run_starts(run_heads(rows.series[early]))], INSTANT]
    return times


class _Keys(NamedTuple):
    """What sorts the ledger's rows into rounds, bets and items."""

    period: Floats
    hidden_from: Floats | None
    item: list[Ints]  # Empty if each row is an item.
    divisible: bool


def _batch(rows: Rows, cell: Ints, chosen: Flags, by: _Keys, sealed: float) -> RoundBatch:
    hidden = by.hidden_from
    moments = [*rows.issued.T[:1], *([] if hidden is None else [hidden])]
    index: Ints | slice = slice(None) if len(chosen) and chosen.all() else np.flatnonzero(chosen)
    keys = [key[index] for key in (by.period, *moments, *by.item)]
    if not in_order(*keys):
        order = np.lexsort(keys[::-1])
        index, keys = np.flatnonzero(chosen)[order], [key[order] for key in keys]
    time, issued, periods = rows.time[index], rows.issued[index], keys[0]
    heads, hidden = run_heads(periods), None if hidden is None else hidden[index]
    joined = np.roll(~run_heads(*keys), -1) if by.item else np.zeros(0, bool)
    if heads.all():
        bets = bounds = np.arange(len(heads) + 1)
    else:
        starts = np.flatnonzero(heads)
        firsts = np.flatnonzero(run_heads(*keys[: 1 + len(moments)]))
        bounds = np.append(firsts, len(heads))
        bets = np.append(np.flatnonzero(heads[firsts]), len(firsts))
        time, issued, periods = np.maximum.reduceat(time, starts), issued[firsts], periods[starts]
        hidden = None if hidden is None else hidden[firsts]
    n_tested = int(np.searchsorted(periods, sealed, "right"))
    layout = bets, bounds, joined, time, issued, hidden
    return RoundBatch(cell[index], rows.outcome[index], *layout, n_tested, by.divisible)


def first_hidden(earlier: Floats, batch: RoundBatch, timing: Timing) -> Ints | None:
    """Return the first round that each tested bet could not see; None if none can overlap.

    Rounds are counted from the first of the `earlier` times.
    """
    n_old, n = len(earlier), batch.n_tested
    if not n or not (timing.delay or batch.divisible):
        return None
    own, n_bets = np.arange(n_old, n_old + n), batch.bets[n]
    if timing.hidden_times and batch.hidden_from is None and not batch.issued.size:
        return np.maximum(own - timing.hidden_times, 0, out=own)
    time = rounds = np.concatenate([earlier, batch.time[:n]])
    if n_bets > n:
        own = np.repeat(own, np.diff(batch.bets[: n + 1]))
        time = np.concatenate([earlier, rounds[own]])
    issued = np.concatenate([earlier[:, : batch.issued.shape[1]], batch.issued[:n_bets]])
    across = Timing(0, timing.block) if timing.block and timing.hidden_times else timing
    cutoffs = across.cutoffs(np.zeros(len(time), np.int64), time, issued)[n_old:]
    ends = np.maximum.accumulate(rounds[:, INSTANT])
    np.minimum(own, np.searchsorted(ends, cutoffs, "right"), out=own)
    if batch.hidden_from is not None:
        np.minimum(own, np.searchsorted(ends, batch.hidden_from[:n_bets]), out=own)
    return own


def _tasks(ledger: Ledger) -> list[Ints]:
    labels = quantiles.without_levels(ledger).series_labels
    return [labels.rank("dense").to_numpy().astype(np.int64)[ledger.rows.series], *ledger.rows.id.T]


def _keys(ledger: Ledger, period: Floats, question: Question) -> _Keys:
    rows, timing, hub = ledger.rows, question.timing, question.loss == QUANTILES
    by_rounds = len(ledger.series_labels) == 1 and not timing.block  # Counting those is enough.
    hidden = _hidden_from(rows, timing) if timing.hidden_times and not by_rounds else None
    divisible = ledger.shape.issued or bool(timing.hidden_times and (ledger.shape.series or hub))
    if rows.published.size:
        unpublished = timing.first_unpublished(rows.series, rows.time, rows.issued, rows.published)
        hidden, divisible = unpublished if hidden is None else np.minimum(hidden, unpublished), True
    # A quantile forecast wins or loses as a whole: level by level, too narrow a one would win.
    item = _tasks(ledger) if hub and question.by_wins else []
    return _Keys(period, hidden, item, divisible)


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

    `n_remembered` cells come from the ledger. `subject` is the column of a model that must be
    awake, or -1 if that model has not appeared yet.
    """
    ledger, cell, offer, _, counts = admission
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

    awake = _awake(ledger.advice, cell, subject)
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
    keys = _keys(ledger, period, question)
    final = _batch(rows, cell, live & over, keys, sealed)
    # Without bounds, a missing outcome has no worst case: the asymptotic test waits for it.
    rest = live & ~over & (period <= max(latest, sealed))
    provisional = _batch(rows, cell, rest, keys, sealed if question.exact else -np.inf)
    rows.open[over & known] = False
    return Selection(final, provisional, float(sealed), counts)
