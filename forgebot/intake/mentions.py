"""Finds a mention in what a reader of the comment would see as its author's own words."""

import html
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.common.utils import escapeHtml
from markdown_it.token import Token

_GAP = "\ufffc"
"""Stands where a quote, link or code was left out."""
_NOT_OWN_WORDS = frozenset(
    ["a", "blockquote", "code", "kbd", "pre", "q", "samp", "script", "style", "textarea", "tt"]
)
_MARKUP = re.compile(
    r"""<!--.*?(?:-->|\Z)|<(/?)([a-z][\w-]*+)(?:"[^"<]*+"|'[^'<]*+'|[^<>])*+>""",
    re.DOTALL | re.IGNORECASE,
)
_BARE_URL = re.compile(r"(?:https?://|\bwww\.)[!-~]+", re.IGNORECASE | re.ASCII)
# Only ASCII makes a longer name, so a mention may touch CJK text and any punctuation.
_MENTION = (
    r"(?<![\w@+])[@＠](?:{names})(?![-.]?\w|@|/\w|\[bot\])(?::(?P<agent>[a-z][\w-]*+))?"
    r"(?:[\s:,：，\u3000\u00a0]*+/(?P<directive>[a-z][\w-]*+)(?![./]\w|/))?"
)
_SOMEONE = re.compile(rf"[\s{_GAP}]*+[@＠][A-Za-z0-9]")


def _render_escape(_: Any, tokens: Sequence[Token], index: int, *__: Any) -> str:
    # Whoever writes `\@bot` or `&#64;bot` means not to mention it.
    return escapeHtml(tokens[index].content).replace("@", _GAP)


_markdown = MarkdownIt("commonmark").enable(["table", "strikethrough"]).disable("text_join")
_markdown.add_render_rule("text_special", _render_escape)


@dataclass(frozen=True)
class Mention:
    agent: str | None = None
    directive: str | None = None


@dataclass(frozen=True)
class Reading:
    mention: Mention | None
    addresses_another: bool
    """It begins by mentioning someone else."""


def may_mention(text: str, names: Sequence[str]) -> bool:
    """Cheap enough for a stranger's text, since it parses nothing."""
    folded = text.replace("＠", "@").lower()
    return any(f"@{name.lower()}" in folded for name in names)


def read(text: str, names: Sequence[str]) -> Reading:
    """The first mention counts. `names` are the ways to spell the bot's handle."""
    if "@" not in text and "＠" not in text:
        return Reading(None, addresses_another=False)
    words = _BARE_URL.sub(_GAP, _own_words(_markdown.render(text)))
    if found := _pattern(names).search(words):
        agent, directive = (part and part.lower() for part in found.group("agent", "directive"))
        return Reading(Mention(agent, directive), addresses_another=False)
    return Reading(None, addresses_another=_SOMEONE.match(words) is not None)


def _pattern(names: Sequence[str]) -> re.Pattern[str]:
    spellings = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    return re.compile(_MENTION.format(names=spellings), re.IGNORECASE | re.ASCII)


def _own_words(page: str) -> str:
    pieces, position = [], 0
    depths = dict.fromkeys(_NOT_OWN_WORDS, 0)
    for markup in _MARKUP.finditer(page):
        if not any(depths.values()):
            pieces.append(html.unescape(page[position : markup.start()]))
        position = markup.end()
        tag = (markup[2] or "").lower()
        if tag in depths:
            depths[tag] = max(0, depths[tag] + (-1 if markup[1] else 1))
        pieces.append(_GAP if tag in depths else " ")
    if not any(depths.values()):
        pieces.append(html.unescape(page[position:]))
    return "".join(pieces)
