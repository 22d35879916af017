"""MetaGrad (van Erven, Koolen and van der Hoeven, 2021): Gaussian exponential weights at every
learning rate 2^i that could matter, under tilted exponential weights over those rates.

    V = sum ((w_t - u) . g_t)^2,    B = the largest range of g_t . w over the domain
    K = |u|^2 / (2 sigma^2) + ln det(I + sigma^2 sum g g' / (2 B^2)) + 2 ln(rates) + 1/2
    R <= 3 sqrt(V K / 2) + 4 B K + 2 B

The coordinate version is one copy of all this per coordinate.
"""

import math
from typing import NamedTuple

import numpy as np

from hedgerow.convex import curvature as c
from hedgerow.convex.driver import absorb, multiple_of, propose
from hedgerow.convex.learner import ConvexLearner, checked_dim, checked_domain
from hedgerow.domains import Box, Domain, L2Ball, Space
from hedgerow.domains.region import SLAB, Region, project, support
from hedgerow.errors import InputError
from hedgerow.experts.checks import checked_count, checked_positive
from hedgerow.numerics.arrays import Floats, Ints, aligned_zeros
from hedgerow.numerics.jit import inline, routine
from hedgerow.numerics.rank_one import add_multiple, padded, set_multiple
from hedgerow.numerics.reductions import dot

SLOTS = 40  # At most 1 + log2(t) rates are active, so they can share a ring of this size.
MOST_FULL = 1000
# Columns of `control`.
RANGE, RANGE_SUM, RANGE_SHARES, REFERENCE, PLAYED_SQUARES, SQUARES, ROUNDS = range(7)
LOWEST, COUNT = range(2)
RATE, WEIGHT = range(2)


class MetaGradState(NamedTuple):
    curvature: c.Curvature
    means: Floats  # (copies x SLOTS, dim of a copy)
    played: Floats  # The means, projected onto this round's domain.
    experts: Floats  # (copies x SLOTS, 2)
    grid: Ints  # (copies, 2): the lowest active exponent, and how many are active.
    control: Floats  # (copies, 7)
    cross: Floats  # (dim,): the sum of (w . g) g.
    outer: Floats  # The sum of g g', if the matrices are exact.
    solved: Floats
    coordinatewise: bool


@inline
def _slot(state: MetaGradState, copy: int, position: int) -> int:
    return copy * SLOTS + (state.grid[copy, LOWEST] + position) % SLOTS  # type: ignore[no-any-return]


@propose.register(MetaGradState)
def _propose(state: MetaGradState, region: Region, point: Floats, projected: bool) -> bool:
    size, inside, idle = state.means.shape[1], True, False
    for copy in range(len(state.grid)):
        own, total = point[copy * size : (copy + 1) * size], 0.0
        for i in range(size):
            own[i] = 0.0
        for position in range(state.grid[copy, COUNT]):
            slot = _slot(state, copy, position)
            played = state.played[slot]
            if state.coordinatewise:
                low, high = region.limits[0, copy], region.limits[1, copy]
                played[0] = min(max(state.means[slot, 0], low), high)
            elif not projected:
                set_multiple(played, 1.0, state.means[slot])
                inside &= c.project(state.curvature, slot, region, played)
            tilt = state.experts[slot, WEIGHT] * state.experts[slot, RATE]
            add_multiple(own, tilt, played)
            total += tilt
        if total:
            set_multiple(own, 1.0 / total, own)
        idle |= total == 0.0
    if idle:
        project(region, point, point[:0])
    return inside


@routine
def _regrid(state: MetaGradState, copy: int) -> None:
    """Keep the rates from 1 / (2 (S + B)) to 1 / (2 B). Logarithms would misround their ends."""
    control, grid = state.control[copy], state.grid[copy]
    mantissa, exponent = math.frexp(control[RANGE])
    highest = -exponent - (mantissa > 0.5)
    lowest = max(-math.frexp(control[RANGE_SUM] + control[RANGE])[1], highest + 1 - SLOTS)
    newcomers = (min(grid[LOWEST], highest + 1) if grid[COUNT] else highest + 1) - lowest
    grid[LOWEST], grid[COUNT] = lowest, highest + 1 - lowest
    for position in range(newcomers):
        slot = _slot(state, copy, position)
        state.experts[slot, RATE], state.experts[slot, WEIGHT] = (
            2.0 ** float(lowest + position),
            1.0,
        )
        set_multiple(state.means[slot], 0.0, state.means[slot])
        c.reset(state.curvature, slot, state.curvature.variance)


@routine
def _learn(state: MetaGradState, copy: int, w: Floats, g: Floats, span: float) -> None:
    control, loss = state.control[copy], dot(w, g)
    control[ROUNDS] += 1.0
    control[PLAYED_SQUARES] += loss * loss
    control[SQUARES] += dot(g, g)
    add_multiple(state.cross[copy * len(g) : (copy + 1) * len(g)], loss, g)
    for i in range(len(state.outer)):
        add_multiple(state.outer[i][: len(g)], g[i], g)
    largest, before, after = max(control[RANGE], span), 0.0, 0.0
    if largest < 1e-150:
        return
    clip = control[RANGE] / largest
    for position in range(state.grid[copy, COUNT]):
        slot = _slot(state, copy, position)
        rate, played = state.experts[slot, RATE], state.played[slot]
        gain = rate * (loss - dot(played, g))
        before += state.experts[slot, WEIGHT]
        state.experts[slot, WEIGHT] *= math.exp(gain * clip * (1.0 - gain * clip))
        after += state.experts[slot, WEIGHT]
        c.add(state.curvature, slot, 2.0 * rate * rate, g, state.solved)
        set_multiple(state.means[slot], 1.0, played)
        add_multiple(state.means[slot], -rate * (1.0 - 2.0 * gain), state.solved)
    control[RANGE_SUM] += min(span, control[RANGE])
    control[RANGE] = largest
    control[RANGE_SHARES] += span / largest
    restart = largest > control[REFERENCE] * control[RANGE_SHARES]
    if restart:
        control[REFERENCE] = largest
    for position in range(state.grid[copy, COUNT]):
        expert = state.experts[_slot(state, copy, position)]
        expert[WEIGHT] = 1.0 if restart else max(expert[WEIGHT] * (before / after), 1e-100)
    _regrid(state, copy)


