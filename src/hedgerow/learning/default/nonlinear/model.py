"""The non-linear stage as a model: its state, which grows, is copied, and is saved by name."""

from collections.abc import Callable
from copy import copy
from typing import Any, Self

import numpy as np

from hedgerow.learning.default import fallback
from hedgerow.learning.default.nonlinear import forest, lines, members, pairs, recent, rounds
from hedgerow.learning.levels import NUMERIC, ORDINAL
from hedgerow.learning.model import copy_corners
from hedgerow.learning.rows import RowsToScore, Scores
from hedgerow.losses import Loss
from hedgerow.numerics.arrays import Floats, Records
from hedgerow.state import Saved, check_indices, check_within, require, restore

_NAMES = {
    "inputs": [*lines.LASTING_INPUTS, *lines.LATEST_INPUTS],
    "candidates": [*lines.CANDIDATES],
}


class NonlinearModel:
    """Its arrays have a fixed size, but only the parts in use are ever touched, copied or saved."""

    def __init__(self, loss: Loss) -> None:
        self.loss = loss
        self._start(0, self._outputs(1))

    def _outputs(self, n_models: int) -> int:
        return max(n_models, 2) if self.loss.classifies else 1

    def _start(self, width: int, n_outputs: int) -> None:
        self.width, self.n_outputs = width, n_outputs
        self.blend, self.members = rounds.start(n_outputs), members.start(width, n_outputs)
        self.issued: Floats = np.zeros((0, lines.N_LINES, n_outputs))

    def _extent(self) -> dict[str, int]:
        """Return how much of the arrays is in use."""
        group = self.members
        counts, n_levels = group.recent.counts[0], np.count_nonzero(group.recent.forms != NUMERIC)
        forests = group.forest, group.error_forest
        return {
            "rows": min(int(counts.rounds), recent.LENGTH),
            "slots": int(counts.slots),
            "nodes": 1 + max(int(own.sizes.max()) for own in forests),
            "cells": pairs.CELLS if n_levels > 1 else 1,
        }

    def _learned(self, rows: int, slots: int, nodes: int, cells: int) -> Saved:
        """Return views of the arrays, cut to this extent."""
        blend, group = self.blend, self.members
        kept, size = group.recent, slots + 1
        columns = {
            name: getattr(kept, name)[:slots]
            for name in ("forms", "centres", "sharpness", "fingerprints")
        }
        columns |= {"slot_of": kept.slot_of, "values": kept.values[:slots, :rows]}
        by_name = {
            name: {"nodes": own.nodes[:nodes], "held": own.held[:nodes], "sizes": own.sizes}
            | {"earlier": own.earlier[:rows], "goals": own.goals[:rows], "noise": own.noise}
            for name, own in (("forest", group.forest), ("error forest", group.error_forest))
        }
        means, roots = group.softmax.means[:, :size], group.softmax.roots[:, :size, :size]
        by_name |= {"pairs": {"table": group.pairs.table[:cells]}}
        by_name |= {"softmax": {"means": means, "roots": roots}}
        stacks = {
            name: {"noise": own.noise, "means": own.means, "covariance": own.covariance}
            for name, own in (("stack", blend.stack), ("still stack", blend.still_stack))
        }
        mixture = ("noise", "linear_noise", "lag", "clock", "first_losses", "held_at", "weights")
        return {
            "recent": columns | {"counts": kept.counts, "weights": kept.weights[:rows]},
            "members": by_name,
            "latest": group.latest,
            "stacks": stacks,
            "mixture": {name: getattr(blend, name) for name in mixture},
        }

    def _resize(self, width: int, n_outputs: int) -> None:
        extent, issued = self._extent(), self.issued
        old = self._learned(**extent)
        self._start(width, n_outputs)
        copy_corners(old, self._learned(**extent))
        if issued.shape[1:] == self.issued.shape[1:]:  # What was said of fewer classes is dropped.
            self.issued = issued

    def reserve(self, width: int, n_models: int) -> None:
        """Make room for so many features, and for the classes of so many linear models."""
        if width > self.width or self._outputs(n_models) > self.n_outputs:
            room = max(width, self.width * 5 // 4) if width > self.width else self.width
            self._resize(room, self._outputs(n_models))

    def copy(self) -> Self:
        twin = copy(self)
        twin._resize(self.width, self.n_outputs)
        return twin

    def saved(self) -> Saved:
        extent = self._extent()
        return self._learned(**extent) | {"extent": extent, "issued": self.issued, **_NAMES}

    def restore(self, saved: Saved, n_models: int) -> None:
        """Raise ValueError unless the parts fit together."""
        require(all(saved[name] == own for name, own in _NAMES.items()), "members")
        self._start(len(saved["recent"]["slot_of"]), self._outputs(n_models))
        extent = restore(self._extent(), saved["extent"])
        blank = self._learned(**extent)
        copy_corners(restore(blank, {name: saved[name] for name in blank}), blank)
        self.issued = restore(self.issued, saved["issued"])
        kept = self.members.recent
        counts = kept.counts[0]
        require(0 <= counts.slots <= len(kept.row) and counts.rounds >= 0, "sizes")
        require(0 <= self.blend.held_at[0] <= counts.rounds, "rounds")
        check_within("rounds", self.issued[:, lines.ROUND, 0], 0, counts.rounds + 1)
        check_indices(kept.slot_of, counts.slots + 1)
        check_indices(kept.forms, ORDINAL + 1)
        for own in (self.members.forest, self.members.error_forest):
            check_indices(own.sizes, forest.MOST_NODES)
            for nodes in (own.nodes[: extent["nodes"]], own.held[: extent["nodes"]]):
                check_within("trees", nodes[..., forest.CHILD], 0, forest.MOST_NODES - 2)
                check_within("trees", nodes[..., forest.LATEST], 0, counts.rounds)
                split = nodes[nodes[..., forest.CHILD] != 0]
                check_within("trees", split[:, forest.SLOT], 0, counts.slots - 1)

    def call(
        self, work: RowsToScore, traits: Records, linear: Scores, issued: Floats
    ) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        """Return the kernel that turns the linear scores into the mixture's, and its arguments."""
        return rounds.play, (self.blend, self.members, traits, self.loss, work, linear, issued)

    def most_lag_since(self, before: Self) -> float:
        """Bound what the undelayed scores have lost to the linear default's since then."""
        # Late targets may pay off the lag without a gain in the scores that are certified.
        credit = 0.0 if len(before.issued) else float(before.blend.lag[0].total)
        return fallback.most_lag(self.blend.lag[0]) - credit
