"""What `result.report`, `result.plot` and a notebook's display call."""

from importlib import import_module
from pathlib import Path
from typing import Any

from hedgerow.jobs.result import Result
from hedgerow.report import document
from hedgerow.report.page import Page

# Imported on use, so that one job's report does not load the other jobs.
_PAGES = {"combining": "combination", "comparing": "verdicts", "learning": "learning"}


def _page(result: Result) -> Page:
    page: Page = import_module(f"hedgerow.report.{_PAGES[result.job_name]}").page(result)
    return page


def write_report(result: Result, path: Path) -> None:
    document.write(_page(result), path)


def plot(result: Result, chart: str | None, view: str | None) -> Any:
    return _page(result).plot(chart, view)


def excerpt(result: Result) -> str:
    return document.excerpt(_page(result))
