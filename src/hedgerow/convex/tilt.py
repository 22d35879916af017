"""Any prior under linear surrogates: mirror descent. With F the cumulant function,

    greedy  b <- b - eta_t g,    lazy  b = -eta_t G,    w = grad F(b), after projection
    gap_t = (F(b - eta_t g) - F(b)) / eta_t + g . w
    R <= sum_t (1 / eta_t - 1 / eta_{t-1}) KL(u || P_t) + gaps, with the prior for P_t if lazy.

KL(u || P_t) = F*(u) - b_t . u + F(b_t), so two running sums give the bound for every u.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from hedgerow.convex import priors as p
from hedgerow.convex import rates as r
from hedgerow.convex.driver import SLACK, absorb, propose
from hedgerow.convex.engine import Engine
from hedgerow.convex.posterior import Posterior
from hedgerow.domains import Domain, Space
from hedgerow.domains.region import SIMPLEX, Region
from hedgerow.numerics.arrays import Floats, aligned_zeros
from hedgerow.numerics.jit import generic, inline, routine
from hedgerow.numerics.lanes import blocks, inside, lane_sum, spread, where
from hedgerow.numerics.rank_one import add_multiple, set_multiple
from hedgerow.numerics.reductions import dot, extremes, largest_awake
from hedgerow.numerics.special import exp

# Rows of `vectors`. MEMORY is b for a greedy learner and -G for a lazy one.
MEMORY, WEIGHTED, PLAYED, MOVED, MOVED_MEAN = range(5)
WEIGHTED_CUMULANT, PLAYED_CUMULANT = r.N_NUMBERS, r.N_NUMBERS + 1


class TiltState(NamedTuple):
    family: Any
    vectors: Floats
    numbers: Floats


@generic
def cumulant(family: Any, b: Floats, mean: Floats) -> float:
    """Return F(b), and write its gradient."""
    with np.errstate(all="ignore"):
        mean[:] = family.mean(b.copy())
        return float(family.cumulant(b.copy()) - family.cumulant(0 * b))


@generic
def constrain(family: Any, region: Region, b: Floats) -> None:
    if family.project:
        b[:] = family.project(b.copy())


@generic
def squared_size(family: Any, gradient: Floats) -> float:
    """Return what an adaptive rate sums."""
    return float(gradient @ gradient)


@squared_size.register(p.Family)
def _squared_size(family: p.Family, gradient: Floats) -> float:
    """On corners, what counts is half the range of the corners' losses."""
    if family.kind < p.CATEGORICAL:
        return dot(gradient, gradient)
    low, high = extremes(gradient)
    return (max(high, -low) if family.kind == p.SIGNED else (high - low) / 2) ** 2


@inline
def _normaliser(family: p.Family, b: Floats, mean: Floats) -> float:
    """For a prior on corners, return F and write the mean, without overflow."""
    parameters, mass = family.parameters, spread(0.0)
    if family.kind == p.SIGNED:
        (low, high), radius, share = extremes(b), parameters[0], 0.5 / len(b)
        largest = max(high, -low)
        top = radius * largest
        for k in blocks(len(b)):
            # Subtracting first makes the leader's exponent exactly 0.
            up, down = exp(radius * (b[k] - largest)), exp(radius * (-b[k] - largest))
            mean[k] = radius * share * (up - down)
            mass += where(inside(k), share * (up + down), 0.0)
    else:
        top = largest_awake(b, parameters)
        for k in blocks(len(b)):
            weight = parameters[k] * exp(b[k] - top)
            mean[k] = weight
            mass += weight
    set_multiple(mean, 1.0 / lane_sum(mass), mean)
    return top + math.log(lane_sum(mass))  # type: ignore[no-any-return]


@routine
def _known_cumulant(family: p.Family, b: Floats, mean: Floats) -> float:
    if family.kind >= p.CATEGORICAL:
        return _normaliser(family, b, mean)
    total = 0.0
    for i in range(len(b)):
        m = family.parameters[i]
        if family.kind == p.BERNOULLI:
            up, down = m * math.exp(min(b[i], 0.0)), (1 - m) * math.exp(min(-b[i], 0.0))
            mean[i], total = up / (up + down), total + max(b[i], 0.0) + math.log(up + down)
        elif b[i] >= (1.0 if family.kind == p.GAMMA else 700.0):
            mean[i] = total = math.inf
        elif family.kind == p.GAMMA:
            mean[i], total = m / (1 - b[i]), total - m * math.log1p(-b[i])
        else:
            mean[i], total = m * math.exp(b[i]), total + m * math.expm1(b[i])
    return total


