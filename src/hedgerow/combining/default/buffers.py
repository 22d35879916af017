"""The arrays through which the default's stages pass on their results."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hedgerow.combining.default.blend import Constants
from hedgerow.combining.default.departures import Evidence
from hedgerow.combining.default.history import N_FEATURES
from hedgerow.combining.default.member import BoundMember, InputColumns, Member, Row, Scope
from hedgerow.combining.default.recipe import Recipe
from hedgerow.combining.default.situations import CONTEXT_WIDTH
from hedgerow.combining.methods import Batch, Parts
from hedgerow.losses import Loss
from hedgerow.numerics.arrays import Flags, Floats, Ints, aligned_zeros
from hedgerow.numerics.jit import inline


class RowCache(NamedTuple):
    """By cell: written when a row is forecast, and saved until its outcome is learned."""

    guarded: Floats  # The advice, with flagged experts asleep.
    base_mixes: Floats  # (cells, width, mixes); here and below, NaN is no forecast
    base: Floats  # (cells, width)
    members: Floats  # (cells, width, members)
    blend: Floats  # (cells, width)
    features: Floats  # (cells, N_FEATURES)
    followed: Floats  # (cells, 2): the departures' summed weights, and their weighted sum
    context: Floats  # (cells, CONTEXT_WIDTH), or no columns

    def forecasts(self) -> tuple[Floats, ...]:
        return self.base_mixes, self.base, self.members, self.blend


def empty_cache(recipe: Recipe, n: int, width: int, n_experts: int) -> RowCache:
    """Return a cache in which no forecast is initialised."""
    sizes = (n_experts,), (len(recipe.base_mixes),), (), (len(recipe.members),), ()
    forecasts = [np.empty((n, width, *size)) for size in sizes]
    widths = N_FEATURES, 2, CONTEXT_WIDTH * recipe.uses_context
    return RowCache._make([*forecasts, *(np.zeros((n, width)) for width in widths)])


class RunBuffers(NamedTuple):
    """By cell, for one play: what the first stage finds out about each row."""

    limits: Floats  # As in `Row`.
    loss_scale: Floats  # As in `Observation`.
    error_scale: Floats
    outcome: Floats  # In place of a flagged one, the nearest forecast.
    n_learned: Floats  # As in `Row`.
    flagged_outcome: Flags
    flagged_forecasts: Flags  # Whether any departs.
    foreseen: Flags  # Whether a departure foresaw the outcome, which then teaches no member.
    evidence: Evidence
    slot: Ints  # Where in the weights below a cell belongs. The last, -1, is never read.
    base_weights: Floats  # (slots, experts)
    member_weights: Floats  # (slots, members, experts)


class Setup(NamedTuple):
    constants: Constants
    loss: Loss
    prior: Floats  # The experts' masses.
    corrects: bool  # Whether any member does.


class Play(NamedTuple):
    """The default on one batch. Each stage takes this, and writes to its arrays."""

    recipe: Recipe
    setup: Setup
    parts: Parts
    batch: Batch
    cache: RowCache
    buffers: RunBuffers
    limits_across: Floats  # See `across.limits_across`; empty if no member needs them.
    blend_weights: Floats  # (slots, members)
    columns: Floats  # What the top learner is advised: the experts, their mean, and the blend.
    column_weights: Floats  # (slots, experts + 2)


def bind(members: Sequence[Member], parts: Parts, *scopes: Scope) -> tuple[BoundMember, ...]:
    """Return the members of these scopes, each with its state out of `parts`."""
    return tuple(
        BoundMember(member.rule, parts.get(member.part), column, float(member.mass))
        for column, member in enumerate(members)
        if member.scope in scopes
    )


class Workspace(NamedTuple):
    """One thread's scratch space."""

    awake: Floats  # As in `Row`.
    losses: Floats  # As in `Observation`.
    votes: Floats  # For the guard.
    base_mixes: Floats  # Four rows for the `Scratch` of each.
    members: Floats
    mix_weights: Floats  # (base mixes, experts)


def new_workspace(play: Play) -> Workspace:
    _, width, k = play.batch.advice.shape
    size = -(-max(k + N_FEATURES, width) // 8) * 8  # Each row starts on a cache line.
    n_mixes, n_members = len(play.recipe.base_mixes), len(play.recipe.members)
    shapes = (k,), (k,), (k + 1,), (n_mixes, 4, size), (n_members, 4, size), (n_mixes, k)
    return Workspace(*map(aligned_zeros, shapes))


@inline
def row_at(
    loss: Loss,
    cache: RowCache,
    buffers: RunBuffers,
    work: Workspace,
    cell: int,
    shared_columns: InputColumns,
) -> Row:
    slot = buffers.slot[cell]
    return Row(
        loss,
        cache.guarded[cell],
        work.awake,
        cache.base[cell],
        slot >= 0,
        buffers.base_weights[slot],
        cache.features[cell],
        buffers.limits[cell],
        shared_columns,
        int(cache.context[cell, -1]) if cache.context.shape[1] else 0,
        buffers.n_learned[cell],
    )
