"""A loss's traits are true of its values, and they are all that other packages look at."""

import ast
import math
from pathlib import Path

import numpy as np
import pytest

import hedgerow as hr
from hedgerow import losses
from hedgerow.losses import margins, named_loss
from hedgerow.losses.custom import job_loss

KINDS = {name for name, x in vars(losses).items() if name.isupper() and type(x) is int}
NAMES = [*losses.CATALOGUE, "pinball:0.9", "pinball:0.2"]


def switches(source):
    """Return the lines that name a kind of loss, read `loss.kind`, or build a Loss themselves."""
    lines = set()
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.ImportFrom(module, names) if (module or "").startswith("hedgerow.losses"):
                found = KINDS & {alias.name for alias in names}
            case ast.Attribute(owner, name):
                found = "loss" in ast.unparse(owner).lower() and name in {"kind", *KINDS}
            case _:
                found = isinstance(node, ast.Call) and ast.unparse(node.func) == "Loss"
        if found:
            lines.add(node.lineno)
    return sorted(lines)


def test_no_other_package_switches_on_the_kind_of_a_loss():
    samples = "from hedgerow.losses import SQUARE", "self.loss.kind", "losses.HINGE", "Loss(1)"
    assert switches("\n".join([*samples, "region.kind", "loss.kinked"])) == [1, 2, 3, 4]
    package = Path(hr.__file__).parent
    for path in set(package.rglob("*.py")) - set(package.glob("losses/*.py")):
        assert not switches(path.read_text(encoding="utf-8")), path


@pytest.mark.parametrize("name", NAMES)
def test_traits_are_those_of_the_values(name):
    loss = named_loss(name)
    x, outcome = np.linspace(-30, 30, 601), 1.0 if loss.classifies else 2.0
    if loss.probabilities:
        x, outcome = np.linspace(0.01, 0.99, 99), 1.0
    value = margins.value if loss.classifies else losses.value
    slopes = np.diff([value(loss, forecast, outcome) for forecast in x]) / np.diff(x)
    bends = np.diff(slopes) / np.diff(x)[1:]
    assert loss.kinked == (len(np.unique(slopes.round(9))) == 2)
    assert loss.curvature == pytest.approx(bends[0] if np.ptp(bends) < 1e-6 else 0.0)
    assert loss.level == pytest.approx(-slopes[0] if name.startswith("pinball") else 0.0)
    if (steepest := loss.slope_bound((2.0, 5.0))) < math.inf:
        assert steepest == pytest.approx(np.abs(slopes).max())
    else:
        assert np.abs(slopes).max() > 1
    assert loss.defined_at(np.array([0.0, np.nan, 1.0])).tolist() == [name != "percentage", 0, 1]


@pytest.mark.parametrize("bounds", [None, (0.0, 5.0), (-1.0, 1.0)])
def test_percentage_loss_has_no_slope_bound_near_zero(bounds):
    assert named_loss("percentage").slope_bound(bounds) == math.inf
    assert named_loss("percentage").slope_bound((-8.0, -4.0)) == 0.25


@pytest.mark.parametrize(
    ("value", "gradient", "kinked", "level"),
    [
        (lambda f, y: (f - y) ** 2, lambda f, y: 2 * (f - y), False, 0.0),
        (lambda f, y: 3 * abs(f - y), lambda f, y: 3 * np.sign(f - y), True, 0.0),
        (lambda f, y: max(f - y, 3 * (y - f)), lambda f, y: 1 if f > y else -3, True, 0.75),
    ],
)
def test_a_custom_loss_has_traits_but_claims_nothing_unproven(value, gradient, kinked, level):
    loss = named_loss(job_loss(hr.CustomLoss(value, gradient)))
    assert (loss.kinked, loss.level, loss.curvature) == (kinked, level, 0.0)
    assert loss.slope_bound((1.0, 2.0)) == math.inf
    assert loss.defined_at(np.array([0.0, np.nan])).tolist() == [True, False]
