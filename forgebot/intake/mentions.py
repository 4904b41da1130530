"""Finds a mention in what a reader of the comment would see as its author's own words."""

import html
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from markdown_it.common.utils import escapeHtml
from markdown_it.rules_block import StateBlock
from markdown_it.token import Token

from forgebot.intake import nesting, quote_headers
from forgebot.intake.request_options import Options
from forgebot.model import phrases
from forgebot.model.phrases import Gist

_GAP = "\ufffc"
"""The character that stands where a link, code or an image was left out."""
_QUOTE = "\ufffb"
"""The character that stands, on a line of its own, where a Markdown quote was left out."""
_NOT_OWN_WORDS = frozenset(
    ["a", "blockquote", "code", "kbd", "pre", "q", "samp", "script", "style", "textarea", "tt"]
)
_NEED_NO_END = ("blockquote", "pre")
_MARKUP = re.compile(
    r"""<!--.*?(?:-->|\Z)|<(/?)([a-z][\w-]*+)(?:"[^"<]*+"|'[^'<]*+'|[^<>])*+>""",
    re.DOTALL | re.IGNORECASE,
)
_BARE_URL = re.compile(r"(?:https?://|\bwww\.)[!-~]+", re.IGNORECASE | re.ASCII)
# Only ASCII makes a longer name, so a mention may touch CJK text and any punctuation.
_MENTION = r"(?<![\w@+])[@＠](?:{names})(?![-.]?\w|@|/\w|\[bot\])(?::(?P<agent>[a-z][\w-]*+))?"
_COMMAND = re.compile(r"[\s:,：，\u3000\u00a0]*+/([a-z][\w-]*+)(?![./]\w|/)", re.I | re.ASCII)
_HANDLE = re.compile(r"[@＠][A-Za-z0-9][\w.-]*")
_SOMEONE = re.compile(rf"[\s{_GAP}{_QUOTE}]*+[@＠][A-Za-z0-9]")


def _render_escape(_: Any, tokens: Sequence[Token], index: int, *__: Any) -> str:
    # Whoever writes `\@bot` or `&#64;bot` means not to mention it.
    return escapeHtml(tokens[index].content).replace("@", _GAP)


