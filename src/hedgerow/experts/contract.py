"""What every expert learner must do, as checks that anyone can run on a learner of their own."""

import copy
import pickle
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from hedgerow.errors import InputError
from hedgerow.experts.checks import ANY_RANGE
from hedgerow.experts.component import ComponentLearner
from hedgerow.experts.learner import ExpertLearner
from hedgerow.numerics.arrays import Floats

Make = Callable[..., ExpertLearner[Any]]  # From a number of experts, and perhaps their prior.

# Each gives losses in [0, 1] from the weights played, the round and a random generator.
ADVERSARIES: dict[str, Callable[[Floats, int, np.random.Generator], Any]] = {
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


def random_problem(k: int, rounds: int = 120) -> tuple[Floats, Floats]:
    """Return losses in [0, 1] and a prior, always the same for the same size."""
    rng = np.random.default_rng([k, 0])
    return rng.random((rounds, k)) * rng.uniform(0.5, 1, k), rng.uniform(0.05, 0.9, k)


def _expect(condition: Any, fault: str) -> None:
    if not np.all(condition):
        raise AssertionError(fault)


def _close(first: Any, second: Any, tolerance: float = 1e-10) -> bool:
    return np.allclose(first, second, rtol=1e-7, atol=tolerance)


def _takes_any_range(learner: ExpertLearner[Any]) -> bool:
    return bool((learner._loss_limits()[1] == ANY_RANGE[1]).all())


def _expect_guarantee(learner: ExpertLearner[Any], when: str, unit: float = 1.0) -> None:
    """Check the potential, and the bound to each expert and two mixes. `unit` sizes the losses."""
    bound, tolerance, k = learner.regret_bound(), 1e-9 * unit, learner.n_experts
    _expect(learner.regret <= bound + tolerance, f"the regret exceeds its bound {when}")
    _expect(learner.no_guarantee or np.isfinite(bound), f"the bound is infinite {when}")
    _expect(learner.potential() <= 1e-9 * max(unit, 1), f"the potential is above 0 {when}")
    best = np.argmax(learner._tally.regret[0]) == np.arange(k)
    for mix in (np.random.default_rng(0).dirichlet(np.ones(k)), 0.9 * best + 0.1 / k):
        holds = learner.regret_against(mix) <= learner.regret_bound(mix) + tolerance
        _expect(holds, f"the regret to a mix of experts exceeds its bound {when}")


def _expect_refusal(words: str, call: Callable[..., Any], *arguments: Any) -> None:
    with suppress(InputError):
        call(*arguments)
        raise AssertionError(f"{words} was accepted")


def _state_has_the_drivers_layout(make: Make) -> None:
    state = make(5).start(3, 5)
    _expect(hasattr(state, "_fields"), "start must return a named tuple")
    for name, array in state._asdict().items():
        fits = isinstance(array, np.ndarray) and array.dtype == np.float64 and array.ndim > 1
        _expect(fits and len(array) == 3, f"{name} must be floats of shape (n_tracks, ...)")


def _guarantee_holds_against_adversaries(make: Make) -> None:
    for name, adversary in ADVERSARIES.items():
        for k, prior in ((2, None), (11, random_problem(11)[1] ** 3)):
            learner, rng = make(k, prior), np.random.default_rng(k)
            for t in range(240):
                weights = learner.predict()
                valid = weights.min() >= 0 and abs(weights.sum() - 1) <= 1e-10
                _expect(valid, f"the weights are no distribution: {weights}")
                learner.update(adversary(weights, t, rng))
                if t in (0, 1, 4, 20, 90, 239):
                    _expect_guarantee(learner, f"after round {t + 1} of the adversary {name!r}")


def _guarantee_survives_a_range_that_jumps(make: Make) -> None:
    if not _takes_any_range(make(5)):
        return
    for seed, adversary in enumerate(ADVERSARIES.values()):
        rng = np.random.default_rng(seed)
        learner, unit = make(5), 10.0 ** rng.integers(-9, 9)
        for t in range(150):
            unit *= rng.choice([1, 1.3, 30], p=[0.87, 0.1, 0.03])
            awake = None if seed % 2 or learner.no_sleep else rng.random(5) < 0.8
            learner.update(unit * (adversary(learner.predict(awake), t, rng) - 0.5), awake)
            if t % 25 == 24:
                _expect_guarantee(learner, f"once losses have grown to {unit:.2g}", unit)


def _guarantee_lasts_a_million_rounds(make: Make) -> None:
    # The best expert of the first half is the worst of the second.
    means = np.repeat([[0.1, 0.5, 0.9], [0.9, 0.5, 0.05]], 500_000, axis=0)
    learner = make(3)
    weights = learner.run(np.random.default_rng(0).random(means.shape) < means).weights
    valid = weights.min() >= 0 and np.abs(weights.sum(axis=1) - 1).max() < 1e-9
    _expect(valid, "the weights are no longer a distribution")
    _expect_guarantee(learner, "at the end", unit=100)


def _sleepers_get_no_weight(make: Make) -> None:
    losses, prior = random_problem(4)
    awake = np.random.default_rng(1).choice([0, 0.3, 1], losses.shape, p=[0.4, 0.1, 0.5])
    learner, stepwise = make(4, prior), make(4, prior)
    if learner.no_sleep:
        _expect_refusal("a sleeper", learner.run, losses, awake)
        return
    losses[awake == 0] = np.nan
    run = learner.run(losses, awake)
    _expect(run.weights[awake == 0] == 0, "a sleeper has weight; multiply weights by the prior")
    _expect(np.isnan(run.losses) == ~awake.any(axis=1), "a round with experts awake has no loss")
    regret = np.nansum(awake * (run.losses[:, None] - losses), axis=0)
    _expect(_close(learner.regret, regret, 0), "regret is not summed over the rounds awake")
    _expect_guarantee(learner, "with sleepers")
    for loss, confidence, weights in zip(losses, awake, run.weights, strict=True):
        stepwise.predict()
        _expect(stepwise.predict(confidence) == weights, "run and update differ, with sleepers")
        stepwise.update(loss, confidence)


def _a_latecomer_starts_as_a_sleeper(make: Make) -> None:
    learner, (losses, _) = make(3), random_problem(3)
    if learner.no_sleep or learner.no_combine:
        return
    learner.run(losses, np.ones_like(losses) * [1, 1, 0])
    fresh, wider = learner.start(1, 3), learner.start(1, 4)
    for name, now, then, other in zip(fresh._fields, learner._state, fresh, wider, strict=True):
        if then.shape != other.shape and name not in learner.unsaved:  # It has a column per expert.
            same = _close(now[..., 2], then[..., 2])
            _expect(same, f"the {name} of an expert who never woke has changed")


def _batch_equals_row_by_row(make: Make) -> None:
    losses, prior = random_problem(9)
    whole, stepwise, mixed = (make(9, prior) for _ in range(3))
    for t, (loss, weights) in enumerate(zip(losses, whole.run(losses).weights, strict=True)):
        stepwise.predict()[:] = np.nan  # Predicting is pure, and the result is the caller's.
        _expect(
            stepwise.predict() == weights, "run and update differ; does weigh change the state?"
        )
        stepwise.update(loss)
        mixed.update(list(loss)) if t % 3 else mixed.run(loss[None])
    for other in (stepwise, mixed):
        _expect(other.predict() == whole.predict(), "run and update end with different weights")
        _expect(other.regret == whole.regret, "run and update end with different regrets")
    _expect(whole.run(losses[:0]).weights.shape == (0, 9), "a run of no rounds has weights")


def _a_saved_pickled_or_copied_learner_resumes(make: Make) -> None:
    losses, prior = random_problem(3)
    learner = make(3, prior)
    prior[:] = 0  # The learner has its own.
    learner.run(losses[:50])
    learner.update(losses[50])
    twins = {"pickled": pickle.loads(pickle.dumps(learner)), "copied": copy.copy(learner)}
    twins["deeply copied"] = copy.deepcopy(learner)
    with TemporaryDirectory() as folder:
        for how, name in (("saved as JSON", "state.json"), ("saved", "state")):
            learner.save(Path(folder, name))
            twins[how] = type(learner).load(Path(folder, name))
            twins[how].save(Path(folder, name))
    learner.update(losses[51])
    expected = learner.run(losses[52:]).weights
    for how, twin in twins.items():
        twin.update(losses[51])
        _expect(twin.run(losses[52:]).weights == expected, f"once {how}, it has other weights")
        _expect(twin.regret == learner.regret, f"once {how}, it has another regret")
        _expect(twin.regret_bound() == learner.regret_bound(), f"once {how}, it has another bound")


def _the_order_of_experts_does_not_matter(make: Make) -> None:
    (losses, prior), order = random_problem(11), np.random.default_rng(0).permutation(11)
    learner, permuted = make(11, prior), make(11, prior[order])
    weights = permuted.run(losses[:, order]).weights
    _expect(_close(weights, learner.run(losses).weights[:, order]), "the weights depend on it")
    bounds = permuted.regret_bound(np.eye(11)[0]), learner.regret_bound(np.eye(11)[order[0]])
    _expect(_close(*bounds, 1e-12), "the bound depends on it")


def _identical_experts_leave_no_regret(make: Make) -> None:
    for k in (1, 4):
        learner = make(k)
        _expect_guarantee(learner, "before the first round")
        weights = learner.run(random_problem(1)[0].repeat(k, axis=1)).weights
        _expect(_close(weights, 1 / k, 0), f"{k} identical experts have unequal weights")
        _expect(abs(learner.regret) <= 1e-9, f"there is regret to {k} identical experts")
        _expect_guarantee(learner, f"with {k} identical experts")


def _prior_zero_means_no_weight_and_no_bound(make: Make) -> None:
    if isinstance(make(3), ComponentLearner):  # Its prior holds a chance per component.
        return
    learner = make(3, [1, 0, 2])
    _expect(learner.run(random_problem(3)[0] * [1, 0, 1]).weights[:, 1] == 0, "it has weight")
    _expect(
        learner.regret_bound()[1] == learner.regret_bound([1, 1, 1]) == np.inf, "it has a bound"
    )
    holds = learner.regret_against([1, 0, 1]) <= learner.regret_bound([1, 0, 1])
    _expect(holds and learner.potential() <= 1e-9, "the guarantee fails for the other experts")


def _bad_input_is_refused_and_changes_nothing(make: Make) -> None:
    for k, prior in ((0, None), (2.5, None), (10**9, None), (2, [1]), (2, [-1, 1]), (2, "ab")):
        _expect_refusal(f"n_experts={k} with prior={prior}", make, k, prior)
    learner, (losses, _) = make(3), random_problem(3)
    learner.run(losses)
    before, (low, high) = copy.deepcopy(learner), learner._loss_limits()
    margin = (high[1] - low[1]) / 2000
    for bad in (np.nan, np.inf, low[1] - margin, high[1] + margin):
        _expect_refusal(f"the loss {bad}", learner.update, [0, bad, 1])
        _expect_refusal(f"the loss {bad}", learner.run, [*losses, [0, bad, 1]])
    same = learner.run(losses).weights == before.run(losses).weights
    _expect(same.all() and np.all(learner.regret == before.regret), "a refused loss was learned")


_CHECKS = (
    _state_has_the_drivers_layout,
    _guarantee_holds_against_adversaries,
    _guarantee_survives_a_range_that_jumps,
    _guarantee_lasts_a_million_rounds,
    _sleepers_get_no_weight,
    _a_latecomer_starts_as_a_sleeper,
    _batch_equals_row_by_row,
    _a_saved_pickled_or_copied_learner_resumes,
    _the_order_of_experts_does_not_matter,
    _identical_experts_leave_no_regret,
    _prior_zero_means_no_weight_and_no_bound,
    _bad_input_is_refused_and_changes_nothing,
)


def check_learner(kind: type[ExpertLearner[Any]], **options: Any) -> None:
    """Test a learner's bound, potential, sleeping, saving and refusals. Raise what fails.

    Learners are made as `kind(n_experts, prior, **options)`, and must take losses in [0, 1]. The
    `AssertionError` has a line for each check that failed. Passing is evidence, not proof.
    """

    def make(n_experts: int, prior: Any = None) -> ExpertLearner[Any]:
        return kind(n_experts, prior, **options)

    faults = []
    for check in _CHECKS:
        try:
            check(make)
        except AssertionError as fault:
            faults.append(f"- {check.__name__.replace('_', ' ').strip()}: {fault}")
            if check is _state_has_the_drivers_layout:  # Kernels would read out of bounds.
                break
    if faults:
        raise AssertionError("\n".join([f"{kind.__name__} fails these checks:", *faults]))
