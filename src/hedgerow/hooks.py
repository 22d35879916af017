"""What lower layers need from higher ones. The package's top level fills these in.

Each is a function that loads its subject, so Plotly and Dask are only imported when they are used.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol


class Presenter(Protocol):
    """Shows a job's result."""

    def write_report(self, result: Any, path: Path) -> None: ...

    def plot(self, result: Any, chart: str | None, view: str | None) -> Any: ...

    def excerpt(self, result: Any) -> str: ...


class Cluster(Protocol):
    """Runs jobs on Dask frames."""

    def combine(self, table: Any, **options: Any) -> Any: ...


presenter: Callable[[], Presenter]
cluster: Callable[[], Cluster]
