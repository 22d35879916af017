"""MetaGrad (van Erven, Koolen and van der Hoeven, 2021): Gaussian exponential weights at every
learning rate 2^i that could matter, under tilted exponential weights over those rates.

    V = sum ((w_t - u) . g_t)^2,    B = the largest range of g_t . w over the domain
    K = |u|^2 / (2 sigma^2) + ln det(I + sigma^2 sum g g' / (2 B^2)) + 2 ln(rates) + 1/2
    R <= 3 sqrt(V K / 2) + 4 B K + 2 B

A SIMD lane is a learning rate. The coordinate version is one copy of all this per coordinate.
"""

import math
from typing import NamedTuple

import numpy as np

from hedgerow.convex import curvature as c
from hedgerow.convex import mahalanobis
from hedgerow.convex import rate_grid as rg
from hedgerow.convex import triangles as t
from hedgerow.convex.driver import absorb, propose
from hedgerow.convex.learner import ConvexLearner, checked_dim, checked_domain, checked_scale
from hedgerow.domains import Box, Domain, L2Ball, Slab, Space
from hedgerow.domains.region import BALL, SLAB, Region, contains, project
from hedgerow.errors import InputError
from hedgerow.numerics.arrays import Floats, aligned_zeros
from hedgerow.numerics.jit import inline, routine, select
from hedgerow.numerics.lanes import (
    WIDTH,
    any_lane,
    blocks,
    lane_sum,
    maximum,
    minimum,
    spread,
    where,
)
from hedgerow.numerics.rank_one import add_multiple, padded

MOST_FULL = 1000


class MetaGradState(NamedTuple):
    grid: rg.RateGrid
    triangles: Floats  # (copies, blocks of rates, entries, 8): the covariances.
    means: Floats  # (copies, blocks of rates, dim of a copy, 8)
    played: Floats  # The means, projected onto this round's domain.
    outer: Floats  # The sum of g g', unless there is a copy per coordinate.
    work: Floats  # (dim of a copy, 8)
    solved: Floats  # (dim of a copy,)
    spare: c.Curvature  # Where one rate at a time is projected onto a ball or a polytope.


@routine
def _project_each(state: MetaGradState, region: Region, block: int, lanes: int) -> None:
    played, mean = state.played[0, block], state.solved
    for lane in range(lanes):
        for i in range(len(mean)):
            mean[i] = played[i, lane]
        if not contains(region, mean):
            t.write_root(state.triangles[0, block], lane, state.spare.roots[0])
            mahalanobis.project(state.spare, 0, region, mean)
            for i in range(len(mean)):
                played[i, lane] = mean[i]


@inline
def _project(state: MetaGradState, region: Region, copy: int, block: int, lanes: int) -> None:
    """Write `played`: each rate's mean, projected in the norm of its own precision."""
    means, played, x = state.means[copy, block], state.played[copy, block], region.context
    for k in blocks(WIDTH):
        if not len(state.outer):
            low, high = region.limits[0, copy], region.limits[1, copy]
            played[0][k] = minimum(maximum(means[0][k], low), high)
            return
        for i in range(len(means)):
            played[i][k] = means[i][k]
        if region.kind == SLAB:
            along, width = t.inner(means, x, len(x), k), region.radius[0]
            excess = along - minimum(maximum(along, -width), width)
            if any_lane(excess != 0.0):
                square = t.multiply(state.triangles[copy, block], x, state.work, k)
                step = where(square > 0.0, excess / square, 0.0)
                for i in range(len(means)):
                    played[i][k] -= step * state.work[i][k]
            return
    _project_each(state, region, block, lanes)


@propose.register(MetaGradState)
def _propose(state: MetaGradState, region: Region, point: Floats) -> None:
    size, idle = len(state.work), False
    for copy in range(len(state.means)):
        grid, total = select(state.grid, copy), spread(0.0)
        for block in range(rg.whole_blocks(grid)):
            _project(state, region, copy, block, min(rg.n_active(grid) - block * WIDTH, WIDTH))
        for k in blocks(WIDTH * rg.whole_blocks(grid)):
            grid.solved[k] = grid.weights[k] * grid.rates[k]
            total += grid.solved[k]
        unit = 1.0 / lane_sum(total) if lane_sum(total) else 0.0
        idle |= unit == 0.0
        for i in range(size):
            tilted = spread(0.0)
            for block in range(rg.whole_blocks(grid)):
                for k in blocks(WIDTH):
                    tilted += grid.solved[block * WIDTH :][k] * state.played[copy, block, i][k]
            point[copy * size + i] = lane_sum(tilted) * unit
    if idle:
        project(region, point, point[:0])


@routine
def _move_rates(state: MetaGradState, copy: int, dropped: int, kept: int) -> None:
    """Shift the Gaussians of the rates that stay, and put the prior in all later positions."""
    triangles, means = state.triangles[copy], state.means[copy]
    used = max(dropped + kept, rg.n_active(select(state.grid, copy)))
    for position in range(0 if dropped else kept, used):
        block, lane = divmod(position, WIDTH)
        source, origin = divmod(position + dropped, WIDTH)
        for j in range(means.shape[1]):
            stays, first = position < kept, t.column_start(j)
            means[block, j, lane] = means[source, j, origin] if stays else 0.0
            for i in range(first, first + j + 1):
                prior = state.spare.variance if i == first + j else 0.0
                triangles[block, i, lane] = triangles[source, i, origin] if stays else prior


