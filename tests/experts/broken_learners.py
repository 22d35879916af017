"""Learners that each have one fault, for the contract to find."""

from typing import NamedTuple

import numpy as np

from hedgerow import experts
from hedgerow.experts.toolkit import ANY_RANGE, blocks, learn, weigh


class Boastful(experts.MLPoly):
    def bound(self, state, comparator):
        return super().bound(state, comparator) / 3


class Vague(experts.MLPoly):
    def bound(self, state, comparator):
        return super().bound(state, comparator) + np.inf


class RisingPotential(experts.MLPoly):
    def potential_of(self, state, prior):
        return super().potential_of(state, prior) + state.budget[:, 0]


class UnitRangeOnly(experts.Hedge):
    loss_range = ANY_RANGE


class ShortLived(experts.MLPoly):
    def bound(self, state, comparator):
        return np.where(state.variance.max() > 1e4, -1e9, super().bound(state, comparator))


class Forgetful(experts.MLPoly):
    unsaved = ("variance",)


class Partial(experts.MLPoly):
    def start(self, n_tracks, n_experts):
        state = super().start(n_tracks, n_experts)
        state.regret[:, 0] = 0.1
        return state


class OneTrack(experts.MLPoly):
    def start(self, n_tracks, n_experts):
        return super().start(1, n_experts)


class Lenient(experts.MLPoly):
    def update(self, losses, awake=None):
        super().update(np.nan_to_num(losses), awake)


class CarelessState(NamedTuple):
    calls: np.ndarray


@weigh.register(CarelessState)
def _weigh(state, prior, weights):
    for k in blocks(len(prior)):
        state.calls[k] += 1.0
        weights[k] = 1.0 + prior[k] * state.calls[k]


@learn.register(CarelessState)
def _learn(state, feedback):
    pass


class Careless(experts.ExpertLearner):
    """Its `weigh` changes the state, and gives weight to those whose prior is 0."""

    no_guarantee = "it learns nothing"

    def start(self, n_tracks, n_experts):
        return CarelessState(np.zeros((n_tracks, n_experts)))

    def bound(self, state, comparator):
        return np.inf

    def potential_of(self, state, prior):
        return np.zeros(len(prior))