@absorb.register(MetaGradState)
def _absorb(state: MetaGradState, region: Region, point: Floats, gradient: Floats) -> bool:
    if state.coordinatewise:
        for i in range(len(point)):
            span = (region.limits[1, i] - region.limits[0, i]) * abs(gradient[i])
            _learn(state, i, point[i : i + 1], gradient[i : i + 1], span)
        return True
    if region.kind == SLAB and not multiple_of(gradient, region.context)[1]:
        return False
    loss = dot(point, gradient)
    span = max(support(region, gradient, 1.0) - loss, support(region, gradient, -1.0) + loss)
    _learn(state, 0, point, gradient, span)
    return True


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
        self._set_up(checked_dim(dim, MOST_FULL), sigma, domain, sketch=0, coordinatewise=False)

    def _set_up(
        self, dim: int, sigma: float, domain: Domain | None, sketch: int, coordinatewise: bool
    ) -> None:
        self.sigma = sigma = checked_positive(sigma, "sigma")
        if domain is None:
            domain = Box(-sigma, sigma) if coordinatewise else L2Ball(sigma)
        if checked_domain(domain) == Space() or (coordinatewise and not isinstance(domain, Box)):
            needed = (
                "a box; for another, use Constrained" if coordinatewise else "a slab, or bounded"
            )
            raise InputError(f"the domain of {type(self).__name__} must be {needed}")
        copies, size = (dim, 1) if coordinatewise else (1, dim)
        slots, exact = copies * SLOTS, not (sketch or coordinatewise)
        state = MetaGradState(
            c.new_curvature(slots, size, sigma**2, isinstance(domain, L2Ball), sketch),
            means=aligned_zeros((slots, size)),
            played=aligned_zeros((slots, size)),
            experts=np.zeros((slots, 2)),
            grid=np.zeros((copies, 2), np.int64),
            control=np.zeros((copies, 7)),
            cross=np.zeros(dim),
            outer=aligned_zeros((dim * exact, padded(dim))),
            solved=aligned_zeros((size,)),
            coordinatewise=coordinatewise,
        )
        super().__init__(dim, state, domain)

    def project_outside(self) -> None:
        state = self.state
        for position in range(state.grid[0, COUNT]):
            slot = _slot(state, 0, position)
            factor = c.factor_of(state.curvature, slot, self.dim)
            state.played[slot] = self.domain.nearest(state.means[slot], factor, self.region)

    def bound(self, u: Floats) -> float:
        state, variance = self.state, self.sigma**2
        active = state.control[:, RANGE] > 0
        control, sketch = state.control[active], state.curvature.sketch
        if not active.any():
            return 0.0
        own, cross = (part.reshape(len(active), -1)[active] for part in (u, state.cross))
        span, squares, length = control[:, RANGE], control[:, SQUARES], (own**2).sum(axis=1)
        scaled = variance / (2 * span**2)
        if len(state.outer):
            outer = state.outer[:, : self.dim]
            along = u @ outer @ u
            volume = np.log1p(scaled * np.maximum(np.linalg.eigvalsh(outer), 0)).sum()
        else:  # Only the trace of the sum of g g' is known; for one coordinate that is all of it.
            rank = min(2 * sketch, self.dim) or 1
            along = (length + 2 * variance * (0 < sketch <= self.dim)) * squares
            volume = rank * np.log1p(scaled * squares / rank)
        spread = np.maximum(control[:, PLAYED_SQUARES] - 2 * (cross * own).sum(axis=1) + along, 0)
        rates = 1 + np.floor(2 * np.log2(control[:, ROUNDS]))
        cost = length / (2 * variance) + volume + 2 * np.log(rates) + 0.5
        return float((3 * np.sqrt(spread / 2) * np.sqrt(cost) + span * (4 * cost + 2)).sum())


class MetaGradSketch(MetaGrad):
    """MetaGrad that keeps only about `sketch` directions of each matrix."""

    def __init__(
        self, dim: int, sketch: int = 10, sigma: float = 1.0, domain: Domain | None = None
    ) -> None:
        sketch = checked_count(sketch, "sketch", 500)
        self._set_up(checked_dim(dim, 2**21 // sketch), sigma, domain, sketch, coordinatewise=False)


class MetaGradCoordinate(MetaGrad):
    """MetaGrad on each coordinate of a box. `sigma` guesses the comparator's largest entry."""

    def __init__(self, dim: int, sigma: float = 1.0, domain: Box | None = None) -> None:
        self._set_up(checked_dim(dim, 2**18), sigma, domain, sketch=0, coordinatewise=True)
