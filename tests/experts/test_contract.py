"""What every expert learner must do. A new one is found by itself, and needs a `literal` twin."""

import copy
import inspect
import pickle
import pkgutil
from dataclasses import dataclass, field
from importlib import import_module

import literal
import numpy as np
import pytest
from extremes import trial
from numpy.testing import assert_allclose, assert_array_equal

from hedgerow import InputError, StateError, experts
from hedgerow.experts.component import ComponentLearner
from hedgerow.experts.registry import learner_classes

OPTIONS = {
    "Hedge": [{"rate": 0.7}],
    "AdaHedge": [{"complexity": 3.0}],
    "AggregatingAlgorithm": [{"loss": "square", "bounds": (0, 2)}],
    "CoinBetting": [{"horizon": 300}],
    "ConjugateSquint": [{"a": 3.0, "b": 20.0}],
    "FixedShare": [{"rate": 2.0, "share": 0.05}, {"rate": 0.5}, {"share": 0.01}],
    "GridLearner": [{"surrogate": "coinbetting", "rates": [0.5, 0.3, 0.01], "any_range": True}],
    "Muscada": [{"clock": "variance"}],
}


@dataclass
class Case:
    kind: type
    options: dict = field(default_factory=dict)

    def __call__(self, k, prior=None):
        return self.kind(k, prior, **self.options)

    def __str__(self):
        return "-".join([self.kind.__name__, *self.options])

    def twin(self, prior):
        if self.kind is experts.Hedge and self.options.get("any_range"):
            return literal.HedgeAnyRange(prior)
        return getattr(literal, self.kind.__name__)(prior, **self.options)

    @property
    def any_range(self):
        return self(2).loss_range[1] > 1 and self.kind is not experts.Muscada


def found():
    for module in pkgutil.iter_modules(experts.__path__, "hedgerow.experts."):
        import_module(module.name)
    for kind in learner_classes().values():
        package, *rest = kind.__module__.split(".")
        if package == "hedgerow" and rest[0] == "experts":
            ranges = [{"any_range": True}] * (
                "any_range" in inspect.signature(kind.__init__).parameters
            )
            yield from (Case(kind, x) for x in [{}, *ranges, *OPTIONS.get(kind.__name__, [])])


CASES = list(found())


def where(condition):
    return pytest.mark.parametrize("case", list(filter(condition, CASES)), ids=str)


every = where(lambda case: True)


def problem(k, rounds=120, seed=0):
    rng = np.random.default_rng([k, seed])
    return rng.random((rounds, k)) * rng.uniform(0.5, 1, k), rng.uniform(0.05, 0.9, k)


def confidences(shape):
    return np.random.default_rng(1).choice([0, 0.3, 1], shape, p=[0.4, 0.1, 0.5])


def assert_guarantee(learner, unit=1.0):
    rng, tolerance = np.random.default_rng(0), 1e-9 * unit
    assert np.all(learner.regret <= learner.regret_bound() + tolerance)
    assert learner.no_guarantee or np.isfinite(learner.regret_bound()).all()
    assert learner.potential() <= 1e-9 * max(unit, 1)
    best = np.argmax(learner._tally.regret[0]) == np.arange(learner.n_experts)
    for q in (rng.dirichlet(np.ones(len(best))), 0.9 * best + 0.1 / len(best)):
        assert learner.regret_against(q) <= learner.regret_bound(q) + tolerance


ADVERSARIES = {
    "random": lambda w, t, rng: rng.random(len(w)),
    "easy": lambda w, t, rng: rng.random(len(w)) < np.linspace(0.1, 0.9, len(w)),
    "one is always right": lambda w, t, rng: np.arange(len(w)) > 0,
    "switching": lambda w, t, rng: np.arange(len(w)) != t // 60 % len(w),
    "tiny": lambda w, t, rng: 1e-6 * rng.random(len(w)),
    "hit the heaviest": lambda w, t, rng: np.arange(len(w)) == w.argmax(),
    "hit the heavier half": lambda w, t, rng: w >= np.median(w),
    "spare the lightest": lambda w, t, rng: np.arange(len(w)) != w.argmin(),
    "promote and punish": lambda w, t, rng: (np.arange(len(w)) == 0) == (w[0] > 0.5),
}


@every
def test_bound_and_potential_hold_against_every_adversary(case):
    for adversary in ADVERSARIES.values():
        for k, prior in ((2, None), (11, problem(11)[1] ** 3)):
            learner, rng = case(k, prior), np.random.default_rng(k)
            for t in range(240):
                weights = learner.predict()
                learner.update(adversary(weights, t, rng))
                if t in (0, 1, 4, 20, 90, 239):
                    assert weights.min() >= 0
                    assert weights.sum() == pytest.approx(1, abs=1e-10)
                    assert_guarantee(learner)


