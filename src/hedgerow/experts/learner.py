"""The base class of expert learners: it checks input, calls the driver and reports bounds."""

import inspect
from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from hedgerow.errors import InputError
from hedgerow.experts.checks import ANY_RANGE, checked_count, checked_masses, checked_rounds
from hedgerow.experts.comparator import Comparator, each_expert, mixture
from hedgerow.experts.driver import ACTIONS, FORECAST, LEARN, Schedule, play
from hedgerow.experts.saving import Saveable, options_of
from hedgerow.experts.stepper import Stepper, linear_rounds
from hedgerow.experts.tally import ROUNDING, empty_tally
from hedgerow.losses import LINEAR_LOSS
from hedgerow.numerics.arrays import Floats, copy
from hedgerow.state import StateFiles, saved_form

State = TypeVar("State", bound=tuple[Any, ...])
Seed = np.random.Generator | int | None

MOST_EXPERTS = 10_000_000


class ExpertRun(NamedTuple):
    """What `run` returns: the weights played in each round, and the learner's loss."""

    weights: Floats  # (rounds, experts): the weights played, all 0 where nobody was awake
    losses: Floats  # (rounds,): the learner's loss, NaN where nobody was awake


def tracks(n_tracks: int, *fields: ArrayLike) -> list[Floats]:
    """Repeat each field of one track's state along a new first axis. A number gives a column."""
    return [np.repeat(np.array(field, float, ndmin=1)[None], n_tracks, 0) for field in fields]


