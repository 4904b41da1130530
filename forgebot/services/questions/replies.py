"""Reads what a reply in a thread says, and which questions it points at. No I/O."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Protocol

from forgebot.services.questions import choices

_MENTION = re.compile(r"\A\s*[@＠]([\w.\[\]-]+)[\s,:：，]*")
_QUOTE_HEADER = re.compile(r"^@[\w.\[\]-]+ [^\n]{0,60}https?://\S+\s*+(?=^>)", re.MULTILINE)
"""Forgejo puts `@NAME wrote in URL:` above a quote, in the writer's language."""
_QUOTE = re.compile(r"^>>>[ \t\r]*\n(?:.*\n)*?>>>[ \t\r]*$|^[ \t]*>.*", re.MULTILINE)
_ID = r"(?:question\s+)?`?\b([a-z0-9]{8})\b`?"
_LEADING_ID = re.compile(rf"{_ID}[\s,:.：]*", re.IGNORECASE)
_TRAILING_ID = re.compile(rf"(?:(?:to|for) )?\(?{_ID}[).]*\Z", re.IGNORECASE)
_LIKE_AN_ID = re.compile(r"(?![a-z]+\Z|[0-9a-f]+\Z)[a-z2-9]{8}")
"""With no digit it may be a word, and with only hexadecimal ones a commit."""
_FOOTER = re.compile(r"^[> ]*(?:<sub>)?Question [a-z2-9]{8}(?:</sub>)?[ \r]*$", re.MULTILINE)
_WORD = re.compile(r"[^\W_]+")


class Quotable(Protocol):
    """The parts of a question by which a reply can point at it."""

    @property
    def id(self) -> str: ...
    @property
    def title(self) -> str: ...
    @property
    def detail(self) -> str: ...
    @property
    def options(self) -> Sequence[str]: ...


@dataclass(frozen=True, kw_only=True)
class Reply:
    """A person's own words, apart from whatever shows which question they are for."""

    words: str
    named: str | None = None
    """The question whose id the reply gives or quotes. Its author has evidently seen that one."""
    quoted: frozenset[str] = frozenset()
    """The questions that its quote may come from."""
    mentioned: frozenset[str] = frozenset()
    """The questions whose ids occur somewhere in its words."""
    points_elsewhere: bool = False
    """It begins with a quote or an id that is none of this thread's questions."""

    @property
    def points_at_a_question(self) -> bool:
        return bool(self.named or self.quoted)


def read(
    text: str,
    questions: Sequence[Quotable],
    *,
    addressed: bool,
    argument: str | None = None,
    names: Sequence[str] = (),
) -> Reply:
    """Take a reply apart. For a command, `argument` is what follows it, and counts as the words.

    `names` are the ways to spell the bot's handle, if that is known.
    """
    by_id = {question.id: question for question in questions}
    text = _QUOTE_HEADER.sub("", text)
    pieces = _QUOTE.split(text)
    if addressed:
        pieces = _without_mention(pieces, names)
    quotes = _QUOTE.findall(text)
    quoted, has_id = _quoted("\n".join(quotes), questions)
    first = next((index for index, piece in enumerate(pieces) if piece.strip()), len(pieces))
    if argument is not None:
        words = argument
    elif quoted:
        words = "".join(pieces).strip()
    else:
        # Any other quote within the words, such as a log's lines, is part of what is said.
        pairs = zip_longest(pieces[first:], quotes[first:], fillvalue="")
        words = "".join(piece + quote for piece, quote in pairs).strip()
    words, named, is_unknown = _given_id(words, by_id, is_command=argument is not None)
    if not named and has_id and len(quoted) == 1 and min(quoted) in text.lower():
        [named] = quoted
    # A command is for the bot whatever is quoted above it, unless that is another question.
    is_stray = has_id or (argument is None and bool(quotes) and first > 0)
    return Reply(
        words=words,
        named=named,
        quoted=quoted,
        mentioned=frozenset(by_id.keys() & _WORD.findall(words.lower())),
        points_elsewhere=is_unknown or (is_stray and not (quoted or named)),
    )


def _without_mention(pieces: list[str], names: Sequence[str]) -> list[str]:
    """Drop the mention with which the text outside the quotes begins, if it is the bot's."""
    index = next((index for index, piece in enumerate(pieces) if piece.strip()), 0)
    found = _MENTION.match(pieces[index])
    if not found or (names and found[1].rstrip(".").lower() not in map(str.lower, names)):
        return pieces
    return [*pieces[:index], pieces[index][found.end() :], *pieces[index + 1 :]]


def _quoted(quote: str, questions: Sequence[Quotable]) -> tuple[frozenset[str], bool]:
    """Find the questions that a quote may come from, and tell whether it has an id.

    Only words are compared, since a browser quotes a comment as it was rendered.
    """
    if not (words := _plain(quote)).strip():
        return frozenset(), False
    by_id = {question.id for question in questions if f" {question.id} " in words}
    within = {q.id for q in questions if words in _plain(f"{q.title} {q.detail}")}
    by_title = {q.id for q in questions if (title := _plain(q.title)).strip() and title in words}
    has_id = bool(by_id or _FOOTER.search(quote))
    return frozenset(within | (by_id if has_id else by_title)), has_id


def _plain(text: str) -> str:
    return f" {' '.join(_WORD.findall(text.casefold()))} "


def _given_id(
    words: str, by_id: dict[str, Quotable], *, is_command: bool
) -> tuple[str, str | None, bool]:
    """Split off an id that begins the words or follows an option, and tell if it is unknown."""
    if found := _LEADING_ID.match(words):
        name, rest = found[1].lower(), words[found.end() :]
        if name in by_id:
            return rest, name, False
        # With no digit it may be a word, and with one a commit.
        is_an_id = found[0].lower().startswith("question ") or any(
            choices.match(rest, question.options) for question in by_id.values()
        )
        if is_an_id and not name.isalpha():
            return rest, None, True
        if is_command and _LIKE_AN_ID.fullmatch(name):
            return rest, None, True
    found = _TRAILING_ID.search(words) if len(words) < 2 * choices.LONGEST_OPTION else None
    if found:
        name, rest = found[1].lower(), words[: found.start()].rstrip(" ,:\n")
        known = by_id.get(name)
        meant = [known] if known else by_id.values() if _LIKE_AN_ID.fullmatch(name) else []
        given = (choices.match(rest, question.options) for question in meant)
        is_bare_option = any(choice and not choice.remark for choice in given)
        if is_bare_option or (is_command and meant and not rest):
            return (rest, name, False) if known else (rest, None, True)
    return words, None, False
