"""A page as HTML, from the template page.html, which escapes all text."""

import base64
import os
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, StrictUndefined

from hedgerow import __version__
from hedgerow.errors import InputError
from hedgerow.jobs.wording import short
from hedgerow.report.page import Page
from hedgerow.state import replacing

_NOT_PAGES = (".csv", ".tsv", ".gz", ".parquet", ".pq", ".xlsx", ".xls", ".json", ".pdf", ".png")


def _packed(array: np.ndarray[Any, Any]) -> Any:
    """Use Plotly's typed arrays, which are short and can hold NaN."""
    if array.dtype.kind == "U":
        return array.tolist()
    data = base64.b64encode(array.astype("<f8").tobytes()).decode()
    return {"dtype": "f8", "bdata": data, "shape": ",".join(map(str, array.shape))}


def _asset(name: str) -> str:
    return files("hedgerow.report").joinpath(name).read_text(encoding="utf-8")


@cache
def _template() -> Any:
    """Return the macros of page.html."""
    jinja = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    jinja.policies["json.dumps_kwargs"] = {"default": _packed, "separators": (",", ":")}
    return jinja.from_string(_asset("page.html"), {"short": short, "version": __version__}).module


def render(page: Page) -> str:
    sections = list(page.built())
    sections.insert(min(len(sections), 1), ("scores", page.scores))
    scripts = []
    if any(section.views for _, section in sections):
        from plotly.offline import get_plotlyjs

        scripts = [get_plotlyjs(), _asset("page.js")]
    return str(_template().document(page, sections, _asset("page.css"), scripts))


def excerpt(page: Page) -> str:
    """Return the finding and the main table, with no script, in the notebook's own style."""
    return str(_template().excerpt(page))


def write(page: Page, path: Path) -> None:
    if path.suffix.lower() in _NOT_PAGES:
        raise InputError(f"{path}: a report is a web page; give it a name that ends in .html")
    contents = render(page).encode(errors="backslashreplace")
    try:
        with replacing(path, tag=f"{os.getpid()}.") as stream:
            stream.write(contents)
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror or error}") from None
