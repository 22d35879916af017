"""Numbers, names and tables as the summaries and reports spell them."""

import math
import textwrap
from typing import Any

WIDTH = 80
_NAME_WIDTH, _LEAST_NAME_WIDTH = 24, 12


def printable(text: str) -> str:
    """Spell out control characters, which a terminal would obey."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def short(name: object, width: int = _NAME_WIDTH) -> str:
    text, tail = printable(str(name)), width // 3
    return text if len(text) <= width else f"{text[: width - tail - 3]}...{text[-tail:]}"


def number(value: float | None) -> str:
    if value is None:
        return ""
    if math.isinf(value):
        return "none"
    return f"{value:,.0f}" if 999.95 <= abs(value) < 1e7 else f"{value:.4g}"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def cell(value: Any, width: int = _NAME_WIDTH) -> str:
    if isinstance(value, bool):
        return "yes" if value else ""
    if isinstance(value, int):
        return f"{value:,}"
    return number(value) if value is None or isinstance(value, float) else short(value, width)


def heading(column: str) -> str:
    return column.replace("_value", "-value").replace("_", " ")


def aligned(rows: list[list[str]]) -> list[str]:
    """Lay out a table, with figures on the right and names on the left, in the room that leaves."""
    figures = sum(max(map(len, column)) + 2 for column in list(zip(*rows, strict=True))[1:])
    rows = [[short(name, max(WIDTH - figures, _LEAST_NAME_WIDTH)), *rest] for name, *rest in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip()
        for row in rows
    ]


def wrapped(*paragraphs: str) -> list[str]:
    lines = (textwrap.wrap(printable(text), WIDTH, break_on_hyphens=False) for text in paragraphs)
    return [line for paragraph in lines for line in paragraph]


def relation(ours: float, theirs: float) -> str:
    """Say how one loss stands to another.

    >>> relation(3, 4), relation(30, 1), relation(1e-9, 1), relation(0, 0)
    ('25% below', '2,900% above', 'over 99% below', 'level with')
    """
    if not theirs:
        return "above" if ours else "level with"
    size = 100 * abs(ours / theirs - 1)
    if size < 0.005:
        return "level with"
    if ours < theirs:
        return "over 99% below" if ours and size > 99 else f"{float(f'{size:.2g}'):g}% below"
    return f"{number(float(f'{size:.2g}'))}% above"
