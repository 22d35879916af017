"""Which forecaster is better? Tests on forecast tables that stay valid however often one looks."""

from hedgerow.forecasts.comparison.findings import Audit, Comparison, Shortlist
from hedgerow.forecasts.comparison.monitor import Monitor, audit, compare, shortlist
from hedgerow.forecasts.comparison.result import Verdict

__all__ = [
    "Audit",
    "Comparison",
    "Monitor",
    "Shortlist",
    "Verdict",
    "audit",
    "compare",
    "shortlist",
]
