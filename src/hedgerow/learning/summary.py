"""A run of `learn` in a few lines of text."""

from typing import TYPE_CHECKING

from hedgerow.errors import listed
from hedgerow.learning.features import CATEGORY, TIME
from hedgerow.learning.state import LearnerState

if TYPE_CHECKING:
    from hedgerow.learning.result import LearnResult

_MOST_COEFFICIENTS = 20


def setting_lines(result: "LearnResult", state: LearnerState) -> list[str]:
    features = state.features
    width = features.width - features.unused_first
    lines = [
        f"{result.n_rows:,} rows, {width:,} features; {result.loss} loss, method {result.method}."
    ]
    if result.classes:
        lines.append(f"Classes: {listed(result.classes)}.")
    for kind, title in ((CATEGORY, "Read as categories"), (TIME, "Dates and times, not used")):
        if names := [name for name, own in features.kinds.items() if own == kind]:
            lines.append(f"{title}: {listed(names)}.")
    hidden = f" but the latest {result.delay:,}" if result.delay else ""
    lines.append(f"Each row was predicted from the targets of all earlier rows{hidden}.")
    if result.n_targets < result.n_rows:
        lines.append(
            f"{result.n_rows - result.n_targets:,} rows had no target, and were only predicted."
        )
    return lines


def _coefficients(result: "LearnResult", state: LearnerState) -> list[str]:
    if len(state.models) > 1 or state.features.width > _MOST_COEFFICIENTS:
        return []
    entries = [("(intercept)", result.intercept), *result.coefficients.items()]
    width = max(len(name) for name, _ in entries)
    return ["", "Final coefficients", *(f"  {name:{width}}  {x:12.5g}" for name, x in entries)]


def describe(result: "LearnResult", state: LearnerState) -> str:
    lines = setting_lines(result, state)
    if result.n_targets:
        certificate = result.certificate
        lines += [
            "",
            "Mean loss",
            f"  predictions         {result.mean_loss:12.6g}",
            f"  running mean        {result.baseline_loss:12.6g}",
            f"  final coefficients  {certificate.comparator_loss / result.n_targets:12.6g}"
            "  (in hindsight)",
            "",
            f"Regret against the final coefficients: {certificate.regret:.6g}",
            f"No guarantee: {certificate.no_guarantee}."
            if certificate.no_guarantee
            else f"Bound: {certificate.bound:.6g} = theorem {certificate.theorem:.6g}"
            f" + delay {certificate.delay_term:.6g} + guard {certificate.guard_term:.6g}",
        ]
        if not certificate.no_guarantee and certificate.bound > result.mean_loss * result.n_targets:
            lines.append("That bound is above the trivial one, the run's whole loss.")
    return "\n".join(lines + _coefficients(result, state))
