"""Component iProd and Component Squint (Koolen and van Erven, 2015), for sets and for paths.

The learner plays a point u in the hull of the concepts, and pays <u, loss>. For each rate, each of
the K components runs the reduction on two experts, "in" and "out", whose regrets are (u - 1) loss
and u loss. The result is projected back into the hull. A rate's wealth is the geometric mean of
its K components' wealths, and u is the mean of the rates' points, weighted by rate times wealth.

    invariant   the mean wealth of the rates is at most 1
    bound       the R at which the mean of exp((eta R - eta^2 V - D) / K) reaches 1

Here D is the binary relative entropy from the comparator to the prior, summed over the components.
The bound is below eta V + (D + K ln n) / eta at each of the n rates.
"""

from abc import abstractmethod
from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from hedgerow.errors import InputError
from hedgerow.experts.checks import check_grid_size, checked_count, checked_within
from hedgerow.experts.comparator import Comparator
from hedgerow.experts.concepts import SINK, SOURCE, Paths, Subsets
from hedgerow.experts.driver import TIE, Scratch, blend, observe, observe_losses
from hedgerow.experts.learner import MOST_EXPERTS, ExpertLearner, Seed, tracks
from hedgerow.experts.projection import envelope, finite_odds, project, run_ends
from hedgerow.experts.protocol import Feedback, learn, weigh
from hedgerow.experts.surrogates import (
    HORIZON,
    SURROGATES,
    factor,
    halving_rates,
    largest_regret,
    rate_prior_for,
)
from hedgerow.losses import Loss
from hedgerow.numerics.arrays import Floats, Ints
from hedgerow.numerics.lanes import WIDTH, blocks, lane_max, lane_sum, spread
from hedgerow.numerics.rank_one import padded
from hedgerow.numerics.reductions import dot, largest_awake
from hedgerow.numerics.special import exp, log

_MARGIN = 1e-12  # How near to 0 or 1 a prior probability may be.
_LARGEST_BAND = 10**8
_FACTORS_PER_LOGARITHM = 512  # Each is within [0.47, 1.5], so their product stays in range.


class ComponentState(NamedTuple):
    odds: Floats  # (edges, rates); projected when the weights are next needed
    log_wealth: Floats  # (rates,)
    loss: Floats  # (components,)
    variance_in: Floats  # What a component adds to V if the comparator has it,
    variance_out: Floats  # and if not.
    paid: Floats
    surrogate: Floats  # From here on: constants and work space.
    rates: Floats
    component: Floats  # These five are a `Network`.
    tail: Floats
    head: Floats
    supply: Floats
    fixed: Floats
    reach: Floats  # The used length of each row of `band`.
    run_end: Floats
    point: Floats  # (edges, rates)
    stake: Floats  # (rates,)
    shortfall: Floats  # (nodes, rates)
    band: Floats  # (nodes, bandwidth, rates and some padding)


observe.register(ComponentState)(observe_losses)


@blend.register(ComponentState)
def _blend(
    state: ComponentState, loss: Loss, awake_prior: Floats, advice: Floats, scratch: Scratch
) -> float:
    total, size = spread(0.0), spread(0.0)
    for k in blocks(len(scratch.masses)):
        part = scratch.masses[k] * advice[0][k]
        total, size = total + part, size + abs(part)
    scratch.forecast[0], scratch.rounding[0] = lane_sum(total), TIE * lane_sum(size)
    return 1.0


@weigh.register(ComponentState)
def _weigh(state: ComponentState, prior: Floats, weights: Floats) -> None:
    richest, total = largest_awake(state.log_wealth, state.rates), spread(0.0)
    for i in blocks(len(state.rates)):
        project(state, i)
        state.stake[i] = state.rates[i] * exp(state.log_wealth[i] - richest)
        total += state.stake[i]
    unit = 1.0 / lane_sum(total)
    for k in blocks(len(weights)):
        weights[k] = state.fixed[k]
    for e in range(len(state.component)):
        weights[int(state.component[e])] = min(dot(state.stake, state.point[e]) * unit, 1.0)