@where(lambda case: not case.options)
def test_the_bound_holds_to_the_last_digit_under_extreme_settings(case):
    for seed in [*range(200), 391, 1133, 1753]:  # The last three once found faults.
        learner, _ = trial(case.kind, seed)
        assert np.all(learner.regret <= learner.regret_bound()), seed
        if not isinstance(learner, ComponentLearner):
            q = np.random.default_rng(seed).dirichlet(np.full(learner.n_experts, 0.1))
            assert learner.regret_against(q) <= learner.regret_bound(q), seed


@where(lambda case: case.any_range)
def test_the_guarantee_survives_a_range_that_jumps(case):
    for seed, adversary in enumerate(ADVERSARIES.values()):
        rng = np.random.default_rng(seed)
        learner, unit = case(5), 10.0 ** rng.integers(-9, 9)
        for t in range(150):
            unit *= rng.choice([1, 1.3, 30], p=[0.87, 0.1, 0.03])
            awake = None if seed % 2 else rng.random(5) < 0.8
            learner.update(unit * (adversary(learner.predict(awake), t, rng) - 0.5), awake)
            if t % 25 == 24:
                assert_guarantee(learner, unit)


@where(lambda case: case.any_range and not {"rate", "loss"} & vars(case(1)).keys())
def test_the_unit_of_the_losses_does_not_matter(case):
    losses, prior = problem(4)
    for unit in (2.0**-300, 2.0**300) if case.kind is experts.BOA else (1e-100, 1e100):
        assert_allclose(
            case(4, prior).run(losses * unit).weights, case(4, prior).run(losses).weights, atol=1e-9
        )


@every
@pytest.mark.parametrize("k", [2, 11])
def test_weights_equal_those_of_the_literal_twin(case, k):
    losses, prior = problem(k)
    assert_allclose(case(k, prior).run(losses).weights, case.twin(prior).run(losses), atol=1e-10)


@where(lambda case: not case.kind.no_sleep)
def test_sleepers_get_no_weight_and_the_rest_is_as_literal(case):
    losses, prior = problem(4)
    awake = confidences(losses.shape)
    losses[awake == 0] = np.nan
    learner, stepwise = case(4, prior), case(4, prior)
    run = learner.run(losses, awake)
    assert_allclose(run.weights, case.twin(prior).run(losses, awake), atol=1e-10)
    assert not run.weights[awake == 0].any()
    assert_array_equal(np.isnan(run.losses), ~awake.any(axis=1))
    assert_allclose(learner.regret, np.nansum(awake * (run.losses[:, None] - losses), axis=0))
    assert_guarantee(learner)
    for loss, confidence, weights in zip(losses, awake, run.weights, strict=True):
        stepwise.predict()
        assert_array_equal(stepwise.predict(confidence), weights)
        stepwise.update(loss, confidence)


@where(lambda case: case.kind.no_sleep)
def test_sleep_is_refused_with_the_reason_where_it_voids_the_proof(case):
    learner, row = case(2), [0.5, 1]
    for call, given in (
        (learner.predict, [row]),
        (learner.update, [row] * 2),
        (learner.run, [[row]] * 2),
    ):
        with pytest.raises(InputError, match=case.kind.no_sleep):
            call(*given)


@every
def test_batch_equals_row_by_row(case):
    losses, prior = problem(9)
    whole, stepwise, mixed = (case(9, prior) for _ in range(3))
    run = whole.run(losses)
    for t, loss in enumerate(losses):
        stepwise.predict()[:] = np.nan  # Predicting is pure, and the result is the caller's.
        assert_array_equal(stepwise.predict(), run.weights[t])
        stepwise.update(loss)
        mixed.update(list(loss)) if t % 3 else mixed.run(loss[None])
    for other in (stepwise, mixed):
        assert_array_equal(other.predict(), whole.predict())
        assert_array_equal(other.regret, whole.regret)
    assert whole.run(losses[:0]).weights.shape == (0, 9)


@every
def test_regret_is_our_loss_minus_the_experts(case):
    losses, prior = problem(5)
    learner = case(5, prior)
    run = learner.run(losses)
    mean = (run.weights * losses).sum(axis=1)
    if case.kind is experts.AggregatingAlgorithm:
        assert (run.losses < mean).all()
    else:
        assert_allclose(run.losses, mean)
    for expert, loss in zip(np.eye(5), losses.sum(axis=0), strict=True):
        assert learner.regret_against(expert) == pytest.approx(run.losses.sum() - loss)


