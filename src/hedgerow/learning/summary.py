"""A run of `learn` in a few lines of text."""

from typing import TYPE_CHECKING

from hedgerow.errors import listed
from hedgerow.learning.kinds import CALENDAR, CATEGORY, TEXT, TIME, WORDS
from hedgerow.learning.levels import WORD
from hedgerow.learning.state import LearnerState

if TYPE_CHECKING:
    from hedgerow.learning.result import LearnResult

_MOST_COEFFICIENTS, _MOST_IMPORTANCES = 20, 8
_READINGS = {
    CATEGORY: "Read as categories",
    WORDS: "Read as words",
    CALENDAR: "Read as hour, weekday and month",
    TIME: "Dates and times, not used",
}


def setting_lines(result: "LearnResult", state: LearnerState) -> list[str]:
    features = state.features
    width = features.width - features.unused_first
    lines = [
        f"{result.n_rows:,} rows, {width:,} features; {result.loss} loss, method {result.method}."
    ]
    if result.classes:
        lines.append(f"Classes: {listed(result.classes)}.")
    if result.positive_class is not None:
        said = "probability" if state.targets.loss.log_odds else "score"
        lines.append(f"A prediction is the {said} of {result.positive_class!r}.")
    kinds = {
        name: kind if kind != TEXT else WORDS if (name, WORD) in features.firsts else CATEGORY
        for name, kind in features.kinds.items()
    }
    for kind, title in _READINGS.items():
        if names := [name for name, own in kinds.items() if own == kind]:
            lines.append(f"{title}: {listed(names)}.")
    hidden = f" but the latest {result.delay:,}" if result.delay else ""
    lines.append(f"Each row was predicted from the targets of all earlier rows{hidden}.")
    if result.is_sorted:
        lines.append(
            "The targets move one way only. If the table was sorted by them, the loss flatters the"
            " model: shuffle the rows."
        )
    if result.n_targets < result.n_rows:
        lines.append(
            f"{result.n_rows - result.n_targets:,} rows had no target, and were only predicted."
        )
    return lines


def _importances(result: "LearnResult") -> list[str]:
    entries = [entry for entry in result.importances.items() if entry[1]][:_MOST_IMPORTANCES]
    if not entries:
        return []
    width = max(len(name) for name, _ in entries)
    title = "Columns that matter: the rise in loss if shuffled, over the running mean's loss"
    return ["", title, *(f"  {name:{width}}  {rise:12.3f}" for name, rise in entries)]


def _coefficients(result: "LearnResult", state: LearnerState) -> list[str]:
    if len(state.models) > 1 or state.features.width > _MOST_COEFFICIENTS:
        return []
    entries = [("(intercept)", result.intercept), *result.coefficients.items()]
    width = max(len(name) for name, _ in entries)
    return [
        "",
        "Final coefficients" + " of the linear member" * bool(state.nonlinear),
        *(f"  {name:{width}}  {x:12.5g}" for name, x in entries),
    ]


def describe(result: "LearnResult", state: LearnerState) -> str:
    lines = setting_lines(result, state)
    if result.n_targets:
        certificate = result.certificate
        lines += [
            "",
            "Mean loss",
            f"  predictions         {result.mean_loss:12.6g}",
            f"  running mean        {result.baseline_loss:12.6g}",
            f"  final coefficients  {result.mean_of(certificate.comparator_loss):12.6g}"
            "  (in hindsight)",
            "",
            f"Regret against the final coefficients: {certificate.regret:.6g}",
            f"No guarantee: {certificate.no_guarantee}."
            if certificate.no_guarantee
            else f"Bound: {certificate.bound:.6g} = theorem {certificate.theorem:.6g}"
            f" + delay {certificate.delay_term:.6g} + guard {certificate.guard_term:.6g}",
        ]
        if not certificate.no_guarantee and result.mean_of(certificate.bound) > result.mean_loss:
            lines.append("That bound is above the trivial one, the run's whole loss.")
    return "\n".join(lines + _importances(result) + _coefficients(result, state))
