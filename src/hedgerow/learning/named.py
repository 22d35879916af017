"""Named methods: the learners of `hedgerow.convex`, on the features as they are."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from hedgerow import convex
from hedgerow.convex import newton
from hedgerow.convex.driver import propose
from hedgerow.convex.learner import ConvexLearner, learned_part
from hedgerow.domains import Box, Slab
from hedgerow.errors import InputError
from hedgerow.learning import descents
from hedgerow.learning.model import Certifier, Model, Proof, copy_corners
from hedgerow.learning.rows import RowsToScore, learned_rows, longest_row
from hedgerow.losses import Loss
from hedgerow.losses.margins import row_slopes
from hedgerow.numerics.arrays import Floats, aligned_zeros
from hedgerow.numerics.jit import kernel_for
from hedgerow.numerics.lanes import WIDTH
from hedgerow.numerics.rank_one import padded
from hedgerow.state import Saved, restore

_CLASS_WIDTH = 10.0  # A logistic score this large is all but certain.
_SLAB_GROWTH = 3.0
_MOST_IMPRECISION = 1e-3
_PAGE, _STAGGER = 512, 136  # In numbers.


def _metagrad(dim: int, sigma: float, width: float | None, sketch: int = 0) -> ConvexLearner:
    slab = Slab(width or _CLASS_WIDTH)
    if sketch:
        return convex.MetaGradSketch(dim, int(sketch), sigma, slab)
    return convex.MetaGrad(dim, sigma, slab)


def _coordinates(dim: int, sigma: float) -> ConvexLearner:
    return convex.MetaGradCoordinate(dim, sigma, Box(-3 * sigma, 3 * sigma))


def _diagonal_freegrad(dim: int, endowment: float) -> ConvexLearner:
    return convex.FreeGrad(dim, endowment, diagonal=True)


# How to build each method's learner from a dimension, and its options with their defaults.
METHODS: dict[str, tuple[Callable[..., ConvexLearner], dict[str, Any]]] = {
    "gradientdescent": (convex.GradientDescent, {"rate": None}),
    "adagrad": (convex.AdaGrad, {"rate": 1.0}),
    "cocob": (convex.COCOB, {"gradient_bound": None, "endowment": 1.0}),
    "freegrad": (_diagonal_freegrad, {"endowment": 1.0}),
    "onlineridge": (convex.OnlineRidge, {"penalty": 1.0, "forgetting": 1.0}),
    "vovkazourywarmuth": (convex.VovkAzouryWarmuth, {"penalty": 1.0}),
    "onlinenewtonstep": (
        convex.OnlineNewtonStep,
        {"curvature": 1.0, "penalty": 1.0, "forgetting": 1.0},
    ),
    "metagrad": (_metagrad, {"sigma": 1.0, "width": None}),
    "metagradsketch": (_metagrad, {"sigma": 1.0, "width": None, "sketch": 10}),
    "metagradcoordinate": (_coordinates, {"sigma": 1.0}),
}
SHORT_NAMES = {
    "ogd": "gradientdescent",
    "sgd": "gradientdescent",
    "ridge": "onlineridge",
    "vaw": "vovkazourywarmuth",
    "ons": "onlinenewtonstep",
}


def _staggered(size: int) -> int:
    """Round up so that a table's rows start far apart within a page, and share no cache sets."""
    return padded(size) if size < _PAGE else size + (_STAGGER - size) % _PAGE