@cumulant.register(p.Family)
def _cumulant(family: p.Family, b: Floats, mean: Floats) -> float:
    return _known_cumulant(family, b, mean)


@constrain.register(p.Family)
def _constrain(family: p.Family, region: Region, b: Floats) -> None:
    shift = 0.0
    if family.kind == p.POISSON and region.kind == SIMPLEX:
        top, total = -math.inf, 0.0
        for i in range(len(b)):
            top = max(top, b[i])
        for i in range(len(b)):
            total += family.parameters[i] * math.exp(b[i] - top)
        shift = top + math.log(total / region.radius[0])
    for i in range(len(b)):
        b[i] = min(max(b[i] - shift, family.limits[0, i]), family.limits[1, i])


@propose.register(TiltState)
def _propose(state: TiltState, region: Region, point: Floats) -> None:
    vectors, numbers = state.vectors, state.numbers
    inverse = r.inverse_rate(numbers, numbers[r.SQUARES]) if numbers[r.LAZY] else 1.0
    set_multiple(vectors[PLAYED], 1.0 / inverse if inverse else 0.0, vectors[MEMORY])
    constrain(state.family, region, vectors[PLAYED])
    numbers[PLAYED_CUMULANT] = cumulant(state.family, vectors[PLAYED], point)


@absorb.register(TiltState)
def _absorb(state: TiltState, region: Region, point: Floats, gradient: Floats) -> bool:
    vectors, numbers, square = state.vectors, state.numbers, squared_size(state.family, gradient)
    inverse, before = r.round_inverse(numbers, square), numbers[PLAYED_CUMULANT]
    set_multiple(vectors[MOVED], 1.0, vectors[PLAYED])
    add_multiple(vectors[MOVED], -1.0 / inverse if inverse else 0.0, gradient)
    after = cumulant(state.family, vectors[MOVED], vectors[MOVED_MEAN])
    if not math.isfinite(after):
        return False
    gap = (after - before) * inverse + dot(gradient, point)
    noise = 1e-15 * (1.0 + abs(before)) * inverse
    if inverse and gap >= 1000.0 * noise:
        gap += noise
    else:  # It has cancelled; convexity bounds it.
        gap = max(dot(gradient, point) - dot(gradient, vectors[MOVED_MEAN]), 0.0)
    if numbers[r.LAZY]:
        add_multiple(vectors[MEMORY], -1.0, gradient)
    else:
        rise = inverse - numbers[r.INVERSE]
        add_multiple(vectors[WEIGHTED], rise, vectors[PLAYED])
        numbers[WEIGHTED_CUMULANT] += rise * before
        set_multiple(vectors[MEMORY], 1.0, vectors[MOVED])
    r.close_round(numbers, square, inverse, gap)
    return True


class Tilt(Engine):
    promise = "keep the prior's cumulant function finite; lower the rate"

    def __init__(self, prior: p.Tilted, rate: r.Rate, lazy: bool, domain: Domain) -> None:
        self.prior, self.rate, self.lazy, self.family = prior, rate, lazy, prior.family(domain)
        self.compiled = isinstance(self.family, p.Family)

    def start(self) -> TiltState:
        numbers = np.zeros(PLAYED_CUMULANT + 1)
        numbers[[r.KIND, r.INVERSE_SCALE, r.LAZY]] = self.rate.kind, 1 / self.rate.scale, self.lazy
        return TiltState(self.family, aligned_zeros((5, self.prior.dim)), numbers)

    def bound(self, state: TiltState, u: Floats) -> float:
        numbers = state.numbers
        if not numbers[r.INVERSE]:
            return 0.0
        cumulants, weighted = numbers[WEIGHTED_CUMULANT], state.vectors[WEIGHTED]
        # Near the prior's mean the terms of the divergence cancel, and a small rate magnifies that.
        terms = len(u) + np.abs(u).sum() if self.prior.own_domain() == Space() else 1.0
        divergence = self.prior.divergence(u) + SLACK * terms
        drift = cumulants - weighted @ u + SLACK * (abs(cumulants) + np.abs(weighted) @ np.abs(u))
        return float(divergence * numbers[r.INVERSE] + drift + numbers[r.GAPS])

    def posterior(self, state: TiltState, point: Floats | None) -> Posterior:
        assert point is not None
        return self.prior.posterior(state.vectors[PLAYED].copy(), point)
