"""Turns other people's Markdown, and diffs, into HTML that runs nothing and loads nothing."""

import re
from collections.abc import Iterator
from functools import lru_cache

from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup, escape

from forgebot.masking import MASK

LONGEST_MARKDOWN = 30_000
"""A longer text is shown as it was typed, since parsing it would hold up the page."""
MOST_CELLS, LONGEST_LINKS = 50_000, 100_000
"""So is one that would swell: a table's rows are filled up, and a reference repeats its link."""
_HIDDEN_MASK = "\uf8f0"
"""Stands for a mask during parsing, where asterisks would become a rule or emphasis."""
_HUNK = re.compile(r"@@ -(\d{1,9})(?:,\d+)? \+(\d{1,9})")
_LINE_KINDS = {"+": "added", "-": "removed", "@": "hunk", "\\": "hunk"}


class _Parser(MarkdownIt):
    """Parses Markdown as forges do, but takes HTML for text and links only to the web and mail."""

    def validateLink(self, url: str) -> bool:  # noqa: N802
        return url.lower().startswith(("https://", "http://", "mailto:"))


_PARSER = _Parser("commonmark", {"html": False, "breaks": True}).enable(["table", "strikethrough"])


def markdown(text: str) -> Markup:
    """Render a message. An image becomes a link to itself."""
    rendered = _rendered(text) if len(text) <= LONGEST_MARKDOWN else None
    return Markup('<p class="typed">{}</p>').format(text) if rendered is None else rendered


@lru_cache(maxsize=1024)
def _rendered(text: str) -> Markup | None:
    """Render Markdown once, although a live page is drawn again every few seconds."""
    lines = text.splitlines()
    if len(lines) * max((line.count("|") for line in lines), default=0) > MOST_CELLS:
        return None
    tokens = _PARSER.parse(text.replace(MASK, _HIDDEN_MASK))
    inline = (child for token in tokens for child in token.children or ())
    if sum(len(str(value)) for each in inline for value in each.attrs.values()) > LONGEST_LINKS:
        return None
    for token in tokens:
        if token.type.startswith("heading"):
            token.tag = f"h{min(int(token.tag[1]) + 2, 6)}"  # Below the page's own headings.
        elif token.type == "fence":
            token.info = ""  # It would become a class.
        elif alignment := token.attrs.pop("style", None):  # The page's policy forbids styles.
            token.attrs["class"] = str(alignment).replace("text-align:", "to-")
        if token.children:
            token.children = list(_without_images(token.children))
    html = _PARSER.renderer.render(tokens, _PARSER.options, {})
    return Markup(html.replace(_HIDDEN_MASK, MASK))


def _without_images(inline: list[Token]) -> Iterator[Token]:
    is_in_link = False
    for token in inline:
        if token.type in ("link_open", "link_close"):
            is_in_link = token.type == "link_open"
        if token.type == "link_open":
            token.attrs["rel"] = "noreferrer"
        if token.type != "image":
            yield token
            continue
        label = Token("text", "", 0, content=f"[image: {token.content or 'no description'}]")
        if is_in_link:
            yield label
        else:
            link = Token("link_open", "a", 1, {"href": token.attrs["src"], "rel": "noreferrer"})
            yield from (link, label, Token("link_close", "a", -1))


def hunks(patch: str) -> Markup:
    """Render a diff's lines, numbered where its hunks say so. The diff may be cut anywhere."""
    lines, old, new = [], 0, 0
    for line in patch.removesuffix("\n").split("\n"):
        kind, number = _LINE_KINDS.get(line[:1], "same"), 0
        if found := _HUNK.match(line):
            old, new = int(found[1]), int(found[2])
        elif kind != "hunk" and (old or new):
            number = old if kind == "removed" else new
            old, new = old + (kind != "added"), new + (kind != "removed")
        lines.append(f'<span class="{kind}" data-line="{number or ""}">{escape(line)}\n</span>')
    return Markup("".join(lines))