class NamedModel(Model):
    """A learner that is separable treats each coordinate by itself, so it is only as wide as a row,
    and the coordinates are kept in `buffers.store`."""

    bytes_per_feature = 8 * 2 * WIDTH  # The store, and the whole learner that gives the bound.

    def __init__(self, loss: Loss, method: str, options: dict[str, Any]) -> None:
        self.loss, self.method, self.options = loss, method, METHODS[method][1] | options
        self.growing = "width" in self.options and not (self.options["width"] or loss.classifies)
        self.learner = self._new_learner(1)
        self.separable = self.learner.state._fields == ("table", "numbers")
        self._build(1)
        squared = isinstance(self.surrogate, convex.SquaredLoss)
        if squared and not loss.curvature:
            raise InputError(f"the method {method!r} is for the square loss only")

    @property
    def surrogate(self) -> Any:
        return getattr(self.learner, "surrogate", convex.Linear())

    def _new_learner(self, size: int) -> ConvexLearner:
        try:
            learner = METHODS[self.method][0](size, **self.options)
        except InputError as error:
            hint = "; 'auto' and 'freegrad' take millions of features" if size > 1 else ""
            raise InputError(f"method {self.method!r}: {error}{hint}") from None
        if isinstance(learner.state, newton.NewtonState):  # The certificate plays the rows again.
            learner.state = learner.state._replace(regrets=np.zeros((0, 0)))
        learner.region.context[0] = 1.0
        if self.growing:
            learner.region.radius[0] = 0.0
        return learner

    def _build(self, size: int) -> None:
        self.learner, self.size = self._new_learner(1 if self.separable else size), size
        store = aligned_zeros((size * self.separable + 1, WIDTH))
        growth = _SLAB_GROWTH * self.growing
        self.buffers = descents.new_buffers(self.learner.dim, np.zeros(1), growth, store)

    def saved(self) -> Saved:
        state, buffers = self.learner.state, self.buffers
        shared = {"played": buffers.played, "radius": self.learner.region.radius}
        if self.separable:
            return {"total": buffers.store[:-1], "numbers": state.numbers, **shared}
        return {"total": buffers.table[descents.TOTAL], "state": learned_part(state), **shared}

    def _resize(self, size: int) -> None:
        old = self.saved()
        self._build(size)
        copy_corners(old, self.saved())

    def reserve(self, size: int) -> None:
        if size > self.size:
            self._resize(max(size, self.size * 5 // 4 * self.separable))

    def restore(self, saved: Saved) -> None:
        self._build(len(saved["total"]))
        copy_corners(restore(self.saved(), saved), self.saved())

    def call(self, work: RowsToScore) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        state, region, buffers = self.learner.state, self.learner.region, self.buffers
        if self.separable:
            room = _staggered(longest_row(work) + 1)
            buffers = descents.new_buffers(room, buffers.played, buffers.growth, buffers.store)
            state = state._replace(table=buffers.table[: len(state.table)])
            region = region._replace(context=aligned_zeros((room,)))
        play = descents.play_touched if self.separable else descents.play_whole
        return kernel_for(play, state), (state, region, buffers, self.loss, work)

    def fault(self, status: int) -> str:
        if status == descents.REFUSED:
            return f"method {self.method!r}: each gradient must {self.learner.promise}"
        return f"method {self.method!r} has diverged; scale the features, or use the method 'auto'"

    def _whole(self) -> ConvexLearner:
        """Return a copy of the learner that holds all its coordinates, and no row."""
        if self.separable:
            whole = self._new_learner(self.size)
            whole.state.numbers[:] = self.learner.state.numbers
            whole.state.table[:] = self.buffers.store[:-1, : len(whole.state.table)].T
        else:
            whole = self.copy().learner
        whole.region.context[:] = 0.0
        return whole

    def coefficients(self) -> Floats:
        learner, point = self._whole(), np.zeros(self.size)
        propose(learner.state, learner.region, point)
        return point

    def imprecision(self) -> float:
        """Return the state's relative error: a covariance loses the digits by which it shrinks."""
        state = self.learner.state
        if not isinstance(state, newton.NewtonState):
            return 0.0
        root = state.curvature.roots[0, :, : self.size] * math.sqrt(self.options["penalty"])
        return 1e-15 / max(float(np.linalg.svd(root, compute_uv=False).min()), 1e-15)

    def bound_and_slack(self, u: Floats) -> tuple[float, float]:
        """Return the regret bound so far, and how far the surrogate regret is below it."""
        u = u[: self.size]
        learner = self._whole()
        bound = learner.regret_bound(u)
        if isinstance(learner.state, newton.NewtonState):
            return bound, newton.distance(learner.state, u)
        total = self.saved()["total"]
        total = total[:, descents.TOTAL] if self.separable else total
        return bound, bound - float(self.buffers.played[0] - total @ u)

    def certifier(self, comparator: Floats, final: "NamedModel") -> "_NamedCertifier":
        return _NamedCertifier(self, comparator, final)


class _NamedCertifier(Certifier):
    def __init__(self, model: NamedModel, comparator: Floats, final: NamedModel) -> None:
        super().__init__(model.loss, comparator)
        self.model, self.surrogate_regret = model, 0.0
        self.theorem = math.inf
        self.no_guarantee: str | None = None
        self.error = final.imprecision()
        if self.error > _MOST_IMPRECISION:
            self.no_guarantee = "the features are too large for floating point; scale them"
            return
        start = model.copy()
        start.reserve(final.size)
        bound, slack = start.bound_and_slack(np.pad(comparator, (0, start.size - len(comparator))))
        self.theorem = (final.bound_and_slack(comparator)[0] + slack) * (1 + self.error) - bound
        if model.options.get("forgetting", 1) < 1:
            self.no_guarantee = "with forgetting, only the discounted regret is bounded"
        elif model.method == "cocob" and not model.options["gradient_bound"]:
            self.no_guarantee = "COCOB has one only with the option gradient_bound"
        elif not math.isfinite(self.theorem):
            self.no_guarantee = "the comparator lies outside the box; raise the option sigma"
        elif "width" in model.options and bound:
            self.no_guarantee = (
                "it cannot be checked that the comparator kept to earlier runs' slabs"
            )

    def replay(self, work: RowsToScore, targets: Floats, rival: Floats) -> None:
        model, width = self.model, float(self.model.learner.region.radius[0])
        kernel, arguments = model.call(work)
        kernel(*arguments)
        if isinstance(model.surrogate, convex.Quadratic):
            scores = work.undelayed[learned_rows(work)]
            linear = row_slopes(self.loss, scores, targets) * (scores - rival)
            self.surrogate_regret += float(
                (linear - model.surrogate.curvature * linear**2 / 2).sum()
            )
        if "width" in model.options:
            widths = np.maximum.accumulate(
                np.append(width, _SLAB_GROWTH * model.growing * abs(targets))
            )
            # While the slab has no width the learner stands at 0, and only the update needs one.
            limits = np.where(widths[:-1] > 0, widths[:-1], widths[1:])
            if ((np.abs(rival) > limits) & (limits > 0)).any():
                self.no_guarantee = "the comparator leaves the slab; raise the option width"

    def proof(self) -> Proof:
        if self.no_guarantee:
            return Proof(math.inf, 0.0, self.no_guarantee)
        # Other surrogates lie under every convex loss; this one may claim curvature that is absent.
        curved = isinstance(self.model.surrogate, convex.Quadratic)
        theorem = self.theorem + self.error * (abs(self.regret) + abs(self.surrogate_regret))
        return Proof(theorem, self.regret - self.surrogate_regret if curved else 0.0)
