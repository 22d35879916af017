"""The Python face of an expert learner: checked input in, the driver's results out."""

from abc import ABC, abstractmethod
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from hedgerow.experts.checks import (
    LARGEST_LOSS,
    checked_count,
    checked_masses,
    checked_round,
    checked_rounds,
)
from hedgerow.experts.comparator import Comparator, each_expert, mixture
from hedgerow.experts.driver import (
    ACTIONS,
    FORECAST,
    LEARN,
    Rounds,
    Schedule,
    new_scratch,
    play,
    play_tracks,
)
from hedgerow.experts.tally import empty_tally
from hedgerow.losses import LINEAR, Loss
from hedgerow.numerics.arrays import Floats, copy
from hedgerow.numerics.jit import kernel_for

State = TypeVar("State", bound=tuple[Any, ...])

_LINEAR = Loss(LINEAR)
MOST_EXPERTS = 10_000_000


class Run(NamedTuple):
    weights: Floats  # (rounds, experts): the weights played, all 0 where nobody was awake
    losses: Floats  # (rounds,): the learner's loss, NaN where nobody was awake


def _rounds(losses: Floats, confidence: Floats) -> Rounds:
    n = len(losses)
    forecast = np.full((n, 1), np.nan)
    weights = np.zeros(losses.shape)
    return Rounds(losses[:, None, :], confidence, np.zeros(n), forecast, weights, np.arange(n))


def _schedule(n_rounds: int, action: int) -> Schedule:
    return Schedule(np.arange(action, n_rounds * ACTIONS, ACTIONS), np.array([0, n_rounds]))


_PREDICT, _UPDATE = _schedule(1, FORECAST), _schedule(1, LEARN)


class ExpertLearner(ABC, Generic[State]):
    """Plays a distribution over `n_experts` in each round, then sees each expert's loss.

    `prior` holds one non-negative mass per expert, in any scale. `awake`, wherever it is taken,
    holds a confidence from 0 (asleep) to 1 per expert. A sleeper's loss is ignored and may be NaN.
    """

    loss_range: tuple[float, float] = (0.0, 1.0)

    def __init__(self, n_experts: int, prior: ArrayLike | None = None) -> None:
        self.n_experts = n_experts = checked_count(n_experts, "n_experts", MOST_EXPERTS)
        masses = np.ones(n_experts) if prior is None else prior
        self.prior = checked_masses(masses, n_experts, "prior")
        self._state = self.start(1, n_experts)
        self._tally = empty_tally(1, n_experts)
        self._step = _rounds(np.zeros((1, n_experts)), np.zeros((0, n_experts)))
        self._scratch = new_scratch(1, n_experts)
        self._pulse = np.zeros(2, np.int64)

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
        with np.errstate(invalid="ignore"):
            return np.where(np.isinf(comparator.kl), np.inf, self.bound(state, comparator))

    @classmethod
    def for_any_range(cls) -> "ExpertLearner[Any] | None":
        """Return the variant that `combine` uses, which takes losses of any size, if any."""
        learner = cls(1)
        return learner if learner.loss_range[1] == LARGEST_LOSS else None

    def predict(self, awake: ArrayLike | None = None) -> Floats:
        """Return the weights for the next round. They are all 0 if nobody is awake."""
        self._step.advice.fill(0.0)
        self._step.weights.fill(0.0)
        self._play_one(_PREDICT, self._step.advice[0, 0], awake)
        return self._step.weights[0].copy()  # type: ignore[no-any-return]

    def update(self, losses: ArrayLike, awake: ArrayLike | None = None) -> None:
        """Learn one round's losses, with the same `awake` that `predict` was given."""
        self._play_one(_UPDATE, losses, awake)

    def _play_one(self, schedule: Schedule, losses: ArrayLike, awake: ArrayLike | None) -> None:
        row, confidence = checked_round(losses, awake, self.n_experts, self.loss_range)
        self._step.advice[0] = row
        step = self._step if awake is None else self._step._replace(confidence=confidence)
        kernel_for(play_tracks, self._state)(
            0,
            1,
            self._pulse,
            self._state,
            self.prior,
            _LINEAR,
            step,
            schedule,
            self._tally,
            self._scratch,
        )

    def run(self, losses: ArrayLike, awake: ArrayLike | None = None) -> Run:
        """Predict, then update, for each row of a (rounds, experts) matrix."""
        rounds = _rounds(*checked_rounds(losses, awake, self.n_experts, self.loss_range))
        state, tally = copy(self._state), copy(self._tally)  # An interrupted run changes nothing.
        schedule = _schedule(len(rounds.outcome), FORECAST + LEARN)
        play(state, self.prior, _LINEAR, rounds, schedule, tally)
        self._state, self._tally = state, tally
        return Run(rounds.weights, rounds.forecast[:, 0])

    @property
    def regret(self) -> Floats:
        """Our total loss minus each expert's, with each round weighted by its confidence."""
        return self._tally.regret[0].copy()  # type: ignore[no-any-return]

    def regret_bound(self, comparator: ArrayLike | None = None) -> Any:
        """Bound `regret` for this very run: an array with one bound per expert.

        Given a distribution q over the experts, return one number that bounds `q @ regret`.
        """
        prior = self.prior[None]
        if comparator is None:
            return self.guarantee(self._state, each_expert(prior))[0]
        distribution = checked_masses(comparator, self.n_experts, "comparator")
        return float(self.guarantee(self._state, mixture(prior, distribution))[0, 0])

    def potential(self) -> float:
        """Return the quantity that the proof keeps at most 0; the class says which."""
        return float(self.potential_of(self._state, self.prior[None])[0])

    def __repr__(self) -> str:
        return f"{type(self).__name__}(n_experts={self.n_experts})"
