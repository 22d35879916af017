"""The base forecast as it is."""

from typing import NamedTuple

from hedgerow.combining.default.member import Row, copy_base
from hedgerow.experts.driver import Scratch


class Base(NamedTuple):
    def forecast(self, state: object, row: Row, scratch: Scratch) -> float:
        return copy_base(row, scratch)