@learn.register(ComponentState)
def _learn(state: ComponentState, feedback: Feedback) -> None:
    state.paid[0] -= dot(feedback.weights, feedback.regret)
    for k in blocks(len(state.loss)):
        loss, usage = -feedback.regret[k], feedback.weights[k]
        state.loss[k] += loss
        state.variance_in[k] += ((usage - 1.0) * loss) * ((usage - 1.0) * loss)
        state.variance_out[k] += (usage * loss) * (usage * loss)
    n_edges, surrogate = len(state.component), state.surrogate[0]
    for i in blocks(len(state.rates)):
        rate = state.rates[i]
        reach = lane_max(rate)
        for first in range(0, n_edges, _FACTORS_PER_LOGARITHM):
            growth = spread(1.0)
            for e in range(first, min(first + _FACTORS_PER_LOGARITHM, n_edges)):
                component = int(state.component[e])
                loss, usage = -feedback.regret[component], feedback.weights[component]
                if_in = factor(surrogate, rate * ((usage - 1.0) * loss), 0.0, reach)
                if_out = factor(surrogate, rate * (usage * loss), 0.0, reach)
                growth = growth * (if_out + state.point[e][i] * (if_in - if_out))
                state.odds[e][i] = finite_odds(state.odds[e][i] * if_in / if_out)
            state.log_wealth[i] += log(growth) / n_edges


