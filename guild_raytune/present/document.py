"""A page as plain blocks, and its two renderings. Only here does text become markup."""

import base64
import html
import re
from collections.abc import Sequence
from dataclasses import dataclass
from urllib.parse import quote


@dataclass(frozen=True)
class Link:
    text: str
    target: str
    is_page: bool = False  # the target is a folder with both renderings


@dataclass(frozen=True)
class Heading:
    text: str
    level: int = 2


@dataclass(frozen=True)
class Paragraph:
    parts: Sequence[str | Link]


@dataclass(frozen=True)
class Table:
    columns: Sequence[str]
    rows: Sequence[Sequence[str | Link]]


@dataclass(frozen=True)
class Code:
    text: str


@dataclass(frozen=True)
class Figure:
    path: str
    caption: str
    png: bytes


Block = Heading | Paragraph | Table | Code | Figure

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1f2328; background: #fff;
       max-width: 60rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
h1, h2 { line-height: 1.25; border-bottom: 1px solid #d1d9e0; padding-bottom: .3em }
h2 { margin-top: 2em }
.table, pre { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; font-size: .9em }
th, td { text-align: left; padding: .3em .8em; border-bottom: 1px solid #d1d9e0;
         overflow-wrap: normal }
pre { background: #f6f8fa; padding: 1em; border-radius: 6px; font-size: .85em }
figure { margin: 1.5em 0 } img { max-width: 100% } figcaption { color: #59636e; font-size: .9em }
a { color: #0969da }
"""


def as_markdown(blocks: Sequence[Block]) -> str:
    return "\n\n".join(map(_markdown, blocks)) + "\n"


def _markdown(block: Block) -> str:
    match block:
        case Heading(text, level):
            return f"{'#' * level} {_inline(text)}"
        case Paragraph(parts):
            return re.sub(r"^\s*(\d*)([-+=.)])", r"\1\\\2", "".join(map(_inline, parts)))
        case Table(columns, rows):
            head, *body = ([_inline(cell) for cell in row] for row in (columns, *rows))
            return "\n".join(f"| {' | '.join(row)} |" for row in (head, ["---"] * len(head), *body))
        case Code(text):
            fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
            return f"{fence}text\n{text}\n{fence}"
        case Figure(path, caption):
            return f"![{_inline(caption)}]({path})\n\n{_inline(caption)}"


def _inline(part: str | Link) -> str:
    if isinstance(part, Link):
        return f"[{_inline(part.text)}]({quote(part.target)}{'/README.md' * part.is_page})"
    flat = re.sub(r"[\x00-\x1f\x7f\x85\u2028\u2029]", " ", part)
    # An underscore within a word is no markup. `://` and `www.` would become links on GitHub.
    special = r"[\\`*\[\]|~#$@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\."
    return html.escape(re.sub(special, r"\\\g<0>", flat), quote=False)


def as_html(blocks: Sequence[Block]) -> str:
    title = next(block.text for block in blocks if isinstance(block, Heading))
    policy = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
    return (
        '<!DOCTYPE html>\n<html lang="en">\n<meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">\n'
        f"<title>{_text(title)}</title>\n<style>{_STYLE}</style>\n"
        + "\n".join(map(_html, blocks))
        + "\n</html>\n"
    )


def _html(block: Block) -> str:
    match block:
        case Heading(text, level):
            return f"<h{level}>{_text(text)}</h{level}>"
        case Paragraph(parts):
            return f"<p>{''.join(map(_text, parts))}</p>"
        case Table(columns, rows):
            head = "".join(f"<th>{_text(column)}</th>" for column in columns)
            cells = ("".join(f"<td>{_text(cell)}</td>" for cell in row) for row in rows)
            body = "\n".join(f"<tr>{row}</tr>" for row in (head, *cells))
            return f'<div class="table"><table>\n{body}\n</table></div>'
        case Code(text):
            return f"<pre>{_text(text)}</pre>"
        case Figure(_, caption, png):
            source = f"data:image/png;base64,{base64.b64encode(png).decode()}"
            image = f'<img src="{source}" alt="{_text(caption)}">'
            return f"<figure>{image}<figcaption>{_text(caption)}</figcaption></figure>"


def _text(part: str | Link) -> str:
    if isinstance(part, Link):
        return (
            f'<a href="{quote(part.target)}{"/index.html" * part.is_page}">{_text(part.text)}</a>'
        )
    return html.escape(part)
