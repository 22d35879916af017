"""What the result of every job can do: describe itself, write itself, and show itself."""

import json
import math
import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import polars as pl

from hedgerow import hooks
from hedgerow.tables.files.single import is_parquet
from hedgerow.tables.files.streaming import write_blocks
from hedgerow.tables.source import Source


def _plain(field: Any) -> Any:
    """Return JSON data, with null for whatever is not finite."""
    if isinstance(field, np.ndarray):
        return np.where(np.isfinite(field), field, None).tolist()  # type: ignore[call-overload]
    if isinstance(field, dict):
        return {name: _plain(inner) for name, inner in field.items()}
    return None if isinstance(field, float) and not math.isfinite(field) else field


def _json(field: Any) -> str:
    if isinstance(field, pl.DataFrame):
        return field.write_json()
    return json.dumps(_plain(field), default=str)


class Result(ABC):
    """The outcome of one run. `source` is the table that it was given, if that was one."""

    job_name: ClassVar[str]  # The job's folder.

    def __init__(self, source: Source | None = None) -> None:
        self._source = source

    @abstractmethod
    def summary(self) -> str:
        """Describe the run in one screen of text."""

    @abstractmethod
    def _json_fields(self, rows: bool) -> dict[str, Any]:
        """Return plain values, arrays and Polars frames by name."""

    @abstractmethod
    def _output(self, typed: bool) -> Iterable[pl.DataFrame]:
        """Return what `write` writes, in one or more pieces. Unless `typed`, keys may be text."""

    def _attributes(self, *names: str) -> dict[str, Any]:
        return {name: getattr(self, name) for name in names}

    def _export(self, frame: pl.DataFrame, keep: Sequence[str] | None = None) -> Any:
        """Return a frame in the user's frame type; see `Source.export`."""
        return frame if self._source is None else self._source.export(frame, keep)

    def to_json(self, rows: bool = True) -> str:
        """Return the fields as JSON; without `rows`, leave out those with one entry per row."""
        fields = (f'"{name}": {_json(field)}' for name, field in self._json_fields(rows).items())
        return "{" + ", ".join(fields) + "}"

    def write(self, path: str | os.PathLike[str]) -> None:
        """Write the forecasts, predictions or evidence to CSV, gzipped CSV or Parquet."""
        write_blocks(self._output(typed=is_parquet(Path(path))), Path(path))

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write one HTML page that needs no network, replacing any old file in one step."""
        self._presenter().write_report(self, Path(path))

    def plot(self, chart: str | None = None, view: str | None = None) -> Any:
        """Return one of the report's charts as a Plotly figure; by default the first.

        `view` is an entry of the chart's menu, such as a series. A wrong name lists the choices.
        """
        return self._presenter().plot(self, chart, view)

    def _repr_html_(self) -> str | None:
        return self._presenter().excerpt(self)

    def _presenter(self) -> hooks.Presenter:
        return hooks.presenter()
