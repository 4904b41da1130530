"""Reads what a reply in a thread says, and which questions it points at. No I/O."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Protocol

from forgebot.services.questions import choices

_MENTION = re.compile(r"\A\s*[@＠][\w.\[\]-]+[\s,:：，]*")
_QUOTE_HEADER = re.compile(r"^@[\w.\[\]-]+ [^\n]{0,60}https?://\S+\s*+(?=^>)", re.MULTILINE)
"""Forgejo puts `@NAME wrote in URL:` above a quote, in the writer's language."""
_QUOTE = re.compile(r"^>>>[ \t\r]*\n(?:.*\n)*?>>>[ \t\r]*$|^[ \t]*>.*", re.MULTILINE)
_ID = r"(?:question\s+)?`?\b([a-z0-9]{8})\b`?"
_LEADING_ID = re.compile(rf"{_ID}[\s,:.：]*", re.IGNORECASE)
_TRAILING_ID = re.compile(rf"(?:(?:to|for) )?\(?{_ID}[).]*\Z", re.IGNORECASE)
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
    text: str, questions: Sequence[Quotable], *, addressed: bool, argument: str | None = None
) -> Reply:
    """Take a reply apart. For a command, `argument` is what follows it, and counts as the words."""
    by_id = {question.id: question for question in questions}
    text = _QUOTE_HEADER.sub("", text)
    pieces = _QUOTE.split(text)
    if addressed:
        pieces = _without_mention(pieces)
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
    words, named, is_unknown = _given_id(words, by_id)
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


def _without_mention(pieces: list[str]) -> list[str]:
    """Drop the mention with which the text outside the quotes begins."""
    for index, piece in enumerate(pieces):
        if piece.strip():
            return [*pieces[:index], _MENTION.sub("", piece), *pieces[index + 1 :]]
    return pieces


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


def _given_id(words: str, by_id: dict[str, Quotable]) -> tuple[str, str | None, bool]:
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
    found = _TRAILING_ID.search(words) if len(words) < 2 * choices.LONGEST_OPTION else None
    if found and (question := by_id.get(found[1].lower())):
        rest = words[: found.start()].rstrip(" ,:\n")
        if (choice := choices.match(rest, question.options)) and not choice.remark:
            return rest, question.id, False
    return words, None, False
