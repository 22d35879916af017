"""A state that would not fit in memory is refused before it is made."""

import numpy as np
import pytest
from scipy import sparse

import hedgerow as hr
from hedgerow.tables import limits


@pytest.fixture(autouse=True)
def little_memory(monkeypatch):
    monkeypatch.setattr(limits, "memory", lambda: 200 << 20)


def test_too_many_series():
    n, combiner = 100_000, hr.Combiner()
    table = {"series": np.arange(n), "time": np.ones(n), "a": np.full(n, 0.5), "b": np.full(n, 1.5)}
    with pytest.raises(hr.InputError, match=r"100,000 series .* the memory is 0\.2 GB"):
        combiner.run(table)
    assert (
        combiner.run({name: column[:1000] for name, column in table.items()}).counts["forecast"]
        == 1000
    )


def test_too_many_features_for_so_many_classes():
    X, learner = sparse.eye_array(20, 100_000, format="csr"), hr.Learner("logistic")
    with pytest.raises(hr.InputError, match="100,000 features for each of 20 classes need"):
        learner.run(X, np.arange(20))
    assert learner.run(X, np.arange(20) % 2).classes == [0, 1]
