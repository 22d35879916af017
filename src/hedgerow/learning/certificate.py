"""The certificate of a run: play it again from its starting state, beside a comparator."""

import math
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from hedgerow.errors import InputError, suggestion
from hedgerow.learning.batches import InputBatch
from hedgerow.learning.model import Certifier
from hedgerow.learning.rows import RowsToScore, linear_scores
from hedgerow.learning.state import LearnerState, weighted_sum
from hedgerow.numerics.arrays import Floats

_ROUNDING = 1e-12  # Some bounds can be met exactly, and long sums are off by about this share.


class Certificate(NamedTuple):
    """`regret` is the run's total loss minus the comparator's, and is at most `bound`."""

    regret: float
    bound: float  # The sum of the next three.
    theorem: float
    delay_term: float  # What stale predictions cost.
    guard_term: float  # What the steps that the theorem does not cover cost.
    comparator_loss: float
    no_guarantee: str | None  # Why the bound is infinite, if it is.


def _row(given: Any, names: list[str]) -> Floats:
    if isinstance(given, Mapping):
        for name in set(map(str, given)) - set(names):
            raise InputError(f"there is no feature {name!r}; {suggestion(name, names)}")
        named = {str(name): number for name, number in given.items()}
        given = [named.get(name, 0.0) for name in names]
    return np.asarray(given, np.float64)


def comparator_table(state: LearnerState, coefficients: Any, intercept: Any) -> Floats:
    """Return a user's comparator in the shape of `LearnerState.linear_form`."""
    names, labels = state.features.names(), sorted(state.targets.classes)
    n_models = len(state.models)
    try:
        if n_models == 1:
            coefficients = [coefficients]
        elif isinstance(coefficients, Mapping):
            coefficients = [coefficients[label] for label in labels]
        if n_models > 1 and isinstance(intercept, Mapping):
            intercept = [intercept[label] for label in labels]
        rows = np.array([_row(row, names) for row in coefficients])
        table = np.column_stack([np.broadcast_to(np.asarray(intercept, float), n_models), rows])
    except InputError:
        raise
    except (TypeError, ValueError, KeyError):
        table = np.zeros(0)
    if table.shape != (n_models, len(names) + 1) or not np.isfinite(table).all():
        each = f" for each of {n_models} classes" if n_models > 1 else ""
        raise InputError(f"a comparator needs {len(names)} finite coefficients{each}")
    return table


def certify(
    before: LearnerState,
    after: LearnerState,
    batches: Iterable[InputBatch],
    delay: int,
    table: Floats,
    loss: float,
) -> Certificate:
    """Bound the regret to the coefficients `table` of the run that led from `before` to `after`.

    `loss` is the total that the run had; the replay must arrive at it again.
    """
    state, comparators = before.copy(), after.models_form(table)
    certifiers: dict[int, Certifier] = {}
    changed = InputError("the data have changed since the run, so it cannot be certified")

    def player(number: int, work: RowsToScore) -> None:
        if number >= len(after.models) or state.features.width > after.features.width:
            raise changed
        if number not in certifiers:
            final = after.models[number]
            padded = np.pad(comparators[number], (0, final.size - len(comparators[number])))
            certifiers[number] = state.models[number].certifier(padded, final)
        certifiers[number].play(work)

    ours = theirs = undelayed_regret = 0.0
    for batch in batches:
        part, rows, undelayed = state.advance(state.read(batch), delay, player)
        rival = after.targets.losses(
            np.array([linear_scores(rows, u) for u in comparators]), part.codes
        )
        learned = undelayed.shape[1]
        ours += part.total(part.losses())
        theirs += part.total(rival[part.first :])
        undelayed_losses = part.before.losses(undelayed, part.codes[:learned])
        undelayed_regret += weighted_sum(undelayed_losses - rival[:learned], part.weights[:learned])
    if not math.isclose(ours, loss, rel_tol=1e-9):
        raise changed
    proofs = [certifier.proof() for certifier in certifiers.values()]
    regret, theorem = ours - theirs, float(sum(proof.theorem for proof in proofs))
    if before.nonlinear and state.nonlinear:
        theorem += state.nonlinear.most_lag_since(before.nonlinear)
    theorem += _ROUNDING * (ours + theirs + abs(theorem))
    delay_term = max(regret - undelayed_regret, 0.0) if delay or before.pending.rows.size else 0.0
    # Several classes are learned apart, and then scored together.
    apart = sum(certifier.regret for certifier in certifiers.values())
    joining = undelayed_regret - apart if len(certifiers) > 1 else 0.0
    guard_term = max(sum(proof.guard for proof in proofs) + joining, 0.0)
    reason = next((proof.no_guarantee for proof in proofs if proof.no_guarantee), None)
    bound = theorem + delay_term + guard_term
    return Certificate(regret, bound, theorem, delay_term, guard_term, theirs, reason)