def _fenced_quote(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Parse GitLab's quote, which is whatever stands between two lines of `>>>`."""

    def is_fence(line: int) -> bool:
        text = state.src[state.bMarks[line] + state.tShift[line] : state.eMarks[line]]
        return text.rstrip() == ">>>"

    if state.level or not is_fence(start):
        return False
    last = next(filter(is_fence, range(start + 1, end)), None)
    if last and not silent:
        state.line = last + 1
        state.push("text", "", 0).content = f"\n{_QUOTE}\n"
    return last is not None


_markdown = nesting.parser().enable(["table", "strikethrough"]).disable("text_join")
_markdown.add_render_rule("text_special", _render_escape)
_markdown.add_render_rule(nesting.TOO_DEEP, lambda *_: _GAP)
_markdown.block.ruler.before("blockquote", "fenced_quote", _fenced_quote)


@dataclass(frozen=True)
class Mention:
    """What follows the bot's handle: the agent of `@bot:NAME`, and the word of a `/command`."""

    agent: str | None = None
    directive: str | None = None


@dataclass(frozen=True)
class Reading:
    """Whom a comment addresses."""

    mention: Mention | None
    addresses_another: bool
    """It begins by mentioning someone else."""
    gist: Gist | None = None
    words_follow: bool = False
    """The mention's command is followed by more of the author's words."""
    shares_line: bool = False
    """The mention's command has other words on its line, or is struck out or part of a list."""
    options: Options = field(default_factory=Options)
    asks_for_review: bool = False
    """The mention comes with words such as "review this"."""


def may_mention(text: str, names: Sequence[str]) -> bool:
    """Tell whether the bot's handle occurs at all. This is cheap enough for a stranger's text."""
    folded = text.replace("＠", "@").lower()
    return any(f"@{name.lower()}" in folded for name in names)


def read(text: str, names: Sequence[str]) -> Reading:
    """Find the first mention of the bot. `names` are the ways to spell its handle."""
    tokens = list(_unquoted(_markdown.parse(quote_headers.into_quotes(text))))
    page = _markdown.renderer.render(tokens, _markdown.options, {})
    words = _BARE_URL.sub(_GAP, _own_words(page))
    found = _pattern(names).search(words)
    options = Options()
    if found is None:
        start = len(words) - len(words.lstrip(f"{_QUOTE} \n"))
        options.read(words, start, is_addressed=False)
        gist = _gist(words)
        # Under a quote, "never mind" or "cancel that" is about what was quoted.
        if gist == "stop" and _QUOTE in words and "stop" not in words.lower():
            gist = None
        return Reading(None, _SOMEONE.match(words) is not None, gist, options=options)
    if found["agent"]:
        options.set("agent", found["agent"])
    before, start = words[: found.start()], options.read(words, found.end())
    command = _COMMAND.match(words, start)
    after = words[options.read(words, command.end()) if command else start :]
    options.look_for_stray(f"{before} {after}")
    mention = Mention(options.agent, command[1].lower() if command else None)
    if command:
        lead = "" if "\n" in command[0] else before.rpartition("\n")[2]
        line = lead + words[command.end() :].partition("\n")[0]
        words_follow = _GAP in after or phrases.says_something(after)
        # Below the mention and above more words, it is one line of a list of paths.
        is_listed = "\n" in command[0] and words_follow
        return Reading(
            mention,
            addresses_another=False,
            words_follow=words_follow,
            shares_line=is_listed or re.search(rf"[\w?？~\[{_GAP}]", line) is not None,
            options=options,
        )
    gist = _gist(f"{before} {after}")
    # A nod to the bot under a quote, or to an agent by name, asks for that work to be done.
    is_request = (gist == "assent" and _QUOTE in words) or (gist != "stop" and options.values)
    request = after if phrases.says_something(after) else before.rstrip().rpartition("\n")[2]
    is_review = phrases.review_focus(request) is not None
    gist = None if is_request else gist
    return Reading(mention, False, gist, options=options, asks_for_review=is_review)


def _gist(words: str) -> Gist | None:
    """Classify the author's own words. Anyone may be thanked, but only the bot be stopped."""
    if _GAP in words:
        return None
    gist = phrases.gist(_HANDLE.sub(" ", words.replace(_QUOTE, "")))
    return None if gist == "stop" and _HANDLE.search(words) else gist


def _pattern(names: Sequence[str]) -> re.Pattern[str]:
    spellings = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    return re.compile(_MENTION.format(names=spellings), re.IGNORECASE | re.ASCII)


def _unquoted(tokens: Sequence[Token]) -> Iterator[Token]:
    """Replace each quote with a gap, so that its markup cannot affect what follows it."""
    depth = 0
    for token in tokens:
        depth -= token.type == "blockquote_close"
        if not depth:
            is_quote = token.tag == "blockquote"
            yield Token("text", "", 0, content=f"\n{_QUOTE}\n") if is_quote else token
        depth += token.type == "blockquote_open"


def _own_words(page: str) -> str:
    """Return a rendered comment's text without its quotes, links and code.

    A tag that is never closed, as in `Option<A>`, hides nothing unless it starts a block.
    """
    pieces: list[str] = []
    opened: dict[str, list[int]] = defaultdict(list)
    position = 0
    for markup in _MARKUP.finditer(page):
        pieces.append(html.unescape(page[position : markup.start()]))
        position = markup.end()
        tag = (markup[2] or "").lower()
        if tag in _NOT_OWN_WORDS and not markup[1]:
            opened[tag].append(len(pieces))
        elif opened[tag]:
            del pieces[opened[tag].pop() :]
            _forget_beyond(opened, len(pieces))
        spacer = " ~ " if tag in ("s", "del") else " "
        pieces.append(_GAP if tag in _NOT_OWN_WORDS or tag == "img" else spacer)
    pieces.append(html.unescape(page[position:]))
    end = min((opened[tag][0] for tag in _NEED_NO_END if opened[tag]), default=None)
    return "".join(pieces[:end])


def _forget_beyond(opened: dict[str, list[int]], end: int) -> None:
    for tag in _NOT_OWN_WORDS:
        while opened[tag] and opened[tag][-1] >= end:
            opened[tag].pop()
