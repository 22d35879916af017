"""A page as HTML. Text is escaped here, and nowhere else."""

import base64
import json
import os
from html import escape
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np

from hedgerow import __version__
from hedgerow.errors import InputError
from hedgerow.jobs.wording import short
from hedgerow.report.page import Page, Section, Table
from hedgerow.state import replacing

# The browser itself then refuses to fetch anything.
_POLICY = (
    "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data: blob:"
)
_NOT_PAGES = (".csv", ".tsv", ".gz", ".parquet", ".pq", ".xlsx", ".xls", ".json", ".pdf", ".png")


def _tag(name: str, text: str, attributes: str = "") -> str:
    return f"<{name} {attributes}".rstrip() + f">{escape(text)}</{name}>" if text else ""


def _table(table: Table) -> str:
    sides = [f'style="text-align:{"left" if words else "right"}"' for words in table.words]

    def row(kind: str, cells: list[str], strong: bool = False) -> str:
        pairs = zip(cells, sides, strict=True)
        inner = "".join(f"<{kind} {side}>{escape(text)}</{kind}>" for text, side in pairs)
        return f'<tr class="strong">{inner}</tr>' if strong else f"<tr>{inner}</tr>"

    body = "\n".join(row("td", cells, i < table.strong) for i, cells in enumerate(table.rows))
    return (
        f'<div class="table" style="max-width:{15 * len(sides)}em">'
        f"<table><thead>{row('th', table.header)}</thead>"
        f"<tbody>{body}</tbody></table></div>{_tag('p', table.note, 'class=note')}"
    )


def _packed(array: np.ndarray[Any, Any]) -> Any:
    """Use Plotly's typed arrays, which are short and can hold NaN."""
    if array.dtype.kind == "U":
        return array.tolist()
    data = base64.b64encode(array.astype("<f8").tobytes()).decode()
    return {"dtype": "f8", "bdata": data, "shape": ",".join(map(str, array.shape))}


def _section(name: str, section: Section) -> str:
    menu = chart = ""
    if len(section.views) > 1:
        options = "".join(f"<option>{escape(short(view, 60))}</option>" for view in section.views)
        menu = f'<select aria-label="What to show" autocomplete="off">{options}</select>'
    if section.views:
        data = json.dumps(list(section.views.values()), default=_packed, separators=(",", ":"))
        data = data.replace("<", "\\u003c")  # Nothing in it can end the script element.
        chart = f'<div class="chart"></div><script type="application/json">{data}</script>'
    return (
        f'<section id="{name}"><div class="top">{_tag("h2", section.title)}{menu}</div>'
        f"{_tag('p', section.text)}{chart}{_tag('p', section.note, 'class=note')}"
        f"{_table(section.table) if section.table else ''}</section>"
    )


def _asset(name: str) -> str:
    return files("hedgerow.report").joinpath(name).read_text(encoding="utf-8")


def render(page: Page) -> str:
    sections = list(page.built())
    sections.insert(min(len(sections), 1), ("scores", page.scores))
    tiles = "".join(
        f"<div>{_tag('dt', label)}{_tag('dd', value)}{_tag('dd', remark, 'class=remark')}</div>"
        for label, value, remark in page.tiles
    )
    notes = "".join(_tag("li", note) for note in page.notes)
    scripts = ""
    if any(section.views for _, section in sections):
        from plotly.offline import get_plotlyjs

        scripts = (
            "<noscript><p>The charts need JavaScript.</p></noscript>"
            f"<script>{get_plotlyjs()}</script>\n<script>{_asset('page.js')}</script>"
        )
    body = "\n".join(_section(name, section) for name, section in sections)
    return f"""<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
<meta name="viewport" content="width=device-width, initial-scale=1">
{_tag("title", page.finding)}
<style>{_asset("page.css")}</style></head>
<body><main><header>{_tag("p", f"hedgerow {page.command}", "class=command")}
{_tag("h1", page.finding)}{_tag("p", page.setting)}<dl>{tiles}</dl></header>
{body}
<section id="notes"><h2>Notes</h2><ul>{notes}</ul></section>
<footer>Made by hedgerow {__version__}. This file is complete, and needs no network.</footer></main>
{scripts}</body></html>
"""


def excerpt(page: Page) -> str:
    """Return the finding and the main table, with no script, in the notebook's own style."""
    table = _table(page.scores.table) if page.scores.table else ""
    words = f"<p>{_tag('strong', page.finding)}</p>{_tag('p', page.setting)}"
    after = "".join(_tag("p", text) for text in (page.scores.text, *page.notes))
    return f'<div class="tex2jax_ignore mathjax_ignore">{words}{table}{after}</div>'


def write(page: Page, path: Path) -> None:
    if path.suffix.lower() in _NOT_PAGES:
        raise InputError(f"{path}: a report is a web page; give it a name that ends in .html")
    contents = render(page).encode(errors="backslashreplace")
    try:
        with replacing(path, tag=f"{os.getpid()}.") as stream:
            stream.write(contents)
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror or error}") from None
