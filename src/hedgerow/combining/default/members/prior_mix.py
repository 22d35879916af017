"""The experts weighted by their prior: where they are equally good, learning only adds noise."""

from typing import NamedTuple

from hedgerow.combining.default.member import Row
from hedgerow.experts.driver import Scratch, mix_by_prior


class PriorMix(NamedTuple):
    def forecast(self, state: object, row: Row, scratch: Scratch) -> float:
        return mix_by_prior(row.awake, row.advice, scratch)
