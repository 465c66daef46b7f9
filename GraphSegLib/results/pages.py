"""HTML pages. Every value is escaped here, so names stay text."""

from collections.abc import Mapping, Sequence
from html import escape
from typing import Any
from urllib.parse import quote

from ..io.tables import cell_text, columns_of

FOOTER = "GraphSeg is research software, not a medical device. Check every outline before use."
STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; margin: 2em auto; max-width: 1220px; padding: 0 1em; color: #1c2128; }
table { border-collapse: collapse; margin: .6em 0; }
th, td { border-bottom: 1px solid #d0d7de; padding: .25em .8em; text-align: left; }
.number { text-align: right; font-variant-numeric: tabular-nums; }
img { max-width: 100%; } figure { margin: .6em 0; } h2 { margin-top: 1.6em; }
.alert { background: #fff1e5; border-left: 4px solid #d1242f; padding: .5em .8em; }
figcaption, footer { color: #59636e; white-space: pre-line; } footer { margin-top: 2em; }
"""


def element(tag: str, text: str, style: str = "") -> str:
    return f'<{tag} class="{style}">{escape(text)}</{tag}>' if style else f"<{tag}>{escape(text)}</{tag}>"


def group(style: str, blocks: Sequence[str]) -> str:
    """Join blocks that are HTML already."""
    return f'<div class="{style}">{"".join(blocks)}</div>'


def table(rows: Sequence[Mapping[str, Any]], decimals: int | None = None) -> str:
    def cell(value: Any) -> str:
        return element("td", cell_text(value, decimals), "number" * isinstance(value, float))

    columns = columns_of(rows)
    head = "".join(element("th", c.replace("_", " "), "number" * isinstance(rows[0].get(c), float)) for c in columns)
    body = ["".join(cell(row.get(column)) for column in columns) for row in rows]
    return "<table>" + "\n".join(f"<tr>{cells}</tr>" for cells in [head, *body]) + "</table>"


def picture(source: str, text: str) -> str:
    return f'<img src="{escape(source)}" alt="{escape(text)}">'


def figure(path: str, caption: str) -> str:
    source = quote(path, errors="surrogateescape")
    return (
        f'<figure><img loading="lazy" src="{source}" alt="{escape(caption)}">{element("figcaption", caption)}</figure>'
    )


def page(title: str, blocks: Sequence[str], style: str = "") -> str:
    head = f'<!doctype html>\n<html lang="en"><meta charset="utf-8">{element("title", title)}'
    head += f"<style>{STYLE}{style}</style>"
    return "\n".join([head, element("h1", title), *blocks, element("footer", FOOTER), "</html>\n"])