class ComponentLearner(ExpertLearner[ComponentState]):
    """Chooses `size` of `n_experts` components in each round, for losses in [-1, 1].

    `predict()` gives each component's probability of being chosen, and `sample()` draws a choice.
    `prior` holds one such probability per component, by default that of a uniform choice. For
    paths, see `on_paths`. `regret` and `regret_bound()` are single numbers, against `leader()`.
    """

    loss_range = (-1.0, 1.0)
    no_sleep = "its components are parts of one choice, not rivals"
    no_combine = "it chooses sets or paths, not a mix of forecasts"
    unsaved = ComponentState._fields[ComponentState._fields.index("surrogate") :]

    @property
    @abstractmethod
    def surrogate(self) -> str: ...

    def __init__(
        self,
        n_experts: int,
        prior: ArrayLike | None = None,
        size: int = 1,
        edges: ArrayLike | None = None,
        horizon: int = HORIZON,
    ) -> None:
        n = checked_count(n_experts, "n_experts", MOST_EXPERTS)
        rates = halving_rates(horizon)
        check_grid_size(len(rates), n)
        if edges is not None and size != 1:
            raise InputError("give `size` for sets or `edges` for paths, not both")
        self.concepts = Subsets(n, size) if edges is None else Paths(n, edges)
        usage = self.concepts.centre if prior is None else checked_within(prior, n, "prior", (0, 1))
        usage = usage[self.concepts.network.component]
        if prior is not None and not ((usage > 0) & (usage < 1)).all():
            raise InputError("prior must be strictly between 0 and 1 where there is a choice")
        self._usage = np.clip(usage, _MARGIN, 1 - _MARGIN)
        self.grid = rate_prior_for(self.surrogate, rates, np.full(len(rates), 1 / len(rates)))
        super().__init__(n)

    @classmethod
    def on_paths(
        cls,
        edges: Iterable[tuple[Hashable, Hashable]],
        source: Hashable,
        sink: Hashable,
        prior: ArrayLike | None = None,
        horizon: int = HORIZON,
    ) -> Self:
        """Choose a path through an acyclic graph. The components are its (from, to) `edges`."""
        if source == sink:
            raise InputError("the source and the sink must differ")
        number = {source: SOURCE, sink: SINK}
        try:
            pairs = [[number.setdefault(end, len(number)) for end in (a, b)] for a, b in edges]
        except (TypeError, ValueError):
            raise InputError("edges must be (from, to) pairs of nodes") from None
        if not pairs:
            raise InputError("the graph has no edges")
        return cls(len(pairs), prior, edges=pairs, horizon=horizon)

    def start(self, n_tracks: int, n_experts: int) -> ComponentState:
        network, rates = self.concepts.network, self.grid.rates
        n_nodes, n_rates = len(network.supply), len(rates)
        reach = envelope(network.tail, network.head, n_nodes)
        width = reach.max()
        if n_nodes * width * n_rates > _LARGEST_BAND:
            raise InputError(
                f"the graph is too large: {n_nodes:,} nodes, with edges that span {width:,} of"
                f" them; the product may be at most {_LARGEST_BAND // n_rates:,}"
            )
        odds = np.outer(self._usage / (1 - self._usage), np.ones(n_rates))
        sums = map(np.zeros, (n_rates, n_experts, n_experts, n_experts, 1))
        # A stride of an even number of cache lines would leave half of the cache unused.
        band = np.zeros((n_nodes, width, padded(n_rates) | WIDTH))
        work = *(np.zeros((*shape, n_rates)) for shape in ([len(odds)], [], [n_nodes])), band
        layout = *network, reach, run_ends(network.tail, network.head)
        kind = SURROGATES.index(self.surrogate)
        return ComponentState(*tracks(n_tracks, odds, *sums, kind, rates, *layout, *work))

    def bound(self, state: ComponentState, comparator: Comparator) -> Floats:
        assert comparator.distribution is not None
        point, n = comparator.distribution[:, None], len(self._usage)
        variance = state.variance_in @ point + state.variance_out @ (1 - point)
        return n * largest_regret(self.grid, variance / max(n, 1), 0.0, comparator.kl / max(n, 1))

    def potential_of(self, state: ComponentState, prior: Floats) -> Floats:
        return np.exp(state.log_wealth) @ self.grid.masses - 1

    def leader(self) -> Ints:
        """Return the components of the set or path with the least loss so far."""
        return self.concepts.best(self._state.loss[0])

    def sample(self, rng: Seed = None, awake: ArrayLike | None = None) -> Ints:
        """Draw the components of one set, or of one path in order, with mean `predict()`."""
        return self.concepts.draw(self.predict(awake), np.random.default_rng(rng))

    def _point(self, comparator: ArrayLike | None) -> Floats:
        if comparator is None:
            return np.bincount(self.leader(), minlength=self.n_experts).astype(float)
        point = checked_within(comparator, self.n_experts, "comparator", (0.0, 1 + _MARGIN))
        if not self.concepts.contains(point):
            raise InputError(
                "comparator must be the 0/1 vector of a set or path, or a mean of such"
            )
        return np.minimum(point, 1.0)

    @property
    def regret(self) -> float:
        """Our total loss minus that of `leader()`."""
        return self.regret_against(None)

    def regret_against(self, comparator: ArrayLike | None) -> float:
        """Return the regret against a set or path given as 0s and 1s, or a mean of such."""
        return float(self._state.paid[0, 0] - self._point(comparator) @ self._state.loss[0])

    def regret_bound(self, comparator: ArrayLike | None = None) -> Any:
        """Bound `regret_against(comparator)` for this very run; by default, `regret`."""
        point = self._point(comparator)
        chosen = point[self.concepts.network.component]
        ours, prior = np.append(chosen, 1 - chosen), np.append(self._usage, 1 - self._usage)
        kl = np.full((1, 1), max(ours @ np.log(np.maximum(ours, 1e-300) / prior), 0.0))
        rival = Comparator(self.prior[None], np.ones(1), kl, np.full((1, 1), np.inf), point)
        return float(self.bound(self._state, rival)[0, 0] + self._rounding)


class ComponentIProd(ComponentLearner):
    """The component learner with iProd's factor. `potential()` is the mean wealth minus 1.

    >>> learner = ComponentIProd(4, size=2)
    >>> run = learner.run([[0, 1, 0, 1]] * 100)
    >>> learner.predict().round(1), learner.leader()
    (array([1., 0., 1., 0.]), array([0, 2]))
    """

    surrogate = "iprod"


class ComponentSquint(ComponentLearner):
    """The component learner with Squint's factor. `potential()` is the mean wealth minus 1.

    >>> roads = [("home", "bridge"), ("bridge", "work"), ("home", "work")]
    >>> learner = ComponentSquint.on_paths(roads, source="home", sink="work")
    >>> run = learner.run([[0.1, 0.2, 0.9]] * 500)
    >>> learner.predict().round(1)
    array([1., 1., 0.])
    """

    surrogate = "squint"
