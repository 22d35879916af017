"""MetaGrad with each rate's precision matrix sketched by frequent directions.

The bound is `metagrad`'s. Only the trace of the sum of g g' is known, so that stands in for it.
"""

import math
from typing import NamedTuple

import numpy as np

from hedgerow.convex import curvature as c
from hedgerow.convex import mahalanobis
from hedgerow.convex import rate_grid as rg
from hedgerow.convex.driver import absorb, propose
from hedgerow.convex.learner import ConvexLearner, checked_dim, checked_scale
from hedgerow.convex.metagrad import MetaGrad, bounded_or_slab
from hedgerow.domains import Domain
from hedgerow.domains.region import Region, project
from hedgerow.experts.checks import checked_count
from hedgerow.numerics.arrays import Floats, aligned_zeros
from hedgerow.numerics.jit import inline, select
from hedgerow.numerics.rank_one import add_multiple, set_multiple
from hedgerow.numerics.reductions import dot


class SketchState(NamedTuple):
    grid: rg.RateGrid
    curvature: c.Curvature
    means: Floats  # (SLOTS, dim)
    played: Floats  # The means, projected onto this round's domain.
    solved: Floats


@inline
def _slot(grid: rg.RateGrid, position: int) -> int:
    """The rates share a ring, so that none has to move when the grid does."""
    return (int(grid.control[rg.HIGHEST]) - position) % rg.SLOTS


@propose.register(SketchState)
def _propose(state: SketchState, region: Region, point: Floats) -> None:
    grid = select(state.grid, 0)
    total = dot(grid.weights, grid.rates)
    for i in range(len(point)):
        point[i] = 0.0
    for position in range(rg.n_active(grid)):
        slot = _slot(grid, position)
        set_multiple(state.played[slot], 1.0, state.means[slot])
        mahalanobis.project(state.curvature, slot, region, state.played[slot])
        tilt = grid.weights[position] * grid.rates[position] / total
        add_multiple(point, tilt, state.played[slot])
    if not total:
        project(region, point, point[:0])


@absorb.register(SketchState)
def _absorb(state: SketchState, region: Region, point: Floats, gradient: Floats) -> bool:
    grid, loss = select(state.grid, 0), dot(point, gradient)
    span = rg.range_of(region, point, gradient)
    if span == math.inf:
        return False
    if not rg.open_round(grid, loss, gradient, span):
        return True
    for position in range(rg.n_active(grid)):
        slot, rate = _slot(grid, position), grid.rates[position]
        gain = grid.solved[position] = rate * (loss - dot(state.played[slot], gradient))
        c.add(state.curvature, slot, 2.0 * rate * rate, gradient, state.solved)
        set_multiple(state.means[slot], 1.0, state.played[slot])
        add_multiple(state.means[slot], -rate * (1.0 - 2.0 * gain), state.solved)
    kept = rg.close_round(grid, span)[1]
    for position in range(kept, rg.n_active(grid)):
        slot = _slot(grid, position)
        state.curvature.appends[slot] = 0
        for i in range(len(point)):
            state.means[slot, i] = 0.0
    return True


class MetaGradSketch(ConvexLearner):
    """MetaGrad that keeps only about `sketch` directions of each matrix."""

    promise = MetaGrad.promise

    def __init__(
        self, dim: int, sketch: int = 10, sigma: float = 1.0, domain: Domain | None = None
    ) -> None:
        sketch = checked_count(sketch, "sketch", 500)
        dim, self.sigma = checked_dim(dim, 2**21 // sketch), checked_scale(sigma, "sigma")
        domain = bounded_or_slab(domain, self.sigma)
        curvature = c.new_curvature(rg.SLOTS, dim, self.sigma**2, domain.kind, sketch)
        vectors = map(aligned_zeros, ((rg.SLOTS, dim), (rg.SLOTS, dim), (dim,)))
        super().__init__(dim, SketchState(rg.new_grid(1, dim), curvature, *vectors), domain)

    def bound(self, u: Floats) -> float:
        grid, sketch = self.state.grid, self.state.curvature.sketch
        squares, rank = grid.control[:, rg.SQUARES], min(2 * sketch, self.dim)
        along = (u @ u + 2 * self.sigma**2 * (sketch <= self.dim)) * squares
        volume = rank * np.log1p(rg.volume_unit(grid, self.sigma) * squares / rank)
        return rg.grid_bound(grid, u, self.sigma, along, volume)
