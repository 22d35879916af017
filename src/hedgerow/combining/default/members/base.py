"""The base forecast as it is."""

from typing import NamedTuple

from hedgerow.combining.default.member import Row
from hedgerow.experts.driver import Scratch
from hedgerow.numerics.lanes import blocks


class Base(NamedTuple):
    def forecast(self, state: object, row: Row, scratch: Scratch) -> float:
        for c in range(len(row.base)):
            scratch.forecast[c] = row.base[c]
        if row.wants_weights:
            for k in blocks(len(row.awake)):
                scratch.masses[k] = row.base_weights[k]
        return 1.0
