"""The linear default as a model: its members' states grow, are saved by name, and certified."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np

from hedgerow.learning.default import fallback, gaussians, members, mixture, theorem
from hedgerow.learning.default.kalman import Kalman, KalmanGroup
from hedgerow.learning.default.member import MemberChain
from hedgerow.learning.model import Certifier, Model, Proof, copy_corners
from hedgerow.learning.rows import RowsToScore
from hedgerow.losses import Loss
from hedgerow.numerics.arrays import Floats
from hedgerow.numerics.jit import kernel_for
from hedgerow.numerics.lanes import WIDTH
from hedgerow.state import Saved, check_indices, check_within, require, restore

_ROUNDING = 1e-15


class DefaultModel(Model):
    """The Kalman filters come first, in groups that fill a register, and then the other members."""

    has_still = True

    def __init__(self, loss: Loss) -> None:
        listed = members.FOR_CLASSES if loss.classifies else members.FOR_NUMBERS
        self.filters = {name: own for name, own in listed.items() if isinstance(own, Kalman)}
        self.starts = {name: own for name, own in listed.items() if not isinstance(own, Kalman)}
        self.loss = loss
        self._start(1, 1)
        self.issued = np.zeros((0, mixture.ISSUED_ADVICE + len(self.mixture.advice)))
        self.bytes_per_feature = 8 * (2 * WIDTH + 8) * len(self.groups)

    def _start(self, size: int, head: int) -> None:
        """Begin anew, with room for `size` coefficients, of which `head` have a full covariance."""
        settings = [*self.filters.values()]
        self.size, self.mixture = size, mixture.start(len(settings) + len(self.starts))
        self.others = {name: start(size) for name, start in self.starts.items()}
        self.groups = [
            gaussians.start(settings[first : first + WIDTH], size, head)
            for first in range(0, len(settings), WIDTH)
        ]

    def _resize(self, size: int) -> None:
        old = self.mixture, self.groups, self.others
        self._start(size, gaussians.head_room(self.groups[0], size, self.mixture.noise[0].rounds))
        copy_corners(old, (self.mixture, self.groups, self.others))

    def reserve(self, size: int) -> None:
        if size > self.size:
            self._resize(max(size, self.size * 5 // 4))

    def saved(self) -> Saved:
        states = {
            name: gaussians.of_lane(self.groups[i // WIDTH], i % WIDTH)
            for i, name in enumerate(self.filters)
        }
        still, by_name = self.mixture.still, {}
        for i, (name, state) in enumerate((states | self.others).items()):
            own, issued = slice(i, i + 1), self.issued[:, mixture.ISSUED_ADVICE + i]
            standing = {key: getattr(still, key)[own] for key in ("weights", "evidence", "losses")}
            by_name[name] = {"weight": self.mixture.weights[own], "state": state}
            by_name[name] |= {"still": standing, "issued": issued}
        common, noise, lag = gaussians.common(self.groups[0]), self.mixture.noise, self.mixture.lag
        clocks = {"still": still.clock, "issued_at": self.issued[:, mixture.ISSUED_AT]}
        clocks["first_losses"] = self.mixture.first_losses
        return {"noise": noise, "lag": lag, "common": common, "members": by_name, **clocks}

    def restore(self, saved: Saved) -> None:
        counts = restore(self.groups[0].counts, saved["common"]["counts"])
        size, head, centred = len(saved["common"]["scales"]), counts[0].head, counts[0].centred
        require(1 <= head <= min(size, counts[0].room) and 1 <= centred <= size, "sizes")
        require(counts[0].room <= gaussians.MOST_DENSE_HEAD, "sizes")
        require(centred <= head or (head == 1 and counts[0].closed), "sizes")
        require(next(iter(self.filters)) in saved["members"], "members")
        self._start(size, head)
        for group in self.groups:
            group.counts[:] = counts
        still = self.mixture.still
        self.mixture.weights[:] = still.weights[:] = 0.0  # A newcomer has no say until it is tried.
        self.issued = np.zeros((len(saved["issued_at"]), self.issued.shape[1]))
        blank = self.saved()
        blank["members"] = {k: own for k, own in blank["members"].items() if k in saved["members"]}
        copy_corners(restore(blank, saved), blank)
        check_within(
            "rounds", self.issued[:, mixture.ISSUED_AT], 0, self.mixture.noise[0].rounds + 1
        )
        first, names = self.groups[0], [*self.filters]
        check_indices(first.head, size)
        slots = np.zeros(size)
        slots[first.head] = np.arange(head)
        require(len(set(first.head)) == head and not first.head[0], "features")
        require(np.array_equal(slots, first.scales[:, gaussians.SLOT]), "features")
        known = [name in saved["members"] for name in (*names, *self.starts)]
        advice = self.issued[:, mixture.ISSUED_ADVICE :]
        for i in range(len(still.weights)):
            if i >= len(known) or not known[i]:  # It is taken to have done as the first did.
                advice[:, i], still.losses[i] = advice[:, 0], still.losses[0]
                still.evidence[i] = still.evidence[0]
        for group in self.groups[1:]:
            copy_corners(gaussians.common(first), gaussians.common(group))
        for i in range(WIDTH * len(self.groups)):
            if i >= len(names) or names[i] not in saved["members"]:
                gaussians.start_late(self.groups[i // WIDTH], i % WIDTH, first.means[0, 0])
        self._resize(size)

    def call(
        self, work: RowsToScore, trace: theorem.ProofTrace = theorem.NO_TRACE
    ) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        states = [KalmanGroup(self.groups[0], trace), *map(KalmanGroup, self.groups[1:])]
        n_scores = [min(len(self.filters) - WIDTH * i, WIDTH) for i in range(len(states))]
        states, n_scores = [*states, *self.others.values()], n_scores + [1] * len(self.others)
        chain: Any = states[-1]
        for i in reversed(range(len(states) - 1)):
            chain = MemberChain(states[i], n_scores[i], chain)
        return kernel_for(mixture.play, states[-1]), (self.mixture, chain, self.loss, work)

    def coefficients(self) -> Floats:
        """Return the filters' mean under the weights for a model that stands still."""
        first, weights = self.groups[0], np.zeros((len(self.groups), WIDTH))
        weights.flat[: len(self.filters)] = self.mixture.still.weights[: len(self.filters)]
        if not weights.any():
            mean = first.means[:, 0].copy()
        else:
            pairs = zip(self.groups, weights / weights.sum(), strict=True)
            mean = np.sum([group.means @ shares for group, shares in pairs], axis=0)
        mean[0] -= first.origin @ mean
        return mean

    def certifier(self, comparator: Floats, final: Self) -> Certifier:
        return _DefaultCertifier(self, comparator)


class _DefaultCertifier(Certifier):
    def __init__(self, model: DefaultModel, comparator: Floats) -> None:
        super().__init__(model.loss, comparator)
        self.model, self.trace = model, theorem.start_trace(model.groups[0], comparator)
        # Late targets may pay off the lag without a gain in the scores that are certified.
        self.theorem = 0.0 if len(model.issued) else -float(model.mixture.lag[0].total)
        self.guard = 0.0

    def replay(self, work: RowsToScore, targets: Floats, rival: Floats) -> None:
        steps = np.zeros(len(targets), theorem.STEP)
        self.trace.terms[0].n_steps = 0
        kernel, arguments = self.model.call(work, self.trace._replace(steps=steps))
        kernel(*arguments)
        proven, guard = theorem.row_terms(self.loss, steps, targets, rival)
        self.theorem, self.guard = self.theorem + proven, self.guard + guard

    def proof(self) -> Proof:
        rest = self.trace.terms[0].potential_cost + fallback.most_lag(self.model.mixture.lag[0])
        rest += _ROUNDING * self.trace.terms[0].magnitude
        return Proof(self.theorem + float(rest), self.guard)