@inline
def _learn(state: MetaGradState, copy: int, loss: float, g: Floats, span: float) -> None:
    grid = select(state.grid, copy)
    if not rg.open_round(grid, loss, g, span):
        return
    for block in range(rg.whole_blocks(grid)):
        means, played = state.means[copy, block], state.played[copy, block]
        for k in blocks(WIDTH):
            rate = grid.rates[block * WIDTH :][k]
            gain = rate * (loss - t.inner(played, g, len(g), k))
            grid.solved[block * WIDTH :][k] = gain
            unit = t.add_outer(state.triangles[copy, block], rate, g, state.work, k)
            step = rate * unit * (1.0 - 2.0 * gain)
            for i in range(len(g)):
                means[i][k] = played[i][k] - step * state.work[i][k]
    dropped, kept = rg.close_round(grid, span)
    if dropped or kept < rg.n_active(grid):
        _move_rates(state, copy, dropped, kept)


@absorb.register(MetaGradState)
def _absorb(state: MetaGradState, region: Region, point: Floats, gradient: Floats) -> bool:
    size, span = len(state.work), 0.0
    if len(state.outer):
        span = rg.range_of(region, point, gradient)
        if span == math.inf:
            return False
        for i in range(size):
            add_multiple(state.outer[i][:size], gradient[i], gradient)
    for copy in range(len(state.means)):
        g, loss = gradient[copy * size : (copy + 1) * size], 0.0
        for i in range(size):
            loss += g[i] * point[copy * size + i]
        if not len(state.outer):
            span = (region.limits[1, copy] - region.limits[0, copy]) * abs(g[0])
        _learn(state, copy, loss, g, span)
    return True


def _start(copies: int, size: int, sigma: float, domain: Domain, full: bool) -> MetaGradState:
    shape, apart = (copies, rg.SLOTS // WIDTH), full and not isinstance(domain, Slab)
    return MetaGradState(
        rg.new_grid(copies, size),
        t.new_triangles(shape, size, sigma**2),
        means=aligned_zeros((*shape, size, WIDTH)),
        played=aligned_zeros((*shape, size, WIDTH)),
        outer=aligned_zeros((size * full, padded(size))),
        work=aligned_zeros((size, WIDTH)),
        solved=aligned_zeros((size,)),
        spare=c.new_curvature(int(apart), size * apart, sigma**2, domain.kind if apart else BALL),
    )


def bounded_or_slab(domain: Domain | None, sigma: float) -> Domain:
    if domain is not None and checked_domain(domain) == Space():
        raise InputError("the domain of MetaGrad must be a slab, or bounded")
    return domain or L2Ball(sigma)


class MetaGrad(ConvexLearner):
    """Adapts to the curvature of the losses and the size of the gradients, at O(dim^2 log t).

    `sigma` is a guess at the comparator's length. The default domain is the ball of radius
    `sigma`; a slab suits linear models, and is the cheapest.

    >>> learner, best = MetaGrad(2), np.array([0.3, -0.4])
    >>> for _ in range(500):
    ...     learner.update(2 * (learner.predict() - best))
    >>> learner.predict().round(2), learner.regret(best) < learner.regret_bound(best)
    (array([ 0.3, -0.4]), True)
    """

    promise = "be a multiple of the features, or its range over a slab is infinite"

    def __init__(self, dim: int, sigma: float = 1.0, domain: Domain | None = None) -> None:
        dim, self.sigma = checked_dim(dim, MOST_FULL), checked_scale(sigma, "sigma")
        domain = bounded_or_slab(domain, self.sigma)
        super().__init__(dim, _start(1, dim, self.sigma, domain, full=True), domain)

    def bound(self, u: Floats) -> float:
        grid, outer = self.state.grid, self.state.outer[:, : self.dim]
        spectrum = np.maximum(np.linalg.eigvalsh(outer), 0)
        volume = np.log1p(rg.volume_unit(grid, self.sigma) * spectrum).sum()
        return rg.grid_bound(grid, u, self.sigma, u @ outer @ u, volume)


class MetaGradCoordinate(ConvexLearner):
    """MetaGrad on each coordinate of a box. `sigma` guesses the comparator's largest entry."""

    def __init__(self, dim: int, sigma: float = 1.0, domain: Box | None = None) -> None:
        dim, self.sigma = checked_dim(dim, 2**18), checked_scale(sigma, "sigma")
        domain = domain or Box(-self.sigma, self.sigma)
        if not isinstance(domain, Box):
            raise InputError(
                "the domain of MetaGradCoordinate must be a box; for another, use Constrained"
            )
        super().__init__(dim, _start(dim, 1, self.sigma, domain, full=False), domain)

    def bound(self, u: Floats) -> float:
        grid = self.state.grid
        squares = grid.control[:, rg.SQUARES]
        volume = np.log1p(rg.volume_unit(grid, self.sigma) * squares)
        return rg.grid_bound(grid, u, self.sigma, u**2 * squares, volume)