class ExpertLearner(Saveable, Generic[State]):
    """Plays a distribution over `n_experts` in each round, then sees each expert's loss.

    `prior` holds one non-negative mass per expert, in any scale. `awake`, wherever it is taken,
    holds a confidence from 0 (asleep) to 1 per expert. A sleeper's loss is ignored and may be NaN.
    """

    loss_range: tuple[float, float] = (0.0, 1.0)
    any_range = False  # An option of some learners, which widens `loss_range` to ANY_RANGE.
    # Each of these three is a reason, or None.
    no_guarantee: str | None = None
    no_sleep: str | None = None
    no_combine: str | None = None
    unsaved: tuple[str, ...] = ()  # State fields that `start` rebuilds: constants and work space.

    def __init__(self, n_experts: int, prior: ArrayLike | None = None) -> None:
        self.n_experts = n_experts = checked_count(n_experts, "n_experts", MOST_EXPERTS)
        if self.any_range:
            self.loss_range = ANY_RANGE
        masses = np.ones(n_experts) if prior is None else prior
        self.prior = checked_masses(masses, n_experts, "prior")
        self._state = copy(self.start(1, n_experts))  # The copy is aligned for SIMD.
        self._tally = empty_tally(1, n_experts)

    @abstractmethod
    def start(self, n_tracks: int, n_experts: int) -> State:
        """Return the state before the first round."""

    @abstractmethod
    def bound(self, state: State, comparator: Comparator) -> Floats:
        """Return the theorem's bound on the regret, per track and comparator."""

    @abstractmethod
    def potential_of(self, state: State, prior: Floats) -> Floats:
        """Return the potential of each track, shifted so that the proof keeps it at most 0."""

    def guarantee(self, state: State, comparator: Comparator) -> Floats:
        """Return `bound`, made infinite against whatever the prior rules out."""
        if self.no_guarantee:
            return np.full(comparator.kl.shape, np.inf)
        return comparator.where_covered(lambda: self.bound(state, comparator))

    @classmethod
    def for_combine(cls, loss: str, n_classes: int, /, **options: Any) -> "ExpertLearner[Any]":
        """Return the learner that `combine` runs under this loss, or say why there is none."""
        reason = cls.no_combine or (cls.no_sleep and f"experts may sleep there, but {cls.no_sleep}")
        if not reason:
            if "any_range" in inspect.signature(cls.__init__).parameters:
                options["any_range"] = True
            learner = cls(1, **options)
            if learner.loss_range == ANY_RANGE and not learner.no_combine:
                return learner
            reason = learner.no_combine or "losses have no known range, and it lacks ANY_RANGE"
        raise InputError(f"method {cls.__name__.lower()!r} cannot combine forecasts: {reason}")

    def options_for_combine(self) -> dict[str, Any]:
        """Return the constructor's options that differ from their defaults.

        `combine` starts afresh with them, and itself decides the experts, their prior and range.
        """
        if self._tally.totals.any():
            raise InputError(f"{self!r} has already learned, but combine needs a fresh learner")
        if np.ptp(self.prior):
            raise InputError("give the prior to combine, by experts' names, as in prior={'a': 2}")
        _, size, *rest = inspect.signature(type(self).__init__).parameters.values()
        defaults = {parameter.name: parameter.default for parameter in rest}
        return {
            name: option
            for name, option in options_of(self).items()
            if name not in (size.name, "prior", "any_range")
            and not (name in defaults and np.array_equal(option, defaults[name]))
        }

    @cached_property
    def _stepper(self) -> Stepper:
        return Stepper(self._state, self.prior, self._tally, *self._loss_limits())

    def _loss_limits(self) -> tuple[Floats, Floats]:
        """Return each expert's lowest and highest loss."""
        low, high = self.loss_range
        return np.full(self.n_experts, low), np.full(self.n_experts, high)

    def _adopt(self, state: State, tally: Any) -> None:
        self.__dict__.pop("_stepper", None)
        self._state, self._tally = state, tally

    def _allow_sleep(self) -> None:
        if self.no_sleep:
            raise InputError(f"{type(self).__name__} takes no `awake`: {self.no_sleep}")

    def predict(self, awake: ArrayLike | None = None) -> Floats:
        """Return the weights for the next round. They are all 0 if nobody is awake."""
        if awake is not None:
            self._allow_sleep()
        return self._stepper.predict(awake)

    def update(self, losses: ArrayLike, awake: ArrayLike | None = None) -> None:
        """Learn one round's losses, with the same `awake` that `predict` was given."""
        if awake is not None:
            self._allow_sleep()
        self._stepper.update(losses, awake)

    def run(self, losses: ArrayLike, awake: ArrayLike | None = None) -> ExpertRun:
        """Predict, then update, for each row of a (rounds, experts) matrix."""
        return self._run_from(self._state, losses, awake)

    def _run_from(self, state: State, losses: ArrayLike, awake: ArrayLike | None) -> ExpertRun:
        if awake is not None:
            self._allow_sleep()
        rounds = linear_rounds(*checked_rounds(losses, awake, self.n_experts, self.loss_range))
        state, tally = copy(state), copy(self._tally)  # An interrupted run changes nothing.
        n = len(rounds.outcome)
        schedule = Schedule(np.arange(FORECAST + LEARN, n * ACTIONS, ACTIONS), np.array([0, n]))
        play(state, self.prior, LINEAR_LOSS, rounds, schedule, tally)
        self._adopt(state, tally)
        return ExpertRun(rounds.weights, rounds.forecast[:, 0])

    def sample(self, rng: Seed = None, awake: ArrayLike | None = None) -> Any:
        """Draw one expert's index from `predict()`. The bounds then hold in expectation.

        Pass the same Generator in every round: an integer seed repeats its draw.
        """
        weights = self.predict(awake)
        if not weights.any():
            raise InputError("nobody is awake, so there is no expert to draw")
        return int(np.random.default_rng(rng).choice(self.n_experts, p=weights))

    @property
    def regret(self) -> Any:
        """Our total loss minus each expert's, with each round weighted by its confidence."""
        return self._tally.regret[0].copy()

    def regret_against(self, comparator: ArrayLike) -> float:
        """Return the regret against a distribution over the experts, given in any scale."""
        return float(checked_masses(comparator, self.n_experts, "comparator") @ self.regret)

    def regret_bound(self, comparator: ArrayLike | None = None) -> Any:
        """Bound `regret` for this very run: an array with one bound per expert.

        Given a distribution q over the experts, return one number that bounds `q @ regret`. For
        the quantile bound of a set of experts, pass `learner.prior * is_in_the_set`.
        """
        return self._against(comparator, lambda rival: self.guarantee(self._state, rival))

    @property
    def _rounding(self) -> float:
        return float(self._tally.totals[0, ROUNDING])

    def _against(self, comparator: ArrayLike | None, bound: Callable[[Comparator], Floats]) -> Any:
        prior = self.prior[None]
        if comparator is None:
            return bound(each_expert(prior))[0] + self._rounding
        distribution = checked_masses(comparator, self.n_experts, "comparator")
        return float(bound(mixture(prior, distribution))[0, 0] + self._rounding)

    def potential(self) -> float:
        """Return the quantity that the proof keeps at most 0; the class says which."""
        return float(self.potential_of(self._state, self.prior[None])[0])

    def _learned(self) -> dict[str, Any]:
        state = {name: a for name, a in saved_form(self._state).items() if name not in self.unsaved}
        return {"prior": self.prior, "state": state, "tally": self._tally}

    def _resume(self) -> None:
        checked_masses(self.prior, self.n_experts, "the saved prior")

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_stepper"}

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        # Compiled code writes in place, so even a shallow copy gets writable arrays of its own.
        vars(self).update(attributes)
        self.prior = self.prior.copy()
        self._files = StateFiles(dict(self._files.seen), self._files.born)
        self._adopt(copy(self._state), copy(self._tally))

    def __repr__(self) -> str:
        return f"{type(self).__name__}(n_experts={self.n_experts})"
