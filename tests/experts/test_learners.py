import literal
import numpy as np
import pytest
from numpy.testing import assert_allclose

from hedgerow import experts


@pytest.mark.parametrize("name", ["Squint", "SquintC", "SquintL", "Hedge", "MLPoly"])
@pytest.mark.parametrize("k", [2, 11])
def test_learner_equals_its_literal_twin_and_keeps_its_bound(name, k):
    rng = np.random.default_rng(k)
    losses, prior = rng.random((200, k)) * rng.uniform(0.5, 1, k), rng.uniform(0.2, 1, k)
    learner = getattr(experts, name)(k, prior)
    assert_allclose(
        learner.run(losses).weights, getattr(literal, name)(prior).run(losses), atol=1e-10
    )
    assert (learner.regret <= learner.regret_bound()).all()
    assert learner.potential() <= 1e-10
