"""The learner that certifies the default: AdaHedge for sleeping experts, on the true losses.

In a round, r_k is our loss minus that of the awake column k, and w the weights played.

    gap         g = (1 / eta) ln sum_k w_k exp(eta r_k), or 0 if that is less
    score       M_k sums r_k - g, and G_k sums g, over the rounds in which k is awake
    weights     w_k proportional to prior_k exp(eta M_k)
    rate        eta = 1 / G, where G sums all gaps
    invariant   sum_k prior_k exp(eta M_k) <= 1

A round keeps the invariant by the choice of g, and a falling rate by Jensen's inequality. So

    R_k = M_k + G_k <= ln(1 / prior_k) G + G_k

The loss is convex, so g is at most the gap of AdaHedge (de Rooij, van Erven, Grunwald and Koolen,
2014). Whatever the data, G is therefore at most S (sqrt(rounds) / 2 + 5 / 3), where S is the
widest span of one round's losses.
"""

from typing import NamedTuple

import numpy as np

from hedgerow.experts.comparator import Comparator
from hedgerow.experts.driver import TIE, LearnedRow, Scratch, linearise, observe
from hedgerow.experts.hedge import UNLIMITED_RATE, exponential_weights
from hedgerow.experts.learner import tracks
from hedgerow.experts.mixability import in_play, mixability_gap
from hedgerow.experts.protocol import Feedback, learn, weigh
from hedgerow.experts.tally import Tally
from hedgerow.losses import Loss, target_of, value, values
from hedgerow.numerics.arrays import Floats
from hedgerow.numerics.lanes import blocks, lane_max, maximum, spread, where


class TopState(NamedTuple):
    regret: Floats  # M
    own_gap: Floats  # G_k
    gap: Floats  # G
    rate: Floats


def start_top(n_tracks: int, n_columns: int) -> TopState:
    return TopState(*tracks(n_tracks, *np.zeros((2, n_columns)), 0.0, UNLIMITED_RATE))


def top_bound(state: TopState, comparator: Comparator) -> Floats:
    """Return the bound on the regret to each column, by track."""
    return comparator.where_covered(lambda: comparator.kl * state.gap + state.own_gap)


weigh.register(TopState)(exponential_weights)


@observe.register(TopState)
def _observe(state: TopState, loss: Loss, row: LearnedRow, tally: Tally, scratch: Scratch) -> float:
    linearise(loss, row, tally, scratch)  # It finds the ties, and tallies what they overlook.
    ours, width, largest = 0.0, len(row.advice), spread(0.0)
    for c in range(width):
        ours += value(loss, scratch.forecast[c], target_of(row.outcome, c, width))
    for k in blocks(len(row.prior)):
        own = spread(0.0)
        for c in range(width):
            own += values(loss, row.advice[c][k], target_of(row.outcome, c, width))
        differs = (scratch.regret[k] != 0.0) & (abs(ours - own) > TIE * own)
        scratch.regret[k] = regret = where(differs, ours - own, 0.0)
        largest = maximum(abs(regret), largest)
    return lane_max(largest)


@learn.register(TopState)
def _learn(state: TopState, feedback: Feedback) -> None:
    gap, _ = mixability_gap(state.regret, state.rate[0], feedback)
    for k in blocks(len(state.regret)):
        awake = in_play(feedback.weights[k], feedback.regret[k])
        state.regret[k] += where(awake, feedback.regret[k] - gap, 0.0)
        state.own_gap[k] += where(awake, gap, 0.0)
    state.gap[0] += gap
    state.rate[0] = 1.0 / max(state.gap[0], 1.0 / UNLIMITED_RATE)
