"""Test pairs of forecasters, and add up the evidence against each model."""

from functools import partial
from typing import NamedTuple

import numpy as np

from hedgerow.evidence import asymptotic, late_starts, mean_bets
from hedgerow.evidence.asymptotic import BatchSums
from hedgerow.evidence.late_starts import NEVER, LateStarts
from hedgerow.evidence.mean_bets import Capital, StakeGrid
from hedgerow.evidence.payoffs import (
    CHUNK,
    BetSchedule,
    Payoffs,
    Scores,
    Tallies,
    fill,
    new_payoffs,
    new_tallies,
)
from hedgerow.numerics.arrays import Floats, Ints, aligned_zeros, concatenate
from hedgerow.numerics.jit import inline, kernel
from hedgerow.numerics.lanes import blocks, maximum
from hedgerow.numerics.special import exp, log
from hedgerow.numerics.threads import announce, in_halves

_CELLS_PER_CALL = 20_000_000  # Between calls, Ctrl-C gets through.
_PAIRS_WORTH_HALVING = 16  # Per model: adding up the two halves' evidence has its cost.


class Pairs(NamedTuple):
    """Side 0 of a pair bets against its first model, and side 1 against its second."""

    models: Ints  # (pairs, 2)
    log_weight: Floats  # (pairs, sides in use): each one's share in the evidence against its model
    since: Ints  # The first bet in which the pair takes part.


class Accounts(NamedTuple):
    """What is kept of each pair. A part that the test does not use has no pairs."""

    tallies: Tallies
    latest: Floats  # (pairs, 2): each side's log e-value
    capital: Capital
    batches: BatchSums
    late: LateStarts


def new_accounts(n_pairs: int, exact: bool, late: bool) -> Accounts:
    return Accounts(
        new_tallies(n_pairs),
        np.zeros((n_pairs, 2)),
        mean_bets.new_capital(n_pairs * exact),
        asymptotic.new_batch_sums(n_pairs * (not exact)),
        late_starts.new_late_starts(n_pairs * late),
    )


def joined(first: Accounts, second: Accounts) -> Accounts:
    """Return the pairs of both, in arrays that `first` does not share."""
    return Accounts(
        concatenate(first.tallies, second.tallies),
        np.concatenate([first.latest, second.latest]),
        concatenate(first.capital, second.capital),
        concatenate(first.batches, second.batches),
        concatenate(first.late, second.late),
    )


class _PairBuffers(NamedTuple):
    payoffs: Payoffs
    logs: Floats  # (sides, CHUNK): one pair's log e-values
    work: Floats
    sums: Floats  # (models, CHUNK): the evidence against each is exp(out) * sums


@inline
def _add(logs: Floats, log_weight: float, tops: Floats, sums: Floats) -> None:
    for k in blocks(len(tops)):
        new = logs[k] + log_weight
        top = maximum(new, tops[k])
        sums[k], tops[k] = sums[k] * exp(tops[k] - top) + exp(new - top), top


@kernel
def _advance(
    scores: Scores,
    schedule: BetSchedule,
    grid: StakeGrid,
    bets: tuple[int, int],
    own: tuple[int, int],
    pairs: Pairs,
    accounts: Accounts,
    space: _PairBuffers,
    out: Floats,
) -> None:
    payoffs, logs, work, sums = space
    exact, alone = len(accounts.capital.unit) > 0, len(pairs.since) == 1
    for begin in range(bets[0], bets[1], CHUNK):
        end = min(begin + CHUNK, bets[1])
        stop = max(min(end, schedule.n_tested), begin)
        for p in range(own[0], own[1]):
            start = max(begin, pairs.since[p])
            fill(scores, schedule, pairs.models[p], (start, end), accounts.tallies, p, payoffs)
            if start >= stop:
                continue
            span = start, stop
            if exact:
                mean_bets.settle(grid, accounts.capital, p, payoffs, schedule, span, work, logs)
            else:
                asymptotic.settle(accounts.batches, p, payoffs, schedule, span, logs)
            if len(accounts.late.unit):
                late_starts.settle(accounts.late, p, payoffs, schedule, span, exact, logs[0])
            for side in range(len(logs)):
                accounts.latest[p, side] = logs[side, stop - start - 1]
                model, log_weight = pairs.models[p, side], pairs.log_weight[p, side]
                tops = out[model][start:stop]
                if alone:
                    for k in blocks(len(tops)):
                        tops[k] = logs[side][k] + log_weight
                else:
                    _add(logs[side], log_weight, tops, sums[model][start - begin :])
        for model in range(0 if alone else len(out)):
            tops = out[model][begin:stop]
            for k in blocks(len(tops)):
                tops[k], sums[model][k] = tops[k] + log(sums[model][k]), 0.0


def advance(
    scores: Scores, schedule: BetSchedule, grid: StakeGrid, pairs: Pairs, accounts: Accounts
) -> Floats:
    """Advance `accounts`. Return the log evidence against models: (models, bets tested).

    With one side in use, that is only the evidence against model 0.
    """
    (n_models, n_rows), n_bets = scores.loss.shape, len(schedule.rows) - 1
    n_pairs, n_sides = pairs.log_weight.shape
    n_accused = n_models if n_sides == 2 else 1
    halved = n_pairs >= _PAIRS_WORTH_HALVING * n_accused
    outs = [np.full((n_accused, schedule.n_tested), NEVER) for _ in range(1 + halved)]
    shapes = (n_sides, CHUNK), (CHUNK + 2, CHUNK), (n_accused, CHUNK)
    rows_per_chunk = min(CHUNK * n_rows // max(n_bets, 1), n_rows)

    def work(bets: tuple[int, int], own: slice) -> None:
        space, out = _PairBuffers(new_payoffs(), *map(aligned_zeros, shapes)), outs[own.start > 0]
        _advance(scores, schedule, grid, bets, (own.start, own.stop), pairs, accounts, space, out)

    stride = CHUNK * max(_CELLS_PER_CALL // max(n_pairs * rows_per_chunk, 1), 1)
    for begin in range(0, n_bets, stride):
        announce("Testing", begin / n_bets)
        bets = begin, min(begin + stride, n_bets)
        if halved:
            in_halves(partial(work, bets), n_pairs, n_rows)
        else:
            work(bets, slice(0, n_pairs))
    return np.logaddexp(outs[0], outs[1], out=outs[0]) if halved else outs[0]