@every
def test_a_saved_pickled_or_copied_learner_resumes(case, tmp_path):
    losses, prior = problem(3)
    learner = case(3, prior)
    prior[:] = 0  # The learner has its own.
    learner.run(losses[:50])
    learner.update(losses[50])
    twins = [pickle.loads(pickle.dumps(learner)), copy.deepcopy(learner), copy.copy(learner)]
    for name in ("state.json", "state"):
        learner.save(tmp_path / name)
        twins.append(case.kind.load(tmp_path / name))
        twins[-1].save(tmp_path / name)
    learner.update(losses[51])
    expected = learner.run(losses[52:]).weights
    for twin in twins:
        twin.update(losses[51])
        assert_array_equal(twin.run(losses[52:]).weights, expected)
        assert_array_equal(twin.regret, learner.regret)
        assert_array_equal(twin.regret_bound(), learner.regret_bound())
    with pytest.raises(StateError, match="is the state of"):
        (experts.BOA if case.kind is experts.Hedge else experts.Hedge).load(tmp_path / "state")


@every
def test_the_order_of_the_experts_does_not_matter(case):
    losses, prior = problem(11)
    order = np.random.default_rng(0).permutation(11)
    learner, permuted = case(11, prior), case(11, prior[order])
    assert_allclose(
        permuted.run(losses[:, order]).weights, learner.run(losses).weights[:, order], atol=1e-10
    )
    assert permuted.regret_bound(np.eye(11)[0]) == pytest.approx(
        learner.regret_bound(np.eye(11)[order[0]])
    )


@every
@pytest.mark.parametrize("k", [1, 4])
def test_one_expert_or_identical_ones_leave_no_regret(case, k):
    learner = case(k)
    assert_guarantee(learner)
    assert_allclose(learner.run(problem(1)[0].repeat(k, axis=1)).weights, 1 / k)
    assert_allclose(learner.regret, 0, atol=1e-9)
    assert_guarantee(learner)


@where(lambda case: not issubclass(case.kind, ComponentLearner))
def test_an_expert_with_prior_zero_gets_no_weight_and_no_bound(case):
    losses, _ = problem(3)
    learner = case(3, [1, 0, 2])
    assert not learner.run(losses * [1, 0, 1]).weights[:, 1].any()
    assert learner.regret_bound()[1] == learner.regret_bound([1, 1, 1]) == np.inf
    assert learner.regret_against([1, 0, 1]) <= learner.regret_bound([1, 0, 1])
    assert learner.potential() <= 1e-9


@every
def test_bad_losses_are_refused_and_the_state_is_unchanged(case):
    losses, _ = problem(3)
    learner = case(3)
    learner.run(losses)
    before = copy.deepcopy(learner)
    for bad in [np.nan, np.inf, -1e200] + [1.001, -1.001] * (not case.any_range):
        with pytest.raises(InputError, match="expert 1 is"):
            learner.update([0, bad, 1])
        with pytest.raises(InputError, match="expert 1 in row 120 is"):
            learner.run([*losses, [0, bad, 1]])
    for bad in ([0, 1], 0.5, [[0, 1, 0]] * 2, ["a", "b", "c"], None):
        with pytest.raises(InputError, match="losses must"):
            learner.update(bad)
    assert_array_equal(learner.predict(), before.predict())
    assert_array_equal(learner.run(losses).weights, before.run(losses).weights)
    assert_array_equal(learner.regret, before.regret)


@every
def test_a_bad_size_or_prior_is_refused(case):
    for k, prior in ((0, None), (2.5, None), (10**9, None), (2, [1]), (2, [-1, 1]), (2, "ab")):
        with pytest.raises(InputError, match=r"n_experts|prior"):
            case(k, prior)


@every
def test_samples_follow_the_weights(case):
    learner, rng = case(3), np.random.default_rng(0)
    learner.run(problem(3, 4)[0])
    draws = np.ravel([learner.sample(rng) for _ in range(1000)])
    assert_allclose(np.bincount(draws, minlength=3) / 1000, learner.predict(), atol=0.06)


@where(lambda case: not case.options)
def test_a_million_rounds_stay_finite(case):
    # The best expert of the first half is the worst of the second.
    means = np.repeat([[0.1, 0.5, 0.9], [0.9, 0.5, 0.05]], 500_000, axis=0)
    learner = case(3)
    weights = learner.run(np.random.default_rng(0).random(means.shape) < means).weights
    assert np.abs(weights.sum(axis=1) - 1).max() < 1e-9
    assert weights.min() >= 0
    assert_guarantee(learner, unit=100)
