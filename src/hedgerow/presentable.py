"""What every result can do to show itself: a page, a picture, and a display in notebooks."""

import os
from importlib import import_module
from pathlib import Path
from typing import Any, ClassVar


class Presentable:
    """`hedgerow.report` is a higher layer and loads Plotly, so it is imported by name, on use."""

    _page_module: ClassVar[str]  # In `hedgerow.report`; its `page` describes this result.

    def _page(self) -> Any:
        return import_module(f"hedgerow.report.{self._page_module}").page(self)

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write one HTML page that needs no network, replacing any old file in one step."""
        import_module("hedgerow.report.document").write(self._page(), Path(path))

    def plot(self, chart: str | None = None, view: str | None = None) -> Any:
        """Return one of the report's charts as a Plotly figure; by default the first.

        `view` is an entry of the chart's menu, such as a series. A wrong name lists the choices.
        """
        return self._page().plot(chart, view)

    def _repr_html_(self) -> str:
        return str(import_module("hedgerow.report.document").excerpt(self._page()))
