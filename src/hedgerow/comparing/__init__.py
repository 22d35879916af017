"""Which forecaster is better? Tests on forecast tables that stay valid however often one looks."""

from hedgerow.comparing.findings import Audit, Comparison, Shortlist
from hedgerow.comparing.monitor import Monitor, audit, compare, shortlist
from hedgerow.comparing.result import Verdict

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
