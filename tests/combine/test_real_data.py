"""The real tasks in ../shared/data, and parity with opera."""

import numpy as np
import pytest
from accuracy import REFERENCE, first_of, tasks

import hedgerow as hr


@pytest.fixture(scope="module")
def real_tasks(shared):
    found = list(tasks(shared / "data" / "combine"))
    assert len(found) >= 15
    return found


def test_mlpoly_and_the_plain_mean_reproduce_operas_losses(real_tasks):
    for path, options, scores in real_tasks:
        losses = hr.combine(path, method="mlpoly", **options).losses
        tolerance = 1e-6 if path.name.startswith("load_france") else 2e-3
        assert losses["combined"] == pytest.approx(first_of(REFERENCE, scores), rel=tolerance), path
        assert losses["mean"] == pytest.approx(scores["mean"], rel=1e-6), path


@pytest.mark.parametrize("method", ["auto", "squint", "hedge", "mlpoly"])
def test_certificates_are_finite_and_hold(real_tasks, method):
    for path, options, _ in real_tasks:
        certificate = hr.combine(path, method=method, **options).certificate
        assert np.isfinite(certificate["bound"].to_numpy()).all(), path
        assert (certificate["regret"] <= certificate["bound"]).all(), path
