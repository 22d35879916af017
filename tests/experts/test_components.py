"""The component learners on sets and on paths, against brute force over all concepts."""

from itertools import combinations

import literal
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from hedgerow import InputError
from hedgerow.experts import ComponentIProd, ComponentSquint

both = pytest.mark.parametrize("kind", [ComponentIProd, ComponentSquint])
DIAMOND = ["sa", "sb", "ab", "ac", "bc", "bt", "ct"]
# Parallel edges, an edge on every path, a dead end, and edges into the source and out of the sink.
AWKWARD = ["sa", "sa", "ab", "bc", "bt", "ct", "cx", "ys", "tz"]


def paths(edges, node="s"):
    if node == "t":
        return [[]]
    return [[e, *rest] for e, (a, b) in enumerate(edges) if a == node for rest in paths(edges, b)]


def random_graph(seed):
    rng, nodes = np.random.default_rng(seed), "sabcdeft"
    edges = [edge for edge in combinations(nodes, 2) if rng.random() < 0.45] + ["sd", "dt"]
    return [edges[i] for i in rng.permutation(len(edges))]


def families(kind):
    for n, size in ((5, 2), (9, 8), (3, 0), (3, 3)):
        yield kind(n, size=size), [list(chosen) for chosen in combinations(range(n), size)]
    for edges in (DIAMOND, AWKWARD, ["sa", "at"], *map(random_graph, range(6))):
        yield kind.on_paths(edges, "s", "t"), paths(edges)


@both
def test_weights_equal_the_literal_twins(kind):
    rng, twin = np.random.default_rng(0), getattr(literal, kind.__name__)
    losses, prior = rng.uniform(-1, 1, (100, 7)), rng.uniform(0.1, 0.9, 7)
    assert_allclose(
        kind(7, prior, size=3).run(losses).weights, twin(prior, 3).run(losses), 0, 1e-10
    )
    incidence = np.array([[(a == v) - (b == v) for a, b in DIAMOND] for v in "sabc"])
    expected = twin(prior, M=incidence, b=np.eye(4)[0], rates=literal.HALVING[:5]).run(losses)
    learner = kind.on_paths(DIAMOND, "s", "t", prior, horizon=1000)
    assert_allclose(learner.run(losses).weights, expected, atol=1e-10)


@both
@pytest.mark.parametrize("adversary", ["random", "easy", "adaptive"])
def test_the_bound_holds_against_every_concept(kind, adversary):
    rng = np.random.default_rng(1)
    for learner, concepts in families(kind):
        n, paid = learner.n_experts, 0
        vectors = np.array([np.isin(np.arange(n), concept) for concept in concepts])
        assert_allclose(learner.predict(), vectors.mean(axis=0), atol=1e-11)
        total, bias = np.zeros(n), rng.uniform(-0.9, 0.9, n)
        for _ in range(600):
            usage = learner.predict()
            loss = {"random": rng.uniform(-1, 1, n), "easy": bias}.get(
                adversary, np.sign(usage - 0.5)
            )
            learner.update(loss)
            paid, total = paid + usage @ loss, total + loss
        assert learner.concepts.contains(usage)
        assert learner.potential() <= 1e-9
        assert learner.regret == pytest.approx(paid - (vectors @ total).min(), abs=1e-9)
        assert learner.regret <= learner.regret_bound() + 1e-9
        for v in [*vectors, vectors.mean(axis=0)]:
            assert learner.regret_against(v) == pytest.approx(paid - v @ total, abs=1e-9)
            assert learner.regret_against(v) <= learner.regret_bound(v) + 1e-9


def test_samples_are_concepts_with_the_right_mean():
    rng = np.random.default_rng(2)
    for learner, concepts in families(ComponentSquint):
        learner.run(rng.uniform(-1, 1, (20, learner.n_experts)))
        draws = [learner.sample(rng).tolist() for _ in range(800)]
        assert all(draw in concepts for draw in draws)
        counts = np.bincount([e for draw in draws for e in draw], minlength=learner.n_experts)
        assert_allclose(counts / 800, learner.predict(), atol=0.07)


def test_a_path_that_was_hopeless_for_long_can_win(tmp_path):
    learner = ComponentSquint.on_paths(DIAMOND, "s", "t")
    loss = np.array([-1, 1, 1, -1, 1, 1, -1])
    learner.run(np.tile(loss, (10_000, 1)))
    learner.save(tmp_path / "paths.json")
    loaded = ComponentSquint.load(tmp_path / "paths.json")
    later = np.tile(-loss, (30_000, 1))
    weights = learner.run(later).weights
    assert_array_equal(loaded.run(later[:50]).weights, weights[:50])
    assert all(map(learner.concepts.contains, weights[::100]))
    assert weights[-1] @ -loss < -1.9
    assert learner.regret <= learner.regret_bound()


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: ComponentSquint(3, size=4), "size must be"),
        (lambda: ComponentSquint(2, prior=[1, 0.5]), "strictly between"),
        (lambda: ComponentSquint.on_paths(["sa", "ab", "ba", "bt"], "s", "t"), "cycle"),
        (lambda: ComponentSquint.on_paths(["sa", "bt"], "s", "t"), "no path"),
        (lambda: ComponentSquint.on_paths(["sat"], "s", "t"), "pairs"),
        (lambda: ComponentSquint.on_paths([], "s", "t"), "no edges"),
        (lambda: ComponentSquint.on_paths(["st"], "s", "s"), "must differ"),
        (lambda: ComponentSquint(3, size=2).regret_bound([1, 0, 0]), "comparator must be"),
    ],
)
def test_nonsense_is_refused(build, cause):
    with pytest.raises(InputError, match=cause):
        build()
