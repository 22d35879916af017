"""Our learners meet the contract, and more. A new one is found by itself, and needs a twin."""

import copy
import inspect
import pkgutil
from dataclasses import dataclass, field
from importlib import import_module

import broken_learners as broken
import literal
import numpy as np
import pytest
from extremes import trial
from numpy.testing import assert_allclose, assert_array_equal

from hedgerow import InputError, StateError, experts
from hedgerow.experts.component import ComponentLearner
from hedgerow.experts.contract import random_problem as problem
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
        if kind.__module__.startswith("hedgerow.experts."):
            ranges = [{"any_range": True}] * (
                "any_range" in inspect.signature(kind.__init__).parameters
            )
            yield from (Case(kind, x) for x in [{}, *ranges, *OPTIONS.get(kind.__name__, [])])


CASES = list(found())


def where(condition):
    return pytest.mark.parametrize("case", list(filter(condition, CASES)), ids=str)


every = where(lambda case: True)


def confidences(shape):
    return np.random.default_rng(1).choice([0, 0.3, 1], shape, p=[0.4, 0.1, 0.5])


@every
def test_the_contract(case):
    experts.check_learner(case.kind, **case.options)


@pytest.mark.parametrize(
    ("kind", "fault"),
    [
        (broken.Boastful, "against adversaries: the regret exceeds its bound"),
        (broken.Vague, "the bound is infinite"),
        (broken.RisingPotential, "the potential is above 0"),
        (broken.UnitRangeOnly, "range that jumps: the"),
        (broken.ShortLived, "million rounds: the regret exceeds"),
        (broken.Forgetful, "once saved as JSON, it has"),
        (broken.Partial, "order of experts does not matter: the weights"),
        (broken.Partial, "identical experts leave no regret"),
        (broken.OneTrack, "regret must be floats of shape"),
        (broken.Lenient, "the loss nan was accepted"),
        (broken.Careless, "a sleeper has weight"),
        (broken.Careless, "the calls of an expert who never woke"),
        (broken.Careless, "does weigh change the state"),
        (broken.Careless, "no weight and no bound: it has weight"),
    ],
)
def test_the_contract_finds_a_fault(kind, fault):
    with pytest.raises(AssertionError, match=fault):
        experts.check_learner(kind)


@where(lambda case: not case.options)
def test_the_bound_holds_to_the_last_digit_under_extreme_settings(case):
    for seed in [*range(200), 391, 1133, 1753]:  # The last three once found faults.
        learner, _ = trial(case.kind, seed)
        assert np.all(learner.regret <= learner.regret_bound()), seed
        if not isinstance(learner, ComponentLearner):
            q = np.random.default_rng(seed).dirichlet(np.full(learner.n_experts, 0.1))
            assert learner.regret_against(q) <= learner.regret_bound(q), seed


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
def test_weights_with_sleepers_equal_those_of_the_literal_twin(case):
    losses, prior = problem(4)
    awake = confidences(losses.shape)
    losses[awake == 0] = np.nan
    weights = case(4, prior).run(losses, awake).weights
    assert_allclose(weights, case.twin(prior).run(losses, awake), atol=1e-10)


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
def test_a_state_is_refused_by_another_learner(case, tmp_path):
    case(3).save(tmp_path / "state")
    with pytest.raises(StateError, match="is the state of"):
        (experts.BOA if case.kind is experts.Hedge else experts.Hedge).load(tmp_path / "state")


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
