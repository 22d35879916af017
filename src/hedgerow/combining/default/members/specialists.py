"""Any member, once for each situation that the context tells apart."""

from typing import Any, NamedTuple

from hedgerow.combining.default.member import Observation, Row
from hedgerow.combining.default.situations import N_SITUATIONS
from hedgerow.experts.driver import Scratch
from hedgerow.losses import Loss
from hedgerow.numerics.jit import method, select

_forecast, _update, _fit = map(method, ("forecast", "update", "fit"))


def _split(state: Any, n: int) -> Any:
    return state._make(array.reshape(n, N_SITUATIONS, *array.shape[1:]) for array in state)


class Specialists(NamedTuple):
    rule: Any

    def start(self, n: int, n_experts: int) -> Any:
        return _split(self.rule.start(n * N_SITUATIONS, n_experts), n)

    def forecast(self, state: Any, row: Row, scratch: Scratch) -> float:
        return _forecast(self.rule, select(state, row.situation), row, scratch)  # type: ignore[no-any-return]

    def update(self, state: Any, row: Row, seen: Observation, scratch: Scratch) -> None:
        _update(self.rule, select(state, row.situation), row, seen, scratch)


class SharedSpecialists(Specialists):
    @property
    def memory(self) -> float:
        return self.rule.memory  # type: ignore[no-any-return]

    def start_fit(self, n: int, n_experts: int) -> Any:
        return _split(self.rule.start_fit(n * N_SITUATIONS, n_experts), n)

    def fit(self, totals: Any, fit: Any, loss: Loss, n_inputs: int) -> None:
        for situation in range(N_SITUATIONS):
            _fit(self.rule, select(totals, situation), select(fit, situation), loss, n_inputs)
