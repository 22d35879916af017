"""What the regressions of the base forecast's error have in common.

The inputs are the features, then each expert's deviation from the base. An expert gets a column
when first scored. The cost is quadratic, so once there are more experts than columns, the features
alone remain. Rows are divided by the typical error and reweighted to mimic the user's loss.
"""

import math

from hedgerow.combining.default.history import N_FEATURES
from hedgerow.combining.default.member import InputColumns, Row, correct_base
from hedgerow.experts.driver import Scratch
from hedgerow.losses import Loss
from hedgerow.numerics.arrays import Floats
from hedgerow.numerics.jit import inline
from hedgerow.numerics.reductions import dot

EXPERT_COLUMNS = 18
_LEVERAGE = 70.0  # A row whose inputs have a larger squared norm counts for less.
_NEWTON = 1.6  # About one over the errors' density at their median, in typical errors.
_KINK = 0.5  # Within this many typical errors, a kinked loss is taken to be quadratic.


def most_inputs(n_experts: int) -> int:
    return N_FEATURES + min(n_experts, EXPERT_COLUMNS)


@inline
def gather(row: Row, columns: InputColumns, inputs: Floats) -> None:
    """Write the row's `columns.n_inputs` inputs."""
    advice, (column, n_inputs) = row.advice[0], columns
    for i in range(n_inputs):
        inputs[i] = row.features[i] if i < N_FEATURES else 0.0
    if n_inputs > N_FEATURES:
        for expert in range(len(advice)):
            if 0 < column[expert] < n_inputs and advice[expert] == advice[expert]:
                inputs[int(column[expert])] = advice[expert] - row.base[0]


@inline
def regress(row: Row, columns: InputColumns, coefficients: Floats, scratch: Scratch) -> float:
    """Do the work of `forecast` for a regression, and leave its inputs in `scratch.regret`."""
    inputs = scratch.regret[: columns.n_inputs]
    gather(row, columns, inputs)
    share = correct_base(row, dot(inputs, coefficients[: len(inputs)]), scratch)
    if share and row.wants_weights:  # The weights that the fit amounts to; they sum to 1.
        advice, column, moved = row.advice[0], columns.of_expert, 0.0
        for expert in range(len(advice)):
            used = 0 < column[expert] < columns.n_inputs and advice[expert] == advice[expert]
            scratch.masses[expert] = coefficients[int(column[expert])] if used else 0.0
            moved += scratch.masses[expert]
        for expert in range(len(advice)):
            scratch.masses[expert] += (1.0 - moved) * row.base_weights[expert]
    return share


@inline
def quadratic(loss: Loss, inputs: Floats, residual: float, scale: float) -> tuple[float, float]:
    """Return the weight and the residual of a squared error that stands in for a row's loss."""
    weight = 1.0 / max(scale * scale, dot(inputs, inputs) / _LEVERAGE)
    if loss.level:  # Only the sign counts, or the fit would tend to an expectile.
        balance = 4.0 * loss.level * (1.0 - loss.level)
        pull = loss.level - (residual < 0) if residual else 0.0
        return weight * balance, _NEWTON * scale * pull / balance
    if loss.kinked:
        weight /= max(abs(residual) / scale, _KINK)
    return weight, residual


@inline
def solve_ridge(gram: Floats, right_side: Floats, penalty: float, out: Floats) -> None:
    """Solve for `len(out)` unknowns by Cholesky's method. The factor takes the lower triangle."""
    for i in range(len(out)):
        for j in range(i):
            gram[i, j] = (gram[i, j] - dot(gram[i][:j], gram[j][:j])) / gram[j, j]
        row = gram[i][:i]
        gram[i, i] = math.sqrt(max(gram[i, i] - dot(row, row), 0.0) + penalty)
        out[i] = (right_side[i] - dot(row, out[:i])) / gram[i, i]
    for i in range(len(out) - 1, -1, -1):
        out[i] /= gram[i, i]
        for j in range(i):
            out[j] -= gram[i, j] * out[i]
