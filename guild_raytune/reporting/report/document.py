"""A page as plain blocks, and its two renderings. Only here does text become markup."""

import base64
import html
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from urllib.parse import quote

import jinja2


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

    @property
    def base64(self) -> str:
        return base64.b64encode(self.png).decode()


Block = Heading | Paragraph | Table | Code | Figure

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__, ""),
    autoescape=True,
    trim_blocks=True,
    undefined=jinja2.StrictUndefined,
)


def with_text(block: Block, change: Callable[[str], str]) -> Block:
    """The block with each of its texts changed."""

    def changed(parts: Sequence[str | Link]) -> list[str | Link]:
        return [change(part) if isinstance(part, str) else part for part in parts]

    match block:
        case Paragraph(parts):
            return Paragraph(changed(parts))
        case Table(columns, rows):
            return Table(list(map(change, columns)), list(map(changed, rows)))
        case Figure():
            return replace(block, caption=change(block.caption))
        case _:
            return replace(block, text=change(block.text))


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
        target = f"{part.target}/README.md" if part.is_page else part.target
        return f"[{_inline(part.text)}]({quote(target)})"
    flat = re.sub(r"[\x00-\x1f\x7f\x85\u2028\u2029]", " ", part)
    # An underscore within a word is no markup. `://` and `www.` would become links on GitHub.
    special = r"[\\`*\[\]|~#$@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\."
    return html.escape(re.sub(special, r"\\\g<0>", flat), quote=False)


def as_html(blocks: Sequence[Block]) -> str:
    title = next(block.text for block in blocks if isinstance(block, Heading))
    named = [(type(block).__name__, block) for block in blocks]
    return _TEMPLATES.get_template("page.html.jinja").render(title=title, blocks=named)
