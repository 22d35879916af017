"""The mixability gap: what a round adds to the potential of exponential weights."""

import math

import numpy as np

from hedgerow.experts.protocol import Feedback
from hedgerow.numerics.arrays import Floats
from hedgerow.numerics.jit import inline
from hedgerow.numerics.lanes import Lanes, blocks, lane_max, lane_sum, maximum, spread, where
from hedgerow.numerics.special import exp


@inline
def in_play(weight: Lanes, regret: Lanes) -> Lanes:
    """Flag the experts who affect the gap, which a weight that underflowed can still do."""
    return (weight > 0.0) | (regret != 0.0)


@inline
def mixability_gap(score: Floats, rate: float, feedback: Feedback) -> tuple[float, float]:
    """Return (1 / rate) ln sum_k w_k exp(rate r_k), or 0 if that is less, and how many played.

    Here w is proportional to prior exp(rate score). Leaving the sleepers out only raises the gap,
    and keeps it free of experts who have not joined yet.
    """
    before, after, n_playing = spread(-np.inf), spread(-np.inf), spread(0.0)
    for k in blocks(len(score)):
        playing = in_play(feedback.weights[k], feedback.regret[k])
        before = maximum(where(playing, score[k], -np.inf), before)
        after = maximum(where(playing, score[k] + feedback.regret[k], -np.inf), after)
        n_playing += where(playing, 1.0, 0.0)
    if not feedback.largest:
        return 0.0, lane_sum(n_playing)
    old_leader, new_leader = lane_max(before), lane_max(after)
    old_mass, new_mass = spread(0.0), spread(0.0)
    for k in blocks(len(score)):
        prior = where(in_play(feedback.weights[k], feedback.regret[k]), feedback.prior[k], 0.0)
        old_mass += prior * exp(rate * (score[k] - old_leader))
        new_mass += prior * exp(rate * (score[k] + feedback.regret[k] - new_leader))
    gap = new_leader - old_leader + math.log(lane_sum(new_mass) / lane_sum(old_mass)) / rate
    return max(gap, 0.0), lane_sum(n_playing)
